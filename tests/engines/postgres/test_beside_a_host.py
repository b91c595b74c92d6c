"""A small layout looks only at what can matter to it, and misses nothing by that."""

from contextlib import closing

import pytest

from layout import (
    Layout,
    LayoutError,
    check_layout,
    ensure_layout,
    repair_layout,
    write_transaction,
)
from layout.engines.postgres.catalog import fingerprints

HOST = """
CREATE TABLE users (id integer PRIMARY KEY); CREATE TABLE other (a integer);
CREATE TABLE shape (x integer); CREATE TABLE base (b integer); CREATE TABLE seen (s integer);
CREATE TABLE argument (a integer); CREATE SEQUENCE numbers; CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END'
"""
LIBRARY = """
CREATE TABLE jobq_jobs (id serial PRIMARY KEY, owner integer, number bigint);
CREATE INDEX by_owner ON jobq_jobs (owner); CREATE VIEW jobq_seen AS SELECT id FROM jobq_jobs;
"""
RESTING_ON_THE_HOST = """
CREATE TABLE jobq_jobs (
    id serial PRIMARY KEY, owner integer REFERENCES users, outline shape[],
    number bigint DEFAULT nextval('numbers'), state mood DEFAULT 'calm'
) INHERITS (base);
CREATE INDEX by_owner ON jobq_jobs (owner);
CREATE TRIGGER noting BEFORE INSERT ON jobq_jobs FOR EACH ROW EXECUTE FUNCTION noted();
CREATE VIEW jobq_seen AS SELECT s FROM seen;
CREATE FUNCTION jobq_first(argument) RETURNS integer LANGUAGE sql AS 'SELECT 1';
"""
CHANGES = [
    "ALTER TABLE jobq_jobs ALTER owner SET NOT NULL",
    "ALTER INDEX by_owner RENAME TO by_user",
    "CREATE UNIQUE INDEX more ON jobq_jobs (number)",
    "ALTER SEQUENCE jobq_jobs_id_seq MAXVALUE 9",
    "CREATE TABLE jobq_more ()",
    'CREATE TABLE "joBQ_more" ()',
    "ALTER TABLE other RENAME TO jobq_other",
    "ALTER VIEW jobq_seen RENAME TO gone",
    "CREATE TYPE jobq_kind AS ENUM ()",
]
OF_THE_HOST = [
    "ALTER TABLE users RENAME TO people",
    "ALTER TABLE users RENAME id TO key",
    "ALTER TABLE users DISABLE TRIGGER ALL",
    "ALTER TABLE shape RENAME TO form",
    "ALTER TABLE base RENAME TO root",
    "ALTER TABLE seen RENAME s TO t",
    "ALTER TABLE argument RENAME TO parameter",
    "ALTER SEQUENCE numbers RENAME TO figures",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
    "ALTER FUNCTION noted RENAME TO marked",
]


def library():
    return Layout(LIBRARY, name="jobq", prefix="jobq_", retired={"other.old": "Drop it."})


def write(connection, layout):
    with write_transaction(connection, layout):
        pass


@pytest.fixture
def connection(schema):
    schema.run(HOST)
    ensure_layout(schema.url, library())
    with closing(schema.connect()) as opened:
        yield opened


@pytest.mark.parametrize("change", [*CHANGES, "ALTER TABLE other ADD old integer"])
def test_a_change_that_shows_in_its_objects_is_refused(schema, connection, change):
    layout = library()
    for _ in range(3):
        write(connection, layout)
    schema.run(change)
    assert check_layout(schema.url, library()).reason in ("drift", "retired")
    with pytest.raises(LayoutError):
        write(connection, layout)


@pytest.mark.parametrize("change", OF_THE_HOST)
def test_the_fingerprint_covers_what_it_refers_to_and_no_other_table(schema, change):
    query = fingerprints.query(None, frozenset(), frozenset(["jobq_*"]))
    schema.run(HOST, RESTING_ON_THE_HOST)
    before = schema.run(query)
    assert schema.run("ALTER TABLE other ADD b text", "TRUNCATE jobq_jobs", query) == before
    assert schema.run(change, query) != before


def test_another_layout_on_the_connection_still_sees_all_of_its_own(schema, connection):
    layout, host = library(), Layout("CREATE TABLE own (a integer)", name="host", owns=["???"])
    ensure_layout(schema.url, host)
    for _ in range(3):
        write(connection, layout)
        write(connection, host)
    schema.run("ALTER TABLE own ADD b integer")
    with pytest.raises(LayoutError):
        write(connection, host)


@pytest.mark.parametrize(
    ("creation", "kind"),
    [
        (
            "CREATE TRIGGER own BEFORE UPDATE ON {} FOR EACH ROW "
            "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "TRIGGER",
        ),
        ("CREATE POLICY own ON {} USING (true)", "POLICY"),
    ],
)
def test_a_repair_leaves_the_hosts_object_of_the_same_name(schema, creation, kind):
    layout = Layout([LIBRARY, creation.format("jobq_jobs")], name="jobq", prefix="jobq_")
    schema.run(HOST, creation.format("users"))
    ensure_layout(schema.url, layout)
    schema.run(f"DROP {kind} own ON jobq_jobs")
    assert len(repair_layout(schema.url, layout).statements) == 1
    schema.run(f"DROP {kind} own ON users")
