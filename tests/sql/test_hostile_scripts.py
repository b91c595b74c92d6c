"""Any text is read, or refused with its place. Set LAYOUT_EXAMPLES to try more."""

import os
import random
import re

import pytest

from layout import InvalidLayoutError, Layout
from layout.commands import pictures
from layout.engines.mysql.scratch import script as mysql
from layout.engines.postgres.scratch import script as postgres
from layout.engines.postgres.scratch.qualifiers import column_qualifiers
from layout.engines.sqlite.scratch import script as sqlite
from layout.source import forward
from layout.source.files import Script
from layout.sql import reader

EXAMPLES = int(os.environ.get("LAYOUT_EXAMPLES", "300"))
STATEMENTS = r"""CREATE TABLE IF NOT EXISTS s.t (a INT PRIMARY KEY, b TEXT NOT NULL, UNIQUE (a, b))
CREATE TABLE u (a INT REFERENCES t (a), CONSTRAINT k FOREIGN KEY (a) REFERENCES t (a), KEY i (a))
CREATE UNIQUE INDEX CONCURRENTLY i ON ONLY t (a) WHERE a > 1.5e3
CREATE OR REPLACE VIEW v AS WITH n AS (SELECT 1) SELECT * FROM n
CREATE DEFINER = `u`@`h` TRIGGER g AFTER INSERT ON t BEGIN IF a THEN SELECT 1; END IF; END
CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN $a$ x $a$ END; END
CREATE VIRTUAL TABLE f USING fts5(a, content = t); CREATE TABLE 'f_data' (a)
CREATE DATABASE d DEFAULT CHARACTER SET = utf8 COLLATE c; USE d; DROP SCHEMA d CASCADE
ALTER TABLE t ADD COLUMN c INT, DROP CONSTRAINT IF EXISTS k, RENAME COLUMN a TO z, ADD (d INT)
ALTER TABLE u CHANGE a b INT, MODIFY b TEXT, ALTER b SET DEFAULT 1, DROP PRIMARY KEY
ALTER TABLE t RENAME TO w; RENAME TABLE a TO b, c TO d; DROP TABLE a, s.b; TRUNCATE a, b
INSERT INTO sqlite_schema VALUES ('table', 'f', 'f', 0, 'CREATE VIRTUAL TABLE f USING x(a)')
WITH d AS (DELETE FROM t RETURNING a) INSERT OR REPLACE INTO t VALUES (E'\'', x'00')
UPDATE t JOIN u SET a = 1; DELETE t FROM t, u; MERGE INTO t USING u ON a WHEN MATCHED THEN DELETE
SET SESSION search_path TO a, b; SELECT pg_catalog.set_config('search_path', '', false)
SET @@sql_mode = 'NO_BACKSLASH_ESCAPES', @a := 1; /*!50001 SET NAMES utf8 */; LOCK TABLES t WRITE
PRAGMA main.user_version = 0x1; BEGIN; ROLLBACK TO s; VACUUM; GRANT ALL ON TABLE t TO r
COPY t (a) FROM STDIN""".split("\n")
ODD = [
    *"'\"`[]();,.$\\#@=*/-\n\r\t\f\v\0\x1c\x85\xa0\ufeff\ud800İ²",
    *"-- /* */ /*! /*T![ $$ $1 E' U& {# {{ 0x 1e 1_ @@ \\. \\echo".split(),
    *("\nDELIMITER ", "\nDELIMITER $$\n", "\n-- Down\n", "\n-- !Ups\n", "\n\\.\n", "9" * 5000),
]
PIECES = [re.findall(r"\w+|\S", statement) for statement in STATEMENTS]


def damaged(chance):
    """A few statements, in which some pieces are dropped, added or replaced."""
    texts = [STATEMENTS[0].replace("s.t", "t")] * chance.randrange(2)
    for statement in chance.choices(STATEMENTS, k=chance.randint(1, 3)):
        pieces = re.findall(r"\w+ ?|.", statement)
        for _ in range(chance.randrange(4)):
            at, span = chance.randrange(len(pieces) + 1), chance.choice([0, 1, 1, 2, 5, 99])
            new = [[], [], [chance.choice(ODD)], [f" {chance.choice(chance.choice(PIECES))} "]]
            pieces[at : at + span] = chance.choice(new)
        texts.append("".join(pieces))
    return ";\n".join(texts)


def read_in_every_way(engine, text):
    script = forward(Script("<statements>", text), None)
    for line in reader.comment_lines(script, engine.DIALECT):
        assert line in script.text
    for statement in reader.read(script, engine.DIALECT):
        assert statement.sql.split("\n")[0][:1] in script.text.split("\n")[statement.line - 1]
        assert all(token.text for token in statement.tokens)
        assert all(effect.action for effect in statement.effects)
    if engine is postgres:
        assert all(0 <= start < len(text) for start in column_qualifiers(text))
    program = engine.program(Layout(script.text), "d")
    catalog = program.outline()
    assert pictures.as_diagram(catalog, "").startswith("erDiagram")
    assert pictures.as_text(Layout(script.text), catalog, "").count("\n\n") == len(catalog)
    assert all(isinstance(each, str) for each in (program.text(), program.digest))
    assert all(item.location for item in program.names or ())


@pytest.mark.parametrize("engine", [sqlite, postgres, mysql], ids=lambda e: e.DIALECT.name)
def test_damaged_scripts_are_read_or_refused_with_their_place(engine):
    chance, refusals = random.Random(0), []
    for _ in range(EXAMPLES):
        try:
            read_in_every_way(engine, damaged(chance))
        except InvalidLayoutError as error:
            refusals.append(str(error))
    assert len(refusals) < EXAMPLES * 0.8
    assert all(refusal.startswith(("<statements>:", "Layout():")) for refusal in refusals)


@pytest.mark.parametrize("engine", [postgres, mysql], ids=lambda e: e.DIALECT.name)
@pytest.mark.parametrize(
    "sql",
    [
        "CREATE VIEW t AS SELECT 1 FROM a" + " JOIN b" * 60,
        "CREATE TABLE t (a DATE DEFAULT " + "date(" * 30 + "1" + ")" * 31,
        "CREATE TABLE t (a INT DEFAULT " + "ARRAY[" * 30 + "1" + "]" * 30 + ")",
        "CREATE TABLE t (a INT DEFAULT " + "(" * 5000 + "1" + ")" * 5001,
    ],
    ids=["joins", "calls", "arrays", "parentheses"],
)
def test_what_the_parser_would_never_finish_is_named_by_its_tokens(engine, sql):
    assert [item.name for item in engine.program(Layout(sql), "d").outline()] == ["t"]
