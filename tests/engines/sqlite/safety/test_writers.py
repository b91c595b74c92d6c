import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    StoreUnavailableError,
    check_layout,
    open_store,
    write_transaction,
)
from tests.engines.sqlite.safety.notes import (
    ADD_NOTE,
    NEXT,
    NOTES,
    WAL,
    made,
    notes,
    with_hot_journal,
)
from tests.engines.sqlite.safety.processes import held
from tests.support.stores import files_in, query, run_sql


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(params=[True, False], ids=["wal", "journal"])
def writer(request, store):
    """A connection that has passed the fence once."""
    with closing(open_store(store, NOTES, wal=request.param)) as connection:
        with write_transaction(connection, NOTES):
            connection.execute(ADD_NOTE)
        yield connection


def settings(connection):
    names = "journal_mode", "busy_timeout", "foreign_keys"
    return [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in names]


def modes(folder):
    paths = folder.rglob("*")
    return {str(path.relative_to(folder)): stat.S_IMODE(path.lstat().st_mode) for path in paths}


def refused(connection, error, match, layout=NOTES):
    with pytest.raises(error, match=match), write_transaction(connection, layout):
        pytest.fail("the block ran")
    return not connection.in_transaction


def test_open_store_has_wal_a_timeout_and_foreign_keys_unless_told_otherwise(store, tmp_path):
    with closing(open_store(store, NOTES)) as connection:
        assert settings(connection) == ["wal", 5000, 1]
    other = open_store(tmp_path / "other.db", NOTES, wal=False, timeout=2, foreign_keys=False)
    with closing(other):
        assert settings(other) == ["delete", 2000, 0]


def test_open_store_works_in_memory():
    with closing(open_store(":memory:", NOTES, private=True)) as connection:
        assert check_layout(connection, NOTES).verdict == "compatible"


def test_open_store_takes_only_a_sqlite_path():
    with pytest.raises(InvalidLayoutError, match="path of a SQLite file"):
        open_store(7, NOTES)


def test_a_refusal_closes_what_was_opened(store):
    opened = []
    with pytest.raises(IncompatibleStoreError):
        open_store(made(store), NEXT, setup=opened.append)
    assert opened
    for connection in opened:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.execute("SELECT 1")


@pytest.mark.parametrize("pragmas", ["", WAL])
def test_a_private_store_is_private_from_its_first_moment(tmp_path, pragmas):
    seen = set()

    def watch(connection):
        connection.set_trace_callback(lambda sql: seen.update(modes(tmp_path).items()))

    os.umask(0)
    layout = notes(pragmas)
    connection = open_store(tmp_path / "a/b/app.db", layout, private=True, setup=watch)
    with closing(connection), write_transaction(connection, layout):
        connection.execute(ADD_NOTE)
    files = {(f"a/b/app.db{suffix}", 0o600) for suffix in ("", "-wal", "-shm")}
    assert seen - {("a/b/app.db-journal", 0o600)} == {("a", 0o700), ("a/b", 0o700), *files}


def test_an_existing_store_is_tightened_once_accepted(store):
    with held(made(store, pragmas=WAL), ADD_NOTE):
        with pytest.raises(IncompatibleStoreError):
            open_store(store, NEXT, private=True)
        assert list(modes(store.parent).values()) == [0o644] * 3
        open_store(store, NOTES, private=True).close()
        assert list(modes(store.parent).values()) == [0o600] * 3


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-journal"])
def test_private_refuses_a_link_in_place_of_a_file(store, tmp_path, suffix):
    os.symlink(tmp_path / "elsewhere", f"{store}{suffix}")
    with pytest.raises(StoreUnavailableError, match=f"app.db{suffix} is a symbolic link"):
        open_store(store, NOTES, private=True)
    assert os.listdir(tmp_path) == [f"app.db{suffix}"]


@pytest.mark.parametrize(
    ("path", "problem"),
    [("link/app.db", "link"), ("link/./app.db", "link"), ("link/../app.db", "written by others")],
)
def test_private_judges_the_folder_that_the_store_is_really_in(tmp_path, path, problem):
    (target := tmp_path / "open" / "real").mkdir(parents=True)
    target.parent.chmod(0o777)
    (tmp_path / "link").symlink_to(target)
    with pytest.raises(StoreUnavailableError, match=f"cannot be private.*{problem}"):
        open_store(f"{tmp_path}/{path}", NOTES, private=True)
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize("bit", [stat.S_IWGRP, stat.S_IWOTH])
@pytest.mark.parametrize("name", ["", "app.db", "app.db-wal", "app.db-shm"])
def test_private_refuses_what_others_can_write(tmp_path, name, bit):
    (folder := tmp_path / "data").mkdir()
    made(folder / "app.db")
    (path := folder / name).touch()
    path.chmod(path.stat().st_mode | bit)
    before = modes(tmp_path), files_in(tmp_path)
    with pytest.raises(StoreUnavailableError, match="can be written by others"):
        open_store(folder / "app.db", NOTES, private=True)
    assert (modes(tmp_path), files_in(tmp_path)) == before


def test_wrong_statements_make_no_private_folder(tmp_path):
    with pytest.raises(InvalidLayoutError, match="syntax error"):
        open_store(tmp_path / "data" / "app.db", Layout("CREATE TABEL t (x)"), private=True)
    assert os.listdir(tmp_path) == []


def test_the_write_lock_is_held_before_the_block_writes(writer, store):
    with (
        write_transaction(writer, NOTES),
        closing(open_store(store, NOTES, wal=False, timeout=0)) as rival,
    ):
        assert refused(rival, StoreUnavailableError, "still locked")


@pytest.mark.parametrize(
    ("change", "error", "match"),
    [
        ("DROP INDEX notes_folder", LayoutDriftError, "notes_folder"),
        ("UPDATE _layout_header SET layout_version = 2", IncompatibleStoreError, "newer"),
        ("UPDATE _layout_header SET state = CAST(x'ff' AS TEXT)", CorruptStoreError, "UTF-8"),
    ],
)
def test_the_fence_holds_in_either_journal_mode(writer, store, change, error, match):
    run_sql(store, change)
    assert refused(writer, error, match)
    assert refused(writer, error, match)


def test_another_process_s_ddl_trips_the_fence(store):
    with closing(open_store(store, NOTES)) as connection:
        with write_transaction(connection, NOTES):
            connection.execute(ADD_NOTE)
        script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('DROP VIEW bodies')"
        subprocess.run([sys.executable, "-c", script, store], check=True)
        assert refused(connection, LayoutDriftError, "bodies")


def test_a_changed_user_version_trips_the_fence(store):
    layout = notes("PRAGMA user_version = 1;", version_query="PRAGMA user_version")
    with closing(open_store(store, layout)) as connection:
        with write_transaction(connection, layout):
            connection.execute(ADD_NOTE)
        run_sql(store, "PRAGMA user_version = 2")
        assert refused(connection, CorruptStoreError, "version_query says version 2", layout)


@pytest.mark.parametrize("change", ["VACUUM", "ANALYZE"])
def test_what_leaves_the_layout_fitting_does_not_trip_the_fence(writer, store, change):
    run_sql(store, change)
    with write_transaction(writer, NOTES):
        writer.execute(ADD_NOTE)
    assert query(store, "SELECT count(*) FROM notes") == [(2,)]


def test_a_schema_number_that_was_rolled_back_vouches_for_nothing(writer, store):
    writer.executescript("BEGIN; CREATE TABLE t (x); DROP TABLE t")
    with write_transaction(writer, NOTES):
        writer.execute(ADD_NOTE)
    writer.rollback()
    run_sql(store, "CREATE TABLE t (x); CREATE TABLE u (x)")
    assert refused(writer, LayoutDriftError, "2 differences")


def test_a_replaced_or_removed_file_trips_the_fence(writer, store, tmp_path):
    made(tmp_path / "new.db").replace(store)
    assert refused(writer, StoreUnavailableError, "replaced or removed")
    store.unlink()
    assert refused(writer, StoreUnavailableError, "replaced or removed")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_replaced_before_the_first_transaction_trips_the_fence(store, tmp_path):
    with closing(sqlite3.connect(made(store))) as connection:
        made(tmp_path / "new.db").replace(store)
        assert refused(connection, StoreUnavailableError, "replaced or removed")


def test_a_stale_writer_leaves_the_new_file_s_journal_alone(store, tmp_path):
    new = with_hot_journal(tmp_path / "new.db")
    with closing(open_store(store, NOTES, wal=False)) as connection:
        for suffix in "", "-journal":
            os.replace(f"{new}{suffix}", f"{store}{suffix}")
        assert refused(connection, StoreUnavailableError, "replaced or removed")
    assert query(store, "SELECT DISTINCT body FROM notes") == [("0" * 1000,)]


def test_a_failed_commit_is_rolled_back_and_reported(writer, store):
    with pytest.raises(sqlite3.IntegrityError), write_transaction(writer, NOTES):
        writer.execute("PRAGMA defer_foreign_keys = ON")
        writer.execute("INSERT INTO notes (folder) VALUES (9)")
    assert not writer.in_transaction
    assert query(store, "SELECT count(*) FROM notes") == [(1,)]


def test_the_block_s_error_is_not_hidden_by_a_failed_rollback(writer):
    with pytest.raises(sqlite3.IntegrityError), write_transaction(writer, NOTES):
        writer.execute("INSERT OR ROLLBACK INTO folders VALUES (1, 'again')")
    assert not writer.in_transaction
