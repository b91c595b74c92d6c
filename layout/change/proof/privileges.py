"""An object that a step makes anew keeps the owner and privileges of the one it replaces."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from layout.change.attempt import Attempt
from layout.change.observer import Observer
from layout.engines.base import Rows
from layout.model.change.progress import Progress
from layout.sql.statement import Statement


class Privileges(Observer):
    def __init__(self, compared: Collection[str]) -> None:
        """What the layout has `compared` is for its statements to say."""
        self._compared = compared
        self._at_risk: list[Any] = []

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self._held: list[Any] = list(attempt.resumed.privileges)

    def foresee(self, statement: Statement) -> None:
        """The record must have them before they can go."""
        self.before(statement)

    def before(self, statement: Statement) -> None:
        self._at_risk = self.attempt.tables.privileges(statement)

    def after(self, statement: Statement, rows: Rows) -> None:
        held, self._at_risk = [*self._held, *self._at_risk], []
        if held:
            self._held = self.attempt.tables.pass_on(statement, held, self._compared)

    def noted(self, progress: Progress) -> Progress:
        return progress._replace(privileges=[*self._held, *self._at_risk])

    def state(self) -> list[Any]:
        return self._held

    def restore(self, state: list[Any]) -> None:
        self._held, self._at_risk = state, []
