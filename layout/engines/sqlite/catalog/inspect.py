"""What a SQLite store holds, and what is wrong with its rows."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from layout.drivers.connection import Row
from layout.engines.base import Session
from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog.virtual import VirtualTable
from layout.engines.sqlite.session import SqliteSession
from layout.model import header
from layout.model.catalog import Catalog, Object
from layout.model.text import fold, plural
from layout.sql import skim
from layout.sql.skim import quote

ROWID_NAMES = ("rowid", "_rowid_", "oid")
# The casts keep the caller's converters away, and tame whatever writable_schema left.
QUERY = "SELECT {} FROM main.sqlite_master".format(
    ", ".join(f"CAST(ifnull({name}, '') AS TEXT)" for name in ("type", "name", "tbl_name", "sql"))
)
_HOSTS = ("_litestream_", "_cf_", "__miniflare")
_MOST_PROBLEMS = 10
_MOST_SEARCHES = 10  # each reads all of sqlite_master


def objects(db: SqliteSession) -> Catalog:
    try:
        rows = db.run(QUERY)
    except (db.Error, UnicodeDecodeError) as error:
        if "decode" not in str(error):
            raise
        # SQLite keeps whatever bytes a statement had, such as a comment in Latin-1.
        raw = db.run(QUERY.replace("AS TEXT", "AS BLOB"))
        rows = [tuple(value.decode("utf-8", "surrogateescape") for value in row) for row in raw]
    return objects_of(rows, {})


def is_hosts(table: str) -> bool:
    return table == "android_metadata" or table.startswith(_HOSTS)


def objects_of(rows: Sequence[Row], locations: Mapping[tuple[str, str], str]) -> Catalog:
    virtual = [t for row in rows if row[0].lower() == "table" and (t := VirtualTable.read(row[3]))]
    keepers = _keepers(rows, virtual) if virtual else {}
    foreign = {fold(table.name) for table in virtual if not table.is_known}
    parts: defaultdict[str, list[str]] = defaultdict(list)
    listed = []
    for kind, name, on, sql in rows:
        kind, key = kind.lower(), fold(name)
        if kind == "table":
            if key in keepers:
                parts[keepers[key]].append(f"shadow table {key}")
            elif not (key.startswith("sqlite_") or key == header.TABLE or is_hosts(key)):
                if keeper := _longest_stem(key, foreign) if foreign else "":
                    parts[keeper].append(f"shadow table {key}")
                listed.append((kind, name, key, keeper, sql))
        elif kind == "view":
            listed.append((kind, name, key, "", sql))
        elif not is_hosts(on := fold(on)):
            if sql:
                listed.append((kind, name, key, keepers.get(on, on), sql))
            else:
                parts[on].append(f"automatic index {len(parts[on]) + 1}")
    return [
        Object(
            kind,
            name,
            key,
            on,
            sql,
            tuple(sorted(parts[key])) if kind == "table" and key in parts else (),
            locations.get((kind, key), ""),
        )
        for kind, name, key, on, sql in listed
    ]


def _keepers(rows: Sequence[Row], virtual: list[VirtualTable]) -> dict[str, str]:
    """For each shadow table of SQLite's own modules, the key of its virtual table."""
    named = {shadow: table for table in virtual for shadow in table.shadows()}
    return {
        key: fold(named[key].name)
        for kind, name, _, sql in rows
        if (key := fold(name)) in named
        and kind.lower() == "table"
        and named[key].has_made(key, sql)
    }


def _longest_stem(key: str, stems: Collection[str]) -> str:
    ends = (at for at in reversed(range(len(key))) if key[at] == "_")
    return next((key[:end] for end in ends if key[:end] in stems), "")


def without_foreign_shadows(catalog: Catalog, declared: Iterable[tuple[str, str]]) -> Catalog:
    """Beside a virtual table whose module is not SQLite's own, tables that bear its name as a
    prefix are taken for its shadows, unless the layout declares them."""
    shadows = {item.key for item in catalog if item.type == "table" and item.table}
    if shadows:
        shadows -= {key for kind, key in declared if kind == "table"}
    if not shadows:
        return catalog
    return [
        item
        for item in catalog
        if (item.key if item.type == "table" else item.table) not in shadows
    ]


def columns_of(db: Session[Any], name: str) -> Collection[str] | None:
    """An index's name counts too, since no table can have it."""
    query = "SELECT ifnull(sql, '') FROM main.sqlite_master WHERE name = ? COLLATE NOCASE"
    for (sql,) in db.run(f"{query} AND type <> 'trigger'", (name,)):
        with db.unless([errors.ERROR]):
            return [row[1] for row in db.run(f"PRAGMA main.table_xinfo({quote(name)})")]
        # A view or virtual table that needs something of the application's: go by its text.
        return skim.mentions(sql)
    return None


def rowid_name(db: SqliteSession, table: str) -> str | None:
    """A name that reaches the table's rowid, if it has one."""
    taken = set(map(fold, columns_of(db, table) or ()))
    if name := next((name for name in ROWID_NAMES if name not in taken), None):
        with db.unless([errors.ERROR]):
            db.run(f"SELECT {name} FROM main.{quote(table)} LIMIT 0")
            return name
    return None


def table_named(db: SqliteSession, name: str) -> tuple[str, str] | None:
    """Its name as the store spells it, and its CREATE statement. None if there is no such table."""
    query = "SELECT +name, +sql FROM main.sqlite_master WHERE type = 'table' AND name = ?"
    for spelled, sql in db.run(f"{query} COLLATE NOCASE", (name,)):
        return spelled, sql
    return None


def rowid_alias(db: SqliteSession, table: str) -> str:
    """The key of the column that is the table's rowid, if one is."""
    key = [fold(row[1]) for row in db.run(f"PRAGMA main.table_info({quote(table)})") if row[5]]
    indexed = any(row[3] == "pk" for row in db.run(f"PRAGMA main.index_list({quote(table)})"))
    return key[0] if len(key) == 1 and not indexed else ""


def damage(db: Session[Any], check: str = "integrity_check") -> list[str]:
    found = db.run(f"PRAGMA main.{check}({_MOST_PROBLEMS})")
    if found != [("ok",)]:
        lines = [line for (text,) in found for line in text.splitlines()]
        return [line for line in lines if not line.startswith("***")]
    violations = Counter(words for words, _ in foreign_key_violations(db))
    return [w + (f" ({plural(n, 'row')})" if n > 1 else "") for w, n in violations.items()]


def children(db: Session[Any], naming: Collection[str] | None = None) -> list[str]:
    """The tables that may have a foreign key, and whose text may have one of these keys."""
    query = (
        "SELECT +name FROM main.sqlite_master "
        "WHERE type = 'table' AND instr(upper(sql), 'REFERENCES') AND instr(lower(sql), ?)"
    )
    # A text may double any quote in a name.
    parts = {re.split("[\"'`]", key)[0] for key in naming} if naming is not None else {""}
    if len(parts) > _MOST_SEARCHES:
        parts = {""}
    return list(dict.fromkeys(name for part in sorted(parts) for (name,) in db.run(query, (part,))))


def foreign_key_violations(
    db: Session[Any], tables: Iterable[str] | None = None
) -> list[tuple[str, object]]:
    """Each violation in words, with its rowid. A key that SQLite cannot use counts as one."""
    found: list[tuple[str, object]] = []
    for table in children(db) if tables is None else tables:
        try:
            rows = db.run(f"PRAGMA main.foreign_key_check({quote(table)})")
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
