"""The statements that scan or rewrite a table while they hold off its writers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Hazard, Risk
from layout.engines.postgres.ddl import columns, counters, indexes, lookups, types
from layout.engines.postgres.statement import is_concurrent, spelled, spelling
from layout.model.catalog import Object
from layout.model.text import fold
from layout.sql.alter import Action, AddColumn, AlterColumn
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_IS_VOLATILE = "SELECT bool_or(provolatile = 'v') FROM pg_catalog.pg_proc WHERE proname = %s"
_SCANS = (
    (r"add (constraint \S+ )?(check|foreign key) (?!.* not (valid|enforced)$)", "it is validated"),
    (r"add (constraint \S+ )?(primary key|unique|exclude) (?!using index)", "its index is built"),
    (r"add (?!constraint|check|foreign|primary|unique|exclude).* (unique|primary key|check)\b",
     "its constraint is validated"),
)  # fmt: skip
_STRICTER_DOMAIN = r"alter domain .* (set not null$|add (?!.* not valid$))"
_REWRITES = re.compile(r"set (logged|unlogged|tablespace|access method)\b|.* set expression ")


def among(ddl: Ddl, step: Sequence[Statement]) -> Iterator[Hazard]:
    for number, statement in enumerate(step):
        for table, why, is_rewritten in _of(ddl, statement, step[:number]):
            if is_rewritten:
                yield Hazard(Risk.REWRITES_TABLE, table.name, why, statement)
            yield Hazard(Risk.BLOCKS_WRITES, table.name, f"{why} under a lock", statement)
        for name, why in _demands(ddl, statement):
            yield Hazard(Risk.DEPENDS_ON_ROWS, name, why, statement)


def _demands(ddl: Ddl, statement: Statement) -> Iterator[tuple[str, str]]:
    """What it asks of the stored values, other than by a table's own constraints."""
    words, names = spelled(statement), ddl.mentions(statement.sql)
    if words.startswith("create unique index "):
        for index in (o for o in ddl.new.values() if o.type == "index"):
            host = (
                lookups.table(ddl.new, index.table)
                if lookups.bare(index) == statement.head.key
                else None
            )
            if host and host.type == "view":
                yield host.name, f"a row may break unique index {index.name}"
    named = [
        o for o in ddl.old.values() if o.identity in ddl.new and fold(lookups.bare(o)) in names
    ]
    for old in named:
        new = ddl.new[old.identity]
        if old.type == "domain" and re.match(_STRICTER_DOMAIN, words):
            yield old.name, "a stored value may break the domain's new constraint"
        elif old.type == "enum" and words.startswith("create type "):
            if {*types.labels(ddl, old)} - {*types.labels(ddl, new)}:
                yield old.name, "a row may hold a value that the type no longer has"
        elif old.type == "sequence" and words.startswith("alter sequence "):
            (_, least, most), (_, low, high) = counters.bounds(old.sql), counters.bounds(new.sql)
            if (low > least or high < most) and "RESTART" not in statement.words:
                yield old.name, "its counter may be outside the new bounds"
        elif old.type == "table" and re.search(r" (partition of|attach partition) ", words):
            for child in lookups.children(ddl.old, old):
                if lookups.said(child).get("partition bound") == "DEFAULT":
                    yield child.name, "a row of the default partition may belong to the new one"


def _of(
    ddl: Ddl, statement: Statement, before: Sequence[Statement]
) -> Iterator[tuple[Object, str, bool]]:
    """Each table that is held up, why, and whether it is rewritten."""
    tokens, verb = statement.tokens, statement.verb
    if (verb, statement.kind) == ("CREATE", "index") and not is_concurrent(statement):
        table = _indexed(ddl, statement)
        built = [_indexed(ddl, s) for s in before if s.verb == "CREATE" and is_concurrent(s)]
        if table and at(tokens, find(tokens, "ON") + 1).word != "ONLY":
            parts = indexes.leaves(ddl, table) if lookups.is_partitioned(table) else [table]
            keys = {each.key for each in built if each and each is not table}
            if any(part.identity in ddl.old and part.key not in keys for part in parts):
                yield table, "the index is built", False
    elif verb in ("REINDEX", "CLUSTER", "LOCK") and not is_concurrent(statement):
        names = ddl.mentions(statement.sql)
        for item in (o for o in ddl.old.values() if lookups.bare(o).lower() in names):
            if table := lookups.table(ddl.old, item.table or item.key):
                yield table, f"{verb} runs", verb == "CLUSTER"
    elif (verb, statement.kind) == ("ALTER", "table"):
        table = _named(ddl, statement.head.schema, statement.head.key)
        for action in statement.actions:
            if table and (found := _of_action(ddl, table, action, before)):
                yield table, *found


def _named(ddl: Ddl, schema: str, name: str) -> Object | None:
    table = lookups.table(ddl.old, f"{schema}.{name}") or lookups.table(ddl.old, name)
    return table if table and table.identity in ddl.new and ddl.holds_rows(table) else None


def _indexed(ddl: Ddl, creation: Statement) -> Object | None:
    tokens = creation.tokens
    index = find(tokens, "ON") + 1
    index += at(tokens, index).word == "ONLY"
    if at(tokens, index + 1).word == ".":
        return _named(ddl, tokens[index].key, at(tokens, index + 2).key)
    return _named(ddl, "", at(tokens, index).key)


def _of_action(
    ddl: Ddl, table: Object, action: Action, before: Sequence[Statement]
) -> tuple[str, bool] | None:
    words = " ".join(map(spelling, action.tokens))
    name = action.name if isinstance(action, AddColumn | AlterColumn) else ""
    old, new = (
        next((column for column in side.columns if column.key == name), None)
        for side in (table, ddl.new[table.identity])
    )
    if _REWRITES.match(words):
        return "every row is copied", True
    if isinstance(action, AlterColumn) and action.sets_type:
        is_kept = old and new and not columns.is_rewritten(old.type, new.type)
        return None if is_kept and " using " not in words else ("every row is converted", True)
    if isinstance(action, AddColumn) and new and not old and _is_filled(ddl, action.item):
        return "every row gets its own value", True
    if re.fullmatch(r"alter (column )?\S+ set not null", words):
        is_vouched = any("VALIDATE" in each.words for each in before) and ddl.is_online
        is_vouched |= any(f"(({name} IS NOT NULL))" in c.text for c in table.clauses)
        return None if is_vouched else ("every row is read", False)
    if words.startswith("validate ") and not ddl.is_online:
        is_locked = any(each.head.key == lookups.bare(table) for each in before)
        return ("it is validated in the transaction that added it,", False) if is_locked else None
    return next(((why, False) for form, why in _SCANS if re.match(form, words)), None)


def _is_filled(ddl: Ddl, action: Tokens) -> bool:
    """Whether a new column's value is worked out for each row."""
    words = {token.word for token in action}
    if words & {"IDENTITY", "STORED", "SERIAL", "BIGSERIAL", "SMALLSERIAL"}:
        return True
    default = action[find(action, "DEFAULT") : find(action, "CHECK", "REFERENCES")]
    own = {lookups.bare(item): item.sql for item in ddl.new.values() if item.type == "function"}
    for index, token in enumerate(default):
        if token.key and at(default, index + 1).word == "(":
            if token.key in own and not re.search(r"\n (IMMUTABLE|STABLE)", own[token.key]):
                return True
            if token.key.startswith("uuid_") or ddl.session.value(_IS_VOLATILE, [token.key]):
                return True
    return False
