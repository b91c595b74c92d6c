"""What one statement does, as far as its first words and its names tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from layout.engines.mysql import lexical
from layout.engines.mysql.lexical import Token, at
from layout.errors import InvalidLayoutError

HAVE_BODIES = {"trigger", "procedure", "function", "event", "package"}
RELATIONS = {"table", "view", "sequence"}  # these share their names
KINDS = {*RELATIONS, *HAVE_BODIES, "index"}
WRITES = {"INSERT", "REPLACE", "UPDATE", "DELETE", "CALL", "WITH", "SELECT", "DO"}
_DEFINES = {"CREATE", "ALTER", "DROP", "RENAME"}
_COMMITS = {*_DEFINES, "TRUNCATE", "ANALYZE", "OPTIMIZE"}
_OTHER_KINDS = {"database", "schema", "user", "role", "server", "tablespace", "instance"}
_BEFORE_THE_NAME = {"IF", "NOT", "EXISTS", "TABLE", "INTO", "FROM", "IGNORE", "BODY"}
_PRIORITIES = {"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK"}
_SCOPES = {"session", "local"}


class Head(NamedTuple):
    verb: str
    kind: str  # of the object that it acts on
    name_at: int
    definer: tuple[int, int] | None = None  # the span of DEFINER = …


def head_of(tokens: Sequence[Token]) -> Head:
    verb, kind, index, definer = at(tokens, 0).word, "", 1, None
    if verb in _DEFINES:
        while index < min(len(tokens), 24) and kind not in KINDS and kind not in _OTHER_KINDS:
            kind = tokens[index].word.lower()
            if kind == "definer" and at(tokens, index + 1).word == "=":
                last = index + 2
                while at(tokens, last + 1).kind == "variable" or at(tokens, last + 1).word in (
                    *"()",
                ):
                    last += 1
                definer, index = (tokens[index].start, at(tokens, last).end), last
            index += 1
        kind = {"schema": "database"}.get(kind, kind)
    elif verb in ("INSERT", "REPLACE", "UPDATE", "DELETE", "TRUNCATE"):
        kind = "table"
    while at(tokens, index).word in _BEFORE_THE_NAME | _PRIORITIES:
        if at(tokens, index).word == "BODY" and kind != "package":
            break
        index += 1
    return Head(verb, kind, index, definer)


class Statement:
    def __init__(self, sql: str, location: str, escapes: bool = True) -> None:
        self.sql, self.location, self.escapes = sql, location, escapes
        self.tokens = lexical.code(sql, escapes)
        self.verb, self.kind, self.name_at, self._definer = head_of(self.tokens)

    def respelled(self, sql: str) -> Statement:
        return self if sql == self.sql else Statement(sql, self.location, self.escapes)

    def invalid(self, problem: str) -> InvalidLayoutError:
        return InvalidLayoutError(f"{self.location}: {problem}")

    @cached_property
    def words(self) -> set[str]:
        return {token.word for token in self.tokens}

    @property
    def name(self) -> str:
        return at(self.tokens, self.name_at).name

    @property
    def has_body(self) -> bool:
        return self.kind in HAVE_BODIES and self.verb != "DROP"

    @property
    def is_temporary(self) -> bool:
        return any(token.word == "TEMPORARY" for token in self.tokens[: self.name_at])

    @property
    def commits(self) -> bool:
        return self.verb in _COMMITS and not self.is_temporary

    @property
    def without_definer(self) -> str:
        return lexical.cut(self.sql, [self._definer] if self._definer else [])

    @property
    def table(self) -> str:
        """The table that an index or a trigger is on."""
        return next(self._names_after("ON"), "") if self.kind in ("index", "trigger") else ""

    @property
    def targets(self) -> list[tuple[str, str]]:
        """The type and name of each object that it creates, changes or removes."""
        if self.kind == "index":
            return [("table", self.table)]
        names = [self.name]
        if self.verb == "DROP":
            names += self._names_after(",")
        names += (name for pair in self.renames for name in pair)
        return [(self.kind, name) for name in dict.fromkeys(names) if name and self.kind in KINDS]

    @property
    def renames(self) -> list[tuple[str, str]]:
        items = lexical.listed(self.tokens[self.name_at :]) if self.commits else []
        if self.verb == "RENAME":
            return [(item[0].name, item[-1].name) for item in items if item]
        if (self.verb, self.kind) != ("ALTER", "table"):
            return []
        clauses = (item[lexical.find(item, "RENAME") :] for item in items)
        return [(self.name, clause[-1].name) for clause in clauses if len(clause) in (2, 3)]

    @property
    def fills(self) -> set[str]:
        """The tables that it, or its body, may insert into."""
        named = {self.name} if self.verb in ("INSERT", "REPLACE") else set()
        return {*named, *self._names_after("INTO")} - {""}

    @cached_property
    def variables(self) -> list[str]:
        """The variables that it may set: `@@name`, `@@global.name` or `@name`."""
        if self.commits:
            return []
        found = [t.text for t in self.tokens if t.kind == "variable" and t.text[1] != "@"]
        if self.verb == "SET":
            for item in filter(None, lexical.listed(self.tokens[1:])):
                if item[0].word in ("NAMES", "CHARACTER", "CHARSET"):
                    found.append("@@collation_connection")
                elif item[0].kind != "variable" or item[0].text[1] == "@":
                    target = item[: lexical.find(item, "=", ":=")]
                    path = ".".join(t.name or t.text.lstrip("@") for t in target).lower().split(".")
                    found.append("@@" + ".".join(part for part in path if part not in _SCOPES))
        if "LAST_INSERT_ID" in self.words:
            found.append("@@last_insert_id")
        return list(dict.fromkeys(found))

    def _names_after(self, word: str) -> Iterator[str]:
        return (at(self.tokens, i + 1).name for i, t in enumerate(self.tokens) if t.word == word)
