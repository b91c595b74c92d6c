"""REPLICA IDENTITY DEFAULT, which leaves a table as if the statements had said nothing."""

from __future__ import annotations

from collections.abc import Iterator

from layout.engines.postgres.catalog.definitions import REPLICA_IDENTITY, USUAL_IDENTITY, Fact
from layout.engines.postgres.session import PostgresSession, quote
from layout.engines.postgres.statement import spelled
from layout.sql.statement import Statement

_TABLE = """
SELECT nspname::text, relname::text
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid = %s::bigint::oid AND relreplident = 'd' AND relkind IN ('r', 'p')
"""


def tables_reset_by(session: PostgresSession, statement: Statement) -> set[int]:
    """Their ids, which outlast their names."""
    if statement.verb != "ALTER" or " replica identity default" not in spelled(statement):
        return set()
    head = statement.head
    schema = session.schema if head.schema == session.home else head.schema
    name = ".".join(quote(part) for part in (schema, head.key) if part)
    return {session.value("SELECT to_regclass(%s)::oid::bigint", [name])} - {None}


def facts(session: PostgresSession, tables: set[int]) -> Iterator[Fact]:
    """After the last statement."""
    for oid in tables:
        for schema, name in session.run(_TABLE, [oid]):
            place = "" if schema == session.schema else schema
            fact = Fact("table", name, name, "", "", REPLICA_IDENTITY, "", "", (), "", place)
            yield fact._replace(text=f"ALTER TABLE {fact.in_sql(name)} {USUAL_IDENTITY}")
