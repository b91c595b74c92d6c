"""A changed layout cannot ship under a version that is frozen."""

from functools import partial

import pytest

from layout import Layout, ensure_layout, read_header
from tests.contract.notes import ADD_PAGES, scratch_arguments, script
from tests.support.stores import files_in, write_files

V1 = "-- first\nCREATE TABLE t (a VARCHAR(9));\nINSERT INTO t VALUES ('seed') -- last"
V2 = V1.replace("(9)", "(9), b INTEGER").replace("t VALUES", "t (a) VALUES")
ADD_B = "ALTER TABLE t ADD b INTEGER"


@pytest.fixture
def run(cli, site):
    """The command line, with a scratch area on the site's server."""
    return partial(cli, env={"LAYOUT_SCRATCH": site.scratch})


@pytest.fixture
def edit(tmp_path):
    def write(sql, manifest="", **steps):
        files = {"a.sql": sql, "layout.toml": manifest}
        files |= {f"upgrades/{name[1:]}_step.sql": step for name, step in steps.items()}
        return write_files(tmp_path / "statements", files)

    return write


@pytest.fixture
def frozen(run, edit):
    edit(V1)
    assert run("snapshot").exit_code == 0


def test_a_snapshot_loads_as_the_layout_that_it_froze(run, edit, site):
    statements = edit(V1, 'name = "notes"\nversion = 3\nrecord_format = "json/1"')
    run("snapshot")
    snapshot = Layout.load("snapshots/notes/v3.sql")
    assert (snapshot.engine, ensure_layout(site.url, snapshot).created) == (site.engine, True)
    assert read_header(site.url, Layout.load(statements))[:3] == ("notes", 3, "json/1")
    assert site.rows("t") == [("seed",)]


def test_check_writes_nothing_and_fails_without_a_snapshot(run, edit, tmp_path):
    edit(V1)
    result = run("snapshot", "--check")
    assert (result.exit_code, "has no snapshot" in result.output) == (1, True)
    assert not (tmp_path / "snapshots").exists()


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
def test_a_change_needs_a_new_version_or_amending(run, edit, frozen, tmp_path, sql, manifest):
    before = files_in(tmp_path / "snapshots")
    edit(sql, manifest)
    checked, repeated = run("snapshot", "--check"), run("snapshot")
    assert (checked.exit_code, repeated.exit_code) == (1, 1)
    assert "has changed since it was frozen" in checked.output
    assert files_in(tmp_path / "snapshots") == before
    assert [run("snapshot", flag).exit_code for flag in ("--amend", "--check")] == [0, 0]


def test_reformatting_changes_nothing(run, edit, frozen, tmp_path):
    before = files_in(tmp_path / "snapshots")
    edit("-- the same\ncreate  table t ( a varchar(9) null ); insert into t values('seed')")
    assert [run("snapshot", *flags).exit_code for flags in (["--check"], [])] == [0, 0]
    assert files_in(tmp_path / "snapshots")["main/v1.sql"] == before["main/v1.sql"]


@pytest.mark.parametrize("flags", [[], ["--check"], ["--amend"]])
def test_the_version_cannot_go_down(run, edit, frozen, flags):
    edit(V2, "version = 2")
    run("snapshot")
    edit(V1)
    result = run("snapshot", *flags)
    assert (result.exit_code, "the version went down" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("sql", "manifest", "holds"),
    [
        (V2, "", True),
        (f"{V1}\n; CREATE TABLE u (a INTEGER UNIQUE); CREATE INDEX i ON t (a)", "", True),
        (f"{V1}\n; CREATE UNIQUE INDEX i ON t (a)", "", False),
        (V2.replace("INTEGER", "INTEGER CHECK (b > 0)"), "", False),
        (V2, 'record_format = "2"', False),
    ],
)
def test_compatible_from_is_proved(run, edit, frozen, sql, manifest, holds):
    edit(sql, f"version = 2\ncompatible_from = 1\n{manifest}")
    run("snapshot")
    result = run("snapshot", "--check")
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
    run, edit, frozen, steps, complaint
):
    for version in 2, 3:
        edit(V2, f'version = {version}\ntolerate = ["type-name"]')
        run("snapshot")
    edit(V2, "version = 3", **steps)
    result = run("snapshot", "--check")
    assert result.exit_code == (1 if complaint else 0)
    assert (complaint or "matches") in result.output


def test_ignore_hides_no_change_either(run, edit):
    edit(V1, 'ignore = ["cache_*"]')
    run("snapshot")
    for sql, manifest in (V1, ""), (V2, 'ignore = ["cache_*", "t"]'):
        edit(sql, manifest)
        assert run("snapshot", "--check").exit_code == 1


def test_an_annotation_points_at_the_edited_statement(run, edit, frozen):
    edit(V2)
    output = run("snapshot", "--check", "--format", "github").output
    assert output.startswith("::error file=statements/a.sql,line=2,")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("format 1", "format 2", "newer release"), ("version = 1", "version = 5", "first lines say")],
)
def test_a_snapshot_that_cannot_be_trusted_is_named(run, frozen, tmp_path, old, new, complaint):
    file = tmp_path / "snapshots/main/v1.sql"
    file.write_text(file.read_text().replace(old, new, 1))
    result = run("snapshot", "--check")
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_snapshots_guard_the_version_and_prove_the_steps(site, cli, tmp_path):
    def snapshot(*flags):
        return cli("snapshot", *flags, *scratch_arguments(site)).exit_code

    write_files(tmp_path, {"statements/notes.sql": script()})
    assert [snapshot("--check"), snapshot(), snapshot("--check")] == [1, 0, 0]
    write_files(tmp_path, {"statements/notes.sql": script(ADD_PAGES)})
    assert [snapshot("--check"), snapshot()] == [1, 1]
    step = "statements/upgrades/0002_pages.sql"
    write_files(tmp_path, {"statements/layout.toml": "version = 2", step: "-- nothing yet"})
    assert [snapshot(), snapshot("--check")] == [0, 1]
    write_files(tmp_path, {step: ADD_PAGES})
    assert snapshot("--check") == 0
    if site.engine == "postgres":  # on a throwaway server
        assert cli("snapshot", "--check").exit_code == 0
    assert cli("init", site.url, "--layout", "snapshots/main/v1.sql").exit_code == 0
    assert cli("upgrade", site.url, *scratch_arguments(site)).exit_code == 0
    assert cli("check", site.url).exit_code == 0


def test_a_layout_that_cannot_initialise_a_store_does_not_pass(run, edit):
    edit(V1, 'version = 2\nversion_query = "SELECT count(*) FROM t"')
    result = run("snapshot")
    assert (result.exit_code, "version_query says version 1" in result.stderr) == (2, True)


def test_a_broken_snapshot_fails_the_check_and_can_be_amended(run, edit, frozen, tmp_path):
    write_files(tmp_path, {"snapshots/main/v1.sql": "<<<<<<< HEAD"})
    edit(V1, "version = 2")
    assert "v1.sql:1" in run("snapshot").stderr
    edit(V1)
    assert [run("snapshot", flag).exit_code for flag in ("--amend", "--check")] == [0, 0]


SEEDED = """CREATE TABLE t (a VARCHAR(9), b INTEGER, made VARCHAR(40));
INSERT INTO t VALUES ('x', 1, CURRENT_TIMESTAMP), ('y', 2, {random});"""


def test_other_seed_rows_are_a_change_but_another_spelling_of_them_is_not(run, edit, site):
    seeded = SEEDED.format(random="rand()" if site.engine == "mysql" else "random()")
    edit(seeded)
    assert run("snapshot").exit_code == 0
    edit(seeded.replace("), ('y'", "); insert into t (a, b, made) values ('y'"))
    assert run("snapshot", "--check").exit_code == 0
    for changed in f"{seeded} INSERT INTO t (a) VALUES ('z')", seeded.replace("'x'", "'X'"):
        edit(changed)
        result = run("snapshot", "--check")
        assert (result.exit_code, "other seed rows in t" in result.output) == (1, True)


@pytest.mark.parametrize("flavour", ["sqlite"])
def test_a_version_with_no_step_to_it_says_which_stores_will_be_refused(run, edit, frozen):
    edit(V2, "version = 2")
    for arguments, code in ([], 0), (["--check"], 0), (["--check", "--strict"], 1):
        result = run("snapshot", *arguments)
        assert (result.exit_code, "refuse stores of version 1," in result.output) == (code, True)
    edit(V2, "version = 2", _0002=ADD_B)
    result = run("snapshot", "--check", "--strict")
    assert (result.exit_code, "refuse" in result.output) == (0, False)
