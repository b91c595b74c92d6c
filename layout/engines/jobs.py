"""What each of an engine's files supplies. Only type checkers and tests import this.

Each protocol stands for the file of its name, and each method for a function there. The session
that they take is the engine's own, and so is the program.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from layout.engines import base, ddl
from layout.engines.base import Fault, Options
from layout.engines.program import Program, Rendering
from layout.engines.steps import edits, tables, values
from layout.model.catalog import Catalog, Object
from layout.model.header import Header
from layout.model.ownership import Claim
from layout.source import Layout
from layout.sql.dialects import Dialect
from layout.sql.statement import Statement


class Session(Protocol):
    def connect(self, target: Any, options: Options) -> base.Session[Any]:
        """For a path, a URL or an adapted connection. Nothing is opened yet."""


class Errors(Protocol):
    def fault_of(self, session: Any, error: BaseException) -> Fault:
        """What kind of failure one of the driver's errors is."""

    def explain(self, session: Any, error: BaseException) -> str:
        """An error that leaves no verdict, with any advice."""


class Evidence(Protocol):
    Evidence: type[base.Evidence]

    def fingerprint(self, session: Any) -> str:
        """A text that changes with any change to the objects, and is cheap to get."""


class Inspect(Protocol):
    def objects(self, session: Any) -> Catalog:
        """All that is compared, read with the last fingerprint or later, and not taken apart."""

    def columns_of(self, session: Any, name: str) -> Collection[str] | None:
        """Those of a table or a view, whatever the name's case. None if there is no such thing."""

    def damage(self, session: Any) -> list[str]:
        """What the engine's own integrity checks find."""


class Script(Protocol):
    DIALECT: Dialect

    def program(self, layout: Layout, database: str) -> Program:
        """The statements as they run in a database of this name."""


class Scratch(Protocol):
    def area(self, options: Options, beside: Any) -> base.Session[Any]:
        """An empty store that is thrown away, like the session's if one is given. Opening it
        may raise NoScratchError."""

    def surroundings(self, session: Any) -> Hashable:
        """All else that decides what statements become in an area beside this store."""

    def run(self, session: Any, program: Any) -> Rendering:
        """Run the statements in an area."""


class Normalise(Protocol):
    def detailed(self, session: Any, objects: Catalog) -> Catalog:
        """The objects with their columns and clauses."""

    def comparable(
        self, session: Any, expected: Catalog, actual: Catalog, claim: Claim, tolerates: bool
    ) -> tuple[Catalog, Catalog]:
        """What the claim selects of each side, taken apart only as far as `compare` needs."""


class Lock(Protocol):
    Transaction: Callable[..., base.Transaction]  # of a connection, and a schema if there are such

    def exclusive(self, session: Any, keep: bool) -> AbstractContextManager[base.Commits | None]:
        """Hold the write lock and a transaction, which an error or keep=False rolls back. An
        engine without transactional DDL yields the means to commit along the way."""


class Build(Protocol):
    def build(self, session: Any, program: Any) -> Rendering | None:
        """Run the statements, or the rest of them. A server returns what they made."""


class Dump(Protocol):
    def dump(self, session: Any, objects: Catalog, filled: Catalog) -> str:
        """A script that creates the objects, in an order that runs. It gives the `filled` tables
        their rows, before any trigger can fire."""


class Edit(Protocol):
    Edits: Callable[[Any], edits.Edits]


class Tables(Protocol):
    Tables: Callable[[Any, int], tables.Tables]  # of a session, and the version of its step


class Values(Protocol):
    Values: Callable[[Any], values.Values]


class Files(Protocol):
    SIDE_FILES: tuple[str, ...]
    ApplicationSession: Callable[[str, Options, dict[str, Any]], Any]  # a session with `configure`

    def file_of(self, address: str) -> str | None:
        """None for a store in memory."""

    def foreign_mark(self, session: Any, program: Any) -> str | None:
        """What shows that a file with no objects is another application's, in words."""

    def create(self, session: Any, program: Any) -> None:
        """Do what must precede a fresh store's transaction."""

    def require_private(self, file: str) -> None: ...

    def is_unused(self, file: str) -> bool: ...

    def create_private(self, file: str) -> None: ...

    def tighten(self, file: str) -> None: ...


class Backup(Protocol):
    def back_up(self, session: Any, target: str, version: int | None) -> str:
        """Copy the store, under the lock, to a new file or into a folder. Returns the path."""


class Rebuilding(Protocol):
    """Replacing one table's definition."""

    notes: list[str]  # for the receipt
    exact: dict[str, set[str]]  # of each new table, the columns whose values cannot differ

    def running(self) -> AbstractContextManager[None]:
        """Around all of the statements."""

    def statements(self) -> Iterator[str]:
        """Each must have run before the next is asked for."""


class Rebuild(Protocol):
    Rebuild: Callable[[Any, str, Mapping[str, str]], Rebuilding]


class Plan(Protocol):
    Ddl: type[ddl.Ddl]


class Schemas(Protocol):
    def names(self, session: Any) -> list[str]:
        """Those of the database that could hold a store."""

    def contents(self, session: Any, claim: Claim, span: frozenset[str]) -> Catalog:
        """What a store consists of, given what its headers claim and what their span is."""


class Databases(Protocol):
    def temporary(self, options: Options) -> AbstractContextManager[str]:
        """The URL of a new database on the scratch server, which is dropped afterwards."""


class Batch(Protocol):
    """For a store without transactions. Its `build` only collects statements for `commit`."""

    def vet(self, program: Any) -> None:
        """Raise for a statement that the host would not run."""

    def statements(self, program: Any) -> list[str]:
        """All that initialises an empty store, but for the header."""

    def commit(self, session: Any, header: Header) -> None:
        """Send what was built and the header together, to run only if the store is as the lock
        found it. Otherwise raises LostCommitError."""


class Announcements(Protocol):
    """Where DDL commits at once: for the statements that no rollback undoes."""

    def announce(
        self, session: Any, statement: Statement, written: Sequence[str]
    ) -> dict[str, Any]:
        """As JSON, the evidence that the others need. Gathering it may commit."""

    def sent(self, session: Any, statement: Statement, evidence: Mapping[str, Any]) -> Statement:
        """The statement as it is to run."""

    def has_run(
        self, session: Any, evidence: Mapping[str, Any], statement: Statement | None
    ) -> bool | None:
        """None if there is no telling."""

    def tidy(self, session: Any, evidence: Mapping[str, Any]) -> None:
        """Clear what the announcement has left, once the record says what became of it."""


class Online(Protocol):
    """For steps with `transaction: none`. `settings` are those that the step has made so far."""

    def turn(self, session: Any) -> AbstractContextManager[None]:
        """Keep other upgrades out, across transactions."""

    def transaction(
        self, session: Any, settings: Mapping[str, str]
    ) -> AbstractContextManager[None]:
        """For one statement. It holds off no writer, and may raise StartAgainError."""

    def as_upgrader(self, session: Any) -> None:
        """For the rest of the transaction, take back a role that the step has set."""

    def is_apart(self, statement: Statement) -> bool:
        """Whether it must run outside any transaction."""

    def concurrently(self, statements: list[str], item: Object, catalog: Catalog) -> list[str]:
        """An object's creation, so that it holds off no writer."""

    def announce(self, session: Any, statement: Statement) -> dict[str, Any]:
        """As JSON, what `run` and `tidy` need."""

    def run(
        self, session: Any, announced: Mapping[str, Any], settings: Mapping[str, str]
    ) -> None: ...

    def tidy(self, session: Any, announced: Mapping[str, Any]) -> bool:
        """Clear what an attempt has left. Returns whether it did its work after all."""


class Rehearsal(Protocol):
    def copy(self, area: Any, store: Any) -> None:
        """Give an empty scratch area the store's objects. May raise NoScratchError."""

    def is_inconclusive(self, session: Any, error: Any) -> bool:
        """Whether a statement may have failed only because it ran on a copy without rows."""
