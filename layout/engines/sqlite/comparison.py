"""Comparing SQLite's objects, and parsing only those that need it."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise

from layout.catalog import Catalog, Object
from layout.claims import Claim
from layout.compare import compare
from layout.engines.sqlite import lexical
from layout.engines.sqlite.inventory import without_foreign_shadows
from layout.report import Difference


def find_differences(
    declared: Catalog, found: Catalog, claim: Claim, tolerate: Collection[str]
) -> tuple[Difference, ...]:
    found = without_foreign_shadows(found, (item.identity for item in declared))
    expected, actual = claim.select(declared), claim.select(found)
    if [item[:6] for item in expected] == [item[:6] for item in actual]:  # the same text
        return ()
    if suspects := _suspects(expected, actual, with_extras=bool(tolerate)):
        from layout.engines.sqlite.grammar import Scope

        expected = Scope(declared, found).parse_among(expected, suspects)
        actual = Scope(found, declared).parse_among(actual, suspects)
    return compare(expected, actual, tolerate)


def _suspects(expected: Catalog, actual: Catalog, with_extras: bool) -> set[tuple[str, str]]:
    """The objects whose text differs, and those whose meaning may depend on them."""
    ours = {item.identity: item for item in expected}
    suspects, alike = set(), []
    for item in actual:
        if (twin := ours.get(item.identity)) is None:
            if with_extras:
                suspects.add(item.identity)
        elif _read_alike(twin, item):
            alike.append(item)
        else:
            suspects.add(item.identity)
    changed = {key for kind, key in suspects if kind in ("table", "view") and (kind, key) in ours}
    dependents: dict[str, list[Object]] = {}
    for item in alike if changed else ():
        for name in lexical.mentions(item.sql):
            dependents.setdefault(name, []).append(item)
    while changed:
        for item in dependents.pop(changed.pop(), ()):
            suspects.add(item.identity)
            if item.type == "view":
                changed.add(item.key)
    return suspects


def _read_alike(ours: Object, theirs: Object) -> bool:
    """Whether two statements differ at most in their comments and spacing."""
    if ours.sql == theirs.sql:
        return True
    if not lexical.squeeze_alike(ours.sql, theirs.sql):
        return False
    return ours.type != "table" or not any(map(_may_hide_affinity, (ours.sql, theirs.sql)))


def _may_hide_affinity(sql: str) -> bool:
    """A comment can be inside a type name only after a word or within a type's parentheses."""
    for previous, match in pairwise(lexical.scan(sql)):
        gap = sql[previous.end() : match.start()].strip().lower()
        starts_column = previous[0] in ",(" and match[0][0] not in "0123456789+-."
        if gap and not starts_column and any(word in gap for word in lexical.AFFINITIES):
            return True
    return False
