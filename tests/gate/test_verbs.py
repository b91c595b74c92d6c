import sqlite3
from contextlib import closing

import pytest

import layout as package
from layout import InvalidLayoutError, Layout, LayoutError, check_layout, ensure_layout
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


@pytest.mark.parametrize("pragma", ["application_id", "user_version"])
def test_another_applications_empty_file_is_not_fresh(store, pragma):
    run_sql(store, f"PRAGMA {pragma} = 7")
    assert refusal_of(store, Layout(TABLE)).report.reason == "foreign"
    assert ensure_layout(store, Layout(f"PRAGMA {pragma} = 7; {TABLE}")).created


def test_a_version_query_that_sets_a_pragma_creates_no_store(store):
    with pytest.raises(InvalidLayoutError, match="version_query"):
        ensure_layout(store, Layout(TABLE, version_query="PRAGMA user_version = 3"))
    assert not store.exists()


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda store: ensure_layout(store, "statements"), "Layout.load"),
        (lambda store: ensure_layout(7, Layout(TABLE)), "int cannot be used as a store"),
        (lambda store: ensure_layout("", Layout(TABLE)), "not the path of a store"),
        (lambda store: ensure_layout("postgress://h/d", Layout(TABLE)), "Did you mean"),
        (lambda store: ensure_layout("host=h user=u", Layout(TABLE)), "connection string"),
        (lambda store: ensure_layout("sqlite://app.db", Layout(TABLE)), "has no host"),
        (lambda store: ensure_layout(store, Layout(TABLE), timeout=-1), "timeout"),
    ],
)
def test_a_wrong_call_is_named(store, monkeypatch, call, complaint):
    monkeypatch.chdir(store.parent)
    with pytest.raises(InvalidLayoutError, match=complaint):
        call(store)
    assert files_in(store.parent) == {}
