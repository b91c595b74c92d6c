"""From facts to the columns and clauses that every engine shares."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from layout.engines.postgres.catalog import definitions, privileges, sequences
from layout.engines.postgres.catalog.definitions import REPLICA_IDENTITY, Fact, objects_of
from layout.engines.postgres.catalog.spellings import Speller
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import content_of, spelling
from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.ownership import Claim
from layout.sql.dialects import POSTGRES
from layout.sql.tokens import STRING, UNCLOSED

_CONSTANT_DEFAULT = re.compile(
    r"DEFAULT (?:true|false|[\d.]+|'(?:[^']|'')*'(?:::[\w \"\[\]]+)?|now\(\)|CURRENT_[A-Z]+)"
)

# A token's spelling, or a bracket with all that it holds: ["(", ..., ")"].
Tree = str | list["Tree"]
_LANGUAGES_OF_SQL_TOKENS = ("sql", "plpgsql")
# Names that are printed in quotes from version 16 or 17 on, where they became keywords.
_NEWLY_QUOTED = re.compile(
    r'"(json(?:_(?:array|object)(?:agg)?|_exists|_query|_scalar|_serialize|_table|_value)?'
    r'|merge_action)"'
)
_COLUMN_NAMES_OF_TYPES = {
    '"varchar"': "character varying",
    '"timestamp"': "timestamp without time zone",
    '"time"': "time without time zone",
    "timestamptz": "timestamp with time zone",
    "timetz": "time with time zone",
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "float4": "real",
    "float8": "double precision",
    "bool": "boolean",
}


def detailed(session: PostgresSession, objects: Catalog) -> Catalog:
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
    stem = re.escape(fact.name)
    columns = re.escape("_".join(fact.columns))
    made_up = rf"{stem}_(?:pkey|check|{columns}_(?:key|fkey|check|excl))\d*"
    return "" if re.fullmatch(made_up, fact.label) else fact.label


# The server's rendering is not a fixed point: given back to it, as a restore does, some expressions
# come out in another form. Each rule below undoes one such change, and merges nothing else.


@lru_cache(4096)
def meaning(text: str) -> str:
    return " ".join(_flattened(_settled(_tree(text))))


def meaning_of_routine(definition: str, language: str) -> str:
    """A body in SQL or PL/pgSQL counts by its tokens; any other, character by character."""
    *_, body = POSTGRES.scan(definition)
    if (body.kind, body.text[0]) != (STRING, "$"):
        return meaning(definition)
    code = content_of(body)
    if language in _LANGUAGES_OF_SQL_TOKENS:
        tokens = POSTGRES.tokens(code)
        if all(token.kind != UNCLOSED for token in tokens):  # check_function_bodies may be off
            code = " ".join(map(spelling, tokens)).removesuffix(" ;")
    return f"{meaning(definition[: body.start])} {code}"


def is_same_query(one: str, other: str, schemas: Collection[str]) -> bool:
    """From version 16, a view of one table is printed without that table before each column."""
    shorter, longer = sorted(
        ([t.text for t in POSTGRES.scan(text)] for text in (one, other)), key=len
    )
    at, dropped = 0, set()
    for index, word in enumerate(shorter):
        qualifies = longer[at + 1 : at + 2] == ["."]
        if qualifies and shorter[index : index + 2] != longer[at : at + 2]:
            dropped.add(longer[at])
            at += 2
        if longer[at : at + 1] != [word]:
            return False
        at += 1
    named = {name.strip('"') for name in dropped}
    return at == len(longer) and len(dropped) <= 1 and named.isdisjoint(schemas)


def _tree(text: str) -> list[Tree]:
    stack: list[list[Tree]] = [[]]
    for token in POSTGRES.scan(text):
        if token.text in ("(", "["):
            stack.append([])
        keyword = _NEWLY_QUOTED.fullmatch(token.text)
        stack[-1].append(keyword[1] if keyword else spelling(token))
        if token.text in (")", "]") and len(stack) > 1:
            closed = stack.pop()
            stack[-1].append(closed)
    return [node for level in stack for node in level]


def _flattened(nodes: list[Tree]) -> Iterator[str]:
    for node in nodes:
        yield from [node] if isinstance(node, str) else _flattened(node)


def _settled(nodes: list[Tree]) -> list[Tree]:
    inner = [node if isinstance(node, str) else _settled(node) for node in nodes]
    return _without_implied_names(_with_cast_elements(_ungrouped(inner)))


def _ungrouped(nodes: list[Tree]) -> list[Tree]:
    """BETWEEN leaves ((a AND b) AND c), which is read back as (a AND b AND c)."""
    if (joint := _joint(nodes)) is None:
        return nodes
    merged = nodes[:1]
    for before, node, after in zip(nodes, nodes[1:], [*nodes[2:], ""], strict=False):
        is_operand = before in ("(", joint) and after in (")", joint)
        if is_operand and isinstance(node, list) and _joint(node) == joint:
            merged += node[1:-1]
        else:
            merged.append(node)
    return merged


def _joint(nodes: list[Tree]) -> str | None:
    """AND or OR, if this is a parenthesis of operands that it joins."""
    joints = {node for node in nodes if node in ("and", "or") and isinstance(node, str)}
    is_bare = nodes[:1] == ["("] and not any(n in (",", "select", "case") for n in nodes)
    return joints.pop() if is_bare and len(joints) == 1 else None


def _with_cast_elements(nodes: list[Tree]) -> list[Tree]:
    """IN on varchar leaves (ARRAY[a, b])::text[], which is read back as ARRAY[(a)::text, ...]."""
    for at, node in enumerate(nodes):
        match node, nodes[at + 1 : at + 2]:
            case ["(", "array", ["[", *elements, "]"], ")"], ["::"] if elements:
                end = next((i for i in range(at + 2, len(nodes)) if nodes[i] == ["[", "]"]), at)
                cast = nodes[at + 1 : end]
                if not cast or any(word in (",", "::", "as") for word in cast[1:]):
                    continue
                array: list[Tree] = ["["]
                for element in _separated(elements):
                    array += [["(", *element, ")"], *cast, ","]
                rest = _with_cast_elements(nodes[end + 1 :])
                return [*nodes[:at], "array", [*array[:-1], "]"], *rest]
    return nodes


def _separated(nodes: list[Tree]) -> list[list[Tree]]:
    parts: list[list[Tree]] = [[]]
    for node in nodes:
        if node == ",":
            parts.append([])
        else:
            parts[-1].append(node)
    return parts


def _without_implied_names(nodes: list[Tree]) -> list[Tree]:
    """A nameless 'a' in a subquery leaves 'a'::text, which is read back as 'a'::text AS text."""
    kept: list[Tree] = []
    for node in nodes:
        if kept[-1:] == ["as"] and isinstance(node, str) and _is_implied(node, kept[-7:-1]):
            kept.pop()
        else:
            kept.append(node)
    return kept


def _is_implied(name: str, before: list[Tree]) -> bool:
    words = " ".join(node for node in before if isinstance(node, str))
    types = name, _COLUMN_NAMES_OF_TYPES.get(name, name.strip('"'))
    return name == '"?column?"' or words.endswith(tuple(f":: {known}" for known in types))
