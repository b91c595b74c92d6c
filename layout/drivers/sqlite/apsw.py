"""apsw, which has a copy of SQLite of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import Any

import apsw

from layout.drivers.connection import Parameters
from layout.drivers.sqlite import SqliteConnection


class Adapter(SqliteConnection):
    __slots__ = ()

    Error = apsw.Error
    version = apsw.sqlite_lib_version()

    @classmethod
    def connect(cls, uri: str, timeout: float, **_: object) -> Adapter:
        flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI
        raw = apsw.Connection(uri, flags=flags)
        raw.set_busy_timeout(int(timeout * 1000))
        return cls(raw)

    def cursor(self) -> Any:
        cursor = apsw.Cursor(self.raw)
        cursor.row_trace = lambda _, row: row
        return cursor

    def execute(self, sql: str, parameters: Parameters = ()) -> Any:
        return self.cursor().execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        before = self.total_changes
        self.cursor().executemany(sql, rows).fetchall()
        return self.total_changes - before

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    @property
    def total_changes(self) -> int:
        return int(self.raw.total_changes())

    @property
    def file(self) -> str:
        return str(self.raw.filename)

    def plain(self) -> AbstractContextManager[object]:
        return nullcontext()  # each cursor has a row tracer of its own

    @staticmethod
    def code_of(error: BaseException) -> int | None:
        return max(getattr(error, "extendedresult", 0), 0) or None

    @classmethod
    def is_misuse(cls, error: BaseException) -> bool:
        return isinstance(error, apsw.ConnectionClosedError)

    def hold_commits(self, is_nested: bool) -> Callable[[], object] | None:
        raw = self.raw
        rollbacks: list[bool] = []

        def set_hooks(on_rollback: Any, on_commit: Any) -> None:
            raw.set_rollback_hook(on_rollback, id=id(rollbacks))
            raw.set_commit_hook(on_commit, id=id(rollbacks))

        try:
            set_hooks(lambda: rollbacks.append(True), lambda: bool(rollbacks))
        except TypeError:  # an older apsw has room for only one hook, which is the application's
            return None
        return lambda: set_hooks(None, None)

    @classmethod
    def open_files(cls) -> Iterator[str]:
        for each in apsw.connections():
            with suppress(apsw.ConnectionClosedError):
                yield from filter(None, map(each.db_filename, each.db_names()))

    def define_function(self, name: str, function: Callable[..., Any]) -> None:
        self.raw.create_scalar_function(name, function, deterministic=True)

    def define_collation(self, name: str, compare: Callable[[str, str], int]) -> None:
        self.raw.create_collation(name, compare)

    def copy(self, source: str, target: str, timeout: float) -> None:
        reader = apsw.Connection(source, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
        with closing(reader), closing(apsw.Connection(target)) as writer:
            reader.set_busy_timeout(int(timeout * 1000))
            with writer.backup("main", reader, "main") as backup:
                backup.step()
