"""The objects in which applications keep their connections."""

import itertools
from contextlib import suppress

import django
import peewee
import psycopg_pool
import pytest
import sqlalchemy
import sqlite_utils
from django.conf import settings
from django.db import connections, transaction
from sqlalchemy import orm

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    StoreUnavailableError,
    check_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.scores import ADD_STARS, SCORES, STARRED, UNTOUCHED, V1, points, with_steps
from tests.servers.drivers import pairs, path, place, sqlalchemy_engine

V2 = with_steps(ADD_STARS, statements=STARRED)
DEFERRED = Layout(
    SCORES + "CREATE TABLE tags (score INTEGER REFERENCES scores DEFERRABLE INITIALLY DEFERRED)"
)
_aliases = (f"site{number}" for number in itertools.count())


def insert(key):
    return f"INSERT INTO scores (id, points) VALUES ({key}, {key})"


def lives_its_life(site, store, execute):
    """Each verb, and a write transaction that commits, rolls back and is fenced."""
    assert ensure_layout(store, V1).created
    for key in 1, 2, 3:
        with suppress(ZeroDivisionError), write_transaction(store, V1) as given:
            execute(given, insert(key))
            1 / (key - 2)
    assert points(site) == [1, 3]
    assert len(diff_layout(store, Layout(STARRED))) == 1
    assert upgrade_layout(store, V2).action == "upgraded"
    with pytest.raises(IncompatibleStoreError), write_transaction(store, V1):
        pytest.fail("the block ran")
    assert check_layout(store, V2).verdict == "compatible"
    assert site.run("SELECT layout_version FROM _layout_header") == [(2,)]


# SQLAlchemy

with_sqlalchemy = pytest.mark.parametrize(
    ("flavour", "driver"), pairs(lambda driver: driver.dialect and not driver.is_asynchronous)
)


class Base(orm.DeclarativeBase):
    pass


class Score(Base):
    __tablename__ = "scores"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True, autoincrement=False)
    points: orm.Mapped[int]


@pytest.fixture
def engine(site, driver):
    yield (made := sqlalchemy_engine(site, driver))
    made.dispose()


@pytest.fixture
def session(engine):
    with orm.Session(engine) as opened:
        yield opened


@with_sqlalchemy
@pytest.mark.parametrize(
    "holder",
    [lambda engine: engine, orm.Session, lambda e: orm.scoped_session(orm.sessionmaker(e))],
)
def test_sqlalchemys_objects_are_stores_and_keep_no_connection(site, engine, holder):
    lives_its_life(site, holder(engine), lambda given, sql: given.execute(sqlalchemy.text(sql)))
    assert engine.pool.checkedout() == 0
    assert check_layout(engine.url, V2).verdict == "compatible"


@with_sqlalchemy
def test_reading_neither_commits_nor_loses_a_sessions_work(old, session):
    session.add(Score(id=4, points=40))
    session.flush()
    assert len(diff_layout(session, Layout(STARRED))) == 1
    assert points(old) == UNTOUCHED
    session.commit()
    assert points(old) == [*UNTOUCHED, 40]


@with_sqlalchemy
def test_a_sessions_objects_are_flushed_and_committed_or_forgotten(old, session):
    first = session.get(Score, 1)
    with write_transaction(session, V1):
        session.add(Score(id=4, points=40))
    assert points(old) == [*UNTOUCHED, 40]
    with pytest.raises(ZeroDivisionError), write_transaction(session, V1):
        first.points = 0
        session.add(Score(id=5, points=50))
        session.flush()
        raise ZeroDivisionError
    assert first.points == 10
    session.commit()
    assert points(old) == [*UNTOUCHED, 40]


@with_sqlalchemy
def test_what_a_session_wrote_before_outlives_a_failed_block_and_commits_with_the_next(
    old, session
):
    session.add(Score(id=4, points=40))
    session.flush()
    session.add(Score(id=5, points=50))
    with pytest.raises(sqlalchemy.exc.IntegrityError), write_transaction(session, V1):
        session.add_all([Score(id=6, points=60), Score(id=1, points=0)])
    with write_transaction(session, V1):
        session.add(Score(id=7, points=70))
    assert points(old) == [*UNTOUCHED, 40, 50, 70]


@with_sqlalchemy
@pytest.mark.parametrize("reads_first", [False, True])
def test_a_transaction_that_the_application_began_is_left_to_it(old, engine, session, reads_first):
    with pytest.raises(ZeroDivisionError), session.begin():
        if reads_first:
            session.get(Score, 1)
        with write_transaction(session, V1):
            session.add(Score(id=4, points=40))
        raise ZeroDivisionError
    with session.begin(), write_transaction(session, V1):
        session.add(Score(id=5, points=50))
    assert points(old) == [*UNTOUCHED, 50]


@with_sqlalchemy
def test_an_inner_block_on_a_session_does_not_commit_the_outer(old, session):
    with pytest.raises(ZeroDivisionError), write_transaction(session, V1):
        session.add(Score(id=4, points=40))
        with write_transaction(session, V1):
            session.add(Score(id=5, points=50))
        raise ZeroDivisionError
    assert points(old) == UNTOUCHED
    with write_transaction(session, V1), write_transaction(session, V1):
        session.add(Score(id=6, points=60))
    assert points(old) == [*UNTOUCHED, 60]


@with_sqlalchemy
def test_a_verb_commits_its_work_on_a_session_that_has_read(site, session):
    session.execute(sqlalchemy.text("SELECT 1"))
    assert ensure_layout(session, V1).created
    session.close()
    assert check_layout(site.url, V1).verdict == "compatible"


@pytest.mark.parametrize(("flavour", "driver"), [("postgres", "psycopg"), ("sqlite", "sqlite3")])
def test_a_verb_leaves_the_commit_to_an_application_that_began_the_session(old, session):
    with pytest.raises(ZeroDivisionError), session.begin():
        session.execute(sqlalchemy.text(insert(4)))
        assert upgrade_layout(session, V2).action == "upgraded"
        raise ZeroDivisionError
    assert check_layout(old.url, V1).verdict == "compatible"


@with_sqlalchemy
def test_a_session_may_commit_inside_the_block_but_not_roll_back_and_go_on(old, engine, session):
    with write_transaction(session, V1):
        session.add(Score(id=4, points=40))
        session.commit()
        session.add(Score(id=5, points=50))
    with pytest.raises(StoreUnavailableError, match="rolled back"), write_transaction(session, V1):
        session.add(Score(id=6, points=60))
        session.flush()
        session.rollback()
        session.add(Score(id=7, points=70))
    assert points(old) == [*UNTOUCHED, 40, 50]
    assert engine.pool.checkedout() == 0


@pytest.mark.parametrize(("flavour", "driver"), [("postgres", "psycopg"), ("postgres", "psycopg2")])
def test_a_session_gets_sqlalchemys_error_for_a_failed_commit(site, session):
    ensure_layout(session, DEFERRED)
    with pytest.raises(sqlalchemy.exc.IntegrityError), write_transaction(session, DEFERRED):
        session.execute(sqlalchemy.text("INSERT INTO tags VALUES (9)"))
    with write_transaction(session, DEFERRED):
        session.add(Score(id=1, points=10))
    assert points(site) == [10]


@with_sqlalchemy
def test_a_session_that_has_read_is_fenced_by_the_present_objects(old, session):
    session.get(Score, 1)
    old.run("CREATE TABLE added (x INTEGER)")
    with pytest.raises(LayoutDriftError, match="added"), write_transaction(session, V1):
        pytest.fail("the block ran")


@with_sqlalchemy
def test_the_store_is_where_schema_translate_map_sends_the_tables(old, new_site, engine):
    ((elsewhere,),) = (other := new_site()).run(other.name_query)
    elsewhere = elsewhere if old.is_server else "attached"
    mapped = engine.execution_options(schema_translate_map={None: elsewhere})
    with write_transaction(engine, V1, recheck=60):
        pass
    refusal = IncompatibleStoreError if old.engine == "postgres" else InvalidLayoutError
    for store in mapped, orm.Session(mapped):
        with pytest.raises(refusal), write_transaction(store, V1, recheck=60):
            pytest.fail("the block ran")
        with pytest.raises(refusal):
            check_layout(store, V1).require_compatible()
    if old.engine == "postgres":
        assert ensure_layout(mapped, V1).created
        with write_transaction(session := orm.Session(mapped), V1):
            session.add(Score(id=1, points=7))
        assert points(other) == [7]


# Django


@pytest.fixture
def django_connection(site, monkeypatch):
    if not settings.configured:
        settings.configure()
        django.setup()
    if site.is_server:
        parts = place(site)
        described = {"NAME": parts.pop("database"), "USER": parts.pop("user")}
        described["HOST"] = parts.pop("host", None) or parts.pop("unix_socket")
        described["OPTIONS"] = parts
    else:
        described = {"NAME": path(site)}
    backend = {"sqlite": "sqlite3", "postgres": "postgresql", "mysql": "mysql"}[site.engine]
    described["ENGINE"], alias = f"django.db.backends.{backend}", next(_aliases)
    complete = connections.configure_settings({"default": described})["default"]
    monkeypatch.setitem(connections.settings, alias, complete)
    yield connections[alias]
    connections[alias].close()


def test_djangos_connection_is_a_store(site, django_connection):
    assert check_layout(django_connection, V1).verdict == "fresh"
    assert django_connection.connection is None
    lives_its_life(site, django_connection, lambda given, sql: given.cursor().execute(sql))
    assert django_connection.get_autocommit()


def test_djangos_atomic_works_inside_the_block_and_around_it(old, django_connection):
    alias, called = django_connection.alias, []
    with write_transaction(django_connection, V1):
        with transaction.atomic(alias):
            django_connection.cursor().execute(insert(4))
        transaction.on_commit(lambda: called.append(points(old)), alias)
    assert called == [[*UNTOUCHED, 4]]
    with pytest.raises(ZeroDivisionError), transaction.atomic(alias):
        with write_transaction(django_connection, V1):
            django_connection.cursor().execute(insert(5))
        assert len(diff_layout(django_connection, Layout(STARRED))) == 1
        raise ZeroDivisionError
    assert points(old) == [*UNTOUCHED, 4]


def test_a_block_commits_though_djangos_autocommit_is_off(old, django_connection):
    django_connection.set_autocommit(False)
    for key in 4, 5, 6:
        with suppress(ZeroDivisionError), write_transaction(django_connection, V1):
            django_connection.cursor().execute(insert(key))
            1 / (key - 5)
    assert points(old) == [*UNTOUCHED, 4, 6]


def test_a_block_that_django_would_roll_back_in_silence_raises(old, django_connection):
    refusal = pytest.raises(StoreUnavailableError, match="rolled back")
    with refusal, write_transaction(django_connection, V1):
        django_connection.cursor().execute(insert(4))
        with suppress(ZeroDivisionError), transaction.atomic(django_connection.alias, False):
            raise ZeroDivisionError
    assert points(old) == UNTOUCHED


@pytest.mark.parametrize("flavour", ["sqlite", "postgres"])
def test_django_gets_its_own_error_for_a_failed_commit(site, django_connection):
    ensure_layout(django_connection, DEFERRED)
    with pytest.raises(django.db.IntegrityError), write_transaction(django_connection, DEFERRED):
        django_connection.cursor().execute("INSERT INTO tags VALUES (9)")
    assert site.rows("tags") == []


# The others


@pytest.fixture
def peewees(site):
    if site.is_server:
        kind = peewee.PostgresqlDatabase if site.engine == "postgres" else peewee.MySQLDatabase
        database = kind(**place(site))
    else:
        database = peewee.SqliteDatabase(path(site))
    yield database
    database.close()


def test_peewees_database_is_a_store_also_behind_a_proxy(site, peewees):
    proxy = peewee.DatabaseProxy()
    with pytest.raises(InvalidLayoutError, match="not been initialised"):
        check_layout(proxy, V1)
    proxy.initialize(peewees)
    assert check_layout(peewees, V1).verdict == "fresh"
    assert peewees.is_closed()
    lives_its_life(site, proxy, lambda given, sql: given.execute_sql(sql))


def test_peewees_atomic_works_inside_the_block_and_around_it(old, peewees):
    with write_transaction(peewees, V1), peewees.atomic():
        peewees.execute_sql(insert(4))
    with pytest.raises(ZeroDivisionError), peewees.atomic():
        with write_transaction(peewees, V1):
            peewees.execute_sql(insert(5))
        raise ZeroDivisionError
    assert points(old) == [*UNTOUCHED, 4]


def test_peewees_manual_commit_is_left_to_end_what_it_began(old, peewees):
    peewees.connect()
    with peewees.manual_commit():
        with write_transaction(peewees, V1):
            peewees.execute_sql(insert(4))
        peewees.begin()
        with write_transaction(peewees, V1):
            peewees.execute_sql(insert(5))
        peewees.rollback()
    assert points(old) == [*UNTOUCHED, 4]


def test_a_store_in_memory_stays_open_in_peewee():
    database = peewee.SqliteDatabase(":memory:")
    assert ensure_layout(database, V1).created
    assert "scores" in database.get_tables()


@pytest.mark.parametrize("flavour", ["sqlite"])
def test_the_database_of_sqlite_utils_is_a_store(site):
    database = sqlite_utils.Database(path(site))
    lives_its_life(site, database, lambda given, sql: given.execute(sql))
    with suppress(ZeroDivisionError), write_transaction(database, V2):
        database["scores"].insert({"id": 9, "points": 9})
        raise ZeroDivisionError
    database.close()
    assert points(site) == [1, 3]


@pytest.mark.parametrize("flavour", ["postgres"])
def test_psycopgs_pool_is_a_store_and_gets_its_connection_back(site):
    with psycopg_pool.ConnectionPool(site.url, min_size=1, timeout=20) as pool:
        lives_its_life(site, pool, lambda given, sql: given.execute(sql))
        assert pool.get_stats()["pool_available"] == 1
    with pytest.raises(StoreUnavailableError, match="closed"):
        check_layout(pool, V1)
