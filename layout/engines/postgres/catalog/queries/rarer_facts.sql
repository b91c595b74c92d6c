-- The facts of the rarer kinds of object. Each is a whole statement, unless only presence counts.
SELECT catalog, id, schema, type, name, key, host, 0, '', kind, '', text, '{}', '' FROM (

SELECT 'pg_namespace'::regclass::oid, oid, schema, 'schema', schema, schema, '', 'definition',
       format('CREATE SCHEMA %%I', schema)
FROM place WHERE schema <> ''

UNION ALL
SELECT catalog, p.oid, schema, type, name, key, '', 'definition',
       format('CREATE AGGREGATE %%s%%I(%%s) (%%s)', qualifier, name,
              coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'), concat_ws(', ',
           (SELECT string_agg(option || ' = ' || name, ', ' ORDER BY option) FROM (VALUES
                ('SFUNC', aggtransfn), ('FINALFUNC', aggfinalfn), ('COMBINEFUNC', aggcombinefn),
                ('SERIALFUNC', aggserialfn), ('DESERIALFUNC', aggdeserialfn),
                ('MSFUNC', aggmtransfn), ('MINVFUNC', aggminvtransfn), ('MFINALFUNC', aggmfinalfn)
            ) o (option, oid) JOIN callable c ON c.oid = o.oid),
           'STYPE = ' || aggtranstype::regtype, 'SSPACE = ' || nullif(aggtransspace, 0),
           'INITCOND = ' || quote_literal(agginitval),
           'MSTYPE = ' || nullif(aggmtranstype, 0)::regtype, 'MSSPACE = ' || nullif(aggmtransspace, 0),
           'MINITCOND = ' || quote_literal(aggminitval),
           CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END,
           CASE WHEN aggmfinalextra THEN 'MFINALFUNC_EXTRA' END,
           (SELECT string_agg(option || ' = ' || CASE state WHEN 'r' THEN 'READ_ONLY'
                              WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END, ', ' ORDER BY option)
            FROM (VALUES ('FINALFUNC_MODIFY', aggfinalmodify), ('MFINALFUNC_MODIFY', aggmfinalmodify))
                 o (option, state)
            WHERE state::text <> CASE aggkind WHEN 'n' THEN 'r' ELSE 'w' END),
           'SORTOP = OPERATOR(' || split_part(nullif(aggsortop, 0)::regoperator::text, '(', 1) || ')',
           'PARALLEL = ' || CASE proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' END,
           CASE aggkind WHEN 'h' THEN 'HYPOTHETICAL' END))
FROM routine p JOIN pg_aggregate ON aggfnoid = p.oid

UNION ALL
SELECT o.tableoid, o.oid, schema, 'operator', oprname::text,
       format('%%s(%%s, %%s)', oprname, oprleft::regtype, oprright::regtype), '', 'definition',
       format('CREATE OPERATOR %%s%%s (%%s)', qualifier, oprname, concat_ws(', ',
           'LEFTARG = ' || nullif(oprleft, 0)::regtype, 'RIGHTARG = ' || nullif(oprright, 0)::regtype,
           (SELECT string_agg(option || ' = ' || name, ', ' ORDER BY option)
            FROM (VALUES ('FUNCTION', oprcode), ('RESTRICT', oprrest), ('JOIN', oprjoin))
                 f (option, oid) JOIN callable c ON c.oid = f.oid),
           'COMMUTATOR = OPERATOR(' || split_part(nullif(oprcom, 0)::regoperator::text, '(', 1) || ')',
           'NEGATOR = OPERATOR(' || split_part(nullif(oprnegate, 0)::regoperator::text, '(', 1) || ')',
           CASE WHEN oprcanhash THEN 'HASHES' END, CASE WHEN oprcanmerge THEN 'MERGES' END))
FROM pg_operator o JOIN place ON place.oid = oprnamespace WHERE oprcode::oid <> 0

-- The columns that hold a locale differ from version to version.
UNION ALL
SELECT c.tableoid, c.oid, schema, 'collation', collname::text, collname::text, '', 'definition',
       format('CREATE COLLATION %%s%%I (%%s)', qualifier, collname, concat_ws(', ',
           'PROVIDER = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
           CASE WHEN collprovider IN ('i', 'b') THEN 'LOCALE = ' || quote_literal(
                    coalesce(says ->> 'colllocale', says ->> 'colliculocale', collcollate::text))
                ELSE format('LC_COLLATE = %%L, LC_CTYPE = %%L', collcollate, collctype) END,
           'RULES = ' || quote_literal(says ->> 'collicurules'),
           CASE WHEN NOT collisdeterministic THEN 'DETERMINISTIC = false' END))
FROM pg_collation c JOIN place ON place.oid = collnamespace, to_jsonb(c) says

UNION ALL
SELECT s.tableoid, s.oid, schema, 'statistics', stxname::text, stxname::text,
       CASE WHEN relnamespace = stxnamespace THEN relname::text ELSE '' END, 'definition',
       replace(pg_get_statisticsobjdef(s.oid), 'CREATE STATISTICS ' || prefix, 'CREATE STATISTICS ')
FROM pg_statistic_ext s JOIN place ON place.oid = stxnamespace JOIN pg_class c ON c.oid = stxrelid

UNION ALL
SELECT d.tableoid, d.oid, schema, 'text search dictionary', dictname::text, dictname::text, '',
       'definition',
       format('CREATE TEXT SEARCH DICTIONARY %%s%%I (TEMPLATE = %%s%%I%%s)', qualifier, dictname,
              CASE WHEN NOT pg_ts_template_is_visible(t.oid) THEN tmplnamespace::regnamespace || '.' END,
              tmplname, ', ' || dictinitoption)
FROM pg_ts_dict d JOIN place ON place.oid = dictnamespace JOIN pg_ts_template t ON t.oid = dicttemplate

UNION ALL
SELECT c.tableoid, c.oid, schema, 'text search configuration', cfgname::text, cfgname::text, '',
       f.kind, f.text
FROM pg_ts_config c JOIN place ON place.oid = cfgnamespace JOIN pg_ts_parser p ON p.oid = cfgparser,
LATERAL (
    SELECT 'definition',
           format('CREATE TEXT SEARCH CONFIGURATION %%s%%I (PARSER = %%s%%I)', qualifier, cfgname,
                  CASE WHEN NOT pg_ts_parser_is_visible(p.oid) THEN prsnamespace::regnamespace || '.' END,
                  prsname)
    UNION ALL
    SELECT 'mapping',
           format('ALTER TEXT SEARCH CONFIGURATION %%s%%I ADD MAPPING FOR %%I WITH %%s', qualifier,
                  cfgname, alias, string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno))
    FROM pg_ts_config_map JOIN ts_token_type(cfgparser) ON tokid = maptokentype
    WHERE mapcfg = c.oid GROUP BY alias
) f (kind, text)

-- Whatever else a schema can hold
UNION ALL
SELECT classid, objid, place.schema, o.type, key, key, '', 'presence', key
FROM pg_depend JOIN place ON refclassid = 'pg_namespace'::regclass AND refobjid = place.oid,
     pg_identify_object(classid, objid, 0) o,
     substr(identity, length(prefix || qualifier) + 1) key
WHERE (classid IN ('pg_opclass'::regclass, 'pg_opfamily'::regclass, 'pg_conversion'::regclass,
                   'pg_ts_parser'::regclass, 'pg_ts_template'::regclass)
       OR classid = 'pg_type'::regclass AND (SELECT typtype IN ('b', 'p') FROM pg_type WHERE oid = objid))

-- What belongs to the database, and to no schema
UNION ALL
SELECT catalog, id, 'pg_database', type, name, name, host, kind, text FROM (

    SELECT tableoid, oid, 'extension', extname::text, '', 'definition',
           format('CREATE EXTENSION IF NOT EXISTS %%I', extname)
    FROM pg_extension

    UNION ALL
    SELECT tableoid, oid, 'cast', name, '', 'definition', concat_ws(' ', 'CREATE CAST', name,
           CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure
                           WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
           CASE castcontext WHEN 'a' THEN 'AS ASSIGNMENT' WHEN 'i' THEN 'AS IMPLICIT' END)
    FROM pg_cast, format('(%%s AS %%s)', castsource::regtype, casttarget::regtype) name

    UNION ALL
    SELECT w.tableoid, w.oid, 'foreign data wrapper', fdwname::text, '', 'definition',
           concat_ws(' ', 'CREATE FOREIGN DATA WRAPPER', quote_ident(fdwname),
               (SELECT 'HANDLER ' || name FROM callable WHERE oid = fdwhandler),
               (SELECT 'VALIDATOR ' || name FROM callable WHERE oid = fdwvalidator),
               (SELECT 'OPTIONS (' || string_agg(format('%%I %%L', option_name, option_value), ', '
                                                 ORDER BY option_name) || ')'
                FROM pg_options_to_table(fdwoptions)))
    FROM pg_foreign_data_wrapper w

    UNION ALL
    SELECT s.tableoid, s.oid, 'server', srvname::text, '', 'definition',
           concat_ws(' ', 'CREATE SERVER', quote_ident(srvname), 'TYPE ' || quote_literal(srvtype),
               'VERSION ' || quote_literal(srvversion), 'FOREIGN DATA WRAPPER', quote_ident(fdwname),
               (SELECT 'OPTIONS (' || string_agg(format('%%I %%L', option_name, option_value), ', '
                                                 ORDER BY option_name) || ')'
                FROM pg_options_to_table(srvoptions)))
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw

    UNION ALL
    SELECT t.tableoid, t.oid, 'event trigger', evtname::text, '', f.kind, f.text
    FROM pg_event_trigger t LEFT JOIN firing ON state = evtenabled, LATERAL (VALUES
        ('definition', format('CREATE EVENT TRIGGER %%I ON %%s%%s EXECUTE FUNCTION %%s', evtname, evtevent,
            (SELECT ' WHEN TAG IN (' || string_agg(quote_literal(tag), ', ' ORDER BY tag) || ')'
             FROM unnest(evttags) tag), evtfoid::regprocedure)),
        ('firing', 'ALTER EVENT TRIGGER ' || quote_ident(evtname) || ' ' || words)
    ) f (kind, text)

    UNION ALL
    SELECT p.tableoid, p.oid, 'publication', pubname::text, '', 'definition',
           format('CREATE PUBLICATION %%I%%s WITH (publish = %%L%%s%%s)', pubname,
                  CASE WHEN puballtables THEN ' FOR ALL TABLES' END,
                  concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
                            CASE WHEN pubdelete THEN 'delete' END, CASE WHEN pubtruncate THEN 'truncate' END),
                  CASE WHEN pubviaroot THEN ', publish_via_partition_root = true' END,
                  CASE to_jsonb(p) ->> 'pubgencols' WHEN 's' THEN ', publish_generated_columns = stored' END)
    FROM pg_publication p

    -- A member is an object of its own, since a layout may add one to someone else's publication.
    UNION ALL
    SELECT r.tableoid, r.oid, 'publication member', format('%%s of %%s', prrelid::regclass, pubname),
           pubname::text, 'definition',
           format('ALTER PUBLICATION %%I ADD TABLE ONLY %%s', pubname, prrelid::regclass)
           /*15 || coalesce((SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attname) || ')'
                             FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs)), '')
                || coalesce(' WHERE (' || pg_get_expr(prqual, prrelid) || ')', '') */
    FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid

    /*15 UNION ALL
    SELECT n.tableoid, n.oid, 'publication member', format('%%s.* of %%s', pnnspid::regnamespace, pubname),
           pubname::text, 'definition',
           format('ALTER PUBLICATION %%I ADD TABLES IN SCHEMA %%s', pubname, pnnspid::regnamespace)
    FROM pg_publication_namespace n JOIN pg_publication p ON p.oid = pnpubid */

    UNION ALL
    SELECT catalog, id, type, identity, '', 'presence', identity
    FROM (SELECT tableoid, oid FROM pg_language UNION ALL SELECT tableoid, oid FROM pg_am
          UNION ALL SELECT tableoid, oid FROM pg_transform) rest (catalog, id),
         pg_identify_object(catalog, id, 0)

) shared (catalog, id, type, name, host, kind, text)
WHERE id >= 16384 AND 'pg_database' IN (TABLE extra_schema)  -- lower ids are the server's own

) rarer (catalog, id, schema, type, name, key, host, kind, text)
WHERE (catalog, id) NOT IN (SELECT * FROM foreign_made)
