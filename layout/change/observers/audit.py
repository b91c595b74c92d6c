"""What must still hold after the steps, beside the layout itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256

from layout.change.consent import Consent, refuse
from layout.change.observer import Observer
from layout.engines.steps.edits import Edits, Faults
from layout.gate.verbs import readable
from layout.model.change.loss import Loss, fewer_rows
from layout.model.change.progress import Baseline, Progress
from layout.model.text import plural
from layout.sql.statement import Statement
from layout.store import Store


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
    ) -> None:
        """On a copy without rows, a foreign key that is broken says nothing."""
        self._db, self._owner, self._has_rows = db, owner, has_rows
        self._edits: Edits = db.engine.edit.Edits(db.session)
        self._consent = Consent(self._edits, ())
        self._has_renamed = False
        if baseline:
            self._faults: Faults = Counter({(f, None): n for f, n in baseline.faults.items()})
        else:
            # Where DDL commits, each statement says which tables' foreign keys it could break.
            scanned: list[str] | None = None if db.engine.transactional_ddl and has_rows else []
            self._faults = self._edits.faults(scanned)
            baseline = Baseline(
                _totals(self._faults), scanned, self._of_neighbours(), [*extra_columns]
            )
        self._baseline = baseline

    def foresee(self, statement: Statement) -> None:
        self.before(statement)

    def before(self, statement: Statement) -> None:
        if self._has_rows:
            self._scan(self.attempt.impact(statement).unchecked)

    def _scan(self, tables: Collection[str]) -> None:
        """Note the violations that tables have, before a write that could add to them."""
        scanned = self._baseline.scanned
        if scanned is not None and (new := sorted({*tables} - {*scanned})):
            self._faults += self._edits.faults(new) - self._edits.faults(())
            self._baseline = self._baseline._replace(
                scanned=[*scanned, *new], faults=_totals(self._faults)
            )

    def end_step(self) -> None:
        origins, scanned = self.attempt.origins, self._baseline.scanned
        moved = {key for key, origin in origins.tables.items() if origin not in (None, key)}
        self._has_renamed |= bool(moved)
        if scanned:  # a table may have been written under a name that it has lost since
            self._baseline = self._baseline._replace(scanned=sorted({*scanned, *origins.tables}))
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
        touched = self._baseline.neighbours.items() ^ self._of_neighbours().items()
        for subject in sorted({subject for subject, _ in touched}):
            yield f"{subject} belongs to another layout, and was created, changed or dropped"
        for fault, count in self._new_faults().items():
            yield fault + (f" ({plural(count, 'row')})" if count > 1 else "")

    def _new_faults(self) -> Counter[str]:
        before, now = self._faults, self._edits.faults(self._baseline.scanned)
        # Where either side cannot name the rows, only their numbers can be compared.
        vague = {fault for fault, row in before + now if row is None}
        before, now = _blurred(before, vague), _blurred(now, vague)
        # A violation that was there already comes back under another name if a table was renamed.
        moved = {row for _, row in before - now if row is not None and self._has_renamed}
        return _totals(Counter({k: n for k, n in (now - before).items() if k[1] not in moved}))

    def _of_neighbours(self) -> dict[str, str]:
        """A digest of each thing in the store that is another layout's."""
        with readable(self._db):
            headers = [h for h in self._db.headers().values() if h.name != self._owner]
            inventory = self._db.inventory().objects if headers else ()
        texts = {f'the header of "{header.name}"': ascii(header) for header in headers}
        for header in headers:
            for item in self._db.claim_of(header).select(inventory):
                texts[f"{item.type} {item.name}"] = ascii(item.sql)
        return {subject: sha256(text.encode()).hexdigest()[:16] for subject, text in texts.items()}


def _blurred(faults: Faults, vague: Collection[str]) -> Faults:
    return Counter((fault, None if fault in vague else row) for fault, row in faults.elements())


def _totals(faults: Faults) -> Counter[str]:
    return Counter(fault for fault, _ in faults.elements())
