"""Skimming SQLite's SQL without sqlglot, which an initialisation cannot afford to import."""

import re
import sqlite3
from collections.abc import Iterator
from itertools import zip_longest

from layout.model.text import fold
from layout.sql.tokens import CONSTANT, NAME, QUOTES, STRING, SYNTAX, Token, enclose, unquote, upper

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = r"""(?:'[^']*'?)+|(?:"[^"]*"?)+|(?:`[^`]*`?)+|\[[^\]]*\]?"""
_WORD = r"[^\x00-#%-/:-@\[-^`{-\x7f]+"  # letters, digits, $, _ and all beyond ASCII
_LEXEME = re.compile(rf"{_COMMENT}|({_WORD}|{_QUOTED}|[^ \t\n\f\r])", re.DOTALL)
_RUN = rf"""(?:[^\t-\r (),;'"`\[/-]+|{_QUOTED}|-(?!-)|/(?!\*))+"""
_PIECE = rf"(?s){_COMMENT}|\ufeff|([(),;]|{_RUN})"  # compiled only if something is parsed
_SEMICOLON = re.compile(rf"""[^;'"`\[/-]*(?:{_COMMENT}|{_QUOTED}|(;)|.|\Z)""", re.DOTALL)

MARKS = "(),;.+-*/%<>=!&|~"
# Every other keyword can also be a name, without quotes.
RESERVED = frozenset(
    """ADD ALL ALTER AND AS AUTOINCREMENT BETWEEN CASE CHECK COLLATE COMMIT CONSTRAINT CREATE
    DEFAULT DEFERRABLE DELETE DISTINCT DROP ELSE ESCAPE EXCEPT EXISTS FOREIGN FROM GROUP HAVING
    IN INDEX INSERT INTERSECT INTO IS ISNULL JOIN LIMIT NOT NOTHING NOTNULL NULL ON OR ORDER
    PRIMARY REFERENCES RETURNING SELECT SET TABLE THEN TO TRANSACTION UNION UNIQUE UPDATE USING
    VALUES WHEN WHERE""".split()
)
_SYNONYMS = {"==": "=", "!=": "<>"}


def token(text: str, start: int) -> Token:
    first, key = text[0], fold(unquote(text))
    if first in QUOTES:
        return Token(STRING if first == "'" else NAME, text, start, "", key)
    if text[-1] == "'" or (first in "0123456789." and text != "."):
        return Token(CONSTANT, text, start, "", key)
    word = _SYNONYMS.get(text) or upper(text)
    return Token(SYNTAX if first in MARKS or word in RESERVED else NAME, text, start, word, key)


def tokens(sql: str, start: int = 0) -> Iterator[Token]:
    """Enough to tell what a statement names. An operator or a decimal comes in several."""
    first: dict[str, Token] = {}  # a long body has the same few words throughout
    for match in scan(sql, start):
        if like := first.get(text := match[0]):
            yield tuple.__new__(Token, (like.kind, text, match.start(), like.word, like.key))
        else:
            yield first.setdefault(text, token(text, match.start()))


def scan(sql: str, start: int = 0) -> Iterator[re.Match[str]]:
    """Words, quoted things and single marks, without comments."""
    return (match for match in _LEXEME.finditer(sql, start) if match.lastindex)


def lexemes(sql: str, start: int = 0) -> list[str]:
    return [lexeme for lexeme in _LEXEME.findall(sql, start) if lexeme]


def words(text: str) -> list[str]:
    """Words and quoted things, as a reader finds them that knows no comments."""
    return re.findall(f"{_QUOTED}|{_WORD}", text)


def dequoted(text: str) -> str:
    """SQLite's way to unquote text of several words: all after a quoted start is lost."""
    return unquote(lexemes(text)[0]) if text.startswith(tuple(QUOTES)) else text


def pieces(sql: str) -> list[tuple[int, str]]:
    """The text cut wherever a token is sure to end, with each piece's start, without comments."""
    return [(match.start(), match[0]) for match in re.finditer(_PIECE, sql) if match.lastindex]


def mentions(sql: str) -> set[str]:
    """The key of everything in the text that could be a name."""
    return set(map(unquote, set(lexemes(fold(sql)))))


def quote(name: str) -> str:
    """Backticks, because SQLite reads an unknown name in double quotes as text."""
    return enclose(name, "`")


def split(script: str) -> Iterator[tuple[int, str]]:
    """Each statement, without its semicolon or the comments before it, and where it starts."""
    start = previous = 0
    for match in _SEMICOLON.finditer(script):
        if not match.lastindex:
            continue
        # Asking about every semicolon of a trigger that never ends would take quadratic time.
        piece = script[previous : match.end()].replace("\ufeff", " ").upper()
        may_end = previous == start or ("END" in piece and lexemes(piece) == ["END", ";"])
        previous = match.end()
        # The parser skips a byte-order mark, which joined files have, but this check does not.
        if may_end and sqlite3.complete_statement(script[start:previous].replace("\ufeff", " ")):
            yield from _statement(script, start, previous - 1)
            start = previous
    yield from _statement(script, start, len(script))


def _statement(script: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    for match in _LEXEME.finditer(script, start, end):
        if match.lastindex and match[0] != "\ufeff":
            at = match.start() + match[0].startswith("\ufeff")
            yield at, script[at:end].rstrip(" \t\n\f\r")
            return


def terminated(sql: str) -> str:
    """Add the semicolon where no comment at the end can swallow it."""
    endings = (";", "\n;", "*/;")
    return sql + next((end for end in endings if sqlite3.complete_statement(sql + end)), ";")


def squeeze(sql: str) -> str:
    """The text without comments, and with one space wherever it has any."""
    return "".join(_spaced(sql))


def squeeze_alike(first: str, second: str) -> bool:
    return all(a == b for a, b in zip_longest(_spaced(first), _spaced(second)))


def _spaced(sql: str) -> Iterator[str]:
    end = None
    for match in scan(sql):
        yield match[0] if end in (None, match.start()) else " " + match[0]
        end = match.end()
