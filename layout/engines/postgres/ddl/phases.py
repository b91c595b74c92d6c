"""Which changes commit together, and which gain from running afterwards by themselves.

Whatever both versions have is in every state that commits. So all that a plan drops and makes again
is in its one transaction, and only new indexes and the tests of new constraints come after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Side, Stage
from layout.engines.postgres.ddl import lookups
from layout.engines.postgres.ddl.lookups import KEYS, bare
from layout.model.catalog import Object
from layout.model.text import fold
from layout.sql import alter
from layout.sql.head import name_after
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_ALONE = (
    alter.RenameColumn,
    alter.RenameConstraint,
    alter.RenameTable,
    alter.MoveTable,
    alter.Partitions,
)
# An index may rest on one of these without naming it.
_UNNAMED = ("extension", "schema", "operator", "operator class", "operator family", "cast")


def keeps_family(ddl: Ddl, table: Object) -> bool:
    """A table joins a parent only if it has that one's constraints already."""
    had, has = ({c.key for c in lookups.children(side, table)} for side in (ddl.old, ddl.new))
    return had == has and ddl.old[table.identity].parents == table.parents


def stays_as_it_is(ddl: Ddl, table: Object) -> bool:
    is_same = ddl.old.get(table.identity) == ddl.new.get(table.identity)
    return is_same and table.identity not in ddl.going and not _changes_keys(ddl, table)


def can_outlast(ddl: Ddl, table: Object, definition: str) -> bool:
    """Whether an old key or index can stay until after the transaction, as all it rests on does."""
    old, new = ddl.old[table.identity], ddl.new[table.identity]
    changed = {fold(column.key) for column in {*old.columns} - {*new.columns}}
    changed |= {
        fold(c.key) for c in old.columns if lookups.names_any(ddl, c.type, ddl.going, ddl.old)
    }
    if changed & ddl.mentions(definition) or any(kind in _UNNAMED for kind, _ in ddl.going):
        return False
    return not lookups.names_any(ddl, definition, ddl.going, ddl.old)


def keys_can_wait(ddl: Ddl, table: Object) -> bool:
    """Whether a table's new keys can be built after the transaction, and its old ones go then."""
    name, had, has = fold(bare(table)), _keys(ddl.old, table), _keys(ddl.new, table)
    lost = [key for key in had if key not in has or ("index", key[1]) in ddl.going]
    if any(name in sql for sql in ddl.written.upserts):
        return False
    changes_primary = any(kind == "PRIMARY KEY" for kind, *_ in {*had} ^ {*has})
    if changes_primary and any(name in sql for sql in ddl.written.groupings):
        return False  # a view that groups by a primary key rests on it
    if lost and table.key in ddl.referred_to:
        return False
    kinds = {label: kind for kind, label, _ in has}
    is_taken = any(kinds.get(label, kind) != kind for kind, label, _ in lost)
    return not is_taken and all(can_outlast(ddl, table, text) for *_, text in lost)


def gains_key(ddl: Ddl, table: Object) -> bool:
    had = {text for *_, text in _keys(ddl.old, table)}
    return any(text not in had for *_, text in _keys(ddl.new, table))


def _changes_keys(ddl: Ddl, table: Object) -> bool:
    return _keys(ddl.old, table) != _keys(ddl.new, table)


def _keys(side: Side, table: Object) -> list[tuple[str, str, str]]:
    """The kind, name and text of each key and unique index."""
    found = [(f.kind, f.label, f.text) for f in side[table.identity].facts if f.kind in KEYS]
    for item in side.attached_to(table.key):
        if item.sql.startswith("CREATE UNIQUE INDEX"):
            found.append(("index", item.key, item.sql))
    return found


def arranged(ddl: Ddl, changes: list[Change]) -> list[Change]:
    statements = {c.sql: Statement(c.sql, ddl.dialect, "", 0) for c in changes}
    built = [statements[c.sql] for c in changes if c.is_online and c.sql.startswith("CREATE ")]
    keyed = {name_after(each.tokens, "ON") for each in built if "UNIQUE" in each.head.words}
    names = {each.head.key for each in built} | {
        name_after(statements[c.sql].tokens, "CONSTRAINT") for c in changes if c.is_online
    }

    def needs_later(change: Change) -> bool:
        statement = statements[change.sql]
        if change.stage is Stage.LINK and statement.actions:
            return name_after(statement.tokens, "REFERENCES") in keyed - {""}
        is_about_index = not statement.words.isdisjoint({"INDEX", "CLUSTER", "CONSTRAINT"})
        mentioned = {token.key for token in statement.tokens} - {""}
        return change.stage is Stage.FINISH and is_about_index and bool(names & mentioned)

    first = [change for change in changes if change.stage is Stage.ADMIT]
    rest = [
        c._replace(is_online=c.is_online or needs_later(c))
        for c in changes
        if c.stage is not Stage.ADMIT
    ]
    together = [(c, statements[c.sql]) for c in rest if not c.is_online]
    return [*first, *_joined(together), *(change for change in rest if change.is_online)]


def _joined(changes: list[tuple[Change, Statement]]) -> Iterator[Change]:
    """A table's changes as one ALTER TABLE, so that its rows are read and copied once at most."""
    for head, run in groupby(changes, lambda pair: _head(pair[1])):
        members = [change for change, _ in run]
        if not head or len(members) == 1:
            yield from members
            continue
        actions = ",".join(f"\n    {change.sql.removeprefix(head)}" for change in members)
        doubts = [doubt for change in members for doubt in change.doubts]
        yield Change(members[0].stage, head.rstrip() + actions, doubts)


def _head(statement: Statement) -> str:
    """What precedes the actions of an ALTER TABLE, if others may join them."""
    actions = statement.actions
    if not actions or any(isinstance(action, _ALONE) for action in actions):
        return ""
    if not statement.words.isdisjoint({"INHERIT", "OWNER", "OF"}):
        return ""
    return statement.sql[: actions[0].tokens[0].start]
