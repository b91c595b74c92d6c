"""Holding a table to the values that it, or its predecessor, had."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from layout.engines.steps.tables import Table
from layout.engines.steps.values import Before, Join, Pairs, Values, change_in, described
from layout.model.change.loss import Loss, differ, fewer_rows
from layout.model.text import plural

_SHOWN_COLUMNS = 4  # of a row that has gone


class Comparison:
    """`heirs` has the column that should hold each old one's values, or None if there is none.
    Such values may have moved into one of the `spare` columns."""

    def __init__(
        self,
        values: Values,
        before: Before,
        now: Table,
        name: str,
        heirs: Mapping[str, str | None],
        spare: Sequence[str],
    ) -> None:
        self._values, self._before, self._now, self._name = values, before, now, name
        self._spare = spare
        self._dropped = [old for old, new in heirs.items() if new is None]
        self.pairs = [(old, new) for old, new in heirs.items() if new]  # and those that moved
        key = [(old, new) for old, new in self.pairs if old in before.key]
        is_keyed = key and len(key) == len(before.key) and values.can_join(before, now, key)
        self._join = Join(values, before, now, key) if is_keyed else None

    def losses(self, *, overwrites: bool = True) -> Iterator[Loss]:
        """Without `overwrites`, the rows are only counted."""
        if not (overwrites and self.pairs):
            yield from self._of_number(())
        elif not self._values.is_unchanged(self._before, self._now, self.pairs):
            yield from self._by_key(self._join) if self._join else self._without_key()
        for old in self._dropped:
            if not (held := self._values.count(self._before.source, self._before.columns[old])):
                continue
            if new := next((each for each in self._spare if self._has_moved(old, each)), None):
                self.pairs.append((old, new))
            else:
                yield dropped_column(self._values, self._before, self._name, old, held)

    def revivals(self) -> list[Loss]:
        """For a table that is meant to have the old one's rows and no others."""
        had, has = map(self._values.count, (self._before.source, self._now.source))
        rows = plural(has - had, "row")
        text = f"{rows} left table {self._name} after the step had copied it, and would come back"
        return [Loss(self._name, "", text)] if has > had else []

    def _of_number(self, rows: tuple[str, ...]) -> list[Loss]:
        had, has = map(self._values.count, (self._before.source, self._now.source))
        return [fewer_rows(self._name, had, has, rows)] if has < had else []

    def _by_key(self, join: Join) -> Iterator[Loss]:
        name, key = self._name, self._before.key
        gone, counts = join.differences(self.pairs)
        if gone:
            columns = _telling(self._before)
            rows = tuple(f"{described(columns, row)}: gone" for row in join.gone(columns))
            text = f"column {name}.{key[0]}: {differ(gone)}, so those rows have gone or moved"
            yield from self._of_number(rows) or [Loss(name, "", text, rows)]
        for (old, new), count in zip(self.pairs, counts, strict=True):
            if count:
                rows = tuple(change_in(key, row) for row in join.changed(old, new))
                yield Loss(name, new, f"column {name}.{new}: {differ(count)}", rows)

    def _without_key(self) -> Iterator[Loss]:
        values, before, now, name = self._values, self._before, self._now, self._name
        if not (missing := values.unmatched(before, now, self.pairs)):
            return
        some = self.pairs[:_SHOWN_COLUMNS]
        columns = [old for old, _ in some]
        found = values.surplus(before, now, some, ">")
        rows = tuple(f"{described(columns, row)}: gone" for row in found)
        losses = self._of_number(rows) or [*filter(None, map(self._of_column, self.pairs))]
        text = f"table {name}: the values of {plural(missing, 'row')} are no longer together"
        yield from losses or [Loss(name, "", text, rows)]

    def _of_column(self, pair: tuple[str, str]) -> Loss | None:
        """With no key, nothing tells which new value took the place of which old one."""
        values, before, now = self._values, self._before, self._now
        if not (count := values.unmatched(before, now, [pair])):
            return None
        old, new = (
            ", ".join(value for (value,) in values.surplus(before, now, [pair], side))
            for side in "><"
        )
        rows = (old and f"no longer there: {old}", new and f"new: {new}")
        text = f"column {self._name}.{pair[1]}: {differ(count)}"
        return Loss(self._name, pair[1], text, tuple(filter(None, rows)))

    def _has_moved(self, old: str, new: str) -> bool:
        if self._join:
            return not any(self._join.differences([(old, new)])[1])
        pairs: Pairs = [*self.pairs, (old, new)]
        return not self._values.unmatched(self._before, self._now, pairs)


def dropped_column(values: Values, before: Before, table: str, column: str, count: int) -> Loss:
    found = values.first_rows(before, [*before.key, column], having=column)
    rows = tuple(f"{described([*before.key, column], row)}: gone" for row in found)
    text = f"column {table}.{column} was dropped with {plural(count, 'value')}"
    return Loss(table, column, text, rows)


def removed_rows(values: Values, before: Before, table: str, text: str) -> Loss:
    columns = _telling(before)
    found = values.first_rows(before, columns) if columns else []
    return Loss(table, "", text, tuple(f"{described(columns, row)}: gone" for row in found))


def _telling(before: Before) -> list[str]:
    """The key, and the first few other columns."""
    others = [column for column in before.columns if column not in before.key]
    return [*before.key, *others[: max(_SHOWN_COLUMNS - len(before.key), 1)]]
