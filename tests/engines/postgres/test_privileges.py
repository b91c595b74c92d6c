"""Grants and owners, which count only under `also_compare`."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
)
from tests.engines.postgres.kinds import KINDS
from tests.support.stores import write_files

STATEMENTS = """
CREATE SCHEMA audit;
CREATE TABLE t (id serial, a int);
CREATE TABLE audit.log (a int);
CREATE FUNCTION f() RETURNS int RETURN 1;
CREATE TYPE e AS ENUM ();
GRANT ALL ON audit.log TO {web};
GRANT SELECT, UPDATE (a) ON t TO {web};
GRANT USAGE ON SCHEMA audit TO {web};
REVOKE EXECUTE ON FUNCTION f FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA audit GRANT SELECT ON TABLES TO {web};
ALTER TYPE e OWNER TO {web};
"""
DRIFTS = {
    "grants": [
        "GRANT DELETE ON t TO {web}",
        "GRANT SELECT ON t TO {web} WITH GRANT OPTION",
        "GRANT UPDATE (id) ON t TO {web}",
        "GRANT USAGE ON t_id_seq TO PUBLIC",
        "GRANT EXECUTE ON FUNCTION f TO {web}",
        "REVOKE TRUNCATE ON audit.log FROM {web}",
        "REVOKE DELETE ON t FROM postgres",
        "REVOKE USAGE ON SCHEMA audit FROM {web}",
        "REVOKE USAGE ON TYPE e FROM PUBLIC",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA audit REVOKE SELECT ON TABLES FROM {web}",
        "ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO {web}",
    ],
    "owners": [
        "ALTER TABLE t OWNER TO pg_monitor",
        "ALTER FUNCTION f OWNER TO {web}",
        "ALTER TYPE e OWNER TO postgres",
        "ALTER SCHEMA audit OWNER TO pg_monitor",
    ],
}


@pytest.fixture
def web(server):
    server.administer(f"CREATE ROLE {(role := server.new_name('web'))}")
    return role


@pytest.mark.parametrize("also", [[], ["grants"], ["owners"], ["grants", "owners"]], ids=str)
def test_each_counts_only_if_it_is_asked_for(site, web, also):
    layout = Layout(STATEMENTS.format(web=web), also_compare=also)
    assert ensure_layout(site.url, layout).unchecked == ()
    with site.connect() as connection:
        for kind, drifts in DRIFTS.items():
            for drift in drifts:
                connection.execute(drift.format(web=web))
                assert (check_layout(connection, layout).reason == "drift") == (kind in also), drift
                connection.rollback()


def test_whoever_ran_the_statements_may_be_another_role_on_another_server(
    site, servers, server, web, as_new_role
):
    ((database,),) = site.run("SELECT current_database()")
    owner = as_new_role(site, "ALL ON SCHEMA public", f"CREATE ON DATABASE {database}", web)
    site.run(f"GRANT CREATE ON SCHEMA public TO {web}")
    owner.run(statements := STATEMENTS.format(web=web))
    layout, other = Layout(statements, also_compare=["grants", "owners"]), servers("postgres18")
    assert adopt_layout(site.url, layout, scratch=other.url("postgres")).adopted
    assert other.site("postgres").run(f"SELECT to_regrole('{web}')") == [(None,)]


def test_the_only_table_cannot_change_hands(site, web):
    layout = Layout("CREATE TABLE t (a int)", also_compare=["owners"])
    ensure_layout(site.url, layout)
    site.run(f"ALTER TABLE t OWNER TO {web}")
    (found,) = check_layout(site.url, layout).differences
    assert (found.detail, found.actual) == ("owner", f"ALTER TABLE t OWNER TO {web}")


def test_steps_are_proved_with_their_grants(site, cli, tmp_path):
    first, step = (
        "CREATE TABLE t (a int); GRANT SELECT ON t TO absent;",
        "GRANT INSERT ON t TO absent",
    )
    manifest, flags = 'also_compare = ["grants"]\n', ("--scratch", site.scratch)
    write_files(tmp_path / "statements", {"a.sql": first, "layout.toml": manifest})
    assert cli("snapshot", *flags).exit_code == 0
    write_files(tmp_path / "statements", {"a.sql": first + step})
    assert "GRANT INSERT, SELECT ON TABLE t TO absent" in cli("snapshot", "--check", *flags).output
    files = {"layout.toml": manifest + "version = 2", "upgrades/0002_a.sql": "SELECT 1"}
    write_files(tmp_path / "statements", files)
    assert [cli("snapshot", *more, *flags).exit_code for more in ([], ["--check"])] == [0, 1]
    write_files(tmp_path / "statements", {"upgrades/0002_a.sql": step})
    assert cli("snapshot", "--check", *flags).exit_code == 0


def test_a_grant_to_a_missing_role_is_a_warning_or_else_an_error(site, cli, tmp_path):
    statements = "CREATE TABLE t (a int);\nGRANT SELECT ON t TO absent"
    with pytest.raises(InvalidLayoutError, match='role "absent" does not exist'):
        ensure_layout(site.url, Layout(statements, also_compare=["grants"]))
    write_files(tmp_path, {"statements/a.sql": statements})
    result = cli("init", site.url)
    assert result.exit_code == 0
    assert result.stderr == (
        'warning: statements/a.sql:2: this statement was skipped: role "absent" does not exist\n'
    )


def test_a_grant_on_what_is_not_the_layouts_is_named(site, web):
    statements = f"CREATE TABLE t (a int); GRANT USAGE ON SCHEMA public TO {web}"
    report = ensure_layout(site.url, Layout(statements, also_compare=["grants"]))
    assert report.unchecked == ("privileges on schema public",)


def test_the_rarer_kinds_have_owners_and_grants_too(site, server, web, cli, tmp_path):
    site.run(f"ALTER ROLE {web} SUPERUSER")  # no other may own a wrapper or an event trigger
    grants = f"""GRANT USAGE ON FOREIGN SERVER far TO {web};
    GRANT USAGE ON FOREIGN DATA WRAPPER nothing TO {web}"""
    layout = Layout(KINDS + grants, also_compare=["grants", "owners"])
    assert ensure_layout(site.url, layout).unchecked == ()
    owned = """OPERATOR ### (int, int); COLLATION audit.plain; STATISTICS together; SERVER far;
    PUBLICATION feed; FOREIGN DATA WRAPPER nothing; EVENT TRIGGER watching;
    TEXT SEARCH DICTIONARY stems; TEXT SEARCH CONFIGURATION words""".split(";")
    drifts = {f"ALTER {each} OWNER TO {web}": "owner" for each in owned}
    drifts[f"REVOKE USAGE ON FOREIGN SERVER far FROM {web}"] = "privileges"
    drifts["GRANT USAGE ON FOREIGN DATA WRAPPER nothing TO PUBLIC"] = "privileges"
    with site.connect() as connection:
        for drift, detail in drifts.items():
            connection.execute(drift)
            found = check_layout(connection, layout).differences
            assert {each.detail for each in found} == {detail}, drift
            connection.rollback()
    files = {"schema.sql": KINDS, "layout.toml": 'also_compare = ["grants", "owners"]'}
    folder, twin = write_files(tmp_path / "dumped", files), server.new_site()
    result = cli("dump", site.url, "-o", str(folder), "--refresh", "--scratch", site.scratch)
    assert result.exit_code == 0, result.output
    ensure_layout(twin.url, Layout.load(folder))
    assert diff_layout(twin.url, layout, scratch=site.scratch) == []


@pytest.mark.parametrize(
    "statement",
    [
        "GRANT SELECT (a) ON t TO {}",
        "ALTER TABLE t OWNER TO {}",
        "ALTER FUNCTION f OWNER TO {}",
        "CREATE SCHEMA s AUTHORIZATION {}",
        "CREATE SCHEMA s; GRANT USAGE ON SCHEMA s TO {}",
        "CREATE PUBLICATION p FOR TABLE t; ALTER PUBLICATION p OWNER TO {}",
        "CREATE FOREIGN DATA WRAPPER w; GRANT USAGE ON FOREIGN DATA WRAPPER w TO {}",
    ],
)
def test_a_renamed_role_is_drift(site, server, web, statement):
    made = ["CREATE TABLE t (a int)", "CREATE FUNCTION f() RETURNS int RETURN 1"]
    layout = Layout([*made, statement.format(web)], also_compare=["grants", "owners"])
    ensure_layout(site.url, layout)
    server.administer(f"ALTER ROLE {web} RENAME TO {web}_too")
    report = check_layout(site.url, layout)
    assert (report.reason, list(report.differences)) == ("drift", diff_layout(site.url, layout))


def test_two_roles_that_swap_their_names_are_drift(site, server, web):
    server.administer(f"CREATE ROLE {web}_2")
    grants = f"GRANT SELECT (a) ON t TO {web}; GRANT UPDATE (a) ON t TO {web}_2"
    layout = Layout(f"CREATE TABLE t (a int); {grants}", also_compare=["grants"])
    ensure_layout(site.url, layout)
    for old, new in ("", "_3"), ("_2", ""), ("_3", "_2"):
        server.administer(f"ALTER ROLE {web}{old} RENAME TO {web}{new}")
    assert check_layout(site.url, layout).reason == "drift"
