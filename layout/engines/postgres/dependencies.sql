-- Pairs of keys: the first object needs the second. True if only a default or a CHECK does.
WITH home AS (SELECT oid FROM pg_namespace WHERE nspname = %(schema)s),
part (classid, objid, key) AS (
    SELECT tableoid, oid, relname::text FROM pg_class
    WHERE relnamespace = (TABLE home) AND relkind NOT IN ('i', 'I')
    UNION ALL
    SELECT t.tableoid, t.oid, coalesce(element.typname, t.typname)::text
    FROM pg_type t LEFT JOIN pg_type element ON element.typarray = t.oid
    WHERE t.typnamespace = (TABLE home)
    UNION ALL
    SELECT tableoid, oid, proname || '(' || oidvectortypes(proargtypes) || ')' FROM pg_proc
    WHERE pronamespace = (TABLE home)
    UNION ALL
    SELECT a.tableoid, a.oid, relname::text FROM pg_attrdef a JOIN pg_class c ON c.oid = adrelid
    WHERE relnamespace = (TABLE home)
    UNION ALL
    SELECT k.tableoid, k.oid, relname::text FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
    WHERE relnamespace = (TABLE home) AND contype NOT IN ('f', 't')
    UNION ALL
    SELECT w.tableoid, w.oid, relname::text FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class
    WHERE relnamespace = (TABLE home) AND rulename = '_RETURN'
)
SELECT later.key, earlier.key, bool_and(
    d.classid IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass))
FROM pg_depend d
JOIN part later USING (classid, objid)
JOIN part earlier ON (earlier.classid, earlier.objid) = (refclassid, refobjid)
WHERE deptype = 'n' AND later.key <> earlier.key
GROUP BY 1, 2
