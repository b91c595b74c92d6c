"""The earlier versions that a store without a header could have, although no snapshot says so."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from layout.model.errors import InvalidLayoutError
from layout.model.text import fold
from layout.source import Layout
from layout.source.steps import StepSource, find_steps
from layout.sql import alter, reader
from layout.sql.head import DEFINES
from layout.sql.statement import Statement
from layout.store import Store

_CHANGE_NO_ROWS = (
    *DEFINES,
    "BEGIN",
    "START",
    "COMMIT",
    "END",
    "SET",
    "PRAGMA",
    "COMMENT",
    "GRANT",
    "REVOKE",
)


def look_alikes(store: Store, layout: Layout, version: int, frozen: Collection[int]) -> list[int]:
    """For a store that has the objects of `version`. Taking it for that one would skip the steps
    between, so each of them that changes rows must also leave a mark on the objects."""
    steps, found = find_steps(layout.for_engine(store.engine.name)), []
    while version in steps and steps[version].start not in frozen:
        statements = statements_of(store, steps[version])
        if statements is not None and _leaves_a_mark(statements):
            break
        version = steps[version].start
        if statements is None or any(each.verb not in _CHANGE_NO_ROWS for each in statements):
            found.append(version)
    return sorted(found)


def statements_of(store: Store, step: StepSource) -> list[Statement] | None:
    """None if only running it would tell."""
    try:
        return list(reader.read(step.script, store.engine.script.DIALECT)) if step.is_sql else None
    except InvalidLayoutError:
        return None


def _leaves_a_mark(statements: Sequence[Statement]) -> bool:
    """Whether some name is there after it that was not before, or the other way round."""
    made: set[tuple[str, str]] = set()
    removed: set[tuple[str, str]] = set()
    for statement in (each for each in statements if each.verb in DEFINES):
        new, old = _names_in(statement)
        if not statement.words.isdisjoint({"IF", "REPLACE", "TEMP", "TEMPORARY"}):
            new = old = new | old  # it may have been there, or not
        made, removed = made | new, removed | old
    # What hangs on a table goes with it, so making that again shows nothing.
    drops_table = any((each.verb, each.kind) == ("DROP", "table") for each in statements)
    return any(kind == "table" or not drops_table for kind, _ in made ^ removed)


def _names_in(statement: Statement) -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
    """The kind and name of what it makes, and of what it removes."""
    renamed, dropped = alter.column_changes(statement.actions)
    added = [fold(each.name) for each in statement.actions if isinstance(each, alter.AddColumn)]
    made = {("column", name) for name in (*added, *renamed.values())}
    removed = {("column", name) for name in (*dropped, *renamed)}
    for effect in statement.effects:
        if effect.action in ("CREATE", "RENAME"):
            made.add((effect.kind, effect.new_key or effect.key))
        if effect.action in ("DROP", "RENAME"):
            removed.add((effect.kind, effect.key))
    return made, removed
