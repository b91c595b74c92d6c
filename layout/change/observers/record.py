"""Keeping the record of progress, so that nothing which has committed ever runs twice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from layout.change.attempt import Attempt
from layout.change.observer import Observer
from layout.change.steps.loading import Loaded
from layout.engines.base import Rows
from layout.engines.steps.edits import Edits
from layout.engines.steps.tables import Harm, Threat
from layout.model.change.progress import Lasting, Mark, Pending, Progress, with_progress
from layout.model.errors import UpgradeError
from layout.model.header import UPGRADING, Header, digest
from layout.sql.head import WRITES
from layout.sql.statement import Statement


def mark_of(statement: Statement) -> Mark:
    """Its digest ignores spacing, comments and the case of keywords."""
    spelling = digest(ascii(token.word or token.text).encode() for token in statement.tokens)
    head = statement.head
    words = [
        statement.verb,
        head.kind.upper() if statement.verb in ("CREATE", "ALTER", "DROP") else "",
    ]
    return Mark(spelling[:16], " ".join(filter(None, [*words, head.name.text[:80]])))


def is_marked(statement: Statement, mark: Mark) -> bool:
    return mark.digest in ("", *_digests(statement))


def _digests(statement: Statement) -> Iterator[str]:
    """Ours, and those that release 1 kept on MySQL and on PostgreSQL."""
    yield mark_of(statement).digest
    yield sha256(statement.sql.encode("utf-8", "surrogatepass")).hexdigest()[:32]
    yield digest([ascii(statement.sql).encode()])[:16]


class Record(Observer):
    """Without a header, it is kept only in memory, and nothing can resume."""

    def __init__(self, edits: Edits, header: Header | None, progress: Progress) -> None:
        self._edits, self.header = edits, header
        since = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        self.progress = progress._replace(since=progress.since or since)
        self.version = header.layout_version if header else 0  # the last that is complete

    def unfinished(self, observers: Observer) -> Header | None:
        """The header that says how far the upgrade has come."""
        if self.header is None:
            return None
        header = self.header._replace(layout_version=self.version, state=UPGRADING)
        return with_progress(header, observers.noted(self.progress))

    def open(self, step: Loaded) -> None:
        """Before a step, which goes on from its record if it has begun."""
        progress = self.progress
        if not progress.has_begun:
            progress = progress.for_next_step()._replace(is_sql=step.is_sql)
        self.progress = progress._replace(step=step.name, at="")

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self._to_skip = len(self.progress.committed)
        self._to_pass = Counter(mark.digest for mark in self.progress.committed)
        self._changes: list[Lasting] = []  # of the statement that is next
        self._recorded = recorded(attempt.step, self._edits)

    def is_done(self, statement: Statement) -> bool:
        """A SQL step goes on at its next statement. A Python step starts again, less its DDL."""
        if self.attempt.step.is_sql:
            if is_done := self._to_skip > 0 and not self._edits.is_setting(statement):
                self._to_skip -= 1
            return is_done
        if self._to_pass.total() and self._edits.defines(statement):
            for each in _digests(statement):
                if self._to_pass[each]:
                    self._to_pass[each] -= 1
                    return True
        return False

    def foresee(self, statement: Statement) -> None:
        self.before(statement)

    def before(self, statement: Statement) -> None:
        attempt = self.attempt
        self._changes = self._lasting(statement)  # by the names that hold before it
        if attempt.step.is_sql:
            return
        if self._may_be_respelled(statement) or self._may_repeat_unrecorded(statement):
            require_repeatable(attempt.step)

    def _may_be_respelled(self, statement: Statement) -> bool:
        """Whether it changes values as some DDL has, which the step has not come to again."""
        if not self._to_pass.total():
            return False
        resumed, label = self.attempt.resumed, mark_of(statement).label
        missed = {mark.label for mark in resumed.committed if self._to_pass[mark.digest]}
        if label not in missed:
            return False
        moves = not statement.words.isdisjoint({"RENAME", "CHANGE"})
        return moves or any(each in resumed.lasting for each in self._changes)

    def _may_repeat_unrecorded(self, statement: Statement) -> bool:
        """Release 1 kept no record of a Python step's writes."""
        progress, attempt = self.progress, self.attempt
        if progress.is_sql is not None:
            return False
        is_behind = self._to_pass.total() or attempt.resumed.pending is progress.pending is not None
        is_unknown = progress.has_written is None or bool(is_behind)
        return is_unknown and attempt.impact(statement).writes_rows

    def after(self, statement: Statement, rows: Rows) -> None:
        progress, step = self.progress, self.attempt.step
        if self._edits.defines(statement) or (
            step.is_sql and not self._edits.is_setting(statement)
        ):
            progress = progress._replace(committed=[*progress.committed, mark_of(statement)])
        elif not step.is_sql and self.attempt.impact(statement).writes_rows:
            progress = progress._replace(has_written=True)
        if progress.pending and is_marked(statement, progress.pending.statement):
            progress = progress._replace(pending=None)
        elif (rows.changed or statement.verb not in WRITES) and (new := self._new_changes()):
            progress = progress._replace(lasting=[*progress.lasting, *new])
        self.progress = progress._replace(at="")

    def announce(self, statement: Statement, evidence: Mapping[str, Any]) -> None:
        """The next commit says that the statement may have begun."""
        progress, attempt = self.progress, self.attempt
        lasting = self._new_changes()
        pending = Pending(mark_of(statement), evidence, attempt.forecast(statement), lasting)
        is_write = not (attempt.step.is_sql or self._edits.defines(statement))
        self.progress = progress._replace(
            pending=pending,
            has_written=is_write or progress.has_written,
            lasting=[*progress.lasting, *lasting],
        )

    def resolve(self, has_run: bool) -> None:
        """What became of the statement that was announced last."""
        self.progress = resolved(self.progress, has_run)

    def _lasting(self, statement: Statement) -> list[Lasting]:
        """What it does that would do harm if it were done again, after a repair has backed out."""
        attempt, origins = self.attempt, self.attempt.origins
        impact = attempt.impact(statement)
        changed = [(table, "") for table in impact.inserted]
        for threat in impact.threats:
            changed += ((threat.table.key, part) for part in self._unproved(threat))
        if not changed:
            return []
        mark = mark_of(statement) if attempt.step.is_sql else Mark("", "a write")
        found = []
        for key, column in changed:
            origin, part = origins.of_table(key), column and origins.of_column(key, column)
            if origin is not None and part is not None:
                found.append(Lasting(attempt.version, mark, origin, part))
        return found

    def _unproved(self, threat: Threat) -> list[str]:
        """The columns that it may really change, or "" for all. A conversion can be made twice."""
        attempt, (harm, table, columns, *_) = self.attempt, threat
        if harm is Harm.CONVERT:
            return []
        if not columns and attempt.is_declared(table):
            return [""]
        columns = columns or table.stored  # its rows may come back with other values
        is_proved = harm is Harm.DROP_COLUMNS or attempt.step.directives.proves_overwrites
        proved = attempt.owed(table, columns) if is_proved else {}
        return [column for column in columns if column not in proved]

    def _new_changes(self) -> list[Lasting]:
        return [each for each in self._changes if each not in self.progress.lasting]

    def stop_at(self, statement: Statement) -> None:
        self.progress = self.progress._replace(at=_place(statement, self.attempt.step))

    def end_step(self) -> None:
        attempt, progress = self.attempt, self.progress
        renames = [*progress.renames, (attempt.version, attempt.origins)]
        self.progress = progress._replace(is_complete=True, is_legacy=False, renames=renames, at="")
        self.version = attempt.version

    def noted(self, progress: Progress) -> Progress:
        if self._recorded[len(progress.committed) :] and not progress.at:
            following = self._recorded[len(progress.committed)]
            progress = progress._replace(at=_place(following, self.attempt.step))
        return progress._replace(origins=self.attempt.origins, variables=self._edits.variables())

    def state(self) -> tuple[Progress, int]:
        return self.progress, self.version

    def restore(self, state: tuple[Progress, int]) -> None:
        self.progress, self.version = state


def resolved(progress: Progress, has_run: bool) -> Progress:
    pending = progress.pending
    assert pending is not None
    if not has_run:
        lasting = [each for each in progress.lasting if each not in pending.lasting]
        return progress._replace(pending=None, lasting=lasting)
    committed = [*progress.committed, pending.statement]
    return progress._replace(
        pending=None, committed=committed, origins=pending.origins or progress.origins
    )


def _place(statement: Statement, step: Loaded) -> str:
    label = mark_of(statement).label
    return f"{label}, on line {statement.line}" if step.is_sql else label


def recorded(step: Loaded, edits: Edits) -> list[Statement]:
    """Those of a SQL step's statements that a record counts."""
    return [statement for statement in step.statements if not edits.is_setting(statement)]


def require_repeatable(step: Loaded) -> None:
    if not step.directives.is_repeatable:
        raise UpgradeError(
            f"{step.name}: rows that it wrote may have committed, and a Python step starts again "
            "from its top. Make sure that its writes do no harm if they are made again, or take "
            "out those that were made. Then give it `repeatable = True`."
        )
