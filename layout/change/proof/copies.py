"""Copies of the values that a transaction could change, to hold its result to."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from layout.change.attempt import Attempt
from layout.change.proof.comparison import Comparison, removed_rows
from layout.engines.steps.tables import Table
from layout.engines.steps.values import Before, Values
from layout.model.change.loss import Loss, fewer_rows
from layout.model.change.origins import Heir
from layout.model.text import plural


class Kept(NamedTuple):
    """What is known of one table as it was. The copies have its columns by their origins."""

    table: Table
    copies: tuple[Before, ...] = ()
    rows: int | None = None  # if there is no copy to count

    @property
    def columns(self) -> set[str]:
        return {column for copy in self.copies for column in copy.columns}


class Copies:
    def __init__(self, attempt: Attempt, values: Values) -> None:
        self._attempt, self._values = attempt, values
        self.kept: Mapping[str, Kept] = {}  # by origin. It is replaced, and never changed.

    def has(self, origin: str, columns: Collection[str]) -> bool:
        """Whether the table's rows are known, and the values of these origins."""
        return origin in self.kept and self.kept[origin].columns >= {*columns}

    def keep(self, origin: str, table: Table, columns: Collection[str]) -> None:
        """With no columns, only the number of its rows."""
        values, kept = self._values, self.kept.get(origin, Kept(table))
        with values.reading(table):
            values.lock(table)
            if not columns:
                kept = kept._replace(rows=values.count(table.source))
            else:
                kept = kept._replace(copies=(*kept.copies, self._copy(table, columns, kept)))
        self.kept = {**self.kept, origin: kept}

    def _copy(self, table: Table, columns: Collection[str], kept: Kept) -> Before:
        owed = self._attempt.owed(table, dict.fromkeys([*table.stored, *columns]))
        key = self._values.unique_key(table)
        if not owed.keys() >= {*key}:
            key = ()
        if key and {*key}.isdisjoint(columns):  # otherwise only a whole row tells which one it is
            owed = {
                c: o
                for c, o in owed.items()
                if c in key or (c in columns and o not in kept.columns)
            }
        by_origin = {origin: column for column, origin in owed.items()}
        return self._values.copy(table, by_origin, [owed[column] for column in key])

    def back_to(self, kept: Mapping[str, Kept]) -> None:
        """After a rollback."""
        for origin, now in self.kept.items():
            for copy in now.copies[len(kept[origin].copies) if origin in kept else 0 :]:
                self._values.forget(copy)
        self.kept = kept

    def settle(self) -> list[Loss]:
        """Compare, and drop the copies."""
        losses = [loss for origin, kept in self.kept.items() for loss in self._losses(origin, kept)]
        copies, self.kept = [copy for kept in self.kept.values() for copy in kept.copies], {}
        with self._values.reading():
            for copy in copies:
                self._values.drop(copy)
        return losses

    def _losses(self, origin: str, kept: Kept) -> list[Loss]:
        attempt, values = self._attempt, self._values
        now = attempt.successor(origin)
        is_named = any(attempt.consent.covers(name) for name in (origin, kept.table.keeper) if name)
        if is_named or (now and attempt.is_declared(now)):
            return []  # a Python step may declare a loss after it has happened
        if now:
            return self._against(origin, kept, now)
        with values.reading():
            rows = values.count(kept.copies[0].source) if kept.copies else kept.rows
        candidates = (t for t in attempt.made() if kept.copies and kept.columns & t.columns.keys())
        if not rows or any(not self._against(origin, kept, each) for each in candidates):
            return []
        text = f"table {origin} was dropped with {plural(rows, 'row')}"
        if not kept.copies:
            return [Loss(origin, "", text)]
        with values.reading():
            return [removed_rows(values, kept.copies[-1], origin, text)]

    def _against(self, origin: str, kept: Kept, now: Table) -> list[Loss]:
        attempt, values = self._attempt, self._values
        spare = [c for c in now.stored if attempt.origins.of_column(now.key, c) is None]
        losses: list[Loss] = []
        holders: dict[str, str | None] = {}
        with values.reading(now):
            if kept.rows is not None and (has := values.count(now.source)) < kept.rows:
                losses.append(fewer_rows(now.key, kept.rows, has))
            for copy in kept.copies:
                heirs = dict(self._heirs(origin, copy, now))
                comparison = Comparison(values, copy, now, now.key, heirs, spare)
                losses += comparison.losses()
                if not losses and attempt.fillings.is_copy(now.key, origin):
                    losses += comparison.revivals()
                holders |= {new: old for old, new in comparison.pairs}
        if not losses:  # a later transaction of the step must keep them where they are now
            if attempt.origins.of_table(now.key) is None:
                holders = {**dict.fromkeys(now.columns), **holders}
            heir = Heir(now.key, attempt.origins.of_table(now.key) or origin, holders)
            attempt.origins = attempt.origins.with_heir(heir)
        return losses

    def _heirs(self, origin: str, copy: Before, now: Table) -> Iterator[tuple[str, str | None]]:
        attempt, origins = self._attempt, self._attempt.origins
        for old in copy.columns:
            new = origins.column_holding(now.key, old)
            if new not in now.columns:
                is_made_again = old in now.columns and origins.of_column(now.key, old) is None
                new = old if is_made_again else None
            if not (attempt.consent.covers(origin, old) or (new and attempt.is_declared(now, new))):
                yield old, new
