"""Scripts as applications ship them, reduced to the statements that make a store."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256

from layout.engines.mysql.catalog.inspect import COMPARED
from layout.engines.mysql.catalog.meaning import RESERVED
from layout.engines.mysql.confinement import Confinement, is_absorbed, reaches_out
from layout.engines.mysql.secrecy import concealment
from layout.engines.mysql.statement import commits, is_temporary, targets
from layout.engines.program import Program
from layout.model.catalog import Catalog
from layout.model.header import TABLE
from layout.source import Layout
from layout.sql import outline, reader
from layout.sql.dialects import MYSQL
from layout.sql.head import HAVE_BODIES, head_of
from layout.sql.statement import Statement
from layout.sql.tokens import at

DIALECT = MYSQL

_VERSIONED_COMMENT = re.compile(r"/\*[MT]?!")


def program(layout: Layout, database: str) -> MysqlProgram:
    return MysqlProgram(layout, database)


class MysqlProgram(Program):
    def __init__(self, layout: Layout, database: str) -> None:
        super().__init__(layout, MYSQL, _admitted(layout, database))
        self.key_of_text = concealment.key_of_text(layout)

    def text(self) -> str:
        return join(statement.sql for statement in self.statements)

    @cached_property
    def names(self) -> Catalog:
        # To the outline, a package and its body are one object.
        bodies = [s for s in self.statements if s.kind == "package" and "BODY" in s.head.words]
        found = outline.named(s for s in self.statements if s not in bodies)
        packages = {item.key for item in found if item.type == "package"}
        found += (
            o._replace(type="package body") for o in outline.named(bodies) if o.key in packages
        )
        return [item for item in found if item.type in COMPARED]

    @cached_property
    def digest(self) -> str:
        """The same for statements that differ only in blanks, comments and keywords' case."""
        return sha256("".join(self._spellings).encode()).hexdigest()

    @cached_property
    def key(self) -> bytes:
        """Statements with the same digest have the same key."""
        return concealment.key_from(self._spellings)

    @cached_property
    def _spellings(self) -> list[str]:
        found = []
        for statement in self.statements:
            spelled, before = [], ""
            # Those of a versioned comment count too, and `tokens` leaves them out.
            has_marks = _VERSIONED_COMMENT.search(statement.sql)
            tokens = statement.dialect.scan(statement.sql) if has_marks else statement.tokens
            for token in tokens:
                is_keyword = token.word in RESERVED and before != "."
                spelled.append(before := token.word if is_keyword else token.text)
            found.append(ascii(spelled))
        return found

    @property
    def depends_on_database(self) -> bool:
        return any(map(reaches_out, self.statements))

    def mentions(self, name: str) -> bool:
        return self._words.issuperset(re.findall(r"\w+", name.lower()))

    @cached_property
    def _words(self) -> set[str]:
        defining = (s.sql.lower() for s in self.statements if commits(s))
        return {word for sql in defining for word in re.findall(r"\w+", sql)}


def join(statements: Iterable[str]) -> str:
    return "\n\n".join(map(_terminated, statements)) + "\n"


def _terminated(sql: str) -> str:
    if ";" not in sql or head_of(MYSQL.code(sql), MYSQL).kind not in HAVE_BODIES:
        return f"{sql};"
    delimiter = "$$"
    while delimiter in sql:
        delimiter += "$"
    return f"DELIMITER {delimiter}\n{sql}\n{delimiter}\nDELIMITER ;"


def writes_header(statement: Statement) -> bool:
    return TABLE in statement.sql.lower() and any(n.lower() == TABLE for _, n in targets(statement))


def _admitted(layout: Layout, database: str) -> Iterator[Statement]:
    confinement, named, has_objects = Confinement(database), "", False
    for statement in (each for source in layout.scripts for each in reader.read(source, MYSQL)):
        if statement.verb == "USE" or statement.kind == "database":
            # Whatever the script calls its database, it means the store.
            name, options = _database_and_options(statement)
            if name and name != (named := named or name):
                raise statement.invalid(f"a layout covers one database, not {named} and {name}")
            if statement.verb == "DROP" and has_objects:
                raise statement.invalid("DROP DATABASE would drop what the layout has created")
            confinement.own.add(name)
            if options:
                yield statement.rewritten(f"ALTER DATABASE {options}")
        elif not is_absorbed(statement):
            statement = confinement.admit(statement)
            if is_temporary(statement):
                raise statement.invalid("a temporary table would not outlast an interruption")
            if writes_header(statement):
                raise statement.invalid(
                    f"{TABLE} is the header. Dump with --ignore-table=DATABASE.{TABLE}."
                )
            has_objects = has_objects or statement.verb == "CREATE"
            yield statement


def _database_and_options(statement: Statement) -> tuple[str, str]:
    """The name, and the character set and collation that its tables will inherit."""
    tokens = [t for t in statement.tokens if t.start >= statement.head.name.start and t.word != "="]
    is_nameless = at(tokens, 0).word in ("DEFAULT", "CHARACTER", "CHARSET", "COLLATE")
    labels = {"SET": "CHARACTER SET", "CHARSET": "CHARACTER SET", "COLLATE": "COLLATE"}
    options = (
        f"{labels[token.word]} {at(tokens, index + 1).text}"
        for index, token in enumerate(tokens)
        if token.word in labels
    )
    return "" if is_nameless else statement.head.key, " ".join(options)
