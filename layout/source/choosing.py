"""Patterns in `files`, and the files that a folder without `files` seems to have forgotten."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from layout.model.errors import InvalidLayoutError
from layout.model.ownership import is_pattern, matches
from layout.source import Layout, files, frozen, manifest

# What an editor or a slip makes of a name. A copy that is set aside, such as a.sql.bak, is none.
_ALMOST_SQL = r".+\.(?:sql\.(?:txt|rtf|docx?)|sql[ .]+|ddl|psql|pgsql)"
_ALMOST_MANIFEST = r"layouts?\.(?:toml\.(?:txt|rtf|docx?|toml)|toml[ .]*|tml|ya?ml)"
_FLYWAYS = re.compile(r"[VUB][0-9][0-9._]*__|(?:before|after)[A-Z]")
_OTHER_PEOPLES = ("node_modules", "site-packages")


def listed(names: Iterable[Any], folder: files.Place | None) -> list[files.Place]:
    """What `files` says. A pattern passes over a file that is named, or that has matched before."""
    entries = [(name, files.place(name, folder)) for name in names]
    taken = {str(file) for _, file in entries}
    chosen = []
    for name, file in entries:
        if not (isinstance(name, str) and is_pattern(name)) or file.is_file():
            chosen.append(file)
            continue
        parts = name.replace("\\", "/").split("/")
        first = next(at for at, part in enumerate(parts) if is_pattern(part))
        start = files.place("".join(f"{part}/" for part in parts[:first]) or ".", folder)
        if not (found := list(_matching(start, parts[first:]))):
            raise InvalidLayoutError(f"{file}: no file matches this pattern of `files`")
        chosen += (each for each in found if str(each) not in taken)
        taken.update(map(str, found))
    return chosen


def _matching(place: files.Place, parts: Sequence[str]) -> Iterator[files.Place]:
    if not parts:
        if place.is_file() and not files.is_undoing(place) and not _is_manifest(place):
            yield place
    elif parts[0] == "**":
        for folder in _folders(place):
            yield from _matching(folder, parts[1:] or ["*"])
    elif place.is_dir():
        for entry in files.listing(place):
            if matches((parts[0],), entry.name) and entry.name != files.STEPS:
                yield from _matching(entry, parts[1:])


def _folders(top: files.Place) -> Iterator[files.Place]:
    """It and those below it, less the steps, other layouts and installed packages."""
    pending, seen = [top] if top.is_dir() else [], set()
    while pending:
        folder = pending.pop()
        if (path := os.path.realpath(str(folder))) in seen:  # a link can lead in a circle
            continue
        seen.add(path)
        entries = files.listing(folder)
        if folder is top or not any(map(_is_manifest, entries)):
            yield folder
            inner = [e for e in entries if e.name not in (files.STEPS, *_OTHER_PEOPLES)]
            pending += (entry for entry in reversed(inner) if entry.is_dir())


def _is_manifest(entry: files.Place) -> bool:
    return entry.name.lower() == manifest.FILE_NAME


def require_nothing_forgotten(layout: Layout) -> None:
    """Before a store or a snapshot is made of what may be half of the statements."""
    if layout.path is None or not layout.is_whole_folder:
        return
    for file, cause in _forgotten(layout.path, {script.source for script in layout.scripts}):
        raise InvalidLayoutError(
            f"{file}: this file is not read, because {cause}. Move or rename it, or say what runs "
            'in layout.toml, such as files = ["*.sql"] or files = ["*.sql", "tables/*.sql"].'
        )


def _forgotten(top: files.Place, running: set[str]) -> Iterator[tuple[files.Place, str]]:
    has_flyway = any(_FLYWAYS.match(os.path.basename(source)) for source in running)

    def is_flyways(file: files.Place) -> bool:
        """It looks in every subfolder, so what it does not run there is not forgotten."""
        return has_flyway and bool(_FLYWAYS.match(file.name))

    for folder in _folders(top):
        entries = [entry for entry in files.listing(folder) if entry.is_file()]
        for entry in entries:
            if re.fullmatch(_ALMOST_SQL, name := entry.name.lower()):
                yield entry, "its name does not end in .sql"
            if re.fullmatch(_ALMOST_MANIFEST, name) and not _is_manifest(entry):
                yield entry, f"the manifest is called {manifest.FILE_NAME}"
        sql = files.statement_files(entries)
        # If some of a folder's files run, a migration tool's rules have left out the others.
        if folder is not top and running.isdisjoint(map(str, sql)):
            unread = (f for f in sql if not (frozen.is_snapshot(f) or is_flyways(f)))
            yield from ((file, "it is in a subfolder") for file in unread)
