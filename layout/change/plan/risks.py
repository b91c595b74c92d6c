"""What steps could lose, as far as running them on a store without rows shows."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType

from layout.change.attempt import Attempt
from layout.change.consent import Consent
from layout.change.editor import Editor
from layout.change.observer import Observer
from layout.change.proof.safeguards import Safeguards
from layout.engines.ddl import Ddl, Hazard, Risk
from layout.engines.steps.tables import Harm
from layout.model.errors import LayoutError
from layout.sql.statement import Statement
from layout.store import Store

_WRITES = ("UPDATE", "DELETE", "REPLACE", "INSERT", "MERGE", "TRUNCATE")
# The two versions' catalogs show what is dropped or converted, and whether it has moved.
_UNSEEN = (Harm.UPDATE, Harm.DELETE, Harm.REMOVE)


class Risks(Observer):
    def __init__(self, db: Store) -> None:
        self._editor = Editor(db.session)
        self.safeguards = Safeguards(only_notes=True)
        self.statements: list[Statement] = []  # of a Python step, each with the line that ran it
        self.hazards: list[Hazard] = []
        self._placed: dict[str, Statement] = {}
        self._consents: dict[str, Consent] = {}

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt, self._consents[attempt.step.name] = attempt, attempt.consent
        self._placed = {}
        self._read: set[str | None] = set()  # the origins of tables that may have been copied
        self.statements += attempt.step.statements

    def before(self, statement: Statement) -> None:
        step = self.attempt.step
        if step.is_sql:
            placed = statement
        else:
            lines = [
                each.lineno for each in traceback.extract_stack() if each.filename == step.name
            ]
            placed = Statement(statement.sql, statement.dialect, step.name, (lines or [1])[-1] or 1)
            self.statements.append(placed)
        self._placed[statement.sql] = placed
        self._note(statement, placed)

    def _note(self, statement: Statement, placed: Statement) -> None:
        origins = self.attempt.origins
        if not statement.words.isdisjoint({"SELECT", "AS"}):
            self._read.update(origins.of_table(token.key) for token in statement.tokens)
        for harm, table, columns, *_ in self.attempt.impact(statement).threats:
            origin = origins.of_table(table.key)
            is_uncopied = harm is Harm.DROP and origin not in self._read
            if origin is None or not (harm in _UNSEEN or is_uncopied):
                continue
            if harm is Harm.UPDATE:
                names = [f"{origin}.{c}" for c in self.attempt.owed(table, columns).values()]
            else:
                names = [] if self.attempt.is_declared(table) else [table.keeper or origin]
            self.hazards += (Hazard(Risk.LOSES_DATA, name, harm.value, placed) for name in names)

    def close(self) -> None:
        """However the step has ended. What it has not come to counts by its words: a loop over no
        rows runs none of its writes, and a failure leaves the rest of a script."""
        for statement in self._not_run():
            with suppress(LayoutError):
                self._note(statement, statement)
            self.attempt.leave()
        for loss, cause in self.safeguards.noted_losses.items():
            if cause and (placed := self._placed.get(cause.sql)):
                self.hazards.append(Hazard(Risk.LOSES_DATA, loss.name, loss.text, placed))
        self.safeguards.noted_losses = {}

    def _not_run(self) -> Iterator[Statement]:
        step = self.attempt.step
        yield from (each for each in step.statements if each.sql not in self._placed)
        for text, line in _texts(step.function):
            if text.lstrip()[:8].upper().startswith(_WRITES) and text.strip() not in self._placed:
                with suppress(LayoutError):
                    found = self._editor.statement(text)
                    self.statements.append(Statement(found.sql, found.dialect, step.name, line))
                    yield self.statements[-1]

    def placed(self, hazard: Hazard) -> Hazard:
        """One of this step's, with the line that ran its statement."""
        return hazard._replace(statement=self._placed.get(hazard.statement.sql, hazard.statement))

    def is_declared(self, hazard: Hazard, ddl: Ddl) -> bool:
        consent = self._consents[hazard.statement.source]
        return consent.covers(*ddl.parts_of(hazard.name))


def _texts(function: object) -> Iterator[tuple[str, int]]:
    """The strings in a function, in those that it names, and in its module's constants."""
    known, seen = getattr(function, "__globals__", {}), set()
    waiting = [getattr(function, "__code__", None)]
    while waiting:
        if not isinstance(code := waiting.pop(), CodeType) or code in seen:
            continue
        seen.add(code)
        for value in (*code.co_consts, *(known.get(name) for name in code.co_names)):
            if isinstance(value, str):
                yield value, code.co_firstlineno
            elif isinstance(value, CodeType) or getattr(value, "__globals__", None) is known:
                waiting.append(getattr(value, "__code__", value))
