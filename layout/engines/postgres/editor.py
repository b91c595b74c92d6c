"""What upgrade steps may do to a PostgreSQL store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import psycopg
from psycopg.pq import TransactionStatus

from layout.catalog import Object
from layout.engines.postgres import lexical
from layout.engines.postgres.script import runnable, statements_of
from layout.engines.postgres.session import Session, explain, is_outage
from layout.engines.protocol import Cursor, EscapedStepError, Parameters, Row, WrongStoreError
from layout.errors import UpgradeError
from layout.source.files import Script

_KEY = """
SELECT ARRAY(
    SELECT attname::text FROM unnest(indkey::int2[]) WITH ORDINALITY k (number, place)
    JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = number
    WHERE place <= indnkeyatts AND attnotnull ORDER BY place), indnkeyatts
FROM pg_catalog.pg_index
WHERE indrelid = %s::regclass AND indisunique AND indisvalid AND indpred IS NULL
ORDER BY indisprimary DESC, indnkeyatts, indexrelid
"""
# A partition's rows count as its parent's, so that a step may move them between partitions.
_COUNTABLE = """
SELECT relname::text, relkind = 'r' FROM pg_catalog.pg_class
WHERE relnamespace = to_regnamespace(quote_ident(%s)) AND relkind IN ('r', 'p')
  AND NOT relispartition AND has_table_privilege(oid, 'SELECT')
"""


class _Result:
    def __init__(self, cursor: psycopg.Cursor[Row]) -> None:
        self._cursor = cursor
        wrote = (cursor.statusmessage or "").startswith(("INSERT", "UPDATE", "DELETE", "MERGE"))
        self.rowcount = cursor.rowcount if wrote else -1

    def __iter__(self) -> Iterator[Row]:
        if self._cursor.description:
            yield from self._cursor

    def close(self) -> None:
        self._cursor.close()


class PostgresEditor:
    engine = "postgres"
    placeholder = "%s"

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last_admitted = ""

    def quote(self, name: str) -> str:
        return lexical.quote(name)

    def statements(self, script: Script) -> Sequence[tuple[str, str]]:
        found = list(runnable(script))
        for statement in found:
            if statement.rows is not None:
                raise statement.invalid("a step cannot COPY FROM STDIN: use INSERT")
        return [(statement.sql, statement.location) for statement in found]

    def execute(self, sql: str, parameters: Parameters = ()) -> Cursor:
        cursor = self._session.cursor()
        return _Result(cursor.execute(self._admitted(sql), parameters or None, prepare=False))

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        with self._session.cursor() as cursor:
            # The rows may come from a generator that runs statements of its own.
            cursor.executemany(self._admitted(sql), list(rows))
            return max(cursor.rowcount, 0)

    def _admitted(self, sql: str) -> str:
        session = self._session
        if not session.in_transaction:
            raise EscapedStepError("the step ended the transaction through the connection itself")
        if sql != self._last_admitted:
            statements = list(statements_of(Script("the statement", sql)))
            if len(statements) != 1:
                raise UpgradeError(f"execute takes one statement, not {len(statements)}")
            if statements[0].ends_transaction:
                verb = statements[0].verb.upper()
                raise UpgradeError(f"a step cannot {verb}: all steps share one transaction")
            self._last_admitted = sql
        failed = session.connection.info.transaction_status == TransactionStatus.INERROR
        if failed and not sql.lstrip().lower().startswith("rollback"):
            raise UpgradeError(
                "the step went on after a statement failed, which PostgreSQL only allows "
                "after ROLLBACK TO a savepoint"
            )
        return session.guest.translate(sql) if session.guest else sql

    def query(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._session.run(sql, parameters)

    def primary_key(self, table: str) -> list[tuple[str, str]]:
        name = self._qualified(table)
        if self._session.value("SELECT to_regclass(%s) IS NULL", [name]):
            raise UpgradeError(f"no such table: {table}")
        keys = (key for key, width in self._session.run(_KEY, [name]) if len(key) == width)
        return [(column, "") for column in next(keys, ())]

    def row_counts(self, tables: Iterable[Object]) -> dict[str, int]:
        session = self._session
        countable: dict[str, bool] = dict(session.run(_COUNTABLE, [session.schema]))
        return {
            key: session.value(
                f"SELECT count(*) FROM {'ONLY ' * countable[key]}{self._qualified(key)}"
            )
            for key in (table.key for table in tables)
            if key in countable
        }

    def faults(self) -> Counter[tuple[str, object]]:
        """The server keeps keys and views sound itself, except for the checks that it defers."""
        try:
            with self._session.transaction(keep=False):
                self._session.run("SET CONSTRAINTS ALL IMMEDIATE")
        except psycopg.Error as error:
            if is_outage(error):
                raise
            return Counter([(explain(error), None)])
        return Counter()

    def is_outage(self, error: BaseException) -> bool:
        return is_outage(error)

    def rebuild(self, create_table: str, columns: Mapping[str, str]) -> list[str]:
        raise UpgradeError("rebuild is for SQLite only. PostgreSQL's ALTER TABLE does it in place.")

    def backup(self, target: str, version: int | None) -> str:
        raise WrongStoreError(
            f"{self._session.label}: backup is for SQLite only. "
            "Run pg_dump first, then upgrade without it."
        )

    def _qualified(self, table: str) -> str:
        return f"{lexical.quote(self._session.schema)}.{lexical.quote(table)}"
