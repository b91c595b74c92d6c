"""Text stays text, in SQL and on a terminal."""

import pytest

from layout import Layout, StoreUnavailableError, check_layout, ensure_layout
from tests.support.stores import query, run_sql, write_files

NAMES = ['a"b', "a'b", "a`b", "a]b", "x; DROP TABLE kept; --", "%s ?1 {0}", "sqlitenotes"]
CONTROLS = "\x1b[2J\x07\x9b\u202e"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def is_inert(text):
    return text.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", NAMES)
def test_names_are_quoted_in_sql(store, name):
    table = quoted(name)
    layout = Layout(
        f"CREATE TABLE kept (id INTEGER PRIMARY KEY); CREATE TABLE {table} (x REFERENCES kept)",
        record_format=name,
        retired={f"{name}.{name}": "Drop it."},
    )
    assert ensure_layout(store, layout).header.record_format == name
    run_sql(store, f"INSERT INTO {table} VALUES (1)")
    assert f"foreign key of {name} refers" in check_layout(store, layout, integrity=True).summary
    run_sql(store, f"ALTER TABLE {table} ADD {table}")
    assert check_layout(store, layout).reason == "retired"
    assert query(store, "SELECT * FROM kept") == []


@pytest.mark.parametrize(
    "change",
    [
        f'CREATE TABLE "{CONTROLS}" (x)',
        f"ALTER TABLE t ADD y DEFAULT '{CONTROLS}'",
        f"UPDATE _layout_header SET name = '{CONTROLS}'",
        f"UPDATE _layout_header SET state = '{CONTROLS}'",
        f"UPDATE _layout_header SET record_format = '{CONTROLS}'",
        f"PRAGMA writable_schema = ON; UPDATE sqlite_master SET name = '{CONTROLS}'",
    ],
    ids=["table", "default", "layout", "state", "record format", "damage"],
)
def test_a_store_s_control_characters_are_escaped(store, cli, tmp_path, change):
    (tmp_path / "t.sql").write_text("CREATE TABLE t (x)")
    ensure_layout(store, layout := Layout.load(tmp_path / "t.sql"))
    run_sql(store, change)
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
