"""The released interface. A later release may add to it, but not remove or change anything."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from inspect import signature
from operator import attrgetter
from pathlib import Path

import pytest

import layout
from layout import Layout, ensure_layout, upgrade_layout
from tests.support.stores import run_sql, write_files

NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT)"

# Python

SIGNATURES = {
    "ensure_layout": lambda store, layout, *, timeout=5.0, setup=None, scratch=None: ...,
    "check_layout": (
        lambda store, layout, *, integrity=False, timeout=5.0, setup=None, scratch=None: ...
    ),
    "diff_layout": lambda store, layout, *, timeout=5.0, setup=None, scratch=None: ...,
    "read_header": lambda store, layout, *, timeout=5.0, setup=None, scratch=None: ...,
    "adopt_layout": (
        lambda store, layout, *, version=None, timeout=5.0, setup=None, scratch=None: ...
    ),
    "upgrade_layout": (
        lambda store, layout, *, backup=None, dry_run=False, progress=None,
        timeout=5.0, setup=None, scratch=None: ...
    ),
    "open_store": (
        lambda path, layout, *, private=False, wal=True, foreign_keys=True,
        timeout=5.0, setup=None: ...
    ),
    "write_transaction": lambda connection, layout, *, scratch=None: ...,
    "backfill": (
        lambda connection, layout, table, apply, *,
        columns=None, where=None, parameters=(), size=1000: ...
    ),
    "assert_matches_layout": lambda store, layout, *, setup=None, scratch=None: ...,
    "Layout": lambda statements=(): ...,
    "Layout.load": lambda path: ...,
    "LayoutError": lambda message, report=None: ...,
    "Step.execute": lambda self, sql, parameters=(): ...,
    "Step.executemany": lambda self, sql, rows: ...,
    "Step.rebuild": lambda self, create_table_sql, columns=None: ...,
    "Step.batches": lambda self, table, *, columns=None, where=None, parameters=(), size=1000: ...,
    "Step.allow_loss": lambda self, *tables: ...,
    "Step.count": lambda self, name, amount=1: ...,
    "Step.note": lambda self, text: ...,
    "Step.refuse": lambda self, message: ...,
}  # fmt: skip
VALUES = {
    "Report": (
        lambda verdict, reason=None, header=None, differences=(), created=False, adopted=False,
        store="", summary="", advice="", unchecked=(): ...
    ),
    "Difference": (
        lambda kind, type, name, detail="", expected=None, actual=None, tolerated=False,
        location=None: ...
    ),
    "Header": (
        lambda name, layout_version, record_format, header_format, state, owns,
        compatible_from, details: ...
    ),
    "Receipt": (
        lambda action, store, from_version, to_version, steps=(), backup=None, dry_run=False: ...
    ),
}  # fmt: skip
STEP_FIELDS = "version source seconds rows_changed rows counts notes".split()
ANCESTORS = {
    "LayoutError": set(),
    "InvalidLayoutError": {"LayoutError"},
    "StoreUnavailableError": {"LayoutError"},
    "IncompatibleStoreError": {"LayoutError"},
    "CorruptStoreError": {"LayoutError"},
    "LayoutDriftError": {"CorruptStoreError", "LayoutError"},
    "UpgradeError": {"LayoutError"},
}
# Each key's default, and another value.
KEYS = {
    "name": ("main", "notes"),
    "version": (1, 2),
    "record_format": ("1", "json/1"),
    "engine": (None, "sqlite"),
    "owns": (None, ("notes*",)),
    "ignore": ((), ("cache_*",)),
    "tolerate": (frozenset(), frozenset({"extra-index"})),
    "compatible_from": (None, 1),
    "version_query": (None, "PRAGMA user_version"),
    "retired": ({}, {"spool": "Empty it first."}),
}
FIXTURES = {"layout_setup", "layout_snapshot", "layout_store", "layout_store_at", "project_layout"}


def parameters_of(function):
    return {p.name: p.replace(annotation=p.empty) for p in signature(function).parameters.values()}


def fields_of(name):
    return list(parameters_of(VALUES[name]))


def test_every_name_is_still_exported():
    names = {name.partition(".")[0] for name in [*SIGNATURES, *VALUES, *ANCESTORS, "Verdict"]}
    assert names <= set(layout.__all__)
    assert re.match(r"\d+\.\d+\.\d+", layout.__version__)


@pytest.mark.parametrize("name", [*SIGNATURES, *VALUES])
def test_every_call_that_worked_still_means_the_same(name):
    released = parameters_of((SIGNATURES | VALUES)[name])
    current = parameters_of(attrgetter(name)(layout))
    assert {key: current.get(key) for key in released} == released
    positional = [key for key, p in released.items() if p.kind != p.KEYWORD_ONLY]
    assert list(current)[: len(positional)] == positional
    added = (p for key, p in current.items() if key not in released)
    assert [p for p in added if p.default is p.empty and p.kind != p.VAR_KEYWORD] == []


@pytest.mark.parametrize("name", VALUES)
def test_a_value_gives_its_fields_by_name_and_cannot_be_changed(name):
    fields = fields_of(name)
    value = getattr(layout, name)(*fields)
    assert [getattr(value, field) for field in fields] == fields
    with pytest.raises(AttributeError):
        setattr(value, fields[0], None)


def test_a_verdict_equals_its_word():
    words = ["fresh", "compatible", "incompatible", "corrupt"]
    verdicts = [layout.Verdict[word.upper()] for word in words]
    assert verdicts == list(map(str, verdicts)) == words


@pytest.mark.parametrize("name", ANCESTORS)
def test_an_error_is_caught_by_the_same_handlers(name):
    error = getattr(layout, name)("message")
    assert isinstance(error, Exception)
    assert (str(error), error.report) == ("message", None)
    caught_by = {other for other in ANCESTORS if isinstance(error, getattr(layout, other))}
    assert caught_by == {name, *ANCESTORS[name]}


def test_a_layout_takes_every_key_and_keeps_its_defaults(tmp_path):
    file = write_files(tmp_path, {"notes.sql": NOTES}) / "notes.sql"
    defaults, chosen = ({key: pair[n] for key, pair in KEYS.items()} for n in (0, 1))
    keywords = {**chosen, "files": [file], "snapshots": tmp_path, "upgrades": {2: "SELECT 1"}}
    for made in Layout(NOTES), Layout.load(file):
        assert {key: getattr(made, key) for key in KEYS} == defaults
    for made in Layout(**keywords), Layout.load(tmp_path, **keywords):
        assert {key: getattr(made, key) for key in KEYS} == chosen


def test_open_store_passes_other_keywords_to_sqlite3(store):
    class Connection(sqlite3.Connection):
        pass

    with closing(layout.open_store(store, Layout(NOTES), factory=Connection)) as connection:
        assert isinstance(connection, Connection)


def test_a_step_and_its_record_keep_their_members(store):
    def fill(step):
        assert isinstance(step, layout.Step)
        assert (step.version, step.engine) == (2, "sqlite")
        assert step.execute("INSERT INTO notes (id) VALUES (1), (2), (3)").rowcount == 3
        result = step.execute("SELECT id FROM notes")
        assert (result.fetchone(), next(iter(result)), result.fetchall()) == ((1,), (2,), [(3,)])
        step.count("filled")
        step.note("done")

    ensure_layout(store, Layout(NOTES))
    (record,) = upgrade_layout(store, Layout(NOTES, version=2, upgrades={2: fill})).steps
    assert list(parameters_of(type(record)))[: len(STEP_FIELDS)] == STEP_FIELDS
    assert (record.version, record.rows_changed, record.rows) == (2, 3, {"notes": (0, 3)})
    assert (record.counts, record.notes) == ({"filled": 1}, ("done",))


def test_the_pytest_fixtures_keep_their_names(pytester):
    listing = pytester.runpytest_subprocess("--fixtures").stdout.str()
    assert set(re.findall(r"(?m)^\w+", listing)) >= FIXTURES


# The command line. A flag that ends in = takes a value.

SHARED = "-h --help --timeout= --load-extension= --setup= --scratch="
FLAGS = {
    "check": "-l= --layout= --format= --glob= --allow-fresh --integrity",
    "init": "-l= --layout= --format=",
    "diff": "-l= --layout= --format= --glob= --against=",
    "show": "-l= --layout= --format=",
    "dump": "-o= --output=",
    "adopt": "-l= --layout= --format= --glob= --version=",
    "snapshot": "-l= --layout= --format= --snapshots= --check --amend",
    "upgrade": "-l= --layout= --format= --glob= --dry-run --backup= --list",
    "plan": "-l= --layout= --snapshots= --write",
}
# Every format but the default, which is text.
FORMATS = {
    "check good.db": "json github",
    "init good.db": "json",
    "diff good.db": "json github",
    "show": "json mermaid",
    "adopt good.db": "json",
    "snapshot --check": "github",
    "upgrade good.db": "json",
}
EXIT_CODES = {
    "--version": 0,
    "-h": 0,
    "check good.db": 0,
    "check drifted.db": 1,
    "check text.db": 1,
    "check good.db --layout nowhere": 2,
    "check": 2,
    "check newer.db": 3,
    "check bare.db": 3,
    "check missing.db": 4,
    "check missing.db --allow-fresh": 0,
    "check missing.db newer.db drifted.db": 1,
    "check missing.db newer.db good.db": 3,
    "check missing.db good.db": 4,
    "init missing.db": 0,
    "init good.db": 0,
    "init drifted.db": 1,
    "init newer.db": 3,
    "diff bare.db newer.db": 0,
    "diff drifted.db": 1,
    "diff drifted.db --against good.db": 1,
    "show": 0,
    "dump good.db": 0,
    "adopt bare.db good.db": 0,
    "adopt newer.db": 3,
    "snapshot": 0,
    "snapshot --check": 1,
    "upgrade missing.db": 4,
    "upgrade --create missing.db bare.db good.db": 0,
    "upgrade --list": 0,
    "upgrade drifted.db": 1,
    "upgrade newer.db": 3,
    "plan": 2,
}


@pytest.fixture
def project(tmp_path):
    write_files(tmp_path, {"statements/notes.sql": NOTES, "text.db": "not a database " * 20})
    for name, version in ("good", 1), ("drifted", 1), ("newer", 2):
        ensure_layout(tmp_path / f"{name}.db", Layout(NOTES, version=version))
    run_sql(tmp_path / "drifted.db", "ALTER TABLE notes ADD colour TEXT")
    run_sql(tmp_path / "bare.db", NOTES)
    return tmp_path


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags_and_its_timeout(cli, command):
    text = cli(command, "--help").output
    found = set()
    for names, value in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)( \S)?", text):
        found |= {name + "=" * bool(value) for name in names.split(", ")}
    assert found >= {*FLAGS[command].split(), *SHARED.split()}
    assert re.search(r"--timeout [^[]*\[default:\s+5(\.0)?[;\]]", text)


@pytest.mark.parametrize("line", FORMATS)
def test_a_command_keeps_its_formats_and_prints_text_by_default(cli, project, line):
    usual = cli(*line.split())
    assert usual.output == cli(*line.split(), "--format", "text").output
    for style in FORMATS[line].split():
        assert cli(*line.split(), "--format", style).exit_code == usual.exit_code != 2


def test_json_keeps_its_keys(cli, project):
    def printed(line):
        return json.loads(cli(*line.split(), "--format", "json").stdout)

    report = printed("check drifted.db")
    assert report.keys() >= {*fields_of("Report")}
    assert report["header"].keys() >= {*fields_of("Header")} - {"details"}
    assert report["differences"][0].keys() >= {*fields_of("Difference")}
    assert printed("init newer.db").keys() >= {*fields_of("Report"), "error"}
    assert printed("adopt bare.db").keys() >= {*fields_of("Report")}
    assert printed("diff drifted.db").keys() >= {"store", "differences"}
    step = {"layout.toml": "version = 2", "upgrades/0002_nothing.sql": "SELECT 1"}
    write_files(project / "statements", step)
    receipt = printed("upgrade good.db")
    assert receipt.keys() >= {*fields_of("Receipt")}
    assert receipt["steps"][0].keys() >= {*STEP_FIELDS}
    assert printed("upgrade --list").keys() >= {"version", "source", "removable_after", "removable"}


def test_pyproject_names_the_default_layout(cli, project):
    (project / "statements").rename(project / "sql")
    assert cli("check", "good.db").exit_code == 2
    write_files(project, {"pyproject.toml": '[tool.layout]\nstatements = "sql"'})
    assert cli("check", "good.db").exit_code == 0


def test_snapshots_go_beside_the_statements_by_default(cli, project):
    cli("snapshot")
    assert (project / "snapshots/main/v1.sql").is_file()


def test_a_folder_means_three_endings_at_any_depth_by_default(cli, project):
    stores = {"all/a.db", "all/b.sqlite", "all/deep/c.sqlite3"}
    write_files(project, dict.fromkeys([*stores, "all/d.txt", "all/a.db-wal"], ""))
    lines = cli("check", "all", "--format", "json").stdout.splitlines()
    assert {Path(json.loads(line)["store"]).as_posix() for line in lines} == stores


@pytest.mark.parametrize("flavour", ["postgres"])
def test_layout_scratch_stands_in_for_the_flag(cli, project, empty):
    write_files(project, {"statements/layout.toml": 'engine = "postgres"'})
    nowhere = f"postgresql:///none?host={project}"
    assert cli("snapshot", env={"LAYOUT_SCRATCH": nowhere}).exit_code == 5
    assert cli("snapshot", env={"LAYOUT_SCRATCH": empty.scratch}).exit_code == 0


@pytest.mark.parametrize("line", EXIT_CODES)
def test_a_command_keeps_its_exit_code(cli, project, line):
    assert cli(*line.split()).exit_code == EXIT_CODES[line]


def test_a_locked_store_exits_5_which_is_graver_only_than_fresh(cli, project):
    with closing(sqlite3.connect(project / "good.db")) as holder:
        holder.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        for other, code in ("missing.db", 5), ("newer.db", 3):
            assert cli("check", "good.db", other, "--timeout", 0).exit_code == code


def interrupt(connection):
    raise KeyboardInterrupt


def test_ctrl_c_exits_130(cli, project):
    assert cli("check", "good.db", "--setup", f"{__name__}:interrupt").exit_code == 130


def test_a_closed_pipe_exits_141(project):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [sys.executable, "-m", "layout", "show"]
        assert subprocess.run(command, stdout=pipe, cwd=project, timeout=120).returncode == 141
