from fnmatch import fnmatchcase
from itertools import permutations, product

import pytest

from layout import IncompatibleStoreError, Layout, check_layout, ensure_layout
from layout.claims import Claim
from tests.support.stores import files_in, query, run_sql

MAIL = Layout(
    """CREATE TABLE mail_box (id INTEGER PRIMARY KEY AUTOINCREMENT);
    CREATE INDEX by_id ON mail_box (id);
    CREATE TABLE outbox (id);
    INSERT INTO mail_box VALUES (41)""",
    name="mail",
    owns=["mail_*"],
)
JOBS = Layout("CREATE TABLE jobs_queue (id)", name="jobs", owns=["jobs_*"])


def reasons(store):
    return [check_layout(store, layout).reason for layout in (MAIL, JOBS)]


@pytest.mark.parametrize("order", list(permutations([MAIL, JOBS])))
def test_two_layouts_share_a_file_in_either_order(store, order):
    assert [ensure_layout(store, layout).created for layout in order * 2] == [
        True,
        True,
        False,
        False,
    ]
    run_sql(store, "CREATE TABLE nobodys (a)")
    assert reasons(store) == [None, None]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE INDEX jobs_sounding ON mail_box (id)",
        "CREATE TRIGGER g AFTER INSERT ON outbox BEGIN SELECT 1; END",
        "CREATE TABLE MAIL_extra (a)",
        "DROP TABLE outbox",
    ],
)
def test_a_change_is_the_drift_of_the_layout_that_owns_its_table(store, change):
    ensure_layout(store, MAIL)
    ensure_layout(store, JOBS)
    run_sql(store, change)
    assert reasons(store) == ["drift", None]


@pytest.mark.parametrize(
    ("table", "owns"),
    [("x", None), ("x", ["*_box"]), ("outbox", ["x*"]), ("mail_x", ["x*"]), ("x", ["out*"])],
)
def test_an_overlapping_claim_is_refused_in_either_order(tmp_path, table, owns):
    rival = Layout(f"CREATE TABLE {table} (a)", name="rival", owns=owns)
    for number, (first, second) in enumerate(permutations([MAIL, rival])):
        store = tmp_path / f"{number}.db"
        ensure_layout(store, first)
        with pytest.raises(IncompatibleStoreError) as raised:
            ensure_layout(store, second)
        assert raised.value.report.reason == "foreign"


def test_headers_that_overlap_are_corrupt(store):
    ensure_layout(store, MAIL)
    ensure_layout(store, JOBS)
    run_sql(store, "UPDATE _layout_header SET owns = NULL WHERE name = 'jobs'")
    assert reasons(store) == ["bad-header", "bad-header"]


def test_a_declared_table_without_a_header_is_never_completed(store):
    run_sql(store, "CREATE TABLE outbox (id)")
    assert check_layout(store, MAIL).reason == "unversioned"


def test_anothers_version_marker_is_not_taken_over(store):
    run_sql(store, "CREATE TABLE theirs (a); PRAGMA user_version = 7")
    layout = JOBS.replace(version_query="PRAGMA user_version")
    assert check_layout(store, layout).reason == "foreign"


def test_a_script_spares_what_others_have(store):
    ensure_layout(store, MAIL)
    script = """DROP TABLE IF EXISTS outbox; PRAGMA user_version = 9;
        CREATE TABLE jobs_queue (id INTEGER PRIMARY KEY AUTOINCREMENT);
        DELETE FROM sqlite_sequence"""
    assert ensure_layout(store, Layout(script, name="jobs", owns=["jobs_*"])).created
    assert check_layout(store, MAIL).verdict == "compatible"
    assert query(store, "SELECT * FROM sqlite_sequence") == [("mail_box", 41)]
    assert query(store, "PRAGMA user_version") == [(0,)]


def test_a_script_that_would_borrow_anothers_table_is_refused(store):
    ensure_layout(store, MAIL)
    before = files_in(store.parent)
    script = "CREATE TABLE jobs_a (a); CREATE TABLE IF NOT EXISTS outbox (a); DROP TABLE outbox"
    with pytest.raises(IncompatibleStoreError, match="outbox"):
        ensure_layout(store, Layout(script, name="jobs", owns=["jobs_*"]))
    assert files_in(store.parent) == before


def test_ignored_objects_and_what_hangs_on_them_are_not_compared(store):
    layout = Layout("CREATE TABLE t (a)", ignore=["cache_*", "[x]"])
    run_sql(
        store, 'CREATE TABLE cache_1 (a); CREATE INDEX i ON cache_1 (a); CREATE TABLE "[x]" (a)'
    )
    assert ensure_layout(store, layout).created
    run_sql(store, "CREATE TABLE x (a)")
    assert [d.name for d in check_layout(store, layout).differences] == ["x"]


def test_patterns_overlap_exactly_when_some_name_fits_both():
    def words(letters, longest):
        return ["".join(w) for size in range(1, longest + 1) for w in product(letters, repeat=size)]

    fits = {p: {name for name in words("ab", 6) if fnmatchcase(name, p)} for p in words("ab*?", 3)}
    for left, right in product(fits, repeat=2):
        assert bool(Claim((left,)).overlap(Claim((right,)))) == bool(fits[left] & fits[right])
