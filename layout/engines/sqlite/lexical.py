"""Skimming SQL text: where statements end and how they begin.

The usual open cannot afford to import sqlglot, so this is all that it knows of SQL.
"""

import re
import sqlite3
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from layout.text import fold

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = r"""(?:'[^']*'?)+|(?:"[^"]*"?)+|(?:`[^`]*`?)+|\[[^\]]*\]?"""
_WORD = r"[^\x00-#%-/:-@\[-^`{-\x7f]+"  # letters, digits, $, _ and all beyond ASCII
_LEXEME = re.compile(rf"{_COMMENT}|({_QUOTED}|{_WORD}|[^ \t\n\f\r])", re.DOTALL)
_RUN = rf"""(?:[^\t-\r (),;'"`\[/-]+|{_QUOTED}|-(?!-)|/(?!\*))+"""
_PIECE = rf"(?s){_COMMENT}|\ufeff|([(),;]|{_RUN})"  # compiled only if something is parsed
_SEMICOLON = re.compile(rf"""[^;'"`\[/-]*(?:{_COMMENT}|{_QUOTED}|(;)|.|\Z)""", re.DOTALL)
_PLAIN_CREATE = re.compile(
    r"CREATE (TABLE|(?:UNIQUE )?INDEX|VIEW|TRIGGER) (?!IF)(\w+)(?= ?\(| [A-Z])", re.ASCII
)

QUOTES = "'\"`["
OBJECT_TYPES = ("TABLE", "INDEX", "VIEW", "TRIGGER")
WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE")
ROWID_NAMES = ("rowid", "_rowid_", "oid")
# SQLite reads a column's affinity from the text of its type, comments included.
AFFINITIES = {
    "int": "integer",
    **dict.fromkeys(("char", "clob", "text"), "text"),
    "blob": "blob",
    **dict.fromkeys(("real", "floa", "doub"), "real"),
}


class Head(NamedTuple):
    """How a statement begins."""

    verb: str
    words: tuple[str, ...]  # the keywords between the verb and the name, in upper case
    schema: str = ""
    name: str = ""  # what it creates, drops, alters, writes to or sets
    start: int = 0  # where that name stands
    end: int = 0

    @property
    def key(self) -> str:
        return fold(self.name)

    @property
    def type(self) -> str:
        for word in self.words:
            if word in OBJECT_TYPES:
                return word.lower()
        return "table"


def scan(sql: str, start: int = 0) -> Iterator[re.Match[str]]:
    """Words, quoted things and single marks, without comments."""
    return (match for match in _LEXEME.finditer(sql, start) if match.lastindex)


def lexemes(sql: str, start: int = 0) -> list[str]:
    return [lexeme for lexeme in _LEXEME.findall(sql, start) if lexeme]


def pieces(sql: str) -> list[tuple[int, str]]:
    """The text cut wherever a token is sure to end, with each piece's start, without comments."""
    return [(match.start(), match[0]) for match in re.finditer(_PIECE, sql) if match.lastindex]


def mentions(sql: str) -> set[str]:
    """The key of everything in the text that could be a name."""
    return {unquote(lexeme) for lexeme in lexemes(fold(sql))}


def unquote(lexeme: str) -> str:
    mark = lexeme[:1]
    if mark == "[":
        return lexeme[1:-1]
    return lexeme[1:-1].replace(mark * 2, mark) if mark and mark in QUOTES else lexeme


def quote(name: str) -> str:
    """Backticks, because SQLite reads an unknown name in double quotes as text."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def split(script: str) -> Iterator[tuple[int, str]]:
    """Each statement, without its semicolon or the comments before it, and where it starts."""
    start = previous = 0
    for match in _SEMICOLON.finditer(script):
        if not match.lastindex:
            continue
        # Asking about every semicolon of a trigger that never ends would take quadratic time.
        may_end = previous == start or "END" in script[previous : match.end()].upper()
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


def head(sql: str) -> Head:
    if plain := _PLAIN_CREATE.match(sql):  # most statements, at a fraction of the cost
        return Head("CREATE", tuple(plain[1].split()), "", plain[2], *plain.span(2))
    found = list(islice(scan(sql), 10))
    words = [*(match[0].upper() for match in found), *[""] * 4]
    verb, at = words[0], 1
    if verb in ("CREATE", "DROP", "ALTER"):
        while words[at] in ("TEMP", "TEMPORARY", "UNIQUE", "VIRTUAL"):
            at += 1
        at += 1
        if words[at] == "IF" and words[at + 1] in ("NOT", "EXISTS"):
            at += 2 + (words[at + 1] == "NOT")
    elif verb in WRITES:
        at += 2 * (words[at] == "OR")
        at += words[at] in ("INTO", "FROM")
    elif verb != "PRAGMA":
        return Head(verb, tuple(words[1 : len(found)]))
    keywords, schema = tuple(words[1:at]), ""
    if at + 2 < len(found) and words[at + 1] == ".":
        schema, at = fold(unquote(found[at][0])), at + 2
    if at >= len(found):
        return Head(verb, keywords)
    return Head(verb, keywords, schema, unquote(found[at][0]), *found[at].span())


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
