"""What is meant for a server is never taken for a file's name, and its secrets are never shown."""

import os
from pathlib import Path

import pytest

from layout import InvalidLayoutError, Layout, ensure_layout, open_store

T = "CREATE TABLE t (a INTEGER)"
SECRET = "hunter2"
STRINGS = [
    text.replace("PW", SECRET)
    for text in (
        "mysql-connector://u:PW@h/d",
        '"postgresql://u:PW@h/d"',
        "'mysql://h/d?password=PW'",
        " postgresql://u:PW@h/d",
        "\ufeffmysql://u:PW@h/d",
        "DATABASE_URL=postgres://u:PW@h/d",
        "jdbc:mysql://h/d?password=PW",
        "postgresql:/u:PW@h/d",
        "postgresql//u:PW@h/d",
        "//u:PW@h",
        "u:PW@tcp(h)/d",
        "u:*PW?@unix(/run/s)/d",
        "u://PW@tcp(h)/d",
        "u:PW@/d",
        "u:a/./PW@h:5432/d",
        "u/PW@h:1521/d",
        "h:5432:d:u:PW",
        "Server=h;Pwd=PW",
        "Data Source=app.db;Password=PW",
        "Driver={MySQL};UID=u;PWD=PW",
        "port=5432 sslpassword = PW",
        "mysql:host=h;dbname=d;password=PW",
        '{"host": "h", "password": "PW"}',
        "app.db?_pragma_key=PW",
        "mssql://h;user=u;password=PW",
        "libsql://h?authToken=PW",
    )
]


@pytest.fixture(autouse=True)
def _project(cli):
    Path("t.sql").write_text(T)


def assert_refused(result):
    assert result.exit_code == 2
    assert SECRET not in result.output
    assert os.listdir() == ["t.sql"]


@pytest.mark.parametrize(
    "text", [*STRINGS, f"sqlite:///app.db?key={SECRET}", f"file:app.db?key={SECRET}"]
)
def test_a_connection_string_is_no_store(cli, text):
    for verb in "init", "check", "diff", "adopt", "upgrade":
        assert_refused(cli(verb, text, "-l", "t.sql"))
    for style in "text", "json", "github":
        assert_refused(cli("check", text, "-", "-l", "t.sql", "--format", style, input=text))
    assert_refused(cli("dump", text))
    assert_refused(cli("diff", "app.db", "--against", text))
    for verb in ensure_layout, open_store:
        with pytest.raises(InvalidLayoutError) as failure:
            verb(text, Layout(T))
        assert SECRET not in repr(failure.value)


@pytest.mark.parametrize("text", STRINGS)
def test_a_connection_string_is_no_scratch_server(cli, text):
    for command in ["init", "app.db"], ["show"], ["snapshot"]:
        assert_refused(cli(*command, "-l", "t.sql", "--scratch", text))
        assert_refused(cli(*command, "-l", "t.sql", env={"LAYOUT_SCRATCH": text}))


@pytest.mark.parametrize("text", [f"mysql://u:{SECRET}@h/d", f"password='\\{SECRET}\""])
def test_a_word_that_is_out_of_place_is_not_shown(cli, text):
    assert_refused(cli(text))
    assert_refused(cli("init", "app.db", text))
    assert_refused(cli("check", "app.db", "--timeout", text))
    assert_refused(cli("check", "app.db", "-l", text))


def test_a_url_that_has_been_through_path_is_refused():
    with pytest.raises(InvalidLayoutError, match="connection string"):
        ensure_layout(Path(f"postgresql://u:{SECRET}@h/d").absolute(), Layout(T))


@pytest.mark.parametrize("name", ["Server=h;Pwd=x", "u:x@h", "app.db?key=1"])
def test_a_file_that_exists_or_starts_with_a_dot_is_a_file(cli, name):
    assert cli("init", f"./{name}", "-l", "t.sql").output.startswith(f"./{name}: created")
    assert cli("check", name, "-l", "t.sql").output.startswith(f"{name}: compatible")


@pytest.mark.parametrize(
    "name", ["me@example.org.db", "12:30:00.db", "year=2020.db", "key=1,shard=2.db", "in/host=a.db"]
)
def test_an_odd_name_is_still_a_new_file(name):
    os.mkdir("in")
    assert ensure_layout(name, Layout(T)).store == name
    assert os.path.isfile(name)
