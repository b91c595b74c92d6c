"""A repair's plan as a step, which the executor runs like any other."""

from __future__ import annotations

from collections.abc import Sequence

from layout.change.plan.planner import Plan
from layout.change.steps.directives import Directives
from layout.change.steps.loading import Loaded
from layout.change.steps.step import Step
from layout.sql.statement import Statement

NAME = "repair"


def as_step(plan: Plan, version: int, losses: Sequence[str]) -> Loaded:
    def function(step: Step) -> None:
        for change in plan.changes:
            (step.rebuild if change.rebuilds else step.execute)(change.sql)

    step = Loaded(version, NAME, Directives(losses), is_repair=True)
    if any(change.rebuilds for change in plan.changes):
        return step._replace(function=function)
    return step._replace(
        groups=[[_Planned(c.sql, plan.ddl.dialect, NAME, 0)] for c in plan.changes]
    )


class _Planned(Statement):
    @property
    def location(self) -> str:
        return " ".join(self.sql.split())[:160]
