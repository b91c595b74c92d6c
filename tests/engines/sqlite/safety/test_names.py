"""Text stays text, on a terminal."""

import pytest

from layout import Layout, StoreUnavailableError, check_layout, ensure_layout
from tests.support.stores import run_sql, write_files

CONTROLS = "\x1b[2J\x07\x9b\u202e"


def is_inert(text):
    return text.replace("\n", "").isprintable()


def test_a_damaged_schema_s_control_characters_are_escaped(store, cli, tmp_path):
    (tmp_path / "t.sql").write_text("CREATE TABLE t (x)")
    ensure_layout(store, layout := Layout.load(tmp_path / "t.sql"))
    run_sql(store, f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET name = '{CONTROLS}'")
    message = str(check_layout(store, layout))
    assert r"\x1b[2J" in message
    assert is_inert(message)
    for style in "text", "json", "github":
        result = cli("check", store, "-l", "t.sql", "--format", style, color=True)
        assert result.exit_code in (1, 3)
        assert is_inert(result.output)


def test_a_path_s_control_characters_are_escaped(tmp_path):
    with pytest.raises(StoreUnavailableError) as error:
        ensure_layout(tmp_path / CONTROLS / "app.db", Layout("CREATE TABLE t (x)"))
    assert is_inert(str(error.value))


@pytest.mark.parametrize(
    "files",
    [
        {"t.sql": f'CREATE INDEX i ON "{CONTROLS}" (x)'},
        {"t.sql": "CREATE TABLE t (x)", "layout.toml": '"\\u001b[2J" = 1'},
    ],
    ids=["statement", "manifest"],
)
def test_a_layout_s_control_characters_are_escaped(store, cli, tmp_path, files):
    result = cli("check", store, "-l", write_files(tmp_path / "statements", files), color=True)
    assert result.exit_code == 2
    assert is_inert(result.output)
