"""Questions about a store other than what its objects are."""

from __future__ import annotations

import psycopg

from layout.engines.postgres.session import Session, explain, is_outage, search_path
from layout.engines.protocol import Row
from layout.errors import InvalidLayoutError

_UNCOMPARED = """
SELECT (pg_identify_object(classid, objid, 0)).type,
       (pg_identify_object(classid, objid, 0)).identity
FROM pg_catalog.pg_depend d
WHERE refclassid = 'pg_catalog.pg_namespace'::regclass
  AND refobjid = to_regnamespace(quote_ident(%s))
  AND CASE classid::regclass
      WHEN 'pg_catalog.pg_class'::regclass THEN false
      WHEN 'pg_catalog.pg_default_acl'::regclass THEN false
      WHEN 'pg_catalog.pg_proc'::regclass
          THEN (SELECT prokind = 'a' FROM pg_catalog.pg_proc WHERE oid = objid)
      WHEN 'pg_catalog.pg_type'::regclass
          THEN (SELECT typtype IN ('b', 'p') FROM pg_catalog.pg_type WHERE oid = objid)
      ELSE true END
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend
                  WHERE (classid, objid) = (d.classid, d.objid) AND deptype IN ('e', 'i'))
UNION ALL
SELECT 'event trigger', evtname::text FROM pg_catalog.pg_event_trigger
ORDER BY 1, 2
"""
_HOLDS = """
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c
    LEFT JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = to_regnamespace(quote_ident(%s)) AND relkind IN ('r', 'p', 'f')
      AND lower(%s) IN (lower(relname), lower(relname || '.' || attname)))
"""


def uncompared(session: Session) -> tuple[str, ...]:
    return tuple(f"{kind} {name}" for kind, name in session.run(_UNCOMPARED, [session.schema]))


def holds(session: Session, name: str) -> bool:
    return bool(session.value(_HOLDS, [session.schema, name]))


def read_marker(session: Session, query: str) -> Row | None:
    from layout.engines.postgres.script import statements_of
    from layout.source.files import Script

    statements = list(statements_of(Script("version_query", query)))
    if [s.verb in ("select", "with", "values", "table", "(") for s in statements] != [True]:
        raise InvalidLayoutError("version_query must be one SELECT")
    try:
        with session.transaction(keep=False):
            # Another schema on the path may have another store's table of the same name.
            path = search_path(session.schema)
            session.configure({"transaction_read_only": "on", "search_path": path})
            rows = session.run(session.guest.translate(query) if session.guest else query)
    except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
        return None
    except psycopg.Error as error:
        if is_outage(error) and not isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            raise
        raise InvalidLayoutError(f"version_query: {explain(error)}") from None
    return rows[0] if rows else None
