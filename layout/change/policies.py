"""When a step's statements commit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from layout.change.attempt import Attempt
from layout.change.editor import Editor
from layout.change.observer import Observer
from layout.change.observers.record import Record, is_marked, recorded
from layout.engines.base import Rows
from layout.model.catalog import Catalog, Object
from layout.model.errors import LayoutError, UpgradeError
from layout.model.text import fold
from layout.sql.statement import Statement
from layout.store import Store, persistently

Send = Callable[[Statement], Rows]
_T = TypeVar("_T")


class Policy(ABC):
    """Made for one step. It tells the observers of each statement, and of each commit."""

    def __init__(
        self, db: Store, editor: Editor, record: Record, observers: Observer, attempt: Attempt
    ) -> None:
        self._db, self._editor, self._record = db, editor, record
        self._observers, self._attempt = observers, attempt
        self._savepoints: dict[str, Any] = {}  # the observers' state at each of the step's own

    def start(self) -> None:
        self._attempt.resume(self._record.progress)
        self._observers.begin_step(self._attempt)

    def is_done(self, statement: Statement) -> bool:
        return self._record.is_done(statement)

    @abstractmethod
    def run(self, statement: Statement, send: Send) -> Rows: ...

    @contextmanager
    def group(self) -> Iterator[None]:
        """The statements in the block commit together. If it raises, they are undone."""
        state = self._observers.state()
        self._editor.require_transaction()
        outer = self._attempt.group
        self._attempt.group = outer or object()
        try:
            with self._editor.savepoint():
                yield
        except BaseException:
            self._observers.restore(state)
            raise
        finally:
            self._attempt.group = outer

    def together(self, work: Callable[[], _T]) -> _T:
        """The same, for work that may be started again."""
        with self.group():
            return work()

    def read(self, work: Callable[[], _T]) -> _T:
        return work()

    def as_it_creates(self, statements: list[str], item: Object, catalog: Catalog) -> list[str]:
        return statements

    def require_transaction(self) -> None:
        """A step may have caught the error that ended it."""
        self._editor.require_transaction()

    def finish(self) -> None:
        self._observers.before_commit()
        self._observers.end_step()

    def abandon(self, statement: Statement | None) -> None:  # noqa: B027
        """The step has failed, at this statement if at any."""

    @property
    def has_escaped(self) -> bool:
        return self._editor.has_escaped

    def _require_alone(self) -> None:
        if self._attempt.group:
            raise UpgradeError("this statement commits by itself, so it cannot be in a transaction")

    def _observed(self, statement: Statement, send: Callable[[], Rows]) -> Rows:
        attempt, observers = self._attempt, self._observers
        if statement.verb != "ROLLBACK":  # which may be what mends a failed transaction
            self._editor.require_transaction()
        try:
            observers.before(statement)
            rows = send()
            observers.after(statement, rows)
        except BaseException as error:
            with suppress(self._db.session.Error):  # the connection may be lost
                attempt.tables.failed(statement)
            if not observers.excuses(statement, error):
                raise
            rows = Rows(())
        finally:
            attempt.leave()
        self._follow_savepoint(statement)
        return rows

    def _follow_savepoint(self, statement: Statement) -> None:
        if statement.verb not in ("SAVEPOINT", "ROLLBACK", "RELEASE"):
            return
        name = fold(statement.tokens[-1].value)
        states = self._savepoints.setdefault(name, [])
        if statement.verb == "SAVEPOINT":
            states.append(self._observers.state())
        elif statement.verb == "RELEASE":
            del states[-1:]
        elif states:
            self._observers.restore(states[-1])


class OneTransaction(Policy):
    """Nothing commits. Whoever runs the executor does that, after the last step."""

    def start(self) -> None:
        super().start()
        self._at_start = self._observers.state()
        self._observers.begin()

    def abandon(self, statement: Statement | None) -> None:
        if not self._db.engine.transactional_ddl:  # a rollback would leave the copies
            self._observers.restore(self._at_start)

    def run(self, statement: Statement, send: Send) -> Rows:
        is_on_copy = not self._db.engine.transactional_ddl  # where a commit does no harm
        if is_on_copy and self._attempt.impact(statement).is_final:
            self._require_alone()
            self._observers.before_commit()
            self._observers.foresee(statement)
        return self._observed(statement, lambda: send(statement))


class EachCommits(Policy):
    """For `transaction: none`. Each statement or group is proved, recorded and committed as one."""

    def __init__(
        self, db: Store, editor: Editor, record: Record, observers: Observer, attempt: Attempt
    ) -> None:
        super().__init__(db, editor, record, observers, attempt)
        self._online = db.engine.online
        self._edits = editor.edits
        self._written: object = None  # the header, as it is in the store

    def start(self) -> None:
        self._tidy()
        super().start()
        self.together(tuple)

    def run(self, statement: Statement, send: Send) -> Rows:
        if self._online.is_apart(statement) and self._db.session.is_store:
            if self._is_open:
                raise UpgradeError("this statement cannot be in a transaction with others")
            return self._apart(statement)
        return self.together(lambda: self._observed(statement, lambda: send(statement)))

    @contextmanager
    def group(self) -> Iterator[None]:
        if self._is_open:
            with super().group():
                yield
            return
        state, settings = self._observers.state(), self._edits.settings
        rows_changed, self._attempt.group = self._attempt.rows_changed, object()
        try:
            with self._online.transaction(self._db.session, self._edits.settings):
                self._editor.begin()
                self._observers.begin()
                yield
                self._editor.require_transaction()
                self._observers.before_commit()
                header = self._record.unfinished(self._observers)
                if header and header != self._written:
                    self._online.as_upgrader(self._db.session)
                    self._db.writer.record(header)
            self._written = header
            self._attempt.tables.committed()
        except BaseException:
            self._observers.restore(state)
            self._edits.settings, self._attempt.rows_changed = settings, rows_changed
            raise
        finally:
            self._attempt.group = None

    @property
    def _is_open(self) -> bool:
        return self._attempt.group is not None

    def together(self, work: Callable[[], _T]) -> _T:
        return work() if self._is_open else persistently(self.group, work)

    def read(self, work: Callable[[], _T]) -> _T:
        if self._is_open:
            return work()
        return persistently(
            lambda: self._online.transaction(self._db.session, self._edits.settings), work
        )

    def _apart(self, statement: Statement) -> Rows:
        session, rows = self._db.session, Rows(())

        def announce() -> None:
            self._attempt.leave()
            self._observers.foresee(statement)
            self._record.announce(statement, self._online.announce(session, statement))

        self.together(announce)
        assert self._record.progress.pending is not None
        try:
            self._online.run(session, self._record.progress.pending.evidence, self._edits.settings)
        except Exception:
            with suppress(LayoutError, session.Error):  # otherwise the next upgrade does it
                self._tidy()
            raise
        self.together(lambda: self._observers.after(statement, rows))
        self._attempt.leave()
        return rows

    def _tidy(self) -> None:
        if pending := self._record.progress.pending:
            self._record.resolve(self._online.tidy(self._db.session, pending.evidence))

    def as_it_creates(self, statements: list[str], item: Object, catalog: Catalog) -> list[str]:
        return statements if self._is_open else self._online.concurrently(statements, item, catalog)

    def require_transaction(self) -> None:
        """Each statement has its own."""

    def finish(self) -> None:
        self.together(super().finish)

    def abandon(self, statement: Statement | None) -> None:
        if statement:
            self._record.stop_at(statement)
        self.together(tuple)

    @property
    def has_escaped(self) -> bool:
        return False


class DdlCommits(Policy):
    """Where DDL commits by itself. Rows commit together with their record. A final statement
    cannot, so it is announced first, with the evidence by which the next attempt can tell whether
    it has run."""

    def __init__(
        self, db: Store, editor: Editor, record: Record, observers: Observer, attempt: Attempt
    ) -> None:
        super().__init__(db, editor, record, observers, attempt)
        self._announcements = db.engine.announcements
        self._has_rows = False  # that have not committed
        self._saved: Any = None  # the observers' state at the last commit

    def start(self) -> None:
        record, step = self._record, self._attempt.step
        self._editor.edits.restore(record.progress.variables)
        pending, done = record.progress.pending, len(record.progress.committed)
        if pending:
            following = recorded(step, self._editor.edits)[done : done + 1]
            self._resolve(next((s for s in following if is_marked(s, pending.statement)), None))
        super().start()
        self._save()
        if pending and not record.progress.pending:
            self._announcements.tidy(self._db.session, pending.evidence)

    def _resolve(self, statement: Statement | None) -> bool:
        """Of an interrupted attempt's last statement, which is given if the step still has it."""
        step, pending = self._attempt.step, self._record.progress.pending
        assert pending is not None
        has_run = self._announcements.has_run(self._db.session, pending.evidence, statement)
        if has_run is None and statement and step.is_sql:
            raise UpgradeError(
                f"{statement.location}: this statement was cut short, and a part of its work may "
                "have committed. Look at the store, and put what is left to do in its place."
            )
        if not (has_run or statement or step.is_sql or pending.origins):
            return False  # release 1 left it to the statement itself to say what it changes
        if has_run:
            self._announcements.tidy(self._db.session, pending.evidence)
        self._record.resolve(bool(has_run))
        self._db.writer.note_change()  # the header that was found must not come back
        return bool(has_run)

    def is_done(self, statement: Statement) -> bool:
        pending = self._record.progress.pending
        if (
            pending
            and pending is self._attempt.resumed.pending
            and is_marked(statement, pending.statement)
        ):
            return self._record.is_done(statement) or self._resolve(statement)
        return self._record.is_done(statement)

    def run(self, statement: Statement, send: Send) -> Rows:
        impact = self._attempt.impact(statement)
        if impact.is_final:
            return self._final(statement, send)
        self._has_rows |= impact.writes_rows
        rows = self._observed(statement, lambda: send(statement))
        self._commit_if_possible()
        return rows

    def _commit_if_possible(self) -> None:
        """A Python step starts again after a failure, so the less it has committed the better."""
        is_free = self._observers.can_commit and not any(self._savepoints.values())
        if self._attempt.step.is_sql and is_free and not self._attempt.group:
            self._observers.before_commit()
            self._save()

    def _final(self, statement: Statement, send: Send) -> Rows:
        session, announcements = self._db.session, self._announcements
        self._require_alone()
        self._editor.require_transaction()
        self._observers.before_commit()
        self._observers.foresee(statement)
        if self._has_rows:  # gathering the evidence may commit
            self._save()
        impact, before = self._attempt.impact(statement), self._record.state()
        written = {*impact.inserted, *(threat.table.key for threat in impact.threats)}
        evidence = announcements.announce(session, statement, sorted(written))
        self._record.announce(statement, evidence)
        self._save()

        def sending() -> Rows:
            self._attempt.tables.bridge(statement, self._attempt.following(statement))
            return send(announcements.sent(session, statement, evidence))

        try:
            rows = self._observed(statement, sending)
        except BaseException:
            self._after_failure(evidence, before)
            raise
        self._db.writer.note_change()
        announcements.tidy(session, evidence)
        self._observers.before_commit()
        self._save()
        return rows

    def _after_failure(self, evidence: dict[str, Any], before: Any) -> None:
        session = self._db.session
        with suppress(session.Error, LayoutError):  # the connection may be lost
            if self._announcements.has_run(session, evidence, None) is False:
                self._record.restore(before)
                self._save()
                self._announcements.tidy(session, evidence)
                return
        self._db.writer.note_change()

    @contextmanager
    def group(self) -> Iterator[None]:
        with super().group():
            yield
        self._commit_if_possible()

    def finish(self) -> None:
        super().finish()
        self._save()

    def abandon(self, statement: Statement | None) -> None:
        self._db.writer.roll_back()
        self._has_rows = False
        if self._saved is not None:
            self._observers.restore(self._saved)
            if statement:
                self._record.stop_at(statement)
                self._save()

    def _save(self) -> None:
        self._db.writer.checkpoint(
            self._record.unfinished(self._observers), has_rows=self._has_rows
        )
        self._has_rows, self._saved = False, self._observers.state()
        self._savepoints.clear()


def policy_for(db: Store, is_online: bool) -> type[Policy]:
    if not db.engine.transactional_ddl:
        return DdlCommits
    return EachCommits if is_online and "online" in db.engine.abilities else OneTransaction
