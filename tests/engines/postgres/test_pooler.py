"""Everything works through pgbouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from layout import (
    Layout,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.support.stores import write_files

T = "CREATE SCHEMA IF NOT EXISTS audit; CREATE TABLE t (a int);"
STEP = "ALTER TABLE t ADD b int"
LAYOUT = Layout(T)


@pytest.fixture(scope="module")
def pooler(server):
    with server.pooler() as started:
        yield started


@pytest.fixture
def pooled(site, pooler):
    return pooler.site(site.run("SELECT current_database()")[0][0])


def test_many_clients_initialise_and_write(pooled):
    def work(number):
        with pooled.connect(autocommit=True) as connection:
            created = ensure_layout(connection, LAYOUT, schema=f"t{number % 2}", timeout=60).created
            for _ in range(12):
                with write_transaction(connection, LAYOUT, schema=f"t{number % 2}"):
                    connection.execute("INSERT INTO t VALUES (1)", prepare=False)
        return created

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(work, range(6))) == 2
    assert pooled.run("SELECT (SELECT count(*) FROM t0.t), (SELECT count(*) FROM t1.t)") == [
        (36, 36)
    ]


def test_the_pooler_serves_as_scratch_and_a_step_leaves_no_setting_on_it(pooled):
    def step(step):
        step.execute("SET work_mem = '77MB'")
        step.execute(STEP)

    pooled.run(T)
    assert adopt_layout(pooled.url, LAYOUT, scratch=pooled.scratch).adopted
    second = Layout(T + STEP, version=2, upgrades={2: step})
    assert upgrade_layout(pooled.url, second, scratch=pooled.scratch).action == "upgraded"
    assert check_layout(pooled.url, second).verdict == "compatible"
    assert {pooled.run("SHOW work_mem")[0][0] for _ in range(6)} == {"4MB"}
    assert pooled.run("SELECT datname FROM pg_database WHERE datname ~ '^_layout'") == []


def test_another_clients_mark_does_not_hide_a_rollback(pooled):
    ensure_layout(pooled.url, LAYOUT)
    for _ in range(6):
        pooled.run("SET layout.mark = 'another 999999999'")
    with (
        pooled.connect() as connection,
        pytest.raises(StoreUnavailableError, match="rolled back"),
        write_transaction(connection, LAYOUT),
    ):
        connection.execute("ROLLBACK")


def test_the_commands_work_on_tenants(pooled, cli, tmp_path):
    write_files(tmp_path, {"statements/a.sql": T})
    pooled.run("CREATE SCHEMA t1", "CREATE SCHEMA t2")
    assert cli("snapshot", "--scratch", pooled.scratch).exit_code == 0
    for verb in "init", "check", "diff", "upgrade":
        assert cli(verb, pooled.url, "--schema", "t?").exit_code == 0
    assert "CREATE TABLE t" in cli("dump", pooled.url, "--schema", "t1").stdout


def test_a_tenants_index_is_built_concurrently(pooled):
    index = "CREATE INDEX CONCURRENTLY i ON t (a)"
    second = Layout(T + index, version=2, upgrades={2: f"-- transaction: none\n{index}"})
    ensure_layout(pooled.url, LAYOUT, schema="a")
    ensure_layout(pooled.url, LAYOUT, schema="b")
    with pooled.connect() as connection:
        assert (
            upgrade_layout(connection, second, schema="b", scratch=pooled.scratch).to_version == 2
        )
    assert upgrade_layout(pooled.url, second, schema="a", scratch=pooled.scratch).to_version == 2
    assert pooled.run("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []


def test_executemany_works_in_a_step_that_commits_as_it_goes(pooled):
    def step(step):
        for _ in range(8):
            step.executemany("INSERT INTO t VALUES (%s)", [(n,) for n in range(8)])

    step.transaction = "none"
    ensure_layout(pooled.url, LAYOUT)
    upgrade_layout(pooled.url, Layout(T, version=2, upgrades={2: step}))
    assert len(pooled.rows("t")) == 64
