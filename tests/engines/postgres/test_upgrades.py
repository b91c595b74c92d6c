"""An upgrade is one transaction, whatever a step does."""

from contextlib import suppress

import psycopg
import pytest

from layout import (
    Layout,
    StoreUnavailableError,
    UpgradeError,
    check_layout,
    ensure_layout,
    upgrade_layout,
)

T = """
CREATE TABLE t (a int PRIMARY KEY, parent int REFERENCES t INITIALLY DEFERRED);
INSERT INTO t VALUES (1, 1);
"""
ADD = "ALTER TABLE t ADD b text"


def second(step):
    return Layout(T + ADD, version=2, upgrades={2: step})


def swallow_an_error(step):
    with suppress(psycopg.Error):
        step.execute("SELECT 1 / 0")


@pytest.fixture
def store(schema):
    ensure_layout(schema.url, Layout(T))
    return schema


@pytest.mark.parametrize(
    ("misstep", "complaint"),
    [
        (lambda step: step.execute("/* now */ COMMIT"), "cannot COMMIT"),
        (lambda step: step.execute("SELECT 1; END"), "one statement, not 2"),
        (lambda step: step.execute("CREATE INDEX CONCURRENTLY ON t (b)"), "inside a transaction"),
        (lambda step: step.execute("INSERT INTO t VALUES (2, 9)"), "violates foreign key"),
        (swallow_an_error, "went on after a statement failed"),
    ],
)
def test_a_failed_step_leaves_the_store_as_it_was(store, misstep, complaint):
    def step(step):
        step.execute(ADD)
        misstep(step)

    with pytest.raises(UpgradeError, match=f"(?s){complaint}.*The store was not changed"):
        upgrade_layout(store.url, second(step))
    assert check_layout(store.url, Layout(T)).verdict == "compatible"


def test_a_lost_connection_is_an_outage_and_undoes_the_steps(store):
    with pytest.raises(StoreUnavailableError):
        upgrade_layout(store.url, second(f"{ADD}; SELECT pg_terminate_backend(pg_backend_pid())"))
    assert check_layout(store.url, Layout(T)).verdict == "compatible"


def test_steps_take_parameters_and_savepoints_in_the_sessions_time_zone(store):
    def step(step):
        step.execute(ADD)
        step.execute("SAVEPOINT attempt")
        swallow_an_error(step)
        step.execute("ROLLBACK TO attempt")
        step.executemany("INSERT INTO t (a, b) VALUES (%s, %s)", [(2, "x"), (3, "y")])
        step.execute("UPDATE t SET b = current_setting('TimeZone') || '%' WHERE a = 1")

    receipt = upgrade_layout(f"{store.url}%20-cTimeZone%3DAsia/Tokyo", second(step))
    assert receipt.steps[0].rows_changed == 3
    assert store.run("SELECT b FROM t ORDER BY a") == [("Asia/Tokyo%",), ("x",), ("y",)]
