"""Scripts as applications ship them, reduced to the statements that make a store."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256

from layout.engines.postgres.catalog.definitions import DATABASE, PRIVILEGES
from layout.engines.postgres.scratch import declarations
from layout.engines.postgres.scratch.declarations import NEVER_COMPARED, Declaration
from layout.engines.postgres.statement import (
    ends_transaction,
    is_concurrent,
    path_set_by,
    revokes_unseen,
    setting_of,
    spelled,
)
from layout.engines.program import Program
from layout.model import header
from layout.source import Layout
from layout.source.files import Script
from layout.sql import reader
from layout.sql.dialects import POSTGRES
from layout.sql.head import name_after
from layout.sql.statement import Statement
from layout.sql.tokens import COMMAND, NAME, at, cut

DIALECT = POSTGRES

_LATER = re.compile(
    r"create (?:text search \w+|unlogged sequence|foreign table) \S+|alter sequence .* set unlogged"
    r"|(?:create|alter) (?:unlogged )?table .*?"
    r"(?: not null (?:\S+ )?no inherit|(?<!partition) of \S+$)"
    r"|create type .* multirange_type_name"
)
_HOLD_NOTHING = ("schema", "search path")
_SHOW_USE = "table view sequence type domain function procedure".split()
# These match what `spelled` gives. sqlglot's parser knows none of these statements.
_HARMLESS_COMMANDS = re.compile(r"\\(?:restrict|unrestrict|echo|unset|set ON_ERROR_STOP)\b")
_BOUNDARY = re.compile(
    r"(?:begin|start transaction|commit|end)(?: (?:work|transaction|isolation|level|serializable"
    r"|repeatable|read|committed|write|not|deferrable|,))*"
)
# How long to wait and how to talk to the server are the caller's choices, not the script's.
_TIMEOUT = re.compile(r"(?:re)?set (?:session |local )?\w+_timeout\b")  # but a step may choose
_NOT_THE_SCRIPTS = re.compile(
    r"(?:re)?set (?:session |local )?(?:client_encoding|names|default_with_oids)\b"
    r"|(?:vacuum|analyze)\b(?!.* (?:create|alter|insert) )"
)


def program(layout: Layout, database: str) -> PostgresProgram:
    return PostgresProgram(layout)


class PostgresProgram(Program):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, POSTGRES, _effective(layout))
        self.also = layout.also_compare

    def text(self) -> str:
        texts = (
            f"{s.sql};" if s.rows is None else f"{s.sql};\n{s.rows}\\." for s in self.statements
        )
        return "\n\n".join(texts) + "\n"

    @cached_property
    def digest(self) -> str:
        """Equal for statements that differ only in comments, spacing and the case of words."""
        written = (each for each in self.statements if not isinstance(each, _Reset))
        parts = [(spelled(statement), statement.rows) for statement in written]
        return sha256(ascii([*parts, *sorted(self.also)]).encode()).hexdigest()

    @cached_property
    def declared(self) -> list[Declaration]:
        return list(declarations.among(self.statements))

    @cached_property
    def revokes(self) -> bool:
        """Whether what they revoke must be followed. Comparing all grants covers that."""
        found = (each.verb == "REVOKE" or revokes_unseen(each) for each in self.statements)
        return "grants" not in self.also and any(found)

    @cached_property
    def schemas(self) -> set[str]:
        """Those that the statements create."""
        return {each.name for each in self.declared if each.kind == "schema"}

    def elsewhere(self, home: str) -> list[Declaration]:
        return [each for each in self.declared if each.schema not in ("", home, NEVER_COMPARED)]

    @property
    def never_compared(self) -> list[str]:
        found = (each for each in self.declared if each.schema == NEVER_COMPARED)
        return list(dict.fromkeys(f"{each.kind} {each.name}" for each in found))

    def is_at_home(self, home: str) -> bool:
        """Whether any object is declared in the store's own schema."""
        return any(
            each.schema in ("", home) and each.kind not in _HOLD_NOTHING for each in self.declared
        )

    def extra_schemas(self, home: str) -> frozenset[str]:
        named = {each.schema for each in self.elsewhere(home)}
        return frozenset(named | {PRIVILEGES} if self.also or self.revokes else named)

    def own_schemas(self, home: str) -> frozenset[str]:
        made = (each for each in self.elsewhere(home) if each.kind == "schema")
        return frozenset(each.name for each in made if not each.condition) - {"public"}

    def traces(self, home: str) -> frozenset[tuple[str, str]]:
        """What is created only if it is missing may be shared by many stores, unless it is all
        that there is to a store."""
        may_share = self.is_at_home(home)
        return frozenset(
            (each.schema, each.name)
            for each in self.elsewhere(home)
            if each.kind in _SHOW_USE and each.schema != DATABASE
            if not (may_share and each.condition)
        )

    def beyond_first_revision(self, home: str) -> Iterator[str]:
        """What the statements create that the first revision of the comparison did not read."""
        yield from self.never_compared
        for each in self.declared:
            if each.schema not in ("", home, DATABASE, NEVER_COMPARED):
                yield f"schema {each.schema}"
            elif each.schema == DATABASE or each.kind in declarations.RARER:
                yield f"{each.kind} {each.name}"
        for statement in self.statements:
            if found := statement.verb in ("CREATE", "ALTER") and _LATER.match(spelled(statement)):
                yield f"{statement.location}: {found[0]:.60}"


def runnable(script: Script, *, is_step: bool = False) -> Iterator[Statement]:
    """The statements, less those that only steer psql or the connection. Only a step keeps its
    BEGIN and COMMIT."""
    for statement in reader.read(script, POSTGRES):
        words = spelled(statement)
        if statement.tokens[0].kind == COMMAND:
            if not _HARMLESS_COMMANDS.match(words):
                raise statement.invalid(
                    f"{words.split()[0]} is a command of psql, not SQL. Remove it, or run the "
                    "script with psql once and take `layout dump` of the result as the layout."
                )
        elif statement.tokens[0].kind != NAME and statement.verb != "(":
            raise statement.invalid(f'syntax error at or near "{statement.tokens[0].text:.40}"')
        elif _BOUNDARY.fullmatch(words):
            if is_step:
                yield statement
        elif _NOT_THE_SCRIPTS.match(words) or (_TIMEOUT.match(words) and not is_step):
            continue
        elif ends_transaction(statement):
            raise statement.invalid(
                f"this {statement.verb} cannot be part of the one transaction "
                "in which all the statements run"
            )
        elif re.match(r"set .*standard_conforming_strings \S+ '?(?:off|false)", words):
            raise statement.invalid("standard_conforming_strings must stay on: write E'...'")
        else:
            yield made_local(statement)


def made_local(statement: Statement) -> Statement:
    """A plain SET would outlast the transaction, on a connection that may be the caller's."""
    words = spelled(statement) if statement.verb == "SET" else ""
    if not re.match(r"set (?!local |constraints |transaction |session (?:auth|char))", words):
        return statement
    if statement.sql.upper().startswith("SET LOCAL "):  # its tokens are still its author's
        return statement
    rest = at(statement.tokens, 2 if words.startswith("set session ") else 1)
    return _run_as(statement, f"SET LOCAL {statement.sql[rest.start :]}")


class _Reset(Statement):
    """It stands between two files, and so is part of a snapshot, which is one file."""


def _each_afresh(scripts: Iterable[Script]) -> Iterator[Statement]:
    """What a file sets ends with it, as under `psql -f`."""
    changed: set[str] = set()
    for script in scripts:
        for name in sorted(changed):
            yield _Reset(f"SET LOCAL {name} TO DEFAULT", POSTGRES, script.source, 1)
        changed = set()
        for statement in runnable(script):
            if path_set_by(statement):
                changed.add("search_path")
            elif setting := setting_of(statement):
                changed.add(setting)
            yield statement


def _effective(layout: Layout) -> Iterator[Statement]:
    for statement in _each_afresh(layout.scripts):
        if _is_about_header(statement):
            continue
        if statement.verb == "COPY" and statement.rows is None:
            raise statement.invalid("COPY reaches outside the store unless it is FROM STDIN")
        # No transaction may hold that word, and a table that nobody sees yet has no use for it.
        yield at_once(statement) if statement.kind == "index" else statement


def at_once(statement: Statement) -> Statement:
    """Without CONCURRENTLY."""
    if not is_concurrent(statement):
        return statement
    word = next(token for token in statement.tokens if token.word == "CONCURRENTLY")
    return _run_as(statement, cut(statement.sql, [(word.start, word.end)]))


def _run_as(statement: Statement, sql: str) -> Statement:
    """It keeps the tokens that its author wrote, which are what headers have a digest of."""
    return Statement(sql, POSTGRES, statement.source, statement.line, statement.tokens)


def _is_about_header(statement: Statement) -> bool:
    """As pg_dump prints it."""
    if statement.kind == "policy":
        return header.TABLE in (token.key for token in statement.tokens[:8])
    if statement.verb in ("GRANT", "REVOKE"):
        return "TABLE" in statement.words and name_after(statement.tokens, "ON") == header.TABLE
    is_printed = statement.verb in ("CREATE", "ALTER", "INSERT", "COPY")
    return is_printed and statement.head.key == header.TABLE
