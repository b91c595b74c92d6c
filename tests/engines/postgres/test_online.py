"""Steps with `transaction: none`."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    UpgradeError,
    check_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.support.projects import project
from tests.support.stores import write_files

T = "CREATE TABLE t (a int, b int); CREATE TYPE mood AS ENUM ('calm');"
NONE = "-- transaction: none\n"
INDEX = "CREATE INDEX CONCURRENTLY ON t (a);"
BUMP = "\n-- allow_loss: t.b\nUPDATE t SET b = b + 1;"
V1 = Layout(T)
INDEXES = """SELECT indexrelid::regclass::text, indisvalid FROM pg_index
WHERE indrelid = 't'::regclass ORDER BY 1"""


@pytest.fixture
def store(schema):
    ensure_layout(schema.url, V1)
    schema.run("INSERT INTO t VALUES (1, 0), (1, 0)")
    return schema


def with_steps(*steps, more="", **keys):
    return Layout(T + more, version=len(steps) + 1, upgrades=dict(enumerate(steps, 2)), **keys)


def wait_until(site, query):
    deadline = time.monotonic() + 60
    while not site.run(query):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def stalling(site):
    """An open write, for which a concurrent build waits once it has made its invalid index."""
    with site.connect() as writer:
        writer.execute("LOCK TABLE t IN ROW EXCLUSIVE MODE")
        yield lambda: wait_until(site, INDEXES)


def test_an_index_is_built_between_two_transactions(store):
    receipt = upgrade_layout(store.url, with_steps(BUMP, NONE + INDEX, BUMP, more=INDEX))
    assert (receipt.from_version, [step.version for step in receipt.steps]) == (1, [2, 3, 4])
    assert (store.run(INDEXES), store.rows("t")) == ([("t_a_idx", True)], [(1, 2), (1, 2)])
    assert store.run("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []


ADD_VALUE, USE = "ALTER TYPE mood ADD VALUE 'busy';", "ALTER TABLE t ADD c mood DEFAULT 'busy';"


@pytest.mark.parametrize("flavour", ["postgres", "postgres18"])
@pytest.mark.parametrize("steps", [(ADD_VALUE, USE), (ADD_VALUE + USE, ""), (INDEX, "")])
def test_what_needs_the_directive_says_so_and_works_with_it(
    new_schema, flavour, steps, cli, tmp_path
):
    site = new_schema(flavour)
    ensure_layout(site.url, V1)
    final = T + INDEX if INDEX in steps else T.replace("'calm'", "'calm', 'busy'") + USE
    folder = project(tmp_path, final, 3, {"2.sql": steps[0], "3.sql": steps[1]}, {1: T})
    flags = "--scratch", site.scratch
    cli("snapshot", *flags)
    for result in cli("snapshot", "--check", *flags), cli("upgrade", site.url):
        assert (result.exit_code > 0, "`-- transaction: none`" in result.output) == (True, True)
    write_files(folder, {"upgrades/2.sql": NONE + steps[0]})
    assert cli("snapshot", "--check", *flags).exit_code == cli("upgrade", site.url).exit_code == 0


def test_the_steps_before_it_are_verified_first(store, tmp_path):
    steps = {"2.sql": "ALTER TABLE t ADD wrong int", "3.sql": NONE + INDEX}
    layout = Layout.load(project(tmp_path, T + INDEX, 3, steps, {2: T}))
    with pytest.raises(UpgradeError, match=r"(?s)column wrong.*The store was not changed"):
        upgrade_layout(store.url, layout)
    with pytest.raises(UpgradeError, match=r"(?s)had 2 rows.*The store was not changed"):
        upgrade_layout(store.url, with_steps("DELETE FROM t", NONE + INDEX, more=INDEX))
    assert store.run(INDEXES) == []


def test_each_statement_is_verified_before_it_commits_and_is_run_once(store):
    with pytest.raises(UpgradeError, match=r"(?s)had 2 rows.*and 1 of the next step's"):
        upgrade_layout(store.url, with_steps(f"{NONE}{BUMP} DELETE FROM t"))
    assert check_layout(store.url, V1).reason == "unfinished"
    upgrade_layout(store.url, with_steps(NONE + BUMP + INDEX, more=INDEX))
    assert store.rows("t") == [(1, 1), (1, 1)]


def test_a_build_that_fails_leaves_nothing_behind(store):
    unique = INDEX.replace("INDEX", "UNIQUE INDEX")
    with pytest.raises(UpgradeError, match=r"(?s)duplicated.*The store was not changed"):
        upgrade_layout(store.url, with_steps(NONE + unique, more=unique))
    assert (store.run(INDEXES), check_layout(store.url, V1).verdict) == ([], "compatible")


def test_a_python_step_starts_again_without_its_ddl(store):
    def step(step):
        step.create("t_a_idx")
        step.execute("ALTER TABLE t ADD c int")
        step.count("rows", step.execute("UPDATE t SET c = 1").rowcount)
        assert runs.pop()

    runs, step.transaction, step.repeatable = [True, False], "none", True
    layout = with_steps(step, more=f"{INDEX} ALTER TABLE t ADD c int")
    with pytest.raises(UpgradeError, match="AssertionError"):
        upgrade_layout(store.url, layout)
    assert upgrade_layout(store.url, layout).steps[0].counts == {"rows": 2}


def test_a_steps_setting_reaches_its_build_and_no_further(store):
    strict = "CREATE FUNCTION f(int) RETURNS int IMMUTABLE "
    strict += "RETURN 1 / (current_setting('work_mem') = '9MB')::int;"
    index = "CREATE INDEX CONCURRENTLY ON t (f(a));"
    layout = with_steps(f"{NONE}SET work_mem = '9MB'; {strict} {index}", more=strict + index)
    with store.connect() as connection:
        upgrade_layout(connection, layout)
        assert connection.execute("SHOW work_mem").fetchone() == ("4MB",)


def test_it_is_refused_where_nothing_may_commit(store):
    layout = with_steps(NONE + INDEX, more=INDEX)
    with store.connect() as connection, connection.transaction():
        with pytest.raises(InvalidLayoutError, match="open transaction"):
            upgrade_layout(connection, layout)
        assert check_layout(connection, V1).verdict == "compatible"


def test_admitted_builds_start_and_write_throughout_and_rivals_wait(store):
    layout = with_steps(NONE + BUMP + INDEX, more=INDEX, compatible_from=1)
    with ThreadPoolExecutor() as pool:
        with stalling(store) as begun:
            rivals = [pool.submit(upgrade_layout, store.url, layout, timeout=120) for _ in "ab"]
            begun()
            with store.connect() as connection, write_transaction(connection, Layout(T)):
                connection.execute("INSERT INTO t VALUES (2, 0)")
            assert upgrade_layout(store.url, Layout(T)).action == "current"
            assert check_layout(store.url, layout).reason == "unfinished"
            states = store.run("SELECT state, layout_version FROM _layout_header")
            assert states == [("upgrading", 1)]
        assert sorted(each.result().action for each in rivals) == ["current", "upgraded"]
    assert store.rows("t") == [(1, 1), (1, 1), (2, 0)]


@pytest.mark.parametrize("is_stopped", [True, False], ids=["with its server process", "alone"])
def test_an_upgrade_that_is_killed_in_a_build_resumes(store, tmp_path, is_stopped):
    folder = project(tmp_path, T + INDEX, 3, {"2.sql": BUMP, "3.sql": NONE + BUMP + INDEX + BUMP})
    command = [
        sys.executable,
        "-m",
        "layout",
        "upgrade",
        store.url,
        "-l",
        folder,
        "--timeout",
        "120",
    ]
    with stalling(store) as begun, subprocess.Popen(command) as process:
        begun()
        process.kill()
        if is_stopped:
            builder = "FROM pg_stat_activity WHERE query ~ '^/. layout'"
            store.run(f"SELECT pg_terminate_backend(pid, 60000) {builder}")
            assert store.run(INDEXES) == [("t_a_idx", False)]
    receipt = upgrade_layout(store.url, Layout.load(folder), timeout=120)
    assert [step.version for step in receipt.steps] == [2, 3]
    assert (store.run(INDEXES), store.rows("t")) == ([("t_a_idx", True)], [(1, 3), (1, 3)])


KILL = """
import os, sys, psycopg, layout
left, execute = int(sys.argv[3]), psycopg.Cursor.execute
def counted(cursor, query, *arguments, **keywords):
    global left
    result = execute(cursor, query, *arguments, **keywords)
    if query.startswith(("COMMIT", "/* layout")) and not (left := left - 1):
        os.kill(os.getpid(), 9)
    return result
psycopg.Cursor.execute = counted
layout.upgrade_layout(sys.argv[1], layout.Layout.load(sys.argv[2]))
"""


def test_a_kill_after_any_commit_is_made_good(new_schema, tmp_path):
    swap = "CREATE INDEX CONCURRENTLY old ON t (b); REINDEX INDEX CONCURRENTLY old;"
    swap += "DROP INDEX CONCURRENTLY old;"
    steps = {"2.sql": BUMP, "3.sql": NONE + INDEX + BUMP + swap, "4.sql": BUMP}
    folder = project(tmp_path, T + INDEX, 4, steps, {1: T, 2: T}, "compatible_from = 1")
    for moment in range(1, 99):
        ensure_layout((site := new_schema()).url, V1)
        site.run("INSERT INTO t VALUES (1, 0)")
        code = subprocess.run(
            [sys.executable, "-c", KILL, site.url, folder, str(moment)]
        ).returncode
        assert check_layout(site.url, V1).verdict == "compatible"
        upgrade_layout(site.url, Layout.load(folder), timeout=60)
        assert (site.run(INDEXES), site.rows("t")) == ([("t_a_idx", True)], [(1, 3)])
        if code == 0:
            break
    assert 10 < moment < 98
