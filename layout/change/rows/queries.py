"""The queries that find the rows which break a constraint. Each is empty if none can be written.

Every engine writes its constraints as standard SQL does, or nearly.
"""

from __future__ import annotations

from collections.abc import Sequence

from layout.change.rows.future import BLANK, Future
from layout.engines.ddl import Ddl
from layout.model.text import fold
from layout.sql.tokens import CONSTANT, Tokens, at, find, inside, split, text_of

_OF_ORDER = ("ASC", "DESC", "NULLS", "AUTOINCREMENT")


def where(future: Future, condition: str) -> str:
    test = future.rewritten(condition)
    if test == f"{BLANK} IS NULL":
        return f"SELECT * FROM {future.source}"
    return f"SELECT * FROM {future.source} WHERE {test}" if test else ""


def terms_of(future: Future, key: Tokens) -> list[str]:
    """The entries of a key or an index, as expressions."""
    return [_term(future, each) for each in split(inside(key))]


def _term(future: Future, tokens: Tokens) -> str:
    tokens = tokens[: find(tokens[1:], *_OF_ORDER) + 1]
    is_column = future.key(tokens[0].key) in future.values
    if len(tokens) == 4 and is_column and tokens[2].kind == CONSTANT:
        return f"LEFT({tokens[0].text}, {tokens[2].text})"  # MySQL's key on a prefix
    has_operator_class = len(tokens) > 1 and fold(tokens[-1].key).endswith("_ops")
    return text_of(tokens[:-1] if has_operator_class else tokens)


def has_distinct_nulls(key: Tokens) -> bool:
    return at(key, find(key, "DISTINCT") - 2).word != "NULLS"


def twins(future: Future, terms: Sequence[str], key: Tokens) -> str:
    """The rows that share their key with another."""
    counted = [f"({term}) IS NOT NULL" for term in terms if has_distinct_nulls(key)]
    condition = _only_where(key, " AND ".join(counted) or "1 = 1")
    partition, test = map(future.rewritten, (", ".join(terms), condition))
    if not (partition and test):
        return ""
    window = f"count(*) OVER (PARTITION BY {partition})"
    alike = f"SELECT t.*, {window} AS _alike FROM {future.own_rows} t WHERE {test}"
    return f"SELECT * FROM ({alike}) t WHERE _alike > 1"


def computed(future: Future, terms: Sequence[str], key: Tokens) -> str:
    """What an index works out for each row, if that is more than its columns."""
    formulas = ", ".join(f"({term}) IS NULL" for term in terms if "(" in term)
    return (formulas and future.rewritten(_only_where(key, f"greatest({formulas})"))) or ""


def _only_where(key: Tokens, test: str) -> str:
    """A partial index evaluates nothing for the other rows, and AND would not see to that."""
    condition = text_of(key[find(key, "WHERE") + 1 : find(key, ";")])
    return f"CASE WHEN {condition} THEN {test} END" if condition else test


def orphans(
    ddl: Ddl, child: Future, ours: Sequence[str], parent: Future | None, theirs: Sequence[str]
) -> str:
    """Of a foreign key on these columns. Without a `parent`, that is a table with no rows."""
    rows, values = _keyed(ddl, child, ours, "c")
    is_set = " AND ".join(f"{value} IS NOT NULL" for value in values)
    if parent is None or not rows:
        return rows and f"SELECT * FROM {rows} WHERE {is_set}"
    for row in parent.gained or ():
        if not (theirs and len(theirs) == len(values) and row.keys() >= {*theirs}):
            return ""
        pairs = zip(values, theirs, strict=True)
        is_set += f" AND NOT ({' AND '.join(f'{value} = {row[key]}' for value, key in pairs)})"
    if not parent.source:
        return f"SELECT * FROM {rows} WHERE {is_set}"
    parents, keys = _keyed(ddl, parent, theirs, "p")
    if not parents or len(keys) != len(values):
        return ""
    match = " AND ".join(f"{key} = {value}" for key, value in zip(keys, values, strict=True))
    lookup = f"SELECT 1 FROM {parents} WHERE {match}"
    return f"SELECT * FROM {rows} WHERE {is_set} AND NOT EXISTS ({lookup})"


def _keyed(ddl: Ddl, future: Future, keys: Sequence[str], alias: str) -> tuple[str, list[str]]:
    """The table in a join, and these columns there."""
    values = [future.values.get(key) for key in keys]
    if not (values and all(values)):
        return "", []
    if {*values} <= {ddl.name(column.name) for column in future.table.columns}:
        return f"{future.own_rows} {alias}", [f"{alias}.{value}" for value in values]
    listed = ", ".join(f"{value} AS _key{number}" for number, value in enumerate(values))
    rows = f"(SELECT t.*, {listed} FROM {future.own_rows} t) {alias}"
    return rows, [f"{alias}._key{number}" for number in range(len(values))]
