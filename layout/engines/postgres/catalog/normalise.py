"""From facts to the columns and clauses that every engine shares."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from string import digits

from layout.engines.postgres.catalog import calls, definitions, privileges, sequences
from layout.engines.postgres.catalog.definitions import (
    REPLICA_IDENTITY,
    USUAL_IDENTITY,
    Fact,
    objects_of,
)
from layout.engines.postgres.catalog.meaning import is_same_query, meaning, meaning_of_routine
from layout.engines.postgres.catalog.spellings import Speller
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.ownership import Claim
from layout.sql.dialects import POSTGRES

_CONSTANT_DEFAULT = re.compile(
    r"DEFAULT (?:true|false|[\d.]+|'(?:[^']|'')*'(?:::[\w \"\[\]]+)?|now\(\)|CURRENT_[A-Z]+)"
)


def detailed(session: PostgresSession, objects: Catalog, unchanged: Catalog = ()) -> Catalog:
    """Making an object again takes its clauses."""
    return list(map(_detailed, map(Speller(session).respelled, objects)))


def comparable(
    session: PostgresSession, expected: Catalog, actual: Catalog, claim: Claim, tolerates: bool
) -> tuple[Catalog, Catalog]:
    sides = privileges.comparable(claim.select(expected), claim.select(actual), claim)
    found = {item.identity: item for item in sides[1]}
    alike = {
        o.identity for o in sides[0] if o.identity in found and _are_alike(o, found[o.identity])
    }
    speller = Speller(session)
    respelled = speller.respelled
    wanted, got = (
        {o.identity: o for o in (o if o.identity in alike else respelled(o) for o in side)}
        for side in sides
    )
    got = {o.identity: o for o in calls.as_declared(session, [*got.values()], [*wanted.values()])}
    renamed: dict[tuple[str, str], str] = {}
    if tolerates and session.layout and "constraint-name" in session.layout.tolerate:
        got, renamed = sequences.named_alike(wanted, got)
    tables = {item.key: item for item in got.values() if item.type == "table"}
    for identity, theirs in got.items():
        if (ours := wanted.get(identity)) is None:
            got[identity] = _as_extra(theirs, tables) if tolerates else theirs
        elif _are_alike(ours, theirs := _as_declared(speller, theirs, ours)):
            got[identity] = ours
        else:
            wanted[identity] = ours = _detailed(ours)
            got[identity] = _aligned(session, _detailed(theirs), ours)
    for identity, name in renamed.items():
        wanted[identity] = sequences.with_name(wanted[identity], wanted[identity].name)
        got[identity] = sequences.with_name(got[identity], name)
    return list(wanted.values()), list(got.values())


def _as_declared(speller: Speller, item: Object, like: Object) -> Object:
    """Less what a store may have where the statements say nothing of it."""
    if item.facts == like.facts:
        return item
    declared, facts = set(like.facts), []
    for fact in item.facts:
        if fact in declared:
            facts.append(fact)
        elif (bare := fact._replace(text=speller.without_home(fact.text))) in declared:
            facts.append(bare)
        elif fact.kind != REPLICA_IDENTITY or any(f.kind == fact.kind for f in declared):
            facts.append(fact)
    if all(fact.kind != REPLICA_IDENTITY for fact in facts):
        said = (fact for fact in declared if fact.kind == REPLICA_IDENTITY)
        facts += (fact for fact in said if fact.text.endswith(USUAL_IDENTITY))
    return item if tuple(facts) == item.facts else objects_of(facts)[0]


def _are_alike(one: Object, other: Object) -> bool:
    return one is other or (one.sql == other.sql and set(one.facts) == set(other.facts))


def _as_extra(item: Object, tables: Mapping[str, Object]) -> Object:
    said = {fact.kind: fact.target for fact in item.facts}
    parent = tables.get(said["parent"]) if "partition bound" in said else None
    adds_nothing = parent and _rules(item) <= _rules(parent)
    # Nothing is held against it, so its text need not be read.
    references = (
        Clause(f.kind, "", f.text, target=_key_of(f.target)) for f in item.facts if f.target
    )
    return item._replace(
        clauses=tuple(references),
        harmless=_is_harmless(item.facts),
        partition_of=said["parent"] if adds_nothing else "",
    )


def _rules(table: Object) -> set[tuple[str, str]]:
    """What decides which rows a table takes, other than its place among partitions."""
    kinds = ("NOT NULL", "GENERATED", "UNIQUE", "PRIMARY KEY", "FOREIGN KEY", "CHECK", "EXCLUDE")
    facts = (fact for fact in table.facts if fact.kind in (*kinds, "form", "enforcement"))
    return {(fact.column, fact.text) for fact in facts}


def _aligned(session: PostgresSession, view: Object, like: Object) -> Object:
    """With the other's query, if servers of two versions have spelled the same one."""
    wanted, got = (next((c for c in o.clauses if c.kind == "query"), None) for o in (like, view))
    if wanted is None or got is None or wanted.meaning == got.meaning:
        return view
    schemas = [name for (name,) in session.run("SELECT nspname::text FROM pg_catalog.pg_namespace")]
    if not is_same_query(wanted.meaning, got.meaning, schemas):
        return view
    return view._replace(clauses=tuple(wanted if c is got else c for c in view.clauses))


def _detailed(item: Object) -> Object:
    facts = item.facts
    return item._replace(
        columns=tuple(map(_column, definitions.columns(facts))),
        clauses=tuple(_clause(fact) for fact in facts if not fact.column and not _is_usual(fact)),
        harmless=_is_harmless(facts),
    )


def _is_usual(fact: Fact) -> bool:
    return fact.kind == "form" and fact.text.lower() == fact.type


def _is_harmless(facts: Sequence[Fact]) -> bool:
    if facts[0].type == "index":
        return any(fact.label == "plain" for fact in facts)
    return facts[0].type in ("table", "view")


def _column(facts: list[Fact]) -> Column:
    declared, *rest = facts
    said = {fact.kind: fact.text for fact in rest if fact.kind != "COLLATE"}
    is_filled = not said.keys().isdisjoint({"DEFAULT", "GENERATED", "IDENTITY"})
    optional = is_filled or ("NOT NULL" not in said and declared.label != "domain")
    if _CONSTANT_DEFAULT.fullmatch(said.get("DEFAULT", "")):
        said = {}
    return Column(
        declared.column,
        declared.column,
        declared.text,
        "text" if declared.text == "character varying" else declared.text,
        " ".join(fact.text for fact in facts),
        tuple(map(_clause, rest)),
        harmless=not said and declared.label != "domain",
        optional=optional,
    )


def _clause(fact: Fact) -> Clause:
    if fact.is_privilege:
        return Clause(fact.kind, fact.text, fact.text, columns=(fact.label, *fact.columns))
    if fact.type in ("function", "procedure"):
        return Clause(fact.kind, meaning_of_routine(fact.text, fact.label), fact.text)
    if not definitions.is_constraint(fact):
        return Clause(fact.kind, meaning(fact.text), fact.text, target=fact.target)
    name = _constraint_name(fact)
    text = definitions.constraint(fact) if name else fact.text
    columns = () if fact.kind == "CHECK" else fact.columns
    return Clause(fact.kind, meaning(fact.text), text, name, columns, _key_of(fact.target))


def _key_of(target: str) -> str:
    """A foreign key has a table of another schema as SQL names it."""
    return (
        ".".join(token.key for token in POSTGRES.scan(target) if token.key)
        if '"' in target
        else target
    )


def _constraint_name(fact: Fact) -> str:
    """Empty for a name that the server makes up: its number only tells which came first."""
    columns = "_".join(fact.columns)
    endings = "pkey", "check", *(f"{columns}_{kind}" for kind in ("key", "fkey", "check", "excl"))
    is_made_up = fact.label.rstrip(digits) in (f"{fact.name}_{ending}" for ending in endings)
    return "" if is_made_up else fact.label
