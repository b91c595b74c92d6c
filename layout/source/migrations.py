"""Which files of a migration tool's folder that tool would run, and in what order.

An ordinary folder never imports this module: see `files.may_be_migrations`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from layout.model.errors import InvalidLayoutError
from layout.source import files
from layout.source.files import Script

_OWN_FILES = ("migration.sql", "up.sql")  # in a migration's subfolder: Prisma's, and Diesel's
_SHELL = (".sh", ".bash", ".ps1", ".bat", ".cmd")  # of the tools, only Flyway runs these
_CODE = _SHELL + tuple(
    ".py .js .mjs .cjs .ts .go .rs .rb .php .java .class .kt .scala .groovy .cs .exs .fizz".split()
)
_VERSION = re.compile(r"v?([0-9]+(?:[-_.][0-9]+(?=[-_.]))*)")
_DO_WORDS = ("up", "upgrade", "do", "deploy", "apply")
_TOOLS_NAME = r".*\.up\.\w+|[0-9]+\.do\..*"
_TOOLS_SQL = rb"(?im)^--\s*(?:\+goose\s|depends:)"  # these tools also run code
_TOOLS_CODE = (
    rb"\b(?:pressly/goose|(?:from|import) yoyo|package migrations|exports\.up)\b"
    rb"|\b(?:def|function|func|fn|const) (?:up|upgrade)\b|\bsteps = \["
)
_FLYWAY = re.compile(
    r"(?:(?P<kind>[VUB])(?P<version>[0-9]+(?:[._][0-9]+)*)|R(?=__)"
    r"|(?P<event>(?:before|after)[A-Z][A-Za-z]+|createSchema))(?:__(?P<description>.*))?"
)


def statement_files(folder: files.Place, entries: list[files.Place]) -> list[files.Place]:
    entries = [entry for entry in entries if entry.name != files.STEPS]
    own = files.statement_files(entries)
    inner = {e.name: (e, files.listing(e)) for e in entries if _may_hold_migrations(e, own)}
    below = [file for _, held in inner.values() for file in files.statement_files(held)]
    named = [match for file in own if (match := _flyway_name(file))]
    if len(named) < len(own):
        if any(name["kind"] == "V" and name["description"] is not None for name in named):
            _refuse_strangers(own, entries)
    elif any(name["kind"] == "V" for name in named) or any(map(_is_flyways, own + below)):
        return own if _runs_by_name(own, entries) else _flyway(_walk(entries))
    if migration := next((file for file in below if file.name.lower() in _OWN_FILES), None):
        if own:
            raise _refusal(migration, f"it is in a subfolder, and {own[0].name} is not")
        _refuse_code(entries, [])
        return _one_in_each(inner.values())
    if below and not own:
        raise _refusal(folder, f"the folder has no *.sql files of its own, only such as {below[0]}")
    return _numbered(entries)


def in_order(scripts: list[Script]) -> list[Script]:
    """Follow what the files themselves say about their order."""
    stems = [os.path.basename(script.source).partition(".sql")[0] for script in scripts]
    places = {stem: at for at, stem in enumerate(stems)}
    for at, script in enumerate(scripts):
        for line in re.findall(r"(?m)^-- depends:(.*)", script.text):  # yoyo
            later = [stem for stem in line.split() if places.get(stem, at) > at]
            if later and _VERSION.match(later[0]):
                raise _refusal(script.source, f"it depends on {later[0]}, whose name sorts later")
    if any(re.search(r"(?m)^--[ /]*@UNDO", script.text) for script in scripts):  # MyBatis
        ranked = sorted(zip(stems, scripts, strict=True), key=lambda pair: pair[0] != "bootstrap")
        return [script for stem, script in ranked if stem != "onabort"]
    checkpoints = [at for at, s in enumerate(scripts) if s.text.startswith("-- atlas:checkpoint")]
    return scripts[max(checkpoints, default=0) :]


def _refusal(place: object, cause: str) -> InvalidLayoutError:
    return InvalidLayoutError(
        f"{place}: {cause}. To choose what runs, list the files under `files` in layout.toml."
    )


def _may_hold_migrations(entry: files.Place, own: list[files.Place]) -> bool:
    """Beside a layout's own files, a subfolder such as old/ or queries/ is no part of it."""
    return (bool(_version(entry)) or all(map(_flyway_name, own))) and entry.is_dir()


def _version(entry: files.Place) -> tuple[int, ...]:
    found = _VERSION.match(entry.name.lower())
    return tuple(map(int, re.findall("[0-9]+", found[1]))) if found else ()


def _says(file: files.Place, pattern: bytes) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return bool(re.search(pattern, stream.read(files.MAX_BYTES)))
    return False


def _refuse_code(entries: list[files.Place], sql: list[files.Place]) -> None:
    """A numbered script may only seed or deploy, so it takes a sign of a tool to be a migration.
    Code with the name of a SQL file is taken to be what runs or tests that file."""
    wrapped = {re.sub(r"(?:[-_.]up)?\.sql(?:\.gz)?$", "", file.name.lower()) for file in sql}
    code = [
        entry
        for entry in filter(_version, entries)
        if (name := entry.name.lower()).endswith(_CODE)
        and re.sub(r"(?:[._]test)?\.\w+$", "", name) not in wrapped
        and entry.is_file()
    ]
    signs = (re.fullmatch(_TOOLS_NAME, file.name) or _says(file, _TOOLS_SQL) for file in sql)
    is_a_tools, last = code and (not sql or any(signs)), max(map(_version, sql), default=())
    for entry in code:
        if (
            (is_a_tools and not entry.name.lower().endswith(_SHELL))
            or re.fullmatch(_TOOLS_NAME, entry.name)
            or _says(entry, _TOOLS_CODE)
            or (_version(entry) < last and _says(entry, rb"(?i)\b(?:create|alter|drop) table\b"))
        ):
            raise _refusal(entry, "this migration is code, and a layout can only run SQL")


def _words(entry: files.Place) -> tuple[str, ...]:
    return tuple(re.split("[-_.]", entry.name.lower().removesuffix(".gz")))


def _undoing(own: list[files.Place]) -> Iterator[files.Place]:
    """003_drill_down.sql undoes nothing, so such a name needs its other half."""
    by_words = {_words(file): file for file in own}
    suspects = [file for file in own if not set(_words(file)).isdisjoint(files.UNDO_WORDS)]
    by_version = {_version(f): f for f in own if _version(f) and f not in suspects}
    for file in suspects:
        words = _words(file)
        names = (
            (*words[:at], *other, *words[at + 1 :])
            for at, word in enumerate(words)
            if word in files.UNDO_WORDS
            for other in ((), *zip(_DO_WORDS))
        )
        twin = next((by_words[name] for name in names if name in by_words), None)
        if re.match(r"[0-9]+\.(?:undo|down)\.", file.name.lower()):
            yield file
        elif other := twin or by_version.get(_version(file)):
            from layout.source.sections import whole

            this, that = whole(files.read_text(file)), whole(files.read_text(other))
            if this.builds and this.only_builds and that.only_builds and not this.reverses(that):
                continue
            if twin and (_version(file) or words == ("down", "sql")):
                yield file
            elif this.only_removes or (this.first == "removes" and this.reverses(that)):
                raise _refusal(file, f"it seems to undo {other.name}, but no tool names it so")


def _numbered(entries: list[files.Place]) -> list[files.Place]:
    undoing = {file.name for file in _undoing(files.statement_files(entries))}
    entries = [e for e in entries if e.name not in undoing and not re.match(r"\d+\.undo\.", e.name)]
    found = files.statement_files(entries)
    numbered = list(filter(_version, found))
    endings = tuple({name[-9:] for name in undoing if name.endswith(("-down.sql", "_down.sql"))})
    versions = {_version(file) for file in numbered if file.name.endswith(("-up.sql", "_up.sql"))}
    for file in numbered:
        if versions and file.name.endswith(endings):
            raise _refusal(file, "it is named like the other down files, but has no up file")
    if numbered:
        _refuse_code(entries, found)
    return found


def _one_in_each(
    subfolders: Iterable[tuple[files.Place, list[files.Place]]],
) -> list[files.Place]:
    chosen: dict[files.Place, files.Place] = {}
    for folder, held in subfolders:
        own = [file for file in held if file.name.lower() in _OWN_FILES]
        if len(own) == 1:
            chosen[folder] = own[0]
        elif _version(folder) or files.statement_files(held):
            raise _refusal(folder, "a migration's folder needs one migration.sql or up.sql")
    if all(file.name.lower() == "migration.sql" for file in chosen.values()):
        return [chosen[folder] for folder in sorted(chosen, key=lambda folder: folder.name)]

    def version(folder: files.Place) -> str:
        return folder.name.partition("_")[0].replace("-", "")

    ordered = sorted(chosen, key=version)
    for twin, folder in pairwise(ordered):
        if version(twin) == version(folder):
            raise _refusal(folder, f"it has the same version as {twin}")
    # Diesel compares versions as text, and other tools with up.sql compare them as numbers.
    # Only Diesel writes a date with dashes.
    if not any(re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", folder.name) for folder in ordered):
        numbered = [(int(n[0]), f) for f in ordered if (n := re.match("[0-9]{1,14}", version(f)))]
        for (first, earlier), (second, folder) in pairwise(numbered):
            if first > second:
                cause = f"tools disagree on the order of unpadded numbers: this and {earlier.name}"
                raise _refusal(folder, cause)
    return [chosen[folder] for folder in ordered]


def _flyway_name(file: files.Place) -> re.Match[str] | None:
    return _FLYWAY.fullmatch(file.name.removesuffix(".gz").rpartition(".")[0])


def _is_flyways(file: files.Place) -> bool:
    name = _flyway_name(file)
    return name is not None and name["description"] is not None and not name["event"]


def _runs_by_name(own: list[files.Place], entries: list[files.Place]) -> bool:
    """Whether Flyway's rules would add no file, leave none out and change no order."""
    names = [name for file in own if (name := _flyway_name(file))]
    found = (f for f in _walk(entries) if _flyway_name(f) or f.name.endswith(".sql.conf"))
    keys = [_flyway_key(name) for name in names if name["kind"] == "V"]
    return len(keys) == len(list(found)) and keys == sorted(keys)


def _refuse_strangers(own: list[files.Place], entries: list[files.Place]) -> None:
    """Other names may stand beside Flyway's where it makes no difference whose rules hold."""
    strangers = [file for file in own if not _flyway_name(file)]
    mistyped = [file for file in strangers if re.match("[Vv][0-9]", file.name)]
    if mistyped or not _runs_by_name(own, entries):
        cause = "Flyway would skip it for its name, unlike V1__name.sql"
        raise _refusal((mistyped or strangers)[0], cause)


def _walk(entries: list[files.Place]) -> Iterator[files.Place]:
    pending, seen = list(entries), set()
    for entry in pending:
        if not entry.is_dir():
            yield entry
        elif (path := os.path.realpath(str(entry))) not in seen:  # a link can lead in a circle
            seen.add(path)
            pending += files.listing(entry)


def _flyway(found: Iterable[files.Place]) -> list[files.Place]:
    """What `flyway migrate` runs on an empty database."""
    groups: dict[str, dict[tuple[int | str, ...], files.Place]] = {}
    for file in found:
        if file.name.endswith(".sql.conf") and "shouldExecute" in files.read_text(file):
            raise _refusal(file, "whether this migration runs depends on Flyway's settings")
        if not (name := _flyway_name(file)):
            continue
        if file.name.lower().endswith(_CODE):
            raise _refusal(file, "this migration is code, and a layout can only run SQL")
        if files.statement_files([file]):
            if (name["event"] or "").endswith("MigrateStatement"):
                raise _refusal(file, "a layout cannot run a callback around each statement")
            group = groups.setdefault(name["kind"] or name["event"] or "R", {})
            if (twin := group.setdefault(_flyway_key(name), file)) is not file:
                raise _refusal(file, f"it has the same version as {twin}")

    def of(*kinds: str) -> list[files.Place]:
        return [groups[kind][key] for kind in kinds for key in sorted(groups.get(kind, ()))]

    def each(migrations: list[files.Place]) -> list[files.Place]:
        before, after = of("beforeEachMigrate"), of("afterEachMigrate")
        return [file for migration in migrations for file in (*before, migration, *after)]

    versioned = groups.get("V", {})
    for version, file in groups.get("U", {}).items():
        if version not in versioned:
            raise _refusal(file, "it undoes no V file: Flyway would skip it, and refinery run it")
    baseline = max(groups.get("B", ()), default=None)
    later = [versioned[key] for key in sorted(versioned) if baseline is None or key > baseline]
    return [
        *of("afterConnect", "beforeValidate", "afterValidate", "beforeMigrate"),
        *each(of("B")[-1:] + later),
        *of("afterVersioned"),
        *(of("beforeRepeatables") + each(of("R")) if "R" in groups else ()),
        *of("afterMigrateApplied", "afterMigrate"),
    ]


def _flyway_key(name: re.Match[str]) -> tuple[int | str, ...]:
    """Version 3_1 is 3.1, and 3.0 is 3. What has no version goes by its description."""
    if not name["version"]:
        return ((name["description"] or "").replace("_", " "),)
    return tuple(map(int, re.split("[._]", re.sub(r"(?:[._]0+)+$", "", name["version"]))))
