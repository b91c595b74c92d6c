"""layout.aio keeps the contract, never blocks the loop, and is safe to cancel."""

import asyncio
import inspect
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from functools import wraps

import aiomysql
import asyncpg
import psycopg_pool
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession

import layout
from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    aio,
    ensure_layout,
    write_transaction,
)
from tests.contract.scores import (
    ADD_STARS,
    BUMP,
    STARRED,
    UNTOUCHED,
    V1,
    bump,
    points,
    unrehearsed,
    with_steps,
)
from tests.contract.test_frameworks import Score, insert
from tests.servers.drivers import (
    aiomysql_keywords,
    asyncpg_keywords,
    connected,
    pairs,
    sqlalchemy_engine,
)

V2 = with_steps(ADD_STARS, statements=STARRED)
LONG = 120  # seconds; a test that waits this out has failed

each_driver = pytest.mark.parametrize(
    ("flavour", "driver"), pairs(lambda driver: driver.is_asynchronous)
)
each_holder = pytest.mark.parametrize("holder", ["bare", "connection", "session"])


def on_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), LONG / 2)))


@asynccontextmanager
async def held(site, driver, holder):
    if holder == "bare":
        async with connected(site, driver) as connection:
            yield connection
        return
    engine = sqlalchemy_engine(site, driver)
    try:
        if holder == "engine":
            yield engine
        else:
            async with engine.connect() if holder == "connection" else AsyncSession(engine) as one:
                yield one
    finally:
        await engine.dispose()


async def execute(connection, sql):
    if "sqlalchemy" in type(connection).__module__:
        await connection.execute(sqlalchemy.text(sql))
    elif isinstance(connection, aiomysql.Connection):
        await connection.query(sql)
    else:
        await connection.execute(sql)


async def lives_its_life(site, store):
    assert (await aio.check_layout(store, V1)).verdict == "fresh"
    assert (await aio.ensure_layout(store, V1)).created
    for key in 1, 2, 3:
        with suppress(ZeroDivisionError):
            async with aio.write_transaction(store, V1) as given:
                await execute(given, insert(key))
                1 / (key - 2)
    assert points(site) == [1, 3]
    assert len(await aio.diff_layout(store, Layout(STARRED))) == 1
    assert (await aio.upgrade_layout(store, V2)).action == "upgraded"
    assert (await aio.read_header(store, V2)).layout_version == 2
    with pytest.raises(IncompatibleStoreError):
        async with aio.write_transaction(store, V1):
            pytest.fail("the block ran")
    assert (await aio.check_layout(site.url, V2)).verdict == "compatible"


def test_each_verb_has_a_namesake_with_its_arguments():
    verbs = {name for name in layout.__all__ if name.islower()} - {"open_store"}
    assert set(aio.__all__) == verbs
    for name in verbs:
        blocking, awaited = (inspect.signature(getattr(each, name)) for each in (layout, aio))
        assert list(awaited.parameters) == list(blocking.parameters)


@each_driver
@pytest.mark.parametrize("holder", ["bare", "engine", "connection", "session"])
@on_a_loop
async def test_a_store_lives_its_whole_life(site, driver, holder):
    async with held(site, driver, holder) as store:
        await lives_its_life(site, store)


@pytest.mark.parametrize(
    ("flavour", "pool"),
    [
        (
            "postgres",
            lambda site: asyncpg.create_pool(min_size=1, max_size=1, **asyncpg_keywords(site)),
        ),
        (
            "postgres",
            lambda site: psycopg_pool.AsyncConnectionPool(site.url, min_size=1, open=False),
        ),
        ("mariadb", lambda site: aiomysql.create_pool(maxsize=1, **aiomysql_keywords(site))),
    ],
)
@on_a_loop
async def test_a_pool_is_a_store(site, pool):
    async with pool(site) as opened:
        await lives_its_life(site, opened)


@pytest.mark.parametrize("flavour", ["mariadb"])
@on_a_loop
async def test_an_error_after_a_procedures_first_result_is_not_lost(site):
    body = "BEGIN SELECT 1; SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'too late'; END"
    failing = Layout(f"CREATE TABLE t (a INT); CREATE PROCEDURE p() {body}; CALL p();")
    async with connected(site, "aiomysql") as connection:
        with pytest.raises(InvalidLayoutError, match="too late"):
            await aio.ensure_layout(connection, failing)
        assert (await aio.check_layout(connection, V1)).verdict == "fresh"


@pytest.mark.parametrize("flavour", ["mariadb"])
@on_a_loop
async def test_a_servers_note_is_no_python_warning(site, recwarn):
    noted = Layout("DROP TABLE IF EXISTS t; CREATE TABLE t (a INT)")
    async with connected(site, "aiomysql") as connection:
        assert (await aio.ensure_layout(connection, noted)).created
    assert not [each for each in recwarn if "Unknown table" in str(each.message)]


@on_a_loop
async def test_replicas_that_start_together_by_url_initialise_once(site):
    starts = (aio.ensure_layout(site.url, V1, timeout=LONG) for _ in range(8))
    assert sum(report.created for report in await asyncio.gather(*starts)) == 1


@each_driver
@pytest.mark.parametrize("holder", ["connection", "session"])
@on_a_loop
async def test_the_blocking_verbs_work_under_run_sync(site, driver, holder):
    def write(blocking):
        with write_transaction(blocking, V1):
            blocking.execute(sqlalchemy.text(insert(1)))

    async with held(site, driver, holder) as store:
        assert (await store.run_sync(ensure_layout, V1)).created
        await store.run_sync(write)
        assert (await store.run_sync(layout.upgrade_layout, V2)).action == "upgraded"
    assert points(site) == [1]


@each_driver
@pytest.mark.parametrize("holder", ["bare", "engine", "connection", "session"])
@on_a_loop
async def test_a_blocking_verb_points_to_its_namesake(site, driver, holder):
    async with held(site, driver, holder) as store:
        with pytest.raises(InvalidLayoutError, match=r"layout\.aio"):
            ensure_layout(store, V1)
        with pytest.raises(InvalidLayoutError, match=r"layout\.aio"), write_transaction(store, V1):
            pytest.fail("the block ran")


@on_a_loop
async def test_a_blocking_connection_is_refused_a_write_transaction(connection):
    with pytest.raises(InvalidLayoutError, match="asynchronous connection"):
        async with aio.write_transaction(connection, V1):
            pytest.fail("the block ran")


@each_driver
@each_holder
@on_a_loop
async def test_a_block_commits_after_a_read_and_an_inner_one_rolls_back_alone(old, driver, holder):
    async with held(old, driver, holder) as store:
        await execute(store, "SELECT count(*) FROM scores")
        if old.engine == "mysql" and holder != "session":  # it does not tell a read from a write
            with pytest.raises(StoreUnavailableError, match="Nothing was written"):
                async with aio.write_transaction(store, V1):
                    pytest.fail("the block ran")
            await store.commit()
        async with aio.write_transaction(store, V1):
            await execute(store, insert(4))
            with suppress(ZeroDivisionError):
                async with aio.write_transaction(store, V1):
                    await execute(store, insert(5))
                    raise ZeroDivisionError
    assert points(old) == [*UNTOUCHED, 4]


@each_driver
@on_a_loop
async def test_a_sessions_objects_are_committed_unless_the_application_began(old, driver):
    async with held(old, driver, "session") as session:
        async with aio.write_transaction(session, V1):
            session.add(Score(id=4, points=40))
        with suppress(ZeroDivisionError):
            async with session.begin():
                async with aio.write_transaction(session, V1):
                    session.add(Score(id=5, points=50))
                raise ZeroDivisionError
    assert points(old) == [*UNTOUCHED, 40]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has no autocommit yet")
@pytest.mark.parametrize(("flavour", "driver"), [("sqlite", "aiosqlite")])
@on_a_loop
async def test_aiosqlite_commits_though_its_driver_keeps_a_transaction_open(site, driver):
    async with connected(site, driver, autocommit=False) as connection:
        assert (await aio.ensure_layout(connection, V1)).created
        async with aio.write_transaction(connection, V1):
            await execute(connection, insert(4))
    assert points(site) == [4]


@pytest.mark.parametrize(("flavour", "driver"), [("sqlite", "aiosqlite")])
@pytest.mark.parametrize("level", ["", None])
@on_a_loop
async def test_a_swallowed_rollback_commits_nothing_on_aiosqlite(old, driver, level):
    async with connected(old, driver, isolation_level=level) as connection:
        with pytest.raises(StoreUnavailableError, match="rolled back"):
            async with aio.write_transaction(connection, V1):
                for sql in insert(4), "ROLLBACK", insert(5):
                    await connection.execute(sql)
        assert (connection.isolation_level, connection.in_transaction) == (level, False)
    assert points(old) == UNTOUCHED


@pytest.mark.parametrize("fork", ["pysqlite3", "sqlean"])
def test_aiosqlite_on_a_fork_keeps_its_isolation_level(fork):
    program = f"""
import sys, asyncio, {fork}
sys.modules["sqlite3"] = {fork}
import aiosqlite
from layout import Layout, aio
async def main(layout):
    async with aiosqlite.connect(":memory:", isolation_level=None) as connection:
        await aio.ensure_layout(connection, layout)
        async with aio.write_transaction(connection, layout):
            await connection.execute("INSERT INTO t VALUES (1)")
        print(connection.isolation_level)
asyncio.run(main(Layout("CREATE TABLE t (a)")))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None\n"


@each_driver
@on_a_loop
async def test_many_writers_queue_without_running_out_of_threads(old, driver):
    async def bump():
        async with connected(old, driver) as one, aio.write_transaction(one, V1):
            await asyncio.sleep(0)
            await execute(one, BUMP)

    await asyncio.gather(*(bump() for _ in range(12)))
    assert points(old) == [22, 32, 42]


@each_driver
@each_holder
@on_a_loop
async def test_a_backfill_awaits_each_batch(old, driver, holder):
    async with held(old, driver, holder) as store:

        async def double(rows):
            for key, value in rows:
                await execute(store, f"UPDATE scores SET points = {value * 2} WHERE id = {key}")

        assert await aio.backfill(store, V1, "scores", double, size=2) == 3
    assert points(old) == [20, 40, 60]


@each_driver
@on_a_loop
async def test_a_backfill_refuses_an_engine(old, driver):
    async with held(old, driver, "engine") as engine:
        with pytest.raises(InvalidLayoutError, match="through which `apply` writes"):
            await aio.backfill(engine, V1, "scores", pytest.fail)


@each_driver
@each_holder
@on_a_loop
async def test_the_loop_runs_while_a_step_blocks_and_a_cancelled_upgrade_commits_nothing(
    old, driver, holder
):
    loop, reached, released = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def step(db):
        bump(db)
        loop.call_soon_threadsafe(reached.set)
        assert released.wait(LONG)
        db.execute(BUMP)

    async with held(old, driver, holder) as store:
        task = asyncio.create_task(aio.upgrade_layout(store, with_steps(step)))
        await reached.wait()
        task.cancel()
        await asyncio.sleep(0.01)
        released.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert points(old) == UNTOUCHED
        async with connected(old, driver) as other:
            await aio.upgrade_layout(other, with_steps(BUMP), timeout=1)
        assert (await aio.check_layout(store, with_steps(BUMP))).verdict == "compatible"


@each_driver
@pytest.mark.parametrize("holder", ["url", "bare", "session"])
@on_a_loop
async def test_a_call_that_waits_for_a_lock_can_be_cancelled(old, driver, holder):
    loop, reached, released = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    @unrehearsed
    def hold(db):
        loop.call_soon_threadsafe(reached.set)
        assert released.wait(LONG)

    later = with_steps(hold)
    first = asyncio.create_task(aio.upgrade_layout(old.url, later))
    await reached.wait()
    async with nullcontext(old.url) if holder == "url" else held(old, driver, holder) as store:
        try:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(aio.upgrade_layout(store, later, timeout=LONG), 0.3)
        finally:
            released.set()
        assert (await first).action == "upgraded"
        assert (await aio.check_layout(store, later)).verdict == "compatible"


@each_driver
@each_holder
@on_a_loop
async def test_a_cancellation_at_any_moment_leaves_no_transaction_or_lock(old, driver, holder):
    """Cancel after N turns of the loop, for N = 1, 2, 4, … until the work gets to its end."""

    async def work(store):
        await aio.check_layout(store, V1)
        async with aio.write_transaction(store, V1):
            await asyncio.sleep(0)

    async with held(old, driver, holder) as store:
        for turns in (int(1.5**n) for n in range(60)):
            task = asyncio.create_task(work(store))
            for _ in range(turns):
                await asyncio.sleep(0)
            was_cancelled = task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() == was_cancelled
            with closing(old.connect()) as other:
                other.cursor().execute(old.lock_out_readers)  # waits for ever if a lock is left
            if not was_cancelled:
                return task.result()
    return pytest.fail("it never ended")


@pytest.mark.parametrize(("flavour", "driver"), [("postgres", "asyncpg")])
@pytest.mark.parametrize("holder", ["engine", "connection", "session"])
@pytest.mark.parametrize("statement", ["BEGIN", "COMMIT"])
@on_a_loop
async def test_a_cancellation_on_the_way_to_the_server_loses_no_later_write(
    old, driver, holder, statement, monkeypatch
):
    send = asyncpg.Connection.execute

    async def cancelling(self, query, *arguments, **keywords):
        if query.startswith(statement):
            asyncio.get_running_loop().call_soon(task.cancel)
        return await send(self, query, *arguments, **keywords)

    async def write(store, sql):
        async with aio.write_transaction(store, V1) as given:
            await execute(given, sql)

    async with held(old, driver, holder) as store:
        await write(store, insert(4))
        with monkeypatch.context() as patch:
            patch.setattr(asyncpg.Connection, "execute", cancelling)
            await asyncio.wait([task := asyncio.create_task(write(store, "SELECT 1"))])
        assert task.cancelled()
        await write(store, insert(5))
        assert points(old) == [*UNTOUCHED, 4, 5]
