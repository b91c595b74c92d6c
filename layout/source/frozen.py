"""The stored form of a snapshot: a manifest in comments, then the statements."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from layout.model.errors import InvalidLayoutError
from layout.model.header import digest
from layout.source import files, manifest
from layout.source.files import Script, listing

if TYPE_CHECKING:
    from layout.source import Layout

FORMAT = 1
_FIRST_LINE = "-- layout snapshot, format "


def render(keys: Mapping[str, object], statements: str) -> str:
    lines = (f"-- {line}" for line in manifest.lines(keys))
    return "\n".join([f"{_FIRST_LINE}{FORMAT}", *lines, "", statements])


def digest_of(layout: Layout, statements: str) -> str:
    """Of the statements as a snapshot has them, and of the rules that say what is compared."""
    rules = layout.owns, layout.ignore, sorted(layout.also_compare)
    return digest([ascii(rules).encode(), statements.encode("utf-8", "surrogatepass")])


def digest_of_file(snapshot: Layout) -> str:
    return digest_of(snapshot, "".join(s.text.partition("\n\n")[2] for s in snapshot.scripts))


def is_snapshot(file: files.Place) -> bool:
    with file.open("rb") as stream:
        return _FIRST_LINE.encode() in stream.read(64)


def manifest_of(script: Script) -> dict[str, Any]:
    """The keys at the top of a snapshot. Other SQL has none."""
    if not script.text.startswith(_FIRST_LINE):
        return {}
    first, *rest = script.text.split("\n")
    if (found := first.removeprefix(_FIRST_LINE).strip()) != str(FORMAT):
        raise InvalidLayoutError(
            f"{script.source}: snapshot format {found:.20} needs a newer release of ensure-layout"
        )
    keys = takewhile(re.compile(r"-- \w+ = ").match, rest)
    return manifest.parse("\n".join(line[3:] for line in keys), script.source)


def folder_for(snapshots: files.Place, name: str) -> files.Place:
    """A layout's own folder. Characters that a file name cannot hold are written as %XX."""
    safe = re.sub(r'^\.|[\x00-\x1f\x7f/\\:*?"<>|%]', lambda m: f"%{ord(m[0]):02X}", name)
    return snapshots.joinpath(safe)


def versions(snapshots: files.Place, name: str) -> dict[int, dict[str | None, files.Place]]:
    """Each version's files, by the engine in their names."""
    folder = folder_for(snapshots, name)
    found: dict[int, dict[str | None, files.Place]] = {}
    if not folder.is_dir():
        return found
    for file in listing(folder):
        if named := re.fullmatch(r"v([1-9][0-9]*)(?:\.(\w+))?\.sql", file.name):
            found.setdefault(int(named[1]), {})[named[2]] = file
    return found
