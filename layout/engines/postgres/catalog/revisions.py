"""Which tables and views nobody has touched, so that they need not be described again."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from layout.engines.postgres.catalog import fingerprints
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog, Object
from layout.model.change.grouping import grouped
from layout.model.ordering import reachable
from layout.sql.words import word_of, words_in

_ATTACHED = ("index", "trigger", "rule", "policy", "sequence")
_ARRAY_OF_NAMES = re.compile(r"::reg\w+\[\]")  # it holds ids, and no catalog says whose

Revisions = Mapping[str, str]  # by the name of each table and view that has one


class Description(NamedTuple):
    """A store's objects, and the revisions that they had when they were read."""

    objects: Catalog
    revisions: Revisions
    extra_schemas: frozenset[str]


def read(session: PostgresSession, extra_schemas: frozenset[str]) -> Revisions:
    return dict(session.run(fingerprints.of_each_table(extra_schemas), {"schema": session.schema}))


def untouched(now: Revisions, earlier: Iterable[str]) -> set[str]:
    """The names of those that still have one of the earlier revisions."""
    known = set(earlier)
    return {name for name, revision in now.items() if revision in known}


def is_covered(tables: Container[str], type: str, key: str, table: str) -> bool:
    """Whether an object of the store's own schema is one of these, or goes with one."""
    return table in tables if type in _ATTACHED else type in ("table", "view") and key in tables


def respelled(before: Catalog, now: Catalog) -> set[str] | None:
    """The tables and views whose text a change may have altered without touching their rows: those
    that name what has changed, or name one that does. None stands for all. For example, a view
    lists the columns of a function's rows, and qualifies a call that has become ambiguous."""
    had, has = ({item.identity: item for item in side} for side in (before, now))
    changed = [item for item in (*before, *now) if had.get(item.identity) != has.get(item.identity)]
    if not changed:
        return set()
    if any(item.schema or item.type == "operator" for item in changed):
        return None
    users = grouped(now, _words)
    changed += (item for item in now if _ARRAY_OF_NAMES.search(item.sql))
    reached = reachable(changed, lambda item: users.get(word_of(item.name), ()), key=id)
    return {item.table or item.key for item in reached}


def _words(item: Object) -> set[str]:
    """All that a foreign key says of its parent is in its own table's revision."""
    return words_in(" ".join(fact.text for fact in item.facts if fact.kind != "FOREIGN KEY"))
