"""From a command's arguments to a list of stores."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence

from layout.engines.urls import is_url
from layout.errors import InvalidLayoutError

_SIDE_FILES = ("-wal", "-shm", "-journal")
_USUAL_PATTERNS = ("**/*.db", "**/*.sqlite", "**/*.sqlite3")


def expand(arguments: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Folders and patterns become the stores in them, and `-` the paths on standard input."""
    if patterns and not any(map(os.path.isdir, arguments)):
        raise InvalidLayoutError("--glob chooses among the files of a folder, but none was named")
    stores = [store for argument in arguments for store in _expand(argument, patterns)]
    named = set(stores)
    # A shell's `*` takes in the side files of the stores that it finds.
    return [s for s in stores if not (s.endswith(_SIDE_FILES) and s.rpartition("-")[0] in named)]


def _expand(argument: str, patterns: Sequence[str]) -> list[str]:
    if argument == "-":
        found, nothing = list(_from_input()), "standard input names no store"
    elif os.path.isdir(argument):
        patterns = patterns or _USUAL_PATTERNS
        found = _matching(patterns, argument)
        nothing = f"nothing in the folder {argument} matches {' or '.join(patterns)}"
    elif "*" in argument and not is_url(argument) and not os.path.lexists(argument):
        found, nothing = _matching([argument], ""), f"nothing matches {argument}"
    else:
        return [argument]
    if not found:
        raise InvalidLayoutError(nothing)
    return found


def _matching(patterns: Sequence[str], folder: str) -> list[str]:
    from glob import iglob

    names = {n for p in patterns for n in iglob(p, root_dir=folder or None, recursive=True)}
    paths = (os.path.join(folder, name) for name in sorted(names))
    return [path for path in paths if not path.endswith(_SIDE_FILES) and not os.path.isdir(path)]


def _from_input() -> Iterator[str]:
    data = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf")
    lines = data.split(b"\0") if b"\0" in data else data.splitlines()
    return (os.fsdecode(line) for line in lines if line.strip())
