"""Write transactions that notice when the store has moved on."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from typing import Any
from weakref import ref

from layout import header
from layout.engines.sqlite import diagnosis
from layout.engines.sqlite.driver import SQLITE_ERROR, Driver, code_of, is_statements_fault, wrap
from layout.engines.sqlite.opening import MEMORY, unavailable
from layout.errors import InvalidLayoutError
from layout.source import Layout

_SAVEPOINT = "_layout_write"
_HEADERS = f"SELECT * FROM main.{header.TABLE}"
_MOST_LAYOUTS = 32
_FOR_THE_CHECK = (SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, 0)  # 0: text that is not UTF-8


class Fence:
    """What is known of one connection's store. It must not refer to the connection."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.identity = _identity(file) if file and _is_open_here(file) else None
        self.verified: dict[Layout, object] = {}

    def require_same_file(self) -> None:
        if self.file and (self.identity is None or _identity(self.file) != self.identity):
            raise unavailable(self.file, "the file was replaced or removed. Open it again.")

    def __call__(self) -> None:
        """Callable, so that the connection can hold it as an SQL function."""


_fences: dict[int, ref[Fence]] = {}


def fence_of(db: Driver) -> Fence:
    key = id(db.connection)
    fence = known() if (known := _fences.get(key)) else None
    if fence is None:
        fence = Fence(db.file)
        db.keep_alive("_layout_fence", fence)
        _fences[key] = ref(fence, lambda _: _fences.pop(key, None))
    return fence


class FencedWriter:
    __slots__ = ("_begun", "_cursor", "_db", "_fence", "_layout", "_nested", "_state")

    def __init__(self, connection: Any, layout: Layout) -> None:
        self._db, self._layout, self._begun = wrap(connection, 0), layout, False

    def begin(self) -> bool:
        db = self._db
        try:
            self._fence = fence = fence_of(db)
            self._cursor = cursor = db.cursor()
            self._nested = db.connection.in_transaction
            # Locking a replaced file would take its successor's journal for hot, and delete it.
            fence.require_same_file()
            if self._nested:
                self._begin_nested()
            else:
                self._begun = True
                cursor.execute("BEGIN IMMEDIATE")
            fence.require_same_file()  # it may have gone during the wait for the lock
        except db.Error as error:
            raise self._outage(error) from error
        try:
            self._state: object = (
                cursor.execute("PRAGMA main.schema_version").fetchall(),
                cursor.execute(_HEADERS).fetchall(),
                (query := self._layout.version_query) and self._marker(query),
            )
        except (db.Error, UnicodeDecodeError) as error:
            if code_of(error) not in _FOR_THE_CHECK:
                raise self._outage(error) from error
            self._state = None  # the check will say what is wrong
            return False
        return self._state == fence.verified.get(self._layout)

    def _marker(self, query: str) -> object:
        from layout.engines.sqlite.markers import read_marker

        return read_marker(self._db, query)

    def _begin_nested(self) -> None:
        from layout.engines.sqlite.transactions import lock_for_writing

        self._cursor.execute(f"SAVEPOINT {_SAVEPOINT}")
        self._begun = True
        lock_for_writing(self._db)

    def remember(self) -> None:
        if self._db.value("PRAGMA main.journal_mode") in ("off", b"off"):
            raise InvalidLayoutError(
                "the connection has journal_mode=OFF, so a transaction could not be rolled back"
            )
        # The caller's transaction may hold DDL and roll back, and its number is then used again.
        if not self._nested:
            if len(self._fence.verified) >= _MOST_LAYOUTS:
                self._fence.verified.clear()
            self._fence.verified[self._layout] = self._state

    def commit(self) -> None:
        try:
            if self._db.connection.in_transaction:
                self._cursor.execute(f"RELEASE {_SAVEPOINT}" if self._nested else "COMMIT")
        except self._db.Error as error:
            if is_statements_fault(error):  # such as a deferred foreign key
                raise
            raise self._outage(error) from error
        self._begun = False

    def rollback(self) -> None:
        if self._begun:
            self._begun = False
            nested = f"ROLLBACK TO {_SAVEPOINT}", f"RELEASE {_SAVEPOINT}"
            self._db.quietly(*nested if self._nested else ["ROLLBACK"])

    def _outage(self, error: Exception) -> Exception:
        label = "the connection"
        with suppress(self._db.Error):
            label = self._db.file or MEMORY
        return diagnosis.outage(error, label)


def _identity(file: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_open_here(file: str) -> bool:
    """If no descriptor of this process has the file open, the connection has an earlier one."""
    try:
        descriptors = os.listdir("/proc/self/fd")
    except OSError:
        return True
    identity = _identity(file)
    return any(_identity(int(descriptor)) == identity for descriptor in descriptors)
