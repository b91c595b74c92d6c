"""Starting a layout from a store that exists."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from layout.catalog import Catalog
from layout.claims import Claim
from layout.engines import connect
from layout.engines.protocol import Options, UnfitStoreError
from layout.errors import IncompatibleStoreError, InvalidLayoutError
from layout.gate import readable
from layout.header import Header
from layout.report import Report, Verdict
from layout.source import files, manifest
from layout.survey import read_headers


class Dump(NamedTuple):
    statements: str
    manifest: str
    has_header: bool


def dump(store: object, options: Options) -> Dump:
    headers: list[Header] = []
    with connect(store, None, options) as db, readable(db):
        if not (inventory := db.inventory()):
            report = Report(
                Verdict.FRESH, store=db.label, summary="it is missing or has no objects"
            )
            raise IncompatibleStoreError(str(report), report)
        with suppress(UnfitStoreError):  # the statements are worth having whatever the header is
            headers = list(read_headers(db).values())
        return Dump(db.dump(), _manifest(headers, inventory, db.editor().engine), bool(headers))


def save(dumped: Dump, folder: Path) -> list[Path]:
    """Write a new layout's files. Nothing is written if the folder has a layout already."""
    contents = {
        folder / "schema.sql": dumped.statements,
        folder / manifest.FILE_NAME: dumped.manifest,
    }
    taken = [str(path) for path in contents if path.exists() or path.is_symlink()]
    if folder.is_dir():
        taken += map(str, files.statement_files(files.place(folder)))
    if taken:
        raise InvalidLayoutError(f"{taken[0]} exists, and nothing was written. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in contents.items():
            with path.open("xb") as stream:
                stream.write(text.encode("utf-8", "surrogateescape"))
    except OSError as error:
        raise InvalidLayoutError(f"{error.filename}: cannot write it: {error.strerror}") from None
    return list(contents)


def _manifest(headers: list[Header], inventory: Catalog, engine: str) -> str:
    keys: dict[str, object] = {"name": "main", "version": 1, "engine": engine}
    if len(headers) == 1:
        (header,) = headers
        keys |= {"name": header.name, "version": header.layout_version}
        keys["record_format"] = header.record_format
        if all(map(Claim.of_header(header).owns, inventory)):  # else the dump has others' too
            keys["owns"] = header.owns
    lines = (
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value
    )
    return "".join(lines)
