"""aiosqlite, which keeps a connection of sqlite3's in a thread."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, Self

from layout.drivers.awaiting import aside, wait
from layout.drivers.connection import Parameters, Row
from layout.drivers.sqlite.sqlite3 import Adapter as Blocking

_AT_ONCE = 1000


class Adapter(Blocking):
    __slots__ = ()

    aside = staticmethod(aside)
    library: ClassVar[Any] = sqlite3
    Error = sqlite3.Error
    version = sqlite3.sqlite_version

    def cursor(self) -> _Cursor:
        return _Cursor(self)

    def execute(self, sql: str, parameters: Parameters = ()) -> _Cursor:
        return self.cursor().execute(sql, parameters)

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        before = self.total_changes
        # Whatever makes the rows may run statements too, which the driver's thread cannot await.
        counted = wait(self.raw.executemany, sql, list(rows)).rowcount
        return int(counted) if counted >= 0 else self.total_changes - before

    @property
    def in_transaction(self) -> bool:
        try:
            return bool(self.raw.in_transaction)
        except ValueError:
            raise sqlite3.ProgrammingError("Cannot operate on a closed database.") from None

    @property
    def autocommit(self) -> object:
        """The driver does not pass it on, and only its thread may read it."""
        inner, found = wait(self.raw.cursor).connection, []
        self.run("SELECT ?", [_Errand(lambda: found.append(getattr(inner, "autocommit", None)))])
        return found[0]

    @property
    def is_idle(self) -> bool:
        return False  # its BEGIN may be cancelled

    @property
    def file(self) -> str:
        self.in_transaction  # noqa: B018 (it raises the usual error if the connection is closed)
        return super().file

    def hold_commits(self, is_nested: bool) -> Callable[[], object] | None:
        if (release := super().hold_commits(is_nested)) is None:
            return None

        def release_in_its_thread() -> None:
            with suppress(sqlite3.ProgrammingError, ValueError):  # it has been closed
                self.run("SELECT ?", [_Errand(release)])

        return release_in_its_thread

    def keep(self, value: Callable[..., Any]) -> None:
        weakref.finalize(self.raw, value)


class _Errand:
    """A parameter that calls a function as it is bound, which is in the driver's thread."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function

    def __conform__(self, protocol: object) -> int:
        self._function()
        return 0


class _Cursor:
    def __init__(self, connection: Adapter) -> None:
        self._connection = connection
        self._cursor: Any = None
        self._rows: Iterator[Row] = iter(())

    def execute(self, sql: str, parameters: Parameters = ()) -> Self:
        async def first_rows() -> list[Row]:
            self._cursor = await self._connection.raw.cursor()
            self._cursor.row_factory = None
            await self._cursor.execute(sql, parameters)
            return list(await self._cursor.fetchmany(_AT_ONCE))

        self._connection.in_transaction  # noqa: B018 (as above)
        self._rows = self._from(wait(first_rows))
        return self

    def _from(self, rows: list[Row]) -> Iterator[Row]:
        while len(rows) == _AT_ONCE:
            yield from rows
            rows = wait(self._cursor.fetchmany, _AT_ONCE)
        yield from rows

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return next(self._rows)

    def fetchall(self) -> list[Row]:
        return list(self._rows)

    def close(self) -> None:
        wait(self._cursor.close)
