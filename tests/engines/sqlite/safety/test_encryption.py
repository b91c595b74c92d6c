"""Encrypted stores, from their creation to their backups."""

import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy
import sqlcipher3

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    check_layout,
    ensure_layout,
    open_store,
    upgrade_layout,
    write_transaction,
)
from tests.contract.scores import ADD_STARS, ROWS, SCORES, STARRED, V1, with_steps
from tests.support.stores import files_in, write_files

V2 = with_steps(ADD_STARS, statements=STARRED)
KEY = "it's s3cret"


def url(path, key="it's%20s3cret", options=""):
    return f"sqlite+pysqlcipher://{key and f':{key}@'}/{path}{options}"


def unlock(connection):
    connection.execute("PRAGMA key = 'it''s s3cret'")


def unlocked(path, *pragmas):
    unlock(connection := sqlcipher3.connect(path))
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}")
    return connection


def require_encrypted(folder):
    assert (contents := files_in(folder))
    assert not any(b"scores" in data or b"SQLite format" in data for data in contents.values())


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("LAYOUT_KEY", raising=False)


@pytest.mark.parametrize("source", ["url", "setup", "environment"])
def test_a_store_is_made_checked_upgraded_and_backed_up(store, source, monkeypatch):
    address, keywords = url(store) if source == "url" else url(store, ""), {}
    if source == "setup":
        keywords["setup"] = unlock
    elif source == "environment":
        monkeypatch.setenv("LAYOUT_KEY", KEY)
    with closing(open_store(address, V1, **keywords)) as opened, write_transaction(opened, V1):
        opened.execute(ROWS)
    receipt = upgrade_layout(address, V2, backup=store.parent, **keywords)
    assert check_layout(address, V2, integrity=True, **keywords).verdict == "compatible"
    require_encrypted(store.parent)
    with closing(unlocked(receipt.backup)) as backup:
        assert check_layout(backup, V1, integrity=True).verdict == "compatible"
        assert backup.execute("SELECT count(*) FROM scores").fetchall() == [(3,)]


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("cipher", ["kdf_iter = 99", "cipher_compatibility = 3"])
def test_a_connections_backup_has_its_key_its_settings_and_every_commit(store, journal, cipher):
    backup = store.with_name("backup")
    locker = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"

    def step(db):
        other = subprocess.run([sys.executable, "-c", locker, store], capture_output=True)
        assert journal == "wal" or b"locked" in other.stderr or b"not a database" in other.stderr
        locks = [line for line in open("/proc/locks") if f" {os.getpid()} " in line]  # noqa: SIM115
        assert any(f":{store.stat().st_ino} " in line for line in locks)

    with closing(unlocked(store, cipher, f"journal_mode = {journal}")) as connection:
        ensure_layout(connection, V1)
        connection.executescript(ROWS)
        upgrade_layout(connection, with_steps(step), backup=backup)
    assert sorted(files_in(store.parent)) == ["app.db", "backup"]
    require_encrypted(store.parent)
    with closing(unlocked(backup, cipher)) as copy:
        assert check_layout(copy, V1, integrity=True).verdict == "compatible"
        assert copy.execute("SELECT count(*) FROM scores").fetchall() == [(3,)]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_store_whose_start_is_plain_text_is_backed_up_too(store, journal):
    cipher = "cipher_plaintext_header_size = 32", f"cipher_salt = \"x'{'ab' * 16}'\""
    with closing(unlocked(store, *cipher, f"journal_mode = {journal}")) as connection:
        ensure_layout(connection, V1)
        connection.executescript(ROWS)
        receipt = upgrade_layout(connection, V2, backup=store.parent)
    with closing(unlocked(receipt.backup, *cipher)) as copy:
        assert check_layout(copy, V1, integrity=True).verdict == "compatible"
        assert copy.execute("SELECT count(*) FROM scores").fetchall() == [(3,)]


@pytest.mark.parametrize("seems", [range(5), range(5, 256)], ids=["damaged", "newer"])
def test_it_is_backed_up_whatever_its_cipher_text_seems_without_the_key(store, seems):
    cipher = "cipher_plaintext_header_size = 32", f"cipher_salt = \"x'{'ab' * 16}'\""
    with closing(unlocked(store, *cipher, "synchronous = OFF")) as connection:
        ensure_layout(connection, V1)
        while store.read_bytes()[47] not in seems:  # the schema's format, which is 1 to 4
            connection.execute("PRAGMA user_version = 0")  # each write has a new random vector
        receipt = upgrade_layout(connection, V2, backup=store.parent)
    with closing(unlocked(receipt.backup, *cipher)) as copy:
        assert check_layout(copy, V1, integrity=True).verdict == "compatible"


def test_sqlalchemy_reads_the_same_url_the_same_way(store):
    address = url(store, options="?kdf_iter=99&cipher_page_size=1024")
    ensure_layout(address, V1)
    engine = sqlalchemy.create_engine(address)
    assert check_layout(engine, V1).verdict == "compatible"
    engine.dispose()
    assert check_layout(engine.url, V1).verdict == "compatible"


def test_a_wrong_key_is_no_verdict_and_changes_nothing(store):
    ensure_layout(url(store), V1)
    before = files_in(store.parent)
    with pytest.raises(StoreUnavailableError, match="the key is wrong"):
        ensure_layout(url(store, "other"), V1)
    assert "pysqlcipher" in check_layout(store, V1).advice
    assert files_in(store.parent) == before


@pytest.mark.parametrize(
    ("address", "match"),
    [
        ("sqlite+pysqlcipher:///{}", "needs a key"),
        ("sqlite+pysqlcipher://:@/{}", "needs a key"),
        ("sqlite+pysqlcipher://:s3@cret@/{}", "%40"),
        ("sqlite+pysqlcipher:///:s3cret@{}", ":KEY@/"),
        ("sqlite+pysqlcipher://:s3cret@/{}?kdf_iter=abc", "whole number"),
        ("sqlite://:s3cret@/{}", "pysqlcipher"),
        ("sqlite:///{}?key=s3cret", "pysqlcipher"),
        ("file:{}?hexkey=s3cret", "pysqlcipher"),
    ],
)
def test_a_key_that_would_not_be_used_makes_no_store_and_is_not_shown(store, cli, address, match):
    write_files(store.parent, {"statements/a.sql": SCORES})
    result = cli("init", address.format(store))
    assert (result.exit_code, store.exists()) == (2, False)
    assert match in result.output
    assert "s3" not in result.output.replace(str(store), "")


def test_the_command_line_takes_the_key_from_the_environment(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("LAYOUT_KEY", KEY)
    (tmp_path / "data").mkdir()
    address = url("data/app.db", "")
    write_files(tmp_path, {"statements/a.sql": SCORES})
    assert cli("init", address).exit_code == 0
    steps = {"statements/upgrades/2.sql": ADD_STARS, "statements/layout.toml": "version = 2"}
    write_files(tmp_path, {"statements/a.sql": STARRED, **steps})
    assert cli("upgrade", address, "--backup", "data/old").exit_code == 0
    assert cli("check", address).exit_code == 0
    assert "CREATE TABLE scores" in cli("dump", url("data/old", "")).output
    require_encrypted(tmp_path / "data")


def test_a_file_that_pythons_own_sqlite_holds_is_not_opened_with_a_key(store):
    with closing(open_store(store, V1)), pytest.raises(InvalidLayoutError, match="Pass the conn"):
        check_layout(url(store), V1)


@pytest.mark.parametrize("make", [ensure_layout, upgrade_layout, partial(open_store, private=True)])
def test_a_key_that_would_be_ignored_makes_no_store(tmp_path, monkeypatch, make):
    keyed = Layout(f"PRAGMA key = 's3cret'; {SCORES}")
    with pytest.raises(InvalidLayoutError, match="would not encrypt") as refusal:
        make(tmp_path / "a.db", keyed)
    assert "s3cret" not in str(refusal.value)
    monkeypatch.setenv("LAYOUT_KEY", KEY)
    with pytest.raises(InvalidLayoutError, match="LAYOUT_KEY is set"):
        make(tmp_path / "a.db", V1)
    assert files_in(tmp_path) == {}
    assert ensure_layout(url(tmp_path / "a.db", key=""), keyed).created
    require_encrypted(tmp_path)


def test_a_key_does_not_keep_a_plain_store_from_opening(store, monkeypatch):
    ensure_layout(store, V1)
    monkeypatch.setenv("LAYOUT_KEY", KEY)
    assert ensure_layout(store, Layout(f"PRAGMA key = 'x'; {SCORES}")).verdict == "compatible"
    assert upgrade_layout(store, V2).action == "upgraded"
