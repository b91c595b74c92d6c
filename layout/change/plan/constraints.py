"""What new constraints demand of the rows that are there, and how to find those that fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from layout.change.plan.doubts import is_generated
from layout.change.plan.renames import columns_of
from layout.engines.ddl import Ddl
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.text import fold
from layout.sql.tokens import CONSTANT, Tokens, at, find, inside, split

_KEYS = ("PRIMARY KEY", "UNIQUE")
_OF_ORDER = ("ASC", "DESC", "NULLS", "AUTOINCREMENT")


class Demand(NamedTuple):
    table: Object  # as it will be
    columns: Sequence[str]  # the folded names of those that it concerns
    rule: str  # in words
    query: str  # finds the rows that break it, in the store as it is. Empty if there is none.
    label: str = ""  # the name of its constraint or index
    lacks_value: bool = False  # it is a new column, which nothing fills


def demands(ddl: Ddl, old: Object, new: Object) -> Iterator[Demand]:
    """`old` is the same table, whatever its name."""
    change = Alteration.of(old, new)
    finder = _Finder(ddl, change)
    for column in filter(ddl.needs_value, change.added):
        rule = f"NOT NULL of the new column {column.name}"
        query = f"SELECT * FROM {ddl.source(old)}"
        yield Demand(new, [fold(column.name)], rule, query, lacks_value=True)
    computed = [c for c in change.added if is_generated(c)]
    computed += [b for a, b in change.changed if is_generated(b) and _formula(a) != _formula(b)]
    for column in filter(_is_required, computed):
        query = finder.where(f"{ddl.name(column.name)} IS NULL") if column in change.added else ""
        yield Demand(new, [fold(column.name)], f"NOT NULL of column {column.name}", query)
    for before, column in change.changed:
        if _is_required(column) and not _is_required(before) and column not in computed:
            query = finder.where(f"{ddl.name(column.name)} IS NULL")
            yield Demand(new, [fold(column.name)], f"NOT NULL of column {column.name}", query)
        if ddl.may_convert(before, column) and ddl.session.engine.is_server:
            yield Demand(new, [fold(column.name)], f"type {column.type} of {column.name}", "")
    retyped = {b.key for a, b in change.changed if _collation(a) != _collation(b)}
    retyped |= {b.key for a, b in change.changed if ddl.may_convert(a, b)}
    retyped |= {column.key for column in computed}
    for clause in new.clauses:
        if clause.kind == "CHECK":
            is_tested_anew = not ddl.mentions(clause.text).isdisjoint(map(fold, retyped))
        else:
            is_tested_anew = clause.kind in _KEYS and not retyped.isdisjoint(clause.columns)
        if clause in change.gained or is_tested_anew:
            yield from finder.of_clause(clause)
    for item in ddl.new.values():
        if item.type == "index" and item.table == new.key:
            twin = ddl.old.get(item.identity)
            said = [
                [c.meaning for c in o.clauses if c.kind != "table"] for o in (twin or new, item)
            ]
            if said[0] != said[1] or retyped & ddl.mentions(item.sql):
                yield from finder.of_index(item)


def _is_required(column: Column) -> bool:
    return "NOT NULL" in traits(column)


def _formula(column: Column) -> str:
    return clause.meaning if (clause := traits(column).get("GENERATED")) else ""


def _collation(column: Column) -> str:
    return clause.text if (clause := traits(column).get("COLLATE")) else ""


class _Finder:
    """Every engine writes its constraints as standard SQL does, or nearly."""

    def __init__(self, ddl: Ddl, change: Alteration) -> None:
        self._ddl, self._change, self._table = ddl, change, change.new
        blank = (c for c in change.added if not (c.clauses and ({*traits(c)} - {"COLLATE"})))
        self._blank = {fold(column.name) for column in blank}  # NULL in every row
        self._collated = {
            fold(new.name): _collation(new)
            for old, new in change.changed
            if _collation(old) != _collation(new)
        }

    def where(self, condition: str, alias: str = "") -> str:
        return f"SELECT * FROM {self._rows(condition, alias)} WHERE {condition}"

    def _rows(self, using: str, alias: str = "") -> str:
        """The table, with any new column that is used as it would be filled."""
        ddl, source = self._ddl, self._ddl.source(self._change.old)
        names = ddl.mentions(using)
        added = [column for column in self._change.added if fold(column.name) in names]
        if not added:
            return f"{source} {alias}".strip()
        filled = ", ".join(f"{self._filling(each)} AS {ddl.name(each.name)}" for each in added)
        return f"(SELECT t.*, {filled} FROM {source} t) {alias or 't'}"

    def _filling(self, column: Column) -> str:
        said = traits(column)
        if is_generated(column):
            return f"({self._inner(said['GENERATED'].text)})"
        return said["DEFAULT"].text[len("DEFAULT") :].strip() if "DEFAULT" in said else "NULL"

    def _inner(self, text: str) -> str:
        return _text(text, inside(self._ddl.dialect.tokens(text)))

    def _demand(self, rule: str, text: str, query: str, label: str) -> Demand:
        names = self._ddl.mentions(text)
        columns = [name for name in columns_of(self._table) if name in names]
        return Demand(self._table, columns, " ".join(rule.split()), query, fold(label))

    def of_clause(self, clause: Clause) -> Iterator[Demand]:
        text, tokens = clause.text, self._ddl.dialect.tokens(clause.text)
        if [token.word for token in tokens[-2:]] in (["NOT", "VALID"], ["NOT", "ENFORCED"]):
            return
        is_null = clause.columns and {*map(fold, clause.columns)} <= self._blank
        if clause.kind == "CHECK":
            query = self.where(f"NOT ({self._inner(text)})")
        elif clause.kind == "NOT NULL":
            query = self.where(f"{self._ddl.name(clause.columns[0])} IS NULL")
        elif clause.kind in ("EXCLUDE", "STRICT", "partition bound"):
            query = ""
        elif clause.kind == "WITHOUT ROWID":  # only then does SQLite keep NULL out of the key
            key = (c for c in self._table.clauses if c.kind == "PRIMARY KEY")
            names = (self._ddl.name(column) for each in key for column in each.columns)
            query = self.where(" OR ".join(f"{name} IS NULL" for name in names))
        elif clause.kind == "FOREIGN KEY" and not is_null:
            query = self._orphans(clause, tokens)
        elif clause.kind in _KEYS and not (is_null and _has_distinct_nulls(tokens)):
            terms = [_term(text, each) for each in split(inside(tokens))]
            query = self._twins(terms or [*map(self._ddl.name, clause.columns)], tokens, "")
        else:
            return
        own = (
            text if clause.kind != "FOREIGN KEY" else " ".join(map(self._ddl.name, clause.columns))
        )
        yield self._demand(text, own, query, clause.name)

    def of_index(self, index: Object) -> Iterator[Demand]:
        sql, tokens = index.sql, self._ddl.dialect.tokens(index.sql)
        if at(tokens, 1).word != "UNIQUE":
            return
        terms = [_term(sql, each) for each in split(inside(tokens))]
        if self._ddl.mentions(" ".join(terms)) <= self._blank and _has_distinct_nulls(tokens):
            return
        condition = _text(sql, tokens[find(tokens, "WHERE") + 1 : find(tokens, ";")])
        query = self._twins(terms, tokens, condition)
        name = index.local_name
        yield self._demand(f"unique index {index.name}", " ".join(terms), query, name)

    def _twins(self, terms: list[str], tokens: Tokens, condition: str) -> str:
        """The rows that share their key with another."""
        for number, term in enumerate(terms):
            names = [fold(token.key) for token in self._ddl.dialect.tokens(term)]
            if len(names) == 1 and names[0] in self._collated:
                terms[number] = f"{term} {self._collated[names[0]] or self._ddl.usual_collation}"
        counted = [f"({term}) IS NOT NULL" for term in terms if _has_distinct_nulls(tokens)]
        if condition:
            counted.append(f"({condition})")
        where = " AND ".join(counted) or "1 = 1"
        rows, key = self._rows(" ".join([*terms, condition]), "t"), ", ".join(terms)
        alike = (
            f"SELECT t.*, count(*) OVER (PARTITION BY {key}) AS _alike FROM {rows} WHERE {where}"
        )
        return f"SELECT * FROM ({alike}) t WHERE _alike > 1"

    def _orphans(self, key: Clause, tokens: Tokens) -> str:
        ddl = self._ddl
        ours = [f"c.{ddl.name(column)}" for column in key.columns]
        is_set = " AND ".join(f"{column} IS NOT NULL" for column in ours)
        tables = (item for item in ddl.old.values() if item.type == "table")
        if (parent := next((item for item in tables if item.key == key.target), None)) is None:
            return self.where(is_set, "c")
        named = [each[0].value for each in split(inside(tokens[find(tokens, "REFERENCES") :]))]
        primary = (c for each in parent.clauses if each.kind == "PRIMARY KEY" for c in each.columns)
        pairs = zip(named or primary, ours, strict=False)
        match = " AND ".join(f"p.{ddl.name(theirs)} = {column}" for theirs, column in pairs)
        lookup = f"SELECT 1 FROM {ddl.source(parent)} p WHERE {match}"
        return self.where(f"{is_set} AND NOT EXISTS ({lookup})", "c")


def _text(sql: str, tokens: Tokens) -> str:
    return sql[tokens[0].start : tokens[-1].end] if tokens else ""


def _term(sql: str, tokens: Tokens) -> str:
    """One entry of a key, as an expression."""
    tokens = tokens[: find(tokens[1:], *_OF_ORDER) + 1]
    if len(tokens) == 4 and tokens[0].is_quoted_name and tokens[2].kind == CONSTANT:
        return f"LEFT({tokens[0].text}, {tokens[2].text})"  # MySQL's key on a prefix
    has_operator_class = len(tokens) > 1 and fold(tokens[-1].key).endswith("_ops")
    return _text(sql, tokens[:-1] if has_operator_class else tokens)


def _has_distinct_nulls(tokens: Tokens) -> bool:
    return at(tokens, find(tokens, "DISTINCT") - 2).word != "NULLS"
