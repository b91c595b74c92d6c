"""Owners and grants, which are compared only under `also_compare`. What is revoked always is.

Statements do not say who runs them. In a rendering, CURRENT_ROLE stands for that role, and in a
store it is taken to be whoever owns the most of what that role would own.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from layout.engines.postgres.catalog.definitions import (
    OF_PRIVILEGES,
    PRIVILEGE_KINDS,
    REVOKED,
    Fact,
    facts_of,
    objects_of,
)
from layout.engines.postgres.catalog.revocations import holdings_in
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import spelled
from layout.model.catalog import Catalog, Object
from layout.model.ownership import Claim

if TYPE_CHECKING:
    from layout.engines.postgres.scratch.script import PostgresProgram

_RUNNER = "CURRENT_ROLE"


def as_rendered(session: PostgresSession, program: PostgresProgram, made: Catalog) -> Catalog:
    """What the statements have just made, as it would be whoever had run them."""
    role = session.value("SELECT quote_ident(current_user)") if program.also else ""
    names_it = re.compile(rf'(?:owner to|authorization|set local role) "?{re.escape(role)}"?( |$)')
    if role and not any(names_it.search(spelled(each)) for each in program.statements):
        made = _renamed(made, role, _RUNNER)
    return kept(made, program.also)


def kept(objects: Catalog, also: Collection[str]) -> Catalog:
    """Less the facts that are not to be compared."""
    kinds = [REVOKED, *(OF_PRIVILEGES[each] for each in also)]
    return _edited(objects, lambda fact: fact if fact.kind in kinds else None)


def resolved(expected: Catalog, actual: Catalog) -> Catalog:
    """With the role that ran the statements in this store."""
    owners = _owners(actual)
    named = {identity for identity, role in _owners(expected).items() if role != _RUNNER}
    theirs = (item.identity for item in expected if item.type != "schema")
    counts = Counter(owners[each] for each in theirs if each in owners and each not in named)
    return _renamed(expected, _RUNNER, counts.most_common(1)[0][0]) if counts else expected


def comparable(expected: Catalog, actual: Catalog, claim: Claim) -> tuple[Catalog, Catalog]:
    actual = _with_revocations(actual, expected)
    if not claim.also:
        return kept(expected, ()), kept(actual, ())
    owners = _owners(actual)

    def counts(fact: Fact) -> Fact | None:
        owner = owners.get(fact.identity)
        if fact.kind == REVOKED:
            return fact
        is_shared = fact.type == "schema" and fact.schema not in claim.schemas
        # A grant to an object's owner adds nothing, and leaves no trace.
        return None if is_shared or (fact.kind, fact.label) == ("privileges", owner) else fact

    sides = resolved(expected, actual), actual
    wanted, got = (_edited(kept(side, claim.also), counts) for side in sides)
    return wanted, got


def _with_revocations(actual: Catalog, expected: Catalog) -> Catalog:
    """With those of the expected ones that hold, and no others. A rendering says which do."""
    wanted = {fact for fact in facts_of(expected) if fact.kind == REVOKED}
    holdings = holdings_in(facts_of(actual)) if wanted else {}
    holding: dict[tuple[str, str], list[Fact]] = {}
    for fact in wanted:
        if fact.identity in holdings and not holdings[fact.identity].offences(fact):
            holding.setdefault(fact.identity, []).append(fact)
    actual = _edited(actual, lambda fact: fact if fact.kind != REVOKED or fact in wanted else None)
    return [
        objects_of([*o.facts, *holding[o.identity]])[0] if o.identity in holding else o
        for o in actual
    ]


def _owners(objects: Catalog) -> dict[tuple[str, str], str]:
    return {o.identity: fact.label for o in objects for fact in o.facts if fact.kind == "owner"}


def _renamed(objects: Catalog, old: str, new: str) -> Catalog:
    pattern = re.compile(rf"(?:(?<= TO )|(?<= FROM )|(?<= FOR ROLE )){re.escape(old)}(?= |$)")

    def renamed(fact: Fact) -> Fact:
        if fact.kind == REVOKED:  # the statements have named its role
            return fact
        label = new if fact.label == old else fact.label
        return fact._replace(label=label, text=pattern.sub(lambda _: new, fact.text))

    return _edited(objects, renamed)


def _edited(objects: Iterable[Object], edit: Callable[[Fact], Fact | None]) -> Catalog:
    """With each fact of a privilege changed or left out."""
    edited: list[Object] = []
    kinds = set(PRIVILEGE_KINDS)
    for item in objects:
        if not kinds.isdisjoint(fact.kind for fact in item.facts):
            edited += objects_of(
                filter(None, (edit(f) if f.is_privilege else f for f in item.facts))
            )
        else:
            edited.append(item)
    return edited
