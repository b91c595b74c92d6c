"""MySQL Connector/Python, pure or with its C extension."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import mysql.connector
from mysql.connector.conversion import MySQLConverter

from layout.drivers.connection import Parameters, Row
from layout.drivers.mysql import MysqlConnection
from layout.drivers.servers import Result


class Adapter(MysqlConnection):
    __slots__ = ()

    Error = mysql.connector.Error

    @classmethod
    def connect(cls, arguments: dict[str, Any], timeout: float, *, batches: bool) -> Adapter:
        return cls(mysql.connector.connect(**cls._basic(arguments, timeout)))

    def cursor(self) -> Any:
        """A raw one, since no other kind can set the connection's own conversions aside."""
        return self.raw.cursor(buffered=True, raw=True)

    def _rows_of(self, cursor: Any) -> list[Row]:
        convert, columns = MySQLConverter(self.raw.charset).row_to_python, cursor.description
        return [tuple(map(_plain, convert(row, columns))) for row in cursor.fetchall()]

    def execute(self, sql: str, parameters: Parameters = ()) -> Result:
        # The driver leaves %% as it is, and would replace a %s that follows a %.
        if isinstance(parameters, Mapping) and parameters:
            sql %= {name: self.literal(value) for name, value in parameters.items()}
        elif parameters:
            sql %= tuple(map(self.literal, parameters))
        return super().execute(sql)

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        return sum(self.execute(sql, row).rowcount for row in rows)

    def undecoded(self) -> AbstractContextManager[object]:
        return nullcontext()

    @contextmanager
    def plain(self) -> Iterator[None]:
        raw, collation = self.raw, self.raw.collation

        def switch(charset: str) -> None:
            raw.set_charset_collation(charset, collation if collation.startswith(charset) else None)

        with (
            self._with(get_warnings=False, raise_on_warnings=False, use_unicode=True),
            self._in_unicode(raw.charset, switch),
        ):
            yield

    def abandon_result(self) -> None:
        self.raw.consume_results()

    @property
    def in_transaction(self) -> bool:
        self.raw.cmd_query("DO 0")  # an error's reply carries no status
        return bool(self.raw.in_transaction)

    @property
    def autocommit(self) -> bool:
        return bool(self.run("SELECT 1 FROM DUAL WHERE @@autocommit LIMIT 1"))

    @property
    def is_open(self) -> bool:
        return bool(self.raw.is_connected())

    @property
    def greeting(self) -> str:
        return str(getattr(self.raw, "server_info", None) or self.raw.get_server_info())

    @property
    def endpoint(self) -> tuple[str, int, str | None]:
        return self.raw.server_host, self.raw.server_port, self.raw.unix_socket

    def literal(self, value: object) -> str:
        """Each of these means the same with and without NO_BACKSLASH_ESCAPES."""
        if isinstance(value, bytes | bytearray):
            return f"_binary X'{value.hex()}'"
        if not isinstance(value, str):
            converter = MySQLConverter()
            return bytes(converter.quote(converter.to_mysql(value))).decode()  # type: ignore[arg-type]
        if "\\" in value or "\0" in value:
            return f"_utf8mb4 X'{value.encode().hex()}'"
        return "'" + value.replace("'", "''") + "'"

    @staticmethod
    def code_of(error: BaseException) -> int | None:
        return max(getattr(error, "errno", None) or 0, 0)

    @staticmethod
    def words_of(error: BaseException) -> str:
        return getattr(error, "msg", None) or str(error)


def _plain(value: object) -> object:
    """As the other drivers give a BLOB and a SET."""
    if isinstance(value, set):
        return ",".join(sorted(value))
    return bytes(value) if isinstance(value, bytearray) else value
