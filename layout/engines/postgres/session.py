"""A connection, the schema that it covers, and transactions that nest."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, ClassVar, cast
from weakref import WeakKeyDictionary

from layout import drivers
from layout.drivers.connection import Row
from layout.drivers.postgres import PostgresConnection
from layout.engines.base import Options, Session
from layout.engines.postgres import ENGINE, address, errors
from layout.model.errors import InvalidLayoutError, unavailable
from layout.model.header import TABLE
from layout.model.text import fold
from layout.model.urls import redacted, without_secrets
from layout.sql.tokens import enclose, unquote

if TYPE_CHECKING:
    from layout.engines.postgres.catalog.definitions import Made
    from layout.engines.postgres.catalog.revisions import Description
    from layout.engines.postgres.scratch.script import PostgresProgram
    from layout.source import Layout
    from layout.sql.statement import Statement

_UNUSABLE = {
    "closed": "the connection is closed",
    "failed": "the connection's transaction has failed: roll it back first",
    "busy": "the connection is busy with a query or a COPY",
}
_ONE_TRANSACTION = (
    "A layout's statements all run in one transaction, in which a value from ALTER TYPE ... ADD "
    "VALUE cannot be used before PostgreSQL 17. List the value in its CREATE TYPE. If the files "
    "are another tool's, run that tool once and take `layout dump` of the result as the layout."
)
_PLACE = """
SELECT pg_catalog.to_json(pg_catalog.current_schemas(false))::text,
       pg_catalog.current_setting('search_path'),
       CASE WHEN pg_catalog.to_regnamespace(pg_catalog.quote_ident(current_user)) ISNULL THEN ''
            ELSE current_user::text END
"""
# The name as the server shortens it, and whether the role may use it: NULL if it is missing.
_SCHEMA = """
SELECT name::text, pg_catalog.has_schema_privilege(
    pg_catalog.to_regnamespace(pg_catalog.quote_ident(name))::oid, 'USAGE')
FROM (SELECT %s::name) s (name)
"""
_HEADER = """(
    name text PRIMARY KEY,
    layout_version bigint NOT NULL,
    record_format text NOT NULL,
    header_format integer NOT NULL,
    state text NOT NULL,
    owns text,
    compatible_from bigint,
    details text NOT NULL
)"""
# A recent transaction's whole id, from the low 32 bits that a row has of it.
XID8 = """(SELECT greatest(now + ({}::bigint - now)::bit(32)::int, 3)::text::xid8
    FROM (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint) s (now))"""
# A row that a transaction outside this snapshot has replaced.
_IS_STALE = f"""
SELECT current_setting('transaction_isolation') <> 'read committed' AND EXISTS (
    SELECT FROM {{table}}, LATERAL {XID8.format("xmax::text")} r (id)
    WHERE CASE WHEN xmax::text = '0' OR pg_visible_in_snapshot(id, pg_current_snapshot()) THEN false
          ELSE pg_xact_status(id) = 'committed' END
) OR NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = %s::regclass)
"""
# In this order: setting the session's user resets the role, and both decide what else may be set.
_SETTINGS = """
SELECT name, pg_catalog.current_setting(name) FROM (
    VALUES (1, 'session_authorization'), (2, 'role')
    UNION ALL
    SELECT 3, name FROM pg_catalog.pg_settings
    WHERE context IN ('user', 'superuser') AND name NOT LIKE 'transaction%'
) s (place, name) ORDER BY place
"""
# Whether the open transaction has written to a table or run LOCK TABLE; false if it has only read
# tables. Otherwise NULL: BEGIN leaves no more trace than SET does, an advisory lock may be the
# session's, a reader may lock rows or hold a cursor, and EXPLAIN locks as its statement would.
_IS_IN_USE = """
SELECT CASE
    WHEN bool_or(relation NOTNULL AND CASE mode
        WHEN 'RowExclusiveLock' THEN relkind <> 'S' AND pg_current_xact_id_if_assigned() NOTNULL
        ELSE mode NOT IN ('AccessShareLock', 'RowShareLock') END) THEN true
    WHEN pg_current_xact_id_if_assigned() NOTNULL
        OR bool_or(locktype = 'advisory' OR mode = 'RowShareLock')
        OR bool_or(mode = 'RowExclusiveLock' AND relkind <> 'S')
        OR EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE name <> '' AND NOT is_holdable) THEN NULL
    WHEN bool_or(relation >= 16384) OR %s THEN false  -- the catalogs have lower ids
END
FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid()
"""
_HAS_HEADER = """
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = %s)
"""


def connect(target: str | PostgresConnection, options: Options) -> PostgresSession:
    session = Dialled(target, options) if isinstance(target, str) else Borrowed(target, options)
    session.mark_as_store()
    return session


def another(session: PostgresSession) -> Dialled | None:
    """A second session on the same database, yet to be opened. None if there is no way."""
    if isinstance(session, Dialled):
        return session.another()
    if (parameters := session.connection.parameters) is None:
        return None
    options = Options(session.options.timeout, schema=session.schema)
    return Dialled("postgresql://", options, **parameters)


def quote(name: str) -> str:
    return enclose(name, '"')


def patience(seconds: float) -> str:
    return f"SET LOCAL lock_timeout = {max(round(seconds * 1000), 1)}"


def lock_key(name: str) -> int:
    """Every release must derive the same, or two of them could write at once."""
    return int.from_bytes(sha256(f"{TABLE} {name}".encode()).digest()[:8], "big", signed=True)


def search_path(*schemas: str) -> str:
    """Unless it is named, the temporary schema comes first and captures tables' names."""
    return ", ".join([*map(quote, schemas), "pg_temp"])


def schemas_in(setting: str, own: str = "") -> list[str]:
    """Those that a value of search_path names. `own` is the role's own schema, if it has one."""
    written = re.findall(r'"(?:[^"]|"")*"|[^\s,]+', setting)
    names = (unquote(name) if name[0] == '"' else fold(name) for name in written)
    return list(filter(None, (own if name == "$user" else name for name in names)))


class PostgresSession(Session[PostgresConnection]):
    # Any role that may use the schema must be able to check it. The rows hold definitions only,
    # which the system catalogs show to everyone.
    create_header = ("CREATE TABLE {} " + _HEADER, "GRANT SELECT ON {} TO PUBLIC")
    advice: ClassVar[Mapping[object, str]] = {errors.NEW_ENUM_VALUE: _ONE_TRANSACTION}

    is_store = False  # and not a scratch area, which makes the schemas of its path for itself
    is_apart = False  # whether its layout's patterns find all that it must watch
    had_header = False  # at the start of the last reading
    last_statement: Statement | None = None  # of a step
    last_began = 0.0  # when that was sent, by the monotonic clock
    usual_schema = ""  # the connection's own first, whichever the store is
    description: Description | None = None  # the last that `inspect` has made

    def __init__(self, driver: type[PostgresConnection], label: str, options: Options) -> None:
        super().__init__(ENGINE, driver, label, options)
        self.path: list[str] = []  # the search path; the store is its first schema
        self.made: Made = {}
        self._depth = 0  # of the transactions that are open

    def mark_as_store(self) -> None:
        """Before it is opened."""
        self.is_store = True
        if self.options.schema:
            self.database_label = self.label
            self.label += f" (schema {self.options.schema})"

    def place(self, path: Sequence[str], usual_schema: str = "") -> None:
        """For a caller that knows what `locate` would have to ask."""
        self.path, self.usual_schema = list(path), usual_schema

    def note_apart(self, layout: Layout) -> None:
        """Its patterns are known to find all of its objects."""
        self.is_apart |= layout.for_engine(ENGINE.name) is self.layout

    def keep_description(self, description: Description) -> None:
        self.description = description

    def locate(self) -> None:
        """The server passes over a schema that is missing or that the role may not use, and would
        put this store's tables into the next one on the path."""
        ((usable, setting, own),) = self.run(_PLACE)
        self.path, named = json.loads(usable), schemas_in(setting, own)
        self.usual_schema = next(iter(self.path), "")
        if chosen := self.options.schema:
            named = [chosen]
        elif named[:1] == ["pg_temp"] and self.is_store:
            raise unavailable(
                self.label, "its search_path starts with pg_temp, which keeps nothing"
            )
        if named and named[0] not in ("pg_temp", *self.path[:1]):
            ((schema, may_use),) = self.run(_SCHEMA, named[:1])
            self.path = list(dict.fromkeys([schema, *self.path]))
            if self.is_store and may_use is False:
                raise unavailable(self.label, f'permission denied for schema "{schema}"')
            if self.is_store and may_use is None and not (chosen or _creates(self, schema)):
                raise unavailable(self.label, f'it has no schema "{schema}"')
        if not self.path:
            raise unavailable(self.label, "its search_path names no schema")

    @property
    def schema(self) -> str:
        return self.path[0]

    @property
    def home(self) -> str:
        """The schema as the statements know it, which a side schema stands in for."""
        return self.schema

    def scope(self) -> dict[str, str]:
        """The parameters of a query on the store's schema and on the extra ones."""
        return {"schema": self.schema, "extra": json.dumps(sorted(self.extra_schemas))}

    def translated(self, sql: str) -> str:
        """An application's SQL, as it must run in this schema."""
        return sql

    def restored(self, text: str) -> str:
        """The server's text, as it would be in the home schema."""
        return text

    @property
    def version(self) -> str:
        return self.connection.reported("server_version")

    @property
    def major(self) -> int:
        return int(re.findall(r"\d+", self.version)[0])

    @cached_property
    def settings(self) -> Settings:
        return Settings(self)

    def configure(self, settings: Mapping[str, str], *, local: bool = True) -> None:
        if settings:
            calls = ", ".join([f"pg_catalog.set_config(%s, %s, {local})"] * len(settings))
            self.run(f"SELECT {calls}", [part for pair in settings.items() for part in pair])

    def note(self, statement: Statement | None) -> None:
        """If a lock is not granted from now on, it is for this statement, or for none."""
        self.last_statement = statement
        if statement is not None:
            self.last_began = time.monotonic()

    @contextmanager
    def in_first_schema(self) -> Iterator[None]:
        """DROP ... IF EXISTS would go on to find another store's object, later on the path."""
        ((path, first),) = self.run("SELECT current_setting('search_path'), current_schema()::text")
        self.configure({"search_path": search_path(first or self.schema)})
        yield
        self.configure({"search_path": path})

    @contextmanager
    def transaction(self, *, keep: bool) -> Iterator[None]:
        """A transaction, or a savepoint in the one that is open. Lock waits in it are bounded."""
        if self.connection.in_transaction:
            begin, commit = "SAVEPOINT _layout", "RELEASE _layout"
            undo = ["ROLLBACK TO _layout", commit]
        else:
            # At a stricter level, one who waited for a lock would not see what its holder did.
            begin, commit, undo = "BEGIN ISOLATION LEVEL READ COMMITTED", "COMMIT", ["ROLLBACK"]
        # Inside one of our own, the limit that has been chosen there holds.
        limit = [] if self._depth else [patience(self.options.timeout)]
        self.connection.run_all(begin, *limit)
        self._depth += 1
        try:
            yield
            self.connection.run_all(*([commit] if keep else undo))
        except BaseException:
            with suppress(self.Error):
                if self.connection.in_transaction:
                    self.connection.run_all(*undo)
            raise
        finally:
            self._depth -= 1

    def first_row(self, query: str) -> Row | None:
        with self.transaction(keep=False):
            # Another schema on the path may have another store's table of the same name.
            self.configure({"transaction_read_only": "on", "search_path": search_path(self.schema)})
            with self.unless([errors.READ_ONLY]):
                return next(iter(self.run(self.translated(query))), None)
            raise InvalidLayoutError("`version_query` must be one SELECT that only reads")

    # The header table, whose lock also keeps readers and writers apart from an upgrade

    @property
    def header_table(self) -> str:  # type: ignore[override]
        return f"{quote(self.schema)}.{TABLE}"

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Waits for an initialisation that is under way. Reading the header then waits for an
        upgrade, and holds off the next."""
        with self.transaction(keep=False):
            self.configure({"search_path": search_path(self.schema), "jit": "off"})
            self.had_header = self.has_header() or self.wait_for("pg_advisory_xact_lock_shared")
            yield

    def has_header(self) -> bool:
        return bool(self.value("SELECT pg_catalog.to_regclass(%s) NOTNULL", [self.header_table]))

    def take_lock(self, lock: str, schema: str) -> None:
        """Take a schema's advisory lock with this function."""
        with self.connection.cancellable():
            self.run(f"SELECT pg_catalog.{lock}(%s)", [lock_key(schema)])

    def wait_for(self, lock: str) -> bool:
        """Take the store's advisory lock. Returns whether there is a header table."""
        self.take_lock(lock, self.schema)
        # Taking it does not refresh the catalog cache that to_regclass reads.
        return bool(self.value(_HAS_HEADER, [self.schema, TABLE])) or self.has_header()

    def select_header(self, columns: Sequence[str]) -> list[Row] | None:
        if not (self.had_header or self.has_header()):  # asking would leave an error in the log
            return None
        query = f"SELECT {', '.join(columns)} FROM {self.header_table}"
        try:
            with self.connection.cancellable():
                rows = self.connection.run_all("SAVEPOINT _layout_header", query)
        except self.Error:
            self.quietly("ROLLBACK TO _layout_header")
            raise
        if self.in_callers_transaction:
            self.require_current_snapshot()
        return rows

    def require_current_snapshot(self) -> None:
        """The caller's REPEATABLE READ transaction may be older than the last upgrade."""
        query = _IS_STALE.format(table=self.header_table.replace("%", "%%"))
        if self.value(query, [self.header_table]):
            raise unavailable(
                self.label,
                "its header changed after this transaction took its snapshot. Begin another.",
            )


def _creates(session: PostgresSession, schema: str) -> bool:
    """Whether the statements of the session's layout do."""
    layout = session.layout and session.layout.written_for(ENGINE.name, session.version)
    if layout is None:
        return False
    program = cast("PostgresProgram", session.engine.script.program(layout, ""))
    return schema in program.schemas


class Settings:
    """Puts back those of a session's settings that other people's SQL has changed."""

    def __init__(self, session: PostgresSession) -> None:
        self._session = session
        self._custom: dict[str, str] = {}  # each as it was before any statement set it
        self._unsettled: set[str] = set()  # a local value may hide one that outlasts the commit

    def current(self) -> dict[str, str]:
        return {**dict(self._session.run(_SETTINGS)), **self._values_of(self._custom)}

    def follow(self, names: Iterable[str]) -> None:
        """The server lists no custom setting, such as app.tenant. From now on, these count too."""
        self._custom |= self._values_of([name for name in names if name not in self._custom])

    def _values_of(self, names: Iterable[str]) -> dict[str, str]:
        query = "SELECT coalesce(pg_catalog.current_setting(%s, true), '')"
        return {name: self._session.value(query, [name]) for name in names}

    def put_back(self, wanted: Mapping[str, str], since: Mapping[str, str], *, local: bool) -> None:
        """Give each setting that has changed since then its wanted value."""
        now, wanted, since = self.current(), {**self._custom, **wanted}, {**self._custom, **since}
        self._unsettled |= {name for name, value in since.items() if now.get(name, value) != value}
        self._session.configure(
            {k: v for k, v in wanted.items() if k in self._unsettled}, local=local
        )

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """In a transaction, around other people's SQL. After an error, the rollback does it."""
        before = self.current()
        yield
        self.put_back(before, before, local=True)


class Borrowed(PostgresSession):
    is_borrowed = True

    def __init__(self, connection: PostgresConnection, options: Options) -> None:
        if (state := connection.state) == "lost":
            raise unavailable("the connection", "the server has ended it")
        if state in _UNUSABLE:
            raise InvalidLayoutError(_UNUSABLE[state])
        if connection.reported("client_encoding") == "SQL_ASCII":  # names would come as bytes
            raise InvalidLayoutError("the connection's encoding is SQL_ASCII: set client_encoding")
        if mapped := (connection.schema_map or {}).get(None):
            options = options._replace(schema=options.schema or mapped)
        super().__init__(type(connection), connection.label, options)
        self.connection, self.in_callers_transaction = connection, connection.in_transaction
        self._owes_commit: bool | None = None

    def widen(self, extra_schemas: Iterable[str]) -> None:
        super().widen(extra_schemas)
        for named, used in (self.connection.schema_map or {}).items():
            if named in self.extra_schemas and used != named:
                raise InvalidLayoutError(
                    f'the statements name schema "{named}", which schema_translate_map replaces. '
                    "Leave the schema out of the statements, and pass the real one as schema=."
                )

    def leaves_commit(self) -> bool:
        """Whether there is an open transaction that someone else will commit."""
        connection = self.connection
        return connection.in_transaction and connection.leaves_commit(self._is_in_use)

    def _is_in_use(self) -> bool | None:
        """Through SQLAlchemy, nobody sends a BEGIN by hand."""
        answer: bool | None = self.value(_IS_IN_USE, [bool(self.connection.framework)])
        return answer

    def open_for_writing(self) -> None:
        """Before a write that is to be kept."""
        if self._owes_commit is None:  # later, our own writes would be taken for the caller's
            self._owes_commit = self.in_callers_transaction and not self.leaves_commit()

    @contextmanager
    def opened(self) -> Iterator[PostgresSession]:
        with self.connection.plain():
            self.locate()
            yield self
        if self._owes_commit and self.connection.was_written:
            self.connection.commit()
        # A write transaction must notice a change to whatever a check has read.
        memory = self.connection.memory
        if self.layout:
            apart = memory.setdefault("apart", WeakKeyDictionary())
            apart[self.layout] = self.is_apart or apart.get(self.layout, False)
        if self.extra_schemas:
            memory["extra_schemas"] = self.extra_schemas.union(memory.get("extra_schemas", ()))


class Dialled(PostgresSession):
    def __init__(self, url: str, options: Options, **overrides: str) -> None:
        self._opener, self._url, self._overrides = drivers.opener(ENGINE.name), url, overrides
        super().__init__(self._opener, redacted(url), options)

    def another(self) -> Dialled:
        return Dialled(self._url, self.options, **self._overrides)

    @contextmanager
    def opened(self) -> Iterator[PostgresSession]:
        self.connection = self._connect()
        with closing(self.connection):
            if self.options.setup:
                self.options.setup(self.connection.raw)
                self.connection.raw.commit()
            with self.connection.plain():
                self.locate()
                yield self

    def _connect(self) -> PostgresConnection:
        """The driver's errors can hold the password, so none is chained to what is raised here."""
        patience = math.ceil(self.options.timeout) or 1
        defaults = {"connect_timeout": patience, "fallback_application_name": "layout"}
        given = address.of_url(self._url, self._opener)
        parameters = {**defaults, **given, **self._overrides, "client_encoding": "UTF8"}
        try:
            connection: PostgresConnection = self._opener.connect(parameters)
            return connection
        except self.Error as error:
            problem = self.driver.words_of(error)
        except UnicodeError:
            problem = "its host is no name"
        raise unavailable(self.label, without_secrets(self._url, problem))
