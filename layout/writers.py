"""For code that writes to a store: a verified connection, and a fenced transaction."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from layout import engines
from layout.engines.protocol import Options, Setup
from layout.errors import InvalidLayoutError
from layout.gate import check_layout, ensure_layout
from layout.report import Verdict
from layout.source import Layout

if TYPE_CHECKING:
    import sqlite3

Connection = TypeVar("Connection")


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
    from layout.engines.sqlite import handover, privacy

    if not isinstance(path, str | os.PathLike) or engines.name_of(os.fspath(path)) != "sqlite":
        raise InvalidLayoutError("open_store takes the path of a SQLite file")
    options = engines.checked(Options(timeout, setup))
    file = handover.file_of(os.fspath(path))
    if file is not None:
        if private:
            privacy.inspect(file)
            if privacy.is_unused(file):
                report = check_layout(file, layout, timeout=timeout, setup=setup)
                if report.verdict is not Verdict.FRESH:  # a refusal makes no file
                    report.require_compatible()
                privacy.create(file)
        ensure_layout(file, layout, timeout=timeout, setup=setup)
    with handover.opening(file, options, connect_options) as connection:
        # The path was accepted; this is about the very file that the connection has open.
        ensure_layout(connection, layout, timeout=timeout, setup=setup)
        if private and file is not None:
            privacy.tighten(file)
        handover.configure(connection, options, wal=wal, foreign_keys=foreign_keys)
    return connection


class write_transaction(Generic[Connection]):  # noqa: N801 (used like a function)
    """A write transaction that begins only while the layout still fits the store.

    It commits when the block ends, and rolls back if the block raises. Inside a transaction that
    is already open it is a savepoint, and the commit is left to that transaction's owner. The
    one that sqlite3's autocommit=False keeps open counts only once it has written something.
    """

    __slots__ = ("_connection", "_layout", "_scratch", "_writer")

    def __init__(
        self, connection: Connection, layout: Layout, *, scratch: str | None = None
    ) -> None:
        self._connection = connection
        self._layout = layout
        self._scratch = scratch
        self._writer = engines.writer(connection, layout)

    def __enter__(self) -> Connection:
        try:
            if not self._writer.begin():
                report = check_layout(self._connection, self._layout, scratch=self._scratch)
                report.require_compatible()
                self._writer.remember()
        except BaseException:
            self._writer.rollback()
            raise
        return self._connection

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._writer.rollback()
            return
        try:
            self._writer.commit()
        except BaseException:
            self._writer.rollback()
            raise
