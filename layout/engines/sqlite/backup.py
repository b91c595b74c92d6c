"""A consistent copy of a store, made under its write lock."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count, dropwhile, zip_longest

from layout import drivers
from layout.engines.base import Options
from layout.engines.sqlite import copies, errors, opening
from layout.engines.sqlite.session import SqliteSession
from layout.model.errors import InvalidLayoutError, unavailable


def back_up(db: SqliteSession, target: str, version: int | None) -> str:
    if not (file := db.connection.file):
        raise InvalidLayoutError("a store in memory cannot be backed up")
    if not target:
        raise InvalidLayoutError("the backup's path is empty. Name a new file, or a folder.")
    if os.path.realpath(target) in (os.path.realpath(file) + end for end in opening.SIDE_FILES):
        raise InvalidLayoutError(f"{target}: SQLite keeps that name for itself, and deletes it")
    names = _unused_names(target, file, version) if os.path.isdir(target) else None
    if names:
        target = next(names)
    elif _is_taken(target):
        raise InvalidLayoutError(
            f"{target} exists, and a backup overwrites nothing. Name a new file, or a folder."
        )
    elif not os.path.isdir(os.path.dirname(target) or os.curdir):
        raise InvalidLayoutError(f"{target}: the backup's folder does not exist")
    # Under another name until it is whole, so that a kill leaves nothing that looks like a backup.
    draft = opening.absolute(f"{target}.{os.urandom(4).hex()}.partial")
    try:
        _create_like(draft, os.stat(file))
        _copy(db, file, draft)
        while True:
            try:
                _publish(draft, target)
                return target
            except FileExistsError:  # another process has backed up a store of the same name
                if not names:
                    raise
                target = next(names)
    except OSError as error:
        raise unavailable(db.label, f"cannot write {target}: {error.strerror}") from None
    finally:
        for suffix in "", *opening.SIDE_FILES:
            with suppress(OSError):
                os.unlink(draft + suffix)


def _copy(db: SqliteSession, file: str, draft: str) -> None:
    signs_of_a_key = [errors.NOTADB]
    if db.driver.can_encrypt:  # the start may be plain text, and the rest then reads as anything
        signs_of_a_key += errors.ERROR, errors.CORRUPT
    with db.unless(signs_of_a_key):
        # A connection that is writing cannot be a backup's source, but its lock admits readers.
        return db.connection.copy(opening.uri(file, opening.READ_ONLY), draft, db.options.timeout)
    # It is encrypted, and SQLite tells nobody the key. The reader got its lock, so the file holds
    # nothing uncommitted, and ours keeps writers out. Its bytes keep the key and the settings.
    _copy_bytes(copies.bytes_of(file), draft)
    if opening.wal_holds_data(file):  # after the main file, which a checkpoint may be changing
        _create_like(draft + "-wal", os.stat(file))
        with open(os.path.realpath(file) + "-wal", "rb") as wal:  # SQLite keeps no lock on it
            _copy_bytes(iter(partial(wal.read, copies.CHUNK), b""), draft + "-wal")
        _checkpoint(db, draft)
    return None


def _copy_bytes(chunks: Iterable[bytes], target: str) -> None:
    with open(target, "wb") as written:
        written.writelines(chunks)
        written.flush()
        os.fsync(written.fileno())


def _checkpoint(db: SqliteSession, draft: str) -> None:
    """The last connection to close moves the -wal file's pages over, without reading them."""
    place = opening.Place(draft, drivers.load(db.driver.opens_scratch))
    with closing(opening.connect(place, opening.READ_WRITE, Options())) as keyless:
        keyless.run(f"PRAGMA page_size = {db.value('PRAGMA main.page_size')}")
        with suppress(keyless.Error):
            keyless.run("PRAGMA schema_version")
    if opening.wal_holds_data(draft):
        raise unavailable(db.label, "its -wal file cannot be backed up. Checkpoint it first.")


def _is_taken(path: str) -> bool:
    """SQLite would apply a leftover -wal or -journal to the copy."""
    return any(os.path.lexists(path + suffix) for suffix in ("", *opening.SIDE_FILES))


def _unused_names(folder: str, file: str, version: int | None) -> Iterator[str]:
    """Stores in several folders may have one name, so it says where this one is."""
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    home, here = (os.path.realpath(each).split(os.sep) for each in (os.path.dirname(file), folder))
    apart = dropwhile(lambda pair: pair[0] == pair[1], zip_longest(home, here))
    place = "-".join(name for name, _ in apart if name)[-100:].replace(":", "")
    parts = os.path.basename(file), f"v{version}" if version else "legacy", moment, place
    stem = os.path.join(folder, ".".join(filter(None, parts)))
    names = (f"{stem}{f'-{n}' if n > 1 else ''}.bak" for n in count(1))
    return (path for path in names if not _is_taken(path))


def _create_like(path: str, model: os.stat_result) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    mode = stat.S_IMODE(model.st_mode)
    if hasattr(os, "chown"):
        for owner in (-1, model.st_gid), (model.st_uid, -1):  # either may be allowed alone
            with suppress(OSError):
                os.chown(path, *owner)
        if os.stat(path).st_gid != model.st_gid:
            mode &= ~stat.S_IRWXG  # what the store's group may do is not for another group
    os.chmod(path, mode)


def _publish(draft: str, target: str) -> None:
    try:
        os.link(draft, target)  # unlike a rename, this fails if the name was taken meanwhile
    except OSError:  # perhaps a file system without hard links
        if os.path.lexists(target):
            raise
        os.rename(draft, target)
    if os.name == "posix":
        folder = os.open(os.path.dirname(draft), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
