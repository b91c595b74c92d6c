"""Comparing catalogs that servers of different versions may have rendered."""

from collections.abc import Collection

from layout.catalog import Catalog, Clause, Object
from layout.compare import compare
from layout.engines.postgres.meaning import is_same_query
from layout.engines.postgres.session import Session
from layout.report import Difference


def find_differences(
    session: Session, expected: Catalog, actual: Catalog, tolerate: Collection[str]
) -> tuple[Difference, ...]:
    differences = compare(expected, actual, tolerate)
    if not any(difference.detail == "query" for difference in differences):
        return differences
    schemas = [name for (name,) in session.run("SELECT nspname::text FROM pg_catalog.pg_namespace")]
    queries = {item.key: c for item in expected for c in item.clauses if c.kind == "query"}

    def aligned(item: Object, clause: Clause) -> Clause:
        wanted = queries.get(item.key) if clause.kind == "query" else None
        return (
            wanted if wanted and is_same_query(wanted.meaning, clause.meaning, schemas) else clause
        )

    actual = [o._replace(clauses=tuple(aligned(o, c) for c in o.clauses)) for o in actual]
    return compare(expected, actual, tolerate)
