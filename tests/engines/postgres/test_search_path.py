"""The store is the first schema that search_path names, never the one that happens to be next."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import psycopg
import pytest

from layout import (
    Layout,
    StoreUnavailableError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    read_header,
    upgrade_layout,
    write_transaction,
)

T = "CREATE TABLE t (a int);"
LAYOUT = Layout(T)
VERBS = [ensure_layout, check_layout, diff_layout, adopt_layout, upgrade_layout, read_header]


def on_path(site, path):
    url = f"{site.url}&options=-csearch_path%3D{path}"
    return replace(site, url=url, connect=partial(psycopg.connect, url))


def write(connection, layout):
    with write_transaction(connection, layout):
        connection.execute("INSERT INTO t VALUES (1)")


@pytest.mark.parametrize("path", ["t3,public", "$user,T3,public", "t3"])
@pytest.mark.parametrize("is_missing", [True, False], ids=["missing", "forbidden"])
@pytest.mark.parametrize("is_used", [False, True], ids=["public is empty", "public is a store"])
def test_every_verb_names_a_schema_that_the_server_would_pass_over(
    site, as_new_role, cli, path, is_missing, is_used
):
    if not is_missing:
        site.run("CREATE SCHEMA t3")
    user = as_new_role(site, "ALL ON SCHEMA public")
    if is_used:
        ensure_layout(user.url, LAYOUT)
    before, tenant = site.contents(), on_path(user, path)
    with closing(tenant.connect()) as connection:
        calls = [(verb, store) for verb in VERBS for store in (tenant.url, connection)]
        for verb, store in [*calls, (write, connection)]:
            with pytest.raises(StoreUnavailableError, match='schema "t3"'):
                verb(store, LAYOUT)
            assert not site.in_transaction(connection)
    assert 'schema "t3"' in cli("dump", tenant.url).output
    assert site.contents() == before


def test_a_connection_that_has_written_is_checked_again_on_another_path(site):
    ensure_layout(site.url, LAYOUT)
    with site.connect(autocommit=True) as connection:
        write(connection, LAYOUT)
        connection.execute("SET search_path = t3, public")
        with pytest.raises(StoreUnavailableError, match='schema "t3"'):
            write(connection, LAYOUT)
    assert site.rows("t") == [(1,)]


@pytest.mark.parametrize("loss", ["DROP SCHEMA t3 CASCADE", "REVOKE ALL ON SCHEMA t3 FROM PUBLIC"])
def test_a_writer_that_loses_its_schema_does_not_go_on_in_the_next(site, as_new_role, loss):
    site.run("CREATE SCHEMA t3", "GRANT ALL ON SCHEMA t3, public TO PUBLIC")
    user = as_new_role(site)
    ensure_layout(user.url, LAYOUT)
    with on_path(user, "t3,public").connect() as connection:
        assert ensure_layout(connection, LAYOUT).created
        write(connection, LAYOUT)
        site.run(loss)
        with pytest.raises(StoreUnavailableError, match='schema "t3"'):
            write(connection, LAYOUT)
    assert site.rows("t") == []


@pytest.mark.parametrize("verb", [ensure_layout, upgrade_layout])
@pytest.mark.parametrize("is_borrowed", [False, True])
def test_statements_that_create_the_schema_initialise_it(site, verb, is_borrowed):
    layout, tenant = Layout(f"CREATE SCHEMA t3; {T}"), on_path(site, "t3,public")
    ensure_layout(site.url, LAYOUT)
    with tenant.connect() as connection:
        store = connection if is_borrowed else tenant.url
        assert check_layout(store, layout).verdict == "fresh"
        verb(store, layout)
        write(connection, layout)
    assert (site.run("TABLE t3.t"), site.run("TABLE public.t")) == ([(1,)], [])


@pytest.mark.parametrize("path", ["$user,public", "public,t3", "x" * 70])
def test_a_path_that_leads_where_it_says_is_accepted(site, path):
    site.run(f"CREATE SCHEMA {'x' * 70}")
    assert ensure_layout((user := on_path(site, path)).url, LAYOUT).created
    assert "t" in user.tables()


def test_the_roles_own_schema_must_be_usable_if_it_is_there(site, as_new_role):
    user = as_new_role(site, "ALL ON SCHEMA public")
    ((role,),) = user.run("SELECT current_user")
    site.run(f"CREATE SCHEMA {role}")
    with pytest.raises(StoreUnavailableError, match=f'permission denied for schema "{role}"'):
        ensure_layout(user.url, LAYOUT)


def test_a_scratch_server_need_not_have_the_schema(site):
    site.run("CREATE SCHEMA t3")
    scratch = f"{site.scratch}&options=-csearch_path%3Dt3,public"
    found = diff_layout(on_path(site, "t3").url, Layout("CREATE TABLE t3.t ()"), scratch=scratch)
    assert [difference.name for difference in found] == ["t"]


def test_the_temporary_schema_is_no_store(site):
    with pytest.raises(StoreUnavailableError, match="starts with pg_temp"):
        ensure_layout(on_path(site, "pg_temp,public").url, LAYOUT)
    assert check_layout(site.url, LAYOUT).verdict == "fresh"
