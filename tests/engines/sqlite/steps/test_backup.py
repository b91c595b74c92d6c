import json
import os
import sqlite3
import stat
from pathlib import Path

import pytest

from layout import (
    InvalidLayoutError,
    StoreUnavailableError,
    UpgradeError,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.engines.sqlite.steps.notes import NOTES, V1, refused, with_steps
from tests.support.projects import project
from tests.support.stores import query, run_sql

SHOUT = with_steps("-- allow_loss: notes.body\nUPDATE notes SET body = body || '!'")


def test_the_backup_is_the_store_as_it_was(old, tmp_path, connect):
    copy = tmp_path / "a ?#% copy.db"
    assert upgrade_layout(connect(old), SHOUT, backup=copy).backup == str(copy)
    assert check_layout(copy, V1, integrity=True).verdict == "compatible"
    assert query(copy, "SELECT body FROM notes") == [("a",), ("b",), ("c",)]
    assert set(tmp_path.iterdir()) == {old, copy}


def test_the_backup_holds_what_is_only_in_the_wal_and_is_one_file(old, tmp_path):
    writer = sqlite3.connect(old)
    writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO notes VALUES (4, 'late')")
    upgrade_layout(old, SHOUT, backup=tmp_path / "copy.db")
    writer.close()
    assert [path.name for path in tmp_path.glob("copy*")] == ["copy.db"]
    assert query(tmp_path / "copy.db", "SELECT body FROM notes WHERE id = 4") == [("late",)]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_the_backup_has_the_stores_permissions(old, tmp_path, mode):
    old.chmod(mode)
    copy = upgrade_layout(old, SHOUT, backup=tmp_path).backup
    assert stat.S_IMODE(os.stat(copy).st_mode) == mode


def test_backups_of_namesakes_say_whose_they_are(tmp_path):
    (folder := tmp_path / "backups").mkdir()
    for name in "ab":
        (tmp_path / name).mkdir()
        ensure_layout(store := tmp_path / name / "app.db", V1)
        assert upgrade_layout(store, SHOUT, backup=folder).backup.endswith(f"Z.{name}.bak")


def test_a_name_that_another_process_takes_meanwhile_is_passed_over(old, tmp_path, monkeypatch):
    def link(draft, target):
        monkeypatch.undo()
        Path(target).write_text("theirs")
        os.link(draft, target)

    monkeypatch.setattr(os, "link", link)
    copy = upgrade_layout(old, SHOUT, backup=tmp_path).backup
    assert copy.endswith("-2.bak")
    assert Path(copy.replace("-2.bak", ".bak")).read_text() == "theirs"


def test_a_folder_gets_a_new_name_each_time_and_a_failure_names_it(old, tmp_path):
    for _ in range(3):
        with pytest.raises(UpgradeError, match=r"The backup is .*app\.db\.v1\..*\.bak"):
            upgrade_layout(old, with_steps("DELETE FROM notes"), backup=tmp_path)
    assert len(list(tmp_path.glob("*.bak"))) == 3


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("taken", "overwrites nothing"),
        ("app.db", "overwrites nothing"),
        ("dangling", "overwrites nothing"),
        ("stale", "overwrites nothing"),
        ("app.db-journal", "SQLite keeps that name"),
        ("nowhere/copy.db", "folder does not exist"),
        ("nowhere/", "folder does not exist"),
        ("", "path is empty"),
    ],
)
def test_without_a_safe_place_for_the_backup_no_step_runs(old, monkeypatch, target, complaint):
    monkeypatch.chdir(folder := old.parent)
    for name in "taken", "stale-wal":
        (folder / name).write_text("mine")
    (folder / "dangling").symlink_to("elsewhere")
    refused(old, SHOUT, complaint, InvalidLayoutError, backup=target)
    assert (folder / "taken").read_text() == "mine"


def test_no_backup_is_made_unless_steps_run(tmp_path):
    stores = [tmp_path / "new.db", tmp_path / "new.db", run_sql(tmp_path / "bare.db", NOTES)]
    receipts = [upgrade_layout(store, V1, backup=tmp_path) for store in stores]
    assert [receipt.action for receipt in receipts] == ["initialised", "current", "adopted"]
    assert set(tmp_path.iterdir()) == set(stores)


def test_a_store_in_memory_has_no_backup(connect, tmp_path):
    ensure_layout(connection := connect(":memory:"), V1)
    with pytest.raises(InvalidLayoutError, match="in memory"):
        upgrade_layout(connection, SHOUT, backup=tmp_path)


def test_a_lock_that_shuts_out_the_copy_is_an_outage_and_not_a_hang(old, connect, tmp_path):
    connection = connect(old)
    connection.execute("BEGIN EXCLUSIVE")
    with pytest.raises(StoreUnavailableError, match="locked"):
        upgrade_layout(connection, SHOUT, backup=tmp_path, timeout=0.01)
    assert list(tmp_path.iterdir()) == [old]


def test_the_receipt_and_the_progress_name_the_backup(cli, old, tmp_path):
    lines = []
    upgrade_layout(old, SHOUT, progress=lines.append, backup=tmp_path)
    assert lines == ["backing up", "upgrades[2]", "verifying"]
    project(tmp_path, NOTES, 3, {"3.sql": ""})
    result = cli("upgrade", "app.db", "--format", "json", "--backup", "b.db")
    assert json.loads(result.stdout)["backup"] == "b.db"
