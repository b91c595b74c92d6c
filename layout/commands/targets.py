"""From a command's arguments to the stores that it visits."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import cached_property
from glob import iglob
from typing import Any, NamedTuple

import click

from layout import engines
from layout.commands.output import progress
from layout.engines.base import Options
from layout.model.errors import InvalidLayoutError, LayoutError, StoreUnavailableError
from layout.model.ownership import is_pattern, matches
from layout.model.urls import is_connection_string, is_url, redacted
from layout.store import Store, connect, require_schemas

_FILES = engines.named().files
_BACKUP = ".bak"  # no pattern takes one in, unless it asks for it


class _Database:
    """All its schemas share one connection, in each process."""

    def __init__(self, address: str, options: Options) -> None:
        self._address, self._options = address, options

    @cached_property
    def opened(self) -> Store:
        stack = click.get_current_context().with_resource(ExitStack())
        return stack.enter_context(connect(self._address, None, self._options))

    def __reduce__(self) -> tuple[object, ...]:
        return _Database, (self._address, self._options)


class Target(NamedTuple):
    address: str
    options: Options
    database: _Database | None = None  # if it is one of the schemas that match a pattern

    @property
    def store(self) -> object:
        return self.database.opened.session.connection if self.database else self.address

    @property
    def label(self) -> str:
        schema = self.options.schema
        return redacted(self.address) + (f" (schema {schema})" if schema else "")

    @property
    def keywords(self) -> dict[str, Any]:
        return {key: value for key, value in self.options._asdict().items() if key != "recover"}

    def identity(self) -> object:
        """The same for every name of a file. A server's store is known only by its URL."""
        with suppress(LayoutError, OSError, ValueError):  # its visit says what is wrong
            engine = engines.at(self.address)
            if "files" not in engine.abilities:
                return engine.name, self.address.partition("://")[2], self.options.schema
            if file := engine.files.file_of(self.address):
                return _identity_of(os.path.realpath(file))
        return self.address


def _identity_of(path: str) -> object:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        folder, name = os.path.split(path)
        # The file system may ignore case.
        return (_identity_of(folder), name.casefold()) if name else path
    return status.st_dev, status.st_ino


def targets(addresses: Sequence[str], options: Options) -> list[Target]:
    """With a pattern for --schema, each address stands for the schemas that match."""
    if not is_pattern(options.schema):
        return [Target(address, options) for address in addresses]
    found = [target for address in addresses for target in _schemas_of(address, options)]
    if not found:
        raise InvalidLayoutError(f"no schema matches {options.schema}")
    return found


def _schemas_of(address: str, options: Options) -> list[Target]:
    pattern = options.schema or ""
    require_schemas(engines.at(address), pattern)
    database = _Database(address, options)
    try:
        db = database.opened
    except StoreUnavailableError:
        return [Target(address, options)]  # its visit says why, and the others go on
    names = (name for name in db.engine.schemas.names(db.session) if matches((pattern,), name))
    return [Target(address, options._replace(schema=name), database) for name in names]


def expand(arguments: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Folders and patterns become the stores in them, and `-` the paths on standard input."""
    if patterns and not any(map(os.path.isdir, arguments)):
        raise InvalidLayoutError("--glob chooses among the files of a folder, but none was named")
    stores = [store for argument in arguments for store in _expand(argument, patterns)]
    named = set(stores)
    # A shell's `*` takes in the side files of the stores that it finds.
    return [
        s for s in stores if not (s.endswith(_FILES.SIDE_FILES) and s.rpartition("-")[0] in named)
    ]


def _expand(argument: str, patterns: Sequence[str]) -> list[str]:
    if argument == "-":
        found, nothing = list(_from_input()), "standard input names no store"
    elif os.path.isdir(argument):
        found = _stores_among(_matching(patterns, argument) if patterns else _usual(argument))
        wanted = " or ".join(patterns or [f"*{ending}" for ending in _FILES.USUAL_ENDINGS])
        nothing = f"nothing in the folder {argument} matches {wanted}"
    elif is_url(argument) or os.path.lexists(argument) or not is_pattern(argument):
        return [argument]
    else:
        found, nothing = _stores_among(_matching([argument], "")), f"nothing matches {argument}"
        # A new store may well have a ? in its name, and a password a *.
        if not found and ("*" not in argument or is_connection_string(argument)):
            return [argument]
    if not found:
        raise InvalidLayoutError(nothing)
    return found


def _usual(folder: str) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        raise InvalidLayoutError(f"{error.filename}: cannot list it: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=unreadable):
        yield from (
            os.path.join(parent, n) for n in names if n.lower().endswith(_FILES.USUAL_ENDINGS)
        )


def _matching(patterns: Sequence[str], folder: str) -> Iterator[str]:
    for pattern in patterns:
        names = iglob(pattern, root_dir=folder or None, recursive=True)
        wanted = (n for n in names if pattern.endswith(_BACKUP) or not n.endswith(_BACKUP))
        yield from (os.path.join(folder, name) for name in wanted)


def _stores_among(paths: Iterable[str]) -> list[str]:
    """Each file once, however many links lead to it."""
    stores: dict[object, str] = {}
    for path in sorted(paths, key=len):
        try:
            status = os.stat(path)
        except OSError:
            continue
        if not (stat.S_ISDIR(status.st_mode) or _FILES.is_kept_beside_stores(path)):
            stores.setdefault((status.st_dev, status.st_ino), path)
    return sorted(stores.values())


def _from_input() -> Iterator[str]:
    with progress.hidden() if sys.stdin.isatty() else nullcontext():
        data = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf")
    lines = data.split(b"\0") if b"\0" in data else data.splitlines()
    return (os.fsdecode(line) for line in lines if line.strip())
