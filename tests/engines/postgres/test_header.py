"""The header shows no role more than the server does, and only the store's owner writes it."""

import psycopg
import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    UpgradeError,
    adopt_layout,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)

TABLE = "CREATE TABLE t (a int, id serial)"
LAYOUT = Layout(TABLE)


@pytest.mark.parametrize("on_schema", ["USAGE", "ALL"])
def test_default_privileges_open_nothing(site, server, as_new_role, on_schema):
    site.run(f"CREATE ROLE {(anon := server.new_name('anon'))}")
    site.run(f"GRANT {on_schema} ON SCHEMA public TO {anon}")
    app = as_new_role(site)
    ((name,),) = app.run("SELECT current_user")
    site.run(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {anon}, {name}")
    earlier = as_new_role(site)
    ensure_layout(site.url, LAYOUT)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        site.run(f"SET ROLE {anon}", "SELECT * FROM _layout_header")
    assert app.run("SET row_security = off", "SELECT count(*) FROM _layout_header") == [(1,)]
    for role in anon, name:
        for write in "DELETE FROM {}", "TRUNCATE {}", "UPDATE {} SET state = ''":
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                site.run(f"SET ROLE {role}", write.format("_layout_header"))
    later = as_new_role(site)
    with pytest.raises(StoreUnavailableError, match="GRANT SELECT") as refused:
        check_layout(later.url, LAYOUT)
    site.run(str(refused.value).partition("\n\n")[2])
    assert not repair_layout(site.url, LAYOUT).restamped
    for each in app, earlier, later:
        assert check_layout(each.url, LAYOUT).verdict == "compatible"


@pytest.mark.parametrize("renew", [repair_layout, upgrade_layout])
def test_a_later_grant_to_write_is_taken_back(site, as_new_role, renew):
    ensure_layout(site.url, LAYOUT)
    app = as_new_role(site, "ALL ON ALL TABLES IN SCHEMA public")
    assert check_layout(app.url, LAYOUT).verdict == "compatible"
    assert not renew(app.url, LAYOUT).restamped
    assert [renew(site.url, LAYOUT).restamped for _ in range(2)] == [True, False]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        app.run("DELETE FROM _layout_header")
    assert check_layout(app.url, LAYOUT).verdict == "compatible"


def test_a_hidden_header_is_not_a_missing_one(site, as_new_role):
    ensure_layout(site.url, LAYOUT)
    site.run("ALTER TABLE _layout_header ENABLE ROW LEVEL SECURITY")
    with pytest.raises(StoreUnavailableError, match="row security"):
        check_layout(as_new_role(site).url, LAYOUT)


@pytest.mark.parametrize("what", ["ALL TABLES", "TABLES IN SCHEMA public"])
def test_no_subscriber_is_sent_a_table_that_it_lacks(site, what):
    site.run(TABLE, f"CREATE PUBLICATION everything FOR {what}")
    with pytest.raises(InvalidLayoutError, match='publication "everything"') as refused:
        adopt_layout(site.url, LAYOUT)
    assert site.tables() == {"t"}
    site.run(str(refused.value).partition("\n\n")[2])
    assert adopt_layout(site.url, LAYOUT).adopted


def test_an_unfinished_upgrade_tells_nothing_of_the_rows(site):
    def count(step):
        step.execute("INSERT INTO t SELECT 1 FROM generate_series(1, 4321)")
        step.note("the secret")

    def later(online):
        steps = {2: count, 3: f"-- transaction: none\n{online}"}
        return Layout(TABLE, version=3, upgrades=steps)

    moving = "SELECT setval('t_id_seq', 5000)"
    ensure_layout(site.url, LAYOUT)
    with pytest.raises(UpgradeError):
        upgrade_layout(site.url, later(f"{moving}; SELECT 1 / 0"))
    ((state, details),) = site.run("SELECT state, details FROM _layout_header")
    assert state == "upgrading"
    assert "the secret" not in details
    assert " 4321" not in details
    assert '"counter"' not in details
    assert upgrade_layout(site.url, later(moving)).to_version == 3
