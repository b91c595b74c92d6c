"""The ways to hold a SQLite store: by its path, in memory, and through the caller's connection."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar, Self, TypeVar

from layout.drivers.connection import AWAITED, Deadline, Row
from layout.drivers.sqlite import SqliteConnection
from layout.engines.base import Options, Session
from layout.engines.sqlite import ENGINE, copies, errors, opening, stored
from layout.model.errors import UnfitStoreError, WrongStoreError, unavailable
from layout.model.header import TABLE, digest
from layout.model.urls import is_url

T = TypeVar("T")

_SLICE_MILLISECONDS = 50
_HEADER = """ (
    name TEXT NOT NULL PRIMARY KEY,
    layout_version INTEGER NOT NULL,
    record_format TEXT NOT NULL,
    header_format INTEGER NOT NULL,
    state TEXT NOT NULL,
    owns TEXT,
    compatible_from INTEGER,
    details TEXT NOT NULL
) WITHOUT ROWID"""
_HEADER_AS_STORED = f"CREATE TABLE {TABLE}{_HEADER}".encode()
# All of sqlite_master as a few values, which costs less than fetching its rows.
_SCHEMA = "SELECT {}, count(*), count(sql) FROM main.sqlite_master".format(
    ", ".join(
        f"CAST(group_concat({column}, '\x01') AS BLOB)"
        for column in ("sql", "name", "tbl_name", "type")
    )
)


def connect(target: str | SqliteConnection, options: Options) -> SqliteSession:
    if not isinstance(target, str):
        return Borrowed(target, options)
    place = place_of(target)
    if place.timeout is not None and options.timeout == Options().timeout:
        options = options._replace(timeout=place.timeout)
    is_file = place.path != opening.MEMORY
    return File(place, options) if is_file else InMemory(opening.MEMORY, options, place)


def place_of(address: str) -> opening.Place:
    if is_url(address) or (address.startswith("file:") and not os.path.exists(address)):
        from layout.engines.sqlite.address import place_of  # 2 ms, which a plain path is spared

        return place_of(address)
    if not address or "\0" in address:
        raise WrongStoreError(f"{address!r} is not the path of a store")
    return opening.Place(address, opening.usual_driver())


class SqliteSession(Session[SqliteConnection]):
    create_header = ("CREATE TABLE IF NOT EXISTS {}" + _HEADER,)
    header_table = f"main.{TABLE}"

    schema_digest = ""  # of all of sqlite_master, as the last reading found it
    _has_usual_header = False
    # One store's schema is usually the next one's too, and comparing costs far less than hashing.
    _last_digested: ClassVar[tuple[Row, str]] = (), ""

    def __init__(self, driver: type[SqliteConnection], label: str, options: Options) -> None:
        super().__init__(ENGINE, driver, label, options)
        self.unfinished: list[Callable[[], Any]] = []  # weak references to steps' long SELECTs

    @property
    def version(self) -> str:
        return self.driver.version

    def code_of(self, error: BaseException) -> int:
        return (self.driver.code_of(error) or 0) & 0xFF

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Retry until the timeout. SQLite's own waiting does not cover every lock."""
        if AWAITED.get() is None:
            return self._retrying(attempt, self.options.timeout)
        # Nothing can cut that waiting short, so a call that may be cancelled does it in slices.
        own = self.value("PRAGMA busy_timeout")
        try:
            if own:
                self.run(f"PRAGMA busy_timeout = {min(own, _SLICE_MILLISECONDS)}")
            return self._retrying(attempt, max(self.options.timeout, own / 1000))
        finally:
            if own:
                self.quietly(f"PRAGMA busy_timeout = {own}")

    def _retrying(self, attempt: Callable[[], T], seconds: float) -> T:
        deadline = Deadline(seconds)
        while True:
            try:
                return attempt()
            except self.Error as error:
                if not errors.may_pass(self, error) or deadline.has_passed:
                    raise
            # The clock's last digits are jitter enough to part racing openers.
            deadline.pause(0.001 + time.perf_counter_ns() % 9973 / 1e6)

    def stop_reading(self) -> None:
        """An unfinished SELECT would stop any table from being dropped."""
        while self.unfinished:
            if result := self.unfinished.pop()():
                result.close()

    def open_for_writing(self, *, create: bool) -> None:
        """Whatever must happen before a write."""

    def _before_reading(self) -> None:
        """Whatever must happen before a read."""

    def _after_reading(self) -> None:
        """Raise if what was just read cannot be trusted."""

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            self._before_reading()
            # Unlike ROLLBACK, RELEASE cannot cost the caller an unfinished statement.
            outermost = not self.connection.in_transaction
            try:
                if outermost:
                    self.run("SAVEPOINT _layout_reading")
                self.patiently(self._read_schema)
                yield
                self._after_reading()
            finally:
                if outermost:
                    self.quietly("RELEASE _layout_reading")
                    if self.connection.in_transaction:  # RELEASE fails once SQLite has met damage
                        self.quietly("ROLLBACK")
        except (self.Error, UnicodeDecodeError) as error:
            raise self._verdict_on(error) or error from None

    def _read_schema(self) -> None:
        *texts, rows, statements = schema = self.run(_SCHEMA)[0]
        last, self.schema_digest = self._last_digested
        if schema != last:
            self.schema_digest = digest([b"%d %d" % (rows, statements), *(t or b"" for t in texts)])
            SqliteSession._last_digested = schema, self.schema_digest
        # From the end, because the header is made last.
        self._has_usual_header = (texts[0] or b"").rfind(_HEADER_AS_STORED) >= 0
        # A damaged first page can read as a schema with nothing in it.
        if not rows and self.value("PRAGMA main.page_count") > 1:  # noqa: SIM102
            if (found := self.value("PRAGMA main.quick_check(1)")) != "ok":
                raise UnfitStoreError("damaged", f"it is damaged: {found.splitlines()[-1]}")

    def _verdict_on(self, error: BaseException) -> Exception | None:
        if self.code_of(error) == errors.NOTADB:
            if self.driver.can_encrypt:  # the two look alike
                return unavailable(self.label, "the key is wrong, or it is no encrypted database")
            return UnfitStoreError("not-a-database", "it is not a SQLite database")
        if isinstance(error, UnicodeDecodeError):  # SQLite's complaint quotes the damaged bytes
            problem = error.object.decode("utf-8", "replace")
        elif self.code_of(error) == errors.CORRUPT:
            problem = str(error)
        else:
            return None
        # Syntax from a later SQLite draws the same complaint as damage.
        if "malformed database schema" in problem:
            if writer := self._later_writer():
                too_old = f"SQLite {writer} wrote it; {self.version} is too old"
                return unavailable(self.label, f"{too_old}: {problem}")
            if "syntax error" in problem:
                problem += f" (unless a SQLite later than {self.version} wrote that statement)"
        return UnfitStoreError("damaged", f"it is damaged: {problem}")

    def _later_writer(self) -> str | None:
        def number(version: str) -> list[int]:
            return [int(part) for part in version.split(".")]

        if not hasattr(self, "connection"):  # it was `setup` that failed
            return None
        try:
            self.run("PRAGMA writable_schema = ON")  # only so that what does not parse is skipped
            rows = self.run(f"SELECT +details FROM {self.header_table}")
            writer = max((stored.writers_version(details) for (details,) in rows), key=number)
            return writer if number(writer) > number(self.version) else None
        except (self.Error, ValueError, KeyError, TypeError, AttributeError):
            return None
        finally:
            self.quietly("PRAGMA writable_schema = RESET")

    def select_header(self, columns: Sequence[str]) -> list[Row]:
        query = "SELECT 1 FROM main.sqlite_master WHERE name = ? COLLATE NOCASE AND type IN (?, ?)"
        if not self._has_usual_header and self.run(query, (TABLE, "view", "index")):
            raise UnfitStoreError("bad-header", f"{TABLE} is not a table")
        try:  # a + keeps the caller's converters away
            return self.run(f"SELECT +{', +'.join(columns)} FROM {self.header_table}")
        except (self.Error, UnicodeDecodeError) as error:
            if "decode" not in str(error):
                raise
            raise UnfitStoreError("bad-header", "the header holds text that is not UTF-8") from None

    def first_row(self, query: str) -> Row | None:
        with closing(self.connection.execute(query)) as cursor:
            return next(cursor, None)


class InMemory(SqliteSession):
    def __init__(self, label: str, options: Options, place: opening.Place | None = None) -> None:
        self._place = place or opening.Place(opening.MEMORY, opening.usual_driver())
        super().__init__(self._place.driver, label, options)

    @contextmanager
    def opened(self) -> Iterator[Self]:
        # Few statements run twice here, and a cached EXPLAIN would outlive a change of schema.
        self.connection = opening.connect(self._place, "", self.options, cached_statements=0)
        with closing(self.connection):
            yield self


class File(SqliteSession):
    """It is opened as weakly as will do, and again if it turns out to need writing."""

    def __init__(self, place: opening.Place, options: Options) -> None:
        super().__init__(place.driver, place.path, options)
        self._path = opening.absolute(place.path)
        self._place = place if place.path is self._path else place._replace(path=self._path)
        self._access: opening.Access | None = None

    def opened(self) -> closing[Self]:
        return closing(self)

    def _connect(self, access: opening.Access) -> None:
        self.close()
        place = self._place if access.mode else self._place._replace(path=opening.MEMORY)
        copies.held[id(self)] = self.driver, place.path
        self.connection = opening.connect(place, access.mode or opening.CREATE, self.options)
        self._access = access

    def close(self) -> None:
        if self._access is not None:
            self._access = None
            self.connection.close()
        copies.held.pop(id(self), None)

    def _before_reading(self) -> None:
        if self._access is None:
            # `setup` is written for the connections of our own driver.
            is_free = self.options.setup is None and self._place.unlock is None
            driver = copies.driver_for(self._path, self.driver, self.label, may_be_another=is_free)
            if driver is not self.driver:
                self.driver, self.Error = driver, driver.Error
                self._place = self._place._replace(driver=driver)
            self._connect(opening.choose_access(self._place, self.label, self.options))

    def open_for_writing(self, *, create: bool) -> None:
        mode = self._place.mode
        if mode == "ro" or (mode == "rw" and not os.path.exists(self._path)):
            verb = "written to" if mode == "ro" else "created"
            raise unavailable(self.label, f"it must be {verb}, which its URI does not allow")
        if self._access and self._access.mode in (opening.READ_WRITE, opening.CREATE):
            return
        if os.path.exists(self._path):
            if not opening.may_write(self._path):
                raise unavailable(self.label, "the file is read-only")
        elif not os.path.isdir(folder := os.path.dirname(self._path)):
            raise unavailable(self.label, f"the folder {folder} does not exist")
        self._connect(opening.Access(opening.CREATE if create else opening.READ_WRITE))

    def _after_reading(self) -> None:
        assert self._access is not None
        mode, status = self._access
        if status is None:
            return
        if mode == opening.UNLOCKED and not opening.is_undisturbed(self._path, status):
            raise unavailable(self.label, "it changed while it was being read. Try again.")
        self._check_length(status.st_size)
        if mode != opening.UNLOCKED:  # once only: later reads may count uncommitted pages
            self._access = opening.Access(mode)

    def _check_length(self, size: int) -> None:
        """SQLite misses a cut inside the last page, and reads zeros there."""
        page_size = int(self.value("PRAGMA main.page_size"))  # SQLCipher gives text
        if size % page_size == 0:
            return
        with suppress(OSError):
            if opening.wal_holds_data(self._path):
                return  # an unfinished checkpoint leaves part of a page, and the -wal has all of it
            pages, rest = divmod(os.path.getsize(self._path), page_size)  # recovery may resize it
            if rest and pages < self.value("PRAGMA main.page_count"):
                raise UnfitStoreError("damaged", "it is damaged: the file has been cut short")


class Borrowed(SqliteSession):
    is_borrowed = True

    def __init__(
        self, connection: SqliteConnection, options: Options, label: str = "the connection"
    ) -> None:
        super().__init__(type(connection), label, options)
        self.connection, self._file, self._owes_begin = connection, "", False

    @contextmanager
    def opened(self) -> Iterator[Self]:
        self.require_unmapped("main")
        self._file = self.connection.file
        self.in_callers_transaction = self.connection.in_transaction
        self.label = self._file or opening.MEMORY
        # 0 may stand for a busy handler of the caller's, which setting a timeout would remove.
        if busy_timeout := self.value("PRAGMA busy_timeout"):
            self.run(f"PRAGMA busy_timeout = {int(self.options.timeout * 1000)}")
        try:
            with self.connection.plain():
                yield self
        finally:
            if self._owes_begin:
                self.quietly("BEGIN")
            if busy_timeout:
                self.quietly(f"PRAGMA busy_timeout = {busy_timeout}")

    def _before_reading(self) -> None:
        with suppress(OSError):  # a VFS of the caller's may keep no such file
            if self._file and os.path.getsize(self._file) < 2:
                has_commits = opening.wal_holds_data(self._file)
                opening.refuse_false_emptiness(os.path.getsize(self._file), has_commits)

    def open_for_writing(self, *, create: bool) -> None:
        self._owes_begin |= self.leave_idle_transaction()

    def leave_idle_transaction(self) -> bool:
        """End a transaction that nobody asked for and that has written nothing, so that ours can
        take the lock and commit. Whoever gets True must BEGIN another."""
        if not (self.connection.in_transaction and self.connection.begins_unasked):
            return False
        if any(self._has_written(name) for _, name, _ in self.run("PRAGMA database_list")):
            return False
        self.patiently(lambda: self.run("COMMIT"))
        return True

    def _has_written(self, database: str | bytes) -> bool:
        """SQLite cannot be asked this, but it ignores a new journal mode once a page has changed.
        Until then it refuses to go into or out of WAL, and accepts any other."""
        pragma = 'PRAGMA "{}".journal_mode'.format(os.fsdecode(database).replace('"', '""'))
        mode = os.fsdecode(self.patiently(lambda: self.value(pragma)))
        if mode == "wal":
            others = ["delete"]
        elif mode == "off":
            others = ["wal", "memory"]
        else:
            others = ["wal", "off"]
        for other in others:
            try:
                if os.fsdecode(self.value(f"{pragma} = {other}")) != mode:
                    self.run(f"{pragma} = {mode}")
                    return False
            except self.Error as error:
                if self.code_of(error) != errors.ERROR:
                    raise
                return False
        return True
