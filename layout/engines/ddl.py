"""What the planner asks of an engine: the statements for one object at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from layout.engines.base import Session
from layout.engines.probes import Meter, Rows
from layout.engines.program import Program
from layout.model.catalog import Catalog, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.change.grouping import grouped
from layout.model.text import fold
from layout.sql.dialects import Dialect
from layout.sql.head import WRITES
from layout.sql.statement import Statement


class Stage(IntEnum):
    """Changes run by stage, and within one in the order of what their objects need."""

    ADMIT = 0  # what must have committed before it can be used
    DETACH = 1  # tables that stay let go of what is about to change
    DROP = 2
    PREPARE = 3  # what others need without naming it
    BUILD = 4
    CONSTRAIN = 5  # indexes and constraints
    FILL = 6  # seed rows and triggers, in the statements' order
    LINK = 7  # foreign keys
    CLEAR = 8  # drops that had to wait for a replacement
    FINISH = 9


class Doubt(NamedTuple):
    """A way in which a value could be lost or changed. A draft makes it a point to confirm."""

    text: str
    name: str = ""  # the table or table.column
    query: str = ""  # counts what a store would lose. Without one, verification finds out.
    is_loss: bool = True  # verification would stop at it, unless `allow_loss` has the name
    rename: tuple[str, str] | None = None  # the old and new names, where it looks like a rename
    always_needs_consent: bool = False  # no query can show that a repair would lose nothing
    shows_count: bool = False  # the query counts the rows or values with which the text ends


class Change(NamedTuple):
    stage: Stage
    sql: str
    doubts: Sequence[Doubt] = ()
    is_online: bool = False  # it commits by itself, apart from the rest
    joins_previous: bool = False  # unless it says this
    rebuilds: bool = False  # `sql` is a table's new definition
    columns: Sequence[tuple[str, str]] = ()  # what a rebuild fills new columns with


# What a draft has where its author must write an expression. Left as it is, it loses nothing: the
# upgrade refuses it on any table with values.
TO_WRITE = "NULL /* write this */"


class Risk(StrEnum):
    LOSES_DATA = "loses-data"
    DEPENDS_ON_ROWS = "depends-on-rows"
    BLOCKS_WRITES = "blocks-writes"
    REWRITES_TABLE = "rewrites-table"
    BREAKS_OLD_BUILDS = "breaks-old-builds"


class Hazard(NamedTuple):
    kind: Risk
    name: str  # a table, a view or a table.column
    why: str
    statement: Statement


class Side(dict[tuple[str, str], Object]):
    """A catalog by its objects' identities. It must not change once it has been searched."""

    def attached_to(self, key: str) -> Sequence[Object]:
        return self._by_table.get(key, ())

    def children_of(self, key: str) -> Sequence[Object]:
        return self._by_parent.get(key, ())

    def of_type(self, type: str) -> Sequence[Object]:
        return self._by_type.get(type, ())

    @cached_property
    def _by_table(self) -> dict[str, list[Object]]:
        return grouped(self.values(), lambda item: [item.table])

    @cached_property
    def _by_parent(self) -> dict[str, list[Object]]:
        return grouped(self.values(), lambda item: item.parents)

    @cached_property
    def _by_type(self) -> dict[str, list[Object]]:
        return grouped(self.values(), lambda item: [item.type])


class Ddl(ABC):
    """For one pair of catalogs, which are in detail as far as the change can reach. A method may
    raise UnplannableError."""

    places_columns = True  # whether it can put a column anywhere but last
    usual_collation = ""  # the COLLATE clause that a column without one stands for

    def __init__(
        self,
        session: Session[Any],
        old: Catalog,
        new: Catalog,
        is_online: bool = False,
        program: Program | None = None,
        *,
        is_repair: bool = False,
    ) -> None:
        """`is_online` asks for statements that let the application go on writing. The new
        version's `program` is needed only for planning, and the session then holds the old. In a
        repair the old catalog has what someone did to the store, and not an earlier version."""
        self.session, self._program = session, program
        self.is_online, self.is_repair = is_online, is_repair
        self.dialect: Dialect = session.engine.script.DIALECT
        self.old, self.new = (
            Side((item.identity, item) for item in self.units(side)) for side in (old, new)
        )
        # The planner fills these in. An object that is made again is in both.
        self.going: set[tuple[str, str]] = set()
        self.awaited: set[tuple[str, str]] = set()  # not yet created by the changes so far

    @property
    def program(self) -> Program:
        assert self._program is not None, "planning needs the new version's program"
        return self._program

    @abstractmethod
    def create(self, item: Object) -> Iterable[Change]: ...

    @abstractmethod
    def drop(self, item: Object) -> Iterable[Change]:
        """It is seldom asked for what goes with its table or view."""

    @abstractmethod
    def can_alter(self, change: Alteration) -> bool:
        """If not, the object is dropped and created."""

    @abstractmethod
    def alter(self, change: Alteration) -> Iterable[Change]: ...

    @abstractmethod
    def name(self, name: str) -> str:
        """As SQL has it, in quotes only if it needs them."""

    @abstractmethod
    def terminated(self, sql: str) -> str:
        """A statement as it stands in a file."""

    @abstractmethod
    def hazards(self, step: Sequence[Statement]) -> Iterable[Hazard]:
        """This engine's own, of statements that lead from old to new, which no meter can see."""

    @staticmethod
    def restates(old: Object, new: Object) -> bool:
        """Whether a draft should change an object in something that no check compares."""
        return False

    @staticmethod
    def has_same_facts(one: Object, other: Object) -> bool:
        return one.facts == other.facts

    def meter(self) -> Meter:
        return Meter()

    def rows(self) -> Rows:
        return Rows(self.session)

    def units(self, catalog: Catalog) -> Catalog:
        """The objects as this engine creates and alters them."""
        return catalog

    def source(self, table: Object) -> str:
        return self.name(table.name)

    def rename(self, table: Object, name: str) -> list[str]:
        return [f"ALTER TABLE {self.source(table)} RENAME TO {self.name(name)}"]

    def move(self, table: Object, schema: str) -> list[str]:
        """Only where there are schemas. The store's own has no name."""
        raise NotImplementedError

    def rename_type(self, old: str, new: str) -> list[str] | None:
        """For a type, or TYPE.VALUE. None if the old version has no such thing."""
        return None

    def rename_column(self, table: Object, column: Column, name: str) -> list[str]:
        names = f"{self.name(column.name)} TO {self.name(name)}"
        return [f"ALTER TABLE {self.source(table)} RENAME COLUMN {names}"]

    def mentions(self, sql: str) -> set[str]:
        """Every name that the text may use, folded."""
        return {fold(token.key) for token in self.dialect.tokens(sql) if token.key}

    def unsettled(self, change: Alteration) -> Collection[str]:
        """The keys of the columns on which nothing may rest while the object is altered."""
        return ()

    def is_bound(self, dependent: Object, to: Object, columns: Collection[str]) -> bool:
        """Whether an object that mentions another must be made again when that goes or, if there
        are `columns`, when those are unsettled. Of a table, only some clauses are."""
        return False

    def parts_of(self, name: str) -> tuple[str, str]:
        """A table and its column, from a name as `allow_loss` has it. A table's may have a dot."""
        table, _, column = name.rpartition(".")
        return (name, "") if not table or name in self._whole_names else (table, column)

    @cached_property
    def _whole_names(self) -> set[str]:
        return {o.name for o in (*self.old.values(), *self.new.values()) if o.type != "index"}

    def holds_rows(self, item: Object) -> bool:
        return item.type == "table"

    def keeper(self, table: Object) -> Object:
        """The old table under whose name this one's rows are verified."""
        return table

    def counting(self, table: Object) -> str:
        """A query for the number of its rows, or nothing if they cannot be counted."""
        return f"SELECT count(*) FROM {self.source(table)}"

    def may_convert(self, old: Column, new: Column) -> bool:
        """Whether the new type could hold one of the old values in another way, or not at all."""
        return old.storage != new.storage

    def needs_value(self, column: Column) -> bool:
        """Whether nothing gives a new column a value in the rows that are there."""
        said = traits(column).keys()
        fillers = {"DEFAULT", "GENERATED", "IDENTITY", "AUTO_INCREMENT"}
        return "NOT NULL" in said and not said & fillers

    def arranged(self, changes: list[Change]) -> list[Change]:
        """All of a plan's changes, which come in the order of their stages."""
        return changes

    def ahead(self) -> list[tuple[str, str]]:
        """For a repair that has been planned: the missing indexes that can be built before it,
        outside any transaction. Each has its CREATE and its DROP."""
        return []

    def has_seeds(self, table: str = "") -> bool:
        """Whether the statements write rows: to the table of this name, or else to any."""
        writes = (each for each in self.program.statements if each.verb in (*WRITES, "COPY"))
        return any(fold(table) in ("", fold(each.head.key)) for each in writes)

    def seed(self, statement: Statement) -> list[str]:
        """A statement of the layout's that writes rows, as a step can run it."""
        return [statement.sql]

    def finish(self, earlier: Program | None, created: Catalog) -> Iterable[Change]:
        """What no catalog shows. A repair has no `earlier` program."""
        return ()
