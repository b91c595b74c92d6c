"""How a statement begins: its verb, and the object that it names first."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from layout.model.text import fold
from layout.sql.dialects import MYSQL, SQLITE, Dialect
from layout.sql.tokens import NAME, NOTHING, VARIABLE, Token, Tokens, at, find

DEFINES = ("CREATE", "ALTER", "DROP", "RENAME")
WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE")
# On MySQL these hold statements of their own, semicolons and all.
HAVE_BODIES = ("trigger", "procedure", "function", "event", "package")

_LONGEST = 32  # tokens, up to the name
_PLAIN_CREATE = re.compile(
    r"CREATE (UNIQUE )?(TABLE|INDEX|VIEW|TRIGGER) (?!IF)(\w+)(?= ?\(| [A-Z])", re.ASCII
)


class Head(NamedTuple):
    verb: str
    kind: str = ""  # of the object that it defines or writes to, in lower case
    words: tuple[str, ...] = ()  # the keywords before the name; with no name, the first few
    schema: str = ""  # the key of the name's qualifier
    name: Token = NOTHING
    definer: tuple[int, int] | None = None  # the span of MySQL's DEFINER = …

    @property
    def is_temporary(self) -> bool:
        return "TEMP" in self.words or "TEMPORARY" in self.words

    @property
    def key(self) -> str:
        return self.name.key


def sqlite_head(sql: str) -> Head:
    if plain := _PLAIN_CREATE.match(sql):  # most statements, at a fraction of the cost
        name = Token(NAME, plain[3], plain.start(3), plain[3].upper(), fold(plain[3]))
        words = ("UNIQUE", plain[2]) if plain[1] else (plain[2],)
        return Head("CREATE", plain[2].lower(), words, "", name)
    return head_of(islice(SQLITE.scan(sql), 10), SQLITE)


def head_of(stream: Iterable[Token], dialect: Dialect) -> Head:
    tokens = list(islice(stream, _LONGEST))
    verb, kind, index, definer = at(tokens, 0).word, "", 1, None
    if verb in DEFINES:
        while at(tokens, index).word in dialect.modifiers:
            last = _end_of_definer(tokens, index)
            definer = (tokens[index].start, at(tokens, last).end) if last > index else definer
            index = last + 1
        kind = at(tokens, index).word.lower()
        index += 1 + (kind == "package" and at(tokens, index + 1).word == "BODY")
        kind = "database" if kind == "schema" and dialect.name == MYSQL.name else kind
    elif verb in (*WRITES, "TRUNCATE", "MERGE", "COPY"):
        kind, index = "table", 3 if at(tokens, 1).word == "OR" else 1
    elif verb not in ("PRAGMA", "USE"):
        return Head(verb, words=tuple(token.word for token in tokens[1:10]))
    while filler := _length_of_filler(tokens, index, dialect):
        index += filler
    words, schema = tuple(token.word for token in tokens[1:index]), ""
    if at(tokens, index + 1).word == "." and index + 2 < len(tokens):
        schema, index = tokens[index].key, index + 2
    is_nameless = kind == "index" and at(tokens, index).word == "ON"
    return Head(verb, kind, words, schema, NOTHING if is_nameless else at(tokens, index), definer)


def name_after(tokens: Tokens, word: str) -> str:
    """The key of the name after a word, such as the table of an index or a trigger after ON."""
    return qualified_after(tokens, word)[1]


def qualified_after(tokens: Tokens, word: str) -> tuple[str, str]:
    """The same, after that of its schema if it has one."""
    index = find(tokens, word) + 1
    index += at(tokens, index).word in ("ONLY", "TABLE") and at(tokens, index + 1).can_name
    if at(tokens, index + 1).word == ".":
        return at(tokens, index).key, at(tokens, index + 2).key
    return "", at(tokens, index).key


def _length_of_filler(tokens: Tokens, index: int, dialect: Dialect) -> int:
    if (word := at(tokens, index).word) == "IF":
        return {"EXISTS": 2, "NOT": 3}.get(at(tokens, index + 1).word, 0)
    return int(word in dialect.fillers)


def _end_of_definer(tokens: Tokens, index: int) -> int:
    if (tokens[index].word, at(tokens, index + 1).word) != ("DEFINER", "="):
        return index
    last = index + 2
    while at(tokens, last + 1).kind == VARIABLE or at(tokens, last + 1).word in ("(", ")"):
        last += 1
    return last
