"""The usual check only reads, and nothing but a real change alarms it."""

from base64 import b64encode

import psycopg
import pytest

from layout import Layout, check_layout, diff_layout, ensure_layout, upgrade_layout
from tests.engines.postgres.shop import SHOP, shop

ODD_SETTINGS = """
SET DateStyle = 'German, DMY'; SET IntervalStyle = iso_8601; SET TimeZone = 'Asia/Tokyo';
SET quote_all_identifiers = on; SET extra_float_digits = -5; SET bytea_output = escape;
SET standard_conforming_strings = off; SET default_transaction_read_only = on;
SET client_encoding = LATIN1; CREATE TEMP TABLE customers (x int)
"""
# Each changes one catalog only, or changes it in a way of its own.
DRIFTS = [
    "ALTER TABLE customers ALTER age SET NOT NULL",
    "ALTER TABLE customers ALTER state SET DEFAULT 'old'",
    "ALTER TABLE customers ALTER id SET INCREMENT 3",
    "ALTER TABLE customers FORCE ROW LEVEL SECURITY",
    "ALTER TABLE gift_lines VALIDATE CONSTRAINT short",
    "ALTER TABLE gift_lines NO INHERIT lines",
    "ALTER TABLE orders_old DISABLE TRIGGER touched",
    "ALTER TABLE visits DISABLE RULE keep",
    "ALTER TABLE visits SET LOGGED",
    "ALTER INDEX live RENAME TO alive",
    "ALTER VIEW adults RESET (security_barrier)",
    "ALTER SEQUENCE tickets OWNED BY customers.age",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
    "ALTER TYPE pair ADD ATTRIBUTE high integer",
    "ALTER DOMAIN code DROP NOT NULL",
    "ALTER DOMAIN code DROP CONSTRAINT code_check",
    "ALTER FUNCTION touch SECURITY DEFINER",
    "ALTER POLICY own ON customers WITH CHECK (true)",
    "CREATE TYPE other AS ENUM ()",
    "DROP PROCEDURE forget",
    "CREATE INDEX more ON visits (id)",
    "ALTER SEQUENCE visits_id_seq MAXVALUE 9",
    "ALTER TABLE visits ALTER id DROP DEFAULT; ALTER SEQUENCE visits_id_seq OWNED BY NONE",
    "CREATE TABLE more_visits () INHERITS (visits)",
    "CREATE TABLE reviews (customer bigint REFERENCES customers)",
    "DROP MATERIALIZED VIEW ages",
]
# Each also changes how other objects read, and leaves the catalog rows of those as they were.
RENAMES = [
    "ALTER TABLE customers RENAME TO clients",
    "ALTER TABLE customers RENAME age TO years",
    "ALTER TABLE orders RENAME customer TO client",
    "ALTER TABLE orders SET SCHEMA public",
    "ALTER VIEW adults RENAME TO grown",
    "ALTER SEQUENCE tickets RENAME TO stubs",
    "ALTER TYPE mood RENAME TO temper",
    "ALTER TYPE span RENAME TO stretch",
    "ALTER DOMAIN code RENAME TO sign",
    "ALTER FUNCTION twice RENAME TO two_times",
    "ALTER FUNCTION touch RENAME TO poke",
]


@pytest.mark.parametrize("flavour", ["postgres", "postgres18"])
def test_no_change_slips_past_the_shortcuts(new_schema, flavour):
    schema, layout = new_schema(flavour), shop()
    ensure_layout(schema.url, layout)
    with schema.connect() as connection:
        for drift in [*DRIFTS, *RENAMES]:
            connection.execute(drift)
            report, in_full = check_layout(connection, layout), diff_layout(connection, layout)
            assert (report.reason, list(report.differences)) == ("drift", in_full), drift
            connection.rollback()
        assert check_layout(connection, layout).verdict == "compatible"


def test_a_key_that_follows_its_parent_out_of_sight_is_drift(schema):
    parent = "CREATE TABLE p (id int CONSTRAINT id PRIMARY KEY);"
    layout = Layout(f"{parent} CREATE TABLE c (p int REFERENCES p)", ignore=["old_*"])
    ensure_layout(schema.url, layout)
    schema.run("ALTER TABLE p RENAME TO old_p", "ALTER INDEX id RENAME TO old_id", parent)
    assert [d.name for d in check_layout(schema.url, layout).differences] == ["c"]


def test_a_renamed_role_of_a_policy_is_drift(schema, server):
    server.administer(f"CREATE ROLE {(role := server.new_name('role'))}")
    layout = Layout(f"CREATE TABLE t (a int); CREATE POLICY own ON t TO {role}")
    ensure_layout(schema.url, layout)
    server.administer(f"ALTER ROLE {role} RENAME TO {role}_too")
    assert [d.name for d in check_layout(schema.url, layout).differences] == ["own"]


def test_a_table_that_nobody_has_touched_is_not_described(schema):
    """Describing a table waits for its lock."""
    layout = Layout([f"CREATE TABLE {name} (a serial CHECK (a > 0))" for name in "tu"])
    ensure_layout(schema.url, layout)
    schema.run("ALTER TABLE u ADD more int")
    with schema.connect() as other:
        other.execute("LOCK TABLE t")
        report = check_layout(schema.url, layout, timeout=0)
    assert [difference.detail for difference in report.differences] == ["column more"]


def test_the_tables_of_other_schemas_are_not_described(new_schema):
    ours, theirs, layout = (
        new_schema(),
        new_schema(),
        Layout("CREATE TABLE t (a int CHECK (a > 0))"),
    )
    for schema in ours, theirs:
        ensure_layout(schema.url, layout)
    with theirs.connect() as other:
        other.execute("LOCK TABLE t")
        assert diff_layout(ours.url, layout, timeout=0) == []


def test_a_role_without_privileges_gets_verdicts_and_differences(site, as_new_role):
    ensure_layout(site.url, shop())
    reader = as_new_role(site)
    assert ensure_layout(reader.url, shop()).verdict == "compatible"
    assert check_layout(reader.url, shop("-- an edited comment")).verdict == "compatible"
    site.run("DROP INDEX live")
    assert [d.name for d in check_layout(reader.url, shop()).differences] == ["live"]


def test_a_standby_gives_verdicts_and_differences(server):
    sound, drifted = server.new_site(), server.new_site()
    for site in sound, drifted:
        ensure_layout(site.url, shop())
    drifted.run("DROP INDEX live")
    with server.standby() as standby:
        urls = [s.url.replace(str(server.folder), str(standby.folder)) for s in (sound, drifted)]
        assert standby.site("postgres").run("SELECT pg_is_in_recovery()") == [(True,)]
        assert ensure_layout(urls[0], shop()).verdict == "compatible"
        assert [d.name for d in check_layout(urls[1], shop()).differences] == ["live"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("postgres", "postgres"), ("postgres", "postgres18"), ("postgres18", "postgres18")],
)
def test_a_dump_and_restore_raises_no_alarm(servers, old, new):
    source, target = servers(old).new_site(), servers(new).new_site()
    ensure_layout(source.url, shop())
    dumped = servers(new).client("pg_dump", source.url)
    servers(new).client("psql", "-X", "-v", "ON_ERROR_STOP=1", target.url, stdin=dumped)
    read_only = f"{target.url}&options=-cdefault_transaction_read_only%3Don"
    assert check_layout(read_only, shop()).differences == ()
    target.run("CREATE OR REPLACE VIEW adults AS SELECT id, state FROM customers WHERE age > 17")
    assert {d.name for d in check_layout(read_only, shop()).differences} == {"adults"}


def test_session_settings_raise_no_alarm(schema):
    ensure_layout(schema.url, shop())
    schema.run("GRANT SELECT (age) ON customers TO PUBLIC")  # so that it is rendered again
    with schema.connect(autocommit=True) as connection:
        connection.execute(ODD_SETTINGS)
        assert check_layout(connection, shop()).differences == ()
        assert diff_layout(connection, shop()) == []


def test_the_number_of_queries_does_not_grow_with_the_tables(new_schema, monkeypatch):
    def queries_for(tables):
        url = new_schema().url
        layout = Layout([f"CREATE TABLE t{n} (a int PRIMARY KEY)" for n in range(tables)])
        ensure_layout(url, layout)
        sent.clear()
        assert check_layout(url, layout).verdict == "compatible"
        return len(sent)

    def counted(cursor, query, *arguments, **keywords):
        sent.append(query)
        return execute(cursor, query, *arguments, **keywords)

    sent, execute = [], psycopg.Cursor.execute
    monkeypatch.setattr(psycopg.Cursor, "execute", counted)
    assert 0 < queries_for(1) == queries_for(60) <= 8


def test_the_usual_check_does_not_wait_for_a_locked_table(schema):
    ensure_layout(schema.url, shop())
    with schema.connect() as other:
        other.execute("LOCK TABLE customers")
        assert check_layout(schema.url, shop(), timeout=0).verdict == "compatible"


def test_an_older_build_needs_no_scratch_area_after_a_compatible_upgrade(site, as_new_role):
    first, addition = "CREATE TABLE t (a int);", "ALTER TABLE t ADD b int"
    ensure_layout(site.url, Layout(first))
    newer = Layout(first + addition, version=2, compatible_from=1, upgrades={2: addition})
    upgrade_layout(site.url, newer)
    assert check_layout(as_new_role(site).url, Layout(first)).verdict == "compatible"


@pytest.mark.parametrize("facts", ["?", b64encode(b"not zlib").decode()])
def test_unreadable_evidence_only_means_running_the_statements(schema, facts):
    ensure_layout(schema.url, Layout("CREATE TABLE t (a int)"))
    change = f"""jsonb_set(details::jsonb, '{{postgres,expected,0,all_facts}}', '"{facts}"')"""
    schema.run(f"UPDATE _layout_header SET details = {change}", "ALTER TABLE t ADD b int")
    report = check_layout(schema.url, Layout("CREATE TABLE t (a int)"))
    assert [difference.detail for difference in report.differences] == ["column b"]


@pytest.mark.parametrize("flavour", ["postgres", "postgres18"])
def test_a_dump_makes_a_twin_in_another_schema(new_schema, cli, flavour):
    original, twin = new_schema(flavour), new_schema(flavour)
    original.run(SHOP)
    ensure_layout(twin.url, Layout(cli("dump", original.url).stdout))
    assert check_layout(twin.url, shop()).differences == ()


def test_a_dump_untangles_a_table_and_a_function_that_need_each_other(new_schema, cli):
    original, twin = new_schema(), new_schema()
    original.run(
        "CREATE TABLE t (a bigint)",
        "CREATE FUNCTION n() RETURNS bigint RETURN (SELECT count(*) FROM t)",
        "ALTER TABLE t ALTER a SET DEFAULT n(), ADD CHECK (a <= n())",
    )
    dumped = Layout(cli("dump", original.url).stdout)
    assert ensure_layout(twin.url, dumped).created
    assert check_layout(original.url, dumped).differences == ()


@pytest.mark.parametrize(
    "change",
    ["ALTER TYPE host.mood RENAME VALUE 'a' TO 'b'", "ALTER TYPE host.pair DROP ATTRIBUTE x"],
)
def test_a_constant_of_the_hosts_type_is_read_again_once_anything_has_changed(site, change):
    types = "CREATE TYPE host.mood AS ENUM ('a'); CREATE TYPE host.pair AS (x int, y int)"
    site.run("CREATE SCHEMA host", types)
    table = "CREATE TABLE t (a host.mood[] DEFAULT '{a}', b host.pair DEFAULT '(1,2)')"
    ensure_layout(site.url, layout := Layout([table, "CREATE TABLE u ()"]))
    site.run(change, "ALTER TABLE u ADD more int")
    assert [d.name for d in check_layout(site.url, layout).differences] == ["t", "u"]
