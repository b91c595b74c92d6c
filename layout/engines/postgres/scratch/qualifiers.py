"""Where `a.b` is a table's column, and not a schema's table, type or function.

sqlglot's parser reads neither bodies nor policies, so the tokens before the name say it. A place
that is not known to hold a value is not reported.
"""

from __future__ import annotations

from collections.abc import Iterator

from layout.sql.dialects import POSTGRES
from layout.sql.tokens import STRING, SYNTAX, Token, Tokens, at

_VALUES, _TABLES, _JOINED = "values", "tables", "joined"  # what a comma separates
_CLAUSES = {
    **dict.fromkeys("SELECT PERFORM RETURNING VALUES RAISE".split(), _VALUES),
    **dict.fromkeys("FROM UPDATE INTO".split(), _TABLES),
    **dict.fromkeys("; LOOP TABLE TRUNCATE LOCK CREATE ALTER DROP".split(), ""),
    "JOIN": _JOINED,
}
_BEFORE_A_VALUE = frozenset(
    """SELECT PERFORM RETURNING RETURN WHERE HAVING AND OR NOT CASE WHEN THEN ELSE BY BETWEEN
    DISTINCT ZONE ILIKE COLUMN""".split()
)
_BEFORE_A_VALUE_IN_A_LIST = frozenset(", ( [ ) ALL LIKE IN FROM FOR VARIADIC".split())
_BEFORE_A_LIST = ("IN", "CHECK", "USING", "ARRAY")
_BEFORE_A_TABLE = ("FROM", "JOIN", "ONLY", "USING", "LATERAL", ",", "(")
_TAKE_FROM = ("EXTRACT", "SUBSTRING", "TRIM", "OVERLAY")
_NOT_OPERATORS = ("::", ".", ",", ";", "(", ")", "[", "]")


def column_qualifiers(sql: str, offset: int = 0) -> Iterator[int]:
    """Where each begins in the text, in bodies too."""
    tokens = POSTGRES.tokens(sql)
    levels = [("", "")]  # for each open bracket, the word before it and what it is listing now
    in_value = False  # whether the name that is being read began where a value does
    for index, token in enumerate(tokens):
        (opener, clause), before = levels[-1], at(tokens, index - 1).word
        follows_value, word = in_value, token.word
        if "." not in (before, word):
            in_value = _begins_value(tokens, index, clause)
        if word == "OPERATOR" and before in ("CREATE", "ALTER", "DROP", "ON"):
            return  # what follows looks like an expression, but names types and functions
        if token.kind == STRING and "." in token.text and not offset:
            yield from column_qualifiers(_content(token), token.start + 1)
        elif word in ("(", "["):
            is_list = in_value or follows_value or clause or before in _BEFORE_A_LIST
            if clause in (_TABLES, _JOINED) and before in _BEFORE_A_TABLE and not in_value:
                levels.append((before, _TABLES))
            else:
                levels.append((before, _VALUES if is_list else ""))
        elif word in (")", "]"):
            levels = levels[:-1] or levels
        elif word == "BY" and before in ("GROUP", "ORDER", "PARTITION"):
            levels[-1] = opener, _VALUES
        elif word == "ON" and clause == _VALUES and before != "DISTINCT":  # GRANT SELECT ON
            levels[-1] = opener, ""
        elif word in _CLAUSES and before != "." and (before, word) != ("FOR", "UPDATE"):
            if word != "FROM" or not (before == "DISTINCT" or opener in _TAKE_FROM):
                levels[-1] = opener, _CLAUSES[word]
        elif before != "." and at(tokens, index + 1).word == ".":
            after = at(tokens, index + 3)
            is_column = in_value or (after.word, at(tokens, index + 4).word) == ("%", "TYPE")
            if is_column and after.word not in (".", "(") and after.kind != STRING:
                yield offset + token.start


def _begins_value(tokens: Tokens, index: int, clause: str) -> bool:
    before, earlier = at(tokens, index - 1), at(tokens, index - 2).word
    if before.kind == SYNTAX and before.word not in _NOT_OPERATORS:
        # The options of CREATE TYPE and CREATE AGGREGATE name types and functions.
        is_option = not clause and at(tokens, index - 3).word in ("(", ",")
        return not (before.word == "=" and is_option)
    return (
        before.word in _BEFORE_A_VALUE
        or (clause == _VALUES and before.word in _BEFORE_A_VALUE_IN_A_LIST)
        or (clause == _JOINED and before.word == "ON")
        or (earlier, before.word) == ("DISTINCT", "FROM")
        or (before.word == "LIKE" and earlier not in ("(", ","))
    )


def _content(string: Token) -> str:
    """From its second character on, with its quotes blanked so that all else keeps its place."""
    text = string.text
    if text[0] == "$":
        tag = text.index("$", 1) + 1
        return " " * (tag - 1) + text[tag:-tag]
    prefix, _, rest = text[:-1].partition("'")
    return " " * len(prefix) + rest.replace("''", "' ")
