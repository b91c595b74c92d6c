"""Other copies of SQLite in this process, such as those of apsw, pysqlite3 and SQLCipher.

POSIX locks belong to the process, and one copy does not know another's. Merely reading a file and
closing it drops the other copy's locks, after which committed rows can be lost.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from layout import drivers
from layout.model.errors import WrongStoreError

CHUNK = 1 << 20

_ATTEMPTS = 10  # another thread's connection may come or go between two looks
_NAMES = ("sqlite", "sqlcipher", "libsql", "turso", "apsw", ".QtSql")
_NATIVE = (".so", ".dylib")
_WITHOUT_OWN_FILE = ("_sqlite3", "adbc_driver_sqlite")  # built in, and loaded by another module

held: dict[int, tuple[Any, str]] = {}  # the files that this package has open, with their drivers


def driver_for(path: str, ours: Any, label: str, *, may_be_another: bool) -> Any:
    """The adapter through which a file can be opened safely: `ours`, unless another has it."""
    libraries = _libraries(ours, len(sys.modules))
    for _ in range(_ATTEMPTS):
        suspects = {
            name: sure for name in libraries if (sure := _holds(name, path, ours)) is not False
        }
        if not suspects:
            return ours
        held_before = list(held.values())
        if not is_open_here(path):
            return ours
        if holder := next(filter(suspects.get, suspects), None):
            if may_be_another:
                return drivers.load(holder)
        # Nothing says whose the descriptor is, unless it is one of our own copy's.
        elif _is_among(path, _files_of(ours, held_before)):
            return ours
    raise WrongStoreError.about(
        label,
        "this process has the file open, as far as can be told through "
        f"{' or '.join(suspects)}. Opening it by its path would drop that library's locks, and "
        "could lose its writes. Pass the connection instead, or make this call before connecting.",
    )


def _files_of(driver: Any, earlier: list[tuple[Any, str]]) -> Iterator[str]:
    yield from [file for kind, file in [*earlier, *held.values()] if kind.Error is driver.Error]
    yield from driver.open_files()


@lru_cache(4)
def _libraries(ours: Any, modules_loaded: int) -> list[str]:
    """Those that are loaded and have a SQLite of their own, going by their modules' names."""
    found, loaded = set(), list(sys.modules)
    for name in (name for part in _NAMES for name in loaded if part in name):
        known = getattr(sys.modules.get(name), "__dict__", {})
        is_native = str(known.get("__file__")).endswith(_NATIVE) or name in _WITHOUT_OWN_FILE
        is_ours = known.get("Error") is ours.Error
        if is_native and not is_ours and not name.startswith("sqlglot."):  # a dialect's module
            found.add(name.partition(".")[0])
    return sorted(found) if os.name == "posix" else []  # elsewhere, locks belong to a handle


def _holds(library: str, path: str, ours: Any) -> bool | None:
    """None if the library cannot be asked."""
    apsw = sys.modules.get("apsw") if library == "apsw" else None
    if apsw is None or not hasattr(apsw, "connections"):
        return None
    is_systems = ours.opens_scratch in ("sqlite3", "_sqlite3")
    if is_systems and not apsw.using_amalgamation and apsw.sqlite_lib_version() == ours.version:
        return False  # it shares the system's copy
    adapter = drivers.load("apsw")
    try:
        return _is_among(path, adapter.open_files())
    except adapter.Error:  # a connection is busy in another thread
        return None


def _is_among(path: str, files: Iterable[str | int]) -> bool:
    wanted = identity(path)
    return wanted is not None and any(identity(file) == wanted for file in files)


def identity(file: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_dev


def is_open_here(file: str) -> bool:
    """Whether a descriptor of this process has the file open. In doubt, one has."""
    try:
        return _is_among(file, _descriptors())
    except OSError:
        return os.path.exists(file)


def bytes_of(file: str) -> Iterator[bytes]:
    """Read a locked store through SQLite's own descriptor, as closing another drops the locks."""
    if os.name != "posix":
        with open(file, "rb") as opened:
            yield from iter(lambda: opened.read(CHUNK), b"")
        return
    descriptor = next((each for each in _descriptors() if _is_among(file, [each])), -1)
    offset = 0
    while chunk := os.pread(descriptor, CHUNK, offset):
        yield chunk
        offset += len(chunk)


def _descriptors() -> list[int]:
    return list(map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")))
