"""Which steps, if any, take a store to the layout."""

import pytest

from layout import (
    CorruptStoreError,
    IncompatibleStoreError,
    Layout,
    LayoutDriftError,
    adopt_layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.contract.notes import ADD_PAGES, notes
from tests.contract.refusals import failed, refused
from tests.contract.scores import (
    ADD_STARS,
    ADD_TAGS,
    BUMP,
    ROWS,
    SCORES,
    STARRED,
    bump,
    points,
    with_steps,
)
from tests.support.projects import project


def test_steps_bring_an_older_store_to_the_layout(site):
    def count_pages(step):
        step.allow_loss("books.pages")
        for rows in step.batches("books", columns=["id"], size=2):
            for (book,) in rows:
                step.execute(f"UPDATE books SET pages = {book * 10} WHERE id = {book}")
                step.count("books")

    ensure_layout(site.url, notes())
    site.run("INSERT INTO books VALUES (2, 'b'), (3, 'c')")
    steps = {
        2: f"-- allow_loss: books.title\n{ADD_PAGES}; UPDATE books SET title = '5%' WHERE id = 3",
        3: count_pages,
    }
    layout = notes(ADD_PAGES, version=3, upgrades=steps)
    receipt = upgrade_layout(site.url, layout, scratch=site.scratch)
    assert (receipt.action, receipt.from_version, receipt.to_version) == ("upgraded", 1, 3)
    assert receipt.steps[1].counts == {"books": 3}
    assert site.run("SELECT title, pages FROM books WHERE id > 1 ORDER BY id") == [
        ("b", 20),
        ("5%", 30),
    ]
    assert check_layout(site.url, layout).verdict == "compatible"
    assert upgrade_layout(site.url, layout).action == "current"


def test_an_older_build_keeps_a_store_that_is_compatible_from_it(site):
    ensure_layout(site.url, notes())
    newer = notes(ADD_PAGES, version=2, compatible_from=1, upgrades={2: ADD_PAGES})
    upgrade_layout(site.url, newer, scratch=site.scratch)
    report = ensure_layout(site.url, notes(), scratch=site.scratch)
    assert (report.header.layout_version, report.created) == (2, False)


def test_a_store_older_than_the_oldest_step_is_told_where_to_go_first(old):
    layout = Layout(SCORES, version=4, upgrades={4: ""})
    refused(old, layout, "First bring the store to version 3", IncompatibleStoreError)


LEGACY = f"""
def upgrade(step):
    step.execute({SCORES!r})
    step.execute("INSERT INTO scores SELECT id, marks FROM results")
    step.execute("DROP TABLE results")
"""


def test_a_fresh_store_is_initialised_and_then_left_alone(site):
    layout = with_steps(lambda step: step.refuse("not needed"))
    receipt = upgrade_layout(site.url, layout)
    assert (receipt.action, receipt.from_version, receipt.to_version) == ("initialised", None, 2)
    before = site.contents()
    assert upgrade_layout(site.url, layout).action == "current"
    assert site.contents() == before


def test_a_headerless_store_that_matches_is_adopted(site):
    site.run(SCORES, ADD_STARS, ROWS)
    layout = with_steps(ADD_STARS, statements=STARRED)
    assert upgrade_layout(site.url, layout).action == "adopted"
    assert check_layout(site.url, layout).verdict == "compatible"


@pytest.mark.parametrize(
    ("change", "error", "complaint"),
    [
        ("UPDATE _layout_header SET layout_version = 3", IncompatibleStoreError, "newer"),
        ("UPDATE _layout_header SET layout_version = 2", LayoutDriftError, "1 difference"),
        ("UPDATE _layout_header SET layout_version = 0", CorruptStoreError, "layout_version"),
        ("UPDATE _layout_header SET header_format = 2", IncompatibleStoreError, "format 2"),
        ("UPDATE _layout_header SET state = 'upgrading'", IncompatibleStoreError, "state"),
        ("UPDATE _layout_header SET name = 'other'", IncompatibleStoreError, "belongs to"),
        ("DROP TABLE _layout_header", IncompatibleStoreError, "legacy.py"),
    ],
)
def test_a_store_that_no_step_is_for_is_refused(old, change, error, complaint):
    old.run(change)
    refused(old, with_steps(ADD_STARS, statements=STARRED), complaint, error)


META = "CREATE TABLE meta (version INTEGER);"
MARKED = {
    "statements": f"{STARRED} {ADD_TAGS} {META} INSERT INTO meta VALUES (3)",
    "version_query": "SELECT version FROM meta",
}


@pytest.fixture
def marked(site):
    """It has no header, and its marker says version 2."""
    site.run(SCORES, ADD_STARS, ROWS, META, "INSERT INTO meta VALUES (2)")
    return site


def test_a_legacy_store_starts_from_what_version_query_says(marked):
    layout = with_steps(
        ADD_STARS, f"-- allow_loss: meta\n{ADD_TAGS} UPDATE meta SET version = 3", **MARKED
    )
    receipt = upgrade_layout(marked.url, layout)
    assert (receipt.from_version, len(receipt.steps)) == (2, 1)


def test_a_step_that_leaves_the_marker_behind_is_refused(marked):
    failed(marked, with_steps(ADD_STARS, ADD_TAGS, **MARKED), "version_query says version 2")


def test_a_legacy_store_starts_from_the_snapshot_that_it_matches(site, tmp_path):
    steps = {"2.sql": ADD_STARS, "3.sql": ADD_TAGS, "legacy.py": "1 / 0"}
    folder = project(tmp_path, STARRED + ADD_TAGS, 3, steps, {1: SCORES, 2: STARRED})
    site.run(SCORES, ADD_STARS, ROWS)
    receipt = upgrade_layout(site.url, Layout.load(folder))
    assert (receipt.from_version, len(receipt.steps)) == (2, 1)


def test_no_version_is_guessed_where_a_step_changes_only_rows(site, tmp_path):
    layout = Layout.load(project(tmp_path, SCORES, 2, {"2.sql": BUMP}, {1: SCORES}))
    site.run(SCORES, ROWS)
    refused(site, layout, "versions 1 and 2", IncompatibleStoreError)
    adopt_layout(site.url, layout, version=1)
    upgrade_layout(site.url, layout)
    assert points(site) == [11, 21, 31]


@pytest.mark.parametrize("step", [BUMP, bump])
def test_no_version_is_guessed_without_snapshots_either(site, step):
    site.run(SCORES, ROWS)
    refused(site, with_steps(step), "(?s)versions 1 and 2.*adopt --version", IncompatibleStoreError)
    adopt_layout(site.url, with_steps(step), version=1)
    upgrade_layout(site.url, with_steps(step))
    assert points(site) == [11, 21, 31]


def test_a_store_of_no_known_version_goes_to_the_legacy_step(site, tmp_path):
    layout = Layout.load(project(tmp_path, SCORES, 2, {"legacy.py": LEGACY, "2.py": "1 / 0"}))
    site.run(
        "CREATE TABLE results (id INTEGER, marks INTEGER)", "INSERT INTO results VALUES (1, 7)"
    )
    assert "upgraded from no known version to version 2" in str(upgrade_layout(site.url, layout))
    assert points(site) == [7]


def test_the_legacy_step_is_verified_like_any_other(site):
    site.run("CREATE TABLE recipes (a INTEGER)", "INSERT INTO recipes VALUES (1)")
    layout = Layout(SCORES, upgrades={"legacy": "INSERT INTO recipes VALUES (2)"})
    failed(site, layout, "table scores is missing")
