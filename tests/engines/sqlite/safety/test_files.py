"""Whatever is at the path gets the right answer, and is left alone."""

import os
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import apsw
import pytest

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    check_layout,
    diff_layout,
    ensure_layout,
    open_store,
)
from tests.engines.sqlite.safety.notes import (
    ADD_NOTE,
    MANY_NOTES,
    NEXT,
    NOTES,
    SQL,
    WAL,
    abandon,
    made,
    with_commits_in_wal,
    with_hot_journal,
)
from tests.engines.sqlite.safety.processes import held, in_child, unprivileged
from tests.support.stores import files_in, query, run_sql

OPENERS = [ensure_layout, open_store, partial(open_store, private=True)]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def cut(length):
    def damage(path):
        path.write_bytes(made(path, MANY_NOTES).read_bytes()[:length])

    return damage


def edited(sql):
    return lambda path: made(path, sql)


def header(change):
    return edited(f"UPDATE _layout_header SET {change}")


def schema_edited(change):
    edit = f"UPDATE sqlite_master SET {change} WHERE name = 'bodies'"
    return lambda path: made(path, "PRAGMA writable_schema = ON", edit)


REFUSED = {
    "one byte": ("not-a-database", lambda path: path.write_bytes(b"\n")),
    "text": ("not-a-database", lambda path: path.write_text("Dear diary,\n" * 500)),
    "zeros": ("not-a-database", lambda path: path.write_bytes(bytes(8192))),
    "cut in the magic": ("not-a-database", cut(10)),
    "cut in the file header": ("damaged", cut(60)),
    "cut in the first page": ("damaged", cut(2000)),
    "cut between pages": ("damaged", cut(8192)),
    "cut in the last page": ("damaged", cut(-100)),
    "schema page overwritten": ("damaged", lambda p: overwrite(made(p), 100, b"\xff" * 200)),
    "schema page reads as empty": ("damaged", lambda p: overwrite(made(p), 103, bytes(2))),
    "schema does not parse": ("damaged", schema_edited("sql = 'CREATE VIEW ('")),
    "schema is not text": ("damaged", schema_edited("name = CAST(x'fffe' AS TEXT)")),
    "-wal beside nothing": ("damaged", lambda path: with_commits_in_wal(path).unlink()),
    "-wal beside an empty file": ("damaged", lambda p: with_commits_in_wal(p).write_bytes(b"")),
    "another application's": ("foreign", lambda path: run_sql(path, "PRAGMA application_id = 7")),
    "no header": ("unversioned", lambda path: run_sql(path, SQL)),
    "drift": ("drift", edited("DROP INDEX notes_folder")),
    "drift, in WAL mode": ("drift", lambda path: made(path, "DROP VIEW bodies", pragmas=WAL)),
    "drift in the -wal": ("drift", lambda p: abandon(made(p, pragmas=WAL), "DROP VIEW bodies")),
    "newer": ("newer", lambda path: ensure_layout(path, NEXT)),
    "version is text": ("bad-header", header("layout_version = 'one'")),
    "version is a fraction": ("bad-header", header("layout_version = 1.5")),
    "name is a blob": ("bad-header", header("name = x'00'")),
    "record format is not UTF-8": ("bad-header", header("record_format = CAST(x'ff' AS TEXT)")),
    "header format is text": ("bad-header", header("header_format = 'x'")),
    "newer header": ("header-format", header("header_format = 2, details = 'unknown'")),
}


def contents(folder):
    """The -shm is an index that every reader of a -wal rewrites."""
    return {
        name: (None if name.endswith("-shm") else data, (folder / name).stat().st_mode)
        for name, data in files_in(folder).items()
    }


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_store_gets_its_reason_and_keeps_its_bytes(store, case):
    reason, make = REFUSED[case]
    make(store)
    before = contents(store.parent)
    assert check_layout(store, NOTES).reason == reason
    assert check_layout(store, NOTES, integrity=True).reason == reason
    for verb in OPENERS:
        with pytest.raises((CorruptStoreError, IncompatibleStoreError)) as refusal:
            verb(store, NOTES)
        assert refusal.value.report.reason == reason
    assert contents(store.parent) == before


@pytest.mark.parametrize("case", ["one byte", "text", "-wal beside an empty file", "drift"])
@pytest.mark.parametrize("connect", [sqlite3.connect, apsw.Connection])
def test_the_same_holds_through_the_callers_connection(store, connect, case):
    reason, make = REFUSED[case]
    make(store)
    before = contents(store.parent)
    with closing(connect(str(store))) as connection, pytest.raises(CorruptStoreError) as refusal:
        ensure_layout(connection, NOTES)
    assert refusal.value.report.reason == reason
    assert contents(store.parent) == before


def test_random_damage_to_the_schema_page_is_never_a_crash_or_a_fresh_store(store):
    sound, dice = made(store, ADD_NOTE).read_bytes(), random.Random(0)
    start = int.from_bytes(sound[105:107])  # where the page's cells begin
    reasons = set()
    for _ in range(300):
        damaged = bytearray(sound)
        for _ in range(dice.randint(1, 3)):
            damaged[dice.choice([*range(100, 124), *range(start, 4096)])] = dice.randrange(256)
        store.write_bytes(damaged)
        report = check_layout(store, NOTES, integrity=True)
        assert report.verdict != "fresh"
        assert files_in(store.parent) == {store.name: damaged}
        reasons.add(report.reason)
    assert {"damaged", "drift"} <= reasons


@pytest.mark.parametrize("make", [made, partial(made, pragmas=WAL), with_commits_in_wal])
def test_an_accepted_store_keeps_its_bytes(store, make):
    before = contents(make(store).parent)
    assert check_layout(store, NOTES, integrity=True).verdict == "compatible"
    assert diff_layout(store, NOTES) == []
    assert not ensure_layout(store, NOTES).created
    assert contents(store.parent) == before


@pytest.mark.parametrize("files", [{}, {"app.db": b""}], ids=["missing", "0 bytes"])
def test_check_never_creates_a_store(store, files):
    if files:
        store.touch()
    assert check_layout(store, NOTES, integrity=True).verdict == "fresh"
    assert files_in(store.parent) == files
    assert ensure_layout(store, NOTES).created


def test_a_check_keeps_the_locks_that_this_process_holds(store, cli_process, tmp_path):
    (tmp_path / "notes.sql").write_text(SQL)
    with closing(sqlite3.connect(made(store))) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        for verb in check_layout, *OPENERS:
            with pytest.raises(StoreUnavailableError):
                verb(store, NOTES, timeout=0)
        assert cli_process("check", store, "-l", "notes.sql", "--timeout", 0).returncode == 5


def test_a_hot_journal_is_left_by_check_and_recovered_by_ensure(store):
    before = contents(with_hot_journal(store).parent)
    with pytest.raises(StoreUnavailableError, match="Keep the -journal file"):
        check_layout(store, NOTES)
    assert contents(store.parent) == before
    assert not ensure_layout(store, NOTES).created
    assert query(store, "SELECT DISTINCT body FROM notes") == [("0" * 1000,)]


@pytest.mark.parametrize("suffix", ["", "-wal", "-journal"])
@pytest.mark.parametrize(
    ("make", "problem"), [(os.mkdir, "a folder"), (os.mkfifo, "not a regular")]
)
def test_a_folder_or_a_fifo_is_unavailable(store, suffix, make, problem):
    make(f"{store}{suffix}", 0o700)
    for verb in check_layout, *OPENERS:
        error = in_child(partial(verb, store, NOTES))
        assert isinstance(error, StoreUnavailableError)
        assert f"app.db{suffix} is {problem}" in str(error)
    assert os.listdir(store.parent) == [f"app.db{suffix}"]


def test_a_missing_folder_is_named_and_not_made(tmp_path):
    store = tmp_path / "typo" / "app.db"
    assert check_layout(store, NOTES).verdict == "fresh"
    with pytest.raises(StoreUnavailableError, match="typo does not exist"):
        ensure_layout(store, NOTES)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "name", ["a?mode=memory", "a#b", "a%41", "100%", "a b&c=d", "é\n", os.fsdecode(b"\xff")]
)
def test_a_file_name_is_taken_literally(tmp_path, name):
    assert ensure_layout(tmp_path / name, NOTES).created
    open_store(tmp_path / name, NOTES).close()
    assert check_layout(tmp_path / name, NOTES).verdict == "compatible"
    assert os.listdir(tmp_path) == [name]


def test_the_wal_is_found_beside_a_link_s_target(store, tmp_path):
    (link := tmp_path / "link.db").symlink_to(with_commits_in_wal(store))
    before = contents(tmp_path)
    assert check_layout(link, NEXT).reason == "older"
    assert contents(tmp_path) == before


@pytest.fixture
def public():
    """A store's path in a folder that any user can reach, as pytest's own folders are not."""
    folder = Path(tempfile.mkdtemp())
    ensure_layout(":memory:", NOTES)  # imports what the unprivileged user will need
    check_layout(made(folder / "warm.db"), NEXT)
    (folder / "warm.db").unlink()
    folder.chmod(0o777)
    yield folder / "app.db"
    folder.chmod(0o700)
    shutil.rmtree(folder)


def restrict(store, files, folder):
    for path in store.parent.iterdir():
        path.chmod(files)
    store.parent.chmod(folder)


@pytest.mark.parametrize("make", [made, partial(made, pragmas=WAL), with_commits_in_wal])
@pytest.mark.parametrize("modes", [(0o444, 0o777), (0o444, 0o555), (0o666, 0o555)])
def test_a_read_only_store_is_judged_and_no_file_is_left(public, make, modes):
    restrict(make(public), *modes)
    before = contents(public.parent)
    assert unprivileged(lambda: ensure_layout(public, NOTES).verdict) == "compatible"
    assert unprivileged(lambda: check_layout(public, NEXT).reason) == "older"
    assert contents(public.parent) == before


def test_a_reader_without_write_permission_sees_a_live_writer_s_commits(public):
    with held(made(public, pragmas=WAL), "UPDATE _layout_header SET layout_version = 2"):
        restrict(public, 0o444, 0o777)
        assert unprivileged(lambda: check_layout(public, NOTES).reason) == "newer"


@pytest.mark.parametrize(
    ("make", "modes", "problem"),
    [
        (made, (0o000, 0o777), "permissions"),
        (made, (0o666, 0o000), "Permission denied"),
        (Path.touch, (0o444, 0o777), "read-only"),
        (Path.touch, (0o666, 0o555), "folder"),
        (Path.exists, (0o666, 0o555), "folder"),
        (with_hot_journal, (0o444, 0o777), "Keep the -journal file"),
        (lambda path: os.unlink(f"{with_commits_in_wal(path)}-shm"), (0o444, 0o777), "recovery"),
    ],
)
def test_a_missing_permission_is_never_a_verdict(public, make, modes, problem):
    make(public)
    before = files_in(public.parent)
    restrict(public, *modes)
    error = unprivileged(partial(ensure_layout, public, NOTES))
    assert isinstance(error, StoreUnavailableError)
    assert problem in str(error)
    public.parent.chmod(0o700)
    restrict(public, 0o600, 0o700)
    assert files_in(public.parent) == before


LATER_SYNTAX = "CREATE VIEW later AS SELECT group_concat(body ORDER BY id) FROM notes"
needs_an_older_sqlite = pytest.mark.skipif(
    sqlite3.sqlite_version_info >= (3, 44), reason="this SQLite knows ORDER BY in an aggregate"
)


@needs_an_older_sqlite
def test_a_store_from_a_newer_sqlite_is_unavailable_and_not_corrupt(store):
    with closing(apsw.Connection(str(store))) as connection:
        ensure_layout(connection, NOTES)
        connection.execute(LATER_SYNTAX)
    before = contents(store.parent)
    for verb in check_layout, *OPENERS:
        with pytest.raises(StoreUnavailableError, match=f"{apsw.sqlite_lib_version()} wrote it"):
            verb(store, NOTES)
    assert contents(store.parent) == before


@needs_an_older_sqlite
def test_where_the_header_names_no_newer_sqlite_the_refusal_allows_for_one(store):
    with closing(apsw.Connection(str(made(store)))) as connection:
        connection.execute(LATER_SYNTAX)
    assert f"later than {sqlite3.sqlite_version}" in check_layout(store, NOTES).summary


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: overwrite(path, path.stat().st_size - 4096, b"\xff" * 8), "corrupt"),
        (lambda path: run_sql(path, "UPDATE notes SET folder = 9"), "folders lacks (100 rows)"),
    ],
)
def test_integrity_finds_what_the_usual_check_does_not_read(store, cli, tmp_path, damage, problem):
    (tmp_path / "notes.sql").write_text(SQL)
    ensure_layout(store, Layout(SQL))
    run_sql(store, MANY_NOTES)
    assert cli("check", store, "-l", "notes.sql", "--integrity").exit_code == 0
    damage(store)
    assert cli("check", store, "-l", "notes.sql").exit_code == 0
    result = cli("check", store, "-l", "notes.sql", "--integrity")
    assert result.exit_code == 1
    assert problem in result.output


@pytest.mark.parametrize("name", ["", "a\0b"])
def test_what_cannot_be_a_path_is_named(name):
    with pytest.raises(InvalidLayoutError, match="is not the path of a store"):
        ensure_layout(name, NOTES)


def test_a_reader_is_given_no_connection_that_would_lock_the_owner_out(public):
    restrict(made(public, pragmas=WAL), 0o444, 0o777)
    open_store(":memory:", NOTES).close()  # imports what the unprivileged user will need
    refusal = unprivileged(lambda: open_store(public, NOTES).close())
    assert isinstance(refusal, StoreUnavailableError)
    assert "lock its owner out" in str(refusal)
    assert list(public.parent.iterdir()) == [public]


def test_a_reader_is_given_a_connection_while_the_owner_has_one(public):
    open_store(":memory:", NOTES).close()
    with held(made(public, pragmas=WAL), "SELECT * FROM sqlite_master"):
        restrict(public, 0o444, 0o777)
        assert unprivileged(lambda: open_store(public, NOTES).close()) is None


@pytest.mark.parametrize("pragma", ["PRAGMA key = 'hunter2'", 'pragma main.HEXKEY("ab")'])
@pytest.mark.parametrize("verb", [ensure_layout, check_layout, open_store])
def test_a_key_that_sqlite_would_ignore_makes_no_plaintext_store(store, pragma, verb):
    with pytest.raises(InvalidLayoutError, match="cannot encrypt") as refusal:
        verb(store, NOTES, setup=lambda connection: connection.executescript(pragma))
    assert "hunter2" not in str(refusal.value)
    assert list(store.parent.iterdir()) == []


def test_a_key_is_noticed_behind_an_authorizer_of_the_applications(store):
    def setup(connection):
        connection.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
        connection.execute("PRAGMA key = 'hunter2'")

    with pytest.raises(InvalidLayoutError, match="cannot encrypt"):
        ensure_layout(store, NOTES, setup=setup)
    assert not store.exists()


def test_an_authorizer_that_setup_installs_stays(store):
    def setup(connection):
        connection.set_authorizer(lambda action, *_: int(action == sqlite3.SQLITE_ATTACH))

    connection = open_store(store, NOTES, setup=setup)
    with closing(connection), pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        connection.execute("ATTACH ':memory:' AS other")
