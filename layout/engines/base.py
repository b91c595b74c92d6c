"""The values and base classes through which the store and an engine meet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from layout.drivers.connection import Connection, Parameters, Row
from layout.model.errors import InvalidLayoutError
from layout.model.header import TABLE
from layout.model.tuples import NamedTuple

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.engines.program import Rendering, Seal
    from layout.model.catalog import Catalog, Object
    from layout.model.header import Header
    from layout.model.ownership import Claim
    from layout.source import Layout
    from layout.sql.statement import Statement

Setup = Callable[[Any], object]
C = TypeVar("C", bound=Connection)
S = TypeVar("S")  # an engine's own session
P = TypeVar("P")  # and its own program


class Options(NamedTuple):
    timeout: float = 5.0  # seconds, for each wait
    setup: Setup | None = None  # runs on each connection that an engine opens
    scratch: str | None = None  # a URL at which a server's statements may be tried out
    recover: bool = False  # whether opening may roll back what a crash left unfinished
    schema: str | None = None  # the store's, where a database has several


class Fault(Enum):
    """An engine says which of these an error is. `store.errors` decides what follows."""

    NO_TABLE = 1
    NO_COLUMN = 2
    STATEMENT = 3  # any other fault of the SQL, or of the rows that it writes
    MISUSE = 4  # of the driver, such as a closed connection
    CONFLICT = 5  # with another transaction, so that the application should try its own again
    LOCKED = 6
    OUTAGE = 7  # anything else that could succeed at another time, or for another user

    @property
    def is_outage(self) -> bool:
        return self in (Fault.CONFLICT, Fault.LOCKED, Fault.OUTAGE)


class Session(ABC, Generic[C]):
    """A connection to one store."""

    create_header: ClassVar[Sequence[str]]  # statements, with {} for the table's name
    advice: ClassVar[Mapping[object, str]] = {}  # by the code with which a layout's statement fails

    connection: C
    journal: Journal  # while the lock is held, on an engine without transactional DDL
    header_table = TABLE  # as SQL names it
    database = ""  # its name, where that changes how statements read
    database_label = ""  # if the label names a schema: the label without it
    layout: Layout | None = None  # for which it is opened, if for any
    extra_schemas: frozenset[str] = frozenset()  # read beside the store's own. They only grow.
    is_store = True  # where that matters; a scratch area otherwise
    is_borrowed = False
    in_callers_transaction = False

    def __init__(self, engine: Engine, driver: type[C], label: str, options: Options) -> None:
        self.engine, self.driver, self.options = engine, driver, options
        self.label = label  # how messages name the store; never holds a secret
        self.Error = driver.Error

    @abstractmethod
    def opened(self) -> AbstractContextManager[Session[C]]:
        """Leaving it closes what was opened, and hands a caller's connection back as it was."""

    @property
    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[object]:
        """A view for reading, without the write lock. It nests inside that lock."""

    @abstractmethod
    def select_header(self, columns: Sequence[str]) -> list[Row] | None:
        """The header table's rows; None, or an error, if there is no such table. A failure must
        leave the transaction usable."""

    @abstractmethod
    def first_row(self, query: str) -> Row | None:
        """Run an application's query, so that neither a failure nor a write leaves a trace."""

    @property
    def home(self) -> str:
        """The store's own schema as the statements know it, where a database has several."""
        return ""

    def dedicate_to(self, layout: Layout | None) -> None:
        """Before it is opened."""
        self.layout = layout

    def widen(self, extra_schemas: Iterable[str]) -> None:
        """From now on, read these too."""
        self.extra_schemas = self.extra_schemas.union(extra_schemas)

    def aim(self, headers: Mapping[str, Header], claim: Claim, only_claim: bool) -> None:
        """Before a fingerprint that takes reading the objects: the headers as they are, the claim
        that it must cover, and whether the objects beyond that may be left unread."""

    def require_unmapped(self, database: str) -> None:
        """Where a store is a whole database, and so must be the connection's own."""
        if (used := (self.connection.schema_map or {}).get(None)) not in (None, database):
            raise InvalidLayoutError(
                f'schema_translate_map sends the tables to the database "{used}", which is not '
                "the connection's own. Pass an engine whose URL names that database."
            )

    def attach(self, journal: Journal) -> None:
        """Once the lock is held."""
        self.journal = journal

    def keyed(self, item: Object) -> Object:
        """An object that only a script names, with the keys by which this store matches it."""
        return item

    def run(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self.connection.run(sql, parameters)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        return self.connection.run(sql, parameters)[0][0]

    def quietly(self, *statements: str) -> None:
        """Clean up after an error, without hiding it behind another."""
        try:
            for sql in statements:
                self.connection.run(sql)
        except self.Error:
            pass

    def undo(self, statements: Sequence[str]) -> None:
        """Roll back, to a savepoint perhaps. If that has gone with its transaction, whatever has
        been written since must go too."""
        try:
            for sql in statements:
                self.run(sql)
        except self.Error:
            self.quietly("ROLLBACK")

    def code_of(self, error: BaseException) -> Any:
        return self.driver.code_of(error)

    def fault_of(self, error: BaseException) -> Fault:
        return self.engine.errors.fault_of(self, error)

    def is_outage(self, error: BaseException) -> bool:
        """Whether the store failed, and not the statement."""
        return isinstance(error, self.Error) and self.fault_of(error).is_outage

    @contextmanager
    def unless(self, codes: Container[object]) -> Iterator[None]:
        """Go on after the block if the engine answers with one of these errors."""
        try:
            yield
        except self.Error as error:
            if self.code_of(error) not in codes:
                raise

    @contextmanager
    def blaming(self, statement: Statement) -> Iterator[None]:
        """An error in the block is that of a layout's statement, unless the store failed."""
        try:
            yield
        except self.Error as error:
            if self.is_outage(error):
                raise
            problem, advice = self.driver.words_of(error), self.advice.get(self.code_of(error))
            advice = advice or self.driver.hint_of(error)
            raise statement.invalid(f"{problem}. {advice}" if advice else problem) from None


class Fingerprint(NamedTuple):
    objects: str  # changes with any change to them
    circumstances: str = ""  # what else decides what statements make there. No header keeps it.


class Inventory(NamedTuple):
    """What a store holds."""

    objects: Catalog
    fingerprint: str
    extra_schemas: frozenset[str] = frozenset()  # the session's, when it was read
    # Only if the objects are from `Evidence.touched`: the one rendering that they can be held to.
    against: Rendering | None = None


class Evidence(ABC, Generic[S, P]):
    """An engine's keys in the details of a header. They are a stored format."""

    # Raise an engine's when its comparison learns to tell more apart. Older seals are then void.
    revision: ClassVar[int] = 1

    fingerprint: object  # of the store when it was sealed with no difference at all
    entries: Sequence[dict[str, Any]] = ()  # renderings, each with "statements" and "version"
    extra_schemas: frozenset[str] = frozenset()  # the session's, for which the fingerprint holds

    def __init__(self, session: S, details: Mapping[str, Any]) -> None:
        self.session, self.details = session, details

    @abstractmethod
    def confirms(self, objects: Catalog, claim: Claim) -> bool:
        """Whether these are the sealed objects, although the fingerprint has changed."""

    def is_untouched(self, layout: Layout) -> bool:
        """For the layout that it was sealed for: whether nothing of its own has been touched since,
        where that takes less to tell than the fingerprint of all that others have beside it."""
        return False

    def touched(self) -> tuple[Rendering, Catalog] | None:
        """The sealed rendering and the store's objects, where both have only the names of those
        that nobody has touched since. None if there is no telling which they are."""
        return None

    @abstractmethod
    def sealing(self, seal: Seal) -> dict[str, Any]: ...

    def rendering(self, entry: Mapping[str, Any]) -> Rendering | None:
        """None for an entry that cannot be read."""
        return None

    def to_frozen(self, program: P, rendering: Rendering) -> dict[str, Any]:
        """On a server: a rendering from this scratch area as JSON, to keep beside a snapshot."""
        raise NotImplementedError

    def flavour_of(self, data: Mapping[str, Any]) -> str:
        """The product that made a frozen rendering, if it serves no other of this engine."""
        return ""

    def from_frozen(self, data: Mapping[str, Any]) -> Rendering | str:
        """The rendering again, or why it cannot serve this store."""
        raise NotImplementedError

    def narrowed(self, program: P, objects: Catalog) -> tuple[Catalog, Sequence[str]]:
        """To be compared with a partial rendering: the objects as its revision saw them, and in
        words what that leaves out, of the store or of the statements."""
        return objects, ()

    def unchecked(self, ignore: tuple[str, ...]) -> Iterable[str]:
        """What is in the store but is not compared, or is hidden from this role, in words."""
        return ()


class Rows:
    """The result of a step's statement. Unlike a cursor, it offers no way to commit."""

    def __init__(self, rows: Iterable[Row], rowcount: int = -1) -> None:
        self._rows, self._rowcount = iter(rows), rowcount
        self.changed = max(rowcount, 0)
        self.was_read = False

    @property
    def rowcount(self) -> int:
        """Of the rows that it wrote."""
        self.was_read = True
        return self._rowcount

    def __iter__(self) -> Iterator[Row]:
        self.was_read = True
        return self._rows

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchall(self) -> list[Row]:
        return list(self)


class Transaction(ABC):
    """One write transaction on the caller's connection, or a savepoint in the one it has open."""

    __slots__ = ()

    connection: Connection
    verified: dict[Any, Any]  # the fence's memory, which lives as long as the connection
    is_nested = False  # whether, once begun, it leaves the commit to the application
    how_it_ended = (  # if the mark has gone
        "the transaction was rolled back inside write_transaction, and the block went on. Let the "
        "error that caused this end the block, and then run all of it again."
    )

    @property
    @abstractmethod
    def session(self) -> Session[Any]: ...

    @abstractmethod
    def begin(self) -> object:
        """Begin, hold off upgrades, and leave a mark that a rollback removes. Returns a stamp,
        which changes whenever the header does; None if there is no telling."""

    def revision(self) -> object:
        """After a stamp: what changes whenever the objects do. None if there is no telling."""
        return None

    def is_being_repaired(self, layout: str) -> bool:
        """Never, where `begin` waits for a repair to end."""
        return False

    @abstractmethod
    def commit(self) -> bool:
        """Commit, unless the mark has gone. Returns whether it was there."""

    @abstractmethod
    def rollback(self) -> None:
        """Undo what `begin` began, if it did. Never raises."""


if TYPE_CHECKING:

    class Commits(Protocol):
        """Where DDL commits at once: what the journal needs of the engine."""

        def commit(self) -> None: ...

        def rewrite_record(self, header: Header) -> bool:
            """Write an unfinished header, if only its record need be sent. Returns whether so."""

        def roll_back(self) -> bool:
            """Returns whether some of what was written stays all the same."""

        def repairing(self, layout: str) -> AbstractContextManager[None]:
            """Meanwhile, `Transaction.is_being_repaired` holds for this layout."""

        def variables(self) -> dict[str, Any]:
            """What the statements have set in the session, as JSON."""

        def restore(self, variables: Mapping[str, Any]) -> None: ...

    class Journal(Protocol):
        """What an initialisation needs of `store.journal`."""

        progress: dict[str, Any]
        take_back: Callable[[BaseException], bool] | None

        def note(self, **progress: object) -> None: ...
        def save(self, **progress: object) -> None: ...
        def withdraw(self) -> None: ...
