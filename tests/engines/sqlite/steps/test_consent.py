"""What only SQLite can lose."""

import pytest

from layout import Layout, LayoutError, ensure_layout, repair_layout, upgrade_layout
from tests.engines.sqlite.steps.notes import refused, with_steps
from tests.support.stores import query, run_sql


def made(store, statements, script):
    ensure_layout(store, layout := Layout(statements))
    run_sql(store, script)
    return layout


def test_a_rebuild_changes_no_value_by_its_new_affinity(store):
    made(store, "CREATE TABLE t (zip TEXT)", "INSERT INTO t VALUES ('00501')")
    layout = with_steps(lambda step: step.rebuild("t"), statements="CREATE TABLE t (zip INTEGER)")
    refused(store, layout, r"(?s)t\.zip: 1 value differs.*'00501'.*501")


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [("(a INTEGER)", "NULL", "(a INTEGER PRIMARY KEY)"), ("(a ANY) STRICT", "'007'", "(a ANY)")],
)
def test_nor_where_the_type_stays_as_it_was_written(store, old, value, new):
    made(store, f"CREATE TABLE t {old}", f"INSERT INTO t VALUES ({value})")
    layout = with_steps(lambda step: step.rebuild("t"), statements=f"CREATE TABLE t {new}")
    refused(store, layout, r"t\.a: 1 value differs")


COUNTED = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT);"
USED = "INSERT INTO t VALUES (1), (50); DELETE FROM t WHERE id = 50"


@pytest.mark.parametrize(
    "step", ["DELETE FROM sqlite_sequence", "UPDATE sqlite_sequence SET seq = 1"]
)
def test_a_counter_goes_back_only_with_consent(store, step):
    made(store, COUNTED, USED)
    refused(store, with_steps(step, statements=COUNTED), r"counter of t\.id")


def test_a_table_that_is_made_anew_by_hand_takes_the_old_ones_counter(store):
    made(store, COUNTED, USED)
    step = COUNTED.replace(" t ", " u ") + "INSERT INTO u SELECT * FROM t;"
    step += "DROP TABLE t; ALTER TABLE u RENAME TO t"
    upgrade_layout(store, with_steps(step, statements=COUNTED))
    assert query(store, "SELECT * FROM sqlite_sequence") == [("t", 50)]


@pytest.mark.parametrize(
    ("meant", "drift"),
    [
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY)",
            "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (7)",
        ),
        (
            "CREATE VIRTUAL TABLE t USING fts4(a)",
            "CREATE VIRTUAL TABLE t USING fts4(a, languageid=lid);"
            "INSERT INTO t (a, lid) VALUES ('x', 3)",
        ),
        (
            "CREATE VIRTUAL TABLE t USING fts5(a)",
            "CREATE VIRTUAL TABLE t USING fts5(a, prefix=2);"
            "INSERT INTO t (t, rank) VALUES ('rank', 'bm25(10.0)')",
        ),
    ],
    ids=["rowids", "languageid", "rank"],
)
def test_a_repair_needs_consent_for_what_no_column_shows(store, meant, drift):
    layout = made(store, meant, f"DROP TABLE t; {drift}")
    before = store.read_bytes()
    with pytest.raises(LayoutError, match="--allow-loss t"):
        repair_layout(store, layout)
    assert store.read_bytes() == before
    assert repair_layout(store, layout, allow_loss=["t"]).action == "repaired"


def test_a_column_is_not_lost_through_the_schemas_own_text(store):
    made(store, "CREATE TABLE t (a, b)", "INSERT INTO t VALUES (1, 2)")
    new = "CREATE TABLE t (a)"
    step = f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = '{new}' WHERE name = 't'"
    refused(store, with_steps(step, statements=new), "t.b was dropped")


WITHOUT_CONTENT = "CREATE VIRTUAL TABLE {} USING fts5(a, content='');"


def test_the_text_of_a_table_without_content_does_not_survive_a_copy(store):
    table = WITHOUT_CONTENT.format("f")
    made(store, table, "INSERT INTO f (rowid, a) VALUES (1, 'word')")
    step = WITHOUT_CONTENT.format("g") + "INSERT INTO g (rowid, a) SELECT rowid, {} FROM f;"
    step += "DROP TABLE f; ALTER TABLE g RENAME TO f"
    refused(store, with_steps(step.format("a"), statements=table), "indexed text of f")
    upgrade_layout(store, with_steps(step.format("'word'"), statements=table))


def test_a_copy_keeps_the_rowids_that_a_full_text_table_knows(store):
    tables = "CREATE TABLE t (a TEXT); CREATE VIRTUAL TABLE f USING fts5(a, content='t');"
    index = "INSERT INTO f (f) VALUES ('rebuild')"
    made(store, tables, f"INSERT INTO t (rowid, a) VALUES (7, 'word'); {index}")
    step = "CREATE TABLE u (a TEXT); INSERT INTO u SELECT * FROM t; DROP TABLE t;"
    step += "ALTER TABLE u RENAME TO t;"
    refused(store, with_steps(step, statements=tables), "indexed rowids of t")
    upgrade_layout(store, with_steps(step + index, statements=tables))


def test_a_setting_is_overwritten_only_with_consent(store):
    table = "CREATE VIRTUAL TABLE f USING fts5(a);"
    setting = "INSERT INTO f (f, rank) VALUES ('rank', 'bm25({})')"
    made(store, table, setting.format(9))
    refused(store, with_steps(setting.format(2), statements=table), "setting f.rank")
    upgrade_layout(
        store, with_steps(f"-- allow_loss: f.rank\n{setting.format(2)}", statements=table)
    )
