"""What a database's owner has added to a layout's objects, and whether it is still whole."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.change.alteration import Alteration
from layout.model.change.origins import Origins
from layout.model.ownership import ADDITIONS
from layout.model.text import fold

_LITERAL = re.compile(r"'(?:[^']|'')*'")
_ONLY_HOLD = ("table", "sequence")  # their text has no names but their own


class Addition(NamedTuple):
    title: str
    part: Object | Column | Clause  # as it was found
    table: str  # the present key of the table or view that it is on, if any
    uses: frozenset[tuple[str, str]]  # the present keys of each table and column that it names

    @property
    def is_code(self) -> bool:
        return isinstance(self.part, Object) and self.part.type not in ("index", *_ONLY_HOLD)

    @property
    def name(self) -> tuple[str, str]:
        """The table within which it must be unique, if any, and its own. Both are folded."""
        if isinstance(self.part, Clause):
            return "", ""
        is_within = isinstance(self.part, Column) or self.part.type == "index"
        return fold(self.table) if is_within else "", fold(self.part.name).rpartition(".")[2]

    def after(self, origins: Origins) -> Addition:
        """Whatever has gone may have been made again under its name."""

        def now(table: str, column: str = "") -> tuple[str, str]:
            table = origins.table_holding(table) or table
            return table, column and (origins.column_holding(table, column) or column)

        uses = frozenset(now(*each) for each in self.uses)
        table = self.table and now(self.table)[0]
        return self._replace(table=table, uses=uses)

    def is_doomed(self, origins: Origins) -> bool:
        """Whether these changes take it away or break it, where no rename reaches into code."""
        if self.table in origins.dropped:
            return True
        for origin, column in self.uses:
            if column and (table := origins.table_holding(origin)):
                holder = origins.column_holding(table, column)
                if holder is None or (self.is_code and holder != column):
                    return True
        return False


def mentions(text: str, *names: str) -> bool:
    """Whether it has any of them as a word."""
    words = "|".join(map(re.escape, names))
    return re.search(rf"(?<!\w)(?:{words})(?!\w)", text, re.IGNORECASE) is not None


def parts_beyond(
    declared: Catalog, found: Catalog
) -> Iterator[tuple[Object, Object | Column | Clause]]:
    """Each with the object that it is a part of, or that it is."""
    ours = {item.identity: item for item in declared}
    for item in found:
        if (twin := ours.get(item.identity)) is None:
            yield item, item
            yield from ((item, each) for each in item.clauses if each.kind == "FOREIGN KEY")
        elif twin != item:
            change = Alteration.of(item, twin, [ADDITIONS])
            yield from ((item, each) for each in change.spared)
            yield from ((item, each) for each in change.kept if each.kind != "constraint order")


class Stock:
    """A store's detailed objects at one moment, beside a layout's."""

    def __init__(self, objects: Catalog, declared: Catalog) -> None:
        self._hosts = {item.key: item for item in objects if item.type in ("table", "view")}
        self._functions = [item for item in objects if item.type == "function"]
        self._named: dict[tuple[str, str, str], list[Object]] = {}
        for item in objects:
            self._named.setdefault((item.type, item.name, item.table), []).append(item)
        self._declared = {item.identity for item in declared}
        self._clauses = {(c.kind, c.meaning) for item in declared for c in item.clauses}

    def addition(
        self, item: Object, part: Object | Column | Clause, tables: Mapping[str, Collection[str]]
    ) -> Addition:
        """`tables` has the keys of the layout's tables and views, with those of their columns."""
        if isinstance(part, Column):
            return Addition(f"column {item.name}.{part.name}", part, item.key, frozenset())
        if isinstance(part, Clause):
            title, host = f"{part.text} on {item.name}", item.key
        else:
            title, host = f"{item.type} {item.name}", item.table
        text = self._text_of(part)
        named = {table for table in tables if mentions(text, table)}
        uses = {(table, "") for table in named}
        for table in named | (tables.keys() & {host}):
            uses |= {(table, column) for column in tables[table] if mentions(text, column)}
        return Addition(title, part, host, frozenset(uses))

    def holding(self, addition: Addition) -> Object | Column | Clause | None:
        """What it is now. None if it has gone, or has lost something that it uses."""
        for table, column in addition.uses:
            host = self._hosts.get(table)
            if host is None or (column and all(each.key != column for each in host.columns)):
                return None
        for part in self._candidates(addition):
            text = self._text_of(part)
            if all(mentions(text, column or table) for table, column in addition.uses):
                return part
        return None

    def _candidates(self, addition: Addition) -> Iterator[Object | Column | Clause]:
        part, host = addition.part, self._hosts.get(addition.table)
        if isinstance(part, Object):
            for item in self._named.get((part.type, part.name, addition.table), ()):
                if item.sql == part.sql or item.identity not in self._declared:
                    yield item
        elif host and isinstance(part, Column):
            yield from (column for column in host.columns if column.key == part.key)
        elif host and isinstance(part, Clause):
            # A name that the engine made up counts as chosen once its table has been renamed.
            alike = [c for c in host.clauses if c.kind == part.kind and part.name in ("", c.name)]
            yield from (c for c in alike if c.meaning == part.meaning or c.text == part.text)
            if addition.uses:  # the engine spells it anew for a column's new name or type
                yield from (c for c in alike if (c.kind, c.meaning) not in self._clauses)

    def _text_of(self, part: Object | Column | Clause) -> str:
        """Where it may name tables and columns. A trigger's body may be a function of its own."""
        if not isinstance(part, Object):
            return _LITERAL.sub("", part.text)
        if part.type in _ONLY_HOLD:
            return ""
        functions = self._functions if part.type == "trigger" else ()
        called = (f.sql for f in functions if mentions(part.sql, f.local_name.partition("(")[0]))
        return " ".join(_LITERAL.sub("", text) for text in (part.sql, *called))
