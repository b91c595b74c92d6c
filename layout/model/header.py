"""The header: one row for each layout in a store. FORMATS.md is its contract."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

try:  # the same function as hashlib's, without the milliseconds that loading OpenSSL takes
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

TABLE = "_layout_header"
FORMAT = 1

READY = "ready"
INITIALISING = "initialising"
UPGRADING = "upgrading"


class Header(NamedTuple):
    """A store's own account of one layout. The fields are the table's columns, in order."""

    name: str
    layout_version: int
    record_format: str
    header_format: int
    state: str
    owns: tuple[str, ...] | None
    compatible_from: int | None
    details: dict[str, Any]


def names_in(header: Header | None, key: str) -> list[str]:
    """A list of texts among the details. Anything else there counts as an empty one."""
    found = header.details.get(key, []) if header else []
    return found if _is_names(found) else []


class NewerHeaderError(ValueError):
    """A later release wrote the row, so its other columns cannot be judged."""


def to_row(header: Header) -> tuple[object, ...]:
    owns = None if header.owns is None else json.dumps(header.owns)
    encoded = {"owns": owns, "details": json.dumps(header.details, sort_keys=True)}
    return tuple((header._asdict() | encoded).values())


def from_row(row: Sequence[Any]) -> Header:
    """Read a row, or raise a ValueError that says what is wrong with it."""
    name, version, record_format, header_format, state, owns, compatible_from, details = row
    if not _is_version(header_format):
        raise _wrong("header_format", header_format)
    if header_format > FORMAT:
        raise NewerHeaderError(f"its header has format {header_format}")
    if not isinstance(name, str):
        raise _wrong("name", name)
    if not _is_version(version):
        raise _wrong("layout_version", version)
    if not isinstance(record_format, str):
        raise _wrong("record_format", record_format)
    if not isinstance(state, str):
        raise _wrong("state", state)
    if compatible_from is not None and not _is_version(compatible_from):
        raise _wrong("compatible_from", compatible_from)
    if owns is not None:
        if not _is_names(patterns := _decode(owns, "owns")):
            raise _wrong("owns", owns)
        owns = tuple(patterns)
    known = _decode(details, "details")
    if not (isinstance(known, dict) and _is_names(known.get("declared", []))):
        raise _wrong("details", details)
    if state == READY and _is_version(known.get("reached")):
        # Release 1.0.0 stores an unfinished upgrade that admits older builds as its target.
        known["target"], version, state = version, known.pop("reached"), UPGRADING
    return Header(name, version, record_format, header_format, state, owns, compatible_from, known)


def _is_version(value: object) -> bool:
    return type(value) is int and value >= 1


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _decode(value: Any, column: str) -> Any:
    if not isinstance(value, str):
        raise _wrong(column, value)
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise ValueError(f"the header's {column} is not JSON") from None


def _wrong(column: str, value: object) -> ValueError:
    return ValueError(f"the header's {column} is {value!r:.60}")


def digest(parts: Iterable[bytes]) -> str:
    """The digest that headers store."""
    state = blake2b(digest_size=32)
    for part in parts:
        state.update(b"%d:" % len(part))
        state.update(part)
    return state.hexdigest()
