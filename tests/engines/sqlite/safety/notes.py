"""The layout that these tests guard, and the states that they put its stores in."""

import os
import sqlite3
from contextlib import closing

from layout import Layout, ensure_layout
from tests.engines.sqlite.safety.processes import in_child

SQL = """
CREATE TABLE folders (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE notes (id INTEGER PRIMARY KEY, folder REFERENCES folders, body TEXT);
CREATE INDEX notes_folder ON notes (folder);
CREATE VIEW bodies AS SELECT body FROM notes;
CREATE TRIGGER tidy AFTER DELETE ON folders BEGIN DELETE FROM notes WHERE folder = old.id; END;
INSERT INTO folders VALUES (1, 'inbox');
"""
WAL = "PRAGMA journal_mode = WAL;"
STORAGE = "PRAGMA page_size = 8192; PRAGMA encoding = 'UTF-16le'; PRAGMA auto_vacuum = FULL;"
ADD_NOTE = "INSERT INTO notes (body) VALUES ('kept')"
MANY_NOTES = """
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100)
INSERT INTO notes (folder, body) SELECT 1, hex(zeroblob(500)) FROM n
"""


def notes(pragmas="", **manifest):
    return Layout(pragmas + SQL, **{"name": "notes", **manifest})


NOTES = notes()
NEXT = notes(version=2)


def made(path, *statements, pragmas=""):
    """An initialised store, cleanly closed after `statements`."""
    ensure_layout(path, notes(pragmas))
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for sql in statements:
            connection.execute(sql)
    return path


def abandon(path, *statements):
    """Run statements in a process that ends without closing the store."""

    def work():
        connection = sqlite3.connect(path, isolation_level=None)
        for sql in statements:
            connection.execute(sql)
        os._exit(0)

    assert in_child(work) == 0
    return path


def with_commits_in_wal(path):
    return abandon(made(path, pragmas=WAL), ADD_NOTE)


def with_hot_journal(path):
    spill = "PRAGMA cache_size = 1", "BEGIN", "UPDATE notes SET body = hex(randomblob(500))"
    return abandon(made(path, MANY_NOTES), *spill)
