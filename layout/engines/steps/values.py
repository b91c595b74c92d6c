"""The SQL that copies a table's values, and compares them with a table's.

All of it runs inside the engine, which spills to disk, so only a refusal's few rows come here.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from typing import Any, NamedTuple

from layout.engines.base import Session
from layout.engines.steps.tables import Table, Threat
from layout.model.change.loss import Loss
from layout.model.text import printable
from layout.sql.statement import Statement

SAMPLE = 3  # rows in a refusal
WIDTH = 60  # characters of each value there
_AT_ONCE = 200  # columns in one query, far below any engine's limit
_copies = count(1)

Pairs = Sequence[tuple[str, str]]  # of an old column and a new one


class Before(NamedTuple):
    """Values as they were: in a copy, or in a table that is about to be dropped."""

    source: str
    columns: Mapping[str, str]  # each one's name in SQL
    types: Mapping[str, str]
    key: Sequence[str]  # the columns that tell the rows apart, if there are such
    is_copy: bool


class UnreadableError(Exception):
    """A table's rows cannot all be seen. The message says why."""

    def __init__(self, table: str, reason: str) -> None:
        super().__init__(reason)
        self.table = table


class Values(ABC):
    """An engine supplies the expressions."""

    def __init__(self, session: Session[Any]) -> None:
        self.session, self.quote = session, session.engine.script.DIALECT.quote

    @abstractmethod
    def unique_key(self, table: Table) -> Sequence[str]:
        """Columns that are unique together and never NULL, if there are such."""

    @abstractmethod
    def create(self, name: str, table: Table, selected: str) -> str:
        """Make a temporary table of these expressions over a table. Returns it as SQL names it."""

    @abstractmethod
    def exact(self, value: str, type: str) -> str:
        """An expression that is equal for two values only if they are the same."""

    @abstractmethod
    def shown(self, value: str, type: str) -> str:
        """An expression for a value as a literal, cut short."""

    def reading(self, *tables: Table) -> AbstractContextManager[object]:
        """Around all that follows. May raise UnreadableError."""
        return nullcontext()

    def lock(self, table: Table) -> None:  # noqa: B027
        """Keep other writers out until the transaction ends."""

    def converting(self, statement: Statement, threat: Threat) -> list[Loss] | None:
        """What a final statement will change. None if that shows only once it runs."""
        return None

    def stored(self, value: str, type: str) -> str:
        """What a copy holds of a value."""
        return self.exact(value, type)

    def expect(self, statement: Statement) -> None:  # noqa: B027
        """It is about to run, and may say how values are converted."""

    def suppose(self, statement: Statement) -> None:  # noqa: B027
        """From now on, `converting` takes it that this ALTER TABLE or SET has run."""

    def as_old(self, value: str, types: tuple[str, str]) -> str:
        """Like `exact`, for a value of the second type that is to equal one of the first. It is
        converted back, if that alone tells whether it is the same."""
        return self.exact(value, types[1])

    def differs(self, old: str, new: str, types: tuple[str, str]) -> str:
        return f"{old} IS DISTINCT FROM {self.as_old(new, types)}"

    def joins(self, old: str, new: str, type: str) -> str:
        return f"{old} = {self.exact(new, type)}"

    def can_join(self, before: Before, now: Table, key: Pairs) -> bool:
        return True

    def aliased(self, source: str, alias: str) -> tuple[str, str]:
        """A table in a join, and what then qualifies its columns."""
        return f"{source} {alias}", alias

    def latest(self, query: str) -> str:
        """The query, made to see all that has committed."""
        return query

    def grouped(self, value: str) -> str:
        return value

    def is_unchanged(self, before: Before, now: Table, pairs: Pairs) -> bool:
        """A short cut, where the engine numbers the rows itself."""
        return False

    def drop(self, copy: Before) -> None:
        self.session.run(f"DROP TABLE {copy.source}")

    def forget(self, copy: Before) -> None:  # noqa: B027
        """A rollback has undone the copying."""

    # What the proof asks

    def count(self, source: str, what: str = "*") -> int:
        return int(self.session.value(self.latest(f"SELECT count({what}) FROM {source}")))

    def in_place(self, table: Table, columns: Collection[str], key: Sequence[str]) -> Before:
        names = {column: self.quote(column) for column in columns}
        return Before(table.source, names, table.columns, key, is_copy=False)

    def copy(self, table: Table, columns: Mapping[str, str], key: Sequence[str]) -> Before:
        """`columns` has the present key of each, by the name under which it is kept."""
        names = {name: f"c{number}" for number, name in enumerate(columns)}
        types = {name: table.columns[column] for name, column in columns.items()}
        selected = ", ".join(
            f"{self.stored(self.quote(columns[name]), types[name])} AS {alias}"
            for name, alias in names.items()
        )
        source = self.create(f"_layout_values_{next(_copies)}", table, selected)
        return Before(source, names, types, key, is_copy=True)

    def old(self, before: Before, column: str, qualifier: str = "") -> str:
        value = f"{qualifier}.{before.columns[column]}" if qualifier else before.columns[column]
        return value if before.is_copy else self.stored(value, before.types[column])

    def in_one_row(self, table: Table, old: str, new: str) -> bool:
        """Whether two columns have the same value in every row."""
        types = table.columns[old], table.columns[new]
        test = self.differs(self.stored(self.quote(old), types[0]), self.quote(new), types)
        query = f"SELECT 1 FROM {table.source} WHERE {test} LIMIT 1"
        return not self.session.run(self.latest(query))

    def unmatched(self, before: Before, now: Table, pairs: Pairs) -> int:
        """How many of the old rows have no partner that is equal in these columns."""
        old = [self.old(before, name) for name, _ in pairs]
        new = [self.as_old(self.quote(b), (before.types[a], now.columns[b])) for a, b in pairs]
        groups = ", ".join(self.grouped(f"v{i}") for i in range(len(pairs)))
        both = self.both(before.source, old, now.source, new)
        surplus = f"SELECT sum(side) AS n FROM ({both}) b GROUP BY {groups} HAVING sum(side) > 0"
        return int(self.session.value(f"SELECT coalesce(sum(n), 0) FROM ({surplus}) s"))

    def both(self, source: str, old: Sequence[str], other: str, new: Sequence[str]) -> str:
        named = ", ".join(f"{value} AS v{i}" for i, value in enumerate(old))
        first = f"SELECT {named}, 1 AS side FROM {source}"
        return self.united(first, f"SELECT {', '.join(new)}, -1 FROM {other}")

    def united(self, first: str, second: str) -> str:
        return f"{first} UNION ALL {second}"

    def surplus(self, before: Before, now: Table, pairs: Pairs, side: str) -> list[list[str]]:
        """A few rows that only the old table has (">"), or only the new one ("<")."""
        old = [self.shown(self.old(before, name), before.types[name]) for name, _ in pairs]
        new = [self.shown(self.new(now, name), now.columns[name]) for _, name in pairs]
        names = ", ".join(f"v{i}" for i in range(len(pairs)))
        both = self.both(before.source, old, now.source, new)
        return self.sample(
            f"SELECT {names} FROM ({both}) b GROUP BY {names} HAVING sum(side) {side} 0"
        )

    def new(self, now: Table, column: str, qualifier: str = "") -> str:
        value = f"{qualifier}.{self.quote(column)}" if qualifier else self.quote(column)
        return self.stored(value, now.columns[column])

    def first_rows(
        self, before: Before, columns: Sequence[str], having: str = ""
    ) -> list[list[str]]:
        shown = ", ".join(self.shown(self.old(before, c), before.types[c]) for c in columns)
        where = f" WHERE {before.columns[having]} IS NOT NULL" if having else ""
        return self.sample(f"SELECT {shown} FROM {before.source}{where}")

    def sample(self, query: str) -> list[list[str]]:
        rows = self.session.run(self.latest(f"{query} LIMIT {SAMPLE}"))
        return [[_text(value) for value in row] for row in rows]


class Join:
    """Old rows, each with the new row that has its key."""

    def __init__(self, values: Values, before: Before, now: Table, on: Pairs) -> None:
        self._values, self._before, self._now = values, before, now
        old, self._old = values.aliased(before.source, "o")
        new, self._new = values.aliased(now.source, "n")
        tests = (
            values.joins(values.old(before, a, self._old), self._column(b), now.columns[b])
            for a, b in on
        )
        self._from = f"FROM {old} LEFT JOIN {new} ON {' AND '.join(tests)}"
        self._is_gone = f"{self._column(on[0][1])} IS NULL"

    def _column(self, name: str) -> str:
        return f"{self._new}.{self._values.quote(name)}"

    def _differs(self, old: str, new: str) -> str:
        types = self._before.types[old], self._now.columns[new]
        value = self._values.old(self._before, old, self._old)
        return self._values.differs(value, self._column(new), types)

    def differences(self, pairs: Pairs) -> tuple[int, list[int]]:
        """The rows that have gone, and for each pair the other rows in which the two differ."""
        gone, counts = 0, []
        for start in range(0, len(pairs) or 1, _AT_ONCE):
            tests = [self._differs(*pair) for pair in pairs[start : start + _AT_ONCE]]
            cases = [self._is_gone, *(f"NOT {self._is_gone} AND ({test})" for test in tests)]
            counting = ", ".join(f"count(CASE WHEN {case} THEN 1 END)" for case in cases)
            query = f"SELECT {counting} {self._from} WHERE {' OR '.join([self._is_gone, *tests])}"
            ((gone, *found),) = self._values.session.run(self._values.latest(query))
            counts += found
        return gone, counts

    def gone(self, columns: Sequence[str]) -> list[list[str]]:
        shown = ", ".join(map(self._shown, columns))
        return self._values.sample(f"SELECT {shown} {self._from} WHERE {self._is_gone}")

    def changed(self, old: str, new: str) -> list[list[str]]:
        """Each row's key, its old value and its new one."""
        values = self._values
        shown = [*map(self._shown, [*self._before.key, old])]
        shown.append(values.shown(values.new(self._now, new, self._new), self._now.columns[new]))
        where = f"NOT {self._is_gone} AND ({self._differs(old, new)})"
        return values.sample(f"SELECT {', '.join(shown)} {self._from} WHERE {where}")

    def _shown(self, column: str) -> str:
        value = self._values.old(self._before, column, self._old)
        return self._values.shown(value, self._before.types[column])


def described(columns: Sequence[str], values: Sequence[str]) -> str:
    return ", ".join(f"{column} = {value}" for column, value in zip(columns, values, strict=False))


def change_in(key: Sequence[str], row: Sequence[str]) -> str:
    """A row of its key's values, the old value and the new."""
    change = f"{row[-2]} becomes {row[-1]}"
    return f"{described(key, row)}: {change}" if key else change


def _text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        value = value.decode("utf-8", "replace")
    text = "NULL" if value is None else str(value)
    return printable(text if len(text) < WIDTH else f"{text[: WIDTH - 3]}...")
