"""The header while the lock is held and DDL commits at once: what has committed, and what may have.

Rows commit together with their record. DDL cannot, so it is announced first, with a digest of what
it is about to change: whoever resumes can then tell whether it ran. An unfinished header has

    details["progress"] = {"variables": {name: value}, "announced": [[statement, before], ...]}

and the engine may add to that. Where a statement has run and left that digest as it was, `before`
is "done". A witness covers the time between such a statement and that record.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Protocol

from layout.model.errors import (
    InvalidLayoutError,
    LayoutError,
    LostCommitError,
    StoreUnavailableError,
    UpgradeError,
)
from layout.model.header import INITIALISING, TABLE, Header
from layout.store import headers

if TYPE_CHECKING:
    from layout.engines.base import Commits, Session

_KEY = "progress"
_DONE = "done"


class Witness(Protocol):
    """Shows whether a statement has run, where the definitions of what it changes would not."""

    def place(self) -> object:
        """This may commit. Returns JSON for `Journal.testimony`, if there is any to keep."""

    def remove(self) -> None: ...


class Journal:
    def __init__(self, session: Session[Any], commits: Commits) -> None:
        self._session, self._commits = session, commits
        self.progress: dict[str, Any] = {}
        self.is_resumed = False
        self.has_written = False  # rows, since the last commit
        self.has_changed_store = False  # for good, or may have
        self.take_back: Callable[[], bool] | None = None  # undoes an initialisation, if it can
        self._header: Header | None = None
        self._original: Header | None = None
        self._would_repeat_rows = False  # DDL has committed rows of a step that is not over
        self._made_table = self._is_initialising = False
        self._position = 0  # in progress["announced"]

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

    def checkpoint(self, header: Header) -> None:
        is_first, self._is_initialising = self._header is None, header.state == INITIALISING
        self.begin(header)
        self._header, self.progress = header, {}
        self._position, self._would_repeat_rows = 0, False
        if is_first and self._original and self._original.state == header.state:
            self.is_resumed, self.progress = True, dict(self._original.details.get(_KEY, {}))
            self._commits.restore(self.progress.get("variables", {}))
        self.save()

    def save(self, **progress: object) -> None:
        """Commit, together with a record of this progress."""
        if self._header is not None:
            self.progress |= {**progress, "variables": self._commits.variables()}
            details = {**self._header.details, _KEY: self.progress}
            headers.write(self._session, self._header._replace(details=details))
        self._commit()

    def start_afresh(self, **progress: object) -> None:
        """Move on to a statement that no attempt has announced. The next `save` records it."""
        self.progress |= {**progress, "announced": []}
        self._position = 0

    def once(
        self,
        sql: str,
        state: Callable[[], str],
        run: Callable[[], object],
        witness: Witness | None = None,
        check: Callable[[], object] | None = None,
    ) -> None:
        """Run a statement that cannot be rolled back, unless an interrupted attempt did.
        `state` gives what it is about to change, as that is now. `check` may refuse it before
        anything commits."""
        announced: list[list[str]] = self.progress.get("announced", [])
        position, entry = self._position, [_digest(sql), _digest(state())]
        is_announced = position < len(announced) and announced[position][0] == entry[0]
        if is_announced and position + 1 < len(announced):
            self._position += 1
            return
        if not is_announced or announced[position] == entry:
            if check:
                check()
            self._attempt(announced[:position], entry, state, run, witness)
            is_evident = not witness and _digest(state()) != entry[1]
        else:
            is_evident = not witness
        self._position += 1
        if not is_evident:
            self._would_repeat_rows |= self.has_written
            self.note_done()
            self.save()
        if witness:
            witness.remove()

    def _attempt(
        self,
        earlier: list[list[str]],
        entry: list[str],
        state: Callable[[], str],
        run: Callable[[], object],
        witness: Witness | None,
    ) -> None:
        self._would_repeat_rows |= self.has_written
        testimony = None
        if witness:
            self.save(announced=earlier)
            testimony = witness.place()
            entry = [entry[0], _digest(state())]
        self.save(announced=[*earlier, entry], witness=testimony and [entry, testimony])
        had_changed, self.has_changed_store = self.has_changed_store, True
        try:
            run()
        except BaseException as error:
            with suppress(self._session.Error):  # the connection may be lost
                self.has_changed_store = had_changed or _digest(state()) != entry[1]
                if isinstance(error, self._session.Error):
                    self.save(announced=earlier)
                    if witness:
                        witness.remove()
                elif witness:  # a driver may let Ctrl-C through only once the statement has run
                    self.has_changed_store = True
            raise

    @property
    def testimony(self) -> Any:
        """What a witness noted before the last statement, if it is open whether that has run."""
        entry, testimony = self.progress.get("witness") or (None, None)
        return testimony if self.progress.get("announced", [])[-1:] == [entry] else None

    def note_done(self) -> None:
        """The statement that was announced last has run. The next `save` records it."""
        *earlier, (statement, _) = self.progress["announced"]
        self.progress |= {"announced": [*earlier, [statement, _DONE]], "witness": None}

    def withdraw(self) -> None:
        """Leave the header as it was found."""
        if self._original and not self._is_initialising:
            headers.write(self._session, self._original)
        elif self._header:
            headers.delete(self._session, self._header.name)
        self._commit()
        if self._made_table or self._is_initialising:
            headers.drop_if_empty(self._session)

    def _commit(self) -> None:
        self.has_changed_store |= self.has_written
        try:
            self._commits.commit()
        except LostCommitError as error:
            if self.has_written or self._would_repeat_rows:  # a step is not run twice unasked
                raise StoreUnavailableError(str(error)) from None
            raise
        self.has_written = False

    def _abandon(self, error: BaseException) -> None:
        """Undo what can be undone. An upgrade that changed nothing leaves the header as it was."""
        is_undone = True
        with suppress(self._session.Error, LayoutError):  # never hide the first error
            self.has_changed_store |= self._commits.roll_back()
            self.has_written = False
            was_written = self._header or self._original
            if was_written and not self._is_initialising and not self.has_changed_store:
                self.withdraw()
            if self.take_back and isinstance(error, InvalidLayoutError):
                is_undone = self.take_back()
        if self._would_repeat_rows and isinstance(error, UpgradeError):
            raise UpgradeError(
                f"{error}\n\nThe step wrote rows before its DDL, which committed them. A Python "
                "step resumes from its start: see that writing them again does no harm."
            ) from error.__cause__
        if not is_undone:
            raise InvalidLayoutError(
                f"{error}\n\nAn interrupted attempt left tables that hold rows, so nothing was "
                f"taken back. Complete the store by hand, remove this layout's row from {TABLE}, "
                "and run `layout adopt`."
            ) from error


def _digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
