"""What must still hold after the steps, beside the layout itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from layout.change.attempt import Attempt
from layout.change.consent import Consent, refuse
from layout.change.observer import Observer
from layout.change.observers import neighbours
from layout.change.observers.additions import Additions
from layout.engines.base import Rows
from layout.engines.steps.edits import Edits, Faults
from layout.gate.verbs import readable
from layout.model.change.loss import Loss, fewer_rows
from layout.model.change.progress import Baseline, Progress
from layout.model.text import plural
from layout.sql.statement import Statement
from layout.store import Store

_ADDED = "added"  # in a baseline's `neighbours`, in place of a digest: it is the database owner's


class Audit(Observer):
    """Takes stock of a store before the first step, and holds the result to that. An upgrade that
    resumes is held to the store as it first was."""

    def __init__(
        self,
        db: Store,
        owner: str,
        extra_columns: Iterable[str] = (),
        baseline: Baseline | None = None,
        *,
        has_rows: bool = True,
        additions: Additions | None = None,
    ) -> None:
        """On a copy without rows, a foreign key that is broken says nothing."""
        self._db, self._owner, self._has_rows = db, owner, has_rows
        self._edits: Edits = db.engine.edit.Edits(db.session)
        self._consent = Consent(self._edits, ())
        self._has_renamed = False
        self._additions = additions or Additions.of_upgrade(db)
        if baseline:
            self._additions = self._additions.within(db, baseline.neighbours)
            self._faults: Faults = Counter({(f, None): n for f, n in baseline.faults.items()})
        else:
            # Otherwise each statement says which tables' foreign keys it could break.
            scanned: list[str] | None = None if self._edits.finds_violations and has_rows else []
            self._faults = self._edits.faults() + self._edits.violations(scanned)
            others = neighbours.digests(db, owner) | dict.fromkeys(self._additions.marks, _ADDED)
            baseline = Baseline(_totals(self._faults), scanned, others, [*extra_columns])
        self._baseline = baseline

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self._additions.begin_step(attempt)

    def foresee(self, statement: Statement) -> None:
        self.before(statement)

    def before(self, statement: Statement) -> None:
        neighbours.spare(self._db, self._baseline.neighbours, [statement])
        self._additions.before(statement)
        if self._has_rows:
            self._scan(self.attempt.impact(statement).unchecked)

    def after(self, statement: Statement, rows: Rows) -> None:
        self._additions.after(statement, rows)

    def before_commit(self) -> None:
        self._additions.before_commit()

    def _scan(self, tables: Collection[str]) -> None:
        """Note the violations that tables have, before a write that could add to them."""
        scanned = self._baseline.scanned
        if scanned is not None and (new := sorted({*tables} - {*scanned})):
            self._faults += self._edits.violations(new, scanned)
            self._baseline = self._baseline._replace(
                scanned=[*scanned, *new], faults=_totals(self._faults)
            )

    def end_step(self) -> None:
        origins, scanned = self.attempt.origins, self._baseline.scanned
        moved = {key for key, origin in origins.tables.items() if origin not in (None, key)}
        self._has_renamed |= bool(moved)
        if scanned:  # a table may have been written under a name that it has lost since
            self._baseline = self._baseline._replace(scanned=sorted({*scanned, *origins.tables}))
        self._additions.end_step()
        self.excuse(self.attempt.consent)

    def excuse(self, consent: Consent) -> None:
        baseline, self._consent = self._baseline, consent
        self._baseline = baseline._replace(
            extra_columns=[
                c for c in baseline.extra_columns if not consent.covers(*c.rsplit(".", 1))
            ],
            rows={table: n for table, n in baseline.rows.items() if not consent.covers(table)},
        )

    def noted(self, progress: Progress) -> Progress:
        return progress._replace(baseline=self._baseline)

    def verify(self) -> None:
        self._additions.verify()
        refuse(
            [
                *(line for loss in self._losses() for line in self._consent.lines(loss)),
                *self._problems(),
            ]
        )

    def _losses(self) -> Iterator[Loss]:
        db, baseline = self._db, self._baseline
        if not (baseline.extra_columns or baseline.rows):
            return
        with readable(db):
            for name in baseline.extra_columns:
                table, _, column = name.rpartition(".")
                if db.holds(table) and not db.holds(name):
                    yield Loss(table, column, f"column {name}, which no snapshot has, was dropped")
            for table, had in baseline.rows.items():
                query = f"SELECT count(*) FROM {self._edits.source_of(table)}"
                if db.holds(table) and (has := db.session.value(query)) < had:
                    yield fewer_rows(table, had, has)

    def _problems(self) -> Iterator[str]:
        before = {each for each in self._baseline.neighbours.items() if each[1] != _ADDED}
        touched = before ^ neighbours.digests(self._db, self._owner).items()
        for subject in sorted({subject for subject, _ in touched}):
            yield f"{subject} belongs to another layout, and was created, changed or dropped"
        for fault, count in self._new_faults().items():
            yield fault + (f" ({plural(count, 'row')})" if count > 1 else "")

    def _new_faults(self) -> Counter[str]:
        before = self._faults
        now = self._edits.faults() + self._edits.violations(self._baseline.scanned)
        # Where either side cannot name the rows, only their numbers can be compared.
        vague = {fault for fault, row in before + now if row is None}
        before, now = _blurred(before, vague), _blurred(now, vague)
        # A violation that was there already comes back under another name if a table was renamed.
        moved = {row for _, row in before - now if row is not None and self._has_renamed}
        return _totals(Counter({k: n for k, n in (now - before).items() if k[1] not in moved}))


def _blurred(faults: Faults, vague: Collection[str]) -> Faults:
    return Counter((fault, None if fault in vague else row) for fault, row in faults.elements())


def _totals(faults: Faults) -> Counter[str]:
    return Counter(fault for fault, _ in faults.elements())
