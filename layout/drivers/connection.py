"""What an engine asks of a driver. An adapter extends the class for its engine's drivers.

How to wait is here too, since it depends on whether the call is awaited.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from layout.drivers.awaiting import Call

T = TypeVar("T")
Row = tuple[Any, ...]
Parameters = Sequence[Any] | Mapping[str, Any]

AWAITED: ContextVar[Call | None] = ContextVar("awaited", default=None)  # set under asyncio


def stop_if_cancelled() -> None:
    """Raise the cancellation that an awaited call has held back, if there is one."""
    if call := AWAITED.get():
        call.check()


def pause(seconds: float) -> None:
    """Sleep. An awaited call leaves its event loop free, and stops here if it was cancelled."""
    if call := AWAITED.get():
        call.pause(seconds)
    else:
        time.sleep(seconds)


class Deadline:
    """When a loop of attempts gives up. Ask after a failure, so that one attempt is always made."""

    __slots__ = ("_end",)

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    @property
    def has_passed(self) -> bool:
        return self.seconds_left <= 0

    def pause(self, seconds: float) -> None:
        """Pause before the next attempt, but not beyond the deadline."""
        pause(min(seconds, max(self.seconds_left, 0)))


class Connection(ABC):
    __slots__ = (
        "commits_later",
        "dbapi",
        "framework",
        "given",
        "is_callers",
        "raw",
        "reconnect",
        "schema_map",
        "was_written",
    )

    engine: ClassVar[str]
    placeholder: ClassVar[str]  # how the driver writes a parameter
    Error: ClassVar[type[Exception]]  # the root of the driver's errors

    def __init__(self, raw: Any) -> None:
        # A tracer may have put a proxy around it, which the driver's C code would reject.
        self.given = raw
        while hasattr(raw, "__wrapped__"):
            raw = raw.__wrapped__
        self.raw = raw  # the driver's own connection
        self.dbapi = raw  # or the DB-API face that SQLAlchemy gives an asynchronous one
        self.framework: Any = None  # the connection of SQLAlchemy's through which it came
        # Whether the application began the open transaction, if its framework can say. The driver
        # may not have begun it yet.
        self.is_callers: bool | None = None
        self.commits_later = False  # whether its framework commits before the call returns
        self.reconnect: Callable[[], Any] | None = None  # has its framework open another like it
        # Where its framework sends the tables of each schema. None stands for the usual one.
        self.schema_map: Mapping[str | None, str | None] | None = None
        self.was_written = False  # by a verb, whose work a framework may have yet to commit

    @property
    def has_listeners(self) -> bool:
        """Whether SQLAlchemy runs statements when it begins, as in its recipe for SQLite. The
        driver is then in a transaction from the first use on, whatever the application asked."""
        return self.framework is not None and bool(self.framework.dispatch.begin)

    def run_listeners(self) -> None:
        """As SQLAlchemy would at the next statement, or did for a transaction that we ended."""
        try:
            if self.framework.in_transaction():
                self.framework.dispatch.begin(self.framework)
            else:
                self.framework.begin()
        except Exception as error:
            raise getattr(error, "orig", error) from None

    @abstractmethod
    def execute(self, sql: str, parameters: Parameters = ()) -> Any:
        """Rows to iterate over, which are tuples whatever factories the connection has."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        """Returns the number of rows changed."""

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return list(self.execute(sql, parameters))

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @property
    @abstractmethod
    def label(self) -> str:
        """Where it leads, without any secret."""

    @abstractmethod
    def plain(self) -> AbstractContextManager[object]:
        """Set aside whatever the owner has made the driver do differently, and restore it."""

    @staticmethod
    @abstractmethod
    def code_of(error: BaseException) -> Any:
        """The engine's own code for an error; None if the complaint is the driver's."""

    @staticmethod
    def hint_of(error: BaseException) -> str | None:
        """What the server advises."""
        return None

    @staticmethod
    def words_of(error: BaseException) -> str:
        return str(error)

    def cancellable(self) -> AbstractContextManager[object]:
        """Around statements that may take long, and may fail. Only here does a cancelled call of
        asyncio's stop, so that nothing which cleans up is ever cut short."""
        return call.cancellable(self.interrupt) if (call := AWAITED.get()) else nullcontext()

    def aside(self, work: Callable[[], T]) -> T:
        """Do what may compute for long where it blocks no event loop."""
        return work()

    def interrupt(self) -> None:  # noqa: B027
        """From another thread, make the running statement fail, if that harms nothing else."""

    def close(self) -> None:
        self.raw.close()
