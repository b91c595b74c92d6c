"""psycopg2."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg2
import psycopg2.errors
from psycopg2 import extensions

from layout.drivers.connection import Parameters
from layout.drivers.postgres import PostgresConnection
from layout.drivers.servers import Result

_STATES = {
    extensions.TRANSACTION_STATUS_ACTIVE: "busy",
    extensions.TRANSACTION_STATUS_INERROR: "failed",
}


class Adapter(PostgresConnection):
    __slots__ = ()

    Error = psycopg2.Error

    @classmethod
    def connect(cls, parameters: dict[str, Any]) -> Adapter:
        raw = psycopg2.connect(**parameters)
        raw.autocommit = True
        return cls(raw)

    @staticmethod
    def parameters_of(url: str) -> dict[str, Any]:
        return dict(extensions.parse_dsn(url))

    def _cursor(self) -> Any:
        cursor = extensions.cursor(self.raw)  # takes no factory from the connection
        for caster in extensions.UNICODE, extensions.UNICODEARRAY, extensions.LONGINTEGER:
            extensions.register_type(caster, cursor)
        return cursor

    def execute(self, sql: str, parameters: Parameters = ()) -> Result:
        with self._cursor() as cursor:
            cursor.execute(sql, parameters or None)
            rows = cursor.fetchall() if cursor.description else []
            return Result(rows, cursor.rowcount, cursor.statusmessage or "")

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        with self._cursor() as cursor:
            cursor.executemany(sql, rows)
            return max(int(cursor.rowcount), 0)

    def copy_in(self, sql: str, rows: str) -> None:
        with self._cursor() as cursor:
            cursor.copy_expert(sql, io.StringIO(rows))

    @property
    def parameters(self) -> dict[str, str]:
        return {**self.raw.info.dsn_parameters, "password": self.raw.info.password or ""}

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.info.transaction_status != extensions.TRANSACTION_STATUS_IDLE)

    @property
    def state(self) -> str:
        if self.raw.closed:
            return "closed" if self.raw.closed == 1 else "lost"
        return _STATES.get(self.raw.info.transaction_status, "usable")

    @contextmanager
    def plain(self) -> Iterator[None]:
        """Inside `with connection`, even autocommit begins a transaction. But the driver begins no
        second one until it has ended the first itself, and it does not notice a COMMIT."""
        is_misled = False
        if not self.in_transaction:
            self.prompt()
            if is_misled := self.in_transaction:
                self.run("COMMIT")
        try:
            yield
        finally:
            with suppress(self.Error):
                if is_misled and not self.in_transaction:
                    self.run("BEGIN")
                    self.raw.rollback()

    def interrupt(self) -> None:
        self.raw.cancel()

    @staticmethod
    def code_of(error: BaseException) -> str | None:
        is_lost = isinstance(error, psycopg2.OperationalError | psycopg2.InterfaceError)
        return getattr(error, "pgcode", None) or ("08000" if is_lost else None)

    @staticmethod
    def new_error(code: str, words: str) -> Exception:
        error: Exception = psycopg2.errors.lookup(code)(words)
        return error
