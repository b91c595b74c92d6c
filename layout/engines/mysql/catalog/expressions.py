"""A table's expressions, in the form that the server settles on.

MySQL keeps a CHECK as it parsed it. Each ALTER writes it again as it was resolved against the
columns, so `-(1)` becomes `-1` and `'10:00'` a TIME, and a restore parses that anew. EXPLAIN
resolves an expression in the same way. Over a JSON_TABLE, it needs no privilege and takes no lock.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from layout.engines.mysql.catalog import tables
from layout.engines.mysql.catalog.meaning import value_of
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Clause, Column, Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import STRING, Tokens, at, inside, split

_RESOLVED_QUERY = 1003  # the note that follows an EXPLAIN
_STAND_IN = "_layout_columns"
_SELECTED = re.compile(rf"/\* select#1 \*/ select (.*) AS `{_STAND_IN}` from json_table", re.DOTALL)
_LITERAL = re.compile(
    r"`(?:[^`]|``)*`|(?:\b_(?P<charset>[a-z0-9]+?) ?)?"
    r"(?:(?P<text>'(?:[^'\\]|\\.|'')*')|0x(?P<hex>[0-9A-F]+))",
    re.DOTALL,
)
_FUNCTIONS = """SELECT ROUTINE_NAME FROM information_schema.ROUTINES
WHERE ROUTINE_SCHEMA = DATABASE() AND ROUTINE_TYPE = 'FUNCTION'"""
_AS_SENT = (None, "utf8", "utf8mb3", "utf8mb4", "binary")


def parse(session: MysqlSession, table: Object, like: Object | None = None) -> list[Object]:
    """As `tables.parse`, with the settled form for each meaning. If a table is given that it is to
    be compared with, that one's columns decide, so that the same text means the same in both."""
    shown = tables.parse(table, session.key)
    if session.is_mariadb or "TiDB" in session.version:  # these keep what they first wrote
        return shown
    if not (expressions := list(_expressions(MYSQL.tokens(table.sql)))):
        return shown
    columns = (*shown[0].columns, *(tables.parse(like, session.key)[0].columns if like else ()))
    by_key, sql = {column.key: column for column in columns}, table.sql
    with session.reading(), session.scope({"@@sql_notes": "1"}):
        for tokens in reversed(expressions):
            start, end = tokens[0].start, tokens[-1].end
            sql = sql[:start] + _settled(session, sql[start:end], by_key) + sql[end:]
    meant = tables.parse(table._replace(sql=sql), session.key)
    return [_with_meanings(ours, theirs) for ours, theirs in zip(shown, meant, strict=True)]


def _expressions(tokens: Tokens) -> Iterator[Tokens]:
    """Those of CHECKs, generated columns, defaults and functional indexes, in order."""
    for item in split(inside(tokens)):
        for index, token in enumerate(item):
            if token.word in ("CHECK", "ALWAYS", "DEFAULT"):
                start = index + 1 + (token.word == "ALWAYS")
                if at(item, start).word == "(":
                    yield inside(item[start:])
        if item[0].word in ("KEY", "UNIQUE"):
            parts = split(inside(item))
            yield from (inside(part) for part in parts if part[0].word == "(")


def _settled(session: MysqlSession, expression: str, columns: Mapping[str, Column]) -> str:
    """Only to be compared. The server's answer may have a ? for any character beyond ASCII, so the
    literals that have such characters follow it."""
    expression = _LITERAL.sub(lambda found: _in_unicode(session, found), expression)
    tokens = MYSQL.tokens(expression)
    used = {token.key.lower() for token in tokens if token.is_quoted_name}
    if not used or not used <= columns.keys():
        return expression
    resolved = _resolved(session, expression, [columns[key] for key in sorted(used)])
    if resolved is None:
        return expression
    exact = (token.text for token in tokens if token.kind == STRING and not token.text.isascii())
    return " ".join([resolved, *exact])


def _resolved(session: MysqlSession, expression: str, columns: list[Column]) -> str | None:
    """None if the server will not say."""
    listed = ", ".join(f"{quote(each.name)} {_type(each)} PATH '$'" for each in columns)
    source = f"JSON_TABLE('[]', '$[*]' COLUMNS ({listed})) {_STAND_IN}"
    selected = f"({expression}) AS {_STAND_IN} FROM {source}"
    if _could_run_code(session, MYSQL.tokens(selected)):
        return None
    try:
        session.run(f"EXPLAIN FORMAT=TRADITIONAL SELECT {selected}")
        notes = session.run("SHOW WARNINGS")
    except session.Error as error:
        if session.is_outage(error):
            raise
        return None
    for _, code, text in notes:
        if code == _RESOLVED_QUERY and (found := _SELECTED.match(text)):
            return found[1].replace(f"`{_STAND_IN}`.", "")
    return None


def _could_run_code(session: MysqlSession, tokens: Tokens) -> bool:
    """No table's expression can, but this text may come from a header or a file."""
    if any(token.word in (";", ".", "SELECT", "TABLE", "UNION") for token in tokens):
        return True
    called = {name.key.lower() for name, after in pairwise(tokens) if after.word == "("}
    return any(name.lower() in called for (name,) in session.run(_FUNCTIONS))


def _type(column: Column) -> str:
    collations = (clause.text for clause in column.clauses if clause.kind == "COLLATE")
    return " ".join([column.type, *collations])


def _in_unicode(session: MysqlSession, found: re.Match[str]) -> str:
    """An ALTER converts a literal to the character set of the column that it meets."""
    charset, text = found["charset"], found["text"]
    if charset in _AS_SENT:
        return found[0]
    digits = value_of(text).encode("utf-8", "surrogateescape").hex() if text else found["hex"]
    value = session.value(f"SELECT CONVERT(_{charset} X'{digits}' USING utf8mb4)")
    return found[0] if value is None else "_utf8mb4" + _quoted(value)


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _with_meanings(shown: Object, meant: Object) -> Object:
    columns = (
        ours._replace(clauses=_clauses(ours.clauses, theirs.clauses))
        for ours, theirs in zip(shown.columns, meant.columns, strict=True)
    )
    clauses = _clauses(shown.clauses, meant.clauses)
    return shown._replace(key=meant.key, columns=tuple(columns), clauses=clauses)


def _clauses(shown: tuple[Clause, ...], meant: tuple[Clause, ...]) -> tuple[Clause, ...]:
    pairs = zip(shown, meant, strict=True)
    return tuple(ours._replace(meaning=theirs.meaning) for ours, theirs in pairs)
