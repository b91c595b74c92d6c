"""What a table's rendering hides, asked of the server, for a dump, which has no statements."""

from __future__ import annotations

import re
import struct
from contextlib import suppress

from layout.engines.mysql import errors
from layout.engines.mysql.catalog import tables
from layout.engines.mysql.ddl.widening import collation, family
from layout.engines.mysql.ddl.written import may_mask
from layout.engines.mysql.session import MysqlSession, quote
from layout.model.catalog import Column, Object
from layout.sql.dialects import MYSQL
from layout.sql.tokens import STRING, Token, at, find, inside

_PROBE = "_layout_members"
_MASKED = "a ? may stand for a 4-byte character"
_ROUNDED = "its default may have more digits"
_WIDE = ("utf8mb4", "utf16", "utf32", "gb18030")


def unmasked(session: MysqlSession, table: Object) -> tuple[Object, list[str]]:
    """The table as it really is, and in words what could not be found out."""
    if not may_mask(table):
        return table, []
    lines, unknown = table.sql.split("\n"), []
    for number, column in enumerate(tables.parse(table, session.key)[0].columns, 1):
        line = lines[number]
        try:
            mended = _with_default(session, table, column, line)
            mended = mended and _with_members(session, table, column, mended)
        except session.Error as error:
            if not session.connection.is_open or session.code_of(error) == errors.LOCK_TIMEOUT:
                raise
            mended = None  # this user, or this server, allows no more than the rendering
        lines[number] = mended or line
        if mended is None:
            doubt = _ROUNDED if family(column.type) == "float" else _MASKED
            unknown.append(f"column {table.name}.{column.name}: {doubt}")
    return table._replace(sql="\n".join(lines)), unknown


def _with_default(session: MysqlSession, table: Object, column: Column, line: str) -> str | None:
    """MySQL tells the default of a NOT NULL column only beside a row."""
    tokens = MYSQL.tokens(line)
    shown = at(tokens, find(tokens, "DEFAULT") + 1)
    is_float = family(column.type) == "float" and "(" not in column.type
    if not (is_float and re.fullmatch("-?[0-9.]*[1-9][-0-9.e]*", shown.value)):
        return line
    name, default = quote(table.name), f"SELECT DEFAULT(t.{quote(column.name)}) + 0e0"
    rows = session.run(f"{default} FROM {name} t LIMIT 1") or session.run(
        f"{default} FROM (SELECT 1) one LEFT JOIN (SELECT * FROM {name} LIMIT 0) t ON TRUE"
    )
    if (value := rows[0][0]) is None:
        return None
    exact = _single(value)
    return line if float(exact) == float(shown.value) else _with(line, shown, exact)


def _with_members(session: MysqlSession, table: Object, column: Column, line: str) -> str:
    is_list = family(column.type) in ("enum", "set")
    if is_list and "?" in column.type and collation(column).startswith(_WIDE):
        shown = [token for token in inside(MYSQL.tokens(line)) if token.kind == STRING]
        found = _members(session, table, column, len(shown))
        for token, member in reversed(list(zip(shown, found, strict=True))):
            line = _with(line, token, session.connection.literal(member))
    return line


def _with(line: str, token: Token, text: str) -> str:
    return line[: token.start] + text + line[token.end :]


def _single(value: float) -> str:
    """The fewest digits that give this FLOAT."""
    for digits in range(1, 9):
        with suppress(OverflowError):
            if struct.pack("f", float(text := f"{value:.{digits}g}")) == struct.pack("f", value):
                return text
    return f"{value:.9g}"


def _members(session: MysqlSession, table: Object, column: Column, count: int) -> list[str]:
    """By their positions, in a temporary table with a copy of the column."""
    is_set = family(column.type) == "set"
    places = ", ".join(f"({1 << n if is_set else n + 1})" for n in range(count))
    selected = f"SELECT {quote(column.name)} AS v FROM {quote(table.name)} LIMIT 0"
    session.run(f"CREATE TEMPORARY TABLE {_PROBE} (r SERIAL PRIMARY KEY) {selected}")
    try:
        session.run(f"INSERT INTO {_PROBE} (v) VALUES {places}")
        return [member for (member,) in session.run(f"SELECT v FROM {_PROBE} ORDER BY r")]
    finally:
        session.quietly(f"DROP TEMPORARY TABLE {_PROBE}")
