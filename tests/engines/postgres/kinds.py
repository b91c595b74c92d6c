"""A layout with each of the rarer kinds of object, in two schemas."""

KINDS = """
CREATE SCHEMA audit;
CREATE SCHEMA tools;
CREATE EXTENSION citext SCHEMA tools;
CREATE EXTENSION postgres_fdw;
CREATE COLLATION audit.plain (locale = 'C');
CREATE TYPE audit.level AS ENUM ('low', 'high');
CREATE TABLE t (a int PRIMARY KEY, b text COLLATE audit.plain, c tools.citext);
CREATE TABLE audit.log (id serial PRIMARY KEY, a int REFERENCES t, level audit.level);
CREATE INDEX by_level ON audit.log (level);
CREATE POLICY few ON audit.log USING (id < 9);
CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER noted BEFORE INSERT ON audit.log FOR EACH ROW EXECUTE FUNCTION audit.note();
CREATE SEQUENCE tickets;
CREATE FUNCTION plus(int, int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + $2';
CREATE AGGREGATE total(int) (sfunc = plus, stype = int, initcond = 0);
CREATE AGGREGATE audit.tally(*) (sfunc = int8inc, stype = bigint, initcond = 0);
CREATE OPERATOR ### (leftarg = int, rightarg = int, function = plus, commutator = ###);
CREATE VIEW sums AS SELECT total(a ### 1) FROM t;
CREATE CAST (text AS audit.level) WITH INOUT AS ASSIGNMENT;
CREATE STATISTICS together ON a, b FROM t;
CREATE PUBLICATION feed FOR TABLE t WHERE (a > 0), audit.log WITH (publish = 'insert');
CREATE FOREIGN DATA WRAPPER nothing OPTIONS (speed 'slow');
CREATE SERVER far FOREIGN DATA WRAPPER nothing OPTIONS (room 'attic');
CREATE FOREIGN TABLE remote (a int OPTIONS (column_name 'x')) SERVER far OPTIONS (shelf 'top');
CREATE TEXT SEARCH DICTIONARY stems (template = snowball, language = english);
CREATE TEXT SEARCH CONFIGURATION words (copy = simple);
ALTER TEXT SEARCH CONFIGURATION words ALTER MAPPING FOR asciiword WITH stems;
CREATE TYPE shape AS (a int);
CREATE TABLE shaped OF shape;
CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE EVENT TRIGGER watching ON sql_drop WHEN TAG IN ('DROP VIEW') EXECUTE FUNCTION watch();
"""

# Each change, with the type and name of an object in which it shows.
DRIFTS = {
    "DROP SCHEMA audit CASCADE": "table audit.log",
    "ALTER TABLE audit.log ADD more int": "table audit.log",
    "CREATE TABLE audit.more ()": "table audit.more",
    "DROP INDEX audit.by_level": "index audit.by_level",
    "ALTER POLICY few ON audit.log USING (true)": "policy audit.few",
    "ALTER TABLE audit.log DISABLE TRIGGER noted": "trigger audit.noted",
    "ALTER FUNCTION audit.note SECURITY DEFINER": "function audit.note",
    "ALTER TYPE audit.level ADD VALUE 'mid'": "enum audit.level",
    "ALTER COLLATION audit.plain RENAME TO simple": "collation audit.plain",
    "DROP EXTENSION postgres_fdw": "extension postgres_fdw",
    "DROP AGGREGATE audit.tally(*)": "aggregate audit.tally",
    "CREATE OR REPLACE AGGREGATE total(int) (sfunc = plus, stype = int)": "aggregate total",
    "ALTER OPERATOR ### (int, int) SET SCHEMA pg_catalog": "operator ###",
    "DROP CAST (text AS audit.level)": "cast (text AS audit.level)",
    "DROP STATISTICS together": "statistics together",
    "DROP PUBLICATION feed": "publication feed",
    "ALTER PUBLICATION feed SET (publish = 'delete')": "publication feed",
    "ALTER PUBLICATION feed DROP TABLE t": "publication member t of feed",
    "ALTER PUBLICATION feed SET TABLE t, audit.log": "publication member t of feed",
    "ALTER PUBLICATION feed ADD TABLE shaped": "publication member shaped of feed",
    "ALTER PUBLICATION feed ADD TABLES IN SCHEMA tools": "publication member tools.* of feed",
    "ALTER FOREIGN DATA WRAPPER nothing OPTIONS (DROP speed)": "foreign data wrapper nothing",
    "ALTER SERVER far OPTIONS (SET room 'cellar')": "server far",
    "ALTER FOREIGN TABLE remote OPTIONS (DROP shelf)": "table remote",
    "ALTER FOREIGN TABLE remote ALTER a OPTIONS (SET column_name 'y')": "table remote",
    "ALTER SEQUENCE tickets SET UNLOGGED": "sequence tickets",
    "ALTER TEXT SEARCH DICTIONARY stems (language = dutch)": "text search dictionary stems",
    "ALTER TEXT SEARCH CONFIGURATION words DROP MAPPING FOR url": "text search configuration words",
    "ALTER TABLE shaped NOT OF": "table shaped",
    "ALTER EVENT TRIGGER watching DISABLE": "event trigger watching",
}
