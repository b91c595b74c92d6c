"""The work follows the change, and not the size of the schema or of its history."""

import secrets
from contextlib import closing
from functools import partial

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    UpgradeError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from layout.engines.base import Options
from layout.engines.postgres.catalog import inspect
from layout.engines.postgres.ddl import dump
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


@pytest.fixture
def released(site, run, edit):
    """Version 2, beside a store of version 1. Both are frozen."""
    ensure_layout(site.url, Layout.load(edit(V1, 1)))
    run("snapshot")
    folder = edit(V2, 2, ADD_B)
    run("snapshot")
    return Layout.load(folder)


def test_an_upgrade_runs_only_the_new_statements_and_only_for_a_file(site, released, monkeypatch):
    programs = counting.scratch_runs(monkeypatch, site.engine)
    assert upgrade_layout(site.url, released, scratch=site.scratch).action == "upgraded"
    assert ["b text" in each.text() for each in programs] == ([] if site.is_server else [True])


def test_an_older_store_that_is_refused_still_lists_what_it_lacks(site):
    ensure_layout(site.url, Layout(V1))
    with pytest.raises(IncompatibleStoreError, match="column b"):
        upgrade_layout(site.url, Layout(V2, version=2))


@pytest.mark.parametrize("edit_of_snapshot", [("a text", "a integer"), ("far2 (c)", "far2 (id)")])
def test_an_untouched_store_is_still_held_to_its_snapshot(
    site, released, tmp_path, edit_of_snapshot
):
    snapshot = tmp_path / "snapshots/main/v1.sql"
    snapshot.write_text(snapshot.read_text().replace(*edit_of_snapshot))
    with pytest.raises(LayoutDriftError, match="which it claims to be"):
        upgrade_layout(site.url, released, scratch=site.scratch)


def test_what_a_build_ignored_is_drift_from_a_snapshot_that_does_not(site, released):
    site.run("DROP TABLE _layout_header", "CREATE TABLE mine (a text)")
    adopt_layout(site.url, Layout(V1, ignore=["mine"]), scratch=site.scratch)
    with pytest.raises(LayoutDriftError, match="mine"):
        upgrade_layout(site.url, released, scratch=site.scratch)


@pytest.fixture
def described(monkeypatch):
    """The names in each description that PostgreSQL gives."""
    names, read = [], inspect.fact_rows

    def counted(*arguments):
        rows = read(*arguments)
        names.append({row[1] for row in rows})
        return rows

    monkeypatch.setattr(inspect, "fact_rows", counted)
    return names


@on_postgres
def test_verification_describes_only_what_a_step_has_touched(site, released, described):
    upgrade_layout(site.url, released)
    assert described[1:] == [{"parent", "parent_a"}]


@on_postgres
def test_an_initialisation_describes_each_table_once(site, described):
    ensure_layout(site.url, Layout(V1))
    assert sum("far2" in names for names in described) == 1


@on_postgres
@pytest.mark.parametrize(
    ("old", "step"),
    [
        (
            "CREATE TABLE b (id int); CREATE VIEW v AS SELECT x FROM (a JOIN b USING (id)) j",
            "ALTER TABLE b ADD x int",
        ),
        (
            "CREATE FUNCTION f() RETURNS SETOF a LANGUAGE plpgsql AS 'BEGIN END';"
            "CREATE VIEW v AS SELECT count(*) FROM f()",
            "ALTER TABLE a DROP x",
        ),
        (
            "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 1';"
            "CREATE TABLE t (n int DEFAULT f(2))",
            "CREATE FUNCTION f(int, b int DEFAULT 1) RETURNS int LANGUAGE sql AS 'SELECT 1'",
        ),
        (
            "CREATE TABLE t (names regclass[] DEFAULT '{a}')",
            "ALTER TABLE a RENAME TO b; CREATE TABLE a (id int, x int)",
        ),
    ],
)
def test_an_untouched_object_is_described_again_if_a_step_respells_it(site, old, step):
    statements = ["CREATE TABLE a (id int, x int)", old]
    ensure_layout(site.url, Layout(statements))
    layout = Layout([*statements, step], version=2, upgrades={2: step})
    assert upgrade_layout(site.url, layout, scratch=site.scratch).action == "upgraded"
    assert diff_layout(site.url, layout) == []


@on_postgres
def test_a_step_that_fails_after_a_commit_keeps_its_message(site, edit):
    ensure_layout(site.url, Layout(V1))
    folder = edit(V1 + "CREATE SCHEMA o; CREATE TABLE o.t (a int)", 2)
    step = """transaction = "none"
def upgrade(step):
    step.execute("CREATE SCHEMA o"), step.create("o.t"), 1 / 0"""
    write_files(folder, {"upgrades/2.py": step})
    with pytest.raises(UpgradeError, match=r"(?s)ZeroDivisionError.*cannot be rolled back"):
        upgrade_layout(site.url, Layout.load(folder), scratch=site.scratch)


@on_sqlite
@pytest.mark.parametrize(
    ("parent", "key", "step"),
    [
        ("VIRTUAL TABLE p USING fts5 (k)", "p_content (id)", "-- allow_loss: p\nDELETE FROM p"),
        ("TABLE p (k PRIMARY KEY)", "p (k)", "-- allow_loss: p\nUPDATE p SET k = 2"),
    ],
)
def test_a_key_is_checked_when_its_parent_is_written(site, parent, key, step):
    statements = f"CREATE {parent}; CREATE TABLE c (k REFERENCES {key})"
    ensure_layout(site.url, Layout(statements))
    site.run("INSERT INTO p VALUES (1)", "INSERT INTO c VALUES (1)")
    with pytest.raises(UpgradeError, match="foreign key of c"):
        upgrade_layout(site.url, Layout(statements, version=2, upgrades={2: step}))


@on_postgres
@pytest.mark.parametrize(
    "hidden",
    [
        """CREATE FUNCTION f() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF to_regclass('later') NOTNULL THEN TRUNCATE far2; END IF; END $$;
        CREATE EVENT TRIGGER e ON ddl_command_end EXECUTE FUNCTION f();""",
        """CREATE FUNCTION g() RETURNS int LANGUAGE plpgsql AS 'BEGIN TRUNCATE far2; RETURN 1; END';
        CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT g()';""",
    ],
)
def test_a_loss_is_found_in_a_table_that_a_statement_does_not_name(site, hidden):
    column = "id" if "EVENT" in hidden else "f(id)"
    step = f"ALTER TABLE far2 ADD more int; CREATE INDEX later ON parent ({column})"
    ensure_layout(site.url, Layout(V1 + hidden))
    site.run("INSERT INTO parent VALUES (1)", "INSERT INTO far2 VALUES (1)")
    layout = Layout([V1 + hidden, step], version=2, upgrades={2: step})
    with pytest.raises(UpgradeError, match="far2"):
        upgrade_layout(site.url, layout, scratch=site.scratch)
    assert site.rows("far2") == [(1, None)]


@on_sqlite
def test_only_the_keys_at_a_changed_table_are_checked(site):
    ensure_layout(site.url, Layout(V1))
    steps, sent = {2: ADD_B, 3: "INSERT INTO parent (id) VALUES (1)"}, []
    with closing(site.connect()) as connection:
        connection.set_trace_callback(sent.append)
        upgrade_layout(connection, Layout(V2, version=3, upgrades=steps))
    assert {sql for sql in sent if "key_check" in sql} == {"PRAGMA main.foreign_key_check(`child`)"}


@on_sqlite
@pytest.mark.parametrize(
    ("index", "step"),
    [("", "CREATE UNIQUE INDEX u ON P (k)"), ("CREATE UNIQUE INDEX u ON p (k)", "DROP INDEX u")],
)
def test_a_key_is_checked_when_the_index_that_it_needs_comes_or_goes(site, index, step):
    statements = f"CREATE TABLE p (k); CREATE TABLE c (k REFERENCES p (k)); {index};"
    ensure_layout(site.url, Layout(statements))
    site.run("INSERT INTO c VALUES (1)")
    with pytest.raises(UpgradeError, match="foreign key of c"):
        upgrade_layout(site.url, Layout(statements + step, version=2, upgrades={2: step}))


@on_sqlite
@pytest.mark.parametrize("step", ['UPDATE "" SET v = 2', 'ALTER TABLE "" DROP v', 'DROP TABLE ""'])
def test_a_table_without_a_name_loses_nothing(site, step):
    statements = ['CREATE TABLE "" (k, v)', "CREATE TABLE t (a)"]
    ensure_layout(site.url, Layout(statements))
    site.run('INSERT INTO "" VALUES (1, 1)')
    with pytest.raises(UpgradeError, match="Give it a name first"):
        upgrade_layout(site.url, Layout([*statements, step], version=2, upgrades={2: step}))


@on_postgres
@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("CREATE INDEX CONCURRENTLY more ON parent (id, a)", None),
        ("CREATE TABLE more (a text)", None),
        ("CREATE INDEX CONCURRENTLY far_index ON parent (a)", "already exists"),
        ("CREATE INDEX CONCURRENTLY far2_pkey ON parent (a)", "already exists"),
        ("ALTER TABLE far2 ALTER c TYPE bigint", "used by a view"),
        ("ALTER TABLE parent DROP CONSTRAINT parent_pkey", "depend on it"),
        ("CREATE INDEX CONCURRENTLY more ON parent (a)", "do not lead to"),
    ],
)
def test_a_dry_run_copies_only_what_bears_on_its_steps(site, monkeypatch, step, complaint):
    ensure_layout(site.url, Layout(V1))
    goal = V1 if complaint else V1 + step
    layout = Layout(goal, version=2, upgrades={2: f"-- transaction: none\n{step}"})
    copied, write = [], dump.written

    def noting(session, objects, filled):
        copied.extend(item.name for item in objects)
        return write(session, objects, filled)

    monkeypatch.setattr(dump, "written", noting)
    dry_run = partial(upgrade_layout, site.url, layout, dry_run=True, scratch=site.scratch)
    if complaint:
        with pytest.raises(UpgradeError, match=f"(?s){complaint}.*empty copy"):
            dry_run()
    else:
        assert dry_run().unchecked == ()
        assert not [name for name in copied if name.startswith("far")]


@on_postgres
@pytest.mark.parametrize("column", ["id", "a"])
def test_a_dry_run_needs_only_one_scratch_database(site, servers, column):
    ensure_layout(site.url, Layout(V1))
    spare, role = servers("postgres").new_site(), f"only_{secrets.token_hex(4)}"
    ((database,),) = spare.run("SELECT current_database()")
    spare.run(f"CREATE ROLE {role} LOGIN", f"ALTER DATABASE {database} OWNER TO {role}")
    step = f"-- transaction: none\nCREATE INDEX CONCURRENTLY i ON parent ({column})"
    layout = Layout(V1 + "CREATE INDEX i ON parent (id)", version=2, upgrades={2: step})
    scratch = spare.url.replace("postgres@", f"{role}@")
    dry_run = partial(upgrade_layout, site.url, layout, dry_run=True, scratch=scratch, timeout=1)
    if column == "id":
        assert dry_run().unchecked == ()
    else:
        with pytest.raises(UpgradeError, match="do not lead to"):
            dry_run()


PARTITIONED = """CREATE TABLE p (z int) PARTITION BY LIST (z);
    CREATE TABLE p1 PARTITION OF p DEFAULT; CREATE INDEX ON p (z);"""
SEEN = "CREATE TABLE t (id int); CREATE VIEW v AS SELECT id FROM t;"
FUNCTION = "CREATE FUNCTION f() RETURNS {} LANGUAGE plpgsql AS $$ BEGIN {}; END $$;"


def dry_run_of(site, old, step, new, **keys):
    ensure_layout(site.url, Layout(old, **keys))
    layout = Layout(new, version=2, upgrades={2: f"-- transaction: none\n{step}"}, **keys)
    return upgrade_layout(site.url, layout, dry_run=True, scratch=site.scratch)


@on_postgres
@pytest.mark.parametrize(
    ("old", "step"),
    [
        (
            "CREATE TYPE e AS ENUM (); CREATE TABLE t (m e); CREATE VIEW v AS SELECT m FROM t;",
            "ALTER TYPE e RENAME TO f",
        ),
        (
            "CREATE TABLE r (); CREATE TABLE t (m r); CREATE VIEW v AS SELECT m FROM t;",
            "ALTER TABLE r RENAME TO s",
        ),
        ("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY);", "ALTER SEQUENCE t_id_seq CYCLE"),
        (
            'CREATE SCHEMA o; CREATE TABLE o."T t" (id int GENERATED ALWAYS AS IDENTITY);',
            'ALTER SEQUENCE o."T t_id_seq" CYCLE',
        ),
        (PARTITIONED, "REINDEX INDEX p1_z_idx"),
        (SEEN + FUNCTION.format("void", "ALTER TABLE t RENAME id TO k"), "SELECT f()"),
        (
            SEEN
            + FUNCTION.format("trigger", "EXECUTE 'DELETE FROM ' || chr(116); RETURN NULL")
            + "CREATE TABLE u (); CREATE TRIGGER g AFTER INSERT ON u EXECUTE FUNCTION f();",
            "INSERT INTO u DEFAULT VALUES",
        ),
        (SEEN, 'ALTER TABLE U&"\\0074" ADD z int'),
        (f"CREATE TABLE {'é' * 32} ();", f"ALTER TABLE {'é' * 32} ADD z int"),
    ],
)
def test_a_dry_run_copies_what_a_step_reaches_without_naming_it(site, old, step):
    assert dry_run_of(site, old, step, old + step).unchecked == ()


@on_postgres
def test_a_dry_run_finds_that_a_partitions_index_has_the_name(site):
    step = "CREATE INDEX p1_z_idx ON t (id);"
    with pytest.raises(UpgradeError, match="already exists"):
        dry_run_of(site, SEEN + PARTITIONED, step, SEEN + step + PARTITIONED)


@on_postgres
@pytest.mark.parametrize("also", [[], ["owners"], ["grants"], ["owners", "grants"]])
@pytest.mark.parametrize("right", ["GRANT SELECT ON t, u TO", "REVOKE ALL ON t, u FROM"])
def test_a_dry_run_compares_the_privileges_of_its_copy(site, also, right):
    old, step = f"{SEEN} CREATE TABLE u (); {right} PUBLIC;", "CREATE INDEX i ON t (id)"
    assert dry_run_of(site, old, step, old + step, also_compare=also).unchecked == ()


def test_a_step_takes_apart_only_the_definition_that_it_asks_for(site, monkeypatch):
    ensure_layout(site.url, Layout(V1))
    more = "CREATE TABLE more (a text); CREATE INDEX more_a ON more (a);"
    layout = Layout(V1 + more, version=2, upgrades={2: lambda step: step.create("more")})
    names = counting.objects_taken_apart(monkeypatch, site.engine)
    assert upgrade_layout(site.url, layout).action == "upgraded"
    assert set(names) == {"more", "more_a"}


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


@on_postgres
def test_a_faulty_statement_has_the_servers_hint(site):
    with pytest.raises(InvalidLayoutError, match=r'Perhaps you meant .*"parent\.id"'):
        ensure_layout(site.url, Layout([V1, "CREATE VIEW v AS SELECT ids FROM parent"]))
