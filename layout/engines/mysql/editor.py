"""What upgrade steps may do to a MySQL store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache

from layout.catalog import Object
from layout.engines.mysql import failures, integrity, inventory, lexical, tables
from layout.engines.mysql.confinement import Confinement, is_absorbed
from layout.engines.mysql.journal import Journal
from layout.engines.mysql.script import split
from layout.engines.mysql.session import Session
from layout.engines.mysql.statement import WRITES, Statement
from layout.engines.protocol import Cursor, Parameters, Row
from layout.errors import InvalidLayoutError, UpgradeError
from layout.source.files import Script

# These sort in one order and compare in another, or do not come back as they are stored.
_UNWALKABLE = ("enum", "set", "float", "bit")


class MysqlEditor:
    engine = "mysql"
    placeholder = "%s"

    def __init__(self, session: Session, journal: Journal | None) -> None:
        self._session, self._journal = session, journal
        self._admit = lru_cache(256)(self._admitted)

    def quote(self, name: str) -> str:
        return lexical.quote(name)

    def statements(self, script: Script) -> Sequence[tuple[str, str]]:
        confinement = Confinement(self._session.database)
        kept = (confinement.admit(each) for each in split(script) if not is_absorbed(each))
        return [(statement.sql, statement.location) for statement in kept]

    def execute(self, sql: str, parameters: Parameters = ()) -> Cursor:
        statement = self._admit(sql)
        with self._in_transaction() as journal:
            if statement.commits:
                journal.run_once(statement, parameters)
                return _Selected()
            journal.has_written |= statement.verb in WRITES - {"SELECT"}
            cursor: Cursor = journal.run(statement, parameters)
        return _Selected(list(cursor)) if statement.verb in ("SELECT", "SHOW", "(") else cursor

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        statement = self._admit(sql)
        if statement.verb not in WRITES:
            raise UpgradeError(f"executemany writes rows, and cannot {statement.verb}")
        with self._in_transaction() as journal, self._session.cursor() as cursor:
            journal.has_written = True
            return int(cursor.executemany(statement.sql, list(rows)) or 0)

    def _admitted(self, sql: str) -> Statement:
        try:
            statements = list(split(Script("the statement", sql)))
            if len(statements) != 1:
                raise UpgradeError(f"execute takes one statement, not {len(statements)}")
            if is_absorbed(statements[0]):
                raise UpgradeError(f"a step cannot {sql.strip():.40}: the upgrade does the commits")
            return Confinement(self._session.database).admit(statements[0])
        except InvalidLayoutError as error:
            raise UpgradeError(str(error).partition(": ")[2]) from None

    @contextmanager
    def _in_transaction(self) -> Iterator[Journal]:
        if self._journal is None or self._journal.is_void:
            raise UpgradeError("the upgrade's transaction has ended, so the step cannot go on")
        try:
            yield self._journal
        except self._session.Error as error:
            if failures.code_of(error) == failures.DEADLOCK:
                self._journal.is_void = True
            raise

    def query(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._session.run(sql, parameters)

    def primary_key(self, table: str) -> list[tuple[str, str]]:
        session = self._session
        with session.reading():
            sql, _ = inventory.definition(session, "table", table) or ("", "")
        if not sql.startswith(("CREATE TABLE", "CREATE TEMPORARY")):
            raise UpgradeError(f"no such table: {table}")
        parsed = tables.parse(Object("table", table, table, sql=sql), session.key)[0]
        usable = {
            column.key: column.name
            for column in parsed.columns
            if any(clause.kind == "NOT NULL" for clause in column.clauses)
            and not column.type.startswith(_UNWALKABLE)
        }
        for key in parsed.clauses:
            if key.kind in ("PRIMARY KEY", "UNIQUE") and usable.keys() >= set(key.columns):
                return [(usable[column], "") for column in key.columns]
        return []

    def row_counts(self, tables: Iterable[Object]) -> dict[str, int]:
        return {
            table.key: self.query(f"SELECT count(*) FROM {self.quote(table.name)}")[0][0]
            for table in tables
        }

    def faults(self) -> Counter[tuple[str, object]]:
        with self._session.reading():
            return integrity.faults(self._session, inventory.read(self._session))

    def is_outage(self, error: BaseException) -> bool:
        return failures.is_outage(error)

    def rebuild(self, create_table: str, columns: Mapping[str, str]) -> list[str]:
        raise UpgradeError("rebuild is for SQLite only; on MySQL and MariaDB, use ALTER TABLE")

    def backup(self, target: str, version: int | None) -> str:
        raise InvalidLayoutError(
            "a backup is for SQLite only; take one with mysqldump or mariadb-dump, then upgrade"
        )


class _Selected:
    """Rows that were only read. The driver would count them as changed."""

    rowcount = -1

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._rows = iter(rows)

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def close(self) -> None:
        self._rows = iter(())
