"""Verification follows the step's own work, and refuses before the commit whatever it can."""

from contextlib import suppress

import pytest

from layout import Layout, UpgradeError, check_layout, ensure_layout, upgrade_layout
from tests.contract.refusals import failed, refused
from tests.contract.scores import with_steps
from tests.engines.mysql.shop import global_setting

BASE = """
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
CREATE TABLE queue (id INT PRIMARY KEY);
CREATE TABLE other (id INT PRIMARY KEY);
CREATE TABLE parts (id INT PRIMARY KEY) PARTITION BY RANGE (id)
    (PARTITION low VALUES LESS THAN (2), PARTITION high VALUES LESS THAN MAXVALUE);
CREATE TABLE spare (id INT PRIMARY KEY);
CREATE TABLE isam (id INT PRIMARY KEY) ENGINE=MyISAM;
CREATE VIEW waiting AS SELECT id FROM queue;
CREATE TRIGGER served AFTER UPDATE ON t FOR EACH ROW DELETE FROM queue WHERE id = new.n;
CREATE PROCEDURE serve() DELETE FROM queue WHERE id = 1;
"""


@pytest.fixture
def store(site):
    ensure_layout(site.url, Layout(BASE))
    site.run(
        *(f"INSERT INTO {name} VALUES (1, 1), (2, 2)" for name in ("t", "child")),
        *(f"INSERT INTO {name} VALUES (1), (2)" for name in ("queue", "other", "parts")),
    )
    site.run("INSERT INTO isam VALUES (1), (2)")
    return site


def after(*steps, more=""):
    return with_steps(*steps, statements=BASE + more)


def test_a_loss_is_refused_with_the_rows_still_there_however_it_is_reached(store):
    for step, table in [
        ("-- allow_loss: t\nDELETE FROM t WHERE id = 1", "child"),
        ("-- allow_loss: t\nUPDATE t SET n = 2", "queue"),
        ("CALL serve()", "queue"),
        ("DELETE FROM waiting WHERE id = 1", "queue"),
        ("DELETE q FROM queue q JOIN other o ON o.id = q.id", "queue"),
        ("DELETE FROM other; INSERT INTO other VALUES (5)", "other"),
        ("TRUNCATE other", "other"),
        ("DROP TABLE other; CREATE TABLE other (id INT PRIMARY KEY)", "other"),
        ("ALTER TABLE parts TRUNCATE PARTITION low, high", "parts"),
        ("ALTER TABLE parts EXCHANGE PARTITION low WITH TABLE spare", "parts"),
        (lambda step: step.executemany("DELETE FROM other WHERE id = %s", [[1], [2]]), "other"),
    ]:
        refused(store, after(step), f"table {table} (had 2|would lose|was dropped)")
    step = "ALTER TABLE parts DROP PARTITION low"
    refused(store, after(step, more=step), "table parts would lose 1 row")
    if "MariaDB" in store.run("SELECT VERSION()")[0][0]:  # MySQL updates the row in place
        refused(store, after("REPLACE INTO t VALUES (1, 1)"), "table child had 2 rows")


def test_a_loss_is_followed_through_a_rename(store):
    rename = "ALTER TABLE other RENAME TO renamed;"
    failed(store, after(rename + "DELETE FROM renamed", more=rename), "renamed had 2 rows")
    assert len(store.rows("renamed")) == 2


@pytest.mark.parametrize(
    ("swap", "kept"),
    [
        ("DROP TABLE other; RENAME TABLE fresh TO other", "other"),
        ("RENAME TABLE other TO stale, fresh TO other; DROP TABLE stale", "stale"),
    ],
)
def test_a_table_is_not_dropped_for_a_successor_that_lacks_rows(store, swap, kept):
    fill = "CREATE TABLE fresh LIKE other; INSERT INTO fresh VALUES (1);"
    failed(store, after(fill + swap), f"table {kept} had 2 rows and now has 1")
    assert len(store.rows(kept)) == 2
    mend = "; ".join(
        f"INSERT INTO {'fresh' if kept == 'other' else 'other'} VALUES (2); {sql}"
        if sql.startswith("DROP")
        else sql
        for sql in swap.split("; ")
    )
    assert upgrade_layout(store.url, after(fill + mend)).action == "upgraded"


@pytest.mark.parametrize("kind", ["(id)", "COLUMNS (id)"])
def test_rows_that_no_reorganised_partition_takes_are_a_loss(site, kind):
    table = (
        f"CREATE TABLE t (id INT) PARTITION BY LIST {kind} (PARTITION p VALUES IN (1, 2, NULL));"
    )
    ensure_layout(site.url, Layout(table))
    site.run("INSERT INTO t VALUES (1), (2), (NULL)")
    step = "ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1), PARTITION q {})"
    lossy, sound = step.format("VALUES IN (3)"), step.format("VALUES IN (NULL, 2)")
    refused(site, with_steps(lossy, statements=table + lossy), "would lose 2 rows")
    assert upgrade_layout(site.url, with_steps(sound, statements=table + sound)).steps


def test_rows_that_come_back_are_no_loss(store):
    undone = "SAVEPOINT s", "DELETE FROM t", "DELETE FROM other", "ROLLBACK TO s"
    steps = (
        lambda step: [step.execute(sql) for sql in undone],
        "DELETE FROM other; INSERT INTO other SELECT id FROM t",
    )
    assert upgrade_layout(store.url, after(*steps)).to_version == 3


def test_others_writes_do_not_fail_a_step(store):
    def step(step):
        step.execute("INSERT INTO other VALUES (3)")
        if step.execute("SELECT * FROM t").fetchall():  # and so this is not the rehearsal
            store.run("DELETE FROM queue WHERE id = 1", "DELETE FROM other WHERE id = 2")

    assert upgrade_layout(store.url, after(step)).action == "upgraded"


def test_a_step_reads_no_table_that_it_does_not_write(store):
    add, connection, sent = "ALTER TABLE t ADD c INT;", store.connect(), []
    query = connection.query
    connection.query = lambda sql, *rest: (sent.append(str(sql)), query(sql, *rest))[1]
    upgrade_layout(connection, after(f"{add} INSERT INTO other VALUES (3)", more=add))
    counts = [sql for sql in sent if sql.startswith("SELECT count(*) FROM `")]
    # MyISAM keeps the number of its rows, and `child` is for the foreign keys to scan or not.
    assert {sql.split("`")[1] for sql in counts} - {"isam", "child"} == {"other"}


def test_ddl_that_the_server_refuses_has_lost_nothing(store):
    def step(step):
        step.allow_loss("t")
        with pytest.raises(Exception, match="foreign key"):
            step.execute("TRUNCATE t")

    assert upgrade_layout(store.url, after(step)).action == "upgraded"


VALUES = """CREATE TABLE v (
    id INT NOT NULL{}, s VARCHAR(9) CHARACTER SET latin1, u VARCHAR(9) CHARACTER SET utf8mb4,
    d DECIMAL(5, 2), f FLOAT, at DATETIME(3), b BLOB, j JSON
);"""


@pytest.fixture(params=[" PRIMARY KEY", ""], ids=["keyed", "keyless"])
def values(request, site):
    sql = VALUES.format(request.param)
    ensure_layout(site.url, Layout(sql))
    site.run(
        "INSERT INTO v VALUES (1, 'é ', '雪', 10.25, 0.1, '2020-01-01 10:00:00.5', "
        "repeat('a', 5000), '[1]'), (2, NULL, NULL, 100, NULL, NULL, NULL, NULL)"
    )
    return sql


def test_a_change_of_any_byte_is_refused_beforehand(site, values):
    for step, column in [
        ("ALTER TABLE v MODIFY d DECIMAL(5, 1)", "d"),
        ("ALTER TABLE v CHANGE at moment DATETIME NULL AFTER id", "at"),
        ("ALTER TABLE v MODIFY s CHAR(9)", "s"),
        ("ALTER TABLE v CONVERT TO CHARACTER SET latin1", "u"),
        ("ALTER TABLE v ADD c INT DEFAULT 0; ALTER TABLE v MODIFY d DECIMAL(5, 1)", "d"),
        ("UPDATE v SET s = 'é' WHERE id = 1", "s"),
        ("UPDATE v SET b = concat(repeat('a', 4999), 'b') WHERE id = 1", "b"),
    ]:
        layout = with_steps(step, statements=values + step * step.startswith("ALTER"))
        refused(site, layout, rf"column v\.{column}: 1 value differs")


def test_a_wider_type_or_another_character_set_is_no_change(site, values):
    step = """ALTER TABLE v MODIFY id BIGINT NOT NULL, MODIFY d DECIMAL(9, 4), MODIFY f DOUBLE,
        MODIFY at DATETIME(6), MODIFY b LONGBLOB;
        ALTER TABLE v CONVERT TO CHARACTER SET utf8mb4;"""
    assert upgrade_layout(site.url, with_steps(step, statements=values + step)).steps


def test_no_spelling_hides_a_conversion(site, server):
    table = "CREATE TABLE t (É VARCHAR(9));"
    ensure_layout(site.url, Layout(table))
    site.run("INSERT INTO t VALUES ('007')")
    waits = ["NOWAIT MODIFY É INT", "WAIT 3 CHANGE É b INT"] * (server.flavour == "mariadb")
    for step in (f"ALTER TABLE t {clause}" for clause in ["MODIFY é INT", *waits]):
        refused(site, with_steps(step, statements=table + step), "1 value differs")


def test_long_and_many_columns_are_proved(site):
    many = "".join(f", c{number} VARCHAR(9)" for number in range(150))
    table = f"CREATE TABLE t (a VARCHAR(12000){many}) CHARSET utf8mb3;"
    ensure_layout(site.url, Layout(table))
    site.run("INSERT INTO t (a, c149) VALUES ('é', 'x')")
    step = "ALTER TABLE t MODIFY a VARCHAR(13000) CHECK (a IS NOT NULL OR TRUE);"
    step += "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4"
    site.run("INSERT INTO t () VALUES ()")
    assert upgrade_layout(site.url, with_steps(step, statements=table + step)).steps


def test_values_are_proved_where_each_table_needs_a_primary_key(servers):
    site, table = servers("mysql").new_site(), "CREATE TABLE t (id INT PRIMARY KEY, n INT);"
    ensure_layout(site.url, Layout(table))
    site.run("INSERT INTO t VALUES (1, 1)")
    ddl = "ALTER TABLE t MODIFY n BIGINT;"
    layout = with_steps(f"{ddl} UPDATE t SET n = 1", statements=table + ddl)
    with global_setting(servers("mysql"), "sql_require_primary_key", 1):
        assert upgrade_layout(site.url, layout).action == "upgraded"


def test_a_procedure_does_not_commit_values_that_are_not_proved(site, values):
    site.run("CREATE PROCEDURE done() COMMIT")

    def step(step):
        step.execute("UPDATE v SET d = 0")
        step.execute("CALL done()")

    for each in step, "UPDATE v SET d = 0; CALL done()":
        refused(site, with_steps(each, statements=values), r"v\.d: 2 values")


def test_a_procedure_that_commits_and_then_fails_leaves_the_upgrade_unfinished(site):
    body = "INSERT INTO t VALUES (1); COMMIT; SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'no'"
    statements = ["CREATE TABLE t (a INT)", f"CREATE PROCEDURE p() BEGIN {body}; END"]
    ensure_layout(site.url, Layout(statements))
    failed(site, layout := with_steps("CALL p()", statements=statements), "no")
    assert (site.rows("t"), check_layout(site.url, layout).reason) == ([(1,)], "unfinished")


def test_values_that_have_moved_are_still_held(site, values):
    ddl = "ALTER TABLE v ADD c TEXT;", "ALTER TABLE v DROP s;"
    step = f"{ddl[0]} UPDATE v SET c = s; {ddl[1]} UPDATE v SET c = NULL"
    for _ in range(2):
        failed(site, with_steps(step, statements=values + "".join(ddl)), r"v\.c: 1 value")
    assert site.run("SELECT c FROM v WHERE id = 1") == [("é ",)]


def test_a_step_that_catches_a_refusal_is_refused_all_the_same(site, values):
    def step(step):
        step.execute("UPDATE v SET d = 0")
        with suppress(UpgradeError):
            step.execute("CREATE TABLE more (a INT)")

    layout = with_steps(step, statements=values + "CREATE TABLE more (a INT)")
    refused(site, layout, r"v\.d: 2 values")


def test_what_cannot_be_proved_beforehand_is_refused(store):
    refused(store, after("DELETE FROM isam WHERE id = 1"), "cannot be rolled back")
    refused(store, after("UPDATE isam SET id = id + 5"), "cannot be rolled back")
    refused(store, after("TRUNCATE other; INSERT INTO other VALUES (1), (2)"), "2 rows")
