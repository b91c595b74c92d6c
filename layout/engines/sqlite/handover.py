"""The connection that open_store hands to the application."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from layout.engines.protocol import Options
from layout.engines.sqlite import diagnosis
from layout.engines.sqlite.driver import Driver
from layout.engines.sqlite.fence import erect_fence
from layout.engines.sqlite.opening import MEMORY, READ_WRITE, connect, path_of
from layout.engines.sqlite.opening import absolute as absolute_path


def file_of(store: str) -> str | None:
    path = path_of(store)
    return None if path == MEMORY else path


@contextmanager
def opening(
    file: str | None, options: Options, keywords: dict[str, Any]
) -> Iterator[sqlite3.Connection]:
    """Connect, and close again unless the block succeeds."""
    # autocommit=False begins a transaction at once, in which the PRAGMAs would be ignored.
    late = {name: keywords.pop(name) for name in keywords.keys() & {"autocommit"}}
    try:
        path = MEMORY if file is None else absolute_path(file)
        connection = connect(path, READ_WRITE, options, **keywords)
        try:
            yield connection
            for name, value in late.items():
                setattr(connection, name, value)
        except BaseException:
            connection.close()
            raise
    except sqlite3.Error as error:
        raise diagnosis.outage(error, file or MEMORY, options.timeout) from error


def configure(
    connection: sqlite3.Connection, options: Options, *, wal: bool, foreign_keys: bool
) -> None:
    db = Driver(connection, options.timeout)
    if wal:
        db.patiently(lambda: db.run("PRAGMA journal_mode = WAL"))
    db.run(f"PRAGMA foreign_keys = {'ON' if foreign_keys else 'OFF'}")
    erect_fence(connection)
