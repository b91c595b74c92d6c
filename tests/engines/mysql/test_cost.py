"""What the server is asked to do follows the change, and not what else the database holds."""

from collections import Counter
from contextlib import closing

import pymysql
import pytest

from layout import (
    Layout,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
    write_transaction,
)
from tests.support import counting

OWN = "CREATE TABLE lib_a (id INT PRIMARY KEY, n INT{});"
ADD = "ALTER TABLE lib_a ADD x INT"
OTHERS = 12


def chain(count):
    """Each table refers to the one before it, and the first to the library's."""
    parents = ["lib_a", *(f"t{number}" for number in range(count))]
    table = "CREATE TABLE t{} (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES {} (id))"
    return [table.format(number, parents[number]) for number in range(count)]


def library(more="", step=None, **keys):
    steps = {"version": 2, "upgrades": {2: step}} if step else {}
    return Layout(OWN.format(more), name="lib", owns=["lib_*"], **steps, **keys)


@pytest.fixture
def sent(monkeypatch):
    """Each statement that goes to a server."""
    statements, query = [], pymysql.Connection.query

    def noting(connection, sql, *more):
        statements.extend(sql.split(";"))
        return query(connection, sql, *more)

    monkeypatch.setattr(pymysql.Connection, "query", noting)
    return statements


def naming(statements, table):
    return Counter(" ".join(sql.split()[:2]) for sql in statements if f"`{table}`" in sql)


@pytest.mark.parametrize("keys", [{}, {"engines": ["sqlite", "mysql"]}])
@pytest.mark.parametrize("privileges", ["ALL", "SELECT"])
def test_a_library_s_check_asks_no_more_beside_a_host(site, url_with, sent, privileges, keys):
    ensure_layout(site.url, library(**keys))
    url, counts = url_with(privileges, site), []
    for more in [], [*chain(OTHERS), "CREATE VIEW v AS SELECT id FROM t1"]:
        site.run("DO 0", *more)
        sent.clear()
        check_layout(url, library(**keys)).require_compatible()
        counts.append(len(sent))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "drift",
    [
        "CREATE TABLE LIB_b (a INT)",
        "CREATE VIEW lib_v AS SELECT 1 AS a",
        "CREATE PROCEDURE lib_p() DO 0",
        "CREATE TRIGGER theirs BEFORE INSERT ON lib_a FOR EACH ROW DO 0",
        "ALTER TABLE `ódd one` ADD b INT",
    ],
)
def test_a_library_still_sees_all_that_it_claims(site, drift):
    layout = Layout(OWN.format("") + "CREATE TABLE `ódd one` (a INT)", name="lib", owns=["lib_*"])
    ensure_layout(site.url, layout)
    site.run(*chain(2))
    check_layout(site.url, layout).require_compatible()
    site.run(drift)
    assert check_layout(site.url, layout).reason == "drift"


def test_a_change_copies_no_unrelated_table_and_reads_it_three_times(site, sent):
    ensure_layout(site.url, library())
    site.run(*chain(OTHERS))
    sent.clear()
    upgrade_layout(site.url, library(", x INT", ADD))
    assert naming(sent, "t0") == naming(sent, "t5") == {"SHOW CREATE": 3}
    site.run("CREATE INDEX extra ON lib_a (n)")
    sent.clear()
    repair_layout(site.url, library(", x INT", ADD))
    assert naming(sent, "t5") == {"SHOW CREATE": 3}


@pytest.mark.parametrize(
    ("theirs", "step", "words"),
    [
        (chain(2), "ALTER TABLE lib_a MODIFY id BIGINT", "(?i)foreign key"),
        (chain(2), "TRUNCATE lib_a", "foreign key"),
        (
            ["CREATE VIEW v AS SELECT n FROM lib_a", "CREATE VIEW w AS SELECT n FROM v"],
            "ALTER TABLE lib_a CHANGE n m INT",
            "view w does not compile",
        ),
        (
            [
                "CREATE TABLE `a b` (id INT)",
                "CREATE TRIGGER g AFTER INSERT ON `a b` FOR EACH ROW "
                "INSERT INTO lib_a VALUES (1, 2)",
            ],
            ADD,
            "trigger g does not compile",
        ),
        (
            [
                "CREATE TABLE h (id INT PRIMARY KEY, p INT, "
                "CONSTRAINT taken FOREIGN KEY (p) REFERENCES h (id))"
            ],
            "ALTER TABLE lib_a ADD CONSTRAINT taken FOREIGN KEY (n) REFERENCES lib_a (id)",
            "(?i)duplicate",
        ),
    ],
)
def test_a_rehearsal_has_what_bears_on_a_step_that_does_not_name_it(site, theirs, step, words):
    ensure_layout(site.url, library())
    site.run(*theirs)
    goal = "CREATE TABLE lib_a (id INT PRIMARY KEY, m INT)" if "CHANGE" in step else None
    layout = Layout(
        goal or OWN.format(", x INT"), name="lib", owns=["lib_*"], version=2, upgrades={2: step}
    )
    with pytest.raises(UpgradeError, match=words) as caught:
        upgrade_layout(site.url, layout)
    assert "on an empty copy" in str(caught.value)


def test_what_changes_before_the_lock_is_seen_under_it(site, monkeypatch):
    ensure_layout(site.url, library())
    site.run("CREATE INDEX one ON lib_a (n)")
    query = pymysql.Connection.query

    def meddling(connection, sql, *more):
        if "GET_LOCK" in sql and connection.db:
            monkeypatch.undo()
            site.run("CREATE INDEX two ON lib_a (n, id)")
        return query(connection, sql, *more)

    monkeypatch.setattr(pymysql.Connection, "query", meddling)
    assert "two" in "".join(repair_layout(site.url, library()).statements)


@pytest.mark.parametrize(("autocommit", "count"), [(False, 5), (True, 7)])
def test_a_trusted_write_transaction_sends_few_statements(site, sent, autocommit, count):
    ensure_layout(site.url, layout := library())
    with closing(site.connect()) as connection:
        connection.autocommit(autocommit)
        for _ in range(2):
            sent.clear()
            with write_transaction(connection, layout, recheck=60):
                pass
    assert len(sent) == count


def test_verification_compiles_again_only_the_views_that_a_step_can_reach(site, sent):
    ensure_layout(site.url, library())
    site.run(
        *chain(1),
        "CREATE VIEW near AS SELECT n FROM lib_a",
        "CREATE VIEW through AS SELECT n FROM near",
        "CREATE VIEW far AS SELECT id FROM t0",
    )
    sent.clear()
    upgrade_layout(site.url, library(", x INT", ADD))
    counts = [naming(sent, view)["SHOW COLUMNS"] for view in ("near", "through", "far")]
    assert counts == [4, 4, 1]  # before and after, on the copy and on the store


@pytest.mark.parametrize("change", ["ALTER TABLE {}.x CHANGE a b INT", "DROP DATABASE {}"])
def test_verification_compiles_again_a_view_of_another_database(server, site, change):
    other = server.new_site()
    other.run("CREATE TABLE x (a INT)")
    ((name,),) = other.run("SELECT DATABASE()")
    site.run(f"CREATE PROCEDURE migrate() {change.format(name)}")
    site.run(f"CREATE VIEW v AS SELECT a FROM {name}.x")
    ensure_layout(site.url, library())
    with pytest.raises(UpgradeError, match="view v does not compile"):
        upgrade_layout(site.url, library("", "CALL migrate()"))


def test_a_repair_takes_apart_only_what_is_near_the_drift(site, monkeypatch):
    layout = Layout([OWN.format(""), "CREATE INDEX by_n ON lib_a (n)", *chain(OTHERS)])
    ensure_layout(site.url, layout)
    site.run("DROP INDEX by_n ON lib_a")
    names = counting.objects_taken_apart(monkeypatch, "mysql")
    assert repair_layout(site.url, layout).action == "repaired"
    assert set(names) == {"lib_a", "t0"}


@pytest.mark.parametrize("drift", ["DROP INDEX by_n ON lib_a", "CREATE INDEX by_n ON lib_b (n)"])
def test_a_repair_leaves_the_hosts_index_of_the_same_name(site, drift):
    more = "CREATE INDEX by_n ON lib_a (n); CREATE TABLE lib_b (n INT);"
    layout = Layout(OWN.format("") + more, name="lib", owns=["lib_*"])
    ensure_layout(site.url, layout)
    site.run(*chain(1), "CREATE INDEX by_n ON t0 (id, p)", drift)
    before = site.run("SHOW CREATE TABLE t0")
    assert repair_layout(site.url, layout).action == "repaired"
    assert site.run("SHOW CREATE TABLE t0") == before


@pytest.mark.parametrize("extra", ["log", "`2024 copy`"])
def test_an_extra_table_makes_no_trigger_differ(site, extra):
    statements = """CREATE TABLE a (n INT); CREATE TABLE audit_log (n INT);
        CREATE TRIGGER g AFTER INSERT ON a FOR EACH ROW INSERT INTO audit_log VALUES (NEW.n)"""
    layout = Layout(statements, tolerate=["extra-table"])
    ensure_layout(site.url, layout)
    site.run(f"CREATE TABLE {extra} (n INT)")
    assert [each.type for each in ensure_layout(site.url, layout).differences] == ["table"]


@pytest.mark.parametrize("name", ["by`n", "lib_a.by`n"])
def test_a_step_finds_the_definition_of_an_index_in_its_table(site, name):
    ensure_layout(site.url, library())
    layout = library(", INDEX `by``n` (n)", lambda step: step.create(name))
    assert upgrade_layout(site.url, layout).action == "upgraded"
