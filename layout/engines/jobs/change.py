"""What an engine supplies so that a store in use can be altered."""

# ruff: noqa: N802 (a file's classes and constants are properties here, which nobody can assign)

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from layout.engines import ddl
from layout.engines.jobs import LACKING, S, S_contra
from layout.engines.steps import edits, tables, values
from layout.model.catalog import Catalog, Object
from layout.sql.statement import Statement


@dataclass
class ChangeJobs(Generic[S]):
    edit: Edit[S]
    tables: Tables[S]
    values: Values[S]
    plan: Plan

    # An engine has these only if they are among its abilities.
    backup: Backup[S] = LACKING
    rebuild: Rebuild[S] = LACKING
    online: Online[S] = LACKING
    announcements: Announcements[S] = LACKING
    rehearsal: Rehearsal[S] = LACKING


class Edit(Protocol[S_contra]):
    @property
    def Edits(self) -> Callable[[S_contra], edits.Edits]: ...


class Tables(Protocol[S_contra]):
    @property
    def Tables(self) -> Callable[[S_contra, int], tables.Tables]:
        """Of a session, and the version of its step."""


class Values(Protocol[S_contra]):
    @property
    def Values(self) -> Callable[[S_contra], values.Values]: ...


class Plan(Protocol):
    @property
    def Ddl(self) -> type[ddl.Ddl]: ...


class Backup(Protocol[S_contra]):
    def back_up(self, session: S_contra, target: str, version: int | None) -> str:
        """Copy the store, under the lock, to a new file or into a folder. Returns the path."""


class Rebuilding(Protocol):
    """Replacing one table's definition."""

    notes: list[str]  # for the receipt
    exact: dict[str, set[str]]  # of each new table, the columns whose values cannot differ

    def running(self) -> AbstractContextManager[None]:
        """Around all of the statements."""

    def statements(self) -> Iterator[str]:
        """Each must have run before the next is asked for."""


class Rebuild(Protocol[S_contra]):
    @property
    def Rebuild(
        self,
    ) -> Callable[[S_contra, str, Mapping[str, str], Callable[[str], list[str]]], Rebuilding]: ...


class Online(Protocol[S_contra]):
    """For steps with `transaction: none`. `settings` are those that the step has made so far."""

    def turn(self, session: S_contra) -> AbstractContextManager[None]:
        """Keep other upgrades out, across transactions."""

    def transaction(
        self, session: S_contra, settings: Mapping[str, str]
    ) -> AbstractContextManager[None]:
        """For one statement. It holds off no writer, and may raise StartAgainError."""

    def as_upgrader(self, session: S_contra) -> None:
        """For the rest of the transaction, take back a role that the step has set."""

    def is_apart(self, statement: Statement) -> bool:
        """Whether it must run outside any transaction."""

    def concurrently(self, statements: list[str], item: Object, catalog: Catalog) -> list[str]:
        """An object's creation, so that it holds off no writer."""

    def announce(self, session: S_contra, statement: Statement) -> dict[str, Any]:
        """As JSON, what `run` and `tidy` need."""

    def run(
        self, session: S_contra, announced: Mapping[str, Any], settings: Mapping[str, str]
    ) -> None: ...

    def tidy(self, session: S_contra, announced: Mapping[str, Any]) -> bool:
        """Clear what an attempt has left. Returns whether it did its work after all."""


class Announcements(Protocol[S_contra]):
    """Where DDL commits at once: for the statements that no rollback undoes."""

    def announce(
        self, session: S_contra, statement: Statement, written: Sequence[str]
    ) -> dict[str, Any]:
        """As JSON, the evidence that the others need. Gathering it may commit."""

    def sent(
        self, session: S_contra, statement: Statement, evidence: Mapping[str, Any]
    ) -> Statement:
        """The statement as it is to run."""

    def has_run(
        self, session: S_contra, evidence: Mapping[str, Any], statement: Statement | None
    ) -> bool | None:
        """None if there is no telling."""

    def tidy(self, session: S_contra, evidence: Mapping[str, Any]) -> None:
        """Clear what the announcement has left, once the record says what became of it."""


class Rehearsal(Protocol[S_contra]):
    def copy(
        self,
        area: S_contra,
        store: S_contra,
        statements: Sequence[Statement] | None,
        names: Iterable[str],
    ) -> Catalog:
        """Give an empty scratch area the store's objects, or at least those that bear on these
        statements or have these names. Returns the rest. May raise NoScratchError."""

    def is_inconclusive(self, session: S_contra, error: BaseException | None) -> bool:
        """Whether a statement may have failed only because it ran on a copy without rows."""
