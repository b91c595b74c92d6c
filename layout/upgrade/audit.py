"""What must still hold after the steps, beside the layout itself."""

from __future__ import annotations

from collections.abc import Iterator

from layout.catalog import Catalog
from layout.claims import Claim
from layout.engines.protocol import Editor, Store
from layout.gate import readable
from layout.header import Header
from layout.text import fold, plural


class Audit:
    """Takes stock of a store before the first step, and again after each."""

    def __init__(self, db: Store, editor: Editor, neighbours: list[Header]) -> None:
        self._db, self._editor, self._neighbours = db, editor, neighbours
        self._take_stock()
        self._least = dict(self._rows)
        self._theirs = self._of_neighbours()
        self._tables = set(self._rows)
        self._faults = editor.faults()

    def after_step(self, losses: set[str]) -> dict[str, tuple[int | None, int | None]]:
        """Each table's rows before and after. A declared loss excuses this step, not the next."""
        before = self._rows
        self._take_stock()
        for table, count in self._rows.items():
            if table not in self._least or fold(table) in losses:
                self._least[table] = count
        return {t: (before.get(t), self._rows.get(t)) for t in sorted({*before, *self._rows})}

    def problems(self) -> Iterator[str]:
        for table, count in self._rows.items():
            if count < self._least[table]:
                yield (
                    f"table {table} had {plural(self._least[table], 'row')} and now has {count:,}. "
                    f'If that is meant, declare it: step.allow_loss("{table}"), '
                    f"or `-- allow_loss: {table}` in SQL."
                )
        for kind, name, _ in sorted(self._theirs - self._of_neighbours()):
            yield f"{kind} {name} belongs to another layout, and was changed or dropped"
        yield from self._new_faults()

    def _new_faults(self) -> Iterator[str]:
        now = self._editor.faults()
        new, mended = now - self._faults, self._faults - now
        # A violation that was there already comes back under another name if a table was renamed.
        renamed = self._tables - set(self._rows) and set(self._rows) - self._tables
        moved = {row for _, row in mended if row is not None} if renamed else set()
        totals: dict[str, int] = {}
        for (fault, row), count in new.items():
            if row not in moved:
                totals[fault] = totals.get(fault, 0) + count
        for fault, count in totals.items():
            yield fault + (f" ({plural(count, 'row')})" if count > 1 else "")

    def _take_stock(self) -> None:
        with readable(self._db):
            self._inventory: Catalog = self._db.inventory()
            self._rows = self._editor.row_counts(o for o in self._inventory if o.type == "table")

    def _of_neighbours(self) -> set[tuple[str, str, str]]:
        return {
            (item.type, item.name, item.sql)
            for header in self._neighbours
            for item in Claim.of_header(header).select(self._inventory)
        }
