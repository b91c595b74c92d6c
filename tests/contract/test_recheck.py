"""`recheck` spares the objects a second look, and nothing else."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
import sqlalchemy

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    StoreUnavailableError,
    aio,
    ensure_layout,
    repair_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.abilities import only_where
from tests.contract.refusals import fenced
from tests.contract.scores import ADD_STARS, SCORES, STARRED, UNTOUCHED, V1, points, with_steps
from tests.contract.test_write_transactions import MARKED
from tests.support.inside import set_clock, under_the_write_lock

HOUR = 3600
DRIFT = "CREATE INDEX by_points ON scores (points)"
V2 = with_steps(ADD_STARS, statements=STARRED)


def passes(connection, layout=V1, recheck=HOUR):
    with write_transaction(connection, layout, recheck=recheck):
        return True


@pytest.fixture
def writer(old, connection):
    """A connection that has just looked at the objects."""
    passes(connection)
    return connection


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    set_clock(monkeypatch, lambda: now[0])
    return now


def test_the_objects_get_a_second_look_once_the_time_is_up(clock, old, writer):
    for clock[0] in HOUR, 2 * HOUR:  # each look starts the time afresh
        passes(writer)
    old.run(DRIFT)
    clock[0] = 3 * HOUR - 1
    with write_transaction(writer, V1, recheck=HOUR):
        writer.cursor().execute("INSERT INTO scores VALUES (4, 40)")
    clock[0] = 3 * HOUR
    fenced(old, writer, V1, LayoutDriftError, "by_points", recheck=HOUR)
    assert points(old) == [*UNTOUCHED, 40]


def test_each_connection_and_each_layout_gets_a_first_look(old, writer):
    old.run(DRIFT)
    fenced(old, writer, V1.replace(ignore=["other"]), LayoutDriftError, recheck=HOUR)
    with closing(old.connect()) as other:
        fenced(old, other, V1, LayoutDriftError, recheck=HOUR)


def test_drift_that_the_default_has_seen_is_not_forgotten(old, writer):
    old.run(DRIFT)
    fenced(old, writer, V1, LayoutDriftError)
    fenced(old, writer, V1, LayoutDriftError, recheck=HOUR)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE _layout_header SET layout_version = 2",
        "UPDATE _layout_header SET record_format = '2'",
        "UPDATE _layout_header SET state = 'upgrading'",
        "UPDATE _layout_header SET details = '{'",
        "DELETE FROM _layout_header",
        "DROP TABLE _layout_header",
    ],
)
def test_the_header_is_checked_every_time(old, writer, change):
    old.run(change)
    fenced(old, writer, V1, (IncompatibleStoreError, CorruptStoreError), recheck=HOUR)


def test_the_version_marker_is_checked_every_time(site, connection):
    ensure_layout(site.url, MARKED)
    passes(connection, MARKED)
    site.run("UPDATE meta SET version = '2'")
    fenced(site, connection, MARKED, CorruptStoreError, "version_query", recheck=HOUR)


def test_an_upgrade_is_held_off_and_then_fences_the_writer(old, writer):
    with write_transaction(writer, V1, recheck=HOUR), pytest.raises(StoreUnavailableError):
        upgrade_layout(old.url, V2, timeout=0.1)
    upgrade_layout(old.url, V2)
    fenced(old, writer, V1, IncompatibleStoreError, "newer", recheck=HOUR)


def test_a_repair_is_held_off_and_then_fences_the_writer(old, writer):
    other = Layout(SCORES + DRIFT)  # of the same version, so only the details will tell
    with write_transaction(writer, V1, recheck=HOUR), pytest.raises(StoreUnavailableError):
        repair_layout(old.url, other, timeout=0.1)
    assert passes(writer, recheck=0)
    repair_layout(old.url, other)
    fenced(old, writer, V1, LayoutDriftError, "by_points", recheck=HOUR, scratch=old.scratch)


@pytest.mark.parametrize("recheck", [0, HOUR])
def test_no_writer_fills_a_column_that_a_repair_is_about_to_drop(site, recheck):
    ensure_layout(site.url, starred := Layout(STARRED))
    writes = []

    def write():
        with closing(site.connect()) as connection:
            errors = StoreUnavailableError, LayoutDriftError
            return fenced(site, connection, starred, errors, recheck=recheck, scratch=site.scratch)

    def begin_to_write(text):
        if text == "repair":
            writes.append(pool.submit(write))
            wait(writes, timeout=1)  # where a repair is one transaction, the writer waits for it

    with ThreadPoolExecutor() as pool:
        repair_layout(site.url, V1, progress=begin_to_write)
    (refusal,) = (str(each.result()) for each in writes)
    assert ("stars" if site.transactional_ddl else "being repaired") in refusal


@only_where(transactional_ddl=False)
def test_a_repair_keeps_out_only_its_own_layouts_writers_and_only_while_it_runs(site, connection):
    ours = V1.replace(owns=["scores"])
    theirs = Layout("CREATE TABLE other (a INTEGER)", name="other", owns=["other"])
    for layout in ours, theirs:
        ensure_layout(site.url, layout)
    site.run(DRIFT)

    def write_and_give_up(_):
        assert passes(connection, theirs)
        fenced(site, connection, ours, StoreUnavailableError, "being repaired")
        raise KeyboardInterrupt

    with closing(site.connect()) as repairer:
        with pytest.raises(KeyboardInterrupt):
            repair_layout(repairer, ours, progress=write_and_give_up)
        site.run("DROP INDEX by_points ON scores")
        assert passes(connection, ours)


def test_a_repair_that_ends_with_the_header_that_was_there_fences_the_writer(old, connection):
    hotfix = Layout(SCORES + DRIFT)
    for _ in range(2):
        old.run(DRIFT)
        with write_transaction(connection, hotfix, recheck=HOUR, scratch=old.scratch):
            pass
        repair_layout(old.url, V1)
        fenced(old, connection, hotfix, LayoutDriftError, recheck=HOUR, scratch=old.scratch)


@only_where(transactional_ddl=False)
def test_a_repair_that_is_cut_short_says_so_and_fences_the_writer(site, connection):
    layout = Layout([SCORES, DRIFT.replace("INDEX", "UNIQUE INDEX"), "CREATE TABLE u (a INTEGER)"])
    ensure_layout(site.url, layout)
    passes(connection, layout)
    goal = Layout([SCORES, "CREATE TABLE u (a INTEGER, b INTEGER)"])
    with closing(site.connect()) as reader:
        reader.cursor().execute("BEGIN")
        reader.cursor().execute("SELECT * FROM u")
        with pytest.raises(StoreUnavailableError, match=r"(?s)after 1 s.*the repair may stand"):
            repair_layout(site.url, goal, timeout=1, create_missing=True)
    fenced(site, connection, layout, LayoutDriftError, "by_points", recheck=HOUR)


@only_where(transactional_ddl=False)
def test_the_objects_are_looked_at_while_someone_has_the_write_lock(old, writer):
    """A repair's DDL commits before it writes the header."""

    def in_mid_repair():
        old.run(DRIFT)
        fenced(old, writer, V1, LayoutDriftError, recheck=HOUR)

    under_the_write_lock(old.url, V1, in_mid_repair)


def test_it_holds_through_a_framework_and_inside_its_transaction(old):
    engine = sqlalchemy.create_engine(old.url.replace(":", f"+{old.sqlalchemy_driver}:", 1))
    passes(engine)
    old.run(DRIFT)
    with engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM scores")
        assert passes(connection)
    engine.dispose()


def test_it_holds_under_asyncio(old):
    from sqlalchemy.ext.asyncio import create_async_engine

    async def write_thrice():
        driver = {"sqlite": "aiosqlite", "postgres": "asyncpg", "mysql": "aiomysql"}[old.engine]
        engine = create_async_engine(old.url.replace(":", f"+{driver}:", 1).split("&options")[0])
        try:
            async with aio.write_transaction(engine, V1, recheck=HOUR, schema=schema):
                pass
            old.run(DRIFT)
            async with aio.write_transaction(engine, V1, recheck=HOUR, schema=schema):
                pass
            with pytest.raises(LayoutDriftError):
                async with aio.write_transaction(engine, V1, schema=schema):
                    pass
        finally:
            await engine.dispose()

    schema = old.run(old.name_query)[0][0] if old.engine == "postgres" else None
    asyncio.run(write_thrice())


@pytest.mark.parametrize("bad", [-1, float("nan"), "1", None, True, False])
def test_it_must_be_a_number_of_seconds(old, connection, bad):
    fenced(old, connection, V1, InvalidLayoutError, "recheck must be a number", recheck=bad)
