"""The writes that a statement or a routine's body spells out. A doubt counts as a write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from layout.sql.dialects import Dialect
from layout.sql.head import head_of
from layout.sql.tokens import Tokens, at, find, inside, outermost, split

INSERT, UPDATE, DELETE = "INSERT", "UPDATE", "DELETE"

# After these, a verb names an event, a lock or a privilege.
_NOT_A_STATEMENT = frozenset("ON KEY BEFORE AFTER OF OR GRANT REVOKE , .".split())
_AFTER_ASSIGNMENTS = ("WHERE", "RETURNING", "FROM", "ORDER", "LIMIT")
_ROWID = frozenset({"rowid", "oid", "_rowid_", "_rowid"})


class Write(NamedTuple):
    event: str
    schema: str
    table: str
    columns: frozenset[str] | None = None  # that an UPDATE assigns. None stands for all.


def writes_in(tokens: Tokens, dialect: Dialect) -> Iterator[Write]:
    for index, token in enumerate(tokens):
        if token.word not in _READERS or at(tokens, index - 1).word in _NOT_A_STATEMENT:
            continue
        is_function = at(tokens, index + 1).word == "(" and token.word != UPDATE
        if not is_function:
            found = _READERS[token.word](_statement_from(tokens, index), dialect)
            yield from (write for write in found if write.table)


def _statement_from(tokens: Tokens, start: int) -> Tokens:
    """Up to its semicolon, or to the parenthesis that closes around it."""
    depth = 0
    for index in range(start, len(tokens)):
        word = tokens[index].word
        depth += (word == "(") - (word == ")")
        if depth < 0 or word == ";":
            return tokens[start:index]
    return tokens[start:]


def _of_insert(tokens: Tokens, dialect: Dialect) -> Iterator[Write]:
    """Or of a MERGE, whose clauses all write to its one table."""
    head = head_of(tokens, dialect)
    yield Write(INSERT, head.schema, head.key)
    if "REPLACE" in (head.verb, *head.words):
        yield Write(DELETE, head.schema, head.key)
    for index, word in outermost(tokens):
        if word == DELETE:
            yield Write(DELETE, head.schema, head.key)
        elif word == UPDATE and at(tokens, index - 1).word in ("DO", "THEN", "KEY"):
            start = index + 2 if at(tokens, index + 1).word == "SET" else index + 1
            names = (name for _, name in _assigned(tokens[start:], dialect))
            yield Write(UPDATE, head.schema, head.key, _columns(set(names)))


def _of_update(tokens: Tokens, dialect: Dialect) -> Iterator[Write]:
    start = find(tokens, "SET")
    if start in (1, len(tokens)):  # it is a clause of an INSERT or a MERGE
        return
    head, assigned = head_of(tokens, dialect), list(_assigned(tokens[start + 1 :], dialect))
    if dialect.name != "mysql":
        yield Write(UPDATE, head.schema, head.key, _columns({name for _, name in assigned}))
        if "REPLACE" in head.words:
            yield Write(DELETE, head.schema, head.key)
        return
    joined, columns = _joined(tokens[1:start]), defaultdict[str, set[str]](set)
    if find(tokens, "PORTION") < start:  # MariaDB then cuts the rows' periods too
        yield Write(UPDATE, "", head.key)
    for qualifier, name in assigned:
        for table in joined.get(qualifier) or joined:
            columns[table].add(name)
    yield from (Write(UPDATE, "", table, _columns(names)) for table, names in columns.items())


def _of_delete(tokens: Tokens, dialect: Dialect) -> Iterator[Write]:
    head = head_of(tokens, dialect)
    if dialect.name != "mysql":
        if "FROM" in head.words:  # otherwise it is a clause of a MERGE
            yield Write(DELETE, head.schema, head.key)
        return
    named = tokens[: find(tokens, "WHERE", "ORDER", "LIMIT", "RETURNING")]
    lists_them_first = "FROM" not in head.words and head.name.word != "HISTORY"
    listed = named[1 : find(named, "FROM" if lists_them_first else "USING")]
    joined = _joined(named)
    for token in listed:
        yield from (Write(DELETE, "", table) for table in joined.get(token.key, ()))


def _of_truncate(tokens: Tokens, dialect: Dialect) -> Iterator[Write]:
    for item in split(tokens[1:]):
        head = head_of([tokens[0], *item], dialect)
        yield Write(DELETE, head.schema, head.key)


def _joined(tokens: Tokens) -> dict[str, set[str]]:
    """Each name among MySQL's table references, with the tables that it may stand for."""
    tables = {token.key: {token.key} for token in tokens if token.key}
    named, last = [token for token in tokens if token.word != "AS"], ""
    for before, token in pairwise(named):
        if token.word == "PARTITION":  # the alias follows its list
            last = before.key
        elif token.key:
            tables[token.key] |= {before.key or (last if before.word == ")" else "")} - {""}
    return tables


def _assigned(tokens: Tokens, dialect: Dialect) -> Iterator[tuple[str, str]]:
    """Each column that a list of assignments sets, after its qualifier on MySQL."""
    ends = (
        index
        for index, word in outermost(tokens)
        if word in _AFTER_ASSIGNMENTS and at(tokens, index - 1).word != "DISTINCT"
    )
    for item in split(tokens[: next(ends, len(tokens))]):
        signs = (index for index, word in outermost(item) if word.startswith(("=", ":=")))
        target = item[: next(signs, 0)]
        if dialect.name == "mysql" and target:
            yield at(target, len(target) - 3).key, target[-1].key.lower()
        elif target:  # a subscript or a field may follow each name
            names = split(inside(target)) if target[0].word == "(" else [target]
            yield from (("", name[0].key) for name in names)


def _columns(names: set[str]) -> frozenset[str] | None:
    """A rowid is some column under another name."""
    return frozenset(names) if names and names.isdisjoint(_ROWID) else None


_READERS = {
    INSERT: _of_insert,
    "REPLACE": _of_insert,
    "MERGE": _of_insert,
    UPDATE: _of_update,
    DELETE: _of_delete,
    "TRUNCATE": _of_truncate,
}
