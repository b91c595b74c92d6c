"""Reading a layout never touches the store, and leaves nothing behind."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    adopt_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.support.stores import write_files

T = "CREATE TABLE t (a serial);"
QUALIFIED = """
DROP TABLE IF EXISTS public.t; DROP TABLE IF EXISTS t;
CREATE TABLE "public".t (a serial, icon text DEFAULT 'public.png');
CREATE FUNCTION PUBLIC.n() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM Public.t';
SELECT pg_catalog.setval('public.t_a_seq', 500);
DO $$ BEGIN EXECUTE 'INSERT INTO public.t DEFAULT VALUES'; END $$;
"""
WITH_EXTENSION = """
CREATE EXTENSION IF NOT EXISTS citext WITH SCHEMA public;
DROP TABLE IF EXISTS u;
CREATE TABLE u (a citext CHECK (a <> 'x'), b public.citext);
CREATE INDEX ON u (a) WHERE a = b;
"""
LEFTOVERS = """
SELECT nspname FROM pg_namespace WHERE nspname ~ '^_layout'
UNION ALL SELECT datname FROM pg_database WHERE datname ~ '^_layout'
"""


@pytest.fixture(params=["beside the store", "in a new database", "in a new schema"])
def scratch(request, site, as_new_role):
    if request.param == "in a new schema":
        ((database,),) = site.run("SELECT current_database()")
        return as_new_role(site, f"CREATE ON DATABASE {database}").url
    return site.url if request.param == "in a new database" else None


def test_qualified_statements_reach_neither_tables_nor_counters(site, scratch):
    site.run(QUALIFIED, "SELECT setval('t_a_seq', 7)")
    with site.connect() as reader:
        reader.execute("LOCK TABLE t IN SHARE MODE")  # any DROP or INSERT would wait for this
        assert diff_layout(site.url, Layout(QUALIFIED), scratch=scratch, timeout=1) == []
    assert site.run("SELECT last_value, (SELECT a FROM t) FROM t_a_seq") == [(7, 501)]
    assert site.run(LEFTOVERS) == []


def test_the_stores_extensions_serve_without_exposing_its_tables(site, scratch):
    site.run(WITH_EXTENSION)
    with site.connect() as reader:
        reader.execute("LOCK TABLE u IN SHARE MODE")
        assert diff_layout(site.url, Layout(WITH_EXTENSION), scratch=scratch, timeout=1) == []
        with pytest.raises(InvalidLayoutError, match='relation "u" does not exist'):
            diff_layout(site.url, Layout(T + "CREATE INDEX ON u (b)"), scratch=scratch)
    assert site.run(LEFTOVERS) == []


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE SCHEMA audit; CREATE TABLE audit.log (a int)",
        "DO $$ BEGIN EXECUTE format('CREATE TABLE %I.u ()', 'public'); END $$",
        """DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_type WHERE typname = 'e') THEN
           CREATE TYPE e AS ENUM (); END IF; END $$""",
    ],
)
def test_statements_that_could_see_the_store_need_a_scratch_server(site, statement):
    site.run(T, statement)
    with pytest.raises(InvalidLayoutError, match="--scratch"):
        adopt_layout(site.url, Layout(T + statement))
    assert adopt_layout(site.url, Layout(T + statement), scratch=site.scratch).adopted


def test_a_role_that_may_create_nothing_is_told_about_scratch(site, as_new_role):
    site.run(T)
    reader = as_new_role(site)
    with pytest.raises(InvalidLayoutError, match=r"permission denied.*--scratch"):
        diff_layout(reader.url, Layout(T))
    assert diff_layout(reader.url, Layout(T), scratch=site.scratch) == []


def test_the_scratch_server_may_be_of_another_version(servers, site):
    script = T + "CREATE VIEW v AS SELECT a FROM t"
    site.run(script)
    assert (
        diff_layout(site.url, Layout(script), scratch=servers("postgres18").url("postgres")) == []
    )


def test_steps_are_proved_in_a_schema_if_no_database_may_be_created(
    site, as_new_role, cli, tmp_path
):
    ((database,),) = site.run("SELECT current_database()")
    flags = "--scratch", as_new_role(site, f"CREATE ON DATABASE {database}").url
    step = "ALTER TABLE public.t ADD b int"
    write_files(tmp_path, {"statements/a.sql": T})
    assert cli("snapshot", *flags).exit_code == 0
    files = {"a.sql": T + step, "layout.toml": "version = 2", "upgrades/0002_b.sql": step}
    write_files(tmp_path / "statements", files)
    assert [cli("snapshot", *more, *flags).exit_code for more in ([], ["--check"])] == [0, 0]
    assert site.run(LEFTOVERS) == []


def test_statements_may_create_the_schema_of_an_extension_that_the_store_has(site):
    script = "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE TABLE t (a ext.citext)"
    site.run(script)
    assert diff_layout(site.url, Layout(script), scratch=site.scratch) == []


def test_a_scratch_server_of_another_engine_is_a_wrong_call(site, tmp_path):
    with pytest.raises(InvalidLayoutError, match="must be PostgreSQL too"):
        diff_layout(site.url, Layout(T), scratch=f"sqlite:///{tmp_path}/a.db")


ORDERS = "CREATE TABLE orders (id int, items int); CREATE TABLE items (id int);"
QUERIES = [
    "SELECT orders.id FROM orders",
    "SELECT orders.* FROM orders.orders",
    "SELECT orders.orders.id FROM orders.orders",
    "SELECT id, orders.items FROM orders",
    'SELECT DISTINCT "orders"."items" FROM orders',
    "SELECT DISTINCT ON (orders.items) orders.items FROM orders ORDER BY 1, orders.items",
    "SELECT count(orders.items), 1 + orders.items AS b FROM orders GROUP BY id, orders.items",
    "SELECT i.id FROM items i JOIN orders ON orders.items = i.id, orders.items AS j",
    "SELECT i.id FROM (orders.items i JOIN orders ON (orders.items IN (1, orders.items)))",
    "SELECT n FROM orders, orders.items, generate_series(1, orders.items) n",
    "SELECT ARRAY[orders.items], NULL::orders.items AS i, CAST(NULL AS orders.items) FROM orders",
    "SELECT substring('a' FROM orders.items) FROM orders WHERE 1 IS DISTINCT FROM orders.items",
    "SELECT sum(id) OVER (PARTITION BY id, orders.items), (TABLE orders.items) FROM orders",
    "SELECT (SELECT 1 FROM orders.items), orders.items FROM orders",
]
NAMESAKES = [
    *(f"CREATE VIEW v AS {query}" for query in QUERIES),
    "CREATE FUNCTION f(orders.items, b orders.orders.id%TYPE) RETURNS orders.items LANGUAGE sql "
    "AS 'SELECT length(''a'') + count(orders.items) FROM orders, orders.items'",
    "CREATE FUNCTION f(orders.items%TYPE) RETURNS int LANGUAGE sql "
    "AS $$ UPDATE orders SET id = abs(orders.items) RETURNING orders.items $$",
    "CREATE POLICY p ON orders FOR UPDATE USING (orders.items > 0) "
    "WITH CHECK (abs(orders.items) > 0)",
    "CREATE TABLE u (a int CHECK (a > 0), LIKE orders.items, b orders.items)",
    "CREATE FUNCTION f(orders.items, int) RETURNS int LANGUAGE sql AS 'SELECT $2';"
    "CREATE OPERATOR === (leftarg = orders.items, rightarg = int, function = orders.f);"
    "CREATE TYPE r AS RANGE (subtype = orders.items)",
    "COMMENT ON COLUMN orders.items IS 'How many'; CREATE SEQUENCE s OWNED BY orders.items",
    "DO $$ DECLARE n int; BEGIN FOR n IN SELECT 1 LOOP TRUNCATE orders, orders.items; END LOOP; "
    "INSERT INTO orders.items SELECT max(orders.items) FROM orders; END $$",
]


@pytest.mark.parametrize("statement", NAMESAKES)
def test_a_table_named_like_its_schema_is_upgraded_without_a_scratch_server(site, statement):
    site.run("CREATE SCHEMA orders")
    url = f"{site.url}&options=-csearch_path%3Dorders"
    first, step = f"{ORDERS} {statement};", "CREATE TABLE z (a int)"
    second = Layout(first + step, version=2, upgrades={2: step})
    ensure_layout(url, Layout(first))
    with site.connect() as reader:
        reader.execute("LOCK TABLE orders.items IN SHARE MODE")  # a write would wait for this
        assert [each.name for each in diff_layout(url, second, timeout=1)] == ["z"]
    assert upgrade_layout(url, second).to_version == 2
    assert site.run(LEFTOVERS) == []
