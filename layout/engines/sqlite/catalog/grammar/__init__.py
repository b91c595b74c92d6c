"""From CREATE text to the catalog's columns and clauses. Importing this imports sqlglot."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from layout.engines.sqlite.catalog.grammar import objects
from layout.engines.sqlite.catalog.grammar.cursor import UnreadableError
from layout.engines.sqlite.catalog.grammar.dependents import Dependents
from layout.engines.sqlite.catalog.grammar.lexing import mark_unmatched_windows, tokens_of
from layout.engines.sqlite.catalog.grammar.meaning import word_for_word
from layout.engines.sqlite.catalog.grammar.outline import Outline
from layout.engines.sqlite.catalog.grammar.quoting import flattened, naming_columns, unknown_among
from layout.engines.sqlite.catalog.grammar.tables import Table
from layout.engines.sqlite.catalog.virtual import VirtualTable
from layout.model.catalog import Catalog, Clause, Object
from layout.model.memo import remember
from layout.sql import skim
from layout.sql.tokens import STRING, Token

_MOST_TABLES = 64  # kept at a time: the tokens of thousands would keep the collector busy


class Scope:
    """Parses the objects of one catalog, in which they may refer to each other.

    A name that the catalog lacks is looked up in `fallback`, so that one missing table does not
    make everything that mentions it differ too.
    """

    def __init__(self, catalog: Catalog, fallback: Catalog = ()) -> None:
        self._catalog, self._fallback = catalog, fallback
        self._relations = {o.key: o for o in (*fallback, *catalog) if o.type in ("table", "view")}
        self._tables: dict[str, Table] = {}
        self._views: dict[str, Object] = {}  # each flattened, if it compiles
        self._dependents, others = Dependents(catalog), Dependents(fallback)
        self._others = self._dependents if others.is_like(self._dependents) else others

    def reversed(self) -> Scope:
        """That of the fallback, which falls back on this catalog."""
        other = Scope(self._fallback, self._catalog)
        other._dependents, other._others = self._others, self._dependents
        return other

    def parse_among(self, items: Catalog, chosen: Collection[tuple[str, str]]) -> list[Object]:
        """The items in their order, the chosen ones parsed."""
        by_table = sorted(items, key=lambda item: item.table or item.key)
        parsed = {item.identity: self.parse(item) for item in by_table if item.identity in chosen}
        return [parsed.get(item.identity, item) for item in items]

    def parse(self, item: Object) -> Object:
        try:
            if item.type == "table":
                return self._parse_table(item)
            if item.type == "index":
                table, is_demanded = self.table(item.table), item.key in self._demanded
                return objects.index(item, tokens_of(item.sql), table, is_demanded)
            return self._parse_program(item)
        except (UnreadableError, ValueError, IndexError, RecursionError):
            return item._replace(clauses=(_whole(item),))

    def table(self, key: str) -> Table:
        if key not in self._tables:
            item = self._relations.get(key)
            if item is None or item.type != "table" or VirtualTable.read(item.sql):
                raise UnreadableError
            remember(self._tables, key, Table(key, Outline(item.sql)), _MOST_TABLES)
        return self._tables[key]

    def _parse_table(self, item: Object) -> Object:
        if virtual := VirtualTable.read(item.sql):
            return objects.virtual_table(item, virtual)
        table = self.table(item.key)
        return item._replace(
            columns=table.columns(
                self._dependents.contested(item.key), self._others.contested(item.key)
            ),
            clauses=table.clauses(self._primary_key),
            parts=(),  # the keys stand for the automatic indexes
            harmless=not self._has_a_shadows_name(item.key),
            positional=self._dependents.is_positional(item.key),
        )

    def _has_a_shadows_name(self, key: str) -> bool:
        """The module would read and write such a table as if it were its own."""
        keeper = self._relations.get(key.rpartition("_")[0])
        virtual = VirtualTable.read(keeper.sql) if keeper else None
        return virtual is not None and key in virtual.shadows()

    def _primary_key(self, key: str) -> list[str]:
        try:
            return self.table(key).implied_parent_key
        except UnreadableError:
            return []

    def _parse_program(self, item: Object) -> Object:
        read = objects.view if item.type == "view" else objects.trigger
        tokens = self._with_messages_as_text(item, mark_unmatched_windows(tokens_of(item.sql)))
        doubtful: dict[Token, bool] = {}
        clauses = tuple(read(tokens, lambda word: doubtful.setdefault(word, False)))
        if doubtful:
            self._flatten_views_under(item)
            if unknown := unknown_among(list(doubtful), item, tokens, self._context(item)):
                clauses = tuple(read(tokens, unknown.__contains__))
                for key in naming_columns(unknown, tokens):
                    clauses += (Clause("text in double quotes", key, f'"{key}"'),)
        return item._replace(clauses=clauses, harmless=item.type == "view")

    def _with_messages_as_text(self, item: Object, tokens: list[Token]) -> list[Token]:
        """RAISE(ABORT, "no") has text on every SQLite, unless a column may have that name."""
        for place, token in enumerate(tokens[4:], 4):
            if tokens[place - 4].word == "RAISE" and token.text.startswith('"'):
                names = (skim.mentions(other.sql) for other in self._mentioned(item))
                if not any(token.key in each for each in names):
                    tokens = [*tokens[:place], token._replace(kind=STRING), *tokens[place + 1 :]]
        return tokens

    def _flatten_views_under(self, item: Object) -> None:
        """The lowest first, so that no view of a chain is compiled again for each one above it."""
        path = [(item, self._mentioned(item))]
        while path:
            view, mentioned = path[-1]
            new = (other for other in mentioned if other.key not in self._views)
            if lower := next((other for other in new if other.type == "view"), None):
                self._views[lower.key] = lower
                path.append((lower, self._mentioned(lower)))
                continue
            path.pop()
            if path:
                self._views[view.key] = flattened(view, self._context(view))

    def _mentioned(self, item: Object) -> Iterator[Object]:
        keys = sorted(key for key in skim.mentions(item.sql) if key in self._relations)
        return (self._relations[k] for k in keys if self._relations[k].identity != item.identity)

    def _context(self, item: Object) -> Catalog:
        found: dict[str, Object] = {}
        pending = [item]
        while pending:
            for other in self._mentioned(pending.pop()):
                if other.key not in found:
                    found[other.key] = self._views.get(other.key, other)
                    if other.type == "view" and found[other.key] is other:
                        pending.append(other)
        needed = [other for other in found.values() if other.identity != item.identity]
        if not skim.mentions(item.sql).isdisjoint(("conflict", "indexed")):  # need an index
            needed += [index for other in needed for index in self._indexes.get(other.key, ())]
        return needed

    @cached_property
    def _demanded(self) -> set[str]:
        """Every name in a view or a trigger that may have INDEXED BY."""
        programs = (item.sql for item in self._catalog if item.type in ("view", "trigger"))
        return {name for sql in programs if "indexed" in sql.lower() for name in skim.mentions(sql)}

    @cached_property
    def _indexes(self) -> dict[str, list[Object]]:
        by_table: dict[str, list[Object]] = {}
        for item in self._catalog:
            if item.type == "index":
                by_table.setdefault(item.table, []).append(item)
        return by_table


def _whole(item: Object) -> Clause:
    """For a statement that cannot be taken apart: its tokens, or failing that its text."""
    text = skim.squeeze(item.sql)
    if item.type != "table":  # whose comments may be part of its types
        with suppress(ValueError):
            # Nothing says here whether a word in double quotes is a name or text, so it is neither.
            meaning = word_for_word(tokens_of(item.sql), lambda _: True, exact=True)
            return Clause("definition", meaning, text)
    return Clause("definition", item.sql, text)
