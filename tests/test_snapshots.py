import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    diff_layout,
    ensure_layout,
    read_header,
    upgrade_layout,
)
from layout.engines.protocol import Options
from layout.snapshots import Archive
from tests.support.stores import STATEMENTS, files_in, query, write_files

V1 = "PRAGMA user_version = 1;\nCREATE TABLE t (a TEXT);\nINSERT INTO t VALUES ('seed') -- last"
V2 = V1.replace("a TEXT", "a TEXT, b INTEGER").replace("t VALUES", "t (a) VALUES")
ADD_B = "ALTER TABLE t ADD b INTEGER"


@pytest.fixture
def edit(tmp_path):
    def write(sql, manifest="", **steps):
        files = {"a.sql": sql, "layout.toml": manifest}
        files |= {f"upgrades/{name[1:]}_step.sql": step for name, step in steps.items()}
        return write_files(tmp_path / "statements", files)

    return write


@pytest.fixture
def frozen(cli, edit):
    edit(V1)
    assert cli("snapshot").exit_code == 0


def test_this_repository_guards_its_own_statements(layout_snapshot):
    assert Layout.load(STATEMENTS) == layout_snapshot


def test_a_snapshot_has_these_bytes_however_the_files_were_saved(cli, edit, tmp_path):
    edit(
        V1.replace("\n", "\r\n").encode("utf-16"), 'name = "é/x"\nowns = ["t*", "a*"]\nversion = 4'
    )
    assert cli("snapshot", "--snapshots", "kept").exit_code == 0
    assert files_in(tmp_path / "kept") == {
        "é%2Fx/v4.sql": """\
-- layout snapshot, format 1
-- name = "é/x"
-- version = 4
-- record_format = "1"
-- owns = ["a*", "t*"]
-- engine = "sqlite"

PRAGMA user_version = 1;

CREATE TABLE t (a TEXT);

INSERT INTO t VALUES ('seed') -- last
;
""".encode()
    }


def test_a_snapshot_loads_as_the_layout_that_it_froze(cli, edit, store):
    statements = edit(V1, 'name = "notes"\nversion = 3\nrecord_format = "json/1"')
    cli("snapshot")
    ensure_layout(store, Layout.load("snapshots/notes/v3.sql"))
    assert read_header(store, Layout.load(statements))[:3] == ("notes", 3, "json/1")
    assert query(store, "SELECT * FROM t") == [("seed",)]


def test_check_writes_nothing_and_fails_without_a_snapshot(cli, edit, tmp_path, snapshot):
    edit(V1)
    result = cli("snapshot", "--check")
    assert (result.exit_code, result.output) == (1, snapshot)
    assert not (tmp_path / "snapshots").exists()


def test_reformatting_changes_nothing(cli, edit, frozen, tmp_path):
    before = files_in(tmp_path / "snapshots")
    edit('create table "T" ( [a] text null )')
    assert [cli("snapshot", *flags).exit_code for flags in (["--check"], [])] == [0, 0]
    assert files_in(tmp_path / "snapshots") == before


@pytest.mark.parametrize(
    ("sql", "manifest"),
    [
        (V2, ""),
        (V2, 'tolerate = ["extra-column"]'),
        (V1, 'record_format = "2"'),
        (V1, 'owns = ["t"]'),
    ],
    ids=["objects", "tolerated", "record format", "owns"],
)
def test_a_change_needs_a_new_version_or_amending(
    cli, edit, frozen, tmp_path, sql, manifest, snapshot
):
    before = files_in(tmp_path / "snapshots")
    edit(sql, manifest)
    checked, repeated = cli("snapshot", "--check"), cli("snapshot")
    assert (checked.exit_code, repeated.exit_code, checked.output) == (1, 1, snapshot)
    assert files_in(tmp_path / "snapshots") == before
    assert [cli("snapshot", flag).exit_code for flag in ("--amend", "--check")] == [0, 0]


@pytest.mark.parametrize("flags", [[], ["--check"], ["--amend"]])
def test_the_version_cannot_go_down(cli, edit, frozen, flags):
    edit(V2, "version = 2")
    cli("snapshot")
    edit(V1)
    result = cli("snapshot", *flags)
    assert (result.exit_code, "the version went down" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("sql", "manifest", "holds"),
    [
        (V2, "", True),
        (f"{V1}\n; CREATE TABLE u (a UNIQUE); CREATE INDEX i ON t (a)", "", True),
        (f"{V1}\n; CREATE UNIQUE INDEX i ON t (a)", "", False),
        (V2.replace("INTEGER", "INTEGER CHECK (b > 0)"), "", False),
        (V2, 'record_format = "2"', False),
    ],
)
def test_compatible_from_is_proved(cli, edit, frozen, sql, manifest, holds):
    edit(sql, f"version = 2\ncompatible_from = 1\n{manifest}")
    cli("snapshot")
    result = cli("snapshot", "--check")
    assert (result.exit_code, "`compatible_from` is 1" in result.output) == (
        int(not holds),
        not holds,
    )


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ({"v2": ADD_B, "v3": ""}, None),
        ({"v3": ""}, None),
        ({"v2": "", "v3": ""}, "column b is missing"),
        ({"v2": f"{ADD_B}; DELETE FROM t", "v3": ""}, "had 1 row"),
        ({"v2": ADD_B}, "gap"),
    ],
)
def test_the_steps_must_bring_each_frozen_version_to_the_layout(
    cli, edit, frozen, steps, complaint
):
    for version in 2, 3:
        edit(V2, f'version = {version}\ntolerate = ["type-name"]')
        cli("snapshot")
    edit(V2, "version = 3", **steps)
    result = cli("snapshot", "--check")
    assert result.exit_code == (1 if complaint else 0)
    assert (complaint or "matches") in result.output


def test_ignore_hides_no_change_either(cli, edit):
    edit(V1, 'ignore = ["cache_*"]')
    cli("snapshot")
    for sql, manifest in (V1, ""), (V2, 'ignore = ["cache_*", "t"]'):
        edit(sql, manifest)
        assert cli("snapshot", "--check").exit_code == 1


def test_a_layout_that_cannot_initialise_a_store_does_not_pass(cli, edit):
    edit(V1, 'version = 2\nversion_query = "PRAGMA user_version"')
    result = cli("snapshot")
    assert (result.exit_code, "version_query says version 1" in result.stderr) == (2, True)


def test_a_broken_snapshot_fails_the_check_and_can_be_amended(cli, edit, frozen, tmp_path):
    write_files(tmp_path, {"snapshots/main/v1.sql": "<<<<<<< HEAD"})
    edit(V1, "version = 2")
    assert "v1.sql:1" in cli("snapshot").stderr
    edit(V1)
    assert [cli("snapshot", flag).exit_code for flag in ("--amend", "--check")] == [0, 0]


def test_an_annotation_points_at_the_edited_statement(cli, edit, frozen):
    edit(V2)
    output = cli("snapshot", "--check", "--format", "github").output
    assert output.startswith("::error file=statements/a.sql,line=2,")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("format 1", "format 2", "newer release"), ("version = 1", "version = 5", "first lines say")],
)
def test_a_snapshot_that_cannot_be_trusted_is_named(cli, frozen, tmp_path, old, new, complaint):
    file = tmp_path / "snapshots/main/v1.sql"
    file.write_text(file.read_text().replace(old, new, 1))
    result = cli("snapshot", "--check")
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_a_layout_that_no_file_can_hold_is_not_frozen(tmp_path):
    archive = Archive(Layout("CREATE TABLE t (a DEFAULT '\r')"), tmp_path, Options())
    with pytest.raises(InvalidLayoutError, match="carriage return"):
        archive.freeze()
    assert files_in(tmp_path) == {}


def test_every_frozen_version_of_the_example_reaches_it(layout_store_at, project_layout):
    store = layout_store_at(1)
    assert upgrade_layout(store, project_layout).from_version == 1
    assert diff_layout(store, project_layout) == []
