"""What statements became on a server, kept in the header so that a check need not run them.

details["renderings"] is a list, this version's first, of

    {"format": 1, "statements": digest, "version": 3, "server": "8.4.0",
     "objects": [[type, name, table, sql, sql_mode], ...]}

An entry of any other shape is passed over, and the statements are then run again.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from layout.catalog import Catalog
from layout.engines.mysql.inventory import COMPARED, modes_of, new_object
from layout.engines.mysql.session import Session
from layout.header import Header

KEY = "renderings"
_FORMAT = 1


class Rendering(NamedTuple):
    statements: str  # the program's digest
    version: int  # the layout's
    server: str
    objects: Catalog


def stored(session: Session, header: Header | None) -> list[Rendering]:
    entries = header.details.get(KEY) if header else None
    return [
        Rendering(
            entry["statements"],
            entry["version"],
            entry["server"],
            [new_object(session, *row) for row in entry["objects"]],
        )
        for entry in (entries if isinstance(entries, list) else ())
        if _is_sound(entry)
    ]


def to_entry(rendering: Rendering) -> dict[str, Any]:
    rows = [[o.type, o.name, o.table, o.sql, modes_of(o)] for o in rendering.objects]
    return {**rendering._asdict(), "format": _FORMAT, "objects": rows}


def _is_sound(entry: Any) -> bool:
    shape = {"format": int, "statements": str, "version": int, "server": str, "objects": list}
    return (
        isinstance(entry, dict)
        and all(isinstance(entry.get(key), kind) for key, kind in shape.items())
        and entry["format"] == _FORMAT
        and all(
            isinstance(row, list) and list(map(type, row)) == [str] * 5 and row[0] in COMPARED
            for row in entry["objects"]
        )
    )
