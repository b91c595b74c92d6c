"""An upgrade: decide what the store needs, then do it under the lock."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

from layout.change.editor import Editor
from layout.change.foresight import Foresight
from layout.change.receipt import Receipt, StepRecord
from layout.change.rehearsal import Rehearsal
from layout.change.steps.loading import Loaded, load
from layout.change.upgrade import rows
from layout.change.upgrade.failure import failure
from layout.change.upgrade.leg import Leg, is_online
from layout.change.upgrade.resuming import left_of, reopened, require_safe
from layout.change.upgrade.route import Route, find_route
from layout.gate.verbs import awaits_initialisation, initialise, prepare, readable, renew, stamp
from layout.gate.verdicts import (
    Assessment,
    has_stale_promise,
    is_due_for_renewal,
    judge,
    judge_for_upgrade,
)
from layout.model.change.progress import progress_in
from layout.model.errors import (
    InconclusiveError,
    InvalidLayoutError,
    LayoutError,
    StartAgainError,
    StoreUnavailableError,
    UnfitRowsError,
    UnfitStoreError,
    UpgradeError,
)
from layout.model.header import UPGRADING
from layout.model.log import logger, tell
from layout.model.report import Report, Verdict
from layout.source import Layout
from layout.source.steps import LEGACY, StepSource
from layout.sql.statement import Statement
from layout.store import Store


class Upgrade:
    def __init__(
        self,
        db: Store,
        layout: Layout,
        steps: Mapping[int, StepSource],
        backup: str | None = None,
        dry_run: bool = False,
        show: Callable[[str], object] | None = None,
    ) -> None:
        self._db, self._layout, self._backup, self._dry_run = db, layout, backup, dry_run
        self._show = show or (lambda _: None)
        self._steps = {v: step for v, step in steps.items() if v <= layout.version}
        self._loaded: dict[StepSource, Loaded] = {}
        self._copy: str | None = None
        self._records: dict[int, StepRecord] = {}  # of earlier legs. A header may keep less.

    def run(self, report: Report) -> Receipt:
        """Take the store on from `report`, a verdict reached without the lock."""
        db, layout = self._db, self._layout
        assessment, route = None, None
        if is_due_for_renewal(db, report, layout) and not has_stale_promise(report, layout):
            return self._renew(report)
        if not awaits_initialisation(db, report, layout):
            assessment = self._assess()  # a refusal takes no lock
            report, route = self._decide(assessment)
        elif self._dry_run:
            statements = self._script(db.expected.program(layout).statements)
            return Receipt(
                "initialised", db.label, None, layout.version, dry_run=True, statements=statements
            )
        else:
            prepare(db, layout)
        try:
            receipt = self._take_on(report, route)
        except InconclusiveError:
            raise
        except UpgradeError as error:
            cause = error.__cause__
            if route and isinstance(cause or error, (db.session.Error, UnfitRowsError)):
                error = UpgradeError.repeating(error, self._rows_to_blame())
            with suppress(LayoutError, db.session.Error):  # never hide the first error
                report = assessment.with_evidence(report) if assessment else report
            raise failure(db, layout, error, report, self._copy) from cause
        tell("%s", str(receipt).partition("\n")[0])
        return receipt

    def _renew(self, report: Report) -> Receipt:
        """The store is current, so a role that may not write its header is not turned away."""
        db = self._db
        if not self._dry_run:
            try:
                report = renew(db, self._layout)
            except (StoreUnavailableError, db.session.Error) as error:
                logger().warning("the header was not renewed: %s", error)
                return Receipt.of("current", report, False)
        return Receipt.of("current", report, self._dry_run)._replace(restamped=True)

    def _take_on(self, report: Report, route: Route | None) -> Receipt:
        db, steps = self._db, self._load(route) if route else []
        commits_as_it_goes = any(is_online(db, step) for step in steps)
        is_final = commits_as_it_goes or not db.engine.transactional_ddl
        if route:
            self._prepare(route, report)
        if self._dry_run and is_final:
            return self._pretend(route, report)
        if route and is_final and db.session.layout:  # a scratch area was opened for no layout
            self._try_first(route, report)
        with ExitStack() as stack:
            if commits_as_it_goes:
                stack.enter_context(db.engine.online.turn(db.session))
            while isinstance(done := db.exclusively(self._under_lock, keep=not self._dry_run), Leg):
                try:
                    done.run_online()
                except StartAgainError:  # from a Python step's own transaction, which resumes
                    continue
                finally:
                    self._records = {each.version: each for each in done.records} | self._records
                judge_for_upgrade(db, self._layout)  # so that little is left to read under the lock
        return done

    def _prepare(self, route: Route, report: Report) -> None:
        """Find out what can be found out before any lock."""
        db, steps = self._db, self._load(route)
        for step in steps:
            for refusal in step.directives.refusals:
                how = "\nIf that is meant, delete that line of the step."
                is_question = refusal.startswith("confirm:")
                raise UpgradeError(f"{step.name}: {refusal}{how if is_question else ''}")
        db.writer.require_free_hand()
        db.require_room_for_header()
        db.expected.comparer.prepare(self._layout)
        db.expected.statements.prepare_for_header(self._layout)
        online = next((step for step in steps if is_online(db, step)), None)
        if online and db.session.in_callers_transaction and not self._dry_run:
            raise InvalidLayoutError(
                f"{online.name} has `transaction: none`, and so commits as it goes. "
                "Commit the connection's open transaction first, or pass a URL."
            )

    def _try_first(self, route: Route, report: Report) -> None:
        """What cannot be rolled back is tried on a copy, and its demands on the real rows."""
        db, steps = self._db, self._left(route, report)
        rehearsed: list[Statement] = []
        is_in_python = not all(step.is_sql for step in steps)
        if not db.engine.transactional_ddl or (is_in_python and rows.may_break(db, self._layout)):
            rehearsed = self._rehearse(route, report).whole
        try:
            statements = rows.statements_of(steps, rehearsed)
            rows.require_fit(db, self._layout, statements, rows.before_first_commit(db, steps))
        except UpgradeError:
            if report.reason == "unfinished" or not self._is_overtaken(steps[0]):
                raise

    def _left(self, route: Route, report: Report) -> list[Loaded]:
        edits = Editor(self._db.session).edits
        require_safe(self._load(route), report.header, edits)
        return left_of(self._load(route), progress_in(report.header), edits)

    def _rows_to_blame(self) -> str:
        with suppress(LayoutError):
            report, route = self._consider()
            if route:
                return rows.explained(self._db, self._layout, self._left(route, report))
        return ""

    def _rehearse(self, route: Route, report: Report) -> Rehearsal:
        """A step that has begun may be half done, and so is not rehearsed."""
        steps = self._load(route)
        rehearsal = Rehearsal(self._db, self._layout, steps, route.extra_columns)
        if report.reason == "unfinished":
            rehearsal.doubt = "the upgrade is resuming"
        else:
            rehearsal.run(lambda: self._is_overtaken(steps[0]))
        return rehearsal

    def _pretend(self, route: Route | None, report: Report) -> Receipt:
        """A dry run of what could not be rolled back. It only reads the store."""
        db, layout = self._db, self._layout
        if route is None and report.verdict is Verdict.COMPATIBLE:
            return Receipt.of("current", report, True)._replace(
                restamped=has_stale_promise(report, layout)
            )
        if route is None:
            return Receipt("adopted", db.label, layout.version, layout.version, dry_run=True)
        steps, progress = self._left(route, report), progress_in(report.header)
        rehearsal, foresight = self._rehearse(route, report), Foresight(db, layout, only_reads=True)
        statements = rehearsal.transcript.statements
        unchecked = (
            [f"the steps, which were not rehearsed: {rehearsal.doubt}"] if rehearsal.doubt else []
        )
        if rehearsal.doubt and (not statements or all(step.is_sql for step in steps)):
            statements = [statement for step in steps for statement in step.statements]
        unchecked += rows.require_fit(db, layout, rows.statements_of(steps, rehearsal.whole), 0)
        if not (progress and progress.has_begun):
            with readable(db):
                foresight.look(steps)
        return Receipt(
            "upgraded",
            db.label,
            route.start,
            layout.version,
            dry_run=True,
            unchecked=(*unchecked, *dict.fromkeys(foresight.unproved)),
            statements=self._script(statements),
        )

    def _script(self, statements: list[Statement]) -> tuple[str, ...]:
        ddl = self._db.engine.plan.Ddl(self._db.session, (), ())
        return tuple(ddl.terminated(statement.sql) for statement in statements)

    def _is_overtaken(self, first: Loaded) -> bool:
        with readable(self._db):
            header = self._db.headers().get(self._layout.name)
        return header is not None and (
            header.state == UPGRADING or header.layout_version >= first.version
        )

    def _load(self, route: Route) -> list[Loaded]:
        return [self._loaded_from(source) for source in route.steps]

    def _loaded_from(self, source: StepSource) -> Loaded:
        if source not in self._loaded:
            self._loaded[source] = load(source, Editor(self._db.session))
        return self._loaded[source]

    def _consider(self) -> tuple[Report, Route | None]:
        return self._decide(self._assess())

    def _assess(self) -> Assessment:
        try:
            return Assessment(self._db, self._layout)
        except UnfitStoreError:
            judge(self._db, self._layout).require_compatible()
            raise

    def _decide(self, assessment: Assessment) -> tuple[Report, Route | None]:
        """The verdict, with the route if the store needs steps. Raises the refusal, if any."""
        db, report = self._db, assessment.verdict()
        if awaits_initialisation(db, report, self._layout) or report.verdict is Verdict.COMPATIBLE:
            return report, None
        if (
            report.header
            and (last := self._steps.get(report.header.layout_version))
            and last.is_sql
        ):
            header = reopened(
                report.header, lambda: self._loaded_from(last), Editor(db.session).edits
            )
            report = report._replace(header=header)
        return report, find_route(assessment, report, self._steps)

    def _under_lock(self) -> Receipt | Leg:
        """As far as one transaction goes."""
        db, layout = self._db, self._layout
        report, route = self._consider()  # another upgrader may have won
        if route is None:
            return self._without_steps(report)
        steps = self._load(route)
        leg = Leg(db, layout, route, report, steps, self._show, self._dry_run)
        if self._backup is not None and steps and not self._dry_run and not self._copy:
            self._show("backing up")
            self._copy = db.back_up(self._backup, route.start)
            tell("%s: backed up to %s", db.label, self._copy)
        if (after := leg.run()) is None:
            return leg
        records = tuple(self._records.get(each.version, each) for each in leg.records)
        is_legacy = route.start is None or (records and records[0].source == self._legacy_name)
        first = self._steps.get(records[0].version) if records else None
        start = None if is_legacy else first.start if first else route.start
        return Receipt(
            "upgraded",
            db.label,
            start,
            layout.version,
            records,
            self._copy,
            self._dry_run,
            after.unchecked,
            statements=self._script(leg.transcript.statements) if self._dry_run else (),
        )

    def _without_steps(self, report: Report) -> Receipt:
        db, layout = self._db, self._layout
        if awaits_initialisation(db, report, layout):
            return Receipt.of("initialised", initialise(db, layout), self._dry_run)
        if report.verdict is not Verdict.COMPATIBLE:
            return Receipt.of("adopted", stamp(db, layout).require_compatible(), self._dry_run)
        if is_stale := has_stale_promise(report, layout):
            report = stamp(db, layout).require_compatible()
        return Receipt.of("current", report, self._dry_run)._replace(restamped=is_stale)

    @property
    def _legacy_name(self) -> str | None:
        return self._steps[LEGACY].script.source if LEGACY in self._steps else None
