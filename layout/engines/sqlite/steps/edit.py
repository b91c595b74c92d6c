"""What upgrade steps may do to a SQLite store."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any
from weakref import ref

from layout.drivers.connection import Parameters, Row
from layout.engines.base import Rows
from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.catalog.standins import lacking
from layout.engines.sqlite.scratch.script import DIALECT, TRANSACTION_VERBS, is_rollback
from layout.engines.sqlite.session import SqliteSession
from layout.engines.steps import edits
from layout.engines.steps.edits import Faults
from layout.model.catalog import Catalog, Object
from layout.model.errors import InvalidLayoutError, UpgradeError
from layout.model.text import fold
from layout.source.files import Script
from layout.sql import reader, skim
from layout.sql.head import WRITES
from layout.sql.skim import quote
from layout.sql.statement import Statement
from layout.sql.writes import writes_in

_TRANSACTION_WORDS = {"DEFERRED", "IMMEDIATE", "EXCLUSIVE", "TRANSACTION"}
_READ_AHEAD = 1000


class _LongSelect:
    """The rest of a result that did not fit in what was read ahead."""

    def __init__(self, cursor: Any) -> None:
        self._cursor, self._is_closed = cursor, False

    def __iter__(self) -> Iterator[Row]:
        while not self._is_closed:
            yield from (rows := list(islice(self._cursor, _READ_AHEAD)))
            if len(rows) < _READ_AHEAD:
                return
        raise UpgradeError("a long SELECT ends with a rebuild: call fetchall() before it")

    def close(self) -> None:
        self._is_closed = True
        self._cursor.close()


class Edits(edits.Edits):
    def __init__(self, db: SqliteSession) -> None:
        super().__init__(db)
        self._db = db
        self._savepoints: list[str] = []  # the steps' own

    def statements(self, script: Script) -> Iterator[Statement]:
        for statement in reader.read(script, DIALECT):
            head = statement.head
            if is_rollback(head):
                raise statement.invalid("a step cannot ROLLBACK")
            if head.verb in TRANSACTION_VERBS and not _TRANSACTION_WORDS.issuperset(head.words):
                raise UpgradeError.at(statement.location, f"a step cannot {statement.sql:.40}")
            yield statement

    def key(self, table: str, part: str = "") -> str:
        return fold(f"{table}.{part}" if part else table)

    def keys_for(self, name: str) -> Collection[str]:
        return {fold(name), fold(name.translate(dict.fromkeys(map(ord, "`\"'[]"))))}

    def ends_transaction(self, statement: Statement) -> bool:
        """An authorizer would tell too, but would displace one of the caller's for good."""
        return statement.verb in TRANSACTION_VERBS or is_rollback(statement.head)

    def run(self, statement: Statement, parameters: Parameters) -> Rows:
        db, verb = self._db, statement.verb
        if verb in ("PRAGMA", "EXPLAIN") and "journal_mode" in skim.mentions(statement.sql):
            raise UpgradeError("a step cannot change journal_mode, which is what undoes a failure")
        if verb in ("SAVEPOINT", "RELEASE", "ROLLBACK"):
            self._follow_savepoint(verb, statement.tokens[-1].key)
        cursor, writes = db.connection.execute(statement.sql, parameters), _writes(statement)
        if writes or verb not in ("SELECT", "VALUES", "WITH"):
            rows = list(cursor)  # with RETURNING, a write is unfinished until its last is fetched
            return Rows(rows, db.value("SELECT changes()") if writes else -1)
        # Read ahead, so that a short result holds nothing open while the step goes on.
        if len(rows := list(islice(cursor, _READ_AHEAD))) < _READ_AHEAD:
            return Rows(rows)
        rest = _LongSelect(cursor)
        db.unfinished[:] = *(each for each in db.unfinished if each()), ref(rest)
        return Rows(chain(rows, rest))

    def run_many(self, statement: Statement, rows: Iterable[Parameters]) -> int:
        if not _writes(statement):
            raise UpgradeError("executemany takes an INSERT, an UPDATE or a DELETE")
        return self._db.connection.execute_many(statement.sql, rows)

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

    def primary_key(self, table: str) -> list[tuple[str, str]] | None:
        if not inspect.table_named(self._db, table):
            return None
        if rowid := inspect.rowid_name(self._db, table):
            return [(rowid, "")]
        key = self._db.run(f"PRAGMA main.index_xinfo({quote(table)})")
        return [(row[2], f" COLLATE {quote(row[4])}") for row in key if row[5]]

    def creation(self, item: Object, catalog: Catalog) -> list[str]:
        return [item.sql]

    def violations(self, tables: Collection[str] | None, known: Collection[str] = ()) -> Faults:
        """SQLite checks all of a table's keys at once."""
        db, children = self._db, []
        if tables is None:
            return Counter(inspect.foreign_key_violations(db))
        for child in inspect.children(db, tables):
            keys = db.run(f"PRAGMA main.foreign_key_list({quote(child)})")
            ends = {fold(child), *(fold(row[2]) for row in keys)}
            if not ends.isdisjoint(tables) and ends.isdisjoint(known):
                children.append(child)
        return Counter(inspect.foreign_key_violations(db, children))

    def faults(self) -> Faults:
        self._require_plain_connection()
        db = self._db
        found: Faults = Counter()
        tried: set[str] = set()  # all of a table's triggers on one event are compiled together
        for item in inspect.objects(db):
            try:
                if item.type == "view":
                    db.run(f"SELECT * FROM main.{quote(item.name)} LIMIT 0")
                elif item.type == "trigger":
                    if (sql := _firing(db, item.table, item.sql)) in tried:
                        continue
                    tried.add(sql)
                    # A driver's cached EXPLAIN would not notice that the objects have changed.
                    db.run(f"EXPLAIN QUERY PLAN {sql} -- {os.urandom(8).hex()}")
            except db.Error as error:
                if db.code_of(error) != errors.ERROR:
                    raise
                if not lacking(error):
                    subject = (
                        f"view {item.name}" if item.type == "view" else f"a trigger on {item.table}"
                    )
                    found[f"{subject} does not compile: {error}", None] = 1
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


def _writes(statement: Statement) -> bool:
    if statement.verb == "WITH":
        return any(writes_in(statement.tokens, DIALECT))
    return statement.verb in WRITES


def _firing(db: SqliteSession, table: str, sql: str) -> str:
    """A statement that would fire this trigger, and so cannot be compiled unless it can."""
    words = (fold(match[0]) for match in skim.scan(sql))
    event = next(word for word in words if word in ("insert", "update", "delete"))
    columns = db.run(f"PRAGMA main.table_info({quote(table)})") if event == "update" else ()
    return {
        "insert": "INSERT INTO main.{} DEFAULT VALUES",
        "delete": "DELETE FROM main.{}",
        "update": "UPDATE main.{} SET ",
    }[event].format(quote(table)) + ", ".join(f"{quote(row[1])} = NULL" for row in columns)
