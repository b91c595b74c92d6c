"""The application's own version marker, as `version_query` gives it."""

from collections.abc import Sequence
from typing import NamedTuple


class Marker(NamedTuple):
    version: int
    record_format: str | None

    def agrees(self, version: int, record_format: str) -> bool:
        return self.version == version and self.record_format in (None, record_format)

    def __str__(self) -> str:
        record_format = self.record_format and f', record format "{self.record_format}"'
        return f"version {self.version}{record_format or ''}"


def from_row(row: Sequence[object] | None) -> Marker | None:
    """Read the query's row, or raise a ValueError that says what is wrong with it."""
    if not row or row[0] is None:
        return None
    digits = _text(row[0]).strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise ValueError(f"version_query gives {row[0]!r:.60}, not a version")
    record_format = _text(row[1]) if len(row) > 1 and row[1] is not None else None
    return Marker(int(digits), record_format) if int(digits) else None


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
