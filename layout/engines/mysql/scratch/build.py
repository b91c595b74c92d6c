"""Running a layout's statements in a store, so that a kill at any point can be made good.

To the journal's progress this adds "done", "counters", "found" and "pending".
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise, takewhile
from typing import Any

from layout.engines.mysql import announcements, errors
from layout.engines.mysql.catalog import events, inspect
from layout.engines.mysql.catalog.settings import collation_of
from layout.engines.mysql.scratch.area import as_declared, drop, is_area
from layout.engines.mysql.scratch.script import MysqlProgram
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import MAY_WRITE, RELATIONS, commits, has_body, targets
from layout.engines.program import Rendering
from layout.model.catalog import Catalog, Object
from layout.model.change.progress import announced_by_release_1
from layout.model.errors import InvalidLayoutError
from layout.model.header import TABLE
from layout.sql.statement import Statement


def build(session: MysqlSession, program: MysqlProgram) -> Rendering:
    building = _Build(session, program)
    session.journal.take_back = building.undo
    building.run()
    made = as_declared(session, program, building.made())
    return Rendering(made, session.version, unchecked=tuple(events.unchecked(made)))


class _Build:
    def __init__(self, session: MysqlSession, program: MysqlProgram) -> None:
        self._journal, self._session, self._program = session.journal, session, program
        self._is_resumed = "found" in session.journal.progress
        self._evidence: Mapping[str, Any] = {"targets": ()}  # of the last such statement
        self._collation = collation_of(self._session)
        self._filled_by_bodies = {
            name for each in program.statements if has_body(each) for name in _fills(each)
        }

    def run(self) -> None:
        journal, statements = self._journal, self._program.statements
        if self._is_resumed:
            self._rewind_counters()
            if journal.progress.get("announced"):
                journal.note(pending=announced_by_release_1(journal.progress), announced=None)
        else:
            found = inspect.current(self._session)
            journal.progress["found"] = [_marked(item.identity) for item in found]
            self._require_untouched(found)
            journal.save(done=0)
        first, is_recorded = journal.progress["done"], False
        for index, statement in enumerate(statements[first:], first):
            with self._session.blaming(statement):
                if commits(statement) or self._is_beyond_rollback(statement):
                    if index > first:
                        journal.note(done=index, counters={}, pending=None)
                    self._run_once(statement)
                    is_recorded = False
                    continue
                # The seed rows between two DDL statements commit as one.
                if statement.verb in MAY_WRITE and not is_recorded:
                    journal.save(done=index, counters=self._counters(index), pending=None)
                    is_recorded = True
                self._session.commits.run(statement)
        journal.save(done=len(statements), counters={}, pending=None)
        announcements.tidy(self._session, self._evidence)

    def _run_once(self, statement: Statement) -> None:
        """Run a statement that cannot be rolled back, unless an interrupted attempt did."""
        session, journal = self._session, self._journal
        if is_area(session):  # nothing resumes there
            self._send(statement, statement)
            return
        if evidence := journal.progress.get("pending"):
            self._evidence = evidence
            if announcements.has_run(session, evidence, statement) is not False:
                return
        if "comment" in self._evidence or announcements.marks(session, statement):
            journal.save(pending=None)  # setting a mark commits, and so does removing one
            announcements.tidy(session, self._evidence)
        self._evidence = announcements.announce(session, statement, [statement.head.key])
        journal.save(pending=self._evidence)
        self._send(statement, announcements.sent(session, statement, self._evidence))

    def _send(self, statement: Statement, sent: Statement) -> None:
        session = self._session
        try:
            session.commits.run(sent)
        except session.Error as error:
            if session.code_of(error) == errors.NEEDS_TRUST:
                raise statement.invalid(session.driver.words_of(error)) from None
            raise

    def made(self) -> list[Object]:
        """The objects that were not there before, and that the statements name."""
        # An earlier release kept the identities themselves.
        found = self._journal.progress["found"]
        marks = {each if isinstance(each, str) else _marked(tuple(each)) for each in found}
        return [
            item
            for item in inspect.current(self._session)
            if _marked(item.identity) not in marks and self._program.mentions(item.name)
        ]

    def undo(self, error: BaseException) -> bool:
        """Take back statements that turned out to be wrong, or that this user may not run, so that
        corrected ones can start. Returns False if that would lose rows."""
        if not (isinstance(error, InvalidLayoutError) or errors.is_denial(self._session, error)):
            return True
        session, made = self._session, self.made()
        # Without the privileges for these two, a later attempt can only go on.
        session.run(f"DELETE FROM {TABLE} WHERE FALSE")
        with session.unless([errors.NO_TABLE_TO_DROP]):
            session.run("DROP TABLE _layout_absent")
        tables = (quote(item.name) for item in made if item.type == "table")
        # Since an interruption, anyone could have written to them.
        if self._is_resumed and any(session.run(f"SELECT 1 FROM {t} LIMIT 1") for t in tables):
            return False
        # Were this interrupted in turn, the same statements would start again, not go on.
        self._journal.save(done=0, counters={}, pending=None)
        drop(session, made, self._collation)
        self._journal.withdraw()
        return True

    def _require_untouched(self, found: Catalog) -> None:
        """A scratch run would show this too, but an initialisation may have had none."""
        if not found:
            return
        theirs = {(o.type in RELATIONS or o.type, o.name.lower()): o for o in found}
        for statement in self._program.statements:
            if statement.kind == "database":
                raise statement.invalid("it sets the defaults of a database that is shared")
            hosts = [("table", effect.table) for effect in statement.quick_effects]
            for kind, name in *targets(statement), *hosts:
                if other := theirs.get((kind in RELATIONS or kind, name.lower())):
                    raise statement.invalid(
                        f"it would change {other.type} {other.name}, which is not this layout's"
                    )

    def _table(self, name: str) -> str:
        with self._session.reading():
            return (inspect.definition(self._session, "table", name) or ("", ""))[0]

    def _is_beyond_rollback(self, statement: Statement) -> bool:
        if statement.kind != "table":
            return False
        query = (
            "SELECT ENGINE FROM information_schema.TABLES "
            "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"
        )
        engines = self._session.run(query, [self._session.database, statement.head.key])
        return any(engine not in (None, "InnoDB") for (engine,) in engines)

    def _counters(self, start: int) -> dict[str, int]:
        seeds = takewhile(lambda each: not commits(each), self._program.statements[start:])
        names = self._filled_by_bodies.union(*(_fills(seed) for seed in seeds))
        tables = {name: self._table(name) for name in names}
        return {n: inspect.counter_of(sql) for n, sql in tables.items() if "AUTO_INCR" in sql}

    def _rewind_counters(self) -> None:
        """Rows that were rolled back have used up numbers, which later seed rows may refer to."""
        for name, counter in self._journal.progress.get("counters", {}).items():
            self._session.run(f"ALTER TABLE {quote(name)} AUTO_INCREMENT = {int(counter)}")


def _marked(identity: tuple[str, ...]) -> str:
    """The header's readers may not be allowed to know an object's name."""
    return announcements.digest_of(ascii(identity))


def _fills(statement: Statement) -> set[str]:
    """The tables that it, or its body, may insert into."""
    named = {statement.head.key} if statement.verb in ("INSERT", "REPLACE") else set()
    return named.union(b.key for a, b in pairwise(statement.tokens) if a.word == "INTO") - {""}
