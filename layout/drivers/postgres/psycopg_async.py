"""psycopg 3's AsyncConnection."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from layout.drivers.awaiting import Waited, aside, wait
from layout.drivers.connection import Parameters
from layout.drivers.postgres.psycopg import Adapter as Blocking
from layout.drivers.servers import Result


class Adapter(Blocking):
    __slots__ = ()

    aside = staticmethod(aside)
    raw: Any

    def _cursor(self) -> Any:
        return psycopg.AsyncCursor(self.raw, row_factory=tuple_row)

    def _result(self, sql: str, parameters: Parameters, prepare: bool | None) -> Result:
        async def result() -> Result:
            async with self._cursor() as cursor:
                await cursor.execute(sql, parameters or None, prepare=prepare)
                await self._caught_up()
                while cursor.nextset():
                    pass
                has_rows = cursor.pgresult and cursor.pgresult.nfields  # cheaper than description
                rows = await cursor.fetchall() if has_rows else []
                return Result(rows, cursor.rowcount, cursor.statusmessage or "")

        found: Result = wait(result)
        return found

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        with self._unprepared_if_pooled(), Waited(self._cursor()) as cursor:
            wait(cursor.executemany, sql, list(rows))
            self._catch_up()
            return max(int(cursor.rowcount), 0)

    def _copy(self, sql: str, rows: str) -> None:
        with Waited(self._cursor()) as cursor, Waited(cursor.copy(sql)) as copy:
            wait(copy.write, rows)

    def transaction(self) -> AbstractContextManager[object]:
        return Waited(self.raw.transaction())

    def _end(self, verb: str) -> None:
        wait(getattr(self.raw, verb))

    def _catch_up(self) -> None:
        if self._is_pipelined:
            wait(self._caught_up)

    async def _caught_up(self) -> None:
        if self._is_pipelined:
            async with self.raw.pipeline():
                pass

    def _set_autocommit(self, value: bool) -> None:
        wait(self.raw.set_autocommit, value)
