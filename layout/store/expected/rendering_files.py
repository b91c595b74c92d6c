"""What is kept beside the snapshots of a server's layout. These are stored formats.

vN.rendering.json has what a server made of that version's statements. Its data is the engine's own.
    {"format": 1, "checksum": "...", "renderings": [{"statements": [digest, ...], "data": {...}}]}
An entry also names its "engine", unless that is the one in vN.sql.

digested.json spares today's statements from being read in order to find their rendering.
    {"format": 1, "checksum": "...", "digested": {"engine digest-of-the-layout": {...}}}

The checksum is a digest of the last key's value.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.model.header import digest
from layout.source import Layout, files, frozen

if TYPE_CHECKING:
    from layout.engines.program import Rendering

_FORMAT = 1
_DAMAGED = "it is damaged"
_RENEW = "`layout snapshot --scratch URL` writes it."


class Entry(NamedTuple):
    statements: str  # their digest
    data: Any
    engine: str | None = None


def file_for(snapshots: files.Place, layout: Layout) -> files.Place:
    folder = frozen.folder_for(snapshots, layout.own_name)
    return folder.joinpath(f"v{layout.version}.rendering.json")


def text_of(made: Iterable[Entry]) -> str:
    digests: dict[tuple[str | None, str], set[str]] = {}
    for statements, data, engine in made:
        digests.setdefault((engine, json.dumps(data)), set()).add(statements)
    entries = []
    for (engine, data), each in digests.items():
        named = {"engine": engine} if engine else {}
        entries.append({**named, "statements": sorted(each), "data": json.loads(data)})
    return _text("renderings", entries)


def entries_in(file: files.Place) -> list[Entry]:
    """What `text_of` took. Raises ValueError, with the reason, for a bad file."""
    try:
        entries = _value_in(file, "renderings")
        return [Entry(key, e["data"], e.get("engine")) for e in entries for key in e["statements"]]
    except (LookupError, TypeError):
        raise ValueError(_DAMAGED) from None


def read(
    file: files.Place, statements: str, thaw: Callable[[Any], Rendering | str]
) -> Rendering | str:
    """The last rendering for this digest that the store can trust, or why there is none."""
    if not file.is_file():
        return f"{file} is missing, so a store needs a scratch area to be compared. {_RENEW}"
    problem = "it is of other statements"
    try:
        for data in (e.data for e in reversed(entries_in(file)) if e.statements == statements):
            if not isinstance(found := thaw(data), str):
                return found._replace(is_frozen=True)
            problem = found
    except (ValueError, LookupError, TypeError) as error:
        problem = str(error)
    return f"{file} is stale, and cannot be used: {problem}. {_RENEW}"


def digested_file(snapshots: files.Place, layout: Layout) -> files.Place:
    return frozen.folder_for(snapshots, layout.own_name).joinpath("digested.json")


def digested_text(digested: Mapping[str, Any]) -> str:
    return _text("digested", dict(digested))


def digested_in(file: files.Place) -> Mapping[str, Any]:
    """What `digested_text` took. A file that is missing or bad only costs time."""
    with suppress(ValueError):
        if isinstance(found := _value_in(file, "digested"), dict):
            return found
    return {}


def _text(key: str, value: object) -> str:
    return _laid_out({"format": _FORMAT, "checksum": _checksum(value), key: value}, "") + "\n"


def _value_in(file: files.Place, key: str) -> Any:
    try:
        with file.open("rb") as stream:
            whole = json.load(stream)
        if whole["format"] != _FORMAT:
            problem = "its format needs a newer release of ensure-layout"
        elif whole["checksum"] == _checksum(whole[key]):
            return whole[key]
        else:
            problem = "it has been edited since it was written"
    except OSError as error:
        problem = f"it cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, RecursionError):
        problem = _DAMAGED
    raise ValueError(problem)


def _checksum(value: object) -> str:
    return digest([json.dumps(value, sort_keys=True).encode()])


def _laid_out(value: object, indent: str) -> str:
    """JSON with a line for each row, so that a change to it can be reviewed."""
    inner = f"{indent} "
    if isinstance(value, dict) and value:
        items = [f"{json.dumps(key)}: {_laid_out(each, inner)}" for key, each in value.items()]
    elif isinstance(value, list) and value and not isinstance(value[0], str):
        items = [_laid_out(each, inner) for each in value]
    else:
        return json.dumps(value)
    first, last = "{}" if isinstance(value, dict) else "[]"
    return f"{first}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{last}"
