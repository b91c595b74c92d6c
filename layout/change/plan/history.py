"""Trying the steps from every frozen version, in a time that follows the number of versions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from layout.change.executor import Executor
from layout.change.observers.audit import Audit
from layout.change.observers.tally import Tally
from layout.change.plan import trial
from layout.change.proof import provers
from layout.change.steps.loading import load
from layout.change.upgrade.run import Upgrade
from layout.change.verification import verified
from layout.engines.base import Options
from layout.gate.verbs import readable
from layout.gate.verdicts import as_version, judge, judge_for_upgrade
from layout.model.errors import InconclusiveError, LayoutError, StoreUnavailableError
from layout.source import Layout
from layout.source.steps import StepSource, starts_of, steps_between
from layout.store import Store


class _State(NamedTuple):
    """What later steps could stumble on, although no comparison minds it."""

    objects: Mapping[tuple[str, str], object]
    rows: Mapping[str, Sequence[str]]


class _Passed(NamedTuple):
    """A version from which the steps arrive, and the state in which its stores begin."""

    snapshot: Layout
    state: _State


def failures(
    layout: Layout, frozen: Mapping[int, Layout], steps: Mapping[int, StepSource], options: Options
) -> list[LayoutError]:
    """Why the steps do not take each version to the layout, the oldest first. A store that comes
    to be just like a new one of the next version would go on as that one did, and so stops there.
    The oldest always goes all the way, which shows what one step does to another."""
    starts, found = starts_of(steps), []
    snapshots = [snapshot for version, snapshot in frozen.items() if version in starts]
    later: _Passed | None = None
    for snapshot in reversed(snapshots):
        is_oldest = snapshot is snapshots[0]
        if (
            later
            and not is_oldest
            and (passed := _joining(snapshot, later, layout, steps, options))
        ):
            later = passed
            continue
        with trial.store_of(snapshot, layout, options) as db:
            later = None if is_oldest else _Passed(snapshot, _state(db, snapshot))
            try:
                Upgrade(db, trial.exactly(db, layout), steps).run(judge_for_upgrade(db, layout))
            except InconclusiveError:
                continue  # the rest is tried from the snapshot of that step's own version
            except StoreUnavailableError:
                raise
            except LayoutError as error:
                found.append(error)
                later = None
    return found[::-1]


def _joining(
    snapshot: Layout,
    later: _Passed,
    layout: Layout,
    steps: Mapping[int, StepSource],
    options: Options,
) -> _Passed | None:
    """None unless the steps make its store just like the later version's."""
    goal = as_version(layout, later.snapshot).replace(tolerate=())
    between = steps_between(steps, snapshot.version, goal.version)
    if between is None:
        return None
    # The whole way will show whether a failure matters.
    with suppress(LayoutError), trial.store_of(snapshot, goal, options) as db:
        first = _state(db, snapshot)
        db.exclusively(lambda: _run(db, snapshot, goal, between))
        if _state(db, later.snapshot) == later.state:
            return _Passed(snapshot, first)
    return None


def _run(db: Store, start: Layout, goal: Layout, steps: Sequence[StepSource]) -> None:
    before, audit = judge(db, start), Audit(db, goal.name)
    executor = Executor(db, goal, [*provers(db, goal), audit, Tally(db.label)])
    executor.run([load(step, executor.editor) for step in steps])
    verified(db, goal, audit, before)


def _state(db: Store, layout: Layout) -> _State:
    """A server spells the same objects in the same way, down to the names that it has made up."""
    with readable(db):
        objects = db.inventory(layout).objects
        tables, rows = db.engine.tables.Tables(db.session, layout.version), {}
        for table in (tables.table(item.key) for item in objects if item.type == "table"):
            if table and tables.count(table):
                rows[table.key] = sorted(map(repr, db.session.run(f"SELECT * FROM {table.source}")))
    spelled = {item.identity: item.sql if db.engine.is_server else "" for item in objects}
    return _State(spelled, rows)
