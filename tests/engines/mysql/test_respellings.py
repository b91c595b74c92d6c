"""What the server rewrites by itself is not drift."""

from contextlib import closing

import pytest
from pymysql.constants.CLIENT import MULTI_STATEMENTS

from layout import Layout, check_layout, diff_layout, ensure_layout, repair_layout, upgrade_layout
from tests.engines.mysql.shop import client, database, open_header

COLUMNS = """b BIGINT, u BIGINT UNSIGNED, y YEAR, d DATE, tm TIME, e ENUM('a', 'b'), j JSON,
s VARCHAR(9) CHARSET utf8mb4, l VARCHAR(9) CHARSET latin1, c VARCHAR(9) CHARSET cp1251,
w VARCHAR(9) CHARSET utf16, bn VARBINARY(8)"""
RESPELLED = """b >= -1; b < 60*60; u < pow(2, 10); b <> '5'; b BETWEEN -5 AND 5*5; y > 90
d > 20200101; d BETWEEN '2020-01-01' AND '2030-1-1'; tm < '10:00'; tm IN ('1:00', '2:00')
l IN ('a', 'é'); l <> 'it''s'; bn <> 'é'; bn <> 'it''s'; b > -2 AND s <> '👍'; b > -3 AND e <> 'a'
b > -4 AND json_length(j) > 0; (b, u) <> (-1, 1)"""
CONVERTED = ["c <> 'я'", "w IN ('é', 'a')", "b < length('é')", "b < ascii('é') AND s <> 'é'"]


def table(*checks):
    listed = "".join(f", CHECK ({each})" for each in checks)
    return f"CREATE TABLE t ({COLUMNS}, v INT AS (d > 20200101 AND b > -1){listed})"


@pytest.fixture(params=["mysql", "mysql84", "mariadb"])
def server(request, servers):
    return servers(request.param)


@pytest.fixture
def statements(server):
    checks = RESPELLED.replace("\n", ";").split(";")
    if server.flavour == "mariadb":  # it cannot keep these
        return [table(*(each for each in checks if each.isascii()))]
    return [table(*checks, *CONVERTED), "CREATE INDEX k ON t ((if(b < -6*6, 1, 0)))"]


def test_a_reader_accepts_the_store_after_each_rewriting(server, site, url_with, statements):
    ensure_layout(site.url, Layout(statements))
    reader = url_with("SELECT", site)
    for change in "OPTIMIZE TABLE t", "ALTER TABLE t FORCE":
        site.run("SET sql_quote_show_create = 0", change)
        assert check_layout(reader, Layout(statements)).differences == ()
    open_header(site, Layout(statements))
    assert check_layout(reader, Layout(statements)).differences == ()
    site.run("DROP TABLE _layout_header")
    assert diff_layout(site.url, Layout(statements)) == []


@pytest.mark.parametrize("server", ["mysql", "mariadb"], indirect=True)
def test_a_restore_of_a_settled_store_is_accepted(server, site, url_with):
    layout = Layout([table("b >= -1", "tm < '10:00'", "d > 20200101"), "ALTER TABLE t FORCE"])
    ensure_layout(site.url, layout)
    copy = server.new_site()
    client(server, "mysql", database(copy), script=client(server, "mysqldump", database(site)))
    assert check_layout(url_with("SELECT", copy), layout).verdict == "compatible"


def test_a_step_adds_a_column_and_a_repair_leaves_the_checks_alone(site, statements):
    ensure_layout(site.url, Layout(statements))
    step = "ALTER TABLE t ADD z INT"
    first = statements[0].replace("AND b > -1)", "AND b > -1), z INT")
    layout = Layout([first, *statements[1:]], version=2, upgrades={2: step})
    assert upgrade_layout(site.url, layout).action == "upgraded"
    site.run("ALTER TABLE t DROP z")
    (sql,) = repair_layout(site.url, layout, dry_run=True, create_missing=True).statements
    assert "CHECK" not in sql


@pytest.mark.parametrize("server", ["mysql"], indirect=True)
@pytest.mark.parametrize(
    ("declared", "found"),
    [
        ("b >= -1", "b >= -2"),
        ("tm < '10:00'", "tm < '10:01'"),
        ("s <> '👍'", "s <> '👎'"),
        ("l <> 'é'", "l <> 'ü'"),
        ("c <> 'я'", "c <> 'ю'"),
        ("bn <> x'ff'", "bn <> x'fe'"),
        ("b > 0", "u > 0"),
        ("b < length('é')", "b < length('👍')"),
        ("b < length('é') AND s <> '👍'", "b < length('é') AND s <> '👎'"),
        ("w <> '👍'", "w <> '👎'"),
        ("e <> 'é'", "e <> 'ü'"),
    ],
)
def test_another_expression_is_drift(site, declared, found):
    site.run(table(found), "ALTER TABLE t FORCE")
    assert [each.detail for each in diff_layout(site.url, Layout(table(declared)))] == ["CHECK"]


def test_statements_that_were_sent_as_one_query_match(site):
    sql = """CREATE TABLE t (a INT);
    CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.a = 1;
    CREATE FUNCTION f() RETURNS INT DETERMINISTIC RETURN 1; CREATE PROCEDURE p() SELECT 1 ;
    CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO DO 1; CREATE VIEW v AS SELECT a FROM t;"""
    with closing(site.connect(client_flag=MULTI_STATEMENTS)) as connection:
        cursor = connection.cursor()
        cursor.execute(sql)
        while cursor.nextset():
            pass
    assert diff_layout(site.url, Layout(sql)) == []


RANGES = "RANGE (a) (PARTITION p VALUES LESS THAN (1), PARTITION z VALUES LESS THAN MAXVALUE)"
SPLIT = "(PARTITION q VALUES LESS THAN (9), PARTITION z VALUES LESS THAN MAXVALUE)"


@pytest.mark.parametrize("server", ["mysql", "mariadb"], indirect=True)
@pytest.mark.parametrize(
    ("scheme", "adding", "removing"),
    [
        (RANGES, f"REORGANIZE PARTITION z INTO {SPLIT}", "DROP PARTITION p"),
        (
            "LIST (a) (PARTITION p VALUES IN (1, 2))",
            "ADD PARTITION (PARTITION q VALUES IN (3))",
            "DROP PARTITION p",
        ),
        ("HASH (a) PARTITIONS 2", "ADD PARTITION PARTITIONS 1", "COALESCE PARTITION 2"),
    ],
)
def test_an_added_partition_is_tolerated_and_outlasts_a_repair(site, scheme, adding, removing):
    strict = Layout(f"CREATE TABLE t (a INT, KEY k (a)) PARTITION BY {scheme}", owns=["t"])
    layout = strict.replace(tolerate=["extra-partition"])
    ensure_layout(site.url, layout)
    site.run(f"ALTER TABLE t {adding}")
    assert [each.tolerated for each in check_layout(site.url, layout).differences] == [True]
    assert check_layout(site.url, strict).reason == "drift"
    site.run("DROP INDEX k ON t")
    repair_layout(site.url, layout)
    assert [each.tolerated for each in check_layout(site.url, layout).differences] == [True]
    site.run(f"ALTER TABLE t {removing}")
    assert check_layout(site.url, layout).reason == "drift"


def test_members_that_the_server_masks_are_named_as_not_checked(site):
    layout = Layout(
        "CREATE TABLE t (e ENUM('it''s', '👍'), p SET('a') COMMENT '?') CHARSET utf8mb4"
    )
    ensure_layout(site.url, layout)
    assert [each.partition(":")[0] for each in check_layout(site.url, layout).unchecked] == [
        "column t.e"
    ]
