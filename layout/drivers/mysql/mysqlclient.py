"""mysqlclient, whose module is MySQLdb."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import MySQLdb
import MySQLdb.converters
import MySQLdb.cursors
from MySQLdb.constants import CLIENT, FIELD_TYPE, FLAG

from layout.drivers.mysql import MysqlConnection

_IN_TRANSACTION, _OUT_OF_SYNC = 1568, 2014
_TEXTS = "STRING VAR_STRING VARCHAR TINY_BLOB MEDIUM_BLOB LONG_BLOB BLOB".split()
# As a connection has them by default. What is binary stays bytes.
_CONVERTERS = {
    **MySQLdb.converters.conversions,
    **{getattr(FIELD_TYPE, name): ((FLAG.BINARY, bytes), (None, str)) for name in _TEXTS},
    FIELD_TYPE.JSON: str,
}


class Adapter(MysqlConnection):
    __slots__ = ()

    Error = MySQLdb.Error

    @classmethod
    def connect(cls, arguments: dict[str, Any], timeout: float, *, batches: bool) -> Adapter:
        return cls(MySQLdb.connect(**cls._basic(arguments, timeout), multi_statements=batches))

    def cursor(self) -> Any:
        return self.raw.cursor(MySQLdb.cursors.Cursor)

    def batching(self, statements: int) -> AbstractContextManager[bool]:
        return nullcontext(bool(self.raw.client_flag & CLIENT.MULTI_STATEMENTS))

    def undecoded(self) -> AbstractContextManager[object]:
        return self._with(converter={})

    @contextmanager
    def plain(self) -> Iterator[None]:
        raw = self.raw
        with (
            self._with(converter=_CONVERTERS),
            self._in_unicode(raw.character_set_name(), raw.set_character_set),
        ):
            yield

    def abandon_result(self) -> None:
        """Only its cursor could read the rest. Closing has the server roll back."""
        try:
            self.run("DO 0")
        except self.Error as error:
            if self.code_of(error) == _OUT_OF_SYNC:
                self.close()

    @property
    def in_transaction(self) -> bool:
        """The driver does not pass on the status that the server sends."""
        for server, query in ("MariaDB", "@@in_transaction"), ("TiDB", "@@tidb_current_ts <> 0"):
            if server in self.greeting:
                return bool(int(self.run(f"SELECT {query} LIMIT 1")[0][0]))
        try:  # without a scope it is for the next transaction, and cannot be set during one
            self.run("SET @@transaction_read_only = @@transaction_read_only")
        except self.Error as error:
            if self.code_of(error) != _IN_TRANSACTION:
                raise
            return True
        return False

    @property
    def is_open(self) -> bool:
        return bool(self.raw.open)

    @property
    def endpoint(self) -> tuple[str, int, str | None]:
        return self.raw.get_host_info().partition(" ")[0].lower(), self.raw.port, None

    def literal(self, value: object) -> str:
        if isinstance(value, bytes):
            return f"_binary X'{value.hex()}'"
        return str(self.raw.literal(value).decode(self.raw.encoding))
