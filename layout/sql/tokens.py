"""The one token, and ways to look through a list of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

NAME = "name"  # a word, or a name in quotes
STRING = "string"
CONSTANT = "constant"  # a number, or a blob of SQLite's
VARIABLE = "variable"
SYNTAX = "syntax"  # a mark, an operator, or a word that SQLite reserves
# These are for the script reader, and no part of a statement's code.
OPEN, CLOSE = "open", "close"  # the brackets of a comment that MySQL runs
DELIMITER = "delimiter"
COMMAND = "command"  # a backslash, and what the client reads with it
UNCLOSED = "unclosed"  # a quote or a comment that never ends

QUOTES = "'\"`["


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    word: str = ""  # a bare word in upper case, or a mark; empty for anything quoted or constant
    key: str = ""  # what it matches where it is a name; empty if it cannot be one

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def value(self) -> str:
        return unquote(self.text)

    @property
    def can_name(self) -> bool:
        return self.kind in (NAME, STRING)

    @property
    def is_quoted_name(self) -> bool:
        return self.kind == NAME and not self.word


Tokens = Sequence[Token]
NOTHING = Token("", "", 0)


def upper(word: str) -> str:
    """No keyword has a letter beyond ASCII, though some such letters have ASCII capitals."""
    return word.upper() if word.isascii() else word


def unquote(text: str) -> str:
    mark = text[:1]
    if mark == "[":
        return text[1:-1]
    return text[1:-1].replace(mark * 2, mark) if mark and mark in QUOTES else text


def enclose(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark


def literal(text: str) -> str:
    return enclose(text, "'")


def at(tokens: Tokens, index: int) -> Token:
    return tokens[index] if 0 <= index < len(tokens) else NOTHING


def moved(tokens: Tokens, by: int) -> list[Token]:
    return [Token(kind, text, start + by, word, key) for kind, text, start, word, key in tokens]


def outermost(tokens: Tokens) -> Iterator[tuple[int, str]]:
    """The position and word of each token that no parentheses enclose."""
    depth = 0
    for index, token in enumerate(tokens):
        depth -= token.word == ")"
        if depth == 0:
            yield index, token.word
        depth += token.word == "("


def find(tokens: Tokens, *words: str) -> int:
    """Where one of the words first stands outside parentheses; else the end."""
    return next((index for index, word in outermost(tokens) if word in words), len(tokens))


def inside(tokens: Tokens) -> Tokens:
    """What the first parentheses hold."""
    return tokens[find(tokens, "(") + 1 : find(tokens, ")")]


def split(tokens: Tokens, separator: str = ",") -> list[list[Token]]:
    """Split wherever the separator is outside parentheses."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        word = token.word
        if word == separator and not depth:
            pieces.append([])
        else:
            depth += (word == "(") - (word == ")")
            pieces[-1].append(token)
    return [piece for piece in pieces if piece]


def text_of(tokens: Tokens) -> str:
    """Tokens as they were written, on one line."""
    pieces, end = [], tokens[0].start if tokens else 0
    for token in tokens:
        pieces.append(token.text if token.start == end else " " + token.text)
        end = token.start + len(token.text)
    return "".join(pieces)


def cut(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """The text without these spans, which are in order."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
