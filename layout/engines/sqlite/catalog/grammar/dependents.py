"""What triggers and views assume about a table's columns, which limits what can be tolerated."""

from __future__ import annotations

import re
from collections import defaultdict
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
        self.positional: set[str] = set()  # tables whose number and order of columns matter
        self._unqualified: defaultdict[str, list[set[str]]] = defaultdict(list)
        star_views: dict[str, set[str]] = {}
        for item in catalog:
            if item.type == "trigger":
                for statement in _statements(item.sql):
                    self._note_writes(statement)
                    self._note_star(statement)
            elif item.type == "view" and "*" in item.sql:
                star_views[item.key] = self._note_star(skim.lexemes(fold(item.sql)))
        pending = list(self.positional)
        while pending:
            pending += (sources := star_views.pop(pending.pop(), set()))
            self.positional |= sources

    def contested(self, table: str) -> set[str]:
        """Names that a trigger uses beside this table without saying whose they are. A new column
        of such a name would make them ambiguous, or take them over."""
        return set().union(*self._unqualified.get(table, ()))

    def _note_writes(self, words: list[str]) -> None:
        bare = {
            unquote(word) for before, word in pairwise(words) if before != "." and word[0] != "'"
        }
        for first, second, third in zip(words, words[1:], [*words[2:], ""], strict=False):
            if first == "into" and third in ("values", "select", "with"):
                self.positional.add(unquote(second))
            elif first in ("from", "join", "update") or (first == "," and "from" in bare):
                self._unqualified[unquote(second)].append(bare)

    def _note_star(self, words: list[str]) -> set[str]:
        """Return the names that a `*` among these words may stand for the columns of."""
        text = " ".join(words)
        sources = set(map(unquote, words)) if _STAR.search(text) else set()
        if sources and _MATCHES_BY_POSITION.search(text):
            self.positional |= sources
        return sources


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
