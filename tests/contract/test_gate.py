from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    read_header,
    write_transaction,
)
from tests.contract.notes import ADD_PAGES, BOOKS, STATEMENTS, notes


def test_a_fresh_store_is_initialised_once_with_its_seed_rows(site):
    assert check_layout(site.url, notes()).verdict == "fresh"
    assert [ensure_layout(site.url, notes()).created for _ in range(2)] == [True, False]
    assert site.run("SELECT title FROM books") == [("100% inbox",)]
    header = read_header(site.url, notes())
    assert (header.name, header.layout_version, header.state) == ("notes", 1, "ready")
    assert diff_layout(site.url, notes()) == []


def test_replicas_that_start_together_all_succeed_and_one_initialises(site):
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda _: ensure_layout(site.url, notes(), timeout=60), range(8)))
    assert sorted(report.created for report in reports) == [False] * 7 + [True]


def test_respelled_statements_are_the_same_layout(site):
    ensure_layout(site.url, notes())
    respelled = [f"-- note\n{sql.replace('CREATE TABLE', 'create  table')}" for sql in STATEMENTS]
    assert check_layout(site.url, Layout(respelled, name="notes")).verdict == "compatible"


def test_drift_is_refused_down_to_the_column(site):
    ensure_layout(site.url, notes())
    site.run(ADD_PAGES)
    with pytest.raises(LayoutDriftError, match="The store was not changed") as refusal:
        ensure_layout(site.url, notes())
    (found,) = refusal.value.report.differences
    assert (found.kind, found.type, found.name) == ("extra", "table", "books")
    assert found.detail == "column pages"


def test_statements_edited_without_a_new_version_are_drift(site):
    ensure_layout(site.url, notes())
    report = check_layout(site.url, notes("CREATE TABLE tags (tag INTEGER)"), scratch=site.scratch)
    assert report.reason == "drift"
    assert [(d.kind, d.name) for d in report.differences] == [("missing", "tags")]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"version": 3}, "older"),
        ({"version": 1}, "newer"),
        ({"version": 2, "record_format": "cbor"}, "record-format"),
        ({"version": 2, "name": "other"}, "foreign"),
    ],
)
def test_another_version_or_layout_is_incompatible(site, keys, reason):
    ensure_layout(site.url, notes(version=2))
    with pytest.raises(IncompatibleStoreError) as refusal:
        ensure_layout(site.url, notes(**keys))
    assert refusal.value.report.reason == reason
    assert read_header(site.url, notes(version=2)).layout_version == 2


def test_a_malformed_header_is_corrupt(site):
    ensure_layout(site.url, notes())
    site.run("UPDATE _layout_header SET layout_version = -1")
    with pytest.raises(CorruptStoreError) as refusal:
        ensure_layout(site.url, notes())
    assert refusal.value.report.reason == "bad-header"


def test_part_of_a_layout_is_refused_and_never_completed(site):
    site.run(BOOKS)
    for verb in ensure_layout, adopt_layout:
        with pytest.raises(IncompatibleStoreError) as refusal:
            verb(site.url, notes(), scratch=site.scratch)
        assert refusal.value.report.reason == "unversioned"
    missing = {d.name for d in diff_layout(site.url, notes(), scratch=site.scratch)}
    assert {"notes", "open_notes"} <= missing


def test_a_matching_store_is_adopted_once(site):
    site.run(*STATEMENTS)
    assert check_layout(site.url, notes(), scratch=site.scratch).reason == "unversioned"
    adopted = [adopt_layout(site.url, notes(), scratch=site.scratch).adopted for _ in range(2)]
    assert adopted == [True, False]
    assert check_layout(site.url, notes()).verdict == "compatible"


def test_layouts_with_separate_claims_share_a_store(site):
    mail, jobs = (
        Layout(f"CREATE TABLE {name}_items (id INTEGER)", name=name, owns=[f"{name}_*"])
        for name in ("mail", "jobs")
    )
    assert ensure_layout(site.url, mail, scratch=site.scratch).created
    assert ensure_layout(site.url, jobs, scratch=site.scratch).created
    site.run("CREATE TABLE jobs_extra (id INTEGER)")
    assert [check_layout(site.url, layout).reason for layout in (mail, jobs)] == [None, "drift"]


def test_ignored_and_tolerated_objects_are_accepted(site):
    layout = notes(ignore=["cache_*"], tolerate=["extra-index", "extra-column"])
    ensure_layout(site.url, layout)
    site.run(
        "CREATE TABLE cache_a (a INTEGER)", "CREATE INDEX by_title ON books (title)", ADD_PAGES
    )
    report = ensure_layout(site.url, layout)
    assert [difference.tolerated for difference in report.differences] == [True, True]
    site.run("CREATE UNIQUE INDEX one_title ON books (title)")
    assert check_layout(site.url, layout).reason == "drift"


def test_a_retired_column_gives_its_way_out(site):
    layout = notes(retired={"books.pages": "Run release 7 once."})
    ensure_layout(site.url, layout)
    site.run(ADD_PAGES)
    report = check_layout(site.url, layout)
    assert report.reason == "retired"
    assert "Run release 7 once." in str(report)


def test_a_marker_must_agree_with_the_header(site):
    marker = "CREATE TABLE meta (version INTEGER)", "INSERT INTO meta VALUES (1)"
    layout = notes(*marker, version_query="SELECT version FROM meta")
    ensure_layout(site.url, layout)
    site.run("UPDATE meta SET version = 7")
    assert check_layout(site.url, layout).reason == "bad-header"


def test_a_sql_error_names_its_statement_and_the_corrected_layout_initialises(site):
    with pytest.raises(InvalidLayoutError, match="<statement 6>:1"):
        ensure_layout(site.url, notes("CREATE TABLE broken (a INTEGER,, b INTEGER)"))
    assert ensure_layout(site.url, notes()).created


def test_the_callers_connection_is_a_store(site):
    with closing(site.connect()) as connection:
        assert ensure_layout(connection, notes()).created
        assert check_layout(connection, notes()).verdict == "compatible"
    assert check_layout(site.url, notes()).verdict == "compatible"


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
