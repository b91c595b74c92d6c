"""What a store has been through is drift only if it now behaves differently."""

import pytest

from layout import Layout, check_layout, diff_layout, ensure_layout, upgrade_layout
from tests.engines.mysql.shop import client, database, global_setting, open_header, title

T = "CREATE TABLE t (a INT, b TEXT, c BLOB, d JSON) COLLATE utf8mb4_bin"
TRIGGER = "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.a = 1 / NEW.a"
FUNCTION = "CREATE FUNCTION f(s VARCHAR(9)) RETURNS INT DETERMINISTIC RETURN s = 'A'"
RECOLLATE = "ALTER DATABASE COLLATE utf8mb4_bin"
PACKAGE = """SET sql_mode = ORACLE;
DELIMITER //
CREATE PACKAGE k AS FUNCTION one RETURN INT; END//
CREATE PACKAGE BODY k AS FUNCTION one RETURN INT AS BEGIN RETURN 1; END; END//
"""


def titles(url, layout):
    return [title(each) for each in check_layout(url, layout).differences]


@pytest.mark.parametrize("column", "abcd")
def test_a_nullable_column_without_a_default_is_drift(servers, column):
    site, dropping = servers("mysql").new_site(), f"ALTER TABLE t ALTER {column} DROP DEFAULT"
    layout = Layout(["CREATE TABLE s (a TEXT)", T])
    ensure_layout(site.url, layout)
    site.run(dropping)
    assert titles(site.url, layout) == [f"table t, column {column}"]
    assert diff_layout(site.url, Layout(["CREATE TABLE s (a TEXT)", T, dropping])) == []


def test_an_extra_column_without_a_default_is_not_tolerated(servers):
    site, layout = servers("mysql").new_site(), Layout(T, tolerate=["extra-column"])
    ensure_layout(site.url, layout)
    site.run("ALTER TABLE t ADD e INT", "ALTER TABLE t ALTER e DROP DEFAULT")
    assert check_layout(site.url, layout).reason == "drift"


def test_a_table_that_another_session_has_locked_does_not_hold_up_a_check(site):
    ensure_layout(site.url, Layout(T))
    with site.connect() as other:
        other.query("LOCK TABLES t WRITE")
        assert check_layout(site.url, Layout(T), timeout=1).verdict == "compatible"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (["SET sql_mode = ''", "DROP TRIGGER g", TRIGGER], ["trigger g, sql_mode"]),
        (["SET sql_mode = ''", "DROP FUNCTION f", FUNCTION], ["function f, sql_mode"]),
        ([RECOLLATE, "DROP FUNCTION f", FUNCTION], ["function f, database collation"]),
        ([RECOLLATE, "DROP TRIGGER g", TRIGGER], []),
        (["SET sql_mode = CONCAT(@@sql_mode, ',ANSI')", "DROP TRIGGER g", TRIGGER], []),
    ],
)
def test_the_settings_of_a_body_count_where_they_change_it(site, change, expected):
    layout = Layout([T, TRIGGER, FUNCTION])
    ensure_layout(site.url, layout)
    site.run(*change)
    assert titles(site.url, layout) == expected


@pytest.mark.parametrize("keys", [{}, {"ignore": ["other"]}])
def test_an_upgrade_accepts_what_was_made_under_earlier_defaults(server, site, keys):
    ensure_layout(site.url, Layout([T, FUNCTION], **keys))
    site.run(RECOLLATE)
    layout = Layout([T, FUNCTION, TRIGGER], version=2, upgrades={2: TRIGGER}, **keys)
    with global_setting(server, "sql_mode", "STRICT_ALL_TABLES"):
        upgrade_layout(site.url, layout)
    assert check_layout(site.url, layout).verdict == "compatible"
    assert diff_layout(site.url, Layout([T, TRIGGER, FUNCTION])) == []


def test_a_mode_that_the_statements_set_is_not_excused_by_the_default(site):
    site.run(T, TRIGGER)
    found = diff_layout(site.url, Layout([T, "SET sql_mode = ''", TRIGGER]))
    assert list(map(title, found)) == ["trigger g, sql_mode"]


@pytest.mark.parametrize(
    ("statement", "differs"),
    [
        ("CREATE VIEW v AS SELECT a AS userId FROM t", True),
        ("CREATE VIEW v AS SELECT a + 1 `userId now` FROM t", True),
        ("CREATE VIEW v (userId) AS SELECT a FROM t", True),
        ("CREATE VIEW v AS (SELECT a userId FROM t LIMIT 1) UNION (SELECT 1)", True),
        ("CREATE VIEW v AS WITH w AS (SELECT a FROM t) SELECT a userId FROM w", True),
        ("CREATE PROCEDURE p() BEGIN DO 1; SELECT a AS userId FROM t; END", True),
        ("CREATE VIEW v AS SELECT userId AS a FROM (SELECT a userId FROM t) s", False),
        ("CREATE VIEW v AS SELECT a FROM t UNION SELECT a userId FROM t", False),
        ("CREATE PROCEDURE p() INSERT INTO t (a) SELECT 1 AS userId", False),
    ],
)
def test_the_case_of_a_name_counts_where_clients_see_it(site, statement, differs):
    site.run(T, statement.replace("userId", "userid"))
    assert bool(diff_layout(site.url, Layout([T, statement]))) == differs


@pytest.mark.parametrize(
    "partitioning",
    [
        "LIMIT 1 AUTO",
        "INTERVAL 1 DAY AUTO",
        "INTERVAL 1 WEEK PARTITIONS 9",
        "LIMIT 1 AUTO (PARTITION old HISTORY, PARTITION new CURRENT)",
        "LIMIT 1 AUTO SUBPARTITION BY KEY (a) SUBPARTITIONS 2",
    ],
)
def test_partitions_of_history_may_grow_and_start_on_any_day(servers, partitioning):
    site = servers("mariadb").new_site()
    table = f"CREATE TABLE t (a INT) WITH SYSTEM VERSIONING PARTITION BY SYSTEM_TIME {partitioning}"
    site.run("SET timestamp = UNIX_TIMESTAMP() - 3 * 86400", table, "INSERT INTO t VALUES (0)")
    for _ in range(4):
        site.run("UPDATE t SET a = a + 1")
    assert diff_layout(site.url, Layout(table)) == []
    assert diff_layout(site.url, Layout(table.replace(" 1 ", " 2 ")))


def test_a_key_that_a_restore_generated_is_not_drift(servers):
    server = servers("mysql")
    site, copy = server.new_site(), server.new_site()
    ensure_layout(site.url, Layout(T))
    dumped = client(server, "mysqldump", database(site))
    with global_setting(server, "sql_generate_invisible_primary_key", 1):
        client(server, "mysql", database(copy), script=dumped)
        assert diff_layout(site.url, Layout([T, "DO 1"])) == []
    assert "my_row_id" in copy.run("SHOW CREATE TABLE t")[0][1]
    assert check_layout(copy.url, Layout(T)).verdict == "compatible"


def test_the_same_key_is_required_if_the_statements_declare_it(servers):
    site = servers("mysql").new_site()
    key = "my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"
    layout = Layout(f"CREATE TABLE t ({key}, a INT)")
    ensure_layout(site.url, layout)
    site.run("ALTER TABLE t DROP my_row_id")
    assert "table t, column my_row_id is missing" in titles(site.url, layout)


@pytest.mark.parametrize(
    ("grants", "sees"),
    [
        ({"site%": "ALL", "exact": "SELECT"}, False),
        ({"site%": "SELECT", "exact": "ALL"}, True),
        ({"s%": "ALL", "site%": "SELECT"}, False),
        ({"s%": "SELECT", "site%": "ALL"}, True),
    ],
)
def test_only_the_most_specific_grant_on_a_database_counts(server, site, grants, sees):
    layout, name = Layout([T, TRIGGER]), database(site)
    ensure_layout(site.url, layout)
    server.run(f"CREATE USER {name}@localhost")
    for scope, privileges in grants.items():
        scope = name.replace("_", r"\_") if scope == "exact" else scope
        server.run(f"GRANT {privileges} ON `{scope}`.* TO {name}@localhost")
    report = check_layout(server.url(name, name), layout)
    assert (report.verdict, "triggers" in str(report.unchecked)) == ("compatible", not sees)
    site.run("DROP TRIGGER g")
    assert titles(server.url(name, name), layout) == ["trigger g is missing"] * sees


def test_packages_are_compared(servers, cli):
    server = servers("mariadb")
    site, layout = server.new_site(), Layout(PACKAGE)
    assert ensure_layout(site.url, layout).unchecked == ()
    assert ensure_layout(server.new_site().url, Layout(cli("dump", site.url).stdout)).created
    changed = diff_layout(site.url, Layout(PACKAGE.replace("RETURN 1", "RETURN 2")))
    assert list(map(title, changed)) == ["package body k, definition"]
    site.run("SET sql_mode = ORACLE", "DROP PACKAGE k")
    assert titles(site.url, layout) == ["package k is missing", "package body k is missing"]


@pytest.fixture
def partial(site):
    """A store whose header is as the first revision of the comparison wrote it."""
    layout = Layout([T, TRIGGER, "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO DO 1"])
    ensure_layout(site.url, layout)
    open_header(site, layout)
    keys = "comparison", "defaults", "renderings[0].facts", "renderings[0].objects[2]"  # the event
    paths = ", ".join(f"'$.{key}'" for key in keys)
    site.run(f"UPDATE _layout_header SET details = JSON_REMOVE(details, {paths})")
    return layout


@pytest.mark.parametrize("privileges", ["SELECT", "ALL"])
def test_an_older_header_names_what_it_cannot_vouch_for(site, url_with, partial, privileges):
    for change in "DO 1", "DROP EVENT e":
        site.run(change)
        report = check_layout(url_with(privileges, site), partial)
        assert report.verdict == "compatible"
        assert report.unchecked[-2:] == (
            "trigger g: the header has no record of its sql_mode and database collation",
            "event e: the header has no record of events",
        )
    assert check_layout(site.url, partial, scratch=site.scratch).reason == "drift"
