"""The counters of AUTOINCREMENT tables."""

from __future__ import annotations

from layout.engines.sqlite.session import SqliteSession
from layout.model.text import fold
from layout.sql import skim

_TABLE = (
    "SELECT +name, +sql FROM main.sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
)
_COUNTER = "SELECT max(seq) FROM main.sqlite_sequence WHERE name = ? COLLATE NOCASE"


def counter_of(db: SqliteSession, table: str) -> int | None:
    """The last number that it gave out. None if it has no counter."""
    for _, sql in db.run(_TABLE, (table,)):
        if "autoincrement" in map(fold, skim.lexemes(sql)):
            level = db.value(_COUNTER, (table,))
            return level if isinstance(level, int) else 0
    return None


def raise_counter(db: SqliteSession, table: str, level: int) -> None:
    now = counter_of(db, table)
    if now is not None and now < level:
        name = db.value(_TABLE, (table,))
        db.run("DELETE FROM main.sqlite_sequence WHERE name = ?", (name,))
        db.run("INSERT INTO main.sqlite_sequence VALUES (?, ?)", (name, level))
