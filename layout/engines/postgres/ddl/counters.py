"""The counters of sequences and identity columns. No rollback undoes a setval()."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl.lookups import bare, in_sql, said
from layout.engines.postgres.statement import spelled
from layout.engines.program import Program, added
from layout.model.catalog import Catalog, Column, Object
from layout.model.change.alteration import traits
from layout.sql.statement import Statement
from layout.sql.tokens import STRING, literal

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_BOUNDS = re.compile(r"START WITH (\S+) INCREMENT BY \S+ MINVALUE (\S+) MAXVALUE (\S+)")
_COUNTER = "SELECT pg_catalog.pg_sequence_last_value(pg_catalog.to_regclass({}))"


def settings(ddl: Ddl, earlier: Program | None, created: Catalog) -> Iterator[Change]:
    """The statements that set a counter, after the seed rows. One that is in use is set only by a
    statement that is new in this version."""
    fresh = {*added(earlier.statements, ddl.program.statements)} if earlier else set()
    old = {bare(item) for item in ddl.old.values() if item.identity not in ddl.going}
    new = {name: item for item in created for name in _counters_of(item) if name not in old}
    for statement in ddl.program.statements:
        if (name := _set_by(ddl, statement)) in new:
            yield Change(Stage.LINK, statement.sql)
            yield from (each._replace(stage=Stage.LINK) for each in of_new(ddl, new[name]))
        elif name and statement in fresh:
            text = f"the statement at {statement.location} sets a counter that is in use"
            yield Change(Stage.LINK, statement.sql, [Doubt(text)])


def _counters_of(item: Object) -> list[str]:
    """The names by which a statement may set the counter of a sequence, or those of a table."""
    own = [f"{bare(item)}_{c.name}_seq" for c in item.columns if "IDENTITY" in traits(c)]
    return [bare(item), *own] if item.type in ("table", "sequence") else []


def _set_by(ddl: Ddl, statement: Statement) -> str:
    """The name of the sequence, or of the table, whose counter it sets."""
    words = spelled(statement) if statement.verb in ("SELECT", "ALTER") else ""
    if re.match(r"select (pg_catalog \. )?setval ", words):
        name = next((token.value for token in statement.tokens if token.kind == STRING), "")
        return ddl.dialect.tokens(name)[-1].key if name.strip() else ""
    is_restart = re.fullmatch(r"alter (sequence|table) [^,]* restart( with)?[ \d-]*", words)
    return statement.head.key if is_restart else ""


def of_new(ddl: Ddl, sequence: Object) -> Iterator[Change]:
    """A new sequence starts after the values of the stored columns that draw on it."""
    name = literal(in_sql(sequence))
    for table in (item for item in ddl.new.values() if ddl.holds_rows(item)):
        had = {c.key for c in ddl.old[table.identity].columns} if table.identity in ddl.old else ()
        for column in (each for each in table.columns if each.key in had):
            owner = f"OWNED BY {in_sql(table)}.{sql_name(column.name)}"
            if f"nextval({name}" in column.text or said(sequence).get("OWNED BY") == owner:
                yield from catch_up(name, table, column)


def catch_up(sequence: str, table: Object, column: Column) -> Iterator[Change]:
    """A new counter must not give out the values that a column has."""
    if column.type in ("smallint", "integer", "bigint"):
        last = f"max({sql_name(column.name)})"
        query = f"SELECT setval({sequence}, {last}) FROM {in_sql(table)}"
        yield Change(Stage.CONSTRAIN, f"{query} HAVING {last} >= nextval({sequence})")


def bounds(definition: str) -> tuple[int, ...]:
    """Its start, its least value and its greatest."""
    return tuple(map(int, _BOUNDS.findall(definition)[0]))


def restart(ddl: Ddl, old: str, new: str, name: str, sequence: str) -> list[Doubt]:
    """The server refuses new bounds that leave the counter outside them. `sequence` is an
    expression for its name. Only a repair sees the real counter."""
    counter, (first, low, high) = ddl.session.value(_COUNTER.format(sequence)), bounds(new)
    if low <= (bounds(old)[0] if counter is None else counter) <= high:
        return []
    text = f"the counter of {name} starts again at {first}, so it may repeat a value"
    is_unused = f"to_regclass({sequence}) IS NOT NULL AND ({_COUNTER.format(sequence)}) IS NULL"
    return [Doubt(text, name, f"SELECT (NOT ({is_unused}))::int", is_loss=False)]
