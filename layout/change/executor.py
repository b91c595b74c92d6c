"""The one loop that runs steps: for an upgrade, a repair, a rehearsal and a trial alike."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TypeVar

from layout import engines
from layout.change import scope
from layout.change.attempt import Attempt
from layout.change.consent import Consent
from layout.change.editor import Editor
from layout.change.observer import Observer, Observers
from layout.change.observers.record import Record
from layout.change.policies import Policy, Send, policy_for
from layout.change.steps.loading import Function, Loaded
from layout.change.steps.step import Step
from layout.drivers.connection import Parameters
from layout.engines.base import Rows
from layout.gate.verbs import readable
from layout.model.catalog import Catalog, Object
from layout.model.change.progress import Progress
from layout.model.errors import (
    EscapedStepError,
    InconclusiveError,
    LayoutError,
    LossError,
    NoScratchError,
    StoreUnavailableError,
    UpgradeError,
)
from layout.model.header import Header
from layout.model.log import tell
from layout.source import Layout
from layout.sql.statement import Statement
from layout.store import Store

_T = TypeVar("_T")


class Executor:
    """It runs steps under the write lock, or in its turn if they commit as they go."""

    def __init__(
        self,
        db: Store,
        layout: Layout,
        observers: Sequence[Observer],
        *,
        header: Header | None = None,
        progress: Progress | None = None,
        show: Callable[[str], object] | None = None,
        original: Store | None = None,
    ) -> None:
        """Given a `header`, it keeps its progress there. If `db` is only a copy, the `original` is
        the store whose definitions count."""
        self._db, self._layout, self._original = db, layout, original or db
        self.editor, self.show = Editor(db.session), show or (lambda _: None)
        self.record = Record(self.editor.edits, header, progress or Progress())
        self._observers = Observers([*observers, self.record])

    def run(self, steps: Iterable[Loaded], policy: type[Policy] | None = None) -> None:
        """Without a `policy`, each step has the one that its engine and its directives ask for."""
        for step in steps:
            self.show(step.name)
            tell("%s: running %s", self._db.label, step.name)
            self._run(step, policy or policy_for(self._db, step.directives.is_online))

    def _run(self, step: Loaded, policy: type[Policy]) -> None:
        db, edits, version = self._db, self.editor.edits, step.version or self._layout.version
        is_advised = bool(db.session.layout and db.session.layout.advice)
        consent = Consent(
            edits, step.directives.losses, by_flags=step.is_repair, is_advised=is_advised
        )
        self.attempt = Attempt(step, version, consent, db.engine.tables.Tables(db.session, version))
        self._own_layout = cache(partial(self._layout_of, version))
        self._policy = policy(db, self.editor, self.record, self._observers, self.attempt)
        self._failed_at: Statement | None = None
        self._refusal: LossError | None = None
        self.record.open(step)
        try:
            self._policy.start()
            with edits.scope(step.directives.is_online):
                if step.function:
                    self._call(step.function)
                for group in step.groups:
                    self._run_group(group)
            with self._blaming(step.name):
                self._policy.finish()
        except Exception:
            with suppress(LayoutError, db.session.Error):  # never hide the first error
                self._policy.abandon(self._failed_at)
            raise

    def _run_group(self, group: Sequence[Statement]) -> None:
        with self._blaming(group[0].location):
            left = [s for s in map(self.editor.admitted, group) if not self._is_done(s)]
        if len(group) > 1 and left:
            self._policy.together(lambda: self._run_all(left))
        else:
            self._run_all(left)

    def _run_all(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            with self._blaming(statement.location):
                for _ in self._perform(statement, self.editor.run):
                    pass

    def _call(self, function: Function) -> None:
        with self._blaming(self.attempt.step.name):
            result = function(Step(self, self._db.engine.name))
            if isinstance(result, GeneratorType | CoroutineType):
                result.close()
            if isinstance(result, GeneratorType | CoroutineType | AsyncGeneratorType):
                raise UpgradeError("a step must be a plain function, not async and not a generator")
            if self._refusal:
                raise self._refusal
            self._policy.require_transaction()
            self._complete_tables()

    def _is_done(self, statement: Statement) -> bool:
        if is_done := self._policy.is_done(statement):
            self.attempt.skipped(statement)
            if self.editor.edits.only_sets(statement):
                self._policy.read(lambda: self.editor.run(statement))
        return is_done

    def _perform(self, statement: Statement, send: Send) -> Rows:
        if self._refusal:  # a step that has caught one is refused again
            raise self._refusal
        self._failed_at = statement
        try:
            rows = self._policy.run(statement, send)
        except LossError as refusal:
            self._refusal = refusal
            raise
        self._failed_at = None
        self.attempt.rows_changed += rows.changed
        return rows

    # What a Python step does through its Step

    def execute(self, sql: str, parameters: Parameters) -> Rows:
        statement = self.editor.statement(sql)
        if self._is_done(statement):
            return Rows(())
        return self._perform(statement, partial(self.editor.run, parameters=parameters))

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> None:
        if self._db.engine.is_server:  # whatever makes them may run statements too
            rows = list(rows)
        self._perform(self.editor.statement(sql), partial(self.editor.run_many, rows=rows))

    def group(self) -> AbstractContextManager[None]:
        return self._policy.group()

    def read(self, work: Callable[[], _T]) -> _T:
        return self._policy.read(work)

    def create(self, item: Object) -> None:
        catalog = self.definitions(item.table or item.key)
        statements = self.editor.edits.creation(item, catalog)
        for sql in self._policy.as_it_creates(statements, item, catalog):
            self.execute(sql, ())

    def require_rebuilds(self) -> None:
        if "rebuild" not in self._db.engine.abilities:
            raise UpgradeError(f"rebuild {engines.only_for('rebuild', self._db.engine)}")

    def rebuild(self, create_table: str, columns: dict[str, str]) -> list[str]:
        """Returns notes for the receipt."""
        db = self._db
        rebuild = db.engine.rebuild.Rebuild(
            db.session, create_table, columns, self.attempt.added_to
        )
        rows_changed = self.attempt.rows_changed
        with self._policy.group(), rebuild.running():
            for sql in rebuild.statements():
                self.attempt.vouched = rebuild.exact
                self.execute(sql, ())
        self.attempt.rows_changed = rows_changed
        return rebuild.notes

    def _complete_tables(self) -> None:
        """Create what hangs on the tables that the step has made from their definitions."""
        db = self._db
        if hosts := {item.key for item in self.attempt.created if item.type in ("table", "view")}:
            with readable(db):
                there = scope.named(db, db.inventory().objects, hosts)
            made = {item.identity for item in there}
            for item in self.definitions(*hosts):
                if item.table in hosts and item.identity not in made:
                    self.create(item)

    def definitions(self, *names: str) -> Catalog:
        """Those of the step's own version. See `scope.named`."""
        source = self._original
        return scope.named(source, source.expected.rendering(self._own_layout()).objects, names)

    def _layout_of(self, version: int) -> Layout:
        layout = self._layout
        own = layout if version == layout.version else layout.snapshot_of(version)
        if own is None:
            raise UpgradeError(
                f"version {version} has no snapshot from which to take a definition. "
                "Ship the snapshots with the statements."
            )
        return own

    @contextmanager
    def _blaming(self, location: str) -> Iterator[None]:
        """Whatever a step raises is its own failure, unless the store failed it."""
        try:
            yield
        except (Exception, SystemExit) as error:  # sys.exit() would pass for success
            is_beyond = isinstance(
                error, StoreUnavailableError | InconclusiveError | NoScratchError
            )
            if is_beyond or self._db.session.is_outage(error):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            if lines := [frame.lineno for frame in frames if frame.filename == location]:
                location += f":{lines[-1]}"
            kind = "" if isinstance(error, LayoutError) else f"{type(error).__name__}: "
            failure = LossError if isinstance(error, LossError) else UpgradeError
            failure = EscapedStepError if self._policy.has_escaped else failure
            raise failure.at(location, f"{kind}{error}") from error
