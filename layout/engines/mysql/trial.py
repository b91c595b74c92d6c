"""A database in which statements can be tried out, and which leaves nothing behind."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress

from layout.catalog import Catalog
from layout.engines.mysql import address, failures, inventory, journal, lock
from layout.engines.mysql.lexical import quote
from layout.engines.mysql.program import Program
from layout.engines.mysql.session import COMMIT, ROLLBACK, Session
from layout.engines.protocol import NoScratchError, Options
from layout.engines.urls import is_url, redacted
from layout.errors import InvalidLayoutError, StoreUnavailableError
from layout.memo import remember

PREFIX = "_layout_scratch_"

_WAY_OUT = (
    "Pass --scratch URL (scratch= in Python): a server like the store's on which the user may "
    f"create databases named {PREFIX}*, or an empty database there."
)
_REFUSALS = failures.DENIED | failures.READ_ONLY
_MOST_REMEMBERED = 32
_rendered: dict[object, tuple[str, Catalog]] = {}


def scratch_session(options: Options, store: Session | None = None) -> Session:
    """A session in an empty database. Beside a store, it has that store's defaults."""
    session = _dial(options, store)
    with ExitStack() as undoing:
        undoing.push(session.closing)
        if store and ("MariaDB" in store.version) != ("MariaDB" in session.version):
            raise InvalidLayoutError(
                f"--scratch is {session.version} and the store is {store.version}: "
                "MySQL and MariaDB make different tables of the same statements"
            )
        try:
            _move_in(session, store)
        except session.Error as error:
            raise _failure(error, session) from error
        undoing.pop_all()
    return session


def render(program: Program, options: Options, store: Session) -> tuple[str, Catalog]:
    """Run the statements. Return the server's version, and the objects that they made."""
    where = options.scratch or store.label, options.setup, store.version, collation_of(store)
    if (known := _rendered.get((program.digest, where))) is None:
        session = scratch_session(options, store)
        with session.closing:
            try:
                known = session.version, _run(session, program)
            except session.Error as error:
                raise _failure(error, session) from error
        remember(_rendered, (program.digest, where), known, _MOST_REMEMBERED)
    return known


def collation_of(session: Session) -> str:
    query = "SELECT DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = %s"
    return str(session.run(query, [session.database])[0][0])


def drop(session: Session, objects: Catalog, collation: str) -> None:
    """Drop these objects, and give the database this default again."""
    with session.scope({"@@foreign_key_checks": "0"}):
        for item in reversed(objects):
            session.run(f"DROP {item.type.upper()} IF EXISTS {quote(item.name)}")
    if collation_of(session) != collation:
        session.run(f"ALTER DATABASE COLLATE {quote(collation)}")


def _dial(options: Options, store: Session | None) -> Session:
    if url := options.scratch:
        if not is_url(url) or not url.lower().startswith(("mysql", "mariadb")):
            raise InvalidLayoutError("for this store, --scratch must be a mysql:// URL")
        return Session.dial(address.of_url(url), redacted(url), options)
    if store is None:
        raise NoScratchError(f"MySQL statements can only be read by running them. {_WAY_OUT}")
    try:
        # On the store's own connection, DDL would commit the transaction that it has open.
        return Session.dial(address.of_connection(store.connection), store.label, options)
    except StoreUnavailableError as error:
        raise NoScratchError(f"{error}\n{_WAY_OUT}") from None


def _move_in(session: Session, store: Session | None) -> None:
    named = session.database
    collation = collation_of(store) if store else collation_of(session) if named else None
    default = f"COLLATE {quote(collation)}" if collation else ""
    name = PREFIX + os.urandom(8).hex()
    try:
        session.run(f"CREATE DATABASE {name} {default}")
    except session.Error as error:
        if not named or failures.code_of(error) not in failures.DENIED:
            raise
        _occupy(session, store)
        session.run(f"ALTER DATABASE {default}")
    else:
        session.closing.callback(_drop_database, session, name)
        session.run(f"USE {name}")
        session.database = name


def _drop_database(session: Session, name: str) -> None:
    with suppress(session.Error):
        if not session.connection.open:  # the driver hangs up when it is interrupted
            session.connection.connect()
        session.run(f"DROP DATABASE {name}")


def _occupy(session: Session, store: Session | None) -> None:
    """Use the database that the URL names, if it is empty, and empty it afterwards."""
    if store and session.database == store.database and _server(session) == _server(store):
        raise NoScratchError(f"--scratch names the store itself. {_WAY_OUT}")
    session.closing.enter_context(lock.on_this_server(session))
    with session.reading():
        if session.run("SHOW TABLES") or inventory.read(session):
            raise NoScratchError(f"{session.label}: the scratch database is not empty. {_WAY_OUT}")
    session.closing.callback(_vacate, session, collation_of(session))


def _vacate(session: Session, collation: str) -> None:
    with suppress(session.Error), session.reading():
        drop(session, inventory.read(session), collation)
        for (ours,) in session.run(r"SHOW TABLES LIKE '\_layout\_%'"):
            session.run(f"DROP TABLE {quote(ours)}")


def _server(session: Session) -> object:
    return session.run("SELECT @@hostname, @@port, @@datadir")


def _run(session: Session, program: Program) -> Catalog:
    with session.writing():
        for statement in program.statements:
            try:
                session.track(statement.variables)
                # Who defines an object is not compared, and may be unknown to this server.
                journal.execute(session, statement.respelled(statement.without_definer))
            except session.Error as error:
                if failures.is_outage(error):
                    raise
                session.run(ROLLBACK)
                raise statement.invalid(failures.words_of(error)) from error
        session.run(COMMIT)
    with session.reading():
        return [item for item in inventory.read(session) if item.type in inventory.COMPARED]


def _failure(error: Exception, session: Session) -> Exception:
    if failures.code_of(error) not in _REFUSALS:
        return failures.outage(error, session.label)
    return NoScratchError(
        f"{session.label}: these statements must be run to be compared, and there is nowhere to "
        f"run them: {failures.words_of(error)}.\n{_WAY_OUT}"
    )
