"""Refusing an upgrade for the rows that it would fail on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from layout.change import scope
from layout.change.rows.demands import Demand
from layout.change.rows.look import Look, of_catalogs
from layout.change.steps.loading import Loaded
from layout.change.upgrade.leg import is_online
from layout.gate.verbs import readable
from layout.model.errors import LayoutError, UpgradeError
from layout.source import Layout
from layout.sql.statement import Statement
from layout.store import Store

_WAY_ON = "Each query finds those rows. Correct them, or have a step do that first."


def statements_of(steps: Sequence[Loaded], rehearsed: Sequence[Statement] = ()) -> list[Statement]:
    """As far as they are known. Only a rehearsal that came to its end knows a Python step's."""
    written = list(takewhile(lambda step: step.is_sql, steps))
    if rehearsed and len(written) < len(steps):
        return list(rehearsed)
    return [statement for step in written for statement in step.statements]


def before_first_commit(db: Store, steps: Sequence[Loaded]) -> int:
    """How many statements can fail and leave nothing behind."""
    undone = 0
    for step in steps:
        if is_online(db, step) or not db.engine.transactional_ddl:
            return undone or sum(map(len, step.groups[:1]))
        if not step.is_sql:
            break
        undone += len(step.statements)
    return undone


def require_fit(
    db: Store, layout: Layout, statements: Sequence[Statement], start: int
) -> list[str]:
    """Of the statements from `start` on. Returns what shows only when they run, in words."""
    look = Look(db, layout)
    look.at_statements(statements, start)
    if look.broken:
        raise UpgradeError(_in_words("the steps would fail on rows of this store", look))
    return look.unproved


def may_break(db: Store, layout: Layout) -> bool:
    """Whether it is worth finding out what a Python step runs."""
    look, demands = Look(db, layout), _of_layout(db, layout)
    look.at(demands)
    return bool(look.broken) or any(not demand.query for demand in demands)


def _of_layout(db: Store, layout: Layout) -> list[Demand]:
    with readable(db):
        sides = scope.between(db, db.inventory(layout).objects, layout, ())
    ddl = db.engine.plan.Ddl(db.session, *sides)
    return list(of_catalogs(ddl))


def explained(db: Store, layout: Layout, steps: Sequence[Loaded]) -> str:
    """After the engine has refused a statement: the rows that may be why. These steps are left."""
    look = Look(db, layout)
    with suppress(LayoutError, db.session.Error):  # never hide the first error
        look.at_statements(statements := statements_of(steps))
        look.after(statements)
        if not look.broken:  # a table may be rebuilt, or changed by a Python step
            look.at(each for each in _of_layout(db, layout) if not each.lacks_value)
    if not look.broken:
        return ""
    return "\n\n" + _in_words("As the store stands, rows break new constraints:", look)


def _in_words(opening: str, look: Look) -> str:
    return "\n\n".join([opening, "\n".join(look.broken), _WAY_ON])
