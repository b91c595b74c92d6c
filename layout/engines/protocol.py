"""What the verbs ask of an engine. An engine is a package that has the functions of `Engine`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from layout.errors import InvalidLayoutError, UpgradeError

if TYPE_CHECKING:
    from layout.catalog import Catalog, Object
    from layout.claims import Claim
    from layout.header import Header
    from layout.report import Difference
    from layout.source import Layout
    from layout.source.files import Script

Row = tuple[Any, ...]
Parameters = Sequence[Any] | Mapping[str, Any]
Setup = Callable[[Any], object]


class Options(NamedTuple):
    timeout: float = 5.0  # seconds, for each wait
    setup: Setup | None = None  # runs on each connection that the engine opens
    scratch: str | None = None  # a URL at which a server's statements may be tried out
    recover: bool = False  # whether opening may roll back what a crash left unfinished


class UnfitStoreError(Exception):
    """The store cannot even be surveyed. `reason` is one of a verdict's words."""

    def __init__(self, reason: str, problem: str) -> None:
        super().__init__(problem)
        self.reason = reason


class WrongStoreError(InvalidLayoutError):
    """The call is wrong for this one store, so a run over many may go on to the next."""


class NoScratchError(WrongStoreError):
    """The statements must be run to be understood, and there is nowhere to run them."""


class EscapedStepError(UpgradeError):
    """A step ended the transaction behind the editor's back, and so may have committed."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def __iter__(self) -> Iterator[Row]: ...
    def close(self) -> None: ...


class Store(Protocol):
    """An open store. Leaving it closes what the engine opened, hands a caller's connection back
    as it was, and turns the driver's errors into StoreUnavailableError."""

    label: str  # how messages name the store; never holds a password

    def __enter__(self) -> Store: ...
    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None: ...

    # Reading the store. The verbs call these inside `reading`.

    def reading(self) -> AbstractContextManager[object]:
        """One consistent view, without the write lock. Nests in `exclusive`.

        This and the reads inside it raise UnfitStoreError on a store that makes no sense.
        """

    def header_rows(self) -> Sequence[Row]:
        """The header table's rows, in the order of Header's fields; none without the table."""

    def vouches(self, layout: Layout, header: Header) -> bool:
        """Whether digests prove that there is no difference at all. False only means "compare"."""

    def inventory(self) -> Catalog:
        """Every object that can be compared. Columns and clauses may wait for `differences`."""

    def holds(self, name: str) -> bool:
        """Whether there is a table, or a table.column, of this name."""

    def marker(self, query: str) -> Row | None:
        """The first row of a `version_query`, which may not write; None without row or table."""

    def foreign_mark(self, layout: Layout) -> str | None:
        """What shows that a store with no objects is another application's, in words."""

    def unchecked(self, layout: Layout) -> tuple[str, ...]:
        """What is in the store but cannot be compared, or is hidden from this role, in words."""

    def damage(self) -> list[str]:
        """What the engine's own integrity checks find."""

    def dump(self) -> str:
        """A script that creates the inventory, in an order that runs."""

    # Reading a layout. None of these touches the store's objects.

    def validate(self, layout: Layout) -> None:
        """Raise InvalidLayoutError for whatever can be found wrong without a scratch server."""

    def declared(self, layout: Layout, header: Header | None) -> Catalog:
        """The objects that the statements create; names suffice. May raise NoScratchError."""

    def catalog(self, layout: Layout) -> Catalog:
        """The same with columns and clauses, so that `compare` can take two of them."""

    def differences(
        self,
        layout: Layout,
        header: Header | None,
        inventory: Catalog,
        claim: Claim,
        tolerate: Collection[str],
    ) -> tuple[Difference, ...]:
        """Compare what the claim selects. May raise NoScratchError."""

    def script(self, layout: Layout) -> str:
        """The statements as one file, the same on any machine. Raises InvalidLayoutError if
        they are known to be unable to initialise a store."""

    # Writing. The verbs call all but the first two inside `exclusive`.

    def prepare(self, layout: Layout) -> None:
        """Do what must precede a fresh store's transaction, such as creating its file."""

    def exclusive(self, *, keep: bool = True) -> AbstractContextManager[object]:
        """Hold the write lock and a transaction. An error, or keep=False, rolls it back."""

    def checkpoint(self, header: Header) -> None:
        """Where DDL commits at once, store this unfinished header for good. Otherwise nothing."""

    def build(self, layout: Layout) -> None:
        """Run the statements, or the rest of them if an earlier build was interrupted."""

    def seal(self, layout: Layout, claim: Claim, *, exact: bool) -> dict[str, Any]:
        """The engine's part of the header's details. `exact`: there is no difference at all."""

    def write_header(self, header: Header) -> None:
        """Insert or replace the row, creating the table if need be."""

    def editor(self) -> Editor: ...


class Editor(Protocol):
    """What upgrade steps and batches need of an open store."""

    engine: str
    placeholder: str  # how the driver writes a parameter

    def quote(self, name: str) -> str: ...

    def statements(self, script: Script) -> Sequence[tuple[str, str]]:
        """A step's statements with their locations, less BEGIN and COMMIT."""

    def execute(self, sql: str, parameters: Parameters = ()) -> Cursor:
        """Run one statement of a step. Raise UpgradeError if it would end the transaction,
        or if something else has. The driver's own errors pass through."""

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        """The same for each row of parameters. Return the number of rows changed."""

    def query(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        """Run a SELECT, in or out of a transaction."""

    def primary_key(self, table: str) -> list[tuple[str, str]]:
        """Columns that are unique together and never NULL, if the table has such, each with the
        COLLATE clause (or "") under which that holds. Raise UpgradeError if there is no table."""

    def row_counts(self, tables: Iterable[Object]) -> dict[str, int]:
        """How many rows each table has, by key. Tables without rows of their own are left out."""

    def faults(self) -> Counter[tuple[str, object]]:
        """Foreign-key violations and views that do not compile: (in words, which row)."""

    def is_outage(self, error: BaseException) -> bool:
        """Whether the store failed (a lock, a full disk, a lost connection), not the step."""

    def rebuild(self, create_table: str, columns: Mapping[str, str]) -> list[str]:
        """Replace a table's definition. Return notes for the receipt."""

    def backup(self, target: str, version: int | None) -> str:
        """Copy the store, under the lock, to a new file or into a folder. Return the path."""


class Writer(Protocol):
    """One write transaction on the caller's connection."""

    def begin(self) -> bool:
        """Begin, and hold off upgrades. True if nothing has changed since `remember`."""

    def remember(self) -> None:
        """Note that the layout fits the store as `begin` found it."""

    def commit(self) -> None: ...

    def rollback(self) -> None:
        """Undo what `begin` began, if it did. Never raises."""


class Engine(Protocol):
    def connect(self, target: Any, options: Options) -> Store:
        """Open a path, a URL or a driver's connection. Creates nothing."""

    def scratch(self, options: Options) -> Store:
        """An empty store that is thrown away when it is left. May raise NoScratchError."""

    def writer(self, connection: Any, layout: Layout) -> Writer: ...
