"""The write lock, on a connection that must come back as it was given."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any
from weakref import ref

from layout.drivers.sqlite import SqliteConnection
from layout.engines import base
from layout.engines.base import Fault, Options
from layout.engines.sqlite import copies, errors, opening
from layout.engines.sqlite.session import Borrowed, SqliteSession
from layout.model.errors import InvalidLayoutError, unavailable
from layout.model.header import TABLE, Header

_VERSION = "PRAGMA main.schema_version"
# sqlite3 has no hook for a rollback, and a savepoint would not tell one from a commit.
_CREATE_MARK = (
    "CREATE TEMP TABLE IF NOT EXISTS _layout_mark (id INTEGER PRIMARY KEY, number NOT NULL)"
)
_SET_MARK = "REPLACE INTO temp._layout_mark VALUES (1, ?)"
_READ_MARK = "SELECT +number FROM temp._layout_mark"
_FOR_THE_CHECK = (errors.ERROR, errors.CORRUPT, errors.CONSTRAINT, 0)  # 0: text that is not UTF-8
_A_WAIT = 0.0005  # seconds; SQLite's shortest sleep for a lock is longer
# With any of these on, the same statements would make another store.
_PINNED = (
    "foreign_keys",
    "legacy_alter_table",
    "recursive_triggers",
    "ignore_check_constraints",
    "writable_schema",
    "count_changes",
    "reverse_unordered_selects",
)


@contextmanager
def exclusive(db: SqliteSession, keep: bool) -> Iterator[None]:
    db.open_for_writing(create=False)
    with _pinned(db):
        nested = db.connection.in_transaction
        undo = ("ROLLBACK TO _layout", "RELEASE _layout") if nested else ("ROLLBACK",)
        before = db.connection.total_changes
        if nested:
            db.run("SAVEPOINT _layout")
        try:
            db.patiently(lambda: _lock_inside(db) if nested else db.run("BEGIN IMMEDIATE"))
            yield
            # Every real change writes the header. A COMMIT of nothing would grow an empty file.
            if keep and db.connection.total_changes != before:
                db.patiently(lambda: db.run("RELEASE _layout" if nested else "COMMIT"))
            else:
                db.quietly(*undo)
        except BaseException:
            db.quietly(*undo)
            raise


def _lock_inside(db: SqliteSession) -> None:
    """Inside a transaction, only a write takes the write lock. This one changes nothing."""
    with db.unless([errors.ERROR]):  # with no header yet, the first CREATE takes the lock
        db.run(f"DELETE FROM main.{TABLE} WHERE 0")


@contextmanager
def _pinned(db: SqliteSession) -> Iterator[None]:
    """Give the connection SQLite's defaults and a journal that can undo, then restore it."""
    saved = {name: rows[0][0] for name in _PINNED if (rows := db.run(f"PRAGMA {name}"))}
    journal = db.patiently(lambda: db.value("PRAGMA main.journal_mode"))
    safe_journal = "delete" if db.connection.file else "memory"
    # Inside a transaction the mode could be changed, but not changed back after a write.
    lacks_journal = journal in ("off", "memory") and not db.connection.in_transaction
    if journal == "off" and db.connection.in_transaction:
        raise InvalidLayoutError(
            "the connection has journal_mode=OFF and an open transaction, so a failure could not "
            "be undone. Commit first."
        )
    try:
        for name in saved:
            if saved[name]:
                db.run(f"PRAGMA {name} = OFF")
        if lacks_journal:
            db.run(f"PRAGMA main.journal_mode = {safe_journal}")
        yield
    finally:
        for name, value in saved.items():
            db.quietly(f"PRAGMA {name} = {value}")
        if lacks_journal:
            db.quietly(f"PRAGMA main.journal_mode = {journal}")


class _Watch:
    """What is known of one connection's store. It must not refer to the connection."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.identity = copies.identity(file) if file and copies.is_open_here(file) else None
        self.verified: dict[Any, Any] = {}
        self.marks = 0  # how many have been made
        self.may_mark = True  # unless the application's authorizer forbids it
        self.in_block = False
        self.version: object = None  # the schema's, as it was last seen committed
        self.set_mark = ""  # the stamp: a statement that fails unless the header is still the same

    def require_same_file(self) -> None:
        try:
            status = os.stat(self.file)
            if (status.st_ino, status.st_dev) == self.identity:
                return
        except OSError:
            if not self.file:
                return
        raise unavailable(self.file, "the file was replaced or removed. Open it again.")

    def __call__(self, *_: object) -> int:
        """Callable, because that is all that a connection will keep."""
        return 0


_watches: dict[int, ref[_Watch]] = {}


def watch(connection: SqliteConnection) -> _Watch:
    key, new = id(connection.raw), _Watch(connection.file)
    connection.keep(new)
    copies.held[key] = type(connection), new.file

    def forget(_: object) -> None:
        _watches.pop(key, None)
        copies.held.pop(key, None)

    _watches[key] = ref(new, forget)
    return new


class Transaction(base.Transaction):
    """The usual one is timed in microseconds, so it runs on a bare cursor."""

    connection: SqliteConnection

    _commit = "COMMIT"
    _undo: tuple[str, ...] = ()
    _is_outermost = _owes_begin = False
    _release: Callable[[], object] | None = None

    def __init__(self, connection: SqliteConnection) -> None:
        self.connection = connection

    @property
    def session(self) -> Borrowed:
        known = _watches.get(id(self.connection.raw))
        if watched := known and known():
            return Borrowed(self.connection, Options(0), watched.file or opening.MEMORY)
        return Borrowed(self.connection, Options(0))

    def begin(self) -> object:
        connection = self.connection
        known = _watches.get(id(connection.raw))
        self._watched = watched = (known and known()) or watch(connection)
        self.verified = watched.verified
        self._cursor = cursor = connection.cursor()
        # Locking a replaced file would take its successor's journal for hot, and delete it.
        watched.require_same_file()
        asked = monotonic()
        if connection.is_idle:
            if not watched.marks:
                self._create_mark()
            self._undo = ("ROLLBACK",)
            cursor.execute("BEGIN IMMEDIATE")
        else:
            self._begin_with_care()
        if monotonic() - asked > _A_WAIT:
            watched.require_same_file()
        if watched.in_block:  # an inner block goes by the outer one's mark
            if not self._is_marked():
                return None
        else:
            watched.in_block = self._is_outermost = True
            watched.marks += 1
            self._release = connection.hold_commits(self.is_nested)
        try:
            if watched.set_mark:
                cursor.execute(watched.set_mark, (watched.marks,))
                return watched.set_mark
        except (connection.Error, UnicodeDecodeError) as error:
            self._require_telling(error)
        return self._new_stamp(watched)

    def revision(self) -> object:
        version = self._cursor.execute(_VERSION).fetchall()
        # The caller's transaction may hold DDL and roll back, and its number is then used again.
        if self.is_nested and version != self._watched.version:
            return None
        self._watched.version = version
        return version

    def _create_mark(self) -> None:
        """Ahead of the transaction, since rolling DDL back would abort every unfinished SELECT."""
        with suppress(self.connection.Error):  # it is tried again inside
            self.connection.run(_CREATE_MARK)

    def _begin_with_care(self) -> None:
        connection, db = self.connection, self.session
        db.require_unmapped("main")
        if connection.has_listeners and not connection.in_transaction:
            connection.run_listeners()  # or they would BEGIN inside our transaction
        self._owes_begin = db.leave_idle_transaction()
        begin = partial(db.run, "BEGIN IMMEDIATE")
        if connection.awaits_begin:
            db.patiently(begin)
        if connection.in_transaction:
            db.run("SAVEPOINT _layout_write")
            self.is_nested = True
            self._commit = "RELEASE _layout_write"
            self._undo = "ROLLBACK TO _layout_write", self._commit
            db.patiently(partial(_lock_inside, db))
        else:
            if not self._watched.marks:
                self._create_mark()
            self._undo = ("ROLLBACK",)
            db.patiently(begin)

    def _new_stamp(self, watched: _Watch) -> object:
        db, columns = self.session, ", ".join(Header._fields)
        try:
            with self.connection.plain():
                if db.value("PRAGMA main.journal_mode") == "off":
                    raise InvalidLayoutError(
                        "the connection has journal_mode=OFF, "
                        "so a transaction could not be rolled back"
                    )
                db.run(_CREATE_MARK)
                db.run(_SET_MARK, (watched.marks,))
                quoted = ", ".join(f"quote({column})" for column in Header._fields)
                rows = db.run(f"SELECT {quoted} FROM main.{TABLE}")
            # Comparing the rows in the statement that sets the mark costs next to nothing.
            tests = " OR ".join(f"({columns}) IS ({', '.join(row)})" for row in rows)
            count = f"count(*) = {len(rows)} AND min({tests})"
            mark = f"(SELECT CASE WHEN {count} THEN ? END FROM main.{TABLE})"
            set_mark = _SET_MARK.replace("?", mark)
            db.run(set_mark, (watched.marks,))
        except (db.Error, UnicodeDecodeError) as error:
            watched.may_mark = db.code_of(error) != errors.AUTH
            if watched.may_mark:
                self._require_telling(error)
            return None
        watched.set_mark = set_mark
        return set_mark

    def _require_telling(self, error: Exception) -> None:
        """Go on only after an error of which the check can say what it means."""
        if self.session.code_of(error) not in _FOR_THE_CHECK:
            raise error

    def _is_marked(self) -> bool:
        if not self._watched.may_mark:  # a commit of the block's own then looks like a rollback
            return self.connection.in_transaction
        try:
            return bool(self._cursor.execute(_READ_MARK).fetchall() == [(self._watched.marks,)])
        except self.connection.Error as error:
            if self.session.fault_of(error) is not Fault.NO_TABLE:
                raise
            return False  # the rollback took the new table with it

    def commit(self) -> bool:
        if not self._is_marked():
            return False
        if self.connection.in_transaction:
            self._cursor.execute(self._commit)
        self._end()
        return True

    def rollback(self) -> None:
        undo, self._undo = self._undo, ()
        self.session.undo(undo)
        with suppress(self.connection.Error):
            self._end()

    def _end(self) -> None:
        if self._is_outermost:
            self._watched.in_block = self._is_outermost = False
            if self._release:
                self._release()
        if self._owes_begin:
            self._owes_begin = False
            self.session.quietly("BEGIN")
