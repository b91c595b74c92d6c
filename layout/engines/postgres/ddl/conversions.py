"""How a value of one type becomes one of another with its meaning, and how it goes back."""

from __future__ import annotations

import re
from typing import NamedTuple

from layout.engines.ddl import TO_WRITE
from layout.sql.tokens import Tokens, text_of

ZONE = "'UTC'"

_TYPE = re.compile(r"([^(]*?)(?:\((\d+)(?:,(-?\d+))?\)(.*))?")
_LADDERS = (
    ("smallint", "integer", "bigint", "numeric"),
    ("real", "double precision"),
    ("character varying", "text"),
)
_ALIASES = {
    **dict.fromkeys(("int", "int4"), "integer"),
    "int8": "bigint",
    "decimal": "numeric",
    "varchar": "character varying",
    "timestamp": "timestamp without time zone",
}
_FLOATS = {"real", "double precision"}
_NUMBERS = {"smallint", "integer", "bigint", "numeric", *_FLOATS}
_TEXTS = {"text", "character varying", "character"}
_JSON = {"json", "jsonb"}
_DATE, _LOCAL, _INSTANT = "date", "timestamp without time zone", "timestamp with time zone"
# The server converts within each of these by itself, and refuses a value that does not fit.
_FAMILIES = (_NUMBERS, _JSON, {_DATE, _LOCAL})
# What these look like as text depends on the session, or says nothing of what they mean.
_WITHOUT_TEXT = {_INSTANT, "time with time zone", "bytea", "money", "bit", "bit varying"}
_DECIMAL = r"'^-?[0-9]{1,30}([.][0-9]{1,30})?(e[-+][0-9]{1,2})?$'"


def parts(type: str) -> tuple[str, float, int]:
    """Its name, its length or precision, and its scale."""
    found = _TYPE.fullmatch(type)
    if found is None or not found[2]:
        return type, float("inf"), 0
    return found[1] + found[4], int(found[2]), int(found[3] or 0)


def is_widening(old: str, new: str) -> bool:
    """Whether every value stays as it is."""
    (before, length, scale), (after, room, new_scale) = parts(old), parts(new)
    if before == after:
        is_padded = before in ("character", "bit") and length != room
        is_free = room == float("inf") and not is_padded
        return is_free or (
            not is_padded and new_scale >= scale and room - new_scale >= length - scale
        )
    if {before, after} == {"text", "character varying"}:
        return room == float("inf")
    ladders = (each for each in _LADDERS if before in each)
    return room == float("inf") and any(after in each[each.index(before) :] for each in ladders)


def type_in(tokens: Tokens) -> str:
    written = re.sub(r"\s*([(,)])\s*", r"\1", text_of(tokens).lower()) if tokens else ""
    name, parenthesis, size = written.partition("(")
    return _ALIASES.get(name, name) + parenthesis + size


def only_widens(old: str, new: str) -> bool:
    return is_widening(old, new) or (old, new) == ("date", "timestamp without time zone")


def is_rewritten(old: str, new: str) -> bool:
    (before, _, scale), (after, room, new_scale) = parts(old), parts(new)
    is_alike = before == after or {before, after} == {"text", "character varying"}
    keeps_scale = scale == new_scale or room == float("inf")
    return old != new and not (is_alike and keeps_scale and is_widening(old, new))


def using(column: str, old: str, new: str, *, is_remade: bool) -> str:
    """What follows USING, if anything must. Neither type is a domain. The result is assigned to the
    column, which refuses a value that a cast would cut short."""
    before, after = (parts(each)[0].removesuffix("[]") for each in (old, new))
    was_array, is_array = old.endswith("]"), new.endswith("]")
    is_alike = before == after or any({before, after} <= family for family in _FAMILIES)
    if was_array != is_array:  # a text or a document may hold a list already, in any notation
        is_element = is_array and is_alike and not is_remade and before not in _TEXTS | _JSON
        return (
            f"CASE WHEN {column} IS NOT NULL THEN ARRAY[{column}] END" if is_element else TO_WRITE
        )
    if is_alike and not is_remade:
        return ""
    if not is_array and (known := _between(column, before, after)):
        return known
    if {before, after} & _WITHOUT_TEXT and not {before, after} <= {"bit", "bit varying"}:
        return TO_WRITE
    if after in _TEXTS:
        return ""
    return f"{column if before in _TEXTS else f'{column}::text'}::{parts(new)[0]}"


def _between(column: str, before: str, after: str) -> str:
    if before == "boolean" and after in _NUMBERS:
        return f"{column}::integer"
    if before in _NUMBERS and after == "boolean":
        return f"{column} <> 0"
    if (before, after) == (_DATE, _INSTANT):
        return f"{column}::timestamp AT TIME ZONE {ZONE}"
    if (before, after) in ((_LOCAL, _INSTANT), (_INSTANT, _LOCAL), (_INSTANT, _DATE)):
        return f"{column} AT TIME ZONE {ZONE}"
    return ""


class WayBack(NamedTuple):
    value: str  # of the old type
    condition: str = "true"  # without which it would hide a change, or fail


def way_back(value: str, old: str, new: str, zone: str) -> WayBack | None:
    """For the types whose texts differ although they hold the same."""
    if new == _INSTANT and old in (_DATE, _LOCAL):
        value, new = f"({value} AT TIME ZONE {zone})", _LOCAL
        if old == _LOCAL:
            return WayBack(value)
    if old == _INSTANT and new in (_DATE, _LOCAL):
        return WayBack(f"{value}::timestamp AT TIME ZONE {zone}")
    if (old, new) == (_DATE, _LOCAL):
        return WayBack(f"{value}::date", f"{value} = {value}::date")
    if (old, new) == (_LOCAL, _DATE):
        return WayBack(f"{value}::timestamp")
    if old == "boolean" and new in _NUMBERS:
        return WayBack(f"{value} = 1", f"{value} IN (0, 1)")
    if old in _NUMBERS and new == "boolean":
        return WayBack(f"{value}::integer")
    if old in _FLOATS and new in _NUMBERS - _FLOATS:
        return WayBack(f"{value}::{old}", f"abs({value}::numeric) BETWEEN 1e-37 AND 1e38")
    if old == "numeric" and new in _FLOATS:
        return WayBack(f"{value}::text::numeric", f"{value}::text ~ {_DECIMAL}")
    if old in ("numeric", "real") and parts(new)[0] in _TEXTS:
        return WayBack(f"{value}::text::{old}", f"{value} ~ {_DECIMAL} AND length({value}) < 38")
    if parts(old)[0] in _TEXTS and new in ("numeric", "real"):
        return WayBack(f"{value}::text")
    return None
