"""DDL commits, so what it would lose is found before it runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pymysql
import pytest

from layout import (
    Layout,
    LayoutError,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.contract.consent import made, needs_consent, second
from tests.contract.refusals import refused
from tests.contract.scores import unrehearsed
from tests.engines.mysql.test_resumed_ddl import killed

T = "CREATE TABLE t (id INT PRIMARY KEY, n INT);"
ROWS = "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"
ADD = "ALTER TABLE t ADD b INT;"
only_mysql = pytest.mark.parametrize("server", ["mysql"], indirect=True)
only_mariadb = pytest.mark.parametrize("server", ["mariadb"], indirect=True)


def test_a_python_steps_delete_is_refused_before_its_alter_commits_it(site):
    made(site, T, ROWS)
    step = second(T + ADD, lambda step: (step.execute("DELETE FROM t"), step.execute(ADD)))
    refused(site, step, "had 3 rows")


@only_mariadb
def test_a_timestamp_that_becomes_not_null_is_not_filled_with_the_time(site):
    table = "CREATE TABLE t (at TIMESTAMP {})"
    made(site, table.format("NULL"), "INSERT INTO t VALUES (NULL)")
    step = "ALTER TABLE t MODIFY at TIMESTAMP NOT NULL"
    refused(site, second(table.format("NOT NULL"), step), r"t\.at: 1 value differs")


@pytest.mark.parametrize("step", ["TRUNCATE t", "ALTER TABLE t AUTO_INCREMENT = 1"])
def test_a_counter_goes_back_only_with_consent(site, step):
    table = "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)"
    made(site, table, "INSERT INTO t VALUES (50)", "DELETE FROM t")
    refused(site, second(table, step), r"counter of t\.id")


@only_mariadb
@pytest.mark.parametrize(
    "step", ["ALTER SEQUENCE s RESTART", "INSERT INTO s VALUES (1, 1, 999, 1, 1, 0, 0, 0)"]
)
def test_so_does_a_sequence(site, step):
    made(site, sequence := "CREATE SEQUENCE s MAXVALUE 999 NOCACHE", "DO NEXTVAL(s), NEXTVAL(s)")
    refused(site, second(sequence, step), "counter of s")


def test_a_table_that_takes_anothers_place_takes_its_counter(site):
    table = "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)"
    made(site, table, "INSERT INTO t VALUES (1), (50)", "DELETE FROM t WHERE id = 50")
    step = "CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t; DROP TABLE t; RENAME TABLE u TO t"
    upgrade_layout(site.url, second(table, step))
    assert site.run("INSERT INTO t VALUES ()", "SELECT max(id) FROM t") == [(51,)]


COUNTED = "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY);"
COPY = "CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t;"


@pytest.mark.parametrize(
    "step",
    [
        f"{COPY} DROP TABLE t; RENAME TABLE u TO t",
        f"{COPY} RENAME TABLE t TO old, u TO t; DROP TABLE old",
        "CREATE TABLE u SELECT id + 0 AS id FROM t; DROP TABLE t;"
        "ALTER TABLE u MODIFY id INT AUTO_INCREMENT PRIMARY KEY, RENAME TO t",
    ],
)
def test_and_does_so_if_the_upgrade_is_killed_as_the_old_one_goes(site, step):
    made(site, COUNTED, "INSERT INTO t VALUES (1), (50)", "DELETE FROM t WHERE id = 50")
    assert killed(site, second(COUNTED, step), "DROP", lambda sent: "DROP TABLE" in sent[-1])
    upgrade_layout(site.url, second(COUNTED, step))
    assert site.run("INSERT INTO t VALUES ()", "SELECT max(id) FROM t") == [(51,)]


@only_mariadb
def test_analyze_does_not_hide_a_write(site):
    made(site, T, ROWS)
    refused(site, second(T, "ANALYZE DELETE FROM t"), "had 3 rows")


def test_a_view_does_not_hide_what_its_function_does(site):
    body = "BEGIN UPDATE t SET n = 0; RETURN 1; END"
    statements = [T, f"CREATE FUNCTION f() RETURNS INT DETERMINISTIC {body}"]
    statements.append("CREATE VIEW v AS SELECT f() AS x")
    made(site, statements, ROWS)
    with pytest.raises(UpgradeError, match=r"t\.n: 3 values differ"):
        upgrade_layout(site.url, second(statements, "SELECT * FROM v"))
    assert site.rows("t") == [(1, 1), (2, 2), (3, 3)]


def test_a_merge_table_does_not_hide_a_delete(site):
    table = "CREATE TABLE t (id INT) ENGINE=MyISAM;"
    table += "CREATE TABLE m (id INT) ENGINE=MERGE UNION=(t);"
    made(site, table, "INSERT INTO t VALUES (1)")
    refused(site, second(table, "-- allow_loss: m\nDELETE FROM m"), "table t could lose")


@pytest.mark.parametrize(
    ("column", "value", "step"),
    [
        ("INT", "NULL", "SET sql_mode = ''; ALTER TABLE t ADD PRIMARY KEY (a)"),
        ("TIMESTAMP", "'2020-01-01'", "SET time_zone = '+05:30'; ALTER TABLE t MODIFY a DATETIME"),
    ],
)
def test_a_setting_does_not_hide_a_conversion(site, column, value, step):
    table = f"CREATE TABLE t (a {column} NULL);"
    made(site, table, f"INSERT INTO t VALUES ({value})")
    refused(site, second(table + step.partition(";")[2], step), "allow_loss: t")


def test_an_ordinary_users_step_may_change_the_quotes(site, url_with):
    made(site, T)
    step = "SET sql_mode = 'ANSI_QUOTES'; INSERT INTO t VALUES (1, 1)"
    assert upgrade_layout(url_with("ALL", site), second(T, step)).action == "upgraded"


def test_a_routine_that_is_made_anew_keeps_its_grants(site, url_with):
    old, new = (f"CREATE PROCEDURE p() SELECT {number};" for number in (1, 2))
    layout = made(site, old)
    user = url_with("SELECT", site).partition("//")[2].partition("@")[0]
    site.run(f"GRANT EXECUTE ON PROCEDURE p TO {user}@localhost WITH GRANT OPTION")
    grants = f"SHOW GRANTS FOR {user}@localhost"
    before = site.run(grants)
    upgrade_layout(site.url, second(new, f"DROP PROCEDURE p; {new}"))
    assert site.run(grants) == before
    repair_layout(site.url, layout.replace(version=2))
    assert (site.run("CALL p()"), site.run(grants)) == ([(1,)], before)


def test_a_value_that_arrives_while_a_repair_waits_is_kept(site):
    layout = made(site, T, ROWS, ADD)
    waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock'"
    with closing(site.connect()) as writer, ThreadPoolExecutor() as pool:
        writer.cursor().execute("UPDATE t SET b = 7 WHERE id = 1")
        repair = pool.submit(repair_layout, site.url, layout, timeout=60)
        waiting += " OR DB = DATABASE() AND INFO LIKE 'SELECT count(%SHARE%'"
        while not (repair.done() or site.run(f"{waiting} AND ID <> CONNECTION_ID()")):
            time.sleep(0.01)
        writer.commit()
        with pytest.raises(LayoutError, match=r"--allow-loss t\.b"):
            repair.result()
    assert site.rows("t")[0] == (1, 1, 7)


@only_mysql
def test_a_trigger_that_is_hidden_from_the_user_cannot_be_followed(site, url_with):
    tables = T + "CREATE TABLE u (id INT);"
    made(site, tables, ROWS, "CREATE TRIGGER g AFTER INSERT ON u FOR EACH ROW DELETE FROM t")
    rights = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE TEMPORARY TABLES"
    with pytest.raises(UpgradeError, match="hidden from this user"):
        upgrade_layout(url_with(rights, site), second(tables, "INSERT INTO u VALUES (1)"))
    assert len(site.rows("t")) == 3


TRIGGER = "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 1;"


@only_mysql
def test_a_trigger_that_the_binary_log_forbids_leaves_nothing_half_built(site, url_with):
    url = url_with("ALL", site)
    with pytest.raises(LayoutError, match="log_bin_trust_function_creators"):
        ensure_layout(url, Layout(T + TRIGGER), scratch=site.scratch)
    assert ensure_layout(url, Layout(T)).created
    with pytest.raises(UpgradeError, match=r"(?s)log_bin_trust_function_creators.*not changed"):
        upgrade_layout(url, second(T + ADD + TRIGGER, ADD + TRIGGER), scratch=site.scratch)
    assert check_layout(url, Layout(T)).verdict == "compatible"


@only_mariadb
def test_a_snapshot_conflict_that_a_step_catches_does_not_pass_for_success(site):
    def step(step):
        step.allow_loss("t.n")
        step.execute("SET innodb_snapshot_isolation = ON")
        keys = step.execute("SELECT id FROM t ORDER BY id").fetchall()
        site.run("UPDATE t SET n = 9 WHERE id = 2")
        for (key,) in keys:
            with suppress(pymysql.Error):
                step.execute("UPDATE t SET n = 0 WHERE id = %s", [key])

    made(site, T, ROWS)
    with pytest.raises(LayoutError, match="transaction has ended"):
        upgrade_layout(site.url, second(T, unrehearsed(step)))
    assert site.rows("t") == [(1, 1), (2, 9), (3, 3)]


def test_a_table_is_named_in_its_own_case(site):
    layout = made(site, T, ROWS, "CREATE TABLE T SELECT 1 AS id", ADD, "UPDATE t SET b = 1")
    with pytest.raises(LayoutError, match=r"--allow-loss t\.b"):
        repair_layout(site.url, layout, allow_loss=["T"])
    repair_layout(site.url, layout, allow_loss=["T", "t.B"])
    assert site.tables() == {"t", "_layout_header"}


@only_mariadb
def test_a_versioned_tables_history_needs_consent(site):
    extra = "CREATE TABLE old (a INT) WITH SYSTEM VERSIONING"
    layout = made(site, T, extra, "INSERT INTO old VALUES (1)", "COMMIT", "DELETE FROM old")
    needs_consent(site, layout, "old")


@pytest.mark.parametrize(
    ("meant", "found", "value"),
    [
        ("a VARCHAR(20)", "a FLOAT", "16777216"),
        ("a DECIMAL(5, 0)", "a DECIMAL(5, 2) AS (id * 2.5) STORED", "DEFAULT"),
    ],
)
def test_a_repair_converts_no_value_unasked(site, meant, found, value):
    table = "CREATE TABLE t (id INT, {})"
    drift = "DROP TABLE t", table.format(found), f"INSERT INTO t VALUES (1, {value})"
    needs_consent(site, made(site, table.format(meant), *drift), r"t\.a")


def test_a_repair_to_an_engine_that_holds_no_rows_needs_consent(site):
    drift = "ALTER TABLE t ENGINE=InnoDB", ROWS
    needs_consent(site, made(site, T.replace(";", " ENGINE=MERGE"), *drift), "t")


@pytest.mark.parametrize("is_virtual", [True, False])
def test_a_column_that_is_virtual_on_one_side_keeps_its_values_or_is_refused(site, is_virtual):
    tables = [f"CREATE TABLE t (id INT, a INT {kind})" for kind in ("AS (id * 2) VIRTUAL", "")]
    meant, found = tables if is_virtual else tables[::-1]
    row = f"INSERT INTO t VALUES (1, {'5' if is_virtual else 'DEFAULT'})"
    layout = made(site, meant, "DROP TABLE t", found, row)
    before = site.rows("t")
    try:
        repair_layout(site.url, layout)
    except LayoutError as error:
        assert "--allow-loss t.a" in str(error)
    assert site.rows("t") == before
