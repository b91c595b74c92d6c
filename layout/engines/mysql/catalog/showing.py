"""SHOW CREATE with its literals mended, and what that leaves out."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from layout.drivers.connection import Row
from layout.engines.mysql import errors
from layout.engines.mysql.catalog.meaning import value_of
from layout.engines.mysql.session import MysqlSession, quote
from layout.sql.dialects import MYSQL
from layout.sql.tokens import NAME, STRING, Token, at, unquote

_NULLABLE_BLOB = re.compile(
    r"\n  (`(?:[^`]|``)*`) (?:tiny|medium|long)?(?:text|blob)"
    r"(?: CHARACTER SET \w+)?(?: COLLATE \w+)?(?=,?\n| COMMENT | /\*)"
)


def show(session: MysqlSession, kind: str, name: str) -> list[Any]:
    (row,) = session.connection.first_rows([_showing(kind, name)])
    return list(map(_decoded, row))


def show_each(session: MysqlSession, kind: str, names: Sequence[str]) -> dict[str, list[Any]]:
    """Up to the first that fails. The caller asks for the rest one by one."""
    rows = until_failure(session, [_showing(kind, name) for name in names])
    return {name: list(map(_decoded, row)) for name, row in zip(names, rows, strict=False)}


def until_failure(session: MysqlSession, queries: Sequence[str]) -> list[Row]:
    """Each one's first row."""
    rows = []
    try:
        for row in session.connection.first_rows(queries):
            rows.append(row)
    except session.Error as error:
        if errors.is_trouble(session, error) or not session.connection.is_open:
            raise
    return rows


def _showing(kind: str, name: str) -> str:
    return f"SHOW CREATE {kind.upper()} {quote(name)}"


def _decoded(value: Any) -> Any:
    """A binary default need not be UTF-8."""
    return (
        value.decode("utf-8", "surrogateescape") if isinstance(value, bytes | bytearray) else value
    )


def mended(session: MysqlSession, table: str, sql: str) -> str:
    if "?" in sql and not session.is_mariadb:
        # MySQL keeps an expression's literals as bytes, and converts them as if they were utf8mb3.
        with session.scope({"@@character_set_results": "'binary'"}):
            sql = show(session, "table", table)[1]
    if not _has_raw_bytes(sql) and not ("?" in sql and session.is_mariadb):
        return sql
    tokens, column = MYSQL.tokens(sql), ""
    pieces: list[str] = []
    copied = 0
    for index, token in enumerate(tokens):
        before, start, text = at(tokens, index - 1), token.start, token.text
        if token.is_quoted_name and sql.endswith("\n  ", 0, start):
            column = token.key
        elif token.kind == STRING and _has_raw_bytes(text):
            if before.word == "_LATIN1":
                start, text = before.start, "_utf8mb4" + _from_latin1(text)
            else:
                text = _in_hex(value_of(text).encode("utf-8", "surrogateescape"))
                text = f" {text}" if before.kind == NAME and before.end == start else text
        elif before.word == "DEFAULT" and "?" in text and session.is_mariadb:
            text = _true_default(session, table, column, token)
        if text != token.text:
            pieces += sql[copied:start], text
            copied = token.end
    return "".join(pieces) + sql[copied:]


def _has_raw_bytes(text: str) -> bool:
    return not text.isascii() and re.search("[\udc80-\udcff]", text) is not None


def _from_latin1(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").decode("cp1252", "backslashreplace")


def _in_hex(value: bytes) -> str:
    return f"0x{value.hex().upper()}"


def _true_default(session: MysqlSession, table: str, column: str, shown: Token) -> str:
    """MariaDB shows a ? for each character beyond the Basic Multilingual Plane."""
    no_row = f"(SELECT 1) one LEFT JOIN (SELECT * FROM {quote(table)} LIMIT 0) t ON TRUE"
    unreadable = {*errors.DENIED, errors.NO_SUCH_COLUMN}
    rows = session.rows_unless(unreadable, f"SELECT DEFAULT(t.{quote(column)}) FROM {no_row}")
    value = rows[0][0] if rows else None
    if not isinstance(value, str) or max(value, default="") <= "\uffff":
        return shown.text
    return "'" + value.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n") + "'"


def blobs_without_default(session: MysqlSession, tables: Mapping[str, str]) -> dict[str, list[str]]:
    """By table, the nullable TEXT and BLOB columns that an INSERT must name after DROP DEFAULT.
    MySQL shows them like any other, and tells only when it is asked for their default."""
    if session.is_mariadb or "TiDB" in session.version:
        return {}
    blobs = {name: found for name, sql in tables.items() if (found := _NULLABLE_BLOB.findall(sql))}
    if not blobs or _refusal(session, blobs) is None:
        return {}
    return {
        table: [unquote(c) for c in columns if _refusal(session, {table: [c]}) == errors.NO_DEFAULT]
        for table, columns in blobs.items()
        if _refusal(session, {table: columns}) is not None
    }


def _refusal(session: MysqlSession, blobs: Mapping[str, Sequence[str]]) -> int | None:
    """The error in asking for these defaults. PREPARE reads no rows, and keeps no locks."""
    queries = (
        f"EXISTS (SELECT {', '.join(f'DEFAULT({c})' for c in columns)} FROM {quote(table)})"
        for table, columns in blobs.items()
    )
    try:
        session.run("PREPARE _layout_defaults FROM %s", [f"SELECT {', '.join(queries)}"])
    except session.Error as error:
        if errors.is_trouble(session, error):
            raise
        return int(session.code_of(error))
    session.run("DEALLOCATE PREPARE _layout_defaults")
    return None
