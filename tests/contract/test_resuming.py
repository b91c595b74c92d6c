"""Where DDL cannot roll back, an upgrade that failed goes on from where it stopped."""

from layout import Layout, check_layout, ensure_layout, upgrade_layout
from tests.contract.abilities import only_where
from tests.contract.refusals import failed
from tests.contract.scores import (
    ADD_STARS,
    ADD_TAGS,
    BUMP,
    ROWS,
    SCORES,
    STARRED,
    TAGGED,
    V1,
    bump,
    points,
    with_steps,
)

# It fails only where there are rows, and so not in the rehearsal.
FAIL = "UPDATE scores SET id = 1;"

pytestmark = only_where(transactional_ddl=False)


def test_an_upgrade_resumes_at_the_statement_that_failed(old):
    failed(old, with_steps(BUMP, BUMP + FAIL), "up to version 2 have committed, and 1 of the next")
    corrected = with_steps(BUMP, BUMP + ADD_STARS, statements=STARRED)
    assert {check_layout(old.url, layout).reason for layout in (V1, corrected)} == {"unfinished"}
    assert upgrade_layout(old.url, corrected).to_version == 3
    assert points(old) == [12, 22, 32]


def test_ddl_that_has_committed_is_not_run_again(old):
    def ending_with(last):
        return with_steps(ADD_STARS + BUMP, ADD_TAGS + last, statements=STARRED + ADD_TAGS)

    failed(old, ending_with(FAIL), "up to version 2 have committed, and 1 of the next")
    upgrade_layout(
        old.url, ending_with("\n-- allow_loss: scores.stars\nUPDATE scores SET stars = points")
    )
    assert old.rows("scores")[0] == (1, 11, 11)


def test_a_legacy_step_resumes_too(site):
    site.run(SCORES, ROWS)
    failed(
        site, Layout(STARRED, upgrades={"legacy": BUMP + FAIL + ADD_STARS}), "legacy step has begun"
    )
    upgrade_layout(site.url, Layout(STARRED, upgrades={"legacy": BUMP + ADD_STARS}))
    assert points(site) == [11, 21, 31]


def test_running_it_again_does_not_get_a_wrong_result_accepted(old):
    def step(step):
        step.count("bumped", bump(step).rowcount)  # so the rehearsal cannot tell

    for _ in range(2):
        failed(old, with_steps(step, statements=STARRED), "column stars is missing")
    assert points(old) == [11, 21, 31]


def test_a_violation_made_before_an_interruption_is_still_new(site):
    ensure_layout(site.url, Layout(TAGGED))
    site.run(site.foreign_keys_off, "INSERT INTO tags VALUES (98, 'old')")
    step = f"{site.foreign_keys_off}; INSERT INTO tags VALUES (99, 'new')"
    layout = with_steps(step, statements=TAGGED)
    for _ in range(2):
        failed(site, layout, "foreign key of tags .*scores")
    site.run("UPDATE tags SET score = NULL WHERE tag = 'new'")
    assert upgrade_layout(site.url, layout).action == "upgraded"
