"""What a server's engine asks of a driver, beyond `Connection`, and what those drivers share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from layout.drivers.connection import Connection, Parameters, Row
from layout.model.errors import unavailable

_memories: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
_WHOSE = (
    "the connection has a transaction open, and the server cannot say whether you mean to commit "
    "it yourself. Nothing was written. Commit or roll back first, or run those statements inside "
    "write_transaction, or turn autocommit on and begin your own transactions with BEGIN."
)


class Result(NamedTuple):
    rows: list[Row]
    rowcount: int
    status: str = ""  # what PostgreSQL says that it did, such as UPDATE 3


class ServerConnection(Connection):
    __slots__ = ()

    placeholder = "%s"

    @abstractmethod
    def execute(self, sql: str, parameters: Parameters = ()) -> Result: ...

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self.execute(sql, parameters).rows

    @property
    @abstractmethod
    def autocommit(self) -> bool: ...

    @property
    def is_in_block(self) -> bool:
        """Whether this is inside a write transaction, or a transaction block of the driver's."""
        return "in_block" in self.memory

    def leaves_commit(self, ask_server: Callable[[], bool | None] = lambda: None) -> bool:
        """Whether the open transaction is someone else's to commit. A driver begins one for a mere
        SELECT, and nobody would commit that. Raises if not even the server can tell which it is."""
        if self.is_in_block:
            return True
        if self.is_callers is not None:
            return self.is_callers
        if self.autocommit and not self.has_listeners:
            return True
        if (answer := ask_server()) is None and not self.commits_later:
            raise unavailable(self.label, _WHOSE)
        return answer is not False

    @property
    def memory(self) -> dict[str, Any]:
        """For the engine. It lives as long as the driver's connection, and must not refer to it."""
        return _memories.setdefault(self.raw, {})
