"""What is told of each statement that the executor runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from layout.change.attempt import Attempt
from layout.engines.base import Rows
from layout.model.change.progress import Progress
from layout.sql.statement import Statement


class Observer:
    """It may refuse by raising, at any point before a commit."""

    attempt: Attempt

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt

    def begin(self) -> None:
        """A transaction has begun, or a step in one that is open."""

    def foresee(self, statement: Statement) -> None:
        """A final statement is next, and what was written before it can still be rolled back."""

    def before(self, statement: Statement) -> None:
        pass

    def after(self, statement: Statement, rows: Rows) -> None:
        pass

    def excuses(self, statement: Statement, error: BaseException) -> bool:
        """Whether the step may go on as if the statement had not failed."""
        return False

    @property
    def can_commit(self) -> bool:
        """Whether a commit now would cost the step nothing. Some cannot be put off."""
        return True

    def before_commit(self) -> None:
        pass

    def end_step(self) -> None:
        """After the last `before_commit`, in the same transaction."""

    def noted(self, progress: Progress) -> Progress:
        """With what this observer will need if the step resumes."""
        return progress

    def state(self) -> Any:
        """What `restore` is given, after a rollback to this point."""
        return None

    def restore(self, state: Any) -> None:
        pass


class Observers(Observer):
    """Several, which are told in their order. Of a write in a loop, they hear only the first."""

    def __init__(self, members: Sequence[Observer]) -> None:
        self._members = members

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt
        for member in self._members:
            member.begin_step(attempt)

    def begin(self) -> None:
        self.attempt.begin()
        for member in self._members:
            member.begin()

    def foresee(self, statement: Statement) -> None:
        for member in self._members:
            member.foresee(statement)

    def before(self, statement: Statement) -> None:
        if self.attempt.is_repeat(statement):
            return
        self.attempt.impact(statement)
        for member in self._members:
            member.before(statement)

    def after(self, statement: Statement, rows: Rows) -> None:
        is_repeat = self.attempt.is_repeat(statement)
        self.attempt.ran(statement, rows.changed)
        for member in () if is_repeat else self._members:
            member.after(statement, rows)

    def excuses(self, statement: Statement, error: BaseException) -> bool:
        return any(member.excuses(statement, error) for member in self._members)

    @property
    def can_commit(self) -> bool:
        return all(member.can_commit for member in self._members)

    def before_commit(self) -> None:
        self.attempt.end_loop()
        self.attempt.tables.flush()
        for member in self._members:
            member.before_commit()

    def end_step(self) -> None:
        for member in self._members:
            member.end_step()

    def noted(self, progress: Progress) -> Progress:
        for member in self._members:
            progress = member.noted(progress)
        return progress

    def state(self) -> Any:
        attempt = self.attempt
        return attempt.origins, attempt.tables.state(), [each.state() for each in self._members]

    def restore(self, state: Any) -> None:
        self.attempt.origins, tables, others = state
        self.attempt.tables.restore(tables)
        self.attempt.end_loop()
        for member, each in zip(self._members, others, strict=True):
            member.restore(each)
