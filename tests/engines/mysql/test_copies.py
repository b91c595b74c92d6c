"""A copy of a store's objects behaves as the store does, and leads nowhere else."""

from contextlib import contextmanager

import pymysql
import pytest

from layout import UpgradeError, ensure_layout
from layout.engines.base import Options
from layout.engines.mysql import errors
from layout.engines.mysql.catalog import inspect, normalise
from layout.engines.mysql.scratch import area as scratch
from layout.engines.mysql.steps import cloning, rehearsal
from layout.model.compare import compare
from layout.model.errors import NoScratchError
from layout.store import Store, connect
from tests.engines.mysql.shop import SEEDS, database, edits_of, seeds, shop

MORE = """
CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM log;
SET sql_mode = '';
CREATE TABLE old (d DATE NOT NULL DEFAULT '0000-00-00', t TIMESTAMP NULL) COLLATE latin1_bin;
CREATE TRIGGER later BEFORE INSERT ON orders FOR EACH ROW SET NEW.total = 1;
"""


@contextmanager
def copied(url):
    with connect(url, None, Options()) as db, Store(scratch.area(Options(), db.session)) as area:
        rehearsal.copy(area.session, db.session, None, ())
        yield area


def test_it_has_the_same_objects_and_no_rows(site):
    ensure_layout(site.url, shop(MORE))
    site.run("ALTER DATABASE COLLATE utf8mb4_bin")
    with connect(site.url, None, Options()) as db:
        own = inspect.read(db.session)
    with copied(site.url) as area:
        made = inspect.read(area.session)
        assert [o for o in made if o.type != "table"] == [o for o in own if o.type != "table"]
        assert compare(*(normalise.detailed(area.session, side) for side in (own, made))) == ()
        assert area.session.run("SELECT * FROM customers") == []
        assert not area.session.run("SHOW TABLES LIKE '%layout%'")
        assert area.session.run("SHOW EVENTS")[0][10] == "DISABLED"


@pytest.mark.parametrize("is_same_server", [True, False])
def test_the_same_indexes_give_way_as_in_the_store(site, is_same_server):
    keys = ", ".join(f"FOREIGN KEY ({column}) REFERENCES p (id)" for column in "abc")
    site.run(
        "CREATE TABLE p (id INT PRIMARY KEY)",
        f"CREATE TABLE t (a INT, b INT, c INT, d INT, n INT, KEY (c), {keys}, "
        "CONSTRAINT named FOREIGN KEY (d) REFERENCES p (id))",
        "ALTER TABLE t DROP FOREIGN KEY t_ibfk_1, DROP INDEX a",
    )
    covering = "ALTER TABLE t " + ", ".join(f"ADD INDEX w{c} ({c}, n)" for c in "bcd")
    with (
        connect(site.url, None, Options()) as db,
        Store(scratch.area(Options(), db.session)) as area,
    ):
        cloning.clone(area.session, db.session, is_same_server=is_same_server)
        area.session.run(covering)
        left = {row[2] for row in area.session.run("SHOW INDEX FROM t")}
    assert left == {row[2] for row in site.run(covering, "SHOW INDEX FROM t")}
    assert left == {"c", "wb", "wc", "wd"}


def test_steps_cannot_reach_the_store(site):
    ensure_layout(site.url, shop())
    name = database(site)
    with copied(site.url) as area, edits_of(area) as (_, run):
        run(f"DELETE FROM {name}.orders")
        run(f"ALTER TABLE `{name}`.log ADD b INT")
        run(f"CREATE VIEW v AS SELECT * FROM {name}.customers")
        run("DELETE FROM v")
        for sql in (
            f"CREATE PROCEDURE p() BEGIN PREPARE s FROM 'DELETE FROM {name}.log'; EXECUTE s; END",
            f"UPDATE log AS {name}, {name}.customers SET name = id",
            "CREATE VIEW w AS SELECT * FROM elsewhere.t",
            f"USE {name}",
        ):
            with pytest.raises((NoScratchError, UpgradeError)):
                run(sql)
    assert seeds(site) == SEEDS


def test_there_is_no_copy_of_what_leads_elsewhere(server, site):
    other = server.new_site()
    other.run("CREATE TABLE t (a INT)")
    site.run(f"CREATE VIEW v AS SELECT a FROM {database(other)}.t")
    with pytest.raises(NoScratchError, match="view v could reach beyond"), copied(site.url):
        pass


def test_there_is_no_copy_of_what_is_hidden(site, url_with):
    ensure_layout(site.url, shop())
    options = Options(scratch=site.scratch)
    with (
        connect(url_with("SELECT", site), None, options) as db,
        Store(scratch.area(options, db.session)) as area,
        pytest.raises(NoScratchError, match="hidden"),
    ):
        rehearsal.copy(area.session, db.session, None, ())


@pytest.mark.parametrize(
    ("sql", "depends"),
    [
        ("INSERT INTO orders (customer) VALUES ((SELECT max(id) FROM customers))", True),
        ("INSERT INTO orders (customer) VALUES (1)", True),
        ("ALTER TABLE orders DROP nothing", False),
    ],
)
def test_an_error_may_be_due_to_the_missing_rows(site, sql, depends):
    ensure_layout(site.url, shop())
    with copied(site.url) as area, edits_of(area) as (_, run):
        with pytest.raises(pymysql.Error) as caught:
            run(sql)
        assert errors.depends_on_rows(area.session, caught.value) == depends
