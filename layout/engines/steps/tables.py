"""A store's tables, and what a statement can do to them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from layout.model.change.loss import Loss, Safeguard
from layout.model.change.origins import Reshape
from layout.sql import alter
from layout.sql.statement import Statement
from layout.sql.writes import DELETE, INSERT, Write


class Table(NamedTuple):
    key: str
    source: str  # as it follows FROM
    columns: Mapping[str, str]  # the type of each, by its key
    derived: Collection[str] = ()  # the generated columns, which hold nothing of their own
    keeper: str = ""  # the key of the virtual table whose storage this is
    history: str = ""  # the source with the earlier versions of its rows too, if it keeps them

    @property
    def stored(self) -> list[str]:
        return [column for column in self.columns if column not in self.derived]


class Harm(Enum):
    """What a statement may do to a table. Each value is what an author is told."""

    UPDATE = "its values are overwritten"
    CONVERT = "its values may be converted"
    DELETE = "rows are removed"
    REMOVE = "rows are removed unseen"  # all of a source's, unless it has none
    DROP_COLUMNS = "its values are dropped"
    DROP = "its rows are dropped"
    CASCADE = "a CASCADE drops it"


class Threat(NamedTuple):
    harm: Harm
    table: Table  # as it is before the statement
    columns: Collection[str] = ()  # none, if it concerns the whole table
    source: str = ""  # of the rows that go
    words: str = ""  # what is said of them, with {} for their number


class Impact(NamedTuple):
    """All that one statement can do, itself or through triggers, cascades, views and routines."""

    threats: Sequence[Threat] = ()
    inserted: Collection[str] = ()  # the keys of tables
    writes_rows: bool = False
    is_final: bool = False  # no rollback would undo it
    unchecked: Collection[str] = ()  # the tables whose foreign keys it may break unnoticed
    unprovable: Sequence[Loss] = ()  # what it may change outside any table


class Tables(ABC):
    """Made for one step, and told of each of its statements."""

    @abstractmethod
    def table(self, key: str) -> Table | None:
        """As it is now."""

    @abstractmethod
    def count(self, table: Table) -> int | None:
        """Its rows, for a receipt. None if they cannot be read."""

    @abstractmethod
    def impact(self, statement: Statement) -> Impact:
        """Before it runs. Raises UpgradeError if that cannot be known."""

    @abstractmethod
    def reshaped(self, statement: Statement, rows: int) -> Reshape:
        """After it has run: what it did to the names of tables and columns. It wrote these rows."""

    @abstractmethod
    def safeguards(self, statement: Statement) -> Iterable[Safeguard]:
        """Before it runs: those that it could weaken."""

    @abstractmethod
    def level(self, safeguard: Safeguard) -> int | None:
        """Its level now, under the names that it is given. None if it has gone."""

    @abstractmethod
    def raise_counter(self, counter: Safeguard) -> None:
        """Bring a table's counter up to the level of the one that it replaces, if it has one."""

    def counted(self) -> Iterable[Table]:
        """Those that nobody else can write meanwhile, and that are counted whatever a step does."""
        return ()

    def privileges(self, statement: Statement) -> list[Any]:
        """Before it runs: those of each object that it could drop, as JSON."""
        return []

    def pass_on(
        self, statement: Statement, held: list[Any], compared: Collection[str]
    ) -> list[Any]:
        """After it has run: give them to the objects that have taken their places, unless the
        layout compares them. Returns those that have gone, and have no successor yet."""
        return []

    def leave_no_trace(self, statement: Statement) -> None:  # noqa: B027
        """Before it runs: see that a rollback will undo all of it."""

    def failed(self, statement: Statement) -> None:  # noqa: B027
        """In place of `reshaped`, if the engine refused the statement."""

    def state(self) -> object:
        """What `restore` needs after a rollback to this point."""
        return None

    def restore(self, state: object) -> None:  # noqa: B027
        pass

    # Only for statements that are final

    def forecast(self, statement: Statement) -> Reshape:
        """What `reshaped` will say."""
        return Reshape()

    def doomed(self, statement: Statement) -> Iterable[Safeguard]:
        """Those that its words say it weakens."""
        return ()

    def hold(self, statement: Statement, tables: Collection[Table]) -> None:  # noqa: B027
        """Keep others from writing to these tables until the statement has run."""

    def beyond_hold(self) -> str:
        """Who could write all the same, in words. Empty if nobody could."""
        return ""

    def bridge(self, statement: Statement, following: Sequence[Statement]) -> None:  # noqa: B027
        """If it drops what the next one makes again, keep others from writing in between."""

    # Only where the engine can tell afterwards what a transaction did

    def begin(self) -> Sequence[Threat]:
        """At a transaction's start. Returns what an earlier attempt at it has shown."""
        return ()

    def committed(self) -> None:  # noqa: B027
        pass

    def flush(self) -> None:  # noqa: B027
        """Have the engine do now what it has put off until the commit."""

    def unforeseen(self) -> Sequence[Threat]:
        """What this transaction has done beyond its impacts, to the tables as it found them."""
        return ()

    def start_again(self, threats: Collection[Threat]) -> None:  # noqa: B027
        """Raise StartAgainError, unless `begin` has given all of these already."""


def impact_of_writes(writes: Iterable[Write], table: Callable[[str], Table | None]) -> Impact:
    threats, inserted = [], set()
    for write in sorted(writes, key=lambda each: (each.table, each.event)):
        if (found := table(write.table)) is None:
            continue
        if write.event == INSERT:
            inserted.add(found.key)
        elif write.event == DELETE:
            threats.append(Threat(Harm.DELETE, found))
        elif columns := [c for c in found.stored if write.columns is None or c in write.columns]:
            threats.append(Threat(Harm.UPDATE, found, columns))
    return Impact(threats, inserted, writes_rows=bool(threats or inserted))


def dropped_by(reshape: Reshape, table: Callable[[str], Table | None]) -> Iterator[Threat]:
    for key, new in reshape.tables.items():
        if new is None and (found := table(key)):
            yield Threat(Harm.DROP, found)
    for key, changes in reshape.columns.items():
        if found := table(key):
            dropped = [c for c in found.stored if c in changes and changes[c] is None]
            yield from [Threat(Harm.DROP_COLUMNS, found, dropped)] if dropped else []


def reshape_by_words(
    statement: Statement, key_of: Callable[[str], str], table: Callable[[str], Table | None]
) -> Reshape:
    """Before it runs, on an engine whose statements do to names just what they say."""
    if statement.kind != "table" or statement.verb not in ("CREATE", "ALTER", "DROP", "RENAME"):
        return Reshape()
    key = key_of(statement.head.key)
    if statement.verb == "CREATE":
        if "REPLACE" in statement.head.words and table(key):
            return Reshape({key: None}, [key])
        return Reshape(made=[] if table(key) else [key])
    if statement.verb == "ALTER":
        found = table(key)
        return _altered(found, statement.actions, key_of) if found else Reshape()
    sources: dict[str, str] = {}  # a RENAME takes its pairs one after the other
    for effect in statement.effects:
        old = key_of(effect.key)
        sources[key_of(effect.new_key) if effect.new_key else old] = sources.pop(old, old)
    is_drop = statement.verb == "DROP"
    return Reshape({old: None if is_drop else new for new, old in sources.items() if table(old)})


def _altered(
    table: Table, actions: Sequence[alter.Action], key_of: Callable[[str], str]
) -> Reshape:
    def column(name: str) -> str:
        return name if name in table.columns else name.lower()

    tables: dict[str, str | None] = {}
    changes: dict[str, str | None] = {}
    for action in actions:
        if isinstance(action, alter.RenameTable) and key_of(action.new_name) != table.key:
            tables[table.key] = key_of(action.new_name)
        elif isinstance(action, alter.DropColumn):
            changes[column(action.name)] = None
        elif isinstance(action, alter.RenameColumn | alter.RedefineColumn):
            changes[column(action.name)] = column(action.new_name)
    changes = {old: new for old, new in changes.items() if old != new and old in table.columns}
    names = (column(action.name) for action in actions if isinstance(action, alter.AddColumn))
    added = [name for name in names if name not in table.columns or name in changes]
    if not (changes or added):
        return Reshape(tables)
    return Reshape(tables, (), {table.key: changes}, {table.key: added})
