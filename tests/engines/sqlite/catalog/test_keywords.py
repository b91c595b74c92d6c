"""Wherever SQLite takes a keyword for a name, it is the same name in quotes."""

import sqlite3

import apsw
import pytest

from tests.engines.sqlite.catalog.harness import built, differences

TABLE = 'CREATE TABLE t(a, "{0}"); CREATE TABLE "{0}"(b);'
VIEW = TABLE + "CREATE VIEW v AS "
TRIGGER = TABLE + "CREATE TRIGGER g AFTER INSERT ON t BEGIN "
# A bare word that SQLite accepts may still not be a name there. The probes see to that.
PLACES = [
    "CREATE TABLE t(@ TEXT, b AS (@ + 1), CHECK (@ LIKE @), UNIQUE (@ DESC))",
    "CREATE TABLE t(a @, b CONSTRAINT @ NOT NULL REFERENCES @(@))",
    "CREATE TABLE @(a); CREATE TRIGGER @ DELETE ON @ BEGIN DELETE FROM @; END",
    'CREATE TABLE t("{0}"); CREATE INDEX @ ON t(@, @ ASC, @ LIKE @) WHERE @ IS NOT @',
    VIEW + "SELECT @, t.@, CASE @ WHEN @ THEN @ END, (@) FROM t GROUP BY @ ORDER BY @, @ DESC",
    VIEW + "SELECT a @ FROM t @ JOIN @ AS x ON b = a",
    VIEW + "SELECT x.a AS @ FROM t AS @ LEFT JOIN t x USING (@)",
    VIEW + "SELECT * FROM @ LEFT JOIN t ON a IN @, @ x",
    VIEW + "WITH @(@) AS (SELECT 1) SELECT @ FROM @",
    VIEW + "SELECT sum(@) OVER (PARTITION BY @ ORDER BY @ ROWS 1 PRECEDING) FROM t",
    TRIGGER + "UPDATE t SET @ = new.@, a = @ WHERE @; INSERT INTO @ VALUES (1); END",
    TRIGGER + "INSERT INTO t(@) SELECT @ FROM t WHERE @ ON CONFLICT DO UPDATE SET @ = @; END",
]


def program(script):
    """What SQLite compiles the script's objects to."""
    with built(script) as connection:
        relations = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        uses = [f'SELECT * FROM "{name}"' for (name,) in connection.execute(relations)]
        uses += ["INSERT INTO t DEFAULT VALUES"] * ("TABLE t(" in script)
        return [row[1:5] for use in uses for row in connection.execute(f"EXPLAIN {use}")]


@pytest.mark.parametrize("place", PLACES)
def test_a_keyword_used_as_a_name_is_the_same_in_quotes(place):
    tried, alarms = 0, []
    for keyword in sorted(apsw.keywords):
        bare, quoted = (place.format(keyword).replace("@", w) for w in (keyword, f"[{keyword}]"))
        try:
            is_name = program(bare) == program(quoted)
        except sqlite3.Error:
            continue
        tried += is_name
        if is_name and differences(bare, quoted):
            alarms.append(keyword)
    assert tried > 60
    assert alarms == []
