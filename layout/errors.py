"""The errors that callers catch."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from layout.report import Report


class LayoutError(Exception):
    """The root of every error. `report` holds the verdict, where there is one."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class InvalidLayoutError(LayoutError):
    """The statements, the manifest or the call is wrong."""


class StoreUnavailableError(LayoutError):
    """No verdict is possible now: the store is locked, unreadable or needs recovery."""


class IncompatibleStoreError(LayoutError):
    """The store is sound, but belongs to another version or another layout."""


class CorruptStoreError(LayoutError):
    """The store is damaged, is not a database, or is not what its header claims."""


class LayoutDriftError(CorruptStoreError):
    """The store claims this version but its objects differ. Its data is intact."""


class UpgradeError(LayoutError):
    """A step failed or refused, or the result did not pass verification."""
