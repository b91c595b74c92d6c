"""Which objects need which, by the names in their definitions. It errs towards too many."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

from layout.engines.ddl import Ddl
from layout.model.catalog import Object
from layout.model.ordering import in_dependency_order
from layout.model.text import fold

_NEVER_NEEDED = ("index", "trigger", "rule", "policy", "event")
_WORD = re.compile(r"\w+", re.ASCII)


def bare_name(item: Object) -> str:
    """Folded, and without its schema or its arguments."""
    name = item.local_name
    return fold(name if item.type in ("table", "view") else name.partition("(")[0])


class Needs:
    def __init__(self, ddl: Ddl, objects: Iterable[Object]) -> None:
        self._objects = list(objects)
        self._mentions = cache(ddl.mentions)

    def names_in(self, item: Object) -> set[str]:
        return self._mentions(item.sql)

    def users_of(self, item: Object) -> list[Object]:
        return [] if item.type in _NEVER_NEEDED else self.naming(item)

    def naming(self, item: Object, type: str | None = None) -> list[Object]:
        """The other objects, or those of one type, that have its name. Only a definition with the
        name's words can, so no other is tokenized."""
        name = bare_name(item)
        having = (self._by_word.get(word, []) for word in _WORD.findall(name.lower()))
        candidates = min(having, key=len, default=self._objects)
        others = (o for o in candidates if o.identity != item.identity and type in (None, o.type))
        return [other for other in others if name in self.names_in(other)]

    @cached_property
    def _by_word(self) -> dict[str, list[Object]]:
        found = defaultdict(list)
        for item in self._objects:
            for word in set(_WORD.findall(item.sql.lower())):
                found[word].append(item)
        return found

    def in_order(self) -> list[Object]:
        """Each after what it needs. The given order settles the rest, and any circle."""
        objects = {item.identity: item for item in self._objects}
        needs = [
            (user.identity, item.identity) for item in self._objects for user in self.users_of(item)
        ]
        return [objects[identity] for identity in in_dependency_order(list(objects), needs)]
