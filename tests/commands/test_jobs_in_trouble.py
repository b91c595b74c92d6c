"""--jobs loses neither data nor a receipt, whatever becomes of its processes and its output."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from layout import Layout, ensure_layout
from tests.support.processes import started, wait_for
from tests.support.projects import project
from tests.support.stores import query, run_sql, write_files

T = "CREATE TABLE t (name TEXT, runs INTEGER)"
STEP = """
import os, pathlib, signal, subprocess, sys, threading, time

def reach(name):
    pathlib.Path(name).touch()

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def upgrade(step):
    (name,) = step.execute("SELECT name FROM t").fetchone()
    step.allow_loss("t.runs")
    step.execute("UPDATE t SET runs = runs + 1")
    exec(pathlib.Path(f"{name}.do").read_text())
"""
STUCK = "reach('stuck'); time.sleep(600)"
UNKNOWN = "may or may not have been changed"


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """Make a store for each keyword, with the code that its step runs."""
    monkeypatch.chdir(tmp_path)
    project(tmp_path, T, 2, {"2.py": STEP})
    name_of_layout = Layout.load("statements").name

    def make(**actions):
        for name, action in actions.items():
            ensure_layout(f"{name}.db", Layout(T, name=name_of_layout))
            run_sql(tmp_path / f"{name}.db", f"INSERT INTO t VALUES ('{name}', 0)")
            Path(f"{name}.do").write_text(action)
        return [f"{name}.db" for name in actions]

    return make


def running(*words, jobs=2, style="json", **keywords):
    return started(*words, "--jobs", str(jobs), "--format", style, **keywords)


def run(*words, **keywords):
    with running(*words, **keywords) as process:
        return ended(process)


def ended(process):
    stdout, stderr = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def receipts(result):
    lines = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    return [(line["store"], line.get("action")) for line in lines]


def changed(names):
    return [name for name in names if query(Path(name), "SELECT runs FROM t") != [(0,)]]


def unreported(result):
    listed = result.stderr.partition("The output failed before these stores were reported:\n")[2]
    return [line.strip() for line in listed.splitlines() if line.startswith("  ")]


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_step_never_goes_on_without_a_program_that_a_signal_killed(stores, number):
    program = "subprocess.run('touch at_' + name + '; exec sleep 600', shell=True)"
    names = stores(a=program, b=program)
    with running("upgrade", *names) as process:
        wait_for(process, "at_a", "at_b")
        os.killpg(process.pid, number)
        result = ended(process)
    assert (result.returncode, changed(names)) == (130, [])


def test_a_ctrl_c_that_the_command_ignores_reaches_no_step_or_program(stores):
    names = stores(a="subprocess.run('kill -INT 0', shell=True, check=True)", b="")
    result = run("upgrade", *names, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    assert (result.returncode, changed(names)) == (0, names)


def test_one_ctrl_c_lets_a_step_clean_up(stores):
    names = stores(a=f"try: {STUCK}\nfinally: time.sleep(0.3); reach('clean')", b="")
    with running("upgrade", *names) as process:
        wait_for(process, "stuck")
        os.killpg(process.pid, signal.SIGINT)
        assert ended(process).returncode == 130
    assert os.path.exists("clean")


def test_a_step_that_commits_in_spite_of_ctrl_c_is_reported(stores):
    names = stores(a=f"try: {STUCK}\nexcept KeyboardInterrupt: pass", b="")
    with running("upgrade", *names) as process:
        wait_for(process, "stuck")
        os.killpg(process.pid, signal.SIGINT)
        result = ended(process)
    assert (result.returncode, receipts(result)[0]) == (130, ("a.db", "upgraded"))


@pytest.mark.parametrize("other", ["hard.db", "soft.db", "./a.db", "sqlite:///hard.db"])
def test_a_file_under_two_names_has_one_writer_at_a_time(stores, other):
    stores(a="wait_for('at_b')", b="reach('at_b')")
    run_sql(Path("a.db"), "PRAGMA journal_mode = WAL")
    os.link("a.db", "hard.db")
    os.symlink("a.db", "soft.db")
    result = run("upgrade", "a.db", other, "b.db", "--timeout", "0")
    assert [action for _, action in receipts(result)] == ["upgraded", "current", "upgraded"]


def test_a_file_whose_worker_died_is_not_opened_under_another_name(stores):
    stores(a="os.path.exists('died') or (reach('died'), os._exit(1))", b="")
    os.link("a.db", "hard.db")
    result = run("upgrade", "a.db", "hard.db", "b.db")
    assert [action for _, action in receipts(result)] == [None, None, "upgraded"]
    assert "hard.db: unavailable: it was not begun, as it is also a.db" in result.stdout


def test_a_new_file_under_two_names_is_made_under_the_first(stores):
    os.symlink(".", "here")
    names = [name for n in range(5) for name in (f"{n}.db", f"here/{n}.db")]
    result = run("upgrade", *names, "--create", "--timeout", "0")
    assert [action for _, action in receipts(result)] == ["initialised", "current"] * 5


def test_sigterm_reports_the_stores_that_wait_behind_a_slow_one(stores):
    names = stores(a=STUCK, b="", c="reach('at_c'); time.sleep(600)")
    with running("upgrade", *names) as process:
        wait_for(process, "stuck", "at_c")
        process.terminate()
        result = ended(process)
    assert (result.returncode, receipts(result)) == (130, [("b.db", "upgraded")])
    assert changed(names) == ["b.db"]


@pytest.mark.parametrize("style", ["text", "json"])
def test_ctrl_c_that_also_ends_the_reader_names_the_changed_stores(stores, closed_pipe, style):
    names = stores(a=STUCK, b="", c="reach('at_c'); time.sleep(600)")
    with running("upgrade", *names, style=style, stdout=closed_pipe) as process:
        wait_for(process, "stuck", "at_c")
        os.killpg(process.pid, signal.SIGINT)
        result = ended(process)
    assert (result.returncode, unreported(result)) == (130, ["b.db: upgraded"])


def test_ctrl_c_exits_130_with_nowhere_to_say_so(stores, closed_pipe):
    names = stores(a=f"print('a'); {STUCK}", b="")
    with running("upgrade", *names, stdout=closed_pipe, stderr=closed_pipe) as process:
        wait_for(process, "stuck")
        os.killpg(process.pid, signal.SIGINT)
        assert ended(process).returncode == 130


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_closed_pipe_hides_no_store_that_was_changed(stores, closed_pipe, jobs):
    names = stores(a="print('a'); wait_for('at_c')" * (jobs > 1), b="", c="reach('at_c')", d="")
    result = run("upgrade", *names, jobs=jobs, stdout=closed_pipe)
    assert result.returncode == 141
    assert unreported(result) == [f"{name}: upgraded" for name in changed(names)] != []


def test_a_dry_run_claims_no_change_when_its_output_fails(stores, closed_pipe):
    result = run("upgrade", *stores(a="", b=""), "--dry-run", stdout=closed_pipe)
    assert (result.returncode, unreported(result)) == (141, [])


def test_a_second_ctrl_c_ends_a_step_that_hangs_in_its_cleanup(stores):
    hanging = "try: reach('at_' + name); time.sleep(600)\n"
    hanging += "finally: reach('in_' + name); time.sleep(600)"
    names = stores(a=hanging, b="", c=hanging)
    with running("upgrade", *names) as process:
        for stage in "at", "in":
            wait_for(process, f"{stage}_a", f"{stage}_c")
            process.send_signal(signal.SIGINT)
        result = ended(process)
    assert (result.returncode, receipts(result)) == (130, [("b.db", "upgraded")])
    assert f"a.db: interrupted while it was under way, so the store {UNKNOWN}" in result.stderr


def test_ctrl_c_ends_a_worker_that_a_thread_keeps_alive(stores):
    names = stores(a="threading.Thread(target=time.sleep, args=[600]).start()", b="")
    with running("upgrade", *names) as process:
        lines = [process.stdout.readline() for _ in names]
        while process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    assert [json.loads(line)["action"] for line in lines] == ["upgraded"] * 2


def test_what_a_step_printed_outlives_its_worker(stores):
    names = stores(a="print('out'); print('err', file=sys.stderr); os._exit(1)", b="")
    result = run("upgrade", *names)
    assert result.stdout.startswith("out\n{") and "err\n" in result.stderr
    assert f"exit code 1, so the store {UNKNOWN}" in result.stdout


def test_what_a_steps_programs_print_comes_in_the_order_given(stores):
    echo = "print('step', name); subprocess.run(['echo', 'program', name])"
    names = stores(a=f"wait_for('at_c'); {echo}", b=echo, c=f"{echo}; reach('at_c')")
    lines = [line.partition(":")[0] for line in run("upgrade", *names).stdout.splitlines()]
    assert lines == [x for name in "abc" for x in (f"step {name}", f"program {name}", '{"action"')]


@pytest.mark.parametrize("child", ["os.fork() or time.sleep(600)", "os.system('sleep 600 &')"])
def test_a_death_is_noticed_while_the_steps_child_lives_on(stores, child):
    result = run("upgrade", *stores(a=f"{child}; os._exit(1)", b=""))
    assert (result.returncode, receipts(result)) == (5, [("a.db", None), ("b.db", "upgraded")])


def test_workers_that_cannot_start_are_blamed_on_jobs_and_leave_nothing(stores, tmp_path):
    names = stores(**dict.fromkeys("abcdefgh", ""))
    os.mkdir("temporary")
    result = run(
        "upgrade",
        *names,
        jobs=8,
        env={**os.environ, "TMPDIR": str(tmp_path / "temporary")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)),
    )
    assert (result.returncode, changed(names), os.listdir("temporary")) == (2, [], [])
    assert result.stderr.startswith("error: --jobs 8: cannot start that many processes")


def test_a_setup_module_may_change_the_folder_when_it_is_imported(stores, tmp_path):
    names = stores(a="", b="")
    moving = f"import os\nos.chdir({tmp_path.name!r})\ndef setup(connection): pass"
    outer = tmp_path.parent
    hooks = write_files(tmp_path / "hooks", {"moving.py": moving})
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(hooks), *sys.path])}
    result = run("upgrade", *names, "--setup", "moving:setup", cwd=outer, env=env)
    assert (result.returncode, changed(names)) == (0, names)


def test_a_layout_that_is_edited_during_the_run_is_refused(stores):
    edit = "pathlib.Path('statements/more.sql').write_text('CREATE TABLE more (a)')"
    names = stores(
        a=f"wait_for('at_b'); {edit}; reach('edited'); os._exit(1)",
        b="reach('at_b'); wait_for('edited'); os._exit(1)",
        c="",
    )
    result = run("upgrade", *names)
    assert (result.returncode, changed(names)) == (2, [])
    assert "the layout has changed since the command began" in result.stderr


@pytest.mark.parametrize(("column", "code"), [("'id'", 4), ("f'id_{os.getpid()}'", 2)])
def test_models_must_be_the_same_in_every_process(stores, tmp_path, column, code):
    pytest.importorskip("sqlalchemy")
    models = f"""
import os, sqlalchemy as sa
metadata = sa.MetaData()
sa.Table("t", metadata, sa.Column({column}, sa.Integer))"""
    write_files(tmp_path, {"models.py": models})
    assert run("check", "a.db", "b.db", "-l", "models:metadata").returncode == code
