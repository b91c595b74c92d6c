import sqlite3
from contextlib import suppress

import pytest

from layout import InvalidLayoutError, Layout, UpgradeError, ensure_layout, upgrade_layout
from tests.engines.sqlite.steps.notes import ADD_TAGS, NOTES, ROWS, refused, with_steps
from tests.support.stores import query, run_sql

LOOSER = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);"


@pytest.fixture
def rebuilding(store):
    """Make a store with one definition of t, and give the layout that rebuilds it to another."""

    def prepare(before, rows, after, columns=None, beside="", losing=()):
        ensure_layout(store, Layout(f"CREATE TABLE t {before}; {beside}"))
        run_sql(store, rows)
        table = f"CREATE TABLE t {after};"

        def step(step):
            step.allow_loss(*losing)
            step.rebuild(table, columns)

        return with_steps(step, statements=table + beside)

    return prepare


KEPT = {
    "rowids with gaps": ("(a)", "(a, b)", "_rowid_, a"),
    "a column named rowid": ("(a, rowid)", "(a, rowid, b)", "_rowid_, a, rowid"),
    "a new column named rowid": ("(a)", "(a, rowid, oid)", "_rowid_, a"),
    "a dropped column named rowid": ("(a, RowId)", "(a)", "_rowid_, a"),
    "a new alias of the rowid": ("(a)", "(id INTEGER PRIMARY KEY, a)", "_rowid_, a"),
    "an alias no more": ("(id INTEGER PRIMARY KEY, a)", "(id INT PRIMARY KEY, a)", "_rowid_, id"),
    "the DESC quirk": ("(a)", "(a, id INTEGER PRIMARY KEY DESC)", "_rowid_, a"),
    "other case and order": ("(a, É, é)", "(é, É, A)", "a, É, é"),
    "odd names": ('(a, "x`""y", [order])', '("order", a, "x`""y")', 'a, "x`""y"'),
    "a generated column": ("(a, g AS (hex(a)))", "(a, b, g AS (hex(a)) STORED)", "a, g"),
    "generated no more": ("(a, g AS (hex(a)))", "(a, g)", "a, g"),
    "to WITHOUT ROWID": ("(a)", "(a PRIMARY KEY) WITHOUT ROWID", "a, typeof(a)"),
    "a qualified CHECK": ("(a)", "(a CHECK (t.a <> 't.a'))", "a"),
    "a fully qualified CHECK": ("(a)", "(a CHECK (main.t.a <> 0))", "a"),
}


@pytest.mark.parametrize(("before", "after", "values"), KEPT.values(), ids=KEPT)
def test_values_and_rowids_are_kept(store, rebuilding, before, after, values):
    rows = "INSERT INTO t (_rowid_, a) VALUES (-4, 'x'), (7, x'00ff'), (90, 1.5)"
    layout = rebuilding(before, rows, after)
    expected = query(store, f"SELECT {values} FROM t ORDER BY a")
    upgrade_layout(store, layout)
    assert query(store, f"SELECT {values} FROM t ORDER BY a") == expected


def test_columns_are_filled_from_the_old_row(store, rebuilding):
    columns = {"A": "b", "b": '"a" -- swapped', "c": "t.a + (SELECT max(b) FROM t)"}
    before, after = "(a PRIMARY KEY, b, gone) WITHOUT ROWID", "(a, b, c, d DEFAULT 4)"
    layout = rebuilding(before, "INSERT INTO t VALUES (1, 2, 0)", after, columns, losing=["t"])
    receipt = upgrade_layout(store, layout)
    assert query(store, "SELECT * FROM t") == [(2, 1, 3, 4)]
    assert receipt.steps[0].notes == ("t: rebuilt, 1 row", "t: column gone was dropped")


@pytest.mark.parametrize(
    ("after", "columns", "complaint"),
    [
        ("(a UNIQUE ON CONFLICT REPLACE, b)", None, "UNIQUE constraint failed: t.a"),
        ("(a UNIQUE ON CONFLICT IGNORE, b)", None, "UNIQUE"),
        ("(a UNIQUE ON CONFLICT ROLLBACK, b)", None, "UNIQUE"),
        ("(a INTEGER PRIMARY KEY ON CONFLICT REPLACE, b)", None, "UNIQUE"),
        ("(a, b NOT NULL ON CONFLICT IGNORE)", None, "NOT NULL constraint failed: t.b"),
        ("(a, b NOT NULL ON CONFLICT REPLACE DEFAULT 0)", None, "NOT NULL"),
        ("(a CHECK (a > 1), b)", None, "CHECK"),
        ("(a INTEGER, b INTEGER) STRICT", None, "cannot store TEXT"),
        ("(a, c)", {"c": '"typo"'}, "no such column: typo"),
        ("(a, cost)", {"cots": "b"}, 'Did you mean "cost"'),
        ("(a, c AS (a))", {"c": "b"}, 'no column "c" to fill'),
        ("(a, c)", {"c": 0}, "takes SQL text"),
        ("(a, c)", {"c": "count(*)"}, "turns 2 rows into 1"),
        ("(z)", None, "no column is kept"),
    ],
)
def test_rows_that_do_not_fit_stop_the_upgrade(store, rebuilding, after, columns, complaint):
    rows = "INSERT INTO t VALUES (1, NULL), (1, 'x')"
    refused(store, rebuilding("(a, b)", rows, after, columns), complaint)


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("CREATE TABLE nothing_ (a)", "no ordinary table nothing_"),
        ("CREATE TEMP TABLE notes (a)", "one CREATE TABLE"),
        (NOTES + ADD_TAGS, "one CREATE TABLE"),
        ("", "one CREATE TABLE"),
        ("CREATE TABLE notes AS SELECT * FROM notes", "lists its columns"),
    ],
)
def test_only_a_new_definition_of_a_table_is_taken(old, sql, complaint):
    refused(old, with_steps(lambda step: step.rebuild(sql)), complaint)


@pytest.mark.parametrize("deleted", ["id = 50", "1"])
def test_the_autoincrement_counter_is_kept(store, deleted):
    before = "CREATE TABLE Jobs (id INTEGER PRIMARY KEY AUTOINCREMENT)"
    after = "create table if not exists main.jobs (id integer primary key autoincrement, a)"
    ensure_layout(store, Layout(before))
    run_sql(store, f"INSERT INTO jobs VALUES (1), (50); DELETE FROM jobs WHERE {deleted}")
    upgrade_layout(store, with_steps(lambda step: step.rebuild(after), statements=after))
    run_sql(store, "INSERT INTO jobs DEFAULT VALUES")
    assert query(store, "SELECT * FROM sqlite_sequence") == [("jobs", 51)]


def test_indexes_triggers_and_views_are_kept_and_no_trigger_fires(store, rebuilding):
    beside = """
        CREATE TABLE log (line);
        CREATE UNIQUE INDEX "one a" ON T (lower(a)) WHERE a <> '';
        CREATE VIEW v AS SELECT a FROM t;
        CREATE VIEW w AS SELECT * FROM v;
        CREATE TRIGGER added AFTER INSERT ON "T" BEGIN INSERT INTO log VALUES (new.a); END;
        CREATE TRIGGER gone AFTER DELETE ON t BEGIN INSERT INTO log VALUES ('gone'); END;
        CREATE TRIGGER via INSTEAD OF INSERT ON w BEGIN INSERT INTO t (a) VALUES (new.a); END;
    """
    layout = rebuilding("(a)", "INSERT INTO t VALUES ('x')", "(a, b)", beside=beside)
    others = "SELECT sql FROM sqlite_master WHERE name <> 't' ORDER BY name"
    before = query(store, others)
    upgrade_layout(store, layout)
    assert query(store, others) == before
    run_sql(store, "INSERT INTO w VALUES ('y')")
    assert query(store, "SELECT * FROM log") == query(store, "SELECT * FROM w") == [("x",), ("y",)]


def test_an_index_on_a_dropped_column_is_named(store):
    ensure_layout(store, Layout(NOTES + "CREATE INDEX by_body ON notes (body)"))
    bare = "CREATE TABLE notes (id INTEGER PRIMARY KEY)"
    layout = with_steps(lambda step: step.rebuild(bare), statements=bare)
    refused(store, layout, "index by_body no longer fits")


def test_foreign_keys_neither_cascade_nor_move(store, rebuilding, connect):
    columns = "id INTEGER PRIMARY KEY, parent REFERENCES t ON DELETE CASCADE"
    child = "CREATE TABLE child (id REFERENCES t ON DELETE CASCADE)"
    rows = "INSERT INTO t VALUES (1, 2), (2, NULL); INSERT INTO child VALUES (1)"
    layout = rebuilding(f"({columns})", rows, f"({columns}, b)", beside=child)
    connection = connect(store)
    connection.execute("PRAGMA foreign_keys = ON")
    upgrade_layout(connection, layout)
    counts = "SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM child)"
    assert connection.execute(counts).fetchall() == [(2, 1)]
    assert connection.execute("PRAGMA legacy_alter_table").fetchall() == [(0,)]
    connection.execute("DELETE FROM t WHERE id = 2")
    assert connection.execute(counts).fetchall() == [(0, 0)]


def test_a_transaction_that_keeps_foreign_keys_on_is_refused(old, connect):
    connection = connect(old)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("BEGIN")
    with pytest.raises(InvalidLayoutError, match="keeps foreign keys on"):
        upgrade_layout(connection, with_steps(lambda step: step.rebuild(NOTES)))


def test_the_callers_temporary_triggers_are_kept(old, connect):
    connection = connect(old)
    connection.execute(
        "CREATE TEMP TRIGGER guard BEFORE DELETE ON main.notes BEGIN SELECT RAISE(IGNORE); END"
    )
    upgrade_layout(connection, with_steps(lambda step: step.rebuild(LOOSER), statements=LOOSER))
    connection.execute("DELETE FROM notes")
    assert connection.execute("SELECT count(*) FROM notes").fetchall() == [(3,)]


def test_the_callers_factories_and_converters_change_nothing(old):
    connection = sqlite3.connect(old, detect_types=sqlite3.PARSE_DECLTYPES)
    connection.row_factory, connection.text_factory = lambda *_: None, bytes
    upgrade_layout(connection, with_steps(lambda step: step.rebuild(LOOSER), statements=LOOSER))
    connection.close()
    assert query(old, "SELECT body FROM notes") == [("a",), ("b",), ("c",)]


FTS = "CREATE VIRTUAL TABLE f USING fts5(a, content=t)"
BY_VIEW = "CREATE VIEW v AS SELECT rowid AS n, a FROM t; " + FTS.replace(
    "=t", "=v, content_rowid=n"
)
SEARCHES = {
    "as it was": (FTS, "(a, n, b)", None, "pear", [(9,)]),
    "rewritten": (FTS, "(a, n)", {"a": "a || 's'"}, "pears", [(9,)]),
    "other rowids": (FTS, "(a, n INTEGER PRIMARY KEY)", None, "pear", [(2,)]),
    "generated": (FTS, "(a AS ('n' || n), n)", None, "n2", [(9,)]),
    "behind a view": (BY_VIEW, "(a, n)", {"a": "a || 's'"}, "pears", [(9,)]),
    "fts4": (FTS.replace("fts5(a,", "fts4("), "(a, n)", {"a": "a || 's'"}, "pears", [(9,)]),
    "a row left out stays out": (FTS, "(a, n)", {"a": "trim(a)"}, "secret", []),
}


@pytest.mark.parametrize(
    ("index", "after", "columns", "word", "rowids"), SEARCHES.values(), ids=SEARCHES
)
def test_full_text_search_finds_the_right_rows(
    store, rebuilding, index, after, columns, word, rowids
):
    rows = """
        INSERT INTO t (rowid, a, n) VALUES (5, 'secret', 1), (9, 'pear', 2);
        INSERT INTO f (rowid, a) VALUES (9, 'pear');
    """
    upgrade_layout(store, rebuilding("(a, n)", rows, after, columns, index, ["t.a"]))
    assert query(store, "SELECT rowid FROM f WHERE f MATCH ?", [word]) == rowids


def test_a_step_may_catch_a_failed_rebuild_and_try_again(old, connect):
    def step(step):
        with suppress(Exception):
            step.rebuild("CREATE TABLE notes (id, body CHECK (id < 3))")
        for (name,) in step.execute("SELECT 'notes' FROM notes"):
            step.rebuild(LOOSER.replace("notes", name))

    upgrade_layout(connect(old), with_steps(step, statements=LOOSER))
    assert query(old, "SELECT count(*) FROM notes") == [(3,)]


def test_a_long_select_is_never_cut_short_in_silence(store, connect):
    def step(step):
        rows = step.execute("SELECT id FROM notes")
        step.rebuild(NOTES)
        rows.fetchall()

    many = "WITH n (i) AS (SELECT 4 UNION SELECT i + 1 FROM n WHERE i < 3000) SELECT i, i FROM n"
    ensure_layout(store, Layout(f"{NOTES} {ROWS} INSERT INTO notes {many}"))
    with pytest.raises(UpgradeError, match="call fetchall"):
        upgrade_layout(connect(store), with_steps(step))
