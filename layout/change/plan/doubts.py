"""The ways in which a plan could lose or change a value, on any engine."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher

from layout.engines.ddl import Ddl, Doubt
from layout.model.catalog import Catalog, Column, Object
from layout.model.change.alteration import Alteration, is_generated


def of_drops(ddl: Ddl, dropped: Catalog, created: Catalog) -> Iterator[Doubt]:
    new = [item for item in created if item.type == "table" and item.identity not in ddl.old]
    for table in filter(ddl.holds_rows, dropped):
        heirs = (
            each for each in new if each.schema == table.schema and _overlap(table, each) > 0.5
        )
        heir = max(heirs, key=lambda each: _overlap(table, each), default=None)
        rename = None
        if heir and table.identity not in ddl.new:
            rename = table.name, heir.local_name
        text = f"table {table.name} is dropped with its rows"
        yield _of_rows(ddl, table, text)._replace(rename=rename)


def _of_rows(ddl: Ddl, table: Object, text: str) -> Doubt:
    name = ddl.keeper(table).name
    if query := ddl.counting(table):
        return Doubt(text, name, query, shows_count=True)
    return Doubt(text, name, always_needs_consent=True)


def of(ddl: Ddl, change: Alteration) -> Iterator[Doubt]:
    table = change.old
    if not ddl.holds_rows(table):
        return
    keeper = ddl.keeper(table)
    if keeper.key != table.key:  # its columns are the keeper's
        if {*table.parents} - {*change.new.parents}:
            text = f"table {table.name} leaves {keeper.name} with its rows"
            yield _of_rows(ddl, table, text)
        return
    for column in (each for each in change.dropped if not is_generated(each)):
        name, heir = f"{table.name}.{column.name}", _heir(ddl, column, change)
        query = f"SELECT count({ddl.name(column.name)}) FROM {ddl.source(table)}"
        rename = (name, heir.name) if heir else None
        text = f"column {name} is dropped with its values"
        yield Doubt(text, name, query, rename=rename, shows_count=True)
    for old, new in change.changed:
        name = f"{table.name}.{old.name}"
        if is_generated(new) and not is_generated(old):
            yield Doubt(f"column {name} becomes generated, so its values are replaced", name)
        elif not is_generated(new) and ddl.may_convert(old, new):
            before, after = (c.type if old.type != new.type else c.text for c in (old, new))
            how = f"from {before or 'no type'} to {after or 'no type'}"
            text = f"column {name} changes {how}, so its values may be converted"
            yield Doubt(f"{text}. The upgrade refuses if that changes one", name, is_loss=False)
    for column in filter(ddl.needs_value, change.added):
        yield Doubt(f"column {table.name}.{column.name} needs a value for existing rows")


def _overlap(one: Object, other: Object) -> float:
    ours, theirs = ({column.key for column in side.columns} for side in (one, other))
    return len(ours & theirs) / (len(ours | theirs) or 1)


def _heir(ddl: Ddl, column: Column, change: Alteration) -> Column | None:
    """A new column of a like type, in its place or with a like name."""
    place = change.old.columns.index(column)

    def likeness(other: Column) -> float:
        is_in_place = change.new.columns.index(other) == place
        of_names = SequenceMatcher(None, column.key, other.key).ratio()
        return of_names + 0.5 if is_in_place else of_names

    heirs = [each for each in change.added if not ddl.may_convert(column, each)]
    if not heirs and change.is_reordered:  # it may have been given another type too
        heirs = [each for each in change.new.columns[place : place + 1] if each in change.added]
    heir = max(heirs, key=likeness, default=None)
    is_the_only = len(change.added) == len(change.dropped) == 1
    return heir if heir and (is_the_only or likeness(heir) >= 0.5) else None
