"""What it takes to turn one object into another of its name, in terms that belong to no engine."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from layout.model.catalog import Clause, Column, Object
from layout.model.compare import column_changes, is_added_clause, is_added_column, pair
from layout.model.ownership import ADDITIONS


class Alteration(NamedTuple):
    """Whatever is tolerated is left out, and must stay as it is."""

    old: Object
    new: Object
    added: Sequence[Column] = ()
    dropped: Sequence[Column] = ()
    changed: Sequence[tuple[Column, Column]] = ()
    spared: Sequence[Column] = ()  # extra columns
    is_reordered: bool = False  # adding columns at the end would not give the new order
    lost: Sequence[Clause] = ()  # a clause that changes, or must be made again, is lost and gained
    gained: Sequence[Clause] = ()
    renamed: Sequence[tuple[Clause, Clause]] = ()
    kept: Sequence[Clause] = ()  # the clauses that the database's owner has added

    @classmethod
    def of(
        cls,
        old: Object,
        new: Object,
        tolerate: Collection[str] = (),
        unwanted: Collection[str] = (),
    ) -> Alteration:
        """`unwanted` are the names of columns, and the texts of clauses, that are no additions."""
        had, has = ({column.key: column for column in side.columns} for side in (old, new))
        allowed = {*tolerate}
        if old.positional or new.positional:
            allowed -= {"extra-column", "column-order"}
        extra = [column for key, column in had.items() if key not in has]
        spared = [column for column in extra if column.harmless and "extra-column" in allowed]
        if ADDITIONS in allowed:
            added = (c for c in extra if c in spared or is_added_column(c, old, new))
            spared = [column for column in added if column.name not in unwanted]
        twins = [(had[key], column) for key, column in has.items() if key in had]
        order = [*(key for key in had if key in has), *(key for key in has if key not in had)]
        _, lost, gained = pair(old.clauses, new.clauses, lambda c: (c.kind, c.meaning, c.name))
        renamed, lost, gained = pair(lost, gained, lambda c: (c.kind, c.meaning))
        kept = _added(lost, gained, old.type) if ADDITIONS in allowed else []
        kept = [clause for clause in kept if clause.text not in unwanted]
        return cls(
            old,
            new,
            added=[column for key, column in has.items() if key not in had],
            dropped=[column for column in extra if column not in spared],
            changed=[
                (before, after) for before, after in twins if _differs(before, after, allowed)
            ],
            spared=spared,
            is_reordered=order != list(has) and "column-order" not in allowed,
            lost=[clause for clause in lost if clause not in kept],
            gained=gained,
            renamed=() if "constraint-name" in allowed else renamed,
            kept=kept,
        )


def _added(extra: Sequence[Clause], missing: Sequence[Clause], of: str) -> list[Clause]:
    """The extra clauses that do not stand in a missing one's place. Nothing tells a nameless CHECK
    that was edited from one that was added, so it stays."""

    def place(clause: Clause) -> object:
        if clause.kind in ("PRIMARY KEY", "PARTITION BY"):
            return clause.kind
        return clause.name or (clause.kind, clause.columns or clause.meaning)

    _, others, _ = pair(extra, missing, place)
    return [clause for clause in others if is_added_clause(clause, of)]


def _differs(old: Column, new: Column, tolerated: set[str]) -> bool:
    kinds = column_changes(new, old)
    return kinds is None or not kinds <= tolerated


def traits(column: Column) -> dict[str, Clause]:
    return {clause.kind: clause for clause in column.clauses}


def is_generated(column: Column) -> bool:
    return "GENERATED" in traits(column)
