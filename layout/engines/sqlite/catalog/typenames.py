"""Type names, which SQLite reads as text from their first word to their last, comments and all."""

from collections.abc import Iterator, Sequence

from layout.model.text import fold
from layout.sql import skim
from layout.sql.tokens import QUOTES

_AFFINITIES = {
    "int": "integer",
    **dict.fromkeys(("char", "clob", "text"), "text"),
    "blob": "blob",
    **dict.fromkeys(("real", "floa", "doub"), "real"),
}
_BLANKS = " \t\n\v\f\r"


def affinity(written: str) -> str:
    text = fold(skim.dequoted(written))
    return next((name for word, name in _AFFINITIES.items() if word in text), "numeric")


def declared(written: str) -> str:
    """What SQLite keeps of a column's type, in lower case.

    Its parser takes GENERATED ALWAYS for part of the type, and the words are then cut off the text.
    A type that opens with a quote and has no other inside loses its last character, quote or not.
    """
    text = fold(written)
    if len(text) >= len("generated always") and text.endswith("always"):
        text = text.removesuffix("always").rstrip(_BLANKS).removesuffix("generated").rstrip(_BLANKS)
    if len(text) > 2 and text[0] in QUOTES and not any(mark in text[1:-1] for mark in QUOTES):
        return text[1:-1]
    return text


def in_casts(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The first and the last position of each CAST's type, among a statement's upper-case words."""
    opened: list[tuple[bool, int]] = []  # whether each parenthesis is a CAST's, and its latest AS
    for at, word in enumerate(words):
        if word == "(":
            opened.append((words[at - 1] == "CAST" and words[at - 2] != "TABLE", at))
        elif word == "AS" and opened:
            opened[-1] = opened[-1][0], at
        elif word == ")" and opened:
            is_cast, before = opened.pop()
            if is_cast and words[before] == "AS" and before + 1 < at:
                yield before + 1, at - 1


def in_columns(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The same for each column's type, among the words of CREATE TABLE."""
    depth, first = 0, 0
    for at, word in enumerate(words):
        ends_column = depth == 1 and word in ",)"
        if first and at >= first and (ends_column or word in skim.RESERVED):
            if first < at:
                yield first, at - 1
            first = 0
        depth += (word == "(") - (word == ")")
        if depth == 1 and word in "(,":
            first = at + 2
