"""MySQL's tokens. Unlike other dialects, it runs what is inside `/*! */`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

# Not all of the reserved words: those that statements are commonly written with. None of them can
# be a name without quotes, so their case never matters.
RESERVED = frozenset(
    """ADD ALL ALTER AND AS ASC BEFORE BETWEEN BIGINT BINARY BLOB BY CALL CASCADE CASE CHAR
    CHARACTER CHECK COLLATE COLUMN CONSTRAINT CREATE CROSS CURRENT_DATE CURRENT_TIME
    CURRENT_TIMESTAMP CURRENT_USER DECIMAL DECLARE DEFAULT DELETE DESC DETERMINISTIC DISTINCT
    DOUBLE DROP EACH ELSE EXISTS FALSE FLOAT FOR FOREIGN FROM FULLTEXT GROUP HAVING IF IGNORE IN
    INDEX INNER INSERT INT INTEGER INTERVAL INTO IS JOIN KEY LEFT LIKE LIMIT LOCALTIME
    LOCALTIMESTAMP LONGBLOB LONGTEXT MEDIUMBLOB MEDIUMINT MEDIUMTEXT NOT NULL NUMERIC ON OR ORDER
    OUTER PRIMARY PROCEDURE REFERENCES REPLACE RESTRICT RETURN RIGHT SELECT SET SMALLINT TABLE THEN
    TINYINT TRIGGER TRUE UNION UNIQUE UNSIGNED UPDATE USING UTC_DATE UTC_TIME UTC_TIMESTAMP VALUES
    VARBINARY VARCHAR WHEN WHERE WITH""".split()
)
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_ESCAPES |= {"%": "\\%", "_": "\\_"}


class Token(NamedTuple):
    kind: str  # word, name, string, number, variable, mark, open, close, delimiter or unclosed
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def word(self) -> str:
        """What to match against keywords and punctuation."""
        return self.text.upper() if self.kind in ("word", "mark") else ""

    @property
    def name(self) -> str:
        """The token read as a name, if it can be one. Under ANSI_QUOTES, "this" can."""
        if self.kind in ("name", "string") and (mark := self.text[0]) in '`"':
            return self.text[1:-1].replace(mark * 2, mark)
        return self.text if self.kind == "word" else ""


NOTHING = Token("", "", 0)


@lru_cache
def _pattern(delimiter: str, escapes: bool) -> re.Pattern[str]:
    def string(mark: str) -> str:
        inside = rf"[^{mark}\\]++|\\." if escapes else f"[^{mark}]++"
        return f"{mark}(?:{inside}|{mark}{mark})*+{mark}"

    ending = re.escape(delimiter) if delimiter else "(?!)"
    letter = rf"(?:(?!{ending})[^\x00-#%-/:-@\[-^`{{-\x7f])"
    name, strings = "`(?:[^`]++|``)*+`", string("'") + "|" + string('"')
    return re.compile(
        rf"""(?P<delimiter>{ending})
        |(?P<blank>\s+|\#[^\n]*|--(?=[\x00-\x20]|\Z)[^\n]*|/\*(?!M?!(?!999999)).*?\*/)
        |(?P<open>/\*M?![0-9]*)
        |(?P<name>{name})
        |(?P<string>[xXbBnN]?{string("'")}|{string('"')})
        |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{letter}))
        |(?P<variable>@@?(?:{name}|{strings}|(?:{letter}|\.)+))
        |(?P<word>{letter}+)
        |(?P<unclosed>['"`]|/\*)
        |(?P<mark><=>|->>|[<>!:]=|<>|<<|>>|->|&&|\|\||.)""",
        re.VERBOSE | re.DOTALL | re.ASCII,
    )


def scan(text: str, start: int = 0, delimiter: str = "", escapes: bool = True) -> Iterator[Token]:
    """Every token, with the brackets of executable comments but without blanks and comments."""
    match, is_open = _pattern(delimiter, escapes).match, False
    while found := match(text, start):
        if is_open and text.startswith("*/", start):
            yield Token("close", "*/", start)
            start, is_open = start + 2, False
            continue
        if found.lastgroup != "blank":
            is_open = is_open or found.lastgroup == "open"
            yield Token(str(found.lastgroup), found[0], start)
        start = found.end()


def code(text: str, escapes: bool = True) -> list[Token]:
    return [token for token in scan(text, escapes=escapes) if token.kind not in ("open", "close")]


def at(tokens: Sequence[Token], index: int) -> Token:
    return tokens[index] if 0 <= index < len(tokens) else NOTHING


def outermost(tokens: Sequence[Token]) -> Iterator[tuple[int, str]]:
    """The position and word of each token that no parentheses enclose."""
    depth = 0
    for index, token in enumerate(tokens):
        depth -= token.word == ")"
        if depth == 0:
            yield index, token.word
        depth += token.word == "("


def find(tokens: Sequence[Token], *words: str) -> int:
    """Where one of the words first stands outside parentheses; else the end."""
    return next((index for index, word in outermost(tokens) if word in words), len(tokens))


def listed(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    """The items between commas."""
    commas = [index for index, word in outermost(tokens) if word == ","]
    return [tokens[a + 1 : b] for a, b in zip([-1, *commas], [*commas, len(tokens)], strict=True)]


def cut(text: str, spans: Sequence[tuple[int, int]]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def value_of(literal: str, escapes: bool = True) -> str:
    mark = literal[0]
    pattern = rf"(?s){mark}({mark})" + (r"|\\(.)" if escapes else "")
    return re.sub(pattern, lambda m: m[1] or _ESCAPES.get(m[2], m[2]), literal[1:-1])


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
