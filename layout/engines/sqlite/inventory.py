"""From the rows of sqlite_master to the objects that are compared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from layout import header
from layout.catalog import Catalog, Object
from layout.engines.protocol import Row
from layout.engines.sqlite.virtual import VirtualTable
from layout.text import fold

# The casts keep the caller's converters away, and tame whatever writable_schema left.
QUERY = "SELECT {} FROM main.sqlite_master".format(
    ", ".join(f"CAST(ifnull({name}, '') AS TEXT)" for name in ("type", "name", "tbl_name", "sql"))
)
_HOSTS = ("_litestream_", "_cf_")


class Inventory(list[Object]):
    """A store's objects, with a digest of the rows that they came from."""

    fingerprint = ""


def is_hosts(table: str) -> bool:
    return table == "android_metadata" or table.startswith(_HOSTS)


def objects_of(rows: Sequence[Row], locations: Mapping[tuple[str, str], str]) -> Inventory:
    virtual = [t for row in rows if row[0].lower() == "table" and (t := VirtualTable.read(row[3]))]
    keepers = {shadow: fold(table.name) for table in virtual for shadow in table.shadows()}
    foreign = [table for table in virtual if not table.is_known]
    parts: defaultdict[str, list[str]] = defaultdict(list)
    listed = []
    for kind, name, on, sql in rows:
        kind, key = kind.lower(), fold(name)
        if kind == "table":
            if key in keepers:
                parts[keepers[key]].append(f"shadow table {key}")
            elif not (key.startswith("sqlite_") or key == header.TABLE or is_hosts(key)):
                keeper = next((fold(table.name) for table in foreign if table.may_keep(key)), "")
                if keeper:
                    parts[keeper].append(f"shadow table {key}")
                listed.append((kind, name, key, keeper, sql))
        elif kind == "view":
            listed.append((kind, name, key, "", sql))
        elif not is_hosts(on := fold(on)):
            if sql:
                listed.append((kind, name, key, keepers.get(on, on), sql))
            else:
                parts[on].append(f"automatic index {len(parts[on]) + 1}")
    return Inventory(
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
    )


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
