"""Reading text as people save it, from a folder or from inside a package."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol

from layout.model.errors import InvalidLayoutError
from layout.model.tuples import NamedTuple

MAX_BYTES = 32 * 1024 * 1024
MAX_OBJECTS = 20_000
STEPS = "upgrades"  # the subfolder that holds them
UNDO_WORDS = ("down", "dn", "downgrade", "undo", "rollback", "revert")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDOING = (".down.sql", ".undo.sql", ".rollback.sql")


class Script(NamedTuple):
    """SQL text, and where it came from."""

    source: str
    text: str


if TYPE_CHECKING:

    class Place(Protocol):
        """The part of `importlib.resources.abc.Traversable` that a layout needs."""

        @property
        def name(self) -> str: ...
        def is_dir(self) -> bool: ...
        def is_file(self) -> bool: ...
        def iterdir(self) -> Iterator[Place]: ...
        def joinpath(self, name: str, /) -> Place: ...
        def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


class DiskPlace:
    """A path as a Place. Importing pathlib would cost more than checking a store."""

    def __init__(self, path: str, absolute: str | None = None) -> None:
        self._shown = path
        self._path = absolute or os.path.abspath(path)  # steps are read after any chdir

    def __str__(self) -> str:
        return self._shown

    def __fspath__(self) -> str:
        return self._path

    @property
    def name(self) -> str:
        return os.path.basename(self._path)

    @property
    def parent(self) -> DiskPlace:
        return self.joinpath(os.pardir)

    def is_dir(self) -> bool:
        return os.path.isdir(self._path)

    def is_file(self) -> bool:
        return os.path.isfile(self._path)

    def iterdir(self) -> Iterator[DiskPlace]:
        return map(self.joinpath, os.listdir(self._path))

    def joinpath(self, name: str, /) -> DiskPlace:
        shown, path = (os.path.normpath(os.path.join(p, name)) for p in (self._shown, self._path))
        return DiskPlace(shown, path)

    def open(self, mode: Literal["rb"], /) -> IO[bytes]:
        return open(self._path, "rb")


def place(path: Any, folder: Place | None = None) -> Place:
    """Find a path or a Traversable. A relative path starts at `folder`, if there is one."""
    if not isinstance(path, str | os.PathLike):
        if not hasattr(path, "iterdir"):
            raise InvalidLayoutError(f"expected the path of a folder or file, not {path!r:.80}")
        found: Place = path
        return found
    if isinstance(path, DiskPlace):
        return path
    name = os.fsdecode(path)
    if folder is None or os.path.isabs(name):
        return DiskPlace(name)
    for part in name.replace("\\", "/").split("/"):
        if part == "..":
            folder = parent(folder)
        elif part not in ("", "."):
            folder = folder.joinpath(part)
    return folder


def parent(child: Place) -> Place:
    found: Place = getattr(child, "parent", None) or child.joinpath("..")
    return found


def order_of(name: str) -> tuple[list[int | str], str]:
    # Without its ending, a.sql precedes a2.sql; and a version 1.1 follows a version 1.
    pieces = re.split("([0-9]+)", name.lower().partition(".sql")[0])
    pieces = ["\uffff" if piece == "." else piece for piece in pieces]
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def listing(folder: Place) -> list[Place]:
    """What a folder holds, less hidden files, in natural order: 2_a before 10_b."""
    try:
        shown = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
        return sorted(shown, key=lambda entry: order_of(entry.name))
    except OSError as error:
        raise InvalidLayoutError(f"{folder}: cannot list it: {error.strerror}") from None


def statement_files(entries: Iterable[Place]) -> list[Place]:
    def counts(entry: Place) -> bool:
        name = entry.name.lower().removesuffix(".gz")
        return name.endswith(".sql") and not is_undoing(entry) and not entry.is_dir()

    return list(filter(counts, entries))


def is_undoing(file: Place) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_UNDOING)


def may_be_migrations(name: str) -> bool:
    """Whether an entry's name is worth the import of `migrations`. An ordinary name is not."""
    if name.startswith(("V", "U", "B", "R")) and name[1:2] in "0123456789_":
        return True
    name = name.lower().removesuffix(".gz")
    words = name.replace("-", ".").replace("_", ".").split(".")
    if words[-1] == "sql" and not set(words).isdisjoint(UNDO_WORDS):
        return True
    if name.removeprefix("v")[:1].isdigit():
        return words[-1] != "sql"
    return name.startswith(("before", "after")) and "migrate" in name


def may_have_sections(text: str) -> bool:
    """Whether a file is worth the import of `sections`. An ordinary file is not."""
    comments = "\n".join([piece.partition("\n")[0] for piece in text.split("--")[1:]]).lower()
    if any(word in comments for word in (*UNDO_WORDS, "drop below")):
        words = "|".join((*UNDO_WORDS, "downs", "create above"))
        hint = rf"(?m)^[^\w\n]*(?:(?:goose|rambler|mi[gc]rate|migration)\W+)?(?:{words})\b"
        if re.search(hint, comments):
            return True
    return "!" in text and ("!Ups" in text or "!Downs" in text)


def read_scripts(files: Iterable[Place]) -> list[Script]:
    scripts, room = [], MAX_BYTES
    for file in files:
        data = _read_bytes(file, room)
        room -= len(data)
        scripts.append(Script(str(file), _decode(data, str(file))))
    return scripts


def read_text(file: Place) -> str:
    return _decode(_read_bytes(file, MAX_BYTES), str(file))


def too_large(source: object) -> InvalidLayoutError:
    return InvalidLayoutError(f"{source}: the statements pass the limit of {MAX_BYTES >> 20} MiB")


def _read_bytes(file: Place, room: int) -> bytes:
    if not file.is_file():
        exists = file.is_dir() or (isinstance(file, DiskPlace) and os.path.exists(file))
        problem = "not a regular file" if exists else "no such file or folder"
        raise InvalidLayoutError(f"{file}: {problem}")
    try:
        with file.open("rb") as stream:
            data = stream.read(room + 1)
    except OSError as error:
        raise InvalidLayoutError(f"{file}: cannot read it: {error.strerror}") from None
    if len(data) <= room and data.startswith(b"\x1f\x8b"):
        data = _unpack(data, room + 1, str(file))
    if len(data) > room:
        raise too_large(file)
    return data


def _unpack(data: bytes, most: int, source: str) -> bytes:
    import gzip
    import io
    import zlib

    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidLayoutError(f"{source}: not a valid gzip file: {error}") from None


def _decode(data: bytes, source: str) -> str:
    if data.startswith(b"SQLite format 3\0"):
        raise InvalidLayoutError(
            f"{source}: this is a store, not SQL text. `layout dump` prints its statements."
        )
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InvalidLayoutError.at(
            f"{source}:{line}",
            f"not valid {encoding.upper()} (byte 0x{data[error.start]:02x}). "
            "Save the file as UTF-8.",
        ) from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InvalidLayoutError.at(
            f"{source}:{line}",
            "a NUL character, as in UTF-16 without a byte-order mark. Save the file as UTF-8.",
        )
    return text
