"""The values that DDL drops or converts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import pairwise

from layout.engines.postgres.ddl.conversions import only_widens, type_in
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import shortened
from layout.engines.postgres.steps.accounts import Accounts
from layout.engines.postgres.steps.code import Code
from layout.engines.postgres.steps.relations import Relation, Relations
from layout.engines.steps.tables import Harm, Table, Threat
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, find, inside, split, text_of

# The columns that hold a type's values inside an array, a domain or another type, or as they are.
_OF_TYPES = """
WITH RECURSIVE uses (class, id, number) AS (
    SELECT tableoid, oid, 0 FROM pg_catalog.pg_type
    WHERE oid >= 16384 AND typname::text IN (SELECT json_array_elements_text(%s::text::json))
      AND (pg_type_is_visible(oid) OR typnamespace::regnamespace::text = ANY (
           SELECT quote_ident(json_array_elements_text(%s::text::json))))
    UNION SELECT next.* FROM uses, LATERAL (
        SELECT classid, objid, objsubid FROM pg_catalog.pg_depend
        WHERE refclassid = class AND refobjid = id AND class = 'pg_catalog.pg_type'::regclass
        UNION SELECT 'pg_catalog.pg_type'::regclass::oid, reltype, 0 FROM pg_catalog.pg_class
        WHERE tableoid = class AND oid = id AND number > 0) next)
SELECT id::bigint, number FROM uses JOIN pg_catalog.pg_class c ON c.oid = id
WHERE class = c.tableoid AND number > 0 AND relkind IN ('r', 'p') AND NOT relispartition
"""
_DESCENDANTS = """
WITH RECURSIVE down (id) AS (
    SELECT to_regclass(%s)::oid
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN down ON inhparent = id
)
SELECT id::bigint FROM down WHERE id NOTNULL
"""
_REFERRING = """
WITH RECURSIVE down (id) AS (
    SELECT json_array_elements_text(%s::text::json)::oid
    UNION SELECT conrelid FROM pg_catalog.pg_constraint JOIN down ON confrelid = id
)
SELECT id::bigint FROM down
"""
_IN_TYPES = ("::", "(", ")", ",", ".", "[", "]")


class Definitions:
    """It tells the accounts what to expect."""

    def __init__(self, session: PostgresSession, relations: Relations, accounts: Accounts) -> None:
        self._session, self._relations, self._accounts = session, relations, accounts
        self._inside: list[tuple[int, int]] = []  # columns whose values have a part that may change

    def users_of_types(self, code: Code) -> set[int]:
        """The ids of the tables, in any schema, that hold values of a type which it changes."""
        statement = code.statement
        pairs = {
            pair
            for each in (statement.tokens, *code.bodies)
            for pair in pairwise(t.word for t in each)
        }
        if (
            statement.kind not in ("function", "procedure") and ("DROP", "ATTRIBUTE") in pairs
        ) or code.cascades:
            names = code.names or set()
        elif any(isinstance(action, alter.DropColumn) for action in statement.actions):
            names = {statement.head.key, statement.head.schema}  # its rows are a type too
        else:
            return set()
        listed = json.dumps(sorted(names))
        self._inside = [
            (id, number) for id, number in self._session.run(_OF_TYPES, [listed, listed])
        ]
        return {id for id, _ in self._inside}

    def threats(self, code: Code) -> Iterator[Threat]:
        statement, by_id = code.statement, self._relations.by_id
        for id, number in self._inside:
            table = by_id[id].table
            if by_id[id].names.get(number) in table.stored:
                yield Threat(Harm.UPDATE, table, [by_id[id].names[number]])
        if (statement.verb, statement.kind) == ("DROP", "table"):
            named = [
                token for token in statement.tokens if token.start >= _start_of_name(statement)
            ]
            for item in split(named):
                yield from self._of_drop(self._tree(_name_in(item)))
        elif statement.verb == "TRUNCATE" and "CASCADE" in statement.words:
            yield from self._of_cascade(code)
        elif statement.actions:
            start = next(
                i for i, t in enumerate(statement.tokens) if t.start == _start_of_name(statement)
            )
            tree = self._tree(_name_in(statement.tokens[start:]))
            self._accounts.altered.update(each.root for each in tree)
            changes = (a for a in statement.actions if isinstance(a, alter.AlterColumn))
            frozen = {
                a.name
                for a in changes
                if at(a.change, 1).word == "EXPRESSION" and a.change[0].word == "DROP"
            }
            for action in statement.actions:
                yield from self._of_action(action, tree, frozen)

    def _of_cascade(self, code: Code) -> Iterator[Threat]:
        """A TRUNCATE takes every table that refers to its own, whatever the key says."""
        by_key, by_id = self._relations.by_key, self._relations.by_id
        named = [by_key[write.table].id for write in code.reached.direct if write.table in by_key]
        referring = {id for (id,) in self._session.run(_REFERRING, [json.dumps(named)])}
        for root in sorted({by_id[id].root for id in referring & by_id.keys()} - {*named}):
            yield Threat(Harm.DELETE, by_id[root].table)

    def _tree(self, name: str) -> list[Relation]:
        """The table that the server takes a name for, and then all that inherit from it."""
        session, by_id = self._session, self._relations.by_id
        return [
            by_id[id]
            for (id,) in session.run(_DESCENDANTS, [session.translated(name)])
            if id in by_id
        ]

    def _of_drop(self, tree: list[Relation]) -> Iterator[Threat]:
        for relation in tree:
            self._accounts.dropped.add(relation.id)
            if relation.is_foreign:
                continue
            if relation.id == relation.root:
                yield Threat(Harm.DROP, relation.table)
            elif relation is tree[0]:
                yield self._shedding(relation)

    def _shedding(self, partition: Relation) -> Threat:
        root = self._relations.root_of(partition)
        return Threat(Harm.REMOVE, root.table, (), partition.source, "would lose {}")

    def _of_action(
        self, action: alter.Action, tree: list[Relation], frozen: set[str]
    ) -> Iterator[Threat]:
        """The `frozen` columns stop being generated."""
        roots = [each for each in tree if each.id == each.root and not each.is_foreign]
        if isinstance(action, alter.Partitions) and action.verb == "DETACH":
            leaving = self._tree(_name_in(action.tokens[2:]))
            self._accounts.dropped.update(each.id for each in leaving)
            yield from map(self._shedding, leaving[:1])
        elif isinstance(action, alter.DropColumn):
            name = shortened(action.name)
            for relation in (each for each in roots if name in each.table.stored):
                self._accounts.dropped_columns.add((relation.id, name))
                yield Threat(Harm.DROP_COLUMNS, relation.table, [name])
        elif isinstance(action, alter.AlterColumn) and _may_convert(action):
            for table in (each.table for each in roots):
                yield from _of_conversion(table, action, frozen)


def _may_convert(action: alter.AlterColumn) -> bool:
    """A name in U& quotes takes more than one token."""
    return action.sets_type or at(action.change, 0).word == "&"


def _of_conversion(table: Table, action: alter.AlterColumn, frozen: set[str]) -> Iterator[Threat]:
    name, change = shortened(action.name), action.change
    using = change[find(change, "USING") + 1 :]
    if name not in table.columns:  # it may be another spelling of any
        yield Threat(Harm.CONVERT, table, table.stored)
    elif name not in table.stored and action.name not in frozen:
        return
    elif not _is_cast_of(action.name, using):
        yield Threat(Harm.UPDATE, table, [name])
    else:
        new = type_in(change[find(change, "TYPE") + 1 : find(change, "COLLATE", "USING")])
        is_direct = not using or type_in(using[2:]) in ("", new)
        if not (is_direct and only_widens(table.columns[name], new)):
            yield Threat(Harm.CONVERT, table, [name])


def _is_cast_of(column: str, using: Tokens) -> bool:
    """Whether a USING does no more than name the column, and types for it."""
    if not using:
        return True
    words = [token.word for token in using]
    if words[:2] == ["CAST", "("] and at(using, 3).word == "AS":
        return using[2].key == column and len(inside(using)) == len(using) - 3
    is_plain = all(
        token.key or token.word in _IN_TYPES or token.text.isdecimal() for token in using
    )
    return using[0].key == column and words[1:2] in ([], ["::"]) and is_plain


def _start_of_name(statement: Statement) -> int:
    """Where that of its table starts, with any schema."""
    tokens = statement.tokens
    index = next((i for i, t in enumerate(tokens) if t.start == statement.head.name.start), 0)
    return tokens[index - 2 if statement.head.schema else index].start


def _name_in(tokens: Tokens) -> str:
    return text_of(tokens[: 3 if at(tokens, 1).word == "." else 1])
