"""One face for sqlite3's connections and apsw's."""

from __future__ import annotations

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from layout.engines.protocol import Parameters, Row

T = TypeVar("T")

SQLITE_ERROR = sqlite3.SQLITE_ERROR
_WORTH_RETRYING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_MID_RECOVERY = (264, 1288)  # READONLY_RECOVERY and READONLY_CANTINIT: the -shm is being set up
_STATEMENTS_FAULT = (
    SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_TOOBIG,
    sqlite3.SQLITE_RANGE,
    sqlite3.SQLITE_LOCKED,
    0,  # the driver's own complaint
)


def extended_code_of(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) or max(getattr(error, "extendedresult", 0), 0)


def code_of(error: BaseException) -> int:
    return extended_code_of(error) & 0xFF


def is_statements_fault(error: BaseException) -> bool:
    return code_of(error) in _STATEMENTS_FAULT


def wrap(connection: Any, timeout: float) -> Driver:
    kind = Driver if isinstance(connection, sqlite3.Connection) else ApswDriver
    return kind(connection, timeout)


class Driver:
    """Runs single statements, and gives plain tuples whatever the row factory."""

    Error: type[Exception] = sqlite3.Error
    version = sqlite3.sqlite_version
    cursor_on: Callable[[Any], Any] = sqlite3.Cursor  # takes no factory from the connection

    def __init__(self, connection: Any, timeout: float = 0) -> None:
        self.connection = connection
        self.timeout = timeout

    def cursor(self) -> Any:
        return self.cursor_on(self.connection)

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        rows: list[Row] = self.cursor().execute(sql, parameters).fetchall()
        return rows

    def value(self, sql: str) -> Any:
        return self.run(sql)[0][0]

    @property
    def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    @property
    def total_changes(self) -> int:
        return int(self.connection.total_changes)

    @property
    def file(self) -> str:
        """The main database's path; empty if it is in memory."""
        with self.plain_text(os.fsdecode):
            return str(self.run("PRAGMA database_list")[0][2])

    @contextmanager
    def plain_text(self, decode: Callable[[bytes], str] = str) -> Iterator[None]:
        """Read text past the caller's text factory, which only sqlite3 has."""
        if (factory := getattr(self.connection, "text_factory", None)) is not None:
            self.connection.text_factory = decode
        try:
            yield
        finally:
            if factory is not None:
                self.connection.text_factory = factory

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Retry until the timeout. SQLite's own waiting does not cover every lock."""
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return attempt()
            except self.Error as error:
                passing = (
                    code_of(error) in _WORTH_RETRYING or extended_code_of(error) in _MID_RECOVERY
                )
                if not passing or (left := deadline - time.monotonic()) <= 0:
                    raise
            # The clock's last digits are jitter enough to part racing openers.
            time.sleep(min(left, 0.001 + time.perf_counter_ns() % 9973 / 1e6))

    def quietly(self, *statements: str) -> None:
        """Clean up after an error, without hiding it behind another."""
        with suppress(self.Error):
            for sql in statements:
                self.run(sql)

    def leave_idle_transaction(self) -> bool:
        """Under autocommit=False a transaction is always open. End it if it has written nothing,
        so that ours can take the lock and commit; whoever gets True must BEGIN another."""
        if getattr(self.connection, "autocommit", None) is not False or not self.in_transaction:
            return False
        if any(self._is_writing(name) for _, name, _ in self.run("PRAGMA database_list")):
            return False
        self.run("COMMIT")
        return True

    def _is_writing(self, database: str | bytes) -> bool:
        """sqlite3 cannot ask this, but a backup declines a source that is being written."""

        def stop(status: int, remaining: int, total: int) -> None:
            raise StopIteration(status not in (sqlite3.SQLITE_OK, sqlite3.SQLITE_DONE))

        name = os.fsdecode(database)
        # With the read lock in hand, no other connection can be the reason.
        self.run('PRAGMA "{}".schema_version'.format(name.replace('"', '""')))
        with closing(sqlite3.connect("")) as nowhere:
            try:
                self.connection.backup(nowhere, pages=1, progress=stop, name=name)
            except StopIteration as answer:
                return bool(answer.value)
        return True

    def keep_alive(self, name: str, anchor: Callable[[], None]) -> None:
        """Tie an object's life to the connection's, which takes no weak reference."""
        self.connection.create_function(name, 0, anchor)

    def copy(self, source: str, target: str) -> None:
        """Copy a file through this driver: another copy of SQLite would drop this one's locks."""
        reader = sqlite3.connect(source, uri=True, timeout=self.timeout)
        with closing(reader), closing(sqlite3.connect(target)) as writer:
            # A backup would wait for a lock for ever; a read gives up at the timeout.
            reader.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            reader.backup(writer)


class ApswDriver(Driver):
    def __init__(self, connection: Any, timeout: float = 0) -> None:
        super().__init__(connection, timeout)
        self._apsw = sys.modules["apsw"]
        self.Error = self._apsw.Error
        self.version = self._apsw.sqlite_lib_version()

    @staticmethod
    def cursor_on(connection: Any) -> Any:
        cursor = sys.modules["apsw"].Cursor(connection)
        cursor.row_trace = lambda _, row: row
        return cursor

    @property
    def total_changes(self) -> int:
        return int(self.connection.total_changes())

    @property
    def file(self) -> str:
        return str(self.connection.filename)

    def keep_alive(self, name: str, anchor: Callable[[], None]) -> None:
        self.connection.create_scalar_function(name, anchor, 0)

    def copy(self, source: str, target: str) -> None:
        apsw = self._apsw
        reader = apsw.Connection(source, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
        with closing(reader), closing(apsw.Connection(target)) as writer:  # noqa: SIM117
            with writer.backup("main", reader, "main") as backup:
                backup.step()
