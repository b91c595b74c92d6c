"""file: URIs, SQLite URLs with options, and things that are no store."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import libsql
import pytest
import sqlalchemy
from sqlalchemy import orm

from layout import (
    InvalidLayoutError,
    StoreUnavailableError,
    check_layout,
    ensure_layout,
    open_store,
    upgrade_layout,
)
from tests.contract.scores import BUMP, SCORES, V1, with_steps
from tests.support.stores import files_in


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "address",
    [
        "file:a%20b.db",
        "file:a%20b.db?mode=rwc&cache=shared#ignored",
        "file:{}/a%20b.db?vfs=unix",
        "file://{}/a%20b.db",
        "file://localhost{}/a%20b.db",
        "sqlite:///a b.db?timeout=30&check_same_thread=false",
        "sqlite+aiosqlite:///a b.db?isolation_level=IMMEDIATE",
        "sqlite:///file:a%20b.db?mode=rwc&uri=true&timeout=.5",
    ],
)
def test_an_address_leads_to_the_file_that_sqlite_would_open(tmp_path, address):
    address = address.format(tmp_path)
    assert ensure_layout(address, V1).created
    assert list(files_in(tmp_path)) == ["a b.db"]
    open_store(address, V1).close()


@pytest.mark.parametrize("options", ["mode=ro", "immutable=1"])
def test_a_uri_for_reading_is_never_written_through(tmp_path, options):
    with pytest.raises(StoreUnavailableError, match="URI does not allow"):
        ensure_layout(f"file:a.db?{options}", V1)
    assert files_in(tmp_path) == {}
    ensure_layout("a.db", V1)
    before = files_in(tmp_path)
    with pytest.raises(StoreUnavailableError, match="URI does not allow"):
        upgrade_layout(f"file:a.db?{options}", with_steps(BUMP))
    with closing(open_store(f"file:a.db?{options}", V1)) as connection:  # noqa: SIM117
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            connection.execute(BUMP)
    assert files_in(tmp_path) == before


def test_mode_rw_creates_no_file(tmp_path):
    with pytest.raises(StoreUnavailableError, match="must be created"):
        ensure_layout("file:a.db?mode=rw", V1)
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize("uri", ["file:shop?mode=memory&cache=shared", "file:/shop?vfs=memdb"])
def test_a_store_in_memory_is_reached_by_its_name(tmp_path, uri):
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        assert ensure_layout(uri, V1).created
        assert check_layout(connection, V1).verdict == "compatible"
    assert files_in(tmp_path) == {}


def test_the_timeout_of_a_url_counts_unless_the_call_gives_one():
    with closing(open_store("a.db", V1, wal=False)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreUnavailableError, match=r"after 0\.02 s"):
            check_layout("sqlite:///a.db?timeout=0.02", V1)
        with pytest.raises(StoreUnavailableError, match=r"after 0\.01 s"):
            check_layout("sqlite:///a.db?timeout=60", V1, timeout=0.01)


@pytest.mark.parametrize(
    ("address", "match"),
    [
        ("sqlite:///a.db?timeuot=1", "Did you mean"),
        ("sqlite:///a.db?timeout=soon", "number of seconds"),
        ("sqlite:///a.db?mode=ro", "uri=true"),
        ("file:a.db?mode=wr", "ro, rw, rwc or memory"),
        ("file:a.db?mod=ro", "Did you mean"),
        ("file://a.db", "no host"),
        ("file:a%00.db", "NUL"),
    ],
)
def test_a_wrong_address_is_named_and_makes_no_file(tmp_path, address, match):
    with pytest.raises(InvalidLayoutError, match=match):
        ensure_layout(address, V1)
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize(
    ("make", "match"),
    [
        (lambda: sqlite3.connect(":memory:").cursor(), r"sqlite3\.Cursor .* the connection"),
        (orm.sessionmaker, "sessionmaker .* Call it"),
        (sqlalchemy.MetaData, "MetaData .* an engine"),
        (orm.Session, "not bound"),
        (lambda: libsql.connect(":memory:"), "libsql.* path"),
        (lambda: V1, "Layout .* comes first"),
        (lambda: None, "NoneType .* a path"),
    ],
)
def test_anything_else_is_named_with_the_nearest_thing_that_works(make, match):
    with pytest.raises(InvalidLayoutError, match=match):
        check_layout(make(), V1)


@pytest.mark.parametrize("before", ["", "layout.ensure_layout(':memory:', V1)"])
@pytest.mark.parametrize("fork", ["pysqlite3", "sqlean"])
def test_a_fork_may_take_the_name_of_sqlite3(before, fork):
    program = f"""
import sqlite3, sys, layout
V1, earlier = layout.Layout({SCORES!r}), sqlite3.connect(":memory:")
{before}
sys.modules["sqlite3"] = fork = __import__({fork!r})
connection = layout.open_store("a.db", V1)
with layout.write_transaction(connection, V1):
    connection.execute("INSERT INTO scores VALUES (1, 1)")
print(type(connection) is fork.Connection, layout.ensure_layout(earlier, V1).created)
print(layout.upgrade_layout("a.db", V1.replace(version=2, upgrades={{2: {BUMP!r}}})).action)
try:
    layout.ensure_layout("b.db", layout.Layout("CREATE TABLE t (a); VACUUM INTO 'c.db'"))
except layout.InvalidLayoutError:
    print(*sorted(name for name in __import__("os").listdir() if name.endswith("db")))
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.split() == ["True", "True", "upgraded", "a.db"]
