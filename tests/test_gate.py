import pickle
import sqlite3
from contextlib import closing

import pytest

import layout as package
from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    LayoutError,
    check_layout,
    diff_layout,
    ensure_layout,
    read_header,
)
from tests.support.generated import generated_statements
from tests.support.stores import STATEMENTS, files_in, query, run_sql

TABLE = "CREATE TABLE t (a TEXT)"


def refusal_of(store, layout):
    before = files_in(store.parent)
    with pytest.raises(LayoutError) as raised:
        ensure_layout(store, layout)
    assert files_in(store.parent) == before
    assert "The store was not changed." in str(raised.value)
    return raised.value


def test_the_public_names_are_just_these(snapshot):
    assert package.__all__ == snapshot


def test_the_example_layout_keeps_its_total(store):
    ensure_layout(store, Layout.load(STATEMENTS))
    run_sql(
        store,
        """INSERT INTO accounts (id, handle) VALUES (1, 'a');
        INSERT INTO threads (id, account_id, title) VALUES (1, 1, 't');
        INSERT INTO records VALUES (1, 1, 'message', '{}'), (1, 2, 'event', '[1]');
        DELETE FROM records WHERE position = 1""",
    )
    assert query(store, "SELECT used_bytes FROM accounts") == [(3,)]
    assert query(store, "SELECT records, bytes FROM thread_activity") == [(1, 3)]


@pytest.mark.parametrize("objects", [60, 600, 6000])
def test_one_lost_index_is_found_in_a_layout_of_any_size(store, objects):
    layout = Layout(generated_statements(objects))
    assert ensure_layout(store, layout).created
    assert query(store, "SELECT count(sql) FROM sqlite_master") == [(objects + 1,)]
    run_sql(store, "DROP INDEX items_7_open")
    (found,) = check_layout(store, layout).differences
    assert (found.kind, found.type, found.name) == ("missing", "index", "items_7_open")


def test_a_path_a_url_and_a_connection_name_the_same_store(store):
    ensure_layout(f"sqlite:///{store}", Layout(TABLE))
    with closing(sqlite3.connect(store)) as connection:
        forms = [store, str(store), bytes(store), f"sqlite+pysqlite:///{store}", connection]
        assert {check_layout(form, Layout(TABLE)).verdict for form in forms} == {"compatible"}


def test_the_header_is_stored_in_its_documented_form(store):
    keys = {"record_format": "json/1", "owns": ["t*"], "compatible_from": 2}
    ensure_layout(store, Layout(TABLE, name="notes", version=3, **keys))
    (row,) = query(store, "SELECT * FROM _layout_header")
    assert row[:7] == ("notes", 3, "json/1", 1, "ready", '["t*"]', 2)


def test_a_header_of_format_1_needs_no_digests(store):
    run_sql(
        store,
        f"""{TABLE};
        CREATE TABLE _layout_header (name, layout_version, record_format, header_format, state,
            owns, compatible_from, details);
        INSERT INTO _layout_header
            VALUES ('main', 1, '1', 1, 'ready', NULL, NULL, '{{"later": 1}}')""",
    )
    assert read_header(store, Layout(TABLE)).details == {"later": 1}


def test_reading_a_fresh_store_creates_nothing(store):
    assert check_layout(store, Layout(TABLE)).verdict == "fresh"
    assert [d.kind for d in diff_layout(store, Layout(TABLE))] == ["missing"]
    with pytest.raises(IncompatibleStoreError) as raised:
        read_header(store, Layout(TABLE))
    assert raised.value.report.verdict == "fresh"
    assert not store.exists()


@pytest.mark.parametrize(
    ("change", "keys", "reason", "way_out"),
    [
        ("", {"version": 3}, "older", "layout upgrade"),
        ("", {"version": 1}, "newer", "release of the application"),
        ("", {"record_format": "2"}, "record-format", "raise `version`"),
        ("DROP TABLE _layout_header", {}, "unversioned", "layout adopt"),
        ("CREATE TABLE old (a)", {"retired": {"OLD": "Run 7.1."}}, "retired", "OLD: Run 7.1."),
        ("CREATE TABLE u (a)", {}, "drift", "raise `version`"),
        ("UPDATE _layout_header SET state = 'initialising'", {}, "unfinished", "finishes"),
        ("UPDATE _layout_header SET header_format = 2", {}, "header-format", "newer release"),
        ("UPDATE _layout_header SET name = 'other'", {}, "foreign", "right store"),
    ],
)
def test_each_refusal_gives_the_way_out_that_fits(store, change, keys, reason, way_out):
    ensure_layout(store, Layout(TABLE, version=2))
    run_sql(store, change)
    error = refusal_of(store, Layout(TABLE, **{"version": 2, **keys}))
    assert error.report.reason == reason
    assert way_out in str(error)


def test_errors_and_layouts_survive_pickling(store):
    layout = Layout.load(STATEMENTS)
    ensure_layout(store, layout)
    run_sql(store, "DROP INDEX jobs_due")
    error = refusal_of(store, pickle.loads(pickle.dumps(layout)))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.report) == (LayoutDriftError, str(error), error.report)


@pytest.mark.parametrize("pragma", ["application_id", "user_version"])
def test_another_applications_empty_file_is_not_fresh(store, pragma):
    run_sql(store, f"PRAGMA {pragma} = 7")
    assert refusal_of(store, Layout(TABLE)).report.reason == "foreign"
    assert ensure_layout(store, Layout(f"PRAGMA {pragma} = 7; {TABLE}")).created


@pytest.mark.parametrize(
    ("marker", "reason"),
    [
        ("(1, NULL)", "older"),
        ("('3', NULL)", "newer"),
        ("(2, 'xml')", "record-format"),
        ("(2, '1')", "unversioned"),
        ("(0, NULL)", "unversioned"),
        ("('two', NULL)", "bad-header"),
    ],
)
def test_version_query_dates_a_store_without_a_header(store, marker, reason):
    table = "CREATE TABLE meta (version, format)"
    run_sql(store, f"{table}; INSERT INTO meta VALUES {marker}")
    layout = Layout(table, version=2, version_query="SELECT version, format FROM meta;")
    assert refusal_of(store, layout).report.reason == reason


@pytest.mark.parametrize(
    "version_query",
    [
        "DELETE FROM t",
        "PRAGMA user_version = 3",
        "SELECT b FROM t",
        "SELECT 2",
        "SELECT 1, 'xml'",
        "SELECT -1",
        "SELECT ?",
    ],
)
def test_a_wrong_version_query_creates_no_store(store, version_query):
    with pytest.raises(InvalidLayoutError, match="version_query"):
        ensure_layout(store, Layout(TABLE, version_query=version_query))
    assert not store.exists()


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda store: ensure_layout(store, "statements"), "Layout.load"),
        (lambda store: ensure_layout(7, Layout(TABLE)), "a store is a path"),
        (lambda store: ensure_layout("", Layout(TABLE)), "not the path of a store"),
        (lambda store: ensure_layout("postgress://h/d", Layout(TABLE)), "Did you mean"),
        (lambda store: ensure_layout("file:app.db", Layout(TABLE)), "connection string"),
        (lambda store: ensure_layout("sqlite://app.db", Layout(TABLE)), "has no host"),
        (lambda store: ensure_layout(store, Layout(TABLE), timeout=-1), "timeout"),
        (lambda store: ensure_layout(store, Layout(TABLE, engine="mysql")), "is for mysql"),
    ],
)
def test_a_wrong_call_is_named(store, monkeypatch, call, complaint):
    monkeypatch.chdir(store.parent)
    with pytest.raises(InvalidLayoutError, match=complaint):
        call(store)
    assert files_in(store.parent) == {}
