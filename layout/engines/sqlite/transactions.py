"""Writing all or nothing, on a connection that must come back as it was given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from layout import header
from layout.engines.sqlite.driver import SQLITE_ERROR, Driver, code_of
from layout.errors import InvalidLayoutError

SAVEPOINT = "_layout"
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


def lock_for_writing(db: Driver) -> None:
    """Inside a transaction, only a write takes the write lock. This one changes nothing."""
    try:
        db.run(f"DELETE FROM main.{header.TABLE} WHERE 0")
    except db.Error as error:
        if code_of(error) != SQLITE_ERROR:  # with no header yet, the first CREATE takes the lock
            raise


@contextmanager
def atomic(db: Driver, keep: bool) -> Iterator[None]:
    """A transaction that holds the write lock, or a savepoint inside the caller's."""
    nested = db.in_transaction
    undo = (f"ROLLBACK TO {SAVEPOINT}", f"RELEASE {SAVEPOINT}") if nested else ("ROLLBACK",)
    before = db.total_changes
    if nested:
        db.run(f"SAVEPOINT {SAVEPOINT}")
    try:
        db.patiently(lambda: lock_for_writing(db) if nested else db.run("BEGIN IMMEDIATE"))
        yield
        # Every real change writes the header. A COMMIT of nothing would grow an empty file.
        if keep and db.total_changes != before:
            db.patiently(lambda: db.run(f"RELEASE {SAVEPOINT}" if nested else "COMMIT"))
        else:
            db.quietly(*undo)
    except BaseException:
        db.quietly(*undo)
        raise


@contextmanager
def pinned(db: Driver) -> Iterator[None]:
    """Give the connection SQLite's defaults and a journal that can undo, then restore it."""
    saved = {name: rows[0][0] for name in _PINNED if (rows := db.run(f"PRAGMA {name}"))}
    journal = db.patiently(lambda: db.value("PRAGMA main.journal_mode"))
    safe_journal = "delete" if db.file else "memory"
    # Inside a transaction the mode could be changed, but not changed back after a write.
    lacks_journal = journal in ("off", "memory") and not db.in_transaction
    if journal == "off" and db.in_transaction:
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
