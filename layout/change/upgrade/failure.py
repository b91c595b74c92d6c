"""Saying what state a store is in after an upgrade has failed."""

from __future__ import annotations

from contextlib import suppress

from layout.change.receipt import StepRecord
from layout.gate import advice
from layout.gate.verdicts import judge
from layout.model.change.progress import Progress, progress_in
from layout.model.errors import EscapedStepError, LayoutError, UpgradeError
from layout.model.header import Header
from layout.model.report import Report
from layout.model.text import printable
from layout.source import Layout
from layout.store import Store


def failure(
    db: Store, layout: Layout, error: UpgradeError, before: Report, backup: str | None
) -> UpgradeError:
    """Now that what could be rolled back has been."""
    after = before
    with suppress(LayoutError):
        after = judge(db, layout)
    changed = (after.header, after.differences) != (before.header, before.differences)
    has_escaped = isinstance(error, EscapedStepError)
    if after.header and (progress := progress_in(after.header)):
        state = _how_to_resume(after.header, progress, layout, db.engine.transactional_ddl)
    elif db.engine.transactional_ddl and changed and not has_escaped and after.header:
        state = f"The store is now version {after.header.layout_version}, and is sound."
    elif changed or has_escaped:
        state = "Part of the upgrade may have been committed: check the store."
    else:
        state = advice.UNCHANGED
    if backup:
        state += f" The backup is {backup}."
    message = printable(f"upgrade failed: {error}\n\n{advice.for_anyone(layout, state)}", keep="\n")
    label = printable(db.label, keep="\n")
    return UpgradeError.about(label, message, after)


def _how_to_resume(
    header: Header, progress: Progress, layout: Layout, is_transactional: bool
) -> str:
    version, done = header.layout_version, len(progress.committed) if progress.has_begun else 0
    committed = f"The steps up to version {version} have committed"
    way_on = "Correct the cause and upgrade again: it resumes from there."
    if progress.is_legacy:
        committed = f"The legacy step has begun, and {done} of its statements have committed"
    elif version < layout.version:
        committed += f", and {done} of the next step's statements"
    else:
        way_on = (
            "Correct the store, or add statements at the end of a SQL step, and upgrade again: "
            "it resumes with the verification."
        )
    if progress.has_begun and progress.has_written:
        way_on = (
            "Rows that the step wrote have committed too, and a Python step starts again from its "
            "top. Correct the cause, make its writes safe to repeat, give it `repeatable = True`, "
            "and upgrade again."
        )
    why = (
        "A step with `transaction: none` cannot be rolled back"
        if is_transactional
        else "This engine cannot roll DDL back"
    )
    listed = [line for record in progress.records for line in StepRecord.of_json(record).lines()]
    repair = f"layout repair --prefix {layout.prefix}" if layout.renaming else "layout repair"
    way_back = f"To go back instead, run `{repair} --version {progress.start or 'N'}`."
    ways = [] if layout.advice else [way_on, way_back]
    return "\n".join([f"{why}. {committed}.", *listed, *ways])
