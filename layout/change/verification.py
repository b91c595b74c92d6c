"""Holding the result of steps to a layout, and stamping it."""

from __future__ import annotations

from layout.change.observers.audit import Audit
from layout.gate.verbs import stamp
from layout.model.errors import UpgradeError
from layout.model.report import Report, Verdict, describe
from layout.source import Layout
from layout.store import Store


def verified(db: Store, layout: Layout, audit: Audit, before: Report) -> Report:
    audit.verify()
    after = stamp(db, layout)
    if after.verdict is Verdict.COMPATIBLE:
        return after
    if after.reason == before.reason == "retired":
        before.require_compatible()
    listing = describe(after.differences)
    raise UpgradeError(f"the result is refused: {after.summary}\n\n{listing}".rstrip())
