"""An ALTER TABLE as typed actions. sqlglot's parser gives up on many, so this reads the tokens.

Each name is a token's key, and each action keeps its own `tokens`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from layout.model.text import fold
from layout.sql.dialects import Dialect
from layout.sql.head import Head
from layout.sql.tokens import Token, Tokens, at, find, inside, split

MYSQL_INDEXES = frozenset({"KEY", "INDEX", "FULLTEXT", "SPATIAL"})
_CONSTRAINTS = frozenset({"CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "LIKE"})
# MySQL reserves none of these, so only the next word tells them from a column's name.
_NO_COLUMNS = {("SYSTEM", "VERSIONING"), ("PERIOD", "FOR"), ("PERIOD", "IF"), ("VECTOR", "INDEX")}
_OF_PARTITIONS = frozenset(
    "DROP TRUNCATE EXCHANGE REORGANIZE CONVERT DISCARD ATTACH DETACH".split()
)


class AddColumn(NamedTuple):
    tokens: Tokens
    name: str
    item: Tokens  # as it would stand in a CREATE TABLE


class DropColumn(NamedTuple):
    tokens: Tokens
    name: str


class RenameColumn(NamedTuple):
    tokens: Tokens
    name: str
    new_name: str


class RedefineColumn(NamedTuple):
    """MySQL's MODIFY and CHANGE."""

    tokens: Tokens
    name: str
    new_name: str
    item: Tokens


class AlterColumn(NamedTuple):
    tokens: Tokens
    name: str
    change: Tokens

    @property
    def sets_type(self) -> bool:
        return at(self.change, 0).word == "TYPE" or at(self.change, 1).word == "DATA"


class AddConstraint(NamedTuple):
    """On MySQL, an index is one too."""

    tokens: Tokens
    item: Tokens


class DropConstraint(NamedTuple):
    tokens: Tokens
    name: str  # "primary" for a primary key that goes by no name


class RenameConstraint(NamedTuple):
    tokens: Tokens
    name: str
    new_name: str


class RenameTable(NamedTuple):
    tokens: Tokens
    new_name: str


class MoveTable(NamedTuple):
    tokens: Tokens
    schema: str


class Partitions(NamedTuple):
    """Something that is done to partitions which exist."""

    tokens: Tokens
    verb: str
    names: tuple[str, ...]  # none, for ALL
    schema: str  # on PostgreSQL, that of the one partition
    table: str  # the one that they are exchanged with, or converted to


class Other(NamedTuple):
    """The table's options, and whatever else concerns no one column, key or partition."""

    tokens: Tokens


Action = (
    AddColumn
    | DropColumn
    | RenameColumn
    | RedefineColumn
    | AlterColumn
    | AddConstraint
    | DropConstraint
    | RenameConstraint
    | RenameTable
    | MoveTable
    | Partitions
    | Other
)


def actions_of(tokens: Tokens, head: Head, dialect: Dialect) -> list[Action]:
    """None, for any other statement."""
    if (head.verb, head.kind) != ("ALTER", "table"):
        return []
    rest = [token for token in tokens if token.start > head.name.start]
    rest = rest[{"NOWAIT": 1, "WAIT": 2, "*": 1}.get(at(rest, 0).word, 0) :]
    actions: list[Action] = []
    for clause in split(rest):
        if _is_about_partitions(clause, dialect):  # its commas part names, and nothing follows it
            return [*actions, _partitions([t for t in rest if t.start >= clause[0].start])]
        actions += _actions(clause, dialect)
    return actions


def column_changes(actions: Iterable[Action]) -> tuple[dict[str, str], list[str]]:
    """The new name of each renamed column, and the dropped ones. All are folded."""
    renamed, dropped = {}, []
    for action in actions:
        if isinstance(action, DropColumn):
            dropped.append(fold(action.name))
        elif isinstance(action, RenameColumn | RedefineColumn) and action.name != action.new_name:
            renamed[fold(action.name)] = fold(action.new_name)
    return renamed, dropped


def column_key(name: str, dialect: Dialect) -> str:
    return fold(name) if dialect.name == "mysql" else name


def is_constraint(item: Tokens, dialect: Dialect) -> bool:
    """Whether an item of a table's definition is no column."""
    word = at(item, 0).word
    if dialect.name == "mysql":
        return word in _CONSTRAINTS or word in MYSQL_INDEXES
    return word in _CONSTRAINTS or (word == "EXCLUDE" and at(item, 1).word in ("(", "USING"))


def _actions(clause: Tokens, dialect: Dialect) -> Iterator[Action]:
    verb, says_column = clause[0].word, at(clause, 1).word == "COLUMN"
    rest = _without_condition(clause[2:] if says_column else clause[1:])
    name, is_column = _name(at(rest, 0)), says_column or not is_constraint(rest, dialect)
    if not rest or (not says_column and _is_about_table(rest, dialect)):
        yield Other(clause)
    elif verb == "ADD":
        for item in split(inside(rest)) if rest[0].word == "(" else [rest]:
            if is_constraint(item, dialect):
                yield AddConstraint(clause, item)
            else:
                yield AddColumn(clause, _name(item[0]), item)
    elif verb == "DROP":
        yield DropColumn(clause, name) if is_column else _dropped_constraint(clause, rest)
    elif verb == "RENAME" and is_column and at(rest, 1).word == "TO":
        yield RenameColumn(clause, name, _name(at(rest, 2)))
    elif verb == "RENAME" and is_column:
        yield RenameTable(clause, _name(rest[-1]))
    elif verb == "RENAME":
        yield RenameConstraint(clause, _name(at(rest, len(rest) - 3)), _name(rest[-1]))
    elif verb == "SET" and rest[0].word == "SCHEMA":
        yield MoveTable(clause, _name(rest[-1]))
    elif verb == "MODIFY":
        yield RedefineColumn(clause, name, name, rest)
    elif verb == "CHANGE" and len(rest) > 2:
        yield RedefineColumn(clause, name, _name(rest[1]), rest[1:])
    elif verb == "ALTER" and is_column:
        yield AlterColumn(clause, name, rest[1:])
    else:
        yield Other(clause)


def _name(token: Token) -> str:
    return token.key or token.value


def _without_condition(tokens: Tokens) -> Tokens:
    if at(tokens, 0).word != "IF":
        return tokens
    return tokens[{"EXISTS": 2, "NOT": 3}.get(at(tokens, 1).word, 0) :]


def _is_about_table(rest: Tokens, dialect: Dialect) -> bool:
    words = rest[0].word, at(rest, 1).word
    return dialect.name == "mysql" and (words[0] == "PARTITION" or words in _NO_COLUMNS)


def _dropped_constraint(clause: Tokens, rest: Tokens) -> DropConstraint:
    if rest[0].word == "PRIMARY":
        return DropConstraint(clause, "primary")
    named = _without_condition(rest[2:] if rest[0].word == "FOREIGN" else rest[1:])
    return DropConstraint(clause, at(named, 0).key)


def _is_about_partitions(clause: Tokens, dialect: Dialect) -> bool:
    if at(clause, 1).word != "PARTITION" or clause[0].word not in _OF_PARTITIONS:
        return False
    return dialect.name == "mysql" or clause[0].word in ("ATTACH", "DETACH")


def _partitions(tokens: Tokens) -> Partitions:
    rest = _without_condition(tokens[2:])
    schema = ""
    if at(rest, 1).word == ".":
        schema, rest = rest[0].key, rest[2:]
    names = tuple(_name(each[0]) for each in split(rest) if each[0].word != "ALL")
    index = find(rest, "TABLE") + 1
    if at(rest, index + 1).word == ".":
        index += 2
    return Partitions(tokens, tokens[0].word, names, schema, at(rest, index).key)
