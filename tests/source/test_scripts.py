"""Scripts as applications ship them."""

import io
import os
import sqlite3
import subprocess
from contextlib import closing

import apsw.shell
import pytest

from layout import InvalidLayoutError, Layout, check_layout, diff_layout, ensure_layout
from layout.engines.sqlite.scratch import area
from layout.sql.head import sqlite_head
from tests.servers import find_program
from tests.support.stores import files_in, query, run_sql, write_files

TABLE = "CREATE TABLE t (a);"
RICH = """
CREATE TABLE docs (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT);
CREATE INDEX docs_body ON docs (body);
CREATE VIRTUAL TABLE five USING fts5(body);
CREATE VIRTUAL TABLE four USING fts4(body);
CREATE VIRTUAL TABLE outside USING fts5(body, content='docs', content_rowid='id');
CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1);
CREATE VIEW bodies AS SELECT body FROM docs;
INSERT INTO docs VALUES (7, 'red fox');
INSERT INTO five VALUES ('red fox');
INSERT INTO four VALUES ('red fox');
INSERT INTO boxes VALUES (1, 2, 3);
"""


@pytest.fixture
def sqlite_shell():
    program = find_program("sqlite3", os.get_exec_path(), "the sqlite3 shell")
    return lambda *arguments: subprocess.check_output([program, *arguments], text=True)


@pytest.fixture(params=["", "VACUUM"])
def used_store(request, tmp_path):
    path = tmp_path / "used.db"
    ensure_layout(path, Layout(RICH))
    return run_sql(path, f"ANALYZE; {request.param}")


@pytest.mark.parametrize("command", [".schema", ".dump"])
def test_the_shells_output_is_a_layout(used_store, store, sqlite_shell, command):
    layout = Layout(sqlite_shell(used_store, command))
    assert diff_layout(used_store, layout) == []
    ensure_layout(store, layout)
    assert check_layout(store, Layout(RICH), integrity=True).verdict == "compatible"


def test_a_dumps_rows_and_counters_are_seeds(used_store, store, sqlite_shell):
    ensure_layout(store, Layout(sqlite_shell(used_store, ".dump")))
    for table in "five", "four":
        assert query(store, f"SELECT body FROM {table} WHERE body MATCH 'fox'") == [("red fox",)]
    assert query(store, "SELECT id FROM boxes WHERE x0 < 5") == [(1,)]
    assert query(store, "SELECT * FROM sqlite_sequence") == [("docs", 7)]


def test_other_dumps_are_layouts_too(tmp_path):
    plain = (
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (3); ANALYZE"
    )
    path = run_sql(tmp_path / "plain.db", plain)
    with closing(sqlite3.connect(path)) as connection:
        from_python = list(connection.iterdump())
    shell = apsw.shell.Shell(stdout=(from_apsw := io.StringIO()), args=[str(path)])
    shell.process_command(".dump")
    shell.db.close()
    for dump in from_python, from_apsw.getvalue():
        assert diff_layout(path, Layout(dump)) == []


def test_migrations_fold_into_their_result(store, tmp_path):
    files = {
        "1_start.sql": "BEGIN; CREATE TABLE u (a, gone); INSERT INTO u VALUES (1, 2); COMMIT;",
        "2_more.sql": "ALTER TABLE u ADD b; ALTER TABLE u DROP gone; ALTER TABLE u RENAME TO t;",
        "10_copy.sql": """PRAGMA foreign_keys = OFF; BEGIN TRANSACTION;
            CREATE TEMP TABLE held AS SELECT * FROM t; DROP TABLE t;
            CREATE TABLE t (a, b NOT NULL); INSERT INTO t SELECT a, 5 FROM held; DROP TABLE held;
            END TRANSACTION; VACUUM;""",
    }
    layout = Layout.load(write_files(tmp_path / "migrations", files))
    ensure_layout(store, layout)
    assert query(store, "SELECT * FROM t") == [(1, 5)]
    run_sql(store, "ALTER TABLE t ADD c")
    assert check_layout(store, layout).differences[0].location.endswith("10_copy.sql:3")


def test_stored_pragmas_take_effect(store):
    settings = {
        "user_version": -3,
        "application_id": 16,
        "page_size": 8192,
        "auto_vacuum": 2,
        "encoding": "UTF-16le",
        "journal_mode": "wal",
    }
    script = "".join(f"PRAGMA {name} = {value!r};" for name, value in settings.items())
    ensure_layout(store, Layout(f"BEGIN; {TABLE} {script} PRAGMA cache_size = 1; COMMIT"))
    assert {name: query(store, f"PRAGMA {name}")[0][0] for name in settings} == settings


def test_seed_rows_are_the_same_whatever_foreign_keys_is(tmp_path):
    layout = Layout("""PRAGMA foreign_keys = ON;
        CREATE TABLE child (parent REFERENCES parent ON DELETE CASCADE);
        INSERT INTO child VALUES (1);
        CREATE TABLE parent (id PRIMARY KEY); INSERT INTO parent VALUES (1);
        DROP TABLE parent;
        CREATE TABLE parent (id PRIMARY KEY); INSERT INTO parent VALUES (1);""")
    for setting in 0, 1:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute(f"PRAGMA foreign_keys = {setting}")
            ensure_layout(connection, layout)
            assert connection.execute("SELECT * FROM child").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("CREATE TABEL u (a);", 'a.sql:2: near "TABEL": syntax error'),
        ("CREATE TABLE u (\na,\nb NOT NUL\n);", r"a.sql:2: .*NUL.*\(on line 4\)"),
        ("CREATE INDEX i ON t (b);", "a.sql:2: no such column: b"),
        ("/* a\nb */ CREATE VIEW T AS SELECT 1;", r"a.sql:3: .*already exists.*a.sql:1"),
        ("CREATE TRIGGER g INSERT ON t BEGIN SELECT 1;", "a.sql:2: incomplete input"),
        ("INSERT INTO t VALUES ('open);", "a.sql:2: unrecognized token"),
        ("DROP TABLE t;", "no objects"),
        (".read more.sql", "a.sql:2: .read is a command of the sqlite3 shell"),
        ("CREATE TEMP TABLE u (a);", "a.sql:2: table u is TEMP"),
        ("CREATE VIEW temp.v AS SELECT 1;", "a.sql:2: view v is TEMP"),
        ("CREATE TEMP TRIGGER g INSERT ON t BEGIN SELECT 1; END;", "a.sql:2: trigger g is TEMP"),
        ("ATTACH 'other.db' AS other;", "a.sql:2: ATTACH reaches outside"),
        ("VACUUM main INTO 'other.db';", "a.sql:2: VACUUM INTO reaches outside"),
        ("BEGIN; ROLLBACK;", "a.sql:2: ROLLBACK"),
        ("BEGIN\nCREATE TABLE u (a);", "a.sql:2: a semicolon is missing"),
        ("PRAGMA foreign_keys = ON\nCREATE TABLE u (a);", "a.sql:2: a semicolon is missing"),
        ("PRAGMA page_size = 1000;", "a.sql:2: PRAGMA page_size cannot be"),
        ("PRAGMA writable_schema = ON; DELETE FROM sqlite_master;", "may not be modified"),
        ("SELECT zeroblob(900000000);", "a.sql:2: string or blob too big"),
        ("CREATE TABLE u (a REFERENCES v (a)); INSERT INTO u VALUES (1);", "foreign key of u"),
        (
            "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n;",
            "a.sql:2: .*does it end",
        ),
        ("".join(f"CREATE TABLE t{n} (a);" for n in range(20_000)), "limit of 20,000 objects"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_script_is_named_and_has_no_effect(tmp_path, monkeypatch, script, complaint):
    monkeypatch.chdir(write_files(tmp_path, {"a.sql": f"{TABLE}\n{script}"}))
    monkeypatch.setattr(area, "SECONDS_PER_STATEMENT", 0.5)
    with pytest.raises(InvalidLayoutError, match=complaint):
        ensure_layout("app.db", Layout.load("a.sql"))
    assert list(files_in(tmp_path)) == ["a.sql"]


@pytest.mark.parametrize("kind", ["TABLE", "UNIQUE INDEX", "VIEW", "TRIGGER"])
@pytest.mark.parametrize(
    "name", ["t", "IF NOT EXISTS t", "if not exists t", "main.t", "main . t", "té", "t$1"]
)
@pytest.mark.parametrize("rest", ["(a)", " (a)", " ON u (a)", "\nAS SELECT 1"])
def test_the_quick_reading_of_a_statements_head_agrees_with_the_full_one(kind, name, rest):
    sql = f"CREATE {kind} {name}{rest}"
    assert sqlite_head(sql) == sqlite_head(sql.replace("CREATE", "create"))


def test_a_pragma_cannot_reach_the_process(store):
    ensure_layout(
        store, Layout(f"PRAGMA hard_heap_limit = 1000; EXPLAIN PRAGMA hard_heap_limit = 9; {TABLE}")
    )
    assert query(store, "PRAGMA hard_heap_limit") == [(0,)]
