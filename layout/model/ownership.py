"""Which of a store's objects belong to a layout."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from layout.model.header import Header, names_in
from layout.model.text import fold
from layout.model.tuples import NamedTuple

if TYPE_CHECKING:
    from layout.model.catalog import Catalog, Object

_STORED = ("declared", "outside", "schemas")
_HOSTS = ("table", "view", "publication")  # what hangs on one of these goes with it


class Claim(NamedTuple):
    patterns: tuple[str, ...] | None  # None claims the whole of the store's own schema
    declared: frozenset[str] = frozenset()  # "type key" of objects there that no pattern covers
    ignore: tuple[str, ...] = ()
    outside: frozenset[str] = frozenset()  # "type key" of objects elsewhere in the database
    schemas: frozenset[str] = frozenset()  # other schemas, with all that is in them
    also: frozenset[str] = frozenset()  # the manifest's `also_compare`
    home: str = ""  # the name by which a pattern may qualify the store's own schema

    @classmethod
    def of_header(cls, header: Header, ignore: tuple[str, ...] = (), home: str = "") -> Claim:
        declared, outside, schemas = (frozenset(names_in(header, key)) for key in _STORED)
        return cls(header.owns, declared, ignore, outside, schemas, home=home)

    def stored(self) -> dict[str, list[str]]:
        """As a header's details."""
        listed = zip(_STORED, (self.declared, self.outside, self.schemas), strict=True)
        return {key: sorted(names) for key, names in listed if names or key == "declared"}

    def including(self, declared: Catalog) -> Claim:
        """What the statements create is owned, whether or not a pattern covers it."""
        here = (label(item) for item in declared if not item.schema and not self.owns(item))
        elsewhere = (label(item) for item in declared if item.schema)
        return self._replace(
            declared=self.declared.union(here), outside=self.outside.union(elsewhere)
        )

    def owns(self, item: Object) -> bool:
        if item.schema in self.schemas or (self.patterns is None and not item.schema):
            return True
        declared = self.outside if item.schema else self.declared
        if label(item) in declared:
            return True
        if item.table and not declared.isdisjoint(f"{host} {item.table}" for host in _HOSTS):
            return True
        return self._covers(self.patterns or (), item.table or item.name, item.schema)

    def select(self, catalog: Catalog) -> list[Object]:
        """The objects that are owned and not ignored."""
        owned = [o for o in catalog if (self.patterns is None and not o.schema) or self.owns(o)]
        owned = self._unignored(owned)
        if len(owned) == len(catalog) or not any(item.schema and item.parents for item in catalog):
            return owned
        # A table's rows include those of its children and partitions, wherever they are.
        tables = {item.key for item in owned if item.type == "table"}
        children = (o for o in catalog if o.schema and not tables.isdisjoint(o.parents))
        more = self._unignored([child for child in children if not self.owns(child)])
        return self.including(more).select(catalog) if more else owned

    def _unignored(self, objects: list[Object]) -> list[Object]:
        return [item for item in objects if not self._ignores(item)] if self.ignore else objects

    def _ignores(self, item: Object) -> bool:
        if item.schema and not item.name.startswith(f"{item.schema}."):  # such as an extension
            return matches(self.ignore, item.name)
        names = filter(None, [item.name, item.table])
        return any(self._covers(self.ignore, name, item.schema) for name in names)

    def _covers(self, patterns: tuple[str, ...], name: str, schema: str) -> bool:
        """A pattern without a dot speaks only of the store's own schema."""
        if not schema and matches(patterns, name):
            return True
        qualified = _qualified(patterns) if schema or self.home else ()
        return bool(qualified) and matches(qualified, name if schema else f"{self.home}.{name}")

    @property
    def named_schemas(self) -> frozenset[str]:
        """The other schemas that a pattern names in full."""
        names = {pattern.partition(".")[0] for pattern in _qualified(self.patterns or ())}
        return frozenset(n for n in names - {self.home} if self.home and not is_pattern(n))

    def overlap(self, other: Claim) -> str | None:
        """Something that both claim, in words."""
        if self.patterns is None or other.patterns is None:
            return "a layout without `owns` claims the whole store"
        for pattern in self._unqualified():
            for theirs in other._unqualified():
                if _intersect(fold(pattern), fold(theirs)):
                    return f'"{pattern}" overlaps "{theirs}"'
        shared = {
            *(self.declared & other.declared),
            *_covered(self.declared, other._unqualified()),
            *_covered(other.declared, self._unqualified()),
        }
        return f"both claim {min(shared)}" if shared else None

    def _unqualified(self) -> tuple[str, ...]:
        prefix = f"{self.home}." if self.home else ""
        return tuple(pattern.removeprefix(prefix) for pattern in self.patterns or ())


def is_pattern(name: str | None) -> bool:
    return name is not None and ("*" in name or "?" in name)


def matches(patterns: tuple[str, ...], name: str) -> bool:
    """Whether a name fits a pattern. `*` and `?` are the only wildcards."""
    return _compile(patterns).fullmatch(name) is not None


@lru_cache
def _compile(patterns: tuple[str, ...]) -> re.Pattern[str]:
    from fnmatch import translate  # a layout without patterns starts without it

    literal_brackets = (translate(pattern.replace("[", "[[]")) for pattern in patterns)
    return re.compile("|".join(literal_brackets), re.ASCII | re.IGNORECASE)


@lru_cache
def _qualified(patterns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pattern for pattern in patterns if "." in pattern)


def label(item: Object) -> str:
    return f"{item.type} {item.key}"


def _covered(labels: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    """An index or trigger follows its table, so its own name claims nothing."""
    free = (label for label in labels if not label.startswith(("index ", "trigger ")))
    return [label for label in free if matches(patterns, label.partition(" ")[2])]


def _intersect(left: str, right: str) -> bool:
    """Whether some name fits both patterns: walk them together, over pairs of positions."""
    pending, seen = [(0, 0)], set()
    while pending:
        i, j = position = pending.pop()
        if position in seen or i > len(left) or j > len(right):
            continue
        seen.add(position)
        a, b = left[i : i + 1], right[j : j + 1]
        if "*" in (a, b):
            pending += [(i + 1, j), (i, j + 1)]
        elif a and b and (a == b or "?" in (a, b)):
            pending.append((i + 1, j + 1))
    return (len(left), len(right)) in seen
