import itertools
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import apsw
import pytest

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    UpgradeError,
    check_layout,
    upgrade_layout,
    write_transaction,
)
from tests.engines.sqlite.steps.notes import ADD_STARS, NOTES, V1, refused, with_steps
from tests.support.projects import project
from tests.support.stores import query, run_sql

SHOUT = "\n-- allow_loss: notes.body\nUPDATE notes SET body = body || '!';"
UNTOUCHED = [("a",), ("b",), ("c",)]
CLASH = "INSERT OR ROLLBACK INTO notes VALUES (1, 'again')"


def bodies(store):
    return query(store, "SELECT body FROM notes")


def fail(step):
    step.refuse("a later failure")


@pytest.mark.parametrize(
    "sql",
    [
        "COMMIT",
        "end transaction",
        "/* hidden */ Commit;",
        "\ufeff;COMMIT",
        "SELECT 1; COMMIT",
        "CREATE TRIGGER t AFTER INSERT ON notes BEGIN SELECT 1; END; COMMIT",
        "ROLLBACK",
        "BEGIN",
        "VACUUM",
        "PRAGMA main.'journal_mode' = OFF",
        "RELEASE _layout",
        "SAVEPOINT _layout",
        "RELEASE SAVEPOINT callers",
        "ROLLBACK TO callers",
    ],
)
@pytest.mark.parametrize("begin", ["SELECT 1", "SAVEPOINT callers"])
def test_no_statement_of_a_step_ends_the_transaction(old, connect, sql, begin):
    connection = connect(old)
    connection.execute(begin).fetchall()
    with pytest.raises(UpgradeError, match=r"cannot|one statement"):
        upgrade_layout(connection, with_steps(SHOUT, lambda step: step.execute(sql)))
    assert connection.in_transaction == (begin != "SELECT 1")
    assert connection.execute("SELECT body FROM notes").fetchall() == UNTOUCHED


def test_begin_immediate_in_a_script_commits_nothing(old):
    refused(
        old, with_steps(f"BEGIN IMMEDIATE TRANSACTION; {SHOUT} COMMIT;", fail), "a later failure"
    )


def test_a_step_releases_only_savepoints_of_its_own(old):
    script = f"SAVEPOINT a; {SHOUT} SAVEPOINT b; {SHOUT} ROLLBACK TO B; RELEASE b; RELEASE [a];"
    refused(old, with_steps(script + "RELEASE a"), "not its own")
    upgrade_layout(old, with_steps(script))
    assert bodies(old)[0] == ("a!",)


@pytest.mark.parametrize(
    "then",
    [
        lambda step: None,
        lambda step: step.execute(SHOUT),
        lambda step: step.execute("SAVEPOINT again"),
        lambda step: step.executemany(SHOUT, [()]),
        lambda step: step.rebuild(NOTES),
    ],
)
def test_a_swallowed_rollback_fails_the_upgrade(old, then):
    def step(step):
        with suppress(sqlite3.IntegrityError):
            step.execute(CLASH)
        then(step)

    error = refused(old, with_steps(SHOUT, step), "transaction has ended")
    assert str(error).endswith("The store was not changed.")


def test_a_rollback_swallowed_among_the_rows_of_executemany_commits_none(old):
    def rows(step):
        with suppress(sqlite3.IntegrityError):
            step.execute(CLASH)
        yield ()

    refused(old, with_steps(lambda step: step.executemany(SHOUT, rows(step))), "has ended")


@pytest.mark.parametrize("then", [lambda step: None, fail])
def test_a_commit_on_the_callers_own_connection_is_found_and_owned_up_to(old, connect, then):
    connection = connect(old)
    layout = with_steps(SHOUT, lambda step: (connection.execute("COMMIT"), then(step)))
    with pytest.raises(UpgradeError, match="may have been committed"):
        upgrade_layout(connection, layout)
    assert check_layout(old, layout).reason == "older"


def test_a_full_disk_is_an_outage_and_changes_nothing(old):
    def small_disk(connection):
        connection.execute("PRAGMA max_page_count = 20")

    layout = with_steps(SHOUT, "INSERT INTO notes VALUES (9, zeroblob(1000000))")
    refused(old, layout, "full", StoreUnavailableError, setup=small_disk)


def test_no_other_connection_can_write_during_a_step(old):
    def step(step):
        with closing(sqlite3.connect(old, timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")

    with pytest.raises(StoreUnavailableError, match="locked"):
        upgrade_layout(old, with_steps(step))


def test_either_drivers_open_transaction_keeps_the_commit(old, connect):
    connection = connect(old)
    connection.execute("BEGIN")
    upgrade_layout(connection, with_steps(SHOUT))
    connection.execute("ROLLBACK")
    assert (bodies(old), check_layout(old, V1).verdict) == (UNTOUCHED, "compatible")


def test_a_connection_without_a_journal_still_rolls_back(old, connect):
    connection = connect(old)
    connection.execute("PRAGMA journal_mode = OFF").fetchall()
    connection.execute("PRAGMA cache_size = 1")
    with pytest.raises(UpgradeError):
        upgrade_layout(
            connection, with_steps(f"{SHOUT} UPDATE notes SET body = zeroblob(99999)", fail)
        )
    assert bodies(old) == UNTOUCHED


def test_a_temporary_table_cannot_take_a_steps_writes(old, connect):
    connection = connect(old)
    connection.execute("CREATE TEMP TABLE Notes (body)")
    with pytest.raises(InvalidLayoutError, match="temporary Notes hides"):
        upgrade_layout(connection, with_steps(SHOUT))


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_racing_upgraders_make_one_backup_in_either_journal_mode(old, tmp_path, journal):
    run_sql(old, f"PRAGMA journal_mode = {journal}")
    folder = project(tmp_path, NOTES + ADD_STARS, 3, {"2.sql": SHOUT, "3.sql": ADD_STARS})
    backups = tmp_path / "backups"
    backups.mkdir()
    code = """if True:
        import sys, layout, layout.change.upgrade.run
        store, folder, backups = sys.argv[1:]
        notes = layout.Layout.load(folder)
        print(flush=True)
        sys.stdin.read()
        print(layout.upgrade_layout(store, notes, backup=backups, timeout=100).action)
    """
    command = [sys.executable, "-c", code, old, folder, backups]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(command, **pipes) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    actions = []
    for racer in racers:
        with racer:
            actions.append(racer.stdout.read().strip())
    assert sorted(actions) == ["current", "current", "current", "upgraded"]
    assert bodies(old) == [("a!",), ("b!",), ("c!",)]
    assert len(list(backups.iterdir())) == 1


# Forked, because an interpreter for each of a hundred kills would take a minute.
KILLER = """
import itertools, os, shutil, signal, sys, layout, layout.change.upgrade.run
original, folder, graves = sys.argv[1:]
notes = layout.Layout.load(folder)
layout.upgrade_layout(original, notes, dry_run=True)
for last in itertools.count():
    store, statements = shutil.copy(original, f"{graves}/{last}.db"), itertools.count()

    def trace(sql):
        if next(statements) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def setup(connection):
        connection.execute("PRAGMA cache_size = 1")  # so that pages reach the file early
        connection.execute("PRAGMA synchronous = OFF")
        connection.set_trace_callback(trace)

    if os.fork() == 0:
        layout.upgrade_layout(store, notes, setup=setup)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_killed_at_any_statement_the_store_is_old_or_new(old, tmp_path, journal):
    run_sql(old, f"PRAGMA journal_mode = {journal}; UPDATE notes SET body = hex(zeroblob(20000))")
    new = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, stars)"
    steps = {"2.sql": SHOUT, "3.py": f"def upgrade(step): step.rebuild({new!r})"}
    folder, graves = project(tmp_path, new, 3, steps), tmp_path / "graves"
    graves.mkdir()
    subprocess.run([sys.executable, "-c", KILLER, old, folder, graves], check=True)
    layouts, states = {40000: V1, 40001: Layout.load(folder)}, []
    assert list(graves.glob("*-journal" if journal == "delete" else "*-wal"))
    for grave in sorted(graves.glob("*.db"), key=lambda path: int(path.stem)):
        [(length, rows)] = query(grave, "SELECT length(body), count(*) FROM notes GROUP BY 1")
        assert rows == 3
        assert check_layout(grave, layouts[length], integrity=True).verdict == "compatible"
        states.append(length)
    assert [length for length, _ in itertools.groupby(states)] == [40000, 40001]


def test_a_file_that_is_no_database_is_refused(store):
    store.write_text("a letter, and the only copy of it\n" * 40)
    refused(store, with_steps(""), "not a SQLite database", CorruptStoreError)


def test_an_apsw_writer_is_fenced_only_by_an_upgrade_that_shuts_it_out(old):
    compatible = with_steps(ADD_STARS, statements=NOTES + ADD_STARS, compatible_from=1)
    with closing(apsw.Connection(str(old))) as writer:
        for layout in V1, compatible:
            upgrade_layout(old, layout)
            with write_transaction(writer, V1):
                writer.execute("INSERT INTO notes (body) VALUES ('kept')")
        upgrade_layout(old, with_steps(ADD_STARS, "", statements=NOTES + ADD_STARS))
        with pytest.raises(IncompatibleStoreError), write_transaction(writer, V1):
            writer.execute("DELETE FROM notes")
    assert len(bodies(old)) == 5
