"""For code that writes to a store: a verified connection, and a fenced transaction."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from layout import engines
from layout.engines.base import Options, Setup
from layout.gate.verbs import ensure_layout, read_header
from layout.gate.verdicts import judge
from layout.model.errors import InvalidLayoutError
from layout.model.header import Header
from layout.model.report import Verdict
from layout.source import Layout
from layout.store import checked, connect
from layout.store.errors import diagnosed
from layout.store.fence import Connection, Fence

if TYPE_CHECKING:
    import sqlite3


def open_store(
    path: str | os.PathLike[str],
    layout: Layout,
    *,
    private: bool = False,
    wal: bool = True,
    foreign_keys: bool = True,
    timeout: float = 5.0,
    setup: Setup | None = None,
    **connect_options: Any,
) -> sqlite3.Connection:
    """Pass a SQLite file through the gate, and return a connection to it.

    `private` keeps the store from other users. Other keywords go to `sqlite3.connect`.
    """
    engine = engines.at(os.fspath(path)) if isinstance(path, str | os.PathLike) else None
    if engine is None or "files" not in engine.abilities:
        raise InvalidLayoutError(f"open_store takes the path of a {engines.named().title} file")
    options, files = checked(Options(timeout, setup)), engine.files
    file = files.file_of(address := os.fspath(path))
    if file is not None:
        if private:
            files.require_private(file)
            if files.is_unused(file):
                with connect(address, layout, options) as db:  # a refusal makes no file
                    if (report := judge(db, layout)).verdict is not Verdict.FRESH:
                        report.require_compatible()
                    files.require_encryption_if_keyed(db.session, db.expected.program(layout))
                files.create_private(file)
        ensure_layout(address, layout, timeout=timeout, setup=setup)
    with diagnosed(files.ApplicationSession(address, options, connect_options)) as session:
        connection: sqlite3.Connection = session.connection.given
        # The path was accepted; this is about the very file that the connection has open.
        ensure_layout(connection, layout, timeout=timeout, setup=setup)
        if private and file is not None:
            files.tighten(file)
        session.configure(wal=wal, foreign_keys=foreign_keys)
    return connection


class write_transaction(Fence[Connection]):  # noqa: N801 (used like a function)
    """A write transaction that begins only while the layout still fits the store.

    It commits when the block ends, and rolls back if the block raises. Inside a transaction that
    is plainly the application's, it is a savepoint, and the commit is the application's too. If it
    cannot be told whose an open transaction is, it raises before the block.

    `recheck` is the number of seconds for which this connection's objects need no second look. The
    header and the version marker are checked every time, so an upgrade always stops a stale writer.
    """

    __slots__ = ()

    def _check(self, connection: object) -> Header:
        return read_header(connection, self._layout, scratch=self._scratch, schema=self._schema)
