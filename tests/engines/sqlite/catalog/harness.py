"""Comparing two scripts on real SQLite, by the package and without it."""

import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

from layout import Layout, diff_layout
from layout.engines.sqlite.catalog import inspect
from layout.engines.sqlite.catalog.grammar import Scope
from layout.model.compare import compare


def _cases():
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml")):
        for case in tomllib.loads(file.read_text("utf-8"))["case"]:
            given = case.get("given", "")
            yield case | {"layout": given + case["layout"], "store": given + case["store"]}


CASES = list(_cases())


def built(script):
    connection = sqlite3.connect(":memory:", isolation_level=None)
    try:
        connection.executescript(script)
    except sqlite3.Error:
        connection.close()
        raise
    return closing(connection)


def differences(layout, store, **keys):
    with built(store) as connection:
        return diff_layout(connection, Layout(layout, **keys))


def parsed(script):
    with built(script) as connection:
        objects = inspect.objects_of(connection.execute(inspect.QUERY).fetchall(), {})
    return Scope(objects).parse_among(objects, {item.identity for item in objects})


def full_differences(layout, store, tolerate=()):
    """With every object parsed, and no shortcut taken."""
    return compare(parsed(layout), parsed(store), tolerate)


def outcome(connection, sql):
    """The rows as text, so that 1 is not 1.0, or else the error."""
    try:
        return repr(connection.execute(sql).fetchall())
    except sqlite3.Error as error:
        return f"error: {error}"


def witnessed(script, witness):
    with built(script) as connection:
        return [outcome(connection, sql) for sql in witness.split("; ")]
