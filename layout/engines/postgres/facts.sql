-- All that is compared in the current schema, as the server renders it: one row for each fact.
WITH home AS (
    SELECT oid, quote_ident(nspname) || '.' AS prefix FROM pg_namespace WHERE nspname = %(schema)s
), foreign_made AS (
    -- Members of extensions, and what the server makes along with a type.
    SELECT classid, objid FROM pg_depend
    WHERE deptype = 'e' OR (deptype = 'i' AND classid = 'pg_proc'::regclass)
), relation AS (
    SELECT c.*, c.relname::text AS name,
           CASE WHEN relkind IN ('v', 'm') THEN 'view' WHEN relkind = 'c' THEN 'type'
                WHEN relkind = 'S' THEN 'sequence' ELSE 'table' END AS type
    FROM pg_class c
    WHERE relnamespace = (SELECT oid FROM home) AND relkind IN ('r', 'p', 'f', 'v', 'm', 'c', 'S')
      AND relname <> '_layout_header'
      AND ('pg_class'::regclass, c.oid) NOT IN (SELECT * FROM foreign_made)
      AND ('pg_type'::regclass, reltype) NOT IN (SELECT * FROM foreign_made)
), own_type AS (
    SELECT t.*, t.typname::text AS name FROM pg_type t
    WHERE typnamespace = (SELECT oid FROM home) AND typtype IN ('e', 'd', 'r')
      AND ('pg_type'::regclass, t.oid) NOT IN (SELECT * FROM foreign_made)
), counter AS (
    SELECT r.name, d.deptype, d.refobjid AS owner, d.refobjsubid AS owner_column,
           format_type(seqtypid, NULL) AS type,
           format('START WITH %%s INCREMENT BY %%s MINVALUE %%s MAXVALUE %%s CACHE %%s%%s', seqstart,
                  seqincrement, seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END)
               AS options
    FROM relation r
    JOIN pg_sequence ON seqrelid = r.oid
    LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = r.oid
         AND d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
), firing (state, words) AS (
    VALUES ('D'::"char", 'DISABLE'), ('R', 'ENABLE REPLICA'), ('A', 'ENABLE ALWAYS')
), fact (type, name, key, host, position, field, kind, label, text, columns, target) AS (

-- Tables, views and composite types
SELECT r.type, r.name, r.name, '', 0, '', f.kind, '', f.text, '{}'::text[], ''
FROM relation r, LATERAL (VALUES
    ('form', CASE relkind WHEN 'f' THEN 'FOREIGN TABLE' WHEN 'm' THEN 'MATERIALIZED VIEW'
                          WHEN 'v' THEN 'VIEW' WHEN 'c' THEN 'TYPE'
             ELSE CASE relpersistence WHEN 'u' THEN 'UNLOGGED TABLE' ELSE 'TABLE' END END),
    ('query', CASE WHEN r.type = 'view' THEN btrim(pg_get_viewdef(r.oid), ' ;') END),
    ('options', CASE WHEN relkind = 'v' THEN
        (SELECT string_agg(o, ', ' ORDER BY o) FROM unnest(reloptions) o) END),
    ('PARTITION BY', CASE WHEN relkind = 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(r.oid) END),
    ('partition bound', pg_get_expr(relpartbound, r.oid)),
    ('row security', CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END),
    ('forced row security', CASE WHEN relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END),
    ('SERVER', CASE WHEN relkind = 'f' THEN (
        SELECT 'SERVER ' || quote_ident(srvname) || coalesce(' OPTIONS (' || (
            SELECT string_agg(format('%%I %%L', option_name, option_value), ', ' ORDER BY option_name)
            FROM pg_options_to_table(ftoptions)) || ')', '')
        FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
        WHERE ftrelid = r.oid) END)
) f (kind, text)
WHERE r.type <> 'sequence'

UNION ALL
SELECT r.type, r.name, r.name, '', inhseqno, '', 'parent', '', inhparent::regclass::text, '{}',
       (SELECT relname::text FROM pg_class WHERE oid = inhparent)
FROM relation r JOIN pg_inherits ON inhrelid = r.oid

-- Columns
UNION ALL
SELECT r.type, r.name, r.name, '', attnum, attname::text, f.kind, f.label, f.text, '{}', ''
FROM relation r
JOIN pg_attribute a ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
JOIN pg_type t ON t.oid = atttypid
LEFT JOIN pg_attrdef ON adrelid = r.oid AND adnum = attnum,
LATERAL (VALUES
    ('type', CASE typtype WHEN 'd' THEN 'domain' ELSE '' END, format_type(atttypid, atttypmod)),
    ('COLLATE', '',
     CASE WHEN attcollation <> typcollation THEN 'COLLATE ' || attcollation::regcollation END),
    ('NOT NULL', '', CASE WHEN attnotnull THEN 'NOT NULL' END),
    ('DEFAULT', '', CASE attgenerated WHEN '' THEN 'DEFAULT ' || pg_get_expr(adbin, adrelid) END),
    ('GENERATED', '', CASE WHEN attgenerated <> '' THEN
        'GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid)
        || CASE attgenerated WHEN 's' THEN ') STORED' ELSE ') VIRTUAL' END END),
    ('IDENTITY', '', CASE WHEN attidentity <> '' THEN (
        SELECT format('GENERATED %%s AS IDENTITY (%%s)',
                      CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, options)
        FROM counter WHERE owner = r.oid AND owner_column = attnum AND deptype = 'i') END)
) f (kind, label, text)
WHERE r.type <> 'sequence'

-- Constraints. From version 18 NOT NULL has a row too, which adds nothing unless it is NOT VALID.
UNION ALL
SELECT r.type, r.name, r.name, '', 0, '',
       CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' WHEN 'f' THEN 'FOREIGN KEY'
                    WHEN 'c' THEN 'CHECK' WHEN 'x' THEN 'EXCLUDE' ELSE 'NOT NULL' END,
       conname::text, pg_get_constraintdef(c.oid),
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY k (number, place)
             JOIN pg_attribute ON attrelid = r.oid AND attnum = number ORDER BY place),
       coalesce((SELECT CASE WHEN relnamespace = r.relnamespace THEN relname::text
                             ELSE oid::regclass::text END FROM pg_class WHERE oid = confrelid), '')
FROM relation r JOIN pg_constraint c ON conrelid = r.oid
WHERE contype <> 't' AND conparentid = 0 AND NOT (contype = 'n' AND convalidated)

-- The triggers that enforce a key, and a partition's copies of its parent's, can be disabled too.
UNION ALL
SELECT DISTINCT r.type, r.name, r.name, '', 0, '', 'enforcement', '',
       words || ' TRIGGER of ' || coalesce(conname, t.tgname), '{}'::text[], ''
FROM relation r
JOIN pg_trigger t ON tgrelid = r.oid AND (tgisinternal OR tgparentid <> 0)
JOIN firing ON state = tgenabled
LEFT JOIN pg_constraint c ON c.oid = tgconstraint
WHERE t.tgenabled <> 'O' AND t.tgenabled IS DISTINCT FROM
      (SELECT tgenabled FROM pg_trigger WHERE oid = t.tgparentid AND NOT tgisinternal)

-- Indexes. One that a constraint or a parent's index accounts for only counts if it is invalid.
UNION ALL
SELECT 'index', i.relname::text, i.relname::text, r.name, 0, '', f.kind, f.label, f.text, '{}', ''
FROM relation r
JOIN pg_index ON indrelid = r.oid
JOIN pg_class i ON i.oid = indexrelid,
home,
LATERAL (VALUES
    ('definition',
     CASE WHEN indisunique OR indexprs IS NOT NULL OR indpred IS NOT NULL THEN '' ELSE 'plain' END,
     replace(pg_get_indexdef(indexrelid),
             CASE i.relkind WHEN 'I' THEN ' ON ONLY ' ELSE ' ON ' END || prefix, ' ON ')),
    ('validity', '', CASE WHEN NOT indisvalid THEN 'INVALID' END)
) f (kind, label, text)
WHERE NOT indisvalid OR NOT i.relispartition AND (r.oid, indexrelid) NOT IN
      (SELECT conrelid, conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))

-- Triggers, rules and policies
UNION ALL
SELECT 'trigger', tgname::text, r.name || '.' || tgname, r.name, 0, '', f.kind, '', f.text, '{}', ''
FROM relation r
JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal AND tgparentid = 0
LEFT JOIN firing ON state = tgenabled,
home,
LATERAL (VALUES
    ('definition', replace(pg_get_triggerdef(t.oid), ' ON ' || prefix || quote_ident(r.name) || ' ',
                           ' ON ' || quote_ident(r.name) || ' ')),
    ('state', words)
) f (kind, text)

UNION ALL
SELECT 'rule', rulename::text, r.name || '.' || rulename, r.name, 0, '', f.kind, '', f.text, '{}', ''
FROM relation r
JOIN pg_rewrite w ON ev_class = r.oid AND rulename <> '_RETURN'
LEFT JOIN firing ON state = ev_enabled,
home,
LATERAL (VALUES
    ('definition', replace(rtrim(pg_get_ruledef(w.oid), ';'), ' TO ' || prefix, ' TO ')),
    ('state', words)
) f (kind, text)

UNION ALL
SELECT 'policy', polname::text, r.name || '.' || polname, r.name, 0, '', 'definition', '',
       format('CREATE POLICY %%I ON %%I AS %%s FOR %%s TO %%s%%s%%s', polname, r.name,
              CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
              CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                          WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
              coalesce((SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname)
                        FROM pg_roles WHERE oid = ANY (polroles)), 'PUBLIC'),
              ' USING (' || pg_get_expr(polqual, polrelid) || ')',
              ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'), '{}', ''
FROM relation r JOIN pg_policy ON polrelid = r.oid

-- Sequences, other than those of identity columns
UNION ALL
SELECT 'sequence', s.name, s.name, coalesce(r.name, ''), 0, '', f.kind, '', f.text, '{}', ''
FROM counter s
LEFT JOIN relation r ON r.oid = owner
LEFT JOIN pg_attribute ON attrelid = owner AND attnum = owner_column,
LATERAL (VALUES
    ('definition', format('CREATE SEQUENCE %%I AS %%s %%s', s.name, s.type, options)),
    ('OWNED BY', 'OWNED BY ' || quote_ident(r.name) || '.' || quote_ident(attname))
) f (kind, text)
WHERE deptype IS DISTINCT FROM 'i'

-- Enums, domains and ranges
UNION ALL
SELECT CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' ELSE 'type' END,
       name, name, '', 0, '', 'definition', '',
       CASE typtype
       WHEN 'e' THEN format('CREATE TYPE %%I AS ENUM (%%s)', name, (
           SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
           FROM pg_enum WHERE enumtypid = t.oid))
       WHEN 'd' THEN format('CREATE DOMAIN %%I AS %%s%%s%%s%%s', name,
           format_type(typbasetype, typtypmod),
           (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type
            WHERE oid = t.typbasetype AND typcollation <> t.typcollation),
           ' DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN ' NOT NULL' END)
       ELSE (
           SELECT format('CREATE TYPE %%I AS RANGE (subtype = %%s, subtype_opclass = %%I%%s%%s%%s)',
                         name, rngsubtype::regtype, opcname,
                         ', collation = ' || nullif(rngcollation, 0)::regcollation,
                         ', canonical = ' || nullif(rngcanonical::oid, 0)::regproc,
                         ', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc)
           FROM pg_range JOIN pg_opclass o ON o.oid = rngsubopc WHERE rngtypid = t.oid)
       END, '{}', ''
FROM own_type t

UNION ALL
SELECT 'domain', name, name, '', 0, '', 'CHECK', conname::text, pg_get_constraintdef(c.oid), '{}', ''
FROM own_type t JOIN pg_constraint c ON contypid = t.oid AND contype = 'c'

-- Routines
UNION ALL
SELECT CASE prokind WHEN 'p' THEN 'procedure' ELSE 'function' END, proname::text,
       proname || '(' || oidvectortypes(proargtypes) || ')', '', 0, '', 'definition', lanname::text,
       'CREATE ' || CASE prokind WHEN 'p' THEN 'PROCEDURE ' ELSE 'FUNCTION ' END
       || substr(rtrim(definition, E'\n'), strpos(definition, prefix) + length(prefix)), '{}', ''
FROM pg_proc p
JOIN pg_language l ON l.oid = prolang,
home,
LATERAL (SELECT CASE WHEN prokind <> 'a' THEN pg_get_functiondef(p.oid) END) d (definition)
WHERE pronamespace = (SELECT oid FROM home) AND prokind <> 'a'
  AND ('pg_proc'::regclass, p.oid) NOT IN (SELECT * FROM foreign_made)
)
SELECT coalesce(json_agg(
           json_build_array(type, name, key, host, field, kind, label, text, columns, target)
           ORDER BY position), '[]')::text
FROM fact WHERE text IS NOT NULL
