"""Counting the rows that break what a change demands, for an upgrade and a repair alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from layout.change.rows.demands import Demand, between
from layout.change.rows.forecast import Forecast, may_demand
from layout.engines.ddl import Ddl
from layout.engines.probes import Misfits
from layout.gate.verbs import readable
from layout.model.text import plural, printable
from layout.source import Layout
from layout.sql.statement import Statement
from layout.store import Store

_NONE = Misfits(0, "")


class Look:
    """It changes nothing, and holds off no writer."""

    def __init__(self, db: Store, layout: Layout) -> None:
        self._db, self._layout = db, layout
        self._ddl = db.engine.plan.Ddl(db.session, (), ())
        self._rows = self._ddl.rows()
        self._asked: set[str] = set()
        self.broken: list[str] = []  # in words, each with the query that finds its rows
        self.unproved: list[str] = []  # what shows only when the statements run, in words

    def at_statements(self, statements: Sequence[Statement], start: int = 0) -> None:
        """Those before `start` are only followed."""
        if not any(map(may_demand, statements[start:])):
            return
        forecast = self._forecast()
        for number, statement in enumerate(statements):
            demands = forecast.demands(statement)
            answers = [self._ask(each, forecast.premises) for each in demands if number >= start]
            if not all(answers):
                self.unproved.append(f"whether the rows satisfy {statement.location}")

    def after(self, statements: Sequence[Statement]) -> None:
        """At the constraints that rest on a function which the statements replace."""
        if any(each.kind == "function" for each in statements):
            forecast = self._forecast()
            for statement in statements:
                forecast.demands(statement)
            for demand in forecast.of_new_functions():
                self._ask(demand, forecast.premises)

    def _forecast(self) -> Forecast:
        with readable(self._db):
            objects = self._db.inventory(self._layout).objects
        return Forecast(self._db, objects)

    def at(self, demands: Iterable[Demand]) -> None:
        for demand in demands:
            self._ask(demand, lambda _: [])

    def _ask(self, demand: Demand, premises_of: Callable[[str], list[Statement] | None]) -> bool:
        """Returns whether there was an answer."""
        conversion = demand.conversion
        question = demand.query or demand.computes
        if conversion:
            question = f"{conversion.value} {conversion.definition}"
        if not question or (premises := premises_of(question)) is None:
            return False
        question = f"{question} {self._ddl.source(demand.table)}"
        if question in self._asked:
            return True
        self._asked.add(question)
        for way in self._counted, self._raising:
            with suppress(self._db.session.Error), self._rows.supposing(premises, question):
                if (found := way(demand, bool(premises))) and found.number:
                    self.broken.append(_in_words(demand, found))
                if found:
                    return True
        return False  # the statement itself will say what is wrong

    def _counted(self, demand: Demand, is_supposed: bool) -> Misfits | None:
        if demand.conversion:
            return self._rows.misfits(demand.conversion) or _NONE
        if not demand.query:
            return None
        number, query = self._rows.count(demand.query), demand.query
        return Misfits(
            number, self._rows.pinned(demand.table, query) if number and is_supposed else query
        )

    def _raising(self, demand: Demand, is_supposed: bool) -> Misfits | None:
        if not demand.computes:
            return None
        found = self._rows.failing(demand.table, demand.computes)
        return found if found or demand.query else _NONE


def of_catalogs(ddl: Ddl) -> Iterator[Demand]:
    """What the new definitions demand of the tables that stay."""
    changed = [item for identity, item in ddl.new.items() if ddl.old.get(identity) != item]
    keys = {item.table or item.key for item in changed}
    for identity, table in ddl.new.items():
        if table.type == "table" and table.key in keys and identity in ddl.old:
            yield from between(ddl, ddl.old[identity], table)


def _in_words(demand: Demand, found: Misfits) -> str:
    rows = f"{plural(found.number, 'row')} {'breaks' if found.number == 1 else 'break'}"
    lines = [f"  table {demand.table.name}: {rows} {demand.rule}", f"    {found.query};"]
    if demand.lacks_value:
        lines.append("    Add the column without NOT NULL, and fill it first.")
    if found.remark:
        lines.append(f"    {found.remark}")
    return "\n".join(map(printable, lines))
