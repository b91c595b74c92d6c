"""The scratch run: SQLite itself checks the statements and folds ALTER and DROP into them."""

from __future__ import annotations

import time
from itertools import islice
from typing import Any

from layout import drivers
from layout.drivers.connection import Row
from layout.engines.base import Options
from layout.engines.program import Rendering
from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.catalog.standins import StandIns, how_to_supply
from layout.engines.sqlite.opening import MEMORY, Place
from layout.engines.sqlite.scratch.script import MARKS, SqliteProgram
from layout.engines.sqlite.session import InMemory, SqliteSession
from layout.model.catalog import Catalog
from layout.model.text import fold
from layout.sql import skim
from layout.sql.head import WRITES
from layout.sql.statement import Statement

SECONDS_PER_STATEMENT = 5  # of processor time, so that a busy machine does not trip it
_MAX_VALUE_BYTES = 64 * 1024 * 1024
_MAX_PAGES = 512 * 1024 * 1024 // 4096


def area(options: Options, beside: SqliteSession | None) -> InMemory:
    driver = drivers.load(surroundings(beside) if beside else "sqlite3")
    return InMemory(beside.label if beside else MEMORY, options, Place(MEMORY, driver))


def surroundings(session: SqliteSession) -> str:
    """A fork may have a later SQLite, or functions of its own, which the statements need."""
    return session.driver.opens_scratch


def run(db: SqliteSession, program: SqliteProgram, *, foreign_keys: bool = False) -> Rendering:
    return Run(db, program, foreign_keys).rendering()


class Run:
    def __init__(self, db: SqliteSession, program: SqliteProgram, foreign_keys: bool) -> None:
        self._db, self._program, self._stand_ins = db, program, StandIns(db)
        self._origins: dict[tuple[str, str], Statement] = {}
        self.needs: dict[tuple[str, str], Statement] = {}  # each stand-in, and who first needs it
        self._deadline = float("inf")
        ours: Any = db.connection  # a scratch database is always that of sqlite3 or of a fork
        ours.restrict(_MAX_VALUE_BYTES, lambda: _clock() > self._deadline)
        for pragma in "legacy_alter_table", "recursive_triggers", "query_only":
            db.run(f"PRAGMA {pragma} = OFF")
        db.run(f"PRAGMA max_page_count = {_MAX_PAGES}")
        db.run(f"PRAGMA foreign_keys = {foreign_keys:d}")
        db.run("SAVEPOINT _layout")
        db.run("PRAGMA defer_foreign_keys = ON")

    def rendering(self) -> Rendering:
        db, settings = self._db, self._program.settings
        for statement in self._program.statements:
            self.run(statement)
        self._deadline = float("inf")
        for kind, name in db.run("SELECT type, name FROM temp.sqlite_master"):
            if origin := self._origins.get((kind, fold(name))):
                raise origin.invalid(f"{kind} {name} is TEMP, so no store would keep it")
        for pragma in settings.keys() & MARKS:
            db.run(f"PRAGMA {pragma} = {settings[pragma]}")
        flaw = self._orphans() if db.connection.total_changes else None
        lacks = (
            f"{statement.location}: {how_to_supply(f'the {kind} {name}')}"
            for (kind, name), statement in self.needs.items()
        )
        return Rendering(self._objects(), flaw=flaw, lacks=next(lacks, None))

    def run(self, statement: Statement) -> None:
        self._deadline = _clock() + SECONDS_PER_STATEMENT
        try:
            self._stand_ins.run(statement.sql)
        except (self._db.Error, ValueError, MemoryError) as error:
            # Stand-ins give no real values, so only the real run can judge seed rows.
            excused = self._stand_ins.needs and statement.verb in (*WRITES, "WITH", "SELECT")
            is_stopped = self._db.code_of(error) == errors.INTERRUPT
            if is_stopped or not (excused and self._db.connection.in_transaction):
                raise self._explain(statement, error) from None
        for need in self._stand_ins.needs:
            self.needs.setdefault(need, statement)
        self._note_origin(statement)

    def _note_origin(self, statement: Statement) -> None:
        head, origins = statement.head, self._origins
        identity = head.kind, head.key
        if head.verb == "CREATE" and not ("IF" in head.words and identity in origins):
            origins[identity] = statement
        elif head.verb == "DROP":
            origins.pop(identity, None)
            if head.kind == "table":
                self._stand_ins.tables.pop(head.key, None)
        elif head.verb == "ALTER":
            *action, last = statement.dialect.scan(statement.sql, head.name.end)
            if [token.word for token in action] == ["RENAME", "TO"]:
                key = last.key
                origins["table", key] = origins.pop(identity, statement)
                if head.key in self._stand_ins.tables:
                    self._stand_ins.tables[key] = self._stand_ins.tables.pop(head.key)

    def _explain(self, statement: Statement, error: BaseException) -> BaseException:
        head, problem = statement.head, str(error)
        if self._db.code_of(error) == errors.INTERRUPT:
            if _clock() <= self._deadline:
                return KeyboardInterrupt()  # it struck inside the progress handler
            problem = f"the statement was stopped after {SECONDS_PER_STATEMENT} s: does it end?"
        elif self._db.code_of(error) == errors.FULL or isinstance(error, MemoryError):
            problem = "the statement was stopped because it writes too much: does it end?"
        elif head.verb == "CREATE" and "already" in problem:
            kinds = [head.kind] if head.kind == "trigger" else ["table", "view", "index"]
            for first in filter(None, (self._origins.get((kind, head.key)) for kind in kinds)):
                problem += f" (first created at {first.location})"
        elif statement.source == "<statements>" and not set(statement.sql) & set(" \n"):
            problem += ". Is this SQL? Layout.load() takes a path."
        elif problem.startswith('near "'):
            problem += _line_of(problem[6:].rpartition('"')[0], statement)
        return statement.invalid(problem)

    def _objects(self) -> Catalog:
        rows = self._db.run(inspect.QUERY)
        if self._stand_ins.tables:
            rows = list(map(self._as_declared, rows))
        locations = {identity: origin.location for identity, origin in self._origins.items()}
        return inspect.without_foreign_shadows(inspect.objects_of(rows, locations), locations)

    def _as_declared(self, row: Row) -> Row:
        kind, name, table, sql = row
        if kind == "table" and (rest := self._stand_ins.tables.get(fold(name))):
            written = self._origins[kind, fold(name)].head.name
            shown = written.text if written.value == name else skim.quote(name)
            sql = f"CREATE VIRTUAL TABLE {shown}{rest}"
        return kind, name, table, sql

    def _orphans(self) -> str | None:
        """With foreign keys enforced, such a script would fail or would leave other rows."""
        if self._stand_ins.needs:
            return None
        violations = inspect.foreign_key_violations(self._db)
        for problem in (words for words, _ in violations if words.endswith("lacks")):
            return (
                f"{self._program.source}: after the statements, a {problem}. "
                "Statements run with foreign keys off, so nothing cascades: spell each change out."
            )
        return None


def _clock() -> float:
    """The thread's processor time, where Python has that. Pyodide has not."""
    try:
        return time.thread_time()
    except (AttributeError, OSError):
        return time.monotonic()


def _line_of(token: str, statement: Statement) -> str:
    """SQLite names the token that it stumbled on, but not its place."""
    lines = {
        statement.line + statement.sql.count("\n", 0, match.start())
        for match in islice((m for m in skim.scan(statement.sql) if m[0] == token), 2)
    }
    return f" (on line {min(lines)})" if len(lines) == 1 and statement.line not in lines else ""
