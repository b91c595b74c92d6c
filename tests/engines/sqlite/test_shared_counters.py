"""Statements that write to sqlite_sequence, in a database that has other counters."""

import sqlite3
from contextlib import closing

import pytest

from layout import Layout, LayoutError, ensure_layout

TABLE = "CREATE TABLE q_j (id INTEGER PRIMARY KEY AUTOINCREMENT);"
SEED = "INSERT INTO q_j VALUES (1);"
COUNTERS = "SELECT name, seq FROM sqlite_sequence ORDER BY name"


@pytest.fixture
def shared():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE Users (id INTEGER PRIMARY KEY AUTOINCREMENT)")
        connection.execute("INSERT INTO Users VALUES (41)")
        yield connection


@pytest.mark.parametrize(
    "statements",
    [
        f"{SEED} UPDATE sqlite_sequence SET seq = 1000 WHERE name = 'q_j' OR seq > 0 -- all",
        f"{SEED} UPDATE sqlite_sequence SET seq = (SELECT 1000 WHERE 1);",
        "DELETE FROM sqlite_sequence; INSERT INTO sqlite_sequence VALUES ('q_j', 1000);",
        "DELETE FROM sqlite_sequence WHERE 1; REPLACE INTO sqlite_sequence SELECT 'q_j', 1000;",
    ],
)
def test_only_the_layouts_own_counters_change(shared, statements):
    ensure_layout(shared, Layout(TABLE + statements, prefix="q_").with_prefix("acme_"))
    assert shared.execute(COUNTERS).fetchall() == [("Users", 41), ("acme_j", 1000)]


@pytest.mark.parametrize("rows", ["VALUES ('Users', 1)", "SELECT name, 1 FROM sqlite_master"])
def test_a_counter_for_anothers_table_is_refused(shared, rows):
    with pytest.raises(LayoutError, match="would change"):
        ensure_layout(shared, Layout(f"{TABLE} INSERT INTO sqlite_sequence {rows}", prefix="q_"))
    assert shared.execute(COUNTERS).fetchall() == [("Users", 41)]
