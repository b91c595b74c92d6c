"""From a command's arguments to a list of stores."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from layout.engines.sqlite.opening import SIDE_FILES
from layout.engines.urls import is_url
from layout.errors import InvalidLayoutError

_USUAL_ENDINGS = (".db", ".sqlite", ".sqlite3")


def expand(arguments: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Folders and patterns become the stores in them, and `-` the paths on standard input."""
    if patterns and not any(map(os.path.isdir, arguments)):
        raise InvalidLayoutError("--glob chooses among the files of a folder, but none was named")
    stores = [store for argument in arguments for store in _expand(argument, patterns)]
    named = set(stores)
    # A shell's `*` takes in the side files of the stores that it finds.
    return [s for s in stores if not (s.endswith(SIDE_FILES) and s.rpartition("-")[0] in named)]


def _expand(argument: str, patterns: Sequence[str]) -> list[str]:
    if argument == "-":
        found, nothing = list(_from_input()), "standard input names no store"
    elif os.path.isdir(argument):
        found = _stores_among(_matching(patterns, argument) if patterns else _usual(argument))
        wanted = " or ".join(patterns or [f"*{ending}" for ending in _USUAL_ENDINGS])
        nothing = f"nothing in the folder {argument} matches {wanted}"
    elif is_url(argument) or os.path.lexists(argument) or not {"*", "?"} & set(argument):
        return [argument]
    else:
        found, nothing = _stores_among(_matching([argument], "")), f"nothing matches {argument}"
        if not found and "*" not in argument:  # a new store may well have a ? in its name
            return [argument]
    if not found:
        raise InvalidLayoutError(nothing)
    return found


def _usual(folder: str) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        raise InvalidLayoutError(f"{error.filename}: cannot list it: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=unreadable):
        yield from (os.path.join(parent, n) for n in names if n.lower().endswith(_USUAL_ENDINGS))


def _matching(patterns: Sequence[str], folder: str) -> Iterator[str]:
    from glob import iglob

    for pattern in patterns:
        names = iglob(pattern, root_dir=folder or None, recursive=True)
        yield from (os.path.join(folder, name) for name in names)


def _stores_among(paths: Iterable[str]) -> list[str]:
    """Each file once, however many links lead to it."""
    stores: dict[object, str] = {}
    for path in sorted(paths, key=len):
        if os.path.exists(path) and not (path.endswith(SIDE_FILES) or os.path.isdir(path)):
            status = os.stat(path)
            stores.setdefault((status.st_dev, status.st_ino), path)
    return sorted(stores.values())


def _from_input() -> Iterator[str]:
    data = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf")
    lines = data.split(b"\0") if b"\0" in data else data.splitlines()
    return (os.fsdecode(line) for line in lines if line.strip())
