"""An upgrade beside an application that goes on reading and writing."""

import threading
from concurrent.futures import ThreadPoolExecutor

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
from tests.support.projects import project

TABLES = """
CREATE TABLE t (a int PRIMARY KEY);
CREATE TABLE sessions (a int PRIMARY KEY);
CREATE TABLE child (a int REFERENCES t ON DELETE CASCADE INITIALLY DEFERRED, b int);
CREATE TABLE parts (a int) PARTITION BY LIST (a);
CREATE TABLE one PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE rest PARTITION OF parts DEFAULT;
"""
ROWS = [f"INSERT INTO {name} (a) VALUES (1), (2)" for name in ("t", "sessions", "child", "parts")]
ADD = "ALTER TABLE t ADD b int;"


@pytest.fixture
def store(schema):
    ensure_layout(schema.url, Layout(TABLES))
    schema.run(*ROWS)
    return schema


def upgrade(store, *steps, more="", **keywords):
    layout = Layout(TABLES + more, version=len(steps) + 1, upgrades=dict(enumerate(steps, 2)))
    return upgrade_layout(store.url, layout, scratch=store.scratch, **keywords)


def test_anothers_delete_does_not_fail_it(store):
    def step(step):
        step.allow_loss("sessions.a")
        step.execute("UPDATE sessions SET a = 3 WHERE a = 2")
        store.run("DELETE FROM sessions WHERE a = 1", "TRUNCATE parts")

    assert upgrade(store, step).steps[0].rows == {"sessions": (1, 1)}


def test_others_read_but_do_not_write_a_table_while_its_values_are_proved(store):
    def step(step):
        step.execute("UPDATE sessions SET a = a")
        assert store.rows("sessions") == [(1,), (2,)]
        with pytest.raises(psycopg.errors.LockNotAvailable):
            store.run("SET lock_timeout = 1", "INSERT INTO sessions VALUES (9)")

    assert upgrade(store, step).action == "upgraded"


def test_a_table_that_the_step_did_not_write_is_not_read(store):
    scans = "SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class "
    scans += "WHERE relname ~ '^(t|sessions)(_pkey)?$'"
    layout = Layout(TABLES + ADD, version=2, upgrades={2: ADD})
    with store.connect() as connection, connection.transaction():
        assert upgrade_layout(connection, layout, scratch=store.scratch).steps[0].rows == {}
        assert connection.execute(scans).fetchone() == (0,)


UNDO = "DO $$ BEGIN {}; RAISE EXCEPTION 'no'; EXCEPTION WHEN OTHERS THEN END $$;"


@pytest.mark.parametrize(
    ("step", "more", "table"),
    [
        ("-- allow_loss: t\nDELETE FROM t WHERE a = 1", "", "child"),
        ("TRUNCATE sessions", "", "sessions"),
        ("-- allow_loss: t\nTRUNCATE t CASCADE", "", "child"),
        ("DO $$ BEGIN TRUNCATE one; END $$", "", "parts"),
        ("DROP TABLE one", "DROP TABLE one", "parts"),
        (
            "ALTER TABLE parts DETACH PARTITION one",
            "ALTER TABLE parts DETACH PARTITION one",
            "parts",
        ),
        (
            "DO $$ BEGIN DROP TABLE sessions; CREATE TABLE sessions (a int PRIMARY KEY); END $$",
            "",
            "sessions",
        ),
        (
            UNDO.format("INSERT INTO sessions VALUES (7)") + "DELETE FROM sessions WHERE a = 1",
            "",
            "sessions",
        ),
    ],
)
def test_a_loss_is_seen_however_it_comes_about(store, step, more, table):
    with pytest.raises(UpgradeError, match=f"table {table} had 2 rows and now has"):
        upgrade(store, step, more=more)


@pytest.mark.parametrize(
    "step",
    [
        "SAVEPOINT s; DELETE FROM sessions; ROLLBACK TO s",
        UNDO.format("DELETE FROM sessions"),
        "UPDATE parts SET a = 3 - a",
        "INSERT INTO sessions VALUES (7); TRUNCATE sessions; INSERT INTO sessions VALUES (1), (2)",
        "ALTER TABLE sessions ALTER a TYPE bigint; ALTER TABLE sessions ALTER a TYPE int",
    ],
)
def test_what_loses_no_row_passes(store, step):
    assert upgrade(store, step).action == "upgraded"


def test_a_loss_is_seen_without_the_servers_counters(store):
    store.url += "%20-ctrack_counts%3Doff"
    with pytest.raises(UpgradeError, match="table sessions had 2 rows and now has 0"):
        upgrade(store, "DELETE FROM sessions")


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("DO $$ BEGIN UPDATE sessions SET a = a + 5; END $$", "column sessions.a: 2 values"),
        ("DO $$ BEGIN ALTER TABLE sessions ALTER a TYPE int USING -a; END $$", "sessions.a: 2"),
        (
            "-- allow_loss: t, parts\nDELETE FROM t; INSERT INTO child (b) VALUES (1), (2)",
            "child.a: 2",
        ),
    ],
)
def test_values_are_proved_where_no_statement_names_the_table(store, step, complaint):
    with pytest.raises(UpgradeError, match=complaint):
        upgrade(store, step)


def test_values_are_proved_where_their_type_is_altered(schema):
    step = "ALTER TYPE pair DROP ATTRIBUTE y"
    first = """CREATE TYPE mood AS ENUM ('a'); CREATE TYPE pair AS (x mood, y int);
    CREATE TYPE nest AS (pairs pair[]); CREATE TABLE t (n nest);"""
    ensure_layout(schema.url, Layout(first))
    schema.run("INSERT INTO t VALUES (ROW(ARRAY[ROW('a', 1)::pair]))")
    layout = Layout(first + step, version=2, upgrades={2: step})
    with pytest.raises(UpgradeError, match=r"column t\.n: 1 value differs"):
        upgrade_layout(schema.url, layout)


def test_a_wider_type_keeps_its_values(schema):
    first = "CREATE TABLE n (a int PRIMARY KEY, b numeric(4, 1), c real, d timestamp, e json);"
    step = """ALTER TABLE n ALTER a TYPE bigint, ALTER b TYPE numeric(9, 3), ALTER c TYPE float8,
    ALTER d TYPE timestamptz USING d AT TIME ZONE 'UTC'"""
    ensure_layout(schema.url, Layout(first))
    schema.run("INSERT INTO n VALUES (1, 1.5, 0.1, '2020-03-04', '{}')")
    steps = {2: f"SET DateStyle = German; {step}"}
    assert (
        upgrade_layout(schema.url, Layout(first + step, version=2, upgrades=steps)).to_version == 2
    )


def test_a_steps_own_setting_holds_for_that_step(store):
    seen = []

    def look(step):
        seen.extend(
            step.execute("SELECT current_setting('lock_timeout'), current_setting('work_mem')")
        )

    check = "DO $$ BEGIN ASSERT current_setting('lock_timeout') = '200ms'; END $$"
    upgrade(store, f"SET lock_timeout = '200ms'; SET work_mem = '9MB'; {check}", look)
    assert seen == [("100ms", "4MB")]


def test_a_table_with_deferred_checks_pending_can_be_indexed(store):
    index = "CREATE INDEX ON child (b)"
    assert upgrade(store, "UPDATE child SET a = 3 - a", index, more=index).to_version == 3


def test_the_error_names_whoever_holds_the_lock(store):
    with store.connect(application_name="reports") as other:
        other.execute("SELECT count(*) FROM t")
        blocker = rf"t is held by process {other.info.backend_pid}, .*reports.*SELECT count"
        with pytest.raises(StoreUnavailableError, match=blocker):
            upgrade(store, ADD, more=ADD, timeout=0.5)
    assert check_layout(store.url, Layout(TABLES)).verdict == "compatible"


def test_the_application_gets_through_while_the_upgrade_waits(store):
    attempts = threading.Semaphore(0)

    def step(step):
        step.execute("ALTER TABLE sessions ADD b int")
        attempts.release()
        step.execute(ADD)

    with ThreadPoolExecutor() as pool, store.connect() as long_query:
        long_query.execute("SELECT count(*) FROM t")
        upgrading = pool.submit(
            upgrade, store, step, more=f"{ADD} ALTER TABLE sessions ADD b int", timeout=120
        )
        for number in 5, 6:
            assert attempts.acquire(timeout=60)
            store.run(
                "SET lock_timeout = '30s'",
                *(f"INSERT INTO {t} VALUES ({number})" for t in ("t", "sessions")),
            )
            assert check_layout(store.url, Layout(TABLES), timeout=30).verdict == "compatible"
        long_query.commit()
    assert upgrading.result().action == "upgraded"


def test_a_cascade_does_not_reach_another_tenant(site):
    first = Layout("CREATE EXTENSION IF NOT EXISTS citext; CREATE TABLE t (a citext)")
    for name in "ab":
        ensure_layout(site.url, first, schema=name)
    step = "ALTER TABLE t ALTER a TYPE text; DROP EXTENSION citext CASCADE"
    with pytest.raises(UpgradeError, match=r"column b\.t\.a was dropped by a CASCADE"):
        upgrade_layout(
            site.url, Layout("CREATE TABLE t (a text)", version=2, upgrades={2: step}), schema="a"
        )


def test_tenants_that_share_a_table_are_upgraded_one_after_the_other(site, tmp_path):
    first = "CREATE SCHEMA IF NOT EXISTS audit; CREATE TABLE IF NOT EXISTS audit.log (a int);"
    first += "CREATE TABLE t ();"
    step = "ALTER TABLE audit.log ADD IF NOT EXISTS b int"
    layout = Layout.load(project(tmp_path, first + step, 2, {"2.sql": step}, {1: first}))
    for name in "ab":
        ensure_layout(site.url, Layout(first), schema=name)
    for name in "ab":
        assert upgrade_layout(site.url, layout, schema=name, scratch=site.scratch).to_version == 2
