-- What holds the results of the functions with these names, or of any that calls one of them.
WITH RECURSIVE code (class, id, name) AS (
    SELECT tableoid, null::oid, json_array_elements_text(%s::text::json) COLLATE "C"
    FROM pg_catalog.pg_proc WHERE oid = 'pg_catalog.now'::regproc
    UNION SELECT next.* FROM code, LATERAL (
        -- The server does not know what a quoted body calls.
        SELECT tableoid, oid, proname::text COLLATE "C" FROM pg_catalog.pg_proc
        WHERE oid >= 16384 AND prokind = 'f' AND (proname = name OR (
            strpos(lower(prosrc), lower(name)) > 0
            AND prosrc ~* ('(^|\W)' || regexp_replace(name, '\W', '.', 'g') || '"?\s*\(')))
        UNION SELECT classid, objid, (SELECT proname::text FROM pg_catalog.pg_proc
                                      WHERE (tableoid, oid) = (classid, objid))
        FROM pg_catalog.pg_depend WHERE (refclassid, refobjid) = (class, id)
          AND classid::regclass::text ~ '^(pg_catalog.)?pg_(proc|operator)$') next
), users AS (
    SELECT DISTINCT classid, objid, objsubid FROM pg_catalog.pg_depend
    JOIN code ON (refclassid, refobjid) = (class, id)
), uses (place, kind, id, name, host, expression) AS (
    SELECT 1, 'index', concat(c.oid, ' ', relfilenode), c.oid::regclass::text, indrelid, ''
    FROM users JOIN pg_catalog.pg_class c ON (c.tableoid, c.oid) = (classid, objid)
    JOIN pg_catalog.pg_index ON indexrelid = c.oid WHERE relkind = 'i'
    UNION SELECT 2, 'column', concat('column ', d.oid), quote_ident(attname), attrelid,
                 format('%%I::text IS NOT DISTINCT FROM CAST(%%s AS %%s)::text COLLATE "C"', attname,
                        pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))
    FROM pg_catalog.pg_attrdef d
    JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated = 's'
    JOIN users ON (classid, objid) = (d.tableoid, d.oid)
               OR (classid, objid, objsubid) = ('pg_catalog.pg_class'::regclass, adrelid, adnum)
    UNION SELECT 3, 'constraint', concat('check ', c.oid), quote_ident(conname), conrelid,
                 pg_get_expr(conbin, conrelid)
    FROM users JOIN pg_catalog.pg_constraint c ON (c.tableoid, c.oid) = (classid, objid)
    WHERE contype = 'c' AND convalidated AND conrelid <> 0
    UNION SELECT 4, 'bound', concat('bound ', relid), 'by the partition key', relid,
                 coalesce(pg_get_partition_constraintdef(relid), 'true')
    FROM users JOIN pg_catalog.pg_class c ON (c.tableoid, c.oid) = (classid, objid) AND objsubid = 0,
    pg_partition_tree(c.oid) WHERE relkind = 'p' AND isleaf
)
SELECT kind, id, name, host::regclass::text, coalesce(pg_partition_root(host), host)::oid::bigint,
       expression
FROM (SELECT * FROM uses JOIN pg_catalog.pg_class ON oid = host
      WHERE relkind IN ('r', 'm') ORDER BY place, id) s
UNION ALL
SELECT 'constraint of domain', concat('check ', c.oid), quote_ident(conname),
       contypid::regtype::text, 0, ''
FROM users JOIN pg_catalog.pg_constraint c ON (c.tableoid, c.oid) = (classid, objid)
WHERE convalidated AND contypid <> 0
