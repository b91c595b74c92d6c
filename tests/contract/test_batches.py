"""Walking a table by its key, in a step and in a backfill."""

from contextlib import closing

import pytest

from layout import IncompatibleStoreError, Layout, backfill, ensure_layout, upgrade_layout
from tests.contract.notes import notes
from tests.contract.refusals import refused
from tests.contract.scores import ROWS, SCORES, V1, points, with_steps


def test_a_backfill_commits_each_batch(site):
    ensure_layout(site.url, notes())
    site.run("INSERT INTO books VALUES (2, 'b'), (3, 'c')")
    with closing(site.connect()) as connection:

        def rename(rows):
            for (book,) in rows:
                connection.cursor().execute(f"UPDATE books SET title = 'x' WHERE id = {book}")
            if (3,) in rows:
                raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            backfill(connection, notes(), "books", rename, columns=["id"], size=2)
    assert site.run("SELECT title FROM books ORDER BY id") == [("x",), ("x",), ("c",)]


@pytest.mark.parametrize("key", ["a, b", "b, a"])
@pytest.mark.parametrize("size", [1, 4])
def test_each_row_comes_once_under_a_key_of_two_columns(site, key, size):
    table = f"CREATE TABLE t (a INTEGER NOT NULL, b VARCHAR(5) NOT NULL, PRIMARY KEY ({key}))"
    ensure_layout(site.url, Layout(table))
    rows = [(a, b) for a in (3, -1, 20, 0) for b in ("b", "C", "%s")]
    site.run(f"INSERT INTO t VALUES {', '.join(map(repr, rows))}")
    batches = []
    layout = with_steps(lambda step: batches.extend(step.batches("t", size=size)), statements=table)
    upgrade_layout(site.url, layout)
    assert {len(batch) for batch in batches} == {size}
    assert sorted(row for batch in batches for row in batch) == sorted(rows)


def test_a_walk_ends_while_the_step_adds_changes_and_deletes_rows(old):
    def step(step):
        step.allow_loss("scores")
        where = f"id <> {old.placeholder} -- not it"
        for [(key, value)] in step.batches("scores", where=where, parameters=[2], size=1):
            step.execute(f"INSERT INTO scores VALUES ({key + 10}, {value * 11})")
            step.execute(f"DELETE FROM scores WHERE id = {key}")

    upgrade_layout(old.url, with_steps(step))
    assert points(old) == [20, 110, 330]


def test_an_empty_table_has_no_batches(site):
    ensure_layout(site.url, V1)
    layout = with_steps(lambda step: step.count("batches", len(list(step.batches("scores")))))
    assert upgrade_layout(site.url, layout).steps[0].counts == {"batches": 0}


@pytest.mark.parametrize(
    ("table", "keywords", "complaint"),
    [
        ("nowhere", {}, "no such table: nowhere"),
        ("v", {}, "no such table: v|table v has no primary key"),
        ("scores", {"size": 0}, "size must be"),
        ("scores", {"columns": "points"}, "must be a list"),
        ("scores", {"columns": ["typo"]}, "column.*typo"),
        ("scores", {"where": "id = :id", "parameters": {"id": 1}}, "list of values"),
    ],
)
def test_a_wrong_walk_is_an_error_and_not_an_empty_one(site, table, keywords, complaint):
    statements = f"{SCORES} {ROWS} CREATE VIEW v AS SELECT * FROM scores"
    ensure_layout(site.url, Layout(statements))
    layout = with_steps(lambda step: list(step.batches(table, **keywords)), statements=statements)
    refused(site, layout, complaint)


def test_a_backfill_can_be_repeated_until_nothing_is_left(old, connection):
    elsewhere = []

    def negate(rows):
        elsewhere.append(sum(value < 0 for value in points(old)))
        update = f"UPDATE scores SET points = -points WHERE id = {old.placeholder}"
        connection.cursor().executemany(update, rows)

    keywords = {"columns": ["id"], "where": "points > 0", "size": 2}
    assert backfill(connection, V1, "scores", negate, **keywords) == 3
    old.run("INSERT INTO scores VALUES (4, 40)")
    assert [backfill(connection, V1, "scores", negate, **keywords) for _ in range(2)] == [1, 0]
    assert elsewhere == [0, 2, 3]


def test_a_backfill_is_fenced_like_any_writer(old, connection):
    upgrade_layout(old.url, with_steps(""))
    with pytest.raises(IncompatibleStoreError):
        backfill(connection, V1, "scores", pytest.fail)
