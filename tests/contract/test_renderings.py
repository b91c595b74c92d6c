"""What `layout snapshot` keeps beside a snapshot stands in for a scratch area."""

import shutil
from functools import partial
from pathlib import Path

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    require_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.support.inside import forbid_reading_statements
from tests.support.stores import files_in, write_files

pytestmark = only_where(is_server=True)

V1 = "CREATE TABLE t (a INTEGER PRIMARY KEY, b VARCHAR(9));"
STEP = "ALTER TABLE t ADD c INTEGER"
SECOND = {"a.sql": V1 + STEP, "layout.toml": "version = 2", "upgrades/0002_c.sql": STEP}
FILE = Path("snapshots/main/v1.rendering.json")
DIGESTED = FILE.with_name("digested.json")


@pytest.fixture
def snapshot(cli, site, tmp_path):
    """Version 1 is frozen, and the site has its table but no header."""
    write_files(tmp_path / "statements", {"a.sql": V1})
    run = partial(cli, "snapshot", "--scratch", site.scratch)
    assert run().exit_code == 0
    site.run(V1)
    return run


def test_a_reader_compares_a_store_without_a_header(site, snapshot):
    reader = site.limited(may_write=False)
    with pytest.raises(InvalidLayoutError, match="--scratch"):
        diff_layout(reader, Layout(V1))
    assert require_layout(reader, Layout.load("statements")).verdict == "compatible"
    site.run(STEP)
    with pytest.raises(LayoutDriftError, match="column c"):
        require_layout(reader, Layout.load("statements"))


def test_a_role_with_only_the_stores_rights_adopts_and_upgrades(site, snapshot, tmp_path):
    owner = site.limited(may_write=True)
    write_files(tmp_path / "statements", SECOND)
    assert snapshot().exit_code == 0
    assert adopt_layout(owner, Layout.load("statements"), version=1).adopted
    assert upgrade_layout(owner, Layout.load("statements")).to_version == 2


def test_edited_statements_are_not_taken_for_the_frozen_ones(site, snapshot, tmp_path):
    write_files(tmp_path / "statements", {"a.sql": V1 + STEP})
    with pytest.raises(InvalidLayoutError, match="stale, and cannot be used: it is of other"):
        diff_layout(site.limited(may_write=False), Layout.load("statements"))
    assert len(diff_layout(site.url, Layout.load("statements"), scratch=site.scratch)) == 1


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text.replace("(9)", "(8)"), "edited"),
        (lambda text: text[:99], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2', 1), "newer release"),
    ],
)
def test_a_bad_file_is_noticed_and_written_again(site, snapshot, edit, complaint):
    sound = FILE.read_text()
    FILE.write_text(edit(sound))
    with pytest.raises(InvalidLayoutError, match=complaint):
        diff_layout(site.limited(may_write=False), Layout.load("statements"))
    result = snapshot("--check")
    assert (result.exit_code, complaint in result.output) == (1, True)
    assert (snapshot().exit_code, FILE.read_text()) == (0, sound)


def test_a_snapshot_without_one_still_passes_and_is_given_one(site, snapshot, tmp_path):
    write_files(tmp_path / "statements", SECOND)
    snapshot()
    before = files_in(tmp_path / "snapshots")
    FILE.unlink()
    result = snapshot("--check")
    assert (result.exit_code, f"warning: {FILE} is missing" in result.stderr) == (0, True)
    assert f"wrote {FILE}" in snapshot().output
    assert files_in(tmp_path / "snapshots") == before


def test_respelled_statements_are_served_once_they_are_frozen_again(site, snapshot, tmp_path):
    write_files(tmp_path / "statements", {"a.sql": V1.replace("INTEGER", "INT")})
    result = snapshot("--check")
    assert (result.exit_code, "is stale" in result.stderr) == (0, True)
    snapshot()
    assert diff_layout(site.limited(may_write=False), Layout.load("statements")) == []


def test_another_versions_file_is_stale(site, snapshot, tmp_path):
    write_files(tmp_path / "statements", SECOND)
    snapshot()
    shutil.copy(FILE, FILE.with_name("v2.rendering.json"))
    assert snapshot("--check").exit_code == 1


def test_two_stores_are_compared_without_scratch(site, new_site, cli):
    other = new_site()
    site.run(V1), other.run(V1)
    compare = partial(cli, "diff", site.limited(may_write=False), "--against", other.url)
    assert compare().exit_code == 0
    other.run(STEP)
    result = compare()
    assert (result.exit_code, "table t, column c is missing" in result.output) == (1, True)


FIXTURES = """
from layout import check_layout, upgrade_layout

def test_now(layout_store, project_layout):
    assert check_layout(layout_store, project_layout).verdict == "compatible"
    open("url", "w").write(layout_store)

def test_earlier(layout_store_at, project_layout):
    assert upgrade_layout(layout_store_at(1), project_layout).from_version == 1
"""


def test_the_pytest_fixtures_make_databases_and_drop_them(
    site, snapshot, tmp_path, pytester, monkeypatch
):
    write_files(tmp_path / "statements", SECOND)
    monkeypatch.chdir(tmp_path)
    snapshot()
    write_files(tmp_path, {"pytest.ini": "", "test_store.py": FIXTURES})
    monkeypatch.setenv("LAYOUT_SCRATCH", site.scratch)
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
    with pytest.raises(StoreUnavailableError, match=r"unavailable.*_layout_scratch_"):
        diff_layout(Path("url").read_text(), Layout(V1))


def test_a_store_that_was_accepted_is_compared_again_once_it_changes(site, snapshot):
    layout = Layout.load("statements")
    assert require_layout(site.url, layout) == require_layout(site.url, layout)
    site.run(STEP)
    for _ in range(2):
        with pytest.raises(LayoutDriftError, match="column c"):
            require_layout(site.url, layout)


def test_a_store_without_a_header_is_accepted_without_reading_the_statements(
    site, snapshot, monkeypatch
):
    forbid_reading_statements(monkeypatch)
    assert require_layout(site.url, Layout.load("statements")).verdict == "compatible"


def test_an_edited_comment_costs_a_reading_only_until_the_next_snapshot(
    site, snapshot, tmp_path, monkeypatch
):
    write_files(tmp_path / "statements", {"a.sql": f"-- A comment.\n{V1}"})
    assert diff_layout(site.limited(may_write=False), Layout.load("statements")) == []
    assert snapshot("--check").exit_code == 0
    assert snapshot().output.endswith(f"\nwrote {DIGESTED}\n")
    assert "wrote" not in snapshot().output
    forbid_reading_statements(monkeypatch)
    assert diff_layout(site.url, Layout.load("statements")) == []


def test_an_edited_digest_does_not_pass_other_statements_off_as_frozen(site, snapshot, tmp_path):
    frozen = Layout.load("statements")
    edited = Layout.load(write_files(tmp_path / "statements", {"a.sql": V1 + STEP}))
    DIGESTED.write_text(DIGESTED.read_text().replace(frozen.digest, edited.digest))
    assert edited.digest in DIGESTED.read_text()
    assert len(diff_layout(site.url, edited, scratch=site.scratch)) == 1


def test_drift_is_located_without_reading_the_statements_again(site, tmp_path, monkeypatch):
    scripts = {"a.sql": V1, "b.sql": "-- A comment.\n\nCREATE INDEX by_b ON t (b);"}
    ensure_layout(site.url, Layout.load(write_files(tmp_path / "built", scripts)))
    site.run(STEP, "DROP INDEX by_b" + " ON t" * (site.engine == "mysql"))
    moved = Layout.load(write_files(tmp_path / "moved", scripts))
    forbid_reading_statements(monkeypatch)
    found = {each.name: each.location for each in check_layout(site.url, moved).differences}
    assert found == {"t": f"{tmp_path}/moved/a.sql:1", "by_b": f"{tmp_path}/moved/b.sql:3"}
