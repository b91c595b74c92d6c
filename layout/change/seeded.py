"""Whether two sets of statements with the same objects also give a new store the same rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from layout.change.editor import Editor
from layout.change.plan import trial
from layout.engines.base import Options
from layout.engines.program import Program
from layout.source import Layout
from layout.sql.statement import Statement
from layout.store import scratch

_WRITE_NO_ROWS = ("CREATE", "ALTER", "DROP", "COMMENT", "GRANT", "REVOKE", "SET", "PRAGMA")

_Rows = list[tuple[str, ...]]


def tables_seeded_otherwise(frozen: Layout, layout: Layout, options: Options) -> list[str]:
    """The engine says which rows there are, so that another spelling of them is no change."""
    with scratch(layout, options) as db:
        if _writes(db.expected.program(frozen)) == _writes(db.expected.program(layout)):
            return []
    # What differs between two stores of the same statements is a time, or random.
    before, now, again = [_rows(each, options) for each in (frozen, layout, frozen)]
    return [
        table
        for table in before.keys() & now.keys()
        if not _are_alike(before[table], now[table], again[table])
    ]


def _writes(program: Program) -> list[object]:
    """The statements that may write rows, less their comments and spacing."""
    return [
        ([token.text for token in each.tokens], each.rows)
        for each in program.statements
        if each.verb not in _WRITE_NO_ROWS or (each.kind == "table" and _has_query(each))
    ]


def _has_query(statement: Statement) -> bool:
    return "select" in statement.sql.lower() and "SELECT" in statement.words


def _rows(layout: Layout, options: Options) -> dict[str, _Rows]:
    with trial.store_of(layout, layout, options) as db:
        tables = [item.name for item in db.expected.declared(layout) if item.type == "table"]
        editor = Editor(db.session)
        with db.reading():
            found = {t: editor.query(f"SELECT * FROM {editor.source_of(t)}") for t in tables}
    return {table: [tuple(map(repr, row)) for row in rows] for table, rows in found.items()}


def _are_alike(before: _Rows, now: _Rows, again: _Rows) -> bool:
    columns = zip(zip(*before, strict=True), zip(*again, strict=True), strict=False)
    steady = [at for at, (one, other) in enumerate(columns) if Counter(one) == Counter(other)]
    return _of_columns(before, steady) == _of_columns(now, steady)


def _of_columns(rows: _Rows, columns: Sequence[int]) -> Counter[tuple[str, ...]]:
    return Counter(tuple(row[at] for at in columns) for row in rows)
