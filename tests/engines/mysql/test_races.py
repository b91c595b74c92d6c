from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from threading import Barrier

import pytest

from layout import (
    IncompatibleStoreError,
    Layout,
    LayoutDriftError,
    StoreUnavailableError,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.scores import unrehearsed
from tests.engines.mysql.shop import Killed, database, killed_after, tables
from tests.servers.mysql import galera

T = "CREATE TABLE t (id INT PRIMARY KEY, n INT)"
ADD = "ALTER TABLE t ADD b INT"
V1 = Layout([T, "INSERT INTO t VALUES (1, 1)", "CREATE INDEX k ON t (n)"])
STEP = f"-- allow_loss: t.n\n{ADD}; UPDATE t SET n = n + 1"
V2 = Layout([T, "CREATE INDEX k ON t (n)", ADD], version=2, upgrades={2: STEP})


def together(verb, urls, layout):
    start = Barrier(len(urls))

    def replica(url):
        start.wait()
        return verb(url, layout, timeout=60)

    with ThreadPoolExecutor(len(urls)) as pool:
        return list(pool.map(replica, urls))


@pytest.fixture(scope="module")
def cluster():
    with galera() as nodes:
        yield nodes


def on_both_nodes(cluster):
    first = cluster[0].new_site()
    cluster[1].run("SET GLOBAL wsrep_sync_wait = 15")
    cluster[1].run("SHOW DATABASES")
    cluster[1].run("SET GLOBAL wsrep_sync_wait = 0")
    return first, cluster[1].site(database(first))


def test_a_snapshot_from_before_a_change_does_not_get_a_writer_past_the_fence(site):
    ensure_layout(site.url, V1)
    with closing(site.connect(autocommit=True)) as connection:
        connection.begin()
        connection.query("SELECT * FROM _layout_header")
        site.run("UPDATE _layout_header SET layout_version = 2")
        with pytest.raises(IncompatibleStoreError), write_transaction(connection, V1):
            pass


def test_galera_lets_one_node_in_at_a_time(cluster):
    here, there = on_both_nodes(cluster)
    ensure_layout(here.url, V1)

    @unrehearsed
    def step(step):
        with pytest.raises(StoreUnavailableError, match="another node still held the lock"):
            upgrade_layout(there.url, V2, timeout=0.2)

    assert upgrade_layout(here.url, V1.replace(version=2, upgrades={2: step})).action == "upgraded"


def test_a_repair_on_galera_ends_by_fencing_a_writer_on_another_node(cluster):
    here, there = on_both_nodes(cluster)
    ensure_layout(here.url, Layout(T))
    here.run(ADD)
    wider = Layout([T, ADD])

    def write(text="repair"):
        if text == "repair":
            there.run("SET wsrep_sync_wait = 15", "SELECT 1 FROM t")  # until it has caught up
            with write_transaction(connection, wider, recheck=3600, scratch=there.scratch):
                pass

    with closing(there.connect()) as connection:
        repair_layout(here.url, Layout(T), allow_loss=["t.b"], progress=write)
        with pytest.raises(LayoutDriftError):
            write()


def test_a_drop_on_galera_must_be_allowed_since_no_lock_reaches_the_other_nodes(cluster):
    here, _ = on_both_nodes(cluster)
    ensure_layout(here.url, Layout([T, ADD]))
    step = "ALTER TABLE t DROP b"
    with pytest.raises(UpgradeError, match=r"(?s)t\.b: no lock keeps.*was not changed"):
        upgrade_layout(here.url, Layout(T, version=2, upgrades={2: step}))
    allowed = Layout(T, version=2, upgrades={2: f"-- allow_loss: t.b\n{step}"})
    assert upgrade_layout(here.url, allowed).action == "upgraded"
    here.run(ADD)
    with pytest.raises(LayoutDriftError, match=r"--allow-loss t\.b"):
        repair_layout(here.url, allowed)


@pytest.mark.parametrize("attempt", range(3))
def test_replicas_on_two_galera_nodes_initialise_and_upgrade_once(cluster, attempt):
    sites = on_both_nodes(cluster)
    urls = [site.url for site in sites] * 8
    assert sum(report.created for report in together(ensure_layout, urls, V1)) == 1
    actions = [receipt.action for receipt in together(upgrade_layout, urls[:4], V2)]
    assert sorted(actions) == ["current"] * 3 + ["upgraded"]
    for site in sites:
        assert site.run("SET wsrep_sync_wait = 15", "SELECT id, n FROM t") == [(1, 2)]
        assert tables(site) == {"t", "_layout_header"}


@contextmanager
def with_a_late_rival(here, there, commit):
    """A connection whose nth commit meets another node's DDL on the lease. A rival's CREATE
    conflicts only while it is on its way, so an ALTER, which always does, stands in for it."""
    connection, commits = here.connect(), count(1)
    query = connection.query

    def racing(sql, *arguments):
        if sql.startswith("COMMIT") and next(commits) == commit:
            there.run("SET wsrep_sync_wait = 15", "ALTER TABLE _layout_lease COMMENT = 'rival'")
            here.run("SET wsrep_sync_wait = 15", "SELECT 1")
        return query(sql, *arguments)

    connection.query = racing
    with closing(connection):
        yield connection
    assert next(commits) > commit


@pytest.mark.parametrize("commit", range(1, 8))
def test_a_rival_for_the_lease_does_not_fail_an_initialisation(cluster, commit):
    here, there = on_both_nodes(cluster)
    with with_a_late_rival(here, there, commit) as connection:
        assert ensure_layout(connection, V1).created
    assert here.run("SELECT * FROM t") == [(1, 1)]
    assert tables(here) == {"t", "_layout_header"}


@pytest.mark.parametrize("commit", range(1, 4))
def test_a_rival_for_the_lease_does_not_fail_an_upgrade(cluster, commit):
    here, there = on_both_nodes(cluster)
    ensure_layout(here.url, V1)
    with with_a_late_rival(here, there, commit) as connection:
        assert upgrade_layout(connection, V2).action == "upgraded"
    assert here.run("SELECT id, n FROM t") == [(1, 2)]


def test_a_step_whose_rows_lost_to_another_node_is_not_run_again_unasked(cluster):
    here, there = on_both_nodes(cluster)
    ensure_layout(here.url, V1)
    calls = []

    @unrehearsed
    def step(step):
        step.allow_loss("t.n")
        calls.append(step.execute("UPDATE t SET n = n + 1").rowcount)
        if len(calls) == 1:
            there.run("SET wsrep_sync_wait = 15", "UPDATE t SET n = 5")

    later = V1.replace(version=2, upgrades={2: step})
    with pytest.raises(StoreUnavailableError):
        upgrade_layout(here.url, later)
    assert calls == [1]
    assert upgrade_layout(here.url, later).action == "upgraded"
    assert here.run("SELECT n FROM t") == [(6,)]


@pytest.mark.parametrize("node", ["the same", "the other"])
def test_a_kill_on_galera_is_finished_from_either_node(cluster, node):
    here, there = on_both_nodes(cluster)
    with pytest.raises(Killed), killed_after(here.connect(), 10) as connection:
        ensure_layout(connection, V1)
    assert check_layout(there.url, V1).reason == "unfinished"
    if node == "the other":
        here.run("UPDATE _layout_lease SET renewed = renewed - INTERVAL 1 MINUTE")
    assert ensure_layout((here if node == "the same" else there).url, V1).created
    assert here.run("SET wsrep_sync_wait = 15", "SELECT * FROM t") == [(1, 1)]


def test_a_node_whose_lease_was_taken_commits_nothing_more(cluster):
    here, there = on_both_nodes(cluster)
    ensure_layout(here.url, V1)

    @unrehearsed
    def step(step):
        there.run("SET wsrep_sync_wait = 15", "UPDATE _layout_lease SET holder = 'another'")
        step.allow_loss("t.n")
        step.execute("UPDATE t SET n = 9")

    with pytest.raises(StoreUnavailableError):
        upgrade_layout(here.url, V1.replace(version=2, upgrades={2: step}))
    assert here.run("SELECT n FROM t") == [(1,)]
