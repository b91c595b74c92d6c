import socket
import subprocess
import sys
from contextlib import closing

import pytest
from pymysql import ProgrammingError
from pymysql.cursors import SSDictCursor

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    check_layout,
    diff_layout,
    ensure_layout,
)
from layout.drivers.mysql.tls import Mode, Tls
from layout.engines.mysql.address import of_url
from tests.engines.mysql.shop import shop

T = Layout("CREATE TABLE t (a INT)")


def state_of(connection):
    with connection.cursor() as cursor:
        cursor.execute("SHOW SESSION VARIABLES")
        variables = {row["Variable_name"]: row["Value"] for row in cursor.fetchall()}
        cursor.execute("SELECT @ann AS ann, DATABASE() AS db")
        variables |= cursor.fetchall()[0]
    for passing in b"timestamp identity rand_seed1 rand_seed2 statement_id gtid_executed".split():
        variables.pop(passing, None)
    driver = {name: getattr(connection, name) for name in ("encoding", "use_unicode", "decoders")}
    return {**variables, **driver, "in the driver": connection.get_autocommit()}


@pytest.mark.parametrize("autocommit", [True, False])
def test_a_connection_comes_back_as_it_was_given(site, autocommit):
    odd = {"cursorclass": SSDictCursor, "charset": "latin1", "use_unicode": False}
    settings = "SET @ann = 'mine', sql_mode = 'ANSI', foreign_key_checks = 0, completion_type = 1"
    with closing(site.connect(autocommit=autocommit, init_command=settings, **odd)) as connection:
        before = state_of(connection)
        assert ensure_layout(connection, shop()).created
        assert not connection.server_status & 1
        assert state_of(connection) == before
        with pytest.raises(ProgrammingError):
            connection.query("DO 1; DO 2")


@pytest.mark.parametrize("autocommit", [True, False])
def test_a_connection_comes_back_as_it_was_given_after_a_failure(site, autocommit):
    ensure_layout(site.url, T.replace(owns=["t"]))
    harmful = Layout("CREATE TABLE u (a INT); DROP TABLE IF EXISTS t", name="other", owns=["u"])
    odd = {"cursorclass": SSDictCursor, "use_unicode": False}
    with closing(site.connect(autocommit=autocommit, **odd)) as connection:
        connection.query("SET foreign_key_checks = 0")
        before = state_of(connection)
        with pytest.raises(InvalidLayoutError, match="not this layout's"):
            ensure_layout(connection, harmful)
        assert not connection.server_status & 1
        assert state_of(connection) == before


def test_an_open_transaction_is_never_committed(site):
    site.run("CREATE TABLE theirs (a INT)")
    layout = T.replace(owns=["t"], version_query="SELECT max(a) FROM theirs")
    with closing(site.connect()) as connection:
        connection.query("INSERT INTO theirs VALUES (1)")
        with pytest.raises(InvalidLayoutError, match="transaction open"):
            ensure_layout(connection, layout)
        assert [difference.name for difference in diff_layout(connection, layout)] == ["t"]
        assert connection.query("SELECT * FROM theirs") == 1
        connection.rollback()
        ensure_layout(connection, layout)
        connection.query("INSERT INTO theirs VALUES (1)")
        assert check_layout(connection, layout, integrity=True).verdict == "compatible"
        assert connection.query("SELECT * FROM theirs") == 1
        connection.rollback()
    assert site.run("SELECT * FROM theirs") == []


def test_a_temporary_table_is_not_taken_for_the_stores(site):
    ensure_layout(site.url, T)
    with closing(site.connect()) as connection:
        connection.query("CREATE TEMPORARY TABLE t (z INT)")
        with pytest.raises(InvalidLayoutError, match="temporary table t"):
            check_layout(connection, T)


def test_a_server_that_never_answers_is_unavailable():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(StoreUnavailableError):
        check_layout(f"mysql://app@127.0.0.1:{silent.getsockname()[1]}/app", T, timeout=0)


def test_a_missing_database_is_not_created(server):
    with pytest.raises(StoreUnavailableError, match="CREATE DATABASE"):
        ensure_layout(server.url("mistyped"), T)
    with pytest.raises(InvalidLayoutError, match="names no database"):
        ensure_layout(server.url(), T)


def test_a_url_gives_the_drivers_arguments():
    assert of_url("mariadb+pymysql://a%40b:p%2F@[::1]:3307/my%20db?ssl_verify_cert=true") == {
        "user": "a@b",
        "password": b"p/",
        "host": "::1",
        "port": 3307,
        "database": "my db",
        "tls": Tls(Mode.VERIFY_CA),
    }
    with pytest.raises(InvalidLayoutError, match='Did you mean "unix_socket"'):
        of_url("mysql:///app?unix_sock=/s")


def test_a_missing_driver_gets_the_install_command(tmp_path):
    program = (
        "import sys; sys.modules.update(pymysql=None, MySQLdb=None, mysql=None); import layout; "
        f"layout.check_layout('mysql:///app?unix_socket={tmp_path}/none', layout.Layout('x'))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'ensure-layout[mysql]'" in result.stderr
