"""Somewhere to run a layout's statements, of which nothing remains afterwards."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from layout.engines.base import Options
from layout.engines.postgres import errors
from layout.engines.postgres.scratch import build, databases
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.scratch.side_schema import SideSchema
from layout.engines.postgres.session import Dialled, PostgresSession, patience, quote, search_path
from layout.engines.program import Rendering
from layout.model.catalog import Catalog
from layout.model.errors import (
    InvalidLayoutError,
    NoScratchError,
    StoreUnavailableError,
    WrongStoreError,
    unavailable,
)
from layout.model.urls import redacted

_EXTENSIONS = """
SELECT extname::text, nspname::text
FROM pg_catalog.pg_extension e JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace
WHERE nspname <> 'pg_catalog' ORDER BY e.oid
"""
_IS_VACANT = """
SELECT NOT pg_is_in_recovery() AND coalesce(
    has_schema_privilege(to_regnamespace(quote_ident(%s))::oid, 'CREATE'),
    has_database_privilege(current_database(), 'CREATE')
) AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_namespace n ON n.oid = refobjid
    WHERE refclassid = n.tableoid AND nspname !~ '^(pg_|information_schema$)'
      AND classid NOT IN ('pg_extension'::regclass, 'pg_default_acl'::regclass)
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend
                      WHERE (classid, objid, deptype) = (d.classid, d.objid, 'e')))
"""
_HAS_STALE_LOCKS = """
SELECT count(*) > current_setting('max_locks_per_transaction')::int FROM pg_catalog.pg_locks
WHERE pid = pg_backend_pid() AND locktype = 'relation'
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = relation)
"""
_DATABASE = "SELECT current_database() || ' ' || extract(epoch FROM pg_postmaster_start_time())"
_READ_CONSTANTS = ("TimeZone", "DateStyle", "IntervalStyle")
_STAND_IN = (
    "A scratch area has none of the host's objects. If the statements need one, such as "
    "auth.users, have them create a stand-in first (CREATE SCHEMA IF NOT EXISTS auth; CREATE TABLE "
    'IF NOT EXISTS auth.users (id uuid PRIMARY KEY)), and put ignore = ["auth.users"] in '
    "layout.toml."
)


class Surroundings(NamedTuple):
    """What statements may take for granted in a store, and so must find in a scratch area."""

    path: tuple[str, ...]
    usual_schema: str
    extensions: tuple[tuple[str, str], ...]  # each with its schema
    settings: tuple[tuple[str, str], ...]
    version: str
    encoding: str


def surroundings(session: PostgresSession) -> Surroundings:
    settings = ((n, session.value("SELECT current_setting(%s)", [n])) for n in _READ_CONSTANTS)
    path, extensions = (session.home, *session.path[1:]), tuple(session.run(_EXTENSIONS))
    encoding = databases.encoding_of(session)
    return Surroundings(
        path, session.usual_schema, extensions, tuple(settings), session.version, encoding
    )


def area(options: Options, beside: PostgresSession | None) -> PostgresSession:
    """On the scratch server, or else in a schema beside the store."""
    if beside and not beside.is_store and not beside.has_header():
        return _Again(beside)
    if url := options.scratch:
        if not url.lower().startswith("postgres"):
            raise WrongStoreError(f"{redacted(url)}: the scratch server must be PostgreSQL too")
        return _OnServer(url, options, beside)
    if beside is None:
        raise NoScratchError(
            "only a PostgreSQL server can read these statements. "
            "Name one with --scratch URL (scratch= in Python)."
        )
    return SideSchema(beside, beside.home)


def run(session: PostgresSession, program: PostgresProgram) -> Rendering:
    try:
        return build.rendering(session, program, *build.run(session, program))
    except InvalidLayoutError as error:
        if _lacks_hosts_object(session, error.__context__):
            if error.location:
                raise InvalidLayoutError.at(
                    error.location, f"{error.problem}\n{_STAND_IN}"
                ) from None
            raise InvalidLayoutError(f"{error}\n{_STAND_IN}") from None
        raise


def _lacks_hosts_object(session: PostgresSession, cause: BaseException | None) -> bool:
    if not isinstance(cause, session.Error):
        return False
    code, words = session.code_of(cause), session.driver.words_of(cause)
    is_qualified = bool(re.search(r'"[^"]+\.[^"]+"', words))
    return code == errors.NO_SCHEMA or (code == errors.NO_TABLE and is_qualified)


def objects_made(beside: PostgresSession, program: PostgresProgram, **settings: str) -> Catalog:
    """What the statements make under these settings, in an area that is opened for the purpose."""
    place = area(beside.options, beside)
    try:
        with place.opened() as session:
            assert isinstance(session, PostgresSession)
            session.configure(settings)
            return run(session, program).objects
    except place.Error as error:
        raise unavailable(place.label, place.driver.words_of(error)) from None


class _Again(PostgresSession):
    """An area that is open and still empty, as it will be afterwards too."""

    def __init__(self, area: PostgresSession) -> None:
        super().__init__(area.driver, area.label, area.options)
        self._area = area

    @contextmanager
    def opened(self) -> Iterator[PostgresSession]:
        with self._area.transaction(keep=False):
            yield self._area
        self._release_sequences()

    def _release_sequences(self) -> None:
        """A sequence's lock outlasts the savepoint that made it. So each run would leave less of
        the server's lock table for the next, until statements fail that can initialise a store."""
        area = self._area
        if isinstance(area, SideSchema) or area._depth > 1:  # the transaction has more to lose
            return
        if area.value(_HAS_STALE_LOCKS) and area.value(_IS_VACANT, [area.home]):
            around = surroundings(area)
            area.connection.run_all("ROLLBACK AND CHAIN", patience(area.options.timeout))
            _furnish(area, around)


class _OnServer(Dialled):
    """A new database if the role may create one; else the URL's own, if that is empty; else a new
    schema. Nothing is ever committed."""

    def __init__(self, url: str, options: Options, store: PostgresSession | None) -> None:
        super().__init__(url, options)
        self._store = store

    @contextmanager
    def opened(self) -> Iterator[PostgresSession]:
        around = self._store and surroundings(self._store)
        with super().opened(), ExitStack() as stack:
            around = around or surroundings(self)._replace(encoding=databases.ANY_TEXT)
            session = self._new_database(stack, around.encoding)
            if session := session or self._own_database(around.path[0]):
                stack.enter_context(session.transaction(keep=False))
                _furnish(session, around)
            else:
                session = stack.enter_context(SideSchema(self, around.path[0]).opened())
                session.configure(dict(around.settings))
            yield session

    def _new_database(self, stack: ExitStack, encoding: str) -> PostgresSession | None:
        if not databases.may_create(self):
            return None
        name = stack.enter_context(databases.created(self, encoding))
        with suppress(StoreUnavailableError):  # a pooler, or pg_hba.conf, may know only some names
            return stack.enter_context(Dialled(self._url, self.options, dbname=name).opened())
        return None

    def _own_database(self, home: str) -> PostgresSession | None:
        is_the_stores = self._store and self._store.value(_DATABASE) == self.value(_DATABASE)
        return self if not is_the_stores and self.value(_IS_VACANT, [home]) else None


def _furnish(session: PostgresSession, around: Surroundings) -> None:
    session.take_lock("pg_advisory_xact_lock", "pg_scratch")  # others may use the same database
    session.place(around.path, around.usual_schema)
    build.provide(session, [*around.path, *(schema for _, schema in around.extensions)])
    session.configure({**dict(around.settings), "standard_conforming_strings": "on"})
    session.configure({"search_path": search_path(*around.path)})
    for name, schema in around.extensions:
        # If the statements need one that this server lacks, they will say so themselves.
        with suppress(session.Error), session.transaction(keep=True):
            session.run(f"CREATE EXTENSION {quote(name)} SCHEMA {quote(schema)}")
