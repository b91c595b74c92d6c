"""From the server's text to catalogs, and from two catalogs to their differences."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from layout.catalog import Catalog, Clause, Object
from layout.claims import Claim
from layout.compare import compare
from layout.engines.mysql import lexical, tables
from layout.engines.mysql.inventory import HIDDEN, modes_of
from layout.engines.mysql.meaning import meaning
from layout.engines.mysql.session import Session
from layout.report import Difference

Locations = Mapping[tuple[str, str], str]

_ROUTINE_COMMENT = re.compile(r"\n    COMMENT '(?:[^'\\]|\\.|'')*'(?=\n)")
_POSITIONAL = re.compile(
    r"(?:INSERT|REPLACE) (?:IGNORE )?(?:INTO )?(\S+) (?:VALUES?|(?:\( )?SELECT) "
)


def differences(
    session: Session,
    expected: Catalog,
    actual: Catalog,
    claim: Claim,
    tolerate: Collection[str],
    locations: Locations,
) -> tuple[Difference, ...]:
    expected, actual = claim.select(expected), claim.select(actual)
    # Of an object whose definition either side cannot see, only its presence is compared.
    unseen = {item.identity for item in (*expected, *actual) if item.sql == HIDDEN}
    names = {item.name.lower() for item in (*expected, *actual) if item.type in ("table", "view")}
    sides = (
        [
            item._replace(sql=HIDDEN, clauses=()) if item.identity in unseen else item
            for item in side
        ]
        for side in (expected, actual)
    )
    wanted, got = (claim.select(_parsed(session, side, names, locations)) for side in sides)
    # An index is part of its table's statement: when the table is missing, that says it all.
    shared = {item.key for item in wanted} & {item.key for item in got}
    wanted, got = (
        [item for item in side if item.type != "index" or item.table in shared]
        for side in (wanted, got)
    )
    return compare(wanted, got, tolerate)


def parsed(session: Session, objects: Catalog, locations: Locations) -> list[Object]:
    names = {item.name.lower() for item in objects if item.type in ("table", "view")}
    return _parsed(session, objects, names, locations)


def _parsed(
    session: Session, objects: Catalog, names: Collection[str], locations: Locations
) -> list[Object]:
    catalog = []
    for item in objects:
        item = item._replace(location=locations.get((item.type, item.name.lower()), ""))
        if item.sql == HIDDEN:
            catalog.append(item._replace(harmless=item.type == "view"))
        elif item.type == "table":
            table, *indexes = tables.parse(item, session.key)
            catalog.append(table)
            for index in indexes:
                location = locations.get(("index", f"{item.name}.{index.name}".lower()))
                catalog.append(index._replace(location=location or item.location))
        else:
            catalog.append(_with_definition(item, () if session.folds_names else names))
    positional = set(_filled_by_position(catalog))
    return [
        item._replace(positional=True) if item.name.lower() in positional else item
        for item in catalog
    ]


def _with_definition(item: Object, names: Collection[str]) -> Object:
    modes = modes_of(item)
    sql = _ROUTINE_COMMENT.sub("", item.sql, count=1)
    said = meaning(lexical.code(sql, "NO_BACKSLASH_ESCAPES" not in modes), names, modes)
    definition = Clause("definition", said, " ".join(sql.split()))
    return item._replace(clauses=(definition, *item.clauses), harmless=item.type == "view")


def _filled_by_position(catalog: Catalog) -> Iterator[str]:
    for item in catalog:
        if item.type in ("trigger", "procedure", "function") and item.clauses:
            for name in _POSITIONAL.findall(item.clauses[0].meaning):
                yield name.strip("`'").lower()
