"""Scripts as applications ship them."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.engines.postgres.shop import shop

T = "CREATE TABLE t (a text);\n"


@pytest.mark.parametrize(
    ("flavour", "flags"),
    [("postgres", ["--schema-only", "--clean", "--if-exists"]), ("postgres18", [])],
)
def test_the_output_of_pg_dump_is_a_layout(servers, server, flavour, flags):
    source, target = servers(flavour).new_site(), server.new_site()
    ensure_layout(source.url, shop())
    role = server.new_name("only_there")
    source.run(f"CREATE ROLE {role}", f"GRANT SELECT ON lines TO {role}")
    source.run(f"ALTER TABLE visits OWNER TO {role}")
    dumped = Layout(servers(flavour).client("pg_dump", *flags, source.url))
    assert check_layout(source.url, dumped).differences == ()
    assert ensure_layout(target.url, dumped).created
    assert target.run("SELECT count(*) FROM customers") == [(0 if flags else 1,)]
    assert check_layout(target.url, shop()).differences == ()


def test_semicolons_in_quotes_and_comments_end_nothing(schema):
    script = r"""
        BEGIN; CREATE TABLE "a;b" (v text); /* one; /* nested; */ it's; */
        INSERT INTO "a;b" VALUES (E'\';'), ('\'), ($x$ $$; $x$), ('100%s'); -- it's;
        CREATE INDEX CONCURRENTLY ON "a;b" (v); VACUUM; COMMIT;
    """
    ensure_layout(schema.url, Layout(script))
    assert schema.run('TABLE "a;b"') == [("';",), ("\\",), (" $$; ",), ("100%s",)]


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("\\i other.sql", "is a command of psql"),
        ("ROLLBACK", "ROLLBACK cannot be part of the one transaction"),
        ("COMMIT CREATE TABLE u ()", "COMMIT cannot be part"),
        ("SELECT $a$ never", "never closed"),
        ("/* never", "never closed"),
        ("SELECT '\0'", "NUL"),
        ("COPY t TO STDOUT", "COPY reaches outside"),
        ("SET standard_conforming_strings = off", "must stay on"),
        ("CREATE TABLE u (a no_such_type)", "no_such_type"),
        ("DO $$ BEGIN COMMIT; END $$", "invalid transaction termination"),
        ("CREATE TABLE", "syntax error"),
    ],
)
def test_a_wrong_statement_is_named_and_leaves_the_store_fresh(schema, statement, complaint):
    with pytest.raises(InvalidLayoutError, match=f"<statements>:2: .*{complaint}"):
        ensure_layout(schema.url, Layout(T + statement))
    assert check_layout(schema.url, Layout(T)).verdict == "fresh"


def test_a_seed_row_that_breaks_a_deferred_key_is_the_layouts_fault(schema):
    script = "CREATE TABLE t (a int PRIMARY KEY, b int REFERENCES t INITIALLY DEFERRED);"
    with pytest.raises(InvalidLayoutError, match="violates foreign key"):
        ensure_layout(schema.url, Layout(script + "INSERT INTO t VALUES (1, 2)"))


def test_a_missing_schema_is_created_only_by_statements_that_say_so(site):
    url = f"{site.url}&options=-csearch_path%3Dapp"
    with pytest.raises(StoreUnavailableError, match='no schema "app"'):
        ensure_layout(url, Layout(T))
    assert ensure_layout(url, Layout("CREATE SCHEMA app; CREATE TABLE app.t (a text)")).created
    assert check_layout(url, Layout(T)).verdict == "compatible"


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE IF EXISTS theirs",
        "DROP TABLE IF EXISTS public.theirs CASCADE",
        "DO $$ BEGIN DELETE FROM theirs; EXCEPTION WHEN undefined_table THEN END $$",
    ],
)
def test_initialising_never_harms_what_another_owner_has(site, statement):
    site.run("CREATE TABLE theirs AS SELECT 1 AS a")
    with pytest.raises(InvalidLayoutError, match=r"change or drop table (public\.)?theirs"):
        ensure_layout(site.url, Layout(T + statement, owns=["t"]))
    assert site.run("TABLE theirs") == [(1,)]


def test_initialising_never_drops_from_a_schema_later_on_the_path(site):
    site.run("CREATE SCHEMA app", "CREATE TABLE public.t AS SELECT 1 AS a")
    url = f"{site.url}&options=-csearch_path%3Dapp,public"
    assert ensure_layout(url, Layout("DROP TABLE IF EXISTS t;" + T)).created
    assert site.run("TABLE public.t") == [(1,)]
    with pytest.raises(InvalidLayoutError, match=r"change or drop table public\.t"):
        ensure_layout(
            url.replace("app,public", "two"), Layout(f"CREATE SCHEMA two; {T} TRUNCATE public.t")
        )


def test_a_databases_owner_needs_no_superuser(server, site, as_new_role):
    source = server.new_site()
    ensure_layout(source.url, shop())
    dumped = server.client("pg_dump", "--schema-only", source.url)
    owner = as_new_role(site)
    ((database, role),) = owner.run("SELECT current_database(), current_user")
    site.run(f"ALTER DATABASE {database} OWNER TO {role}")
    assert ensure_layout(owner.url, Layout(dumped)).created
    step = "CREATE TABLE public.more (a int)"
    second = Layout(dumped + step, version=2, upgrades={2: step})
    assert upgrade_layout(owner.url, second).action == "upgraded"


def test_the_stores_own_schema_is_never_dropped(site):
    site.run("CREATE TABLE theirs AS SELECT 1 AS a")
    layout = Layout("DROP SCHEMA IF EXISTS public CASCADE; CREATE SCHEMA public;" + T, owns=["t"])
    assert ensure_layout(site.url, layout).created
    assert site.run("TABLE theirs") == [(1,)]


def test_a_column_named_owner_is_renamed_like_any_other(schema):
    schema.run(T)
    renamed = Layout("CREATE TABLE t (owner text); ALTER TABLE t RENAME COLUMN owner TO a")
    assert check_layout(schema.url, renamed).differences == ()


def test_a_missing_role_never_cancels_what_is_revoked_from_others(schema):
    with pytest.raises(InvalidLayoutError, match='role "nobody_here" does not exist'):
        ensure_layout(schema.url, Layout(T + "REVOKE ALL ON t FROM PUBLIC, nobody_here"))


@pytest.mark.parametrize(
    "statement",
    [
        'GRANT SELECT ("date of first order") ON TABLE t TO PUBLIC',
        'GRANT SELECT ("date of first order") ON t TO PUBLIC',
        'REVOKE UPDATE ("date of first order", "x on table y") ON TABLE t FROM PUBLIC',
        'GRANT SELECT ("x on table y") ON TABLE t TO PUBLIC',
    ],
)
def test_a_privilege_may_name_a_column_of_several_words(schema, statement):
    table = 'CREATE TABLE t ("date of first order" date, "x on table y" int);'
    assert ensure_layout(schema.url, Layout(table + statement)).created
    assert check_layout(schema.url, Layout(table)).verdict == "compatible"
