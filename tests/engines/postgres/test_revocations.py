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
