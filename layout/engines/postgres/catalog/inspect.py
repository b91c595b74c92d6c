"""What the server says about a schema, and about the extra schemas."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from functools import cache
from pkgutil import get_data
from typing import Any

from layout.drivers.connection import Row
from layout.engines.postgres.catalog import revisions
from layout.engines.postgres.catalog.definitions import (
    PRIVILEGES,
    REFERENCES,
    Fact,
    facts_from,
    in_order,
    objects_of,
)
from layout.engines.postgres.catalog.revisions import Description, is_covered
from layout.engines.postgres.session import PostgresSession, search_path
from layout.model.catalog import Catalog
from layout.model.errors import unavailable
from layout.model.text import plural

# Each of these changes how the server prints a name or a constant.
RENDERING = {
    "quote_all_identifiers": "off",
    "standard_conforming_strings": "on",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "1",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "jit": "off",  # compiling the query would take many times longer than running it
    "statement_timeout": "0",  # an application's is meant for its own queries
}
# Without the OFFSET, the planner tests each text first, and so renders other schemas' too.
_FACTS = """
{scope}, fact (catalog, id, schema, type, name, key, host, position, field, kind, label, text,
                   columns, target) AS ({parts} OFFSET 0)
SELECT coalesce(json_agg(json_build_array(
           type, name, key, host, field, kind, label, text, columns, target, schema,
           catalog || ':' || id) ORDER BY position, kind COLLATE "C"), '[]')::text
FROM fact WHERE text IS NOT NULL
"""
# Planning the query for the rarer kinds takes as long as all the rest.
_HAS_RARER = """
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_namespace'::regclass
      AND refobjid = to_regnamespace(quote_ident(%s)) AND CASE classid
          WHEN 'pg_catalog.pg_class'::regclass THEN false
          WHEN 'pg_catalog.pg_proc'::regclass
              THEN (SELECT prokind = 'a' FROM pg_catalog.pg_proc WHERE oid = objid)
          WHEN 'pg_catalog.pg_type'::regclass
              THEN (SELECT typtype IN ('b', 'p') FROM pg_catalog.pg_type WHERE oid = objid)
          ELSE true END)
"""
_COLUMNS = """
SELECT attname::text FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
LEFT JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND (
    nspname = %(schema)s AND lower(relname) = lower(%(name)s)
    OR lower(nspname || '.' || relname) = lower(%(name)s))
"""
_KEYS = """
SELECT format('foreign key %%I of table %%s has no parent', conname, conrelid::regclass),
       format('SELECT count(*) FROM %%s%%s c WHERE %%s '
              'AND NOT EXISTS (SELECT FROM %%s p WHERE %%s)',
              (SELECT 'ONLY ' FROM pg_class WHERE oid = conrelid AND relkind = 'r'),
              conrelid::regclass, string_agg(format('c.%%I IS NOT NULL', c.attname), ' AND '),
              confrelid::regclass,
              string_agg(format('p.%%I OPERATOR(%%s.%%s) c.%%I', p.attname,
                                oprnamespace::regnamespace, oprname, c.attname), ' AND '))
FROM pg_constraint, unnest(conkey, confkey, conpfeqop) k (child, parent, operator),
     pg_attribute c, pg_attribute p, pg_operator o
WHERE contype = 'f' AND convalidated AND conparentid = 0
  AND o.oid = operator AND connamespace IN (
      SELECT to_regnamespace(quote_ident(name)) FROM json_array_elements_text(%s::text::json) name)
  AND (c.attrelid, c.attnum, p.attrelid, p.attnum) = (conrelid, child, confrelid, parent)
GROUP BY conname, conrelid, confrelid
HAVING bool_and(oprname = '=') ORDER BY 1
"""
# Stores may share a parent outside their homes, and then each has its own children of it.
_OF_CHILDREN = """
WITH RECURSIVE family (oid, namespace) AS (
    SELECT c.oid, relnamespace FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relhassubclass
      AND (nspname = %(schema)s OR %(extra)s::text::jsonb @> to_jsonb(nspname::text))
    UNION
    SELECT c.oid, relnamespace FROM family JOIN pg_catalog.pg_inherits ON inhparent = family.oid
    JOIN pg_catalog.pg_class c ON c.oid = inhrelid
    WHERE relpersistence <> 't' AND (
        namespace = to_regnamespace(quote_ident(%(schema)s))::oid OR NOT EXISTS (
            SELECT FROM pg_catalog.pg_class
            WHERE relname = '_layout_header' AND relnamespace = c.relnamespace))
)
SELECT nspname::text FROM pg_catalog.pg_namespace
WHERE oid IN (SELECT namespace FROM family) AND nspname <> %(schema)s
"""


def schemas_of_children(session: PostgresSession) -> set[str]:
    """Where the tables in sight have children and partitions, whose rows are theirs too."""
    return {name for (name,) in session.run(_OF_CHILDREN, session.scope())}


def objects(session: PostgresSession) -> Catalog:
    """A store with a header may be read again after a change."""
    return described(session) if session.had_header else objects_beyond(session, ())


def described(session: PostgresSession) -> Catalog:
    """The next time, only what has been touched since is described, for a change's locks hold up
    the application meanwhile."""
    last, now = session.description, revisions.read(session, session.extra_schemas)
    if last is None or last.extra_schemas != session.extra_schemas:
        last = Description((), {}, session.extra_schemas)
    same = revisions.untouched(now, last.revisions.values())
    found = _with_earlier(session, last.objects, same)
    doubtful = revisions.respelled(last.objects, found) if same else set()
    if doubtful is None or not same.isdisjoint(doubtful):
        found = _with_earlier(session, last.objects, set() if doubtful is None else same - doubtful)
    session.keep_description(Description(found, now, session.extra_schemas))
    return found


def _with_earlier(session: PostgresSession, earlier: Catalog, same: Collection[str]) -> Catalog:
    kept = (o for o in earlier if not o.schema and is_covered(same, o.type, o.key, o.table))
    return in_order([*kept, *objects_beyond(session, same)])


def objects_beyond(session: PostgresSession, skipped: Collection[str]) -> Catalog:
    """Less the `skipped` tables and views, and what is attached to those."""
    found = objects_of(read_facts(session, skipped), session.made)
    # A standby replays an initialisation without taking its advisory lock.
    if not session.had_header and session.select_header(["name"]):
        raise unavailable(session.label, "it was initialised while being read. Try again.")
    return found


def read_facts(session: PostgresSession, skipped: Collection[str] = ()) -> list[Fact]:
    facts = facts_from(fact_rows(session, skipped))
    if session.home == session.schema:
        return facts
    return [fact._replace(text=session.restored(fact.text)) for fact in facts]


def fact_rows(session: PostgresSession, skipped: Collection[str] = ()) -> list[list[Any]]:
    """Each ends with its object's address, as pg_depend has it."""
    files = ["facts"]
    if session.extra_schemas - {REFERENCES} or session.value(_HAS_RARER, [session.schema]):
        files.append("rarer_facts")
    if PRIVILEGES in session.extra_schemas:
        files.append("privilege_facts")
    return _rows_of(session, files, skipped)


def privilege_rows(session: PostgresSession) -> list[list[Any]]:
    """As `fact_rows` gives them, but only those of owners and privileges."""
    return _rows_of(session, ["privilege_facts"], ())


def _rows_of(
    session: PostgresSession, files: list[str], skipped: Collection[str]
) -> list[list[Any]]:
    query = _FACTS.format(scope=query_in("scope"), parts="UNION ALL\n".join(map(query_in, files)))
    rows: list[list[Any]] = json.loads(rendered(session, query, skipped)[0][0])
    return rows


def rendered(session: PostgresSession, query: str, skipped: Collection[str] = ()) -> list[Row]:
    """Run a query on the schemas in sight, so that no setting of the session shows in its rows."""
    if session.major >= 15:
        query = re.sub(r"(?s)/\*15 (.*?)\*/", r"\1", query)
    with session.transaction(keep=False):
        session.configure({**RENDERING, "search_path": search_path(session.schema, session.home)})
        return session.run(query, {**session.scope(), "skipped": json.dumps(list(skipped))})


@cache
def query_in(file: str) -> str:
    return (get_data(__name__, f"queries/{file}.sql") or b"").decode()


def columns_of(session: PostgresSession, name: str) -> Collection[str] | None:
    rows = session.run(_COLUMNS, {"schema": session.schema, "name": name})
    return [column for (column,) in rows if column] if rows else None


def damage(session: PostgresSession) -> list[str]:
    """Rows that break a foreign key, as a load with triggers switched off can leave."""
    with session.transaction(keep=False):
        session.configure({"row_security": "off"})  # an error, rather than parents out of sight
        keys = session.run(_KEYS, [json.dumps([session.schema, *session.extra_schemas])])
        counts = [(words, session.value(query)) for words, query in keys]
    return [f"{words} ({plural(count, 'row')})" for words, count in counts if count]
