import pytest

from layout.model.ordering import cycle_among, in_dependency_order


@pytest.mark.parametrize(
    ("needs", "order", "cycle"),
    [
        ([], "abcd", ""),
        ([("a", "c")], "bcad", ""),
        ([("a", "b"), ("a", "b")], "bacd", ""),
        ([("a", "b"), ("b", "a")], "cdab", "ab"),
        ([("a", "c"), ("b", "c"), ("c", "b")], "dabc", "bc"),
    ],
)
def test_the_given_order_settles_what_the_needs_do_not(needs, order, cycle):
    assert in_dependency_order("abcd", needs) == list(order)
    assert cycle_among("abcd", needs) == set(cycle)
