"""A failed upgrade is undone or is left unfinished, and is never accepted."""

import pytest

from layout import (
    InvalidLayoutError,
    StoreUnavailableError,
    UpgradeError,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.contract.notes import ADD_PAGES, notes
from tests.contract.refusals import refused
from tests.contract.scores import (
    ADD_STARS,
    BUMP,
    DELETE,
    STARRED,
    UNTOUCHED,
    V1,
    bump,
    points,
    with_steps,
)
from tests.support.stores import files_in


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("ALTER TABLE books ADD COLUMN leaves INTEGER", "column pages is missing"),
        (f"{ADD_PAGES}; DELETE FROM books", "had 1 row and now has 0"),
        (f"{ADD_PAGES}; UPDATE nowhere SET a = 1", "nowhere"),
    ],
)
def test_a_failed_upgrade_is_never_accepted(site, step, complaint):
    ensure_layout(site.url, notes())
    layout = notes(ADD_PAGES, version=2, upgrades={2: step})
    with pytest.raises(UpgradeError, match=complaint):
        upgrade_layout(site.url, layout, scratch=site.scratch)
    assert check_layout(site.url, layout).verdict == "incompatible"


def fail(step):
    step.refuse("a later failure")


def after_a_write(then):
    return with_steps(lambda step: (bump(step), then(step)))


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("COMMIT", "cannot COMMIT"),
        ("/* hidden */ Commit;", "(?i)cannot.*COMMIT"),
        ("SELECT 1; COMMIT", "one statement"),
        ("ROLLBACK", "ROLLBACK"),
        ("BEGIN", "cannot BEGIN"),
    ],
)
def test_no_statement_of_a_step_ends_the_transaction(old, sql, complaint):
    error = refused(old, after_a_write(lambda step: step.execute(sql)), complaint)
    assert "The store was not changed" in str(error)


def test_a_step_that_fails_before_any_ddl_leaves_the_store_in_use(old):
    for layout in after_a_write(fail), with_steps("ALTER TABLE scores ADD points INTEGER"):
        refused(old, layout, "The store was not changed")
    assert check_layout(old.url, V1).verdict == "compatible"


def test_an_interrupt_rolls_back(old):
    def interrupt(step):
        raise KeyboardInterrupt

    refused(old, after_a_write(interrupt), None, KeyboardInterrupt)


def test_begin_and_commit_in_a_script_are_absorbed(old):
    upgrade_layout(old.url, with_steps(f"BEGIN; {BUMP} COMMIT;"))
    assert points(old) == [11, 21, 31]


@only_where(transactional_ddl=True)
@pytest.mark.parametrize("first", [ADD_STARS, f"BEGIN; {BUMP} COMMIT;"])
def test_a_failure_undoes_the_steps_before_it(old, first):
    refused(old, with_steps(first, fail), "(?s)a later failure.*The store was not changed")


def test_a_step_may_use_savepoints_of_its_own(old):
    def step(step):
        step.allow_loss("scores.points")
        for sql in BUMP, "SAVEPOINT a", BUMP, "ROLLBACK TO SAVEPOINT a", "RELEASE SAVEPOINT a":
            step.execute(sql)

    upgrade_layout(old.url, with_steps(step))
    assert points(old) == [11, 21, 31]


@only_where(transactional_ddl=True)
def test_inside_the_callers_transaction_the_commit_is_the_callers(old, connection):
    connection.cursor().execute(DELETE)
    upgrade_layout(connection, with_steps(BUMP))
    connection.rollback()
    assert (points(old), check_layout(old.url, V1).verdict) == (UNTOUCHED, "compatible")


@only_where(transactional_ddl=False)
def test_an_upgrade_that_would_commit_the_callers_transaction_is_refused(old, connection):
    connection.cursor().execute(DELETE)
    # A driver that cannot give a second connection has no verdict to begin with.
    with pytest.raises((InvalidLayoutError, StoreUnavailableError), match="transaction open"):
        upgrade_layout(connection, with_steps(BUMP))
    connection.rollback()
    assert (points(old), check_layout(old.url, V1).verdict) == (UNTOUCHED, "compatible")


@only_where(backups=False)
def test_a_backup_that_cannot_be_made_is_refused_before_any_step(old, tmp_path):
    layout = with_steps(ADD_STARS, statements=STARRED)
    refused(old, layout, old.dump_program, InvalidLayoutError, backup=tmp_path)
    assert files_in(tmp_path) == {}
