"""A store from a branch of the project, which has some of what a later version adds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from layout.gate.adoption import statements_of
from layout.model.report import Difference
from layout.source import Layout
from layout.source.steps import find_steps, steps_between
from layout.sql import alter
from layout.sql.statement import Statement
from layout.store import Store

_ADDITIONS = (alter.AddColumn, alter.AddConstraint, alter.AlterColumn, alter.Other)


def later_home(
    drift: Sequence[Difference],
    later: Sequence[int],
    drift_from: Callable[[int], Sequence[Difference]],
) -> tuple[str, int] | None:
    """An extra table or column that one of the later versions has, with the first that has the
    most of them."""
    extras = _extras(drift)
    if not extras:
        return None
    placed = {version: extras - _extras(drift_from(version)) for version in later}
    best = max(placed, key=lambda version: len(placed[version]), default=None)
    return (min(placed[best]), best) if best and placed[best] else None


def _extras(drift: Sequence[Difference]) -> set[str]:
    return {
        each.name if each.column is None else f"{each.name}.{each.column}"
        for each in drift
        if (each.type, each.kind) == ("table", "extra") and (each.column or not each.detail)
    }


def only_add(store: Store, layout: Layout, start: int, end: int) -> bool:
    """Whether the steps between two versions do nothing that a repair would not."""
    steps = steps_between(find_steps(layout.for_engine(store.engine.name)), start, end)
    if steps is None:
        return False
    for step in steps:
        statements = statements_of(store, step)
        if statements is None or not all(map(_only_adds, statements)):
            return False
    return True


def _only_adds(statement: Statement) -> bool:
    if statement.verb == "CREATE":
        return statement.kind != "table" or "SELECT" not in statement.words
    if statement.actions:
        converts = not statement.words.isdisjoint({"TYPE", "CONVERT"})
        return not converts and all(isinstance(each, _ADDITIONS) for each in statement.actions)
    return statement.verb in ("BEGIN", "COMMIT", "SET")
