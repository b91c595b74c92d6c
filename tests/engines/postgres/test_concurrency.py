"""Replicas, upgrades and writers at the same time."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
import pytest
from psycopg import IsolationLevel

from layout import (
    IncompatibleStoreError,
    Layout,
    StoreUnavailableError,
    check_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)

T, ADD = "CREATE TABLE t (a int); INSERT INTO t VALUES (1);", "ALTER TABLE t ADD b int"
FIRST = Layout(T)
SECOND = Layout(T + ADD, version=2, upgrades={2: ADD})


def together(count, action):
    barrier = Barrier(count)

    def run(_):
        barrier.wait()
        return action()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def until_someone_waits(site):
    for _ in range(3000):
        if site.run("SELECT 1 FROM pg_locks WHERE NOT granted"):
            return
        time.sleep(0.01)
    pytest.fail("nobody came to wait for the lock")


@pytest.mark.parametrize("level", ["read%5C%20committed", "repeatable%5C%20read", "serializable"])
def test_one_replica_initialises_at_every_isolation_level(schema, level):
    url = f"{schema.url}%20-cdefault_transaction_isolation%3D{level}"
    reports = together(16, lambda: ensure_layout(url, FIRST, timeout=60))
    assert sum(report.created for report in reports) == 1
    assert schema.run("TABLE t") == [(1,)]


def test_a_wait_for_an_initialisation_ends_at_the_timeout(schema):
    with schema.connect() as holder:
        holder.execute("CREATE TEMP TABLE pending ()")
        ensure_layout(holder, FIRST)
        with pytest.raises(StoreUnavailableError, match=r"still locked after 0\.05 s"):
            ensure_layout(schema.url, FIRST, timeout=0.05)
    assert not ensure_layout(schema.url, FIRST).created


@pytest.mark.parametrize("level", [IsolationLevel.READ_COMMITTED, IsolationLevel.SERIALIZABLE])
def test_a_writer_that_waited_for_an_upgrade_is_refused(schema, level):
    def write():
        with write_transaction(writer, FIRST):
            return writer.execute("SHOW transaction_isolation").fetchone()[0]

    ensure_layout(schema.url, FIRST)
    with schema.connect() as writer, ThreadPoolExecutor() as pool, schema.connect() as upgrader:
        writer.isolation_level = level
        assert write() == level.name.lower().replace("_", " ")
        upgrader.execute("CREATE TEMP TABLE pending ()")
        upgrade_layout(upgrader, SECOND)
        waiting = pool.submit(write)
        until_someone_waits(schema)
        upgrader.commit()
        assert isinstance(waiting.exception(), IncompatibleStoreError)


def test_a_snapshot_from_before_an_upgrade_gives_no_verdict(schema):
    ensure_layout(schema.url, FIRST)
    with schema.connect() as old:
        old.isolation_level = IsolationLevel.REPEATABLE_READ
        with write_transaction(old, FIRST):
            pass
        old.execute("CREATE TEMP TABLE pending ()")
        upgrade_layout(schema.url, SECOND)
        with pytest.raises(StoreUnavailableError, match="snapshot"):
            check_layout(old, FIRST)
        with pytest.raises(StoreUnavailableError, match="snapshot"), write_transaction(old, FIRST):
            pass


def test_a_snapshot_from_before_the_initialisation_gives_no_verdict(schema):
    with schema.connect() as old:
        old.isolation_level = IsolationLevel.REPEATABLE_READ
        old.execute("SELECT 1")
        ensure_layout(schema.url, FIRST)
        with pytest.raises(StoreUnavailableError, match="snapshot"):
            ensure_layout(old, FIRST)


def test_a_swallowed_error_does_not_pass_for_a_commit(schema):
    ensure_layout(schema.url, FIRST)
    with schema.connect(autocommit=True) as connection:
        failure = pytest.raises(psycopg.Error, match="nothing was committed")
        with failure, write_transaction(connection, FIRST), pytest.raises(psycopg.DataError):
            connection.execute("INSERT INTO t VALUES (1 / 0)")
        assert connection.execute("TABLE t").fetchall() == [(1,)]
