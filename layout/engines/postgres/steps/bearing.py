"""Which of a store's objects bear on a step's statements, or are borne on by them.

It goes by words alone. A word that only looks like an object's name costs a needless copy.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from layout.model.catalog import Catalog, Object
from layout.model.change.grouping import grouped
from layout.model.ordering import reachable
from layout.sql.statement import Statement
from layout.sql.words import word_of, words_in

_OF_RELATIONS = ("table", "view", "index", "trigger", "rule", "policy", "sequence", "statistics")
# With these a statement can come upon an object that it does not name.
_UNBOUNDED = {"all", "call", "cascade", "execute", "information_schema", "owned", "schema"}


def on(statements: Sequence[Statement], names: Iterable[str], objects: Catalog) -> Catalog:
    """Among these objects alone, the statements do what they would among all. Those that have
    these `names` are included, as is all that is no table or view and goes with none."""
    words = words_in(" ".join([*names, *(statement.sql for statement in statements)]))
    if words & _UNBOUNDED or any(word.startswith("pg_") for word in words):
        return objects
    named = grouped(objects, _names_of)
    users = grouped(objects, lambda item: words_in(item.sql))
    hosts = grouped(objects, lambda item: [item.key])
    parts = grouped(objects, lambda item: [item.table, *item.parents])

    first = [item for word in words for item in named.get(word, ())]
    altered = {item.table or item.key for item in first}

    def using(item: Object) -> Iterable[Object]:
        """A table that only refers to another is looked at, and so leads no further."""
        if item.type == "table" and item.key not in altered and not item.parents:
            return ()
        return (*users.get(word_of(item.local_name), ()), *hosts.get(item.table, ()))

    def needed_by(item: Object) -> Iterable[Object]:
        used = (each for word in words_in(item.sql) for each in named.get(word, ()))
        return (*used, *parts.get(item.key, ()))

    others = (item for item in objects if item.type not in _OF_RELATIONS)
    borne = reachable(first, using, key=id)
    chosen = set(map(id, reachable([*borne, *others], needed_by, key=id)))
    return [item for item in objects if id(item) in chosen]


def _names_of(item: Object) -> set[str]:
    """The index of a table's key has that key's name, which no other relation may take."""
    keys = (fact.label for fact in item.facts if fact.kind in ("PRIMARY KEY", "UNIQUE", "EXCLUDE"))
    return set(map(word_of, (item.local_name, *keys)))
