"""The ways in which SQLite ends a transaction by itself."""

import sqlite3
from contextlib import closing, nullcontext, suppress

import apsw
import pytest

from layout import Layout, StoreUnavailableError, ensure_layout, open_store, write_transaction
from tests.contract.scores import ROWS, V1
from tests.support.stores import query

LAYOUT = Layout(
    """CREATE TABLE t (a UNIQUE ON CONFLICT ROLLBACK, b UNIQUE); CREATE TABLE big (a);
    CREATE TRIGGER g BEFORE INSERT ON t WHEN new.a = 'no' BEGIN SELECT RAISE(ROLLBACK, 'no'); END"""
)
DRIVERS = {
    "sqlite3": sqlite3.connect,
    "sqlite3, by hand": lambda path: sqlite3.connect(path, isolation_level=None),
    "apsw": lambda path: apsw.Connection(str(path)),
}
ENDINGS = [
    "INSERT INTO t VALUES ('x', 2)",
    "INSERT OR ROLLBACK INTO t VALUES ('z', 1)",
    "INSERT INTO t VALUES ('no', 2)",
    "PRAGMA max_page_count = 1; INSERT INTO big VALUES (zeroblob(1e6))",
]


@pytest.fixture(params=DRIVERS)
def connection(request, store):
    ensure_layout(store, LAYOUT)
    with closing(DRIVERS[request.param](store)) as opened:
        yield opened


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_block_that_swallows_the_rollback_raises_and_commits_nothing(
    store, connection, ending, is_nested
):
    def inner():
        return write_transaction(connection, LAYOUT) if is_nested else nullcontext()

    mode = getattr(connection, "isolation_level", "")
    for _ in range(2):  # the first transaction on a connection does more than later ones
        refusal = pytest.raises(StoreUnavailableError, match="was rolled back")
        with refusal, write_transaction(connection, LAYOUT):
            connection.execute("INSERT INTO t VALUES ('x', 1)")
            with suppress(sqlite3.Error, apsw.Error):
                for sql in ending.split("; "):
                    connection.execute(sql).fetchall()
            with suppress(apsw.ConstraintError), inner():
                connection.execute("INSERT INTO t VALUES ('y', 3)")
        assert not connection.in_transaction
        with write_transaction(connection, LAYOUT):
            connection.execute("DELETE FROM t WHERE a = 'nothing'")
    assert query(store, "SELECT a FROM t") == []
    assert getattr(connection, "isolation_level", "") == mode


def test_a_rollback_of_the_callers_transaction_leaves_nothing_pending(store):
    ensure_layout(store, LAYOUT)
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("INSERT INTO t VALUES ('x', 1)")
        with pytest.raises(StoreUnavailableError), write_transaction(connection, LAYOUT):
            with suppress(sqlite3.Error):
                connection.execute(ENDINGS[0])
            connection.execute("INSERT INTO t VALUES ('y', 3)")
        connection.commit()
    assert query(store, "SELECT a FROM t") == []


def test_executescript_commits_by_itself_and_that_is_no_error(store):
    ensure_layout(store, LAYOUT)
    with closing(sqlite3.connect(store)) as connection, write_transaction(connection, LAYOUT):
        connection.executescript("INSERT INTO t VALUES ('x', 1)")
        connection.execute("INSERT INTO t VALUES ('y', 2)")
    assert query(store, "SELECT a FROM t") == [("x",), ("y",)]


def test_a_failed_first_block_leaves_an_unfinished_select_alone(store):
    with closing(open_store(store, V1)) as connection:
        connection.executescript(ROWS)
        for (key,) in connection.execute("SELECT id FROM scores"):
            with suppress(ZeroDivisionError), write_transaction(connection, V1):
                connection.execute(
                    "UPDATE scores SET points = ? WHERE id = ?", [6 // (key - 1), key]
                )
    assert query(store, "SELECT points FROM scores") == [(10,), (6,), (3,)]


def test_an_authorizer_that_forbids_ddl_still_lets_a_block_commit(store):
    forbidden = sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_TEMP_TABLE
    with closing(open_store(store, V1)) as connection:
        connection.set_authorizer(lambda action, *_: int(action in forbidden))
        for key in 1, 2:
            with write_transaction(connection, V1):
                connection.execute("INSERT INTO scores VALUES (?, 0)", [key])
    assert query(store, "SELECT id FROM scores") == [(1,), (2,)]
