"""SQLAlchemy's sessions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakSet

from sqlalchemy import Engine, event, exc
from sqlalchemy.orm import Session, SessionTransactionOrigin

from layout.drivers.connection import Connection
from layout.drivers.frameworks import Fence, Fenced, sqlalchemy
from layout.model.errors import InvalidLayoutError, LayoutError

_in_block: WeakSet[Session] = WeakSet()


@contextmanager
def borrow(store: Any) -> Iterator[Connection]:
    session = _session(store)
    if not session.in_transaction():  # asking for its connection would begin one
        with sqlalchemy.borrow(_bind(session)) as connection:
            yield connection
        return
    with sqlalchemy.borrow(_connection(session)) as connection:
        yield _told(connection, session)
    if connection.was_written and not connection.is_callers:
        session.commit()


@contextmanager
def writing(store: Any, fenced: Fenced) -> Iterator[Any]:
    session = _session(store)
    was_idle = not session.in_transaction()
    try:
        connection = _connection(session)
        fence = fenced(adapted := _told(sqlalchemy.adapt(connection), session))
        fence.__enter__()
    except BaseException:
        if was_idle:
            session.rollback()
        raise
    with ExitStack() as stack:
        if was_idle and fence.is_nested and adapted.commits_later:  # by a listener's statements
            stack.push(lambda kind, *_: session.rollback() if kind else None)
        if session not in _in_block:
            _in_block.add(session)
            stack.callback(_in_block.remove, session)
        with _Block(session, connection, fence).running():
            yield store
    if session.in_transaction() and not adapted.is_callers:
        session.commit()  # it had written before the block, but the application began nothing


class _Block:
    """The session ends the transaction, so that it flushes, expires and calls its listeners. The
    fence ends just before, while the connection is not yet back in the pool."""

    def __init__(self, session: Session, connection: Any, fence: Fence) -> None:
        self._session, self._connection, self._fence = session, connection, fence
        self._is_open, self._was_rolled_back = True, False

    @contextmanager
    def running(self) -> Iterator[None]:
        savepoint: Any = None
        with ExitStack() as listening:
            for name, listener in ("commit", self._commit), ("rollback", self._roll_back):
                event.listen(self._connection, name, listener)
                listening.callback(event.remove, self._connection, name, listener)
            try:
                savepoint = self._fence.is_nested and self._session.begin_nested()
                yield
                if self._was_rolled_back:
                    raise self._fence.rolled_back()
                ((self._is_open and savepoint) or self._session).commit()
            except BaseException:
                with suppress(exc.SQLAlchemyError):
                    ((self._is_open and savepoint) or self._session).rollback()
                # Beneath that savepoint lies only what the session was holding before the block.
                with suppress(LayoutError, exc.SQLAlchemyError):
                    (self._commit if savepoint else self._roll_back)()
                raise
            self._commit()

    def _commit(self, *_: object) -> None:
        if self._is_open:
            self._is_open, root = False, self._connection.dialect.loaded_dbapi.Error
            try:
                self._fence.__exit__(None, None, None)
            except root as error:
                raise exc.DBAPIError.instance(None, None, error, root) from error

    def _roll_back(self, *_: object) -> None:
        if self._is_open:
            self._is_open, self._was_rolled_back = False, True
            self._fence.__exit__(None, self._fence.rolled_back(), None)


def _session(store: Any) -> Session:
    return store if isinstance(store, Session) else store()  # a scoped_session


def _bind(session: Session) -> Any:
    try:
        return session.get_bind()
    except exc.UnboundExecutionError:
        raise InvalidLayoutError(
            "the session is not bound to one engine. Pass the engine, or a connection of it."
        ) from None


def _connection(session: Session) -> Any:
    if not session.is_active:
        raise InvalidLayoutError("the session's transaction has failed: roll it back first")
    return sqlalchemy.connected(_bind(session).engine, session.connection)


def _told(connection: Connection, session: Session) -> Connection:
    """A session, unlike a connection, knows whether the application has called begin()."""
    began = session.get_transaction()
    is_asked_for = began is not None and began.origin is not SessionTransactionOrigin.AUTOBEGIN
    if is_asked_for or session in _in_block:
        connection.is_callers = True
    # A session does not commit a transaction that it has only joined.
    connection.commits_later = isinstance(_bind(session), Engine)
    return connection
