"""The settings under which a step runs, and what it may do to values and triggers."""

import pymysql
import pytest

from layout import Layout, UpgradeError, check_layout, diff_layout, ensure_layout, upgrade_layout
from layout.engines.base import Options
from layout.store import connect
from tests.engines.mysql.shop import editing, edits_of, global_setting, shop


@pytest.fixture
def lax(server):
    with global_setting(server, "sql_mode", "NO_ZERO_DATE"):
        yield


def altered(site, old, value, step, options=""):
    table = f"CREATE TABLE t (a {old}) {options}"
    ensure_layout(site.url, Layout([table, f"INSERT INTO t VALUES ({value})"]))
    return Layout(f"{table}; {step}", version=2, upgrades={2: step})


@pytest.mark.parametrize("options", ["", "ENGINE=MyISAM"])
@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("VARCHAR(9)", "'too long'", "VARCHAR(5)"),
        ("VARCHAR(9)", "'a       '", "VARCHAR(5)"),
        ("VARCHAR(9)", "'a '", "CHAR(9)"),
        ("VARCHAR(9)", "'1.5'", "INT"),
        ("INT", "300", "TINYINT"),
        ("INT", "NULL", "INT NOT NULL"),
        ("INT", "16777217", "FLOAT"),
        ("DECIMAL(5, 2)", "1.25", "DECIMAL(5, 1)"),
        ("DOUBLE", "1.5", "INT"),
        ("DOUBLE", "1.23456789012", "FLOAT"),
        ("DATETIME", "'2020-01-01 10:00:00'", "DATE"),
        ("DATETIME(3)", "'2020-01-01 10:00:00.5'", "DATETIME"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_and_kept(site, lax, old, value, new, options):
    layout = altered(site, old, value, f"ALTER TABLE t MODIFY a {new}", options)
    before = site.rows("t")
    with pytest.raises(UpgradeError):
        upgrade_layout(site.url, layout)
    assert site.rows("t") == before
    assert check_layout(site.url, layout).reason == "older"


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("VARCHAR(9)", "'short'", "VARCHAR(5)"),
        ("DECIMAL(5, 2)", "1.20", "DECIMAL(5, 1)"),
        ("DECIMAL(5, 2)", "1.10", "DOUBLE"),
        ("FLOAT", "0.5", "DECIMAL(5, 1)"),
        ("DOUBLE", "0.5", "FLOAT"),
        ("TEXT", "'2020-01-01'", "DATE"),
        ("DATETIME(3)", "'2020-01-01 00:00:00'", "DATE"),
    ],
)
def test_values_that_fit_pass(site, lax, old, value, new):
    layout = altered(site, old, value, f"ALTER TABLE t MODIFY a {new}")
    assert upgrade_layout(site.url, layout).action == "upgraded"


def test_a_table_with_zero_dates_can_be_altered(site, lax):
    table = "CREATE TABLE t (a INT, z DATE NOT NULL DEFAULT '0000-00-00')"
    site.run("SET sql_mode = ''", table, "INSERT INTO t (a) VALUES (1)")
    with editing(site.url) as (_, run):
        run("ALTER TABLE t MODIFY a BIGINT")
    assert site.rows("t") == [(1, "0000-00-00")]


def test_alter_ignore_is_refused(servers):
    site = servers("mariadb").new_site()
    layout = altered(site, "VARCHAR(9)", "'too long'", "ALTER IGNORE TABLE t MODIFY a VARCHAR(3)")
    with pytest.raises(UpgradeError, match="ALTER IGNORE"):
        upgrade_layout(site.url, layout)
    assert site.rows("t") == [("too long",)]


def test_the_author_may_choose_to_cut_and_round(site, lax):
    site.run("CREATE TABLE t (a VARCHAR(9), b DECIMAL(5, 2))", "INSERT t VALUES ('too long', 1.25)")
    with editing(site.url) as (edits, run), edits.scope(False):
        run("ALTER TABLE t MODIFY b INT")
        run("SET @old = @@sql_mode, sql_mode = ''")
        run("ALTER TABLE t MODIFY a VARCHAR(3)")
        run("SET sql_mode = @old")
        with pytest.raises(pymysql.DataError):
            run("ALTER TABLE t MODIFY a VARCHAR(2)")
    assert site.rows("t") == [("too", 1)]


def test_a_body_is_recorded_with_the_servers_own_mode(site, lax):
    site.run("CREATE TABLE t (a INT)")
    with editing(site.url) as (_, run):
        run("INSERT INTO t VALUES (1)")
        run("CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.a = 1")
        run("INSERT INTO t VALUES (1)")
        run("SET sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT')")
        run("CREATE PROCEDURE p() DO 1")
    assert site.run("SHOW CREATE TRIGGER g")[0][1] == "NO_ZERO_DATE"
    assert site.run("SHOW CREATE PROCEDURE p")[0][1] == "PIPES_AS_CONCAT,NO_ZERO_DATE"


def test_a_setting_holds_for_its_step_and_a_user_variable_stays(site):
    site.run("CREATE TABLE t (a INT)", "CREATE PROCEDURE p() SET unique_checks = 0")
    query = "SELECT @@foreign_key_checks, @@unique_checks, @@div_precision_increment, @mine"
    with editing(site.url) as (edits, run):
        with edits.scope(False):
            run("SET foreign_key_checks = 0, div_precision_increment = 9, @mine = 7")
            run("CALL p()")
            run("INSERT INTO t VALUES (1)")
            assert run(query) == [(0, 0, 9, 7)]
        assert run(query) == [(1, 1, 4, 7)]


TABLES = [
    "CREATE TABLE t (id INT, n INT)",
    "CREATE TABLE trail (id INT)",
    "CREATE TABLE other (id INT, n INT)",
]


def trigger(body):
    return f"CREATE TRIGGER g AFTER UPDATE ON t FOR EACH ROW {body}"


def test_a_step_that_breaks_a_trigger_is_refused(site):
    first, step = (
        [*TABLES, trigger("INSERT INTO trail VALUES (new.id)")],
        "ALTER TABLE trail ADD b INT",
    )
    ensure_layout(site.url, Layout(first))
    with pytest.raises(UpgradeError, match="trigger g does not compile"):
        upgrade_layout(site.url, Layout([*first, step], version=2, upgrades={2: step}))


@pytest.mark.parametrize(
    ("body", "change"),
    [
        ("INSERT INTO trail SELECT id FROM other WHERE n = OLD.n", "ALTER TABLE trail ADD b INT"),
        ("INSERT INTO trail (id) VALUES (NEW.id)", "ALTER TABLE trail ADD b INT NOT NULL"),
        ("INSERT INTO trail SET id = NEW.id", "RENAME TABLE trail TO gone"),
        ("SET @x = NEW.n", "ALTER TABLE t DROP n"),
        ("IF EXISTS (SELECT 1 FROM other WHERE n) THEN DO 1; END IF", "DROP TABLE other"),
        ("BEGIN DECLARE id INT; SELECT n INTO id FROM other; END", "ALTER TABLE other DROP n"),
        (
            "BEGIN DECLARE a, id INT; IF a THEN DO 1; ELSE REPLACE trail VALUES (id); END IF; END",
            "ALTER TABLE trail ADD b INT",
        ),
        ("UPDATE other SET n = NEW.n WHERE id = OLD.id", "ALTER TABLE other CHANGE n m INT"),
    ],
)
def test_a_trigger_that_would_fail_is_a_fault(site, body, change):
    site.run(*TABLES, trigger(body))
    with editing(site.url) as (edits, run):
        assert not edits.faults()
        run(change)
        ((fault, _),) = edits.faults()
    assert fault.startswith("trigger g does not compile")


@pytest.mark.parametrize(
    "body",
    [
        "BEGIN CREATE TEMPORARY TABLE IF NOT EXISTS x (a INT); INSERT INTO x VALUES (1); END",
        "BEGIN DECLARE CONTINUE HANDLER FOR 1146 DO 1; DELETE FROM optional; END",
        "BEGIN DECLARE k INT DEFAULT 1; DELETE FROM other WHERE k = 1 ORDER BY k LIMIT k; END",
        "BEGIN DECLARE k INT; INSERT INTO trail SELECT 1 FROM other WHERE COALESCE(n, k = 1); END",
        "BEGIN DECLARE c CURSOR FOR SELECT id FROM other WHERE n = NEW.n; OPEN c; CLOSE c; END",
        "SET @x = CASE WHEN NEW.n THEN REPLACE('a', 'b', 'c') ELSE INSERT('a', 1, 1, 'b') END",
        "SET @x = (SELECT max(id) FROM other o WHERE n IN (SELECT id FROM trail WHERE id = o.n))",
        "INSERT INTO other (id) VALUES (`new`.`ID`) ON DUPLICATE KEY UPDATE n = VALUES(id) + OLD.n",
    ],
)
def test_a_trigger_that_works_is_no_fault(site, body):
    site.run(*TABLES, trigger(body), "INSERT INTO t VALUES (1, 1)", "UPDATE t SET n = 2")
    with editing(site.url) as (edits, _):
        assert not edits.faults()


def test_only_the_foreign_keys_of_written_tables_are_scanned(site):
    site.run(
        "CREATE TABLE p (id INT PRIMARY KEY)",
        "CREATE TABLE c (p INT, FOREIGN KEY (p) REFERENCES p (id))",
        "SET foreign_key_checks = 0",
        "INSERT INTO c VALUES (1)",
    )
    with editing(site.url) as (edits, _):
        found = [edits.violations(written).total() for written in (None, ["p"], ["c"], ["x"], [])]
    assert found == [1, 1, 1, 0, 0]


def test_each_object_can_be_created_from_its_rendering(site):
    layout = shop(
        """
        CREATE TRIGGER later BEFORE INSERT ON orders FOR EACH ROW SET NEW.total = 1;
        CREATE TRIGGER earlier BEFORE INSERT ON orders FOR EACH ROW PRECEDES rounded SET @a = 1;
        CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM log;
        SET sql_mode = '';
        CREATE TABLE old (d DATE NOT NULL DEFAULT '0000-00-00');
        CREATE FUNCTION loose() RETURNS INT DETERMINISTIC RETURN 1 / 0;
        """
    )
    order = (
        "orders customers shelves log old label loose big a_few forget later earlier rounded tidy"
    )
    with connect(site.url, layout, Options()) as db, edits_of(db) as (edits, run):
        catalog = db.expected.catalog(layout)
        by_name = {item.name: item for item in catalog}
        for name in [*order.split(), "total"]:
            if name == "total":
                run("DROP INDEX total ON orders")
            for sql in edits.creation(by_name[name], catalog):
                run(sql)
        assert run("SELECT @@foreign_key_checks") == [(1,)]
    assert diff_layout(site.url, layout) == []


def test_a_view_that_a_change_breaks_is_a_fault(site):
    site.run(*TABLES, "CREATE VIEW v AS SELECT n FROM other")
    with editing(site.url) as (edits, run):
        assert not edits.faults()
        run("ALTER TABLE other DROP n")
        assert list(edits.faults()) == [("view v does not compile", None)]
