-- The facts of owners, and of privileges where they differ from those that a new object has.
SELECT * FROM (

WITH owned (catalog, id, schema, type, name, key, host, word, subject, owner, acl, class) AS (
    SELECT catalog, r.oid, schema, type, name, name,
           coalesce((SELECT relname::text FROM counter JOIN pg_class t ON t.oid = owner
                     WHERE counter.oid = r.oid), ''),
           CASE type WHEN 'view' THEN 'TABLE' ELSE upper(type) END, qualifier || quote_ident(name),
           relowner, CASE relkind WHEN 'c' THEN (SELECT typacl FROM pg_type WHERE oid = reltype)
                     ELSE relacl END,
           CASE relkind WHEN 'S' THEN 's' WHEN 'c' THEN 'T' ELSE 'r' END
    FROM relation r WHERE r.oid NOT IN (SELECT oid FROM counter WHERE deptype = 'i')
    UNION ALL
    SELECT catalog, oid, schema, type, name, name, '', 'TYPE', qualifier || quote_ident(name),
           typowner, typacl, 'T'
    FROM own_type
    UNION ALL
    SELECT catalog, oid, schema, type, name, key, '', 'ROUTINE', oid::regprocedure::text,
           proowner, proacl, 'f'
    FROM routine
    UNION ALL
    SELECT n.tableoid, oid, schema, 'schema', schema, schema, '', 'SCHEMA', quote_ident(schema),
           nspowner, nspacl, 'n'
    FROM place JOIN pg_namespace n USING (oid) WHERE schema <> ''
    UNION ALL
    SELECT o.tableoid, o.oid, schema, 'operator', oprname::text,
           format('%%s(%%s, %%s)', oprname, oprleft::regtype, oprright::regtype), '', 'OPERATOR',
           o.oid::regoperator::text, oprowner, NULL, NULL
    FROM pg_operator o JOIN place ON place.oid = oprnamespace
    WHERE oprcode::oid <> 0 AND (o.tableoid, o.oid) NOT IN (SELECT * FROM foreign_made)
    UNION ALL
    SELECT catalog, id, schema, type, name::text, name::text, host, upper(type),
           qualifier || quote_ident(name), owner, NULL, NULL
    FROM (
        SELECT tableoid, oid, 'collation', collname, '', collnamespace, collowner FROM pg_collation
        UNION ALL
        SELECT tableoid, oid, 'statistics', stxname,
               coalesce((SELECT relname::text FROM pg_class
                         WHERE oid = stxrelid AND relnamespace = stxnamespace), ''),
               stxnamespace, stxowner
        FROM pg_statistic_ext
        UNION ALL
        SELECT tableoid, oid, 'text search dictionary', dictname, '', dictnamespace, dictowner
        FROM pg_ts_dict
        UNION ALL
        SELECT tableoid, oid, 'text search configuration', cfgname, '', cfgnamespace, cfgowner
        FROM pg_ts_config
    ) rarer (catalog, id, type, name, host, namespace, owner) JOIN place ON place.oid = namespace
    WHERE (catalog, id) NOT IN (SELECT * FROM foreign_made)
    UNION ALL
    SELECT catalog, id, 'pg_database', type, name::text, name::text, '',
           CASE type WHEN 'server' THEN 'FOREIGN SERVER' ELSE upper(type) END, quote_ident(name),
           owner, acl, class
    FROM (
        SELECT tableoid, oid, 'server', srvname, srvowner, srvacl, 'S' FROM pg_foreign_server
        UNION ALL
        SELECT tableoid, oid, 'foreign data wrapper', fdwname, fdwowner, fdwacl, 'F'
        FROM pg_foreign_data_wrapper
        UNION ALL
        SELECT tableoid, oid, 'publication', pubname, pubowner, NULL, NULL FROM pg_publication
        UNION ALL
        SELECT tableoid, oid, 'event trigger', evtname, evtowner, NULL, NULL FROM pg_event_trigger
    ) shared (catalog, id, type, name, owner, acl, class)
    WHERE 'pg_database' IN (TABLE extra_schema)
      AND (catalog, id) NOT IN (SELECT * FROM foreign_made)
), listed (catalog, id, schema, type, name, key, host, head, columns, subject, owner, acl, usual) AS (
    SELECT catalog, id, schema, type, name, key, host, '', '', word || ' ' || subject, owner, acl,
           acldefault(class::"char", owner)
    FROM owned WHERE acl NOTNULL
    UNION ALL
    SELECT catalog, id, schema, type, name, key, host, '', format(' (%%I)', attname),
           word || ' ' || subject, owner, attacl, NULL
    FROM owned JOIN pg_attribute ON catalog = 'pg_class'::regclass AND attrelid = id
    WHERE attacl NOTNULL AND NOT attisdropped
    UNION ALL
    -- Those that hold in every schema count as the store's own.
    SELECT a.tableoid, a.oid, coalesce(schema, ''), 'default privileges', name, name, '',
           format('ALTER DEFAULT PRIVILEGES FOR ROLE %%s %%s', defaclrole::regrole,
                  'IN SCHEMA ' || place.oid::regnamespace || ' '),
           '', subject, defaclrole, defaclacl,
           CASE defaclnamespace WHEN 0 THEN
               acldefault(replace(defaclobjtype::text, 'S', 's')::"char", defaclrole) END
    FROM pg_default_acl a LEFT JOIN place ON place.oid = defaclnamespace,
    LATERAL (SELECT CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES'
                    WHEN 'f' THEN 'ROUTINES' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS'
                    ELSE 'LARGE OBJECTS' END) s (subject),
    LATERAL (SELECT 'on ' || lower(subject) || CASE defaclnamespace WHEN 0 THEN ' anywhere' ELSE '' END)
        n (name)
    WHERE defaclnamespace = 0 OR place.oid NOTNULL
)
SELECT catalog, id, schema, type, name, key, host, 0, '', 'owner', owner::regrole::text,
       format('ALTER %%s %%s OWNER TO %%s', replace(word, 'FOREIGN SERVER', 'SERVER'), subject,
              owner::regrole), '{}'::text[], ''
FROM owned

UNION ALL
SELECT catalog, id, schema, type, name, key, host, 0, '', 'privileges', role,
       format('%%s%%s %%s ON %%s %%s %%s%%s', head, verb, privileges, subject,
              CASE verb WHEN 'GRANT' THEN 'TO' ELSE 'FROM' END, role,
              CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), ARRAY[columns], ''
FROM listed, LATERAL (
    -- From version 17, ALL includes MAINTAIN. It counts only where it cannot have come from that.
    SELECT verb, grantee, is_grantable,
           array_to_string(CASE WHEN bool_or(privilege IN ('TRIGGER', 'REFERENCES'))
                           THEN array_remove(array_agg(privilege || columns ORDER BY privilege), 'MAINTAIN')
                           ELSE array_agg(privilege || columns ORDER BY privilege) END, ', ')
    FROM (
        SELECT CASE WHEN bool_or(is_held) THEN 'GRANT' ELSE 'REVOKE' END, grantee, privilege_type,
               bool_or(is_grantable)
        FROM (SELECT true, * FROM aclexplode(nullif(acl, '{}')) UNION ALL
              SELECT false, * FROM aclexplode(usual)) entries (is_held)
        GROUP BY grantee, privilege_type HAVING bool_and(is_held) OR NOT bool_or(is_held)
    ) changes (verb, grantee, privilege, is_grantable)
    GROUP BY verb, grantee, is_grantable
) g (verb, grantee, is_grantable, privileges),
LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' WHEN owner THEN 'CURRENT_USER'
                ELSE grantee::regrole::text END) r (role)

UNION ALL
SELECT t.catalog, t.oid, t.schema, t.type, t.name, t.name, '', 0, '', 'identity privileges', role,
       format('GRANT %%s ON SEQUENCE %%s TO %%s%%s', privilege_type, sequence, role,
              CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
       ARRAY[format(' (%%I)', attname), sequence], ''
FROM counter c JOIN relation t ON t.oid = c.owner JOIN pg_class s ON s.oid = c.oid
JOIN pg_attribute ON (attrelid, attnum) = (t.oid, owner_column),
LATERAL (SELECT c.qualifier || quote_ident(c.name)) q (sequence),
aclexplode(nullif(coalesce(s.relacl, acldefault('s', s.relowner)), '{}')),
LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' WHEN s.relowner THEN 'CURRENT_USER'
                ELSE grantee::regrole::text END) r (role)
WHERE deptype = 'i'

) privilege
