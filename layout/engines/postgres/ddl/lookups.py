"""Looking things up in the two catalogs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from layout.engines.ddl import Side
from layout.engines.postgres.statement import is_about_privileges, path_set_by
from layout.model.catalog import Object
from layout.model.change.grouping import grouped
from layout.model.text import fold
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

KEYS = ("PRIMARY KEY", "UNIQUE")

_LONGEST_NAME = 63  # bytes
_ASIDE = ("SECURITY",)  # an ALTER TABLE with this is made up for afterwards
_ON_CONFLICT = re.compile(r"(?i)\bon\s+conflict\b")


class Written:
    """What is asked of a layout's statements for one object after another."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._about = grouped(statements, lambda each: [(each.kind, each.head.key)])
        self.alterations = [each for each in statements if each.verb == "ALTER"]
        # Whether a name in any of the statements still means at their end what it meant there.
        self.keeps_its_names = not any(
            (each.verb == "ALTER" and "RENAME" in each.words) or path_set_by(each) is not None
            for each in statements
        )
        # The texts of those that may rest on a key.
        self.upserts = [e.sql.lower() for e in statements if _ON_CONFLICT.search(e.sql)]
        self.groupings = [each.sql.lower() for each in statements if "GROUP" in each.words]

    def about(self, kind: str, name: str) -> Sequence[Statement]:
        return self._about.get((kind, name), ())


def said(item: Object) -> dict[str, str]:
    """Its facts by their kinds, other than those of its columns."""
    return {fact.kind: fact.text for fact in item.facts if not fact.column}


def bare(item: Object) -> str:
    return str(item.facts[0].name)


def in_sql(item: Object, name: str = "") -> str:
    return str(item.facts[0].in_sql(name or bare(item)))


def suffixed(name: str, suffix: str) -> str:
    return name.encode()[: _LONGEST_NAME - len(suffix)].decode(errors="ignore") + suffix


def table(objects: Side, key: str) -> Object | None:
    """By its key, or by its name in SQL, as a foreign key has it."""
    if not key:
        return None
    hosts = chain(objects.of_type("table"), objects.of_type("view"))
    found = (item for item in hosts if key in (item.key, in_sql(item)))
    return objects.get(("table", key)) or objects.get(("view", key)) or next(found, None)


def children(objects: Side, parent: Object) -> Sequence[Object]:
    return objects.children_of(parent.key)


def is_partitioned(item: Object) -> bool:
    return "PARTITION BY" in said(item)


def is_in_use(ddl: Ddl, item: Object | None) -> bool:
    """Whether a table needs the online route: it was there before, and stays."""
    return bool(
        ddl.is_online and item and item.identity in ddl.old and item.identity not in ddl.going
    )


def domain_of(objects: Side, type: str) -> Object | None:
    return objects.get(("domain", type)) or next(
        (item for item in objects.of_type("domain") if in_sql(item) == type), None
    )


def base_of(objects: Side, type: str) -> str:
    """A type, with a domain's own in its place."""
    element = type.removesuffix("[]")
    if (domain := domain_of(objects, element)) is None:
        return type
    definition = said(domain)["definition"].removeprefix(f"CREATE DOMAIN {in_sql(domain)} AS ")
    base = re.split(" (?:COLLATE|DEFAULT|NOT NULL)", definition)[0]
    return base_of(objects, base) + type[len(element) :]


def names_any(ddl: Ddl, sql: str, among: set[tuple[str, str]], objects: Side) -> bool:
    """Whether the text may use one of these, other than a table, a view or an index."""
    candidates = (objects[each] for each in among if each[0] not in ("table", "view", "index"))
    return not ddl.mentions(sql).isdisjoint(fold(bare(item)) for item in candidates)


def origin(ddl: Ddl, item: Object) -> Statement | None:
    """The statement with which its author created it."""
    if item.type in ("table", "extension"):
        named = (s for s in ddl.written.about(item.type, bare(item)) if s.verb == "CREATE")
        return next((s for s in named if item.location in ("", s.location)), None)
    found = (s for s in ddl.program.statements if s.verb == "CREATE")
    words = {*item.type.upper().split()}
    return next((s for s in found if words <= s.words and bare(item).split()[0] in s.sql), None)


def as_written(ddl: Ddl, table: Object) -> str:
    """A new table's own statement, if that says it all and can run as it stands. It has what the
    server's rendering spells out or leaves out, such as serial, INHERITS and storage options."""
    is_new = table.identity not in ddl.old or table.identity in ddl.going
    if not (is_new and ddl.written.keeps_its_names) or (written := origin(ddl, table)) is None:
        return ""
    names = ddl.mentions(written.sql)
    name = fold(bare(table))
    for other in (e for e in ddl.written.alterations if fold(e.head.key).startswith(name)):
        is_altered = other.kind in ("table", "sequence") and not is_about_privileges(other)
        if is_altered and other.words.isdisjoint(_ASIDE):
            return ""
    keys = {clause.target for clause in table.clauses if clause.kind == "FOREIGN KEY"}
    keys.discard(table.key)
    others = [each for each in ddl.new.of_type("table") if each.key in keys]
    is_ready = all(
        _keys(ddl.old.get(each.identity, each)) == _keys(each) and not _has_unique_index(ddl, each)
        for each in others
    )
    is_plain = (
        names.isdisjoint({"like", "select", "exists"}) and written.head.schema == table.schema
    )
    return written.sql if is_ready and is_plain else ""


def _keys(table: Object) -> set[str]:
    return {c.meaning for c in table.clauses if c.kind in ("PRIMARY KEY", "UNIQUE")}


def _has_unique_index(ddl: Ddl, table: Object) -> bool:
    """One that is yet to be built, which a foreign key may need."""
    unique = (o for o in ddl.new.attached_to(table.key) if o.sql.startswith("CREATE UNIQUE INDEX"))
    return any(ddl.old.get(o.identity) != o for o in unique)
