"""The header shows a reader nothing that the server hides."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.engines.mysql.shop import open_header

STATEMENTS = [
    "CREATE TABLE t (a VARCHAR(20) DEFAULT 's3cret')",
    "CREATE FUNCTION hidden_name() RETURNS TEXT DETERMINISTIC RETURN 's3cret'",
    "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW SET NEW.a = 's3cret'",
    "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO DO 's3cret'",
    "CREATE VIEW v AS SELECT a FROM t WHERE a <> 's3cret'",
]


def header(site):
    return str(site.rows("_layout_header"))


@pytest.mark.usefixtures("trusting")
def test_the_statements_are_the_key_to_their_rendering(site, url_with):
    owner = url_with("ALL", site)  # who has no scratch area
    ensure_layout(owner, Layout(STATEMENTS))
    assert "s3cret" not in header(site)
    assert "hidden_name" not in header(site)
    site.run("DROP TRIGGER g")
    for statements in STATEMENTS, [f"-- edited\n{each}" for each in STATEMENTS]:
        (found,) = check_layout(owner, Layout(statements)).differences
        assert "s3cret" in found.expected
    assert repair_layout(owner, Layout(STATEMENTS)).action == "repaired"
    assert "s3cret" not in header(site)


def test_an_upgrade_conceals_an_open_rendering_that_older_builds_need(
    site, url_with, cli, tmp_path
):
    folder = tmp_path / "statements"
    folder.mkdir()
    (tmp_path / "snapshots").mkdir()
    (folder / "main.sql").write_text(";\n".join(STATEMENTS))
    (folder / "layout.toml").write_text(
        'name = "main"\nversion = 1\nengine = "mysql"\nsnapshots = "../snapshots"'
    )
    assert (done := cli("snapshot", "--scratch", site.scratch)).exit_code == 0, done.output
    for rendering in tmp_path.glob("snapshots/*/*.json"):
        rendering.unlink()
    ensure_layout(site.url, old := Layout.load(folder))
    open_header(site, old)
    assert "s3cret" in header(site)
    step = "CREATE TABLE u (a INT)"
    keys = {"version": 2, "compatible_from": 1, "snapshots": old.snapshots}
    upgrade_layout(site.url, Layout([*STATEMENTS, step], upgrades={2: step}, **keys))
    assert "s3cret" not in header(site)
    assert check_layout(url_with("SELECT", site), Layout(STATEMENTS)).verdict == "compatible"


def test_an_unfinished_upgrade_conceals_its_variables_and_goes_on_with_them(site):
    first, index = "CREATE TABLE t (a INT, b TEXT)", "CREATE UNIQUE INDEX k ON t (a)"
    ensure_layout(site.url, Layout(first))
    site.run("INSERT INTO t (a) VALUES (1), (1)")
    step = f"""SET @key = 's3cret'; CREATE TABLE u (a INT);
        DELETE FROM t WHERE a = 9; {index}; INSERT INTO t VALUES (2, @key)"""
    layout = Layout([first, "CREATE TABLE u (a INT)", index], version=2, upgrades={2: step})
    with pytest.raises(UpgradeError):
        upgrade_layout(site.url, layout)
    assert "@key" in header(site)
    assert "s3cret" not in header(site)
    site.run("DELETE FROM t")
    upgrade_layout(site.url, layout)
    assert site.rows("t") == [(2, "s3cret")]


@pytest.mark.parametrize(
    "sql",
    [
        "REVOKE SELECT ON t FROM someone",
        "CREATE PROCEDURE p() REVOKE SELECT ON t FROM someone; CALL p()",
    ],
)
def test_statements_that_revoke_are_refused(site, sql):
    with pytest.raises(InvalidLayoutError, match="would revoke"):
        ensure_layout(site.url, Layout(f"CREATE TABLE t (a INT); {sql}"))
    assert site.tables() == set()
