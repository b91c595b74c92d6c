"""Which changes of a column's type keep every value."""

from __future__ import annotations

import re

from layout.engines.mysql.catalog.meaning import value_of
from layout.model.catalog import Column
from layout.model.change.alteration import traits
from layout.sql.dialects import MYSQL
from layout.sql.tokens import STRING, inside

WHOLE = re.compile(r"(tiny|small|medium|big)?int|bit|year")
NUMBER = re.compile(rf"{WHOLE.pattern}|decimal|float|double")
_LADDERS = (
    ("tinyint", "smallint", "mediumint", "int", "bigint"),
    ("tinytext", "text", "mediumtext", "longtext"),
    ("tinyblob", "blob", "mediumblob", "longblob"),
)
_SIZED = ("char", "varchar", "varbinary", "datetime", "timestamp", "time", "bit")
_LONGEST_IN_TEXT = 16383  # characters of four bytes


def collation(column: Column) -> str:
    return clause.meaning if (clause := traits(column).get("COLLATE")) else ""


def is_retyped(old: Column, new: Column) -> bool:
    return (old.type, collation(old)) != (new.type, collation(new))


def is_widening(old: Column, new: Column) -> bool:
    is_same = not is_retyped(old, new)
    return is_same or keeps_values(old.type, collation(old), new.type, collation(new))


def keeps_values(old: str, old_collation: str, new: str, new_collation: str) -> bool:
    before, after = old_collation.partition("_")[0], new_collation.partition("_")[0]
    if before and after != before:
        # The TEXT types hold so many bytes, and a character may now need more.
        may_grow = not before.startswith("utf8") and old == new in _LADDERS[1][:3]
        return after == "utf8mb4" and not may_grow and _holds(old, new)
    return _holds(old, new)


def family(type: str) -> str:
    return re.split(r"\W", type)[0]


def members(type: str) -> list[str]:
    """Those of an ENUM or a SET."""
    return [value_of(token.text) for token in inside(MYSQL.tokens(type)) if token.kind == STRING]


def _parts(type: str) -> tuple[str, list[int]]:
    return family(type), [*map(int, re.findall(r"\d+", type)), 0, 0]


def _holds(old: str, new: str) -> bool:
    (before, had), (after, has) = _parts(old), _parts(new)
    signs = "unsigned" in old, "unsigned" in new
    if before in ("enum", "set") and "?" in old:  # which may stand for any 4-byte character
        return False
    if old == new or (before == after in ("enum", "set") and new.startswith(f"{old[:-1]},")):
        return True
    if before == after == "decimal":
        return has[1] >= had[1] and has[0] - has[1] >= had[0] - had[1] and signs != (False, True)
    if before == after in _SIZED or (before, after) == ("char", "varchar"):
        return has[0] >= had[0]
    if before in ("char", "varchar") and after in _LADDERS[1][1:]:
        return after != "text" or had[0] <= _LONGEST_IN_TEXT
    for ladder in (each for each in _LADDERS if {before, after} <= {*each}):
        room = ladder.index(after) - ladder.index(before)
        return room >= 0 if signs[0] == signs[1] else room > 0 and signs[0]
    return False
