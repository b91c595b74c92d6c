"""The one Store, in which each rule that holds on every engine is written once."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from layout import drivers, engines
from layout.engines import Engine
from layout.engines.base import Inventory, Options, Session
from layout.model.errors import (
    InvalidLayoutError,
    LostCommitError,
    StartAgainError,
    WrongStoreError,
)
from layout.model.header import Header, names_in
from layout.model.ownership import Claim
from layout.source import Layout
from layout.store.errors import diagnosed
from layout.store.reading import Reader, Reading

if TYPE_CHECKING:
    from layout.model.catalog import Catalog
    from layout.store.dangling import Dangling
    from layout.store.expected import Expected
    from layout.store.writer import Writer

_T = TypeVar("_T")
_ATTEMPTS = 20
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
    return Store(engine.scratch.area(checked(at_home(layout, options)), None))


def at_home(layout: Layout, options: Options) -> Options:
    """For a store that is made to try the layout out: in the schema that its manifest names."""
    if not (layout.schema and "schemas" in engine_for(layout, options).abilities):
        return options
    _require_home(layout, options.schema or layout.schema)
    return options._replace(schema=layout.schema)


def _require_home(layout: Layout, home: str) -> None:
    if home and layout.schema not in (None, home):
        raise WrongStoreError(
            f'{layout} fits only the schema "{layout.schema}", as its `schema` says, and not '
            f'"{home}". Name that one with --schema (schema= in Python), or in the search_path.'
        )


def engine_for(layout: Layout, options: Options) -> Engine:
    """The engine that reads a layout when there is no store."""
    usual = layout.engine or next(iter(layout.engines), None)
    engine = engines.at(options.scratch) if options.scratch else engines.named(usual)
    return fitting(engine, layout)


def fitting(engine: Engine, layout: object) -> Engine:
    if not isinstance(layout, Layout):
        raise InvalidLayoutError(
            f"expected a Layout, not {type(layout).__name__}: make one with Layout.load(path)"
        )
    if layout.engine not in (None, engine.name):
        raise WrongStoreError(f"{layout} is for {layout.engine}, but the store is {engine.name}")
    layout.for_engine(engine.name)  # raises unless it is among its `engines`, and the prefix fits
    return engine


def require_schemas(engine: Engine, schema: object) -> None:
    """Raise unless the schema, if there is one, can be that of one of this engine's stores."""
    if schema is None:
        return
    if not isinstance(schema, str) or not schema.isprintable() or not schema:
        raise InvalidLayoutError(f"schema must be the name of a schema, not {schema!r:.80}")
    if "schemas" not in engine.abilities:
        able = engines.those_with("schemas")
        raise WrongStoreError(
            f"--schema (schema= in Python) is for {able} only, and the store is {engine.title}"
        )
    if engine.is_system_schema(schema):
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
        session.dedicate_to(layout and layout.for_engine(session.engine.name))
        self._opening = diagnosed(session)
        self.engine: Engine = session.engine

    def __enter__(self) -> Store:
        self.session: Session[Any] = self._opening.__enter__()
        self.label, self.reader = self.session.label, Reader(self.session)
        self.database_label = self.session.database_label or self.label
        if (layout := self.session.layout) and layout.schema:
            try:
                _require_home(layout, self.session.home)
            except WrongStoreError:
                self._opening.__exit__(None, None, None)
                raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._opening.__exit__(kind, error, trace)

    @cached_property
    def expected(self) -> Expected:
        from layout.store.expected import Expected  # the usual open has proof, and expects nothing

        return Expected(self.session, self.reader)

    @cached_property
    def writer(self) -> Writer:
        from layout.store.writer import Writer  # the usual open writes nothing

        return Writer(self.session)

    # Reading. The verbs call these inside `reading`.

    @contextmanager
    def reading(self, only_for: Layout | None = None) -> Iterator[Reading]:
        """One consistent view. This and the reads inside it may raise UnfitStoreError."""
        with self.session.reading():
            yield self.reader.read(only_for=only_for)

    def read(self, extra_schemas: frozenset[str] = frozenset()) -> Reading:
        """Look again. From now on, readings also cover these schemas."""
        return self.reader.read(extra_schemas)

    def headers(self) -> dict[str, Header]:
        reading = self.reader.latest
        if reading.unfit:
            raise reading.unfit
        return dict(reading.headers)

    def inventory(self, layout: Layout | None = None) -> Inventory:
        if layout is None:
            return self.reader.inventory()
        self.cover(layout)
        return self.expected.claims.less_hosts(layout, self.reader.inventory())

    def cover(self, layout: Layout) -> None:
        """From now on, also read the other schemas that the layout names."""
        if "schemas" in self.engine.abilities:
            extra_schemas = self.expected.claims.extra_schemas(layout)
            if not extra_schemas <= self.session.extra_schemas:
                self.read(extra_schemas)

    def contents(self) -> Catalog:
        """All that the store consists of, less what its layout, if any, yields to another."""
        objects, layout = self._contents(), self.session.layout
        if layout is None or not self.reader.latest.headers.keys() - {layout.name}:
            return objects
        others = {item.identity for item in self.expected.claim(layout).yielded(objects)}
        return [item for item in objects if item.identity not in others]

    def _contents(self) -> Catalog:
        if "schemas" not in self.engine.abilities:
            return self.inventory().objects
        claim, extra_schemas = Claim(None), frozenset[str]()
        for header in self.reader.latest.headers.values():
            theirs = Claim.of_header(header)
            claim = Claim(
                None, outside=claim.outside | theirs.outside, schemas=claim.schemas | theirs.schemas
            )
            extra_schemas |= self.engine.stored.Evidence(self.session, header.details).extra_schemas
        return self.engine.schemas.contents(self.session, claim, extra_schemas)

    def claim_of(self, header: Header, ignore: tuple[str, ...] = ()) -> Claim:
        return Claim.of_header(header, ignore, self.session.home)

    def is_sealed(self, layout: Layout) -> bool:
        return self.reader.is_sealed(layout, self.reader.latest.headers)

    def digest(self, layout: Layout) -> str:
        return self.reader.digest(layout)

    def holds(self, name: str) -> bool:
        from layout.store import marker  # few layouts have retired a name

        return marker.holds(self.session, name)

    def unchecked(self, layout: Layout) -> tuple[str, ...]:
        if not self.engine.is_server:  # all that a file holds is in sight, and is compared
            return ()
        header = self.reader.latest.headers.get(layout.name) if self.is_sealed(layout) else None
        hidden = self.reader.evidence(layout).unchecked(layout.ignore)
        return (*hidden, *names_in(header, "unchecked"))

    def hidden(self) -> tuple[str, ...]:
        """What this role cannot see, for a verb that has no layout."""
        return tuple(self.engine.stored.Evidence(self.session, {}).unchecked(()))

    def damage(self) -> list[str]:
        return self.engine.inspect.damage(self.session)

    def dangling(self, objects: Catalog) -> list[Dangling]:
        from layout.store import dangling  # it reads SQL, which a usual open never does

        return list(dangling.among(self.session, objects))

    def dump(self, objects: Catalog, filled: Catalog) -> str:
        return self.engine.dump.dump(self.session, objects, filled)

    # Writing. See also `writer`.

    @property
    def is_changeable(self) -> bool:
        """Whether an upgrade or a repair is possible here, and so may be advised."""
        return not self.engine.why_unchangeable

    def exclusively(self, work: Callable[[], _T], *, keep: bool = True) -> _T:
        """Do work under the write lock, in a transaction that an error or keep=False rolls back.
        The work must look at the store first, for it may be started again."""
        return persistently(lambda: self.writer.locked(keep), work)

    def require_room_for_header(self) -> None:
        """Before a store that is in use may get its first header."""
        if "header" in self.engine.abilities:
            self.engine.header.require_unpublished(self.session)

    def require_backups(self) -> None:
        if "backup" not in self.engine.abilities:
            raise WrongStoreError.about(
                self.label, f"backup {engines.only_for('backup', self.engine)}"
            )

    def back_up(self, target: str, version: int | None) -> str:
        self.require_backups()
        return self.engine.backup.back_up(self.session, target, version)
