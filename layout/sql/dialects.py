"""How the engines' SQL differs, as values."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from layout.sql import skim
from layout.sql.tokens import CLOSE, OPEN, Token, enclose


class Dialect(NamedTuple):
    name: str  # as sqlglot knows it
    quote_mark: str
    modifiers: frozenset[str]  # may stand between CREATE, ALTER or DROP and the kind of object
    fillers: frozenset[str]  # may stand before the name that a statement acts on
    escapes: bool = False  # whether a backslash escapes in a plain string

    def quote(self, name: str) -> str:
        return enclose(name, self.quote_mark)

    def scan(self, text: str, start: int = 0) -> Iterator[Token]:
        """Every token from `start` on, without blanks and comments."""
        if self is SQLITE:
            return skim.tokens(text, start)
        from layout.sql import tokenizer  # imports sqlglot

        return chain.from_iterable(tokenizer.runs(text, start, 0, self.name, self.escapes, ""))

    def tokens(self, text: str) -> list[Token]:
        """The tokens that the engine reads."""
        return [token for token in self.scan(text) if token.kind not in (OPEN, CLOSE)]

    def code(self, text: str) -> Iterator[Token]:
        """The same, for a caller that needs only the first few."""
        return (token for token in self.scan(text) if token.kind not in (OPEN, CLOSE))


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SQLITE = Dialect("sqlite", "`", _words("TEMP TEMPORARY UNIQUE VIRTUAL"), _words("INTO FROM"))
POSTGRES = Dialect(
    "postgres",
    '"',
    _words(
        """OR REPLACE GLOBAL LOCAL TEMP TEMPORARY UNLOGGED UNIQUE MATERIALIZED RECURSIVE FOREIGN
        CONSTRAINT"""
    ),
    _words("INTO FROM TABLE ONLY CONCURRENTLY"),
)
MYSQL = Dialect(
    "mysql",
    "`",
    _words(
        """OR REPLACE TEMPORARY UNIQUE FULLTEXT SPATIAL VECTOR ONLINE OFFLINE IGNORE AGGREGATE
        ALGORITHM = UNDEFINED MERGE TEMPTABLE SQL SECURITY DEFINER INVOKER"""
    ),
    _words("INTO FROM TABLE IGNORE LOW_PRIORITY HIGH_PRIORITY DELAYED QUICK"),
    escapes=True,
)
_MYSQL_WITHOUT_ESCAPES = MYSQL._replace(escapes=False)


def possible_dialects(engine: str | None) -> list[Dialect]:
    """A layout that names no engine may be written in any."""
    return [dialect for dialect in (SQLITE, POSTGRES, MYSQL) if engine in (None, dialect.name)]


def mysql_under(sql_mode: str) -> Dialect:
    return _MYSQL_WITHOUT_ESCAPES if "NO_BACKSLASH_ESCAPES" in sql_mode.upper() else MYSQL
