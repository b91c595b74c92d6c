"""From the server's facts to objects, each with the statements that create it.

Headers keep facts, so they are a stored format.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from layout.engines.postgres.session import quote
from layout.model.catalog import Catalog, Object, identity_of

# Extra schemas that no real one can be called: what belongs to the database as a whole, the facts
# of owners and privileges, and the names of what the objects refer to in schemas out of sight.
DATABASE, PRIVILEGES, REFERENCES = "pg_database", "pg_privileges", "pg_references"
OF_PRIVILEGES = {"owners": "owner", "grants": "privileges"}  # the kinds that `also_compare` adds
# These kinds count only where the statements have them. A store may have more, or others.
REVOKED, REPLICA_IDENTITY = "revoked", "replica identity"
USUAL_IDENTITY = "REPLICA IDENTITY DEFAULT"  # only a rendering has a fact for it
OF_IDENTITY = "identity privileges"  # those on a column's sequence, which is no object of its own
PRIVILEGE_KINDS = (*OF_PRIVILEGES.values(), REVOKED, OF_IDENTITY)

# What the first revision of the comparison read, and so all that a partial rendering has.
_FIRST_TYPES = (
    "enum domain type sequence table index view function procedure trigger rule policy".split()
)
_LATER_KINDS = (
    "OF",
    "OPTIONS",
    "NO INHERIT",
    "persistence",
    "presence",
    "multirange",
    REPLICA_IDENTITY,
    *PRIVILEGE_KINDS,
)
_RANKS = {name: rank for rank, name in enumerate(["schema", "extension", *_FIRST_TYPES])}
_OF_A_COLUMN = "type,OPTIONS,COLLATE,NOT NULL,NO INHERIT,DEFAULT,GENERATED,IDENTITY".split(",")
_CONSTRAINTS = ("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "EXCLUDE", "NOT NULL")
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
# The words that cannot be a bare column name in some version of PostgreSQL.
_RESERVED = frozenset(
    """all analyse analyze and any array as asc asymmetric authorization binary both case cast
    check collate collation column concurrently constraint create cross current_catalog
    current_date current_role current_schema current_time current_timestamp current_user default
    deferrable desc distinct do else end except exclude false fetch for foreign freeze from full
    grant group having ilike in initially inner intersect into is isnull join lateral leading left
    like limit localtime localtimestamp natural not notnull null offset on only or order outer
    overlaps placing primary references returning right select session_user similar some symmetric
    system_user table tablesample then to trailing true union unique user using variadic verbose
    when where window with""".split()
)


class Fact(NamedTuple):
    type: str
    name: str
    key: str
    table: str  # the table or view that the object is attached to
    column: str  # the column that the fact is about
    kind: str
    label: str  # a constraint's name, a routine's language, "plain" index or "domain" type
    text: str
    columns: tuple[str, ...]
    target: str
    schema: str = ""  # empty for the store's own

    @property
    def is_of_first_revision(self) -> bool:
        return not self.schema and self.type in _FIRST_TYPES and self.kind not in _LATER_KINDS

    @property
    def is_privilege(self) -> bool:
        return self.kind in PRIVILEGE_KINDS

    @property
    def identity(self) -> tuple[str, str]:
        """That of its object."""
        return identity_of(self.type, self.qualified(self.key), self.schema)

    @property
    def row(self) -> tuple[object, ...]:
        return self if self.schema else self[:-1]

    def qualified(self, name: str) -> str:
        """Its own name or its table's, as messages and patterns have it."""
        is_bare = self.schema in ("", DATABASE) or self.type == "schema" or not name
        return name if is_bare else f"{self.schema}.{name}"

    def in_sql(self, name: str) -> str:
        return f"{sql_name(self.schema)}.{sql_name(name)}" if self.schema else sql_name(name)


class Creation(NamedTuple):
    """The statements that make one object, less its privileges. A dump, a draft and a step differ
    in what they put between these parts."""

    create: str  # empty if the server has no statement for it
    postponed: list[str]  # each adds a default or a CHECK that was left out of the CREATE
    alterations: list[str]

    @property
    def statements(self) -> list[str]:
        return [self.create, *self.postponed, *self.alterations]


# Objects by their facts, so that one which is the same on both sides of a comparison is made once.
Made = dict[tuple[Fact, ...], Object]


def facts_from(rows: Iterable[list[Any]]) -> list[Fact]:
    return [Fact(*row[:8], tuple(row[8]), *row[9:11]) for row in rows]  # type: ignore[call-arg]


def facts_of(objects: Catalog) -> list[Fact]:
    return [fact for item in objects for fact in item.facts]


def objects_of(facts: Iterable[Fact], made: Made | None = None) -> list[Object]:
    """In an order that does not depend on the store's history."""
    made = {} if made is None else made
    runs = groupby(sorted(facts, key=_place), attrgetter("type", "schema", "key"))
    each_ones = (tuple(run) for _, run in runs)
    return [made.get(its) or made.setdefault(its, _object(its)) for its in each_ones]


def in_order(objects: Iterable[Object]) -> list[Object]:
    """That of `objects_of`."""
    return sorted(objects, key=lambda item: _place(item.facts[0]))


def extra_schemas_of(objects: Catalog) -> frozenset[str]:
    """What a session must read, and a fingerprint cover, to follow these objects."""
    facts = facts_of(objects)
    found = {fact.schema for fact in facts if fact.schema}
    # A multirange's label is its schema.
    found |= {fact.label for fact in facts if fact.kind == "multirange" and fact.label}
    if any(fact.type not in _FIRST_TYPES or fact.kind == "presence" for fact in facts):
        found.add(DATABASE)
    return frozenset(found | {PRIVILEGES for fact in facts if fact.is_privilege})


def _place(fact: Fact) -> tuple[int, str, str, str, str, str, str]:
    """Columns and parents keep the order that the server gave them."""
    kind = "" if fact.column else fact.kind
    rest = ("", "") if kind in ("", "parent") else (fact.label, fact.text)
    return _RANKS.get(fact.type, len(_RANKS)), fact.type, fact.schema, fact.key, kind, *rest


def _object(facts: tuple[Fact, ...]) -> Object:
    first, sql = facts[0], ";\n".join(creation(facts).statements)
    name, key, table = map(first.qualified, (first.name, first.key, first.table))
    parents = tuple(fact.target for fact in facts if fact.kind == "parent")
    return Object(
        first.type, name, key, table, sql, facts=facts, schema=first.schema, parents=parents
    )


def creation(facts: Sequence[Fact], postponed: Sequence[Fact] = ()) -> Creation:
    """The `postponed` facts are some of those that `can_wait`."""
    at_once = [fact for fact in facts if fact not in postponed]
    additions = [addition(fact) for fact in postponed]
    return Creation(_create(at_once), additions, list(alterations(facts)))


def _create(facts: Sequence[Fact]) -> str:
    said = {fact.kind: fact.text for fact in facts if not fact.column}
    constraints = [constraint(f) for f in facts if is_constraint(f) and not must_wait(f)]
    if "multirange" in said:
        return f"{said['definition'].removesuffix(')')}, {said['multirange']})"
    if "form" not in said:
        return " ".join([said.get("definition", ""), *constraints])
    head = f"CREATE {said['form']} {facts[0].in_sql(facts[0].name)}"
    if "query" in said:
        options = f" WITH ({said['options']})" if "options" in said else ""
        return f"{head}{options} AS\n{said['query']}"
    lines = [" ".join([sql_name(c[0].column), *(fact.text for fact in c)]) for c in columns(facts)]
    body = ",".join(f"\n    {line}" for line in [*lines, *constraints])
    last = ("INHERITS", "PARTITION BY", "SERVER")
    tail = "".join(f" {said[kind]}" for kind in last if kind in said)
    if said["form"] == "TYPE":
        head += " AS"
    return f"{head} ({body}\n){tail}"


def alterations(facts: Sequence[Fact]) -> Iterator[str]:
    """What CREATE cannot say, or must not until other objects exist."""
    bound = next((fact.text for fact in facts if fact.kind == "partition bound"), None)
    for fact in facts:
        if must_wait(fact):
            yield addition(fact)
        elif fact.column:
            continue
        elif fact.kind in ("persistence", "mapping", "firing"):
            yield fact.text
        elif fact.kind == "parent" and bound:
            yield f"ALTER TABLE {fact.text} ATTACH PARTITION {fact.in_sql(fact.name)} {bound}"
        elif fact.kind == "parent":
            yield f"ALTER TABLE {fact.in_sql(fact.name)} INHERIT {fact.text}"
        elif fact.kind in ("row security", "forced row security", "OF"):
            yield f"ALTER TABLE {fact.in_sql(fact.name)} {fact.text}"
        elif fact.kind == "OWNED BY":
            yield f"ALTER SEQUENCE {fact.in_sql(fact.name)} {fact.text}"
        elif fact.kind == "state":
            subject = f"{fact.type.upper()} {sql_name(fact.name)}"
            yield f"ALTER TABLE {fact.in_sql(fact.table)} {fact.text} {subject}"


def privileges_among(facts: Iterable[Fact]) -> list[Fact]:
    """In the order in which to run them. An object that has been given away takes no GRANT."""
    found = (fact for fact in facts if fact.is_privilege and fact.kind != OF_IDENTITY)
    return sorted(found, key=lambda fact: fact.kind == "owner")


def addition(fact: Fact, verb: str = "SET") -> str:
    """Add a constraint to an object that exists, or a clause to one of its columns."""
    kind, name = fact.type.upper(), fact.in_sql(fact.name)
    if fact.column:
        only = "ONLY " if fact.type == "table" else ""
        return f"ALTER {kind} {only}{name} ALTER COLUMN {sql_name(fact.column)} {verb} {fact.text}"
    return f"ALTER {kind} {name} ADD {constraint(fact)}"


def columns(facts: Sequence[Fact]) -> list[list[Fact]]:
    """Each column's facts, its type first."""
    runs = groupby((fact for fact in facts if fact.column), lambda fact: fact.column)
    return [sorted(run, key=lambda fact: _OF_A_COLUMN.index(fact.kind)) for _, run in runs]


def is_constraint(fact: Fact) -> bool:
    return not fact.column and fact.kind in _CONSTRAINTS


def constraint(fact: Fact) -> str:
    return f"CONSTRAINT {sql_name(fact.label)} {fact.text}"


def must_wait(fact: Fact) -> bool:
    """CREATE TABLE would mark a NOT VALID constraint as valid."""
    if not is_constraint(fact):
        return fact.kind == "DEFAULT" and fact.type == "view"
    return fact.kind == "FOREIGN KEY" or fact.text.endswith(" NOT VALID")


def can_wait(fact: Fact) -> bool:
    """A default or a CHECK may call a function that needs its table. It is then added later."""
    return fact.kind in ("DEFAULT", "CHECK") and not must_wait(fact)


def sql_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED else quote(name)
