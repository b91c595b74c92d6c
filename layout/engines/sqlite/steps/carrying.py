"""Carrying columns and constraints of a table over into its new definition."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from layout.engines.sqlite.catalog.grammar.outline import Constraint, Outline
from layout.engines.sqlite.catalog.grammar.tables import Table
from layout.model.catalog import Clause
from layout.sql.dialects import SQLITE
from layout.sql.tokens import inside, split


def carried(key: str, old_sql: str, new_sql: str, parts: Collection[str]) -> str:
    """The new CREATE TABLE, with those `parts` of the old that it lacks. A part is the key of a
    column, or the text of a clause."""
    old, new = Outline(old_sql), Outline(new_sql)
    keys = [each for each in old.columns if each in parts and each not in new.columns]
    columns = [old.text([old.columns[each].name, *old.columns[each].written]) for each in keys]
    there = {(clause.kind, clause.meaning) for _, clause in _constraints(key, new)}
    constraints = [
        _on_table(old, constraint)
        for constraint, clause in _constraints(key, old)
        if clause.text in parts and (clause.kind, clause.meaning) not in there
        if not (constraint.column and constraint.column.key in keys)
    ]
    items = split(inside(SQLITE.tokens(new_sql)))
    middle, end = items[len(new.columns) - 1][-1].end, items[-1][-1].end
    columns_sql = ", ".join([new_sql[:middle], *columns])
    return ", ".join([columns_sql + new_sql[middle:end], *constraints]) + new_sql[end:]


def _constraints(key: str, outline: Outline) -> Iterator[tuple[Constraint, Clause]]:
    return zip(outline.constraints, Table(key, outline).clauses(lambda _: []), strict=False)


def _on_table(outline: Outline, constraint: Constraint) -> str:
    """As a constraint of the table, even if it is written on a column."""
    tokens, column = constraint.written, constraint.column
    if column is None or constraint.kind == "CHECK":
        return outline.text(tokens)
    words = [token.word for token in tokens]
    if constraint.kind == "FOREIGN KEY":
        place, key = words.index("REFERENCES"), f"FOREIGN KEY ({column.text})"
    else:
        place, key = words.index(constraint.kind.split()[-1]) + 1, f"({column.text})"
    return f"{outline.text(tokens[:place])} {key} {outline.text(tokens[place:])}"
