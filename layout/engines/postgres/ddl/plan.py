"""PostgreSQL's statements for the planner."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from layout.engines import ddl
from layout.engines.ddl import Change, Hazard, Stage
from layout.engines.postgres.catalog import calls, definitions, normalise, privileges
from layout.engines.postgres.catalog.dependencies import Graph
from layout.engines.postgres.ddl import (
    conversions,
    costs,
    counters,
    grants,
    hazards,
    lookups,
    options,
    phases,
)
from layout.engines.postgres.ddl.kinds import columns, indexes, objects, tables, types
from layout.engines.postgres.ddl.lookups import said
from layout.engines.postgres.ddl.rows import Rows
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.session import PostgresSession
from layout.engines.program import Program
from layout.model.catalog import Catalog, Column, Object
from layout.model.change.alteration import Alteration
from layout.model.text import fold
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, at

# These may rest on an operator or a cast, which they do not name. So they come later.
_LATE = ("table", "view", "index", "statistics", "trigger", "rule", "policy")
_WRITERS = {
    "table": tables,
    "index": indexes,
    **dict.fromkeys(("enum", "domain", "type", "sequence"), types),
}
_RENDERED_BODY = re.compile(r"\nAS (\$(?:function|procedure)x*\$).*?\1", re.DOTALL)
_IN_LIST = re.compile(
    r"""\(((?:(?:\w+|"[^"]*")\.)?(?:\w+|"[^"]*"))\)::text (= ANY|<> ALL) """
    r"\(\(ARRAY\[((?:'(?:[^']|'')*'::character varying(?:, )?)+)\]\)::text\[\]\)"
)


class Ddl(ddl.Ddl):
    session: PostgresSession
    places_columns = False
    usual_collation = 'COLLATE "default"'

    def __init__(
        self,
        session: PostgresSession,
        old: Catalog,
        new: Catalog,
        is_online: bool = False,
        program: PostgresProgram | None = None,
        *,
        is_repair: bool = False,
    ) -> None:
        self._store = old = _redetailed(session, calls.as_declared(session, old, new), old)
        self.also_compare = program.also if program else ()
        super().__init__(session, old, new, is_online, program, is_repair=is_repair)
        self._renames = list(objects.renamed(self)) if program else []

    def units(self, catalog: Catalog) -> Catalog:
        also = self.also_compare
        kept = privileges.kept(privileges.resolved(catalog, self._store) if also else catalog, also)
        detailed = _redetailed(self.session, kept, catalog)
        return sorted(
            detailed, key=lambda item: _LATE.index(item.type) if item.type in _LATE else -1
        )

    @cached_property
    def written(self) -> lookups.Written:
        return lookups.Written(self.program.statements)

    @cached_property
    def taken(self) -> set[str]:
        """The names of the new objects, and of their constraints."""
        return {name for o in self.new.values() for f in o.facts for name in (f.name, f.label)}

    @cached_property
    def referred_to(self) -> set[str]:
        """The keys of the old tables that a foreign key refers to."""
        return {clause.target for item in self.old.values() for clause in item.clauses}

    def name(self, name: str) -> str:
        return definitions.sql_name(name)

    def source(self, table: Object) -> str:
        fact = table.facts[0]
        return str(fact.in_sql(table.local_name))

    def terminated(self, sql: str) -> str:
        return f"{sql};"

    def mentions(self, sql: str) -> set[str]:
        """Not the names in a routine's quoted body, nor the table that owns a sequence."""
        if sql.startswith("CREATE SEQUENCE "):
            sql = sql.partition(";\n")[0]
        elif sql.startswith(("CREATE OR REPLACE FUNCTION ", "CREATE OR REPLACE PROCEDURE ")):
            sql = _RENDERED_BODY.sub("\nAS", sql)  # tokenizing it would take long, for nothing
        tokens, names = self.dialect.tokens(sql), set()
        for index, token in enumerate(tokens):
            if token.kind == STRING and at(tokens, index + 2).word.startswith("REG"):
                names |= self.mentions(token.value)
            elif token.kind != STRING:
                names.add(fold(token.key or token.word))
        return names

    def holds_rows(self, item: Object) -> bool:
        return item.type == "table" and said(item).get("form") != "FOREIGN TABLE"

    def keeper(self, table: Object) -> Object:
        parent = lookups.table(self.old, table.parents[0]) if table.parents else None
        return self.keeper(parent) if parent and lookups.is_partitioned(parent) else table

    def may_convert(self, old: Column, new: Column) -> bool:
        return not conversions.is_widening(old.type, new.type)

    def needs_value(self, column: Column) -> bool:
        domain = lookups.domain_of(self.new, column.type)
        return super().needs_value(column) and not (domain and " DEFAULT " in domain.sql)

    def unsettled(self, change: Alteration) -> Collection[str]:
        if change.old.type != "table":
            return ()
        keys = tables.unkeyed(self, change)
        return {*map(fold, (*keys, *columns.remade(self, change), *columns.retyped(change)))}

    @cached_property
    def _needs(self) -> set[tuple[tuple[str, str], tuple[str, str]]]:
        graph = Graph(self.session)
        known = {address: identity for identity, address in graph.addresses.items()}
        needs = (need for need in graph.needs if {*need[:2]} <= known.keys())
        return {(known[need.later], known[need.earlier]) for need in needs}

    def is_bound(self, dependent: Object, to: Object, columns: Collection[str]) -> bool:
        is_attached = to.key in (dependent.table, *dependent.parents) and to.type == "table"
        if not (is_attached or (dependent.identity, to.identity) in self._needs):
            return False
        if dependent.type == "sequence":
            return False
        return not columns or tables.is_in_the_way(self, dependent, to, columns)

    def create(self, item: Object) -> Iterator[Change]:
        yield from _as_one_writes(self, item, _WRITERS.get(item.type, objects).create(self, item))
        yield from grants.of_new(self, item)

    def drop(self, item: Object) -> Iterable[Change]:
        changes: Iterable[Change] = _WRITERS.get(item.type, objects).drop(self, item)
        return changes

    def can_alter(self, change: Alteration) -> bool:
        is_same = change.old.sql == change.new.sql  # but for its privileges
        if "validity" in lookups.said(change.old).keys() ^ lookups.said(change.new).keys():
            is_same = is_same and not indexes.is_of_partitioned(self, change.old)
        return is_same or bool(_WRITERS.get(change.new.type, objects).can_alter(self, change))

    def alter(self, change: Alteration) -> Iterator[Change]:
        rest = change._replace(
            lost=[clause for clause in change.lost if clause.kind not in grants.KINDS],
            gained=[clause for clause in change.gained if clause.kind not in grants.KINDS],
        )
        if change.old.sql != change.new.sql or change.changed or rest.lost or rest.gained:
            writer = _WRITERS.get(change.new.type, objects)
            yield from _as_one_writes(self, change.new, writer.alter(self, rest))
        yield from grants.altered(self, change)

    def seed(self, statement: Statement) -> list[str]:
        return tables.copied(statement) if statement.verb == "COPY" else [statement.sql]

    def finish(self, earlier: Program | None, created: Catalog) -> Iterator[Change]:
        yield from (Change(Stage.DETACH, sql) for sql in self._renames)
        routines = (o for o in self.new.values() if o.type in ("function", "procedure"))
        made = {item.identity for item in created}
        if any(item.identity in made or self.old.get(item.identity) != item for item in routines):
            yield Change(Stage.DETACH, "SET check_function_bodies = off")  # they need no order
        yield from grants.uncompared(self, earlier, created)
        yield from indexes.of_changed_routines(self)
        if earlier:
            yield from options.changes(self, earlier)
        yield from counters.settings(self, earlier, created)

    def hazards(self, step: Sequence[Statement]) -> Iterable[Hazard]:
        return hazards.among(self, step)

    def meter(self) -> costs.Meter:
        return costs.Meter(self.session)

    def rows(self) -> Rows:
        return Rows(self.session)

    def arranged(self, changes: list[Change]) -> list[Change]:
        return phases.arranged(self, changes)

    def ahead(self) -> list[tuple[str, str]]:
        return list(indexes.ahead(self))

    def move(self, table: Object, schema: str) -> list[str]:
        name = self.name(schema or self.session.home)
        is_there = not schema or any(item.schema == schema for item in self.old.values())
        creation = [] if is_there else [f"CREATE SCHEMA IF NOT EXISTS {name}"]
        return [*creation, f"ALTER TABLE {self.source(table)} SET SCHEMA {name}"]

    def rename_type(self, old: str, new: str) -> list[str] | None:
        return types.renaming(self, old, new)


def _redetailed(session: PostgresSession, edited: Catalog, given: Catalog) -> Catalog:
    """An object that is edited loses its details."""
    was = {item.identity: item for item in given}
    return [o if was.get(o.identity) is o else normalise.detailed(session, [o])[0] for o in edited]


def _as_one_writes(ddl: Ddl, item: Object, changes: Iterable[Change]) -> Iterator[Change]:
    """IN on a varchar is rendered as an array, which the server would read back in a third form."""

    def plain(found: re.Match[str]) -> str:
        if any(found[0] in statement.sql for statement in ddl.program.statements):
            return found[0]  # these are the author's own words
        values = re.sub(r"('(?:[^']|'')*')::character varying", r"\1", found[3])
        return f"{found[1]} {'IN' if found[2] == '= ANY' else 'NOT IN'} ({values})"

    is_code = item.type in ("function", "procedure")
    return (c if is_code else c._replace(sql=_IN_LIST.sub(plain, c.sql)) for c in changes)
