"""Small questions that are put both to a store and to a scratch database."""

from __future__ import annotations

from functools import lru_cache

from layout.engines.protocol import Row
from layout.engines.sqlite import lexical
from layout.engines.sqlite.driver import SQLITE_ERROR, Driver, code_of
from layout.errors import InvalidLayoutError

_VERSION_PRAGMAS = ("user_version", "application_id", "schema_version")


def read_marker(db: Driver, query: str) -> Row | None:
    try:
        rows = db.run(_read_only(query))
    except db.Error as error:
        if "no such table" in str(error):
            return None
        raise
    return rows[0] if rows else None


@lru_cache  # the fence asks at each transaction
def _read_only(query: str) -> str:
    statements = [sql for _, sql in lexical.split(query)]
    head = lexical.head(statements[0]) if len(statements) == 1 else None
    if head and head.verb in ("SELECT", "WITH", "VALUES"):
        return f"SELECT * FROM ({statements[0]}\n) LIMIT 1"  # a subquery cannot write
    if head and head.verb == "PRAGMA" and head.key in _VERSION_PRAGMAS:  # noqa: SIM102
        if not lexical.lexemes(statements[0], head.end):
            return f"PRAGMA main.{head.key}"
    raise InvalidLayoutError(
        f"`version_query` must be one SELECT, or PRAGMA user_version, not {query!r:.80}"
    )


def holds(db: Driver, name: str) -> bool:
    """Whether there is an object, or a table.column, of this name."""
    exists = "SELECT 1 FROM main.sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'"
    if db.run(exists, (name,)):
        return True
    table, _, column = name.rpartition(".")
    query = "SELECT 1 FROM pragma_table_xinfo(?, 'main') WHERE name = ? COLLATE NOCASE"
    try:
        return bool(table and db.run(query, (table, column)))
    except db.Error as error:
        if code_of(error) != SQLITE_ERROR:
            raise
        # A view or virtual table that needs something of the application's: go by its text.
        sql = db.run(
            "SELECT sql || '' FROM main.sqlite_master WHERE name = ? COLLATE NOCASE", (table,)
        )
        return any(column.lower() in lexical.mentions(text) for (text,) in sql)


def foreign_key_violations(db: Driver) -> list[tuple[str, object]]:
    """Each violation in words, with its rowid. A key that SQLite cannot use counts as one."""
    tables = db.run(
        "SELECT +name FROM main.sqlite_master "
        "WHERE type = 'table' AND instr(upper(sql), 'REFERENCES')"
    )
    found: list[tuple[str, object]] = []
    for (table,) in tables:
        try:
            rows = db.run(f"PRAGMA main.foreign_key_check({lexical.quote(table)})")
        except db.Error as error:
            if "foreign key mismatch" not in str(error):
                raise
            found.append((f"foreign key of {table} does not refer to a unique key", None))
        else:
            found += (
                (f"foreign key of {table} refers to a row that {parent} lacks", rowid)
                for _, rowid, parent, _ in rows
            )
    return found
