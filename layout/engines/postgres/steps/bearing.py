"""Which of a store's objects bear on a step's statements, or are borne on by them.

It goes by words alone. A word that only looks like an object's name costs a needless copy.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog, Object
from layout.model.change.grouping import grouped
from layout.model.ordering import reachable
from layout.sql.statement import Statement
from layout.sql.words import word_of, words_in

_OF_RELATIONS = ("table", "view", "index", "trigger", "rule", "policy", "sequence", "statistics")
# With these a statement can come upon an object that it does not name.
_UNBOUNDED = {"all", "call", "cascade", "execute", "information_schema", "owned", "schema"}
# A name of the catalog's, a name in escapes, and a name that the server may cut short.
_OTHER_NAMES = re.compile(rb'\b(?:pg_|u&")|[\w$\x80-\xff]{64}', re.IGNORECASE)
_FOREIGN_KEY = re.compile(r" REFERENCES [^(]*")
# The index of a key or of a partition, and an identity's sequence, are no objects of their own.
_TABLES_OF_PARTS = """
SELECT part.relname::text, whole.relname::text
FROM (SELECT indexrelid, indrelid FROM pg_catalog.pg_index
      UNION ALL
      SELECT objid, refobjid FROM pg_catalog.pg_depend WHERE deptype = 'i' AND refobjsubid > 0
          AND classid = 'pg_catalog.pg_class'::regclass AND refclassid = classid) link (part, whole)
JOIN pg_catalog.pg_class part ON part.oid = link.part
JOIN pg_catalog.pg_class whole ON whole.oid = link.whole
"""


def on(
    session: PostgresSession,
    statements: Sequence[Statement],
    names: Iterable[str],
    objects: Catalog,
) -> Catalog:
    """Among these objects alone, the statements do what they would among all. Those that have
    these `names` are included, as is all that is no table or view and goes with none."""
    text = " ".join([*names, *(statement.sql for statement in statements)])
    if _is_unbounded(text):
        return objects
    graph = _Graph(objects, session.run(_TABLES_OF_PARTS))
    always_run = [item for item in objects if item.type == "event trigger"]
    may_run = graph.with_needs([*graph.named_in(text), *always_run])
    text = " ".join([text, *(o.sql for o in may_run if o.type in ("function", "procedure"))])
    if _is_unbounded(text):
        return objects
    borne = graph.with_users(graph.named_in(text))
    others = (item for item in objects if item.type not in _OF_RELATIONS)
    chosen = set(map(id, graph.with_needs([*borne, *others])))
    return [item for item in objects if id(item) in chosen]


def _is_unbounded(text: str) -> bool:
    return bool(words_in(text) & _UNBOUNDED or _OTHER_NAMES.search(text.encode()))


class _Graph:
    """How objects name each other. Each is known by one word of its name."""

    def __init__(self, objects: Catalog, tables_of_parts: Iterable[Sequence[str]]) -> None:
        aliases = grouped(tables_of_parts, lambda row: [row[1]])

        def names_of(item: Object) -> set[str]:
            parts = (part for part, _ in aliases.get(item.local_name, ()))
            return set(map(word_of, (item.local_name, *parts)))

        self._named = grouped(objects, names_of)
        self._hosts = grouped(objects, lambda item: [item.key])
        self._parts = grouped(objects, lambda item: [item.table, *item.parents])
        self._mentions = grouped(objects, lambda item: words_in(item.sql))
        self._users = grouped(objects, lambda item: words_in(_FOREIGN_KEY.sub("", item.sql)))

    def named_in(self, text: str) -> list[Object]:
        return [item for word in words_in(text) for item in self._named.get(word, ())]

    def with_needs(self, items: Iterable[Object]) -> list[Object]:
        """And with the indexes, triggers and partitions of each table."""

        def needs(item: Object) -> Iterable[Object]:
            return (*self.named_in(item.sql), *self._parts.get(item.key, ()))

        return list(reachable(items, needs, key=id))

    def with_users(self, items: Sequence[Object]) -> list[Object]:
        """A table that only has a foreign key to one is looked at, and so leads no further."""

        def users(item: Object) -> Iterable[Object]:
            return self._users.get(word_of(item.local_name), ())

        hosts = (host for item in items for host in self._hosts.get(item.table, ()))
        borne = list(reachable([*items, *hosts], users, key=id))
        words = {word_of(item.local_name) for item in borne}
        return [*borne, *(each for word in words for each in self._mentions.get(word, ()))]
