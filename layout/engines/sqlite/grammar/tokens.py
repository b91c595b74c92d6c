"""sqlglot's tokens, as SQLite sees them, and a cursor to walk them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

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
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")


class _Tokenizer(Tokenizer):
    """Knows no keywords or types, which sqlglot would merge: INT is not INTEGER."""

    SINGLE_TOKENS = dict.fromkeys(_MARKS, TokenType.UNKNOWN)
    KEYWORDS: ClassVar = dict.fromkeys(_OPERATORS, TokenType.UNKNOWN)
    IDENTIFIERS: ClassVar = ['"', "`", ("[", "]")]
    HEX_STRINGS: ClassVar = [("x'", "'"), ("X'", "'"), ("0x", ""), ("0X", "")]
    COMMANDS: ClassVar = set()
    NESTED_COMMENTS = False


class Token(NamedTuple):
    kind: str
    word: str  # a bare word in upper case, or a mark; empty for anything quoted or constant
    raw: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.raw)

    @property
    def value(self) -> str:
        return lexical.unquote(self.raw)

    @property
    def key(self) -> str:
        return fold(self.raw if self.word else lexical.unquote(self.raw))

    @property
    def can_name(self) -> bool:
        return self.kind in (NAME, STRING)


END = Token(SYNTAX, "<end>", "", -1)


def tokenize(sql: str) -> list[Token]:
    # To SQLite, all beyond ASCII is a letter, only \n ends a comment, and the last may stay open.
    plain = (sql if sql.isascii() else _BEYOND_ASCII.sub("_", sql)).replace("\r", " ") + " /**/"
    tokens: list[Token] = []
    for found in _Tokenizer().tokenize(plain):
        start, raw = found.start, sql[found.start : found.end + 1]
        first = raw[0]
        if first in lexical.QUOTES:
            tokens.append(Token(STRING if first == "'" else NAME, "", raw, start))
        elif first in _MARKS:
            tokens.append(Token(SYNTAX, _SYNONYMS.get(raw, raw), raw, start))
        elif raw[-1] == "'":
            if first in "xX":
                tokens.append(Token(CONSTANT, "", "x" + raw[1:], start))
            else:  # SQLite has no N'…': that is a name, then a string
                tokens += Token(NAME, "N", first, start), Token(STRING, "", raw[1:], start + 1)
        elif tokens and tokens[-1].end == start and _continues_number(tokens[-1], raw):
            before = tokens.pop()
            tokens.append(Token(CONSTANT, "", before.raw + raw, before.start))
        elif first in "0123456789":
            tokens.append(Token(CONSTANT, "", raw, start))
        else:
            word = raw.upper() if raw.isascii() else raw
            tokens.append(Token(SYNTAX if word in RESERVED else NAME, word, raw, start))
    return tokens


def _continues_number(before: Token, raw: str) -> bool:
    """sqlglot splits .5 and 1_000."""
    return (
        raw[0] in "0123456789" if before.word == "." else before.kind == CONSTANT and raw[0] == "_"
    )


def text_of(tokens: Sequence[Token]) -> str:
    """Tokens as they were written, on one line."""
    pieces, end = [], tokens[0].start if tokens else 0
    for _, _, raw, start in tokens:
        pieces.append(raw if start == end else " " + raw)
        end = start + len(raw)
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
