"""Cutting a script into statements, as the engine's own client does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import chain

from layout.model.errors import InvalidLayoutError
from layout.source.files import Script
from layout.sql import skim
from layout.sql.dialects import MYSQL, POSTGRES, SQLITE, Dialect, mysql_under
from layout.sql.head import HAVE_BODIES, head_of
from layout.sql.statement import Statement
from layout.sql.tokens import CLOSE, COMMAND, DELIMITER, OPEN, SYNTAX, UNCLOSED, Token, at, moved

_END_OF_ROWS = r"(?m)^\\\.$"
_COMMENT = r"(?m)(^[ \t]*)?(?:--|#)[^\n]*|/\*"
_DELIMITER = r"""(?ai:DELIMITER)[ \t]+(?:(['"`])(.+?)\1|(\S+))[^\n]*"""
_BEFORE_A_STATEMENT = {"ROW", ";", "BEGIN", "THEN", "ELSE", "DO", "LOOP", "REPEAT"}
_OF_BLOCKS = {"BEGIN", "CASE", "IF", "END"}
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


def _ahead(
    text: str, position: int, dialect: Dialect, delimiter: str = ""
) -> tuple[int, Iterator[list[Token]]]:
    """Where the next statement begins, and the runs of tokens, with starts counted from there."""
    from layout.sql import tokenizer  # imports sqlglot

    origin = tokenizer.past_comments(text, position, dialect.name, delimiter)
    runs = tokenizer.runs(text, position, origin, dialect.name, dialect.escapes, delimiter)
    return origin, (_closed(run, origin) for run in runs)


def _closed(run: list[Token], origin: int) -> list[Token]:
    if (last := run[-1]).kind == UNCLOSED:
        what = "the comment" if last.text == "/*" else f"the quote {last.text}"
        raise _CutError(origin + last.start, f"{what} is never closed")
    return run


def _cut(
    text: str, origin: int, tokens: list[Token], dialect: Dialect, rows: str | None = None
) -> _Cut:
    start, end = origin + tokens[0].start, origin + tokens[-1].end
    code = [token for token in tokens if token.kind not in (OPEN, CLOSE)]
    code = code if start == origin else moved(code, origin - start)
    return start, text[start:end], dialect, code, rows


def _sqlite(text: str) -> Iterator[_Cut]:
    for start, sql in skim.split(text):
        if sql.startswith("."):
            raise _CutError(start, f"{sql.split()[0]} is a command of the sqlite3 shell, not SQL")
        yield start, sql, SQLITE, None, None


def _postgres(text: str) -> Iterator[_Cut]:
    position = 0
    while position < len(text):
        origin, runs = _ahead(text, position, POSTGRES)
        tokens, ending = _next_of_postgres(chain.from_iterable(runs))
        position = origin + ending.end if ending else len(text)
        if not tokens:
            continue
        rows = None
        if ending and tokens[0].word == "COPY" and any(each.word == "STDIN" for each in tokens):
            if not (end := re.compile(_END_OF_ROWS).search(text, position)):
                raise _CutError(origin + tokens[0].start, "the data of COPY is never closed")
            rows, position = text[text.index("\n", position) + 1 : end.start()], end.end()
        yield _cut(text, origin, tokens, POSTGRES, rows)


def _next_of_postgres(stream: Iterator[Token]) -> tuple[list[Token], Token | None]:
    """Its tokens, and the one that ends it. A command of psql is a statement of one token."""
    tokens: list[Token] = []
    depth = blocks = 0
    for token in stream:
        word = token.word
        if not tokens and token.kind == COMMAND:
            return [token], token
        if word == ";" and depth <= 0 and not blocks:
            return tokens, token
        depth += (word == "(") - (word == ")")
        if blocks and tokens[-1].word not in (".", "AS"):
            blocks += (word == "CASE") - (word == "END")
        elif word == "ATOMIC" and not depth and tokens and tokens[-1].word == "BEGIN":
            blocks = int(tokens[0].word == "CREATE")
        tokens.append(token)
    return tokens, None


def _mysql(text: str) -> Iterator[_Cut]:
    position, delimiter, dialect = 0, ";", MYSQL
    while position < len(text):
        origin, runs = _ahead(text, position, dialect, delimiter)
        if named := re.compile(_DELIMITER).match(text, origin):
            delimiter, position = named[2] or named[3], named.end()
            continue
        tokens, backslashes, ending = _next_of_mysql(runs, delimiter, dialect)
        position = origin + ending.end if ending else len(text)
        if at(tokens, 0).word == "DELIMITER":
            raise _CutError(origin + tokens[0].start, "DELIMITER needs a delimiter, such as $$")
        if any(token.kind not in (OPEN, CLOSE) for token in tokens):
            start, sql, _, code, _ = _cut(text, origin, tokens, dialect)
            for backslash in (origin + each.start - start for each in backslashes):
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
    runs: Iterator[list[Token]], delimiter: str, dialect: Dialect
) -> tuple[list[Token], list[Token], Token | None]:
    """Its tokens, the backslashes among them, and the token that ends it. A body needs no
    DELIMITER if its blocks can be told."""
    tokens: list[Token] = []
    backslashes: list[Token] = []
    ending, has_body, blocks = None, False, _Blocks()
    for run in runs:
        first = run[0]
        if first.text == ";":
            code = (token for token in tokens if token.kind not in (OPEN, CLOSE))
            has_body = has_body or head_of(code, dialect).kind in HAVE_BODIES
            if not has_body or (delimiter == ";" and not blocks.are_open(tokens)):
                return tokens, backslashes, first
            tokens.append(Token(SYNTAX, ";", first.start, ";"))
        elif first.kind == DELIMITER:
            ending = first
            break
        elif first.kind == COMMAND:
            backslashes.append(first)
        else:
            tokens += run
    return tokens[:-1] if tokens and tokens[-1].word == ";" else tokens, backslashes, ending


class _Blocks:
    """Follows BEGIN, IF and CASE through a body, from one semicolon to the next."""

    def __init__(self) -> None:
        self._open, self._read = [""], 0

    def are_open(self, tokens: list[Token]) -> bool:
        words = [token.word for token in tokens[self._read :]]
        blocks, self._read = self._open, len(tokens)
        if _OF_BLOCKS.isdisjoint(words):
            return len(blocks) > 1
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
