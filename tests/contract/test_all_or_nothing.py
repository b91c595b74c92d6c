"""A block that ends without an error has committed all of its writes, or is inside a transaction
that the caller began."""

import threading
from contextlib import closing, suppress

import pytest
import sqlalchemy
from sqlalchemy.orm import Session

from layout import (
    LayoutError,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.abilities import only_where
from tests.contract.scores import BUMP, SCORES, V1, with_steps
from tests.servers.drivers import sqlalchemy_engine

COUNT = "SELECT count(*) FROM scores"


def insert(key):
    return f"INSERT INTO scores VALUES ({key}, 0)"


def added(site):
    return [key for (key,) in site.run("SELECT id FROM scores WHERE id > 3 ORDER BY id")]


def run(connection, *statements):
    for sql in statements:
        connection.cursor().execute(sql)


def refused_before_the_block(store):
    refusal = pytest.raises(StoreUnavailableError, match="Nothing was written")
    with refusal, write_transaction(store, V1):
        pytest.fail("the block ran")


# MySQL does not say what an open transaction has done.
if_it_can_be_told = pytest.mark.parametrize("flavour", ["sqlite", "postgres"])


@if_it_can_be_told
def test_a_read_before_the_block_does_not_keep_it_from_committing(old, connection):
    for key in 4, 5:
        run(connection, COUNT)
        with write_transaction(connection, V1):
            run(connection, insert(key))
    assert added(old) == [4, 5]


@if_it_can_be_told
def test_a_block_that_fails_after_a_read_leaves_no_transaction_to_hold_off_others(old, connection):
    run(connection, COUNT)
    with pytest.raises(KeyError), write_transaction(connection, V1):
        run(connection, insert(4))
        raise KeyError
    assert not old.in_transaction(connection)
    assert added(old) == []


@if_it_can_be_told
def test_a_transaction_that_the_caller_wrote_in_stays_the_callers(old, connection):
    run(connection, insert(9))
    with write_transaction(connection, V1):
        run(connection, insert(4))
    connection.rollback()
    assert added(old) == []


def test_a_transaction_that_the_caller_began_stays_the_callers(old):
    with closing(old.connect(**({"autocommit": True} if old.is_server else {}))) as connection:
        if old.engine == "mysql":  # or some drivers would need a second connection
            run(connection, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        run(connection, "BEGIN", COUNT)
        with write_transaction(connection, V1):
            run(connection, insert(4))
        run(connection, "ROLLBACK")
    assert added(old) == []


@pytest.mark.parametrize(
    ("flavour", "first"),
    [
        ("postgres", "SELECT now()"),
        ("postgres", "SET work_mem = '7MB'"),
        ("postgres", "BEGIN"),
        ("postgres", "SELECT pg_advisory_lock(1), count(*) FROM scores"),
        ("postgres", "SELECT txid_current(), count(*) FROM scores"),
        *((name, sql) for name in ("mysql", "mariadb") for sql in (COUNT, "BEGIN", insert(9))),
    ],
)
def test_a_transaction_that_may_be_anyones_is_refused_and_left_open(old, connection, first):
    run(connection, first)
    refused_before_the_block(connection)
    with pytest.raises(LayoutError, match="has a transaction open"):
        upgrade_layout(connection, with_steps(BUMP), scratch=old.scratch)
    assert old.in_transaction(connection)
    connection.rollback()
    with write_transaction(connection, V1):
        run(connection, insert(4))
    assert added(old) == [4]


@if_it_can_be_told
@pytest.mark.parametrize("verb", [ensure_layout, adopt_layout, upgrade_layout])
def test_a_verb_commits_its_work_after_a_read(site, connection, verb):
    site.run("CREATE TABLE mine (x INTEGER)", *([SCORES] if verb is adopt_layout else []))
    layout = V1.replace(owns=["scores"])
    if verb is upgrade_layout:
        ensure_layout(site.url, layout)
        layout = layout.replace(version=2, upgrades={2: BUMP})
    run(connection, "SELECT count(*) FROM mine")
    verb(connection, layout, scratch=site.scratch)
    assert not site.in_transaction(connection)
    assert check_layout(site.url, layout).verdict == "compatible"


@pytest.mark.parametrize(("flavour", "driver"), [("postgres", "psycopg")])
def test_psycopgs_own_block_is_the_callers_though_it_has_done_nothing(site, connection, driver):
    with suppress(ZeroDivisionError), connection.transaction():
        assert ensure_layout(connection, V1).created
        raise ZeroDivisionError
    assert check_layout(site.url, V1).verdict == "fresh"


@pytest.mark.parametrize(("flavour", "driver"), [("postgres", "psycopg"), ("postgres", "psycopg2")])
def test_what_a_pools_listener_began_is_committed(site, driver):
    engine = sqlalchemy_engine(site, driver)
    sqlalchemy.event.listen(engine, "checkout", lambda raw, *_: run(raw, "SET work_mem = '7MB'"))
    assert ensure_layout(engine, V1).created
    with write_transaction(engine, V1) as connection:
        connection.exec_driver_sql(insert(4))
    engine.dispose()
    assert added(site) == [4]


def test_a_block_that_goes_on_after_a_rollback_commits_nothing(old, connection):
    refusal = pytest.raises(StoreUnavailableError, match="was rolled back")
    with refusal, write_transaction(connection, V1):
        run(connection, insert(4))
        # psycopg allows only the statement here, and psycopg2 notices only the method.
        connection.rollback() if "psycopg2" in str(type(connection)) else run(
            connection, "ROLLBACK"
        )
        run(connection, insert(5))
    assert not old.in_transaction(connection)
    with write_transaction(connection, V1):
        run(connection, insert(6))
    assert added(old) == [6]


@if_it_can_be_told
def test_a_block_that_commits_by_itself_has_all_of_its_writes_kept(old, connection):
    with write_transaction(connection, V1):
        run(connection, insert(4), "COMMIT", insert(5))
    assert added(old) == [4, 5]


def test_a_failed_statement_that_the_block_undoes_costs_it_nothing_else(old, connection):
    with write_transaction(connection, V1):
        run(connection, insert(4), "SAVEPOINT mine")
        with pytest.raises(Exception, match=r"(?i)unique|duplicate"):
            run(connection, insert(4))
        run(connection, "ROLLBACK TO mine", insert(5))
    assert added(old) == [4, 5]


@pytest.mark.parametrize("flavour", ["sqlite"])  # PostgreSQL fails as a whole
def test_a_block_that_commits_after_a_failed_statement_is_no_rollback(old, connection):
    with write_transaction(connection, V1):
        run(connection, insert(4))
        with suppress(Exception):
            run(connection, insert(4))
        run(connection, insert(5), "COMMIT")
    assert added(old) == [4, 5]


@pytest.mark.parametrize("flavour", ["postgres"])
def test_resetting_the_settings_is_no_rollback(old, connection):
    with write_transaction(connection, V1):
        run(connection, insert(4), "RESET ALL")
    assert added(old) == [4]


@pytest.mark.parametrize("flavour", ["postgres"])
@pytest.mark.parametrize(
    "first",
    [
        "SELECT 1 FROM scores FOR SHARE",
        "DECLARE c CURSOR FOR TABLE scores",
        "EXPLAIN DELETE FROM scores",
    ],
)
def test_a_transaction_that_may_only_have_read_is_not_taken_for_the_callers(old, connection, first):
    run(connection, first)
    with (
        pytest.raises(StoreUnavailableError, match="Nothing was written"),
        write_transaction(connection, V1),
    ):
        run(connection, insert(4))
    connection.commit()
    assert added(old) == []


@only_where(is_server=True)
@pytest.mark.parametrize("autocommit", [False, True])
def test_the_loser_of_a_deadlock_commits_nothing_though_it_goes_on(old, autocommit):
    holding, outcomes = threading.Barrier(2), {}

    def work(mine, theirs):
        with closing(old.connect(autocommit=autocommit)) as connection:
            try:
                with write_transaction(connection, V1):
                    run(connection, insert(mine * 10), f"DELETE FROM scores WHERE id = {mine}")
                    holding.wait(60)
                    with suppress(Exception):
                        run(connection, f"DELETE FROM scores WHERE id = {theirs}")
                    run(connection, insert(mine * 10 + 1))
                outcomes[mine] = [mine * 10, mine * 10 + 1]
            except Exception as error:
                assert isinstance(error, StoreUnavailableError) or "aborted" in str(error)
                outcomes[mine] = []

    threads = [threading.Thread(target=work, args=pair) for pair in ((1, 2), (2, 1))]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert sorted(map(len, outcomes.values())) == [0, 2]
    assert added(old) == outcomes[1] + outcomes[2]


@only_where(transactional_ddl=False)
@pytest.mark.parametrize("ending", ["COMMIT", "ALTER TABLE scores COMMENT 'x'"])
def test_a_block_that_ends_its_transaction_raises_and_keeps_no_more(old, connection, ending):
    refusal = pytest.raises(StoreUnavailableError, match="or the block committed it")
    with refusal, write_transaction(connection, V1):
        run(connection, insert(4), ending, insert(5))
    assert not old.in_transaction(connection)
    assert added(old) == [4]


@only_where(transactional_ddl=False)
@pytest.mark.parametrize("driver", ["pymysql"])
def test_a_driver_that_reconnects_inside_the_block_commits_nothing(old, connection, driver):
    with pytest.raises(StoreUnavailableError), write_transaction(connection, V1):
        run(connection, insert(4))
        connection.close()
        connection.connect()
        run(connection, insert(5))
    assert added(old) == []


@pytest.fixture(params=["default", "autocommit", "listener", "locking listener"])
def engine(request, old):
    """SQLAlchemy's documented set-ups. On SQLite, a listener is its recipe for BEGIN."""
    url = old.url.replace(":", f"+{old.sqlalchemy_driver}:", 1)
    level = {"isolation_level": "AUTOCOMMIT"} if request.param == "autocommit" else {}
    made = sqlalchemy.create_engine(url, **level)
    if "listener" in request.param:
        begin = "BEGIN IMMEDIATE" if "locking" in request.param else "BEGIN"
        sql = COUNT if old.is_server else begin
        sqlalchemy.event.listen(made, "begin", lambda connection: connection.exec_driver_sql(sql))
        if not old.is_server:
            by_hand = lambda raw, _: setattr(raw, "isolation_level", None)  # noqa: E731
            sqlalchemy.event.listen(made, "connect", by_hand)
    yield made
    made.dispose()


@pytest.mark.parametrize("through", [sqlalchemy.Engine.connect, Session])
@pytest.mark.parametrize("reads_first", [False, True])
def test_each_set_up_of_sqlalchemy_commits_the_block_or_none_of_it(
    old, engine, through, reads_first
):
    with through(engine) as opened:
        connection = opened.connection() if through is Session else opened
        for key in 4, 5, 6:
            if reads_first:
                connection.exec_driver_sql(COUNT).all()
            if old.engine == "mysql" and old.in_transaction(connection.connection):
                refused_before_the_block(connection)
                connection.connection.commit()
            with suppress(ZeroDivisionError), write_transaction(connection, V1):
                connection.exec_driver_sql(insert(key))
                1 / (key - 5)
    assert added(old) == [4, 6]


@pytest.mark.parametrize("engine", ["default", "listener", "locking listener"], indirect=True)
@pytest.mark.parametrize("begin", ["write", "savepoint"])
def test_sqlalchemys_transaction_is_the_callers_once_it_has_a_write_or_a_savepoint(
    old, engine, begin
):
    with engine.connect() as connection:
        connection.exec_driver_sql(insert(9) if begin == "write" else COUNT)
        if begin == "savepoint":
            connection.begin_nested()
        if old.engine == "mysql" and begin == "write":
            refused_before_the_block(connection)
        else:
            with write_transaction(connection, V1):
                connection.exec_driver_sql(insert(4))
        connection.rollback()
    assert added(old) == []


@pytest.mark.parametrize("engine", ["listener", "locking listener"], indirect=True)
def test_a_block_of_sqlalchemys_own_stays_whole_though_it_has_only_read(old, engine):
    with pytest.raises(ZeroDivisionError), engine.begin() as connection:
        connection.exec_driver_sql(COUNT).all()
        with write_transaction(connection, V1):
            connection.exec_driver_sql(insert(4))
        raise ZeroDivisionError
    assert added(old) == []


@pytest.mark.parametrize("flavour", ["sqlite"])  # psycopg forbids it
def test_sqlalchemys_own_commit_inside_the_block_is_no_error(old, engine):
    with engine.connect() as connection, write_transaction(connection, V1):
        connection.exec_driver_sql(insert(4))
        connection.commit()
    assert added(old) == [4]
