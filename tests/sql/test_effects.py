import logging

import pytest

from layout.source.files import Script
from layout.sql.dialects import MYSQL, POSTGRES, SQLITE
from layout.sql.effects import by_parser, by_tokens
from layout.sql.outline import outlined
from layout.sql.reader import read

ALL = SQLITE, POSTGRES, MYSQL


def statement(sql, dialect):
    (found,) = read(Script("x.sql", sql), dialect)
    return found


def said(effects):
    return "; ".join(" ".join(filter(None, effect)) for effect in effects)


@pytest.mark.parametrize(
    ("dialects", "sql", "effects"),
    [
        (ALL, "CREATE TABLE IF NOT EXISTS s.t (a INT REFERENCES p (a))", "CREATE table s t"),
        (ALL, "CREATE UNIQUE INDEX i ON t (a)", "CREATE index i t"),
        (ALL, "CREATE VIEW v AS SELECT a FROM t", "CREATE view v"),
        ([POSTGRES, MYSQL], "ALTER TABLE t RENAME TO u", "ALTER table t; RENAME table t u"),
        (ALL, "ALTER TABLE t RENAME COLUMN a TO b", "ALTER table t"),
        (ALL, "INSERT INTO t (a) VALUES (1), (2)", "WRITE table t"),
        (ALL, "WITH n AS (SELECT 1) INSERT INTO t SELECT * FROM n", "WRITE table t"),
        ([POSTGRES], 'CREATE TABLE "A"."b c" (a int)', "CREATE table A b c"),
        ([POSTGRES, SQLITE], "DROP TABLE Things", "DROP table things"),
        ([MYSQL], "DROP TABLE Things", "DROP table Things"),
    ],
)
def test_the_parser_and_the_tokens_say_the_same(dialects, sql, effects):
    for each in (statement(sql, dialect) for dialect in dialects):
        assert said(by_parser(sql, each.tokens, each.head, each.dialect)) == effects
        assert said(by_tokens(each.tokens, each.head, each.dialect)) == effects
        assert said(each.quick_effects) == effects


@pytest.mark.parametrize(
    ("dialect", "sql", "effects"),
    [
        (SQLITE, "CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1; END", "CREATE trigger g t"),
        (SQLITE, "WITH n AS (SELECT 1) SELECT replace(a, b, c) FROM n", ""),
        (POSTGRES, "CREATE POLICY p ON s.t USING (true)", "CREATE policy p t"),
        (POSTGRES, "ALTER TYPE e RENAME TO f", "ALTER type e; RENAME type e f"),
        (POSTGRES, "DROP TABLE a, s.b CASCADE", "DROP table a; DROP table s b"),
        (POSTGRES, "WITH d AS (DELETE FROM t RETURNING a) SELECT a FROM d", "WRITE table t"),
        (MYSQL, "RENAME TABLE a TO b, c TO a", "RENAME table a b; RENAME table c a"),
        (MYSQL, "CREATE DEFINER=`u`@`h` PROCEDURE r() DO 1", "CREATE procedure r"),
        (MYSQL, "UPDATE t JOIN u ON 1 SET a = (SELECT 1 FROM v)", "WRITE table t; WRITE table u"),
    ],
)
def test_a_statement_names_what_it_acts_on_and_nothing_is_logged(caplog, dialect, sql, effects):
    assert said(statement(sql, dialect).effects) == effects
    logging.getLogger("sqlglot").warning("the application's own")
    assert caplog.messages == ["the application's own"]


def test_an_outline_follows_a_folder_of_migrations():
    script = """
        CREATE TABLE p (id INT PRIMARY KEY, gone INT);
        CREATE TABLE old (a INT); CREATE INDEX i ON old (a); DROP TABLE old;
        CREATE TABLE c (p_id INT, odd NO SUCH TYPE HERE, CONSTRAINT k UNIQUE (p_id));
        ALTER TABLE c ADD CONSTRAINT f FOREIGN KEY (p_id) REFERENCES p (id), DROP CONSTRAINT k;
        ALTER TABLE p DROP COLUMN gone, ADD COLUMN note VARCHAR(9) NOT NULL;
        ALTER TABLE c RENAME COLUMN p_id TO parent_id;
        ALTER TABLE p RENAME TO parent;
    """
    for dialect in POSTGRES, MYSQL:
        child, parent = outlined(read(Script("x.sql", script), dialect))
        assert [(c.name, c.type) for c in parent.columns] == [("id", "int"), ("note", "varchar(9)")]
        assert [column.name for column in child.columns] == ["parent_id", "odd"]
        assert [(c.columns, c.target) for c in child.clauses] == [(("parent_id",), "parent")]
        assert (parent.name, parent.location) == ("parent", "x.sql:2")
