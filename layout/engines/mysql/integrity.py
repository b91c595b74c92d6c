"""What can be wrong with rows and views while the objects are right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from layout.catalog import Catalog, Object
from layout.engines.mysql import failures, tables
from layout.engines.mysql.lexical import quote
from layout.engines.mysql.session import Session
from layout.text import plural


def damage(session: Session, objects: Catalog) -> list[str]:
    problems: list[str] = []
    for table in _tables(objects):
        # CHECK TABLE would commit.
        checking = (
            "DO 0" if session.is_in_callers_transaction else f"CHECK TABLE {quote(table.name)}"
        )
        answers = session.run(checking)
        problems += (
            f"table {table.name}: {row[3]}" for row in answers if row[2].lower() == "error"
        )
    orphans = _orphans(session, objects)
    return problems or [f"{words} ({plural(count, 'row')})" for words, count in orphans]


def faults(session: Session, objects: Catalog) -> Counter[tuple[str, object]]:
    found: Counter[tuple[str, object]] = Counter()
    for words, count in _orphans(session, objects):
        found[words, None] += count
    for view in (item for item in objects if item.type == "view"):
        try:
            session.run(f"SELECT * FROM {quote(view.name)} LIMIT 0")
        except session.Error as error:
            if failures.is_outage(error) and failures.code_of(error) not in failures.DENIED:
                raise
            found[f"view {view.name} does not compile", None] += 1
    return found


def _tables(objects: Catalog) -> list[Object]:
    return [item for item in objects if item.type == "table" and item.sql]


def _orphans(session: Session, objects: Catalog) -> Iterator[tuple[str, int]]:
    """Rows that were written, or whose parents were removed, while foreign_key_checks was off."""
    for table in _tables(objects):
        for key in (c for c in tables.parse(table, session.key)[0].clauses if c.target):
            parent, columns = tables.referenced_columns(key)
            pairs = zip(key.columns, columns, strict=True)
            match = " AND ".join(f"p.{quote(theirs)} = c.{quote(ours)}" for ours, theirs in pairs)
            present = " AND ".join(f"c.{quote(column)} IS NOT NULL" for column in key.columns)
            children = f"SELECT count(*) FROM {quote(table.name)} c WHERE {present}"
            parents = f"SELECT 1 FROM {'.'.join(map(quote, parent))} p WHERE {match}"
            orphans = f"{children} AND NOT EXISTS ({parents})"
            rows = session.rows_unless([failures.NO_SUCH_TABLE], orphans) or session.run(children)
            if count := rows[0][0]:
                yield f"foreign key of {table.name} has no parent in {parent[-1]}", count
