"""The entries of details["renderings"]. These are stored formats.

An open entry is what earlier releases wrote, and what the rest of the code reads:

    {"format": 1, "statements": digest, "version": 3, "server": "8.4.0",
     "objects": [[type, name, table, sql, sql_mode], ...], "facts": {"type name": {fact: value}}}

One without "facts" is partial: it has only what revision 1 of the comparison read, and so no events
or packages. Others may have those apart, under "more_objects". What is written is

    {"format": 2, "statements": digest, "version": 3, "server": "8.4.0",
     "concealed": text, "key": text, "tables": {name: {fact: value}}, "is_certain": true}

"concealed" is the open entry, under its statements' key. "key" is that key, under the key of their
text. "tables" has the little that other statements need to know of each table's past.
"is_certain" spares the usual check from opening the entry to see what it leaves unchecked.
An entry of any other shape is passed over, and the statements are then run again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from layout.engines.mysql.catalog import tables
from layout.engines.mysql.catalog.facts import COLLATION, ROW_ID, SPARE
from layout.engines.mysql.catalog.inspect import COMPARED, HIDDEN
from layout.engines.mysql.secrecy import concealment
from layout.engines.mysql.secrecy.concealment import conceal, reveal
from layout.engines.mysql.session import MysqlSession
from layout.model.catalog import Object
from layout.model.errors import InvalidLayoutError

OPEN, _CONCEALED = 1, 2
_OUTSIDE = {"format": int, "statements": str, "version": int, "server": str}

Entry = Mapping[str, Any]


def concealed(entry: Entry, key: bytes, key_of_text: bytes) -> dict[str, Any]:
    return {
        **{name: entry[name] for name in _OUTSIDE},
        "format": _CONCEALED,
        "concealed": conceal(key, entry),
        "key": conceal(key_of_text, key.hex()),
        "tables": table_facts(entry),
        "is_certain": all(
            sql != HIDDEN and kind != "event" for kind, _, _, sql, _ in rows_of(entry)
        ),
    }


def opened(session: MysqlSession, entry: Entry) -> Entry | None:
    """None unless its statements are at hand."""
    if entry["format"] == OPEN:
        return entry
    for key in _keys_for(session, entry):
        if is_sound(found := reveal(key, entry["concealed"])):
            return dict(found)
    return None


def _keys_for(session: MysqlSession, entry: Entry) -> Iterator[bytes]:
    for layout in concealment.layouts_for(session, entry["version"]):
        if key := reveal(concealment.key_of_text(layout), entry["key"]):
            yield bytes.fromhex(key)
        with suppress(InvalidLayoutError):  # they are not the ones that ran, then
            yield concealment.key_of(session, layout)


def carried_over(session: MysqlSession, entry: Entry) -> Entry | None:
    """An earlier version's, for a new header. None if it can be neither concealed nor shown."""
    if entry["format"] != OPEN:
        return entry
    for layout in concealment.layouts_for(session, entry["version"]):
        with suppress(InvalidLayoutError):
            program = concealment.program_of(session, layout)
            if program.digest == entry["statements"]:
                return concealed(entry, program.key, program.key_of_text)
    return entry if all(row[0] == "table" for row in rows_of(entry)) else None


def table_facts(entry: Entry) -> dict[str, dict[str, str]]:
    """By each table's name: its collation, and what is noted of its keys."""
    if entry["format"] != OPEN:
        return dict(entry["tables"])
    found = {}
    for kind, name, _, sql, _ in entry["objects"]:
        if kind == "table":
            known = entry.get("facts", {}).get(f"table {name}", {})
            found[name] = {fact: "" for fact in known if fact.startswith((SPARE, ROW_ID))}
            found[name][COLLATION] = tables.collation_of(Object(kind, name, name, sql=sql))
    return found


def rows_of(entry: Entry) -> list[list[str]]:
    return [*entry["objects"], *entry.get("more_objects", ())]


def is_sound(entry: Any) -> bool:
    if not (isinstance(entry, dict) and _has(entry, _OUTSIDE)):
        return False
    if entry["format"] == _CONCEALED:
        return _has(entry, {"concealed": str, "key": str}) and _is_facts(entry.get("tables"))
    return (
        entry["format"] == OPEN
        and _has({"more_objects": [], **entry}, {"objects": list, "more_objects": list})
        and all(
            isinstance(row, list) and list(map(type, row)) == [str] * 5 and row[0] in COMPARED
            for row in rows_of(entry)
        )
        and _is_facts(entry.get("facts", {}))
    )


def _has(entry: Entry, shape: Mapping[str, type]) -> bool:
    return all(isinstance(entry.get(key), kind) for key, kind in shape.items())


def _is_facts(found: object) -> bool:
    return isinstance(found, dict) and all(
        isinstance(known, dict) and all(isinstance(value, str) for value in known.values())
        for known in found.values()
    )
