from fnmatch import fnmatchcase
from itertools import product

import pytest

from layout import IncompatibleStoreError, Layout, check_layout, ensure_layout
from layout.model.ownership import Claim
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


def test_a_trigger_is_the_drift_of_the_layout_that_owns_its_table(store):
    ensure_layout(store, MAIL)
    ensure_layout(store, JOBS)
    run_sql(store, "CREATE TRIGGER g AFTER INSERT ON outbox BEGIN SELECT 1; END")
    assert reasons(store) == ["drift", None]


def test_anothers_user_version_is_not_taken_over(store):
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


def test_patterns_that_some_name_fits_overlap_unless_one_lies_within_the_other():
    def words(letters, longest):
        return ["".join(w) for size in range(1, longest + 1) for w in product(letters, repeat=size)]

    fits = {p: {name for name in words("ab", 6) if fnmatchcase(name, p)} for p in words("ab*?", 3)}
    for left, right in product(fits, repeat=2):
        if Claim((left,)).overlap(Claim((right,))):
            assert fits[left] & fits[right]
        elif fits[left] & fits[right]:
            assert fits[left] < fits[right] or fits[right] < fits[left], (left, right)
