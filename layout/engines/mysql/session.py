"""A connection whose settings are known, and which goes back to its owner as it came."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from layout.engines.mysql import address, failures
from layout.engines.protocol import Options, Parameters, Row
from layout.engines.urls import redacted
from layout.errors import InvalidLayoutError

# Spelled out, or `completion_type` would decide.
COMMIT = "COMMIT AND NO CHAIN NO RELEASE"
ROLLBACK = "ROLLBACK AND NO CHAIN NO RELEASE"

UNICODE = {"@@character_set_client": "'utf8mb4'", "@@character_set_results": "'utf8mb4'"}
_IN_TRANSACTION = 1
_ALL_ROWS = str(2**64 - 1)
_FOR_READING = {
    "@@sql_mode": "''",
    "@@sql_quote_show_create": "1",
    "@@sql_select_limit": _ALL_ROWS,
    "@@time_zone": "'+00:00'",  # a TIMESTAMP's default is shown in the session's zone
}
# Statements mean what they would in a new session, whatever this one was used for.
_FOR_WRITING = {
    "@@autocommit": "0",
    "@@sql_mode": "REPLACE(@@GLOBAL.sql_mode, 'NO_BACKSLASH_ESCAPES', '')",
    "@@foreign_key_checks": "1",
    "@@unique_checks": "1",
    "@@sql_safe_updates": "0",
    "@@time_zone": "DEFAULT",
    "@@default_storage_engine": "DEFAULT",
    "@@explicit_defaults_for_timestamp": "DEFAULT",
}


def driver() -> Any:
    try:
        import pymysql
    except ImportError:
        raise InvalidLayoutError(
            "MySQL and MariaDB need the PyMySQL driver: pip install 'ensure-layout[mysql]'"
        ) from None
    return pymysql


def in_transaction(connection: Any) -> bool:
    connection.query("DO 0")  # the driver does not note the status that follows a SELECT
    return bool(connection.server_status & _IN_TRANSACTION)


def label_of(connection: Any, database: str) -> str:
    if connection.unix_socket:
        return f"mysql:///{database}?unix_socket={connection.unix_socket}"
    return f"mysql://{connection.host}:{connection.port}/{database}"


class Session:
    """Variables are named as SQL names them: `@@sql_mode`, `@mine`."""

    def __init__(self, connection: Any, label: str, timeout: float) -> None:
        self.connection, self.label, self.timeout = connection, label, timeout
        self.Error: type[Exception] = driver().Error
        self.closing = ExitStack()
        self._scopes: list[dict[str, object]] = []

    @classmethod
    def open(cls, url: str, options: Options) -> Session:
        return cls.dial(address.of_url(url), redacted(url), options)

    @classmethod
    def dial(cls, arguments: dict[str, Any], label: str, options: Options) -> Session:
        pymysql, patience = driver(), max(options.timeout, 1)
        defaults = {"connect_timeout": patience, "read_timeout": patience, "autocommit": True}
        fixed = {"charset": "utf8mb4", "collation": None}
        try:
            connection = pymysql.connect(**{**defaults, **arguments, **fixed})
        except (pymysql.Error, OSError, RuntimeError, ValueError) as error:
            failure = failures.outage(error, label)
        else:
            # The limit was for the greeting: an ALTER TABLE takes as long as it takes.
            connection._read_timeout = arguments.get("read_timeout")
            session = cls(connection, label, options.timeout)
            session.closing.callback(lambda: connection.open and connection.close())
            return session._start(options.setup)
        raise failure  # out here it has no context, whose frames would hold the password

    @classmethod
    def borrow(cls, connection: Any, options: Options) -> Session:
        if not connection.open:
            raise InvalidLayoutError("the connection is closed")
        session = cls(connection, label_of(connection, ""), options.timeout)._start(None)
        session.label = label_of(connection, session.database)
        return session

    def _start(self, setup: Callable[[Any], object] | None) -> Session:
        try:
            if setup:
                setup(self.connection)
                self.connection.commit()
            self._settle()
        except BaseException as error:
            self.closing.close()
            if isinstance(error, self.Error):
                raise failures.outage(error, self.label) from error
            raise
        return self

    def _settle(self) -> None:
        connection, conversions = self.connection, driver().converters
        plain = {"encoding": "utf8", "use_unicode": True, "decoders": conversions.decoders}
        for name, value in plain.items():
            self.closing.callback(setattr, connection, name, getattr(connection, name))
            setattr(connection, name, value)
        self.is_in_callers_transaction = in_transaction(connection)
        seconds = str(max(math.ceil(self.timeout), 1))
        settings = {
            **UNICODE,
            "@@character_set_connection": "'utf8mb4'",
            "@@sql_select_limit": _ALL_ROWS,
            "@@lock_wait_timeout": seconds,
            "@@innodb_lock_wait_timeout": seconds,
        }
        if not self.is_in_callers_transaction:
            settings["@@autocommit"] = "1"
        self.is_galera = self._is_on("@@wsrep_on")
        if self.is_galera:
            settings["@@wsrep_sync_wait"] = "15"  # see all that other nodes have committed
        self.closing.enter_context(self.scope(settings, also=["@@collation_connection"]))
        facts = self.run("SELECT VERSION(), DATABASE(), @@lower_case_table_names")[0]
        self.version: str = facts[0]
        self.database: str = facts[1] or ""
        self.folds_names = bool(facts[2])

    def _is_on(self, variable: str) -> bool:
        try:
            return self.values([variable])[variable] in (1, "ON")
        except self.Error as error:
            if failures.code_of(error) != failures.NO_SUCH_VARIABLE:
                raise
            return False

    def key(self, name: str) -> str:
        """A table's name as this server matches it."""
        return name.lower() if self.folds_names else name

    # Statements

    def cursor(self) -> Any:
        return self.connection.cursor(driver().cursors.Cursor)

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        with self.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall())

    def change(self, sql: str, parameters: Parameters = ()) -> int:
        with self.cursor() as cursor:
            return int(cursor.execute(sql, parameters or None))

    def rows_unless(
        self, codes: Container[int | None], sql: str, parameters: Parameters = ()
    ) -> list[Row]:
        """The rows, or none if the server answers with one of these errors."""
        try:
            return self.run(sql, parameters)
        except self.Error as error:
            if failures.code_of(error) not in codes:
                raise
            return []

    # Variables

    def reading(self) -> AbstractContextManager[None]:
        return self.scope(_FOR_READING)

    def writing(self) -> AbstractContextManager[None]:
        return self.scope(_FOR_WRITING, also=["@@collation_connection", "@@last_insert_id"])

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

    def track(self, variables: Iterable[str]) -> list[str]:
        """Have the scope restore variables that are about to change. Return those that exist."""
        saved = self._scopes[-1]
        for name in variables:
            if name not in saved:
                for (value,) in self.rows_unless([failures.NO_SUCH_VARIABLE], f"SELECT {name}"):
                    saved[name] = 0 if name == "@@timestamp" else value  # 0 lets the clock run
        return [name for name in variables if name in saved]

    def values(self, variables: list[str]) -> dict[str, object]:
        row = self.run(f"SELECT {', '.join(variables)} LIMIT 1")[0] if variables else ()
        return dict(zip(variables, row, strict=True))

    def set(self, settings: Mapping[str, str]) -> None:
        if settings:
            self.run("SET " + ", ".join(f"{name} = {sql}" for name, sql in settings.items()))

    def assign(self, values: Mapping[str, object]) -> None:
        self.set({name: self.connection.escape(value) for name, value in values.items()})
