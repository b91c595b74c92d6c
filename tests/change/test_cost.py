"""The work follows the change, and not the size of the schema or of its history."""

from functools import partial

import pytest

from layout import Layout, check_layout, ensure_layout, repair_layout, upgrade_layout
from layout.engines.base import Options
from layout.engines.postgres.stored import Evidence
from layout.model.errors import StoreUnavailableError
from layout.store import scratch
from tests.servers.sites import SqliteSite
from tests.support import counting
from tests.support.stores import write_files

NEAR = """
CREATE TABLE parent (id integer PRIMARY KEY, a text{});
CREATE INDEX parent_a ON parent (a);
CREATE TABLE child (id integer PRIMARY KEY, p integer REFERENCES parent (id));
"""
FAR = """
CREATE TABLE far1 (id integer PRIMARY KEY, c integer REFERENCES child (id));
CREATE TABLE far2 (id integer PRIMARY KEY, c integer REFERENCES far1 (id));
CREATE INDEX far_index ON far2 (c);
CREATE VIEW far_view AS SELECT c FROM far2;
"""
V1, V2 = NEAR.format("") + FAR, NEAR.format(", b text") + FAR
ADD_B = "ALTER TABLE parent ADD b text"
on_postgres = pytest.mark.parametrize("site", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("site", ["sqlite"], indirect=True)


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, servers, tmp_path):
    if request.param == "sqlite":
        return SqliteSite.at(tmp_path / "app.db")
    return servers("postgres").new_site()


@pytest.fixture
def run(cli, site):
    return partial(cli, env={"LAYOUT_SCRATCH": site.scratch})


@pytest.fixture
def edit(tmp_path):
    def write(sql, version, step=None):
        files = {"a.sql": sql, "layout.toml": f"version = {version}"}
        if step is not None:
            files[f"upgrades/{version:04}_step.sql"] = step
        return write_files(tmp_path / "statements", files)

    return write


def test_a_repair_takes_apart_only_what_is_near_the_drift(site, monkeypatch):
    ensure_layout(site.url, Layout(V1))
    site.run("DROP INDEX parent_a")
    names = counting.objects_taken_apart(monkeypatch, site.engine)
    assert repair_layout(site.url, Layout(V1)).action == "repaired"
    assert set(names) == {"parent", "parent_a", "child"}
    assert check_layout(site.url, Layout(V1)).verdict == "compatible"


def test_a_draft_takes_apart_only_what_is_near_the_change(site, run, edit, monkeypatch):
    edit(V1, 1)
    run("snapshot")
    edit(V2, 2)
    names = counting.objects_taken_apart(monkeypatch, site.engine)
    assert "ALTER TABLE parent ADD COLUMN b text" in run("plan").output
    assert set(names) == {"parent", "parent_a", "child"}


def test_a_snapshot_runs_its_statements_once(site, run, edit, monkeypatch):
    edit(V1, 1)
    programs = counting.scratch_runs(monkeypatch, site.engine)
    assert (run("snapshot").exit_code, len(programs)) == (0, 1)


@on_sqlite
def test_an_upgrade_runs_each_version_once(site, run, edit, monkeypatch):
    ensure_layout(site.url, Layout.load(edit(V1, 1)))
    run("snapshot")
    layout = Layout.load(edit(V2, 2, ADD_B))
    programs = counting.scratch_runs(monkeypatch, site.engine)
    assert upgrade_layout(site.url, layout).action == "upgraded"
    assert len(programs) <= 2


def test_a_check_runs_no_step_for_each_version_before_it(run, edit, monkeypatch):
    tables = [f"CREATE TABLE t{version} (a text);" for version in range(1, 7)]
    for version, table in enumerate(tables, 1):
        edit("".join(tables[:version]), version, table if version > 1 else None)
        run("snapshot")
    versions = counting.steps_run(monkeypatch)
    assert run("snapshot", "--check").exit_code == 0
    # From the oldest version, from the one before it, and for its hazards.
    assert max(map(versions.count, versions)) == 3


@on_sqlite
def test_a_check_follows_a_store_whose_rows_are_unlike_the_next_versions(run, edit):
    table, index = "CREATE TABLE t (a text);", "CREATE UNIQUE INDEX i ON t (a);"
    edit(table, 1)
    run("snapshot")
    edit(table + "INSERT INTO t VALUES ('x'), ('x');", 2, "")
    run("snapshot")
    edit(table, 3, "")
    run("snapshot")
    edit(table + index, 4, index)
    run("snapshot")
    result = run("snapshot", "--check")
    assert result.exit_code == 1
    assert ("version 2" in result.output, "version 3" in result.output) == (True, False)


@on_postgres
def test_no_snapshot_is_left_without_its_rendering(run, edit, monkeypatch, tmp_path):
    def fail(*arguments):
        raise StoreUnavailableError("the server has gone")

    edit(V1, 1)
    monkeypatch.setattr(Evidence, "to_frozen", fail)
    assert "the server has gone" in run("snapshot").output
    assert not list(tmp_path.glob("snapshots/*/*"))


@on_postgres
def test_a_scratch_run_gives_back_the_locks_of_its_sequences(site):
    layout = Layout([f"CREATE TABLE t{n} (id serial)" for n in range(80)], engine="postgres")
    with scratch(layout, Options(scratch=site.scratch)) as db:
        db.expected.rendering(layout)
        assert db.session.value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()") < 40
        assert db.session.connection.in_transaction


@on_postgres
def test_an_outage_has_the_servers_hint(site):
    failing = "DO $$ BEGIN RAISE 'no room' USING ERRCODE = '53200', HINT = 'Raise it.'; END $$"
    with pytest.raises(StoreUnavailableError, match=r"no room\. Raise it\."):
        ensure_layout(site.url, Layout([V1, failing]))
