"""Opening a file without changing it, whatever is at that path."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, cast

from layout import drivers
from layout.drivers.sqlite import SqliteConnection
from layout.engines.base import Options
from layout.engines.sqlite import copies, errors
from layout.model.errors import InvalidLayoutError, UnfitStoreError, WrongStoreError, unavailable
from layout.model.tuples import NamedTuple

MEMORY = ":memory:"
SIDE_FILES = ("-wal", "-shm", "-journal")
KEY_PRAGMAS = ("key", "hexkey", "textkey", "rekey", "hexrekey", "textrekey")
_EFFECTIVE_IDS = os.access in os.supports_effective_ids


class Access(NamedTuple):
    """How a file can be read without a trace."""

    mode: str | None  # the URI's query; None if there is no file
    status: os.stat_result | None = None


READ_WRITE, READ_ONLY, CREATE, UNLOCKED = "mode=rw", "mode=ro", "mode=rwc", "mode=ro&immutable=1"


class Place(NamedTuple):
    """Where a store is, and how it is to be opened."""

    path: str
    driver: Any
    mode: str = "rwc"  # the most that may be done to it, as a URI says it
    parameters: str = ""  # for the end of its URI
    memory: str = MEMORY  # its name, if it is in memory
    timeout: float | None = None
    unlock: Callable[[SqliteConnection, Callable[[], None]], None] | None = None  # around `setup`


def usual_driver() -> Any:
    """That of whichever library the name sqlite3 stands for now."""
    try:
        return drivers.load("sqlite3")
    except ImportError as error:
        raise WrongStoreError(f"SQLite needs a Python that was built with it ({error})") from None


def uri(path: str, mode: str) -> str:
    escaped = path.replace("%", "%25").replace("?", "%3F").replace("#", "%23")
    if os.name == "nt":
        escaped = "/" + escaped.replace("\\", "/")
    return f"file://{escaped}?{mode}"


def absolute(path: str) -> str:
    """Not abspath, which would resolve `link/..` to the wrong folder."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def connect(place: Place, mode: str, options: Options, **keywords: Any) -> SqliteConnection:
    """A connection of our own, which begins no transaction by itself."""
    connection = connect_as_asked(place, mode, options, {"isolation_level": None, **keywords})
    if options.setup:
        connection.raw.text_factory = str
    return connection


def connect_as_asked(
    place: Place, mode: str, options: Options, keywords: dict[str, Any]
) -> SqliteConnection:
    target = place.memory if place.path == MEMORY else uri(place.path, mode + place.parameters)
    connection = place.driver.connect(target, options.timeout, **keywords)
    try:
        if place.unlock:
            place.unlock(connection, partial(_set_up, connection, mode, options))
        else:
            _set_up(connection, mode, options)
    except BaseException:
        connection.close()
        raise
    return cast("SqliteConnection", connection)


def _set_up(connection: Any, mode: str, options: Options) -> None:
    if options.setup:
        pragmas = connection.pragmas_of(options.setup)
        if mode and not pragmas.isdisjoint(KEY_PRAGMAS) and not _can_encrypt(connection):
            raise InvalidLayoutError(
                "`setup` gives a key, but Python's own SQLite cannot encrypt, and ignores it. "
                "Name the store as sqlite+pysqlcipher:///app.db, which opens it with sqlcipher3."
            )


def _can_encrypt(connection: SqliteConnection) -> bool:
    """Python may have been built with SQLCipher, SQLite3 Multiple Ciphers or SEE."""
    answers = connection.run("PRAGMA cipher_version") or connection.run("PRAGMA cipher")
    return bool(answers) or "CODEC" in str(connection.run("PRAGMA compile_options"))


def require_harmless_reader(place: Place, label: str, options: Options) -> None:
    """For a connection that stays open, and so cannot be read without locks as a check is."""
    copies.driver_for(place.path, place.driver, label, may_be_another=False)
    if choose_access(place, label, options._replace(recover=True)).mode == UNLOCKED:
        raise unavailable(
            label,
            "it is a WAL store that this user may not write to, and nobody has it open. A reader "
            "would leave -wal and -shm files that lock its owner out. Open it while the owner "
            "does, or check it with ensure_layout() and connect with ?immutable=1.",
        )


def choose_access(place: Place, label: str, options: Options) -> Access:
    """Look before opening: SQLite overwrites a 1-byte file, deletes a -wal that it finds beside an
    empty one, checkpoints on closing, and hangs on a FIFO. The file's bytes are never read here,
    because closing any descriptor drops the locks that this process holds on it."""
    path, recover = place.path, options.recover and place.mode != "ro"
    try:
        # The -wal first: it only ever grows after the main file has.
        wal, journal = _beside(path, "-wal", label), _beside(path, "-journal", label)
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):  # the side files are beside the real one
            path = os.path.realpath(path)
            wal, journal = _beside(path, "-wal", label), _beside(path, "-journal", label)
            status = os.stat(path)
        _require_regular(path, status, label)
    except FileNotFoundError:
        if wal and wal.st_size:
            problem = "the file is missing, but its -wal file holds data"
            raise UnfitStoreError("damaged", problem) from None
        return Access(None)
    except OSError as error:
        raise unavailable(label, f"{error.strerror}") from None
    has_commits = wal is not None and wal.st_size > 0
    refuse_false_emptiness(status.st_size, has_commits)
    if may_write(path):
        if has_commits or (journal and not recover):
            return Access(READ_ONLY, status)
        if may_write(os.path.dirname(path)) or not _is_wal(place, options):
            return Access(READ_WRITE, status)
    # A reader that cannot write would leave -wal and -shm files that the owner cannot write.
    if wal and os.path.exists(path + "-shm"):
        return Access(READ_ONLY, status)
    if has_commits:
        raise unavailable(label, "its -wal file needs recovery by someone who may write to it")
    return Access(UNLOCKED if not journal and _is_wal(place, options) else READ_ONLY, status)


def refuse_false_emptiness(size: int, has_commits: bool) -> None:
    """SQLite would take either of these for an empty store, and destroy what is there."""
    if size == 1:
        raise UnfitStoreError("not-a-database", "it is not a SQLite database")
    if size == 0 and has_commits:
        raise UnfitStoreError("damaged", "the file is empty, but its -wal file holds data")


def wal_holds_data(path: str) -> bool:
    try:
        return os.path.getsize(os.path.realpath(path) + "-wal") > 0
    except FileNotFoundError:
        return False


def may_write(path: str) -> bool:
    return os.access(path, os.W_OK, effective_ids=_EFFECTIVE_IDS)


def is_undisturbed(path: str, before: os.stat_result) -> bool:
    """Whether a file that was read without locks can be trusted to have stood still."""
    try:
        has_commits, after = wal_holds_data(path), os.stat(path)
    except OSError:
        return False
    facts = ("st_ino", "st_size", "st_mtime_ns")
    return not has_commits and all(getattr(before, f) == getattr(after, f) for f in facts)


def _beside(path: str, ending: str, label: str) -> os.stat_result | None:
    if not os.access(side_file := path + ending, os.F_OK, effective_ids=_EFFECTIVE_IDS):
        return None  # at half the cost of a failing stat
    try:
        status = os.stat(side_file)
    except FileNotFoundError:
        return None
    _require_regular(side_file, status, label)
    return status


def _require_regular(path: str, status: os.stat_result, label: str) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise unavailable(label, f"{os.path.basename(path.rstrip(os.sep))} is {kind}")


def _is_wal(place: Place, options: Options) -> bool:
    """Without locks, SQLite declines a WAL store before it creates anything."""
    keyed = options if place.driver.can_encrypt else Options()
    with closing(connect(place._replace(parameters=""), "mode=ro&nolock=1", keyed)) as probe:
        try:
            probe.run("PRAGMA schema_version")
        except probe.Error as error:
            return bool(probe.code_of(error) == errors.CANTOPEN)
    return False
