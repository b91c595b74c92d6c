"""Telling that a value of another type converts back unchanged, though it reads differently."""

from __future__ import annotations

import re

from layout.engines.mysql.ddl.widening import NUMBER, WHOLE, family, members
from layout.engines.mysql.steps.conversions import is_text

_FLOATS = ("float", "double")
_SPELLED = re.compile(r"(tiny|small|medium|big)?int|year|decimal|date(time)?|time(stamp)?")
_NUMERAL = "'^-?[0-9]+([.][0-9]+)?(e-?[0-9]+)?$'"
_EXACT_IN_A_DOUBLE = 2**53


def alike(old: str, new: str, types: tuple[str, str]) -> tuple[str, str] | None:
    """Two expressions that are equal if the new value converts back to the old. None where that
    would be no evidence: a position in an ENUM converts back too, and so does a time to which
    today's date has been added."""
    if types[0] == types[1]:
        return None
    found = _alike(old, new, *types)
    return found and (_bytes(found[0]), _bytes(found[1]))


def _alike(old: str, new: str, old_type: str, new_type: str) -> tuple[str, str] | None:
    before, after = family(old_type), family(new_type)
    if before == after == "set":
        return _in_order(old, old_type), _in_order(new, old_type)
    if before in _FLOATS and (is_text(new_type) or NUMBER.fullmatch(after)):
        number = _text(new) if is_text(new_type) else f"{new} + 0"
        back = f"CAST({number} AS {before.upper()}) + 0e0"
        return f"{old} + 0e0", f"IF(NOT {_text(number)} REGEXP {_NUMERAL}, 'no', {back})"
    if after in _FLOATS and before == "decimal":
        scale = old_type.partition(",")[2].partition(")")[0]
        return f"CAST({old} AS DECIMAL(65, {scale}))", f"CAST({new} + 0e0 AS DECIMAL(65, {scale}))"
    if after in _FLOATS and WHOLE.fullmatch(before):
        is_inexact = f"ABS({new}) > {_EXACT_IN_A_DOUBLE} OR {new} <> FLOOR({new})"
        return f"{old} + 0", f"IF({is_inexact}, 'no', CAST({new} + 0e0 AS SIGNED))"
    if is_text(old_type) and (_SPELLED.fullmatch(after) or after in _FLOATS):
        return _text(old), _text(new)
    if is_text(new_type) and _SPELLED.fullmatch(before):
        return _text(old), _text(new)
    if {before, after} in ({"binary", "uuid"}, {"binary", "inet6"}):
        return old, new
    return None


def _in_order(value: str, type: str) -> str:
    """The members of a SET in this type's order, after a length that shows any others."""
    text = _bytes(_text(value))
    found = (f"FIND_IN_SET(X'{each.encode().hex()}', {text}) > 0" for each in members(type))
    masked = "?" in type  # it may stand for any 4-byte character
    return text if masked else f"CONCAT(LENGTH({text}), ':', {', '.join(found)})"


def _text(value: str) -> str:
    return f"CONVERT({value} USING utf8mb4)"


def _bytes(value: str) -> str:
    return f"CAST({value} AS BINARY)"
