"""The usual open does little, and still sees every change."""

import json
import subprocess
import sys

import pytest

from layout import Layout, adopt_layout, check_layout, ensure_layout, upgrade_layout
from tests.support.stores import run_sql, write_files

SQL = (
    "CREATE TABLE t (\n  a TEXT UNIQUE, -- one\n  b INTEGER DEFAULT 0\n);\nCREATE INDEX i ON t (b);"
)
HEAVY = {"sqlglot", "click", "pytest", "psycopg", "pymysql", "apsw", "sqlalchemy", "dataclasses"}
SCRATCH_RUN = "layout.engines.sqlite.scratch.area"


def modules_loaded_by(verb, store, statements):
    program = f"""
import json, sys, layout
layout.{verb}(sys.argv[1], layout.Layout.load(sys.argv[2]))
print(json.dumps(list(sys.modules)))"""
    command = [sys.executable, "-c", program, store, statements]
    return set(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def initialised(store, statements):
    ensure_layout(store, Layout.load(statements))


def adopted(store, statements):
    run_sql(store, SQL.lower())
    adopt_layout(store, Layout.load(statements))


def upgraded(store, statements):
    ensure_layout(store, Layout("CREATE TABLE t (a TEXT UNIQUE)"))
    step = "ALTER TABLE t ADD b INTEGER DEFAULT (0); CREATE INDEX i ON t (b)"
    write_files(statements, {"layout.toml": "version = 2", "upgrades/2.sql": step})
    upgrade_layout(store, Layout.load(statements))


def maintained(store, statements):
    initialised(store, statements)
    run_sql(store, "ANALYZE; VACUUM")


def shared(store, statements):
    write_files(statements, {"layout.toml": 'owns = ["t"]'})
    initialised(store, statements)
    ensure_layout(store, Layout("CREATE TABLE u (a)", name="other", owns=["u"]))


@pytest.mark.parametrize("history", [initialised, adopted, upgraded, maintained, shared])
@pytest.mark.parametrize("verb", ["ensure_layout", "upgrade_layout"])
def test_the_usual_open_neither_parses_nor_runs_the_statements(store, tmp_path, history, verb):
    statements = write_files(tmp_path / "statements", {"a.sql": SQL})
    history(store, statements)
    assert not modules_loaded_by(verb, store, statements) & {*HEAVY, SCRATCH_RUN}


def test_an_untouched_store_needs_nothing_that_compares(store, tmp_path):
    initialised(store, statements := write_files(tmp_path / "statements", {"a.sql": SQL}))
    assert "layout.store.expected" not in modules_loaded_by("ensure_layout", store, statements)


def test_the_check_command_loads_nothing_that_compares_or_changes(store, tmp_path):
    initialised(store, statements := write_files(tmp_path / "statements", {"a.sql": SQL}))
    arguments = ["-X", "importtime", "-m", "layout", "check", store, "-l", statements]
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in run.stderr.splitlines()}
    assert "layout.gate.verbs" in loaded
    assert not loaded & {"sqlglot", "layout.change", "layout.model.compare"}


def test_a_comment_that_is_no_marker_has_no_file_read_for_its_quotes(tmp_path, monkeypatch):
    monkeypatch.delattr("layout.source.sections._masked")
    statements = write_files(tmp_path / "statements", {"a.sql": f"-- down the graph\n{SQL}"})
    assert Layout.load(statements).scripts[0].text.endswith(SQL)


def test_the_usual_open_compiles_no_annotation(store, tmp_path):
    initialised(store, write_files(tmp_path / "statements", {"a.sql": SQL}))
    program = (
        "import sys, typing, layout; typing.ForwardRef.__init__ = None; "
        "print(layout.ensure_layout(sys.argv[1], layout.Layout.load(sys.argv[2])).verdict)"
    )
    command = [sys.executable, "-c", program, store, tmp_path / "statements"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "compatible\n"


def test_an_edited_comment_needs_no_parse(store, tmp_path):
    ensure_layout(store, Layout(SQL))
    statements = write_files(tmp_path / "statements", {"a.sql": SQL.replace("one", "the text")})
    loaded = modules_loaded_by("ensure_layout", store, statements)
    assert SCRATCH_RUN in loaded
    assert not loaded & HEAVY


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE sqlite_master SET sql = replace(sql, 'DEFAULT 0', 'DEFAULT 1')",
        "UPDATE sqlite_master SET sql = replace(sql, 'one' || char(10), 'one ') "
        "|| char(10) || 'c)' WHERE name = 't'",
        "DELETE FROM sqlite_master WHERE name = 'i'",
        "DELETE FROM sqlite_master WHERE name = 'sqlite_autoindex_t_1'",
        "INSERT INTO sqlite_master VALUES ('trigger', 'sqlite_g', 't', 0, "
        "'CREATE TRIGGER sqlite_g INSERT ON t BEGIN SELECT 1; END')",
    ],
)
def test_an_edit_through_writable_schema_is_seen(store, edit):
    layout = Layout(SQL)
    ensure_layout(store, layout)
    assert check_layout(store, layout).verdict == "compatible"
    run_sql(store, f"PRAGMA writable_schema = ON; {edit}")
    assert check_layout(store, layout).verdict == "corrupt"


def test_stores_with_the_same_text_are_compared_once(tmp_path):
    stores = [run_sql(tmp_path / f"{n}.db", SQL.replace("0", "1")) for n in range(2)]
    layout = Layout(SQL)
    first, second = (check_layout(store, layout).differences for store in stores)
    assert first
    assert first is second
