from itertools import count

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    UpgradeError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.mysql.shop import SEEDS, Killed, killed_after, seeds, shop, tables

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


def test_a_sql_error_takes_back_all_that_was_built_and_nothing_else(site):
    site.run("CREATE TABLE theirs (a INT)")
    with pytest.raises(InvalidLayoutError, match=r"<statements>:\d+: .*nowhere"):
        ensure_layout(site.url, shop("INSERT INTO nowhere VALUES (1)", owns=["shop_*"]))
    assert tables(site) == {"theirs"}
    assert ensure_layout(site.url, shop(owns=["shop_*"])).created


def test_statements_that_disagree_with_their_marker_are_taken_back(site):
    with pytest.raises(InvalidLayoutError, match="version_query says version 9"):
        ensure_layout(site.url, Layout(T, version_query="SELECT 9"))
    assert tables(site) == set()


def test_rows_written_since_an_interruption_are_never_dropped(site):
    broken = Layout([T, "CREATE TABLE u (a NONSENSE)"])
    stopped_at(site, broken, "t")
    site.run("INSERT INTO t VALUES (7, 7)")
    with pytest.raises(InvalidLayoutError, match="nothing was taken back"):
        ensure_layout(site.url, broken)
    assert site.run("SELECT id FROM t") == [(7,)]


def test_an_upgrade_killed_at_any_point_runs_each_statement_once(server):
    def third(step):
        step.execute(ADD_C)
        step.execute("UPDATE t SET n = n + 100, c = %s", [3])

    second = f"SET @by = 10; {ADD_B}; UPDATE t SET n = n + @by, b = 2; CREATE INDEX k ON t (b)"
    statements = [T, ADD_B, ADD_C, "CREATE INDEX k ON t (b)"]
    layout = Layout(statements, version=3, upgrades={2: second, 3: third})
    for site in interrupted(server, upgrade_layout, layout, before=V1):
        upgrade_layout(site.url, layout, scratch=site.scratch)
        assert site.run("SELECT * FROM t") == [(1, 111, 2, 3)]
        assert check_layout(site.url, layout).verdict == "compatible"


def test_a_failed_upgrade_says_what_committed_and_resumes(site):
    def to_3(step):
        steps = {2: f"{ADD_B}; UPDATE t SET n = n + 1", 3: f"{ADD_C}; {step}"}
        return Layout([T, ADD_B, ADD_C], version=3, upgrades=steps)

    ensure_layout(site.url, V1)
    with pytest.raises(UpgradeError, match="up to version 2 have committed, and 1 of"):
        upgrade_layout(site.url, to_3("UPDATE t SET typo = 1"))
    corrected = to_3("UPDATE t SET c = n")
    assert {check_layout(site.url, each).reason for each in (V1, corrected)} == {"unfinished"}
    assert upgrade_layout(site.url, corrected).to_version == 3
    assert site.run("SELECT n, c FROM t") == [(2, 2)]


def test_a_python_step_whose_rows_ddl_has_committed_is_told_so(site):
    def step(step):
        step.execute("UPDATE t SET n = n + 1")
        step.execute(ADD_B)
        step.refuse("no")

    ensure_layout(site.url, V1)
    with pytest.raises(UpgradeError, match="wrote rows before its DDL"):
        upgrade_layout(site.url, Layout([T, ADD_B], version=2, upgrades={2: step}))


def write_then_refuse(step):
    step.execute("UPDATE t SET n = 5")
    step.refuse("no")


@pytest.mark.parametrize(
    "step", ["ALTER TABLE t ADD n INT", write_then_refuse, lambda step: step.execute("COMMIT")]
)
def test_an_upgrade_that_fails_before_it_changes_anything_leaves_the_store_in_use(site, step):
    ensure_layout(site.url, V1)
    with pytest.raises(UpgradeError, match="The store was not changed"):
        upgrade_layout(site.url, Layout(T, version=2, upgrades={2: step}))
    assert check_layout(site.url, V1).verdict == "compatible"
    assert site.run("SELECT n FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("keywords", "step", "complaint"),
    [
        ({"dry_run": True}, ADD_B, "cannot roll DDL back"),
        ({"backup": "copy.sql"}, ADD_B, "mysqldump"),
        ({}, lambda step: step.rebuild(T), "SQLite only"),
    ],
)
def test_what_only_sqlite_can_do_is_refused(site, keywords, step, complaint):
    ensure_layout(site.url, V1)
    with pytest.raises((InvalidLayoutError, UpgradeError), match=complaint):
        upgrade_layout(site.url, Layout([T, ADD_B], version=2, upgrades={2: step}), **keywords)
    assert check_layout(site.url, V1).verdict == "compatible"


def test_a_step_that_orphans_rows_is_refused(site):
    ensure_layout(site.url, shop())
    step = "SET foreign_key_checks = 0; UPDATE orders SET customer = 99"
    with pytest.raises(UpgradeError, match="foreign key of orders has no parent in customers"):
        upgrade_layout(site.url, shop(version=2, upgrades={2: step}))


def test_the_integrity_check_finds_orphans(site):
    ensure_layout(site.url, shop())
    assert check_layout(site.url, shop(), integrity=True).verdict == "compatible"
    site.run("SET foreign_key_checks = 0", "DELETE FROM customers")
    assert check_layout(site.url, shop(), integrity=True).reason == "damaged"
