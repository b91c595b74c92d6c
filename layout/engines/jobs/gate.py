"""What an engine supplies so that a store can be read, and an empty one initialised."""

# ruff: noqa: N802 (a file's classes and constants are properties here, which nobody can assign)

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from layout.engines import base
from layout.engines.base import Fault, Options
from layout.engines.jobs import LACKING, P, P_co, P_contra, S, S_co, S_contra
from layout.engines.program import Rendering
from layout.model import header as model
from layout.model.catalog import Catalog
from layout.model.ownership import Claim
from layout.source import Layout
from layout.sql.dialects import Dialect


@dataclass
class GateJobs(Generic[S, P]):
    session: Session[S]
    errors: Errors[S]
    stored: Stored[S, P]
    inspect: Inspect[S]
    normalise: Normalise[S]
    script: Script[P]
    scratch: Scratch[S, P]
    lock: Lock[S]
    build: Build[S, P]
    dump: Dump[S]

    # An engine has these only if they are among its abilities.
    files: Files[S, P] = LACKING
    schemas: Schemas[S] = LACKING
    header: Header[S] = LACKING
    databases: Databases = LACKING
    server: Server = LACKING
    batch: Batch[S, P] = LACKING


class Session(Protocol[S_co]):
    def connect(self, target: Any, options: Options) -> S_co:
        """For a path, a URL or an adapted connection. Nothing is opened yet."""


class Errors(Protocol[S_contra]):
    def fault_of(self, session: S_contra, error: BaseException) -> Fault:
        """What kind of failure one of the driver's errors is."""

    def explain(self, session: S_contra, error: BaseException) -> str:
        """An error that leaves no verdict, with any advice."""


class Stored(Protocol[S, P]):
    @property
    def Evidence(self) -> type[base.Evidence[S, P]]: ...

    def fingerprint(self, session: S) -> base.Fingerprint:
        """It is cheap to get."""


class Inspect(Protocol[S_contra]):
    def objects(self, session: S_contra) -> Catalog:
        """All that is compared, read with the last fingerprint or later, and not taken apart."""

    def columns_of(self, session: S_contra, name: str) -> Collection[str] | None:
        """Those of a table or a view, whatever the name's case. None if there is no such thing."""

    def damage(self, session: S_contra) -> list[str]:
        """What the engine's own integrity checks find."""


class Normalise(Protocol[S_contra]):
    def detailed(self, session: S_contra, objects: Catalog, unchanged: Catalog = ()) -> Catalog:
        """The objects with their columns and clauses. `unchanged` are those of them, other than
        tables and indexes, that a plan will at most make again. They may stay as they are."""

    def comparable(
        self, session: S_contra, expected: Catalog, actual: Catalog, claim: Claim, tolerates: bool
    ) -> tuple[Catalog, Catalog]:
        """What the claim selects of each side, taken apart only as far as `compare` needs."""


class Script(Protocol[P_co]):
    DIALECT: Dialect

    def program(self, layout: Layout, database: str) -> P_co:
        """The statements as they run in a database of this name."""


class Scratch(Protocol[S, P_contra]):
    def area(self, options: Options, beside: S | None) -> S:
        """An empty store that is thrown away, like the session's if one is given. Opening it
        may raise NoScratchError."""

    def surroundings(self, session: S) -> Hashable:
        """All else that decides what statements become in an area beside this store."""

    def run(self, session: S, program: P_contra) -> Rendering:
        """Run the statements in an area."""


class Exclusion(Protocol[S_contra]):
    """All that `lock` has on a host, where no application can hold a transaction."""

    def exclusive(
        self, session: S_contra, keep: bool
    ) -> AbstractContextManager[base.Commits | None]:
        """Hold the write lock and a transaction, which an error or keep=False rolls back. An
        engine without transactional DDL yields the means to commit along the way."""


class Lock(Exclusion[S_contra], Protocol[S_contra]):
    @property
    def Transaction(self) -> Callable[..., base.Transaction]:
        """Of a connection, and a schema if there are such."""


class Build(Protocol[S_contra, P_contra]):
    def build(self, session: S_contra, program: P_contra) -> Rendering | None:
        """Run the statements, or the rest of them. A server returns what they made."""


class Dump(Protocol[S_contra]):
    def dump(self, session: S_contra, objects: Catalog, filled: Catalog) -> str:
        """A script that creates the objects, in an order that runs. It gives the `filled` tables
        their rows, before any trigger can fire."""


class Files(Protocol[S_contra, P_contra]):
    @property
    def SIDE_FILES(self) -> tuple[str, ...]: ...

    @property
    def USUAL_ENDINGS(self) -> tuple[str, ...]: ...

    @property
    def ApplicationSession(self) -> Callable[[str, Options, dict[str, Any]], Any]:
        """A session with `configure`."""

    def is_kept_beside_stores(self, path: str) -> bool:
        """Whether a file that a search has found is a side file or a tool's, and so no store."""

    def file_of(self, address: str) -> str | None:
        """None for a store in memory."""

    def foreign_mark(self, session: S_contra, program: P_contra) -> str | None:
        """What shows that a file with no objects is another application's, in words."""

    def create(self, session: S_contra, program: P_contra) -> None:
        """Do what must precede a fresh store's transaction."""

    def require_private(self, file: str) -> None: ...

    def is_unused(self, file: str) -> bool: ...

    def require_encryption_if_keyed(self, session: S_contra, program: P_contra) -> None: ...

    def create_private(self, file: str) -> None: ...

    def tighten(self, file: str) -> None: ...


class Schemas(Protocol[S_contra]):
    def names(self, session: S_contra) -> list[str]:
        """Those of the database that could hold a store."""

    def unseen(self, session: S_contra) -> frozenset[str]:
        """The extra schemas that a reading must add, to cover all that its objects reach."""

    def dependent(self, session: S_contra) -> frozenset[str]:
        """The other schemas in which something rests on an object of the store's own."""

    def contents(self, session: S_contra, claim: Claim, extra_schemas: frozenset[str]) -> Catalog:
        """What a store consists of, given what its headers claim and their extra schemas."""


class Header(Protocol[S_contra]):
    """For a header table that every role may read."""

    def protect(self, session: S_contra) -> None:
        """Leave it writable only by those who may change the store."""

    def is_exposed(self, session: S_contra) -> bool:
        """Whether `protect` has anything to take back."""

    def require_readable(self, session: S_contra, error: BaseException) -> None:
        """Raise, with the way out, if reading it has failed for want of a privilege."""

    def require_all_rows(self, session: S_contra) -> None:
        """Raise if some may be hidden from this role."""

    def require_writable(self, session: S_contra) -> None:
        """Raise, with the way out, if it is another role's."""

    def require_unpublished(self, session: S_contra) -> None:
        """Raise if creating it would stop a replica."""


class Databases(Protocol):
    def temporary(self, options: Options) -> AbstractContextManager[str]:
        """The URL of a new database on the scratch server, which is dropped afterwards."""


class Server(Protocol):
    def throwaway(self) -> AbstractContextManager[str]:
        """The scratch URL of a new, private server, which is stopped and removed afterwards.
        Entering raises NoScratchError if its programs or a driver are not installed, and
        StoreUnavailableError if it does not start."""


class Batch(Protocol[S_contra, P_contra]):
    """For a store without transactions. Its `build` only collects statements for `commit`."""

    def vet(self, program: P_contra) -> None:
        """Raise for a statement that the host would not run."""

    def statements(self, program: P_contra) -> list[str]:
        """All that initialises an empty store, but for the header."""

    def commit(self, session: S_contra, header: model.Header) -> None:
        """Send what was built and the header together, to run only if the store is as the lock
        found it. Otherwise raises LostCommitError."""
