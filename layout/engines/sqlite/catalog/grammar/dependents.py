"""What triggers and views assume about a table's columns, which limits what can be tolerated."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from layout.model.catalog import Catalog
from layout.model.text import fold
from layout.sql import skim
from layout.sql.tokens import unquote

# These match a statement's lexemes, joined by spaces.
_STAR = re.compile(r"(?<!exists \( )\b(select|distinct|all) \*|[,.] \*")
_MATCHES_BY_POSITION = re.compile(r"\b(into|union|except|intersect)\b|\) as \(? ?(select|with)\b")


class Dependents:
    def __init__(self, catalog: Catalog) -> None:
        self._programs = [item for item in catalog if item.type in ("trigger", "view")]

    def is_like(self, other: Dependents) -> bool:
        return [item.sql for item in self._programs] == [item.sql for item in other._programs]

    def is_positional(self, table: str) -> bool:
        """Whether the number and order of its columns matter."""
        return table in self._positional

    def contested(self, table: str) -> set[str]:
        """Names that a trigger uses beside this table without saying whose they are. A new column
        of such a name would make them ambiguous, or take them over."""
        return {
            unquote(word)
            for words in self._users.get(table, ())
            for before, word in pairwise(words)
            if before != "." and word[0] != "'"
        }

    @cached_property
    def _statements(self) -> list[list[str]]:
        triggers = (item for item in self._programs if item.type == "trigger")
        return [words for trigger in triggers for words in _statements(trigger.sql)]

    @cached_property
    def _users(self) -> dict[str, list[list[str]]]:
        """The statements that may read or update each table."""
        found = defaultdict(list)
        for words in self._statements:
            leading = ("from", "join", "update", ",") if "from" in words else ("join", "update")
            for table in {second for first, second in pairwise(words) if first in leading}:
                found[unquote(table)].append(words)
        return found

    @cached_property
    def _positional(self) -> set[str]:
        views = (item for item in self._programs if item.type == "view" and "*" in item.sql)
        stars = {view.key: skim.lexemes(fold(view.sql)) for view in views}
        found = {table for words in self._statements for table in _filled_whole(words)}
        for words in (*self._statements, *stars.values()):
            if "*" in words and _MATCHES_BY_POSITION.search(" ".join(words)):
                found |= _under_star(words)
        pending = list(found)
        while pending:
            pending += (sources := _under_star(stars.pop(pending.pop(), [])))
            found |= sources
        return found


def _filled_whole(words: list[str]) -> Iterator[str]:
    for at, word in enumerate(words[:-2]):
        if word == "into" and words[at + 2] in ("values", "select", "with"):
            yield unquote(words[at + 1])


def _under_star(words: list[str]) -> set[str]:
    """The names that a `*` among these words may stand for the columns of."""
    return set(map(unquote, words)) if _STAR.search(" ".join(words)) else set()


def _statements(trigger: str) -> list[list[str]]:
    """A trigger's statements as lexemes, the first with the condition before it."""
    words = skim.lexemes(fold(trigger))
    statements: list[list[str]] = [[]]
    for word in words[words.index("on") + 2 :] if "on" in words else words:
        if word == ";":
            statements.append([])
        else:
            statements[-1].append(word)
    return statements
