"""The tables that a step follows, by their ids, which outlast a rename."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from layout.engines.postgres.catalog.inspect import query_in
from layout.engines.postgres.session import PostgresSession
from layout.engines.steps.tables import Table
from layout.model.change.origins import Reshape


class Relation(NamedTuple):
    id: int
    root: int  # a partition's rows count as its root's, so that a step may move them
    schema: str
    name: str
    key: str
    source: str
    file: int
    is_foreign: bool
    columns: list[list[Any]]  # the number, name and type of each, and whether it is generated

    @property
    def table(self) -> Table:
        types = {name: kind for _, name, kind, _ in self.columns}
        return Table(self.key, self.source, types, [c[1] for c in self.columns if c[3]])

    @property
    def names(self) -> dict[int, str]:
        return {number: name for number, name, *_ in self.columns}


class Relations:
    """At one moment. It is never changed."""

    def __init__(self, by_id: Mapping[int, Relation]) -> None:
        self.by_id = by_id

    @cached_property
    def by_key(self) -> dict[str, Relation]:
        return {each.key: each for each in self.by_id.values() if each.id == each.root}

    @cached_property
    def _by_name(self) -> dict[str, list[Relation]]:
        found: dict[str, list[Relation]] = {}
        for each in self.by_id.values():
            found.setdefault(each.name, []).append(each)
        return found

    def named(self, schema: str, name: str, own: str) -> list[Relation]:
        """Those that a name may mean. Without a schema, that depends on the search path."""
        found = self._by_name.get(name, [])
        if schema:
            return [each for each in found if each.schema == schema]
        return [each for each in found if each.schema == own] or found

    def root_of(self, relation: Relation) -> Relation:
        return self.by_id[relation.root]

    def family(self, root: int) -> list[Relation]:
        return [each for each in self.by_id.values() if each.root == root]


def read(session: PostgresSession, others: Collection[int]) -> Relations:
    return Relations(_query(session, others, only_changed=False)[1])


def with_others(session: PostgresSession, known: Relations, others: Collection[int]) -> Relations:
    """With some more tables, of any schema."""
    return Relations({**_query(session, others, only_changed=True)[1], **known.by_id})


def refreshed(
    session: PostgresSession,
    known: Relations,
    existed: Collection[int],
    names: Collection[str] | None,
) -> tuple[Relations, set[int]]:
    """With what this transaction has done: to the tables of these names, or to any. Also returns
    the ids of the tables that it has changed although they are not followed."""
    held, found = _query(session, (), only_changed=True, names=names)
    strangers = {id for id in held if id in existed and id not in known.by_id}
    followed = {r.root for r in found.values() if r.id in known.by_id or r.root not in existed}
    kept = {id: r for id, r in known.by_id.items() if id not in held}
    # One that is as it was stays the same object, so that nothing need look into it.
    found = {id: known.by_id[id] if known.by_id.get(id) == r else r for id, r in found.items()}
    now = kept | {id: r for id, r in found.items() if r.root in followed}
    return Relations({id: r for id, r in now.items() if r.root in now}), strangers


def _query(
    session: PostgresSession,
    others: Iterable[int],
    *,
    only_changed: bool,
    names: Collection[str] | None = None,
) -> tuple[set[int], dict[int, Relation]]:
    parameters = {"others": json.dumps([*others]), "only_changed": str(only_changed).lower()}
    listed = {"names": None if names is None else json.dumps(sorted(names))}
    found = session.value(query_in("relations"), {**session.scope(), **parameters, **listed})
    held, rows = json.loads(found)
    return set(held), {row[0]: Relation(*row) for row in rows}


def reshape_between(before: Relations, after: Relations) -> Reshape:
    tables: dict[str, str | None] = {}
    columns: dict[str, dict[str, str | None]] = {}
    added, attached = {}, {}
    for old in before.by_key.values():
        new = after.by_id.get(old.id)
        if new is old:
            continue
        if new and new.root != new.id:
            attached[old.key] = after.root_of(new).key
        elif new is None or new.key != old.key:
            tables[old.key] = new.key if new else None
        if new and new.root == new.id and (had := old.names) != (has := new.names):
            columns[old.key] = {name: has.get(n) for n, name in had.items() if has.get(n) != name}
            added[old.key] = [name for number, name in has.items() if number not in had]
    made = [
        r.key
        for r in after.by_key.values()
        if r.id not in before.by_id or before.by_id[r.id].root != r.id
    ]
    return Reshape(tables, made, columns, added, attached)
