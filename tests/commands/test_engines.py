"""One folder for every engine, and layouts that are bound to a schema or rich in names."""

import json
from pathlib import Path

import pytest

from layout import InvalidLayoutError, Layout, check_layout, ensure_layout, require_layout
from tests.support.stores import write_files

ENGINES = 'engines = ["sqlite", "postgres", "mysql"]\n'
TABLE = "CREATE TABLE t (a INTEGER);"
RICH = {
    "postgres": """
        CREATE TYPE q_mood AS ENUM ('q_sad');
        CREATE SEQUENCE q_numbers;
        CREATE TABLE "q_Jobs" (
            id serial PRIMARY KEY, n bigint DEFAULT nextval('q_numbers'), q_m q_mood UNIQUE,
            kind text DEFAULT 'q_plain' CHECK (kind <> 'q_bad'));
        CREATE INDEX ON "q_Jobs" (lower(kind));
        CREATE INDEX ix_q_kind ON "q_Jobs" (kind);
        CREATE VIEW q_all AS SELECT *, 'q_all' AS origin FROM "q_Jobs";
        CREATE FUNCTION q_count() RETURNS bigint LANGUAGE sql
            AS 'SELECT count(*) FROM q_all WHERE kind = ''q_plain''';
        CREATE FUNCTION q_tell() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN -- it's for q_all
            EXECUTE format('SELECT 1 FROM %I', 'q_all'); RETURN NEW;
        END $$;
        CREATE TRIGGER q_told AFTER INSERT ON "q_Jobs" FOR EACH ROW EXECUTE FUNCTION q_tell();
        INSERT INTO "q_Jobs" (q_m) VALUES ('q_sad');""",
    "mysql": """
        CREATE TABLE q_kinds (kind VARCHAR(9) PRIMARY KEY COMMENT 'it\\'s q_kinds');
        CREATE TABLE `q_Jobs` (
            id INT PRIMARY KEY, kind VARCHAR(9) DEFAULT "q_plain", CHECK (id > 0),
            FOREIGN KEY (kind) REFERENCES q_kinds (kind));
        CREATE VIEW q_all AS SELECT id, kind, 'q_all' AS origin FROM q_Jobs;
        DELIMITER $$
        CREATE TRIGGER q_told BEFORE INSERT ON q_Jobs FOR EACH ROW BEGIN
            INSERT IGNORE INTO q_kinds VALUES ('q_plain');
        END$$
        DELIMITER ;
        INSERT INTO q_Jobs (id) VALUES (1);""",
}


@pytest.fixture
def sites(servers):
    return {flavour: servers(flavour).new_site() for flavour in ("postgres", "mysql")}


@pytest.fixture
def run(cli, sites):
    flags = [word for site in sites.values() for word in ("--scratch", site.scratch)]
    return lambda *arguments: cli(*arguments, *flags)


def test_one_edit_and_two_commands_change_every_engine(run):
    write_files("statements", {"a.sql": TABLE, "layout.toml": ENGINES})
    assert run("snapshot").exit_code == 0
    edited = "CREATE TABLE t (a INTEGER, b INTEGER);"
    write_files("statements", {"a.sql": edited, "layout.toml": f"{ENGINES}version = 2"})
    assert run("plan", "--write").exit_code == 0
    assert run("snapshot").exit_code == 0
    assert run("snapshot", "--check").exit_code == 0
    (step,) = Path("statements/upgrades").glob("*.mysql.sql")
    step.unlink()
    write_files("statements", {"b.mysql.sql": "CREATE TABLE u (a INTEGER);"})
    result = run("snapshot", "--check")
    assert result.exit_code == 1
    assert "table u is missing on sqlite and postgres" in result.output
    assert "mysql is left behind" in result.output


def test_a_folder_that_is_frozen_on_two_servers_keeps_both_renderings(cli, sites):
    write_files("statements", {"a.sql": TABLE})
    for site in *sites.values(), sites["postgres"]:
        assert cli("snapshot", "--scratch", site.scratch).exit_code == 0
    assert len(json.loads(Path("snapshots/main/digested.json").read_text())["digested"]) == 2
    for site in sites.values():
        site.run(TABLE)
        reader = site.limited(may_write=False)
        assert require_layout(reader, Layout.load("statements")).verdict == "compatible"


def test_a_flavour_that_an_earlier_version_served_is_not_left_behind(cli, servers):
    mysql, mariadb = (("--scratch", servers(f).new_site().scratch) for f in ("mysql", "mariadb"))
    write_files("statements", {"a.sql": TABLE})
    for scratch in mysql, mariadb:
        assert cli("snapshot", *scratch).exit_code == 0
    write_files("statements", {"layout.toml": "version = 2"})
    for flags, code in ((), 0), (("--check",), 1):
        result = cli("snapshot", *flags, *mariadb)
        assert (result.exit_code, "MySQL is left behind" in result.output) == (code, True)
    assert "left behind" not in cli("snapshot", *mysql).output
    assert cli("snapshot", "--check", *mariadb).exit_code == 0


@pytest.mark.parametrize("engine", RICH)
def test_a_frozen_rendering_serves_another_prefix(cli, servers, engine):
    site = servers(engine).new_site()
    write_files("statements", {"a.sql": RICH[engine], "layout.toml": 'prefix = "q_"'})
    assert cli("snapshot", "--scratch", site.scratch).exit_code == 0
    layout, owner = Layout.load("statements").with_prefix("acme_"), site.limited(may_write=True)
    ensure_layout(site.url, layout)
    assert list(site.run("SELECT kind, origin FROM acme_all")) == [("q_plain", "q_all")]
    site.run("DROP TABLE _layout_header")
    assert require_layout(owner, layout).differences == ()


def test_a_dump_that_names_its_schema_fits_no_other(cli, servers):
    site = servers("postgres").new_site()
    body = "LANGUAGE sql AS 'INSERT INTO a.t VALUES (1)'"
    site.run("CREATE SCHEMA a", "CREATE TABLE a.t (n int)")
    site.run(f"CREATE FUNCTION a.f() RETURNS void {body}")
    assert cli("dump", site.url, "--schema", "a", "-o", "statements").exit_code == 0
    layout = Layout.load("statements")
    assert layout.schema == "a"
    with pytest.raises(InvalidLayoutError, match='fits only the schema "a"'):
        ensure_layout(site.url, layout, schema="b")
    assert site.run("SELECT to_regnamespace('b')") == [(None,)]
    assert check_layout(site.url, layout, schema="a").reason == "unversioned"


def test_a_rendering_is_made_and_checked_in_the_manifests_schema(cli, servers):
    site = servers("postgres").new_site()
    statements = "CREATE SCHEMA IF NOT EXISTS billing; CREATE TABLE billing.t (a int);"
    write_files("statements", {"a.sql": statements})
    assert cli("snapshot", "--scratch", site.scratch).exit_code == 0
    write_files("statements", {"layout.toml": 'schema = "billing"'})
    assert cli("snapshot", "--check", "--scratch", site.scratch).exit_code == 1
    assert cli("snapshot", "--scratch", site.scratch).exit_code == 0
    assert cli("snapshot", "--check", "--scratch", site.scratch).exit_code == 0


def test_the_fixtures_run_for_each_engine_on_a_throwaway_server(pytester, monkeypatch, servers):
    servers("postgres")  # it skips where PostgreSQL is not installed
    monkeypatch.delenv("LAYOUT_SCRATCH", raising=False)
    manifest = 'engines = ["sqlite", "postgres"]\nschema = "billing"'
    write_files(pytester.path / "statements", {"a.sql": TABLE, "layout.toml": manifest})
    pytester.makepyfile("""
        from layout import check_layout

        def test_store(layout_store, project_layout, layout_engine):
            assert str(layout_store).startswith("postgres") == (layout_engine == "postgres")
            assert check_layout(layout_store, project_layout).verdict == "compatible"

        def test_frozen(layout_snapshot, project_layout):
            assert project_layout == layout_snapshot
    """)
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=3)
    frozen = {file.name for file in pytester.path.glob("snapshots/main/*.sql")}
    assert frozen == {"v1.sqlite.sql", "v1.postgres.sql"}
