"""Spelling the server's text so that equal strings mean equal behaviour.

Its rendering is not a fixed point: given back to it, as a restore does, some expressions come out
in another form. Each rule here undoes one such change, and merges nothing else.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from layout.engines.postgres.statement import content_of, spelling
from layout.sql.dialects import POSTGRES
from layout.sql.tokens import STRING, UNCLOSED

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


@lru_cache(4096)
def meaning(text: str) -> str:
    return " ".join(_flattened(_settled(tree(text))))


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


def tree(text: str) -> list[Tree]:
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
                for element in separated(elements):
                    array += [["(", *element, ")"], *cast, ","]
                rest = _with_cast_elements(nodes[end + 1 :])
                return [*nodes[:at], "array", [*array[:-1], "]"], *rest]
    return nodes


def separated(nodes: list[Tree]) -> list[list[Tree]]:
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
