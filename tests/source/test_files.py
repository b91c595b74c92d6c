"""Statements as people save them give the same result as a clean file."""

import gzip
import os
import zipfile

import pytest

from layout import InvalidLayoutError, Layout, check_layout, diff_layout, ensure_layout
from tests.support.stores import query, write_files

CLEAN = """\
-- größe
CREATE TABLE t (a TEXT DEFAULT 'two
lines; é');
CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN 2 END; SELECT ';'; END;
"""
MANIFEST = '# größe\nname = "é"\nversion = 2\n'
SAVED_AS = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 little-endian": lambda text: f"\ufeff{text}".encode("utf-16-le"),
    "utf-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
}


@pytest.fixture
def loads_like_clean(store, tmp_path):
    ensure_layout(store, Layout(CLEAN, name="é", version=2))

    def check(files):
        folder = write_files(tmp_path / "my déjà vu", {"layout.toml": MANIFEST, **files})
        return check_layout(store, Layout.load(folder)).verdict == "compatible"

    return check


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_encodings_and_line_ends_do_not_matter(loads_like_clean, save):
    assert loads_like_clean({"a.sql": save(CLEAN), "layout.toml": save(MANIFEST)})


@pytest.mark.parametrize(
    "files",
    [
        {"a.sql": CLEAN.rstrip(";\n")},
        {"a.sql": f";;{CLEAN} ; ;"},
        {"a.sql": f"{CLEAN}-- the end"},
        {"a.sql": f"{CLEAN}/* never closed; DROP TABLE t;"},
        {"a.sql": CLEAN.replace("CREATE TRIGGER", "\ufeffCREATE TRIGGER")},
        {"a.sql": CLEAN, "b.sql": "", "c.sql": "-- later"},
        {"A.SQL": CLEAN},
        {"a.sql.gz": gzip.compress(CLEAN.encode())},
        {"a.sql": CLEAN, "._a.sql": b"\0\5\x16", "a.sql.orig": "x", "old/b.sql": "x"},
        {
            "10_b.sql": CLEAN.replace("TABLE", "TABLE IF NOT EXISTS"),
            "2_a.sql": "DROP TABLE IF EXISTS t",
        },
        {"1_a.up.sql": CLEAN, "1_a.down.sql": "DROP TABLE t"},
        {"1_a.sql": f"-- migrate:up\n{CLEAN}\n-- migrate:down\nDROP TABLE t;"},
        {"1.do.sql": CLEAN, "1.undo.sql": "DROP TABLE t"},
        {"a.sql": f"-- +goose Up\n-- +goose Down\nDROP TABLE t;\n-- +goose Up\n{CLEAN}"},
        {"a.sql": f"SELECT '\n-- migrate:up\n-- migrate:down\n';\n{CLEAN}"},
        {"V1.1__b.sql": CLEAN, "V1__a.sql": "DROP TABLE IF EXISTS t"},
        {"schema2.sql": CLEAN, "schema.sql": "DROP TABLE IF EXISTS t"},
        {"b.txt": CLEAN, "a.sql": "x", "layout.toml": f'{MANIFEST}files = ["./b.txt"]'},
    ],
)
def test_the_shape_of_the_files_does_not_matter(loads_like_clean, files):
    assert loads_like_clean(files)


def test_the_locale_does_not_matter(cli_process, tmp_path, store):
    write_files(tmp_path / "déjà", {"é.sql": CLEAN, "layout.toml": MANIFEST})
    plain = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert cli_process("init", store, "-l", "déjà", env=plain).returncode == 0
    assert check_layout(store, Layout(CLEAN, name="é", version=2)).verdict == "compatible"
    assert "lines; é".encode() in cli_process("dump", store, env=plain).stdout


def test_one_file_of_any_name_is_a_layout(store, tmp_path):
    write_files(tmp_path, {"full.sql.sqlite": gzip.compress(CLEAN.encode())})
    ensure_layout(store, Layout.load(tmp_path / "full.sql.sqlite"))
    assert diff_layout(store, Layout(files=[tmp_path / "full.sql.sqlite"])) == []


def test_a_layout_loads_from_inside_a_zipped_package(store, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("app/statements/a.sql", CLEAN)
        archive.writestr("app/statements/layout.toml", MANIFEST)
    ensure_layout(store, Layout.load(zipfile.Path(tmp_path / "app.zip", "app/statements/")))
    assert query(store, "SELECT name, layout_version FROM _layout_header") == [("é", 2)]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("-- a\n-- é".encode("latin-1"), r"a\.sql:2: not valid UTF-8"),
        (CLEAN[9:30].encode("utf-16-le"), r"a\.sql:1: a NUL character"),
        (gzip.compress(CLEAN.encode())[:30], "not a valid gzip file"),
        (b"SQLite format 3\0...", "layout dump"),
        (b" \n", "no objects"),
        (b"-" * (32 * 2**20 + 1), "limit of 32 MiB"),
        (gzip.compress(b" " * 2**20) * 4096, "limit of 32 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, complaint):
    with pytest.raises(InvalidLayoutError, match=complaint):
        Layout.load(write_files(tmp_path, {"a.sql": content}))


def test_a_path_with_no_statements_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    complaints = {"nowhere": "no such file", "pipe": "not a regular file", "": r"no \*\.sql files"}
    for name, complaint in complaints.items():
        with pytest.raises(InvalidLayoutError, match=complaint):
            Layout.load(tmp_path / name)
