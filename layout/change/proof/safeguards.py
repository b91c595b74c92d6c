"""Proving that a step keeps the counters, the row security and the policies that it found."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from layout.change.attempt import Attempt
from layout.change.observer import Observer
from layout.engines.base import Rows
from layout.model.change.loss import COUNTER, Loss, Safeguard
from layout.model.change.progress import Progress
from layout.sql.statement import Statement

_Found = Mapping[object, Safeguard]  # each under the names that the step found


class Safeguards(Observer):
    """A table that takes another's place is given its counter. All else must be declared."""

    def __init__(self, *, only_notes: bool = False, is_public: bool = False) -> None:
        """On a store without rows, `only_notes` finds what one that is in use would lose."""
        self._only_notes, self._is_public = only_notes, is_public
        self.noted_losses: dict[Loss, Statement | None] = {}

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self._found: _Found = {_identity(each): each for each in attempt.resumed.safeguards}
        self._last: Statement | None = None  # that could have weakened one
        self._is_due = False

    def foresee(self, statement: Statement) -> None:
        self._note(statement)
        self._refuse(self._as_found(self.attempt.tables.doomed(statement)), statement)

    def before(self, statement: Statement) -> None:
        if self._only_notes:  # a counter that was never used cannot be seen to go back
            self.foresee(statement)
            return
        self._note(statement)
        if self.attempt.impact(statement).is_final:  # a kill could come right after it
            self._bequeath()

    def _bequeath(self) -> None:
        for heir in self.attempt.heirs:
            for found in self._found.values():
                if (found.kind, found.table) == (COUNTER, heir.origin) and found.level:
                    self.attempt.tables.raise_counter(found._replace(table=heir.table))

    def _note(self, statement: Statement) -> None:
        if found := list(self._as_found(self.attempt.tables.safeguards(statement))):
            self._found = {**{_identity(each): each for each in found}, **self._found}
            self._last, self._is_due = statement, True

    def _as_found(self, safeguards: Iterable[Safeguard]) -> Iterator[Safeguard]:
        origins = self.attempt.origins
        for each in safeguards:
            table = origins.of_table(each.table)
            part = each.part and origins.of_column(each.table, each.part)
            if table is not None and part is not None:
                yield each._replace(table=table, part=part)

    def after(self, statement: Statement, rows: Rows) -> None:
        if statement.kind != "table" or statement.verb not in ("CREATE", "ALTER", "DROP", "RENAME"):
            return
        self._inherit()

    def _inherit(self) -> None:
        attempt = self.attempt
        for found in self._found.values():
            if found.table in attempt.origins.dropped and (now := self._now(found)):
                self._is_due = True
                if found.kind == COUNTER and found.level and not self._is_declared(found):
                    attempt.tables.raise_counter(now)

    def before_commit(self) -> None:
        """A counter may be on its way from one table or sequence to another."""
        is_due, self._is_due = self._is_due, False
        if is_due:
            weakened = (each for each in self._weakened() if not self._is_on_its_way(each))
            self._refuse(weakened, self._last)

    def end_step(self) -> None:
        self._inherit()
        self._refuse(self._weakened(), self._last)

    def _is_on_its_way(self, found: Safeguard) -> bool:
        if found.kind == COUNTER and found.table in self.attempt.origins.dropped:
            return True
        if not (found.kind == COUNTER and found.part and found.identity):
            return False
        return _holds(self.attempt.tables.level(found._replace(part="")), found)

    def _weakened(self) -> Iterator[Safeguard]:
        for found in self._found.values():
            if (now := self._now(found)) and not _holds(self.attempt.tables.level(now), found):
                yield found

    def _now(self, found: Safeguard) -> Safeguard | None:
        """Under its present names. None if it has gone with its table or its column."""
        origins, table = self.attempt.origins, self.attempt.successor(found.table)
        if table is None:
            return None if found.table in origins.dropped else found
        part = found.part and (origins.column_holding(table.key, found.part) or found.part)
        if found.kind == COUNTER and part and part not in table.columns:
            return None
        return found._replace(table=table.key, part=part)

    def _is_declared(self, found: Safeguard) -> bool:
        names = (found, self._now(found) or found)
        return any(self.attempt.consent.covers(each.table, each.part) for each in names)

    def _refuse(self, weakened: Iterable[Safeguard], statement: Statement | None) -> None:
        losses = [
            Loss(each.table, each.part, _WORDS.get(each.kind, "{} would be lost").format(each))
            for each in weakened
            if (each.level or self._only_notes) and not self._is_declared(each)
        ]
        if self._only_notes:
            self.noted_losses = {**dict.fromkeys(losses, statement), **self.noted_losses}
        else:
            self.attempt.consent.refuse(losses)

    def noted(self, progress: Progress) -> Progress:
        kept = [each for each in self._found.values() if not self._is_withheld(each)]
        return progress._replace(safeguards=kept)

    def _is_withheld(self, found: Safeguard) -> bool:
        """A header that everyone reads tells of no counter that can be read again in the store."""
        if found.kind != COUNTER or not self._is_public:
            return False
        now = None if found.table in self.attempt.origins.dropped else self._now(found)
        return now is not None and _holds(self.attempt.tables.level(now), found)

    def state(self) -> _Found:
        return self._found

    def restore(self, state: _Found) -> None:
        self._found = state


_WORDS = {COUNTER: "{} would be lost or go back, so that its numbers could be used again"}


def _identity(safeguard: Safeguard) -> object:
    return safeguard.kind, safeguard.identity or (safeguard.table, safeguard.part)


def _holds(level: int | None, found: Safeguard) -> bool:
    return level is not None and level >= found.level
