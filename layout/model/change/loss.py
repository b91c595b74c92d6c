"""What a change of a store can lose."""

from __future__ import annotations

from typing import NamedTuple

from layout.model.text import plural


class Loss(NamedTuple):
    """Something that goes only with consent."""

    table: str  # or a sequence, or a materialized view
    part: str  # a column or a policy, if it is not the whole table
    text: str
    rows: tuple[str, ...] = ()  # a few of those that it concerns, in words

    @property
    def name(self) -> str:
        """As `allow_loss` has it."""
        return f"{self.table}.{self.part}" if self.part else self.table


class Safeguard(NamedTuple):
    """What a table keeps beside its values, such as its counter or a policy."""

    kind: str
    table: str
    part: str = ""
    level: int = 1  # it is lost if this falls. Zero stands for a counter that was never used.
    identity: int = 0  # the engine's own, which follows it through renames

    def __str__(self) -> str:
        if not self.part:
            return f"the {self.kind} of {self.table}"
        return f"{'the counter of' if self.kind == COUNTER else self.kind} {self.table}.{self.part}"


COUNTER = "counter"


def differ(values: int) -> str:
    return "1 value differs" if values == 1 else f"{values:,} values differ"


def fewer_rows(table: str, had: int, has: int, rows: tuple[str, ...] = ()) -> Loss:
    return Loss(table, "", f"table {table} had {plural(had, 'row')} and now has {has:,}", rows)
