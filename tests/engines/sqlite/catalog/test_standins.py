"""Stores that need something from the application are compared without it."""

from contextlib import closing

import apsw
import pytest

from layout import InvalidLayoutError, Layout, check_layout, diff_layout, ensure_layout

NEEDS = {
    "collation backwards": "CREATE TABLE t(a TEXT COLLATE backwards UNIQUE DEFAULT 1)",
    "function twice": "CREATE TABLE t(a CHECK (twice(a) > 1), b AS (twice(a)))",
    "function regexp": "CREATE TABLE t(a); CREATE INDEX i ON t(a) WHERE a regexp '1'",
    "module shelf": "CREATE VIRTUAL TABLE s USING shelf(id INTEGER PRIMARY KEY, v FLOAT[1], k=x)",
    "tokenizer words": "CREATE VIRTUAL TABLE f USING fts5(a, tokenize='words 1')",
}


class Shelf:
    """A module that keeps one shadow table, and its own virtual table."""

    def Create(self, connection, module, schema, name, *arguments):  # noqa: N802
        connection.execute(f'CREATE TABLE IF NOT EXISTS "{name}_rows"(id, v)')
        return "CREATE TABLE x(id, v)", self

    Connect = Create

    def Disconnect(self):  # noqa: N802
        pass


def supply(connection):
    connection.create_collation("backwards", lambda a, b: (a < b) - (a > b))
    connection.create_function("twice", 1, lambda n: n * 2, deterministic=True)
    connection.create_function("regexp", 2, lambda a, b: a in b, deterministic=True)


def application(path):
    connection = apsw.Connection(str(path))
    connection.create_collation("backwards", lambda a, b: (a < b) - (a > b))
    connection.create_scalar_function("twice", lambda n: n * 2, 1, deterministic=True)
    connection.create_scalar_function("regexp", lambda a, b: a in b, 2, deterministic=True)
    connection.create_module("shelf", Shelf())
    connection.register_fts5_tokenizer("words", lambda *_: lambda *_: ())
    return closing(connection)


def made(path, sql):
    with application(path) as connection:
        connection.execute(sql)
    return path


@pytest.mark.parametrize("need", NEEDS)
def test_a_store_is_compared_without_what_it_needs(store, need):
    sql = NEEDS[need]
    made(store, sql)
    assert diff_layout(store, Layout(sql.lower().replace(", ", " /* c */ ,"))) == []
    assert [d.kind for d in diff_layout(store, Layout(sql.replace("1", "2")))] == ["changed"]


@pytest.mark.parametrize("need", NEEDS)
def test_initialising_without_it_names_what_is_missing(store, need):
    with pytest.raises(InvalidLayoutError, match=f"needs the {need}.*setup="):
        ensure_layout(store, Layout(NEEDS[need]))
    assert check_layout(store, Layout(NEEDS[need])).verdict == "fresh"


@pytest.mark.parametrize("need", list(NEEDS)[:3])
def test_setup_supplies_it_for_initialising_and_later_opens_do_without(store, need):
    assert ensure_layout(store, Layout(NEEDS[need]), setup=supply).created
    assert ensure_layout(store, Layout(NEEDS[need].lower())).verdict == "compatible"


@pytest.mark.parametrize("need", NEEDS)
def test_the_callers_connection_supplies_it(store, need):
    with application(store) as connection:
        assert ensure_layout(connection, Layout(NEEDS[need])).created
    assert check_layout(store, Layout(NEEDS[need].lower())).verdict == "compatible"


def test_seed_rows_get_the_real_function_and_never_a_stand_in(store):
    layout = Layout("CREATE TABLE t(a NOT NULL); INSERT INTO t VALUES (twice(2))")
    ensure_layout(store, layout, setup=supply)
    with application(store) as connection:
        assert connection.execute("SELECT a FROM t").fetchall() == [(4,)]


def test_a_declared_table_is_compared_though_it_is_named_like_a_shadow(store):
    sql = NEEDS["module shelf"] + "; CREATE TABLE s_notes({})"
    made(store, sql.format("a"))
    assert {d.name for d in diff_layout(store, Layout(sql.format("b")))} == {"s_notes"}


@pytest.mark.parametrize("edit", [("k=x", "k= x"), ("k=x", "k=X"), ("v F", "v /* c */ F")])
def test_what_an_unknown_module_may_read_is_compared(store, edit):
    made(store, sql := NEEDS["module shelf"])
    assert [d.name for d in diff_layout(store, Layout(sql.replace(*edit)))] == ["s"]


def test_a_virtual_table_is_followed_through_a_rename(store):
    made(store, NEEDS["module shelf"])
    renamed = NEEDS["module shelf"].replace(" s ", " old ") + "; ALTER TABLE old RENAME TO s"
    spaced = renamed.replace("CREATE", "CREATE" + " " * 50)
    assert diff_layout(store, Layout(spaced)) == []


def test_names_are_told_from_text_in_a_view_that_needs_a_function_and_a_module(store):
    sql = NEEDS["module shelf"] + "; CREATE VIEW w AS SELECT twice({}), {} FROM s"
    made(store, sql.format("v", "'x'"))
    assert diff_layout(store, Layout(sql.format('"V"', '"x"'))) == []
    assert [d.name for d in diff_layout(store, Layout(sql.format('"V"', '"X"')))] == ["w"]
