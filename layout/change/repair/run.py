"""A repair: decide what the store is meant to be, then make it that under the lock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from typing import NoReturn

from layout.change.consent import Consent
from layout.change.editor import Editor
from layout.change.executor import Executor
from layout.change.foresight import Foresight
from layout.change.observers.additions import Additions
from layout.change.observers.audit import Audit
from layout.change.observers.tally import Tally
from layout.change.observers.transcript import Transcript
from layout.change.plan.planner import Plan, Task, plan, task_of
from layout.change.proof import provers
from layout.change.receipt import Receipt
from layout.change.rehearsal import Rehearsal
from layout.change.repair import backing, indexes
from layout.change.repair.course import Course
from layout.change.repair.objections import objections
from layout.change.repair.step import NAME, as_step
from layout.change.verification import verified
from layout.gate import advice
from layout.gate.verbs import frozen_version, readable, renew
from layout.gate.verdicts import Assessment, is_due_for_renewal, judge, refusal
from layout.model.bookkeeping import less_tools_tables
from layout.model.change.progress import Lasting, Progress, lasting_in, progress_in, with_progress
from layout.model.errors import (
    LayoutError,
    StoreUnavailableError,
    UnfitStoreError,
    UnplannableError,
    UpgradeError,
    WrongStoreError,
)
from layout.model.header import INITIALISING, READY, UPGRADING, Header
from layout.model.log import tell
from layout.model.report import Difference, Report, Verdict, blocking, describe
from layout.model.text import plural, printable
from layout.source import Layout
from layout.store import Store
from layout.store.errors import timed_diagnosis
from layout.store.reading import Reading

_RENAMED = "The upgrade's renames have been undone, and nothing else was changed."


class Repair:
    def __init__(
        self,
        db: Store,
        layout: Layout,
        version: int | None,
        losses: Sequence[str],
        may_create: bool,
        dry_run: bool,
    ) -> None:
        self._db, self._layout, self._version = db, layout, version
        self._losses, self._may_create, self._dry_run = losses, may_create, dry_run
        self._consent = Consent(Editor(db.session).edits, losses, by_flags=True)
        self._is_final = not db.engine.transactional_ddl  # so all must be known first that can be
        self._has_begun = False  # to change the store
        self._renames: list[str] = []  # that an unfinished upgrade made, undone
        self._built: list[str] = []  # the indexes that were restored ahead of the rest
        self._has_turn = False
        self._copy: str | None = None
        self._plan: Plan | None = None
        self._found: dict[tuple[str, str], str] = {}  # the texts on which a final repair is planned
        self._weighed: tuple[Reading, Task | None] | None = None

    def run(self, backup: str | None, show: Callable[[str], object] | None) -> Receipt:
        db = self._db
        _require_sound(db)
        if backup is not None:
            db.require_backups()
        self._report = judge(db, self._layout)
        if is_due_for_renewal(db, self._report, self._layout):
            db.expected.renderings.complete(self._layout)  # which may bring drift to light
        try:
            with ExitStack() as stack:
                self._wait_for_upgrade(stack)
                receipt = self._repair(backup, show or (lambda _: None))
        except _RefusedError:
            raise
        except UpgradeError as error:
            self._fail(error)
        except (StoreUnavailableError, db.session.Error) as error:
            if not (self._is_final and self._has_begun) or self._is_untouched():
                raise
            outage = error if isinstance(error, LayoutError) else timed_diagnosis(db.session, error)
            raise StoreUnavailableError.repeating(outage, f"\n\n{self._partly_done}") from error
        tell("%s", str(receipt).partition("\n")[0])
        return receipt

    def _wait_for_upgrade(self, stack: ExitStack) -> None:
        """One that commits as it goes holds no write lock."""
        db, progress = self._db, progress_in(self._report.header)
        if progress and self._version and "online" in db.engine.abilities:
            if db.session.in_callers_transaction and progress.pending is None:
                return
            stack.enter_context(db.engine.online.turn(db.session))
            self._has_turn = True
            self._report = judge(db, self._layout)
            pending = (progress_in(self._report.header) or Progress()).pending
            if pending and pending.evidence["verb"] == "ALTER" and not self._dry_run:
                db.engine.online.tidy(db.session, pending.evidence)  # no plan can end a DETACH

    def _repair(self, backup: str | None, show: Callable[[str], object]) -> Receipt:
        db = self._db
        if renames := self._renames_back():  # the rest can be planned only after them
            if self._is_final and self._dry_run:
                unchecked = ("what is left to repair once the names are as they were",)
                return self._receipt(renames, self._report._replace(unchecked=unchecked))
        elif not (found := self._consider()):  # a refusal takes no lock
            return self._forget()
        else:
            self._object(found, to_rows=self._is_final)
            if self._is_final and found.changes:
                step = as_step(found, self._goal.version, self._losses)
                rehearsal = Rehearsal(db, self._goal, [step], additions=self._course.additions())
                rehearsal.run(lambda: self._is_overtaken(found))
                db.writer.require_free_hand()
                with readable(db):
                    Foresight(db, self._goal, only_reads=True).look([step])
            if self._is_final and self._dry_run:
                return self._receipt(_script(found), self._report)
        with ExitStack() as stack:
            self._build_ahead(stack)
            return db.exclusively(lambda: self._mend(backup, show), keep=not self._dry_run)

    def _build_ahead(self, stack: ExitStack) -> None:
        db = self._db
        if self._dry_run or db.session.in_callers_transaction or not self._plan:
            return
        if not (ahead := self._plan.ddl.ahead()):
            return
        if not self._has_turn:
            try:
                stack.enter_context(db.engine.online.turn(db.session))
            except WrongStoreError:  # this connection can do nothing outside a transaction
                return
            found = self._consider()  # another may have had its turn first
            ahead = found.ddl.ahead() if found else []
        db.writer.require_free_hand()
        stack.enter_context(indexes.built(db, ahead))
        self._built = [f"{create};" for create, _ in ahead]

    def _is_overtaken(self, found: Plan) -> bool:
        now = self._consider()
        return now is None or now.changes != found.changes

    def _backing_out(self) -> Progress | None:
        progress = progress_in(self._report.header)
        return (
            backing.backing_out(self._db, progress, self._version)
            if progress and self._version
            else None
        )

    def _renames_back(self) -> list[str]:
        if not (progress := self._backing_out()):
            return []
        self._goal = self._goal_for(self._report)
        return backing.renames_back(self._db, self._goal, progress)

    def _forget(self) -> Receipt:
        """In a sound store, a name in `allow_loss` lets an upgrade change its values again."""
        db, is_due = self._db, is_due_for_renewal(self._db, self._report, self._layout)
        if is_due and not self._dry_run:
            self._report = renew(db, self._layout)
        receipt = Receipt.of("current", self._report, self._dry_run)._replace(restamped=is_due)
        if not any(
            self._consent.covers(e.table, e.column) for e in lasting_in(self._report.header)
        ):
            return receipt

        def forget() -> None:
            if (header := judge(db, self._layout).header) and header.state == READY:
                left = backing.still_lasting(db, lasting_in(header), 0, self._losses)
                backing.remember(db, header, left)

        if not self._dry_run:
            db.exclusively(forget)
        return receipt._replace(action="repaired")

    def _consider(self) -> Plan | None:
        """None if there is nothing to do. Raises the refusal, if there is one."""
        db, self._plan = self._db, None
        with readable(db):
            reading, self._found = db.reader.latest, self._texts() if self._is_final else {}
        # The same objects and headers have the same verdict, unless it rests on a query too.
        if not self._weighed or self._weighed[0] != reading or self._layout.version_query:
            self._weighed = reading, self._weigh()
        if (task := self._weighed[1]) is None:
            return None
        try:  # a plan also rests on counters and rows
            self._plan = plan(db, self._goal, task)
        except UnplannableError as error:
            self._refuse(f"It cannot be repaired: {error}")
        return self._plan

    def _weigh(self) -> Task | None:
        """None if there is nothing to do."""
        db = self._db
        self._report = report = judge(db, self._layout)
        header = report.header
        is_ready = header is not None and header.state == READY
        is_as_stamped = self._version in (
            None,
            header.layout_version if header and is_ready else None,
        )
        if report.verdict is Verdict.COMPATIBLE and is_as_stamped:
            return None
        self._goal = goal = self._goal_for(report)
        assessment = Assessment(db, goal)
        if (marker := assessment.survey.marker) and not marker.agrees(
            goal.version, goal.record_format
        ):
            self._refuse(
                f"Its version_query says {marker}, so it is not {goal}. Correct that by hand."
            )
        if trespass := assessment.trespass():
            trespass.require_compatible()
        if assessment.survey.retired:
            report.require_compatible()
        db.expected.renderings.complete(goal)
        is_same = header is not None and header.layout_version == goal.version
        found = self._course.drift(assessment)
        if not found and is_same and header and header.state == READY:
            return None
        has_work = found or (header and header.record_format != goal.record_format)
        is_older = header is not None and header.layout_version < goal.version
        if has_work and is_older and not self._course.is_only_added_to():
            self._refuse(
                f"A repair runs no steps. `layout upgrade` takes it to version {goal.version}."
            )
        if report.reason != "drift":
            self._report = report._replace(differences=tuple(found))
        self._spare_other_tools(found)
        return task_of(db, goal, found, is_repair=True)

    @property
    def _course(self) -> Course:
        return Course(self._db, self._layout, self._goal, self._report.header)

    def _spare_other_tools(self, found: Sequence[Difference]) -> None:
        """Without its table, a migration tool would run everything again."""
        with readable(self._db):
            ours = less_tools_tables(found, self._db.inventory().objects)
        for each in (d for d in found if d.type == "table" and d not in ours):
            if not self._consent.covers(each.name):
                self._refuse(
                    f"A migration tool keeps its history in {each.name}. To keep that, put "
                    f'ignore = ["{each.name}"] in layout.toml. If the tool is no longer used, '
                    f"repeat with --allow-loss {each.name}"
                )

    def _goal_for(self, report: Report) -> Layout:
        layout, header, version = self._layout, report.header, self._version
        reasons: list[str | None] = ["drift", "older", "retired", "unversioned"]
        if version and header and header.state != INITIALISING:  # it was rolled back by hand
            reasons += [None, "unfinished", "bad-header"]
        start = (progress_in(header) or Progress()).start
        if version and start and start <= layout.version:  # the build that it was upgraded from
            reasons.append("newer")
        elif header and header.layout_version > layout.version:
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
            words = objections(
                self._db,
                self._goal,
                found,
                self._consent,
                may_create=self._may_create,
                to_rows=to_rows,
            )
        if words and self._course.is_behind:
            assessment = Assessment(self._db, self._layout)
            better = assessment.way_past(self._course.drift(assessment), self._goal.version)
            words = f"{better}\n\nOtherwise: {words}" if better else words
        if words:
            self._refuse(words)

    def _refuse(self, way_out: str) -> NoReturn:
        if self._dry_run and self._plan:
            way_out += "\n\nThis is what it would run:\n\n" + "\n\n".join(_script(self._plan))
        state = _RENAMED if self._is_final and self._renames else advice.UNCHANGED
        way_out = advice.for_anyone(self._layout, way_out)
        report = self._report._replace(advice=f"{state} {way_out}", offers_repair=False)
        report.require_compatible()
        raise _RefusedError.about(self._db.label, report.advice, report)

    def _mend(self, backup: str | None, show: Callable[[str], object]) -> Receipt:
        db, planned = self._db, self._plan
        self._rename_back()
        if not (found := self._consider()):  # another may have won
            if self._built:
                after = self._verify(Audit(db, self._goal.name, additions=Additions(db)))
                return self._receipt(self._built, after)
            return Receipt.of("current", self._report, self._dry_run)
        is_new = planned is None or planned.changes != found.changes
        self._object(found, to_rows=is_new and self._is_final)
        goal, step, header = (
            self._goal,
            as_step(found, self._goal.version, self._losses),
            self._report.header,
        )
        if backup is not None and not self._dry_run:
            show("backing up")
            self._copy = db.back_up(backup, goal.version)
        unfinished, progress = progress_in(header), self._backing_out()
        audit, tally = Audit(db, goal.name, additions=self._course.additions()), Tally(db.label)
        observers = [*([Transcript()] if self._dry_run else []), *provers(db, goal), audit, tally]
        executor = Executor(db, goal, observers, show=show)
        if self._is_final:
            executor.editor.edits.require_privileges(step.statements)
        with db.writer.repairing(with_progress(header, progress)) if header else nullcontext():
            self._has_begun = True
            self._tidy(unfinished)
            executor.run([step])
        show("verifying")
        after, (record,) = self._verify(audit), tally.records
        if progress:
            changes = progress.lasting
        else:
            undone = range(goal.version + 1, (header.layout_version if header else 0) + 1)
            changes = backing.declared_since(db, self._layout, found.ddl, undone) if undone else []
        lasting = _remember(
            db, after.header, changes, goal.version, [*record.dropped, *found.missing]
        )
        notes = (*record.notes, *dict.fromkeys(map(_stays, lasting)))
        receipt = self._receipt([*self._renames, *self._built, *_script(found)], after)
        return receipt._replace(steps=(record._replace(notes=notes),), backup=self._copy)

    def _rename_back(self) -> None:
        db = self._db
        if not (self._version and self._report.header and self._report.header.state == UPGRADING):
            return
        self._report, self._weighed = judge(db, self._layout), None
        header, progress, renames = self._report.header, self._backing_out(), self._renames_back()
        if header and progress and renames:
            db.writer.checkpoint(with_progress(header, progress))
            self._tidy(progress_in(header))
            backing.rename(db, self._goal, header, progress, renames)
            db.writer.checkpoint(None)
            self._renames = [f"{sql};" for sql in renames]

    def _tidy(self, unfinished: Progress | None) -> None:
        if unfinished and unfinished.pending and self._is_final:
            self._db.writer.note_change()
            self._db.engine.announcements.tidy(self._db.session, unfinished.pending.evidence)

    def _verify(self, audit: Audit) -> Report:
        """No stamp can vouch for an older store whose shared objects are further on. It keeps the
        header that it has."""
        if self._course.is_behind:
            assessment = Assessment(self._db, self._goal)
            if blocking(assessment.differences(self._goal)) and not self._course.drift(assessment):
                audit.verify()
                return self._report
        return verified(self._db, self._goal, audit, self._report)

    def _receipt(self, statements: Iterable[str], report: Report) -> Receipt:
        header = self._report.header
        return Receipt(
            "repaired",
            self._db.label,
            header.layout_version if header else None,
            self._goal.version,
            dry_run=self._dry_run,
            unchecked=report.unchecked,
            statements=tuple(statements),
        )

    def _fail(self, error: UpgradeError) -> NoReturn:
        """Say what state the store is in, now that what could be rolled back has been."""
        db, after, left = self._db, self._report, "`layout check` shows what is left."
        problem = error.problem if error.location == NAME else str(error)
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
        state = advice.for_anyone(self._layout, f"{self._partly_done} {left}")
        message = printable(f"repair failed: {problem}\n\n{state}", keep="\n")
        label = printable(db.label, keep="\n")
        raise UpgradeError.about(label, message, after) from error.__cause__

    @property
    def _partly_done(self) -> str:
        return (
            f"{self._db.engine.title} cannot roll DDL back, so part of the repair may stand. No "
            "value was lost that you did not name. Correct the cause, and repair again."
        )

    def _texts(self) -> dict[tuple[str, str], str]:
        return {item.identity: item.sql for item in self._db.inventory().objects}

    def _is_untouched(self) -> bool:
        """The differences would not tell, since a repair also moves others' objects aside."""
        db = self._db
        with suppress(LayoutError, db.session.Error), readable(db):  # the connection may be lost
            return self._plan is not None and self._texts() == self._found
        return False


class _RefusedError(UpgradeError):
    """It already says what state the store is in."""


def _remember(
    db: Store, header: Header | None, changes: Sequence[Lasting], version: int, undone: list[str]
) -> list[Lasting]:
    """What an upgrade did to rows stays, so the next one must not do it again."""
    if not (header and changes):
        return []
    lasting = backing.still_lasting(db, changes, version, undone)
    backing.remember(db, header, [*lasting_in(header), *lasting])
    return lasting


def _require_sound(db: Store) -> None:
    """A server looks after its own pages. A row without its parent is no damage."""
    try:
        with db.reading():
            faults = [] if db.engine.is_server else db.damage()
    except UnfitStoreError as unfit:
        refusal(db, unfit.reason, str(unfit)).require_compatible()
    if faults := [fault for fault in faults if not fault.startswith("foreign key")]:
        summary = f"the integrity check found {plural(len(faults), 'problem')}: {faults[0]}"
        refusal(db, "damaged", summary).require_compatible()


def _stays(change: Lasting) -> str:
    return f"{change.name} stays as step {change.version} changed it: a repair puts no values back"


def _script(found: Plan) -> Iterator[str]:
    for change in found.changes:
        sql = found.ddl.terminated(change.sql)
        if change.rebuilds:
            sql = f"-- Rebuilt with its rows, indexes and triggers, to this definition:\n{sql}"
        yield sql
