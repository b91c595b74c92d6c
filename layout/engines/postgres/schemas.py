"""The schemas of a database: those that a pattern names, and those that make up one store."""

from __future__ import annotations

from layout.engines.postgres.catalog import fingerprints
from layout.engines.postgres.catalog.definitions import DATABASE, PRIVILEGES, REFERENCES
from layout.engines.postgres.catalog.dependencies import Graph
from layout.engines.postgres.catalog.inspect import schemas_of_children
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog
from layout.model.ownership import Claim

_SCHEMAS = """
SELECT nspname::text, EXISTS (
    SELECT FROM pg_catalog.pg_class WHERE relnamespace = n.oid AND relname = '_layout_header')
FROM pg_catalog.pg_namespace n
WHERE nspname !~ '^(pg_|_layout_|information_schema$)' AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_depend WHERE (classid, objid, deptype) = (n.tableoid, n.oid, 'e'))
ORDER BY 1
"""
_SCHEMA_OF = """
SELECT coalesce(nspname::text, '') FROM pg_catalog.pg_namespace
WHERE quote_ident(nspname) = (SELECT coalesce(schema, identity)
                              FROM pg_catalog.pg_identify_object(%s::text::oid, %s::text::oid, 0))
"""
_INSTALLED = """
SELECT 'extension ' || extname FROM pg_catalog.pg_extension
WHERE extnamespace = to_regnamespace(quote_ident(%s))
"""

_DEPENDENT = """
WITH home AS (SELECT to_regnamespace(quote_ident(%(schema)s))::oid AS oid)
SELECT nspname::text FROM pg_catalog.pg_namespace WHERE nspname <> %(schema)s AND nspname IN (
    SELECT (pg_identify_object_as_address(classid, objid, 0)).object_names[1]
    FROM pg_catalog.pg_depend WHERE deptype = 'n' AND refobjid IN (
        SELECT c.oid FROM pg_catalog.pg_class c, home WHERE relnamespace = home.oid UNION ALL
        SELECT t.oid FROM pg_catalog.pg_type t, home WHERE typnamespace = home.oid UNION ALL
        SELECT p.oid FROM pg_catalog.pg_proc p, home WHERE pronamespace = home.oid))
"""


def names(session: PostgresSession) -> list[str]:
    return [name for name, _ in session.run(_SCHEMAS)]


def unseen(session: PostgresSession) -> frozenset[str]:
    seen, reached = session.extra_schemas, schemas_of_children(session)
    if REFERENCES not in seen and session.value(fingerprints.of_references(session.schema, seen)):
        reached.add(REFERENCES)
    return frozenset(reached - seen)


def dependent(session: PostgresSession) -> frozenset[str]:
    return frozenset(name for (name,) in session.run(_DEPENDENT, {"schema": session.schema}))


def contents(session: PostgresSession, claim: Claim, extra_schemas: frozenset[str]) -> Catalog:
    """What a store is when there is no layout to say. In `public` that is the whole database, less
    the schemas of other stores. Elsewhere it is the schema, and what its headers claim. Whatever
    those need comes too."""
    session.widen(extra_schemas | {DATABASE})
    if session.home == "public":
        others = {name for name, is_a_store in session.run(_SCHEMAS) if not is_a_store}
        claim = claim._replace(schemas=claim.schemas | (others - {"public"}) | {DATABASE})
    installed = [name for (name,) in session.run(_INSTALLED, [session.schema])]
    claim = claim._replace(outside=claim.outside.union(installed))
    session.widen(claim.schemas)
    while True:
        session.widen(schemas_of_children(session))
        graph, before = Graph(session), session.extra_schemas
        taken = _with_needs(graph, claim)
        for address in taken - graph.known:
            found = session.run(_SCHEMA_OF, address.split(":"))
            session.widen({name for (name,) in found} - {session.schema})
        if not taken:
            session.widen({PRIVILEGES})  # default privileges may be all that there is
        if session.extra_schemas == before:
            return [item for item in graph.objects if graph.addresses[item.identity] in taken]


def _with_needs(graph: Graph, claim: Claim) -> set[str]:
    taken: set[str] = set()
    while new := {graph.addresses[item.identity] for item in claim.select(graph.objects)} - taken:
        while new:
            taken |= new
            new = {need.earlier for need in graph.needs if need.later in new} - taken
        claim = claim.including([o for o in graph.objects if graph.addresses[o.identity] in taken])
    return taken
