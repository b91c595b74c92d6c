"""Where the values that a step found are now.

An origin is the name under which the step found a table or a column. Whatever this knows nothing
of is its own origin, so that a change which goes unnoticed leaves more to prove, and never less.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

Names = Mapping[str, str | None]
_NONE: Mapping = MappingProxyType({})  # type: ignore[type-arg]


class Reshape(NamedTuple):
    """What one statement does to names, all at once. Each table goes by the name that it had."""

    tables: Names = _NONE  # the new name of each, or None if it is dropped
    made: Collection[str] = ()
    columns: Mapping[str, Names] = _NONE
    added: Mapping[str, Collection[str]] = _NONE
    attached: Mapping[str, str] = _NONE  # the table, by its new name, of which each is now a part


class Heir(NamedTuple):
    """A table that is proved to hold the values of a dropped table, or of dropped columns."""

    table: str
    origin: str
    columns: Names


class Origins(NamedTuple):
    """Each mapping is by present names, and has None for what the step has made."""

    tables: Names = _NONE
    columns: Mapping[str, Names] = _NONE
    dropped: Mapping[str, str] = _NONE  # the last name of each origin whose own table has gone
    merged: Mapping[str, str] = _NONE  # for an origin that is now a partition, its table's origin
    dropped_columns: Collection[str] = ()  # each as table.column, by their origins

    def of_table(self, table: str) -> str | None:
        return self.tables.get(table, table)

    def of_column(self, table: str, column: str) -> str | None:
        if self.of_table(table) is None:
            return None
        return self.columns.get(table, _NONE).get(column, column)

    def table_holding(self, origin: str) -> str | None:
        return _holder(self.tables, self.merged.get(origin, origin))

    def column_holding(self, table: str, origin: str) -> str | None:
        if self.of_table(table) is None:
            return None
        return _holder(self.columns.get(table, _NONE), origin)

    def is_reused(self, table: str, column: str = "") -> bool:
        """Whether a present name is one under which the step found something else."""
        origin = self.of_table(table)
        if not column:
            return origin != table and (table in self.dropped or table in self.tables.values())
        if self.of_column(table, column) == column:
            return False
        holders = self.columns.get(table, _NONE)
        return f"{origin}.{column}" in self.dropped_columns or column in holders.values()

    @property
    def made(self) -> list[str]:
        """The step's own tables, some of which may have gone again."""
        return [table for table, origin in self.tables.items() if origin is None]

    def with_heir(self, heir: Heir) -> Origins:
        columns = {**self.columns.get(heir.table, _NONE), **heir.columns}
        return self._replace(
            tables={**self.tables, heir.table: heir.origin},
            columns={**self.columns, heir.table: columns},
        )

    def after(self, reshape: Reshape) -> Origins:
        if not any(reshape):
            return self
        columns = dict(self.columns)
        for table in {*reshape.columns, *reshape.added}:
            changes, added = reshape.columns.get(table, _NONE), reshape.added.get(table, ())
            columns[table] = _renamed(columns.get(table, _NONE), changes, added)
        moving = {new: columns.pop(old, {}) for old, new in reshape.tables.items()}
        columns |= {new: names for new, names in moving.items() if new}
        tables = _renamed(self.tables, reshape.tables, reshape.made)
        gone = (old for old, new in reshape.tables.items() if new is None)
        dropped = {
            **self.dropped,
            **{origin: old for old in gone if (origin := self.of_table(old))},
        }
        merged = dict(self.merged)
        for part, whole in reshape.attached.items():
            origin, host = self.of_table(part), tables.get(whole, whole)
            if origin and host:
                merged[origin] = host
            elif origin:
                tables[whole], columns[whole] = origin, columns.get(part, {})
            tables[part] = None
        return Origins(tables, columns, dropped, merged, self._dropped_columns(reshape))

    def _dropped_columns(self, reshape: Reshape) -> list[str]:
        found = list(self.dropped_columns)
        for table, changes in reshape.columns.items():
            origins = (self.of_column(table, old) for old, new in changes.items() if new is None)
            found += (f"{self.of_table(table)}.{origin}" for origin in origins if origin)
        return found


def _holder(names: Names, origin: str) -> str | None:
    holders = (name for name, found in names.items() if found == origin)
    return next(holders, None if origin in names else origin)


def _renamed(names: Names, changes: Names, new: Collection[str]) -> dict[str, str | None]:
    """A name that is given up is that of something new, if it is ever used again."""
    moved = {after: names.get(before, before) for before, after in changes.items() if after}
    return {**names, **dict.fromkeys([*changes, *new]), **moved}
