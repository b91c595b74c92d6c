"""Write transactions that begin only while the layout still fits the store."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, Generic, TypeVar

from layout import drivers, engines
from layout.engines.base import Fault, Transaction
from layout.model.errors import InvalidLayoutError, QueryError, UnfitStoreError, unavailable
from layout.model.header import Header
from layout.model.memo import remember
from layout.model.urls import is_url
from layout.source import Layout
from layout.store import fitting, marker, require_schemas
from layout.store.errors import diagnosis

Connection = TypeVar("Connection")

_MOST_LAYOUTS = 32
_NUMBERS = (float, int)

# A transaction is timed in microseconds. By a connection's class and the layout's engine, this has
# the driver's adapter and the engine's transaction.
_routes: dict[tuple[type, object], tuple[Callable[[Any], Any], Callable[[Any], Transaction]]] = {}


class _Passed:
    """A full check that one layout has passed on one connection."""

    __slots__ = ("header", "looked", "revision", "stamp")

    def __init__(self, header: Header, stamp: object, revision: object, looked: float) -> None:
        self.header, self.stamp, self.revision = header, stamp, revision
        self.looked = looked  # when the objects were last found to fit, by the monotonic clock


class Fence(Generic[Connection]):
    """The full check runs only if the header, the marker or the objects may have changed since the
    last one on this connection. For `recheck` seconds, the objects are taken to be the same."""

    __slots__ = (
        "_connection",
        "_framework",
        "_layout",
        "_recheck",
        "_schema",
        "_scratch",
        "_transaction",
        "_writing",
    )

    def __init__(
        self,
        connection: Connection,
        layout: Layout,
        *,
        recheck: float = 0.0,
        scratch: str | None = None,
        schema: str | None = None,
    ) -> None:
        if not isinstance(recheck, _NUMBERS) or type(recheck) is bool or not recheck >= 0:
            raise InvalidLayoutError(
                f"recheck must be a number of seconds from 0 up, not {recheck!r:.80}"
            )
        self._connection = connection
        self._layout = layout
        self._recheck = recheck
        self._scratch = scratch
        self._schema = schema
        self._framework: Any = None
        route = _routes.get((type(connection), getattr(layout, "engine", False)))
        if route and schema is None:
            self._transaction = route[1](route[0](connection))
        elif framework := drivers.framework_of(connection):
            self._framework = framework
        else:
            self._transaction = _transaction_on(connection, layout, schema)

    @abstractmethod
    def _check(self, connection: object) -> Header:
        """Raise unless the store is compatible."""

    def __enter__(self) -> Connection:
        if self._framework:
            self._writing = self._framework.writing(self._connection, partial(_Inner, self))
            return self._writing.__enter__()  # type: ignore[no-any-return]
        transaction = self._transaction
        try:
            stamp = transaction.begin()
            passed = transaction.verified.get(self._layout)
            if not (passed and passed.stamp == stamp and self._still_holds(passed)):
                self._verify(stamp)
        except BaseException as error:
            transaction.rollback()
            if isinstance(error, transaction.connection.Error):
                raise diagnosis(transaction.session, error) from error
            raise
        return self._connection

    def _still_holds(self, passed: _Passed) -> bool:
        if self._layout.version_query and self._moved(passed.header):
            return False
        if (now := monotonic()) - passed.looked < self._recheck:
            return True
        if passed.revision is None or passed.revision != self._transaction.revision():
            return False
        passed.looked = now
        return True

    def _verify(self, stamp: object) -> None:
        transaction, connection = self._transaction, self._transaction.connection
        transaction.verified.pop(self._layout, None)  # a refusal must hold for any `recheck`
        if transaction.is_being_repaired(self._layout.name):
            raise unavailable(transaction.session.label, "it is being repaired. Try again.")
        looked, revision = monotonic(), None if stamp is None else transaction.revision()
        header = connection.aside(partial(self._check, connection))
        if stamp is not None:
            passed = _Passed(header, stamp, revision, looked)
            remember(transaction.verified, self._layout, passed, _MOST_LAYOUTS)

    def _rolled_back(self) -> Exception:
        return unavailable(self._transaction.session.label, self._transaction.how_it_ended)

    def _moved(self, header: Header) -> bool:
        """Whether the marker may have parted from the header. The check will say how."""
        session = self._transaction.session
        try:
            found = marker.read(session, self._layout.version_query or "")
        except (QueryError, UnfitStoreError, UnicodeError, session.Error):
            return True
        return found is not None and not found.agrees(header.layout_version, header.record_format)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._framework:
            self._writing.__exit__(kind, error, trace)
            return
        transaction = self._transaction
        if error is not None:
            transaction.rollback()
            return
        try:
            if not transaction.commit():
                raise self._rolled_back()
        except BaseException as failure:
            transaction.rollback()
            # A deferred constraint or a conflict is for the application to handle.
            if isinstance(failure, transaction.connection.Error):
                session = transaction.session
                if session.fault_of(failure) in (Fault.LOCKED, Fault.OUTAGE):
                    raise diagnosis(session, failure) from failure
            raise


class _Inner(Fence[Any]):
    """The fence on the driver's connection, for a framework to put inside its own transaction."""

    def __init__(self, outer: Fence[Any], connection: object) -> None:
        super().__init__(connection, outer._layout, recheck=outer._recheck, schema=outer._schema)
        self._outer = outer

    def _check(self, connection: object) -> Header:
        return self._outer._check(connection)

    @property
    def is_nested(self) -> bool:
        return self._transaction.is_nested

    rolled_back = Fence._rolled_back


def _transaction_on(connection: Any, layout: Layout, schema: str | None) -> Transaction:
    if isinstance(connection, str) and is_url(connection):
        engines.require_changeable(engines.at(connection), "write_transaction")
    if isinstance(connection, str | bytes | os.PathLike) or drivers.address_of(connection):
        raise InvalidLayoutError(
            f"write_transaction takes an open connection, not {type(connection).__name__}"
        )
    adapted = drivers.adapt(connection)
    engine = fitting(engines.named(adapted.engine), layout)
    require_schemas(engine, schema)
    transaction = engine.lock.Transaction
    if adapted.raw is connection and not drivers.is_asynchronous(connection):
        _routes[type(connection), layout.engine] = type(adapted), transaction
    return transaction(adapted) if schema is None else transaction(adapted, schema)
