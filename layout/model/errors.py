"""The errors that callers catch, and then the package's own kinds of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from layout.model.text import printable

if TYPE_CHECKING:
    from layout.model.report import Report


class LayoutError(Exception):
    """The root of every error. `report` holds the verdict, where there is one."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report
        self.location: str | None = None  # of the statement or the step that is to blame
        self.problem = message  # without the location
        self.label: str | None = None  # of the store, as the message begins with it
        self.unlabelled = message

    @classmethod
    def at(cls, location: str, problem: str) -> Self:
        """The error of one statement or step."""
        error = cls(f"{location}: {problem}")
        error.location, error.problem = location, problem
        return error

    @classmethod
    def about(cls, label: str, unlabelled: str, report: Report | None = None) -> Self:
        """The error of one store."""
        error = cls(f"{label}: {unlabelled}", report)
        error.label, error.unlabelled = label, unlabelled
        return error

    @classmethod
    def of(cls, report: Report) -> Self:
        """The error that says what a report says."""
        return cls.about(printable(report.store), report.unlabelled(), report)

    @classmethod
    def repeating(cls, error: LayoutError, ending: str = "") -> Self:
        """The error that says what another says, of the same store, and then the ending."""
        if error.label is None:
            return cls(f"{error}{ending}")
        return cls.about(error.label, error.unlabelled + ending)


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


class WrongStoreError(InvalidLayoutError):
    """The call is wrong for this one store, so a run over many may go on to the next."""


class NoScratchError(WrongStoreError):
    """The statements must be run to be understood, and there is nowhere to run them."""


class UnplannableError(InvalidLayoutError):
    """The planner cannot make a difference go away. The message says how to go on."""


class LossError(UpgradeError):
    """A step would lose something without consent. It cannot go on, even if it catches this."""


class UnfitRowsError(UpgradeError):
    """Rows do not satisfy what a step has made of a constraint."""


class EscapedStepError(UpgradeError):
    """A step ended the transaction behind the editor's back, and so may have committed."""


class LostCommitError(StoreUnavailableError):
    """Another writer came first, and the work can safely go on from the commit before."""


class StartAgainError(BaseException):
    """The transaction is rolled back, and its work is to start again. No step may catch this."""


class InconclusiveError(UpgradeError):
    """A step cannot be tried out in this scratch area, which says nothing against the step."""


class UnfitStoreError(Exception):
    """The store is refused before its objects are compared. The verbs turn this into a verdict,
    whose `reason` it has."""

    def __init__(self, reason: str, problem: str) -> None:
        super().__init__(problem)
        self.reason = reason


class QueryError(Exception):
    """`version_query` failed. That is the layout's fault, unless the store differs from it."""


def unavailable(label: str, problem: str) -> StoreUnavailableError:
    return StoreUnavailableError.about(printable(label), printable(f"unavailable: {problem}"))
