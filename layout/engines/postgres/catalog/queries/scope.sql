-- What is in the store's schema and the extra ones, for the other queries to describe. The search
-- path has the store's schema alone, so the server spells out any other.
WITH extra_schema AS (
    SELECT json_array_elements_text(%(extra)s::text::json) AS name
), place AS (
    -- `qualifier` goes before a name. `prefix` is the one that some renderings have regardless.
    SELECT oid, CASE WHEN is_home THEN '' ELSE nspname::text END AS schema,
           CASE WHEN is_home THEN '' ELSE quote_ident(nspname) || '.' END AS qualifier,
           CASE WHEN is_home THEN quote_ident(nspname) || '.' ELSE '' END AS prefix
    FROM pg_namespace, LATERAL (SELECT nspname = %(schema)s) h (is_home)
    WHERE nspname = ANY (ARRAY(SELECT name::name FROM extra_schema) || %(schema)s::name)
), foreign_made AS (
    -- Members of extensions, and what the server makes along with a type.
    SELECT classid, objid FROM pg_depend
    WHERE deptype = 'e' OR (deptype = 'i' AND classid IN ('pg_proc'::regclass, 'pg_cast'::regclass))
), skipped AS (
    -- Tables of the store's own schema that need not be described, and their sequences.
    WITH named AS (
        SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(%(schema)s))
          AND relname = ANY (ARRAY(SELECT json_array_elements_text(%(skipped)s::text::json)::name))
    )
    TABLE named
    UNION ALL
    SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (ARRAY(TABLE named))
      AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
), relation AS (
    SELECT c.*, c.relname::text AS name, schema, qualifier, prefix, c.tableoid AS catalog,
           CASE WHEN relkind IN ('v', 'm') THEN 'view' WHEN relkind = 'c' THEN 'type'
                WHEN relkind = 'S' THEN 'sequence' ELSE 'table' END AS type
    FROM pg_class c JOIN place ON place.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'c', 'S') AND relname <> '_layout_header'
      AND c.oid NOT IN (TABLE skipped)
      AND ('pg_class'::regclass, c.oid) NOT IN (SELECT * FROM foreign_made)
      AND ('pg_type'::regclass, reltype) NOT IN (SELECT * FROM foreign_made)
), own_type AS (
    SELECT t.*, t.typname::text AS name, schema, qualifier, t.tableoid AS catalog,
           CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' ELSE 'type' END AS type
    FROM pg_type t JOIN place ON place.oid = typnamespace
    WHERE typtype IN ('e', 'd', 'r')
      AND ('pg_type'::regclass, t.oid) NOT IN (SELECT * FROM foreign_made)
), routine AS (
    SELECT p.*, proname::text AS name, schema, qualifier, prefix, p.tableoid AS catalog,
           proname || '(' || oidvectortypes(proargtypes) || ')' AS key,
           CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END AS type
    FROM pg_proc p JOIN place ON place.oid = pronamespace
    WHERE ('pg_proc'::regclass, p.oid) NOT IN (SELECT * FROM foreign_made)
), counter AS (
    SELECT r.oid, r.catalog, r.name, r.schema, r.qualifier, r.relpersistence, d.deptype,
           d.refobjid AS owner, d.refobjsubid AS owner_column, format_type(seqtypid, NULL) AS type,
           format('START WITH %%s INCREMENT BY %%s MINVALUE %%s MAXVALUE %%s CACHE %%s%%s', seqstart,
                  seqincrement, seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END)
               AS options
    FROM relation r
    JOIN pg_sequence ON seqrelid = r.oid
    LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = r.oid
         AND d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
), firing (state, words) AS (
    VALUES ('D'::"char", 'DISABLE'), ('R', 'ENABLE REPLICA'), ('A', 'ENABLE ALWAYS')
), callable AS NOT MATERIALIZED (
    -- regproc would name the schema of any function that is overloaded.
    SELECT oid, CASE WHEN pg_function_is_visible(oid) THEN '' ELSE pronamespace::regnamespace || '.'
                END || quote_ident(proname) AS name
    FROM pg_proc
)
