"""A dump loads and matches its store, or fails and says what it could not write."""

import pytest

from layout import Layout, diff_layout, ensure_layout
from layout.engines.base import Options
from layout.engines.mysql.catalog.normalise import comparable
from layout.model.compare import compare
from layout.model.ownership import Claim
from layout.store import connect
from tests.engines.mysql.shop import database

T = "CREATE TABLE t (a INT, b TEXT)"
LAX = "SET sql_mode = 'ALLOW_INVALID_DATES'"
ROW = "BEFORE INSERT ON t FOR EACH ROW"
TEXTUAL = "(s CHAR(9)) RETURNS CHAR(9) DETERMINISTIC RETURN s"
STORES = {
    "zero dates": [
        LAX,
        "CREATE TABLE t (a DATETIME NOT NULL DEFAULT '0000-00-00', b DATE DEFAULT '2020-02-31')",
        "CREATE VIEW v AS SELECT a FROM t WHERE b <> '0000-00-00'",
    ],
    "no default": [T, "ALTER TABLE t ALTER a DROP DEFAULT, ALTER b DROP DEFAULT"],
    "modes and order": [
        T,
        f"CREATE TRIGGER g {ROW} SET NEW.a = 1",
        "SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'",
        f"CREATE TRIGGER h {ROW} PRECEDES g SET NEW.\"b\" = 'a' || '\\'",
        "CREATE PROCEDURE p() BEGIN SELECT 1; END -- why",
    ],
    "collations": [
        f"CREATE FUNCTION g{TEXTUAL}",
        "ALTER DATABASE COLLATE utf8mb4_bin",
        f"CREATE FUNCTION f{TEXTUAL}",
        "ALTER DATABASE COLLATE latin1_bin",
    ],
    "events": [
        "CREATE TABLE t (a TIMESTAMP NULL DEFAULT '2020-01-01')",
        "CREATE EVENT a ON SCHEDULE EVERY 1 DAY DO BEGIN DELETE FROM t; DELETE FROM t; END",
        "CREATE EVENT b ON SCHEDULE AT '2037-01-01' DISABLE DO DELETE FROM elsewhere.t",
        "SET time_zone = '+03:00'",
        "CREATE EVENT c ON SCHEDULE EVERY '1:30' HOUR_MINUTE STARTS '2020-01-01' DO DO 1",
    ],
    "its own name": [
        T,
        "CREATE FUNCTION {0}.f() RETURNS INT READS SQL DATA RETURN (SELECT max(a) FROM {0} . t)",
        "CREATE VIEW v AS SELECT {0}.f() n, t.a FROM {0}.t, information_schema.ENGINES",
        f"CREATE TRIGGER {{0}}.g {ROW.replace(' t ', ' {0}.t ')} SET NEW.a = `{{0}}`.f()",
        "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO DELETE FROM {0}.t",
    ],
}


def between(first, second):
    """The differences of two stores' inventories."""
    with connect(second.url, None, Options()) as db, db.reading():
        theirs = db.inventory().objects
    with connect(first.url, None, Options()) as db, db.reading():
        return compare(*comparable(db.session, theirs, db.inventory().objects, Claim(None), False))


@pytest.mark.parametrize("case", STORES)
def test_a_dump_loads_and_matches(server, site, cli, url_with, case):
    site.run(*(sql.format(database(site)) for sql in STORES[case]))
    dumped, twin = cli("dump", site.url), server.new_site()
    assert dumped.exit_code == 0, dumped.output
    assert ensure_layout(twin.url, Layout(dumped.stdout)).unchecked == ()
    assert diff_layout(site.url, Layout(dumped.stdout)) == []
    assert between(site, twin) == between(twin, site) == ()


def test_two_stores_match_whatever_their_names_and_ages(server):
    sites = server.new_site(), server.new_site()
    for site, age in zip(sites, (0, 999), strict=True):
        statements = (sql.format(database(site)) for sql in STORES["its own name"])
        site.run(f"SET timestamp = UNIX_TIMESTAMP() - {age}", *statements)
    assert between(*sites) == ()


@pytest.mark.parametrize(
    ("statements", "privileges", "words"),
    [
        ([T], "SELECT", "any triggers that this user cannot see"),
        ([T, "CREATE PROCEDURE p() DO 1"], "SELECT, TRIGGER, EVENT, EXECUTE", "procedure p, whose"),
        ([T, "CREATE VIEW v AS SELECT a FROM t", "DROP TABLE t"], "ALL", "view v, which refers"),
    ],
)
def test_a_dump_that_would_lack_something_fails(site, cli, url_with, statements, privileges, words):
    site.run(*statements)
    result = cli("dump", url_with(privileges, site))
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_a_dump_that_the_server_would_refuse_fails(site, cli):
    columns = ", ".join(f"c{number} CHAR(200)" for number in range(50))
    site.run("SET innodb_strict_mode = 0", f"CREATE TABLE wide ({columns}) CHARSET latin1")
    result = cli("dump", site.url)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "CREATE TABLE `wide`" in result.stderr


def test_a_library_is_named_as_not_checked_and_fails_a_dump(servers, cli):
    site = servers("mysql").new_site()
    ensure_layout(site.url, Layout(T))
    site.run("CREATE LIBRARY js LANGUAGE JAVASCRIPT AS 'export function f() {}'")
    words = ("library js: libraries are not compared",)
    assert ensure_layout(site.url, Layout(T)).unchecked == words
    result = cli("dump", site.url)
    assert (result.exit_code, "library js" in result.stderr) == (2, True)
