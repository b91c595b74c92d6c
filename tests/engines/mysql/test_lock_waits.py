"""A step that is queued behind a lock lets the application through, and names who is in its way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pymysql
import pytest

from layout import Layout, StoreUnavailableError, check_layout, ensure_layout, upgrade_layout
from tests.engines.mysql.shop import editing

T = ["CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 0), (2, 0)"]
ADD = "ALTER TABLE t ADD b INT"


@pytest.fixture
def blocker(site):
    ensure_layout(site.url, Layout(T))
    with site.connect() as connection:
        connection.query("SELECT * FROM t WHERE id = 2 FOR UPDATE")
        yield connection


def attempts_of(site, opening, upgrade, then):
    """Upgrade, and call `then` once the statement has timed out for the first time."""
    with site.connect() as connection:
        query, failures = connection.query, []

        def watching(sql, *arguments):
            try:
                return query(sql, *arguments)
            except pymysql.OperationalError:
                if sql.startswith(opening):
                    failures.append(sql)
                    then()
                raise

        connection.query = watching
        upgrade(connection)
    return len(failures)


def test_queries_get_through_while_ddl_waits(site, blocker):
    layout = Layout([*T, ADD], version=2, upgrades={2: ADD})
    waiting = (
        f"SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO = '{ADD}' AND DB = DATABASE()"
    )
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(upgrade_layout, site.url, layout, timeout=60)
        while not (site.run(f"{waiting} AND STATE LIKE 'Waiting%'") or upgrade.done()):
            pass
        assert site.run("SELECT count(*) FROM t") == [(2,)]
        assert not upgrade.done()
        blocker.rollback()
        assert upgrade.result().action == "upgraded"


def test_a_write_that_is_retried_takes_effect_once(site, blocker):
    def step(step):
        step.allow_loss("t.n")
        step.executemany("UPDATE t SET n = n + 1 WHERE id = %s", [[1], [2]])

    def upgrade(connection):
        upgrade_layout(connection, Layout(T, version=2, upgrades={2: step}), timeout=60)

    assert attempts_of(site, "UPDATE t", upgrade, blocker.rollback) == 1
    assert site.rows("t") == [(1, 1), (2, 1)]


@pytest.mark.parametrize(
    "step", [ADD, "-- allow_loss: t\nUPDATE t SET n = 1", "UPDATE t SET n = n"]
)
def test_the_error_names_the_blocker(site, blocker, step):
    layout = Layout([*T, step], version=2, upgrades={2: step})
    named = rf"blocked by connection {blocker.thread_id()} of user root \(\d+ s, idle in a trans"
    with pytest.raises(StoreUnavailableError, match=named):
        upgrade_layout(site.url, layout, timeout=2)
    assert check_layout(site.url, layout).reason == "older"


def test_a_steps_own_timeout_holds(site, blocker):
    with editing(site.url, timeout=600) as (edits, run), edits.scope(False):
        run("SET lock_wait_timeout = 2")
        assert run("SELECT @@lock_wait_timeout") == [(2,)]
        with pytest.raises(pymysql.OperationalError, match="Lock wait timeout"):
            run(ADD)


@contextmanager
def renaming_behind(site, connection):
    """Another session holds `a`, and waits for a table that this connection has written. Gives
    a way to make that session give up."""
    swap = "RENAME TABLE a TO b, b TO a, t TO u, u TO t"
    waiting = f"""SELECT ID FROM information_schema.PROCESSLIST
        WHERE INFO = '{swap}' AND DB = DATABASE() AND STATE LIKE 'Waiting%'"""
    connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
    if "MariaDB" in connection.get_server_info():
        connection.query("SET max_error_count = 0")
    connection.query("INSERT INTO t VALUES (3, 0)")
    with ThreadPoolExecutor() as pool:
        renaming = pool.submit(site.run, swap)
        try:
            while not (site.run(waiting) or renaming.done()):
                pass
            yield lambda: [site.run(f"KILL QUERY {id}") for (id,) in site.run(waiting)]
        finally:
            connection.rollback()


@pytest.mark.parametrize("other", ["TABLE a (x INT)", "VIEW a AS SELECT 1 AS x"])
@pytest.mark.parametrize("owns", [None, ["a*"], ["t*"]])
def test_a_check_that_meets_anothers_ddl_in_a_transaction_gives_no_verdict(site, other, owns):
    """MySQL ends the deadlock by rolling the transaction back. MariaDB leaves `a` unlisted."""
    ensure_layout(site.url, layout := Layout([*T, f"CREATE {other}"], owns=owns))
    refused = pytest.raises(StoreUnavailableError, match=r"Deadlock|concurrent DDL")
    with site.connect() as connection, renaming_behind(site, connection), refused:
        ensure_layout(connection, layout, timeout=0.1)


@pytest.mark.parametrize("server", ["mariadb"], indirect=True)
def test_a_check_in_a_transaction_waits_for_a_table_that_is_locked_briefly(site, monkeypatch):
    ensure_layout(site.url, layout := Layout([*T, "CREATE TABLE a (x INT)"]))
    with site.connect() as connection, renaming_behind(site, connection) as give_up:
        monkeypatch.setattr("layout.engines.mysql.session.pause", lambda _: give_up())
        check_layout(connection, layout).require_compatible()


@pytest.mark.parametrize("server", ["mariadb"], indirect=True)
@pytest.mark.parametrize("keys", [{"owns": ["q_*"]}, {"ignore": ["a", "t"]}])
def test_a_hosts_ddl_does_not_stop_an_upgrade_that_has_begun(site, keys):
    site.run(*T, "CREATE TABLE a (x INT)")
    own, add = "CREATE TABLE q_jobs (id INT, a INT)", "ALTER TABLE q_jobs ADD p INT"
    ensure_layout(site.url, Layout(own, **keys))
    site.run("INSERT INTO q_jobs VALUES (1, 1)")
    with site.connect() as connection, ExitStack() as stack:

        def step(step):
            step.execute(add)
            if step.execute("SELECT 1 FROM q_jobs").fetchall():  # it is not the rehearsal
                stack.enter_context(renaming_behind(site, connection))
            step.execute("UPDATE q_jobs SET p = id")

        layout = Layout([own, add], version=2, upgrades={2: step}, **keys)
        assert upgrade_layout(site.url, layout, timeout=1).action == "upgraded"
    assert site.run("SELECT p FROM q_jobs") == [(1,)]
