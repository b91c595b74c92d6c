"""sqlglot's tokens, as SQLite sees them, and a cursor to walk them."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from sqlglot import Tokenizer, TokenType

from layout.engines.sqlite import lexical
from layout.text import fold

# Every other keyword can also be a name, without quotes.
RESERVED = frozenset(
    """ADD ALL ALTER AND AS AUTOINCREMENT BETWEEN CASE CHECK COLLATE COMMIT CONSTRAINT CREATE
    DEFAULT DEFERRABLE DELETE DISTINCT DROP ELSE ESCAPE EXCEPT EXISTS FOREIGN FROM GROUP HAVING
    IN INDEX INSERT INTERSECT INTO IS ISNULL JOIN LIMIT NOT NOTHING NOTNULL NULL ON OR ORDER
    PRIMARY REFERENCES RETURNING SELECT SET TABLE THEN TO TRANSACTION UNION UNIQUE UPDATE USING
    VALUES WHEN WHERE""".split()
)
NAME, STRING, CONSTANT, SYNTAX = "name", "string", "constant", "syntax"

_SYNONYMS = {"==": "=", "!=": "<>"}
_MARKS = "(),;.+-*/%<>=!&|~'\"`["
_OPERATORS = ("==", "!=", "<>", "<=", ">=", "<<", ">>", "||", "->", "->>")
_SPLIT_NUMBER = re.compile(r"(\.\d|\.?\d[\w.]*_)$")  # sqlglot splits .5 and 1_000
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")


class _Tokenizer(Tokenizer):
    """Knows no keywords or types, which sqlglot would merge: INT is not INTEGER."""

    SINGLE_TOKENS = dict.fromkeys(_MARKS, TokenType.UNKNOWN)
    KEYWORDS: ClassVar = dict.fromkeys(_OPERATORS, TokenType.UNKNOWN)
    IDENTIFIERS: ClassVar = ['"', "`", ("[", "]")]
    HEX_STRINGS: ClassVar = [("x'", "'"), ("X'", "'"), ("0x", ""), ("0X", "")]
    COMMANDS: ClassVar = set()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.tokenizer = _Tokenizer()  # it has state, and making one costs more than using it


_this_thread = _PerThread()


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    word: str  # a bare word in upper case, or a mark; empty for anything quoted or constant
    raw: str
    key: str  # what it matches, where it is a name
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.raw)

    @property
    def value(self) -> str:
        return lexical.unquote(self.raw)

    @property
    def can_name(self) -> bool:
        return self.kind in (NAME, STRING)


END = Token(SYNTAX, "<end>", "", "", -1)


def tokenize(sql: str) -> list[Token]:
    return [
        Token(token.kind, token.word, token.raw, token.key, start + token.start)
        for start, piece in lexical.pieces(sql)
        for token in _tokens_of(piece)
    ]


@lru_cache(maxsize=2048)
def _tokens_of(piece: str) -> list[Token]:
    """Statements are mostly the same few words, so sqlglot reads each of them once."""
    plain = _BEYOND_ASCII.sub("_", piece)  # to SQLite, all of that is letters
    spans: list[tuple[int, int]] = []
    for found in _this_thread.tokenizer.tokenize(plain):
        start, end = found.start, found.end + 1
        if plain[start : start + 2] in ("N'", "n'"):  # SQLite reads a name, then a string
            spans += (start, start + 1), (start + 1, end)
        elif spans and _SPLIT_NUMBER.match(plain, spans[-1][0], start + 1):
            spans[-1] = spans[-1][0], end
        else:
            spans.append((start, end))
    return [_token(piece[start:end], start) for start, end in spans]


def _token(raw: str, start: int) -> Token:
    first, key = raw[0], fold(lexical.unquote(raw))
    if first in lexical.QUOTES:
        return Token(STRING if first == "'" else NAME, "", raw, key, start)
    if raw[-1] == "'":
        return Token(CONSTANT, "", "x" + raw[1:], key, start)
    if first in "0123456789." and raw != ".":
        return Token(CONSTANT, "", raw, key, start)
    word = _SYNONYMS.get(raw, raw.upper()) if raw.isascii() else raw
    return Token(SYNTAX if first in _MARKS or word in RESERVED else NAME, word, raw, key, start)


def text_of(tokens: Sequence[Token]) -> str:
    """Tokens as they were written, on one line."""
    pieces, end = [], tokens[0].start if tokens else 0
    for token in tokens:
        pieces.append(token.raw if token.start == end else " " + token.raw)
        end = token.start + len(token.raw)
    return "".join(pieces)


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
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


class UnreadableError(Exception):
    """The tokens do not follow the grammar that is known here, or nest too deeply."""


class Cursor:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = [*tokens, END, END, END, END]
        self.at = 0

    @property
    def word(self) -> str:
        return self.tokens[self.at].word

    @property
    def done(self) -> bool:
        return self.tokens[self.at] is END

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[self.at + ahead]

    def take(self) -> Token:
        token = self.tokens[self.at]
        if token is END:
            raise UnreadableError
        self.at += 1
        return token

    def accept(self, *words: str) -> bool:
        """Step over these words, if they come next."""
        at = self.at
        for word in words:
            if self.tokens[at].word != word:
                return False
            at += 1
        self.at = at
        return True

    def expect(self, *words: str) -> None:
        if not self.accept(*words):
            raise UnreadableError

    def group(self) -> list[Token]:
        """Step over a pair of parentheses, and return what is inside."""
        self.expect("(")
        start, depth = self.at, 1
        while depth:
            word = self.take().word
            depth += (word == "(") - (word == ")")
        return self.tokens[start : self.at - 1]

    def name(self) -> Token:
        """Step over a name, and any schema before it."""
        token = self.take()
        return self.take() if self.accept(".") else token

    def rest(self) -> list[Token]:
        start, self.at = self.at, len(self.tokens) - 4
        return self.tokens[start : self.at]

    def since(self, start: int) -> list[Token]:
        return self.tokens[start : self.at]

    def skip_creation(self) -> set[str]:
        """Step over `CREATE … name`, and return the words before the object's type."""
        modifiers = set()
        while (word := self.take().word) not in lexical.OBJECT_TYPES:
            modifiers.add(word)
        self.accept("IF", "NOT", "EXISTS")
        self.name()
        return modifiers
