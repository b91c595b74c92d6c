"""What statements say that they create, and in which schema. Only running them tells all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from layout.engines.postgres.catalog.definitions import DATABASE
from layout.engines.postgres.statement import content_of, is_about_roles, path_set_by
from layout.sql.dialects import POSTGRES
from layout.sql.head import Head, head_of
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, Tokens, at, find, inside, text_of

IF_MISSING, REPLACES = "IF NOT EXISTS", "OR REPLACE"
# In place of a schema, for what belongs to the server and not the database, or holds credentials.
NEVER_COMPARED = "pg_server"

_BEFORE_ITS_TABLE = {"index": "ON", "trigger": "ON", "policy": "ON", "rule": "TO"}
RARER = ("aggregate", "operator", "collation", "statistics", "conversion")
_IN_A_SCHEMA = ("table", "view", "sequence", "type", "domain", "function", "procedure", *RARER)
_LONGER = {"event": "event trigger", "data": "foreign data wrapper", "access": "access method"}
_OF_THE_DATABASE = ("extension", "cast", "publication", "server", "language", "transform", *_LONGER)


class Declaration(NamedTuple):
    kind: str
    schema: str  # empty for the store's own
    name: str
    condition: str  # on which it may be there already


def among(statements: Iterable[Statement]) -> Iterator[Declaration]:
    first = ""  # the schema that the statements have put first on the search path
    for statement in statements:
        tokens = statement.tokens
        if (path := path_set_by(statement)) is not None:
            first = next((name for name in path if not name.startswith("pg_")), "")
            yield Declaration("search path", first, "", IF_MISSING)
        elif statement.verb == "CREATE":
            yield from _created(statement.head, tokens, first)
        elif statement.verb == "ALTER":
            ending = [token.word for token in tokens[-3:-1]]
            if (statement.kind, ending) == ("schema", ["RENAME", "TO"]):
                yield Declaration("schema", tokens[-1].key, tokens[-1].key, "")
            elif ending == ["SET", "SCHEMA"] and statement.kind in _IN_A_SCHEMA:
                yield Declaration(statement.kind, tokens[-1].key, statement.head.key, "")
            elif statement.kind == "publication":
                yield Declaration("publication member", DATABASE, "", "")
            elif statement.kind == "database" or is_about_roles(statement):
                kind = "database" if statement.kind == "database" else "role"
                kind = f"settings of {kind}" if {"SET", "RESET"} & statement.words else kind
                yield Declaration(kind, NEVER_COMPARED, statement.head.key, "")
        elif statement.verb == "DO":
            yield from _in_block(tokens, first)


def _created(head: Head, tokens: Tokens, first: str) -> Iterator[Declaration]:
    kind, schema, name = head.kind, head.schema or first, head.key
    condition = IF_MISSING if "IF" in head.words else REPLACES if "REPLACE" in head.words else ""
    if kind == "schema":
        is_a_roles = head.name.word == "AUTHORIZATION"
        name = at(tokens, find(tokens, "AUTHORIZATION") + 1).key if is_a_roles else name
        schema = name
    elif kind in ("role", "user", "group", "subscription"):
        if (head.name.word, kind) == ("MAPPING", "user"):
            kind, name = "user mapping", "on " + at(tokens, find(tokens, "SERVER") + 1).key
        kind, schema = "role" if kind in ("user", "group") else kind, NEVER_COMPARED
    elif kind in _OF_THE_DATABASE:
        schema, name = DATABASE, content_of(head.name)
        if kind in _LONGER:
            kind, name = _LONGER[kind], at(tokens, find(tokens, head.name.word) + 1).key
        elif kind == "cast":
            name = f"({text_of(inside(tokens))})"
    elif kind in _BEFORE_ITS_TABLE:
        table = find(tokens, _BEFORE_ITS_TABLE[kind]) + 1
        table += at(tokens, table).word == "ONLY"
        schema = tokens[table].key if at(tokens, table + 1).word == "." else first
    elif kind == "operator":
        name = name or head.name.text
    elif kind not in _IN_A_SCHEMA or head.is_temporary:
        return
    if schema in (DATABASE, NEVER_COMPARED) or not schema.startswith("pg_"):
        yield Declaration(kind, schema, name, condition)


def _in_block(tokens: Tokens, first: str) -> Iterator[Declaration]:
    """A block may or may not run a statement, and may hold it in a string, to EXECUTE."""
    for text in (content_of(token) for token in tokens if token.kind == STRING):
        if "create" in text.lower():
            inner = POSTGRES.tokens(text)
            yield from _in_block(inner, first)
            for rest in (inner[i : i + 64] for i, t in enumerate(inner) if t.word == "CREATE"):
                found = _created(head_of(rest, POSTGRES), rest, first)
                yield from (each._replace(condition=IF_MISSING) for each in found if each.name)
