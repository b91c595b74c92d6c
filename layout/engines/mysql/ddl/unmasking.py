"""What a table's rendering hides, asked of the server, for a dump, which has no statements."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from layout.engines.mysql.catalog import tables
from layout.engines.mysql.ddl.widening import collation, family
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Column, Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import STRING, Token, at, find, inside

_PROBE = "_layout_members"
_MASKED = "a ? may stand for a 4-byte character"
_WIDE = ("utf8mb4", "utf16", "utf32", "gb18030")


def unmasked(session: MysqlSession, table: Object) -> tuple[Object, list[str]]:
    """The table as it really is, and in words what could not be found out."""
    if "?" not in table.sql and "` float" not in table.sql:
        return table, []
    lines, unknown = table.sql.split("\n"), []
    for number, column in enumerate(tables.parse(table, session.key)[0].columns, 1):
        try:
            lines[number] = _line(session, table, column, lines[number])
        except session.Error as error:
            if not session.connection.is_open:
                raise
            doubt = "its default may have more digits" if _is_float(column) else _MASKED
            words = session.driver.words_of(error)
            unknown.append(f"column {table.name}.{column.name}: {doubt} ({words})")
    return table._replace(sql="\n".join(lines)), unknown


def _is_float(column: Column) -> bool:
    return family(column.type) == "float" and "(" not in column.type


def _line(session: MysqlSession, table: Object, column: Column, line: str) -> str:
    tokens = MYSQL.tokens(line)
    default = at(tokens, find(tokens, "DEFAULT") + 1)
    if _is_float(column) and default.value.lstrip("-")[:1].isdigit():
        exact = _single(_default(session, table, column))
        is_shown = float(exact) == float(default.value)
        return line if is_shown else _with(line, default, exact)
    is_list = family(column.type) in ("enum", "set")
    if is_list and "?" in column.type and collation(column).startswith(_WIDE):
        shown = [token for token in inside(tokens) if token.kind == STRING]
        found = _members(session, table, column, len(shown))
        for token, member in reversed(list(zip(shown, found, strict=True))):
            line = _with(line, token, session.connection.literal(member))
    return line


def _with(line: str, token: Token, text: str) -> str:
    return line[: token.start] + text + line[token.end :]


def _default(session: MysqlSession, table: Object, column: Column) -> float:
    """An aggregate has a row even if the table has none."""
    query = f"SELECT DEFAULT({quote(column.name)}) + 0e0, count(*) FROM {quote(table.name)}"
    (value, _), *_ = session.run(f"{query} WHERE FALSE")
    if value is None:
        with _probe(session, table, column):
            session.run(f"INSERT INTO {_PROBE} () VALUES ()")
            value = session.value(f"SELECT v + 0e0 FROM {_PROBE}")
    return float(value)


def _single(value: float) -> str:
    """The fewest digits that give this FLOAT."""
    for digits in range(1, 9):
        with suppress(OverflowError):
            if struct.pack("f", float(text := f"{value:.{digits}g}")) == struct.pack("f", value):
                return text
    return f"{value:.9g}"


def _members(session: MysqlSession, table: Object, column: Column, count: int) -> list[str]:
    is_set = family(column.type) == "set"
    places = ", ".join(f"({1 << n if is_set else n + 1})" for n in range(count))
    with _probe(session, table, column):
        session.run(f"INSERT INTO {_PROBE} (v) VALUES {places}")
        return [member for (member,) in session.run(f"SELECT v FROM {_PROBE} ORDER BY r")]


@contextmanager
def _probe(session: MysqlSession, table: Object, column: Column) -> Iterator[None]:
    """A temporary table with a copy of the column, which no other session sees."""
    selected = f"SELECT {quote(column.name)} AS v FROM {quote(table.name)} LIMIT 0"
    session.run(f"CREATE TEMPORARY TABLE {_PROBE} (r SERIAL PRIMARY KEY) {selected}")
    try:
        yield
    finally:
        session.quietly(f"DROP TEMPORARY TABLE {_PROBE}")
