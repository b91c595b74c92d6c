"""On a server a step may commit as it goes. Nothing runs twice, and there is a way on and back."""

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutError,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.contract.refusals import refused
from tests.contract.scores import (
    ADD_STARS,
    BUMP,
    SCORES,
    STARRED,
    UNTOUCHED,
    V1,
    bump,
    points,
    with_steps,
)
from tests.support.projects import project

pytestmark = only_where(is_server=True)

NONE = "-- transaction: none\n"
CLASH = "INSERT INTO scores (id, points) VALUES (3, 0);"  # until `clear` has run
BUMPED = [11, 21, 31]


def clear(site):
    site.run("UPDATE scores SET id = 0 - id WHERE id = 3")


def stopped(site, layout):
    with pytest.raises(UpgradeError, match=r"(?i)duplicate") as raised:
        upgrade_layout(site.url, layout)
    return str(raised.value)


def test_a_step_without_a_snapshot_stays_done_when_the_next_fails_at_once(old):
    layout = with_steps(BUMP, NONE + CLASH)
    assert "was not changed" not in stopped(old, layout)
    assert check_layout(old.url, layout).header.layout_version == 2
    clear(old)
    upgrade_layout(old.url, layout)
    assert points(old) == [31, 11, 21, 0]


@pytest.mark.parametrize(
    "edited", [f"SELECT 1; {BUMP}", BUMP.replace("+ 1", "+ 2"), "", f"{ADD_STARS}{BUMP}"]
)
def test_an_edit_of_what_has_committed_is_refused(old, edited):
    stopped(old, with_steps(NONE + BUMP + CLASH))
    layout = with_steps(NONE + edited, statements=STARRED if ADD_STARS in edited else SCORES)
    refused(old, layout, "(?s)statements that have committed.*UPDATE scores")


def test_spacing_comments_and_an_edit_below_are_fine(old):
    stopped(old, with_steps(NONE + BUMP + CLASH))
    respelled = BUMP.replace("UPDATE scores SET", "update scores /* all */\r\n  set")
    upgrade_layout(old.url, with_steps(NONE + respelled + ADD_STARS, statements=STARRED))
    assert points(old) == BUMPED


def test_a_python_step_whose_rows_have_committed_starts_again_only_if_it_is_repeatable(old):
    def step(step):
        step.allow_loss("scores.points")
        step.execute("UPDATE scores SET points = abs(id)")
        step.execute(ADD_STARS)
        step.execute(CLASH)

    step.transaction = "none"
    layout = with_steps(step, statements=STARRED)
    assert "repeatable = True" in stopped(old, layout)
    clear(old)
    refused(old, layout, "repeatable = True")
    step.repeatable = True
    upgrade_layout(old.url, with_steps(step, statements=STARRED))
    assert points(old) == [3, 1, 2, 0]


def grouped_in_python(step):
    step.execute(ADD_STARS)
    with step.transaction():
        bump(step)
        step.execute(CLASH)


grouped_in_python.transaction = "none"


@pytest.mark.parametrize(
    "step", [f"{NONE}{ADD_STARS} BEGIN; {BUMP} {CLASH} COMMIT;", grouped_in_python]
)
def test_a_group_commits_together_or_not_at_all(old, step):
    stopped(old, layout := with_steps(step, statements=STARRED))
    assert points(old) == UNTOUCHED
    clear(old)
    upgrade_layout(old.url, layout)
    assert points(old) == [31, 11, 21, 0]


def test_a_group_may_put_back_what_it_takes(old):
    step = "BEGIN; DELETE FROM scores WHERE id = 3; INSERT INTO scores VALUES (3, 30); COMMIT;"
    upgrade_layout(old.url, with_steps(NONE + step))
    assert points(old) == UNTOUCHED


def test_what_commits_by_itself_cannot_be_in_a_group(old):
    index = "CREATE INDEX {} ranked ON scores (points);"
    index = index.format("CONCURRENTLY" if old.transactional_ddl else "")
    layout = with_steps(f"{NONE}BEGIN; {BUMP} {index} COMMIT;", statements=SCORES + index)
    refused(old, layout, "cannot be in a transaction")


def test_a_dry_run_that_only_reads_says_what_it_has_not_tried(old):
    unique = "CREATE UNIQUE INDEX ranked ON scores (points);"
    step = f"{NONE}-- allow_loss: scores\nDELETE FROM scores WHERE id = 1; {unique}"
    receipt = upgrade_layout(old.url, with_steps(step, statements=SCORES + unique), dry_run=True)
    assert receipt.unchecked == ("whether the rows satisfy upgrades[2]:3",)


def test_a_group_needs_its_commit(old):
    refused(old, with_steps(f"{NONE}BEGIN; {BUMP}"), "has no COMMIT", InvalidLayoutError)


def test_check_says_where_it_stopped_and_both_ways_out(old, cli, tmp_path):
    project(tmp_path, STARRED, 2, {"2.sql": f"{NONE}{ADD_STARS}\n{CLASH}"}, {1: SCORES})
    assert cli("upgrade", old.url).exit_code
    told = cli("check", old.url).output
    for words in "2.sql", "INSERT scores, on line 3", " UTC", "layout upgrade", "--version 1":
        assert words in told
    assert "MODULE" not in told
    assert "repaired" in cli("repair", old.url, "--version", "1").output
    assert check_layout(old.url, V1).verdict == "compatible"


def test_a_repair_backs_out_of_a_draft_that_a_row_breaks(app):
    checked = STARRED + "ALTER TABLE scores ADD CONSTRAINT low CHECK (points < 30);"
    app.change(SCORES, checked, "INSERT INTO scores VALUES (3, 30)").draft("--accept")
    with pytest.raises(UpgradeError):
        app.upgrade()
    repair_layout(app.site.url, app.layout, version=1, scratch=app.site.scratch)
    assert check_layout(app.site.url, V1).verdict == "compatible"
    assert points(app.site) == [30]


def test_a_repair_undoes_renames_and_keeps_their_values(old):
    renames = "ALTER TABLE scores RENAME COLUMN points TO marks; ALTER TABLE scores RENAME TO new;"
    step = f"{NONE}{renames} INSERT INTO new VALUES (3, 0)"
    stopped(old, with_steps(step, statements=SCORES + renames))
    repair_layout(old.url, V1, version=1)
    assert (check_layout(old.url, V1).verdict, points(old)) == ("compatible", UNTOUCHED)


def test_going_back_drops_a_filled_new_column_only_with_consent(old):
    step = f"{NONE}{ADD_STARS} UPDATE scores SET stars = 5; {CLASH}"
    stopped(old, with_steps(step, statements=STARRED))
    with pytest.raises(LayoutError, match=r"--allow-loss scores\.stars"):
        repair_layout(old.url, V1, version=1)
    repair_layout(old.url, V1, version=1, allow_loss=["scores.stars"])
    assert ensure_layout(old.url, V1).verdict == "compatible"


def test_a_write_that_a_repair_left_standing_is_not_made_again(old):
    stopped(old, with_steps(NONE + BUMP + CLASH))
    receipt = repair_layout(old.url, V1, version=1)
    assert "scores.points stays as step 2 changed it" in str(receipt)
    for step in BUMP, BUMP.replace(";", " WHERE id > 0"), bump:
        refused(old, with_steps(step), "a repair puts no values back")
    old.run("UPDATE scores SET points = points - 1")
    repair_layout(old.url, V1, allow_loss=["scores.points"])
    upgrade_layout(old.url, with_steps(NONE + BUMP))
    assert points(old) == BUMPED


SWAP = """-- allow_loss: scores.points
ALTER TABLE scores ADD COLUMN new INTEGER NOT NULL DEFAULT 0; UPDATE scores SET new = points * 100;
ALTER TABLE scores DROP COLUMN points; ALTER TABLE scores RENAME COLUMN new TO points;
ALTER TABLE scores ALTER COLUMN points DROP DEFAULT;"""
COPY = """
CREATE TABLE new (id INTEGER NOT NULL, points INTEGER NOT NULL);
INSERT INTO new SELECT id, points * 100 FROM scores;
DROP TABLE scores; ALTER TABLE new RENAME TO scores; ALTER TABLE scores ADD PRIMARY KEY (id);"""


@pytest.mark.parametrize(
    "step",
    [
        SWAP,
        f"-- allow_loss: scores.points{COPY}",
        f"-- allow_loss: scores{COPY}",
        f"-- verify: rows{COPY}",
        "-- allow_loss: scores\nDELETE FROM scores WHERE id = 1;",
    ],
)
def test_nor_is_a_delete_or_a_conversion_by_way_of_a_copy(old, step):
    stopped(old, with_steps(NONE + step + CLASH))
    repair_layout(old.url, V1, version=1)
    refused(old, with_steps(NONE + step), "a repair puts no values back")


def test_a_temporary_table_must_be_made_again(old):
    temporary = "CREATE TEMPORARY TABLE kept AS SELECT id + 10 AS id, points FROM scores;"
    first, last = NONE + temporary + ADD_STARS, "INSERT INTO scores (id, points) SELECT * FROM kept"
    stopped(old, with_steps(first + CLASH + last, statements=STARRED))
    refused(old, with_steps(first + last, statements=STARRED), "temporary table kept went")
    again = temporary.replace("TABLE", "TABLE IF NOT EXISTS")
    upgrade_layout(old.url, with_steps(first + again + last, statements=STARRED))
    assert points(old) == UNTOUCHED * 2


def test_no_build_starts_on_a_store_that_is_half_done(old):
    stopped(old, layout := with_steps(NONE + BUMP + CLASH))
    for each in Layout(SCORES), layout:
        with pytest.raises(IncompatibleStoreError, match="upgrade"):
            ensure_layout(old.url, each)
