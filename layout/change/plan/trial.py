"""Running a step on an empty store of the version before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from layout.change import scope
from layout.change.editor import Editor
from layout.change.executor import Executor
from layout.change.observers.audit import Audit
from layout.change.plan import hazards
from layout.change.plan.costs import Costs
from layout.change.plan.risks import Risks
from layout.change.proof import Privileges, Proof, Safeguards
from layout.change.steps.loading import Loaded, load
from layout.change.upgrade.run import Upgrade
from layout.change.verification import verified
from layout.engines import Engine
from layout.engines.base import Options
from layout.engines.ddl import Hazard, Risk
from layout.gate.verbs import ensure
from layout.gate.verdicts import judge
from layout.model.change.loss import Loss
from layout.model.errors import InconclusiveError, NoScratchError, UpgradeError
from layout.source import Layout
from layout.source.steps import StepSource
from layout.store import Store, at_home, connect, scratch


@contextmanager
def store_of(start: Layout, goal: Layout, options: Options) -> Iterator[Store]:
    """An empty store of one version in a scratch area, which knows what the other is to be."""
    with scratch(goal, options) as db:
        db.label = db.database_label = f"a store of version {start.version}"
        db.expected.rendering(goal)  # while the area is still empty
        with db.reading():
            db.cover(goal)
        ensure(db, start)
        yield db


def exactly(db: Store, layout: Layout) -> Layout:
    """A step must leave nothing to be tolerated, other than what the engine cannot help."""
    beyond_help = () if db.engine.plan.Ddl.places_columns else ("column-order",)
    return layout.replace(tolerate=layout.tolerate.intersection(beyond_help))


class Tried(NamedTuple):
    losses: list[Loss]  # the counters and protections that a step loses, and has not declared
    costs: list[Hazard] | None  # None if it must use what it has committed, which nothing is here


def try_out(db: Store, start: Layout, goal: Layout, step: StepSource) -> Tried:
    """Raise UpgradeError unless the step takes this store of one layout to the other."""
    safeguards, loaded = Safeguards(only_notes=True), load(step, Editor(db.session))

    def work() -> list[Hazard]:
        before, audit, costs = judge(db, start), Audit(db, goal.name), Costs(db)
        proof = Proof(db.engine.values.Values(db.session))
        observers = [proof, safeguards, Privileges(goal.also_compare), audit, costs]
        Executor(db, goal, observers).run([loaded])
        verified(db, goal, audit, before)
        return costs.hazards

    found = None
    with suppress(InconclusiveError):
        found = db.exclusively(work)
    return Tried(list(safeguards.noted_losses), found)


def try_with_commits(
    engine: Engine, start: Layout, goal: Layout, step: StepSource, options: Options
) -> list[Hazard]:
    """The same, on a real store. Returns the step's costs."""
    with suppress(NoScratchError), _committing(engine, start, goal, step, options) as db:
        Upgrade(db, goal, {step.version: step}).run(judge(db, goal))
        return _costs_with_commits(engine, start, goal, [step], options)
    raise UpgradeError("it must commit as it goes, and the scratch role may not create a database")


@contextmanager
def _committing(
    engine: Engine, start: Layout, goal: Layout, first: StepSource, options: Options
) -> Iterator[Store]:
    """A real store of the first version, in a database that is thrown away."""
    options = at_home(goal, options)
    with engine.databases.temporary(options) as url, connect(url, goal, options) as db:
        ensure(db, start.replace(version=max(first.start, 1), compatible_from=None))
        db.expected.rendering(goal)
        yield db


def _costs_with_commits(
    engine: Engine, start: Layout, goal: Layout, sources: Sequence[StepSource], options: Options
) -> list[Hazard]:
    with (
        _committing(engine, start, goal, sources[0], options) as db,
        engine.online.turn(db.session),
    ):
        costs = Costs(db)
        executor = Executor(db, goal, [costs])
        for step in (load(source, executor.editor) for source in sources):
            if step.directives.is_online:
                executor.run([step])
            else:
                db.exclusively(partial(executor.run, [step]))
        return costs.hazards


def unaccepted_hazards(
    start: Layout, goal: Layout, sources: Sequence[StepSource], options: Options
) -> list[Hazard]:
    """Of the steps between two versions, which are run to see what they do. A loss that a step
    declares is no hazard."""
    with store_of(start, goal, options) as db:
        steps = [load(source, Editor(db.session)) for source in sources]
        old = db.expected.rendering(start).objects  # which has just been built
        risks, costs = db.exclusively(lambda: _observed(db, goal, steps))
        if costs is None:
            with suppress(UpgradeError, NoScratchError):  # the check of the steps reports it
                costs = _costs_with_commits(db.engine, start, goal, sources, options)
        sides = scope.between(db, old, goal, scope.names_in(risks.statements))
        ddl = db.engine.plan.Ddl(db.session, *sides, all(s.directives.is_online for s in steps))
        found = hazards.hazards(ddl, risks.statements, risks.hazards, costs or ())
        accepted = {
            step.name: hazards.accepted(step.name, step.directives.hazards) for step in steps
        }
        return [
            each
            for each in found
            if not hazards.is_accepted(each, accepted[each.statement.source])
            and not (each.kind is Risk.LOSES_DATA and risks.is_declared(each, ddl))
        ]


def _observed(
    db: Store, goal: Layout, steps: Sequence[Loaded]
) -> tuple[Risks, list[Hazard] | None]:
    """With their costs, unless a step cannot run where nothing commits."""
    risks, is_whole = Risks(db), True
    found: list[Hazard] = []
    for step in steps:
        costs = Costs(db)
        executor = Executor(db, goal, [risks.safeguards, risks, costs])
        undoing = executor.editor.savepoint() if db.engine.transactional_ddl else nullcontext()
        try:
            with undoing:
                executor.run([step])
        except UpgradeError as error:  # the check of the steps reports it
            is_whole &= not isinstance(error, InconclusiveError)
        found += map(risks.placed, costs.hazards)
        risks.close()
    return risks, found if is_whole else None
