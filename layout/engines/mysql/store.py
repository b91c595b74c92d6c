"""A MySQL or MariaDB store, behind the engine protocol."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from layout.catalog import Catalog, Object
from layout.claims import Claim
from layout.engines.mysql import failures, renderings
from layout.engines.mysql.inventory import COMPARED, HIDDEN, new_object
from layout.engines.mysql.renderings import Rendering
from layout.engines.mysql.session import Session
from layout.engines.mysql.view import View
from layout.engines.protocol import Editor, NoScratchError, Options, Row, WrongStoreError
from layout.errors import InvalidLayoutError, LayoutError, UpgradeError
from layout.header import TABLE, Header
from layout.report import Difference
from layout.source import Layout

if TYPE_CHECKING:
    from layout.engines.mysql.build import Build
    from layout.engines.mysql.journal import Journal
    from layout.engines.mysql.program import Program


class MysqlStore:
    _view: View

    def __init__(self, session: Session, options: Options) -> None:
        self._session, self._options, self.label = session, options, session.label
        self._journal: Journal | None = None
        self._build: Build | None = None
        self._rendered: dict[str, Rendering] = {}  # by the program's digest
        if not session.database:
            session.closing.close()
            raise WrongStoreError(f"{self.label}: it names no database, as in mysql://host/app")

    def __enter__(self) -> MysqlStore:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._session.closing.close()
        if isinstance(error, self._session.Error):
            raise failures.outage(error, self.label) from error

    # Reading the store

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._session.reading():
            self._view = View(self._session)
            yield

    def header_rows(self) -> list[Row]:
        return self._view.header_rows()

    def vouches(self, layout: Layout, header: Header) -> bool:
        sealed = renderings.stored(self._session, header)[:1]
        if not sealed or header.details.get("layout") != layout.digest:
            return False
        claim = Claim.of_header(header, layout.ignore)
        return self._view.shows_exactly(claim.select(sealed[0].objects), claim)

    def inventory(self) -> Catalog:
        return self._view.inventory

    def holds(self, name: str) -> bool:
        return self._view.holds(name)

    def marker(self, query: str) -> Row | None:
        from layout.engines.mysql.markers import read_marker

        return read_marker(self._session, query)

    def foreign_mark(self, layout: Layout) -> str | None:
        return None

    def unchecked(self, layout: Layout) -> tuple[str, ...]:
        sealed = (item for each in self._stored_renderings(layout)[:1] for item in each.objects)
        unknown = [item for item in sealed if item.sql == HIDDEN]
        return tuple(self._view.unchecked(layout.ignore, unknown))

    def damage(self) -> list[str]:
        from layout.engines.mysql.integrity import damage

        return damage(self._session, self.inventory())

    def dump(self) -> str:
        from layout.engines.mysql.dump import dump

        return dump(self.inventory(), self._view.unchecked())

    # Reading a layout

    def _program(self, layout: Layout) -> Program:
        from layout.engines.mysql.program import program_of

        return program_of(layout, self._session.database)

    def _known(self, layout: Layout) -> Rendering | None:
        """What the statements make, if that can be told without running them."""
        digest = self._program(layout).digest
        stored = (each for each in self._stored_renderings(layout) if each.statements == digest)
        return self._rendered.get(digest) or next(stored, None)

    def _stored_renderings(self, layout: Layout) -> list[Rendering]:
        view: View | None = getattr(self, "_view", None)
        return renderings.stored(self._session, view.header(layout.name) if view else None)

    def _render(self, layout: Layout) -> Rendering:
        from layout.engines.mysql.trial import render

        program = self._program(layout)
        server, objects = render(program, self._options, self._session)
        self._rendered[program.digest] = Rendering(program.digest, layout.version, server, objects)
        return self._rendered[program.digest]

    def _rendering(self, layout: Layout) -> Rendering:
        return self._known(layout) or self._render(layout)

    def validate(self, layout: Layout) -> None:
        self._program(layout)

    def declared(self, layout: Layout, header: Header | None) -> Catalog:
        if known := self._known(layout):
            return known.objects
        named = (item for item in self._program(layout).objects if item.type in COMPARED)
        return [new_object(self._session, item.type, item.name, item.table) for item in named]

    def catalog(self, layout: Layout) -> Catalog:
        from layout.engines.mysql.comparison import parsed

        objects = self._rendering(layout).objects
        return parsed(self._session, objects, self._program(layout).locations)

    def differences(
        self,
        layout: Layout,
        header: Header | None,
        inventory: Catalog,
        claim: Claim,
        tolerate: Collection[str],
    ) -> tuple[Difference, ...]:
        from layout.engines.mysql.comparison import differences

        def from_(rendering: Rendering) -> tuple[Difference, ...]:
            expected = self._view.visible(rendering.objects)
            locations = self._program(layout).locations
            return differences(self._session, expected, inventory, claim, tolerate, locations)

        rendering = self._rendering(layout)
        found = from_(rendering)
        if found and rendering.server != self._session.version:
            with suppress(NoScratchError):  # another release may spell the same objects anew
                return from_(self._render(layout))
        return found

    def script(self, layout: Layout) -> str:
        from layout.engines.mysql.script import join

        return join(statement.sql for statement in self._program(layout).statements)

    # Writing

    def prepare(self, layout: Layout) -> None:
        self.validate(layout)

    @contextmanager
    def exclusive(self, *, keep: bool = True) -> Iterator[None]:
        from layout.engines.mysql.journal import Journal
        from layout.engines.mysql.lock import exclusively

        session = self._session
        if not keep:
            raise WrongStoreError(
                "a dry run is not possible on MySQL or MariaDB, which cannot roll DDL back. "
                "`layout snapshot --check` tries the steps in a scratch database."
            )
        if session.is_in_callers_transaction:
            raise InvalidLayoutError(
                "the connection has a transaction open, which DDL would commit. "
                "Commit or roll back first, or pass a URL."
            )
        with exclusively(session) as renew_lock, session.writing():
            self._journal = journal = Journal(session, renew_lock)
            try:
                yield
                journal.commit()
            except BaseException as error:
                self._abandon(journal, error)
                raise
            finally:
                self._journal = self._build = None

    def _abandon(self, journal: Journal, error: BaseException) -> None:
        is_undone = True
        with suppress(self._session.Error, LayoutError):  # never hide the first error
            journal.roll_back()
            if self._build and isinstance(error, InvalidLayoutError):
                is_undone = self._build.undo()
        if journal.would_repeat_rows and isinstance(error, UpgradeError):
            raise UpgradeError(
                f"{error}\n\nThe step wrote rows before its DDL, which committed them. A Python "
                "step resumes from its start: see that writing them again does no harm."
            ) from error.__cause__
        if not is_undone:
            raise InvalidLayoutError(
                f"{error}\n\nAn interrupted attempt left tables that hold rows, so nothing was "
                f"taken back. Complete the store by hand, remove this layout's row from {TABLE}, "
                "and run `layout adopt`."
            ) from error

    def _locked(self) -> Journal:
        assert self._journal is not None, "the verbs write only inside `exclusive`"
        return self._journal

    def checkpoint(self, header: Header) -> None:
        self._locked().checkpoint(header)

    def build(self, layout: Layout) -> None:
        from layout.engines.mysql.build import Build

        program = self._program(layout)
        self._build = build = Build(self._locked(), program)
        build.run()
        made: list[Object] = [item for item in build.made() if item.type in COMPARED]
        rendering = Rendering(program.digest, layout.version, self._session.version, made)
        self._rendered[program.digest] = rendering
        if build.is_resumed:
            with suppress(NoScratchError):  # anyone could have changed it since the interruption
                self._render(layout)

    def seal(self, layout: Layout, claim: Claim, *, exact: bool) -> dict[str, Any]:
        current = self._rendering(layout)._replace(version=layout.version)
        # Later checks will meet the store's own spelling. That could include an ignored index.
        if exact and not layout.ignore:
            found = {item.identity: item for item in self._view.inventory if item.sql}
            compared = {item.identity for item in claim.select(current.objects)} & found.keys()
            objects = [found[o.identity] if o.identity in compared else o for o in current.objects]
            current = current._replace(server=self._session.version, objects=objects)
        # The builds that `compatible_from` admits need no scratch area either.
        first = layout.compatible_from or layout.version
        earlier = [
            r for r in self._stored_renderings(layout) if first <= r.version < layout.version
        ]
        entries = [renderings.to_entry(rendering) for rendering in (current, *earlier)]
        return {"engine_version": self._session.version, renderings.KEY: entries}

    def write_header(self, header: Header) -> None:
        self._locked().write(header)

    def editor(self) -> Editor:
        from layout.engines.mysql.editor import MysqlEditor

        return MysqlEditor(self._session, self._journal)
