"""A database in which statements can be tried out, and which leaves nothing behind."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Self

from layout.engines.base import Options
from layout.engines.mysql import errors, lock
from layout.engines.mysql.catalog import events, facts, history, inspect, settings
from layout.engines.mysql.catalog.facts import ROW_ID
from layout.engines.mysql.catalog.settings import collation_of
from layout.engines.mysql.execution import execute
from layout.engines.mysql.scratch.script import MysqlProgram
from layout.engines.mysql.session import COMMIT, ROLLBACK, Dialled, MysqlSession, quote
from layout.engines.mysql.statement import targets, variables, without_definer
from layout.engines.program import Rendering
from layout.model.catalog import Catalog, Object
from layout.model.errors import InvalidLayoutError, NoScratchError, StoreUnavailableError
from layout.model.urls import is_url

PREFIX = "_layout_scratch_"

_WAY_OUT = (
    "Pass --scratch URL (scratch= in Python): a server like the store's on which the user may "
    f"create databases named {PREFIX}*, or an empty database there."
)
REFUSALS = errors.DENIED | errors.READ_ONLY
# A scratch server takes the store's values of these.
_DEFAULTS = ["@@GLOBAL.default_storage_engine", "@@GLOBAL.explicit_defaults_for_timestamp"]


def surroundings(session: MysqlSession) -> Hashable:
    defaults = *settings.defaults(session).values(), *session.values(_DEFAULTS).values()
    return session.version, defaults, _past(session)


def _past(store: MysqlSession) -> history.Past:
    """Empty if the store has only ever had its present default."""
    before = history.past(store)
    earlier = before.collations - {collation_of(store)}
    return before._replace(collations=earlier) if earlier else history.Past()


def area(options: Options, beside: MysqlSession | None) -> MysqlSession:
    if isinstance(beside, _Area) and beside.is_only_database:
        return _Again(beside, options, beside)
    if url := options.scratch:
        if not is_url(url) or not url.lower().startswith(("mysql", "mariadb")):
            raise InvalidLayoutError("for this store, --scratch must be a mysql:// URL")
        return _Area(url, options, beside)
    if beside is None:
        raise NoScratchError(f"MySQL statements can only be read by running them. {_WAY_OUT}")
    return (_Area if beside.connection.has_another else _Shared)(beside, options, beside)


def is_area(session: MysqlSession) -> bool:
    return isinstance(session, _Area)


def for_other_connections(options: Options) -> MysqlSession:
    made = area(options, None)
    made.is_private = False
    return made


def run(session: MysqlSession, program: MysqlProgram) -> Rendering:
    assert isinstance(session, _Area)
    session.require_stores_release()
    before = session.past
    present = collation_of(session) if before.collations else ""
    variants: dict[str, Catalog] = {}
    for collation in sorted(before.collations):
        with suppress(InvalidLayoutError), session.unless([errors.NO_SUCH_COLLATION]):
            session.start_again(collation)
            variants[collation] = _run(session, program).objects
        session.start_again(present)
    try:
        made = _run(session, program)
    except InvalidLayoutError:
        if not variants:
            raise
        session.start_again(min(variants))  # a key may be too long in a wider character set
        made = _run(session, program)
    return made._replace(objects=history.with_variants(made.objects, variants, before))


def _run(session: _Area, program: MysqlProgram) -> Rendering:
    with _refusals(session), session.writing():
        session.assign(session.stores_defaults)
        for statement in program.statements:
            with session.blaming(statement):
                session.track(variables(statement))
                # Who defines an object is not compared, and may be unknown to this server.
                execute(session, statement.rewritten(without_definer(statement)))
        session.run(COMMIT)
    made = as_declared(session, program, inspect.read(session))
    return Rendering(made, session.version, unchecked=tuple(events.unchecked(made)))


def as_declared(session: MysqlSession, program: MysqlProgram, made: Catalog) -> list[Object]:
    """Tell what the statements asked for from what this server, on this day, has filled in."""
    made = list(events.as_declared(program.statements, made))
    if program.mentions(ROW_ID):
        naming = (s for s in program.statements if ROW_ID in s.sql.lower())
        keyed = {session.key(name) for statement in naming for _, name in targets(statement)}
        made = [facts.added(o, {ROW_ID: ""}) if o.key in keyed else o for o in made]
    return list(settings.as_declared(session, program.statements, made))


class _Area(Dialled):
    """An empty database. Beside a store, it has that store's defaults."""

    is_only_database = False  # the user may not create another
    is_private = True
    is_logged = True
    past = history.Past()  # the store's

    def __init__(
        self, target: str | MysqlSession, options: Options, store: MysqlSession | None
    ) -> None:
        super().__init__(target, options)
        self._store, self.held_events = store, {}
        self.stores_defaults: dict[str, object] = {}

    @contextmanager
    def opened(self) -> Iterator[Self]:
        if self._store:
            self.past = _past(self._store)
            found = self._store.values(_DEFAULTS)
            self.stores_defaults = {name.replace("GLOBAL.", ""): found[name] for name in found}
        with self.closing:
            try:
                self._open()
            except StoreUnavailableError as error:
                if self.options.scratch:
                    raise
                raise NoScratchError.repeating(error, f"\n{_WAY_OUT}") from None
            self._require_fit(self._store)
            with _refusals(self):
                self._stay_out_of_the_log()
                self._move_in(self._store)
            yield self

    def _require_fit(self, store: MysqlSession | None) -> None:
        if store and store.is_mariadb != self.is_mariadb:
            raise InvalidLayoutError(
                f"--scratch is {self.version} and the store is {store.version}: "
                "MySQL and MariaDB make different tables of the same statements"
            )
        if store and store.folds_names != self.folds_names:
            raise self._unfit("its lower_case_table_names is not the store's")
        # An administrator could write all the same, and the replica would part from its source.
        if self.value("SELECT @@GLOBAL.read_only") not in (0, "OFF"):
            raise self._unfit("the server is read-only")

    def require_stores_release(self) -> None:
        """Another may spell a view differently, or make other objects of the same statements."""
        if self._store and inspect.release_of(self) != inspect.release_of(self._store):
            raise self._unfit(f"it is {self.version}, and the store is {self._store.version}")

    def _unfit(self, reason: str) -> NoScratchError:
        problem = f"these statements must be run to be compared, and not here: {reason}"
        return NoScratchError.about(self.label, f"{problem}.\n{_WAY_OUT}")

    def _stay_out_of_the_log(self) -> None:
        """If the user may. What other connections write is logged, and a replica then needs the
        database too. Galera replicates whatever this setting says."""
        if not self.is_private or self.is_galera or "TiDB" in self.version:
            return
        with self.unless([errors.NEEDS_SUPER]):
            self.closing.enter_context(self.scope({"@@sql_log_bin": "0"}))
            self.closing.callback(self.quietly, ROLLBACK)  # it cannot change during a transaction
            self.is_logged = False

    def _move_in(self, store: MysqlSession | None) -> None:
        named = self.database if self.options.scratch else ""
        collation = collation_of(store) if store else collation_of(self) if named else None
        default = f"COLLATE {quote(collation)}" if collation else ""
        name = PREFIX + os.urandom(8).hex()
        try:
            self.run(f"CREATE DATABASE {name} {default}")
        except self.Error as error:
            if not named or self.code_of(error) not in errors.DENIED:
                raise
            _occupy(self, store)
            self.is_only_database = True
            self.run(f"ALTER DATABASE {default}")
        else:
            self.closing.callback(_drop_database, self, name)
            self.run(f"USE {name}")
            self.database = name

    def start_again(self, collation: str) -> None:
        drop(self, inspect.read(self), collation)
        self.held_events = {}


class _Shared(_Area):
    """On the store's own connection, for want of a second."""

    def _open(self) -> None:
        store = self._store
        assert store is not None
        self.connection = store.connection
        if store.in_callers_transaction or store.has_uncommitted_rows():
            raise NoScratchError.about(
                self.label,
                "these statements must be run to be compared, which would commit "
                f"the connection's open transaction. Commit first.\n{_WAY_OUT}",
            )
        self.run(COMMIT)  # whatever is open is ours, and has only read
        self._settle()
        # Not the store's own database if this is inside a rehearsal, which must stay on its copy.
        self.closing.callback(self.quietly, f"USE {quote(self.database)}")
        self.database = ""


class _Again(_Area):
    """In an area that is the only database to be had, while that is still empty."""

    @contextmanager
    def opened(self) -> Iterator[Self]:
        assert self._store is not None
        self.connection = self._store.connection
        _require_empty(self._store)
        with self.closing:
            self._settle()
            self.closing.callback(_vacate, self, collation_of(self))
            yield self


def drop(session: MysqlSession, objects: Catalog, collation: str) -> None:
    """Drop these objects, and give the database this default again."""
    session.outdate_view()
    with session.scope({"@@foreign_key_checks": "0"}):
        for item in reversed(objects):
            # Before MariaDB 11.4, only this mode knows of packages.
            with session.scope({"@@sql_mode": "'ORACLE'"} if "package" in item.type else {}):
                session.run(f"DROP {item.type.upper()} IF EXISTS {quote(item.name)}")
    if collation_of(session) != collation:
        session.run(f"ALTER DATABASE COLLATE {quote(collation)}")


def _drop_database(session: _Area, name: str) -> None:
    with suppress(session.Error):
        if session.connection.is_open:
            session.run(f"DROP DATABASE {name}")
        elif not isinstance(session, _Shared):  # the driver hangs up when it is interrupted
            with closing(session.dial()) as connection:
                if not session.is_logged:
                    connection.run("SET @@sql_log_bin = 0")
                connection.run(f"DROP DATABASE {name}")


def _occupy(session: MysqlSession, store: MysqlSession | None) -> None:
    """Use the database that the URL names, if it is empty, and empty it afterwards."""
    if store and session.database == store.database and server_of(session) == server_of(store):
        raise NoScratchError(f"--scratch names the store itself. {_WAY_OUT}")
    session.closing.enter_context(lock.on_this_server(session))
    _require_empty(session)
    session.closing.callback(_vacate, session, collation_of(session))


def _require_empty(session: MysqlSession) -> None:
    if session.run("SHOW TABLES") or inspect.read(session):
        raise NoScratchError.about(session.label, f"the scratch database is not empty. {_WAY_OUT}")


def _vacate(session: MysqlSession, collation: str) -> None:
    with suppress(session.Error), session.reading():
        drop(session, inspect.read(session), collation)
        for (ours,) in session.run(r"SHOW TABLES LIKE '\_layout\_%'"):
            session.run(f"DROP TABLE {quote(ours)}")


def server_of(session: MysqlSession) -> object:
    return session.run("SELECT @@hostname, @@port, @@datadir")


@contextmanager
def _refusals(session: MysqlSession) -> Iterator[None]:
    try:
        yield
    except session.Error as error:
        if session.code_of(error) not in REFUSALS:
            raise
        raise NoScratchError.about(
            session.label,
            "these statements must be run to be compared, and there is nowhere "
            f"to run them: {session.driver.words_of(error)}.\n{_WAY_OUT}",
        ) from error
