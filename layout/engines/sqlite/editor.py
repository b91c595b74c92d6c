"""What upgrade steps may do to a SQLite store."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakSet

from layout.catalog import Object
from layout.engines.protocol import Cursor, Parameters, Row
from layout.engines.sqlite import lexical, markers
from layout.engines.sqlite.driver import SQLITE_ERROR, Driver, code_of, is_statements_fault
from layout.engines.sqlite.script import TRANSACTION_VERBS, is_rollback, statements_of
from layout.engines.sqlite.standins import lacking
from layout.errors import InvalidLayoutError, UpgradeError
from layout.source.files import Script
from layout.text import fold

_ROWID_NAMES = ("rowid", "_rowid_", "oid")


class _Result:
    def __init__(self, cursor: Any, rows: Iterable[Row], rowcount: int) -> None:
        self._cursor, self._rows, self.rowcount = cursor, rows, rowcount

    def __iter__(self) -> Iterator[Row]:
        yield from self._rows

    def close(self) -> None:
        self._cursor.close()


class SqliteEditor:
    engine = "sqlite"
    placeholder = "?"

    def __init__(self, db: Driver, label: str) -> None:
        self._db, self._label = db, label
        self._reading: WeakSet[_Result] = WeakSet()
        self._allowed: dict[str, str] = {}  # the verb of each statement that was let through

    def quote(self, name: str) -> str:
        return lexical.quote(name)

    def statements(self, script: Script) -> Sequence[tuple[str, str]]:
        kept = []
        for statement in statements_of(script):
            head = statement.head
            if is_rollback(head):
                raise statement.invalid("a step cannot ROLLBACK")
            if head.verb not in TRANSACTION_VERBS or len(head.words) > 3:
                kept.append((statement.sql, statement.location))
        return kept

    def execute(self, sql: str, parameters: Parameters = ()) -> Cursor:
        verb = self._admit(sql)
        cursor = self._db.cursor().execute(sql, parameters)
        if verb in ("SELECT", "VALUES"):
            result = _Result(cursor, cursor, -1)
            self._reading.add(result)
            return result
        rows = cursor.fetchall()  # with RETURNING, a write is unfinished until then
        wrote = verb in ("INSERT", "REPLACE", "UPDATE", "DELETE") or (verb == "WITH" and not rows)
        return _Result(cursor, rows, self._db.value("SELECT changes()") if wrote else -1)

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        self._admit(sql)
        before = self._db.total_changes
        cursor = self._db.cursor().executemany(sql, rows)
        cursor.fetchall()
        return int(getattr(cursor, "rowcount", self._db.total_changes - before))

    def _admit(self, sql: str) -> str:
        """An authorizer would do this too, but would displace one of the caller's for good."""
        self._require_transaction()
        if verb := self._allowed.get(sql):
            return verb
        statements = [text for _, text in lexical.split(sql)]
        if len(statements) != 1:
            raise UpgradeError(f"execute takes one statement, not {len(statements)}")
        head = lexical.head(statements[0])
        if head.verb in TRANSACTION_VERBS or is_rollback(head):
            raise UpgradeError(f"a step cannot {head.verb}: all steps share one transaction")
        if head.verb in ("PRAGMA", "EXPLAIN") and "journal_mode" in lexical.mentions(sql):
            raise UpgradeError("a step cannot change journal_mode, which is what undoes a failure")
        if len(self._allowed) < 1000:
            self._allowed[sql] = head.verb
        return head.verb

    def _require_transaction(self) -> None:
        if not self._db.in_transaction:
            raise UpgradeError("the upgrade's transaction has ended, so the step cannot go on")

    def query(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._db.run(sql, parameters)

    def primary_key(self, table: str) -> list[tuple[str, str]]:
        columns = self._db.run(f"PRAGMA main.table_xinfo({lexical.quote(table)})")
        if not columns:
            raise UpgradeError(f"no such table: {table}")
        if rowid := rowid_name(self._db, table):
            return [(rowid, "")]
        key = self._db.run(f"PRAGMA main.index_xinfo({lexical.quote(table)})")
        return [(row[2], f" COLLATE {lexical.quote(row[4])}") for row in key if row[5]]

    def row_counts(self, tables: Iterable[Object]) -> dict[str, int]:
        self._stop_reading()
        counts = {}
        for table in tables:
            try:
                query = f"SELECT count(*) FROM main.{lexical.quote(table.name)}"
                counts[table.key] = self._db.value(query)
            except self._db.Error as error:
                if code_of(error) != SQLITE_ERROR or not table.sql.startswith("CREATE VIRTUAL"):
                    raise
        return counts

    def faults(self) -> Counter[tuple[str, object]]:
        if self._db.value("PRAGMA foreign_keys"):
            raise InvalidLayoutError(
                "the connection's open transaction keeps foreign keys on, and dropping a table "
                "would then delete its children's rows. Commit first, or pass the store's path."
            )
        found = Counter(markers.foreign_key_violations(self._db))
        for (view,) in self._db.run("SELECT +name FROM main.sqlite_master WHERE type = 'view'"):
            try:
                self._db.run(f"SELECT * FROM main.{lexical.quote(view)} LIMIT 0")
            except self._db.Error as error:
                if code_of(error) != SQLITE_ERROR:
                    raise
                if not lacking(error):
                    found[f"view {view} does not compile: {error}", None] += 1
        return found

    def is_outage(self, error: BaseException) -> bool:
        return isinstance(error, self._db.Error) and not is_statements_fault(error)

    def rebuild(self, create_table: str, columns: Mapping[str, str]) -> list[str]:
        from layout.engines.sqlite.rebuild import rebuild

        self._require_transaction()
        self._stop_reading()
        return rebuild(self._db, create_table, columns)

    def backup(self, target: str, version: int | None) -> str:
        from layout.engines.sqlite.backup import back_up

        return back_up(self._db, self._label, target, version)

    def _stop_reading(self) -> None:
        """An unfinished SELECT would stop any table from being dropped."""
        for result in list(self._reading):
            result.close()
        self._reading.clear()


def rowid_name(db: Driver, table: str) -> str | None:
    """A name that reaches the table's rowid, if it has one."""
    columns = db.run(f"PRAGMA main.table_xinfo({lexical.quote(table)})")
    taken = {fold(column[1]) for column in columns}
    for name in (name for name in _ROWID_NAMES if name not in taken):
        try:
            db.run(f"SELECT {name} FROM main.{lexical.quote(table)} LIMIT 0")
        except db.Error as error:
            if code_of(error) != sqlite3.SQLITE_ERROR:
                raise
            return None
        return name
    return None
