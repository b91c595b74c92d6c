"""Each compared kind: the same when respelled, and different when changed."""

import psycopg
import pytest

from layout import Layout, check_layout, diff_layout, ensure_layout

T = "CREATE TABLE t (a integer, b text);"
P = "CREATE TABLE p (id integer PRIMARY KEY);"
NOOP = "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"
TRIGGER = f"{T} {NOOP} CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();"
PARTS = "CREATE TABLE t (a integer) PARTITION BY LIST (a);"

# The statements, with {} where the first, then its respelling, then each change goes.
CASES = {
    "type": ("CREATE TABLE t (a {})", "integer", "INT4", "bigint", "integer[]"),
    "length": ("CREATE TABLE t (a {})", "varchar(5)", "character varying (5)", "varchar(6)"),
    "name": ("CREATE TABLE t ({} integer)", "a", '"a"', '"A"'),
    "column order": ("CREATE TABLE t ({})", "a int, b int", "A int, B int", "b int, a int"),
    "not null": ("CREATE TABLE t (a int {})", "", "NULL", "NOT NULL"),
    "default": ("CREATE TABLE t (a text DEFAULT {})", "'x'", "($$x$$::text)", "'X'", "'x '"),
    "identity": (
        "CREATE TABLE t (a int GENERATED {})",
        "ALWAYS AS IDENTITY",
        "ALWAYS AS IDENTITY (START 1)",
        "BY DEFAULT AS IDENTITY",
        "ALWAYS AS IDENTITY (INCREMENT 2)",
    ),
    "generated": (
        "CREATE TABLE t (a int, b int GENERATED ALWAYS AS ({}) STORED)",
        *("a + 1", "(A+1)", "a + 2"),
    ),
    "collation": ("CREATE TABLE t (a text {})", "", 'COLLATE "default"', 'COLLATE "C"'),
    "persistence": ("CREATE {} t (a int)", "TABLE", "TABLE IF NOT EXISTS", "UNLOGGED TABLE"),
    "primary key": (
        "CREATE TABLE t (a int NOT NULL {})",
        *("PRIMARY KEY", ", PRIMARY KEY (a)", "UNIQUE", "PRIMARY KEY DEFERRABLE"),
    ),
    "constraint name": (
        "CREATE TABLE t (a int {} UNIQUE)",
        *("CONSTRAINT u", 'CONSTRAINT "u"', "CONSTRAINT v", ""),
    ),
    "foreign key": (
        P + "CREATE TABLE t (a int REFERENCES p {})",
        *("", "(id) ON DELETE NO ACTION", "ON DELETE CASCADE", "INITIALLY DEFERRED"),
    ),
    "check order": (
        "CREATE TABLE t (a int {})",
        *("CHECK (a > 0) CHECK (a < 9)", ", CHECK (a<9), CHECK ((a>0))", "CHECK (a > 0)"),
    ),
    "grouping": (
        "CREATE TABLE t (a bool, b bool, c bool, CHECK ({}))",
        *("a AND b AND c", "a AND (b AND c)", "a AND (b OR c)", "a AND NOT (b AND c)"),
    ),
    "list": (
        "CREATE TABLE t (a varchar(5) CHECK ({}))",
        *("a IN ('x', 'y')", "(a in ('x','y'))", "a IN ('x', 'z')", "a NOT IN ('x', 'y')"),
    ),
    "cast": ("CREATE TABLE t (a int CHECK ({} / 2 > 1))", "a", "a::int", "a::numeric"),
    "not valid": (T + "ALTER TABLE t ADD CHECK (a > 0) {}", "", "/**/", "NOT VALID"),
    "exclusion": (
        "CREATE TABLE t (a int4range, EXCLUDE USING gist (a WITH {}))",
        *("&&", "OPERATOR(pg_catalog.&&)", "="),
    ),
    "index": (
        T + "CREATE INDEX i ON t {}",
        *("(a)", "USING btree (a ASC NULLS LAST)", "(a DESC)", "USING hash (a)", "(a) INCLUDE (b)"),
    ),
    "predicate": (T + "CREATE INDEX i ON t (a) WHERE {}", "a <> 1", "(a != 1)", "a <> 2"),
    "expression": (T + "CREATE INDEX i ON t ({})", "lower(b)", "(LOWER(t.b))", "upper(b)"),
    "view": (
        T + "CREATE VIEW v AS SELECT {}",
        *("a FROM t", "t.a AS a FROM t", "a AS c FROM t", "a FROM t LIMIT 1", "a FROM ONLY t"),
    ),
    "view's source": (
        T + "CREATE VIEW v AS SELECT {} FROM t x INNER JOIN t y ON true",
        *("x.a", "(X.a)", "y.a"),
    ),
    "view option": (
        T + "CREATE VIEW v {}",
        "AS TABLE t WITH CHECK OPTION",
        "WITH (check_option = cascaded) AS SELECT * FROM t",
        "AS TABLE t",
    ),
    "materialized": (T + "CREATE {} v AS TABLE t", "VIEW", "OR REPLACE VIEW", "MATERIALIZED VIEW"),
    "trigger": (
        T + NOOP + "CREATE TRIGGER g AFTER {} f()",
        "INSERT OR UPDATE ON t EXECUTE FUNCTION",
        "UPDATE OR INSERT ON t FOR EACH STATEMENT EXECUTE PROCEDURE",
        "INSERT ON t EXECUTE FUNCTION",
    ),
    "disabled trigger": (
        TRIGGER + "ALTER TABLE t {} TRIGGER g",
        *("ENABLE", "enable", "DISABLE", "ENABLE REPLICA"),
    ),
    "disabled key": (
        P + "CREATE TABLE t (a int REFERENCES p); ALTER TABLE t {}",
        *("ENABLE TRIGGER ALL", "DISABLE TRIGGER USER", "DISABLE TRIGGER ALL"),
    ),
    "function": (
        "CREATE FUNCTION f(a int) RETURNS text LANGUAGE sql {}",
        "AS $$SELECT 'x' || a*-1$$",
        "VOLATILE AS $q$ select 'x'||A * - 1; -- why\n$q$",
        "AS $$SELECT 'X' || a*-1$$",
        "SECURITY DEFINER AS $$SELECT 'x' || a*-1$$",
    ),
    "procedure": (
        T + "CREATE PROCEDURE p() BEGIN ATOMIC {}; END",
        *("DELETE FROM t", "delete\nfrom t", "DELETE FROM t WHERE a = 1"),
    ),
    "enum": (
        "CREATE TYPE e AS ENUM {}",
        *("('a', 'b')", "('b'); ALTER TYPE e ADD VALUE 'a' BEFORE 'b'", "('b', 'a')"),
    ),
    "domain": (
        "CREATE DOMAIN d {}",
        "AS int CHECK (VALUE > 0)",
        "integer CHECK (value>0)",
        "int CHECK (VALUE > 1)",
        "int NOT NULL CHECK (VALUE > 0)",
    ),
    "composite": ("CREATE TYPE c AS (a {})", "int", "integer", "text"),
    "range": ("CREATE TYPE r AS RANGE (subtype = {})", "float8", "double precision", "float4"),
    "sequence": (
        T + "CREATE SEQUENCE s {}",
        *("", "AS bigint START 1 NO CYCLE", "CYCLE", "INCREMENT 2", "OWNED BY t.a"),
    ),
    "partition": (
        PARTS + "CREATE TABLE u {}",
        "PARTITION OF t FOR VALUES IN (1)",
        "(a int); ALTER TABLE t ATTACH PARTITION u FOR VALUES IN (1)",
        "PARTITION OF t FOR VALUES IN (2)",
        "(a int)",
    ),
    "partition key": ("CREATE TABLE t (a int) PARTITION BY {}", "LIST (a)", "list(A)", "HASH (a)"),
    "inheritance": (
        T + "CREATE TABLE u {}",
        *("() INHERITS (t)", "(LIKE t); ALTER TABLE u INHERIT t", "(LIKE t)"),
    ),
    "policy": (
        T + "CREATE POLICY p ON t {}",
        "USING (a > 0)",
        "AS PERMISSIVE FOR ALL TO PUBLIC USING (a>0)",
        "USING (a > 1)",
        "TO postgres USING (a > 0)",
    ),
    "row security": (
        T + "ALTER TABLE t {} ROW LEVEL SECURITY",
        *("DISABLE", "NO FORCE", "ENABLE", "FORCE"),
    ),
    "rule": (T + "CREATE RULE r AS ON DELETE TO t DO {} NOTHING", "", "ALSO", "INSTEAD"),
    "history": (
        "CREATE TABLE t {}",
        *("(a int)", "(x int, y text); ALTER TABLE t DROP y; ALTER TABLE t RENAME x TO a", "()"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_respelling_is_the_same_and_a_change_is_drift(schema, case):
    template, *fillings = CASES[case]
    first, respelled, *changes = (Layout(template.format(filling)) for filling in fillings)
    with schema.connect() as connection:
        ensure_layout(connection, first)
        assert diff_layout(connection, respelled) == []
        reasons = [check_layout(connection, changed).reason for changed in changes]
    assert reasons == ["drift"] * len(changes)


def test_an_invalid_index_is_drift(schema):
    layout = Layout(T + "CREATE UNIQUE INDEX i ON t (a)")
    ensure_layout(schema.url, layout)
    schema.run("DROP INDEX i", "INSERT INTO t VALUES (1), (1)")
    with schema.connect(autocommit=True) as connection, pytest.raises(psycopg.IntegrityError):
        connection.execute("CREATE UNIQUE INDEX CONCURRENTLY i ON t (a)")
    (found,) = check_layout(schema.url, layout).differences
    assert (found.name, found.actual, found.location) == ("i", "INVALID", "<statements>:1")


def test_counters_statistics_owners_and_grants_are_not_drift(schema):
    layout = Layout("CREATE TABLE t (a serial, b int GENERATED ALWAYS AS IDENTITY)")
    ensure_layout(schema.url, layout)
    schema.run(
        "INSERT INTO t DEFAULT VALUES",
        "ALTER TABLE t ALTER b RESTART 50, ALTER a SET STATISTICS 5, SET (fillfactor = 50)",
        "ANALYZE t; TRUNCATE t; GRANT ALL ON t TO PUBLIC; COMMENT ON TABLE t IS 'x'",
        "ALTER TABLE t OWNER TO pg_monitor",
    )
    assert check_layout(schema.url, layout).verdict == "compatible"


@pytest.mark.parametrize(
    ("addition", "accepted"),
    [
        ("ALTER TABLE t ADD c text NOT NULL DEFAULT 'x'", True),
        ("ALTER TABLE t ADD c text NOT NULL", False),
        ("ALTER TABLE t ADD c int GENERATED ALWAYS AS (1 / a) STORED", False),
        ("ALTER TABLE t ADD c required", False),
        ("ALTER TABLE t ALTER b TYPE varchar", True),
        ("ALTER TABLE t ALTER b TYPE varchar(3)", False),
        ("CREATE INDEX ON t ((1 / a))", False),
        ("CREATE TABLE u (id serial PRIMARY KEY)", True),
        ("CREATE TABLE u (id int REFERENCES p)", False),
        ("CREATE TABLE u () INHERITS (t)", False),
    ],
)
def test_only_what_cannot_reject_a_write_is_tolerated(schema, addition, accepted):
    kinds = ["extra-column", "extra-index", "extra-table", "type-name"]
    layout = Layout(T + P + "CREATE DOMAIN required int NOT NULL", tolerate=kinds)
    ensure_layout(schema.url, layout)
    schema.run(addition)
    report = check_layout(schema.url, layout)
    assert report.differences
    assert (report.verdict == "compatible") == accepted


def test_what_version_18_added_is_compared(new_schema):
    schema = new_schema("postgres18")
    template = (
        "CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a) {}, CHECK (a > 0) {});"
        "ALTER TABLE t ADD NOT NULL a {}"
    )
    ensure_layout(schema.url, Layout(template.format("STORED", "", "")))
    changed = Layout(template.format("VIRTUAL", "NOT ENFORCED", "NOT VALID"))
    details = {difference.detail for difference in diff_layout(schema.url, changed)}
    assert details == {"column b", "CHECK", "NOT NULL"}


@pytest.mark.parametrize("source", ["t", "other.t"])
def test_a_view_of_another_schemas_table_is_not_taken_for_a_respelling(site, source):
    tables = T + "CREATE SCHEMA other; CREATE TABLE other.t (a integer);"
    layout = Layout(f"{tables} CREATE VIEW v AS SELECT a FROM {source}")
    ensure_layout(site.url, layout)
    site.run(f"CREATE OR REPLACE VIEW v AS SELECT a FROM {'other.t' if source == 't' else 't'}")
    assert [d.detail for d in check_layout(site.url, layout).differences] == ["query"]


def test_a_retired_materialized_view_is_refused(schema):
    layout = Layout(T, ignore=["spool"], retired={"spool": "Run 7.1."})
    ensure_layout(schema.url, layout)
    schema.run("CREATE MATERIALIZED VIEW spool AS SELECT 1 AS a")
    assert check_layout(schema.url, layout).reason == "retired"
