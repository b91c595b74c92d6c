"""What only a store that is a file needs: making it, handing it over, and keeping it private."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from layout.engines.base import Options
from layout.engines.sqlite import copies, lock, opening
from layout.engines.sqlite.session import InMemory, SqliteSession, place_of
from layout.model.errors import InvalidLayoutError, WrongStoreError, unavailable

if TYPE_CHECKING:
    from layout.engines.sqlite.scratch.script import SqliteProgram

SIDE_FILES = opening.SIDE_FILES
USUAL_ENDINGS = (".db", ".sqlite", ".sqlite3")
_OBJECTS_FILE = r"[0-9a-f]{64}\.sqlite"  # of a Durable Object, or a local D1 database
_FOLDER_MODE, _FILE_MODE = 0o700, 0o600


def file_of(address: str) -> str | None:
    path = place_of(address).path
    return None if path == opening.MEMORY else path


def is_kept_beside_stores(path: str) -> bool:
    return path.endswith(SIDE_FILES) or _is_wranglers(path)


def _is_wranglers(path: str) -> bool:
    """Its runtime keeps alarms in a metadata.sqlite. Elsewhere, that name may be a store's."""
    import re  # opening a store has no use for these
    from glob import iglob

    if os.path.basename(path) != "metadata.sqlite":
        return False
    folder = os.path.dirname(os.path.abspath(path))
    if any(part.startswith((".wrangler", "miniflare-")) for part in folder.split(os.sep)):
        return True
    return any(re.fullmatch(_OBJECTS_FILE, name) for name in iglob("*.sqlite", root_dir=folder))


def foreign_mark(db: SqliteSession, program: SqliteProgram) -> str | None:
    for name in "application_id", "user_version":
        value = db.value(f"PRAGMA main.{name}")
        if value and str(value) != program.settings.get(name):
            return f"it has no objects, but its {name} is {value}"
    return None


def create(db: SqliteSession, program: SqliteProgram) -> None:
    """Make the file, with the settings that SQLite silently ignores inside a transaction."""
    require_encryption_if_keyed(db, program)
    db.open_for_writing(create=True)
    settings = program.settings
    early = [name for name in ("page_size", "encoding", "auto_vacuum") if name in settings]
    if db.connection.in_transaction or not (early or "journal_mode" in settings):
        return
    if db.patiently(lambda: _is_empty(db)):
        for name in early:
            # Compiling these prepares the first page. Running auto_vacuum would also rewrite
            # that of a store which a racer has made meanwhile.
            db.patiently(partial(db.run, f"EXPLAIN PRAGMA main.{name} = {settings[name]}"))
        if "journal_mode" in settings and db.connection.file:
            db.patiently(lambda: _switch_to_wal_if_empty(db))


def require_encryption_if_keyed(db: SqliteSession, program: SqliteProgram) -> None:
    """Whoever has given a key must not get a new store in plain text."""
    has_variable = bool(os.environ.get("LAYOUT_KEY")) and not db.is_borrowed
    is_in_memory = isinstance(db, InMemory) or db.label == opening.MEMORY
    if not (program.keying or has_variable) or is_in_memory:
        return
    if db.run("PRAGMA cipher_provider"):  # SQLCipher answers once it has a key
        return
    way_out = "Name the store as sqlite+pysqlcipher:///app.db, with the key in LAYOUT_KEY"
    if program.keying:
        raise program.keying.invalid(
            f"a key among the statements would not encrypt the store. {way_out}."
        )
    raise WrongStoreError.about(
        db.label,
        f"LAYOUT_KEY is set, but this store would not be encrypted. {way_out}, or unset that.",
    )


def _switch_to_wal_if_empty(db: SqliteSession) -> None:
    """The switch changes the file but cannot share a transaction with the look that allows it.
    Exclusive locking carries the write lock across, so no racer's new store is switched."""
    locking = db.value("PRAGMA main.locking_mode")
    with ExitStack() as cleanup:
        cleanup.callback(db.quietly, f"PRAGMA main.locking_mode = {locking}")
        cleanup.callback(db.quietly, "ROLLBACK")
        db.run("BEGIN IMMEDIATE")
        wanted = _is_empty(db) and db.value("PRAGMA main.journal_mode") != "wal"
        if wanted:
            db.run("PRAGMA main.locking_mode = EXCLUSIVE")
    if wanted:
        db.run("PRAGMA main.journal_mode = WAL")


def _is_empty(db: SqliteSession) -> bool:
    return not db.run("SELECT 1 FROM main.sqlite_master LIMIT 1")


class ApplicationSession(SqliteSession):
    """The connection that open_store gives the application. It is closed unless all goes well."""

    def __init__(self, address: str, options: Options, keywords: dict[str, Any]) -> None:
        place = place_of(address)
        super().__init__(place.driver, place.path, options)
        self._is_file = place.path != opening.MEMORY
        self._place = place._replace(path=opening.absolute(place.path)) if self._is_file else place
        # autocommit=False begins a transaction at once, in which the PRAGMAs would be ignored.
        self._late = {name: keywords.pop(name) for name in keywords.keys() & {"autocommit"}}
        self._keywords = keywords

    @contextmanager
    def opened(self) -> Iterator[Self]:
        place, mode = self._place, ""
        if self._is_file:
            opening.require_harmless_reader(place, self.label, self.options)
            mode = opening.READ_ONLY if place.mode == "ro" else opening.READ_WRITE
        with ExitStack() as undoing:
            copies.held[id(self)] = self.driver, place.path  # until `configure` has it watched
            undoing.callback(copies.held.pop, id(self))
            self.connection = opening.connect_as_asked(place, mode, self.options, self._keywords)
            try:
                yield self
            except BaseException:
                self.connection.close()
                raise

    def configure(self, *, wal: bool, foreign_keys: bool) -> None:
        if wal and self._place.mode != "ro":
            self.patiently(lambda: self.run("PRAGMA journal_mode = WAL"))
        self.run(f"PRAGMA foreign_keys = {'ON' if foreign_keys else 'OFF'}")
        lock.watch(self.connection)
        for name, value in self._late.items():
            setattr(self.connection.raw, name, value)


def require_private(file: str) -> None:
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


def create_private(file: str) -> None:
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
    require_private(file)
    tighten(file)


def tighten(file: str) -> None:
    with _reporting(file):
        for path in _files(file):
            with suppress(FileNotFoundError):
                if (mode := stat.S_IMODE(os.lstat(path).st_mode)) & ~_FILE_MODE:
                    os.chmod(path, mode & _FILE_MODE)


def _folder(file: str) -> str:
    """Not normpath, which would resolve `link/..` to the wrong folder."""
    folder = os.path.dirname(opening.absolute(file))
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
