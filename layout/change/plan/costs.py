"""What the statements of a step would cost on tables with rows, as the engine's meter shows."""

from __future__ import annotations

from layout.change.attempt import Attempt
from layout.change.observer import Observer
from layout.engines.base import Rows
from layout.engines.ddl import Hazard
from layout.model.change.origins import Origins
from layout.sql.statement import Statement
from layout.store import Store


class Costs(Observer):
    def __init__(self, db: Store) -> None:
        self._ddl = db.engine.plan.Ddl(db.session, (), ())
        self._group: object = None
        self._origins: Origins | None = None  # before the statement that is running
        self.hazards: list[Hazard] = []

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt, self._meter = attempt, self._ddl.meter()

    def before(self, statement: Statement) -> None:
        attempt = self.attempt
        is_alone = attempt.group is None or attempt.group is not self._group
        if attempt.step.directives.is_online and is_alone:
            self._meter.begin()
        self._group, self._origins = attempt.group, attempt.origins
        self._meter.before(statement)

    def after(self, statement: Statement, rows: Rows) -> None:
        origins, self._origins = self._origins, None
        if origins is None:  # it ran outside any transaction, so as to hold nobody up
            return
        self.attempt.tables.flush()  # what it has put off is its cost too
        for kind, table, why in self._meter.after(statement):
            if origin := origins.of_table(table):
                self.hazards.append(Hazard(kind, origin, why, statement))
