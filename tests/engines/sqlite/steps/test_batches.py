import sqlite3
import threading
import tracemalloc
from contextlib import closing

import pytest

from layout import Layout, backfill, ensure_layout, upgrade_layout
from tests.engines.sqlite.steps.notes import V1, with_steps
from tests.support.stores import query, run_sql


def fill(store, count, body="'x'"):
    numbers = f"WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
    run_sql(store, f"{numbers} INSERT INTO notes (body) SELECT {body} FROM n")


@pytest.mark.parametrize(
    "table",
    [
        "(a, b)",
        "(a, b, rowid)",
        "(a, b, PRIMARY KEY (a, b))",
        "(a, b, PRIMARY KEY (b, a)) WITHOUT ROWID",
        "(a, b, PRIMARY KEY (a DESC, b)) WITHOUT ROWID",
        "(a COLLATE NOCASE, b, PRIMARY KEY (a COLLATE BINARY, b)) WITHOUT ROWID",
        "(a, b, PRIMARY KEY (b COLLATE NOCASE, a)) WITHOUT ROWID",
    ],
)
@pytest.mark.parametrize("size", [1, 4])
def test_each_row_comes_once_whatever_the_key(store, table, size):
    statements = f"CREATE TABLE t {table};"
    ensure_layout(store, Layout(statements))
    values = "(VALUES ('a'), ('A'), (1), (x'00')), (VALUES ('b'), ('C'), (2.5))"
    run_sql(store, f"INSERT INTO t (a, b) SELECT * FROM {values}")
    batches = []
    layout = with_steps(lambda s: batches.extend(s.batches("T", size=size)), statements=statements)
    upgrade_layout(store, layout)
    assert {len(batch) for batch in batches} == {size}
    walked = [row for batch in batches for row in batch]
    assert sorted(walked, key=repr) == sorted(query(store, "SELECT * FROM t"), key=repr)


def test_memory_does_not_grow_with_the_rows(old):
    fill(old, 10_000, body="hex(zeroblob(500))")

    def step(step):
        tracemalloc.start()
        for rows in step.batches("notes", size=100):
            step.count("bytes", sum(len(body) for _, body in rows))
        step.count("peak", tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    counts = upgrade_layout(old, with_steps(step)).steps[0].counts
    assert counts["peak"] < counts["bytes"] / 10


def test_a_backfill_works_through_either_driver(old, connect):
    connection, elsewhere = connect(old), []

    def shout(rows):
        elsewhere.append(query(old, "SELECT count(*) FROM notes WHERE body = upper(body)")[0][0])
        connection.executemany("UPDATE notes SET body = upper(body) WHERE id = ?", rows)

    keywords = {"columns": ["id"], "where": "body <> upper(body)", "size": 2}
    assert backfill(connection, V1, "notes", shout, **keywords) == 3
    run_sql(old, "INSERT INTO notes (body) VALUES ('from an old build')")
    assert [backfill(connection, V1, "notes", shout, **keywords) for _ in range(2)] == [1, 0]
    assert elsewhere == [0, 2, 3]


def test_the_callers_converters_do_not_make_a_backfill_skip_rows(store, monkeypatch):
    monkeypatch.setitem(sqlite3.converters, "WORD", lambda value: value.decode().lower())
    layout = Layout("CREATE TABLE t (w WORD PRIMARY KEY) WITHOUT ROWID")
    ensure_layout(store, layout)
    run_sql(store, "INSERT INTO t VALUES ('A'), ('B'), ('C')")
    seen = []
    with closing(sqlite3.connect(store, detect_types=sqlite3.PARSE_DECLTYPES)) as connection:
        backfill(connection, layout, "t", seen.extend, size=1)
    assert seen == [("a",), ("b",), ("c",)]


def test_another_writer_gets_its_turn_during_a_backfill(old):
    fill(old, 600)
    written, unserved = threading.Event(), []

    def write():
        with closing(sqlite3.connect(old, timeout=100)) as other, other:
            other.execute("UPDATE notes SET body = 'theirs' WHERE id = 1")
        written.set()

    def work(rows):
        if rows[0][0] == 1:
            threading.Thread(target=write).start()
        unserved.append(not written.wait(0.1))

    with closing(sqlite3.connect(old)) as connection:
        backfill(connection, V1, "notes", work, size=2)
    assert (unserved[0], unserved[-1]) == (True, False)
