"""sqlglot's tokenizers, made to cut where the engines and their clients do.

sqlglot finds the quotes, the words and the marks. It is told no keywords, because it would merge
them: INT is not INTEGER. Statements are mostly the same few words, so the text is cut into pieces
wherever a token is sure to end, and sqlglot reads each piece once. Where that is not sure, it reads
a short window. Both end where a comment or one of the client's conventions may begin, because what
follows those need not be SQL at all.

Headers keep digests of a server's tokens, so where they begin and end is a stored format.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, ClassVar

from sqlglot import Tokenizer, TokenType
from sqlglot.dialects.mysql import MySQL
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import TokenError

from layout.model.text import fold
from layout.sql import skim
from layout.sql.tokens import (
    CLOSE,
    COMMAND,
    NAME,
    OPEN,
    QUOTES,
    STRING,
    SYNTAX,
    UNCLOSED,
    VARIABLE,
    Token,
    moved,
    unquote,
    upper,
)

Span = tuple[int, int]

_new = tuple.__new__  # it makes a token in half the time that its class takes

_WINDOW = 1000
_NOT_BLANK = re.compile(r"[^ \t-\r]")
_BETWEEN_TOKENS = re.compile(r"[ \t\n,()]")
# To the engines these are letters, not blanks; and {# opens no comment.
_MISREAD = re.compile(r"[^\S \t-\r]")
# Version 28 of sqlglot takes $1+$ for the tag of a dollar quote.
_LONE_DOLLAR = re.compile(r"(?<![\w$\x80-\U0010ffff])\$(?!(?![0-9])[\w\x80-\U0010ffff]*\$)")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_LINE = {"postgres": re.compile(r"[^\n\r]*"), "mysql": re.compile(r"[^\n]*")}
_OPENING_QUOTE = re.compile(r"""['"`]|\$\w*\$|\Z""")
_SPLIT_NUMBER = re.compile(r"(\.\d|\.?\d[\w.]*_)$")  # sqlglot splits .5 and 1_000
_SIGNS = re.compile(r"[-+]+")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")

_PIECE = r"""[ \t\r\n]*+([(),]|(?:{}|"[^"\\]{{0,99}}+"){{1,200}}+(?![^ \t\r\n(),]))?"""
_PIECES = {
    "postgres": re.compile(_PIECE.format(r"""[^ \t\r\n(),'"$]|(?<![eE])'[^'\\]{0,99}+'""")),
    "mysql": re.compile(_PIECE.format(r"""[^ \t\r\n(),'"`]|'[^'\\]{0,99}+'|`[^`\\]{0,99}+`""")),
}
# Most pieces that are new are a name or a text, which sqlglot would take long to confirm.
_ONE_TOKEN = re.compile(r"[A-Za-z_][A-Za-z_0-9]*|'[^'\\]*'")
# sqlglot would go through a function's body letter by letter, and again for each wider window.
_DOLLAR_QUOTED = re.compile(r"(?<=[ \t\r\n(,])(\$(?:[A-Za-z_][A-Za-z_0-9]*)?\$).*?\1", re.DOTALL)

_MYSQL_LETTER = r"[^\x00-#%-/:-@\[-^`{-\x7f]"
_BEGIN_A_CONVENTION = "-/*#;\\"
# What the engine's client acts on. Each group is named for the kind of token that it makes.
_CONVENTIONS = {
    "postgres": r"(?P<comment>--|/\*)|(?P<command>\\)|(?P<syntax>;)",
    "mysql": r"(?P<open>/\*M?!(?!999999)[0-9]*|/\*T!(?:\[[\w, ]*\])?)|(?P<close>\*/)"
    r"|(?P<comment>#|--(?=[\x00-\x20]|\Z)|/\*)|(?P<command>\\(?=\r?\n|\Z))|(?P<syntax>;)",
}
# Where the engine's token is longer or shorter than sqlglot's.
_CORRECTIONS = {
    "postgres": re.compile(
        r"""(?P<constant>\$?[0-9][0-9_]*(?:\.(?!\.)[0-9_]*)?(?:[eE][-+]?[0-9]+)?)
        |(?P<string>[eE]'(?:[^'\\]++|\\.|''|'[ \t]*\n\s*')*+')  # it goes on after a line end
        |(?P<name>[nN](?='))
        |(?P<syntax>::|:=
            |(?=(?:(?!--|/\*)[-+*/<>=])*+[~!@\#%^&|`?])(?:(?!--|/\*)[-+*/<>=~!@\#%^&|`?])++
            |(?:(?!--|/\*)[-+*/<>=])*(?!/\*)[*/<>=]  # without those, a=-1 is a = -1
        )""",
        re.VERBOSE | re.DOTALL,
    ),
    "mysql": re.compile(
        rf"""(?P<constant>(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?
            (?!{_MYSQL_LETTER}))
        |(?P<name>[0-9]{_MYSQL_LETTER}*|[nN](?="))
        |(?P<variable>@@?(?:{_MYSQL_LETTER}|\.)+)
        |(?P<syntax><=>|->>|[<>!:]=|<>|<<|>>|->|&&|\|\|)""",
        re.VERBOSE,
    ),
}


class _Postgres(Postgres.Tokenizer):
    KEYWORDS: ClassVar[Any] = {}
    COMMANDS: ClassVar[Any] = set()
    COMMENTS = BIT_STRINGS = HEX_STRINGS = UNICODE_STRINGS = UNICODE_IDENTIFIERS = []  # noqa: RUF012


class _Mysql(MySQL.Tokenizer):
    KEYWORDS: ClassVar[Any] = {}
    COMMANDS: ClassVar[Any] = set()
    COMMENTS = BIT_STRINGS = HEX_STRINGS = []  # noqa: RUF012
    BYTE_STRINGS: ClassVar[Any] = [
        *((f"{prefix}'", "'") for prefix in "xXbB@"),
        ('@"', '"'),
        ("@`", "`"),
        ("@@`", "`"),
    ]
    STRING_ESCAPES = BYTE_STRING_ESCAPES = ["'", '"', "\\"]  # noqa: RUF012


class _MysqlWithoutEscapes(_Mysql):
    STRING_ESCAPES = BYTE_STRING_ESCAPES = ["'", '"']  # noqa: RUF012


class _Sqlite(Tokenizer):
    SINGLE_TOKENS = dict.fromkeys(skim.MARKS + QUOTES, TokenType.UNKNOWN)
    KEYWORDS: ClassVar = dict.fromkeys(
        ("==", "!=", "<>", "<=", ">=", "<<", ">>", "||", "->", "->>"), TokenType.UNKNOWN
    )
    IDENTIFIERS: ClassVar = ['"', "`", ("[", "]")]
    HEX_STRINGS: ClassVar = [("x'", "'"), ("X'", "'"), ("0x", ""), ("0X", "")]
    COMMANDS: ClassVar = set()


_MARKS = {"postgres": _Postgres.SINGLE_TOKENS, "mysql": _Mysql.SINGLE_TOKENS}


class _PerThread(threading.local):
    """A tokenizer has state, and making one costs more than using it."""

    def __init__(self) -> None:
        self.sqlite = _Sqlite()
        self.servers = {
            ("postgres", False): _Postgres(),
            ("mysql", True): _Mysql(),
            ("mysql", False): _MysqlWithoutEscapes(),
        }


_this_thread = _PerThread()


def runs(
    text: str, position: int, origin: int, dialect: str, escapes: bool, delimiter: str
) -> Iterator[list[Token]]:
    """A server's tokens, with their starts counted from `origin`. What a client acts on comes
    alone, and the code in between comes together. So a reader need not look at every token, and
    can stop anywhere and go on elsewhere."""
    conventions = _conventions(dialect, delimiter)
    is_open = False  # inside a comment that MySQL runs
    while position < len(text):
        if not (found := conventions.match(text, position)):
            code, position = _code(text, position, origin, conventions, dialect, escapes)
            if code:
                yield code
            continue
        kind, end = str(found.lastgroup), found.end()
        if kind in ("comment", COMMAND) and not (end := _end_of(found, dialect)):
            yield [Token(UNCLOSED, found[0], position - origin)]
            return
        if kind == CLOSE and not is_open:
            kind, end = SYNTAX, position + 1
        if kind != "comment":
            is_open = kind == OPEN or (is_open and kind != CLOSE)
            yield [_token(kind, text[position:end], position - origin, dialect)]
        position = end


def past_comments(text: str, position: int, dialect: str, delimiter: str) -> int:
    """Where the blanks and comments that begin here end."""
    while found := _NOT_BLANK.search(text, position):
        opening = _conventions(dialect, delimiter).match(text, found.start())
        if not (opening and opening["comment"] and (position := _end_of(opening, dialect))):
            return found.start()
    return len(text)


@lru_cache
def _conventions(dialect: str, delimiter: str) -> re.Pattern[str]:
    ending = f"(?P<delimiter>{re.escape(delimiter)})|" if delimiter else ""
    first = re.escape(_BEGIN_A_CONVENTION + delimiter[:1])  # which makes a search much faster
    return re.compile(f"(?=[{first}])(?:{ending}{_CONVENTIONS[dialect]})")


def _end_of(opening: re.Match[str], dialect: str) -> int:
    """Where a comment or a command ends; 0 if it never does."""
    text, start = opening.string, opening.start()
    if opening[0] != "/*":
        return next(_LINE[dialect].finditer(text, start)).end()
    if dialect == "mysql":
        return end + 2 if (end := text.find("*/", start + 2)) > 0 else 0
    depth = 0  # PostgreSQL's comments nest, and sqlglot miscounts them
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return 0


def _code(
    text: str, position: int, origin: int, conventions: re.Pattern[str], dialect: str, escapes: bool
) -> tuple[list[Token], int]:
    """The tokens up to the next convention that is not in quotes, and where they end."""
    stop = found.start() if (found := conventions.search(text, position + 1)) else len(text)
    limit = stop if found and found.lastgroup == "delimiter" else len(text)  # as in END$$
    tokens: list[Token] = []
    while position < stop:
        for piece in _PIECES[dialect].finditer(text, position, stop):
            if not (plain := piece[1]):
                position = piece.end()
                break
            start = piece.start(1) - origin
            for kind, written, offset, word, key in _servers_piece(plain, dialect, escapes):
                tokens.append(_new(Token, (kind, written, start + offset, word, key)))
        if dialect == "postgres" and (body := _DOLLAR_QUOTED.match(text, position)):
            tokens.append(Token(STRING, body[0], position - origin))
            position = body.end()
        elif position < stop:
            read, position = _window(text, position, stop, limit, dialect, escapes)
            tokens += moved(read, -origin)
    return tokens, position


@lru_cache(maxsize=4096)
def _servers_piece(piece: str, dialect: str, escapes: bool) -> list[Token]:
    if _ONE_TOKEN.fullmatch(piece):
        return [_token(_kind(piece, dialect), piece, 0, dialect)]
    return _window(piece, 0, len(piece), len(piece), dialect, escapes)[0]


def _window(
    text: str, position: int, stop: int, limit: int, dialect: str, escapes: bool
) -> tuple[list[Token], int]:
    """The tokens that begin in the next stretch before `stop`, and where they end."""
    correction = _CORRECTIONS[dialect].match
    gap = _BETWEEN_TOKENS.search(text, position + _WINDOW, stop)
    stop = gap.start() if gap else stop
    signs_end = 0  # each sign of a run such as +-+- would look for an operator in all the rest
    tokens: list[Token] = []
    while position < stop:
        # This spares sqlglot a window for each token of 1.1.1.1, which it cuts elsewhere.
        if dialect == "mysql" and (corrected := correction(text, position, limit)):
            tokens.append(_token(str(corrected.lastgroup), corrected[0], position, dialect))
            position = corrected.end()
            continue
        spans, read_to = _next_spans(text, position, stop, _this_thread.servers[dialect, escapes])
        for start, end in spans:
            if start >= position:
                corrected = correction(text, start, limit) if start >= signs_end else None
                if not corrected and start >= signs_end and dialect == "postgres":
                    signs_end = signs.end() if (signs := _SIGNS.match(text, start, stop)) else 0
                position = corrected.end() if corrected else end
                written = text[start:position]
                kind = str(corrected.lastgroup) if corrected else _kind(written, dialect)
                tokens.append(_token(kind, written, start, dialect))
            if position < end:  # the rest of sqlglot's token begins another
                break
        else:
            if read_to is None:
                quote = next(_OPENING_QUOTE.finditer(text, position))
                return [*tokens, Token(UNCLOSED, quote[0], quote.start())], len(text)
            position = max(position, read_to)
    return tokens, position


def _next_spans(
    text: str, start: int, end: int, tokenizer: Tokenizer
) -> tuple[list[Span], int | None]:
    """Some tokens' spans, and how far the text was read: None at a quote that is never closed."""
    spans, is_whole = _spans(text, start, end, tokenizer)
    if is_whole:
        return spans, end
    while not spans and end < len(text):  # the window ends inside its first token's quotes
        gap = _BETWEEN_TOKENS.search(text, end + (end - start) + 40)
        end = gap.start() if gap else len(text)
        spans = _spans(text, start, end, tokenizer)[0][:1]
    return spans, spans[-1][1] if spans else None


def _spans(text: str, start: int, end: int, tokenizer: Tokenizer) -> tuple[list[Span], bool]:
    window = _MISREAD.sub("_", text[start:end]).replace("{#", "(#")
    if "$" in window and isinstance(tokenizer, _Postgres):
        window = _LONE_DOLLAR.sub("?", window)
    try:
        found, is_whole = tokenizer.tokenize(window + " "), True
    except TokenError:
        found, is_whole = tokenizer.tokens, False
    return [(start + token.start, start + token.end + 1) for token in found], is_whole


def _kind(text: str, dialect: str) -> str:
    first = text[0]
    if len(text) == 1 and first in _MARKS[dialect]:
        return SYNTAX
    if first == "@":
        return VARIABLE
    if dialect == "postgres":
        return STRING if first == "$" or text[-1] == "'" else NAME
    return STRING if text[-1] in "'\"" else NAME


def _token(kind: str, text: str, start: int, dialect: str) -> Token:
    if kind == SYNTAX:
        return Token(kind, text, start, text)
    if text[0] in '`"':  # under ANSI_QUOTES, MySQL reads "this" as a name too
        return Token(kind, text, start, "", unquote(text))
    if kind == NAME:
        return Token(kind, text, start, upper(text), fold(text) if dialect == "postgres" else text)
    return Token(kind, text, start)


def sqlite_tokens(sql: str) -> list[Token]:
    """The tokens that SQLite's grammar reads. Raises a ValueError for text that has none."""
    return [
        _new(Token, (kind, text, start + offset, word, key))
        for start, piece in skim.pieces(sql)
        for kind, text, offset, word, key in _sqlite_piece(piece)
    ]


@lru_cache(maxsize=2048)
def _sqlite_piece(piece: str) -> list[Token]:
    plain = _BEYOND_ASCII.sub("_", piece)  # to SQLite, all of that is letters
    spans: list[Span] = []
    try:
        found = _this_thread.sqlite.tokenize(plain)
    except TokenError as error:
        raise ValueError(error) from None
    for start, end in ((token.start, token.end + 1) for token in found):
        if plain[start : start + 2] in ("N'", "n'"):  # SQLite reads a name, then a string
            spans += (start, start + 1), (start + 1, end)
        elif spans and _SPLIT_NUMBER.match(plain, spans[-1][0], start + 1):
            spans[-1] = spans[-1][0], end
        else:
            spans.append((start, end))
    return [skim.token(piece[start:end], start) for start, end in spans]
