"""A draft, a repair and a dump say what the statements say, and leave no gap that they can help."""

import pytest

from layout import Layout, LayoutError, ensure_layout, repair_layout, upgrade_layout
from tests.contract.drafts import Project, points_in, statements_in
from tests.engines.mysql.shop import global_setting

T = "CREATE TABLE t (id INT NOT NULL PRIMARY KEY, a INT{}) CHARSET utf8mb4;"
ROW = "INSERT INTO t (id, a) VALUES (1, 1)"
MASKED = ", e ENUM('ok','👍') DEFAULT '👍', s SET('?','👍'), f FLOAT NOT NULL DEFAULT 1.2345678"
TRIGGER = "CREATE TRIGGER {} BEFORE INSERT ON t FOR EACH ROW SET NEW.a = NEW.a {};"


@pytest.fixture
def app(site, cli):
    return Project(site, cli)


def assert_unmasked(site, table="t"):
    site.run(f"INSERT INTO {table} (id, s) VALUES (9, 3)")
    query = f"SELECT e, s, f + 0e0 FROM {table} WHERE id = 9"
    assert site.run(query) == [("👍", "?,👍", 1.2345677614212036)]


def test_a_draft_has_what_the_servers_rendering_loses(app):
    other = T.format(MASKED).replace(" t ", " u ") + "CREATE INDEX i ON u (a);"
    app.change(T.format(""), T.format(MASKED) + other, ROW).draft("--accept")
    app.upgrade()
    assert_unmasked(app.site)
    assert_unmasked(app.site, "u")


def test_a_change_in_only_what_the_rendering_loses_is_drafted(app):
    before = MASKED.replace("👍", "👎").replace("78", "7")
    app.change(T.format(before), T.format(MASKED)).draft("--accept")
    app.upgrade()
    assert_unmasked(app.site)


def test_a_repair_has_what_the_servers_rendering_loses(site):
    ensure_layout(site.url, layout := Layout(T.format(MASKED)))
    site.run("ALTER TABLE t DROP e, DROP s, DROP f")
    repair_layout(site.url, layout, create_missing=True)
    assert_unmasked(site)


def test_a_dump_has_what_the_servers_rendering_loses_or_says_so(server, site, url_with, cli):
    site.run(T.format(MASKED), ROW)
    ensure_layout((copy := server.new_site()).url, Layout(cli("dump", site.url).stdout))
    assert_unmasked(copy)
    reader = url_with("SELECT, SHOW VIEW, TRIGGER, EVENT, EXECUTE", site)
    assert "-- Not known: column t.e: a ? may stand for" in cli("dump", reader).output


def test_a_draft_leaves_to_the_store_what_the_statements_leave_to_it(app):
    before = "CREATE TABLE t (a VARCHAR(9));"
    after = """CREATE TABLE t (a VARCHAR(20), b TEXT);
        CREATE TABLE u (c VARCHAR(9), d CHAR(1) COLLATE ascii_bin); CREATE INDEX i ON u (c);"""
    app.site.run("ALTER DATABASE COLLATE utf8mb4_bin")
    draft = app.change(before, after).draft("--accept")
    assert draft.count("COLLATE") == 1
    app.upgrade()


def test_a_new_column_that_needs_a_value_is_filled_by_the_author(app):
    stamp = ", at DATETIME ON UPDATE CURRENT_TIMESTAMP"
    app.change(T.format(stamp), T.format(f", n CHAR(2) NOT NULL UNIQUE{stamp}"), ROW)
    draft = app.draft("--accept")
    app.step.write_text(draft.replace("NULL /* write this */", "concat('n', id)"))
    app.upgrade()
    assert app.site.rows("t") == [(1, 1, "n1", None)]


def test_a_conversion_is_refused_before_a_new_column_is_added(app):
    after = T.format(", b INT, n INT NOT NULL")
    app.change(T.format(", b CHAR(3)"), after, "INSERT INTO t VALUES (1, 1, '007')")
    draft = app.draft("--accept")
    app.step.write_text(draft.replace("NULL /* write this */", "1"))
    before = app.site.contents()
    with pytest.raises(LayoutError, match=r"t\.b"):
        app.upgrade()
    assert app.site.contents() == before


def test_a_draft_names_the_zone_in_which_it_converts(app, server):
    row = "INSERT INTO t VALUES (1, 1, '2020-01-01')"
    app.change(T.format(", m DATETIME"), T.format(", m TIMESTAMP NULL"), row)
    assert any("time zone +00:00" in point for point in points_in(app.draft()))
    app.draft("--accept", "--amend")
    with global_setting(server, "time_zone", "+09:00"):
        app.upgrade()
    assert app.site.run("SELECT UNIX_TIMESTAMP(m) FROM t") == [(1577836800,)]


def test_a_column_that_expressions_use_is_renamed(app, server):
    index = ", INDEX i (({0} + {1}))" if server.flavour == "mysql" else ""
    table = "CREATE TABLE t ({0} INT CHECK ({0} > 0), {1} INT, g INT AS ({0} + 1), "
    table += f"CONSTRAINT k CHECK ({{0}} < {{1}}){index});"
    app.change(table.format("a", "b"), table.format("x", "y"), "INSERT INTO t (a, b) VALUES (1, 2)")
    draft = app.draft("--accept", "--rename", "t.a=x", "--rename", "t.b=y")
    assert len(statements_in(draft)) == 2
    app.upgrade()
    assert app.site.rows("t") == [(1, 2, 2)]


def test_comments_and_storage_options_are_drafted(app, server):
    before = "CREATE TABLE t (a INT COMMENT 'old', b INT COMMENT 'old', KEY k (a)) MAX_ROWS 9;"
    after = """CREATE TABLE t (a INT COMMENT 'it''s new', b INT, KEY k (a) COMMENT 'key')
        COMMENT 'table' STATS_PERSISTENT 1;"""
    assert len(statements_in(app.change(before, after).draft("--accept"))) == 1
    app.upgrade()
    shown = "SHOW CREATE TABLE t"
    assert app.site.run(shown) == server.new_site().run(after, shown)


def test_a_column_of_a_versioned_table_is_repaired_unless_its_history_would_change(servers):
    site = servers("mariadb").new_site()
    ensure_layout(site.url, layout := Layout("CREATE TABLE t (a INT) WITH SYSTEM VERSIONING"))
    site.run("SET system_versioning_alter_history = KEEP", "ALTER TABLE t MODIFY a CHAR(3)")
    site.run("INSERT INTO t VALUES ('007')")
    site.run("UPDATE t SET a = '7'")
    with pytest.raises(LayoutError, match="'007' becomes 7"):
        repair_layout(site.url, layout)
    repair_layout(site.url, layout, allow_loss=["t.a"])
    assert site.run("SELECT a FROM t FOR SYSTEM_TIME ALL") == [(7,), (7,)]


def test_a_trigger_is_there_while_its_table_is_copied(app, server):
    before = T.format("") + TRIGGER.format("y", "+ 1") + TRIGGER.format("z", "* 2")
    after = T.replace("a INT", "a BIGINT").format("") + TRIGGER.format("x", "+ 10")
    after += TRIGGER.format("y", "+ 2") + TRIGGER.format("z", "* 2")
    found = statements_in(app.change(before, after).draft("--accept"))
    drops = [number for number, sql in enumerate(found) if sql.startswith("DROP")]
    assert drops == ([] if server.flavour == "mariadb" else [len(found) - 2])
    app.upgrade()
    assert app.site.run(ROW, "SELECT a FROM t") == [(26,)]


@pytest.mark.parametrize("name", ["CONSTRAINT up", ""])
def test_a_foreign_key_that_changes_its_action_is_never_absent(app, name):
    child = f"CREATE TABLE c (t INT, {name} FOREIGN KEY (t) REFERENCES t (id){{}});"
    after = T.format(", n INT") + child.format(" ON DELETE CASCADE")
    found = statements_in(app.change(T.format("") + child.format(""), after).draft("--accept"))
    dropping = [sql for sql in found if "DROP FOREIGN KEY" in sql]
    assert dropping and all("REFERENCES" in sql for sql in dropping)
    app.upgrade()


def test_a_routine_that_is_made_anew_keeps_its_definer_or_is_refused(app, url_with):
    routine, site = "CREATE PROCEDURE p() SELECT {};", app.site
    app.change(T.format("") + routine.format(1), T.format("") + routine.format(2))
    app.draft("--accept")
    user = url_with("ALL", site).removeprefix("mysql://").partition("@")[0]
    site.run("DROP PROCEDURE p", routine.format(1).replace(" ", f" DEFINER={user}@localhost ", 1))
    with pytest.raises(LayoutError, match=f"procedure p runs as `{user}`"):
        upgrade_layout(url_with("ALL", site), app.layout, scratch=site.scratch)
    assert site.run("CALL p()") == [(1,)]
    app.upgrade()
    query = "SELECT DEFINER FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()"
    assert site.run(query) == [(f"{user}@localhost",)]
