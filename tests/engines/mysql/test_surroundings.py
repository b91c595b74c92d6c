"""Servers that are set up in another way: as stores, and as scratch servers."""

import pytest

from layout import (
    Layout,
    LayoutDriftError,
    check_layout,
    diff_layout,
    ensure_layout,
    require_layout,
    upgrade_layout,
)
from layout.model.errors import NoScratchError
from tests.engines.mysql.shop import global_setting
from tests.servers.mysql import running

TABLE = "CREATE TABLE Notes (a VARCHAR(9))"


@pytest.fixture(scope="module")
def odd_server():
    with running("mysql", options=["--lower-case-table-names=1", "--skip-grant-tables"]) as server:
        yield server


def test_a_server_without_grant_tables_is_initialised_and_upgraded(odd_server):
    site, statements = odd_server.new_site(), [TABLE, "CREATE PROCEDURE p() SELECT 1"]
    assert ensure_layout(site.url, Layout(statements)).unchecked == ()
    layout = Layout(statements, version=2, upgrades={2: "INSERT INTO Notes VALUES ('a')"})
    assert upgrade_layout(site.url, layout).action == "upgraded"
    site.run("DROP PROCEDURE p")
    assert check_layout(site.url, layout).reason == "drift"


def test_a_scratch_server_that_is_unlike_the_stores_is_refused(servers, odd_server):
    (site := servers("mysql").new_site()).run(TABLE)
    with pytest.raises(NoScratchError, match="lower_case_table_names"):
        diff_layout(site.url, Layout(TABLE), scratch=odd_server.url())
    with pytest.raises(NoScratchError, match=r"it is 8\.4"):
        diff_layout(site.url, Layout(TABLE), scratch=servers("mysql84").url())


@pytest.mark.parametrize("server", ["mysql"], indirect=True)
def test_reading_leaves_nothing_in_the_binary_log(site, cli):
    site.run(TABLE)
    before = site.run("SHOW BINARY LOG STATUS")
    assert diff_layout(site.url, Layout(TABLE)) == []
    assert check_layout(site.url, Layout(TABLE)).reason == "unversioned"
    assert cli("dump", site.url).exit_code == 0
    assert site.run("SHOW BINARY LOG STATUS") == before


def test_a_read_only_server_gets_no_scratch_area(server, site, cli):
    site.run(TABLE)
    created = "SHOW GLOBAL STATUS LIKE 'Com_create_db'"
    before = site.run(created)
    with global_setting(server, "read_only", 1):
        with pytest.raises(NoScratchError, match="read-only"):
            diff_layout(site.url, Layout(TABLE))
        assert "read-only" in check_layout(site.url, Layout(TABLE)).advice
        assert "Notes" in cli("dump", site.url).stdout
    assert site.run(created) == before


def test_a_warm_layout_sees_that_the_default_collation_has_changed(site):
    site.run(TABLE)
    require_layout(site.url, warm := Layout(TABLE))
    site.run("ALTER DATABASE COLLATE utf8mb4_bin")
    for layout in warm, Layout(TABLE):
        with pytest.raises(LayoutDriftError):
            require_layout(site.url, layout)
