"""Which tables and views nobody has touched, so that they need not be described again."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from layout.engines.postgres.catalog import fingerprints
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog

_ATTACHED = ("index", "trigger", "rule", "policy", "sequence")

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
