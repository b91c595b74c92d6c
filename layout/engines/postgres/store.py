"""A PostgreSQL schema, behind the engine protocol."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from layout.catalog import Catalog
from layout.claims import Claim
from layout.engines.postgres import evidence, headers, inspection, settings
from layout.engines.postgres.facts import Fact, read_facts
from layout.engines.postgres.revision import read_revision
from layout.engines.postgres.session import Session, search_path
from layout.engines.protocol import Editor, Options, Row
from layout.header import Header, from_row
from layout.memo import remember
from layout.report import Difference
from layout.source import Layout

_MOST_REMEMBERED = 256


class PostgresStore:
    def __init__(self, holder: AbstractContextManager[Session], options: Options) -> None:
        self._holder, self._options = holder, options
        self._rows: list[Row] = []  # the header's, as the last reading found them
        self._facts: list[Fact] | None = None
        self._expected: dict[str, list[Fact]] = {}  # by the layout's digest

    def __enter__(self) -> PostgresStore:
        self._session = self._holder.__enter__()
        self.label = self._session.label
        self._in_callers_transaction = self._session.in_transaction
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._holder.__exit__(kind, error, trace)

    # Reading the store

    @contextmanager
    def reading(self) -> Iterator[None]:
        session, self._facts, self._rows = self._session, None, []
        with session.transaction(keep=False):
            session.configure({"search_path": search_path(session.schema), "jit": "off"})
            if headers.lock_for_reading(session):
                self._rows = headers.read_rows(session)
                if self._in_callers_transaction:
                    headers.require_current_snapshot(session)
            yield

    def header_rows(self) -> list[Row]:
        return self._rows

    def vouches(self, layout: Layout, header: Header) -> bool:
        known = evidence.evidence_of(header)
        if header.details.get("layout") != layout.digest or "objects" not in known:
            return False
        revision = read_revision(self._session)
        matching = layout.cache.setdefault("postgres.matching", {})
        if revision == known.get("revision") or (self.label, revision) in matching:
            return True
        claim = Claim.of_header(header, layout.ignore)
        if evidence.digest_of(self._read_facts(), claim) != known["objects"]:
            return False
        remember(matching, (self.label, revision), True, _MOST_REMEMBERED)
        return True

    def _read_facts(self) -> list[Fact]:
        if self._facts is None:
            session, self._facts = self._session, read_facts(self._session)
            # A standby replays an initialisation without taking its advisory lock.
            if not self._rows and headers.exists(session) and headers.read_rows(session):
                raise session.unavailable("it was initialised while being read. Try again.")
        return self._facts

    def inventory(self) -> Catalog:
        from layout.engines.postgres.objects import objects_of

        return objects_of(self._read_facts(), {})

    def holds(self, name: str) -> bool:
        return inspection.holds(self._session, name)

    def marker(self, query: str) -> Row | None:
        return inspection.read_marker(self._session, query)

    def foreign_mark(self, layout: Layout) -> str | None:
        return None

    def unchecked(self, layout: Layout) -> tuple[str, ...]:
        elsewhere = evidence.schemas_elsewhere(self._header_of(layout))
        return (*inspection.uncompared(self._session), *(f"schema {name}" for name in elsewhere))

    def damage(self) -> list[str]:
        from layout.engines.postgres.integrity import orphans

        return orphans(self._session)

    def dump(self) -> str:
        from layout.engines.postgres.dump import dump

        return dump(self._session, self._read_facts(), inspection.uncompared(self._session))

    # Reading a layout

    def validate(self, layout: Layout) -> None:
        from layout.engines.postgres.script import program_of

        program_of(layout)

    def declared(self, layout: Layout, header: Header | None) -> Catalog:
        return self.catalog(layout)

    def catalog(self, layout: Layout) -> Catalog:
        from layout.engines.postgres.objects import objects_of
        from layout.engines.postgres.script import locations_of

        return objects_of(self._expected_facts(layout), locations_of(layout))

    def _expected_facts(self, layout: Layout) -> list[Fact]:
        if layout.digest not in self._expected:
            from layout.engines.postgres.rehearsal import facts_of

            stored = evidence.expected_facts(layout, self._header_of(layout))
            self._expected[layout.digest] = stored or facts_of(layout, self._session, self._options)
        return self._expected[layout.digest]

    def _header_of(self, layout: Layout) -> Header | None:
        with suppress(ValueError):
            return next((from_row(row) for row in self._rows if row[0] == layout.name), None)
        return None

    def differences(
        self,
        layout: Layout,
        header: Header | None,
        inventory: Catalog,
        claim: Claim,
        tolerate: Collection[str],
    ) -> tuple[Difference, ...]:
        from layout.engines.postgres.comparison import find_differences

        expected, actual = claim.select(self.catalog(layout)), claim.select(inventory)
        return find_differences(self._session, expected, actual, tolerate)

    def script(self, layout: Layout) -> str:
        from layout.engines.postgres.script import program_of

        return "\n\n".join(statement.text() for statement in program_of(layout)) + "\n"

    # Writing

    def prepare(self, layout: Layout) -> None:
        self.validate(layout)

    @contextmanager
    def exclusive(self, *, keep: bool = True) -> Iterator[None]:
        session = self._session
        with settings.restored(session), session.transaction(keep=keep):
            headers.lock_for_writing(session)
            path = search_path(*session.path)
            session.configure({"search_path": path, "standard_conforming_strings": "on"})
            yield

    def checkpoint(self, header: Header) -> None:
        pass

    def build(self, layout: Layout) -> None:
        from layout.engines.postgres.build import build

        created = build(self._session, layout)
        self._expected.setdefault(layout.digest, created)

    def seal(self, layout: Layout, claim: Claim, *, exact: bool) -> dict[str, Any]:
        from layout.engines.postgres.script import schemas_of

        session, facts = self._session, self._expected_facts(layout)
        expected = evidence.expectations(layout, facts, self._header_of(layout))
        known: dict[str, Any] = {"format": evidence.FORMAT, "expected": expected}
        known["elsewhere"] = sorted(schemas_of(layout) - {session.home})
        if exact and self._facts is not None:  # the facts in which no difference was found
            known["objects"] = evidence.digest_of(self._facts, claim)
            known["revision"] = read_revision(session)
            if read_facts(session) != self._facts:  # someone else's DDL takes no advisory lock
                del known["revision"]
        version = session.connection.info.parameter_status("server_version")
        return {"engine_version": version, evidence.KEY: known}

    def write_header(self, header: Header) -> None:
        headers.write(self._session, header)

    def editor(self) -> Editor:
        from layout.engines.postgres.editor import PostgresEditor

        return PostgresEditor(self._session)
