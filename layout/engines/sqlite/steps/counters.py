"""The counters of AUTOINCREMENT tables."""

from __future__ import annotations

from layout.engines.sqlite.catalog.inspect import table_named
from layout.engines.sqlite.session import SqliteSession
from layout.model.text import fold
from layout.sql import skim

_COUNTER = "SELECT max(seq) FROM main.sqlite_sequence WHERE name = ? COLLATE NOCASE"


def counter_of(db: SqliteSession, table: str) -> int | None:
    """The last number that it gave out. None if it has no counter."""
    found = table_named(db, table)
    if not found or "autoincrement" not in map(fold, skim.lexemes(found[1])):
        return None
    level = db.value(_COUNTER, (table,))
    return level if isinstance(level, int) else 0


def raise_counter(db: SqliteSession, table: str, level: int) -> None:
    found, now = table_named(db, table), counter_of(db, table)
    if found and now is not None and now < level:
        name, _ = found
        db.run("DELETE FROM main.sqlite_sequence WHERE name = ?", (name,))
        db.run("INSERT INTO main.sqlite_sequence VALUES (?, ?)", (name, level))
