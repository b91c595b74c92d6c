"""A dump loads and builds the same store, by pg_dump's account too, or it is not made."""

import re

import pytest

from layout import Layout, diff_layout, ensure_layout
from tests.engines.postgres.kinds import KINDS
from tests.engines.postgres.shop import SHOP

PARENT = "CREATE TABLE p (a int NOT NULL DEFAULT 1 CHECK (a > 0), b int DEFAULT 2, c int);"
PARTS = """
CREATE TABLE t (a int, b int) PARTITION BY LIST (a);
CREATE TABLE u PARTITION OF t FOR VALUES IN (1) PARTITION BY LIST (b);
CREATE TABLE v PARTITION OF u DEFAULT;
"""
STORES = {
    "shop": SHOP,
    "kinds": KINDS,
    "inherited columns": PARENT
    + """CREATE TABLE k (c int, d int) INHERITS (p); CREATE TABLE g () INHERITS (k);
    ALTER TABLE ONLY k ALTER a SET DEFAULT 5, ALTER b DROP DEFAULT;
    ALTER TABLE p ADD CONSTRAINT late CHECK (b > 0) NOT VALID""",
    "partitions' own indexes": PARTS
    + """CREATE INDEX leaf ON v (b); CREATE INDEX root ON t (b); CREATE INDEX own ON v (a);
    ALTER TABLE v ADD CONSTRAINT named PRIMARY KEY (a, b); ALTER TABLE t ADD PRIMARY KEY (a, b)""",
    "a partition's key under an index": PARTS
    + "ALTER TABLE v ADD PRIMARY KEY (a, b); CREATE UNIQUE INDEX root ON t (a, b)",
    "only default privileges": "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor",
    "a key not yet on every partition": PARTS + "ALTER TABLE ONLY t ADD UNIQUE (a, b)",
    "an index not yet on every partition": PARTS + "CREATE INDEX root ON ONLY t (b)",
    "what is not compared": """
    CREATE TABLE t (a text PRIMARY KEY, b int GENERATED ALWAYS AS IDENTITY);
    ALTER TABLE t ALTER a SET STORAGE MAIN, ALTER b SET (n_distinct = 5), CLUSTER ON t_pkey;
    ALTER TABLE t RENAME TO u""",
    "a partition that sorts before its parent": """
    CREATE TABLE t (a int NOT NULL) PARTITION BY LIST (a); CREATE TABLE p PARTITION OF t DEFAULT""",
    "multiranges": """CREATE SCHEMA s; CREATE TYPE usual_range AS RANGE (subtype = int);
    CREATE TYPE r AS RANGE (subtype = float8, multirange_type_name = many);
    CREATE TYPE q AS RANGE (subtype = date, multirange_type_name = s.q_multirange);
    CREATE TABLE t (a many, b s.q_multirange, c usual_multirange)""",
    "arrays of domains": """CREATE TYPE c AS (a int); CREATE DOMAIN d AS c CHECK ((VALUE).a > 0);
    CREATE DOMAIN e AS int; CREATE FUNCTION f(e) RETURNS bool RETURN true;
    ALTER DOMAIN e ADD CHECK (f(VALUE)); CREATE TABLE t (a d[], b e[]);
    ALTER DOMAIN d ADD CONSTRAINT late CHECK ((VALUE).a < 9) NOT VALID""",
    "odd names": 'CREATE SCHEMA "A.b"; CREATE TABLE "A.b"."c d" (id serial PRIMARY KEY);'
    'CREATE TABLE t (a int REFERENCES "A.b"."c d");'
    'CREATE RULE r AS ON DELETE TO "A.b"."c d" DO NOTHING',
}


@pytest.mark.parametrize("flavour", ["postgres", "postgres18"])
@pytest.mark.parametrize("name", STORES)
def test_a_dump_builds_the_same_database(servers, cli, flavour, name):
    def described(site):
        text = server.client("pg_dump", "--schema-only", "-T", "_layout_header", site.url)
        return re.sub(r"(?m)^\\.*", "", text)

    server = servers(flavour)
    original, twin = server.new_site(), server.new_site()
    original.run(STORES[name])
    result = cli("dump", original.url, "--scratch", original.scratch)
    assert result.exit_code == 0, result.output
    ensure_layout(twin.url, dumped := Layout(result.stdout))
    assert diff_layout(original.url, dumped, scratch=original.scratch) == []
    if name != "shop":  # its expressions are ones that any restore respells
        assert described(twin) == described(original)


def test_a_not_null_that_is_not_valid_is_dumped_so(servers, cli):
    original, twin = (servers("postgres18").new_site() for _ in range(2))
    original.run(
        PARTS + "CREATE TABLE p (a int); CREATE TABLE early () INHERITS (p)",
        *(f"ALTER TABLE {table} ADD CONSTRAINT nn NOT NULL a NOT VALID" for table in "pt"),
        "CREATE TABLE late () INHERITS (p)",
    )
    ensure_layout(twin.url, dumped := Layout(cli("dump", original.url).stdout))
    assert diff_layout(original.url, dumped, scratch=original.scratch) == []


@pytest.mark.parametrize("flavour", ["postgres", "postgres18"])
def test_materialized_views_that_run_code_are_filled_where_they_can_be(servers, cli, flavour):
    original, twin = (servers(flavour).new_site() for _ in range(2))
    original.run(
        """CREATE TABLE t (a int); CREATE MATERIALIZED VIEW plain AS TABLE t;
        CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM public.plain';
        CREATE MATERIALIZED VIEW c AS SELECT f(); CREATE MATERIALIZED VIEW b AS TABLE c;
        CREATE FUNCTION g() RETURNS bigint LANGUAGE sql AS 'SELECT f FROM public.b';
        CREATE MATERIALIZED VIEW a AS SELECT g();
        CREATE MATERIALIZED VIEW failing AS SELECT 1 / f() WITH NO DATA"""
    )
    ensure_layout(twin.url, dumped := Layout(cli("dump", original.url).stdout))
    assert diff_layout(original.url, dumped, scratch=original.scratch) == []
    assert twin.run("SELECT matviewname FROM pg_matviews WHERE NOT ispopulated") == [("failing",)]


def test_a_user_mapping_is_named_as_left_out(site, cli):
    site.run(
        "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w",
        "CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (password 'sesame')",
    )
    dumped = cli("dump", site.url).stdout
    assert dumped.startswith("-- Left out: the user mapping for public on server s")
    assert "sesame" not in dumped


@pytest.mark.parametrize(
    ("statements", "complaint"),
    [
        (
            "INSERT INTO t VALUES (1); CREATE MATERIALIZED VIEW m AS SELECT 1 / count(*) FROM t",
            "CREATE MATERIALIZED VIEW m AS: division by zero",
        ),
        (
            """CREATE FUNCTION f() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN CREATE SEQUENCE IF NOT EXISTS s; END';
            CREATE TABLE u (a int UNIQUE REFERENCES u (a));
            CREATE EVENT TRIGGER e ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
            EXECUTE FUNCTION f()""",
            "cannot write sequence s",
        ),
    ],
)
def test_a_dump_that_fails_on_the_scratch_server_is_not_printed(site, cli, statements, complaint):
    site.run("CREATE TABLE t (a int)", statements)
    result = cli("dump", site.url, "--scratch", site.scratch)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_a_tenants_dump_has_what_it_needs_and_nothing_of_the_others(server, site, cli):
    site.run(
        "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE SCHEMA a; CREATE SCHEMA shared",
        "CREATE TYPE shared.e AS ENUM (); CREATE TABLE shared.unused (); CREATE TABLE other ()",
        "CREATE TABLE a.t (x citext, y shared.e)",
    )
    dumped = cli("dump", site.url, "--schema", "a", "--scratch", site.scratch).stdout
    assert not re.search("hstore|unused|other", dumped)
    assert ensure_layout(server.new_site().url, Layout(dumped), schema="b").created


def test_a_dump_of_public_leaves_out_other_stores(site, cli):
    site.run("CREATE TABLE ours ()")
    ensure_layout(site.url, Layout("CREATE TABLE theirs ()"), schema="tenant")
    assert cli("dump", site.url).stdout == "CREATE TABLE ours (\n);\n"


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("CREATE OPERATOR FAMILY odd USING btree", "operator family odd USING btree"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", "DISABLE TRIGGER of t_b_fkey on table t"),
        ("UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'i'::regclass", "index i"),
    ],
)
def test_what_cannot_be_written_fails_the_dump(site, cli, statement, named):
    site.run(
        "CREATE TABLE t (a int UNIQUE, b int REFERENCES t (a)); CREATE INDEX i ON t (b)", statement
    )
    result = cli("dump", site.url)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"cannot write {named}" in result.stderr
