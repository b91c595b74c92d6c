from contextlib import closing

import pytest

from layout import UpgradeError, backfill, check_layout, ensure_layout, upgrade_layout
from tests.contract.notes import ADD_PAGES, notes


def test_steps_bring_an_older_store_to_the_layout(site):
    def count_pages(step):
        for rows in step.batches("books", columns=["id"], size=2):
            for (book,) in rows:
                step.execute(f"UPDATE books SET pages = {book * 10} WHERE id = {book}")
                step.count("books")

    ensure_layout(site.url, notes())
    site.run("INSERT INTO books VALUES (2, 'b'), (3, 'c')")
    steps = {2: f"{ADD_PAGES}; UPDATE books SET title = '5%' WHERE id = 3", 3: count_pages}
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


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("ALTER TABLE books ADD COLUMN leaves INTEGER", "column pages is missing"),
        (f"{ADD_PAGES}; DELETE FROM books", "had 1 row and now has 0"),
        (f"{ADD_PAGES}; UPDATE nowhere SET a = 1", "nowhere"),
    ],
)
def test_a_failed_upgrade_is_never_accepted(site, step, complaint):
    ensure_layout(site.url, notes())
    layout = notes(ADD_PAGES, version=2, upgrades={2: step})
    with pytest.raises(UpgradeError, match=complaint):
        upgrade_layout(site.url, layout, scratch=site.scratch)
    assert check_layout(site.url, layout).verdict == "incompatible"


def test_an_older_build_keeps_a_store_that_is_compatible_from_it(site):
    ensure_layout(site.url, notes())
    newer = notes(ADD_PAGES, version=2, compatible_from=1, upgrades={2: ADD_PAGES})
    upgrade_layout(site.url, newer, scratch=site.scratch)
    report = ensure_layout(site.url, notes(), scratch=site.scratch)
    assert (report.header.layout_version, report.created) == (2, False)


def test_a_backfill_commits_each_batch(site):
    ensure_layout(site.url, notes())
    site.run("INSERT INTO books VALUES (2, 'b'), (3, 'c')")
    with closing(site.connect()) as connection:

        def rename(rows):
            for (book,) in rows:
                connection.cursor().execute(f"UPDATE books SET title = 'x' WHERE id = {book}")
            if (3,) in rows:
                raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            backfill(connection, notes(), "books", rename, columns=["id"], size=2)
    assert site.run("SELECT title FROM books ORDER BY id") == [("x",), ("x",), ("c",)]
