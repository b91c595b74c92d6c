"""What a server's engine asks of a driver, beyond `Connection`, and what those drivers share."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from layout.drivers.connection import Connection, Parameters, Row

_memories: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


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
    def memory(self) -> dict[str, Any]:
        """For the engine. It lives as long as the driver's connection, and must not refer to it."""
        return _memories.setdefault(self.raw, {})
