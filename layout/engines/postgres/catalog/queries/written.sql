-- The schemas in which objects have been created since this transaction began, each with the id of
-- the transaction that did it. The ids of very old rows wrap around, and may be among these.
WITH written (id, namespace) AS (
    SELECT xmin, oid FROM pg_catalog.pg_namespace
    UNION ALL
    SELECT xmin, CASE refclassid WHEN 'pg_catalog.pg_namespace'::regclass THEN refobjid
                 ELSE (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = refobjid) END
    FROM pg_catalog.pg_depend d
    WHERE age(xmin) <= 0 AND classid <> 'pg_catalog.pg_extension'::regclass
      AND (refclassid = 'pg_catalog.pg_namespace'::regclass
           OR refclassid = 'pg_catalog.pg_class'::regclass AND deptype = 'a')
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend
                      WHERE (classid, objid, deptype) = (d.classid, d.objid, 'e'))
    UNION ALL
    SELECT xmin, 0 FROM pg_catalog.pg_cast WHERE castfunc NOT IN (  -- a range type brings one
        SELECT objid FROM pg_catalog.pg_depend
        WHERE classid = 'pg_catalog.pg_proc'::regclass AND deptype = 'i')
    UNION ALL SELECT xmin, 0 FROM pg_catalog.pg_publication
    UNION ALL SELECT xmin, 0 FROM pg_catalog.pg_publication_rel
    UNION ALL SELECT xmin, 0 FROM pg_catalog.pg_foreign_server
    UNION ALL SELECT xmin, 0 FROM pg_catalog.pg_foreign_data_wrapper
    UNION ALL SELECT xmin, 0 FROM pg_catalog.pg_event_trigger
    UNION ALL SELECT xmin, 0 FROM pg_catalog.pg_language
)
SELECT DISTINCT coalesce(nspname::text, 'pg_database'), id::text
FROM written LEFT JOIN pg_catalog.pg_namespace n ON n.oid = namespace
WHERE age(id) <= 0 AND (namespace = 0 OR nspname !~ '^pg_')
