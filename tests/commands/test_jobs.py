"""What an application's own code may do in the workers of --jobs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from layout import Layout, ensure_layout
from tests.support.stores import query, run_sql, write_files

T = "CREATE TABLE t (name TEXT)"
APP = f"""
import logging, os, signal, sys, time
from layout import InvalidLayoutError, Layout

print("imported")

def wait_for(name):
    while "--jobs" in sys.argv and not os.path.exists(name):
        time.sleep(0.01)

def step(step):
    (name,) = step.execute("SELECT name FROM t").fetchone()
    if name == "a":
        wait_for("reached_c")
    print("printed by", name)
    logging.getLogger("layout").warning("logged by %s", name)
    open(f"reached_{{name}}", "w").close()

LAYOUT = Layout("{T}", version=2, upgrades={{2: lambda each: step(each)}})

def is_first(connection):
    return connection.execute("PRAGMA database_list").fetchone()[2].endswith("a.db")

def die(connection):
    if is_first(connection):
        os._exit(7)

def fail(connection):
    if is_first(connection):
        wait_for("reached_c")
        raise ValueError("no key")
"""


@pytest.fixture
def stores(tmp_path):
    write_files(tmp_path, {"app.py": APP})
    for name in "abc":
        ensure_layout(tmp_path / f"{name}.db", Layout(T))
        run_sql(tmp_path / f"{name}.db", f"INSERT INTO t VALUES ('{name}')")
    return ["a.db", "b.db", "c.db", "-l", "app:LAYOUT"]


def fields(output, key):
    return [json.loads(line).get(key) for line in output.splitlines() if line.startswith("{")]


def test_what_steps_print_and_log_comes_in_the_order_given(stores, cli_process):
    result = cli_process("upgrade", *stores, "--jobs", 2, "--format", "json", text=True)
    lines = [line.partition(', "from_version')[0] for line in result.stdout.splitlines()]
    each = 'printed by {0}\n{{"action": "upgraded", "store": "{0}.db"'
    assert "\n".join(lines) == "\n".join(["imported", *map(each.format, "abc")])
    warnings = [line for line in result.stderr.splitlines() if not line.startswith("store ")]
    assert warnings == [f"warning: logged by {name}" for name in "abc"]


def test_a_death_among_batched_stores_is_traced_to_its_own(stores, cli_process):
    named = [*["b.db"] * 101, "a.db", *["c.db"] * 101, "-l", "app:LAYOUT", "--setup", "app:die"]
    result = cli_process("check", *named, "--jobs", 2, "--format", "json", text=True)
    assert fields(result.stdout, "reason") == [*["older"] * 101, None, *["older"] * 101]
    assert "a.db: unavailable: its worker process ended with exit code 7" in result.stdout


def test_an_error_that_ends_the_run_hides_no_store_that_was_changed(stores, cli_process, tmp_path):
    options = "--setup", "app:fail", "--format", "json", "--jobs", 2
    upgraded = cli_process("upgrade", *stores, *options, text=True)
    assert (upgraded.returncode, fields(upgraded.stdout, "store")) == (2, ["b.db", "c.db"])
    assert upgraded.stderr.endswith("error: --setup app:fail: ValueError('no key')\n")
    checked = cli_process("check", "b.db", *stores, *options, text=True)
    assert (checked.returncode, fields(checked.stdout, "store")) == (2, ["b.db"])


def test_an_application_that_cannot_be_imported_twice_is_one_error(stores, cli_process, tmp_path):
    write_files(tmp_path, {"app.py": f"{APP}\nos.mkdir('once')"})
    result = cli_process("check", *stores, "--jobs", 2, text=True)
    assert result.returncode == 2
    assert re.fullmatch("error: app:LAYOUT: cannot be imported: FileExistsError.*\n", result.stderr)


def test_ctrl_c_is_quiet_while_the_workers_start(stores, tmp_path):
    interrupting = """
import os, signal, sys
if "--multiprocessing-fork" in sys.orig_argv:
    os.killpg(0, signal.SIGINT)"""
    hooks = write_files(tmp_path / "hooks", {"sitecustomize.py": interrupting})
    result = subprocess.run(
        [sys.executable, "-m", "layout", "check", *stores, "--jobs", "2"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(hooks), *sys.path])},
        process_group=0,
        capture_output=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (130, b"interrupted\n")


def test_the_command_leaves_ctrl_c_as_it_found_it(project, cli):
    before = signal.getsignal(signal.SIGINT), signal.pthread_sigmask(signal.SIG_BLOCK, [])
    assert cli("check", "a.db", "b.db", "--jobs", 2).exit_code == 4
    assert (signal.getsignal(signal.SIGINT), signal.pthread_sigmask(signal.SIG_BLOCK, [])) == before


def test_every_store_gets_a_backup_of_its_own(stores, cli, tmp_path):
    files = {
        "a.sql": T,
        "layout.toml": "version = 2",
        "upgrades/2.sql": "-- allow_loss: t\nUPDATE t SET name = 'new'",
    }
    write_files(tmp_path / "statements", files)
    alike = {"a": "x-y-z", "b": "x/y-z", "c": "x-y/z"}  # their backups have the same name
    for name, folder in alike.items():
        os.makedirs(f"fleet/{folder}")
        shutil.move(f"{name}.db", f"fleet/{folder}/app.db")
    os.mkdir("copies")
    assert cli("upgrade", "fleet", "--backup", "copies", "--jobs", 3).exit_code == 0
    kept = [query(copy, "SELECT name FROM t") for copy in Path("copies").iterdir()]
    assert sorted(kept) == [[("a",)], [("b",)], [("c",)]]
