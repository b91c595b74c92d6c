"""What upgrade steps may do to a SQLite store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any
from weakref import WeakSet

from layout.catalog import Object
from layout.engines.protocol import Cursor, EscapedStepError, Parameters, Row
from layout.engines.sqlite import lexical, markers
from layout.engines.sqlite.driver import SQLITE_ERROR, Driver, code_of, is_statements_fault
from layout.engines.sqlite.lexical import ROWID_NAMES, WRITES
from layout.engines.sqlite.script import TRANSACTION_VERBS, is_rollback, statements_of
from layout.engines.sqlite.standins import lacking
from layout.engines.sqlite.virtual import VirtualTable
from layout.errors import InvalidLayoutError, UpgradeError
from layout.source.files import Script
from layout.text import fold

_TRANSACTION_WORDS = {"DEFERRED", "IMMEDIATE", "EXCLUSIVE", "TRANSACTION"}
_READ_AHEAD = 1000
_MOST_REMEMBERED = 1000


class _Result:
    """Reads ahead, so that a short result holds nothing open while the step goes on."""

    def __init__(self, cursor: Any, rows: list[Row], rowcount: int = -1) -> None:
        self._cursor, self._rows, self.rowcount = cursor, rows, rowcount
        self._closed = False

    def __iter__(self) -> Iterator[Row]:
        yield from self._rows
        while self._cursor is not None and len(self._rows) == _READ_AHEAD:
            if self._closed:
                raise UpgradeError("a long SELECT ends with a rebuild: call fetchall() before it")
            self._rows = list(islice(self._cursor, _READ_AHEAD))
            yield from self._rows

    def close(self) -> None:
        if self._cursor is not None:
            self._closed = True
            self._cursor.close()


class SqliteEditor:
    engine = "sqlite"
    placeholder = "?"

    def __init__(self, db: Driver, label: str) -> None:
        self._db, self._label = db, label
        self._reading: WeakSet[_Result] = WeakSet()
        self._allowed: dict[str, str] = {}  # the verb of each statement that was let through
        self._savepoints: list[str] = []  # the steps' own
        self._rolled_back = False  # by a statement that failed here

    def quote(self, name: str) -> str:
        return lexical.quote(name)

    def statements(self, script: Script) -> Sequence[tuple[str, str]]:
        kept = []
        for statement in statements_of(script):
            head = statement.head
            if is_rollback(head):
                raise statement.invalid("a step cannot ROLLBACK")
            if head.verb not in TRANSACTION_VERBS or not _TRANSACTION_WORDS.issuperset(head.words):
                kept.append((statement.sql, statement.location))
        return kept

    def execute(self, sql: str, parameters: Parameters = ()) -> Cursor:
        verb = self._admit(sql)
        try:
            cursor = self._db.cursor().execute(sql, parameters)
            # With RETURNING, a write is unfinished until its last row is fetched.
            rows = list(islice(cursor, _READ_AHEAD if verb == "SELECT" else None))
        finally:
            self._rolled_back = not self._db.in_transaction
        if verb == "SELECT":
            self._reading.add(result := _Result(cursor, rows))
            return result
        return _Result(None, rows, self._db.value("SELECT changes()") if verb in WRITES else -1)

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        if self._admit(sql) not in WRITES:
            raise UpgradeError("executemany takes an INSERT, an UPDATE or a DELETE")

        def guarded() -> Iterator[Parameters]:
            for row in rows:  # whatever makes them may run statements too
                self._require_transaction()
                yield row

        before = self._db.total_changes
        try:
            cursor = self._db.cursor().executemany(sql, guarded())
            cursor.fetchall()
        except self._db.Error:
            self._rolled_back = not self._db.in_transaction
            raise
        counted: int = getattr(cursor, "rowcount", -1)
        return counted if counted >= 0 else self._db.total_changes - before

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
        verb = _verb_of(statements[0])
        if verb in ("SAVEPOINT", "RELEASE", "ROLLBACK"):
            self._follow_savepoint(verb, fold(lexical.unquote(lexical.lexemes(statements[0])[-1])))
        elif len(self._allowed) < _MOST_REMEMBERED:
            self._allowed[sql] = verb
        return verb

    def _follow_savepoint(self, verb: str, name: str) -> None:
        """Inside the caller's transaction, leaving an outer savepoint would commit or undo."""
        own = self._savepoints
        if verb == "SAVEPOINT" and not name.startswith("_layout"):
            own.append(name)
        elif name not in own:
            raise UpgradeError(f"a step cannot use savepoint {name}, which is not its own")
        else:
            innermost = len(own) - own[::-1].index(name) - 1
            del own[innermost + (verb == "ROLLBACK") :]

    def _require_transaction(self) -> None:
        if self._rolled_back:
            raise UpgradeError("the upgrade's transaction has ended, so the step cannot go on")
        if not self._db.in_transaction:
            raise EscapedStepError("the step ended the transaction through the connection itself")

    def query(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._db.run(sql, parameters)

    def primary_key(self, table: str) -> list[tuple[str, str]]:
        query = "SELECT 1 FROM main.sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
        if not self._db.run(query, (table,)):
            raise UpgradeError(f"no such table: {table}")
        if rowid := rowid_name(self._db, table):
            return [(rowid, "")]
        key = self._db.run(f"PRAGMA main.index_xinfo({lexical.quote(table)})")
        return [(row[2], f" COLLATE {lexical.quote(row[4])}") for row in key if row[5]]

    def row_counts(self, tables: Iterable[Object]) -> dict[str, int]:
        self._stop_reading()
        counts = {}
        for table in filter(_has_own_rows, tables):
            try:
                query = f"SELECT count(*) FROM main.{lexical.quote(table.name)}"
                counts[table.key] = self._db.value(query)
            except self._db.Error as error:
                if code_of(error) != SQLITE_ERROR or not table.sql.startswith("CREATE VIRTUAL"):
                    raise
        return counts

    def faults(self) -> Counter[tuple[str, object]]:
        self._require_plain_connection()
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

    def _require_plain_connection(self) -> None:
        if self._db.value("PRAGMA foreign_keys"):
            raise InvalidLayoutError(
                "the connection's open transaction keeps foreign keys on, and dropping a table "
                "would then delete its children's rows. Commit first, or pass the store's path."
            )
        for (name,) in self._db.run(
            "SELECT +t.name FROM temp.sqlite_master t JOIN main.sqlite_master m "
            "ON m.name = t.name COLLATE NOCASE WHERE t.type IN ('table', 'view')"
        ):
            raise InvalidLayoutError(
                f"the temporary {name} hides the store's own {name} from the steps. Drop it."
            )

    def is_outage(self, error: BaseException) -> bool:
        return isinstance(error, self._db.Error) and not is_statements_fault(error)

    def rebuild(self, create_table: str, columns: Mapping[str, str]) -> list[str]:
        from layout.engines.sqlite.rebuild import rebuild

        self._require_transaction()
        self._stop_reading()
        try:
            return rebuild(self._db, create_table, columns)
        finally:
            self._rolled_back = not self._db.in_transaction

    def backup(self, target: str, version: int | None) -> str:
        from layout.engines.sqlite.backup import back_up

        return back_up(self._db, self._label, target, version)

    def _stop_reading(self) -> None:
        """An unfinished SELECT would stop any table from being dropped."""
        for result in list(self._reading):
            result.close()
        self._reading.clear()


def _verb_of(sql: str) -> str:
    """What a statement does, behind any WITH clause."""
    verb, depth, previous = lexical.head(sql).verb, 0, ""
    for word in lexical.lexemes(sql.upper()) if verb == "WITH" else ():
        if not depth and previous == ")" and word not in (",", "AS"):
            verb = word
            break
        depth, previous = depth + (word == "(") - (word == ")"), word
    return "SELECT" if verb == "VALUES" else verb


def _has_own_rows(table: Object) -> bool:
    virtual = VirtualTable.read(table.sql)
    if virtual is None or not virtual.is_known:
        return True
    return bool(virtual.shadows()) and not virtual.options.get("content")


def rowid_name(db: Driver, table: str) -> str | None:
    """A name that reaches the table's rowid, if it has one."""
    columns = db.run(f"PRAGMA main.table_xinfo({lexical.quote(table)})")
    taken = {fold(column[1]) for column in columns}
    for name in (name for name in ROWID_NAMES if name not in taken):
        try:
            db.run(f"SELECT {name} FROM main.{lexical.quote(table)} LIMIT 0")
        except db.Error as error:
            if code_of(error) != SQLITE_ERROR:
                raise
            return None
        return name
    return None
