"""The application's own version marker."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    adopt_layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.contract.notes import notes
from tests.contract.refusals import refusal_of
from tests.contract.scores import (
    SCORES,
    V1,
    with_steps,
)


def test_a_marker_must_agree_with_the_header(site):
    marker = "CREATE TABLE meta (version INTEGER)", "INSERT INTO meta VALUES (1)"
    layout = notes(*marker, version_query="SELECT version FROM meta")
    ensure_layout(site.url, layout)
    site.run("UPDATE meta SET version = 7")
    assert check_layout(site.url, layout).reason == "bad-header"


@pytest.mark.parametrize(
    ("marker", "reason"),
    [
        ("('1', NULL)", "older"),
        ("('3', NULL)", "newer"),
        ("('2', 'xml')", "record-format"),
        ("('2', '1')", "unversioned"),
        ("('0', NULL)", "unversioned"),
        ("(NULL, NULL)", "unversioned"),
        ("('two', NULL)", "bad-header"),
    ],
)
def test_version_query_dates_a_store_without_a_header(site, marker, reason):
    table = "CREATE TABLE meta (version VARCHAR(9), format VARCHAR(9))"
    site.run(table, f"INSERT INTO meta VALUES {marker}")
    layout = Layout(table, version=2, version_query="SELECT version, format FROM meta;")
    assert refusal_of(site, layout).report.reason == reason


def test_a_marker_whose_table_is_missing_is_no_marker(site):
    layout = Layout(SCORES, version_query="SELECT version FROM meta")
    assert ensure_layout(site.url, layout).created
    assert check_layout(site.url, layout).verdict == "compatible"


@pytest.mark.parametrize(
    ("version_query", "complaint"),
    [
        ("DELETE FROM scores", ""),
        ("SELECT 2", " says version 2"),
        ("SELECT 1, 'xml'", ""),
        ("SELECT -1", ""),
        ("SELECT ?", ""),
        ("SELECT typo FROM scores", ""),
        ("SELECT s.typo FROM scores s", ""),
        ("SELECT id FROM scores WHERE typo = 1", ""),
        ("SELECT id, typo FROM scores", ""),
        ("SELECT no_such_function(id) FROM scores", ""),
    ],
)
def test_a_wrong_version_query_creates_no_store(site, version_query, complaint):
    before = site.contents()
    with pytest.raises(InvalidLayoutError, match=f"version_query{complaint}"):
        ensure_layout(site.url, Layout(SCORES, version_query=version_query))
    assert site.contents() == before
    assert ensure_layout(site.url, V1).created


def test_anothers_version_marker_is_not_taken_over(site):
    site.run("CREATE TABLE theirs (a INTEGER)", "INSERT INTO theirs VALUES (7)")
    layout = Layout(SCORES, owns=["scores"], version_query="SELECT a FROM theirs")
    assert check_layout(site.url, layout).reason == "foreign"


META = "CREATE TABLE meta (version INTEGER, spare INTEGER); INSERT INTO meta VALUES (1, 0);"
ADD_FORMAT = """
-- allow_loss: meta.version
ALTER TABLE meta ADD COLUMN format VARCHAR(9); UPDATE meta SET version = 2;"""


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("verb", [check_layout, ensure_layout, adopt_layout, upgrade_layout])
def test_a_query_that_fails_on_the_layouts_own_objects_is_its_mistake(site, verb, has_header):
    ensure_layout(site.url, Layout(META))
    if not has_header:
        site.run("DROP TABLE _layout_header")
    before = site.contents()
    with pytest.raises(InvalidLayoutError, match="version_query"):
        verb(site.url, Layout(META, version_query="SELECT typo FROM meta"))
    assert site.contents() == before


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE meta DROP COLUMN version",
        "ALTER TABLE meta RENAME COLUMN version TO edition",
        "DROP TABLE meta",
    ],
)
def test_a_store_that_lost_the_markers_column_has_drifted(site, change):
    layout = Layout(META, version_query="SELECT version FROM meta")
    ensure_layout(site.url, layout)
    site.run(change)
    assert check_layout(site.url, layout).reason == "drift"
    assert type(refusal_of(site, layout)) is LayoutDriftError


def test_a_store_from_before_the_markers_column_is_older_and_upgrades(site):
    ensure_layout(site.url, Layout(META))
    query = "SELECT version, format FROM meta"
    layout = with_steps(ADD_FORMAT, statements=META + ADD_FORMAT, version_query=query)
    assert check_layout(site.url, layout).reason == "older"
    assert upgrade_layout(site.url, layout).action == "upgraded"
