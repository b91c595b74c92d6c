"""Which objects need which, by the names in their definitions. It errs towards too many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from heapq import heapify, heappop, heappush

from layout.engines.ddl import Ddl
from layout.model.catalog import Object
from layout.model.text import fold

_NEVER_NEEDED = ("index", "trigger", "rule", "policy", "event")


def bare_name(item: Object) -> str:
    """Folded, and without its schema or its arguments."""
    name = item.local_name
    return fold(name if item.type in ("table", "view") else name.partition("(")[0])


class Needs:
    def __init__(self, ddl: Ddl, objects: Iterable[Object]) -> None:
        self._objects = list(objects)
        self._users: defaultdict[str, list[Object]] = defaultdict(list)
        for item in self._objects:
            for name in ddl.mentions(item.sql):
                self._users[name].append(item)

    def users_of(self, item: Object) -> list[Object]:
        users = () if item.type in _NEVER_NEEDED else self._users.get(bare_name(item), ())
        return [user for user in users if user.identity != item.identity]

    def in_order(self) -> list[Object]:
        """Each after what it needs. The given order settles the rest, and any circle."""
        places = {item.identity: place for place, item in enumerate(self._objects)}
        users = [[places[user.identity] for user in self.users_of(o)] for o in self._objects]
        waits = dict.fromkeys(range(len(users)), 0)
        for user in (user for each in users for user in each):
            waits[user] += 1
        ready, order = [place for place, count in waits.items() if not count], []
        heapify(ready)
        while waits:
            place = heappop(ready) if ready else next(iter(waits))
            del waits[place]
            order.append(self._objects[place])
            for user in filter(waits.__contains__, users[place]):
                waits[user] -= 1
                if not waits[user]:
                    heappush(ready, user)
        return order
