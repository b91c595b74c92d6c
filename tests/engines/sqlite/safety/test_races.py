import sqlite3
from contextlib import closing
from functools import partial

import pytest

from layout import (
    IncompatibleStoreError,
    Layout,
    Report,
    StoreUnavailableError,
    check_layout,
    ensure_layout,
    open_store,
    write_transaction,
)
from tests.engines.sqlite.safety.notes import ADD_NOTE, NOTES, SQL, STORAGE, WAL, made, notes
from tests.engines.sqlite.safety.processes import PATIENCE, held, processes, threads
from tests.support.stores import query

RACERS = 32
SCRIPTS = {"plain": "", "wal": WAL, "storage": STORAGE, "storage and wal": STORAGE + WAL}


def settings(path):
    names = "page_size", "encoding", "auto_vacuum", "journal_mode"
    return [query(path, f"PRAGMA {name}") for name in names]


def settings_alone(path, layout):
    ensure_layout(alone := path.with_name("alone.db"), layout)
    return settings(alone)


@pytest.fixture(params=[processes, threads])
def race(request):
    ensure_layout(":memory:", NOTES)  # so that no racer spends its start on imports
    return request.param


@pytest.mark.parametrize("script", SCRIPTS)
def test_all_first_openers_succeed_and_one_creates(store, race, script):
    layout = notes(SCRIPTS[script])
    reports = race([partial(ensure_layout, store, layout, timeout=PATIENCE)] * RACERS)
    assert [report for report in reports if not isinstance(report, Report)] == []
    assert sum(report.created for report in reports) == 1
    assert query(store, "SELECT name FROM folders") == [("inbox",)]
    assert settings(store) == settings_alone(store, layout)


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("vacuum", [1, 2])
def test_a_script_s_storage_settings_take_effect(store, journal, vacuum):
    pragmas = f"{STORAGE} PRAGMA auto_vacuum = {vacuum}; PRAGMA journal_mode = {journal};"
    ensure_layout(store, notes(pragmas))
    assert settings(store) == [[(8192,)], [("UTF-16le",)], [(vacuum,)], [(journal,)]]


def test_a_loser_s_storage_settings_never_reach_the_winner_s_store(store):
    winner = Layout("PRAGMA auto_vacuum = INCREMENTAL; CREATE TABLE other (x)", name="other")

    def overtake(action, name, *_):
        if action == sqlite3.SQLITE_PRAGMA and name == "page_size":
            ensure_layout(store, winner)
        return sqlite3.SQLITE_OK

    with closing(sqlite3.connect(store)) as connection:
        connection.set_authorizer(overtake)
        with pytest.raises(IncompatibleStoreError):
            ensure_layout(connection, notes(STORAGE + WAL))
    assert settings(store) == settings_alone(store, winner)


@pytest.mark.parametrize("script", ["wal", "storage", "storage and wal"])
def test_storage_settings_do_not_upset_a_race_of_two_layouts(store, race, script):
    rivals = [notes(SCRIPTS[script]), Layout("CREATE TABLE other (x)", name="other")]
    results = race([partial(ensure_layout, store, r, timeout=PATIENCE) for r in rivals] * 4)
    [(winner,)] = query(store, "SELECT name FROM _layout_header")
    for layout, result in zip(rivals * 4, results, strict=True):
        if layout.name == winner:
            assert isinstance(result, Report), result
            assert check_layout(store, layout, integrity=True).verdict == "compatible"
        else:
            assert isinstance(result, IncompatibleStoreError), result
            assert result.report.reason == "foreign"
    assert sum(getattr(result, "created", False) for result in results) == 1


def test_a_check_beside_an_initialiser_sees_nothing_or_everything(store, race):
    layout = notes(WAL)
    verbs = [ensure_layout, check_layout, check_layout, check_layout] * (RACERS // 4)
    reports = race([partial(verb, store, layout, timeout=PATIENCE) for verb in verbs])
    assert {getattr(report, "verdict", report) for report in reports} <= {"fresh", "compatible"}


@pytest.mark.parametrize("private", [False, True])
def test_racing_writers_queue_and_lose_no_update(store, race, private):
    def count_up():
        opened = open_store(store, NOTES, private=private, timeout=PATIENCE)
        with closing(opened) as connection, write_transaction(connection, NOTES):
            [(count,)] = connection.execute("SELECT count(*) FROM notes")
            connection.execute("INSERT INTO notes (id) VALUES (?)", (count + 1,))

    assert race([count_up] * RACERS) == [None] * RACERS
    assert query(store, "SELECT count(*) FROM notes") == [(RACERS,)]


@pytest.mark.parametrize("pragmas", ["", WAL])
def test_a_compatible_store_opens_while_another_process_writes(store, pragmas):
    respelled = Layout(SQL.lower(), name="notes")
    with held(made(store, pragmas=pragmas), "BEGIN IMMEDIATE", ADD_NOTE):
        for layout in notes(pragmas), respelled:
            assert ensure_layout(store, layout, timeout=0).verdict == "compatible"
        open_store(store, NOTES, wal=bool(pragmas), timeout=0).close()


@pytest.mark.parametrize("verb", [ensure_layout, check_layout, open_store])
def test_a_lock_ends_in_unavailable_and_never_in_a_verdict(store, verb):
    refused = pytest.raises(StoreUnavailableError, match=r"still locked after 0\.05 s")
    with held(made(store), "BEGIN EXCLUSIVE"), refused:
        verb(store, NOTES, timeout=0.05)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("lock", [["BEGIN IMMEDIATE"], ["BEGIN", "SELECT * FROM sqlite_master"]])
def test_the_timeout_bounds_each_wait_of_an_initialisation(store, script, lock):
    layout = notes(SCRIPTS[script])
    with held(store, *lock), pytest.raises(StoreUnavailableError, match="still locked"):
        ensure_layout(store, layout, timeout=0.05)
    assert ensure_layout(store, layout).created


@pytest.mark.parametrize("command", ["check", "diff"])
def test_a_command_says_how_long_it_waited_for_the_file(store, cli, tmp_path, command):
    (tmp_path / "notes.sql").write_text(SQL)
    with held(made(store), "BEGIN EXCLUSIVE"):
        result = cli(command, store, "-l", "notes.sql", "--timeout", "0.05")
    assert result.exit_code == 5
    assert "still locked after 0.05 s" in result.output


def test_the_timeout_bounds_the_switch_to_wal(store):
    refused = pytest.raises(StoreUnavailableError, match="still locked")
    with held(made(store), "BEGIN", "SELECT * FROM notes"), refused:
        open_store(store, NOTES, timeout=0.05)


def test_the_timeout_overrides_that_of_the_callers_connection(store):
    patient = partial(sqlite3.connect, timeout=10**6)
    with held(made(store), "BEGIN EXCLUSIVE"), closing(patient(store)) as connection:
        with pytest.raises(StoreUnavailableError, match="still locked"):
            check_layout(connection, NOTES, timeout=0.05)
        assert connection.execute("PRAGMA busy_timeout").fetchall() == [(10**9,)]
