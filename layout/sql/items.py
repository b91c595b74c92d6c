"""What the items of a table's definition ask of its rows, read from their tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from layout.model.catalog import Clause, Column, Object
from layout.sql.alter import column_key, is_constraint
from layout.sql.dialects import Dialect
from layout.sql.statement import Statement
from layout.sql.tokens import CONSTANT, STRING, Tokens, at, find, inside, outermost, split, text_of

_KINDS = {"PRIMARY": "PRIMARY KEY", "FOREIGN": "FOREIGN KEY"} | {
    word: word for word in ("UNIQUE", "CHECK", "EXCLUDE")
}
# Each begins a part of a column's definition.
_PARTS = """CONSTRAINT PRIMARY UNIQUE CHECK REFERENCES NOT NULL DEFAULT COLLATE GENERATED AS
    AUTO_INCREMENT COMMENT ON CHARSET FIRST AFTER INVISIBLE""".split()
_SERIALS = "SERIAL BIGSERIAL SMALLSERIAL SERIAL2 SERIAL4 SERIAL8".split()
_MOST_ROWS = 300
_GO_ON = ("DEFAULT", "SET", "BY", "NOT", "NULLS")  # the next word is theirs


class ColumnItem(NamedTuple):
    name: str
    key: str
    type: str
    definition: str  # all but the name, and where it is placed
    is_required: bool
    is_numbered: bool  # by a counter
    default: Tokens
    formula: str
    constraints: list[Clause]


def constraints(item: Tokens, dialect: Dialect) -> list[Clause]:
    """None for an index that is not unique."""
    start = find(item, *_KINDS)
    if start == len(item):
        return []
    listed = [] if item[start].word == "CHECK" else split(inside(item))
    plain = [each for each in listed if len(each) == 1 or each[1].word in ("ASC", "DESC")]
    columns = tuple(column_key(each[0].key, dialect) for each in plain if plain == listed)
    name = item[1].key if start == 2 else ""
    return [Clause(_KINDS[item[start].word], "", text_of(item), name, columns)]


def column(item: Tokens, dialect: Dialect) -> ColumnItem:
    name, key = item[0], column_key(item[0].key, dialect)
    kind, *rest = _parts(item[1:])
    parts = {part[0].word: part for part in rest}
    words = {word for _, word in outermost(item[1:])}
    found = [
        Clause(_KINDS[part[0].word], "", f"{text_of(part)} ({name.text})", columns=(key,))
        for part in rest
        if part[0].word in ("PRIMARY", "UNIQUE")
    ]
    found += [Clause("CHECK", "", text_of(part)) for part in rest if part[0].word == "CHECK"]
    if reference := parts.get("REFERENCES"):
        text = f"FOREIGN KEY ({name.text}) {text_of(reference)}"
        found.append(Clause("FOREIGN KEY", "", text, columns=(key,)))
    is_numbered = at(kind, 0).word in _SERIALS or bool(words & {"IDENTITY", "AUTO_INCREMENT"})
    return ColumnItem(
        name.key,
        key,
        text_of(kind),
        text_of(item[1 : find(item[1:], "FIRST", "AFTER") + 1]),
        is_required=any([token.word for token in part] == ["NOT", "NULL"] for part in rest),
        is_numbered=is_numbered,
        default=parts.get("DEFAULT", ())[1:],
        formula="" if is_numbered else text_of(inside(parts.get("AS", ()))),
        constraints=found,
    )


def empty_table(creation: Statement) -> Object | None:
    """The columns and keys of a new table. None unless it is sure to be new and to have no rows."""
    tokens, dialect = creation.tokens, creation.dialect
    if not creation.words.isdisjoint({"EXISTS", "SELECT", "LIKE", "OF", "INHERITS", "PARTITION"}):
        return None
    columns, clauses = [], []
    for item in split(inside(tokens)):
        if is_constraint(item, dialect):
            clauses += constraints(item, dialect)
        else:
            found = column(item, dialect)
            columns.append(Column(found.name, found.key, found.type, found.type, found.definition))
            clauses += found.constraints
    if not columns or find(tokens, "AS") < len(tokens):
        return None
    name = creation.head.key
    return Object("table", name, name, columns=tuple(columns), clauses=tuple(clauses))


def constant_rows(insert: Statement, keys: Sequence[str]) -> list[dict[str, str]] | None:
    """Of a table with these columns: each row's plain constants, as SQL. None if it selects its
    rows, or has too many."""
    tokens, dialect = insert.tokens, insert.dialect
    start = find(tokens, "VALUES")
    listed = [column_key(each[0].key, dialect) for each in split(inside(tokens[:start]))]
    rest = tokens[start + 1 :]
    rows = [split(inside(each)) for each in split(rest[: find(rest, "ON", "RETURNING", "AS")])]
    if insert.verb != "INSERT" or not 0 < len(rows) <= _MOST_ROWS:
        return None
    return [
        {
            key: value[0].text
            for key, value in zip(listed or keys, row, strict=False)
            if len(value) == 1 and value[0].kind in (STRING, CONSTANT)
        }
        for row in rows
    ]


def _parts(definition: Tokens) -> Iterator[Tokens]:
    """Its type, and then each of its other parts."""
    starts = [
        index
        for index, word in outermost(definition)
        if word in _PARTS and at(definition, index - 1).word not in _GO_ON
    ]
    return (definition[a:b] for a, b in pairwise([0, *starts, len(definition)]))
