"""A cursor with which the grammar walks its tokens."""

from __future__ import annotations

from collections.abc import Sequence

from layout.sql.tokens import SYNTAX, Token

END = Token(SYNTAX, "", -1, "<end>")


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
        while (word := self.take().word) not in ("TABLE", "INDEX", "VIEW", "TRIGGER"):
            modifiers.add(word)
        self.accept("IF", "NOT", "EXISTS")
        self.name()
        return modifiers
