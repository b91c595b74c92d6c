"""Starting a layout from a store that exists, and keeping it up to date."""

import os
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from layout.engines.base import Options
from layout.gate.verbs import readable
from layout.model.bookkeeping import with_rows_to_keep
from layout.model.catalog import Catalog, Object
from layout.model.errors import IncompatibleStoreError, InvalidLayoutError, UnfitStoreError
from layout.model.header import Header, digest
from layout.model.ownership import Claim
from layout.model.report import Report, Verdict
from layout.model.text import fold
from layout.source import Layout, files, manifest
from layout.source.writing import replacing
from layout.sql import reader
from layout.store import Store, connect

FILE_NAME = "schema.sql"

_SIGNATURE = "\n-- `layout dump --refresh` rewrites this file. Its digest as dumped: "


class Dump(NamedTuple):
    statements: str
    manifest: str
    has_header: bool
    objects: Catalog


def dump(store: object, options: Options, layout: Layout | None = None) -> Dump:
    """With a layout, only what belongs in its dumped file."""
    headers: list[Header] = []
    with connect(store, layout, options) as db, readable(db):
        if layout:
            db.cover(layout)
        objects = db.contents()
        if not (objects := _share_of(layout, db, objects) if layout else objects):
            lack = f"has nothing for {layout}" if layout else "has no objects"
            report = Report(Verdict.FRESH, store=db.label, summary=f"it is missing or {lack}")
            raise IncompatibleStoreError.of(report)
        with suppress(UnfitStoreError):  # the statements are worth having whatever the header is
            headers = list(db.headers().values())
        statements = db.dump(objects, with_rows_to_keep(objects))
        home = db.session.home
        schema = home if home and _names_schema(statements, objects, home) else None
        keys = _manifest(headers, objects, db.engine.name, schema)
        return Dump(statements, keys, bool(headers), objects)


def save(dumped: Dump, folder: Path) -> list[Path]:
    """Write a new layout's files. Nothing is written if the folder has a layout already."""
    contents = {
        folder / FILE_NAME: _signed(dumped.statements),
        folder / manifest.FILE_NAME: dumped.manifest,
    }
    taken = [str(path) for path in contents if path.exists() or path.is_symlink()]
    if folder.is_dir():
        entries = files.listing(files.place(folder))
        taken += map(str, files.statement_files(entries))
        # Beside migrations in subfolders, a schema.sql would make a folder that does not load.
        taken += (str(e) for e in entries if e.is_dir() and files.may_be_migrations(e.name))
    if taken:
        way_out = "Name a new folder"
        if (folder / FILE_NAME).is_file():
            way_out += ", or pass --refresh"
        raise InvalidLayoutError(f"{taken[0]} exists, and nothing was written. {way_out}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in contents.items():
            with path.open("xb") as stream:
                stream.write(text.encode("utf-8", "surrogateescape"))
    except OSError as error:
        raise InvalidLayoutError(f"{error.filename}: cannot write it: {error.strerror}") from None
    return list(contents)


def refresh(store: object, options: Options, folder: Path) -> str:
    """Rewrite the dumped file of a layout, and no other. Returns what was done, in words."""
    path, layout = folder / FILE_NAME, Layout.load(folder)
    if layout.engines:
        raise InvalidLayoutError(f"{path} was not written: a layout with `engines` is not one dump")
    if not any(_is_dumped(script, layout) for script in layout.scripts):
        raise InvalidLayoutError(f"{path} is not among the layout's `files`, so it was not written")
    statements = dump(store, options, layout).statements
    target, done = path.resolve(), f"rewrote {path}"
    # A checkout may have changed the ends of its lines.
    old = target.read_bytes().decode("utf-8", "surrogateescape").replace("\r\n", "\n")
    if old == _signed(statements):
        return f"{path} is up to date"
    with replacing(target, _signed(statements)) as draft:
        shutil.copymode(target, draft)
        if old not in (_signed(old.rpartition(_SIGNATURE)[0]), statements):
            copies = (folder / f"{FILE_NAME}.{number}.bak" for number in count(1))
            copy = next(each for each in copies if not os.path.lexists(each))
            shutil.copy(target, copy)
            done += f". It may have had edits of yours, so the old one is kept as {copy}"
    return done


def _signed(statements: str) -> str:
    """By its last line, a file shows that nobody has edited it."""
    return f"{statements}{_SIGNATURE}{digest([ascii(statements).encode()])[:16]}\n"


def _is_dumped(script: files.Script, layout: Layout) -> bool:
    return layout.path is not None and script.source == str(layout.path.joinpath(FILE_NAME))


def _share_of(layout: Layout, db: Store, objects: Catalog) -> Catalog:
    """What the layout claims or the file had before, less what its other files create."""
    from layout.sql.outline import named  # imports sqlglot

    def made_by(scripts: list[files.Script]) -> set[tuple[str, str]]:
        dialect = db.engine.script.DIALECT
        made = named(each for script in scripts for each in reader.read(script, dialect))
        return {(item.type, fold(item.name)) for item in made}

    def is_among(item: Object, made: set[tuple[str, str]]) -> bool:
        kind = "type" if item.type == "enum" else item.type
        name, table = fold(item.local_name), fold(item.local_table)
        hosts = {(host, table) for host in ("table", "view")}
        return not made.isdisjoint({(kind, name), *hosts})

    elsewhere = made_by([script for script in layout.scripts if not _is_dumped(script, layout)])
    before: set[tuple[str, str]] = set()
    if layout.owns or layout.ignore:
        before = made_by([script for script in layout.scripts if _is_dumped(script, layout)])
    claim = Claim(layout.owns, ignore=layout.ignore, home=db.session.home)
    claimed = {
        o.identity for o in (claim if layout.owns else claim.including(objects)).select(objects)
    }
    ours = (item for item in objects if item.identity in claimed or is_among(item, before))
    return [item for item in ours if not is_among(item, elsewhere)]


def _names_schema(statements: str, objects: Catalog, home: str) -> bool:
    """A dump leaves the store's own schema out of all but what is kept as text, such as a body."""
    written = re.escape(home.replace('"', '""'))
    name = rf"""(?<![\w$])["']?{written}["']?(?![\w$])"""
    own = {fold(item.name.partition("(")[0]) for item in objects if not item.schema}
    qualified = re.findall(rf'(?i){name}\s*\.\s*(?:"([^"]+)"|([\w$]+)|%I)', statements)
    if any(fold(quoted or bare) in {"", *own} for quoted, bare in qualified):
        return True
    return bool(re.search(rf"(?i)\bsearch_path\b[^;\n]*{name}", statements))


def _manifest(headers: list[Header], inventory: Catalog, engine: str, schema: str | None) -> str:
    keys: dict[str, object] = {"name": "main", "version": 1, "engine": engine, "schema": schema}
    if len(headers) == 1:
        (header,) = headers
        keys |= {"name": header.name, "version": header.layout_version}
        keys["record_format"] = header.record_format
        if all(map(Claim.of_header(header).owns, inventory)):  # else the dump has others' too
            keys["owns"] = header.owns
    return "".join(f"{line}\n" for line in manifest.lines(keys))
