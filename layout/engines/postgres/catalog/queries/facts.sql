-- One row for each fact, as the server renders it: the catalog and id of its object, then its schema,
-- type, name, key, table, position, column, kind, label, text, columns and target.

-- Tables, views and composite types
SELECT catalog, r.oid, schema, r.type, r.name, r.name, '', 0, '', f.kind, '', f.text, '{}'::text[], ''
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
    ('replica identity', CASE WHEN relkind IN ('r', 'p') AND relreplident <> 'd' THEN
        format('ALTER TABLE %%s%%I REPLICA IDENTITY ', qualifier, r.name) || CASE relreplident
        WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' ELSE (
            SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index
            JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = r.oid AND indisreplident) END END),
    ('OF', 'OF ' || nullif(reloftype, 0)::regtype),
    ('SERVER', CASE WHEN relkind = 'f' THEN (
        SELECT 'SERVER ' || quote_ident(srvname) || coalesce(' OPTIONS (' || (
            SELECT string_agg(format('%%I %%L', option_name, option_value), ', ' ORDER BY option_name)
            FROM pg_options_to_table(ftoptions)) || ')', '')
        FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
        WHERE ftrelid = r.oid) END)
) f (kind, text)
WHERE r.type <> 'sequence'

UNION ALL
SELECT catalog, r.oid, schema, r.type, r.name, r.name, '', inhseqno, '', 'parent', '',
       inhparent::regclass::text, '{}',
       (SELECT CASE WHEN nspname = %(schema)s THEN '' ELSE nspname || '.' END || relname
        FROM pg_class p JOIN pg_namespace n ON n.oid = p.relnamespace WHERE p.oid = inhparent)
FROM relation r JOIN pg_inherits ON inhrelid = r.oid

-- Columns
UNION ALL
SELECT catalog, r.oid, schema, r.type, r.name, r.name, '', attnum, attname::text, f.kind, f.label,
       f.text, '{}', ''
FROM relation r
JOIN pg_attribute a ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
JOIN pg_type t ON t.oid = atttypid
LEFT JOIN pg_attrdef ON adrelid = r.oid AND adnum = attnum,
LATERAL (VALUES
    ('type', CASE typtype WHEN 'd' THEN 'domain' ELSE '' END, format_type(atttypid, atttypmod)),
    ('OPTIONS', '', CASE WHEN attfdwoptions NOTNULL THEN (
        SELECT 'OPTIONS (' || string_agg(format('%%I %%L', option_name, option_value), ', '
                                         ORDER BY option_name) || ')'
        FROM pg_options_to_table(attfdwoptions)) END),
    ('COLLATE', '',
     CASE WHEN attcollation <> typcollation THEN 'COLLATE ' || attcollation::regcollation END),
    ('NOT NULL', '', CASE WHEN attnotnull THEN 'NOT NULL' END),
    ('NO INHERIT', '', CASE WHEN attnotnull AND (r.oid, attnum) IN (
        SELECT conrelid, conkey[1] FROM pg_constraint
        WHERE contype = 'n' AND connoinherit AND convalidated) THEN 'NO INHERIT' END),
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
SELECT catalog, r.oid, schema, r.type, r.name, r.name, '', 0, '',
       CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' WHEN 'f' THEN 'FOREIGN KEY'
                    WHEN 'c' THEN 'CHECK' WHEN 'x' THEN 'EXCLUDE' ELSE 'NOT NULL' END,
       conname::text, pg_get_constraintdef(c.oid),
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY k (number, place)
             JOIN pg_attribute ON attrelid = r.oid AND attnum = number ORDER BY place),
       coalesce((SELECT CASE WHEN nspname = %(schema)s THEN relname::text
                             ELSE p.oid::regclass::text END
                 FROM pg_class p JOIN pg_namespace n ON n.oid = p.relnamespace
                 WHERE p.oid = confrelid), '')
FROM relation r JOIN pg_constraint c ON conrelid = r.oid
WHERE contype <> 't' AND conparentid = 0 AND NOT (contype = 'n' AND convalidated)

-- The triggers that enforce a key, and a partition's copies of its parent's, can be disabled too.
UNION ALL
SELECT DISTINCT catalog, r.oid, schema, r.type, r.name, r.name, '', 0, '', 'enforcement', '',
       words || ' TRIGGER of ' || coalesce(conname, t.tgname), '{}'::text[], ''
FROM relation r
JOIN pg_trigger t ON tgrelid = r.oid AND (tgisinternal OR tgparentid <> 0)
JOIN firing ON state = tgenabled
LEFT JOIN pg_constraint c ON c.oid = tgconstraint
WHERE t.tgenabled <> 'O' AND t.tgenabled IS DISTINCT FROM
      (SELECT tgenabled FROM pg_trigger WHERE oid = t.tgparentid AND NOT tgisinternal)

-- Indexes. One that a constraint or a parent's index accounts for only counts if it is invalid.
UNION ALL
SELECT catalog, i.oid, schema, 'index', i.relname::text, i.relname::text, r.name, 0, '', f.kind,
       f.label, f.text, '{}', ''
FROM relation r
JOIN pg_index ON indrelid = r.oid
JOIN pg_class i ON i.oid = indexrelid,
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
SELECT t.tableoid, t.oid, schema, 'trigger', tgname::text, r.name || '.' || tgname, r.name, 0, '',
       f.kind, '', f.text, '{}', ''
FROM relation r
JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal AND tgparentid = 0
LEFT JOIN firing ON state = tgenabled,
LATERAL (VALUES
    ('definition', replace(pg_get_triggerdef(t.oid), ' ON ' || prefix || quote_ident(r.name) || ' ',
                           ' ON ' || quote_ident(r.name) || ' ')),
    ('state', words)
) f (kind, text)

UNION ALL
SELECT w.tableoid, w.oid, schema, 'rule', rulename::text, r.name || '.' || rulename, r.name, 0, '',
       f.kind, '', f.text, '{}', ''
FROM relation r
JOIN pg_rewrite w ON ev_class = r.oid AND rulename <> '_RETURN'
LEFT JOIN firing ON state = ev_enabled,
LATERAL (VALUES
    ('definition', replace(rtrim(pg_get_ruledef(w.oid), ';'), ' TO ' || prefix, ' TO ')),
    ('state', words)
) f (kind, text)

UNION ALL
SELECT p.tableoid, p.oid, schema, 'policy', polname::text, r.name || '.' || polname, r.name, 0, '',
       'definition', '',
       format('CREATE POLICY %%I ON %%s%%I AS %%s FOR %%s TO %%s%%s%%s', polname, qualifier, r.name,
              CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
              CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                          WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
              coalesce((SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname)
                        FROM pg_roles WHERE oid = ANY (polroles)), 'PUBLIC'),
              ' USING (' || pg_get_expr(polqual, polrelid) || ')',
              ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'), '{}', ''
FROM relation r JOIN pg_policy p ON polrelid = r.oid

-- Sequences. That of an identity column is part of its table, and is logged if the table is.
UNION ALL
SELECT s.catalog, s.oid, s.schema, 'sequence', s.name, s.name, coalesce(r.name, ''), 0, '', f.kind,
       '', f.text, '{}', ''
FROM counter s
LEFT JOIN relation r ON r.oid = owner
LEFT JOIN pg_attribute ON attrelid = owner AND attnum = owner_column,
LATERAL (VALUES
    ('definition', format('CREATE SEQUENCE %%s%%I AS %%s %%s', s.qualifier, s.name, s.type, options)),
    ('persistence', CASE s.relpersistence WHEN 'u' THEN
        format('ALTER SEQUENCE %%s%%I SET UNLOGGED', s.qualifier, s.name) END),
    ('OWNED BY', 'OWNED BY ' || r.qualifier || quote_ident(r.name) || '.' || quote_ident(attname))
) f (kind, text)
WHERE deptype IS DISTINCT FROM 'i'

UNION ALL
SELECT r.catalog, r.oid, r.schema, r.type, r.name, r.name, '', 0, '', 'persistence', '',
       format('ALTER SEQUENCE %%s%%I SET %%s', s.qualifier, s.name,
              CASE s.relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END), '{}', ''
FROM counter s JOIN relation r ON r.oid = owner
WHERE deptype = 'i' AND s.relpersistence <> r.relpersistence

-- Enums, domains and ranges
UNION ALL
SELECT catalog, t.oid, schema, t.type, name, name, '', 0, '', 'definition', '',
       CASE typtype
       WHEN 'e' THEN format('CREATE TYPE %%s%%I AS ENUM (%%s)', qualifier, name, (
           SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
           FROM pg_enum WHERE enumtypid = t.oid))
       WHEN 'd' THEN format('CREATE DOMAIN %%s%%I AS %%s%%s%%s%%s', qualifier, name,
           format_type(typbasetype, typtypmod),
           (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type
            WHERE oid = t.typbasetype AND typcollation <> t.typcollation),
           ' DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN ' NOT NULL' END)
       ELSE (
           SELECT format('CREATE TYPE %%s%%I AS RANGE (subtype = %%s, subtype_opclass = %%I%%s%%s%%s)',
                         qualifier, name, rngsubtype::regtype, opcname,
                         ', collation = ' || nullif(rngcollation, 0)::regcollation,
                         ', canonical = ' || nullif(rngcanonical::oid, 0)::regproc,
                         ', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc)
           FROM pg_range JOIN pg_opclass o ON o.oid = rngsubopc WHERE rngtypid = t.oid)
       END, '{}', ''
FROM own_type t

-- A range's multirange type, unless it has the name that the server would choose. Version 14 is the
-- first to have one.
UNION ALL
SELECT catalog, t.oid, schema, t.type, name, name, '', 0, '', 'multirange',
       coalesce(nullif(nspname::text, %(schema)s), ''),
       format('multirange_type_name = %%s%%I', quote_ident(nullif(nspname, %(schema)s)) || '.',
              m.typname), '{}', ''
FROM own_type t JOIN pg_range r ON rngtypid = t.oid
JOIN pg_type m ON m.oid = (to_jsonb(r) ->> 'rngmultitypid')::oid
JOIN pg_namespace n ON n.oid = m.typnamespace
WHERE m.typnamespace <> t.typnamespace OR m.typname <> CASE strpos(name, 'range')
      WHEN 0 THEN left(name, 52) || '_multirange'
      ELSE regexp_replace(name, 'range', 'multirange') END::name

UNION ALL
SELECT catalog, t.oid, schema, 'domain', name, name, '', 0, '', 'CHECK', conname::text,
       pg_get_constraintdef(c.oid), '{}', ''
FROM own_type t JOIN pg_constraint c ON contypid = t.oid AND contype = 'c'

-- Functions and procedures
UNION ALL
SELECT catalog, p.oid, schema, type, name, key, '', 0, '', 'definition', lanname::text,
       'CREATE ' || upper(type) || ' ' || qualifier || substr(
           rtrim(definition, E'\n'),
           strpos(definition, prefix || qualifier) + length(prefix || qualifier)), '{}', ''
FROM routine p
JOIN pg_language l ON l.oid = prolang,
LATERAL (SELECT CASE WHEN prokind <> 'a' THEN pg_get_functiondef(p.oid) END) d (definition)
WHERE prokind <> 'a'
