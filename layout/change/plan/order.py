"""Which objects need which, by the names in their definitions. It errs towards too many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from layout.engines.ddl import Ddl
from layout.model.catalog import Object
from layout.model.ordering import in_dependency_order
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
        objects = {item.identity: item for item in self._objects}
        needs = [
            (user.identity, item.identity) for item in self._objects for user in self.users_of(item)
        ]
        return [objects[identity] for identity in in_dependency_order(list(objects), needs)]
