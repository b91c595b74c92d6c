"""Explicit upgrades. Whatever runs steps is imported only when there is something to do."""

from __future__ import annotations

import os
from collections.abc import Callable

from layout.change.receipt import Receipt
from layout.change.steps.batches import backfill
from layout.change.steps.step import Step
from layout.engines import require_changeable
from layout.engines.base import Options, Setup
from layout.gate import advice
from layout.gate.verbs import frozen_version
from layout.gate.verdicts import has_stale_promise, is_due_for_renewal, judge_for_upgrade
from layout.model.report import Verdict
from layout.source import Layout
from layout.store import connect

__all__ = ["Receipt", "Step", "backfill", "upgrade_layout"]


def upgrade_layout(
    store: object,
    layout: Layout,
    *,
    to: int | None = None,
    create: bool = True,
    backup: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Callable[[str], object] | None = None,
    timeout: float = 5.0,
    setup: Setup | None = None,
    scratch: str | None = None,
    schema: str | None = None,
) -> Receipt:
    """Bring a store to the layout, or to its frozen version `to`: initialise it, unless `create` is
    false, adopt it, or run its steps."""
    options = Options(timeout, setup, scratch, recover=True, schema=schema)
    with connect(store, layout, options) as db:
        require_changeable(db.engine, "an upgrade")
        layout = layout.for_engine(db.engine.name)
        goal = layout if to in (None, layout.version) else frozen_version(layout, to or 0)
        report = judge_for_upgrade(db, goal)
        is_stale = has_stale_promise(report, goal) or is_due_for_renewal(db, report, goal)
        if report.verdict is Verdict.COMPATIBLE and not is_stale:
            return Receipt.of("current", report, dry_run)
        if report.verdict is Verdict.FRESH and not create:
            report._replace(
                advice=advice.for_anyone(layout, advice.NOT_CREATED)
            ).require_compatible()
        from layout.change.upgrade.run import Upgrade  # a usual start is spared these
        from layout.source.steps import find_steps

        target = None if backup is None else os.fspath(backup)
        return Upgrade(db, goal, find_steps(layout), target, dry_run, progress).run(report)
