"""Noting the statements of a dry run, and seeing that its rollback undoes them all."""

from __future__ import annotations

from layout.change.observer import Observer
from layout.engines.base import Rows
from layout.sql.statement import Statement

_LONGEST_LOOP = 8  # statements


class Transcript(Observer):
    """A statement that a Python step runs again and again stands once."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []

    def before(self, statement: Statement) -> None:
        self.attempt.tables.leave_no_trace(statement)

    def after(self, statement: Statement, rows: Rows) -> None:
        is_repeated = not self.attempt.step.is_sql and statement in self.statements[-_LONGEST_LOOP:]
        if not is_repeated:
            self.statements.append(statement)
