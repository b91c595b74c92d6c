"""A table's expressions, in the form that the server settles on.

MySQL keeps a CHECK as it parsed it. Each ALTER writes it again as it was resolved against the
columns, so `-(1)` becomes `-1` and `'10:00'` a TIME, and a restore parses that anew. EXPLAIN
resolves an expression in the same way. Over a JSON_TABLE, it needs no privilege and takes no lock.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise

from layout.engines.mysql.catalog import tables
from layout.engines.mysql.catalog.meaning import meaning, value_of
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Clause, Column, Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import STRING, Tokens, at, inside, outermost, split

_RESOLVED_QUERY = 1003  # the note that follows an EXPLAIN
_STAND_IN = "_layout_columns"
_SELECTED = re.compile(rf"/\* select#1 \*/ select (.*) AS `{_STAND_IN}` from json_table", re.DOTALL)
_LITERAL = re.compile(
    r"`(?:[^`]|``)*`|(?:\b_(?P<charset>[a-z0-9]+?) ?)?"
    r"(?:(?P<text>'(?:[^'\\]|\\.|'')*')|0x(?P<hex>[0-9A-F]+))",
    re.DOTALL,
)
_NUMBER = re.compile(r"-?\b[0-9]+\b")
_FUNCTIONS = """SELECT ROUTINE_NAME FROM information_schema.ROUTINES
WHERE ROUTINE_SCHEMA = DATABASE() AND ROUTINE_TYPE = 'FUNCTION'"""


def parse(session: MysqlSession, table: Object, like: Object) -> list[Object]:
    """As `tables.parse`, with the settled form for each meaning. The columns of `like` decide that,
    so that the same text means the same in two tables that are to be compared."""
    shown = tables.parse(table, session.key)
    if session.is_mariadb or "TiDB" in session.version:  # these keep what they first wrote
        return shown
    if not (spans := _spans(table)):
        return shown
    columns = (*shown[0].columns, *tables.parse(like, session.key)[0].columns)
    sql = table.sql
    with session.reading(), session.scope({"@@sql_notes": "1"}):
        settler = _Settler(session, columns)
        for start, end in reversed(spans):
            sql = sql[:start] + settler.settled(sql[start:end]) + sql[end:]
    meant = tables.parse(table._replace(sql=sql), session.key)
    return [_with_meanings(ours, theirs) for ours, theirs in zip(shown, meant, strict=True)]


def differ(one: Object, other: Object) -> bool:
    """Whether two tables' expressions differ, as far as can be told without the server."""
    ours, theirs = (_expressions(MYSQL.tokens(table.sql)) for table in (one, other))
    return list(map(meaning, ours)) != list(map(meaning, theirs))


def _spans(table: Object) -> list[tuple[int, int]]:
    return [(each[0].start, each[-1].end) for each in _expressions(MYSQL.tokens(table.sql))]


def _expressions(tokens: Tokens) -> Iterator[Tokens]:
    """Those of CHECKs, generated columns, defaults and functional indexes, in order."""
    for item in split(inside(tokens)):
        for index, word in outermost(item):
            if word in ("CHECK", "ALWAYS", "DEFAULT"):
                start = index + 1 + (word == "ALWAYS")
                if at(item, start).word == "(":
                    yield inside(item[start:])
        if item[0].word in ("KEY", "UNIQUE"):
            parts = split(inside(item))
            yield from (inside(part) for part in parts if part[0].word == "(")


class _Settler:
    def __init__(self, session: MysqlSession, columns: Iterable[Column]) -> None:
        self._session = session
        self._columns = {column.key: column for column in columns}
        self._functions = {name.lower() for (name,) in session.run(_FUNCTIONS)}

    def settled(self, expression: str) -> str:
        """Only to be compared. The server's answer need not be valid SQL, and so is put in quotes.
        It may have a ? for any character beyond ASCII, so the literals that have such follow it."""
        expression = _LITERAL.sub(partial(_in_unicode, self._session), expression)
        tokens = MYSQL.tokens(expression)
        used = sorted({token.key.lower() for token in tokens} & self._columns.keys())
        if not used or (resolved := self._resolved(expression, used)) is None:
            return expression
        exact = []
        for literal in (t for t in tokens if t.kind == STRING and not t.text.isascii()):
            # If another text changes no more than a number, it has been folded into that.
            other = f"{expression[: literal.start]}'{_STAND_IN}'{expression[literal.end :]}"
            if _NUMBER.sub("", self._resolved(other, used) or "") != _NUMBER.sub("", resolved):
                exact.append(literal.text)
        return " ".join([_quoted(resolved), *exact])

    def _resolved(self, expression: str, keys: list[str]) -> str | None:
        """None if the server will not say."""
        session = self._session
        listed = ", ".join(f"{quote(key)} {_type(self._columns[key])} PATH '$'" for key in keys)
        source = f"JSON_TABLE('[]', '$[*]' COLUMNS ({listed})) {_STAND_IN}"
        selected = f"({expression}) AS {_STAND_IN} FROM {source}"
        if self._could_run_code(MYSQL.tokens(selected)):
            return None
        try:
            session.run(f"EXPLAIN FORMAT=TRADITIONAL SELECT {selected}")
        except session.Error as error:
            if session.is_outage(error):
                raise
            return None
        for _, code, text in session.run("SHOW WARNINGS"):
            if code == _RESOLVED_QUERY and (found := _SELECTED.match(text)):
                return found[1].replace(f"`{_STAND_IN}`.", "").replace("_utf8mb4'", "'")
        return None

    def _could_run_code(self, tokens: Tokens) -> bool:
        """No table's expression can, but this text may come from a header or a file."""
        called = {name.key.lower() for name, after in pairwise(tokens) if after.word == "("}
        reaches_out = any(token.word in (";", ".", "SELECT", "TABLE") for token in tokens)
        return reaches_out or not called.isdisjoint(self._functions)


def _type(column: Column) -> str:
    collations = (clause.text for clause in column.clauses if clause.kind == "COLLATE")
    return " ".join([column.type, *collations])


def _in_unicode(session: MysqlSession, found: re.Match[str]) -> str:
    """A literal in utf8mb4. An ALTER converts it to that of the column it meets."""
    charset, text = found["charset"], found["text"]
    if charset in (None, "binary"):
        return found[0]
    if text and charset.startswith("utf8"):
        return f"_utf8mb4{text}"
    digits = value_of(text).encode("utf-8", "surrogateescape").hex() if text else found["hex"]
    value = session.value(f"SELECT CONVERT(_{charset} X'{digits}' USING utf8mb4)")
    return found[0] if value is None else f"_utf8mb4{_quoted(value)}"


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
