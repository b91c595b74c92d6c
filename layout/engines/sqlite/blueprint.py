"""The scratch run: SQLite itself checks the statements and folds ALTER and DROP into them."""

from __future__ import annotations

import sqlite3
import time
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from layout import marker
from layout.catalog import Catalog
from layout.engines.protocol import Row, Setup
from layout.engines.sqlite import inventory, lexical, markers
from layout.engines.sqlite.driver import Driver, code_of
from layout.engines.sqlite.lexical import WRITES
from layout.engines.sqlite.script import Program, Statement, read_program
from layout.engines.sqlite.standins import StandIns, how_to_supply
from layout.errors import InvalidLayoutError
from layout.source import Layout
from layout.text import fold

SECONDS_PER_STATEMENT = 5  # of processor time, so that a busy machine does not trip it
_MAX_VALUE_BYTES = 64 * 1024 * 1024
_MAX_PAGES = 512 * 1024 * 1024 // 4096


class Blueprint(NamedTuple):
    program: Program
    objects: Catalog
    rows_written: int
    setup: Setup | None
    lacks: str | None  # what only the application can supply, as a message
    flaw: str | None  # why these statements can be compared but cannot initialise a store


def blueprint_of(layout: Layout, setup: Setup | None) -> Blueprint:
    known: Blueprint | None = layout.cache.get("sqlite.blueprint")
    if known is None or known.setup != setup:
        known = layout.cache["sqlite.blueprint"] = rehearse(layout, setup)
        layout.cache.pop("sqlite.differences", None)
    return known


def rehearse(layout: Layout, setup: Setup | None, foreign_keys: bool = False) -> Blueprint:
    program = read_program(layout.scripts)
    with closing(sqlite3.connect(":memory:", isolation_level=None, cached_statements=0)) as scratch:
        if setup:
            setup(scratch)
        return _Rehearsal(scratch, layout, foreign_keys).run(program, setup)


class _Rehearsal:
    def __init__(self, scratch: sqlite3.Connection, layout: Layout, foreign_keys: bool) -> None:
        self._db, self._layout, self._stand_ins = Driver(scratch), layout, StandIns(scratch)
        self._origins: dict[tuple[str, str], Statement] = {}
        self._lacks: str | None = None
        self._deadline = float("inf")
        scratch.text_factory = str
        scratch.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        scratch.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        scratch.set_progress_handler(lambda: time.thread_time() > self._deadline, 2000)
        for pragma in "legacy_alter_table", "recursive_triggers", "query_only":
            scratch.execute(f"PRAGMA {pragma} = OFF")
        scratch.execute(f"PRAGMA max_page_count = {_MAX_PAGES}")
        scratch.execute(f"PRAGMA foreign_keys = {foreign_keys:d}")
        scratch.execute("SAVEPOINT _layout")
        scratch.execute("PRAGMA defer_foreign_keys = ON")

    def run(self, program: Program, setup: Setup | None) -> Blueprint:
        ran = [statement for statement in program.statements if self._run(statement)]
        rows_written = self._db.total_changes
        self._deadline = float("inf")
        for kind, name in self._db.run("SELECT type, name FROM temp.sqlite_master"):
            if origin := self._origins.get((kind, fold(name))):
                raise origin.invalid(f"{kind} {name} is TEMP, so no store would keep it")
        objects = self._objects()
        if not objects:
            raise InvalidLayoutError(f"{self._layout.source}: the layout has no objects")
        for name in self._layout.retired:
            if markers.holds(self._db, name):
                problem = f"{name} is retired, but the statements create it"
                raise InvalidLayoutError(f"{self._layout.source}: {problem}")
        flaw = self._disagreement(program) or (self._orphans() if rows_written else None)
        effective = Program(ran, program.settings)
        return Blueprint(effective, objects, rows_written, setup, self._lacks, flaw)

    def _run(self, statement: Statement) -> bool:
        head = statement.head
        self._deadline = time.thread_time() + SECONDS_PER_STATEMENT
        try:
            self._stand_ins.run(statement.sql)
        except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
            if head.key == "sqlite_sequence" and "no such table" in str(error):
                return False
            # Stand-ins give no real values, so only the real run can judge seed rows.
            excused = self._stand_ins.needs and head.verb in (*WRITES, "WITH", "SELECT")
            if (
                not (excused and self._db.in_transaction)
                or code_of(error) == sqlite3.SQLITE_INTERRUPT
            ):
                raise self._explain(statement, error) from None
        if self._stand_ins.needs and self._lacks is None:
            kind, name = self._stand_ins.needs[0]
            self._lacks = f"{statement.location}: {how_to_supply(f'the {kind} {name}')}"
        self._note_origin(statement)
        return True

    def _note_origin(self, statement: Statement) -> None:
        head, origins = statement.head, self._origins
        identity = head.type, head.key
        if head.verb == "CREATE" and not ("IF" in head.words and identity in origins):
            origins[identity] = statement
        elif head.verb == "DROP":
            origins.pop(identity, None)
            if head.type == "table":
                self._stand_ins.tables.pop(head.key, None)
        elif head.verb == "ALTER":
            *action, last = lexical.lexemes(statement.sql, head.end)
            if [word.upper() for word in action] == ["RENAME", "TO"]:
                key = fold(lexical.unquote(last))
                origins["table", key] = origins.pop(identity, statement)
                if head.key in self._stand_ins.tables:
                    self._stand_ins.tables[key] = self._stand_ins.tables.pop(head.key)

    def _explain(self, statement: Statement, error: BaseException) -> BaseException:
        head, problem = statement.head, str(error)
        if code_of(error) == sqlite3.SQLITE_INTERRUPT:
            if time.thread_time() <= self._deadline:
                return KeyboardInterrupt()  # it struck inside the progress handler
            problem = f"the statement was stopped after {SECONDS_PER_STATEMENT} s: does it end?"
        elif code_of(error) == sqlite3.SQLITE_FULL or isinstance(error, MemoryError):
            problem = "the statement was stopped because it writes too much: does it end?"
        elif head.verb == "CREATE" and "already" in problem:
            kinds = [head.type] if head.type == "trigger" else ["table", "view", "index"]
            for first in filter(None, (self._origins.get((kind, head.key)) for kind in kinds)):
                problem += f" (first created at {first.location})"
        elif statement.source == "<statements>" and not set(statement.sql) & set(" \n"):
            problem += ". Is this SQL? Layout.load() takes a path."
        elif problem.startswith('near "'):
            problem += _line_of(problem[6:].rpartition('"')[0], statement)
        return statement.invalid(problem)

    def _objects(self) -> Catalog:
        rows = self._db.run(inventory.QUERY)
        if self._stand_ins.tables:
            rows = list(map(self._as_declared, rows))
        locations = {identity: origin.location for identity, origin in self._origins.items()}
        return inventory.without_foreign_shadows(inventory.objects_of(rows, locations), locations)

    def _as_declared(self, row: Row) -> Row:
        kind, name, table, sql = row
        if kind == "table" and (rest := self._stand_ins.tables.get(fold(name))):
            origin = self._origins[kind, fold(name)]
            written = origin.sql[origin.head.start : origin.head.end]
            shown = written if origin.head.name == name else lexical.quote(name)
            sql = f"CREATE VIRTUAL TABLE {shown}{rest}"
        return kind, name, table, sql

    def _disagreement(self, program: Program) -> str | None:
        layout = self._layout
        if layout.version_query is None:
            return None
        for pragma in program.settings.keys() & {"user_version", "application_id"}:
            self._db.run(f"PRAGMA {pragma} = {program.settings[pragma]}")
        self._deadline = time.thread_time() + SECONDS_PER_STATEMENT
        try:
            found = marker.from_row(markers.read_marker(self._db, layout.version_query))
        except sqlite3.Error as error:
            raise InvalidLayoutError(f"{layout.source}: `version_query`: {error}") from None
        except ValueError as error:
            raise InvalidLayoutError(f"{layout.source}: after the statements, {error}") from None
        self._deadline = float("inf")
        if found and not found.agrees(layout.version, layout.record_format):
            wanted = marker.Marker(layout.version, layout.record_format)
            return (
                f"{layout.source}: after the statements, version_query says {found}, not {wanted}"
            )
        return None

    def _orphans(self) -> str | None:
        """With foreign keys enforced, such a script would fail or would leave other rows."""
        if self._stand_ins.needs:
            return None
        violations = markers.foreign_key_violations(self._db)
        for problem in (words for words, _ in violations if words.endswith("lacks")):
            return (
                f"{self._layout.source}: after the statements, a {problem}. "
                "Statements run with foreign keys off, so nothing cascades: spell each change out."
            )
        return None


def _line_of(token: str, statement: Statement) -> str:
    """SQLite names the token that it stumbled on, but not its place."""
    lines = {
        statement.line + statement.sql.count("\n", 0, match.start())
        for match in islice((m for m in lexical.scan(statement.sql) if m[0] == token), 2)
    }
    return f" (on line {min(lines)})" if len(lines) == 1 and statement.line not in lines else ""
