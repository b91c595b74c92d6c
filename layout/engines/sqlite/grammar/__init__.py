"""From CREATE text to the catalog's columns and clauses. Importing this imports sqlglot."""

from __future__ import annotations

from functools import cached_property

from sqlglot.errors import TokenError

from layout.catalog import Catalog, Clause, Object
from layout.engines.sqlite import lexical
from layout.engines.sqlite.grammar import objects
from layout.engines.sqlite.grammar.meaning import word_for_word
from layout.engines.sqlite.grammar.outline import Outline
from layout.engines.sqlite.grammar.quoting import texts_among
from layout.engines.sqlite.grammar.tables import Table
from layout.engines.sqlite.grammar.tokens import Token, UnreadableError, tokenize
from layout.engines.sqlite.virtual import VirtualTable
from layout.text import fold


def parse_all(catalog: Catalog) -> Catalog:
    return list(map(Scope(catalog).parse, catalog))


class Scope:
    """Parses the objects of one catalog, in which they may refer to each other.

    A name that the catalog lacks is looked up in `fallback`, so that one missing table does not
    make everything that mentions it differ too.
    """

    def __init__(self, catalog: Catalog, fallback: Catalog = ()) -> None:
        self._catalog = catalog
        self._relations = {o.key: o for o in (*fallback, *catalog) if o.type in ("table", "view")}
        self._tables: dict[str, Table] = {}

    def parse(self, item: Object) -> Object:
        try:
            if item.type == "table":
                return self._parse_table(item)
            if item.type == "index":
                return objects.index(item, tokenize(item.sql), self.table(item.table))
            return self._parse_program(item)
        except (UnreadableError, TokenError, IndexError, RecursionError):
            return item._replace(clauses=(_whole(item),))

    def table(self, key: str) -> Table:
        if key not in self._tables:
            item = self._relations.get(key)
            if item is None or item.type != "table" or VirtualTable.read(item.sql):
                raise UnreadableError
            self._tables[key] = Table(key, Outline(item.sql))
        return self._tables[key]

    def _parse_table(self, item: Object) -> Object:
        if virtual := VirtualTable.read(item.sql):
            return objects.virtual_table(item, virtual)
        table = self.table(item.key)
        return item._replace(
            columns=table.columns(),
            clauses=table.clauses(self._primary_key),
            parts=(),  # the keys stand for the automatic indexes
            harmless=True,
            positional=item.key in self._used_by_position,
        )

    def _primary_key(self, key: str) -> list[str]:
        try:
            return self.table(key).primary_key
        except UnreadableError:
            return []

    def _parse_program(self, item: Object) -> Object:
        read = objects.view if item.type == "view" else objects.trigger
        tokens = tokenize(item.sql)
        doubtful: dict[Token, bool] = {}
        clauses = tuple(read(tokens, lambda word: doubtful.setdefault(word, False)))
        if doubtful and (texts := texts_among(list(doubtful), item, tokens, self._context(item))):
            clauses = tuple(read(tokens, texts.__contains__))
        return item._replace(clauses=clauses, harmless=item.type == "view")

    def _context(self, item: Object) -> Catalog:
        found: dict[str, Object] = {}
        pending = [item]
        while pending:
            for key in (
                lexical.mentions(pending.pop().sql) & self._relations.keys()
            ) - found.keys():
                found[key] = other = self._relations[key]
                if other.type == "view":
                    pending.append(other)
        needed = [other for other in found.values() if other.identity != item.identity]
        # An upsert compiles only if its unique index is there.
        indexes = [index for other in needed for index in self._indexes.get(other.key, ())]
        return (
            [*needed, *indexes]
            if "conflict" in fold(item.sql) or "indexed" in fold(item.sql)
            else needed
        )

    @cached_property
    def _indexes(self) -> dict[str, list[Object]]:
        by_table: dict[str, list[Object]] = {}
        for item in self._catalog:
            if item.type == "index":
                by_table.setdefault(item.table, []).append(item)
        return by_table

    @cached_property
    def _used_by_position(self) -> set[str]:
        """Tables whose number and order of columns some trigger relies on."""
        used: set[str] = set()
        for item in self._catalog:
            if item.type != "trigger":
                continue
            words = [*lexical.lexemes(fold(item.sql)), "", ""]
            for first, second, third in zip(words, words[1:], words[2:], strict=False):
                if first == "into" and third in ("values", "select", "with"):
                    used.add(lexical.unquote(second))
                elif (
                    second == "*" and first in ("select", "distinct", ",", ".") and "into" in words
                ):
                    used |= lexical.mentions(item.sql)
        return used


def _whole(item: Object) -> Clause:
    """For a statement that cannot be taken apart: its tokens, or failing that its text."""
    text = lexical.squeeze(item.sql)
    try:
        return Clause("definition", word_for_word(tokenize(item.sql), lambda _: True), text)
    except TokenError:
        return Clause("definition", text, text)
