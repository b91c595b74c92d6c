"""The one Store, in which each rule that holds on every engine is written once."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from layout import drivers, engines
from layout.drivers.connection import AWAITED
from layout.engines import Engine
from layout.engines.base import Inventory, Options, Session
from layout.model.errors import (
    InvalidLayoutError,
    LostCommitError,
    StartAgainError,
    WrongStoreError,
)
from layout.model.header import Header, names_in
from layout.model.ownership import Claim, is_pattern
from layout.source import Layout
from layout.store import headers, marker
from layout.store.errors import diagnosed
from layout.store.marker import Marker
from layout.store.seen import Seen

if TYPE_CHECKING:
    from layout.model.catalog import Catalog
    from layout.store.dangling import Dangling
    from layout.store.expected import Expected
    from layout.store.journal import Journal

_T = TypeVar("_T")
_ATTEMPTS = 20
_REPAIR = "repair"  # among a header's details
_ADDRESS = (str, bytes, os.PathLike)
_LONGEST_TIMEOUT = 2_000_000  # engines count milliseconds in 32 bits


def connect(store: Any, layout: Layout | None, options: Options) -> AbstractContextManager[Store]:
    """Open a path, a URL or the caller's connection. Creates nothing."""
    options = checked(options)
    address = os.fsdecode(store) if isinstance(store, _ADDRESS) else drivers.address_of(store)
    if address is None:
        return _borrowed(store, layout, options)
    engine = engines.at(address)
    if layout is not None:
        fitting(engine, layout)
    require_schemas(engine, options.schema)
    return Store(engine.session.connect(address, options), layout)


@contextmanager
def _borrowed(store: Any, layout: Layout | None, options: Options) -> Iterator[Store]:
    with drivers.borrow(store) as connection:
        engine = engines.named(connection.engine)
        if layout is not None:
            fitting(engine, layout)
        require_schemas(engine, options.schema)
        with Store(engine.session.connect(connection, options), layout) as opened:
            yield opened


def scratch(layout: Layout, options: Options) -> AbstractContextManager[Store]:
    """An empty store of the layout's engine, for work that has no store of its own."""
    engine = engine_for(layout, options)
    require_schemas(engine, options.schema)
    return Store(engine.scratch.area(checked(options), None))


def engine_for(layout: Layout, options: Options) -> Engine:
    """The engine that reads a layout when there is no store."""
    engine = engines.at(options.scratch) if options.scratch else engines.named(layout.engine)
    return fitting(engine, layout)


def fitting(engine: Engine, layout: object) -> Engine:
    if not isinstance(layout, Layout):
        raise InvalidLayoutError(
            f"expected a Layout, not {type(layout).__name__}: make one with Layout.load(path)"
        )
    if layout.engine not in (None, engine.name):
        raise WrongStoreError(f"{layout} is for {layout.engine}, but the store is {engine.name}")
    return engine


def require_schemas(engine: Engine, schema: object) -> None:
    """Raise unless the schema, if there is one, can be that of one of this engine's stores."""
    if schema is None:
        return
    if not isinstance(schema, str) or not schema.isprintable() or not schema:
        raise InvalidLayoutError(f"schema must be the name of a schema, not {schema!r:.80}")
    if "schemas" not in engine.abilities:
        raise WrongStoreError(
            f"--schema (schema= in Python) is for PostgreSQL only, and the store is {engine.title}"
        )
    if schema.startswith("pg_") or schema == "information_schema":
        raise InvalidLayoutError(f'schema "{schema}" is the server\'s own, and cannot hold a store')


def checked(options: Options) -> Options:
    timeout = options.timeout
    if not isinstance(timeout, (int, float)) or not timeout >= 0:
        raise InvalidLayoutError(f"timeout must be a number of seconds from 0 up, not {timeout!r}")
    if options.setup is not None and not callable(options.setup):
        raise InvalidLayoutError("setup must be a function that takes a connection")
    if options.scratch:
        try:
            engines.name_at(str(options.scratch))
        except WrongStoreError as error:
            raise InvalidLayoutError(f"--scratch (scratch= in Python): {error}") from None
    return options if timeout < _LONGEST_TIMEOUT else options._replace(timeout=_LONGEST_TIMEOUT)


def _carried_over(found: Header, version: int) -> dict[str, Any]:
    """The details that outlast a new seal."""
    from layout.model import progress  # an initialisation has no header to take them from

    details = {_REPAIR: found.details[_REPAIR]} if _REPAIR in found.details else {}
    if lasting := [each for each in progress.lasting_in(found) if each.version > version]:
        details[progress.LASTING] = progress.as_json(lasting)
    return details


def persistently(
    transaction: Callable[[], AbstractContextManager[object]], work: Callable[[], _T]
) -> _T:
    """Do work in a transaction, and again for as long as the engine asks for that."""
    lost = 0
    while True:
        try:
            with transaction():
                return work()
        except StartAgainError:
            continue
        except LostCommitError:
            if (lost := lost + 1) == _ATTEMPTS:
                raise


class Store:
    """Entering it opens the session. Leaving it turns the driver's errors into ours."""

    def __init__(self, session: Session[Any], layout: Layout | None = None) -> None:
        session.layout = layout
        self._opening = diagnosed(session)
        self.engine: Engine = session.engine
        self._journal: Journal | None = None

    def __enter__(self) -> Store:
        self.session: Session[Any] = self._opening.__enter__()
        self.label, self._seen = self.session.label, Seen(self.session)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._opening.__exit__(kind, error, trace)

    @cached_property
    def expected(self) -> Expected:
        from layout.store.expected import Expected  # the usual open has proof, and expects nothing

        return Expected(self.session, self._seen)

    # Reading. The verbs call these inside `reading`.

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One consistent view. This and the reads inside it may raise UnfitStoreError."""
        with self.session.reading():
            self._seen.refresh()
            yield

    def headers(self) -> dict[str, Header]:
        if self._seen.unfit:
            raise self._seen.unfit
        return dict(self._seen.headers)

    def inventory(self, layout: Layout | None = None) -> Inventory:
        if layout is None:
            return self._seen.inventory()
        self.cover(layout)
        return self.expected.less_hosts(layout, self._seen.inventory())

    def cover(self, layout: Layout) -> None:
        """From now on, also read the other schemas that the layout names."""
        if "schemas" in self.engine.abilities:
            self._seen.cover(self.expected.span(layout))

    def contents(self) -> Catalog:
        """All that the store consists of, for a verb that has no layout to go by."""
        if "schemas" not in self.engine.abilities:
            return self.inventory().objects
        claim, span = Claim(None), frozenset[str]()
        for header in self._seen.headers.values():
            theirs = Claim.of_header(header)
            claim = Claim(
                None, outside=claim.outside | theirs.outside, schemas=claim.schemas | theirs.schemas
            )
            span |= self.engine.evidence.Evidence(self.session, header.details).span
        return self.engine.schemas.contents(self.session, claim, span)

    def claim_of(self, header: Header, ignore: tuple[str, ...] = ()) -> Claim:
        return Claim.of_header(header, ignore, self.session.home)

    def to_compare(self, layout: Layout, header: Header) -> Inventory | None:
        """As little as will show every difference from the layout, and so None if there is proof
        of no difference at all."""
        if not (is_sealed := self.is_sealed(layout)):
            self.cover(layout)
        fingerprint, evidence = self._seen.fingerprint, self._seen.evidence(layout)
        if is_sealed and evidence.fingerprint == fingerprint:
            return None
        if header.layout_version != layout.version:
            return self.inventory(layout)
        if self.expected.is_known_match(layout, fingerprint):
            return None
        if is_sealed and (touched := evidence.touched()):
            rendering, objects = touched
            return Inventory(objects, fingerprint, self.session.span, against=rendering)
        claim = self.claim_of(header, layout.ignore)
        if is_sealed and evidence.confirms(self.inventory().objects, claim):
            self.expected.note_match(layout, fingerprint)
            return None
        return self.inventory(layout)

    def is_sealed(self, layout: Layout) -> bool:
        """Whether the header was written for this layout, after a comparison as strict as ours."""
        header = self._seen.headers.get(layout.name)
        if header is None or header.details.get("layout") != self.digest(layout):
            return False
        revision = header.details.get("comparison", 1)
        return isinstance(revision, int) and revision >= self.engine.evidence.Evidence.revision

    def digest(self, layout: Layout) -> str:
        return layout.written_for(self.engine.name, self.session.version).digest

    def marker(self, layout: Layout) -> Marker | None:
        """May raise marker.QueryError."""
        if layout.version_query is None:
            return None
        if not self.is_sealed(layout):
            self.expected.digested(layout)  # it refuses a query that does more than read
        return marker.read(self.session, layout.version_query)

    def holds(self, name: str) -> bool:
        return marker.holds(self.session, name)

    def foreign_mark(self, layout: Layout) -> str | None:
        """What shows that a store with no objects is another application's, in words."""
        if "files" not in self.engine.abilities:
            return None
        return self.engine.files.foreign_mark(self.session, self.expected.program(layout))

    def unchecked(self, layout: Layout) -> tuple[str, ...]:
        if not self.engine.is_server:  # all that a file holds is in sight, and is compared
            return ()
        header = self._seen.headers.get(layout.name) if self.is_sealed(layout) else None
        hidden = self._seen.evidence(layout).unchecked(layout.ignore)
        return (*hidden, *names_in(header, "unchecked"))

    def not_compared(self, layout: Layout) -> tuple[str, ...]:
        """What the last comparison had to leave out. The usual open has made none."""
        return self.expected.unchecked.get(layout, ()) if "expected" in vars(self) else ()

    def hidden(self) -> tuple[str, ...]:
        """What this role cannot see, for a verb that has no layout."""
        return tuple(self.engine.evidence.Evidence(self.session, {}).unchecked(()))

    def damage(self) -> list[str]:
        return self.engine.inspect.damage(self.session)

    def dangling(self, objects: Catalog) -> list[Dangling]:
        from layout.store import dangling  # it reads SQL, which a usual open never does

        return list(dangling.among(self.session, objects))

    def dump(self, objects: Catalog, filled: Catalog) -> str:
        return self.engine.dump.dump(self.session, objects, filled)

    # Writing. The verbs call all that follows `exclusively` inside it.

    @property
    def is_changeable(self) -> bool:
        """Whether an upgrade or a repair is possible here, and so may be advised."""
        return not self.engine.why_unchangeable

    def require_changeable(self, verb: str) -> None:
        engines.require_changeable(self.engine, verb)

    def vet(self, layout: Layout) -> None:
        """Before anything is sent to a host, refuse statements that it would not run."""
        if "batch" in self.engine.abilities:
            self.expected.validate(layout)
            self.engine.batch.vet(self.expected.program(layout))

    def prepare(self, layout: Layout) -> None:
        """Find out what would stop an initialisation, and do what must precede its transaction."""
        known = self.expected.validate(layout)
        # The caller's connection, or a host, may well have what the scratch area lacked.
        has_more = self.session.is_borrowed or "batch" in self.engine.abilities
        if known and (flaw := known.flaw or (None if has_more else known.lacks)):
            raise InvalidLayoutError(flaw)
        if is_pattern(schema := self.session.options.schema or ""):
            raise InvalidLayoutError(
                f'no schema is created for "{schema}": only --schema takes a pattern, and only '
                "for schemas that exist"
            )
        if "files" in self.engine.abilities:
            self.engine.files.create(self.session, self.expected.program(layout))

    def exclusively(self, work: Callable[[], _T], *, keep: bool = True) -> _T:
        """Do work under the write lock, in a transaction that an error or keep=False rolls back.
        The work must look at the store first, for it may be started again."""
        return persistently(lambda: self._locked(keep), work)

    @contextmanager
    def _locked(self, keep: bool) -> Iterator[None]:
        self.require_free_hand()
        with self.engine.lock.exclusive(self.session, keep) as commits:
            if commits is None:
                yield
                if call := AWAITED.get():
                    call.check()  # a cancelled call commits nothing
                self.session.connection.was_written = keep
                return
            from layout.store.journal import Journal  # a usual open has no use for hashlib

            try:
                with Journal(self.session, commits) as self._journal:
                    self.session.journal = self._journal
                    yield
            finally:
                self._journal = None

    def require_free_hand(self) -> None:
        if self.engine.transactional_ddl:
            return
        if self.session.in_callers_transaction:
            raise InvalidLayoutError(
                "the connection has a transaction open, which DDL would commit. "
                "Commit or roll back first, or pass a URL."
            )

    def claim(self, header: Header) -> None:
        """Where DDL commits at once, store the header of an initialisation for good."""
        if self._journal:
            self._journal.claim(header)

    def checkpoint(self, header: Header | None, *, has_rows: bool = False) -> None:
        """Where DDL commits at once, commit a step's work together with this unfinished header."""
        if self._journal:
            self._journal.checkpoint(header, has_rows)

    def note_change(self) -> None:
        """Something has committed, so a failure must not put back the header that was found."""
        if self._journal:
            self._journal.has_changed_store = True

    def roll_back(self) -> None:
        """To the last checkpoint."""
        if self._journal:
            self._journal.roll_back()

    def record(self, header: Header) -> None:
        """Write the header as it is, in the open transaction."""
        headers.create(self.session)
        headers.write(self.session, header)

    @contextmanager
    def repairing(self, header: Header) -> Iterator[None]:
        """Around a repair's statements. Writers that trust an unchanged header must look again,
        even if the repair is cut short or ends with the very header that the store had."""

        def marked() -> Header:
            return header._replace(details={**header.details, _REPAIR: os.urandom(8).hex()})

        with self._journal.repairing(marked()) if self._journal else nullcontext():
            yield
        # A writer on another node may have seen the first mark, while the objects still fitted.
        headers.write(self.session, marked())

    def build(self, layout: Layout) -> None:
        made = self.engine.build.build(self.session, self.expected.program(layout))
        if made is not None:
            self.expected.note_built(layout, made)
        if self._journal and self._journal.is_resumed:
            self.expected.confirm(layout)  # anyone could have changed it since the interruption

    def seal(self, layout: Layout, header: Header) -> None:
        """Write the header, with all that lets later checks take a short cut."""
        is_batched = "batch" in self.engine.abilities
        if self._journal:
            self._journal.begin(header)
        elif not is_batched:
            headers.create(self.session)  # a fingerprint may cover it
        with self.reading():
            inventory = self.inventory(layout)
        details = {
            "layout": self.digest(layout),
            "comparison": self.engine.evidence.Evidence.revision,
            "engine_version": self.session.version,
            **self.expected.sealing(layout, inventory),
        }
        if found := self._seen.headers.get(layout.name):
            details |= _carried_over(found, header.layout_version)
        write = self.engine.batch.commit if is_batched else headers.write
        write(self.session, header._replace(details=details))

    def require_backups(self) -> None:
        if "backup" not in self.engine.abilities:
            raise WrongStoreError(f"{self.label}: backup {engines.only_for('backup', self.engine)}")

    def back_up(self, target: str, version: int | None) -> str:
        self.require_backups()
        return self.engine.backup.back_up(self.session, target, version)
