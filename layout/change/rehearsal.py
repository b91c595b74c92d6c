"""Trying steps on an empty copy of the store's own schema, where they cannot be rolled back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from layout.change.executor import Executor
from layout.change.observer import Observer
from layout.change.observers import neighbours
from layout.change.observers.additions import Additions
from layout.change.observers.audit import Audit
from layout.change.observers.transcript import Transcript
from layout.change.policies import OneTransaction
from layout.change.steps.loading import Loaded
from layout.engines.base import Inventory, Rows
from layout.gate.verbs import readable
from layout.gate.verdicts import judge
from layout.model.catalog import Catalog
from layout.model.errors import InconclusiveError, LayoutError, NoScratchError, UpgradeError
from layout.model.log import tell
from layout.model.report import blocking, describe
from layout.source import Layout
from layout.sql.head import WRITES
from layout.sql.statement import Statement
from layout.store import Store

# Whatever else a Python step raises may be about the world outside the store.
_MISTAKES = (LayoutError, NameError, AttributeError, ImportError, TypeError)
_WHERE = "This was found on an empty copy of the store's schema, before any step ran on the store."


class _RetiredError(UpgradeError):
    """The steps leave what the layout has retired, and it has its own advice for that."""


class _Outcome(NamedTuple):
    """What the steps have made of the copy."""

    inventory: Inventory  # with the objects that were not copied
    has_retired: bool
    has_looked: bool  # at rows, of which the copy has none
    flaw: UpgradeError | None = None  # that the audit found


class Rehearsal:
    def __init__(
        self,
        db: Store,
        layout: Layout,
        steps: Sequence[Loaded],
        extra_columns: Sequence[str] = (),
        additions: Additions | None = None,
    ) -> None:
        self._additions = additions or Additions.of_upgrade(db)
        self._db, self._layout, self._steps, self._extra_columns = db, layout, steps, extra_columns
        self.transcript = Transcript()
        self.doubt: str | None = None  # why it could not tell, if it could not
        self.whole: list[Statement] = []  # all that the steps run, if no row could change that

    def run(self, is_overtaken: Callable[[], bool]) -> None:
        """Raise UpgradeError for what is sure to fail. No lock is held yet, so a failure does not
        count if someone else has begun the same work meanwhile."""
        db, session = self._db, self._db.session
        if not db.engine.transactional_ddl:
            statements = [each for step in self._steps for each in step.statements]
            neighbours.spare(db, neighbours.digests(db, self._layout.name), statements)
            self._additions.foretell(statements)
        try:
            with Store(db.engine.scratch.area(session.options, session)) as copy:
                untouched = self._fill(copy)
                outcome = copy.exclusively(lambda: self._try(copy, untouched))
            self._weigh(outcome)  # a comparison may need the area, and there may be only one
        except (NoScratchError, InconclusiveError) as error:
            self.doubt = str(error).partition("\n")[0]
            tell("%s: the steps could not be rehearsed: %s", db.label, self.doubt)
        except UpgradeError as error:
            if is_overtaken():
                return
            report = judge(db, self._layout) if isinstance(error, _RetiredError) else None
            if report and report.reason == "retired":
                report.require_compatible()
            raise UpgradeError.repeating(error, f"\n\n{_WHERE}") from error.__cause__

    def _fill(self, copy: Store) -> Catalog:
        """Returns the objects that it leaves out. A Python step could reach any."""
        db, steps = self._db, self._steps
        statements = [statement for step in steps for statement in step.statements]
        known = statements if all(step.is_sql for step in steps) else None
        return db.engine.rehearsal.copy(copy.session, db.session, known, self._layout.retired)

    def _try(self, copy: Store, untouched: Catalog) -> _Outcome:
        db, layout = self._db, self._layout
        additions = self._additions.within(copy)
        audit = Audit(copy, layout.name, self._extra_columns, has_rows=False, additions=additions)
        rows = _WithoutRows(copy)
        executor = Executor(copy, layout, [audit, rows, self.transcript], original=db)
        self.transcript.statements.clear()
        try:
            executor.run(self._steps, OneTransaction)
        except UpgradeError as error:
            cause = error.__cause__
            is_sure = isinstance(cause, (copy.session.Error, *_MISTAKES))
            if (
                not is_sure
                or rows.has_looked
                or db.engine.rehearsal.is_inconclusive(copy.session, cause)
            ):
                raise InconclusiveError.repeating(error) from None
            raise
        with readable(copy):
            inventory = copy.inventory()._replace(extra_schemas=db.session.extra_schemas)
            has_retired = any(map(copy.holds, layout.retired))
        inventory = inventory._replace(objects=[*inventory.objects, *untouched])
        try:
            audit.verify()
        except UpgradeError as error:
            return _Outcome(inventory, has_retired, rows.has_looked, error)
        return _Outcome(inventory, has_retired, rows.has_looked)

    def _weigh(self, outcome: _Outcome) -> None:
        expected, layout, error = self._db.expected, self._layout, outcome.flaw
        claim = expected.claim(layout)
        if found := blocking(
            expected.differences(layout, outcome.inventory, claim, layout.tolerate)
        ):
            failure = _RetiredError if outcome.has_retired else UpgradeError
            error = failure(f"the steps do not lead to {layout}\n\n{describe(found)}")
        if error and outcome.has_looked:
            raise InconclusiveError("a step's DDL may depend on the rows that it reads")
        if error:
            raise error
        if not outcome.has_looked:
            self.whole = self.transcript.statements


class _WithoutRows(Observer):
    """A Python step or a procedure that looks at rows may go another way when there are some."""

    def __init__(self, copy: Store) -> None:
        self._copy, self._has_looked = copy, False
        self._results: list[Rows] = []

    @property
    def has_looked(self) -> bool:
        return self._has_looked or self.attempt.has_walked or any(r.was_read for r in self._results)

    def before(self, statement: Statement) -> None:
        self._has_looked |= statement.verb in ("CALL", "DO")

    def after(self, statement: Statement, rows: Rows) -> None:
        if not self.attempt.step.is_sql and statement.verb != "SHOW":
            self._results.append(rows)

    def excuses(self, statement: Statement, error: BaseException) -> bool:
        """A row that the copy cannot take says nothing about the objects."""
        engine = self._copy.engine
        can_go_on = (
            self.attempt.step.is_sql and statement.verb in WRITES and not engine.transactional_ddl
        )
        return can_go_on and engine.rehearsal.is_inconclusive(self._copy.session, error)

    def end_step(self) -> None:
        self._has_looked = self.has_looked
