"""Queries whose answers change whenever a store's objects do: for all of it, and for each table.

They need no lock on any object. A changed catalog row is a new row, with another place and another
inserting transaction. So equal revisions prove that nothing was altered; after a restore or a GRANT
they differ, and prove nothing.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from layout.engines.postgres.catalog.definitions import DATABASE, PRIVILEGES, REFERENCES
from layout.model.text import fold
from layout.sql.tokens import literal

_MOST_LETTERS = 16  # of a pattern, by which names are looked up
# Each catalog is asked only about the objects that can have rows in it.
_RELATIONS = "SELECT oid FROM relation"
_TABLES = f"{_RELATIONS} WHERE relkind <> 'i'"
_OTHERS = "SELECT objid FROM member"
_OF_RELATIONS = {
    "pg_attribute": "attnum > 0 AND attrelid",
    "pg_depend": "classid = 'pg_catalog.pg_class'::regclass AND objid",
}
_OF_TABLES = {
    "pg_attrdef": "adrelid",
    "pg_index": "indrelid",
    "pg_trigger": "tgrelid",
    "pg_rewrite": "ev_class",
    "pg_policy": "polrelid",
    "pg_sequence": "seqrelid",
    "pg_inherits": "inhparent",  # children in any schema; a table's parents show in pg_depend
    "pg_foreign_table": "ftrelid",
    "pg_constraint": "conrelid",
}
_OF_OTHERS = {
    "pg_proc": "oid",
    "pg_type": "oid",
    "pg_enum": "enumtypid",
    "pg_constraint": "contypid",
}
_OF_RARER = {
    **dict.fromkeys(
        "pg_operator pg_collation pg_statistic_ext pg_ts_dict pg_ts_config".split(), "oid"
    ),
    **dict.fromkeys(
        "pg_opclass pg_opfamily pg_conversion pg_ts_parser pg_ts_template".split(), "oid"
    ),
    "pg_ts_config_map": "mapcfg",
}
_OF_THE_DATABASE = """pg_cast pg_foreign_data_wrapper pg_foreign_server pg_event_trigger
pg_publication pg_publication_rel pg_language pg_am pg_transform""".split()
# TRUNCATE and VACUUM FULL write a new pg_class row, so there the content counts instead.
_CLASS = """concat_ws(' ', oid, relname, relkind, relpersistence, relrowsecurity,
    relforcerowsecurity, relpartbound, relreplident,
    CASE WHEN relkind IN ('v', 'i', 'I') THEN reloptions END{})"""
_SCOPE = """
WITH relation AS (
    SELECT oid, relkind, {content} FROM pg_catalog.pg_class
    WHERE {relations} AND relname NOT IN ('_layout_header', '_layout_header_pkey')
), member AS (
    SELECT objid, classid FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_namespace'::regclass AND refobjid = {schemas}
      AND classid <> 'pg_catalog.pg_class'::regclass
)
"""
# The relations that can show in the facts of those with certain names, or of a function or a type:
# from these on, each object's parts and children, and all that it refers to. The arrays keep the
# planner's estimate low, for at a high one the server would compile the query each time.
_REACHED = """oid = ANY (ARRAY(
    WITH RECURSIVE seed (catalog, id) AS (
        SELECT tableoid, oid FROM pg_catalog.pg_class
        WHERE relnamespace = {schemas} AND ({names})
        UNION ALL
        SELECT classid, objid FROM pg_catalog.pg_depend
        WHERE refclassid = 'pg_catalog.pg_namespace'::regclass AND refobjid = {schemas}
          AND classid <> 'pg_catalog.pg_class'::regclass
    ), reached (catalog, id) AS (
        SELECT unnest(array_agg(catalog)), unnest(array_agg(id)) FROM seed
        UNION
        SELECT next.* FROM reached, LATERAL (
            SELECT classid, objid FROM pg_catalog.pg_depend
            WHERE refclassid = catalog AND refobjid = id
              AND (deptype IN ('a', 'i') OR classid = catalog)
            UNION ALL
            SELECT refclassid, refobjid FROM pg_catalog.pg_depend
            WHERE classid = catalog AND objid = id AND refobjid >= 16384
              AND refclassid <> 'pg_catalog.pg_namespace'::regclass
            OFFSET 0
        ) next
    )
    SELECT id FROM reached WHERE catalog = 'pg_catalog.pg_class'::regclass))"""
_SUM = """SELECT count(*) || ':' || coalesce(sum(hashtextextended(mark COLLATE "C", 0)), 0)
FROM ({marks}) marks (mark)"""
# An object that an extension adopts keeps its own rows.
_ADOPTED = """SELECT concat(classid, objid) FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_extension'::regclass AND deptype = 'e'"""
# What the objects and their parts refer to, other than each other. An enum's labels are part of
# the constants that have its type.
_REFERRED = """
SELECT o.schema, concat(refclassid, refobjid, o.identity, ARRAY(
    SELECT enumlabel FROM pg_catalog.pg_enum WHERE enumtypid = refobjid ORDER BY oid)) AS mark
FROM (
    WITH whole AS ({objects})
    SELECT DISTINCT refclassid, refobjid, refobjsubid FROM pg_catalog.pg_depend
    WHERE deptype IN ('n', 'a') AND refobjid >= 16384
      AND (refclassid, refobjid) NOT IN (TABLE whole) AND (classid, objid) IN (
          TABLE whole UNION ALL
          SELECT d.classid, d.objid FROM whole w JOIN pg_catalog.pg_depend d
          ON (refclassid, refobjid) = (w.classid, w.objid) AND deptype IN ('a', 'i'))
) referred, pg_catalog.pg_identify_object(refclassid, refobjid, refobjsubid) o
WHERE o.schema NOTNULL AND NOT coalesce(to_regnamespace(o.schema)::oid = {schemas}, false)
"""
# Without the catalogs of the rarer kinds, which take time to plan, this still shows that one came.
_ANY_RARER = """SELECT concat(classid, objid) FROM member WHERE classid NOT IN (
    'pg_catalog.pg_proc'::regclass, 'pg_catalog.pg_type'::regclass,
    'pg_catalog.pg_extension'::regclass, 'pg_catalog.pg_default_acl'::regclass)"""
# Versions before 15 have no catalog of the schemas in a publication.
_PUBLISHED_SCHEMAS = """SELECT concat(classid, objid) FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_publication'::regclass"""
# The names of these objects' owners and grantees. A renamed role leaves their rows as they were.
_ROLES = """SELECT {columns}concat(objid, objsubid, deptype, refobjid, refobjid::regrole)
    FROM ({objects}) o JOIN pg_catalog.pg_shdepend USING (classid, objid)
    WHERE dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())"""
_AS_OBJECTS = "SELECT 'pg_catalog.pg_class'::regclass::oid AS classid, oid AS objid{} FROM relation"
# A table is rendered from its own rows, and from the names of all that they refer to. Parents and
# children are left out, for each shows in the other's facts. So is a table whose expressions use a
# type that is not built in: a constant reads differently once that type's labels or fields change.
_OF_EACH_TABLE = """
WITH chosen AS (
    SELECT oid, relname FROM pg_class
    WHERE relnamespace = to_regnamespace(quote_ident(%(schema)s)) AND relkind IN ('r', 'v', 'm')
      AND NOT relhassubclass AND oid NOT IN (SELECT inhrelid FROM pg_inherits)
), part (host, catalog, id) AS (
    SELECT oid, 'pg_class'::regclass::oid, oid FROM chosen
    UNION SELECT indrelid, 'pg_class'::regclass, indexrelid FROM pg_index
    WHERE indrelid = ANY (ARRAY(SELECT oid FROM chosen))
    UNION SELECT refobjid, classid, objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (ARRAY(SELECT oid FROM chosen))
      AND deptype IN ('a', 'i') AND classid <> 'pg_type'::regclass
), relation AS (
    SELECT host, oid, relkind, {content} FROM part JOIN pg_class ON oid = id
    WHERE catalog = 'pg_class'::regclass AND relkind <> 't'
), reference AS (
    SELECT host, d.* FROM part JOIN pg_depend d ON classid = catalog AND objid = id
    WHERE refobjid <> host AND refclassid <> 'pg_namespace'::regclass
), mark (host, mark) AS (
    SELECT host, concat_ws FROM relation
    UNION ALL
    SELECT host, concat(classid, objid, objsubid,
                        (pg_identify_object(refclassid, refobjid, refobjsubid)).identity)
    FROM reference
    UNION ALL {rows}
)
SELECT relname::text, to_hex(hashtextextended(total::text COLLATE "C", 0))
FROM chosen JOIN (
    SELECT host, sum(hashtextextended(mark COLLATE "C", 0)) FROM mark GROUP BY host
) totals (oid, total) USING (oid)
WHERE oid NOT IN (
    SELECT host FROM reference WHERE refclassid = 'pg_type'::regclass AND objsubid = 0)
"""


@lru_cache(1024)
def query(
    schema: str | None, extra_schemas: frozenset[str], patterns: frozenset[str] = frozenset()
) -> str:
    """It has no parameters, so that it can be prepared. Without a schema, of the current one.
    With patterns, it may leave out the relations that cannot matter to the objects that match."""
    schemas = _among(schema, extra_schemas)
    relations = f"relnamespace = {schemas}"
    if patterns and can_narrow(patterns, extra_schemas):
        names = " OR ".join(map(_may_match, sorted(patterns)))
        relations += f" AND {_REACHED.format(schemas=schemas, names=names)}"
    others = _OF_OTHERS | (_OF_RARER if DATABASE in extra_schemas else {})
    marks = ["SELECT concat_ws FROM relation", _ANY_RARER]
    for members, catalogs in (_RELATIONS, _OF_RELATIONS), (_TABLES, _OF_TABLES), (_OTHERS, others):
        for catalog, column in catalogs.items():
            marks.append(_rows(catalog, f"{column} = ANY (ARRAY({members}))"))
    if extra_schemas:
        marks += f"SELECT concat({', '.join(map(_text, sorted(extra_schemas)))})", _ADOPTED
    else:
        marks.append(f"{_ADOPTED} AND objid IN ({_OTHERS})")
    if DATABASE in extra_schemas:
        marks += "SELECT extname::text FROM pg_catalog.pg_extension", _PUBLISHED_SCHEMAS
    marks += (_rows(*each) for each in _outside(schemas, extra_schemas).items())
    objects = _objects(schemas, extra_schemas)
    if PRIVILEGES in extra_schemas:
        defaults = _rows("pg_default_acl", f"defaclnamespace = 0 OR defaclnamespace = {schemas}")
        marks += defaults, _ROLES.format(columns="", objects=objects)
    if REFERENCES in extra_schemas:
        marks.append(f"SELECT mark FROM ({_REFERRED.format(objects=objects, schemas=schemas)}) r")
    scope = _SCOPE.format(schemas=schemas, relations=relations, content=_content(extra_schemas))
    return scope + _SUM.format(marks=" UNION ALL ".join(marks))


def of_references(schema: str, extra_schemas: frozenset[str]) -> str:
    """Whether any object refers to one in a schema out of sight."""
    schemas = _among(schema, extra_schemas)
    referred = _REFERRED.format(objects=_objects(schemas, extra_schemas), schemas=schemas)
    scope = _SCOPE.format(schemas=schemas, relations=f"relnamespace = {schemas}", content="NULL")
    return scope + f"SELECT EXISTS ({referred})"


def can_narrow(patterns: Iterable[str], extra_schemas: frozenset[str]) -> bool:
    """Whether `query` can find the objects that match by how their names begin."""
    is_plain = all(_beginning(pattern) and "." not in pattern for pattern in patterns)
    return is_plain and extra_schemas <= {PRIVILEGES, REFERENCES}


def _beginning(pattern: str) -> str:
    return re.split(r"[^a-z0-9_]", fold(pattern), maxsplit=1)[0][:_MOST_LETTERS]


def _may_match(pattern: str) -> str:
    """That a relation's name begins as the pattern does, in either case. The index of names can
    answer that as ranges: the beginning in lower case, or up to its first capital."""
    start = _beginning(pattern)
    capitals = (start[:at] + letter.upper() for at, letter in enumerate(start) if letter.isalpha())
    return " OR ".join(f"relname ~ '^{each}'" for each in (start, *capitals))


def _among(schema: str | None, extra_schemas: frozenset[str]) -> str:
    """What the id of a schema in sight is equal to."""
    home = "current_schema()" if schema is None else _text(schema)
    names = home, *map(_text, sorted(extra_schemas))
    ids = [f"to_regnamespace(quote_ident({name}))::oid" for name in names]
    return f"ANY (ARRAY[{', '.join(ids)}])" if extra_schemas else ids[0]


def _outside(schemas: str, extra_schemas: frozenset[str]) -> dict[str, str]:
    """What is in no schema: each catalog, with a condition."""
    outside = {"pg_namespace": f"oid = {schemas}"} if extra_schemas else {}
    if DATABASE in extra_schemas:
        outside |= dict.fromkeys(_OF_THE_DATABASE, "oid >= 16384")
    return outside


def _objects(schemas: str, extra_schemas: frozenset[str]) -> str:
    """The catalog and the id of each object in sight."""
    objects = [_AS_OBJECTS.format(""), "SELECT classid, objid FROM member"]
    for catalog, condition in _outside(schemas, extra_schemas).items():
        objects.append(f"SELECT tableoid, oid FROM pg_catalog.{catalog} WHERE {condition}")
    return " UNION ALL ".join(objects)


def of_each_table(extra_schemas: frozenset[str]) -> str:
    """The name and revision of each table and view in the store's own schema. A revision also
    covers the table's indexes, triggers, rules, policies and sequences."""
    rows = [
        f"SELECT host, {_mark(catalog)} FROM relation r JOIN {catalog} x ON {column} = r.oid{only}"
        for only, catalogs in (("", _OF_RELATIONS), (" AND relkind <> 'i'", _OF_TABLES))
        for catalog, column in catalogs.items()
    ]
    if PRIVILEGES in extra_schemas:
        rows.append(_ROLES.format(columns="host, ", objects=_AS_OBJECTS.format(", host")))
    return _OF_EACH_TABLE.format(content=_content(extra_schemas), rows=" UNION ALL ".join(rows))


def _rows(catalog: str, condition: str) -> str:
    return f"SELECT {_mark(catalog)} FROM pg_catalog.{catalog} x WHERE {condition}"


def _mark(catalog: str) -> str:
    """A policy's row stays as it is when one of its roles is renamed."""
    roles = ", polroles::regrole[]" if catalog == "pg_policy" else ""
    return f"concat(x.tableoid, x.ctid, x.xmin{roles})"


def _content(extra_schemas: frozenset[str]) -> str:
    return _CLASS.format(", relowner::regrole, relacl" if PRIVILEGES in extra_schemas else "")


def _text(name: str) -> str:
    """As it reads whatever standard_conforming_strings is."""
    return "E" + literal(name.replace("\\", "\\\\"))
