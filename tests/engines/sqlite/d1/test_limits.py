"""What is refused beforehand is what the runtime refuses."""

import pytest

from layout import InvalidLayoutError, Layout, ensure_layout
from layout.engines.sqlite.d1 import limits
from tests.support.projects import project


def wide(count):
    return f"CREATE TABLE w ({', '.join(f'c{n}' for n in range(count))})"


def compound(count):
    return f"CREATE VIEW v AS {' UNION '.join(['SELECT 1'] * count)}"


def long(size):
    return "INSERT INTO t VALUES ('{}')".format("é" * ((size - 25) // 2) + "a" * ((size - 25) % 2))


DENIED = {
    "101 columns": wide(101),
    "6 terms": compound(6),
    "100,001 bytes": long(100_001),
    "depth": f"CREATE VIEW v AS SELECT {'+'.join('1' * 101)}",
    "pattern": f"SELECT 'a' LIKE '{'a' * 51}'",
    "savepoint": "SAVEPOINT s",
    "temp": "CREATE TEMP TABLE x (a); DROP TABLE x",
    "name": "CREATE INDEX _CF_i ON t (a)",
    "new name": "ALTER TABLE t RENAME TO _cf_t",
    "fts4": "CREATE VIRTUAL TABLE f USING fts4(a)",
    "tokenizer": "CREATE VIRTUAL TABLE f USING fts5(a, tokenize = mine)",
    "shadow": "CREATE VIRTUAL TABLE f USING fts5(a); DELETE FROM f_data",
    "function": "CREATE TABLE x (a DEFAULT (sqlite_version()))",
    "in a join": "CREATE VIEW v AS SELECT 1 FROM t JOIN t u ON power(t.a, 2); SELECT * FROM v",
    "own function": "CREATE TABLE x (a CHECK (mine(a)))",
    "collation": "CREATE TABLE x (a COLLATE mine)",
    "user_version": "PRAGMA user_version = 3",
    "journal_mode": "PRAGMA journal_mode = WAL",
}
ALLOWED = [
    wide(100),
    compound(5),
    long(100_000),
    f"SELECT 'a' LIKE '{'a' * 50}'",
    "CREATE TABLE power (_cf_a, temp); INSERT INTO power (temp) VALUES ('sqlite_version()')",
    "CREATE INDEX powers ON power (temp)",
    f"INSERT INTO t VALUES {', '.join(['(1)'] * 50)}",
    "CREATE VIRTUAL TABLE r USING rtree(id, a, b)",
    "CREATE TABLE x (a CHECK (octet_length(concat(a, 'b')) < 9))",
]


@pytest.mark.parametrize("sql", DENIED.values(), ids=DENIED)
def test_a_denied_statement_is_refused_with_its_line_and_nothing_is_sent(d1, cli, tmp_path, sql):
    project(tmp_path, f"CREATE TABLE t (a);\nCREATE TABLE u (a);\n{sql};", 1)
    for result in cli("init", d1.url), cli("export", "--format", "durable-object"):
        assert result.exit_code == 2
        assert result.output.startswith("error: statements/app.sql:3: ")
        assert "Cloudflare" in result.output
    assert d1.reads == d1.writes == []
    assert not d1.forward([{"sql": "CREATE TABLE t (a)"}, {"sql": sql}])[1]["success"]


def test_a_version_query_cannot_be_a_pragma(d1):
    with pytest.raises(InvalidLayoutError, match="denies PRAGMA user_version"):
        ensure_layout(d1.url, Layout("CREATE TABLE t (a)", version_query="PRAGMA user_version"))
    assert d1.reads == []


def test_what_is_just_within_the_limits_is_created(d1):
    assert ensure_layout(d1.url, Layout(["CREATE TABLE t (a)", *ALLOWED])).created


def test_the_lists_of_functions_are_the_runtimes(d1):
    def is_refused(name):
        calls = (f'SELECT "{name}"({", ".join("1" * count)})' for count in (1, 2, 0, 3))
        answers = (str(d1.forward([{"sql": call}])[1]["errors"]) for call in calls)
        said = next(answer for answer in answers if "wrong number" not in answer)
        return "not authorized" in said or "no such function" in said

    listed = limits._DENIED_FUNCTIONS | limits._LATER_FUNCTIONS
    assert set(filter(is_refused, listed)) == limits._DENIED_FUNCTIONS


REBUILD = """CREATE TABLE new (id INTEGER PRIMARY KEY, more); INSERT INTO new SELECT id, 2 FROM p;
DROP TABLE p; ALTER TABLE new RENAME TO p"""
SET_ASIDE = """PRAGMA legacy_alter_table = ON;
ALTER TABLE p RENAME TO old; CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1)"""


def family(action, change):
    return Layout(
        f"""CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE c (p REFERENCES p ON DELETE {action}); INSERT INTO c VALUES (1);
        {change}"""
    )


@pytest.mark.parametrize(
    ("action", "change"), [("CASCADE", REBUILD), ("SET NULL", REBUILD), ("NO ACTION", SET_ASIDE)]
)
def test_a_statement_that_foreign_keys_would_change_is_refused_with_its_line(d1, action, change):
    with pytest.raises(InvalidLayoutError, match=r":4: .* foreign keys on"):
        ensure_layout(d1.url, family(action, change))
    assert d1.writes == []


def test_a_parent_with_seed_rows_may_be_rebuilt_if_nothing_cascades(d1):
    assert ensure_layout(d1.url, family("NO ACTION", REBUILD)).created
    assert d1.run("SELECT * FROM p, c") == [(1, 2, 1)]


def test_a_statement_that_fails_with_foreign_keys_on_is_refused_in_sqlites_words(d1):
    sql = "CREATE TABLE p (a); CREATE TABLE c (x REFERENCES p (a));\nINSERT INTO c VALUES (NULL)"
    with pytest.raises(InvalidLayoutError, match=r":2: foreign key mismatch.* foreign keys on"):
        ensure_layout(d1.url, Layout(sql))
    assert d1.writes == []
