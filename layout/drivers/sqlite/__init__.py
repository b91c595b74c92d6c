"""The adapters for SQLite's drivers, and for D1's API."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from layout.drivers.connection import Connection


class SqliteConnection(Connection):
    __slots__ = ()

    engine = "sqlite"
    placeholder = "?"
    version: ClassVar[str]  # of the copy of SQLite that the driver has
    opens_scratch: ClassVar[str] = "sqlite3"  # the library whose SQLite is most like this one's
    can_encrypt: ClassVar[bool] = False

    @abstractmethod
    def cursor(self) -> Any: ...

    @property
    @abstractmethod
    def file(self) -> str:
        """The main database's path; empty if it is in memory."""

    @property
    def label(self) -> str:
        return self.file or ":memory:"

    @property
    @abstractmethod
    def total_changes(self) -> int: ...

    @property
    def is_idle(self) -> bool:
        """Whether a bare BEGIN is all that a transaction takes."""
        return self.framework is None and not self.is_callers and not self.raw.in_transaction

    @property
    def autocommit(self) -> object:
        """The attribute of sqlite3's, which Python 3.12 added."""
        return getattr(self.raw, "autocommit", None)

    @property
    def begins_unasked(self) -> bool:
        """Whether an open transaction may be none of the application's doing."""
        if self.is_callers is not None:
            return not self.is_callers
        return self.has_listeners or self.autocommit is False

    @property
    def awaits_begin(self) -> bool:
        """Whether the framework has begun a transaction, and the driver has yet to."""
        return bool(self.is_callers) and self.autocommit is not True and not self.in_transaction

    @abstractmethod
    def hold_commits(self, is_nested: bool) -> Callable[[], object] | None:
        """As far as the driver allows, keep a write from committing by itself once SQLite has
        rolled the open transaction back. Returns the function that ends this, if any is needed."""

    @classmethod
    @abstractmethod
    def open_files(cls) -> Iterable[str]:
        """Files that this driver's connections in this process can be shown to have open."""

    @classmethod
    @abstractmethod
    def is_misuse(cls, error: BaseException) -> bool:
        """Whether the connection is closed, or is another thread's."""

    def keep(self, value: Callable[..., Any]) -> None:
        """Keep it alive as long as the connection, which may take no weak reference."""
        self.define_function("_layout_fence", value)

    @abstractmethod
    def define_function(self, name: str, function: Callable[..., Any]) -> None:
        """A deterministic one, of any number of arguments."""

    @abstractmethod
    def define_collation(self, name: str, compare: Callable[[str, str], int]) -> None: ...

    @abstractmethod
    def copy(self, source: str, target: str, timeout: float) -> None:
        """Copy a file through this driver: another copy of SQLite would drop this one's locks."""
