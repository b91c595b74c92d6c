"""A layout's statements, as they run in one database."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256

from layout.catalog import Object
from layout.engines.mysql import lexical, script
from layout.engines.mysql.confinement import Confinement, is_absorbed
from layout.engines.mysql.statement import KINDS, RELATIONS, Statement
from layout.errors import InvalidLayoutError
from layout.header import TABLE
from layout.memo import remember
from layout.source import Layout
from layout.source.files import MAX_OBJECTS

_MOST_DATABASES = 64


class Program:
    def __init__(self, layout: Layout, database: str) -> None:
        self.statements = list(_admitted(layout, database))
        self.objects = _created(self.statements)
        if not self.objects:
            raise InvalidLayoutError(f"{layout.source}: the layout has no objects")
        if len(self.objects) > MAX_OBJECTS:
            raise InvalidLayoutError(f"{layout.source}: more than {MAX_OBJECTS:,} objects")
        if layout.version_query:
            require_query(layout.version_query)

    @cached_property
    def digest(self) -> str:
        """The same for statements that differ only in blanks, comments and keywords' case."""
        digest = sha256()
        for statement in self.statements:
            spelled, before = [], ""
            for token in lexical.scan(statement.sql, escapes=statement.escapes):
                is_keyword = token.word in lexical.RESERVED and before != "."
                spelled.append(before := token.word if is_keyword else token.text)
            digest.update(ascii(spelled).encode())
        return digest.hexdigest()

    def mentions(self, name: str) -> bool:
        return self._words.issuperset(re.findall(r"\w+", name.lower()))

    @cached_property
    def _words(self) -> set[str]:
        defining = (s.sql.lower() for s in self.statements if s.commits)
        return {word for sql in defining for word in re.findall(r"\w+", sql)}

    @cached_property
    def locations(self) -> dict[tuple[str, str], str]:
        """By type and name in lower case. An index's name is `table.index`."""
        indexes = (s for s in self.statements if (s.verb, s.kind) == ("CREATE", "index"))
        return {
            **{("index", f"{s.table}.{s.name}".lower()): s.location for s in indexes},
            **{(item.type, item.name.lower()): item.location for item in self.objects},
        }


def program_of(layout: Layout, database: str) -> Program:
    programs: dict[str, Program] = layout.cache.setdefault("mysql.programs", {})
    if (program := programs.get(database)) is None:
        program = remember(programs, database, Program(layout, database), _MOST_DATABASES)
    return program


def require_query(query: str) -> None:
    words = [token.word for token in lexical.code(query.strip().rstrip(";"))]
    if not words or words[0] not in ("SELECT", "(") or {"INTO", ";"}.intersection(words):
        raise InvalidLayoutError(f"version_query must be one SELECT that only reads, not {query!r}")


def _admitted(layout: Layout, database: str) -> Iterator[Statement]:
    confinement, named, has_objects = Confinement(database), "", False
    for statement in (each for source in layout.scripts for each in script.split(source)):
        if statement.verb == "USE" or statement.kind == "database":
            # Whatever the script calls its database, it means the store.
            name, options = _database_and_options(statement)
            if name and name != (named := named or name):
                raise statement.invalid(f"a layout covers one database, not {named} and {name}")
            if statement.verb == "DROP" and has_objects:
                raise statement.invalid("DROP DATABASE would drop what the layout has created")
            confinement.own.add(name)
            if options:
                yield statement.respelled(f"ALTER DATABASE {options}")
        elif not is_absorbed(statement):
            statement = confinement.admit(statement)
            if statement.is_temporary:
                raise statement.invalid("a temporary table would not outlast an interruption")
            if any(name.lower() == TABLE for _, name in statement.targets):
                raise statement.invalid(
                    f"{TABLE} is the header. Dump with --ignore-table=DATABASE.{TABLE}."
                )
            has_objects = has_objects or statement.verb == "CREATE"
            yield statement


def _database_and_options(statement: Statement) -> tuple[str, str]:
    """The name, and the character set and collation that its tables will inherit."""
    tokens = [token for token in statement.tokens[statement.name_at :] if token.word != "="]
    is_nameless = lexical.at(tokens, 0).word in ("DEFAULT", "CHARACTER", "CHARSET", "COLLATE")
    labels = {"SET": "CHARACTER SET", "CHARSET": "CHARACTER SET", "COLLATE": "COLLATE"}
    options = (
        f"{labels[token.word]} {lexical.at(tokens, index + 1).text}"
        for index, token in enumerate(tokens)
        if token.word in labels
    )
    return "" if is_nameless else statement.name, " ".join(options)


def _created(statements: list[Statement]) -> list[Object]:
    """The names that are left at the end."""
    objects: dict[tuple[bool | str, str], Object] = {}
    for statement in statements:
        kind, name = statement.kind, statement.name
        space = kind in RELATIONS or kind
        if statement.verb == "CREATE" and kind in KINDS - {"index"}:
            made = Object(kind, name, name, statement.table, location=statement.location)
            objects[space, name] = made
        elif statement.verb == "DROP" and kind != "index":
            for _, name in statement.targets:
                objects.pop((space, name), None)
        for old, new in statement.renames:
            if moved := objects.pop((space, old), None):
                objects[space, new] = moved._replace(name=new, key=new)
    return list(objects.values())
