-- What depends on what, by address. The server's own objects have lower ids.
SELECT classid || ':' || objid, refclassid || ':' || refobjid, deptype::text,
       CASE classid WHEN 'pg_attrdef'::regclass THEN 'DEFAULT'
                    WHEN 'pg_constraint'::regclass THEN
                        (SELECT CASE contype WHEN 'f' THEN 'FOREIGN KEY' WHEN 'c' THEN 'CHECK' END
                         FROM pg_constraint WHERE oid = objid) END
FROM pg_depend WHERE objid >= 16384 AND refobjid >= 16384 AND deptype IN ('n', 'a', 'i', 'e')
