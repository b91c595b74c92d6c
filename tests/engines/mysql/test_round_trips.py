"""How often the server is asked, and how much is sent to it, whatever the number of objects."""

import json
from contextlib import closing

import pymysql
import pytest

from layout import Layout, check_layout, ensure_layout, upgrade_layout
from layout.engines.mysql.commits import Commits
from layout.model.errors import StoreUnavailableError
from tests.support.stores import write_files

KINDS = (
    "CREATE TABLE t{n} (a INT)",
    "CREATE VIEW v{n} AS SELECT a FROM t{n}",
    "CREATE PROCEDURE p{n}() DO 0",
    "CREATE TRIGGER g{n} BEFORE INSERT ON t{n} FOR EACH ROW DO 0",
)


def statements(count):
    return [each.format(n=n) for n in range(count) for each in KINDS]


@pytest.fixture
def queries(monkeypatch):
    """Each round trip's text."""
    sent, query = [], pymysql.Connection.query

    def noting(connection, sql, *more):
        sent.append(sql)
        return query(connection, sql, *more)

    monkeypatch.setattr(pymysql.Connection, "query", noting)
    return sent


def takes_batches(connection):
    try:
        connection.cursor().execute("DO 1; DO 2")
    except pymysql.ProgrammingError:
        return False
    return True


def test_a_check_on_the_applications_connection_asks_no_more_for_more_objects(server, queries):
    counts = []
    for count in 10, 20:
        site, layout = server.new_site(), Layout(statements(count))
        ensure_layout(site.url, layout)
        with closing(site.connect()) as connection:
            queries.clear()
            check_layout(connection, layout).require_compatible()
            counts.append(len(queries))
            assert not takes_batches(connection)
    assert counts[0] == counts[1]


def test_a_batch_that_fails_halfway_hides_nothing_and_leaves_the_guard_up(site, monkeypatch):
    ensure_layout(site.url, layout := Layout(statements(10)))
    query = pymysql.Connection.query

    def meddling(connection, sql, *more):
        if "SHOW CREATE VIEW" in sql:
            monkeypatch.undo()
            site.run("DROP VIEW v3", "ALTER VIEW v7 AS SELECT 1 AS a")
        return query(connection, sql, *more)

    with closing(site.connect()) as connection:
        monkeypatch.setattr(pymysql.Connection, "query", meddling)
        found = check_layout(connection, layout).differences
        assert {(each.kind, each.name) for each in found} == {("missing", "v3"), ("changed", "v7")}
        assert not takes_batches(connection)


def refuse_option(monkeypatch, option):
    """As a proxy might. The server answers an option that it does not know with an error."""
    send = pymysql.Connection._execute_command

    def spoiling(connection, command, data):
        return send(connection, command, b"\x09\0" if data == option else data)

    monkeypatch.setattr(pymysql.Connection, "_execute_command", spoiling)


def test_a_server_that_will_not_take_batches_is_asked_one_by_one(site, monkeypatch):
    ensure_layout(site.url, layout := Layout(statements(10)))
    refuse_option(monkeypatch, b"\0\0")
    with closing(site.connect()) as connection:
        check_layout(connection, layout).require_compatible()
        assert not takes_batches(connection)


def test_a_connection_that_would_go_on_taking_batches_is_closed(site, monkeypatch):
    ensure_layout(site.url, layout := Layout(statements(10)))
    refuse_option(monkeypatch, b"\1\0")
    connection = site.connect()
    with pytest.raises(StoreUnavailableError):
        check_layout(connection, layout)
    assert not connection.open


def test_an_initialisation_reads_what_it_has_made_once(site, queries):
    ensure_layout(site.url, Layout(statements(10)))
    assert sum("SHOW CREATE VIEW `v3`;" in sql for sql in queries) == 1


def test_a_draft_reads_each_version_and_its_result(site, cli, queries, tmp_path):
    sql, env = ";\n".join(statements(10)), {"LAYOUT_SCRATCH": site.scratch}
    write_files(tmp_path / "statements", {"a.sql": sql, "layout.toml": "version = 1"})
    cli("snapshot", env=env)
    edited = sql.replace("t9 (a INT)", "t9 (a INT, b INT)")
    write_files(tmp_path / "statements", {"a.sql": edited, "layout.toml": "version = 2"})
    queries.clear()
    assert "ADD COLUMN" in cli("plan", env=env).output
    assert sum("SHOW CREATE VIEW `v3`" in sql for sql in queries) == 3


def many_steps(count, last=""):
    step = "".join(f"ALTER TABLE t{n} ADD b INT;" for n in range(count))
    return Layout([*statements(10), step], version=2, upgrades={2: step + last})


@pytest.mark.parametrize("count", [1, 6])
def test_an_upgrade_sends_a_rendering_twice_however_many_statements_it_has(site, queries, count):
    ensure_layout(site.url, Layout(statements(10)))
    queries.clear()
    upgrade_layout(site.url, many_steps(count))
    assert sum("renderings" in sql for sql in queries) == 2


def test_a_record_that_is_written_alone_leaves_the_header_as_a_whole_write_would(site, monkeypatch):
    ensure_layout(site.url, Layout(statements(10)))
    pairs, rewrite = [], Commits.rewrite_record

    def comparing(commits, header):
        if is_written := rewrite(commits, header):
            stored = commits._session.value("SELECT details FROM _layout_header")
            pairs.append((stored, json.dumps(header.details, sort_keys=True)))
        return is_written

    monkeypatch.setattr(Commits, "rewrite_record", comparing)
    upgrade_layout(site.url, many_steps(3, "SET @a = '%s ''é😀'; DO @a"))
    assert len(pairs) > 5
    assert all(stored == whole for stored, whole in pairs)
