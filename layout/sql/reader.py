"""Cutting a script into statements, as the engine's own client does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from layout.model.errors import InvalidLayoutError
from layout.source.files import Script
from layout.sql import skim
from layout.sql.dialects import MYSQL, POSTGRES, SQLITE, Dialect, mysql_under
from layout.sql.head import HAVE_BODIES, head_of
from layout.sql.statement import Statement
from layout.sql.tokens import CLOSE, COMMAND, DELIMITER, OPEN, SYNTAX, UNCLOSED, Token, at

_END_OF_ROWS = r"(?m)^\\\.$"
_COMMENT = r"(?m)(^[ \t]*)?(?:--|#)[^\n]*|/\*"
_DELIMITER = r"""[ \t]+(?:(['"`])(.+?)\1|(\S+))[^\n]*"""
_BEFORE_A_STATEMENT = {"ROW", ";", "BEGIN", "THEN", "ELSE", "DO", "LOOP", "REPEAT"}
_LOOPS = {"LOOP", "WHILE", "REPEAT", "FOR"}

# Where a statement starts, its text and dialect, its tokens if they were read, and COPY's data.
_Cut = tuple[int, str, Dialect, list[Token] | None, str | None]


class _CutError(Exception):
    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position

    def located(self, script: Script) -> InvalidLayoutError:
        line = script.text.count("\n", 0, self.position) + 1
        return InvalidLayoutError.at(f"{script.source}:{line}", str(self))


def read(script: Script, dialect: Dialect) -> Iterator[Statement]:
    text, line, counted = script.text, 1, 0
    try:
        _require_sendable(text)
        for start, sql, its_dialect, tokens, rows in _CUTTERS[dialect.name](text):
            line, counted = line + text.count("\n", counted, start), start
            yield Statement(sql, its_dialect, script.source, line, tokens, rows)
    except _CutError as error:
        raise error.located(script) from None


def comment_lines(script: Script, dialect: Dialect) -> Iterator[str]:
    """The lines that are only a comment: not those in quotes, a block comment or a body."""
    text, position = script.text, 0
    try:
        _require_sendable(text)
        for start, sql, its_dialect, tokens, _ in _CUTTERS[dialect.name](text):
            statement = Statement(sql, its_dialect, script.source, 0, tokens)
            spans = [(token.start, token.end) for token in statement.tokens]
            for first, last in [(0, spans[-1][1])] if statement.kind in HAVE_BODIES else spans:
                yield from _comments_in(text, position, start + first, dialect)
                position = start + last
    except _CutError as error:
        raise error.located(script) from None
    yield from _comments_in(text, position, len(text), dialect)


def _comments_in(text: str, start: int, end: int, dialect: Dialect) -> Iterator[str]:
    """Of a stretch that has no token."""
    depth = 0
    while found := re.compile(r"/\*|\*/" if depth else _COMMENT).search(text, start, end):
        start = found.end()
        if found[0] == "*/":
            depth -= 1
        elif found[0] == "/*":
            start -= bool(depth) and dialect is not POSTGRES  # only its comments nest
            depth += not depth or dialect is POSTGRES
        elif found[1] is not None:
            yield found[0]


def _require_sendable(text: str) -> None:
    try:
        text.encode()
        position = text.find("\0")
    except UnicodeEncodeError as error:
        position = error.start
    if position >= 0:
        raise _CutError(position, "the text has a NUL character or is not valid Unicode")


def _cut(text: str, tokens: list[Token], dialect: Dialect, rows: str | None = None) -> _Cut:
    start = tokens[0].start
    code = [
        Token(token.kind, token.text, token.start - start, token.word, token.key)
        for token in tokens
        if token.kind not in (OPEN, CLOSE)
    ]
    return start, text[start : tokens[-1].end], dialect, code, rows


def _closed(token: Token) -> Token:
    if token.kind == UNCLOSED:
        what = "the comment" if token.text == "/*" else f"the quote {token.text}"
        raise _CutError(token.start, f"{what} is never closed")
    return token


def _sqlite(text: str) -> Iterator[_Cut]:
    for start, sql in skim.split(text):
        if sql.startswith("."):
            raise _CutError(start, f"{sql.split()[0]} is a command of the sqlite3 shell, not SQL")
        yield start, sql, SQLITE, None, None


def _postgres(text: str) -> Iterator[_Cut]:
    """A command of psql is a statement of one token."""
    stream, depth, blocks = POSTGRES.scan(text), 0, 0
    found: list[Token] = []
    while token := next(stream, None):
        word = _closed(token).word
        if token.kind == COMMAND and not found:
            yield _cut(text, [token], POSTGRES)
        elif word != ";" or depth > 0 or blocks:
            depth += (word == "(") - (word == ")")
            if blocks and found[-1].word not in (".", "AS"):
                blocks += (word == "CASE") - (word == "END")
            elif word == "ATOMIC" and not depth and found and found[-1].word == "BEGIN":
                blocks = int(found[0].word == "CREATE")
            found.append(token)
        elif found:
            rows = None
            if found[0].word == "COPY" and any(each.word == "STDIN" for each in found):
                if not (end := re.compile(_END_OF_ROWS).search(text, token.end)):
                    raise _CutError(found[0].start, "the data of COPY is never closed")
                rows = text[text.index("\n", token.end) + 1 : end.start()]
                stream = POSTGRES.scan(text, end.end())
            yield _cut(text, found, POSTGRES, rows)
            found, depth = [], 0
    if found:
        yield _cut(text, found, POSTGRES)


def _mysql(text: str) -> Iterator[_Cut]:
    position, delimiter, dialect = 0, ";", MYSQL
    while position < len(text):
        found, position = _next_of_mysql(text, position, delimiter, dialect)
        tokens = [token for token in found if token.kind != COMMAND]
        if at(tokens, 0).word == "DELIMITER":
            if not (named := re.compile(_DELIMITER).match(text, position)):
                raise _CutError(tokens[0].start, "DELIMITER needs a delimiter, such as $$")
            delimiter, position = named[2] or named[3], named.end()
        elif any(token.kind not in (OPEN, CLOSE) for token in tokens):
            start, sql, _, code, _ = _cut(text, tokens, dialect)
            for backslash in (t.start - start for t in found if t.kind == COMMAND):
                if 0 < backslash < len(sql):  # at a line's end, the client drops it
                    sql = f"{sql[:backslash]} {sql[backslash + 1 :]}"
            yield start, sql, dialect, code, None
            dialect = mysql_under(sql) if _sets_mode(code or []) else dialect


def _sets_mode(tokens: list[Token]) -> bool:
    return tokens[0].word == "SET" and any(
        (token.key or token.text).lower().rpartition(".")[2] in ("sql_mode", "@@sql_mode")
        and at(tokens, index + 1).word in ("=", ":=")
        for index, token in enumerate(tokens)
    )


def _next_of_mysql(
    text: str, start: int, delimiter: str, dialect: Dialect
) -> tuple[list[Token], int]:
    """Its tokens, and where to go on. A body needs no DELIMITER if its blocks can be told."""
    tokens: list[Token] = []
    end, blocks = len(text), _Blocks()
    for token in map(_closed, dialect.scan(text, start, delimiter)):
        if not tokens and token.word == "DELIMITER":
            return [token], token.end
        if token.text == ";":
            opening = (t for t in tokens if t.kind not in (OPEN, CLOSE, COMMAND))
            has_body = head_of(opening, dialect).kind in HAVE_BODIES
            if not has_body or (delimiter == ";" and not blocks.are_open(tokens)):
                return tokens, token.end
            token = Token(SYNTAX, ";", token.start, ";")
        elif token.kind == DELIMITER:
            end = token.end
            break
        tokens.append(token)
    return tokens[:-1] if tokens and tokens[-1].word == ";" else tokens, end


class _Blocks:
    """Follows BEGIN, IF and CASE through a body, from one semicolon to the next."""

    def __init__(self) -> None:
        self._open, self._read = [""], 0

    def are_open(self, tokens: list[Token]) -> bool:
        words = [token.word for token in tokens[self._read :] if token.kind != COMMAND]
        blocks, self._read = self._open, len(tokens)
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            if before in (".", "END"):
                continue
            if word == "BEGIN":
                blocks.append(word)
            elif word in ("CASE", "IF"):
                if before in _BEFORE_A_STATEMENT and blocks[-1] != "expression":
                    blocks.append(word)
                elif word == "CASE":
                    blocks.append("expression")
            elif word == "END" and after not in _LOOPS and blocks[-1]:
                # END is not reserved: a column can have that name.
                closed = after if after in ("IF", "CASE") else "BEGIN"
                is_in_place = blocks[-1] == closed and before in (";", "BEGIN")
                if blocks[-1] == "expression" or is_in_place:
                    blocks.pop()
        return len(blocks) > 1


_CUTTERS: dict[str, Callable[[str], Iterator[_Cut]]] = {
    SQLITE.name: _sqlite,
    POSTGRES.name: _postgres,
    MYSQL.name: _mysql,
}
