"""From facts to the catalog that every engine shares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from layout.catalog import Clause, Column, Object
from layout.engines.postgres import definitions
from layout.engines.postgres.facts import Fact
from layout.engines.postgres.meaning import meaning, meaning_of_routine

_TYPES = "enum domain type sequence table index view function procedure trigger rule policy".split()
_CONSTANT_DEFAULT = re.compile(
    r"DEFAULT (?:true|false|[\d.]+|'(?:[^']|'')*'(?:::[\w \"\[\]]+)?|now\(\)|CURRENT_[A-Z]+)"
)
_meaning = lru_cache(4096)(meaning)


def grouped(facts: Iterable[Fact]) -> dict[tuple[str, str], list[Fact]]:
    """Each object's facts, in an order that does not depend on the store's history."""
    groups: dict[tuple[str, str], list[Fact]] = {}
    for fact in sorted(facts, key=_place):
        groups.setdefault((fact.type, fact.key), []).append(fact)
    return groups


def objects_of(facts: Iterable[Fact], locations: Mapping[tuple[str, str], str]) -> list[Object]:
    return [_object(group, locations) for group in grouped(facts).values()]


def _place(fact: Fact) -> tuple[int, str, str, str, str]:
    """Columns and parents keep the order that the server gave them."""
    kind = "" if fact.column else fact.kind
    rest = ("", "") if kind in ("", "parent") else (fact.label, fact.text)
    return _TYPES.index(fact.type), fact.key, kind, *rest


def _object(facts: list[Fact], locations: Mapping[tuple[str, str], str]) -> Object:
    first = facts[0]
    kind = "type" if first.type == "enum" else first.type
    return Object(
        first.type,
        first.name,
        first.key,
        first.table,
        sql=";\n".join([definitions.creation(facts), *definitions.alterations(facts)]),
        location=locations.get((kind, first.name)) or locations.get(("table", first.table), ""),
        columns=tuple(map(_column, definitions.columns(facts))),
        clauses=tuple(_clause(fact) for fact in facts if not fact.column and not _is_usual(fact)),
        harmless=_is_harmless(facts),
    )


def _is_usual(fact: Fact) -> bool:
    return fact.kind == "form" and fact.text.lower() == fact.type


def _is_harmless(facts: list[Fact]) -> bool:
    if facts[0].type == "index":
        return any(fact.label == "plain" for fact in facts)
    return facts[0].type in ("table", "view")


def _column(facts: list[Fact]) -> Column:
    declared, *rest = facts
    said = {fact.kind: fact.text for fact in rest if fact.kind != "COLLATE"}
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
    )


def _clause(fact: Fact) -> Clause:
    if fact.type in ("function", "procedure"):
        return Clause(fact.kind, meaning_of_routine(fact.text, fact.label), fact.text)
    if not definitions.is_constraint(fact):
        return Clause(fact.kind, _meaning(fact.text), fact.text, target=fact.target)
    name = _constraint_name(fact)
    text = definitions.constraint(fact) if name else fact.text
    columns = () if fact.kind == "CHECK" else fact.columns
    return Clause(fact.kind, _meaning(fact.text), text, name, columns, fact.target)


def _constraint_name(fact: Fact) -> str:
    """Empty for a name that the server makes up: its number only tells which came first."""
    stem = re.escape(fact.name)
    columns = re.escape("_".join(fact.columns))
    made_up = rf"{stem}_(?:pkey|check|{columns}_(?:key|fkey|check|excl))\d*"
    return "" if re.fullmatch(made_up, fact.label) else fact.label
