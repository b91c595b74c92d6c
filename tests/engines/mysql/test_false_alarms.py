from contextlib import closing

import pytest

from layout import Layout, adopt_layout, check_layout, diff_layout, ensure_layout
from layout.sql.dialects import MYSQL
from layout.sql.reader import read
from tests.engines.mysql.shop import SEEDS, client, database, open_header, seeds, shop

ODD_SESSION = (
    "SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES', sql_quote_show_create = 0, "
    "time_zone = '+05:30', sql_select_limit = 1, default_storage_engine = MyISAM"
)


def test_rows_and_counters_are_not_drift(site):
    ensure_layout(site.url, shop())
    site.run("INSERT INTO customers (id, name) VALUES (900, 'Cy')", "OPTIMIZE TABLE customers")
    assert check_layout(site.url, shop()).verdict == "compatible"


def test_the_sessions_settings_change_neither_what_is_built_nor_what_is_read(site):
    with closing(site.connect(charset="latin1", init_command=ODD_SESSION)) as odd:
        assert ensure_layout(odd, shop()).created
        assert check_layout(odd, shop()).verdict == "compatible"
    assert check_layout(site.url, shop()).verdict == "compatible"
    site.run("DROP TABLE _layout_header")
    assert diff_layout(site.url, shop()) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"charset": "latin1"},
        {"charset": "utf8"},
        {"init_command": "SET sql_mode = CONCAT(@@sql_mode, ',ANSI')"},
    ],
    ids=str,
)
def test_a_store_made_in_another_kind_of_session_is_adopted(site, settings):
    with closing(site.connect(autocommit=True, **settings)) as connection:
        for statement in read(shop().scripts[0], MYSQL):
            connection.query(statement.sql)
    assert diff_layout(site.url, shop()) == []
    assert adopt_layout(site.url, shop()).adopted


def test_a_dump_restored_under_another_name_needs_no_scratch(server, site, url_with):
    ensure_layout(site.url, shop())
    copy = server.new_site()
    dumped = client(server, "mysqldump", "--routines", database(site))
    client(server, "mysql", database(copy), script=dumped)
    report = check_layout(url_with("ALL", copy), shop())
    assert (report.verdict, report.differences) == ("compatible", ())


@pytest.mark.usefixtures("trusting")
def test_mysqldump_output_is_a_layout(server, site, url_with):
    ensure_layout(site.url, shop())
    name, twin = database(site), server.new_site()
    options = "--routines", "--hex-blob", f"--ignore-table={name}._layout_header", "--databases"
    script = client(server, "mysqldump", *options, name).decode("utf-8", "replace")
    layout = Layout(script.replace("'\ufffd\\0'", "0xFF00"))
    assert ensure_layout(url_with("ALL", twin), layout).created
    assert seeds(twin) == seeds(site) == SEEDS
    assert diff_layout(site.url, layout) == diff_layout(twin.url, shop()) == []


def test_our_own_dump_makes_a_twin(server, site, cli):
    ensure_layout(site.url, shop())
    twin = server.new_site()
    ensure_layout(twin.url, Layout(cli("dump", site.url).stdout))
    assert diff_layout(twin.url, shop()) == []


def test_a_rendering_by_another_release_is_checked_by_running_the_statements(site):
    layout = Layout("CREATE TABLE t (a INT DEFAULT 7)")
    ensure_layout(site.url, layout)
    open_header(site, layout)
    site.run(
        "UPDATE _layout_header SET details = JSON_SET(details, '$.renderings[0].server', '5.7', "
        "'$.renderings[0].objects[0][3]', 'CREATE TABLE `t` (`a` int DEFAULT 7.0) ENGINE=InnoDB')"
    )
    assert check_layout(site.url, layout).verdict == "compatible"
    site.run("ALTER TABLE t ALTER a SET DEFAULT 8")
    assert check_layout(site.url, layout).reason == "drift"


@pytest.mark.parametrize("junk", ["1", "JSON_ARRAY(1)", "JSON_ARRAY(JSON_OBJECT('format', 2))"])
def test_a_rendering_that_cannot_be_read_is_passed_over(site, junk):
    layout = Layout("CREATE TABLE t (a INT)")
    ensure_layout(site.url, layout)
    site.run(f"UPDATE _layout_header SET details = JSON_SET(details, '$.renderings', {junk})")
    assert check_layout(site.url, layout).verdict == "compatible"
