"""The two ways to hold a store: by its path, and through the caller's connection."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from layout.engines.protocol import Options
from layout.engines.sqlite import diagnosis, opening
from layout.engines.sqlite.driver import Driver, wrap
from layout.engines.sqlite.store import SqliteStore

if TYPE_CHECKING:
    from layout.engines.sqlite.blueprint import Blueprint


class FileStore(SqliteStore):
    """A path. It is opened as weakly as will do, and again if it turns out to need writing."""

    def __init__(self, store: str, options: Options) -> None:
        super().__init__(options)
        self.label = opening.path_of(store)
        self._path = self.label if self.label == opening.MEMORY else opening.absolute(self.label)
        self._access: opening.Access | None = None

    def _connect(self, path: str, access: opening.Access) -> None:
        self._release()
        connection = opening.connect(path, access.mode or "", self._options, isolation_level=None)
        connection.text_factory = str
        self._db, self._access = Driver(connection, self._options.timeout), access

    def _release(self) -> None:
        if self._access is not None:
            self._access = None
            self._db.connection.close()

    def _open(self) -> None:
        if self._access is not None:
            return
        if self._path == opening.MEMORY:
            self._connect(self._path, opening.Access(opening.CREATE))
        else:
            access = opening.choose_access(self._path, self.label, self._options.recover)
            self._connect(self._path if access.mode else opening.MEMORY, access)

    def _open_for_writing(self, *, create: bool) -> None:
        if self._access and self._access.mode in (opening.READ_WRITE, opening.CREATE):
            return
        if os.path.exists(self._path):
            if not opening.may_write(self._path):
                raise opening.unavailable(self.label, "the file is read-only")
        elif not os.path.isdir(folder := os.path.dirname(self._path)):
            raise opening.unavailable(self.label, f"the folder {folder} does not exist")
        self._connect(self._path, opening.Access(opening.CREATE if create else opening.READ_WRITE))

    def _after_reading(self) -> None:
        assert self._access is not None
        mode, status = self._access
        if status is None:
            return
        if mode == opening.UNLOCKED and not opening.is_undisturbed(self._path, status):
            raise opening.unavailable(self.label, "it changed while it was being read. Try again.")
        diagnosis.check_length(self._db, self._path, status.st_size)
        if mode != opening.UNLOCKED:  # once only: later reads may count uncommitted pages
            self._access = opening.Access(mode)


class BorrowedStore(SqliteStore):
    """The caller's connection."""

    def __init__(self, connection: Any, options: Options) -> None:
        super().__init__(options)
        self._db = db = wrap(connection, options.timeout)
        self._owes_begin = False
        self._text_factory = getattr(connection, "text_factory", None)
        try:
            self._file, self._was_in_transaction = db.file, db.in_transaction
            self.label = self._file or opening.MEMORY
            # 0 may stand for a busy handler of the caller's, which setting a timeout would remove.
            self._busy_timeout = db.value("PRAGMA busy_timeout")
            if self._busy_timeout:
                db.run(f"PRAGMA busy_timeout = {int(options.timeout * 1000)}")
        except db.Error as error:
            raise diagnosis.outage(error, "the connection") from error
        if self._text_factory:
            connection.text_factory = str

    def _errors(self) -> type[Exception]:
        return self._db.Error

    def _outage(self, error: Exception) -> Exception:
        outage = super()._outage(error)
        if self._was_in_transaction and not self._db.in_transaction:
            return type(outage)(f"{outage}. SQLite rolled back the connection's open transaction.")
        return outage

    def _open(self) -> None:
        with suppress(OSError):  # a VFS of the caller's may keep no such file
            if self._file and os.path.getsize(self._file) < 2:
                has_commits = opening.wal_holds_data(self._file)
                opening.refuse_false_emptiness(os.path.getsize(self._file), has_commits)

    def _open_for_writing(self, *, create: bool) -> None:
        self._owes_begin |= self._db.patiently(self._db.leave_idle_transaction)

    def _release(self) -> None:
        if self._owes_begin:
            self._db.quietly("BEGIN")
        if self._text_factory:
            self._db.connection.text_factory = self._text_factory
        if self._busy_timeout:
            self._db.quietly(f"PRAGMA busy_timeout = {self._busy_timeout}")

    def _lacks(self, blueprint: Blueprint) -> None:
        """The connection may well have what the scratch database lacked."""
