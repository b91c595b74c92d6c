"""A number that changes with any change to a schema's objects, and needs no lock on them.

A changed catalog row is a new row, with another place and another inserting transaction. So equal
revisions prove that nothing was altered; after a restore or a GRANT they differ, and prove nothing.
"""

from layout.engines.postgres.session import Session

_OF_RELATIONS = {
    "pg_attribute": "attnum > 0 AND attrelid",
    "pg_attrdef": "adrelid",
    "pg_index": "indrelid",
    "pg_trigger": "tgrelid",
    "pg_rewrite": "ev_class",
    "pg_policy": "polrelid",
    "pg_sequence": "seqrelid",
    "pg_inherits": "inhrelid",
    "pg_foreign_table": "ftrelid",
    "pg_constraint": "conrelid",
    "pg_depend": "classid = 'pg_catalog.pg_class'::regclass AND objid",
}
_OF_OTHERS = {
    "pg_proc": "oid",
    "pg_type": "oid",
    "pg_enum": "enumtypid",
    "pg_constraint": "contypid",
}
_ROWS = "".join(
    f" UNION ALL SELECT concat(tableoid, ctid, xmin) FROM pg_catalog.{catalog}"
    f" WHERE {column} = ANY (ARRAY(SELECT objid FROM member WHERE is_relation = {is_relation}))"
    for is_relation, catalogs in ((True, _OF_RELATIONS), (False, _OF_OTHERS))
    for catalog, column in catalogs.items()
)
# TRUNCATE and VACUUM FULL write a new pg_class row, so there the content counts instead.
QUERY = f"""
WITH relation AS (
    SELECT oid, reltype, concat_ws(' ', oid, relname, relkind, relpersistence, relrowsecurity,
        relforcerowsecurity, relpartbound, CASE WHEN relkind IN ('v', 'i', 'I') THEN reloptions END)
    FROM pg_catalog.pg_class
    WHERE relnamespace = to_regnamespace(quote_ident(%(schema)s))
      AND relname NOT IN ('_layout_header', '_layout_header_pkey')
), member AS (
    SELECT oid AS objid, true AS is_relation FROM relation
    UNION ALL
    SELECT objid, false FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_namespace'::regclass
      AND refobjid = to_regnamespace(quote_ident(%(schema)s))
)
SELECT count(*) || ':' || coalesce(sum(hashtextextended(mark COLLATE "C", 0)), 0)
FROM (SELECT concat_ws FROM relation{_ROWS}) marks (mark)
"""


def read_revision(session: Session) -> str:
    return str(session.value(QUERY, {"schema": session.schema}))
