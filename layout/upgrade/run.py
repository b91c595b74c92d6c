"""Running the steps: one transaction, verified before it commits."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from layout import advice
from layout.engines.protocol import Store, UnfitStoreError
from layout.errors import LayoutError, StoreUnavailableError, UpgradeError
from layout.gate import awaits_initialisation, initialise, new_header, stamp
from layout.header import UPGRADING
from layout.report import Report, Verdict, describe
from layout.source import Layout
from layout.text import printable
from layout.upgrade.audit import Audit
from layout.upgrade.receipt import Receipt, StepRecord
from layout.upgrade.route import Route, find_route
from layout.upgrade.step import Step, Tally
from layout.upgrade.steps import StepSource, find_steps
from layout.verdicts import Hearing, judge


class Upgrade:
    def __init__(
        self,
        db: Store,
        layout: Layout,
        backup: str | None = None,
        dry_run: bool = False,
        progress: Callable[[str], object] | None = None,
    ) -> None:
        self._db, self._layout, self._backup, self._dry_run = db, layout, backup, dry_run
        self._progress = progress or (lambda _: None)
        self._steps = find_steps(layout)
        self._copy: str | None = None

    def run(self, report: Report) -> Receipt:
        """Take the store on from `report`, a verdict reached without the lock."""
        db, layout = self._db, self._layout
        if awaits_initialisation(report, layout):
            if self._dry_run:
                return Receipt("initialised", db.label, None, layout.version, dry_run=True)
            db.prepare(layout)
        elif report.verdict is Verdict.CORRUPT or report.reason == "header-format":
            report.require_compatible()
        elif isinstance(outcome := self._consider()[2], Receipt):  # a refusal takes no lock
            return outcome
        try:
            with db.exclusive(keep=not self._dry_run):
                hearing, report, outcome = self._consider()  # another upgrader may have won
                if isinstance(outcome, Receipt):
                    return outcome
                if outcome is None:
                    return Receipt.of("initialised", initialise(db, layout), self._dry_run)
                if not outcome.steps and not report.header:
                    adopted = stamp(db, layout).require_compatible()
                    return Receipt.of("adopted", adopted, self._dry_run)
                return self._follow(outcome, hearing, report)
        except UpgradeError as error:
            raise self._failure(error, report) from error.__cause__

    def _consider(self) -> tuple[Hearing, Report, Receipt | Route | None]:
        """A receipt if nothing is left to do, None if the store is fresh, or else the route."""
        try:
            hearing = Hearing(self._db, self._layout)
        except UnfitStoreError:
            judge(self._db, self._layout).require_compatible()
            raise
        report = hearing.report()
        if report.verdict is Verdict.COMPATIBLE:
            return hearing, report, Receipt.of("current", report, self._dry_run)
        if awaits_initialisation(report, self._layout):
            return hearing, report, None
        return hearing, report, find_route(hearing, report, self._steps)

    def _follow(self, route: Route, hearing: Hearing, report: Report) -> Receipt:
        db, layout = self._db, self._layout
        editor = self._editor = db.editor()
        # Find every step's faults, and the lack of a scratch area, before the first step runs.
        bodies = [editor.statements(s.script) if s.is_sql else s.function() for s in route.steps]
        db.declared(layout, None)
        self._header = report.header or new_header(layout, UPGRADING)
        self._at = route.start
        if self._backup is not None and route.steps and not self._dry_run:
            self._progress("backing up")
            self._copy = editor.backup(self._backup, route.start)
        audit = Audit(db, editor, hearing.survey.neighbours)
        done = self._header.details.get("step", 0) if self._header.state == UPGRADING else 0
        records = []
        for source, body in zip(route.steps, bodies, strict=True):
            version, tally, started = source.version or layout.version, Tally(), time.monotonic()
            step = Step(editor, version, tally, lambda text, s=source: self._announce(s, text))  # type: ignore[misc]
            self._announce(source)
            self._checkpoint(done)
            step.allow_loss(*source.losses)
            if callable(body):
                self._attempt(source.script.source, self._call, body, step)
            else:
                for count, (sql, location) in list(enumerate(body, 1))[done:]:
                    self._attempt(location, lambda sql: step.execute(sql).fetchall(), sql)  # noqa: B023
                    self._checkpoint(count)
            self._at, done = version, 0
            self._checkpoint(done)
            seconds = time.monotonic() - started
            self._attempt(
                source.script.source, editor.execute, "SELECT 1"
            )  # still in the transaction?
            rows = audit.after_step(tally.losses)
            figures = (tally.rows_changed, rows, tally.counts, tuple(tally.notes))
            records.append(StepRecord(version, source.script.source, seconds, *figures))
        self._progress("verifying")
        self._verify(audit, report)
        steps = tuple(records)
        return Receipt(
            "upgraded", db.label, route.start, layout.version, steps, self._copy, self._dry_run
        )

    def _checkpoint(self, statements_done: int) -> None:
        """Where DDL commits at once, record how far the upgrade has come, so that it can resume."""
        if self._at is not None:
            details = {**self._header.details, "step": statements_done}
            self._db.checkpoint(
                self._header._replace(layout_version=self._at, state=UPGRADING, details=details)
            )

    def _announce(self, source: StepSource, text: str = "") -> None:
        self._progress(f"{source.script.source}: {text}" if text else source.script.source)

    @staticmethod
    def _call(function: Callable[[Step], object], step: Step) -> None:
        result = function(step)
        if isinstance(result, GeneratorType | CoroutineType):
            result.close()
        if isinstance(result, GeneratorType | CoroutineType | AsyncGeneratorType):
            raise UpgradeError("a step must be a plain function, not async and not a generator")

    def _attempt(self, location: str, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except StoreUnavailableError:
            raise
        except Exception as error:
            if self._editor.is_outage(error):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            if lines := [frame.lineno for frame in frames if frame.filename == location]:
                location += f":{lines[-1]}"
            cause = (
                str(error) if isinstance(error, LayoutError) else f"{type(error).__name__}: {error}"
            )
            raise UpgradeError(f"{location}: {cause}") from error

    def _verify(self, audit: Audit, before: Report) -> None:
        if problems := list(audit.problems()):
            listed = "\n".join(f"  {problem}" for problem in problems)
            raise UpgradeError(f"the result did not pass verification\n\n{listed}")
        after = stamp(self._db, self._layout)
        if after.verdict is not Verdict.COMPATIBLE:
            self._checkpoint(0)
            if after.reason == before.reason == "retired":
                before.require_compatible()
            listing = describe(after.differences)
            raise UpgradeError(f"the result is refused: {after.summary}\n\n{listing}".rstrip())

    def _failure(self, error: UpgradeError, before: Report) -> UpgradeError:
        """Say what state the store is in, now that what could be rolled back has been."""
        after = before
        with suppress(LayoutError):
            after = judge(self._db, self._layout)
        state = advice.UNCHANGED
        if after.header and after.header.state == UPGRADING:
            done, version = after.header.details.get("step", 0), after.header.layout_version
            state = (
                f"This engine cannot roll DDL back. The steps up to version {version} have "
                f"committed, and {done} of the next step's statements.\n"
                "Correct the cause and upgrade again: it resumes from there."
            )
        elif (after.header, after.differences) != (before.header, before.differences):
            state = "Part of the upgrade had already been committed: check the store."
        if self._copy:
            state += f" The backup is {self._copy}."
        message = f"{self._db.label}: upgrade failed: {error}\n\n{state}"
        return UpgradeError(printable(message, keep="\n"), after)
