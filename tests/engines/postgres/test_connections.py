"""URLs, and connections that belong to the caller."""

import subprocess
import sys

import psycopg
import pytest
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    check_layout,
    diff_layout,
    ensure_layout,
    write_transaction,
)

LAYOUT = Layout(
    "SET work_mem = '7MB'; SELECT set_config('DateStyle', 'German', false); CREATE TABLE t (a int)"
)


def state_of(connection):
    facts = connection.info.transaction_status, connection.autocommit, connection.row_factory
    settings = connection.execute("SELECT name, setting FROM pg_settings").fetchall()
    if facts[0] == TransactionStatus.IDLE:
        connection.rollback()
    return facts, settings


@pytest.mark.parametrize("mode", ["idle", "autocommit", "in a transaction"])
def test_a_connection_comes_back_as_it_was_given(schema, mode):
    keywords = {"row_factory": dict_row, "cursor_factory": psycopg.ClientCursor}
    with schema.connect(autocommit=mode == "autocommit", **keywords) as connection:
        connection.execute("SET lock_timeout = '77s'")
        if mode == "idle":
            connection.commit()
        elif mode == "in a transaction":
            connection.execute("CREATE TEMP TABLE pending ()")
        before = state_of(connection)
        with pytest.raises(InvalidLayoutError):
            ensure_layout(connection, Layout("CREATE TABLE t (a nothing)"))
        assert ensure_layout(connection, LAYOUT).created
        assert diff_layout(connection, Layout("CREATE TABLE t (a integer)")) == []
        assert state_of(connection) == before
        assert connection.execute("TABLE pg_prepared_statements").fetchall() == []


def test_a_failed_connection_is_a_wrong_call(schema):
    with schema.connect() as connection:
        with pytest.raises(psycopg.DataError):
            connection.execute("SELECT 1 / 0")
        with pytest.raises(InvalidLayoutError, match="roll it back first"):
            check_layout(connection, LAYOUT)


def test_setup_may_choose_the_schema(site):
    site.run("CREATE SCHEMA app")
    ensure_layout(site.url, LAYOUT, setup=lambda c: c.execute("SET search_path = app"))
    assert site.run("TABLE app.t") == []


def test_a_missing_privilege_is_no_verdict(site, as_new_role):
    stranger = as_new_role(site)
    site.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(StoreUnavailableError, match="permission denied"):
        ensure_layout(stranger.url, LAYOUT)
    ensure_layout(site.url, LAYOUT)
    for privilege in "SELECT ON _layout_header", "USAGE ON SCHEMA public":
        site.run(f"REVOKE {privilege} FROM PUBLIC")
        with pytest.raises(StoreUnavailableError, match="permission denied"):
            check_layout(stranger.url, LAYOUT)


def error_without(modules, folder):
    program = f"""
import sys, layout
sys.modules.update(dict.fromkeys({modules}))
layout.check_layout("postgresql:///app?host={folder}", layout.Layout("x"))"""
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


def test_a_missing_driver_gets_the_install_command(tmp_path):
    error = error_without(["psycopg", "psycopg2"], tmp_path)
    assert "pip install 'ensure-layout[postgres]'" in error


def test_a_driver_without_libpq_says_so(tmp_path):
    loaders = ["psycopg_binary", "psycopg_c", "psycopg.pq._pq_ctypes"]
    error = error_without([*loaders, "psycopg2"], tmp_path)
    assert "cannot load libpq" in error
    assert "ensure-layout[postgres]" not in error


def test_a_connection_without_an_encoding_is_a_wrong_call(schema):
    refusal = pytest.raises(InvalidLayoutError, match="client_encoding")
    with schema.connect(client_encoding="SQL_ASCII") as connection, refusal:
        check_layout(connection, LAYOUT)


def test_names_that_need_quoting_work_throughout(site):
    site.run('CREATE SCHEMA "50% Off"')
    layout = Layout('CREATE TABLE "é %s ""x""" ("select" serial PRIMARY KEY)')
    with site.connect() as connection:
        connection.execute('SET search_path = "50% Off"')
        connection.commit()
        assert ensure_layout(connection, layout).created
        with write_transaction(connection, layout):
            assert diff_layout(connection, Layout(f"{layout.scripts[0].text}; SELECT 1")) == []
