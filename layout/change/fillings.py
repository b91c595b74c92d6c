"""Which of a step's own tables are mere copies of another.

A row that such a copy has, and its source has not, was deleted after the copying. It would come
back if the copy took the source's place.
"""

from __future__ import annotations

from collections.abc import Iterable

from layout.model.change.origins import Origins, Reshape
from layout.sql.statement import Statement
from layout.sql.tokens import find


class Fillings:
    def __init__(self) -> None:
        # By each table's present name: the statements that have added rows, with what they copy.
        self._sources: dict[str, dict[str, str | None]] = {}

    def note(self, statement: Statement, tables: Iterable[str], origins: Origins) -> None:
        for table in tables:
            if table in self._sources or origins.of_table(table) is None:
                sources = self._sources.setdefault(table, {})
                if len(sources) < 2:
                    source = _only_source(statement)
                    sources[statement.sql] = origins.of_table(source) if source else None

    def follow(self, reshape: Reshape) -> None:
        moving = {new: self._sources.pop(old, None) for old, new in reshape.tables.items()}
        self._sources |= {new: sources for new, sources in moving.items() if new and sources}

    def is_copy(self, table: str, origin: str | None) -> bool:
        return origin is not None and list(self._sources.get(table, {}).values()) == [origin]


def _only_source(statement: Statement) -> str:
    """The table of a SELECT that gives at most one row for each of that table's."""
    tokens = statement.tokens
    rest = tokens[find(tokens, "FROM") + 1 :]
    named = rest[: find(rest, "WHERE", "ORDER")]
    is_plain = len(named) == 1 or (len(named) == 2 and named[1].key)
    if not is_plain or not statement.words.isdisjoint({"UNION", "VALUES", "UNNEST"}):
        return ""
    return named[0].key
