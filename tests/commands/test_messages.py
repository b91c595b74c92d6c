"""What people read. The snapshots hold each message whole."""

import os
import pty
import re
import subprocess
import sys

import pytest

from layout import __version__
from layout.commands.group import group
from tests.support.stores import files_in, run_sql, write_files

pytestmark = pytest.mark.usefixtures("project")

DRIFT = """DROP INDEX jobs_due; ALTER TABLE threads ADD colour TEXT; PRAGMA writable_schema = ON;
UPDATE sqlite_master SET sql = replace(sql, 'TEXT NOT NULL DEFAULT', 'TEXT DEFAULT')
WHERE name = 'jobs'"""
CHANGES = {
    "compatible": "",
    "drift": DRIFT,
    "older": "UPDATE _layout_header SET layout_version = 1",
    "newer": "UPDATE _layout_header SET layout_version = 9",
    "record-format": "UPDATE _layout_header SET record_format = 'cbor'",
    "unversioned": "DROP TABLE _layout_header",
    "alembic": "DROP TABLE _layout_header; CREATE TABLE alembic_version (version_num)",
    "foreign": "UPDATE _layout_header SET name = 'mail'",
    "bad-header": "UPDATE _layout_header SET layout_version = 'two'",
}


def transcript(result):
    return f"{result.output}exit {result.exit_code}"


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_check(cli, change, snapshot):
    cli("init", "app.db")
    run_sql("app.db", change)
    assert transcript(cli("check", "app.db")) == snapshot


@pytest.mark.parametrize(
    "command",
    [
        "init new.db",
        "init app.db",
        "check new.db",
        "check new.db --allow-fresh",
        "check statements/layout.toml",
        "check app.db --format json",
        "check app.db --format github",
        "diff app.db",
        "diff new.db",
        "diff app.db --format json",
        "show",
        "show --format mermaid",
        "upgrade --list --layout snapshots/threads/v1.sql",
        "dump new.db",
        "check app.db -l nowhere",
        "check app.db --setup os:getcwd",
        "check app.db --setup nowhere:function",
    ],
)
def test_commands_beside_a_drifted_store(cli, command, snapshot):
    cli("init", "app.db")
    run_sql("app.db", DRIFT)
    assert transcript(cli(*command.split())) == snapshot


def test_the_catalog_of_the_example_layout(cli, snapshot):
    assert cli("show", "--format", "json").stdout == snapshot


@pytest.mark.parametrize("verb", ["init", "check", "diff", "adopt", "upgrade"])
@pytest.mark.parametrize(
    "files",
    [
        {"40.sql": "CREATE TABEL t (a)"},
        {"40.sql": "CREATE TABLE jobs (a)"},
        {"layout.toml": "verison = 1"},
    ],
    ids=["sql", "duplicate", "manifest"],
)
def test_bad_input_gets_one_line_and_creates_nothing(cli, project, verb, files):
    write_files(project / "statements", files)
    before = files_in(project)
    result = cli(verb, "app.db")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith(f"error: statements/{next(iter(files))}")
    assert files_in(project) == before


def test_every_command_has_help_for_every_option():
    for command in group.commands.values():
        assert command.help
        assert all(p.help for p in command.params if p.param_type_name == "option"), command.name


def test_output_that_fails_is_not_taken_for_a_verdict(cli, project):
    def check(**streams):
        command = [sys.executable, "-m", "layout", "check", "app.db"]
        done = subprocess.run(command, cwd=project, stderr=subprocess.PIPE, **streams)
        return done.returncode, done.stderr.count(b"\n")

    cli("init", "app.db")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed_pipe, open("/dev/full", "wb") as full_disk:
        assert check(stdout=closed_pipe) == (141, 0)
        assert check(stdout=full_disk) == (2, 1)
    assert check(preexec_fn=lambda: os.close(1)) == (0, 0)


def test_version(cli):
    assert cli("--version").output == f"layout {__version__}\n"


def test_shell_completion_offers_the_commands(cli_process):
    words = {"_LAYOUT_COMPLETE": "bash_complete", "COMP_WORDS": "layout d", "COMP_CWORD": "1"}
    assert cli_process(env={**os.environ, **words}).stdout.split() == [b"plain,diff", b"plain,dump"]


def on_a_terminal(project, *arguments, **variables):
    controller, terminal = pty.openpty()
    environment = {**os.environ, "NO_COLOR": "", "TERM": "xterm", **variables}
    command = [sys.executable, "-m", "layout", *arguments]
    subprocess.run(command, cwd=project, env=environment, stdout=terminal, stderr=terminal)
    os.write(terminal, b"the end")
    shown = b""
    while not shown.endswith(b"the end"):
        shown += os.read(controller, 4096)
    os.close(terminal)
    os.close(controller)
    return shown


def test_colour_is_for_terminals_that_allow_it(project, cli_process):
    assert b"\x1b[36mfresh" in on_a_terminal(project, "check", "app.db")
    assert b"\x1b" not in on_a_terminal(project, "check", "app.db", NO_COLOR="1")
    assert b"\x1b" not in cli_process("check", "app.db").stdout


def test_progress_is_for_terminals(project, cli_process):
    assert b"store 1 of 2" in on_a_terminal(project, "check", "a.db", "b.db")
    assert cli_process("check", "a.db", "b.db").stderr == b""


@pytest.mark.parametrize("command", [["show"], ["init", "app.db"]])
def test_any_command_that_takes_long_shows_progress_and_then_makes_way(project, command):
    slow = "import time, layout; time.sleep(2); LAYOUT = layout.Layout.load('statements')"
    write_files(project, {"slow.py": slow})
    shown = on_a_terminal(project, *command, "-l", "slow:LAYOUT")
    assert re.match(rb"(\rlayout %b \(\d+ s\))+\r +\r\S" % command[0].encode(), shown)


def test_several_jobs_have_one_progress_line(project):
    shown = on_a_terminal(project, "upgrade", "a.db", "b.db", "--create", "--jobs", "2")
    assert re.match(rb"(\rstore [12] of 2 \(\d+ s\))+\r +\r2 stores: initialised", shown)


@pytest.mark.parametrize("verb", ["check", "diff", "dump"])
def test_a_stores_names_cannot_drive_the_terminal(project, verb):
    write_files(project, {"one.sql": "CREATE TABLE t (a)"})
    run_sql(project / "app.db", 'CREATE TABLE "\x1b[2J\x07" (a)')
    layout = [] if verb == "dump" else ["-l", "one.sql"]
    shown = on_a_terminal(project, verb, "app.db", *layout, NO_COLOR="1")
    assert rb"\x1b[2J\x07" in shown
    assert b"\x1b" not in shown
