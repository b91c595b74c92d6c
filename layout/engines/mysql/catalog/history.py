"""What a store's headers say of its past, where the same statements would make something else now.

A table keeps the default collation of the day on which it was made. So a rendering also carries its
objects' texts under the earlier defaults, which the header lists, and a comparison takes
the one that the store has. The next header keeps only that one.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

from layout.engines.mysql import errors
from layout.engines.mysql.catalog import facts, tables
from layout.engines.mysql.catalog.facts import COLLATION, UNDER
from layout.engines.mysql.session import MysqlSession
from layout.model.catalog import Catalog, Object

if TYPE_CHECKING:
    from layout.engines.mysql.stored import Evidence


class Past(NamedTuple):
    collations: frozenset[str] = frozenset()  # that may have been the database's default
    tables: frozenset[tuple[str, str]] = frozenset()  # each one's key and recorded collation


def in_headers(session: MysqlSession) -> Iterator[Evidence]:
    with session.unless({errors.NO_SUCH_TABLE, errors.NO_SUCH_COLUMN, *errors.DENIED}):
        for (text,) in session.select_header(["details"]):
            with suppress(ValueError, TypeError):  # the header's verdict says so
                if isinstance(details := json.loads(text), dict):
                    yield cast("Evidence", session.engine.stored.Evidence(session, details))


def past(session: MysqlSession, headers: list[Evidence] | None = None) -> Past:
    """A header without the list leaves it open which of its tables' collations were inherited."""
    collations, recorded = set[str](), dict[str, str]()
    for evidence in in_headers(session) if headers is None else headers:
        own = {o.key: facts.of(o).get(COLLATION, "") for o in evidence.recorded_tables()}
        listed = evidence.recorded_collations()
        if listed is None:
            listed = list(own.values())
        collations |= {name for name in listed if isinstance(name, str) and name.isidentifier()}
        recorded |= own
    return Past(frozenset(collations), frozenset(recorded.items()))


def with_variants(objects: Catalog, variants: Mapping[str, Catalog], before: Past) -> list[Object]:
    """`variants` has the same objects under earlier defaults. A table that a header has recorded
    may have only the one that it had then."""
    recorded, found = dict(before.tables), {item.identity: item for item in objects}
    for collation, others in variants.items():
        for other in others:
            item = found.get(other.identity)
            had = recorded.get(other.key) if other.type == "table" else None
            is_own = other.type != "table" or had in (None, tables.collation_of(other))
            if item and item.sql != other.sql and item.type != "event" and is_own:
                found[item.identity] = facts.added(item, {UNDER + collation: other.sql})
    return list(found.values())


def aligned(expected: Catalog, actual: Catalog) -> Iterator[Object]:
    """The expected objects, each under the default that the store's has inherited."""
    found = {item.identity: item for item in actual}
    for item in expected:
        variants = {name: sql for name, sql in item.facts if name.startswith(UNDER)}
        item, theirs = facts.without(item, *variants), found.get(item.identity, item)
        if theirs.sql == item.sql:
            yield item
            continue
        for name, sql in variants.items():
            own = (
                tables.collation_of(theirs)
                if item.type == "table"
                else facts.of(theirs).get(COLLATION)
            )
            if sql == theirs.sql or name.replace(" utf8_", " utf8mb3_") == f"{UNDER}{own}":
                item = item._replace(sql=sql)
        yield item
