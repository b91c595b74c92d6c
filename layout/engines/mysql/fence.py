"""Write transactions that notice when the store has moved on."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from layout.engines.mysql import failures, headers
from layout.engines.mysql.session import COMMIT, ROLLBACK, driver, in_transaction, label_of
from layout.errors import InvalidLayoutError
from layout.header import TABLE

_UNDOING = "ROLLBACK TO", "RELEASE"


class FencedWriter:
    """An upgrade first writes the header, so a shared lock on it holds upgrades off."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._savepoint = f"_layout_write_{id(self)}"  # a second of one name replaces the first
        self._undo: list[str] = []

    def begin(self) -> bool:
        if not self._connection.open:
            raise InvalidLayoutError("the connection is closed")
        try:
            self._is_nested = in_transaction(self._connection)
            if self._is_nested:
                self._run(f"SAVEPOINT {self._savepoint}")
                self._undo = [f"{verb} SAVEPOINT {self._savepoint}" for verb in _UNDOING]
            else:
                self._undo = [ROLLBACK]
                self._run("START TRANSACTION")
            self._run(f"SELECT 1 FROM {TABLE} {headers.sharing(self._connection.server_version)}")
        except driver().Error as error:
            if failures.is_outage(error):  # the check explains anything else
                raise self._outage(error) from error
        return False  # the server counts no changes to the schema, so only a check can tell

    def remember(self) -> None:
        """There is nothing by which `begin` could recognise the store again."""

    def commit(self) -> None:
        try:
            if not self._is_nested:
                self._run(COMMIT)
            elif in_transaction(self._connection):
                self._run(f"RELEASE SAVEPOINT {self._savepoint}")
        except driver().Error as error:
            if failures.is_outage(error):
                raise self._outage(error) from error
            raise
        self._undo = []

    def rollback(self) -> None:
        undo, self._undo = self._undo, []
        with suppress(driver().Error):
            for sql in undo:
                self._run(sql)

    def _run(self, sql: str) -> None:
        self._connection.query(sql)

    def _outage(self, error: Exception) -> Exception:
        return failures.outage(error, label_of(self._connection, ""))
