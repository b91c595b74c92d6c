"""The examples in docs/comparison.md are true."""

import pytest

from tests.engines.sqlite.catalog.harness import differences
from tests.engines.sqlite.catalog.test_tolerate import INSIDE
from tests.support.stores import ROOT

PAGE = (ROOT / "docs" / "comparison.md").read_text("utf-8")
GIVEN = "CREATE TABLE p(id INTEGER PRIMARY KEY); CREATE TABLE u(a, b);"


def rows(heading):
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    assert lines
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


def script(example):
    if not example or example.startswith("CREATE"):
        return GIVEN + example
    if example.startswith("SELECT"):
        return f"{GIVEN} CREATE VIEW v AS {example}"
    return f"{GIVEN} CREATE TABLE t({example})"


@pytest.mark.parametrize(("what", "layout", "found"), rows("The same"))
def test_what_the_page_calls_the_same_is(what, layout, found):
    assert differences(script(layout), script(found)) == []


@pytest.mark.parametrize(("what", "layout", "found"), rows("Different"))
def test_what_the_page_calls_different_is(what, layout, found):
    assert differences(script(layout), script(found))


@pytest.mark.parametrize(("kind", "layout", "tolerated", "refused"), rows("Tolerate a difference"))
def test_each_kind_tolerates_what_the_page_says(kind, layout, tolerated, refused):
    def marks(store):
        return {d.tolerated for d in differences(script(layout), script(store), tolerate=[kind])}

    assert marks(tolerated) == {True}
    assert not refused or False in marks(refused)


def test_the_page_shows_every_kind():
    assert [kind for kind, *_ in rows("Tolerate a difference")] == list(INSIDE)
