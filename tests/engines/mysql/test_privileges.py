from contextlib import contextmanager

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    UpgradeError,
    check_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.engines.mysql.shop import SHOP, database, shop, tables, title
from tests.support.stores import write_files

T = "CREATE TABLE t (a INT)"
ADD = "ALTER TABLE t ADD b INT"


@contextmanager
def read_only(server):
    server.run("SET GLOBAL read_only = 1")
    try:
        yield
    finally:
        server.run("SET GLOBAL read_only = 0")


@pytest.mark.usefixtures("trusting")
def test_the_databases_owner_initialises_and_sees_drift_without_scratch(site, url_with):
    url = url_with("ALL", site)
    assert ensure_layout(url, shop()).unchecked == ()
    commented = Layout(SHOP.replace("CREATE TABLE", "-- why\ncreate  table /* not */"))
    assert check_layout(url, commented).verdict == "compatible"
    site.run("DROP TRIGGER rounded", "DROP PROCEDURE forget")
    missing = {title(difference) for difference in check_layout(url, shop()).differences}
    assert missing == {"trigger rounded is missing", "procedure forget is missing"}


def test_what_select_alone_cannot_see_is_unchecked_not_missing(site, url_with):
    ensure_layout(site.url, shop())
    url = url_with("SELECT", site)
    report = ensure_layout(url, shop())
    assert (report.verdict, report.differences) == ("compatible", ())
    for hidden in "triggers", "procedures", "view big":
        assert hidden in "\n".join(report.unchecked)
    site.run("ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_2", "DROP VIEW a_few")
    found = {title(difference) for difference in check_layout(url, shop()).differences}
    assert found == {"table orders, FOREIGN KEY is missing", "view a_few is missing"}


def test_a_table_without_a_grant_is_unchecked_not_missing(site, url_with):
    ensure_layout(site.url, Layout(T))
    report = check_layout(url_with("SELECT", site, on="_layout_header"), Layout(T))
    assert report.verdict == "compatible"
    assert report.unchecked[0].startswith("tables")


def test_a_view_that_its_maker_could_not_read_is_unchecked_for_everyone(site, url_with):
    layout = Layout([T, "CREATE VIEW v AS SELECT a FROM t"])
    ensure_layout(url_with("SELECT, INSERT, UPDATE, CREATE, CREATE VIEW", site), layout)
    assert check_layout(site.url, layout).unchecked == (
        "view v: its definition was hidden from whoever made it",
    )


def test_a_table_that_may_not_be_shown_does_not_hide_the_next(site, url_with):
    layout = Layout([f"CREATE TABLE {name} (a INT, b INT)" for name in "stu"])
    ensure_layout(site.url, layout)
    url = url_with("SELECT (a)", site, on="t")
    user = url.partition("//")[2].partition("@")[0]
    site.run(*(f"GRANT SELECT ON {t} TO {user}@localhost" for t in ("s", "u", "_layout_header")))
    site.run("ALTER TABLE u DROP b")
    report = check_layout(url, layout)
    assert list(map(title, report.differences)) == ["table u, column b is missing"]
    assert "table t: its definition is hidden from this user" in report.unchecked


def test_a_header_that_may_not_be_read_gives_no_verdict(site, url_with):
    ensure_layout(site.url, Layout(T))
    with pytest.raises(StoreUnavailableError, match="denied"):
        check_layout(url_with("SELECT", site, on="t"), Layout(T))


def test_a_read_only_server_is_checked_and_not_initialised(server, site, url_with):
    ensure_layout(site.url, shop())
    empty = server.new_site()
    urls = url_with("ALL", site), url_with("ALL", empty)
    with read_only(server):
        assert ensure_layout(urls[0], shop()).verdict == "compatible"
        with pytest.raises(StoreUnavailableError, match=r"read.only"):
            ensure_layout(urls[1], shop())
    assert tables(empty) == set()


def test_an_initialisation_that_lacked_a_privilege_goes_on_with_it(site, url_with):
    layout = Layout([T, "CREATE VIEW v AS SELECT a FROM t"])
    with pytest.raises(StoreUnavailableError, match="CREATE VIEW"):
        ensure_layout(url_with("SELECT, INSERT, UPDATE, CREATE", site), layout)
    assert ensure_layout(url_with("ALL", site), layout).created


def test_changed_statements_need_scratch_and_say_so(site, url_with):
    url = url_with("ALL", site)
    ensure_layout(url, Layout(T))
    with pytest.raises(InvalidLayoutError, match="--scratch"):
        check_layout(url, Layout([T, ADD]))
    assert check_layout(url, Layout([T, ADD]), scratch=site.scratch).reason == "drift"
    assert check_layout(url, Layout([T, ADD], version=2)).reason == "older"


def test_an_upgrade_without_scratch_stops_before_its_first_step(site, url_with):
    url = url_with("ALL", site)
    ensure_layout(url, Layout(T))
    with pytest.raises(InvalidLayoutError, match="--scratch"):
        upgrade_layout(url, Layout([T, ADD], version=2, upgrades={2: ADD}))
    assert check_layout(url, Layout(T)).verdict == "compatible"


def test_an_older_build_needs_no_scratch_after_a_compatible_upgrade(site, url_with):
    ensure_layout(site.url, Layout(T))
    upgrade_layout(site.url, Layout([T, ADD], version=2, compatible_from=1, upgrades={2: ADD}))
    assert check_layout(url_with("SELECT", site), Layout(T)).verdict == "compatible"


def test_a_shared_store_is_initialised_without_scratch(site, url_with):
    site.run("CREATE TABLE theirs (a INT)")
    assert ensure_layout(url_with("ALL", site), Layout(T, owns=["mine_*"])).created


@pytest.mark.usefixtures("trusting")
def test_an_empty_database_serves_as_scratch_and_is_left_empty(server, site, url_with):
    site.run(T)
    spare = server.new_site()
    scratch = url_with("ALL", spare)
    assert len(diff_layout(site.url, shop(), scratch=scratch)) == 10
    with pytest.raises(InvalidLayoutError, match=":2"):
        diff_layout(site.url, Layout(f"{T};\n{T}"), scratch=scratch)
    routines = f"SHOW PROCEDURE STATUS WHERE Db = '{database(spare)}'"
    assert (tables(spare), spare.run(routines)) == (set(), [])


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_wrong_step_is_named_though_there_is_only_one_scratch_database(
    server, site, url_with, cli, tmp_path, dry_run
):
    scratch = url_with("ALL", server.new_site())
    ensure_layout(site.url, Layout(T))
    files = {"a.sql": f"{T}; {ADD}", "upgrades/2.sql": "ALTER TABLE t ADD b BIGINT"}
    folder = write_files(tmp_path / "statements", {**files, "layout.toml": "version = 2"})
    assert cli("snapshot", "--scratch", scratch).exit_code == 0
    with pytest.raises(UpgradeError, match=r"(?s)do not lead to.*bigint.*empty copy"):
        upgrade_layout(site.url, Layout.load(folder), scratch=scratch, dry_run=dry_run, timeout=1)


def test_a_database_in_use_never_serves_as_scratch(server, site, url_with):
    own, other = url_with("ALL", site), server.new_site()
    with pytest.raises(InvalidLayoutError, match="the store itself"):
        diff_layout(own, Layout(T), scratch=own)
    other.run(T)
    with pytest.raises(InvalidLayoutError, match="not empty"):
        diff_layout(own, Layout(T), scratch=url_with("ALL", other))
    assert tables(other) == {"t"}


def test_scratch_of_the_other_flavour_is_refused(servers):
    site, other = servers("mysql").new_site(), servers("mariadb").new_site()
    with pytest.raises(InvalidLayoutError, match="MySQL and MariaDB make different tables"):
        diff_layout(site.url, Layout(T), scratch=other.scratch)
