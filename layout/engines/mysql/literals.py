"""Mending the literals that SHOW CREATE TABLE garbles, so that different ones stay different."""

from layout.engines.mysql import failures, lexical
from layout.engines.mysql.lexical import Token, at, quote
from layout.engines.mysql.session import Session
from layout.engines.mysql.showing import show


def mended(session: Session, table: str, sql: str) -> str:
    if "?" in sql and "MariaDB" not in session.version:
        # MySQL keeps an expression's literals as bytes, and converts them as if they were utf8mb3.
        with session.scope({"@@character_set_results": "'binary'"}):
            sql = show(session, "table", table)[1]
    if sql.isascii() and "?" not in sql:
        return sql
    tokens, column = lexical.code(sql), ""
    pieces: list[str] = []
    copied = 0
    for index, token in enumerate(tokens):
        before, start, text = at(tokens, index - 1), token.start, token.text
        if token.kind == "name" and sql.endswith("\n  ", 0, start):
            column = token.name
        elif token.kind == "string" and _has_raw_bytes(text):
            if before.word == "_LATIN1":
                start, text = before.start, "_utf8mb4" + _from_latin1(text)
            else:
                text = _in_hex(lexical.value_of(text).encode("utf-8", "surrogateescape"))
        elif before.word == "DEFAULT" and "?" in text and "MariaDB" in session.version:
            text = _true_default(session, table, column, token)
        if text != token.text:
            pieces += sql[copied:start], text
            copied = token.end
    return "".join(pieces) + sql[copied:]


def _has_raw_bytes(text: str) -> bool:
    return any("\udc80" <= character <= "\udcff" for character in text)


def _from_latin1(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").decode("cp1252", "backslashreplace")


def _in_hex(value: bytes) -> str:
    return f"0x{value.hex().upper()}"


def _true_default(session: Session, table: str, column: str, shown: Token) -> str:
    """MariaDB shows a ? for each character beyond the Basic Multilingual Plane."""
    no_row = f"(SELECT 1) one LEFT JOIN (SELECT * FROM {quote(table)} LIMIT 0) t ON TRUE"
    unreadable = {*failures.DENIED, failures.NO_SUCH_COLUMN}
    rows = session.rows_unless(unreadable, f"SELECT DEFAULT(t.{quote(column)}) FROM {no_row}")
    value = rows[0][0] if rows else None
    if not isinstance(value, str) or max(value, default="") <= "\uffff":
        return shown.text
    return "'" + value.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n") + "'"
