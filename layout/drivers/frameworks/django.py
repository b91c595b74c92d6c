"""Django's database connections."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django import db
from django.core.exceptions import SynchronousOnlyOperation
from django.db.transaction import atomic

from layout import drivers
from layout.drivers.connection import Connection
from layout.drivers.frameworks import Fenced
from layout.model.errors import InvalidLayoutError, unavailable


@contextmanager
def borrow(store: Any) -> Iterator[Connection]:
    was_closed = getattr(store, "connection", None) is None
    connection = _adapt(store)
    try:
        yield connection
    finally:
        if was_closed:  # the process may be about to fork. Django keeps a store in memory open.
            store.close()


@contextmanager
def writing(store: Any, fenced: Fenced) -> Iterator[Any]:
    connection = _adapt(store)
    if db.connections[store.alias].connection is not connection.raw:
        raise InvalidLayoutError("write_transaction takes one of django.db.connections")
    with ExitStack() as stack:
        is_manual = not (store.in_atomic_block or store.get_autocommit())
        if not is_manual:
            connection.is_callers = bool(connection.is_callers)  # or else it is the one begun here
            stack.enter_context(atomic(store.alias))
        stack.enter_context(store.wrap_database_errors)
        stack.enter_context(fence := fenced(connection))
        if is_manual:  # Django then commits nothing, and atomic() is only a savepoint
            stack.enter_context(atomic(store.alias))
        yield store
        if store.needs_rollback:  # atomic would roll back without a word
            raise fence.rolled_back()


def _adapt(store: Any) -> Connection:
    if not hasattr(store, "ensure_connection"):
        raise InvalidLayoutError("that is not a database: pass django.db.connection")
    try:
        store.ensure_connection()
    except SynchronousOnlyOperation:
        raise InvalidLayoutError(
            "Django's connection cannot be used on an event loop: call this through sync_to_async"
        ) from None
    except db.Error as error:
        problem = str(error)
    else:
        connection = drivers.adapt(store.connection)
        connection.is_callers = store.in_atomic_block or None
        connection.reconnect = lambda: store.get_new_connection(store.get_connection_params())
        return connection
    # Out here, no frame with the password is chained.
    raise unavailable(f'the database "{store.alias}"', problem)
