"""Layouts that share a store each answer for their own objects, and no others."""

from contextlib import suppress
from itertools import permutations

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    check_layout,
    ensure_layout,
)
from tests.contract.scores import (
    SCORES,
    TAGGED,
)

MAIL = Layout(
    """CREATE TABLE mail_box (id INTEGER NOT NULL PRIMARY KEY, size INTEGER);
    CREATE INDEX by_size ON mail_box (size);
    CREATE TABLE outbox (id INTEGER);
    INSERT INTO outbox VALUES (41)""",
    name="mail",
    owns=["mail_*"],
)
QUEUE = "CREATE TABLE jobs_queue (id INTEGER);"
JOBS = Layout(QUEUE, name="jobs", owns=["jobs_*"])


def reasons(site):
    return [check_layout(site.url, layout).reason for layout in (MAIL, JOBS)]


@pytest.fixture
def shared(site):
    for layout in MAIL, JOBS:
        ensure_layout(site.url, layout, scratch=site.scratch)
    return site


@pytest.mark.parametrize("order", list(permutations([MAIL, JOBS])))
def test_two_layouts_share_a_store_in_either_order(site, order):
    created = [ensure_layout(site.url, layout).created for layout in order * 2]
    assert created == [True, True, False, False]
    site.run("CREATE TABLE nobodys (a INTEGER)")
    assert reasons(site) == [None, None]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("CREATE INDEX jobs_sounding ON mail_box (size, id)", ["drift", None]),
        ("CREATE TABLE MAIL_extra (a INTEGER)", ["drift", None]),
        ("DROP TABLE outbox", ["drift", None]),
        ("CREATE TABLE jobs_extra (id INTEGER)", [None, "drift"]),
    ],
)
def test_a_change_is_the_drift_of_the_layout_that_owns_its_table(shared, change, expected):
    shared.run(change)
    assert reasons(shared) == expected


@pytest.mark.parametrize(
    ("table", "owns"),
    [("outbox", None), ("x", ["*_box"]), ("outbox", ["x*"]), ("mail_x", ["x*"]), ("x", ["out*"])],
)
def test_an_overlapping_claim_is_refused_in_either_order(new_site, table, owns):
    rival = Layout(f"CREATE TABLE {table} (a INTEGER)", name="rival", owns=owns)
    for first, second in permutations([MAIL, rival]):
        ensure_layout((site := new_site()).url, first)
        with pytest.raises(IncompatibleStoreError) as raised:
            ensure_layout(site.url, second)
        assert raised.value.report.reason == "foreign"


def test_headers_that_overlap_are_corrupt(shared):
    shared.run("UPDATE _layout_header SET owns = NULL")
    assert reasons(shared) == ["bad-header", "bad-header"]


def test_a_declared_table_without_a_header_is_never_completed(site):
    site.run("CREATE TABLE outbox (id INTEGER)")
    assert check_layout(site.url, MAIL).reason == "unversioned"


@pytest.mark.parametrize(
    "statements",
    [
        "DROP TABLE IF EXISTS outbox",
        "DELETE FROM outbox",
        "CREATE TABLE IF NOT EXISTS outbox (id INTEGER); DROP TABLE outbox",
    ],
)
def test_a_script_never_harms_what_another_layout_has(site, statements):
    ensure_layout(site.url, MAIL)
    with suppress(InvalidLayoutError, IncompatibleStoreError):
        ensure_layout(site.url, Layout(QUEUE + statements, name="jobs", owns=["jobs_*"]))
    assert check_layout(site.url, MAIL).verdict == "compatible"
    assert site.rows("outbox") == [(41,)]


def test_ignored_objects_and_what_hangs_on_them_are_not_compared(site):
    layout = Layout(SCORES, ignore=["cache_*", "[x]"])
    site.run(
        "CREATE TABLE cache_1 (a INTEGER)",
        "CREATE INDEX i ON cache_1 (a)",
        f"CREATE TABLE {site.quote('[x]')} (a INTEGER)",
    )
    assert ensure_layout(site.url, layout).created
    site.run("CREATE TABLE x (a INTEGER)")
    assert [d.name for d in check_layout(site.url, layout).differences] == ["x"]


@pytest.mark.parametrize("statements", [SCORES, TAGGED], ids=["one table", "two tables"])
def test_a_neighbours_table_that_nothing_touched_is_not_taken_for_changed(site, statements):
    ensure_layout(site.url, Layout(statements, owns=["scores"]))
    assert ensure_layout(site.url, JOBS).created
