"""Write transactions that notice when the store has moved on."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple
from weakref import ref

from layout.engines.sqlite import diagnosis, headers
from layout.engines.sqlite.driver import SQLITE_ERROR, Driver, code_of, is_statements_fault, wrap
from layout.engines.sqlite.opening import MEMORY, unavailable
from layout.errors import InvalidLayoutError
from layout.memo import remember
from layout.source import Layout

_SAVEPOINT = "_layout_write"
_VERSION = "PRAGMA main.schema_version"
_INODE_AND_DEVICE = slice(1, 3)
_MOST_LAYOUTS = 32
_FOR_THE_CHECK = (SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, 0)  # 0: text that is not UTF-8
_A_WAIT = 0.0005  # seconds; SQLite's shortest sleep for a lock is longer


class Sighting(NamedTuple):
    """The store as it was when a layout fitted it."""

    version: object
    header_query: str
    header_rows: object
    marker: object


class Fence:
    """What is known of one connection's store. It must not refer to the connection."""

    def __init__(self, db: Driver) -> None:
        self.file = db.file
        self.identity = _identity(self.file) if self.file and _is_open_here(self.file) else None
        self.new_cursor = db.cursor_on
        self.verified: dict[Layout, Sighting] = {}

    def require_same_file(self) -> None:
        try:
            if os.stat(self.file)[_INODE_AND_DEVICE] == self.identity:
                return
        except OSError:
            if not self.file:
                return
        raise unavailable(self.file, "the file was replaced or removed. Open it again.")

    def __call__(self) -> None:
        """Callable, so that the connection can hold it as an SQL function."""


_fences: dict[int, ref[Fence]] = {}


def erect_fence(connection: Any) -> Fence:
    key, fence = id(connection), Fence(db := wrap(connection, 0))
    db.keep_alive("_layout_fence", fence)
    _fences[key] = ref(fence, lambda _: _fences.pop(key, None))
    return fence


class FencedWriter:
    """The usual transaction is timed in microseconds, so it runs on a bare cursor."""

    __slots__ = ("_begun", "_connection", "_cursor", "_fence", "_layout", "_nested", "_owes_begin")

    def __init__(self, connection: Any, layout: Layout) -> None:
        self._connection = connection
        self._layout = layout
        self._begun = self._nested = self._owes_begin = False

    @property
    def _db(self) -> Driver:
        return wrap(self._connection, 0)

    def begin(self) -> bool:
        connection = self._connection
        try:
            erected = _fences.get(id(connection))
            self._fence = fence = (erected and erected()) or erect_fence(connection)
            self._cursor = cursor = fence.new_cursor(connection)
            # Locking a replaced file would take its successor's journal for hot, and delete it.
            fence.require_same_file()
            asked = monotonic()
            if connection.in_transaction:
                self._begin_inside()
            else:
                self._begun = True
                self._nested = False
                cursor.execute("BEGIN IMMEDIATE")
            if monotonic() - asked > _A_WAIT:
                fence.require_same_file()
        except self._db.Error as error:
            raise self._outage(error) from error
        if (known := fence.verified.get(self._layout)) is None:
            return False
        try:
            if cursor.execute(_VERSION).fetchall() != known.version:
                return False
            if cursor.execute(known.header_query).fetchall() != known.header_rows:
                return False
            return self._layout.version_query is None or self._marker() == known.marker
        except (self._db.Error, UnicodeDecodeError) as error:
            if code_of(error) not in _FOR_THE_CHECK:
                raise self._outage(error) from error
            return False  # the check will say what is wrong

    def _marker(self) -> object:
        from layout.engines.sqlite.markers import read_marker

        query = self._layout.version_query
        return query and read_marker(self._db, query)

    def _begin_inside(self) -> None:
        from layout.engines.sqlite.transactions import lock_for_writing

        self._owes_begin = self._db.leave_idle_transaction()
        self._nested = not self._owes_begin
        self._cursor.execute(f"SAVEPOINT {_SAVEPOINT}" if self._nested else "BEGIN IMMEDIATE")
        self._begun = True
        if self._nested:
            lock_for_writing(self._db)

    def remember(self) -> None:
        db, verified = self._db, self._fence.verified
        with db.plain_text():
            if db.value("PRAGMA main.journal_mode") == "off":
                raise InvalidLayoutError(
                    "the connection has journal_mode=OFF, so a transaction could not be rolled back"
                )
            query = headers.unchanged_query(db)
        # The caller's transaction may hold DDL and roll back, and its number is then used again.
        if not self._nested and set(rows := db.run(query)) == {(1,)}:
            sighting = Sighting(db.run(_VERSION), query, rows, self._marker())
            remember(verified, self._layout, sighting, _MOST_LAYOUTS)

    def commit(self) -> None:
        try:
            if self._connection.in_transaction:
                self._cursor.execute(f"RELEASE {_SAVEPOINT}" if self._nested else "COMMIT")
        except self._db.Error as error:
            if is_statements_fault(error):  # such as a deferred foreign key
                raise
            raise self._outage(error) from error
        self._begun = False
        if self._owes_begin:
            self._hand_back()

    def rollback(self) -> None:
        if self._begun:
            self._begun = False
            nested = f"ROLLBACK TO {_SAVEPOINT}", f"RELEASE {_SAVEPOINT}"
            self._db.quietly(*nested if self._nested else ["ROLLBACK"])
        if self._owes_begin:
            self._hand_back()

    def _hand_back(self) -> None:
        self._owes_begin = False
        self._db.quietly("BEGIN")

    def _outage(self, error: Exception) -> Exception:
        label = "the connection"
        with suppress(self._db.Error):
            label = self._db.file or MEMORY
        return diagnosis.outage(error, label)


def _identity(file: str | int) -> object:
    try:
        return os.stat(file)[_INODE_AND_DEVICE]
    except OSError:
        return None


def _is_open_here(file: str) -> bool:
    """If no descriptor of this process has the file open, the connection has an earlier one."""
    try:
        descriptors = os.listdir("/proc/self/fd")
    except OSError:
        return True
    identity = _identity(file)
    return any(_identity(int(descriptor)) == identity for descriptor in descriptors)
