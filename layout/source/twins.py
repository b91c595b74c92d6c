"""In a layout with `engines`, NAME.ENGINE.sql takes the place of NAME.sql on that engine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from layout.model.errors import InvalidLayoutError
from layout.source import files
from layout.source.files import Script
from layout.source.manifest import ENGINES

_ENDING = r"(?is)(.+)\.(\w+)(\.(?:sql(?:\.gz)?|py))"
_MISNAMED = {"postgresql": "postgres", "pg": "postgres", "mariadb": "mysql", "sqlite3": "sqlite"}


def split(path: str) -> tuple[str, str | None]:
    """The path without its engine, and that engine if it names one."""
    if not (found := re.fullmatch(_ENDING, path)):
        return path, None
    stem, word, ending = found[1], found[2].lower(), found[3]
    if word in _MISNAMED:
        raise InvalidLayoutError(
            f"{path}: this would run on every engine. End its name in .{_MISNAMED[word]}{ending}"
        )
    return (stem + ending, word) if word in ENGINES else (path, None)


def named(name: str, engine: str) -> str:
    stem, _, ending = name.rpartition(".")
    return f"{stem}.{engine}.{ending}"


def in_order(entries: Iterable[files.Place]) -> list[files.Place]:
    """A twin runs when its plain name would."""
    return sorted(entries, key=lambda entry: files.order_of(split(entry.name)[0]))


def beside(listed: Sequence[files.Place]) -> list[files.Place]:
    """Each of these files with its twins, which may be all that there is of it."""
    found: dict[str, files.Place] = {}
    for file in listed:
        twins = (files.parent(file).joinpath(named(file.name, engine)) for engine in ENGINES)
        present = [each for each in (file, *twins) if each.is_file()]
        found |= {str(each): each for each in present or [file]}
    return list(found.values())


def chosen(scripts: Iterable[Script], engine: str) -> list[Script]:
    """Those that run on this engine."""
    found: dict[str, Script] = {}
    for script in scripts:
        plain, own = split(script.source)
        if own == engine or (own is None and plain not in found):
            found[plain] = script
    return list(found.values())
