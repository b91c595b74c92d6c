"""SQLAlchemy's engines and connections, also those behind its asynchronous ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, TypeVar

from sqlalchemy import Engine, exc
from sqlalchemy.util import greenlet_spawn

from layout import drivers
from layout.drivers.connection import AWAITED, Connection
from layout.drivers.frameworks import Fenced
from layout.model.errors import InvalidLayoutError, unavailable
from layout.model.urls import redacted, without_secrets

T = TypeVar("T")


@contextmanager
def borrow(store: Any) -> Iterator[Connection]:
    with _awaited(store):
        if isinstance(store, Engine):
            with closing(connected(store, store.raw_connection)) as pooled:
                yield _lent(_of_engine(store, pooled, store.get_execution_options()))
        else:
            yield adapt(store)


@contextmanager
def writing(store: Any, fenced: Fenced) -> Iterator[Any]:
    if isinstance(store, Engine):
        with closing(connected(store, store.connect)) as lent, fenced(_lent(adapt(lent))):
            yield lent
    else:
        with fenced(adapt(store)):
            yield store


def _lent(connection: Connection) -> Connection:
    """A pool's listener may have left a transaction open, which the pool would roll back."""
    connection.is_callers = False
    return connection


def adapt(connection: Any) -> Connection:
    if connection.closed:
        raise InvalidLayoutError("the connection is closed")
    try:
        pooled = connection.connection
    except exc.PendingRollbackError:
        raise InvalidLayoutError("the connection was lost: roll it back first") from None
    adapted = _of_engine(connection.engine, pooled, connection.get_execution_options())
    adapted.framework, adapted.dbapi = connection, pooled.dbapi_connection
    # Nothing public tells `with connection.begin()` from the begin that a statement brings about.
    is_in_block = getattr(connection, "_trans_context_manager", None) is not None
    if connection.in_nested_transaction() or (is_in_block and _has_begun(adapted)):
        adapted.is_callers = True
    return adapted


def _of_engine(engine: Engine, pooled: Any, options: Mapping[str, Any]) -> Connection:
    def reconnect() -> Any:
        fresh = engine.pool.recreate().connect()  # the engine's own pool may have none to spare
        raw = fresh.driver_connection
        fresh.detach()
        return raw

    def reconnect_on_loop() -> Any:
        from layout.drivers.awaiting import wait

        return wait(greenlet_spawn, reconnect)

    adapted = drivers.adapt(pooled.driver_connection)
    adapted.reconnect = reconnect_on_loop if engine.dialect.is_async else reconnect
    adapted.schema_map = options.get("schema_translate_map")
    return adapted


def _has_begun(connection: Connection) -> bool:
    try:
        return connection.in_transaction
    except connection.Error:  # the next statement will meet it again
        return False


def connected(engine: Engine, connect: Callable[[], T]) -> T:
    try:
        return connect()
    except exc.MissingGreenlet:
        raise InvalidLayoutError("its driver is asynchronous: use layout.aio") from None
    except Exception as error:  # asyncpg's, and the pool's, share no root with the driver's
        problem = str(getattr(error, "orig", error))
    url = engine.url.render_as_string()
    raise unavailable(redacted(url), without_secrets(url, problem))  # out here, nothing is chained


def _awaited(store: Any) -> AbstractContextManager[object]:
    """Under run_sync, a cancellation must wait for the verb to clean up."""
    if not store.dialect.is_async:
        return nullcontext()
    from layout.drivers.awaiting import calling, require_way_to_wait

    require_way_to_wait()
    return nullcontext() if AWAITED.get() else calling()
