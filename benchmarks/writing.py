"""Initialising, and write transactions."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import SIZES, Rows, at_most, interleaved
from benchmarks.subjects import subject
from layout import Layout, ensure_layout, open_store, write_transaction
from tests.support.generated import generated_statements
from tests.support.stores import run_sql

TRANSACTIONS = 1000


def initialising(folder: Path) -> Rows:
    def anew(make: Callable[..., object], statements: object) -> None:
        make(store := folder / "initialised.db", statements)
        store.unlink()

    for objects in SIZES:
        sql = generated_statements(objects)
        layout = Layout(sql)
        first, later, bare = interleaved(
            partial(anew, lambda store, sql: ensure_layout(store, Layout(sql)), sql),
            partial(anew, ensure_layout, layout),
            partial(anew, run_sql, f"BEGIN; {sql} COMMIT"),
            least=3,
        )
        yield at_most(f"initialising, {objects} objects / the same DDL", first, bare, 3)
        yield at_most("the same, for a layout's later stores", later, bare, 2.5)


def write_transactions(folder: Path) -> Rows:
    def fenced(connection: sqlite3.Connection) -> None:
        for _ in range(TRANSACTIONS):
            with write_transaction(connection, layout):
                pass

    def bare(connection: sqlite3.Connection) -> None:
        for _ in range(TRANSACTIONS):
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("COMMIT")

    layout = Layout.load(subject(folder, 60)[0])
    for journal in "WAL", "rollback journal":
        with closing(
            open_store(folder / f"{journal}.db", layout, wal=journal == "WAL")
        ) as connection:
            times = interleaved(partial(fenced, connection), partial(bare, connection))
        each = (time / TRANSACTIONS for time in times)
        yield at_most(f"write_transaction, {journal} / BEGIN IMMEDIATE, COMMIT", *each, limit=3)
