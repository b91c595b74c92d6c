"""The header while the lock is held and DDL commits at once.

An unfinished initialisation keeps what the engine needs under details["progress"]. An upgrade
brings its own record.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from layout.model.errors import (
    InvalidLayoutError,
    LayoutError,
    LostCommitError,
    StoreUnavailableError,
)
from layout.model.header import INITIALISING, TABLE, Header
from layout.store import headers

if TYPE_CHECKING:
    from layout.engines.base import Commits, Session

_KEY = "progress"


class Journal:
    def __init__(self, session: Session[Any], commits: Commits) -> None:
        self._session, self._commits = session, commits
        self.progress: dict[str, Any] = {}
        self.is_resumed = False
        self.has_changed_store = False  # for good, or may have
        self.take_back: Callable[[BaseException], bool] | None = None  # undoes an initialisation
        self._header: Header | None = None
        self._original: Header | None = None
        self._made_table = self._is_initialising = False

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._abandon(error)
            return
        try:
            self._commit()
        except BaseException as failure:
            self._abandon(failure)
            raise

    def begin(self, header: Header) -> None:
        """Before the header is first written, note how it was found."""
        if self._header is None:
            self._made_table = headers.create(self._session)
            self._original = self._original or headers.read(self._session).get(header.name)
            self._header = header

    @contextmanager
    def repairing(self, header: Header) -> Iterator[None]:
        """Commit a header that records no progress. It is withdrawn if nothing else changes.
        Writing it waits for the writers that were let in before the repair was announced."""
        with self._commits.repairing(header.name):
            self._original = headers.read(self._session).get(header.name)
            headers.write(self._session, header)
            self._commit()
            yield

    def claim(self, header: Header) -> None:
        """Begin an initialisation, or go on with the one that was interrupted."""
        self._is_initialising = True
        self.begin(header)
        if self._original and self._original.state == INITIALISING:
            self.is_resumed, self.progress = True, dict(self._original.details.get(_KEY, {}))
            self._commits.restore(self.progress.get("variables", {}))
        self.save()

    def note(self, **progress: object) -> None:
        """The next `save` records it."""
        self.progress |= progress

    def save(self, **progress: object) -> None:
        """Commit, together with a record of an initialisation's progress."""
        if self._header is not None:
            self.note(**progress, variables=self._commits.variables())
            details = {**self._header.details, _KEY: self.progress}
            headers.write(self._session, self._header._replace(details=details))
        self._commit()

    def checkpoint(self, header: Header | None, has_rows: bool) -> None:
        """Commit a step's work, together with the header that records it."""
        if header:
            self.begin(header)
            if not self._commits.rewrite_record(header):
                headers.write(self._session, header)
        self._commit(has_rows)

    def roll_back(self) -> None:
        self.has_changed_store |= self._commits.roll_back()

    def withdraw(self) -> None:
        """Leave the header as it was found."""
        if self._original and not self._is_initialising:
            headers.write(self._session, self._original)
        elif self._header:
            headers.delete(self._session, self._header.name)
        self._commit()
        if self._made_table or self._is_initialising:
            headers.drop_if_empty(self._session)

    def _commit(self, has_rows: bool = False) -> None:
        self.has_changed_store |= has_rows
        try:
            self._commits.commit()
        except LostCommitError as error:
            if has_rows:  # a step is not run twice unasked
                raise StoreUnavailableError.repeating(error) from None
            raise

    def _abandon(self, error: BaseException) -> None:
        """Undo what can be undone. An upgrade that changed nothing leaves the header as it was."""
        is_undone = True
        with suppress(self._session.Error, LayoutError):  # never hide the first error
            self.roll_back()
            was_written = self._header or self._original
            if was_written and not self._is_initialising and not self.has_changed_store:
                self.withdraw()
            if self.take_back:
                is_undone = self.take_back(error)
        if not is_undone:
            raise InvalidLayoutError(
                f"{error}\n\nAn interrupted attempt left tables that hold rows, so nothing was "
                f"taken back. Complete the store by hand, remove this layout's row from {TABLE}, "
                "and run `layout adopt`."
            ) from error
