"""A write transaction begins only while the layout fits, and commits all of its block or none."""

from contextlib import closing

import pytest

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    Layout,
    LayoutDriftError,
    ensure_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.notes import ADD_PAGES, notes
from tests.contract.refusals import fenced
from tests.contract.scores import (
    ADD_STARS,
    ADD_TAGS,
    SCORES,
    V1,
    points,
    with_steps,
)


def test_a_write_transaction_commits_rolls_back_and_is_fenced(site):
    layout = notes()
    ensure_layout(site.url, layout)
    with closing(site.connect()) as connection:
        with write_transaction(connection, layout):
            connection.cursor().execute("INSERT INTO books VALUES (2, 'kept')")
        with pytest.raises(ZeroDivisionError), write_transaction(connection, layout):
            connection.cursor().execute("INSERT INTO books VALUES (3, 'undone')")
            raise ZeroDivisionError
        site.run("UPDATE _layout_header SET layout_version = 2")
        with pytest.raises(IncompatibleStoreError), write_transaction(connection, layout):
            connection.cursor().execute("INSERT INTO books VALUES (4, 'stale')")
        site.run("UPDATE _layout_header SET layout_version = 1", ADD_PAGES)
        with pytest.raises(LayoutDriftError), write_transaction(connection, layout):
            connection.cursor().execute("INSERT INTO books (id, title) VALUES (5, 'drifted')")
    assert site.run("SELECT id FROM books ORDER BY id") == [(1,), (2,)]


def write(connection, key):
    connection.cursor().execute(f"INSERT INTO scores VALUES ({key}, {key})")


@pytest.fixture
def writer(site, connection):
    """A connection that has passed the fence once."""
    ensure_layout(site.url, V1)
    with write_transaction(connection, V1):
        write(connection, 1)
    return connection


@pytest.mark.parametrize(
    ("change", "error", "match"),
    [
        (ADD_STARS, LayoutDriftError, "stars"),
        ("CREATE INDEX by_points ON scores (points)", LayoutDriftError, "by_points"),
        ("DROP TABLE scores", LayoutDriftError, "scores is missing"),
        ("UPDATE _layout_header SET layout_version = 2", IncompatibleStoreError, "newer"),
        ("UPDATE _layout_header SET record_format = '2'", IncompatibleStoreError, "records"),
        ("UPDATE _layout_header SET state = 'upgrading'", IncompatibleStoreError, "upgrading"),
        ("UPDATE _layout_header SET details = '{'", CorruptStoreError, "not JSON"),
        ("DELETE FROM _layout_header", IncompatibleStoreError, "no header"),
        ("DROP TABLE _layout_header", IncompatibleStoreError, "no header"),
    ],
)
def test_a_stale_writer_is_stopped_before_it_writes(site, writer, change, error, match):
    site.run(change)
    for _ in range(2):
        fenced(site, writer, V1, error, match)


def test_a_change_that_was_undone_does_not_trip_the_fence(site, writer):
    site.run("CREATE TABLE t (x INTEGER)", "DROP TABLE t")
    with write_transaction(writer, V1):
        write(writer, 2)
    assert points(site) == [1, 2]


def test_each_layout_passes_the_fence_for_itself(site, writer):
    fenced(site, writer, V1.replace(version=2), IncompatibleStoreError, "older")


def test_a_fresh_store_takes_no_writes(site, connection):
    assert fenced(site, connection, V1, IncompatibleStoreError).report.verdict == "fresh"


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_inner_transaction_rolls_back_alone(site, writer, error):
    with write_transaction(writer, V1):
        write(writer, 2)
        with pytest.raises(error), write_transaction(writer, V1):
            with write_transaction(writer, V1):
                write(writer, 3)
            writer.cursor().execute("DELETE FROM scores")
            raise error
        assert points(site) == [1]
    assert points(site) == [1, 2]


@pytest.mark.parametrize("flavour", ["sqlite", "postgres"])  # MySQL does not tell of a write
def test_inside_the_callers_transaction_the_commit_is_the_callers(site, writer):
    write(writer, 2)
    with pytest.raises(ZeroDivisionError), write_transaction(writer, V1):
        write(writer, 3)
        raise ZeroDivisionError
    with write_transaction(writer, V1):
        write(writer, 4)
    assert points(site) == [1]
    writer.commit()
    assert points(site) == [1, 2, 4]


def test_an_older_build_keeps_writing_through_a_compatible_upgrade(site, writer):
    more = f"{ADD_STARS} CREATE INDEX by_stars ON scores (stars); CREATE TABLE log (line TEXT);"
    upgrade_layout(site.url, with_steps(more, statements=SCORES + more, compatible_from=1))
    with write_transaction(writer, V1):
        writer.cursor().execute("INSERT INTO scores (id, points) VALUES (2, 2)")
    assert points(site) == [1, 2]
    assert ensure_layout(site.url, V1).header.layout_version == 2
    assert upgrade_layout(site.url, V1).action == "current"


@pytest.mark.parametrize(
    ("step", "keys"),
    [
        (ADD_STARS, {}),
        (ADD_STARS, {"compatible_from": 2}),
        (ADD_STARS, {"compatible_from": 1, "record_format": "2"}),
        ("CREATE UNIQUE INDEX one_each ON scores (points)", {"compatible_from": 1}),
        (ADD_TAGS, {"compatible_from": 1}),
    ],
    ids=["unsaid", "later builds only", "record format", "unique index", "foreign key"],
)
def test_an_older_build_is_fenced_by_any_other_upgrade(site, writer, step, keys):
    upgrade_layout(site.url, with_steps(step, statements=SCORES + step, **keys))
    fenced(site, writer, V1, IncompatibleStoreError)
    assert points(site) == [1]


MARKED = Layout(
    f"""{SCORES} CREATE TABLE meta (version VARCHAR(9), format VARCHAR(9));
    INSERT INTO meta VALUES ('1', '1')""",
    version_query="SELECT version, format FROM meta",
)


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ("version = '2'", "version_query says version 2"),
        ("format = 'xml'", "xml"),
        ("version = 'two'", "not a version"),
    ],
)
def test_a_changed_version_marker_trips_the_fence(site, connection, change, match):
    ensure_layout(site.url, MARKED)
    with write_transaction(connection, MARKED):
        write(connection, 1)
    site.run(f"UPDATE meta SET {change}")
    fenced(site, connection, MARKED, CorruptStoreError, match)
    site.run("UPDATE meta SET version = '1', format = '1'")
    with write_transaction(connection, MARKED):
        write(connection, 2)
    assert points(site) == [1, 2]


def test_a_marker_that_the_writer_itself_changed_trips_the_fence(site, connection):
    ensure_layout(site.url, MARKED)
    with write_transaction(connection, MARKED):
        connection.cursor().execute("UPDATE meta SET version = '2'")
    fenced(site, connection, MARKED, CorruptStoreError, "version_query says version 2")
