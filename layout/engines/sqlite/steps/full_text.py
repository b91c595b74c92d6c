"""What a full-text table keeps that none of its columns shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from zlib import crc32

from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.catalog.virtual import FULL_TEXT, VirtualTable
from layout.engines.sqlite.session import SqliteSession
from layout.model.change.loss import Safeguard
from layout.model.text import fold
from layout.sql.skim import quote

KINDS = SETTING, TEXT, ROWIDS = "setting", "indexed text", "indexed rowids"

Virtual = Mapping[str, VirtualTable]


def safeguards(db: SqliteSession, virtual: Virtual, key: str) -> Iterator[Safeguard]:
    table = virtual.get(key)
    if table and table.module == "fts5":
        yield from settings(db, key)
    is_contentless = table and table.module in FULL_TEXT and table.options.get("content") == ""
    if is_contentless and (count := _documents(db, key)):
        yield Safeguard(TEXT, key, level=count)
    indexes = _indexes_on(virtual, key)
    if indexes and all(_finds_its_rows(db, index, key) for index in indexes):
        yield Safeguard(ROWIDS, key)


def settings(db: SqliteSession, key: str) -> list[Safeguard]:
    """Each one's level stands for its value."""
    rows = db.run(f"SELECT +k, +v FROM main.{quote(f'{key}_config')} WHERE k <> 'version'")
    return [Safeguard(SETTING, key, name, crc32(repr(value).encode()) + 1) for name, value in rows]


def level(db: SqliteSession, virtual: Virtual, found: Safeguard) -> int | None:
    key = found.table
    if not inspect.table_named(db, key):
        return found.level
    if found.kind == TEXT:
        return _documents(db, key)
    if found.kind == ROWIDS:
        return int(all(_finds_its_rows(db, index, key) for index in _indexes_on(virtual, key)))
    return found.level if found in safeguards(db, virtual, key) else None


def _documents(db: SqliteSession, key: str) -> int:
    """Those that have any words. Copying a table without content copies only NULLs."""
    with db.unless([errors.ERROR]):
        sizes = f"main.{quote(f'{key}_docsize')}"
        column = db.run(f"PRAGMA main.table_info({quote(f'{key}_docsize')})")[1:2]
        has_words = f"trim(hex({quote(column[0][1])}), '0') <> ''" if column else "1"
        return int(db.value(f"SELECT count(*) FROM {sizes} WHERE {has_words}"))
    return 0


def _indexes_on(virtual: Virtual, key: str) -> list[str]:
    """The full-text tables that know this table's rows by their rowids."""
    return [
        name
        for name, table in virtual.items()
        if table.module in FULL_TEXT and fold(table.options.get("content", "")) == key
        if "content_rowid" not in table.options
    ]


def _finds_its_rows(db: SqliteSession, index: str, key: str) -> bool:
    with db.unless([errors.ERROR]):
        lost = f"rowid NOT IN (SELECT rowid FROM main.{quote(key)})"
        return not db.run(f"SELECT 1 FROM main.{quote(f'{index}_docsize')} WHERE {lost} LIMIT 1")
    return False
