"""Where DDL cannot roll back, the steps are first tried on an empty copy of the store."""

import pytest

from layout import Layout, UpgradeError, ensure_layout, upgrade_layout
from tests.contract.abilities import only_where
from tests.contract.refusals import refused
from tests.contract.scores import ADD_STARS, ADD_TAGS, BUMP, SCORES, STARRED, bump, with_steps
from tests.support.inside import before_the_next_rehearsal

pytestmark = only_where(transactional_ddl=False)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (ADD_STARS.replace("INTEGER", "TEXT"), "do not lead to.*column stars"),
        (lambda step: step.execute(ADD_TAGS), "do not lead to.*table tags"),
        (f"{ADD_STARS} ALTER TABLE nowhere ADD a INTEGER", "nowhere"),
        (f"{ADD_TAGS} INSERT INTO tags VALUES (1, 'a')", "tags"),
        (lambda step: (bump(step), step.execute(ADD_TAGS)), "table tags"),
        (lambda step: (step.execute(ADD_STARS), step.create("tgas")), "no object"),
        (lambda step: (step.execute(ADD_STARS), step.exceute(BUMP)), "AttributeError"),
    ],
)
def test_steps_that_would_not_reach_the_layout_leave_the_store_unchanged(old, step, complaint):
    layout = with_steps(BUMP, step, statements=STARRED)
    error = refused(old, layout, f"(?s){complaint}.*empty copy.*The store was not changed")
    assert "committed" not in str(error)


def test_the_copy_is_of_this_store_and_not_of_its_statements(old):
    old.run(ADD_STARS)
    refused(
        old, with_steps(BUMP + ADD_STARS, statements=STARRED), "(?s)Duplicate column.*empty copy"
    )


def test_a_step_that_needs_rows_is_not_refused_for_their_absence(old):
    def step(step):
        if step.execute("SELECT count(*) FROM scores").fetchone()[0]:
            step.execute(ADD_STARS)

    def failing_when_empty(step):
        step.note(step.execute("SELECT points FROM scores").fetchone()[0])

    for layout in (
        with_steps(step, statements=STARRED),
        with_steps("", failing_when_empty, statements=STARRED),
    ):
        assert upgrade_layout(old.url, layout).action == "upgraded"


def by_rowcount(step):
    if bump(step).rowcount:
        step.execute(ADD_STARS)


def after_a_write_and_ddl(step):
    bump(step)
    step.execute(ADD_STARS)
    step.note(next(iter(step.execute("SELECT points FROM scores"))))


BY_PROCEDURE = f"""DELIMITER //
CREATE PROCEDURE p() IF EXISTS (SELECT 1 FROM scores) THEN {ADD_STARS} END IF//
CALL p()//
DROP PROCEDURE p//"""


@pytest.mark.parametrize("step", [by_rowcount, after_a_write_and_ddl, BY_PROCEDURE])
def test_no_way_of_looking_at_rows_has_a_sound_step_refused(old, step):
    assert upgrade_layout(old.url, with_steps(step, statements=STARRED)).action == "upgraded"


def test_a_trigger_that_a_step_would_break_is_found_on_the_copy(site):
    first = f"""{SCORES} CREATE TABLE trail (id INTEGER);
    CREATE TRIGGER noted AFTER UPDATE ON scores FOR EACH ROW INSERT INTO trail VALUES (new.id);"""
    ensure_layout(site.url, Layout(first))
    step = "ALTER TABLE trail ADD at INTEGER"
    refused(site, with_steps(step, statements=first + step), "(?s)trigger noted.*empty copy")


def test_an_upgrader_that_is_overtaken_before_the_copy_is_not_refused(old, monkeypatch):
    layout = with_steps(ADD_STARS, statements=STARRED)
    before_the_next_rehearsal(monkeypatch, lambda: upgrade_layout(old.url, layout))
    assert upgrade_layout(old.url, layout).action == "current"


def test_what_a_committed_step_has_said_is_in_the_error_and_in_the_resumed_receipt(old):
    def second(step):
        step.count("bumped", bump(step).rowcount)
        step.note("All went up.")

    duplicate = "INSERT INTO scores VALUES (1, 1)"
    with pytest.raises(UpgradeError, match=r"(?s)bumped: 3\s+All went up"):
        upgrade_layout(old.url, with_steps(second, duplicate))
    receipt = upgrade_layout(old.url, with_steps(second, ""))
    assert (receipt.from_version, receipt.steps[0].counts) == (1, {"bumped": 3})
    assert receipt.steps[0].notes == ("All went up.",)
