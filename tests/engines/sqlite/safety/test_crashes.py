"""Fail step N, for N = 1, 2, … until nothing fails. Only two states may follow."""

import os
import resource
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager
from functools import partial
from itertools import count

import pytest

from layout import Report, StoreUnavailableError, check_layout, ensure_layout
from tests.engines.sqlite.safety.notes import MANY_NOTES, NOTES, STORAGE, WAL, made, notes
from tests.engines.sqlite.safety.processes import in_child, outcome
from tests.support.stores import query

LAYOUTS = {"plain": NOTES, "wal": notes(WAL), "storage and wal": notes(STORAGE + WAL)}


@pytest.fixture(params=LAYOUTS)
def layout(request):
    ensure_layout(":memory:", LAYOUTS[request.param])  # the scratch run is not under test
    return LAYOUTS[request.param]


@contextmanager
def after_statement(number, strike):
    statements = count(1)

    def watch(frame, event, function):
        if event == "c_return" and function.__name__ == "execute" and next(statements) == number:
            del function  # or the traceback would keep the cursor, and its lock, alive
            strike()

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def ctrl_c():
    raise KeyboardInterrupt


def limit_files(size, action):
    """A write past `size` kills the process (SIG_DFL) or fails (SIG_IGN)."""
    signal.signal(signal.SIGXFSZ, action)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def recover(path, layout):
    """Open the store after a failure, and say which state it was in."""
    report = ensure_layout(path, layout)
    assert query(path, "SELECT name FROM folders") == [("inbox",)]
    assert check_layout(path, layout, integrity=True).verdict == "compatible"
    return "empty" if report.created else "complete"


def failures(folder, layout, attempt):
    """What each failed attempt gave, and the state that it left."""
    results, states = [], []
    for step in range(1, 500):
        path = folder / f"{step}.db"
        if isinstance(result := attempt(path, step), Report):
            assert recover(path, layout) == "complete"
            return results, states
        results.append(result)
        states.append(recover(path, layout))
    raise AssertionError(f"no attempt succeeds: {result}")


def test_a_kill_at_any_statement_leaves_the_store_empty_or_complete(tmp_path, layout):
    def initialise(path, step):
        with after_statement(step, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            return ensure_layout(path, layout)

    results, states = failures(tmp_path, layout, lambda *a: in_child(partial(initialise, *a)))
    assert set(results) == {-signal.SIGKILL}
    assert set(states) == {"empty", "complete"}
    assert states == sorted(states, reverse=True)


@pytest.mark.parametrize("action", [signal.SIG_DFL, signal.SIG_IGN], ids=["kill", "error"])
def test_a_write_that_stops_inside_the_commit_leaves_it_empty_or_complete(tmp_path, layout, action):
    def initialise(path, step):
        limit_files(step * 3000, action)
        return ensure_layout(path, layout)

    results, states = failures(tmp_path, layout, lambda *a: in_child(partial(initialise, *a)))
    assert "empty" in states
    for result in results:
        if action == signal.SIG_DFL:
            assert result == -signal.SIGXFSZ
        else:
            assert isinstance(result, StoreUnavailableError)
            assert "disk" in str(result)


def test_a_full_disk_is_the_error_reported(tmp_path, layout):
    def initialise(path, step):
        def small_disk(connection):
            if connection.execute("PRAGMA database_list").fetchone()[2]:
                connection.execute(f"PRAGMA max_page_count = {step}")

        return outcome(partial(ensure_layout, path, layout, setup=small_disk))

    results, states = failures(tmp_path, layout, initialise)
    assert set(states) == {"empty"}
    assert {type(result) for result in results} == {StoreUnavailableError}
    assert all(str(result).endswith("database or disk is full") for result in results)


def test_ctrl_c_at_any_statement_leaves_no_transaction_open(tmp_path, layout):
    def initialise(path, step):
        with closing(sqlite3.connect(path)) as connection:
            with after_statement(step, ctrl_c):
                result = outcome(partial(ensure_layout, connection, layout))
            assert not connection.in_transaction
            assert connection.execute("PRAGMA locking_mode").fetchall() == [("normal",)]
        return result

    results, states = failures(tmp_path, layout, initialise)
    assert {type(result) for result in results} == {KeyboardInterrupt}
    assert set(states) == {"empty", "complete"}


def test_a_checkpoint_that_stopped_inside_a_page_is_not_damage(store):
    made(store, MANY_NOTES, pragmas=WAL)

    def checkpoint():
        connection = sqlite3.connect(store, isolation_level=None)
        connection.execute(MANY_NOTES)
        limit_files(store.stat().st_size + 1000, signal.SIG_DFL)
        connection.execute("PRAGMA wal_checkpoint")

    assert in_child(checkpoint) == -signal.SIGXFSZ
    assert store.stat().st_size % 4096 == 1000
    assert check_layout(store, NOTES, integrity=True).verdict == "compatible"
    assert query(store, "SELECT count(*) FROM notes") == [(200,)]
