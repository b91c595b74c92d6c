"""Running a layout's statements in a store, so that a kill at any point can be made good."""

from __future__ import annotations

from itertools import takewhile

from layout.catalog import Catalog, Object
from layout.engines.mysql import failures, inventory
from layout.engines.mysql.journal import Journal
from layout.engines.mysql.lexical import quote
from layout.engines.mysql.program import Program
from layout.engines.mysql.statement import RELATIONS, WRITES, Statement
from layout.engines.mysql.trial import collation_of, drop


class Build:
    def __init__(self, journal: Journal, program: Program) -> None:
        self._journal, self._session, self._program = journal, journal.session, program
        self.is_resumed = "found" in journal.progress
        self._collation = collation_of(self._session)
        self._filled_by_bodies = {
            name for each in program.statements if each.has_body for name in each.fills
        }

    def run(self) -> None:
        journal, statements = self._journal, self._program.statements
        if self.is_resumed:
            self._rewind_counters()
        else:
            found = self._objects()
            journal.progress["found"] = [list(item.identity) for item in found]
            self._require_untouched(found)
            journal.save(done=0)
        first, is_recorded = journal.progress["done"], False
        for index, statement in enumerate(statements[first:], first):
            try:
                if statement.commits or self._is_beyond_rollback(statement):
                    if index > first:
                        journal.start_afresh(done=index, counters={})
                    journal.run_once(statement)
                    is_recorded = False
                    continue
                # The seed rows between two DDL statements commit as one.
                if statement.verb in WRITES and not is_recorded:
                    journal.start_afresh(done=index, counters=self._counters(index))
                    journal.save()
                    is_recorded = True
                journal.run(statement)
            except self._session.Error as error:
                if failures.is_outage(error):
                    raise
                raise statement.invalid(failures.words_of(error)) from error
        journal.start_afresh(done=len(statements), counters={})
        journal.save()

    def made(self) -> list[Object]:
        """The objects that were not there before, and that the statements name."""
        found = set(map(tuple, self._journal.progress["found"]))
        return [
            item
            for item in self._objects()
            if item.identity not in found and self._program.mentions(item.name)
        ]

    def undo(self) -> bool:
        """Take back statements that turned out to be wrong, so that corrected ones can start."""
        session, made = self._session, self.made()
        tables = (quote(item.name) for item in made if item.type == "table")
        # Since an interruption, anyone could have written to them.
        if self.is_resumed and any(session.run(f"SELECT 1 FROM {t} LIMIT 1") for t in tables):
            return False
        # Were this interrupted in turn, the same statements would start again, not go on.
        self._journal.start_afresh(done=0, counters={})
        self._journal.save()
        drop(session, made, self._collation)
        self._journal.withdraw()
        return True

    def _objects(self) -> list[Object]:
        with self._session.reading():
            return inventory.read(self._session)

    def _require_untouched(self, found: Catalog) -> None:
        """A scratch run would show this too, but an initialisation may have had none."""
        theirs = {(o.type in RELATIONS or o.type, o.name.lower()): o for o in found}
        for statement in self._program.statements if found else ():
            if statement.kind == "database":
                raise statement.invalid("it sets the defaults of a database that is shared")
            targets = [*statement.targets, ("table", statement.table)]
            if statement.verb in ("UPDATE", "DELETE", "WITH"):  # these can write to several
                targets += (("table", token.name) for token in statement.tokens)
            for kind, name in targets:
                if other := theirs.get((kind in RELATIONS or kind, name.lower())):
                    raise statement.invalid(
                        f"it would change {other.type} {other.name}, which is not this layout's"
                    )

    def _table(self, name: str) -> str:
        with self._session.reading():
            return (inventory.definition(self._session, "table", name) or ("", ""))[0]

    def _is_beyond_rollback(self, statement: Statement) -> bool:
        if statement.kind != "table":
            return False
        query = (
            "SELECT ENGINE FROM information_schema.TABLES "
            "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"
        )
        engines = self._session.run(query, [self._session.database, statement.name])
        return any(engine not in (None, "InnoDB") for (engine,) in engines)

    def _counters(self, start: int) -> dict[str, int]:
        seeds = takewhile(lambda each: not each.commits, self._program.statements[start:])
        names = self._filled_by_bodies.union(*(seed.fills for seed in seeds))
        tables = {name: self._table(name) for name in names}
        return {n: inventory.counter_of(sql) for n, sql in tables.items() if "AUTO_INCR" in sql}

    def _rewind_counters(self) -> None:
        """Rows that were rolled back have used up numbers, which later seed rows may refer to."""
        for name, counter in self._journal.progress.get("counters", {}).items():
            self._session.run(f"ALTER TABLE {quote(name)} AUTO_INCREMENT = {int(counter)}")
