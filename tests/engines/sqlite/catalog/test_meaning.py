"""The digests by which a Durable Object knows its layout in another spelling."""

from layout.integrations.export import _meanings
from layout.model.compare import compare
from tests.engines.sqlite.catalog.harness import CASES, parsed
from tests.engines.sqlite.d1.notes import SQL


def test_they_differ_exactly_where_the_comparison_finds_a_difference():
    for case in CASES:
        ours, theirs = parsed(case["layout"]), parsed(case["store"])
        assert (_meanings(ours) != _meanings(theirs)) == bool(compare(ours, theirs)), case["id"]


def test_they_stay_as_objects_have_stored_them():
    stored = [
        "11fe5fe7efe3",
        "a77603a103c5",
        "b5fe853ebe5a",
        "e4309e2f5993",
        "e64f3a4ceb51",
        "f50e74d15f50",
    ]
    assert [each[:12] for each in _meanings(parsed(SQL))] == stored
