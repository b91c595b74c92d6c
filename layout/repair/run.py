"""A repair: decide what the store is meant to be, then make it that under the lock."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from typing import NoReturn

from layout import advice
from layout.engines.watch import Orders, refuse
from layout.gate import frozen_version, readable
from layout.model.bookkeeping import less_tools_tables
from layout.model.errors import (
    LayoutError,
    StoreUnavailableError,
    UnfitStoreError,
    UnplannableError,
    UpgradeError,
)
from layout.model.header import INITIALISING, READY
from layout.model.log import tell
from layout.model.report import Difference, Report, Verdict, blocking, describe
from layout.model.text import fold, plural, printable
from layout.plan.planner import Plan, objects_in, plan
from layout.repair.objections import Consent, objections
from layout.source import Layout
from layout.source.files import Script
from layout.sql.statement import Statement
from layout.store import Store
from layout.store.errors import timed_diagnosis
from layout.upgrade.receipt import Receipt
from layout.upgrade.rehearsal import rehearse
from layout.upgrade.route import Route
from layout.upgrade.runner import Runner
from layout.upgrade.running import Loaded
from layout.upgrade.step import Step
from layout.upgrade.steps import Directives, StepSource
from layout.verdicts import Assessment, judge, refusal

_NAME = "repair"
_DECLARE_IT = re.compile(r'declare it: step\.allow_loss\("(.*)"\), or .* in SQL\.')


class Repair:
    def __init__(
        self, db: Store, layout: Layout, version: int | None, consent: Consent, dry_run: bool
    ) -> None:
        self._db, self._layout, self._version = db, layout, version
        self._consent, self._dry_run = consent, dry_run
        self._has_begun = False  # to change the store
        self._copy: str | None = None
        self._plan: Plan | None = None

    def run(self, backup: str | None, progress: Callable[[str], object] | None) -> Receipt:
        db = self._db
        self._require_sound()
        if not (found := self._consider()):  # a refusal takes no lock
            return Receipt.of("current", self._report, self._dry_run)
        if backup is not None:
            db.require_backups()
        is_final = not db.engine.transactional_ddl  # so all that can be known must be known first
        self._object(found, to_rows=is_final)
        try:
            if is_final and found.changes:
                rehearse(db, self._goal, [self._step(found)], lambda: self._is_overtaken(found))
                db.exclusively(lambda: self._prove(found))
            if is_final and self._dry_run:
                return self._receipt(found, self._report)
            receipt = db.exclusively(
                lambda: self._mend(backup, progress or (lambda _: None)), keep=not self._dry_run
            )
        except UpgradeError as error:
            self._fail(error)
        except (StoreUnavailableError, db.session.Error) as error:
            if not (is_final and self._has_begun) or self._is_untouched():
                raise
            outage = error if isinstance(error, LayoutError) else timed_diagnosis(db.session, error)
            raise StoreUnavailableError(f"{outage}\n\n{self._partly_done}") from error
        tell("%s", str(receipt).partition("\n")[0])
        return receipt

    def _is_overtaken(self, found: Plan) -> bool:
        now = self._consider()
        return now is None or now.changes != found.changes

    def _prove(self, found: Plan) -> None:
        """No statement of a repair changes the values that a later one converts."""
        orders = Orders(self._goal.version, verifies_values=True, losses={*self._consent.losses})
        session = self._db.session
        with closing(self._db.editor().watched(orders)) as watch:
            for statement in _statements(found):
                try:
                    watch.prove(statement)
                except session.Error as error:
                    if session.is_outage(error):
                        raise
                    words = session.driver.words_of(error)
                    raise UpgradeError(f"{statement.location}: {words}") from error

    def _require_sound(self) -> None:
        """A server looks after its own pages. A row without its parent is no damage."""
        db = self._db
        try:
            with db.reading():
                faults = [] if db.engine.is_server else db.damage()
        except UnfitStoreError as unfit:
            refusal(db, unfit.reason, str(unfit)).require_compatible()
        if faults := [fault for fault in faults if not fault.startswith("foreign key")]:
            summary = f"the integrity check found {plural(len(faults), 'problem')}: {faults[0]}"
            refusal(db, "damaged", summary).require_compatible()

    def _consider(self) -> Plan | None:
        """None if there is nothing to do. Raises the refusal, if there is one."""
        db, self._plan = self._db, None
        self._report = report = judge(db, self._layout)
        header = report.header
        is_as_stamped = self._version in (None, header and header.layout_version)
        if report.verdict is Verdict.COMPATIBLE and is_as_stamped:
            return None
        self._goal = goal = self._goal_for(report)
        assessment = Assessment(db, goal)
        if (marker := assessment.survey.marker) and not marker.agrees(
            goal.version, goal.record_format
        ):
            self._refuse(f"Its version_query says {marker}, so it is not {goal}.")
        if trespass := assessment.trespass():
            trespass.require_compatible()
        if assessment.survey.retired:
            report.require_compatible()
        db.expected.complete(goal)
        is_same = header is not None and header.layout_version == goal.version
        found = self._drift(assessment)
        if not found and is_same and header and header.state == READY:
            return None
        has_work = found or (header and header.record_format != goal.record_format)
        if has_work and header and header.layout_version < goal.version:
            self._refuse(
                f"A repair runs no steps. `layout upgrade` takes it to version {goal.version}."
            )
        if report.reason != "drift":
            self._report = report._replace(differences=tuple(found))
        self._spare_other_tools(found)
        try:
            self._plan = plan(db, goal, found, goal.tolerate)
        except UnplannableError as error:
            self._refuse(f"It cannot be repaired: {error}")
        return self._plan

    def _spare_other_tools(self, found: Sequence[Difference]) -> None:
        """Without its table, a migration tool would run everything again."""
        with readable(self._db):
            ours = less_tools_tables(found, self._db.inventory().objects)
        for each in (d for d in found if d.type == "table" and d not in ours):
            if fold(each.name) not in self._consent.losses:
                self._refuse(
                    f"A migration tool keeps its history in {each.name}. To keep that, put "
                    f'ignore = ["{each.name}"] in layout.toml. If the tool is no longer used, '
                    f"repeat with --allow-loss {each.name}"
                )

    @property
    def _is_behind(self) -> bool:
        """Whether it is an older store that is repaired within its own version."""
        header, version = self._report.header, self._goal.version
        is_own = header is not None and (header.layout_version, header.state) == (version, READY)
        return is_own and version < self._layout.version

    def _drift(self, assessment: Assessment) -> Sequence[Difference]:
        """What an older store shares with others stays as far on as they have brought it."""
        if self._is_behind:
            return blocking(Assessment(self._db, self._layout).drift_from(self._goal.version))
        return blocking(assessment.differences(self._goal))

    def _goal_for(self, report: Report) -> Layout:
        layout, header, version = self._layout, report.header, self._version
        reasons: list[str | None] = ["drift", "older", "retired", "unversioned"]
        if version and header and header.state != INITIALISING:  # it was rolled back by hand
            reasons += [None, "unfinished", "bad-header"]
        if header and header.layout_version > layout.version:
            way_out = "Only the release that wrote it, or a later one, can repair it."
            newer = refusal(self._db, "newer", f"it is version {header.layout_version}", way_out)
            (report if report.reason == "newer" else newer).require_compatible()
        if report.reason not in reasons or report.verdict is Verdict.FRESH:
            report.require_compatible()
        if header is None and version is None:
            self._refuse("Say which version it is meant to be: --version N, or version= in Python.")
        version = version or (header.layout_version if header else layout.version)
        goal = layout if version == layout.version else frozen_version(layout, version)
        if (
            header
            and header.layout_version == version
            and header.record_format != goal.record_format
        ):
            self._refuse(f'Its records are "{header.record_format}", which no repair can change.')
        return goal

    def _object(self, found: Plan, *, to_rows: bool) -> None:
        with readable(self._db):
            words = objections(self._db, found, self._consent, to_rows=to_rows)
        if words:
            self._refuse(words)

    def _refuse(self, way_out: str) -> NoReturn:
        if self._dry_run and self._plan:
            way_out += "\n\nThis is what it would run:\n\n" + "\n\n".join(_script(self._plan))
        report = self._report._replace(advice=f"{advice.UNCHANGED} {way_out}")
        report.require_compatible()
        raise UpgradeError(f"{self._db.label}: {report.advice}", report)

    def _mend(self, backup: str | None, progress: Callable[[str], object]) -> Receipt:
        db, planned = self._db, self._plan
        if not (found := self._consider()):  # another may have won
            return Receipt.of("current", self._report, self._dry_run)
        is_new = planned is None or planned.changes != found.changes
        self._object(found, to_rows=is_new and not db.engine.transactional_ddl)
        goal, step = self._goal, self._step(found)
        if backup is not None and not self._dry_run:
            progress("backing up")
            self._copy = db.back_up(backup, goal.version)
        with db.repairing(header) if (header := self._report.header) else nullcontext():
            self._has_begun = True
            runner = _Runner(db, goal, Route(goal.version, [step.source]), self._report, progress)
            runner.take([step])
        after = self._verify(runner)
        return self._receipt(found, after)._replace(steps=tuple(runner.records), backup=self._copy)

    def _verify(self, runner: Runner) -> Report:
        """No stamp can vouch for an older store whose shared objects are further on. It keeps the
        header that it has."""
        if self._is_behind:
            assessment = Assessment(self._db, self._goal)
            if blocking(assessment.differences(self._goal)) and not self._drift(assessment):
                refuse(runner.audit.problems())
                return self._report
        return runner.verify(self._goal)

    def _step(self, found: Plan) -> Loaded:
        def body(step: Step) -> None:
            for change in found.changes:
                (step.rebuild if change.rebuilds else step.execute)(change.sql)

        is_sql = not any(change.rebuilds for change in found.changes)
        source = StepSource(self._goal.version, Script(_NAME, ""), is_sql)
        directives = Directives(is_online=False, verifies_values=True, refusals=[])
        return Loaded(
            source, _statements(found) if is_sql else body, directives, self._consent.losses
        )

    def _receipt(self, found: Plan, report: Report) -> Receipt:
        header = self._report.header
        return Receipt(
            "repaired",
            self._db.label,
            header.layout_version if header else None,
            self._goal.version,
            dry_run=self._dry_run,
            unchecked=report.unchecked,
            statements=tuple(_script(found)),
        )

    def _fail(self, error: UpgradeError) -> NoReturn:
        """Say what state the store is in, now that what could be rolled back has been."""
        db, after, left = self._db, self._report, "`layout check` shows what is left."
        problem = _DECLARE_IT.sub(
            lambda m: f"repeat with --allow-loss {shlex.quote(m[1])}", str(error)
        )
        problem = problem.removeprefix(f"{_NAME}: ")
        is_unchanged = db.engine.transactional_ddl
        if not is_unchanged:
            with suppress(LayoutError):  # the connection may be lost
                after = judge(db, self._layout)
                differences = blocking(Assessment(db, self._goal).differences(self._goal))
                left = f"This is left:\n\n{describe(differences)}" if differences else left
                is_unchanged = self._is_untouched()
        if is_unchanged:
            if self._plan:
                self._object(self._plan, to_rows=True)
            copy = f" The backup is {self._copy}." if self._copy else ""
            self._refuse(f"The repair failed: {problem}{copy}")
        message = f"{db.label}: repair failed: {problem}\n\n{self._partly_done} {left}"
        raise UpgradeError(printable(message, keep="\n"), after) from error.__cause__

    @property
    def _partly_done(self) -> str:
        return (
            f"{self._db.engine.title} cannot roll DDL back, so part of the repair may stand. No "
            "value was lost that you did not name. Correct the cause, and repair again."
        )

    def _is_untouched(self) -> bool:
        """The differences would not tell, since a repair also moves others' objects aside."""
        with suppress(LayoutError, self._db.session.Error):  # the connection may be lost
            if self._plan:
                ddl = self._plan.ddl
                now = ddl.units(objects_in(self._db, self._goal))
                return {o.identity: o.sql for o in now} == {i: o.sql for i, o in ddl.old.items()}
        return False


class _Runner(Runner):
    def checkpoint(self) -> None:
        """The header records no progress. A repair that is cut short is planned afresh from what is
        left, so it has nothing to resume."""


class _Planned(Statement):
    @property
    def location(self) -> str:
        return " ".join(self.sql.split())[:160]


def _statements(found: Plan) -> list[Statement]:
    return [_Planned(change.sql, found.ddl.dialect, _NAME, 0) for change in found.changes]


def _script(found: Plan) -> Iterator[str]:
    for change in found.changes:
        note = "-- Rebuilt with its rows, indexes and triggers, to this definition:\n"
        yield note * change.rebuilds + found.ddl.terminated(change.sql)
