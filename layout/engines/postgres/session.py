"""A psycopg connection, the schema that it covers, and transactions that nest."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from layout.engines.postgres.lexical import quote, tokens
from layout.engines.protocol import Parameters, Row
from layout.errors import StoreUnavailableError

if TYPE_CHECKING:
    from layout.engines.postgres.guest import Guest

# SQLSTATE classes that blame the server, the connection or the role rather than the statement.
_OUTAGES = ("08", "25006", "28", "40", "42501", "53", "55P03", "57", "58", "F0", "XX")
_PLACE = """
SELECT pg_catalog.to_json(pg_catalog.current_schemas(false))::text,
       pg_catalog.current_setting('search_path')
"""


class Session:
    def __init__(self, connection: psycopg.Connection[Any], label: str, timeout: float) -> None:
        self.connection, self.label, self.timeout = connection, label, timeout
        self.path: list[str] = []  # the search path; the store is its first schema
        self.guest: Guest | None = None  # set if that schema stands in for another

    def locate(self) -> None:
        ((existing, setting),) = self.run(_PLACE)
        named = [t.value for t in tokens(setting) if t.value not in ("", ",", "$user")]
        self.path = json.loads(existing) or named
        if not self.path:
            raise self.unavailable("its search_path names no schema")

    @property
    def schema(self) -> str:
        return self.path[0]

    @property
    def home(self) -> str:
        """The schema as the statements know it."""
        return self.guest.home if self.guest else self.schema

    @property
    def in_transaction(self) -> bool:
        return self.connection.info.transaction_status != TransactionStatus.IDLE

    def cursor(self) -> psycopg.Cursor[Row]:
        """Free of the connection's own cursor and row factories."""
        return psycopg.Cursor(self.connection, row_factory=tuple_row)

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        with self.cursor() as cursor:
            cursor.execute(sql, parameters or None, prepare=False)
            return cursor.fetchall() if cursor.description else []

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        return self.run(sql, parameters)[0][0]

    def configure(self, settings: Mapping[str, str], *, local: bool = True) -> None:
        if settings:
            calls = ", ".join([f"pg_catalog.set_config(%s, %s, {local})"] * len(settings))
            self.run(f"SELECT {calls}", [part for pair in settings.items() for part in pair])

    @contextmanager
    def transaction(self, *, keep: bool) -> Iterator[None]:
        """A transaction, or a savepoint in the one that is open. Lock waits in it are bounded."""
        if self.in_transaction:
            begin, commit = "SAVEPOINT _layout", "RELEASE _layout"
            undo = "ROLLBACK TO _layout; RELEASE _layout"
        else:
            # At a stricter level, one who waited for a lock would not see what its holder did.
            begin, commit, undo = "BEGIN ISOLATION LEVEL READ COMMITTED", "COMMIT", "ROLLBACK"
        self.run(f"{begin}; SET LOCAL lock_timeout = {max(round(self.timeout * 1000), 1)}")
        try:
            yield
            self.run(commit if keep else undo)
        except BaseException:
            with suppress(psycopg.Error):
                if self.in_transaction:
                    self.run(undo)
            raise

    def unavailable(self, problem: str) -> StoreUnavailableError:
        return StoreUnavailableError(f"{self.label}: unavailable: {problem}")

    def outage(self, error: psycopg.Error) -> StoreUnavailableError:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return self.unavailable(f"it is locked, and still was after {self.timeout:g} s")
        return self.unavailable(explain(error))


def search_path(*schemas: str) -> str:
    """Unless it is named, the temporary schema comes first and captures tables' names."""
    return ", ".join([*map(quote, schemas), "pg_temp"])


def is_outage(error: BaseException) -> bool:
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_OUTAGES)


def explain(error: psycopg.Error) -> str:
    said = error.diag.message_primary or " ".join(str(error).split())
    return f"{said} ({error.diag.message_detail})" if error.diag.message_detail else said
