"""What version 13 made of the functions that have a syntax of their own, such as TRIM(x).

It kept a plain call, and so does a store that has moved on from there. Later servers keep the
syntax, and so can never render the statements as such a store has them. The list cannot grow.

EXTRACT is more than a spelling: it was `date_part`, a double precision, and is now a numeric. So
none of this holds for a store that is known to have been made by a later server.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from layout.engines.postgres.catalog.definitions import Fact, facts_of, objects_of
from layout.engines.postgres.catalog.meaning import Tree, meaning, separated, tree
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Catalog, Object

FROM_13 = "from_13"  # a header's key
_CALL = re.compile(
    r"\b(?:[blr]trim|date_part|timezone|is_normalized|pg_collation_for)\("
    r'|"(?:substring|position|overlay|overlaps|normalize|xmlexists)"\('
)
_TRIMS = {"both": "btrim", "leading": "ltrim", "trailing": "rtrim"}
_QUOTED = ("substring", "position", "overlay", "overlaps", "normalize", "xmlexists")
_FUNCTIONS = (*_QUOTED, *_TRIMS.values(), "date_part", "timezone", "is_normalized")
_BETWEEN_ARGUMENTS = ("from", "for", "similar", "escape", "placing", "passing", "in")
_FORMS = ("nfc", "nfd", "nfkc", "nfkd")
_ARGUMENT = "an argument"  # no token is spelled so

Objects = Mapping[tuple[str, str], Object]


def is_from_13(details: Mapping[str, Any]) -> bool:
    """By a header's details."""
    own = details.get("postgres")
    is_noted = isinstance(own, dict) and own.get(FROM_13) is True
    return is_noted or str(details.get("engine_version")).startswith("13.")


def are_kept(found: Catalog, rendered: Catalog) -> bool:
    """Whether a store has such a call that the statements do not make on this server."""
    names = {_named_now(item.key) for item in rendered}
    theirs = facts_of([item for item in found if _named_now(item.key) in names])
    calling = {fact for fact in theirs if _CALL.search(fact.text)}
    return bool(calling) and not calling.issubset(facts_of(rendered))


def as_declared(session: PostgresSession, found: Catalog, declared: Catalog) -> list[Object]:
    """Each object, with the statements' own facts for those that version 13 made of them."""
    store = _Store(session, {item.identity: item for item in declared})
    return list(store.as_declared({item.identity: item for item in found}))


class _Store:
    """It reads the header only once an object differs in nothing but these calls."""

    def __init__(self, session: PostgresSession, wanted: Objects) -> None:
        self._session, self._wanted = session, wanted

    def as_declared(self, got: Objects) -> Iterator[Object]:
        for item in got.values():
            renamed = item.type, _named_now(item.identity[1])
            like = self._wanted.get(item.identity) or (
                None if renamed in got else self._wanted.get(renamed)
            )
            if like is None or like.facts == item.facts:
                yield item
                continue
            facts = tuple(self._declared(fact, like) for fact in item.facts)
            is_whole = like.identity == item.identity or set(facts) == set(like.facts)
            is_moved = is_whole and facts != item.facts and self._may_be_from_13
            yield objects_of(facts)[0] if is_moved else item

    def _declared(self, fact: Fact, like: Object) -> Fact:
        # What one view extracts, another may select.
        is_numeric = fact.type == "view" and self._has_extracting_view
        if fact in like.facts or not (is_numeric or _CALL.search(fact.text)):
            return fact
        declared: tuple[Fact, ...] = like.facts
        for ours in declared:
            if _place(ours) == _place(fact) and self._is_same(ours, fact, is_numeric):
                return ours
        return fact

    def _is_same(self, ours: Fact, theirs: Fact, is_numeric: bool) -> bool:
        if theirs.kind == "type":
            return theirs.text in (ours.text, ours.text.replace("numeric", "double precision"))
        is_numeric = is_numeric or "EXTRACT(" in ours.text
        texts = ours.text.replace(ours.name, theirs.name, 1), theirs.text
        wanted, got = (_as_calls(_tree(text, is_numeric)) for text in texts)
        return _matches(wanted, got)

    @cached_property
    def _has_extracting_view(self) -> bool:
        return any(o.type == "view" and "EXTRACT(" in o.sql for o in self._wanted.values())

    @cached_property
    def _may_be_from_13(self) -> bool:
        """Without a header, nothing tells."""
        session = self._session
        if not (session.is_store and session.layout):
            return False
        with session.transaction(keep=False):
            rows = session.select_header(["name", "details"]) or []
        texts = (text for name, text in rows if name == session.layout.name)
        details = json.loads(next(texts, "{}"))
        return is_from_13(details) or "engine_version" not in details


def _place(fact: Fact) -> tuple[str, ...]:
    return fact.kind, _named_now(fact.column), _named_now(fact.label)


def _named_now(name: str) -> str:
    """What has no name of its own is named after its function."""
    return name.replace("date_part", "extract")


def _tree(text: str, is_numeric: bool) -> list[Tree]:
    """What meets a number that is extracted is cast to its type, whichever that is."""
    nodes = tree(meaning(text))
    return _without_casts_to_numbers(nodes) if is_numeric else nodes


def _without_casts_to_numbers(nodes: list[Tree]) -> list[Tree]:
    kept: list[Tree] = []
    for node, after in zip(nodes, [*nodes[1:], ""], strict=True):
        if node == '"extract"':  # the name of a column that has none of its own
            node = "date_part"
        kept.append(node if isinstance(node, str) else _without_casts_to_numbers(node))
        for cast in ["::", "numeric"], ["::", "double", "precision"]:
            if kept[-len(cast) :] == cast and isinstance(after, str):
                kept[-len(cast) - 1 :] = _bare(kept[-len(cast) - 1 : -len(cast)], once=True)
    return kept


def _as_calls(nodes: list[Tree]) -> list[Tree]:
    """With one node for each call of such a function, however it is written."""
    done: list[Tree] = []
    for node in nodes:
        if isinstance(node, str):
            done.append(node)
            continue
        inner = _as_calls(node)
        name = done[-1].strip('"') if done and isinstance(done[-1], str) else ""
        if done[-1:] == ["overlaps"]:  # without quotes, it is the operator
            done.append(inner)
        elif done[-2:] == ["collation", "for"]:
            done[-2:] = ["pg_collation_for", inner]
        elif inner[0] == "(" and (call := _prefixed(name, inner[1:-1])):
            done[-1] = call
        else:
            done.append(_infixed(inner) or inner)
    return done


def _prefixed(name: str, words: list[Tree]) -> list[Tree] | None:
    match name, words:
        case "trim", [str(side), *rest] if side in _TRIMS:
            return _call(_TRIMS[side], *reversed(_arguments(rest)))
        case "extract", [str(field), "from", *source]:
            return _call("date_part", _text(field), source)
        case "normalize", [*text, ",", str(form)] if form in _FORMS:
            return _call(name, text, _text(form))
        case "position", [_, "in", _]:
            return _call(name, *reversed(_arguments(words)))
    return _call(name, *_arguments(words)) if name in _FUNCTIONS else None


def _infixed(nodes: list[Tree]) -> list[Tree] | None:
    match nodes:
        case ["(", *text, "is", "normalized", ")"]:
            return _call("is_normalized", text)
        case ["(", *text, "is", str(form), "normalized", ")"]:
            return _call("is_normalized", text, _text(form))
        case ["(", ["(", *one, ")"], "overlaps", ["(", *other, ")"], ")"]:
            return _call("overlaps", *separated(one), *separated(other))
    for at in range(len(nodes)):
        if nodes[at : at + 3] == ["at", "time", "zone"]:
            return _call("timezone", nodes[at + 3 : -1], nodes[1:at])
    return None


def _arguments(words: list[Tree]) -> list[list[Tree]]:
    parts = separated(["," if word in _BETWEEN_ARGUMENTS else word for word in words])
    return [part for part in parts if part]


def _call(name: str, *arguments: list[Tree]) -> list[Tree]:
    return [name, *([_ARGUMENT, *_bare(each)] for each in arguments)]


def _text(word: str) -> list[Tree]:
    return ["'" + word.strip("'\"") + "'", "::", "text"]


def _bare(nodes: list[Tree], *, once: bool = False) -> list[Tree]:
    match nodes:
        case [["(", *inner, ")"]]:
            return inner if once else _bare(inner)
    return nodes


def _matches(wanted: Tree, got: Tree) -> bool:
    if isinstance(wanted, str) or isinstance(got, str):
        return wanted == got
    if len(wanted) == len(got) and all(map(_matches, wanted, got)):
        return True
    # A call shows the implicit casts of its arguments, and the syntax does not.
    is_cast = got[:1] == [_ARGUMENT] and got[2:3] == ["::"]
    is_plain = all(isinstance(word, str) for word in got[3:])
    return is_cast and is_plain and _matches(wanted, [_ARGUMENT, *_bare(got[1:2])])
