"""Trying a column's definition out in a temporary table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from layout.engines.mysql.session import MysqlSession
from layout.sql.tokens import Tokens, find, outermost, text_of

# sql_require_primary_key applies to temporary tables too.
ROW_KEY = "r BIGINT AUTO_INCREMENT PRIMARY KEY"
TRIAL = "_layout_trial"
_AFTER_TYPE = """NOT NULL DEFAULT AUTO_INCREMENT PRIMARY UNIQUE KEY COMMENT FIRST AFTER CHECK AS ON
CONSTRAINT REFERENCES GENERATED VISIBLE INVISIBLE COLUMN_FORMAT STORAGE WITH WITHOUT""".split()


@contextmanager
def temporary(session: MysqlSession, definition: str) -> Iterator[None]:
    session.run(f"CREATE TEMPORARY TABLE {TRIAL} {definition}")
    try:
        yield
    finally:
        session.quietly(f"DROP TEMPORARY TABLE {TRIAL}")


def is_numbered(definition: Tokens) -> bool:
    return find(definition, "AUTO_INCREMENT", "SERIAL") < len(definition)


def type_in(definition: Tokens) -> str:
    """As much of a definition as decides what becomes of a value."""
    words = " ".join(word for _, word in outermost(definition))
    kind = text_of(definition[: find(definition, *_AFTER_TYPE)])
    kind = "BIGINT UNSIGNED" if kind.upper() == "SERIAL" else kind
    index = find(definition, "COLLATE")
    if find(definition, *_AFTER_TYPE) < index < len(definition):
        kind += f" {text_of(definition[index : index + 2])}"
    if "NOT NULL" in words or "PRIMARY" in words:
        return f"{kind} NOT NULL"
    return f"{kind} NULL" if "NULL" in words.replace("DEFAULT NULL", "").split() else kind
