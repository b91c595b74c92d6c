"""aiomysql."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import aiomysql
from pymysql.constants import CLIENT
from pymysql.converters import decoders

from layout.drivers.awaiting import aside, wait
from layout.drivers.connection import Parameters, Row
from layout.drivers.mysql import MysqlConnection


class Adapter(MysqlConnection):
    __slots__ = ()

    aside = staticmethod(aside)
    Error = aiomysql.Error

    def cursor(self) -> _Cursor:
        return _Cursor(self.raw)

    def batching(self, statements: int) -> AbstractContextManager[bool]:
        return nullcontext(bool(self.raw.client_flag & CLIENT.MULTI_STATEMENTS))

    def undecoded(self) -> AbstractContextManager[object]:
        return self._with(use_unicode=False)

    @contextmanager
    def plain(self) -> Iterator[None]:
        with (
            self._with(use_unicode=True, decoders=decoders),
            self._in_unicode(self.raw.charset, partial(wait, self.raw.set_charset)),
        ):
            yield

    @property
    def in_transaction(self) -> bool:
        wait(self.raw.query, "DO 0")  # the driver does not note the status that follows a SELECT
        return bool(self.raw.get_transaction_status())

    @property
    def is_open(self) -> bool:
        return not self.raw.closed

    def close(self) -> None:
        wait(self.raw.close)

    def literal(self, value: object) -> str:
        if isinstance(value, bytes):
            return f"_binary X'{value.hex()}'"
        return str(self.raw.escape(value))


class _Quiet(aiomysql.Cursor):  # type: ignore[misc]
    async def _show_warnings(self, connection: Any) -> None:
        """The driver would fetch each of the server's notes, and issue it as a Python warning."""


class _Cursor:
    """It waits for the loop once for all of a query's results, since each wait takes long. An
    error after the first result is raised where that result would have been."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._results: deque[tuple[Any, int, Sequence[Row]] | Exception] = deque()

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        wait(self._read_all, sql, parameters)
        self.nextset()

    async def _read_all(self, sql: str, parameters: Parameters | None) -> None:
        try:
            async with self._connection.cursor(_Quiet) as cursor:
                await cursor.execute(sql, parameters)
                has_more = True
                while has_more:
                    rows = await cursor.fetchall()
                    self._results.append((cursor.description, cursor.rowcount, rows))
                    has_more = await cursor.nextset()
        except aiomysql.Error as error:
            self._results.append(error)

    def nextset(self) -> bool:
        if not self._results:
            return False
        if isinstance(result := self._results.popleft(), Exception):
            raise result
        self.description, self.rowcount, self._rows = result
        return True

    def fetchall(self) -> Sequence[Row]:
        return self._rows

    def executemany(self, sql: str, rows: Sequence[Parameters]) -> Any:
        async def run() -> Any:
            async with self._connection.cursor(_Quiet) as cursor:
                return await cursor.executemany(sql, rows)

        return wait(run)

    def close(self) -> None:
        """Nothing is left open."""
