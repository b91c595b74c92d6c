"""Gathering what a receipt says of each step."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

from layout.change.attempt import Attempt
from layout.change.observer import Observer
from layout.change.receipt import StepRecord
from layout.engines.steps.tables import Harm, Table
from layout.model.change.loss import fewer_rows
from layout.model.change.progress import Progress, as_json
from layout.model.log import tell
from layout.sql.statement import Statement

_RESIZE = (Harm.DELETE, Harm.REMOVE, Harm.DROP)


class Tally(Observer):
    """On a server it counts only the tables that a step writes, and others' writes count too."""

    def __init__(self, label: str, earlier: Sequence[Any] = ()) -> None:
        self._label, self.records = label, [StepRecord.of_json(each) for each in earlier]

    def begin_step(self, attempt: Attempt) -> None:
        self.attempt, self._began = attempt, time.monotonic()
        self._found: dict[str, Table] = {}  # by origin, those that a statement has reached
        self._had: dict[str, int | None] = {}
        self._updated: set[str] = set()
        self._exact = [table.key for table in attempt.tables.counted()]
        for table in filter(None, map(attempt.tables.table, self._exact)):
            self._found[table.key], self._had[table.key] = table, attempt.tables.count(table)

    def foresee(self, statement: Statement) -> None:
        self.before(statement)

    def before(self, statement: Statement) -> None:
        tables, origins = self.attempt.tables, self.attempt.origins
        impact = self.attempt.impact(statement)
        reached = [(threat.table, threat.harm) for threat in impact.threats]
        reached += ((table, Harm.DELETE) for table in map(tables.table, impact.inserted) if table)
        for table, harm in reached:
            if origin := origins.of_table(table.key):
                columns = filter(None, (origins.of_column(table.key, c) for c in table.columns))
                self._found.setdefault(origin, table._replace(columns=dict.fromkeys(columns, "")))
                if harm in _RESIZE and origin not in self._had:
                    self._had[origin] = tables.count(table)
                elif harm is Harm.UPDATE:
                    self._updated.add(origin)

    def end_step(self) -> None:
        attempt = self.attempt
        successors = {origin: attempt.successor(origin) for origin in {*self._had, *self._updated}}
        present = {table.key: table for table in (*successors.values(), *attempt.made()) if table}
        has = {key: attempt.tables.count(table) for key, table in present.items()}
        had = {o: has[now.key] for o in self._updated if (now := successors[o])} | self._had
        self._require_no_fewer(successors, has)
        earlier = self.records[-1].rows if self.records else {}
        for key, (_, rows) in earlier.items():
            if rows is not None and key not in had and key not in has and attempt.tables.table(key):
                had[key] = has[key] = rows
        renamed = {o: key for key, o in attempt.origins.tables.items() if o and o != key}
        record = StepRecord(
            attempt.version,
            attempt.step.name,
            time.monotonic() - self._began,
            attempt.rows_changed,
            {key: (had.get(key), has.get(key)) for key in sorted(had | has)},
            attempt.counts,
            tuple(attempt.notes),
            tuple(self._dropped()),
            dict(sorted(renamed.items())),
        )
        tell("%s: %s", self._label, "\n".join(record.lines()).strip())
        self.records = [*self.records, record]

    def _require_no_fewer(
        self, successors: dict[str, Table | None], has: dict[str, int | None]
    ) -> None:
        """Exact counts show a loss that no statement's words gave away."""
        attempt = self.attempt
        for origin in self._exact:
            if (now := successors[origin]) and not attempt.is_declared(now):
                before, after = self._had[origin] or 0, has[now.key]
                if after is not None and after < before and not attempt.consent.covers(origin):
                    attempt.consent.refuse([fewer_rows(now.key, before, after)])

    def _dropped(self) -> Iterator[str]:
        attempt, origins = self.attempt, self.attempt.origins
        for origin, table in sorted(self._found.items()):
            if (now := attempt.successor(origin)) is None:
                yield from [] if table.keeper else [origin]
                continue
            is_replaced = origins.of_table(now.key) is None
            for column in table.columns:
                holder = column if is_replaced else origins.column_holding(now.key, column)
                if holder not in now.columns:
                    yield f"{origin}.{column}"

    def noted(self, progress: Progress) -> Progress:
        return progress._replace(records=as_json(self.records))

    def state(self) -> list[StepRecord]:
        return self.records

    def restore(self, state: list[StepRecord]) -> None:
        self.records = state
