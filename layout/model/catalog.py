"""What a layout declares or a store holds, in terms that belong to no engine.

An engine fills these in so that equal strings mean equal behaviour. A `key` is a name as the engine
matches it; `name` and `text` are as someone wrote them, and only appear in messages.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Clause(NamedTuple):
    """One thing that an object or column says: a constraint, an option, a body."""

    kind: str
    meaning: str
    text: str
    name: str = ""  # the key of a constraint's name
    columns: tuple[str, ...] = ()  # the keys of the columns that a key constrains
    target: str = ""  # the key of the table that a foreign key refers to


class Column(NamedTuple):
    name: str
    key: str
    type: str
    storage: str  # equal for type names that hold values alike
    text: str  # the definition, less the name
    clauses: tuple[Clause, ...] = ()
    harmless: bool = False  # a write that leaves this column out cannot fail because of it
    optional: bool = False  # such a write gives it a value that it takes, or computes one


class Object(NamedTuple):
    """A table, index, trigger, view, or whatever else the engine has."""

    type: str
    name: str
    key: str  # unique among the objects of its type and schema
    table: str = ""  # the key of the table or view that it is attached to, if any
    sql: str = ""
    parts: tuple[str, ...] = ()  # storage that the engine keeps for it, such as shadow tables
    location: str = ""  # "file:line" of its statement
    columns: tuple[Column, ...] = ()
    clauses: tuple[Clause, ...] = ()
    harmless: bool = False  # no write to another table can fail because of it
    positional: bool = False  # a trigger inserts into it without naming its columns
    facts: tuple[Any, ...] = ()  # what the engine said of it, where that is more than one text
    schema: str = ""  # where it is, unless that is the store's own schema. Its name then has it.
    parents: tuple[str, ...] = ()  # the keys of the tables that it is a child or a partition of
    partition_of: str = ""  # the key of its parent, if it adds no rule to those of the parent

    @property
    def identity(self) -> tuple[str, str]:
        return identity_of(self.type, self.key, self.schema)

    @property
    def local_name(self) -> str:
        """Without its schema."""
        return self.name.removeprefix(f"{self.schema}.")

    @property
    def local_table(self) -> str:
        return self.table.removeprefix(f"{self.schema}.")

    @property
    def stored(self) -> tuple[str, ...]:
        """All that a store holds of an object that is kept as text."""
        return self.type, self.name, self.key, self.table, self.sql, *self.parts


Catalog = Sequence[Object]


def identity_of(type: str, key: str, schema: str) -> tuple[str, str]:
    """A key alone does not tell `a."b.c"` from `"a.b".c`. No name can hold a NUL."""
    return type, f"{schema}\0{key}" if schema else key
