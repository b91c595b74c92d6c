"""The header table in SQLite."""

from __future__ import annotations

from layout.engines.protocol import Row, UnfitStoreError
from layout.engines.sqlite.driver import Driver
from layout.header import FORMAT, TABLE, Header, to_row

_DEFINITION = f"""{TABLE} (
    name TEXT NOT NULL PRIMARY KEY,
    layout_version INTEGER NOT NULL,
    record_format TEXT NOT NULL,
    header_format INTEGER NOT NULL,
    state TEXT NOT NULL,
    owns TEXT,
    compatible_from INTEGER,
    details TEXT NOT NULL
) WITHOUT ROWID"""
AS_STORED = f"CREATE TABLE {_DEFINITION}".encode()
_SELECT = f"SELECT {', '.join(f'+{column}' for column in Header._fields)} FROM main.{TABLE}"


def read_rows(db: Driver, *, known_to_exist: bool) -> list[Row]:
    if not known_to_exist:
        query = "SELECT +type FROM main.sqlite_master WHERE name = ? COLLATE NOCASE"
        kinds = {kind for (kind,) in db.run(query, (TABLE,))} - {"trigger"}
        if not kinds:
            return []
        if kinds != {"table"}:
            raise UnfitStoreError("bad-header", f"{TABLE} is not a table")
    try:
        return db.run(_SELECT)
    except (db.Error, UnicodeDecodeError) as error:
        if "decode" in str(error):
            raise UnfitStoreError("bad-header", "the header holds text that is not UTF-8") from None
        if "no such" not in str(error):
            raise
        if (found := _format(db)) > FORMAT:
            raise UnfitStoreError("header-format", f"its header has format {found}") from None
        raise UnfitStoreError("bad-header", f"{TABLE} has the wrong shape: {error}") from None


def unchanged_query(db: Driver) -> str:
    """A query that gives 1 for each row that is as it is now, at half the cost of fetching it."""
    columns, quoted = ", ".join(Header._fields), ", ".join(f"quote({c})" for c in Header._fields)
    rows = db.run(f"SELECT {quoted} FROM main.{TABLE}")
    tests = " OR ".join(f"({columns}) IS ({', '.join(row)})" for row in rows)
    return f"SELECT {tests} AS same FROM main.{TABLE}"


def create(db: Driver) -> None:
    db.run(f"CREATE TABLE IF NOT EXISTS main.{_DEFINITION}")


def write(db: Driver, header: Header) -> None:
    create(db)
    columns, marks = ", ".join(Header._fields), ", ".join("?" * len(header))
    db.run(f"DELETE FROM main.{TABLE} WHERE name = ?", (header.name,))
    db.run(f"INSERT INTO main.{TABLE} ({columns}) VALUES ({marks})", to_row(header))


def _format(db: Driver) -> int:
    try:
        found = db.value(f"SELECT max(header_format) FROM main.{TABLE}")
    except db.Error:
        return 0
    return found if isinstance(found, int) else 0
