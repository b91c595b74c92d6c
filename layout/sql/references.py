"""The tables that a view, a trigger or a foreign key uses.

Tokens say it, because sqlglot's parser gives up on triggers.
"""

from collections.abc import Iterator
from itertools import pairwise

from layout.sql.dialects import SQLITE, Dialect
from layout.sql.tokens import NOTHING, Token, Tokens, at

_BEFORE_STATEMENT = (";", "BEGIN", "ROW", "THEN", "ELSE", "DO", "LOOP", "REPEAT")
_MODIFIERS = ("OR", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED")
_BEFORE_TABLE = ("JOIN", "STRAIGHT_JOIN", ",", "(")
_AFTER_TABLES = "WHERE GROUP HAVING ORDER LIMIT SET INTO UPDATE VALUES WITH RETURNING".split()
_NOT_TABLES = ("SELECT", "VALUES", "WITH", "DUAL", "LATERAL", "SET", "END")
_TELLING = {  # no other word says anything of where a table stands
    *") ; REFERENCES IN INSERT REPLACE SELECT DELETE WINDOW USING FROM".split(),
    *_BEFORE_TABLE,
    *_AFTER_TABLES,
}
# Outside a query, a FROM belongs to something like TRIM(a FROM b).
_OUTSIDE, _IN_QUERY, _AMONG_TABLES = range(3)


def tables_used(sql: str, dialect: Dialect, own_schema: str) -> list[Token]:
    """Without those that the statement defines for itself, and those of other schemas."""
    tokens = dialect.tokens(sql)
    found, local = [], {token.key for token in _defined(tokens)}
    for index, may_be_call in _places(tokens, dialect):
        is_qualified = at(tokens, index + 1).word == "."
        if is_qualified and tokens[index].key != own_schema:
            continue
        start = index + 2 if is_qualified else index
        name, after = at(tokens, start), at(tokens, start + 1)
        is_call = may_be_call and after.word == "("
        if name.can_name and not (is_call or name.word in _NOT_TABLES or name.key in local):
            found.append(name)
    return found


def _places(tokens: Tokens, dialect: Dialect) -> Iterator[tuple[int, bool]]:
    """Where a table's name may stand, and whether a table-valued function's may as well."""
    states = [_OUTSIDE]  # one for each depth of parentheses
    expected = -1  # where the next table of a list stands
    for index, (before, word) in enumerate(pairwise(["", *(token.word for token in tokens)])):
        if word not in _TELLING:
            continue
        if before == "." or (before, word) in (("DISTINCT", "FROM"), ("FOR", "JOIN")):
            continue
        if word == "(":
            states.append(_AMONG_TABLES if index == expected else _OUTSIDE)
        elif word == ")":
            states = states[:-1] or [_OUTSIDE]
        elif word == "REFERENCES" or (word == "IN" and dialect is SQLITE):
            yield index + 1, word == "IN"
        elif word in ("INSERT", "REPLACE", "UPDATE") and _begins_statement(tokens, index):
            states[-1] = _AMONG_TABLES if word == "UPDATE" else _OUTSIDE
            yield _target(tokens, index + 1), False
        elif word in ("SELECT", "DELETE", ";"):
            states[-1] = _OUTSIDE if word == ";" else _IN_QUERY
        elif states[-1] == _AMONG_TABLES and _ends_tables(tokens, index):
            states[-1] = _IN_QUERY
        goes_on = word in _BEFORE_TABLE or (word == "USING" and _lists_tables(tokens, index))
        if (word, states[-1]) == ("FROM", _IN_QUERY) or (goes_on and states[-1] == _AMONG_TABLES):
            states[-1], expected = _AMONG_TABLES, index + 1
            yield expected, True


def _begins_statement(tokens: Tokens, index: int) -> bool:
    """These words also name a trigger's event, a key's action, an upsert and two functions."""
    follows = at(tokens, index - 1).word in _BEFORE_STATEMENT
    return (follows or at(tokens, index - 2).word == "FOLLOWS") and at(
        tokens, index + 1
    ).word != "("


def _target(tokens: Tokens, index: int) -> int:
    while (word := at(tokens, index).word) in _MODIFIERS:
        index += 1 + (word == "OR")
    return index + (word == "INTO")


def _ends_tables(tokens: Tokens, index: int) -> bool:
    word = tokens[index].word
    return word in _AFTER_TABLES or (word == "WINDOW" and at(tokens, index + 2).word == "AS")


def _lists_tables(tokens: Tokens, index: int) -> bool:
    """In MySQL's `DELETE FROM a USING t AS a`, the tables come after USING."""
    return tokens[index].word == "USING" and at(tokens, index + 1).word != "("


def _defined(tokens: Tokens) -> Iterator[Token]:
    """The names of common table expressions, of temporary tables and of a DELETE's aliases."""
    opened, deleted = [], None
    for index, (token, after) in enumerate(pairwise([*tokens, NOTHING])):
        named = index  # what an AS after this token would define
        if token.word == "(":
            opened.append(index)
        elif token.word == ")" and opened:
            named = opened.pop() - 1
        elif token.word == "TEMPORARY":
            yield at(tokens, index + (5 if at(tokens, index + 2).word == "IF" else 2))
        elif token.word in ("DELETE", "WHERE", ";"):
            deleted = index if token.word == "DELETE" else None
        elif deleted is not None and not opened and _lists_tables(tokens, index):
            yield from tokens[deleted:index]
        if after.word == "AS":
            is_listed = at(tokens, named - 1).word in ("WITH", "RECURSIVE", ",")
            if is_listed and at(tokens, index + 2).word in ("(", "NOT", "MATERIALIZED"):
                yield tokens[named]
