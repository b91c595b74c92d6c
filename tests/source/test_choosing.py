"""No file of statements is left out in silence, and `files` says what runs."""

import os

import pytest

from layout import InvalidLayoutError, Layout, ensure_layout
from tests.support.stores import write_files

MAIN = {"main.sql": "CREATE TABLE main (a)"}


def running(layout):
    return [os.path.relpath(script.source, layout.source) for script in layout.scripts]


@pytest.mark.parametrize(
    "name", ["tables/users.sql", "a/b/c.SQL", "layout.toml.txt", "layout.yaml", "b.sql.txt"]
)
def test_a_forgotten_file_stops_a_new_store_but_not_an_old_one(tmp_path, store, cli, name):
    folder = write_files(tmp_path / "statements", MAIN)
    ensure_layout(store, Layout.load(folder))
    write_files(folder, {name: "CREATE TABLE users (a)"})
    assert ensure_layout(store, Layout.load(folder)).verdict == "compatible"
    for command in ["init", "new.db"], ["snapshot"]:
        result = cli(*command)
        assert (result.exit_code, name in result.output) == (2, True)
    assert not {"new.db", "snapshots"} & set(os.listdir(tmp_path))
    assert ensure_layout(tmp_path / "new.db", Layout.load(folder, files=["*.sql"])).created


@pytest.mark.parametrize(
    "others",
    [
        {"upgrades/legacy.sql": "", "main.sql.bak": "", "notes.txt": "", ".git/a.sql": ""},
        {"other/layout.toml": "", "other/a.sql": ""},
        {"frozen/main/v1.sql": "-- layout snapshot, format 1\n"},
    ],
)
def test_what_plainly_belongs_elsewhere_is_not_forgotten(tmp_path, store, others):
    assert ensure_layout(store, Layout.load(write_files(tmp_path / "s", MAIN | others))).created


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["t/*.sql", "views.sql"], ["t/2.sql", "t/10.sql", "views.sql"]),
        (["t/10.sql", "t/*.sql"], ["t/10.sql", "t/2.sql"]),
        (["**/*.sql", "views.sql"], ["t/2.sql", "t/10.sql", "t/u/1.sql", "views.sql"]),
        (["*/?.sql", "t/**"], ["t/2.sql", "t/10.sql", "t/u/1.sql"]),
    ],
)
def test_patterns_run_in_their_order_and_each_file_once(tmp_path, files, expected):
    names = "views.sql t/10.sql t/2.sql t/2.down.sql t/.3.sql t/u/1.sql upgrades/2.sql".split()
    folder = write_files(tmp_path / "s", dict.fromkeys(names, "CREATE TABLE t (a)"))
    write_files(folder, {"layout.toml": f"files = {files}"})
    assert running(Layout.load(folder)) == expected
    assert len(Layout(files=[f"{folder}/t/*.sql"]).scripts) == 2


def test_a_pattern_that_matches_nothing_is_an_error(tmp_path):
    with pytest.raises(InvalidLayoutError, match=r"tabels/\*\.sql: no file matches"):
        Layout.load(write_files(tmp_path / "s", MAIN), files=["main.sql", "tabels/*.sql"])


def test_diesels_versions_sort_as_text_though_a_name_has_an_underscore_for_a_dash(tmp_path):
    names = ["2023-10-21-221242_a", "2024-03-13_170000_b", "2024-06-05-131359_c", "2025_01_02_d"]
    paths = [f"{name}/up.sql" for name in names]
    folder = write_files(tmp_path / "s", dict.fromkeys(paths, "CREATE TABLE t (a)"))
    assert running(Layout.load(folder)) == paths
