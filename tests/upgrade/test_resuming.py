"""What the verb does for an engine whose DDL cannot roll back: here, checkpoints commit."""

import pytest

from layout import Layout, UpgradeError, check_layout, ensure_layout, upgrade_layout
from layout.engines.sqlite.store import SqliteStore
from tests.support.stores import query, run_sql
from tests.upgrade.notes import ADD_STARS, ADD_TAGS, NOTES, ROWS, with_steps

SHOUT = "UPDATE notes SET body = body || '!';"
DELETE = "DELETE FROM notes WHERE id = 3;"
FAIL = "DELETE FROM nowhere;"


@pytest.fixture(autouse=True)
def committing_checkpoints(monkeypatch):
    def checkpoint(store, header):
        store.write_header(header)
        store._db.run("COMMIT")
        store._db.run("BEGIN IMMEDIATE")

    monkeypatch.setattr(SqliteStore, "checkpoint", checkpoint)


def fails(store, layout, match):
    with pytest.raises(UpgradeError, match=match):
        upgrade_layout(store, layout)
    assert check_layout(store, layout).reason == "unfinished"


def test_an_upgrade_resumes_at_the_statement_that_failed(old):
    fails(old, with_steps(SHOUT, SHOUT + FAIL), "up to version 2 have committed, and 1 of the next")
    upgrade_layout(old, with_steps(SHOUT, SHOUT + ADD_STARS, statements=NOTES + ADD_STARS))
    assert query(old, "SELECT body FROM notes WHERE id = 1") == [("a!!",)]


def test_a_legacy_step_resumes_too(store):
    run_sql(store, NOTES + ROWS)
    statements = NOTES + ADD_STARS
    fails(store, Layout(statements, upgrades={"legacy": SHOUT + FAIL}), "legacy step has begun")
    upgrade_layout(store, Layout(statements, upgrades={"legacy": SHOUT + ADD_STARS}))
    assert query(store, "SELECT body FROM notes WHERE id = 1") == [("a!",)]


def test_running_it_again_does_not_get_a_wrong_result_accepted(old):
    for _ in range(2):
        fails(old, with_steps("", statements=NOTES + ADD_STARS), "column stars is missing")


def test_rows_lost_before_an_interruption_are_still_missed(old):
    fails(old, with_steps(DELETE + FAIL), "nowhere")
    for _ in range(2):
        fails(old, with_steps(DELETE), "had 3 rows and now has 2")
    assert upgrade_layout(old, with_steps(f"-- allow_loss: notes\n{DELETE}")).action == "upgraded"


def test_rows_that_are_put_back_let_the_upgrade_finish(old):
    fails(old, with_steps(DELETE), "resumes with the verification")
    run_sql(old, "INSERT INTO notes VALUES (3, 'c')")
    assert upgrade_layout(old, with_steps(DELETE)).action == "upgraded"


def test_a_violation_made_before_an_interruption_is_still_new(store):
    ensure_layout(store, Layout(NOTES + ADD_TAGS))
    run_sql(store, "INSERT INTO tags VALUES (98, 'old')")
    layout = with_steps("INSERT INTO tags VALUES (99, 'new')", statements=NOTES + ADD_TAGS)
    for _ in range(2):
        fails(store, layout, "refers to a row that notes lacks")
    run_sql(store, "UPDATE tags SET note = NULL WHERE tag = 'new'")
    assert upgrade_layout(store, layout).action == "upgraded"
