"""Changes that leave the catalog rows of a store's own objects as they were, and their like."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    check_layout,
    diff_layout,
    ensure_layout,
    repair_layout,
    require_layout,
)
from tests.contract.agreement import verdicts
from tests.servers.postgres import stopped
from tests.support.stores import write_files

HOST = """
CREATE SCHEMA auth; CREATE TABLE auth.users (id int PRIMARY KEY);
CREATE TYPE auth.kind AS ENUM ('a'); CREATE FUNCTION auth.uid() RETURNS int RETURN 1
"""
GUEST = """
CREATE TABLE t (id int REFERENCES auth.users, k auth.kind DEFAULT 'a');
CREATE POLICY own ON t USING (id = auth.uid());
"""
ADOPTED = "CREATE FUNCTION f() RETURNS int RETURN 1; CREATE TYPE e AS ENUM ()"


@pytest.mark.parametrize(
    ("statements", "change"),
    [
        (GUEST, "ALTER TABLE auth.users RENAME TO x; CREATE TABLE auth.users (id int UNIQUE)"),
        (GUEST, "ALTER TABLE auth.users RENAME id TO key"),
        (GUEST, "ALTER TYPE auth.kind RENAME VALUE 'a' TO 'b'"),
        (GUEST, "ALTER FUNCTION auth.uid RENAME TO other"),
        (GUEST, "ALTER SCHEMA auth RENAME TO other"),
        (ADOPTED, "ALTER EXTENSION plpgsql ADD FUNCTION f"),
        (ADOPTED, "ALTER EXTENSION plpgsql ADD TYPE e"),
    ],
)
def test_every_way_to_check_sees_a_change_to_what_is_referred_to(site, statements, change):
    site.run(HOST)
    ensure_layout(site.url, layout := Layout(statements))
    assert verdicts(site, layout) == {True}
    site.run(change)
    assert verdicts(site, layout) == {False}


def test_a_server_made_anew_is_not_remembered_and_lends_no_encoding(site):
    layout = Layout("CREATE TABLE t (a int)")
    with stopped("postgres", "-E", "LATIN1") as server:
        with server.started():
            server.site("postgres").run("CREATE TABLE t (a int)")
            require_layout(server.url("postgres"), layout)
        server.initialise("-E", "LATIN1")
        with server.started():
            server.site("postgres").run("CREATE TABLE t (b int)")
            with pytest.raises(LayoutDriftError):
                require_layout(server.url("postgres"), layout)
            site.run(statement := "CREATE TABLE t (a text DEFAULT '日本')")
            assert diff_layout(site.url, Layout(statement), scratch=server.url("postgres")) == []


def test_a_serial_sequences_name_counts_as_a_constraints(schema):
    template = 'CREATE TABLE {} ("I d" serial PRIMARY KEY)'
    schema.run(template.format("old"), "ALTER TABLE old RENAME TO t")
    layout = Layout(template.format("t"), tolerate=["constraint-name"])
    assert {d.type for d in require_layout(schema.url, layout).differences} == {"table", "sequence"}
    schema.run('ALTER SEQUENCE "old_I d_seq" INCREMENT 2')
    with pytest.raises(LayoutDriftError):
        require_layout(schema.url, layout)


@pytest.mark.parametrize("identity", ["FULL", "USING INDEX t_pkey"])
def test_a_replica_identity_counts_if_it_is_declared(schema, identity):
    tables = "CREATE TABLE t (a int PRIMARY KEY); CREATE TABLE u (a int);"
    ensure_layout(
        schema.url, layout := Layout(f"{tables} ALTER TABLE t REPLICA IDENTITY {identity}")
    )
    schema.run("ALTER TABLE u REPLICA IDENTITY FULL")
    assert verdicts(schema, layout) == {True}
    schema.run("ALTER TABLE t REPLICA IDENTITY DEFAULT")
    assert verdicts(schema, layout) == {False}
    repair_layout(schema.url, layout)
    assert verdicts(schema, layout) == {True}


def test_a_table_that_is_found_must_be_the_declared_one(site):
    layout = Layout(
        "CREATE TABLE t (a int); CREATE SCHEMA IF NOT EXISTS audit;"
        "CREATE TABLE IF NOT EXISTS audit.log (id serial PRIMARY KEY, what text)"
    )
    site.run("CREATE SCHEMA audit; CREATE TABLE audit.log (id int, other text)")
    with pytest.raises(InvalidLayoutError, match="column what is missing"):
        ensure_layout(site.url, layout)
    site.run("ALTER TABLE audit.log RENAME other TO what")
    assert ensure_layout(site.url, layout).unchecked
    assert check_layout(site.url, layout, scratch=site.scratch).reason == "drift"


def test_each_file_starts_afresh(site, cli, tmp_path):
    files = {
        "a.sql": "CREATE SCHEMA audit; SET search_path = audit; CREATE TABLE log (a int);"
        "SET TIME ZONE 'Asia/Tokyo'; SET ROLE pg_monitor;",
        "b.sql": "CREATE TABLE t AS SELECT current_user::text, current_setting('TimeZone');",
    }
    ensure_layout(site.url, Layout.load(write_files(tmp_path / "statements", files)))
    assert site.tables() == {"t", "_layout_header"}
    assert site.rows("t") == site.run("SELECT current_user::text, current_setting('TimeZone')")
    for more in [], ["--check"]:
        assert cli("snapshot", *more, "--scratch", site.scratch).exit_code == 0
