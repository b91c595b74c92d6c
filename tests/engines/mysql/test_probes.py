"""What a statement costs, and which rows it would fail on, is what the server says."""

import re
from contextlib import closing, contextmanager

import pytest

from layout.engines.base import Options
from layout.engines.mysql.catalog import inspect, tables
from layout.engines.mysql.ddl.rows import Rows
from layout.engines.probes import Conversion
from layout.sql.dialects import MYSQL
from layout.sql.statement import Statement
from layout.store import connect
from tests.contract.drafts import Project

COPY, REBUILD, FREE = {"blocks-writes", "rewrites-table"}, {"rewrites-table"}, set()
TABLE = "CREATE TABLE {} (id INT PRIMARY KEY, a INT, b VARCHAR(70), c VARCHAR(20)) CHARSET latin1;"
COSTS = {  # on MySQL, and on MariaDB
    "ALTER TABLE {} MODIFY a BIGINT": (COPY, COPY),
    "ALTER TABLE {} MODIFY b VARCHAR(300)": (COPY, FREE),
    "ALTER TABLE {} MODIFY c VARCHAR(100)": (FREE, FREE),
    "ALTER TABLE {} MODIFY a INT NOT NULL": (REBUILD, REBUILD),
    "ALTER TABLE {} ADD n INT": (FREE, FREE),
    "ALTER TABLE {} ADD n INT, ALGORITHM = COPY": (COPY, COPY),
    "ALTER TABLE {} ADD INDEX (a), LOCK SHARED": ({"blocks-writes"}, {"blocks-writes"}),
    "CREATE INDEX i ON {} (a)": (FREE, FREE),
    "CREATE FULLTEXT INDEX i ON {} (b)": (COPY, COPY),
    "ALTER TABLE {} ADD FOREIGN KEY (a) REFERENCES t0 (id)": (COPY, COPY),
    "ALTER TABLE {} PARTITION BY HASH (id) PARTITIONS 2": (COPY, COPY),
    "ALTER TABLE {0} FORCE, RENAME TO {0}_new": (REBUILD, REBUILD),
}


def test_a_steps_cost_is_observed_by_a_user_who_has_only_the_scratch_database(
    server, site, url_with, cli
):
    names = [f"t{number}" for number in range(len(COSTS))]
    before = "".join(map(TABLE.format, names))
    step = "".join(f"{sql.format(name)};\n" for sql, name in zip(COSTS, names, strict=True))
    Project(site, cli).change(before, before + step, steps={"0002_x.sql": step}).run("snapshot")
    output = cli("snapshot", "--check", "--scratch", url_with("ALL", server.new_site())).output
    found = {
        sql: set(re.findall(rf"hazard: (blocks-writes|rewrites-table) {name}:", output))
        for sql, name in zip(COSTS, names, strict=True)
    }
    assert found == {sql: each[server.flavour == "mariadb"] for sql, each in COSTS.items()}, output


@contextmanager
def asking(site):
    with connect(site.url, None, Options()) as db:
        yield Rows(db.session)


def conversion(rows, definition):
    [table] = inspect.read(rows.session)
    table = tables.parse(table, str)[0]
    return Conversion(table, table.columns[0], "`a`", definition, definition)


@pytest.mark.parametrize(
    ("old", "new", "fitting", "misfit"),
    [
        ("VARCHAR(9)", "VARCHAR(2)", "'👍👍'", "'abc'"),
        ("VARCHAR(9)", "VARCHAR(9) CHARACTER SET latin1", "'é'", "'ж'"),
        ("VARCHAR(9)", "INTEGER", "'007'", "'7 up'"),
        ("INT", "TINYINT UNSIGNED", "255", "-1"),
        ("DECIMAL(9,3)", "NUMERIC(4,2)", "99.994", "99.995"),
        ("TEXT", "ENUM('ok','👍')", "'OK'", "'no'"),
        ("VARCHAR(20)", "DATE", "'2020-02-29'", "'soon'"),
        ("DATETIME", "TIMESTAMP NULL", "'2020-02-29'", "'1960-01-01'"),
    ],
)
def test_a_misfit_is_a_row_that_the_server_refuses(site, old, new, fitting, misfit):
    site.run(f"CREATE TABLE t (a {old}) CHARSET utf8mb4")
    site.run(f"INSERT INTO t VALUES ({fitting}), ({misfit}), (NULL)")
    with closing(site.connect()) as writer, asking(site) as rows:
        writer.cursor().execute("UPDATE t SET a = a")  # it holds every row
        found = rows.misfits(conversion(rows, new))
    assert found.number == len(site.run(found.query)) == 1
    with pytest.raises(Exception, match=r"olumn|Truncated"):
        site.run(f"ALTER TABLE t MODIFY a {new}")
    site.run(f"DELETE FROM t WHERE a = {misfit}", f"ALTER TABLE t MODIFY a {new}")


def test_a_key_sees_values_under_their_new_collation(site):
    site.run("CREATE TABLE t (a CHAR(1) COLLATE utf8mb4_bin)", "INSERT INTO t VALUES ('a'), ('A')")
    with asking(site) as rows:
        value = rows.converted(conversion(rows, "CHAR(1) COLLATE utf8mb4_general_ci"))
        wider = conversion(rows, "CHAR(2) COLLATE utf8mb4_bin")
        assert (rows.converted(wider), rows.misfits(wider)) == ("`a`", None)
    assert site.run(f"SELECT count(DISTINCT {value}) FROM t") == [(1,)]


def test_the_server_fills_the_new_columns_that_it_is_said_to_fill(site):
    site.run("CREATE TABLE t (a INT)", "INSERT INTO t VALUES (1)")
    kinds = [
        "INT",
        "INT NOT NULL",
        "TEXT NOT NULL",
        "DATE NOT NULL",
        "TIMESTAMP NOT NULL",
        "SERIAL",
    ]
    with asking(site) as rows:
        for number, kind in enumerate(kinds):
            try:
                adding = f"ALTER TABLE t ADD c{number} {kind}"
                [(is_filled,)] = site.run(adding, f"SELECT count(c{number}) FROM t")
            except rows.session.Error:
                is_filled = False
            assert rows.fills(kind, is_new=True) == is_filled, kind
        assert not rows.fills("INT NOT NULL", is_new=False)


@pytest.mark.parametrize(
    ("sql", "may_excuse"),
    [
        ("ALTER IGNORE TABLE t ADD UNIQUE (a)", True),
        ("ALTER TABLE t ADD UNIQUE (a)", False),
        ("SET sql_mode = ''", True),
        ("SET sql_mode = 'STRICT_ALL_TABLES', @a = 1", False),
        ("SET @a = 1, SESSION foreign_key_checks = 0", True),
        ("SET check_constraint_checks = OFF", True),
        ("SET foreign_key_checks = 1", False),
        (
            "SET @layout_foreign_key_checks = @@foreign_key_checks, foreign_key_checks = 'OFF'",
            False,
        ),
        ("SET sql_mode = @layout_sql_mode", False),
    ],
)
def test_only_a_loosened_check_may_excuse_a_row(sql, may_excuse):
    assert Rows(None).may_excuse(Statement(sql, MYSQL, "", 1)) == may_excuse
