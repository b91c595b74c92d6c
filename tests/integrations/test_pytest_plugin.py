import pytest

from tests.support.stores import files_in, write_files

V1, V2 = "CREATE TABLE t (a)", "CREATE TABLE t (a, b)"
WITHOUT_SLOW_PLUGINS = "-p", "no:hypothesispytest", "-p", "no:anyio"
GUARD = """
import pytest

@pytest.mark.parametrize("copy", range(3))
def test_guard(project_layout, layout_snapshot, copy):
    assert project_layout == layout_snapshot

def test_another_kind_of_snapshot(snapshot):
    assert 1 == snapshot
"""


@pytest.fixture
def project(pytester):
    def edit(sql, version=1):
        files = {"statements/a.sql": sql, "statements/layout.toml": f"version = {version}"}
        write_files(pytester.path, {**files, "pytest.ini": "", "tests/test_guard.py": GUARD})

    edit(V1)
    return edit


def run(pytester, *arguments):
    """Without a path, as only then does syrupy delete what it takes for unused."""
    return pytester.runpytest_subprocess(*WITHOUT_SLOW_PLUGINS, *arguments)


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_updating_adds_versions_and_never_touches_a_frozen_one(pytester, project, workers):
    run(pytester, *workers).stdout.fnmatch_lines(["*has no snapshot*"])
    assert run(pytester, "--snapshot-update", *workers).ret == 0
    first = files_in(pytester.path / "snapshots")
    assert list(first) == ["main/v1.sql"]

    project(V2)
    result = run(pytester, "--snapshot-update", *workers)
    result.assert_outcomes(failed=3, passed=1)
    result.stdout.fnmatch_lines(["*table t, column b*", "*Raise `version` to 2*"])
    assert files_in(pytester.path / "snapshots") == first

    project(V2, version=2)
    assert [run(pytester, *flags, *workers).ret for flags in (["--snapshot-update"], [])] == [0, 0]
    both = files_in(pytester.path / "snapshots")
    assert (sorted(both), both["main/v1.sql"]) == (
        ["main/v1.sql", "main/v2.sql"],
        first["main/v1.sql"],
    )


@pytest.mark.parametrize("scratch", ["Server=h;Pwd=hunter2", "postgresql://u:hunter2@/d?host=HERE"])
def test_a_failure_does_not_show_the_scratch_password(pytester, project, monkeypatch, scratch):
    monkeypatch.setenv("LAYOUT_SCRATCH", scratch.replace("HERE", str(pytester.path)))
    result = run(pytester, "--snapshot-update")
    result.assert_outcomes(failed=3, passed=1)
    assert "hunter2" not in result.stdout.str()


def test_the_plugin_and_the_command_share_their_files(pytester, project, cli_process):
    run(pytester, "--snapshot-update")
    assert cli_process("snapshot", "--check", "-l", pytester.path / "statements").returncode == 0
    project(V1.lower())
    assert run(pytester).ret == 0


def test_the_steps_are_proved_too(pytester, project):
    run(pytester, "--snapshot-update")
    project(V2, version=2)
    write_files(pytester.path, {"statements/upgrades/2.sql": "ALTER TABLE t ADD c"})
    run(pytester, "--snapshot-update").stdout.fnmatch_lines(["*column b is missing*"])


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_syrupy_is_not_let_loose_on_the_frozen_folder(pytester, project, workers):
    run(pytester, "--snapshot-update")
    before = files_in(pytester.path / "snapshots")
    result = run(pytester, "--snapshot-update", "--snapshot-dirname", "../snapshots", *workers)
    assert result.ret != 0
    assert "would delete" in f"{result.stdout}{result.stderr}"
    assert files_in(pytester.path / "snapshots") == before


def test_the_fixtures_give_stores_of_this_version_and_older_ones(pytester, project):
    run(pytester, "--snapshot-update")
    project(V2, version=2)
    pytester.makepyfile(
        test_stores="""
        import pytest
        from layout import assert_matches_layout, check_layout

        def test_stores(project_layout, layout_store, layout_store_at):
            assert_matches_layout(layout_store, project_layout)
            assert check_layout(layout_store_at(1), project_layout).reason == "older"
            with pytest.raises(AssertionError, match="table t, column b is missing"):
                assert_matches_layout(layout_store_at(1), project_layout)
        """
    )
    run(pytester, "test_stores.py").assert_outcomes(passed=1)


def test_a_run_without_syrupy_loads_nothing_heavy_and_explains_the_fixture(pytester, project):
    write_files(pytester.path, {"syrupy.py": "raise ImportError"})
    pytester.makepyfile(
        test_plain="""
        import sys

        def test_light():
            assert "layout.integrations.pytest_plugin" in sys.modules
            assert not {"syrupy", "sqlglot", "click", "sqlite3"} & set(sys.modules)

        def test_guard(layout_snapshot):
            pass
        """
    )
    result = run(pytester, "-p", "no:syrupy", "test_plain.py")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*needs syrupy: pip install*"])
