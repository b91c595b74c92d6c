import pytest

from layout import InvalidLayoutError, Layout, diff_layout, upgrade_layout
from layout.change.snapshots import Archive
from layout.engines.base import Options
from tests.support.stores import STATEMENTS, files_in, write_files

V1 = "PRAGMA user_version = 1;\nCREATE TABLE t (a TEXT);\nINSERT INTO t VALUES ('seed') -- last"
V2 = V1.replace("a TEXT", "a TEXT, b INTEGER").replace("t VALUES", "t (a) VALUES")


@pytest.fixture
def edit(tmp_path):
    def write(sql, manifest="", **steps):
        files = {"a.sql": sql, "layout.toml": manifest}
        files |= {f"upgrades/{name[1:]}_step.sql": step for name, step in steps.items()}
        return write_files(tmp_path / "statements", files)

    return write


@pytest.fixture
def frozen(cli, edit):
    edit(V1)
    assert cli("snapshot").exit_code == 0


def test_this_repository_guards_its_own_statements(layout_snapshot):
    assert Layout.load(STATEMENTS) == layout_snapshot


def test_a_snapshot_has_these_bytes_however_the_files_were_saved(cli, edit, tmp_path):
    edit(
        V1.replace("\n", "\r\n").encode("utf-16"), 'name = "é/x"\nowns = ["t*", "a*"]\nversion = 4'
    )
    assert cli("snapshot", "--snapshots", "kept").exit_code == 0
    assert files_in(tmp_path / "kept") == {
        "é%2Fx/v4.sql": """\
-- layout snapshot, format 1
-- name = "é/x"
-- version = 4
-- record_format = "1"
-- owns = ["a*", "t*"]
-- engine = "sqlite"

PRAGMA user_version = 1;

CREATE TABLE t (a TEXT);

INSERT INTO t VALUES ('seed') -- last
;
""".encode()
    }


@pytest.mark.parametrize(
    ("sql", "manifest"),
    [
        (V2, ""),
        (V2, 'tolerate = ["extra-column"]'),
        (V1, 'record_format = "2"'),
        (V1, 'owns = ["t"]'),
    ],
    ids=["objects", "tolerated", "record format", "owns"],
)
def test_the_message_names_what_changed(cli, edit, frozen, sql, manifest, snapshot):
    edit(sql, manifest)
    assert cli("snapshot", "--check").output == snapshot


def test_the_message_says_how_to_freeze_a_version(cli, edit, snapshot):
    edit(V1)
    assert cli("snapshot", "--check").output == snapshot


def test_a_layout_that_no_file_can_hold_is_not_frozen(tmp_path):
    archive = Archive(Layout("CREATE TABLE t (a DEFAULT '\r')"), tmp_path, Options())
    with pytest.raises(InvalidLayoutError, match="carriage return"):
        archive.freeze()
    assert files_in(tmp_path) == {}


def test_every_frozen_version_of_the_example_reaches_it(layout_store_at, project_layout):
    store = layout_store_at(1)
    assert upgrade_layout(store, project_layout).from_version == 1
    assert diff_layout(store, project_layout) == []
