"""Two catalogs in, their differences out. Pure, and the same for every engine."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.ownership import ADDITIONS
from layout.model.report import Difference

# The kinds of clause that a table can be given with all else left as it was.
_ADDABLE = frozenset(
    {"PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "EXCLUDE", "constraint order", "index"}
    | {"row security", "forced row security", "PARTITION BY"}
)


class _Finding(NamedTuple):
    """A difference inside one object."""

    detail: str
    expected: str | None
    actual: str | None
    tolerances: set[str] | None = None  # those that together excuse it; None if none can
    column: str | None = None
    is_addition: bool = False

    def is_tolerated(self, tolerate: Collection[str]) -> bool:
        if self.is_addition and ADDITIONS in tolerate:
            return True
        return self.tolerances is not None and self.tolerances.issubset(tolerate)

    @property
    def kind(self) -> str:
        if self.expected is None:
            return "extra"
        return "missing" if self.actual is None else "changed"


def compare(
    expected: Catalog, actual: Catalog, tolerate: Collection[str] = ()
) -> tuple[Difference, ...]:
    differences = []
    found = {item.identity: item for item in actual}
    names = {o.key: o.name for o in (*actual, *expected) if o.type in ("table", "view")}
    for item in expected:
        location, table = item.location or None, table_of(item, names)
        if (other := found.pop(item.identity, None)) is None:
            differences.append(
                Difference(
                    "missing",
                    item.type,
                    item.name,
                    expected=item.sql,
                    location=location,
                    table=table,
                )
            )
            continue
        for finding in _findings(item, other):
            differences.append(
                Difference(
                    finding.kind,
                    item.type,
                    item.name,
                    finding.detail,
                    finding.expected,
                    finding.actual,
                    tolerated=finding.is_tolerated(tolerate),
                    location=location,
                    column=finding.column,
                    table=table,
                )
            )
    return (*differences, *_extras(list(found.values()), expected, tolerate, names))


def table_of(item: Object, names: Mapping[str, str]) -> str | None:
    """The name of the table or view that it hangs on. `names` has those by their keys."""
    if not item.table or item.type in ("table", "view"):
        return None
    return names.get(item.table, item.table)


def _extras(
    extras: Catalog, expected: Catalog, tolerate: Collection[str], names: Mapping[str, str]
) -> Iterator[Difference]:
    tables = {item.key for item in expected if item.type == "table"}

    def tolerable(item: Object) -> bool:
        refers_in = any(clause.target in tables for clause in item.clauses)
        return f"extra-{item.type}" in tolerate and item.harmless and not refers_in

    # What hangs on a tolerated table or view acts only on writes that the layout never makes.
    hosts = {item.key for item in extras if item.type in ("table", "view") and tolerable(item)}
    # A partition takes the layout's own writes, so of what hangs on it only the harmless passes.
    partitions = _partitions(extras, tables) if "extra-partition" in tolerate else set()
    for item in extras:
        is_partition = item.type == "table" and item.key in partitions
        goes_along = item.table in hosts or (item.table in partitions and item.harmless)
        tolerated = ADDITIONS in tolerate or tolerable(item) or is_partition or goes_along
        yield Difference(
            "extra",
            item.type,
            item.name,
            actual=item.sql,
            tolerated=tolerated,
            table=table_of(item, names),
        )


def _partitions(extras: Catalog, tables: set[str]) -> set[str]:
    """The keys of the extra partitions of these tables, and of theirs."""
    found = {item.key for item in extras if item.partition_of in tables}
    return found | _partitions(extras, found) if found else set()


def _findings(expected: Object, actual: Object) -> Iterator[_Finding]:
    if expected.columns != actual.columns:
        yield from _columns(expected, actual)
    if expected.clauses != actual.clauses:
        yield from _clauses(expected.clauses, actual.clauses, actual.type)
    for part in expected.parts:
        if part not in actual.parts:
            yield _Finding(part, part, None)


def _columns(expected: Object, actual: Object) -> Iterator[_Finding]:
    wanted = {column.key: column for column in expected.columns}
    got = {column.key: column for column in actual.columns}
    by_name = not (expected.positional or actual.positional)
    for key, column in wanted.items():
        if key not in got:
            yield _of_column(column.name, column.text, None, None)
        elif (kinds := column_changes(column, got[key])) != set():
            yield _of_column(column.name, column.text, got[key].text, kinds)
    for key, column in got.items():
        if key not in wanted:
            kinds = {"extra-column"} if column.harmless and by_name else None
            finding = _of_column(column.name, None, column.text, kinds)
            yield finding._replace(is_addition=is_added_column(column, actual, expected))
    wanted_order = [key for key in wanted if key in got]
    got_order = [key for key in got if key in wanted]
    if wanted_order != got_order:
        before = ", ".join(wanted[key].name for key in wanted_order)
        after = ", ".join(wanted[key].name for key in got_order)
        yield _Finding("column order", before, after, {"column-order"} if by_name else None)


def _of_column(
    name: str, expected: str | None, actual: str | None, tolerances: set[str] | None
) -> _Finding:
    return _Finding(f"column {name}", expected, actual, tolerances, column=name)


def is_added_column(column: Column, table: Object, declared: Object) -> bool:
    """Whether inserts that know only the declared columns go on working beside an extra one."""
    if declared.positional or not column.optional:
        return False
    said = {clause.kind: clause.text for clause in column.clauses}
    keys = (c for c in table.clauses if c.kind in ("UNIQUE", "PRIMARY KEY"))
    own_keys = [key.text.upper() for key in keys if key.columns == (column.key,)]
    if "DEFAULT" in said:  # a constant would make the second row a duplicate of the first
        return not own_keys or "(" in said["DEFAULT"]
    if said.keys() & {"GENERATED", "IDENTITY", "AUTO_INCREMENT"}:
        return True
    demand = re.compile(rf"\bCHECK\W+{re.escape(column.name)}\W+(IS NOT |NOT ?)NULL\W*$", re.I)
    is_demanded = any(demand.search(clause.text) for clause in table.clauses)
    return not is_demanded and not any("NULLS NOT DISTINCT" in key for key in own_keys)


def is_added_clause(clause: Clause, of: str) -> bool:
    """Whether an extra clause of an object of this type only adds to it."""
    return clause.kind == "privileges" or (of == "table" and clause.kind in _ADDABLE)


def column_changes(expected: Column, actual: Column) -> set[str] | None:
    """The tolerances that would make two columns the same; None if none would."""
    if expected.storage != actual.storage:
        return None
    kinds = set() if expected.type == actual.type else {"type-name"}
    if expected.clauses == actual.clauses:
        return kinds
    for finding in _clauses(expected.clauses, actual.clauses, "column"):
        if finding.tolerances is None:
            return None
        kinds |= finding.tolerances
    return kinds


def _clauses(expected: Sequence[Clause], actual: Sequence[Clause], of: str) -> Iterator[_Finding]:
    _, expected, actual = pair(expected, actual, lambda c: (c.kind, c.meaning, c.name))
    renamed, expected, actual = pair(expected, actual, lambda c: (c.kind, c.meaning))
    for wanted, got in renamed:
        yield _Finding(f"name of {wanted.kind}", wanted.text, got.text, {"constraint-name"})
    changed, expected, actual = pair(expected, actual, lambda c: (c.kind, c.name, c.columns))
    for wanted, got in changed:
        yield _Finding(wanted.kind, wanted.text, got.text)
    for kind in dict.fromkeys(clause.kind for clause in (*expected, *actual)):
        sides = ([c for c in side if c.kind == kind] for side in (expected, actual))
        for ours, theirs in zip_longest(*sides):
            is_addition = ours is None and is_added_clause(theirs, of)
            texts = ours and ours.text, theirs and theirs.text
            yield _Finding(kind, *texts, is_addition=is_addition)


def pair(
    expected: Sequence[Clause], actual: Sequence[Clause], by: Callable[[Clause], Hashable]
) -> tuple[list[tuple[Clause, Clause]], list[Clause], list[Clause]]:
    """Match clauses one to one. Return the pairs, and what is left on each side."""
    waiting: dict[Hashable, list[Clause]] = {}
    for clause in actual:
        waiting.setdefault(by(clause), []).append(clause)
    pairs, unmatched = [], []
    for clause in expected:
        if partners := waiting.get(by(clause)):
            pairs.append((clause, partners.pop(0)))
        else:
            unmatched.append(clause)
    return pairs, unmatched, [clause for rest in waiting.values() for clause in rest]
