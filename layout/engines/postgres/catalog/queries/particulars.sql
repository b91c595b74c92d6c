-- What a dump keeps although it is not compared: an object's address, what the row is for, the
-- address of a table that must be dumped too, and a name or a statement.
SELECT catalog || ':' || id, purpose, catalog || ':' || needs, text FROM (

SELECT catalog, r.oid, 'inherited column', r.oid, attname::text, 0
FROM relation r JOIN pg_attribute ON attrelid = r.oid AND NOT attislocal AND NOT attisdropped

UNION ALL
SELECT catalog, r.oid, 'inherited constraint', r.oid, conname::text, 0
FROM relation r JOIN pg_constraint ON conrelid = r.oid AND NOT conislocal
     AND contype IN ('c', 'n')

UNION ALL
SELECT r.catalog, r.oid, 'IDENTITY of ' || attname, r.oid, format('SEQUENCE NAME %%s%%I', s.qualifier, s.name), 0
FROM counter s JOIN relation r ON r.oid = owner
JOIN pg_attribute ON attrelid = owner AND attnum = owner_column
WHERE deptype = 'i' AND s.name <> r.name || '_' || attname || '_seq'

UNION ALL
SELECT catalog, r.oid, 'NOT NULL of ' || attname, r.oid, format('CONSTRAINT %%I', conname), 0
FROM relation r JOIN pg_constraint ON conrelid = r.oid AND contype = 'n' AND convalidated
JOIN pg_attribute ON attrelid = r.oid AND attnum = conkey[1]
WHERE conname <> r.name || '_' || attname || '_not_null'
   -- The server would number the name if a partition that shares it had been created first.
   OR conname IN (SELECT conname FROM pg_constraint WHERE contype = 'n'
                  GROUP BY conname, connamespace HAVING count(*) > 1)

UNION ALL
SELECT catalog, r.oid, 'afterwards', r.oid,
       format('ALTER TABLE ONLY %%s ALTER COLUMN %%I SET %%s', r.oid::regclass, attname, setting), attnum
FROM relation r JOIN pg_attribute a ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
JOIN pg_type t ON t.oid = atttypid, LATERAL (VALUES
    ('STORAGE ' || CASE nullif(attstorage, typstorage) WHEN 'p' THEN 'PLAIN' WHEN 'm' THEN 'MAIN'
                   WHEN 'e' THEN 'EXTERNAL' WHEN 'x' THEN 'EXTENDED' END),
    /*15 ('COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END), */
    ('(' || array_to_string(attoptions, ', ') || ')')
) s (setting)
WHERE setting NOTNULL AND relkind IN ('r', 'p', 'm')

UNION ALL
SELECT catalog, coalesce((SELECT indexrelid WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint)), r.oid),
       'afterwards', r.oid, format('ALTER TABLE %%s CLUSTER ON %%I', r.oid::regclass, i.relname), 0
FROM relation r JOIN pg_index ON indrelid = r.oid AND indisclustered JOIN pg_class i ON i.oid = indexrelid

-- A partition's share of its parent's key or index has a name of its own.
UNION ALL
SELECT catalog, r.oid, 'with the table', r.oid, format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s',
       r.oid::regclass, conname, pg_get_constraintdef(c.oid)), 0
FROM relation r JOIN pg_constraint c ON conrelid = r.oid AND conparentid <> 0 AND contype IN ('p', 'u', 'x')

UNION ALL
SELECT r.catalog, root.oid, 'instead', r.oid, s.text, 2 * level + s.turn
FROM pg_class root, pg_partition_tree(root.oid) tree
JOIN pg_index ON indexrelid = tree.relid JOIN relation r ON r.oid = indrelid
LEFT JOIN pg_constraint c ON conindid = indexrelid AND contype <> 'f',
LATERAL (VALUES
    (0, CASE WHEN c.oid ISNULL THEN
            regexp_replace(pg_get_indexdef(indexrelid),
                           '( ON (?:ONLY )?)' || regexp_replace(prefix, '\W', '\\\&', 'g'), '\1')
        WHEN level = 0 THEN format('ALTER TABLE ONLY %%s ADD CONSTRAINT %%I %%s', r.oid::regclass,
                                   conname, pg_get_constraintdef(c.oid)) END),
    (1, 'ALTER INDEX ' || parentrelid || ' ATTACH PARTITION ' || relid)
) s (turn, text)
WHERE root.relkind = 'I' AND NOT root.relispartition AND s.text NOTNULL
  AND root.relnamespace IN (SELECT oid FROM place)

) particular (catalog, id, purpose, needs, text, turn) ORDER BY turn, text
