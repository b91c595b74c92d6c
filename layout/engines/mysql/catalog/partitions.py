"""Partitions that were added at run time. Here they are a part of their table's statement."""

from __future__ import annotations

import re
from collections.abc import Iterator

from layout.engines.mysql.catalog.meaning import meaning
from layout.engines.mysql.session import MysqlSession
from layout.model.catalog import Catalog, Object
from layout.model.ownership import ADDITIONS
from layout.sql.dialects import MYSQL
from layout.sql.tokens import at, inside, outermost, split

_COUNT = re.compile(r"\nPARTITIONS ([0-9]+)")


def are_tolerated(session: MysqlSession) -> bool:
    layout = session.layout
    return layout is not None and not layout.tolerate.isdisjoint({"extra-partition", ADDITIONS})


def set_apart(expected: Catalog, actual: Catalog) -> Iterator[Object]:
    """The store's objects, with each added partition as a table of its own."""
    declared = {item.identity: item for item in expected}
    for item in actual:
        ours = declared.get(item.identity)
        if not ours or not (added := _added(ours, item)):
            yield item
            continue
        yield _partitioned_like(item, ours)
        for name, sql in added.items():
            label = f"{item.name} PARTITION ({name})"
            yield Object("table", label, label, item.key, sql, partition_of=item.key)


def with_added(expected: Catalog, actual: Catalog) -> Iterator[Object]:
    """The expected objects, with the partitions that the store's have gained."""
    found = {item.identity: item for item in actual}
    for item in expected:
        theirs = found.get(item.identity, item)
        yield _partitioned_like(item, theirs) if _added(item, theirs) else item


def _added(expected: Object, actual: Object) -> dict[str, str]:
    """Each one's name and text. Nothing if the partitioning differs in any other way."""
    if expected.type != "table" or expected.sql == actual.sql:
        return {}
    (scheme, declared), (theirs, found) = (_listed(_halves(o)[1]) for o in (expected, actual))
    if not scheme or scheme != theirs:
        return {}
    kept = [(name, sql) for name, sql in found.items() if name in declared]
    if kept != list(declared.items()):
        return {}
    return {name: sql for name, sql in found.items() if name not in declared}


def _partitioned_like(table: Object, other: Object) -> Object:
    return table._replace(sql=_halves(table)[0] + _halves(other)[1])


def _halves(table: Object) -> tuple[str, str]:
    """Its statement up to its partitioning, which begins a line, and the rest."""
    found = re.search(r"\n(/\*!\d+)? ?PARTITION BY ", table.sql)
    start = found.start() if found else len(table.sql)
    return table.sql[:start], table.sql[start:]


def _listed(partitioning: str) -> tuple[str, dict[str, str]]:
    """How rows are shared out, and each partition's text by its name."""
    tokens = MYSQL.tokens(_COUNT.sub("", partitioning))
    for index, word in outermost(tokens):
        if word == "(" and at(tokens, index + 1).word == "PARTITION":
            parts = split(inside(tokens[index:]))
            texts = {each[1].key: partitioning[each[0].start : each[-1].end] for each in parts}
            return meaning(tokens[:index]), texts
    count = int(found[1]) if (found := _COUNT.search(partitioning)) else 1
    return meaning(tokens), {f"p{number}": f"PARTITION p{number}" for number in range(count)}
