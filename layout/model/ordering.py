"""Ordering by dependency. A need is a pair of keys: the later one, and the one that it needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_READY, _PLACED = "ready", "placed"


def in_dependency_order(keys: Sequence[K], needs: Iterable[tuple[K, K]]) -> list[K]:
    """Each key after those that it needs, and otherwise as near to the given order as may be.
    Where a cycle leaves none ready, the first of those that remain comes next."""
    places = {key: place for place, key in enumerate(keys)}
    # graphlib lets no node be done before it is ready. With two nodes for each key, the graph has
    # no cycle, and a key can be placed while it still waits.
    sorter: TopologicalSorter[tuple[str, int]] = TopologicalSorter()
    for place in places.values():
        sorter.add((_READY, place))
        sorter.add((_PLACED, place))
    for later, earlier in needs:
        sorter.add((_READY, places[later]), (_PLACED, places[earlier]))
    sorter.prepare()

    remaining = dict(enumerate(keys))
    ready: list[int] = []
    order = []
    while remaining:
        for state, place in sorter.get_ready():
            if state == _READY and place in remaining:
                heappush(ready, place)
        place = heappop(ready) if ready else next(iter(remaining))
        order.append(remaining.pop(place))
        sorter.done((_PLACED, place))
    return order


def cycle_among(keys: Sequence[K], needs: Iterable[tuple[K, K]]) -> set[K]:
    """The keys of one cycle of needs. Empty if there is none."""
    sorter: TopologicalSorter[K] = TopologicalSorter(dict.fromkeys(keys, ()))
    for later, earlier in needs:
        sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def reachable(
    first: Iterable[T], more: Callable[[T], Iterable[T]], key: Callable[[T], Hashable]
) -> list[T]:
    """These, and all that `more` leads to from them, with one for each key."""
    found: dict[Hashable, T] = {}
    pending = list(first)
    while pending:
        item = pending.pop()
        if key(item) not in found:
            found[key(item)] = item
            pending += more(item)
    return list(found.values())
