"""Scripts as applications ship them, reduced to the statements that make a store."""

from __future__ import annotations

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from layout import header
from layout.engines.postgres import lexical
from layout.engines.postgres.lexical import Token
from layout.errors import InvalidLayoutError
from layout.source import Layout
from layout.source.files import MAX_OBJECTS, Script

_RUNS_CODE = "do call select with insert update delete merge copy refresh".split()
_HARMLESS_COMMANDS = re.compile(r"\\(?:restrict|unrestrict|echo|set ON_ERROR_STOP)\b")
_BOUNDARY = re.compile(
    r"(?:begin|start transaction|commit|end)(?: (?:work|transaction|isolation|level|serializable"
    r"|repeatable|read|committed|write|not|deferrable|,))*"
)
_ENDING = re.compile(r"(?:begin|start|commit|end|abort|prepare transaction|rollback(?!.* to ))\b")
# How long to wait and how to talk to the server are the caller's choices, not the script's.
_NOT_THE_SCRIPTS = re.compile(
    r"(?:re)?set (?:session |local )?(?:\w+_timeout|client_encoding|names|default_with_oids)\b"
    r"|(?:vacuum|analyze)\b(?!.* (?:create|alter|insert) )"
)
_PRIVILEGES = re.compile(
    r"grant |revoke |alter default privileges |alter (?!.* rename ).*[^,] owner to \S+$"
    r"|comment on (?:extension|schema) |(?:re)?set (?:role|session authorization)\b"
)
_SEARCH_PATH = re.compile(
    r"set (?:session |local )?(?:search_path|schema) "
    r"|select (?:pg_catalog \. )?set_config \( 'search_path' , '[^']*' , \w+ \)$"
)
_SUBJECT = re.compile(
    r"(?:create(?: (?:or replace|unique|unlogged|materialized|recursive|foreign|constraint))*"
    r" (?P<type>table|view|index|sequence|type|domain|function|procedure|trigger|policy|rule"
    r"|schema)|alter table|insert into|copy|(?:grant|revoke) .*? on table)"
    r"(?: (?:concurrently|if not exists|if exists|only))* "
)


class Statement(NamedTuple):
    sql: str
    location: str
    tokens: list[Token]
    words: str  # the tokens, folded and one space apart
    rows: str | None = None  # the data of a COPY

    @property
    def verb(self) -> str:
        return self.tokens[0].spelling

    @property
    def ends_transaction(self) -> bool:
        return bool(_ENDING.match(self.words))

    @property
    def is_about_privileges(self) -> bool:
        return bool(_PRIVILEGES.match(self.words))

    @property
    def runs_code(self) -> bool:
        """Whether it may call a routine or fire a trigger."""
        is_counter = re.match(r"select (?:pg_catalog \. )?setval \(", self.words)
        return self.verb in _RUNS_CODE and not is_counter and self.search_path is None

    @property
    def search_path(self) -> list[str] | None:
        """The schemas that the statement puts on the search path, if that is what it does."""
        if not _SEARCH_PATH.match(self.words):
            return None
        if self.verb == "select":
            listed = list(lexical.tokens(self.tokens[-4].value))
        else:
            syntax = ("session", "local", "search_path", "schema", "to", "=", "default")
            listed = [token for token in self.tokens[1:] if token.spelling not in syntax]
        return [token.value for token in listed if token.value not in ("", ",", "$user")]

    def is_about_schema(self, name: str) -> bool:
        """Whether it creates or drops this schema, and does no more."""
        match = re.fullmatch(
            r"(?:create|drop) schema (?:if (?:not )?exists )?(.+?)(?: authorization \S+| cascade)?",
            self.words,
        )
        return match is not None and match[1] in (name, lexical.quote(name))

    def subject(self) -> tuple[str, str, str]:
        """The type that it creates, if any, and the schema and name of what it is about."""
        if not (match := _SUBJECT.match(self.words)):
            return "", "", ""
        parts = [token.value for token in self.tokens[match[0].count(" ") :][:3]]
        schema, name = (parts[0], parts[-1]) if parts[1:2] == ["."] else ("", parts[0])
        return match["type"] or "", schema, name

    def invalid(self, problem: object) -> InvalidLayoutError:
        return InvalidLayoutError(f"{self.location}: {problem}")

    def text(self) -> str:
        return f"{self.sql};" if self.rows is None else f"{self.sql};\n{self.rows}\\."


def statements_of(script: Script) -> Iterator[Statement]:
    text, line, counted = script.text, 1, 0
    if unsendable := re.search("[\0\ud800-\udfff]", text):
        line += text.count("\n", 0, unsendable.start())
        problem = "the text has a NUL character or is not valid Unicode"
        raise InvalidLayoutError(f"{script.source}:{line}: {problem}")
    try:
        for tokens, rows in lexical.split(text):
            start = tokens[0].start
            line, counted = line + text.count("\n", counted, start), start
            words = " ".join(token.spelling for token in tokens)
            sql = text[start : tokens[-1].end]
            yield Statement(sql, f"{script.source}:{line}", tokens, words, rows)
    except lexical.UnterminatedError as error:
        line += text.count("\n", counted, error.start)
        raise InvalidLayoutError(f"{script.source}:{line}: {error}") from None


def runnable(script: Script) -> Iterator[Statement]:
    """The statements, less those that only steer psql, the transaction or the connection."""
    for statement in statements_of(script):
        words = statement.words
        if statement.tokens[0].kind == "command":
            if not _HARMLESS_COMMANDS.match(words):
                raise statement.invalid(f"{words.split()[0]} is a command of psql, not SQL")
        elif _BOUNDARY.fullmatch(words) or _NOT_THE_SCRIPTS.match(words):
            continue
        elif statement.ends_transaction:
            raise statement.invalid(
                f"this {statement.verb.upper()} cannot be part of the one transaction "
                "in which all the statements run"
            )
        elif re.match(r"set .*standard_conforming_strings \S+ '?(?:off|false)", words):
            raise statement.invalid("standard_conforming_strings must stay on: write E'...'")
        else:
            yield _with_local_effect(statement)


def program_of(layout: Layout) -> list[Statement]:
    program: list[Statement] | None = layout.cache.get("postgres.program")
    if program is None:
        program = list(_read_program(layout))
        if not any(statement.verb == "create" or statement.runs_code for statement in program):
            raise InvalidLayoutError(f"{layout.source}: the layout has no objects")
        layout.cache["postgres.program"] = program
    return program


def digest_of(layout: Layout) -> str:
    """Equal for statements that differ only in comments, spacing and the case of words."""
    parts = [(statement.words, statement.rows) for statement in program_of(layout)]
    return sha256(ascii(parts).encode()).hexdigest()


def locations_of(layout: Layout) -> dict[tuple[str, str], str]:
    """Where each type and name is created."""
    subjects = ((statement.subject(), statement.location) for statement in program_of(layout))
    return {(kind, name): location for (kind, _, name), location in subjects if kind}


def schemas_of(layout: Layout) -> set[str]:
    """The schemas that the statements create."""
    return {name for kind, name in locations_of(layout) if kind == "schema"}


def _read_program(layout: Layout) -> Iterator[Statement]:
    objects = 0
    for script in layout.scripts:
        for statement in runnable(script):
            if statement.subject()[2] == header.TABLE:  # as pg_dump prints it
                continue
            if statement.verb == "copy" and statement.rows is None:
                raise statement.invalid("COPY reaches outside the store unless it is FROM STDIN")
            objects += (statement.verb == "create") - (statement.verb == "drop")
            if objects > MAX_OBJECTS:
                raise statement.invalid(f"the layout passes the limit of {MAX_OBJECTS:,} objects")
            yield _without_concurrently(statement)


def _with_local_effect(statement: Statement) -> Statement:
    """A plain SET would outlast the transaction, on a connection that may be the caller's."""
    if re.match(r"set (?!local |constraints |transaction |session (?:auth|char))", statement.words):
        rest = statement.tokens[2 if statement.words.startswith("set session ") else 1 :]
        offset = rest[0].start - statement.tokens[0].start if rest else 0
        return statement._replace(sql=f"SET LOCAL {statement.sql[offset:]}")
    return statement


def _without_concurrently(statement: Statement) -> Statement:
    """No transaction may hold CONCURRENTLY, and a table that nobody sees yet has no use for it."""
    if not (match := re.match(r"(?:create|drop) (?:unique )?index concurrently ", statement.words)):
        return statement
    word, origin = statement.tokens[match[0].count(" ") - 1], statement.tokens[0].start
    sql = statement.sql[: word.start - origin] + statement.sql[word.end - origin :]
    return statement._replace(sql=sql)
