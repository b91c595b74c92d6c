-- A row for each table that is followed, and for each partition of one. Those are the tables in the
-- extra schemas and the `others`. With `only_changed`, they are also the new tables in any schema,
-- and only those whose definitions this transaction has locked. With `names`, only those of them
-- that have such a name or descend from one, unless an event trigger could have reached any.
WITH RECURSIVE named (id) AS (
    SELECT oid FROM pg_catalog.pg_class
    WHERE relname = ANY (ARRAY(SELECT json_array_elements_text(%(names)s::text::json)::name))
    UNION
    SELECT inhrelid FROM named JOIN pg_catalog.pg_inherits ON inhparent = id
), held AS (
    SELECT relation FROM pg_catalog.pg_locks
    WHERE pid = pg_backend_pid() AND locktype = 'relation'
      AND mode IN ('AccessExclusiveLock', 'ShareUpdateExclusiveLock')
      AND (%(names)s::text ISNULL OR relation IN (TABLE named)
           OR EXISTS (SELECT FROM pg_catalog.pg_event_trigger))
), up (id, is_root) AS (
    SELECT oid, NOT relispartition FROM pg_catalog.pg_class
    WHERE %(only_changed)s::text = 'true' AND oid = ANY (ARRAY(TABLE held))
      AND relkind IN ('r', 'p', 'f')
    UNION
    SELECT inhparent, NOT relispartition FROM up JOIN pg_catalog.pg_inherits ON inhrelid = id
    JOIN pg_catalog.pg_class ON oid = inhparent WHERE NOT is_root
), chosen AS (
    SELECT c.oid, c.oid AS root
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f') AND NOT relispartition AND relpersistence <> 't'
      AND relname <> '_layout_header'
      AND (c.oid = ANY (ARRAY(SELECT id FROM up
                              UNION SELECT json_array_elements_text(%(others)s::text::json)::oid))
           OR %(only_changed)s::text = 'false'
              AND (nspname = %(schema)s OR %(extra)s::text::jsonb @> to_jsonb(nspname::text)))
), tree AS (
    -- pg_partition_tree would wait for a lock on each.
    TABLE chosen
    UNION ALL
    SELECT inhrelid, root FROM tree JOIN pg_catalog.pg_inherits ON inhparent = tree.oid
    JOIN pg_catalog.pg_class p ON p.oid = inhrelid AND relispartition
)
SELECT json_build_array(ARRAY(SELECT relation::bigint FROM held), coalesce(json_agg(json_build_array(
    c.oid::bigint, root::bigint, nspname, relname,
    CASE WHEN nspname = %(schema)s THEN '' ELSE nspname || '.' END || relname,
    format('%%s%%I.%%I', CASE WHEN relkind <> 'p' THEN 'ONLY ' END, nspname, relname),
    relfilenode::bigint, relkind = 'f',
    ARRAY(SELECT json_build_array(attnum, attname, format_type(atttypid, atttypmod), attgenerated <> '')
          FROM pg_catalog.pg_attribute
          WHERE attrelid = root AND root = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
)), '[]'))::text
FROM tree JOIN pg_catalog.pg_class c USING (oid) JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
