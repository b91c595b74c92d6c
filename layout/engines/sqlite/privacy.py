"""Stores that only their owner may read."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from layout.engines.sqlite.opening import SIDE_FILES, absolute, unavailable
from layout.errors import InvalidLayoutError

_FOLDER_MODE, _FILE_MODE = 0o700, 0o600


def inspect(file: str) -> None:
    """Refuse a place where someone else could read the store or put another in its stead."""
    if os.name != "posix":
        raise InvalidLayoutError("private=True needs POSIX permissions")
    with _reporting(file):
        for path in _folder(file), *_files(file):
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            if stat.S_ISLNK(status.st_mode):
                problem = "is a symbolic link"
            elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                problem = f"can be written by others (mode {stat.S_IMODE(status.st_mode):o})"
            elif os.geteuid() not in (0, status.st_uid) and status.st_uid != 0:
                problem = "belongs to another user"
            else:
                continue
            raise unavailable(file, f"it cannot be private, because {path} {problem}")


def is_unused(file: str) -> bool:
    return not os.path.exists(file) or (os.path.isfile(file) and os.path.getsize(file) == 0)


def create(file: str) -> None:
    """Make the empty file private before it holds anything. SQLite gives side files its mode."""
    with _reporting(file):
        _make_folders(_folder(file))
        # Closing a descriptor on the store itself would drop a racing thread's locks.
        draft = f"{file}-{os.urandom(6).hex()}"
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _FILE_MODE))
        try:
            with suppress(FileExistsError):
                os.link(draft, file)
        finally:
            os.unlink(draft)
    inspect(file)
    tighten(file)


def tighten(file: str) -> None:
    with _reporting(file):
        for path in _files(file):
            with suppress(FileNotFoundError):
                if (mode := stat.S_IMODE(os.lstat(path).st_mode)) & ~_FILE_MODE:
                    os.chmod(path, mode & _FILE_MODE)


def _folder(file: str) -> str:
    """Not normpath, which would resolve `link/..` to the wrong folder."""
    folder = os.path.dirname(absolute(file))
    while os.path.basename(folder) == os.curdir:  # lstat follows the link in `link/.`
        folder = os.path.dirname(folder)
    return folder


def _files(file: str) -> list[str]:
    return [file, *(file + suffix for suffix in SIDE_FILES)]


def _make_folders(folder: str) -> None:
    """os.makedirs gives the mode to the last folder only."""
    if not os.path.isdir(folder):
        _make_folders(os.path.dirname(folder))
        with suppress(FileExistsError):
            os.mkdir(folder, _FOLDER_MODE)


@contextmanager
def _reporting(file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unavailable(file, f"{error.filename}: {error.strerror}") from None
