"""The write lock, and what becomes of the header while it is held."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from layout.drivers.connection import stop_if_cancelled
from layout.engines.base import Session
from layout.model.errors import InvalidLayoutError
from layout.model.header import Header
from layout.store import headers

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.store.journal import Journal


REPAIR = "repair"  # among a header's details


class Writer:
    """The verbs call all that follows `require_free_hand` inside `Store.exclusively`."""

    def __init__(self, session: Session[Any]) -> None:
        self._session = session
        self._engine: Engine = session.engine
        self.journal: Journal | None = None  # while the lock is held, where DDL commits at once

    @contextmanager
    def locked(self, keep: bool) -> Iterator[None]:
        self.require_free_hand()
        with self._engine.lock.exclusive(self._session, keep) as commits:
            if commits is None:
                yield
                stop_if_cancelled()  # a cancelled call commits nothing
                self._session.connection.was_written = keep
                return
            from layout.store.journal import Journal  # a usual open has no use for hashlib

            try:
                with Journal(self._session, commits) as self.journal:
                    self._session.attach(self.journal)
                    yield
            finally:
                self.journal = None

    def require_free_hand(self) -> None:
        if self._engine.transactional_ddl:
            return
        if self._session.in_callers_transaction:
            raise InvalidLayoutError(
                "the connection has a transaction open, which DDL would commit. "
                "Commit or roll back first, or pass a URL."
            )

    def claim(self, header: Header) -> None:
        """Where DDL commits at once, store the header of an initialisation for good."""
        if self.journal:
            self.journal.claim(header)

    def checkpoint(self, header: Header | None, *, has_rows: bool = False) -> None:
        """Where DDL commits at once, commit a step's work together with this unfinished header."""
        if self.journal:
            self.journal.checkpoint(header, has_rows)

    def note_change(self) -> None:
        """Something has committed, so a failure must not put back the header that was found."""
        if self.journal:
            self.journal.has_changed_store = True

    def roll_back(self) -> None:
        """To the last checkpoint."""
        if self.journal:
            self.journal.roll_back()

    def record(self, header: Header) -> None:
        """Write the header as it is, in the open transaction."""
        headers.create(self._session)
        headers.write(self._session, header)

    @contextmanager
    def repairing(self, header: Header) -> Iterator[None]:
        """Around a repair's statements. Writers that trust an unchanged header must look again,
        even if the repair is cut short or ends with the very header that the store had."""

        def marked() -> Header:
            return header._replace(details={**header.details, REPAIR: os.urandom(8).hex()})

        with self.journal.repairing(marked()) if self.journal else nullcontext():
            yield
        # A writer on another node may have seen the first mark, while the objects still fitted.
        headers.write(self._session, marked())
