"""PostgreSQL's tokens, and where its statements end. The grammar is left to the server."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from layout.text import fold

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""
      (?P<space>   [ \t\n\r\f\v]+ | --[^\n\r]* )
    | (?P<comment> /\* )
    | (?P<string>  [eE]'(?:[^'\\]++|\\.|''|'[ \t]*\n\s*')*+' | '(?:[^']++|'')*+' )
    | (?P<dollar>  (?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$) .*? (?P=tag) )
    | (?P<name>    "(?:[^"]++|"")*+" )
    | (?P<open>    [eE]?' | " | \$(?:[{_LETTER}][{_LETTER}0-9]*)?\$ )
    | (?P<word>    [{_LETTER}][{_LETTER}0-9$]* )
    | (?P<number>  \$?[0-9][0-9_]*(?:\.(?!\.)[0-9_]*)?(?:[eE][-+]?[0-9]+)? )
    | (?P<command> \\[^\n]* )
    | (?P<operator> (?:(?!--|/\*)[-+*/<>=~!@\#%^&|`?])+ )
    | (?P<mark>    :: | := | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_END_OF_ROWS = re.compile(r"^\\\.$", re.MULTILINE)


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def spelling(self) -> str:
        return fold(self.text) if self.kind == "word" else self.text

    @property
    def value(self) -> str:
        """A name as the server stores it, or the content of a plain string."""
        if self.kind == "dollar":
            tag = self.text.index("$", 1) + 1
            return self.text[tag:-tag]
        if (mark := self.text[0]) in "'\"":
            return self.text[1:-1].replace(mark * 2, mark)
        return self.spelling


class UnterminatedError(ValueError):
    def __init__(self, what: str, start: int) -> None:
        super().__init__(f"{what} is never closed")
        self.start = start


def tokens(text: str, position: int = 0) -> Iterator[Token]:
    while match := _TOKEN.match(text, position):
        kind, found = match.lastgroup or "", match[0]
        if kind == "open":
            raise UnterminatedError(f"the quote {found}", position)
        if kind == "comment":
            position = _end_of_comment(text, position)
            continue
        if kind == "operator" and not set(found) & set("~!@#%^&|`?"):
            found = found.rstrip("+-") or found[0]  # a=-1 is a = -1
        if kind != "space":
            yield Token(kind, found, position)
        position += len(found)


def split(text: str) -> Iterator[tuple[list[Token], str | None]]:
    """Each statement's tokens, with the rows that follow a COPY FROM STDIN. A psql command is a
    statement of one token."""
    stream, depth, blocks = tokens(text), 0, 0
    found: list[Token] = []
    while token := next(stream, None):
        word = token.spelling
        if token.kind == "command" and not found:
            yield [token], None
        elif word != ";" or depth > 0 or blocks:
            depth += (word == "(") - (word == ")")
            if blocks and found[-1].spelling not in (".", "as"):
                blocks += (word == "case") - (word == "end")
            elif word == "atomic" and not depth and found and found[-1].spelling == "begin":
                blocks = int(found[0].spelling == "create")
            found.append(token)
        elif found:
            rows = None
            if found[0].spelling == "copy" and any(t.spelling == "stdin" for t in found):
                if not (end := _END_OF_ROWS.search(text, token.end)):
                    raise UnterminatedError("the data of COPY", found[0].start)
                rows = text[text.index("\n", token.end) + 1 : end.start()]
                stream = tokens(text, end.end())
            yield found, rows
            found, depth = [], 0
    if found:
        yield found, None


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise UnterminatedError("the comment", start)
