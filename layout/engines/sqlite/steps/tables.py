"""What a statement can do to a SQLite store's tables. Nobody else writes meanwhile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from layout.drivers.connection import Row
from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.catalog.virtual import FULL_TEXT, VirtualTable
from layout.engines.sqlite.session import SqliteSession
from layout.engines.sqlite.steps import counters, full_text
from layout.engines.sqlite.steps.reach import Reach
from layout.engines.steps import tables
from layout.engines.steps.tables import (
    Impact,
    Table,
    dropped_by,
    impact_of_writes,
    reshape_by_words,
)
from layout.model.change.loss import COUNTER, Safeguard
from layout.model.change.origins import Reshape
from layout.model.errors import UpgradeError
from layout.model.header import TABLE
from layout.model.text import fold
from layout.sql.alter import AddColumn
from layout.sql.head import DEFINES, WRITES, name_after
from layout.sql.skim import quote
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, Tokens, at
from layout.sql.writes import DELETE, INSERT, Write

_TEMPORARY = "SELECT 1 FROM temp.sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
_VIRTUAL = "SELECT +sql FROM main.sqlite_master WHERE type = 'table' AND rootpage = 0"
_INDEXED = """SELECT +tbl_name FROM main.sqlite_master
WHERE type = 'index' AND name = ? COLLATE NOCASE AND instr(upper(sql), 'UNIQUE')"""
_SCHEMA = ("sqlite_master", "sqlite_schema")


class Tables(tables.Tables):
    def __init__(self, db: SqliteSession, version: int) -> None:
        self._db, self._expected = db, Reshape()
        self._has_new_schema = False  # that SQLite has not read yet
        self.restore(None)

    def restore(self, state: object) -> None:
        self._known: dict[str, Table | None] = {}
        vars(self).pop("_virtual", None)
        self._forget(())

    def _forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._known.pop(key, None)
        self._listed: set[str] = set()  # sqlite_master has no index, so each search reads it all
        self._reach = Reach(self._db)
        self._last: tuple[Statement | None, Impact] = None, Impact()

    @cached_property
    def _virtual(self) -> dict[str, VirtualTable]:
        found = (VirtualTable.read(sql) for (sql,) in self._db.run(_VIRTUAL))
        return {fold(table.name): table for table in found if table}

    def table(self, key: str) -> Table | None:
        if key not in self._known:
            is_own = key != TABLE and not key.startswith("sqlite_")
            self._known[key] = self._read(key) if is_own else None
        return self._known[key]

    def _read(self, key: str) -> Table | None:
        db, virtual = self._db, self._virtual.get(key)
        if virtual and not _has_own_rows(virtual):
            return None
        with db.unless([errors.ERROR] if virtual else []):  # its module may be missing here
            rows = (
                db.run(f"PRAGMA main.table_xinfo({quote(key)})") if virtual else self._columns(key)
            )
            columns = {fold(row[1]): fold(row[2]) for row in rows if row[6] != 1}
            if virtual and virtual.module in FULL_TEXT:
                language = fold(virtual.options.get("languageid", ""))
                columns = {"rowid": "integer", **columns, **({language: ""} if language else {})}
            derived = [fold(row[1]) for row in rows if row[6] > 1]
            keepers = (name for name in self._virtual if key.startswith(f"{name}_"))
            keeper = max((n for n in keepers if self._keeps(n, key)), key=len, default="")
            return Table(key, f"main.{quote(key)}", columns, derived, keeper) if rows else None
        return None

    def _columns(self, key: str) -> list[Row]:
        is_table = key in self._listed or inspect.table_named(self._db, key)
        return self._db.run(f"PRAGMA main.table_xinfo({quote(key)})") if is_table else []

    def _keeps(self, name: str, key: str) -> bool:
        return not self._virtual[name].is_known or key in self._virtual[name].shadows()

    def counted(self) -> Iterable[Table]:
        self._db.stop_reading()
        keys = [item.key for item in inspect.objects(self._db) if item.type == "table"]
        self._listed = set(keys)
        return [table for table in map(self.table, keys) if table]

    def count(self, table: Table) -> int | None:
        with self._db.unless([errors.ERROR]):  # a module may forbid reading it all
            return int(self._db.value(f"SELECT count(*) FROM {table.source}"))
        return None

    def impact(self, statement: Statement) -> Impact:
        self._expected = Reshape()
        if statement.verb in (*WRITES, "WITH"):
            if self._last[0] is not statement:
                writes = list(self._writes(statement))
                impact = impact_of_writes(writes, self.table)
                self._last = (
                    statement,
                    impact._replace(unchecked=self._with_storage(w.table for w in writes)),
                )
            return self._last[1]
        if statement.kind == "table" and not self._is_elsewhere(statement):
            if "DROP" in statement.words:
                self._require_names([statement.tokens])
            self._expected = reshape_by_words(statement, fold, self.table)
        threats = list(dropped_by(self._expected, self.table))
        return Impact(threats, unchecked=self._with_storage(self._redefined(statement)))

    def _with_storage(self, keys: Iterable[str]) -> set[str]:
        """A virtual table's module writes to tables that no statement names."""
        found = set(keys)
        for key in found & self._virtual.keys():
            found.update(self._virtual[key].shadows())
            found.update(table.key for table in self.counted() if table.keeper == key)
        return found

    def _redefined(self, statement: Statement) -> set[str]:
        """The tables whose foreign keys, or those to them, may hold no longer after this DDL."""
        key = statement.head.key
        if (statement.verb, statement.kind) == ("DROP", "index"):  # a key may rest on it
            return {fold(table) for (table,) in self._db.run(_INDEXED, (key,))}
        if statement.kind == "index" and "UNIQUE" in statement.head.words:  # or come to do so
            return {name_after(statement.tokens, "ON")}
        if statement.verb not in DEFINES or statement.kind not in ("table", "view"):
            return set()
        adds_column = any(isinstance(action, AddColumn) for action in statement.actions)
        if adds_column and "REFERENCES" not in statement.words:
            return set()
        return {key, *filter(None, self._expected.tables.values())}

    def _writes(self, statement: Statement) -> Iterator[Write]:
        """A statement's REPLACE holds in the triggers that it fires too."""
        reached = self._reach.of(statement.tokens)
        texts = [statement.tokens, *reached.bodies]
        self._require_names(texts)
        replaces = any(map(_says_replace, texts)) and bool(reached.bodies)
        for write in reached.writes:
            yield write
            if write.table in _SCHEMA:
                yield from self._of_schema(statement)
            is_command = (
                write.event == INSERT and write.table in self._virtual and any(map(_deletes, texts))
            )
            if is_command or (replaces and write in reached.indirect):
                yield Write(DELETE, "", write.table)

    def _require_names(self, texts: Iterable[Tokens]) -> None:
        """Everywhere else, an empty key stands for no table at all."""
        if self.table("") and any(t.can_name and not t.key for text in texts for t in text):
            raise UpgradeError('the values of table "" cannot be proved. Give it a name first.')

    def _of_schema(self, statement: Statement) -> Iterator[Write]:
        """Under writable_schema, a new definition can hide any of a table's values."""
        self._has_new_schema = True
        keys = {table.key for table in self.counted()}
        for key in keys.intersection(token.key for token in statement.tokens) or keys:
            yield Write(DELETE, "", key)

    def flush(self) -> None:
        if self._has_new_schema:
            self._has_new_schema = False
            self._db.run("PRAGMA writable_schema = RESET")
            self.restore(None)

    def _is_elsewhere(self, statement: Statement) -> bool:
        head = statement.head
        if head.schema or statement.verb == "CREATE":
            return head.schema not in ("", "main") or head.is_temporary
        return bool(self._db.run(_TEMPORARY, (head.key,)))

    def reshaped(self, statement: Statement, rows: int) -> Reshape:
        if statement.verb not in DEFINES:
            return self._expected
        # Only a virtual table's module changes tables that the statement does not name.
        names = {fold(token.key) for token in statement.tokens}
        if self._has_new_schema or "VIRTUAL" in statement.words or names & self._virtual.keys():
            self.restore(None)
        else:
            self._forget(names)
        return self._expected

    def safeguards(self, statement: Statement) -> Iterable[Safeguard]:
        if self._configures(statement):
            return full_text.settings(self._db, statement.head.key)
        if statement.verb in WRITES and statement.head.key == "sqlite_sequence":
            keys = [table.key for table in self.counted()]
        elif (statement.verb, statement.kind) == ("DROP", "table") and not self._is_elsewhere(
            statement
        ):
            keys = [statement.head.key]
        else:
            return ()
        return [safeguard for key in keys for safeguard in self._safeguards_of(key)]

    def _configures(self, statement: Statement) -> bool:
        table = self._virtual.get(statement.head.key) if statement.verb in WRITES else None
        return bool(table and table.module == "fts5" and "rank" in statement.sql.lower())

    def doomed(self, statement: Statement) -> Iterable[Safeguard]:
        if (statement.verb, statement.head.key) != ("DELETE", "sqlite_sequence"):
            return ()
        found = [each for each in self.safeguards(statement) if each.kind == COUNTER]
        named = {token.key for token in statement.tokens}
        return [each for each in found if "WHERE" not in statement.words or each.table in named]

    def _safeguards_of(self, key: str) -> Iterator[Safeguard]:
        db = self._db
        if (level := counters.counter_of(db, key)) is not None:
            yield Safeguard(COUNTER, key, inspect.rowid_alias(db, key), level)
        yield from full_text.safeguards(db, self._virtual, key)

    def level(self, safeguard: Safeguard) -> int | None:
        db, key = self._db, safeguard.table
        if safeguard.kind in full_text.KINDS:
            return full_text.level(db, self._virtual, safeguard)
        level = counters.counter_of(db, key)
        if level is None and safeguard.level and inspect.rowid_alias(db, key):
            return db.value(f"SELECT max({quote(safeguard.part)}) FROM main.{quote(key)}") or None
        return level

    def raise_counter(self, counter: Safeguard) -> None:
        counters.raise_counter(self._db, counter.table, counter.level)


def _has_own_rows(table: VirtualTable) -> bool:
    return not table.is_known or (bool(table.shadows()) and not table.options.get("content"))


def _says_replace(tokens: Tokens) -> bool:
    return any(t.word == "REPLACE" and at(tokens, i + 1).word != "(" for i, t in enumerate(tokens))


def _deletes(tokens: Tokens) -> bool:
    """A full-text table takes such commands as the values of an INSERT."""
    return any(t.kind == STRING and t.key in ("delete", "delete-all") for t in tokens)
