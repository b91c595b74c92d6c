"""MySQL's drafts join a table's changes, and a repair finds out before any DDL."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from unittest.mock import ANY

import pytest

from layout import Layout, LayoutError, check_layout, ensure_layout, repair_layout, upgrade_layout
from tests.contract.drafts import Project, points_in, statements_in
from tests.support.inside import before_each_statement

T = "CREATE TABLE t (id INT NOT NULL PRIMARY KEY, a INT, b VARCHAR(9));"
ROW = "INSERT INTO t (id, a, b) VALUES (1, 1, 'x')"
CHILD = "CREATE TABLE c (t_id {}, CONSTRAINT up FOREIGN KEY (t_id) REFERENCES t (id));"
TRIGGER = "CREATE TRIGGER {} BEFORE INSERT ON t FOR EACH ROW SET NEW.a = NEW.a {};"
ROUTINE = "DELIMITER //\nCREATE PROCEDURE p() BEGIN SELECT {}; SELECT 2; END//\nDELIMITER ;\n"


@pytest.fixture(params=["mysql", "mariadb"])
def app(request, servers, cli):
    return Project(servers(request.param).new_site(), cli)


def test_a_tables_changes_are_one_statement_that_puts_each_column_in_its_place(app):
    after = """CREATE TABLE t (n INT, id INT NOT NULL PRIMARY KEY, b VARCHAR(20) NOT NULL, a INT,
        UNIQUE KEY one (b), KEY two (n), CONSTRAINT three CHECK (a > 0));"""
    [statement] = statements_in(app.change(T + "CREATE INDEX gone ON t (a);", after, ROW).draft())
    assert statement.startswith("ALTER TABLE `t` DROP INDEX `gone`, ADD COLUMN `n`")
    app.upgrade()
    assert app.site.rows("t") == [(None, 1, "x", 1)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (T + CHILD.format("INT"), T.replace("id INT", "id BIGINT") + CHILD.format("BIGINT")),
        (
            T + TRIGGER.format("z", "* 1"),
            T + TRIGGER.format("y", "+ 0") + TRIGGER.format("z", "* 1"),
        ),
        (f"{T}\n{ROUTINE.format(1)}", f"{T}\n{ROUTINE.format(3)}"),
        (T, T.replace(";", " PARTITION BY HASH (id) PARTITIONS 2;")),
        (T, T.replace(";", " COLLATE utf8mb4_bin;")),
        (T, T + "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM t;"),
    ],
)
def test_each_kind_is_changed_by_a_draft_and_changed_back_by_a_repair(app, before, after):
    app.change(before, after, ROW).draft("--accept")
    app.upgrade()
    assert repair_layout(app.site.url, app.layout, version=1).to_version == 1
    assert app.site.rows("t") == [(1, 1, "x")]


@pytest.mark.parametrize("value", ["'007'", "'no number'"])
def test_a_conversion_in_a_later_statement_is_tried_before_the_first(app, value):
    site, layout = app.site, Layout(T + "CREATE TABLE z (code INT);")
    ensure_layout(site.url, layout)
    site.run("CREATE VIEW stray AS SELECT 1", "ALTER TABLE z MODIFY code VARCHAR(9)")
    site.run(f"INSERT INTO z VALUES ({value})")
    before = site.contents()
    for dry_run in True, False:
        with pytest.raises(LayoutError, match=r"(?s)was not changed.*code"):
            repair_layout(site.url, layout, dry_run=dry_run)
    assert site.contents() == before


def test_a_repair_that_is_cut_short_only_marks_the_header_and_is_planned_afresh(app):
    site, layout = app.site, Layout(T + "CREATE VIEW v AS SELECT a FROM t;")
    ensure_layout(site.url, layout)
    site.run(ROW, "DROP VIEW v", "CREATE INDEX stray ON t (a)")
    header = check_layout(site.url, layout).header

    def interrupt(text):
        if text == "verifying":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        repair_layout(site.url, layout, progress=interrupt)
    assert check_layout(site.url, layout).header == header._replace(
        details={**header.details, "repair": ANY}
    )
    site.run("DROP VIEW v")
    assert len(repair_layout(site.url, layout).statements) == 1
    assert check_layout(site.url, layout).verdict == "compatible"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("g INT PRIMARY KEY", "g INT AUTO_INCREMENT PRIMARY KEY"),
        ("g INT AS (a * 2) VIRTUAL", "g INT"),
        ("g TINYTEXT CHARACTER SET latin1", "g TINYTEXT CHARACTER SET utf8mb4"),
    ],
)
def test_a_change_that_may_alter_a_value_within_one_type_is_a_point_to_confirm(app, before, after):
    app.change(*(f"CREATE TABLE t (a INT, {each});" for each in (before, after)))
    [point] = points_in(app.draft())
    assert "column t.g" in point


def test_partitions_that_may_have_no_place_for_a_row_are_a_hazard(app):
    table = "CREATE TABLE t (a INT) PARTITION BY LIST (a) (PARTITION p VALUES IN ({}));"
    assert "depends-on-rows t" in app.change(table.format("1, 2"), table.format("1")).draft()


def test_a_failed_repair_admits_that_it_has_moved_anothers_foreign_key(app):
    table = "CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, a INT, g TINYINT AS (a) STORED);"
    site, layout = app.site, Layout(table, ignore=["theirs"])
    ensure_layout(site.url, layout)
    site.run("ALTER TABLE t DROP g, MODIFY k VARCHAR(20)", "INSERT INTO t VALUES ('k', 1000)")
    site.run("CREATE TABLE theirs (k VARCHAR(20), FOREIGN KEY (k) REFERENCES t (k))")
    before = site.contents()
    with pytest.raises(LayoutError) as raised:
        repair_layout(site.url, layout)
    assert site.contents() != before
    assert "part of the repair may stand" in str(raised.value)


def test_a_repair_whose_first_statement_times_out_warns_of_no_change(app):
    site = app.site
    ensure_layout(site.url, layout := Layout(T))
    site.run("CREATE INDEX stray ON t (a)")
    before = site.contents()
    with closing(site.connect()) as reader:
        reader.begin()
        reader.cursor().execute("SELECT * FROM t")
        with pytest.raises(LayoutError, match="still locked after 1 s") as raised:
            repair_layout(site.url, layout, timeout=1)
    assert "may stand" not in str(raised.value)
    assert site.contents() == before


@pytest.mark.parametrize("has_run", [True, False])
@pytest.mark.parametrize("verb", [repair_layout, upgrade_layout])
def test_ctrl_c_at_the_first_ddl_restores_the_header_only_if_that_did_not_run(app, verb, has_run):
    """A driver that is written in C lets the interrupt through only once the server has replied."""
    site, index = app.site, "CREATE INDEX added ON t (a)"
    ensure_layout(site.url, Layout(T))
    version = 1 if verb is repair_layout else 2
    layout = Layout(T + index, version=version, upgrades={2: index} if version == 2 else None)
    header, connection, has_begun = site.rows("_layout_header"), site.connect(), []

    def query(sql, *arguments, send=connection.query):
        if has_begun and re.match("(CREATE INDEX|ALTER TABLE).*added", sql):
            if has_run:
                send(sql)
            raise KeyboardInterrupt
        return send(sql, *arguments)

    def note(text):
        if "rehears" not in text:
            has_begun.append(text)

    connection.query = query
    with closing(connection), pytest.raises(KeyboardInterrupt):
        verb(connection, layout, progress=note)
    assert (site.rows("_layout_header") != header) == has_run
    verb(site.url, layout)
    assert check_layout(site.url, layout).verdict == "compatible"


def test_no_write_comes_between_an_old_trigger_and_the_new(site, cli, monkeypatch):
    form = """CREATE TABLE t (a int); CREATE TABLE trail (a int);
    CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW INSERT INTO trail VALUES ({});"""
    app = Project(site, cli).change(form.format(1), form.format(2))
    app.draft()
    writes = []

    def write():
        writes.append(pool.submit(site.run, "INSERT INTO t VALUES (1)"))
        wait(writes, timeout=0.2)

    before_each_statement(monkeypatch, write)
    with ThreadPoolExecutor() as pool:
        app.upgrade()
    assert len(site.rows("t")) == len(site.rows("trail")) == len(writes)
