from itertools import count

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.engines.mysql.shop import SEEDS, Killed, killed_after, seeds, shop, tables

T = "CREATE TABLE t (id INT PRIMARY KEY, n INT)"
V1 = Layout([T, "INSERT INTO t VALUES (1, 1)"])
ADD_B, ADD_C = "ALTER TABLE t ADD b INT", "ALTER TABLE t ADD c INT"


def interrupted(server, verb, layout, before=None):
    """Yield a store for each point at which the verb can be killed."""
    for writes in count(1):
        site = server.new_site()
        if before:
            ensure_layout(site.url, before)
        try:
            with killed_after(site.connect(), writes) as connection:
                verb(connection, layout)
        except Killed:
            yield site
        else:
            assert writes > 5
            return


def stopped_at(site, layout, table):
    for writes in count(1):
        with pytest.raises(Killed), killed_after(site.connect(), writes) as connection:
            ensure_layout(connection, layout)
        if table in tables(site):
            return


def test_an_initialisation_killed_at_any_point_is_finished_exactly(server):
    layout, other = shop(), shop("CREATE TABLE more (a INT)")
    for site in interrupted(server, ensure_layout, layout):
        report = check_layout(site.url, layout)
        if report.reason == "unfinished":
            with pytest.raises(IncompatibleStoreError, match="initialising"):
                ensure_layout(site.url, other)
        assert report.verdict in ("fresh", "compatible") or report.reason == "unfinished"
        assert ensure_layout(site.url, layout).created == (report.verdict != "compatible")
        assert seeds(site) == SEEDS
        site.run("DROP TABLE _layout_header")
        assert diff_layout(site.url, layout, scratch=site.scratch) == []


def test_an_unfinished_store_is_not_adopted(site):
    stopped_at(site, V1, "t")
    with pytest.raises(IncompatibleStoreError, match="initialising"):
        adopt_layout(site.url, V1)


def test_a_sql_error_takes_back_every_kind_of_object(site):
    site.run("CREATE TABLE theirs (a INT)")
    with pytest.raises(InvalidLayoutError, match=r"<statements>:\d+: .*nowhere"):
        ensure_layout(site.url, shop("INSERT INTO nowhere VALUES (1)", owns=["shop_*"]))
    assert tables(site) == {"theirs"}
    assert ensure_layout(site.url, shop(owns=["shop_*"])).created


def test_rows_written_since_an_interruption_are_never_dropped(site):
    broken = Layout([T, "CREATE TABLE u (a NONSENSE)"])
    stopped_at(site, broken, "t")
    site.run("INSERT INTO t VALUES (7, 7)")
    with pytest.raises(InvalidLayoutError, match="nothing was taken back"):
        ensure_layout(site.url, broken)
    assert site.run("SELECT id FROM t") == [(7,)]


def test_an_upgrade_killed_at_any_point_runs_each_statement_once(server):
    def third(step):
        step.allow_loss("t.n")
        step.execute(ADD_C)
        step.execute("UPDATE t SET n = n + 100, c = %s", [3])

    second = f"SET @by = 10; {ADD_B}; UPDATE t SET n = n + @by, b = 2; CREATE INDEX k ON t (b)"
    second += "\n-- allow_loss: t.n"
    statements = [T, ADD_B, ADD_C, "CREATE INDEX k ON t (b)"]
    layout = Layout(statements, version=3, upgrades={2: second, 3: third})
    for site in interrupted(server, upgrade_layout, layout, before=V1):
        upgrade_layout(site.url, layout, scratch=site.scratch)
        assert site.run("SELECT * FROM t") == [(1, 111, 2, 3)]
        assert check_layout(site.url, layout).verdict == "compatible"
