"""One leg of an upgrade: the steps up to the next that commits as it goes, and then that one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile

from layout.change.consent import Consent
from layout.change.executor import Executor
from layout.change.foresight import Foresight
from layout.change.observer import Observers
from layout.change.observers.audit import Audit
from layout.change.observers.tally import Tally
from layout.change.observers.transcript import Transcript
from layout.change.proof import provers
from layout.change.receipt import StepRecord
from layout.change.steps.directives import directives_of
from layout.change.steps.loading import Loaded
from layout.change.upgrade.resuming import left_of, require_safe
from layout.change.upgrade.route import Route
from layout.change.verification import verified
from layout.gate.verbs import new_header
from layout.gate.verdicts import as_version
from layout.model.change.progress import Progress, progress_in, with_progress
from layout.model.errors import LayoutError
from layout.model.header import READY, UPGRADING, Header
from layout.model.report import Report
from layout.source import Layout
from layout.store import Store, persistently


def is_online(db: Store, step: Loaded) -> bool:
    """Nothing ever commits in a scratch area."""
    return "online" in db.engine.abilities and db.session.is_store and step.directives.is_online


class Leg:
    """It is made and run under the write lock. An online step is left for `run_online`."""

    def __init__(
        self,
        db: Store,
        layout: Layout,
        route: Route,
        before: Report,
        steps: Sequence[Loaded],
        show: Callable[[str], object],
        dry_run: bool,
    ) -> None:
        self._db, self._layout, self._before, self._steps, self._show = (
            db,
            layout,
            before,
            steps,
            show,
        )
        # A header must name some version.
        header = before.header or new_header(layout, UPGRADING)._replace(
            layout_version=route.start or 1
        )
        progress = progress_in(before.header) or Progress(
            start=route.start, is_legacy=route.start is None
        )
        self._audit = Audit(db, layout.name, route.extra_columns, progress.baseline)
        self._tally, self.transcript = Tally(db.label, progress.records), Transcript()
        observers = [*provers(db, layout), self._audit, self._tally]
        if dry_run:
            observers.insert(0, self.transcript)
        self._executor = Executor(
            db, layout, observers, header=header, progress=progress, show=show
        )
        self._resting: Header | None = None  # what the store goes back to, if nothing more commits
        editor = self._executor.editor
        require_safe(steps, before.header, editor.edits)
        for source in route.committed:
            self._audit.excuse(
                Consent(editor.edits, directives_of(source, editor.dialect, {}).losses)
            )

    @property
    def records(self) -> list[StepRecord]:
        return self._tally.records

    def run(self) -> Report | None:
        """Returns the verdict if it has arrived, and None if an online step is next."""
        db = self._db
        first = list(takewhile(lambda step: not is_online(db, step), self._steps))
        if not db.engine.transactional_ddl:
            self._look_ahead()
        self._executor.run(first)
        if len(first) == len(self._steps):
            self._show("verifying")
            return verified(db, self._layout, self._audit, self._before)
        self._next = self._steps[len(first)]
        record = self._executor.record
        if not record.progress.has_begun:
            self._resting = self._sound_header(has_moved=bool(first))
        record.header = self._admitting(self._resting or record.header)
        record.open(self._next)
        unfinished = record.unfinished(Observers([self._audit, self._tally]))
        assert unfinished is not None
        db.writer.record(unfinished)
        return None

    def _look_ahead(self) -> None:
        db, edits = self._db, self._executor.editor.edits
        progress = self._executor.record.progress
        steps = left_of(self._steps, progress, edits)
        edits.require_privileges([statement for step in steps for statement in step.statements])
        if not progress.has_begun:
            Foresight(db, self._layout, only_reads=False).look(steps)

    def _sound_header(self, *, has_moved: bool) -> Header | None:
        """Before a commit on the way. Without a snapshot, the objects cannot be compared."""
        layout, record, found = self._layout, self._executor.record, self._before.header
        if not has_moved and (found is None or found.state == READY):
            return found
        version = record.version
        oldest = layout.compatible_from or version
        if snapshot := layout.snapshot_of(version):
            oldest = min(oldest, snapshot.compatible_from or version)
            reached = as_version(layout, snapshot).replace(
                compatible_from=oldest if oldest < version else None
            )
            return verified(self._db, reached, self._audit, self._before).header
        self._audit.verify()
        if (
            found is None
            or record.progress.is_legacy
            or found.record_format != layout.record_format
        ):
            return None  # nothing says which format its records have now
        details = {
            k: v
            for k, v in with_progress(found, None).details.items()
            if k not in ("layout", "target")
        }
        return found._replace(
            layout_version=version,
            state=READY,
            compatible_from=oldest if oldest < version else None,
            details=details,
        )

    def _admitting(self, header: Header | None) -> Header | None:
        """Builds that `compatible_from` admits go on using the store meanwhile."""
        layout = self._layout
        if header is None or not layout.compatible_from or self._executor.record.progress.is_legacy:
            return header
        details = {**header.details, "target": layout.version}
        return header._replace(compatible_from=layout.compatible_from, details=details)

    def run_online(self) -> None:
        """Once the write lock has been released."""
        db, resting = self._db, self._resting
        try:
            self._executor.run([self._next])
        except Exception:
            if resting and not self._executor.record.progress.has_begun:
                with suppress(LayoutError, db.session.Error):  # otherwise the next upgrade goes on
                    persistently(
                        lambda: db.engine.online.transaction(db.session, {}),
                        lambda: db.writer.record(resting),
                    )
            raise
