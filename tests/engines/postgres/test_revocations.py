"""What the statements revoke stays revoked, with no `also_compare`."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.support.stores import write_files

FUNCTION = "CREATE FUNCTION f() RETURNS int SECURITY DEFINER RETURN 1;\n"
CLOSED = "REVOKE ALL ON FUNCTION f FROM PUBLIC;\n"
STATEMENTS = f"""{FUNCTION}{CLOSED}
CREATE TABLE old (id serial, a int);
REVOKE ALL ON old FROM {{web}};
ALTER TABLE old RENAME TO t;
GRANT SELECT, UPDATE (a) ON t TO {{web}};
REVOKE USAGE ON ALL SEQUENCES IN SCHEMA public FROM {{web}};
CREATE SEQUENCE later;
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
CREATE FUNCTION g() RETURNS int RETURN 1;
"""
IS_DRIFT = {
    "GRANT EXECUTE ON FUNCTION f TO PUBLIC": True,
    "GRANT EXECUTE ON FUNCTION g TO PUBLIC": True,
    "GRANT DELETE ON t TO {web}": True,
    "GRANT UPDATE ON t TO {web}": True,
    "GRANT UPDATE (id) ON t TO {web}": True,
    "GRANT USAGE ON old_id_seq TO {web}": True,
    "GRANT USAGE ON later TO {web}": False,
    "GRANT EXECUTE ON FUNCTION f TO {web}": False,
    "GRANT ALL ON t TO pg_monitor": False,
}


@pytest.fixture
def web(server):
    server.administer(f"CREATE ROLE {(role := server.new_name('web'))}")
    return role


@pytest.mark.parametrize("origin", ["init", "side schema", "scratch server"])
def test_granting_it_again_is_drift_that_a_repair_mends(site, web, origin):
    layout = Layout(statements := STATEMENTS.format(web=web))
    if origin == "init":
        ensure_layout(site.url, layout)
    else:
        site.run(statements)
        adopt_layout(site.url, layout, scratch=site.scratch if origin == "scratch server" else None)
    for grant, is_drift in IS_DRIFT.items():
        site.run(grant.format(web=web))
        assert (check_layout(site.url, layout).reason == "drift") == is_drift, grant
        assert repair_layout(site.url, layout).action == ("repaired" if is_drift else "current")
    rights = [f"has_column_privilege('{web}', 't', '{name}', 'UPDATE')" for name in ("id", "a")]
    assert site.run(f"SELECT {', '.join(rights)}") == [(False, True)]


def test_a_new_revoke_needs_a_new_version_and_is_drafted(site, cli, tmp_path):
    folder, flags = tmp_path / "statements", ("--scratch", site.scratch)
    write_files(folder, {"a.sql": FUNCTION, "layout.toml": ""})
    assert cli("snapshot", *flags).exit_code == 0
    ensure_layout(site.url, Layout.load(folder))
    write_files(folder, {"a.sql": FUNCTION + CLOSED})
    assert "REVOKE EXECUTE" in cli("snapshot", "--check", *flags).output
    write_files(folder, {"layout.toml": "version = 2\ncompatible_from = 1"})
    assert cli("plan", "--write", *flags).exit_code == 0
    (draft,) = (folder / "upgrades").iterdir()
    assert draft.read_text().count("REVOKE") == 1
    for more in [], ["--check"]:
        result = cli("snapshot", *more, *flags)
        assert result.exit_code == 0, result.output
    upgrade_layout(site.url, Layout.load(folder))
    assert site.run("SELECT has_function_privilege('public', 'f()', 'EXECUTE')") == [(False,)]


def test_a_dump_keeps_it(site, server, cli, tmp_path):
    site.run(FUNCTION, CLOSED, "CREATE TABLE t (a int); ALTER TABLE t REPLICA IDENTITY FULL")
    result = cli("dump", site.url, "-o", tmp_path / "dumped", "--scratch", site.scratch)
    assert result.exit_code == 0, result.output
    ensure_layout((twin := server.new_site()).url, Layout.load(tmp_path / "dumped"))
    assert twin.run("SELECT has_function_privilege('public', 'f()', 'EXECUTE')") == [(False,)]


def test_a_definers_missing_owner_is_an_error(site):
    with pytest.raises(InvalidLayoutError, match=r'role "absent" does not exist.*SECURITY DEFINER'):
        ensure_layout(site.url, Layout(FUNCTION + "ALTER FUNCTION public.f() OWNER TO absent"))
    assert site.tables() == set()


def test_a_missing_role_holds_nothing(site):
    layout = Layout("CREATE TABLE t (a int); REVOKE ALL ON t FROM absent")
    site.run("CREATE TABLE t (a int)")
    assert diff_layout(site.url, layout, scratch=site.scratch) == []


TABLE = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, s text);"
IF_ROLE = "IF EXISTS (SELECT FROM pg_roles WHERE rolname = '{web}') THEN"
# What the statements say, and what undoes that.
UNDONE = [
    ("{t} REVOKE ALL ON SEQUENCE t_id_seq FROM {web}", "GRANT USAGE ON t_id_seq TO {web}"),
    (
        "{t} REVOKE SELECT (s) ON t FROM {web}; ALTER TABLE t RENAME s TO z",
        "GRANT SELECT (z) ON t TO {web}",
    ),
    ("{t} REVOKE SELECT (s) ON t FROM {web}", "GRANT SELECT ON t TO {web}"),
    ("{t} REVOKE DELETE ON t FROM CURRENT_USER", "GRANT DELETE ON t TO CURRENT_USER"),
    ("{t} DO $$ BEGIN REVOKE ALL ON t FROM {web}; END $$", "GRANT SELECT ON t TO {web}"),
    (
        "{t} DO $$ BEGIN EXECUTE 'REVOKE ALL ON t FROM PUBLIC'; END $$",
        "GRANT SELECT ON t TO PUBLIC",
    ),
    ("ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM {web}; {t}", "GRANT SELECT ON t TO {web}"),
    (
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public REVOKE USAGE ON SEQUENCES FROM {web}; {t}",
        "GRANT USAGE ON t_id_seq TO {web}",
    ),
    ("{t} ALTER TABLE t REPLICA IDENTITY DEFAULT", "ALTER TABLE t REPLICA IDENTITY NOTHING"),
]


@pytest.mark.parametrize(("said", "undoing"), UNDONE)
def test_however_it_is_said_undoing_it_is_drift(site, web, said, undoing):
    layout = Layout(said.format(t=TABLE, web=web))
    ensure_layout(site.url, layout)
    assert diff_layout(site.url, layout, scratch=site.scratch) == []
    site.run(undoing.format(web=web))
    assert check_layout(site.url, layout).reason == "drift"
    assert repair_layout(site.url, layout).action == "repaired"
    assert check_layout(site.url, layout).verdict == "compatible"


@pytest.mark.parametrize("wrapped", ["{}", "DO $$ BEGIN {condition} {} END IF; END $$"])
def test_a_role_that_comes_later_may_hold_what_the_statements_grant(site, server, wrapped):
    web = server.new_name("web")
    said = f"REVOKE ALL ON t FROM {web}; GRANT SELECT, UPDATE (s) ON t TO {web};"
    layout = Layout(TABLE + wrapped.format(said, condition=IF_ROLE.format(web=web)))
    ensure_layout(site.url, layout)
    site.run(f"CREATE ROLE {web}", said)
    assert check_layout(site.url, layout).verdict == "compatible"
    site.run(f"GRANT DELETE ON t TO {web}")
    assert check_layout(site.url, layout).reason == "drift"


def test_a_default_does_not_reach_what_was_made_before_it(site, web):
    layout = Layout(f"{TABLE} ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM {web}")
    ensure_layout(site.url, layout)
    site.run(f"GRANT SELECT ON t TO {web}")
    assert check_layout(site.url, layout).verdict == "compatible"


def test_a_repair_undoes_another_grantors_grant_and_no_more(site, server, web):
    lead, other = server.new_name("lead"), server.new_name("other")
    layout = Layout(f"{TABLE} REVOKE ALL ON t FROM {web}")
    ensure_layout(site.url, layout)
    site.run(f"CREATE ROLE {lead}; CREATE ROLE {other}")
    site.run(f"GRANT SELECT ON t TO {lead} WITH GRANT OPTION")
    site.run(f"SET ROLE {lead}", f"GRANT SELECT ON t TO {web}, {other}")
    assert repair_layout(site.url, layout).action == "repaired"
    asked = (web, "SELECT"), (other, "SELECT"), (lead, "SELECT WITH GRANT OPTION")
    rights = ", ".join(f"has_table_privilege('{role}', 't', '{right}')" for role, right in asked)
    assert site.run(f"SELECT {rights}") == [(False, True, True)]


@pytest.mark.parametrize(
    ("said", "named"),
    [
        ("REVOKE ALL ON FUNCTION pg_catalog.pg_sleep(float8) FROM PUBLIC", "pg_sleep"),
        ("REVOKE ALL ON t, pg_largeobject FROM PUBLIC", "pg_largeobject"),
        ("DO $$ BEGIN EXECUTE format('REVOKE ALL ON %I FROM PUBLIC', 't'); END $$", "block"),
        ("DO $$ BEGIN IF false THEN REVOKE ALL ON t FROM PUBLIC; END IF; END $$", "block"),
    ],
)
def test_what_cannot_be_followed_is_named(site, said, named):
    ensure_layout(site.url, Layout(TABLE + said))
    (unchecked,) = check_layout(site.url, Layout(TABLE + said)).unchecked
    assert named in unchecked
