"""A layout's statements as an engine runs them, and the rules that hold for any engine's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from layout.model.catalog import Catalog, Object
from layout.model.errors import InvalidLayoutError
from layout.model.ownership import Claim
from layout.model.text import fold
from layout.source import Layout
from layout.source.files import MAX_OBJECTS, Script
from layout.sql import reader
from layout.sql.dialects import Dialect
from layout.sql.statement import Statement
from layout.sql.tokens import at, outermost

_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE", "(")
_NOT_IN_A_QUERY = ("INTO", "INSERT", "UPDATE", "DELETE", "MERGE")


class Origin(NamedTuple):
    """A statement that gives an object its name."""

    kind: str
    table: str  # folded; that of an index, a trigger or a policy
    schema: str
    source: str
    line: int


def located(item: Object, origins: Callable[[str], Iterable[Origin]]) -> Object:
    """With the location of its statement, or else of its table's."""
    if item.location:
        return item
    name, table = fold(item.local_name), fold(item.local_table)
    for kind, key, host in (
        ({"enum": "type"}.get(item.type, item.type), name, table),
        ("table", table, ""),
    ):
        for origin in sorted(origins(key), key=lambda each: each.schema != item.schema):
            if origin.kind == kind and origin.table in ("", host):
                return item._replace(location=f"{origin.source}:{origin.line}")
    return item


class Program(ABC):
    def __init__(self, layout: Layout, dialect: Dialect, statements: Iterable[Statement]) -> None:
        self.source, self.statements, objects = layout.source, [], 0
        for statement in statements:
            self.statements.append(statement)
            objects += (statement.verb == "CREATE") - (statement.verb == "DROP")
            if objects > MAX_OBJECTS:
                raise statement.invalid(f"the layout passes the limit of {MAX_OBJECTS:,} objects")
        if all(statement.verb == "SET" for statement in self.statements):
            raise self.invalid("the layout has no objects")
        if query := layout.version_query:
            found = list(reader.read(Script("`version_query`", query), dialect))
            if len(found) != 1 or not self._only_reads(found[0]):
                raise self.invalid(f"`version_query` must be one SELECT, not {query!r:.80}")

    @abstractmethod
    def text(self) -> str:
        """The statements as one file, the same on any machine."""

    @cached_property
    def digest(self) -> str:
        """By this a header finds its rendering of the statements, where it keeps one."""
        return ""

    def runs_like(self, other: Program) -> bool:
        """Whether both send an engine the very same text."""
        ours, theirs = ([(s.sql, s.rows) for s in each.statements] for each in (self, other))
        return ours == theirs and self.text() == other.text()

    @property
    def depends_on_database(self) -> bool:
        """Whether the digest could be another for a store in a database of another name."""
        return False

    @cached_property
    def names(self) -> Catalog | None:
        """The objects that the statements create, if reading them is enough to name them all."""
        return None

    def extra_schemas(self, home: str) -> frozenset[str]:
        """What the statements reach beyond the store's own schema, as far as reading them tells."""
        return frozenset()

    def own_schemas(self, home: str) -> frozenset[str]:
        """The other schemas in which nothing may be that the statements do not create."""
        return frozenset()

    def traces(self, home: str) -> frozenset[tuple[str, str]]:
        """The schema and name of each object elsewhere that a fresh store cannot have."""
        return frozenset()

    def outline(self) -> Catalog:
        """The objects as far as reading the statements tells."""
        from layout.sql.outline import outlined  # imports sqlglot

        return outlined(self.statements)

    def invalid(self, problem: str) -> InvalidLayoutError:
        return InvalidLayoutError(f"{self.source}: {problem}")

    def _only_reads(self, query: Statement) -> bool:
        tokens = query.tokens
        words = (word for i, word in outermost(tokens) if at(tokens, i - 1).word != "FOR")
        return query.verb in _QUERIES and not any(word in _NOT_IN_A_QUERY for word in words)

    def located(self, item: Object) -> Object:
        return located(item, self.origins)

    def origins(self, name: str) -> Iterator[Origin]:
        """Of the objects that are given this folded name, the last one first."""
        for each in reversed(self._by_name.get(name, ())):
            for effect in each.quick_effects:
                if fold(effect.key if effect.action == "CREATE" else effect.new_key) == name:
                    table = fold(effect.table)
                    yield Origin(effect.kind, table, each.head.schema, each.source, each.line)

    @cached_property
    def all_origins(self) -> dict[str, list[Origin]]:
        return {name: found for name in self._by_name if (found := list(self.origins(name)))}

    @cached_property
    def _by_name(self) -> dict[str, list[Statement]]:
        """The statements that may give an object each name, so that no others are parsed."""
        found: dict[str, list[Statement]] = {}
        for statement in self.statements:
            if statement.verb == "CREATE":
                found.setdefault(fold(statement.head.key), []).append(statement)
            elif "RENAME" in statement.words:
                for key in {fold(token.key) for token in statement.tokens}:
                    found.setdefault(key, []).append(statement)
        found.pop("", None)
        return found


def added(before: Sequence[Statement], after: Sequence[Statement]) -> list[Statement]:
    """The later statements that the earlier ones lack, whatever their spacing."""
    # Most are the same text, and need not be tokenized.
    text = attrgetter("sql", "rows")
    return _beyond(_beyond(after, before, text), _beyond(before, after, text), _spelling)


def _beyond(
    before: Sequence[Statement], after: Sequence[Statement], key: Callable[[Statement], Hashable]
) -> list[Statement]:
    known, found = Counter(map(key, before)), []
    for statement in after:
        known[said := key(statement)] -= 1
        if known[said] < 0:
            found.append(statement)
    return found


def _spelling(statement: Statement) -> tuple[str | None, ...]:
    return statement.rows, *(token.word or token.text for token in statement.tokens)


class Rendering(NamedTuple):
    """What a layout's statements become."""

    objects: Catalog
    server: str = ""  # the version that spelled them, where that is known and matters
    flaw: str | None = None  # why the statements can be compared but cannot initialise a store
    lacks: str | None = None  # the same, unless it is the application's own connection
    unchecked: tuple[str, ...] = ()  # what the statements create but is not compared, in words
    is_partial: bool = False  # stored under an earlier revision of the comparison, which saw less
    is_frozen: bool = False  # read from beside a snapshot
    extra_schemas: frozenset[str] = frozenset()  # to be read, to find all of the objects
    # The "type key" of each object that was there already, so that its statement did nothing.
    assumed: tuple[str, ...] = ()
    # The words of statements whose effect the release that stored it did not record.
    omits: tuple[str, ...] = ()

    @property
    def is_incomplete(self) -> bool:
        return self.is_partial or bool(self.omits)


class Seal(NamedTuple):
    """What a header is to keep."""

    program: Program
    version: int
    rendering: Rendering
    earlier: list[dict[str, Any]]  # the entries of versions that may still use the store
    claim: Claim
    found: Catalog  # the store's objects
    exact: Catalog | None  # the same, if there was no difference at all
    fingerprint: str
