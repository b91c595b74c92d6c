"""A library's tables in someone else's database: under a prefix, on whichever engine is there."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    backfill,
    check_layout,
    ensure_layout,
    require_layout,
    upgrade_layout,
)
from tests import jobq
from tests.contract.abilities import only_where
from tests.support.stores import write_files

FOLDER = Path(jobq.__file__).parent


@pytest.fixture
def url(site):
    """That of an ordinary role, which has no scratch area."""
    return site.limited(may_write=True) if site.is_server else site.url


@pytest.fixture
def first_release(tmp_path):
    later = shutil.ignore_patterns("30_*", "upgrades", "v2.*", "digested.json")
    folder = shutil.copytree(FOLDER, tmp_path / "first", ignore=later)
    return Layout.load(folder / "statements", version=1)


def test_an_ordinary_role_installs_and_upgrades_under_a_prefix(site, url, first_release):
    ensure_layout(url, first_release.with_prefix("acme_"))
    site.run("INSERT INTO acme_jobs (payload) VALUES ('old')")
    receipt = jobq.install(url, "acme_")
    assert (receipt.action, receipt.from_version, receipt.to_version) == ("upgraded", 1, 2)
    assert sorted(site.tables()) == ["_layout_header", "acme_jobs", "acme_queues"]
    assert list(site.run("SELECT name FROM acme_queues")) == [("jobq_default",)]
    with closing(site.connect()) as connection:
        queue = jobq.Queue(connection, "acme_", site.placeholder)
        queue.put("urgent", priority=1)
        assert [queue.take() for _ in range(3)] == ["urgent", "old", None]


def test_two_prefixes_share_a_database(site, url):
    for prefix in "jobq_", "acme_":
        assert jobq.install(url, prefix).action == "initialised"
    site.run("ALTER TABLE acme_jobs DROP COLUMN payload")
    assert check_layout(url, jobq.LAYOUT).verdict == "compatible"
    with pytest.raises(LayoutDriftError, match="acme_jobs"):
        ensure_layout(url, jobq.LAYOUT.with_prefix("acme_"))


@pytest.mark.parametrize("prefixes", [("acme_", "acme_jobs_"), ("acme_jobs_", "acme_")])
def test_one_prefix_may_begin_with_the_other(url, prefixes):
    for prefix in prefixes:
        assert jobq.install(url, prefix).action == "initialised"
    for prefix in prefixes:
        report = check_layout(url, jobq.LAYOUT.with_prefix(prefix))
        assert (report.verdict, report.differences) == ("compatible", ())


def test_the_owners_table_may_begin_with_the_prefix(site, url):
    site.run("CREATE TABLE acme_users (a INTEGER)", "INSERT INTO acme_users VALUES (7)")
    failing = "CREATE TABLE q_a (a INTEGER PRIMARY KEY); INSERT INTO q_a VALUES (1), (1);"
    with pytest.raises(InvalidLayoutError):
        ensure_layout(
            url, Layout(failing, prefix="q_", tolerate=["additions"]).with_prefix("acme_")
        )
    assert "acme_a" not in site.tables()
    assert jobq.install(url, "acme_").action == "initialised"
    assert check_layout(url, jobq.LAYOUT.with_prefix("acme_")).verdict == "compatible"
    assert list(site.run("SELECT a FROM acme_users")) == [(7,)]


def test_a_table_of_an_earlier_version_is_not_the_owners(site, app):
    manifest = f'engine = "{site.engine}"\nprefix = "q_"\ntolerate = ["additions"]\n'
    for version in 1, 2:
        statements = f"CREATE TABLE q_t{version} (a INTEGER);"
        write_files("statements", {"a.sql": statements})
        write_files("statements", {"layout.toml": f"{manifest}version = {version}"})
        assert app.run("snapshot").exit_code == 0
    site.run("CREATE TABLE acme_t1 (a INTEGER)")
    assert check_layout(site.url, app.layout.with_prefix("acme_")).reason == "unversioned"


def test_a_store_without_a_header_is_compared_under_its_prefix(site, url):
    jobq.install(url, "acme_")
    site.run("DROP TABLE _layout_header")
    assert require_layout(url, jobq.LAYOUT.with_prefix("acme_")).verdict == "compatible"


@only_where(is_server=True)
@pytest.mark.parametrize("length", [52, 60], ids=["a name of the server's", "one of its own"])
def test_a_prefix_that_makes_a_name_too_long_is_refused(site, url, first_release, length):
    with pytest.raises(InvalidLayoutError, match="too long"):
        ensure_layout(url, first_release.with_prefix("a" * (length + 2) + "_"))
    assert not site.tables()


def test_the_usual_open_under_a_prefix_parses_nothing(site):
    jobq.install(site.url, "acme_")
    code = (
        "import sys, layout; from tests import jobq\n"
        "layout.ensure_layout(sys.argv[1], jobq.LAYOUT.with_prefix('acme_'))\n"
        "assert 'sqlglot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, site.url], cwd=FOLDER.parents[1], check=True)


def test_what_a_python_step_passes_has_the_prefix(site):
    mark = site.placeholder
    first = "CREATE TABLE q_a (id INTEGER PRIMARY KEY, v VARCHAR(9), old INTEGER);"
    second = first.replace(", old INTEGER", "") + "CREATE TABLE q_b (v VARCHAR(9));"

    def upgrade(step):
        assert step.has("q_a.old")
        step.allow_loss("q_a.old")
        step.create("q_b")
        for rows in step.batches("q_a", columns=["v"], where="q_a.v = 'q_x'"):
            step.executemany(f"INSERT INTO q_b VALUES ({mark})", rows)
        if step.engine == "sqlite":
            step.rebuild("q_a")
        else:
            step.execute("ALTER TABLE q_a DROP COLUMN old")

    ensure_layout(site.url, Layout(first, prefix="q_").with_prefix("q_eu_"), scratch=site.scratch)
    site.run("INSERT INTO q_eu_a VALUES (1, 'q_x', 5)")
    layout = Layout(second, prefix="q_", version=2, upgrades={2: upgrade}).with_prefix("q_eu_")
    upgrade_layout(site.url, layout, scratch=site.scratch)
    assert list(site.run("SELECT v FROM q_eu_b")) == [("q_x",)]
    with closing(site.connect()) as connection:
        assert backfill(connection, layout, "q_a", lambda rows: None) == 1


def test_commands_take_the_prefix_and_print_it(site, cli):
    write_files(".", {"statements/a.sql": "CREATE TABLE q_a (a INTEGER, b INTEGER);"})
    write_files(".", {"statements/layout.toml": 'prefix = "q_"'})
    assert cli("init", site.url, "--prefix", "z_").exit_code == 0
    site.run("ALTER TABLE z_a DROP COLUMN b")
    result = cli("check", site.url, "--prefix", "z_")
    assert (result.exit_code, "--prefix z_" in result.output) == (1, True)
    assert "without the prefix" in cli("snapshot", "--prefix", "z_").output


def test_a_step_skips_version_numbers(site, app):
    def release(version, statements):
        manifest = f'engine = "{site.engine}"\nversion = {version}'
        write_files("statements", {"a.sql": statements, "layout.toml": manifest})

    release(20240101, "CREATE TABLE t (a INTEGER);")
    assert app.run("snapshot").exit_code == 0
    ensure_layout(site.url, app.layout)
    release(20250301, "CREATE TABLE t (a INTEGER, b INTEGER);")
    assert "-- from: 20240101" in app.draft()
    assert app.run("snapshot").exit_code == 0
    assert app.run("snapshot", "--check", "--strict").exit_code == 0
    assert app.run("upgrade", "--list").output.startswith("20240101 to 20250301")
    receipt = app.upgrade()
    assert (receipt.from_version, receipt.to_version) == (20240101, 20250301)
