"""A wait for a lock ends at the timeout, as an outage and never as a verdict."""

from contextlib import closing
from functools import partial

import pytest

from layout import (
    IncompatibleStoreError,
    Layout,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.abilities import only_where
from tests.contract.scores import (
    ADD_STARS,
    BUMP,
    SCORES,
    STARRED,
    UNTOUCHED,
    V1,
    points,
    unrehearsed,
    with_steps,
)
from tests.engines.sqlite.safety.processes import outcome
from tests.support.projects import project

SECOND = with_steps(ADD_STARS, statements=STARRED)


@pytest.mark.parametrize("verb", [ensure_layout, check_layout, adopt_layout, upgrade_layout])
def test_a_locked_store_is_unavailable_and_has_no_verdict(old, connection, verb):
    connection.cursor().execute(old.lock_out_readers)
    with pytest.raises(StoreUnavailableError, match="locked") as raised:
        verb(old.url, V1, timeout=0)
    assert raised.value.report is None


@pytest.mark.parametrize("command", ["check", "init", "adopt", "upgrade"])
def test_the_timeout_option_ends_in_exit_code_5(old, connection, cli, tmp_path, command):
    project(tmp_path, SCORES, 1)
    connection.cursor().execute(old.lock_out_readers)
    result = cli(command, old.url, "--timeout", "0")
    assert (result.exit_code, "locked" in result.output) == (5, True)


def test_the_write_lock_is_held_from_before_the_first_step(site):
    mine = "CREATE TABLE mine (a INTEGER)"
    neighbour = Layout("CREATE TABLE theirs (a INTEGER)", name="other", owns=["theirs"])
    ensure_layout(site.url, Layout(mine, owns=["mine"]))
    outcomes = []

    @unrehearsed
    def step(step):
        for verb, other in (upgrade_layout, layout), (ensure_layout, neighbour):
            outcomes.append(outcome(partial(verb, site.url, other, timeout=0)))

    layout = with_steps(step, statements=mine, owns=["mine"])
    assert upgrade_layout(site.url, layout).action == "upgraded"
    assert [type(each) for each in outcomes] == [StoreUnavailableError] * 2
    assert all("locked" in str(each) for each in outcomes)
    assert ensure_layout(site.url, neighbour, timeout=0).created


def test_a_write_transaction_holds_off_an_upgrade_but_not_a_check(old, connection):
    with write_transaction(connection, V1):
        with pytest.raises(StoreUnavailableError, match="locked"):
            upgrade_layout(old.url, SECOND, timeout=0)
        connection.cursor().execute(BUMP)
        assert ensure_layout(old.url, V1, timeout=0).verdict == "compatible"
    assert check_layout(old.url, V1).verdict == "compatible"
    assert upgrade_layout(old.url, SECOND).action == "upgraded"


@only_where(is_server=True)
def test_a_write_transaction_does_not_hold_off_another(old, connection):
    with closing(old.connect()) as other, write_transaction(connection, V1):
        with write_transaction(other, V1):
            other.cursor().execute(BUMP)
        assert points(old) == [11, 21, 31]


def test_an_upgrade_that_a_reader_blocks_leaves_the_store_in_use(old, connection):
    cursor = connection.cursor()
    cursor.execute("BEGIN")
    cursor.execute("SELECT * FROM scores")
    cursor.fetchall()
    with pytest.raises(StoreUnavailableError, match="locked"):
        upgrade_layout(old.url, with_steps(ADD_STARS + BUMP, statements=STARRED), timeout=0)
    connection.rollback()
    assert (check_layout(old.url, V1).verdict, points(old)) == ("compatible", UNTOUCHED)


def test_a_refusal_does_not_wait_for_the_write_lock(old, connection):
    refusal = pytest.raises(IncompatibleStoreError, match="No step takes it from version 1")
    with write_transaction(connection, V1), refusal:
        upgrade_layout(old.url, Layout(STARRED, version=2), timeout=0)
