import pytest

from layout import InvalidLayoutError, Layout, diff_layout, ensure_layout, upgrade_layout
from layout.engines.mysql.scratch.script import join
from layout.source.files import Script
from layout.sql.dialects import MYSQL
from layout.sql.reader import read
from tests.engines.mysql.shop import client, database, tables

T = "CREATE TABLE t (a INT)"
BODY = """CREATE PROCEDURE r(begin_at INT) BEGIN
    DECLARE n INT DEFAULT CASE WHEN begin_at THEN IF(1, 2, 3) ELSE 0 END;
    again: LOOP IF n THEN LEAVE again; END IF; END LOOP;
    CASE n WHEN 1 THEN BEGIN END; ELSE SELECT end FROM t; END CASE;
END"""
BARE_IF = "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW IF 1 THEN SET @a = 1; END IF"


def texts(script):
    return [statement.sql for statement in read(Script("x.sql", script), MYSQL)]


@pytest.mark.parametrize(
    ("script", "statements"),
    [
        ("DO ';', \";\", `;`; DO 2", ["DO ';', \";\", `;`", "DO 2"]),
        ("DO 'a\\';'; # b;\n-- c;\n/* d; */ DO 1--1;;", ["DO 'a\\';'", "DO 1--1"]),
        ("/*!40101 SET @a = 2*/ ; /*M!999999\\- sandbox */", ["/*!40101 SET @a = 2*/"]),
        (f"delimiter $$\n{BODY}$$\nDO 1;$$ DO 2$$\nDELIMITER ;\n", [BODY, "DO 1", "DO 2"]),
        ("/* a */ DELIMITER // that's all\nDO 1// -- b\n\\\nDO 2//", ["DO 1", "DO 2"]),
        (f"{BODY}; {BARE_IF}; DO 1", [BODY, BARE_IF, "DO 1"]),
        (
            "SET sql_mode = 'NO_BACKSLASH_ESCAPES'; DO '\\'; DO 2",
            ["SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "DO '\\'", "DO 2"],
        ),
    ],
)
def test_a_script_splits_into_its_statements_and_joins_again(script, statements):
    assert texts(script) == texts(join(statements)) == statements


def test_a_script_that_names_its_database_means_the_store(server, site):
    other = server.new_site()
    other.run(T, "INSERT INTO t VALUES (1)")
    name = database(other)
    script = f"""
        DROP DATABASE IF EXISTS {name};
        CREATE DATABASE {name} DEFAULT CHARACTER SET = ascii;
        USE `{name}`;
        DROP TABLE IF EXISTS {name}.t;
        CREATE TABLE `{name}`.`t` (a TEXT);
        CREATE TABLE {name} (a INT);
        START TRANSACTION; INSERT INTO {name}.t VALUES ('x'); COMMIT;
        CREATE VIEW v AS SELECT {name}.a FROM {name} JOIN {name}.t ON {name}.t.a = 'x';
    """
    assert ensure_layout(site.url, Layout(script)).created
    assert site.run("SELECT a, CHARSET(a) FROM t") == [("x", "ascii")]
    assert len(diff_layout(other.url, Layout(script))) == 4
    assert (tables(other), other.run("SELECT a FROM t")) == ({"t"}, [(1,)])


def test_reading_a_layout_leaves_the_store_and_the_server_as_they_were(server, site):
    site.run(T, "INSERT INTO t VALUES (1)")
    name, before = database(site), server.run("SHOW DATABASES")
    script = f"DROP TABLE IF EXISTS {name}.t; {T}; DELETE FROM {name}.t"
    assert diff_layout(site.url, Layout(script)) == []
    with pytest.raises(InvalidLayoutError, match="<statement 2>"):
        diff_layout(site.url, Layout([T, T]))
    assert (site.run("SELECT a FROM t"), server.run("SHOW DATABASES")) == ([(1,)], before)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("DROP TABLE t, OTHER.t", "names the database"),
        ("DROP TABLE IF EXISTS OTHER.1e1", "names the database"),
        ("CREATE TABLE OTHER.2 (a FLOAT DEFAULT .5)", "names the database"),
        ("CREATE PROCEDURE r() DELETE FROM OTHER.1e1; CALL r()", "may run procedure r"),
        ("CREATE VIEW OTHER.v AS SELECT 1", "names the database"),
        ("UPDATE t, OTHER.t o SET o.a = 2", "names the database"),
        ("CREATE TRIGGER g BEFORE INSERT ON OTHER.t FOR EACH ROW DO 1", "names the database"),
        ("CREATE PROCEDURE r() DELETE FROM OTHER.t; CALL r()", "may run procedure r"),
        ("CREATE PROCEDURE r() DROP DATABASE OTHER; CALL r()", "may run procedure r"),
        ("PREPARE s FROM 'DROP TABLE OTHER.t'", "hides what it changes"),
        ("USE a; USE b", "covers one database"),
        ("DROP DATABASE OTHER", "would drop"),
        ("SET GLOBAL max_connections = DEFAULT", "session's own settings"),
        ("CREATE USER someone", "not a statement about this database"),
        ("SELECT 1 INTO OUTFILE 'x'", "write a file"),
        ("ROLLBACK", "cannot undo DDL"),
        ("CREATE TEMPORARY TABLE u (a INT)", "temporary table"),
        ("DROP TABLE _layout_header", "is the header"),
        ("DO 'open", "never closed"),
        ("DELIMITER", "needs a delimiter"),
    ],
)
def test_what_is_not_layout_is_refused_before_anything_runs(server, site, statement, complaint):
    other = database(server.new_site())
    with pytest.raises(InvalidLayoutError, match=f"<statements>:2: .*{complaint}"):
        ensure_layout(site.url, Layout(f"{T};\n{statement.replace('OTHER', other)}"))
    assert tables(site) == set()


@pytest.mark.parametrize(
    "statement", ["DROP TABLE IF EXISTS theirs", "DELETE FROM theirs", "UPDATE t, theirs SET b = 2"]
)
def test_a_script_never_changes_anothers_table(site, statement):
    site.run("CREATE TABLE theirs (b INT)", "INSERT INTO theirs VALUES (1)")
    with pytest.raises(InvalidLayoutError, match="not this layout's"):
        ensure_layout(site.url, Layout([T, statement], owns=["t"]))
    assert (tables(site), site.run("SELECT b FROM theirs")) == ({"theirs"}, [(1,)])


def test_text_is_unicode_whatever_the_script_declares(site):
    script = "SET NAMES latin1; CREATE TABLE t (a TEXT) CHARSET utf8mb4; INSERT t VALUES ('é')"
    ensure_layout(site.url, Layout(script))
    assert site.run("SELECT a FROM t") == [("é",)]


CONTINUED = {
    "between words": "CREATE TABLE t (a INT, \\\n b INT); INSERT INTO t \\\n VALUES (1, 2);",
    "against a word": "CREATE TABLE t (a\\\nINT); INSERT INTO t VALUES (1);",
    "before a carriage return": "CREATE TABLE t (a INT \\\r\n); INSERT INTO t VALUES (1);",
    "between statements": f"{T};\\\nINSERT INTO t VALUES (1);",
    "at the end of the file": f"{T}; INSERT INTO t VALUES (1); \\",
    "in a string": "CREATE TABLE t (a TEXT); INSERT INTO t VALUES ('a\\\nb');",
    "escaped, in a string": "CREATE TABLE t (a TEXT); INSERT INTO t VALUES ('a\\\\\nb');",
    "in a comment": f"{T}; INSERT INTO t VALUES (1 -- one \\\n + 1);",
    "in a conditional comment": f"{T}; INSERT INTO t VALUES (/*!50000 1 + \\\n 1 */);",
    "in a routine": f"""{T};
DELIMITER $$
CREATE PROCEDURE r() BEGIN \\
    INSERT INTO t \\
    VALUES (1); \\
END$$
DELIMITER ;
CALL r();""",
}


@pytest.mark.parametrize("case", CONTINUED)
def test_a_backslash_at_a_lines_end_does_what_it_does_in_the_client(server, site, case):
    twin, layout = server.new_site(), Layout(CONTINUED[case])
    client(server, "mysql", database(twin), script=CONTINUED[case].encode())
    assert ensure_layout(site.url, layout).created
    assert site.rows("t") == twin.rows("t") != []
    assert diff_layout(twin.url, layout) == []


def test_a_step_may_end_a_line_with_a_backslash(site):
    ensure_layout(site.url, Layout(T))
    step = "ALTER TABLE t \\\n ADD b INT"
    layout = Layout([T, "ALTER TABLE t ADD b INT"], version=2, upgrades={2: step})
    assert upgrade_layout(site.url, layout).action == "upgraded"
