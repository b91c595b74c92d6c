"""The caller's connection comes back as it was given."""

import sqlite3
import sys
from contextlib import closing

import apsw
import pytest
import sqlalchemy

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    StoreUnavailableError,
    check_layout,
    ensure_layout,
    open_store,
    write_transaction,
)
from tests.engines.sqlite.safety.notes import ADD_NOTE, MANY_NOTES, NEXT, NOTES, SQL, made, notes
from tests.support.stores import query, run_sql

HAS_AUTOCOMMIT = sys.version_info >= (3, 12)
MODES = [{"isolation_level": level} for level in (None, "", "DEFERRED", "IMMEDIATE", "EXCLUSIVE")]
MODES += [{"autocommit": True}, {"autocommit": False}] * HAS_AUTOCOMMIT
SHARING = notes(owns=["folders", "notes", "bodies"])
PRAGMAS = {
    "foreign_keys": 1,
    "legacy_alter_table": 1,
    "recursive_triggers": 1,
    "ignore_check_constraints": 1,
    "count_changes": 1,
    "reverse_unordered_selects": 1,
    "writable_schema": 1,
    "busy_timeout": 1234,
    "synchronous": 0,
    "locking_mode": "exclusive",
}


@pytest.fixture(params=[*MODES, "apsw"], ids=str)
def connection(request, store):
    """A connection of each kind, to a store in which the application has a table of its own."""
    run_sql(store, "CREATE TABLE mine (x)")
    if request.param == "apsw":
        opened = apsw.Connection(str(store))
    else:
        opened = sqlite3.connect(store, **request.param)
    with closing(opened):
        yield opened


@pytest.fixture
def plain(store):
    with closing(sqlite3.connect(store, isolation_level=None)) as opened:
        yield opened


def state(connection):
    names = "in_transaction", "isolation_level", "autocommit", "row_factory", "text_factory"
    return [getattr(connection, name, None) for name in names]


def begin_work(connection):
    if not connection.in_transaction:
        connection.execute("BEGIN")
    connection.execute("INSERT INTO mine VALUES ('pending')")


def value(connection, sql):
    return connection.execute(sql).fetchall()[0][0]


def test_a_connection_is_initialised_and_keeps_its_mode(connection, store):
    before = state(connection)
    assert ensure_layout(connection, SHARING).created
    assert not ensure_layout(connection, SHARING).created
    assert state(connection) == before
    assert check_layout(store, SHARING).verdict == "compatible"


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_an_open_transaction_is_neither_committed_nor_lost(connection, store, end):
    begin_work(connection)
    assert ensure_layout(connection, SHARING).created
    with pytest.raises(IncompatibleStoreError):
        ensure_layout(connection, SHARING.replace(version=2))
    with write_transaction(connection, SHARING):
        connection.execute(ADD_NOTE)
    assert value(connection, "SELECT x FROM mine") == "pending"
    assert query(store, "SELECT * FROM mine") == []
    connection.execute(end)
    assert len(query(store, "SELECT * FROM mine")) == (end == "COMMIT")
    assert check_layout(store, SHARING).verdict == ("compatible" if end == "COMMIT" else "fresh")


def test_a_failed_initialisation_undoes_only_itself(connection):
    needy = Layout("CREATE TABLE a (x); CREATE TABLE b (x COLLATE odd)", owns=["a", "b"])
    begin_work(connection)
    with pytest.raises(InvalidLayoutError, match="odd"):
        ensure_layout(connection, needy)
    assert connection.in_transaction
    assert value(connection, "SELECT group_concat(name) FROM sqlite_master") == "mine"
    assert value(connection, "SELECT x FROM mine") == "pending"


def test_the_error_says_so_if_sqlite_rolled_back_the_callers_transaction(plain):
    bulky = Layout("CREATE TABLE t (x); INSERT INTO t VALUES (x'" + "00" * 99999 + "')", owns=["t"])
    plain.executescript("CREATE TABLE mine (x); PRAGMA max_page_count = 10")
    begin_work(plain)
    with pytest.raises(StoreUnavailableError, match=r"disk is full\. SQLite rolled back"):
        ensure_layout(plain, bulky)
    assert not plain.in_transaction


def test_write_transaction_commits_or_rolls_back_in_every_mode(connection, store):
    ensure_layout(store, SHARING)
    before = state(connection)
    with write_transaction(connection, SHARING):
        connection.execute(ADD_NOTE)
    with pytest.raises(KeyError), write_transaction(connection, SHARING):
        connection.execute(ADD_NOTE)
        raise KeyError
    assert state(connection) == before
    assert query(store, "SELECT body FROM notes") == [("kept",)]


def test_an_unfinished_select_survives_a_check(store, plain):
    made(store, MANY_NOTES)
    rows = plain.execute("SELECT id FROM notes")
    assert next(rows) == (1,)
    assert ensure_layout(plain, NOTES).verdict == "compatible"
    assert len(rows.fetchall()) == 99


class Shouting(sqlite3.Cursor):
    def fetchall(self):
        return [str(row).upper() for row in super().fetchall()]


class WithOwnCursors(sqlite3.Connection):
    def cursor(self):
        return super().cursor(Shouting)


@pytest.mark.parametrize("text_factory", [bytes, bytearray, lambda data: data.decode().upper()])
def test_factories_and_converters_neither_mislead_nor_change(store, monkeypatch, text_factory):
    for declared in "TEXT", "INTEGER", "INT":
        monkeypatch.setitem(sqlite3.converters, declared, lambda data: "converted")
    detect = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
    with closing(sqlite3.connect(store, detect_types=detect, factory=WithOwnCursors)) as connection:
        connection.row_factory = lambda cursor, row: {"row": row}
        connection.text_factory = text_factory
        before = state(connection)
        assert ensure_layout(connection, NOTES).store == str(store)
        assert check_layout(connection, NOTES, integrity=True).verdict == "compatible"
        with write_transaction(connection, NOTES):
            connection.execute("DROP VIEW bodies")
        with pytest.raises(LayoutDriftError, match="bodies"), write_transaction(connection, NOTES):
            pytest.fail("the block ran")
        assert state(connection) == before


def test_apsw_s_row_tracer_neither_misleads_nor_changes(store):
    with closing(apsw.Connection(str(store))) as connection:
        connection.row_trace = lambda cursor, row: {"row": row}
        assert ensure_layout(connection, NOTES).created
        assert connection.execute("SELECT 1").fetchall() == [{"row": (1,)}]


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("journal", ["delete", "truncate", "memory", "wal"])
def test_pragmas_are_as_they_were(plain, journal, in_transaction):
    pragmas = {**PRAGMAS, "journal_mode": journal}
    for name, setting in pragmas.items():
        plain.execute(f"PRAGMA {name} = {setting}")
    if in_transaction:
        plain.execute("BEGIN")
    assert ensure_layout(plain, notes("PRAGMA recursive_triggers = OFF;")).created
    assert {name: value(plain, f"PRAGMA {name}") for name in pragmas} == pragmas


def test_pragmas_do_not_change_what_is_built(plain):
    plain.execute("PRAGMA reverse_unordered_selects = ON")
    seeds = "INSERT INTO folders VALUES (2, 'sent');"
    seeds += "INSERT INTO notes (body) SELECT name FROM folders"
    ensure_layout(plain, Layout(SQL + seeds))
    assert value(plain, "SELECT body FROM notes WHERE id = 1") == "inbox"


def test_a_query_only_connection_is_not_written_through(plain, store):
    plain.execute("PRAGMA query_only = ON")
    with pytest.raises(StoreUnavailableError, match="readonly"):
        ensure_layout(plain, NOTES)
    assert store.stat().st_size == 0


def test_a_temp_namesake_captures_nothing(plain, store):
    plain.execute("CREATE TEMP TABLE Folders (id, name)")
    with pytest.raises(InvalidLayoutError, match="TEMP object named folders"):
        ensure_layout(plain, NOTES)
    assert value(plain, "SELECT count(*) FROM temp.folders") == 0
    assert ensure_layout(store, NOTES).created
    assert ensure_layout(plain, NOTES).verdict == "compatible"


def test_a_header_in_temp_or_an_attached_store_is_not_the_store_s(plain, tmp_path):
    other = tmp_path / "other.db"
    ensure_layout(other, NEXT)
    plain.execute("ATTACH ? AS other", (str(other),))
    plain.execute("CREATE TEMP TABLE _layout_header AS SELECT * FROM other._layout_header")
    assert ensure_layout(plain, NOTES).created
    assert check_layout(other, NEXT).verdict == "compatible"
    assert query(other, "SELECT count(*) FROM folders") == [(1,)]


@pytest.mark.parametrize(
    "drop",
    [
        "DROP TABLE IF EXISTS notes;",
        "DROP TABLE IF EXISTS other.notes;",
        'CREATE TEMP TABLE notes (x); DROP TABLE"notes";',
    ],
)
def test_a_script_s_drop_never_reaches_an_attached_store(plain, tmp_path, drop):
    other = made(tmp_path / "other.db", ADD_NOTE)
    plain.execute("ATTACH ? AS other", (str(other),))
    assert ensure_layout(plain, notes(drop)).created
    assert query(other, "SELECT body FROM notes") == [("kept",)]


def test_without_a_journal_a_failure_is_still_undone(plain):
    plain.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = 1")
    with pytest.raises(InvalidLayoutError, match="odd"):
        ensure_layout(plain, Layout(f"{SQL}{MANY_NOTES}; CREATE TABLE b (x COLLATE odd)"))
    assert ensure_layout(plain, NOTES).created
    assert value(plain, "PRAGMA journal_mode") == "off"


def test_without_a_journal_nothing_begins_that_could_not_be_undone(plain, store):
    plain.executescript("PRAGMA journal_mode = OFF; BEGIN")
    with pytest.raises(InvalidLayoutError, match="journal_mode=OFF"):
        ensure_layout(plain, NOTES)
    plain.execute("COMMIT")
    assert ensure_layout(store, NOTES).created
    with pytest.raises(InvalidLayoutError, match="journal_mode=OFF"):
        write_transaction(plain, NOTES).__enter__()
    assert not plain.in_transaction


def test_foreign_keys_in_an_open_transaction_give_the_same_rows_or_a_refusal(plain):
    tables = "CREATE TABLE p (id PRIMARY KEY); CREATE TABLE c (p REFERENCES p ON DELETE CASCADE);"
    child_first = tables + "INSERT INTO c VALUES (1); INSERT INTO p VALUES (1);"
    plain.executescript("PRAGMA foreign_keys = ON; BEGIN")
    with pytest.raises(InvalidLayoutError, match="foreign keys on"):
        ensure_layout(plain, Layout(child_first + "DELETE FROM p; INSERT INTO p VALUES (1)"))
    assert ensure_layout(plain, Layout(child_first)).created
    assert value(plain, "PRAGMA defer_foreign_keys") == 0
    plain.execute("COMMIT")
    assert value(plain, "SELECT count(*) FROM c") == 1


@pytest.mark.parametrize("connect", [sqlite3.connect, apsw.Connection])
def test_a_store_in_memory_works(connect):
    with closing(connect(":memory:")) as connection:
        assert ensure_layout(connection, NOTES).created
        with write_transaction(connection, NOTES):
            connection.execute(ADD_NOTE)
        assert check_layout(connection, NEXT).reason == "older"


def test_a_closed_apsw_connection_is_the_callers_mistake():
    (connection := apsw.Connection(":memory:")).close()
    with pytest.raises(InvalidLayoutError, match="closed"):
        ensure_layout(connection, NOTES)
    with pytest.raises(InvalidLayoutError, match="closed"):
        write_transaction(connection, NOTES).__enter__()


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_open_store_passes_each_mode_on(store, mode):
    with closing(open_store(store, NOTES, **mode)) as connection:
        assert {name: getattr(connection, name) for name in mode} == mode
        assert value(connection, "PRAGMA foreign_keys") == 1
        assert value(connection, "PRAGMA journal_mode") == "wal"


@pytest.fixture(params=[{}, *[{"autocommit": False}] * HAS_AUTOCOMMIT], ids=str)
def engine(request, store):
    made = sqlalchemy.create_engine(f"sqlite:///{store}", connect_args=request.param)
    yield made
    made.dispose()


def test_an_engine_keeps_what_was_initialised(engine, store):
    assert ensure_layout(engine, NOTES).created
    assert engine.pool.checkedout() == 0
    assert check_layout(store, NOTES).verdict == "compatible"


def test_a_sqlalchemy_connection_keeps_its_transaction(engine, store):
    run_sql(store, "CREATE TABLE mine (x)")
    with engine.begin() as connection:
        connection.exec_driver_sql("INSERT INTO mine VALUES ('pending')")
        assert ensure_layout(connection, SHARING).created
        with write_transaction(connection, SHARING):
            connection.exec_driver_sql(ADD_NOTE)
        assert query(store, "SELECT * FROM mine") == []
    assert query(store, "SELECT x, body FROM mine, notes") == [("pending", "kept")]
