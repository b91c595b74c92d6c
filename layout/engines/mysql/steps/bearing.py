"""Which of a store's objects bear on a step's statements, or are borne on by them.

It goes by words alone. A word that only looks like an object's name costs a needless copy.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from layout.engines.mysql.catalog.inspect import HIDDEN
from layout.engines.mysql.statement import targets
from layout.model.catalog import Catalog, Object
from layout.model.ordering import reachable
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.words import word_of, words_in

_NAME = r"`((?:[^`]|``)*)`"
_USED = re.compile(rf"(?: REFERENCES |(?:next|last|set)val\()(?:`(?:[^`]|``)*`\.)?{_NAME}")
_CONSTRAINT = re.compile(rf"\n  CONSTRAINT {_NAME}")
_NUMBER = re.compile(r"_(ibfk|chk)_[0-9]+\Z")
# Through these a statement can come upon an object that it does not name.
_CATALOGS = {"information_schema", "performance_schema", "mysql", "sys"}


def on(statements: Sequence[Statement], names: Iterable[str], objects: Catalog) -> Catalog:
    """Among these objects alone, the statements do what they would among all. Those that have
    these `names` are included."""
    words = words_in(" ".join([*names, *(statement.sql for statement in statements)]))
    if words & _CATALOGS:
        return objects
    graph = _Graph(objects)
    changed = {word_of(name) for statement in statements for _, name in targets(statement)}
    users = graph.code_that_uses(changed | (words & graph.named.keys()))
    active = graph.with_all_they_name(words | users)
    # A table at the other end of a foreign key is only looked at, so its own keys lead no further.
    altered = words_in(" ".join(s.sql for s in statements if not _only_adds_columns(s)))
    tables = {parent for word in active for parent in graph.parents[word]}
    tables.update(child for word in altered for child in graph.children[word])
    tables.update(table for word in words for table in graph.constrained[word])
    sequences = {used for word in tables for used in graph.parents[word]} & graph.sequences
    found = {
        item.identity
        for word in tables | sequences
        for item in graph.named[word]
        if item.type in ("table", "sequence")
    }
    return [
        o for o in objects if o.identity in found or word_of(o.name) in active or o.sql == HIDDEN
    ]


def code_affected(before: Catalog, now: Catalog, other_databases: Iterable[str]) -> Catalog:
    """The views and triggers that may compile otherwise than they did among the earlier objects.
    What is hidden, or is in another database, may have changed and may rest on anything."""
    code = [item for item in now if item.type in ("view", "trigger")]
    if not (before and code):
        return code
    changed = [*set(before).symmetric_difference(now), *(o for o in now if o.sql == HIDDEN)]
    words = {word_of(name) for item in changed for name in (item.name, item.table) if name}
    affected = _Graph(now).code_that_uses(words.union(map(word_of, other_databases)))
    return [item for item in code if word_of(item.name) in affected]


class _Graph:
    """How objects name each other. Each is known by one word of its name."""

    def __init__(self, objects: Catalog) -> None:
        self.named: dict[str, list[Object]] = defaultdict(list)
        self.parents: dict[str, set[str]] = defaultdict(set)  # of tables, and their sequences
        self.children: dict[str, set[str]] = defaultdict(set)
        self.constrained: dict[str, set[str]] = defaultdict(set)  # no two tables share such a name
        self.sequences = {word_of(item.name) for item in objects if item.type == "sequence"}
        self._needs: dict[str, set[str]] = defaultdict(set)
        self._users: dict[str, set[str]] = defaultdict(set)
        for item in objects:
            self.named[word := word_of(item.name)].append(item)
            if item.type == "table":
                self._add_table(word, item.sql)
            else:
                self._add_code(word, item)

    def _add_table(self, word: str, sql: str) -> None:
        for parent in map(word_of, _USED.findall(sql)):
            self.parents[word].add(parent)
            self.children[parent].add(word)
        for name in _CONSTRAINT.findall(sql):
            self.constrained[word_of(name)].add(word)
            self.constrained[word_of(_NUMBER.sub("", name))].add(word)

    def _add_code(self, word: str, item: Object) -> None:
        used = words_in(item.sql)
        self._needs[word] |= used
        for each in used:
            self._users[each].add(word)
        if item.table:
            self._needs[word_of(item.table)].add(word)

    def code_that_uses(self, words: set[str]) -> set[str]:
        return set(reachable(words, self._users.__getitem__, key=str))

    def with_all_they_name(self, words: set[str]) -> set[str]:
        """And with the triggers of each table."""
        return set(reachable(words, self._needs.__getitem__, key=str))


def _only_adds_columns(statement: Statement) -> bool:
    additions = (isinstance(action, alter.AddColumn) for action in statement.actions)
    return bool(statement.actions) and all(additions)
