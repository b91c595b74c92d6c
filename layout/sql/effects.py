"""What a statement creates, alters, drops, renames and writes to.

sqlglot's parser says it. Where the parser gives up, as it does on most triggers and routines, the
statement's tokens say it.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from layout.model.text import fold
from layout.sql.alter import RenameTable, actions_of
from layout.sql.dialects import POSTGRES, SQLITE, Dialect
from layout.sql.head import DEFINES, WRITES, Head, head_of, name_after
from layout.sql.tokens import Tokens, at, find, outermost, split

CREATE, ALTER, DROP, RENAME, WRITE = "CREATE", "ALTER", "DROP", "RENAME", "WRITE"

_PARSED_KINDS = ("table", "view", "index", "sequence")
_MOST_DOUBLINGS = 12
_WRITING = (exp.Insert, exp.Update, exp.Delete, exp.Merge)

# sqlglot logs a warning whenever it gives up. The application's own uses of it still do.
_is_parsing = ContextVar("layout.is_parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _is_parsing.get())


class Effect(NamedTuple):
    action: str
    kind: str
    schema: str
    key: str
    table: str = ""  # what an index, a trigger or a policy is on
    new_key: str = ""  # of what is renamed


def effects_of(sql: str, tokens: Tokens, head: Head, dialect: Dialect) -> list[Effect]:
    return by_parser(sql, tokens, head, dialect) or list(by_tokens(tokens, head, dialect))


def parse(sql: str, dialect: Dialect) -> Any:
    """sqlglot's tree, or None."""
    marker = _is_parsing.set(True)
    try:
        return sqlglot.parse_one(sql, dialect=dialect.name)
    except Exception:  # on SQL that it does not know, it raises more than ParseError
        return None
    finally:
        _is_parsing.reset(marker)


def is_tractable(tokens: Tokens) -> bool:
    """sqlglot's time doubles with each JOIN that has no ON, and each date(…) inside another."""
    calls, joins, last = [0], 0, ""
    for before, token in pairwise(tokens):
        if token.word in ("(", "["):
            calls.append(calls[-1] + bool(before.key))
        elif token.word in (")", "]") and len(calls) > 1:
            calls.pop()
        elif token.word in ("JOIN", "ON", "USING"):
            joins, last = joins + (last == token.word == "JOIN"), token.word
        if calls[-1] + joins > _MOST_DOUBLINGS:
            return False
    return True


def key_of(identifier: Any, dialect: Dialect) -> str:
    if not isinstance(identifier, exp.Identifier):
        return ""
    folds = dialect is SQLITE or (dialect is POSTGRES and not identifier.quoted)
    return fold(identifier.name) if folds else identifier.name


def by_parser(sql: str, tokens: Tokens, head: Head, dialect: Dialect) -> list[Effect]:
    """Empty where the parser gives up."""
    if head.verb != "WITH" and head.kind not in _PARSED_KINDS:
        return []
    if head.verb in WRITES and (rows := find(tokens, "VALUES")) < len(tokens):
        sql = f"{sql[: tokens[rows].start]} VALUES (0)"  # seed rows can run to megabytes
        tokens = tokens[:rows]
    if not is_tractable(tokens):
        return []
    found = list(_in_tree(parse(sql, dialect), head.kind or "table", dialect))
    return found if all(effect.key for effect in found) else []


def _in_tree(tree: Any, kind: str, dialect: Dialect) -> Iterator[Effect]:
    def effect(action: str, table: Any) -> Effect:
        table = table.this if isinstance(table, exp.Schema) else table
        parts = table.args if isinstance(table, exp.Table) else {}
        return Effect(action, kind, *(key_of(parts.get(part), dialect) for part in ("db", "this")))

    if isinstance(tree, exp.Create) and isinstance(tree.this, exp.Index):
        on = effect(CREATE, tree.this.args.get("table"))
        yield Effect(CREATE, kind, "", key_of(tree.this.this, dialect), on.key)
    elif isinstance(tree, exp.Create):
        yield effect(CREATE, tree.this)
    elif isinstance(tree, exp.Drop) and kind != "index":  # its ON is not in the tree
        yield from (effect(DROP, table) for table in _own_tables(tree))
    elif isinstance(tree, exp.Alter):
        yield (altered := effect(ALTER, tree.this))
        for rename in tree.find_all(exp.AlterRename):
            yield altered._replace(action=RENAME, new_key=effect(RENAME, rename.this).key)
    elif isinstance(tree, exp.TruncateTable):
        yield from (effect(WRITE, table) for table in _own_tables(tree))
    elif tree is not None:
        for write in tree.find_all(*_WRITING):
            # MySQL's UPDATE and DELETE can change every table that they join.
            joins = isinstance(write, exp.Update | exp.Delete) and dialect.name == "mysql"
            yield from (effect(WRITE, t) for t in (_own_tables(write) if joins else [write.this]))


def _own_tables(node: Any) -> list[Any]:
    """Those that are not in a query of their own."""
    nodes = node.walk(bfs=False, prune=lambda each: isinstance(each, exp.Select))
    return [each for each in nodes if isinstance(each, exp.Table)]


def by_tokens(tokens: Tokens, head: Head, dialect: Dialect) -> Iterator[Effect]:
    if head.verb == "WITH":
        starts = (i for i, w in outermost(tokens) if w in WRITES and at(tokens, i - 1).word == ")")
        if (start := next(starts, None)) is not None:
            yield from by_tokens(tokens[start:], head_of(tokens[start:], dialect), dialect)
        return
    if not head.kind:
        return
    table = name_after(tokens, "ON") if head.kind in ("index", "trigger", "policy") else ""
    action = head.verb if head.verb in DEFINES else WRITE
    first = Effect(action, head.kind, head.schema, head.key, table)
    if head.verb == "CREATE":
        yield first
        return
    items = split([token for token in tokens if token.start >= head.name.start])
    if head.verb == RENAME:
        yield from (_named(first, item)._replace(new_key=item[-1].key) for item in items)
    elif head.verb == DROP or head.verb == "TRUNCATE":
        yield first
        if not table:
            yield from (_named(first, item) for item in items[1:])
    elif head.verb in ("UPDATE", "DELETE") and dialect.name == "mysql":
        keys = dict.fromkeys(token.key for item in items for token in item if token.key)
        yield from (first._replace(key=key) for key in keys)  # any name may be a joined table's
    else:
        yield first
        if head.verb == ALTER:
            for key in _new_keys(tokens, head, dialect):
                yield first._replace(action=RENAME, new_key=key)


def _new_keys(tokens: Tokens, head: Head, dialect: Dialect) -> list[str]:
    """The plain names that an ALTER gives to the object itself."""
    if head.kind == "table":
        actions = actions_of(tokens, head, dialect)
        clauses = [action.tokens for action in actions if isinstance(action, RenameTable)]
    else:
        items = split([token for token in tokens if token.start >= head.name.start])
        clauses = [item[find(item, RENAME) :] for item in items]
    # RENAME [TO] name. It takes more tokens to rename a part, or to give a qualified name.
    return [clause[-1].key for clause in clauses if len(clause) in (2, 3)]


def _named(like: Effect, item: Tokens) -> Effect:
    if at(item, 1).word == ".":
        return like._replace(schema=item[0].key, key=at(item, 2).key)
    return like._replace(schema="", key=item[0].key)
