"""DDL that leaves every definition as it was runs once, wherever its process is killed."""

import multiprocessing
import os
import signal
from itertools import count

import pytest

from layout import Layout, check_layout, ensure_layout, upgrade_layout

TABLES = [
    "CREATE TABLE a (x INT, y INT) COMMENT 'it''s ours'",
    "CREATE TABLE b (x INT, y INT) COMMENT 'it''s ours'",
    "CREATE TABLE p (x INT, y INT) PARTITION BY RANGE (x) "
    "(PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20))",
    *("INSERT INTO a VALUES (1, 2)", "INSERT INTO b VALUES (3, 4)", "INSERT INTO p VALUES (5, 6)"),
]
SWAP = "RENAME TABLE a TO c, b TO a, c TO b"
A, B, P, LATER = (1, 2), (3, 4), (5, 6), (9, 9)


def killed(site, layout, statement, is_fatal):
    """Upgrade in a process that dies once the server has run a statement for which this holds."""

    def work():
        connection = site.connect()
        query, sent = connection.query, []

        def watching(sql, *arguments):
            result = query(sql, *arguments)
            if sql.startswith(("ALTER", "COMMIT", statement.split()[0])):
                sent.append(sql)
                if is_fatal(sent):
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        connection.query = watching
        upgrade_layout(connection, layout)

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def prepared(server, step):
    site = server.new_site()
    ensure_layout(site.url, Layout(TABLES))
    return site, Layout(TABLES, version=2, upgrades={2: step})


def python_step(statement):
    def step(step):
        step.allow_loss("a", "p")
        step.execute(statement)

    return step


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        (SWAP, [[B], [A], [P]]),
        ("ALTER TABLE a CHANGE y x INT FIRST, CHANGE x y INT", [[(2, 1)], [B], [P]]),
        ("ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE a", [[P], [B], [A]]),
        ("TRUNCATE a", [[], [B], [P]]),
    ],
)
def test_it_runs_once_wherever_it_is_killed(server, statement, rows):
    for point in count(1):
        site, layout = prepared(server, python_step(statement))
        was_killed = killed(site, layout, statement, lambda sent, n=point: len(sent) == n)
        upgrade_layout(site.url, layout)
        assert [site.rows(table) for table in "abp"] == rows, point
        assert all(site.run(f"SHOW CREATE TABLE {t}")[0][1].endswith("ours'") for t in "ab")
        assert check_layout(site.url, layout).verdict == "compatible"
        if not was_killed:
            break
    assert point > 4


@pytest.mark.parametrize(
    ("statement", "table", "rows"),
    [
        ("TRUNCATE TABLE a", "a", [LATER]),
        ("ALTER TABLE p TRUNCATE PARTITION p0", "p", [LATER]),
        ("ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE a", "p", [A, LATER]),
        ("ALTER TABLE a DROP y, ADD y INT", "a", [(1, None), LATER]),
    ],
)
def test_rows_written_between_the_kill_and_the_resumption_stay(server, statement, table, rows):
    site, layout = prepared(server, f"-- allow_loss: a, p\n{statement}")
    assert killed(site, layout, statement, lambda sent: sent[-1].endswith(statement[-12:]))
    site.run(f"INSERT INTO {table} VALUES {LATER}")
    upgrade_layout(site.url, layout)
    assert site.rows(table) == rows
