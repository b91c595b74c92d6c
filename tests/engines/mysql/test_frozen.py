"""A rendering that was made in one place serves a store in another, or says why it cannot."""

import json

import pytest

from layout import Layout, ensure_layout
from layout.engines.base import Options
from layout.engines.mysql.catalog.normalise import comparable
from layout.engines.mysql.stored import Evidence
from layout.model.compare import compare
from layout.model.ownership import Claim
from layout.store import connect, scratch
from tests.engines.mysql.shop import global_setting, shop, title

MORE = """
CREATE TABLE notes (
    a VARCHAR(9), b TEXT COLLATE utf8mb4_unicode_ci, c CHAR COLLATE latin1_swedish_ci, KEY (a));
CREATE PROCEDURE note(s VARCHAR(9)) INSERT INTO notes (a) VALUES (s);
CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY DO DELETE FROM notes;
"""


def frozen(site, layout, url=None):
    with scratch(layout, Options(scratch=url or site.scratch)) as db:
        program, rendering = db.expected.program(layout), db.expected.rendering(layout)
        return json.loads(json.dumps(Evidence(db.session, {}).to_frozen(program, rendering)))


def served(url, layout, data):
    """The differences by that rendering, or why it cannot serve."""
    with connect(url, layout, Options()) as db, db.reading():
        found = Evidence(db.session, {}).from_frozen(data)
        if isinstance(found, str):
            return found
        sides = comparable(db.session, found.objects, db.inventory().objects, Claim(None), False)
        return list(map(title, compare(*sides)))


def test_it_holds_nothing_of_the_day_or_the_scratch_database(site):
    data = frozen(site, shop(MORE))
    assert data == frozen(site, shop(MORE))
    assert "_layout_scratch" not in str(data)
    assert "STARTS" not in str(data)


@pytest.mark.usefixtures("trusting")
def test_one_empty_database_is_enough_to_make_it(site, url_with):
    assert frozen(site, shop(MORE), url_with("ALL", site)) == frozen(site, shop(MORE))
    assert site.tables() == set()


def test_it_serves_stores_with_other_defaults(server, site):
    layout = shop(MORE)
    data = frozen(site, layout)
    own = site.run("SHOW CHARACTER SET LIKE 'utf8mb4'")[0][2]
    for collation in own, "utf8mb4_bin", "utf8mb4_unicode_ci", "latin1_swedish_ci", "utf8mb3_bin":
        store = server.new_site()
        store.run(f"ALTER DATABASE COLLATE {collation}")
        with global_setting(server, "sql_mode", "STRICT_ALL_TABLES"):
            ensure_layout(store.url, layout)
        assert served(store.url, layout, data) == [], collation
        store.run("DROP EVENT tidy", "ALTER TABLE notes MODIFY a VARCHAR(9) COLLATE ascii_bin")
        drift = ["table notes, column a", "event tidy is missing"]
        assert served(store.url, layout, data) == drift


def test_it_says_why_it_cannot_serve(server, site):
    layout = Layout('CREATE TABLE t (a CHAR DEFAULT "x")')
    data = frozen(site, layout)
    with global_setting(server, "sql_mode", "ANSI_QUOTES"):
        assert "ANSI_QUOTES is off, and here it is on" in served(site.url, layout, data)
    with global_setting(server, "default_storage_engine", "MyISAM"):
        assert "is InnoDB, and here it is MyISAM" in served(site.url, layout, data)
    site.run("ALTER DATABASE COLLATE ascii_bin")
    assert served(site.url, layout, data).endswith("and here it is ascii_bin")


def test_it_does_not_serve_the_other_flavour(servers):
    layout = Layout("CREATE TABLE t (a INT)")
    data = frozen(servers("mariadb").new_site(), layout)
    why = served(servers("mysql").new_site().url, layout, data)
    assert why == "it was made on MariaDB, and the store is MySQL"


@pytest.mark.parametrize("rows", [1, [[1]], [["table", 1, "", [], "", {}]]])
def test_malformed_data_is_an_error(site, rows):
    layout = Layout("CREATE TABLE t (a INT)")
    with pytest.raises((TypeError, ValueError)):
        served(site.url, layout, frozen(site, layout) | {"objects": rows})
