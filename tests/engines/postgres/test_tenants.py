"""`schema=` and --schema choose the store among a database's schemas."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    adopt_layout,
    aio,
    assert_matches_layout,
    backfill,
    check_layout,
    diff_layout,
    ensure_layout,
    read_header,
    require_layout,
    upgrade_layout,
    write_transaction,
)
from tests.support.stores import write_files

T = "CREATE TABLE t (a int PRIMARY KEY);"
STEP = "DROP TABLE IF EXISTS old; ALTER TABLE t ADD b int"
V1, V2 = Layout(T), Layout(T + STEP, version=2, upgrades={2: STEP})


@pytest.mark.parametrize("name", ["tenant_7", "Odd \"name\" 'of' 100%s \\ {it}"])
def test_every_verb_keeps_to_the_schema(site, name):
    site.run("CREATE TABLE old ()", T)
    with site.connect(autocommit=True) as connection:
        assert check_layout(connection, V1, schema=name).verdict == "fresh"
        assert ensure_layout(connection, V1, schema=name).store.endswith(f"(schema {name})")
        assert upgrade_layout(site.url, V2, schema=name).action == "upgraded"
        with write_transaction(connection, V2, schema=name):
            connection.execute("INSERT INTO t VALUES (1, 2)")
        assert backfill(connection, V2, "t", list, schema=name) == 1
        assert connection.execute("SHOW search_path").fetchone() == ('"$user", public',)
    assert_matches_layout(site.url, V2, schema=name)
    assert diff_layout(site.url, V2, schema=name) == []
    assert require_layout(site.url, V2, schema=name).verdict == "compatible"
    assert read_header(site.url, V2, schema=name).layout_version == 2
    assert not adopt_layout(site.url, V2, schema=name).adopted
    assert (site.tables(), site.rows("t")) == ({"old", "t"}, [])


def test_a_block_inside_the_callers_transaction_puts_the_path_back(site):
    for name in "a", "b":
        ensure_layout(site.url, V1, schema=name)
    site.run("ALTER TABLE b.t ADD odd int")
    with site.connect() as connection, connection.transaction():
        with write_transaction(connection, V1, schema="a"):
            connection.execute("INSERT INTO t VALUES (1)")
        with pytest.raises(LayoutDriftError), write_transaction(connection, V1, schema="b"):
            pass
        assert connection.execute("SELECT current_schema()").fetchone() == ("public",)
    assert site.run("TABLE a.t") == [(1,)]


def test_the_awaited_verbs_take_a_schema(site):
    async def main():
        async with await psycopg.AsyncConnection.connect(site.url) as connection:
            await aio.ensure_layout(connection, V1, schema="a")
            async with aio.write_transaction(connection, V1, schema="a"):
                await connection.execute("INSERT INTO t VALUES (1)")

    asyncio.run(main())
    assert site.run("TABLE a.t") == [(1,)]


@pytest.mark.parametrize("name", ["", 7, "pg_temp", "tenant_*", "a\0"])
def test_a_name_that_cannot_be_meant_creates_nothing(site, name):
    with pytest.raises(InvalidLayoutError, match="schema"):
        ensure_layout(site.url, V1, schema=name)
    assert site.run("SELECT count(*) FROM pg_class WHERE relname = 't'") == [(0,)]


def test_other_engines_refuse_a_schema(store):
    with pytest.raises(InvalidLayoutError, match="for PostgreSQL only"):
        ensure_layout(store, V1, schema="a")
    assert not store.exists()


def test_a_pattern_makes_many_stores_over_one_connection(site, cli, tmp_path, monkeypatch):
    write_files(tmp_path, {"statements/a.sql": T})
    site.run(*(f"CREATE SCHEMA {name}" for name in ("t_1", "t_2", "t_3", "other")))
    assert cli("init", site.url, "--schema", "t_?").exit_code == 0
    site.run("DROP TABLE t_2.t")
    connections, connect = [], psycopg.connect
    monkeypatch.setattr(psycopg, "connect", lambda **k: connections.append(k) or connect(**k))
    result = cli("check", site.url, "--schema", "t_*")
    assert (result.exit_code, len(connections)) == (1, 1)
    assert "(schema t_2): corrupt" in result.output
    assert "3 stores: 2 compatible, 1 corrupt" in result.output
    assert "no schema matches u*" in cli("check", site.url, "--schema", "u*").output
    assert cli("dump", site.url, "--schema", "t_*").exit_code == 2


def test_each_job_has_one_connection_for_its_schemas(site, cli, cli_process, tmp_path):
    setup = "def setup(connection): open('connections', 'a').write('.')"
    statements = f"{T}\nGRANT SELECT ON t TO absent"
    write_files(tmp_path, {"statements/a.sql": statements, "app.py": setup})
    site.run(*(f"CREATE SCHEMA t_{number}" for number in range(6)))
    made = cli("upgrade", site.url, "--schema", "t_*", "--jobs", 2, "--create")
    assert (made.exit_code, made.stderr.count("warning: statements/a.sql:2")) == (0, 6)
    site.run("DROP TABLE t_2.t")
    check = "check", site.url, "--schema", "t_*", "--format", "json"
    together = cli_process(*check, "--jobs", 2, "--setup", "app:setup", text=True)
    assert (together.returncode, together.stdout, together.stderr) == (1, cli(*check).stdout, "")
    assert (tmp_path / "connections").read_text() == "..."  # one of them lists the schemas


SHARED = """
CREATE EXTENSION IF NOT EXISTS citext;
CREATE SCHEMA IF NOT EXISTS audit;
CREATE TABLE IF NOT EXISTS audit.log (id serial PRIMARY KEY);
CREATE OR REPLACE FUNCTION audit.f() RETURNS int RETURN 1;
CREATE TABLE t (a citext);
"""


def test_tenants_that_share_objects_are_initialised_at_once(site):
    layout, together = Layout(SHARED), Barrier(4)

    def initialise(name):
        together.wait()
        return ensure_layout(site.url, layout, schema=name, timeout=60)

    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(initialise, "abcd"))
    assert all(report.created for report in reports)
    assert sorted(len(report.unchecked) for report in reports) == [0, 1, 1, 1]
    site.run("DROP SCHEMA audit CASCADE")
    assert {check_layout(site.url, layout, schema=name).reason for name in "abcd"} == {"drift"}


def test_tenants_may_each_have_a_child_of_a_table_that_they_share(site):
    layout = Layout(f"{SHARED} CREATE TABLE child () INHERITS (audit.log)")
    assert all(ensure_layout(site.url, layout, schema=name).created for name in "ab")
    assert {check_layout(site.url, layout, schema=name).verdict for name in "ab"} == {"compatible"}
