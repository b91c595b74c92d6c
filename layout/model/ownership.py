"""Which of a store's objects belong to a layout."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from layout.model.header import Header, digest, names_in
from layout.model.text import fold
from layout.model.tuples import NamedTuple

if TYPE_CHECKING:
    from layout.model.catalog import Catalog, Object

ADDITIONS = "additions"  # the tolerance for whatever the database's owner adds
_STORED = ("declared", "outside", "schemas", "created")
_HOSTS = ("table", "view", "publication")  # what hangs on one of these goes with it


class Claim(NamedTuple):
    """Of the layouts whose claims reach an object, it belongs to the one that creates it, or else
    to the one with the narrowest pattern. Having no patterns is the widest."""

    patterns: tuple[str, ...] | None  # None claims the whole of the store's own schema
    declared: frozenset[str] = frozenset()  # "type key" of objects there that no pattern covers
    ignore: tuple[str, ...] = ()
    outside: frozenset[str] = frozenset()  # "type key" of objects elsewhere in the database
    schemas: frozenset[str] = frozenset()  # other schemas, with all that is in them
    also: frozenset[str] = frozenset()  # the manifest's `also_compare`
    home: str = ""  # the name by which a pattern may qualify the store's own schema
    creates: frozenset[str] = frozenset()  # "type key" of all that the statements create there
    created: frozenset[str] = frozenset()  # the same, as digests: a header is no place for names
    rivals: tuple[Claim, ...] = ()  # those in the store's other headers

    @classmethod
    def of_header(cls, header: Header, ignore: tuple[str, ...] = (), home: str = "") -> Claim:
        declared, outside, schemas, created = (frozenset(names_in(header, key)) for key in _STORED)
        return cls(header.owns, declared, ignore, outside, schemas, home=home, created=created)

    def beside(self, headers: Mapping[str, Header], name: str) -> Claim:
        """As the claim of the layout with this name, in a store that has these headers."""
        others = (header for header in headers.values() if header.name != name)
        return self._replace(rivals=tuple(Claim.of_header(h, home=self.home) for h in others))

    @property
    def digest(self) -> str:
        """Of all that decides what another claim yields to this one."""
        return _digest_of(ascii((self.patterns, sorted(self.declared), sorted(self.created))))

    def stored(self) -> dict[str, list[str]]:
        """As a header's details."""
        created = self.created.union(map(_digest_of, self.creates))
        listed = zip(_STORED, (self.declared, self.outside, self.schemas, created), strict=True)
        return {key: sorted(names) for key, names in listed if names or key == "declared"}

    def including(self, declared: Catalog) -> Claim:
        """What the statements create is owned, whether or not a pattern covers it."""
        here = (label(item) for item in declared if not item.schema and not self._reaches(item))
        elsewhere = (label(item) for item in declared if item.schema)
        return self._replace(
            declared=self.declared.union(here), outside=self.outside.union(elsewhere)
        )

    def creating(self, declared: Catalog) -> Claim:
        """No rival's pattern takes these from it. What hangs on a table goes with that."""
        here = (label(item) for item in declared if not item.schema and not item.table)
        return self._replace(creates=self.creates.union(here))

    def owns(self, item: Object) -> bool:
        return self._reaches(item) and not self._yields(item)

    def yielded(self, catalog: Catalog) -> list[Object]:
        """The objects that would be owned, but for a rival."""
        return [item for item in catalog if self._yields(item) and self._reaches(item)]

    def _yields(self, item: Object) -> bool:
        if not self.rivals or item.schema:
            return False
        labels = [f"{host} {item.table}" for host in _HOSTS] if item.table else [label(item)]
        if label(item) in self.declared or any(map(self._makes, labels)):
            return False
        if any(rival._makes(each) for rival in self.rivals for each in labels):
            return True
        ours = self._fitting(item)
        theirs = (pattern for rival in self.rivals for pattern in rival._fitting(item))
        return any(all(_is_narrower(pattern, own) for own in ours) for pattern in theirs)

    def _makes(self, label: str) -> bool:
        return label in self.declared or label in self.creates or _digest_of(label) in self.created

    def _fitting(self, item: Object) -> list[str]:
        return [each for each in self._unqualified() if matches((each,), item.table or item.name)]

    def _reaches(self, item: Object) -> bool:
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
        has_all = self.patterns is None and not self.rivals
        owned = [o for o in catalog if (has_all and not o.schema) or self.owns(o)]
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
        if self.patterns is None and other.patterns is None:
            return "a layout without `owns` claims the whole store"
        for pattern in self._unqualified():
            for theirs in other._unqualified():
                if _intersect(fold(pattern), fold(theirs)) and not _are_nested(pattern, theirs):
                    return f'"{pattern}" overlaps "{theirs}"'
        shared = {
            *filter(other._makes, self.declared | self.creates),
            *filter(self._makes, other.declared),
            *_covered(self.declared, other._unqualified()),
            *_covered(other.declared, self._unqualified()),
        }
        if shared:
            return f"both claim {min(shared)}"
        return "both create the same object" if self.created & other.created else None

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


def _digest_of(text: str) -> str:
    return digest([text.encode("utf-8", "surrogateescape")])[:12]


def _are_nested(one: str, other: str) -> bool:
    """In another schema, nothing records which layout has created an object."""
    return "." not in one + other and (_is_narrower(one, other) or _is_narrower(other, one))


def _is_narrower(pattern: str, than: str) -> bool:
    fits_all = "*" in pattern and pattern.replace("*", "") in ("", "?")  # no name is empty
    return not fits_all and _contains(than, pattern) and not _contains(pattern, than)


@lru_cache
def _contains(wide: str, narrow: str) -> bool:
    """Whether every name that fits the narrow pattern is sure to fit the wide one."""
    parts = ({"*": ".*", "?": "[^*]"}.get(letter) or re.escape(letter) for letter in fold(wide))
    return re.fullmatch("".join(parts), fold(narrow), re.DOTALL) is not None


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
