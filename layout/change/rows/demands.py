"""What new constraints demand of the rows that are there."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from layout.change.rows import queries
from layout.change.rows.future import BLANK, Future, is_unenforced
from layout.engines.ddl import Ddl
from layout.engines.probes import Conversion
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import Alteration, is_generated, traits
from layout.model.text import fold
from layout.sql.tokens import Tokens, at, find, inside, split, text_of

KEYS = ("PRIMARY KEY", "UNIQUE")


class Demand(NamedTuple):
    table: Object
    columns: Sequence[str]  # the keys of those that it concerns
    rule: str  # in words
    query: str  # finds the rows that break it, in the store as it is. Empty if there is none.
    label: str = ""  # the name of its constraint or index
    lacks_value: bool = False  # it is a new column, which nothing fills
    conversion: Conversion | None = None  # in place of a query: only the engine can find the rows
    computes: str = ""  # an expression over the store's table, which may raise an error


class Demands:
    """Those on one table. `parent_of` gives the table that a foreign key refers to."""

    def __init__(
        self, ddl: Ddl, future: Future, parent_of: Callable[[Clause], Future | None]
    ) -> None:
        self._ddl, self._future, self._parent_of = ddl, future, parent_of

    def _demand(self, rule: str, concerned: str, query: str, label: str = "") -> Demand:
        columns = self._future.named_in(concerned)
        return Demand(self._future.table, columns, " ".join(rule.split()), query, fold(label))

    def of_required(self, name: str, *, is_new: bool = False) -> Demand:
        column = self._ddl.name(name)
        rule = f"NOT NULL of {'the new column' if is_new else 'column'} {name}"
        query = queries.where(self._future, f"{column} IS NULL")
        return self._demand(rule, column, query)._replace(lacks_value=is_new)

    def of_clause(self, clause: Clause) -> Iterator[Demand]:
        future, text, tokens = self._future, clause.text, self._ddl.dialect.tokens(clause.text)
        columns = [self._ddl.name(column) for column in clause.columns]
        is_blank = bool(columns) and future.is_blank(clause.columns)
        if is_unenforced(tokens):
            return
        if clause.kind == "CHECK" and text.endswith("NO INHERIT"):
            query = ""
        elif clause.kind == "CHECK":
            query = queries.where(future, f"NOT ({text_of(inside(tokens))})")
        elif clause.kind == "NOT NULL":
            query = queries.where(future, f"{columns[0]} IS NULL")
        elif clause.kind in ("EXCLUDE", "STRICT", "partition bound"):
            query = ""
        elif clause.kind == "WITHOUT ROWID":  # only then does SQLite keep NULL out of the key
            query = queries.where(future, " OR ".join(f"{name} IS NULL" for name in columns))
        elif clause.kind == "FOREIGN KEY" and not is_blank:
            query = self._orphans(clause, tokens)
        elif clause.kind in KEYS and not (is_blank and queries.has_distinct_nulls(tokens)):
            query = queries.twins(future, queries.terms_of(future, tokens) or columns, tokens)
        else:
            return
        concerned = " ".join(columns) if clause.kind == "FOREIGN KEY" else text
        demand = self._demand(text, concerned, query, clause.name)
        if clause.kind == "CHECK" and query:
            demand = demand._replace(computes=future.rewritten(text_of(inside(tokens))) or "")
        yield demand

    def of_index(self, name: str, sql: str) -> Iterator[Demand]:
        future, tokens = self._future, self._ddl.dialect.tokens(sql)
        terms = queries.terms_of(future, tokens)
        is_blank = all(future.rewritten(term) == BLANK for term in terms)
        is_key = at(tokens, 1).word == "UNIQUE" and not (
            is_blank and queries.has_distinct_nulls(tokens)
        )
        query = queries.twins(future, terms, tokens) if is_key else ""
        rule = f"{'unique index' if is_key else 'index'} {name}"
        demand = self._demand(rule, " ".join(terms), query, name.rpartition(".")[2])
        computes = queries.computed(future, terms, tokens)
        if is_key or computes:
            yield demand._replace(computes=computes)

    def _orphans(self, key: Clause, tokens: Tokens) -> str:
        parent, theirs = self._parent_of(key), []
        if parent and (parent.may_have_changed or parent.gained is None):
            return ""
        if parent:
            named = split(inside(tokens[find(tokens, "REFERENCES") :]))
            theirs = [parent.key(each[0].key) for each in named] or _primary_key(parent.table)
        return queries.orphans(self._ddl, self._future, key.columns, parent, theirs)


def _primary_key(table: Object) -> list[str]:
    return [key for each in table.clauses if each.kind == "PRIMARY KEY" for key in each.columns]


def between(ddl: Ddl, old: Object, new: Object) -> Iterator[Demand]:
    """Those of a table's new definition. `old` is the same table, whatever its name."""

    def parent_of(key: Clause) -> Future | None:
        tables = (item for item in ddl.old.of_type("table") if item.key == key.target)
        parent = ddl.old.get(("table", key.target)) or next(tables, None)
        return Future(ddl, parent, ddl.source(parent)) if parent else None

    change = Alteration.of(old, new)
    demands = Demands(ddl, _future_of(ddl, change), parent_of)
    for demand in *_of_columns(ddl, change, demands), *_of_constraints(ddl, change, demands):
        yield demand._replace(table=new)


def _future_of(ddl: Ddl, change: Alteration) -> Future:
    future = Future(ddl, change.old, ddl.source(change.old))
    for old, new in change.changed:
        if _collation(old) != _collation(new):
            future.values[new.key] = (
                f"{ddl.name(old.name)} {_collation(new) or ddl.usual_collation}"
            )
    for column in change.added:
        future.values[column.key] = _filling(column)
    for column in _computed(change):
        formula = inside(ddl.dialect.tokens(traits(column)["GENERATED"].text))
        future.values[column.key] = future.rewritten(f"({text_of(formula)})")
    return future


def _filling(column: Column) -> str | None:
    said = traits(column)
    if "DEFAULT" in said:
        return f"({said['DEFAULT'].text[len('DEFAULT') :].strip()})"
    return BLANK if said.keys() <= {"COLLATE", "NOT NULL"} else None


def _computed(change: Alteration) -> list[Column]:
    """The generated columns whose values are new."""
    anew = [new for old, new in change.changed if _formula(old) != _formula(new)]
    return [column for column in (*change.added, *anew) if is_generated(column)]


def _of_columns(ddl: Ddl, change: Alteration, demands: Demands) -> Iterator[Demand]:
    computed = _computed(change)
    for column in filter(ddl.needs_value, change.added):
        yield demands.of_required(column.name, is_new=True)
    for column in filter(_is_required, computed):
        yield demands.of_required(column.name)
    for before, column in change.changed:
        if _is_required(column) and not _is_required(before) and column not in computed:
            yield demands.of_required(column.name)
        if ddl.may_convert(before, column) and ddl.session.engine.is_server:
            yield Demand(change.new, [column.key], f"type {column.type} of {column.name}", "")


def _of_constraints(ddl: Ddl, change: Alteration, demands: Demands) -> Iterator[Demand]:
    new = change.new
    retyped = {b.key for a, b in change.changed if _collation(a) != _collation(b)}
    retyped |= {b.key for a, b in change.changed if ddl.may_convert(a, b)}
    retyped |= {column.key for column in _computed(change)}
    for clause in new.clauses:
        if clause.kind == "CHECK":
            is_tested_anew = not ddl.mentions(clause.text).isdisjoint(map(fold, retyped))
        else:
            is_tested_anew = clause.kind in KEYS and not retyped.isdisjoint(clause.columns)
        if clause.kind == "WITHOUT ROWID" and clause in change.gained:
            yield from demands.of_clause(clause._replace(columns=tuple(_primary_key(new))))
        elif clause in change.gained or is_tested_anew:
            yield from demands.of_clause(clause)
    for item in ddl.new.attached_to(new.key):
        if item.type == "index":
            twin = ddl.old.get(item.identity)
            is_new = twin is None or _meanings(twin) != _meanings(item)
            is_concerned = is_new or (retyped and retyped & ddl.mentions(item.sql))
            if is_concerned and at(ddl.dialect.tokens(item.sql), 1).word == "UNIQUE":
                yield from demands.of_index(item.name, item.sql)


def _meanings(index: Object) -> list[str]:
    return [clause.meaning for clause in index.clauses if clause.kind != "table"]


def _is_required(column: Column) -> bool:
    return "NOT NULL" in traits(column)


def _formula(column: Column) -> str:
    return clause.meaning if (clause := traits(column).get("GENERATED")) else ""


def _collation(column: Column) -> str:
    return clause.text if (clause := traits(column).get("COLLATE")) else ""
