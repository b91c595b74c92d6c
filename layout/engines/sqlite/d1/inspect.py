"""What a D1 store holds. It is read as any SQLite store is, but from the view where that can be."""

from __future__ import annotations

from collections.abc import Collection

from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.d1.session import D1Session
from layout.model.catalog import Catalog
from layout.model.text import fold


def objects(db: D1Session) -> Catalog:
    return inspect.objects_of(db.rows, {})


def columns_of(db: D1Session, name: str) -> Collection[str] | None:
    if not any(fold(row[1]) == fold(name) for row in db.rows):
        return None
    known = [column for table, column in db.columns if fold(table) == fold(name)]
    return known or inspect.columns_of(db, name)


def damage(db: D1Session) -> list[str]:
    return inspect.damage(db, "quick_check")  # D1 denies the full check
