"""What an application says of a store's age itself: `version_query` and `[retired]`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from layout.engines.base import Fault, Session
from layout.model.errors import QueryError, UnfitStoreError


class Marker(NamedTuple):
    version: int
    record_format: str | None

    def agrees(self, version: int, record_format: str) -> bool:
        return self.version == version and self.record_format in (None, record_format)

    def __str__(self) -> str:
        record_format = self.record_format and f', record format "{self.record_format}"'
        return f"version {self.version}{record_format or ''}"


def read(session: Session[Any], query: str) -> Marker | None:
    """None without a row or a table. The query must be known to be one SELECT."""
    try:
        return _from_row(session.first_row(query))
    except session.Error as error:
        if session.is_outage(error):
            raise
        if session.fault_of(error) is Fault.NO_TABLE:
            return None
        raise QueryError(f"`version_query`: {session.driver.words_of(error)}") from None


def holds(session: Session[Any], name: str) -> bool:
    """Whether there is a table, a view, or a table.column of this name."""
    columns_of = session.engine.inspect.columns_of
    if columns_of(session, name) is not None:
        return True
    table, _, column = name.rpartition(".")
    return bool(table) and column.lower() in map(str.lower, columns_of(session, table) or ())


def _from_row(row: Sequence[object] | None) -> Marker | None:
    if not row or row[0] is None:
        return None
    digits = _text(row[0]).strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise UnfitStoreError("bad-header", f"version_query gives {row[0]!r:.60}, not a version")
    record_format = _text(row[1]) if len(row) > 1 and row[1] is not None else None
    return Marker(int(digits), record_format) if int(digits) else None


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
