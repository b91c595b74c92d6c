"""A connection whose settings are known, and which goes back to its owner as it came."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from layout import drivers
from layout.drivers.connection import Deadline, Parameters, Row, pause
from layout.drivers.mysql import MysqlConnection
from layout.drivers.mysql.tls import Mode, Tls
from layout.engines.base import Options, Session
from layout.engines.mysql import ENGINE, address, errors
from layout.model.catalog import Object
from layout.model.errors import InvalidLayoutError, WrongStoreError, unavailable
from layout.model.header import TABLE, Header, names_in
from layout.model.ownership import Claim, matches
from layout.model.urls import redacted, without_secrets
from layout.sql.tokens import enclose

if TYPE_CHECKING:
    from layout.engines.mysql.catalog.inspect import View
    from layout.engines.mysql.commits import Commits
    from layout.store.journal import Journal

# Spelled out, or `completion_type` would decide.
COMMIT = "COMMIT AND NO CHAIN NO RELEASE"
ROLLBACK = "ROLLBACK AND NO CHAIN NO RELEASE"

UNICODE = {"@@character_set_client": "'utf8mb4'", "@@character_set_results": "'utf8mb4'"}
DEFAULT_MODE = "REPLACE(@@GLOBAL.sql_mode, 'NO_BACKSLASH_ESCAPES', '')"
ALL_ROWS = str(2**64 - 1)
DATABASE_DIGEST = "SHA2(IF(@@lower_case_table_names, LOWER(DATABASE()), DATABASE()), 256)"
_FOR_READING = {
    "@@sql_mode": "''",
    "@@sql_quote_show_create": "1",
    "@@sql_select_limit": ALL_ROWS,
    "@@time_zone": "'+00:00'",  # a TIMESTAMP's default is shown in the session's zone
}
# Statements mean what they would in a new session, whatever this one was used for.
_FOR_WRITING = {
    "@@autocommit": "0",
    "@@sql_mode": DEFAULT_MODE,
    "@@foreign_key_checks": "1",
    "@@unique_checks": "1",
    "@@sql_safe_updates": "0",
    "@@time_zone": "DEFAULT",
    "@@default_storage_engine": "DEFAULT",
    "@@explicit_defaults_for_timestamp": "DEFAULT",
}
_COUNTS = """SHOW SESSION STATUS WHERE Variable_name IN (
    'Com_begin', 'Com_savepoint', 'Com_xa_start', 'Com_insert', 'Com_insert_select', 'Com_replace',
    'Com_replace_select', 'Com_update', 'Com_update_multi', 'Com_delete', 'Com_delete_multi',
    'Com_load')"""
_ABOUT_TABLES = re.compile(r"information_schema\.(?!SCHEMATA|ROUTINES|EVENTS)", re.IGNORECASE)
_SKIPPED_TABLE = re.compile(r"'\.'(.*)'")
_OLD_SNAPSHOT = (
    "the connection has a transaction open, in which MySQL shows the objects as they were when it "
    "first read. Commit or roll back first, or use READ COMMITTED, or pass a URL."
)
_HEADER = """ (
    name VARCHAR(255) NOT NULL PRIMARY KEY,
    layout_version BIGINT NOT NULL,
    record_format TEXT NOT NULL,
    header_format BIGINT NOT NULL,
    state TEXT NOT NULL,
    owns LONGTEXT,
    compatible_from BIGINT,
    details LONGTEXT NOT NULL
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"""


def connect(target: str | MysqlConnection, options: Options) -> MysqlSession:
    if isinstance(target, str):
        return Dialled(target, options, only_reads=True)
    return Borrowed(target, options)


def quote(name: str) -> str:
    return enclose(name, "`")


def sharing(version: str) -> str:
    """How a SELECT keeps its rows from changing. TiDB has no shared locks."""
    return "FOR UPDATE" if "TiDB" in version else "LOCK IN SHARE MODE"


class SessionWithVariables(Session[MysqlConnection]):
    """The part of a session that sets variables and puts them back. Queries are here too, since
    each must first undo `impose`. Variables are named as SQL names them: `@@sql_mode`, `@mine`."""

    def __init__(self, driver: type[MysqlConnection], label: str, options: Options) -> None:
        super().__init__(ENGINE, driver, label, options)
        self._scopes: list[dict[str, object]] = []
        self.imposed: Mapping[str, str] = {}
        self._displaced: dict[str, object] = {}

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        if self.imposed:
            self.impose({})
        return self.connection.run(sql, parameters)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        return self.run(sql, parameters)[0][0]

    def run_each(self, queries: Sequence[str]) -> list[list[Row]]:
        self.impose({})
        return self.connection.run_each(queries)

    def rows_unless(
        self, codes: Container[int], sql: str, parameters: Parameters = ()
    ) -> list[Row]:
        """The rows, or none if the server answers with one of these errors."""
        with self.unless(codes):
            return self.run(sql, parameters)
        return []

    @contextmanager
    def scope(self, settings: Mapping[str, str], also: Iterable[str] = ()) -> Iterator[None]:
        """Set variables to SQL expressions. Afterwards restore them, `also`, and all tracked."""
        self._scopes.append(self.values([*settings, *also]))
        try:
            self.set(settings)
            yield
        finally:
            with suppress(self.Error):  # only a lost connection refuses its own values
                self.assign(self._scopes.pop())

    def impose(self, settings: Mapping[str, str]) -> None:
        """Set variables for a step's statements, which go straight to the connection. They are put
        back before the next `run`, so a series of such statements costs no more round trips."""
        if settings != self.imposed:
            displaced = self._displaced
            self.imposed, self._displaced = {}, {}  # first, or `run` would come back here
            self.assign(displaced)
            displaced = self.values(list(settings))
            self.set(settings)
            self.imposed, self._displaced = settings, displaced

    def track(self, variables: Iterable[str]) -> list[str]:
        """Have the scope restore variables that are about to change. Return those that exist."""
        saved = self._scopes[-1]
        for name in variables:
            if name not in saved:
                for (value,) in self.rows_unless([errors.NO_SUCH_VARIABLE], f"SELECT {name}"):
                    saved[name] = 0 if name == "@@timestamp" else value  # 0 lets the clock run
        return [name for name in variables if name in saved]

    def values(self, variables: list[str]) -> dict[str, object]:
        row = self.run(f"SELECT {', '.join(variables)} LIMIT 1")[0] if variables else ()
        return dict(zip(variables, row, strict=True))

    def set(self, settings: Mapping[str, str]) -> None:
        if settings:
            self.run("SET " + ", ".join(f"{name} = {sql}" for name, sql in settings.items()))

    def assign(self, values: Mapping[str, object]) -> None:
        self.set({name: self.connection.literal(value) for name, value in values.items()})


class SessionWithCatalog(SessionWithVariables):
    """The part that gets whole answers from information_schema. For a session that holds any lock,
    MariaDB does not wait for a table that another's DDL has locked. It leaves it out, and warns."""

    is_mariadb = False
    _headers: Mapping[str, Header] | None = None  # as they were before the view was read
    # A connection of our own that will be closed before any write, and so need restore nothing.
    _only_reads = False

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        if not self._may_skip(sql):
            return super().run(sql, parameters)
        deadline = Deadline(self.options.timeout)
        while True:
            rows, warnings = super().run(sql, parameters), super().run("SHOW WARNINGS")
            skipped = (words for _, code, words in warnings if code == errors.SKIPPED)
            if not (ours := next(filter(self._may_be_about_ours, skipped), None)):
                return rows
            if deadline.has_passed:
                raise unavailable(self.label, f"{ours}. Try again.")
            pause(0.02)

    def run_each(self, queries: Sequence[str]) -> list[list[Row]]:
        if any(map(self._may_skip, queries)):
            return list(map(self.run, queries))
        return super().run_each(queries)

    def _may_skip(self, sql: str) -> bool:
        return not self._only_reads and bool(_ABOUT_TABLES.search(sql)) and self.is_mariadb

    def _may_be_about_ours(self, warning: str) -> bool:
        """A host's DDL on a table of its own must not stop a library."""
        layout, named = self.layout, _SKIPPED_TABLE.search(warning)
        if layout is None or named is None:
            return True
        name, header = named[1], (self._headers or {}).get(layout.name)
        declared = (label.partition(" ")[2].lower() for label in names_in(header, "declared"))
        is_owned = layout.owns is None or matches(layout.owns, name) or name.lower() in declared
        return is_owned and not (layout.ignore and matches(layout.ignore, name))


class MysqlSession(SessionWithCatalog):
    """A session on a store or a scratch area, with what it has learnt of the server."""

    create_header = ("CREATE TABLE IF NOT EXISTS {}" + _HEADER,)

    journal: Journal
    view: View  # what `inspect` last read
    is_view_current = False
    is_private = False  # no other connection changes its objects
    claim = Claim(None)  # what the fingerprint covers
    reads_only_claim = False
    commits: Any = None  # while the lock is held: see `lock`
    # Only in a scratch area, where events are made disabled: what their statements said.
    held_events: dict[str, Any] | None = None
    original: Any = None  # only in a scratch area that holds a copy of a store: see `cloning`

    def __init__(self, driver: type[MysqlConnection], label: str, options: Options) -> None:
        super().__init__(driver, label, options)
        self.closing = ExitStack()

    @contextmanager
    def opened(self) -> Iterator[Self]:
        with self.closing:
            self._open()
            if not self.database:
                raise WrongStoreError.about(
                    self.label, "it names no database, as in mysql://host/app"
                )
            yield self

    def _open(self) -> None:
        self._settle()

    def open_for_writing(self) -> None:
        """Whatever must happen before an application's statements run."""

    def _settle(self) -> None:
        self.closing.enter_context(self.connection.plain())
        self.in_callers_transaction = not self._only_reads and self.connection.in_transaction
        seconds = str(max(math.ceil(self.options.timeout), 1))
        settings = {
            **UNICODE,
            "@@character_set_connection": "'utf8mb4'",
            "@@sql_select_limit": ALL_ROWS,
            "@@lock_wait_timeout": seconds,
            "@@innodb_lock_wait_timeout": seconds,
        }
        if "MariaDB" in self.connection.greeting:  # only a warning tells of a skipped table
            settings["@@max_error_count"] = "1024"
        if not self.in_callers_transaction:
            settings["@@autocommit"] = "1"
        wsrep = self.rows_unless([errors.NO_SUCH_VARIABLE], "SELECT @@wsrep_on LIMIT 1")
        self.is_galera = wsrep in ([(1,)], [("ON",)])
        if self.is_galera:
            settings["@@wsrep_sync_wait"] = "15"  # see all that other nodes have committed
        if self._only_reads:
            self.set({**settings, **_FOR_READING})
        else:
            self.closing.enter_context(self.scope(settings, also=["@@collation_connection"]))
        query = "SELECT VERSION(), DATABASE(), @@lower_case_table_names"
        self._version, database, folds_names = self.run(query)[0]
        self.database, self.is_mariadb = database or "", "MariaDB" in self.version
        self.folds_names = bool(folds_names)

    @property
    def version(self) -> str:
        return str(self._version)

    def keep_view(self, view: View) -> None:
        """It stays current under the lock, and in a store while the headers stay as they are.
        Whatever is decided without the lock is decided again with it, on a new view."""
        self.view = view
        self.is_view_current = self._is_alone or self.layout is not None

    @property
    def _is_alone(self) -> bool:
        return self.is_private or self.commits is not None

    def outdate_view(self) -> None:
        """Before anything that may change an object."""
        self.is_view_current = False

    def aim(self, headers: Mapping[str, Header], claim: Claim, only_claim: bool) -> None:
        """Under the lock, nobody else changes a header."""
        if not self._is_alone and headers != self._headers:
            self.outdate_view()
        self._headers, self.claim, self.reads_only_claim = headers, claim, only_claim

    @contextmanager
    def committing_through(self, commits: Commits) -> Iterator[None]:
        """For as long as the lock is held."""
        self.commits = commits
        self.is_view_current &= self.is_private
        try:
            yield
        finally:
            self.commits = None
            self.is_view_current &= self.is_private

    def has_uncommitted_rows(self) -> bool:
        """Of an upgrade's or of the header."""
        return self.commits is not None and self.writes() != self.commits.writes_committed

    def writes(self) -> int:
        """The server will not say whether a transaction has written or was begun by hand, but it
        counts each kind of statement that a session has run."""
        return sum(int(count) for _, count in self.run(_COUNTS))

    def key(self, name: str) -> str:
        """A table's name as this server matches it."""
        return name.lower() if self.folds_names else name

    def keyed(self, item: Object) -> Object:
        ignores_case = item.type in ("function", "procedure", "event", "package", "package body")
        key = item.name.lower() if ignores_case else self.key(item.name)
        return item._replace(key=key, table=self.key(item.table))

    # Statements

    def select_header(self, columns: Sequence[str]) -> list[Row]:
        return self.run(f"SELECT {', '.join(columns)} FROM {TABLE}")

    def first_row(self, query: str) -> Row | None:
        is_nested = self.connection.in_transaction
        self.run("SAVEPOINT _layout_query" if is_nested else "START TRANSACTION")
        try:
            return next(iter(self.run(query)), None)
        finally:  # a function that it calls could write
            if self.connection.is_open:
                self.run("ROLLBACK TO SAVEPOINT _layout_query" if is_nested else ROLLBACK)

    def reading(self) -> AbstractContextManager[None]:
        return nullcontext() if self._only_reads else self.scope(_FOR_READING)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """What the block does not commit is rolled back. Restoring the variables would commit it
        on MariaDB, and MySQL refuses to restore them during a transaction."""
        with self.scope(_FOR_WRITING, also=["@@collation_connection", "@@last_insert_id"]):
            try:
                yield
            finally:
                self.quietly(ROLLBACK)


class Borrowed(MysqlSession):
    is_borrowed = True

    def __init__(self, connection: MysqlConnection, options: Options) -> None:
        if not connection.is_open:
            raise InvalidLayoutError("the connection is closed")
        super().__init__(type(connection), connection.label, options)
        self.connection = connection
        self._detour: MysqlSession | None = None

    def _open(self) -> None:
        self._settle()
        self.label = self.connection.label_for(self.database)
        self.require_unmapped(self.database)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """In the caller's transaction, MySQL's catalog is as old as that transaction's snapshot, so
        the queries go to a second connection. SHOW CREATE is never old, and nor is MariaDB."""
        with super().reading():
            before, self._detour = self._detour, self._beside
            try:
                yield
            finally:
                self._detour = before

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._detour.run(sql, parameters) if self._detour else super().run(sql, parameters)

    def run_each(self, queries: Sequence[str]) -> list[list[Row]]:
        return self._detour.run_each(queries) if self._detour else super().run_each(queries)

    def first_row(self, query: str) -> Row | None:
        return self._detour.first_row(query) if self._detour else super().first_row(query)

    @cached_property
    def _beside(self) -> MysqlSession | None:
        if self.is_mariadb or not self._may_have_old_snapshot():
            return None
        if not self.connection.has_another:
            raise unavailable(self.label, _OLD_SNAPSHOT)
        beside = _Beside(self, Options(self.options.timeout), only_reads=True)
        return self.closing.enter_context(beside.opened())

    def _may_have_old_snapshot(self) -> bool:
        if not self.in_callers_transaction or self.connection.memory.get("in_block") == "new":
            return False
        return not self.value("SELECT @@transaction_isolation LIKE 'READ-%' LIMIT 1")

    def select_header(self, columns: Sequence[str]) -> list[Row]:
        if not self.in_callers_transaction or self._detour:
            return super().select_header(columns)
        # A locking read sees past the transaction's snapshot. The version marker's query does not.
        rows = self.run(f"SELECT {', '.join(columns)} FROM {TABLE} {sharing(self.version)}")
        if self.layout and self.layout.version_query and rows != super().select_header(columns):
            raise unavailable(
                self.label,
                "its header changed after this transaction took its snapshot. Begin another.",
            )
        return rows


class Dialled(MysqlSession):
    """A connection of our own, to a URL or to the server of another session. While it
    `only_reads`, it can send many statements at once, which makes a check much quicker."""

    def __init__(
        self, target: str | MysqlSession, options: Options, *, only_reads: bool = False
    ) -> None:
        if isinstance(target, str):
            super().__init__(drivers.opener(ENGINE.name), redacted(target), options)
        else:
            super().__init__(target.driver, target.label, options)
        self._target = address.of_url(target) if isinstance(target, str) else target
        self._url = target if isinstance(target, str) else self.label
        self._only_reads = only_reads

    def _open(self) -> None:
        try:
            self.connection = self.dial()
        except (self.Error, OSError, RuntimeError, ValueError) as error:
            problem = without_secrets(self._url, errors.explain(self, error))
        else:
            self.closing.callback(lambda: self.connection.close())
            if self.options.setup:
                self.options.setup(self.connection.raw)
                self.connection.raw.commit()
            return self._settle()
        raise unavailable(self.label, problem)  # out here, no frame with the password is chained

    def dial(self) -> MysqlConnection:
        if isinstance(self._target, MysqlSession):
            return self._target.connection.another(self.options.timeout)
        arguments = self._target
        if arguments.get("unix_socket") and arguments["tls"].mode is Mode.PREFERRED:
            # A socket is private, and a handshake takes half as long as a whole check. Only a
            # user who was created with REQUIRE SSL needs one.
            with self.unless(errors.DENIED_LOGIN):
                return self._connect({**arguments, "tls": Tls(Mode.DISABLED)})
        return self._connect(arguments)

    def _connect(self, arguments: dict[str, Any]) -> MysqlConnection:
        connection: MysqlConnection = drivers.opener(ENGINE.name).connect(
            arguments, self.options.timeout, batches=self._only_reads
        )
        return connection

    def open_for_writing(self) -> None:
        """That one query is one statement guards against a script that was cut wrongly."""
        if self._only_reads:
            self._only_reads = False
            self.closing.close()
            self._open()


class _Beside(Dialled):
    """A second connection to the database of another session."""

    def _open(self) -> None:
        super()._open()
        assert isinstance(self._target, MysqlSession)
        self.database = self._target.database
        self.run(f"USE {quote(self.database)}")
