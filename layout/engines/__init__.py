"""Finds the engine for a store. Each engine is imported when it is first needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache, lru_cache
from typing import Any, cast

from layout.engines.protocol import Engine, Options, Store, Writer, WrongStoreError
from layout.engines.urls import is_url
from layout.errors import InvalidLayoutError, StoreUnavailableError
from layout.source import Layout
from layout.text import suggestion

_SCHEMES = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_DRIVERS = {
    "sqlite3.Connection": "sqlite",
    "apsw.Connection": "sqlite",
    "psycopg.Connection": "postgres",
    "pymysql.connections.Connection": "mysql",
}
_SQLALCHEMY_ENGINE = "sqlalchemy.engine.base.Engine"
_SQLALCHEMY_CONNECTION = "sqlalchemy.engine.base.Connection"
_NOT_PATHS = ("file:", "host=", "dbname=", "user=", "password=", "jdbc:")
_LONGEST_TIMEOUT = 2_000_000  # engines count milliseconds in 32 bits

# write_transaction is timed in microseconds: this is by connection class and the layout's engine.
_writing_engines: dict[tuple[type, object], Engine] = {}


def connect(store: Any, layout: Layout | None, options: Options) -> AbstractContextManager[Store]:
    """Open a path, a URL or the caller's connection."""
    options = checked(options)
    if isinstance(store, str | bytes | os.PathLike):
        store = os.fsdecode(store)
    elif _kind(store) == _SQLALCHEMY_ENGINE:
        return _pooled(store, layout, options)
    else:
        store = _driver_connection(store)
    return _engine(name_of(store), layout).connect(store, options)


def scratch(layout: Layout, options: Options) -> Store:
    """An empty store of the layout's engine, for work that has no store of its own."""
    name = name_of(options.scratch) if options.scratch else layout.engine or "sqlite"
    return _engine(name, layout).scratch(checked(options))


def writer(connection: Any, layout: Layout) -> Writer:
    route = type(connection), getattr(layout, "engine", False)
    if (engine := _writing_engines.get(route)) is None:
        if _kind(connection) == _SQLALCHEMY_CONNECTION:
            return writer(_driver_connection(connection), layout)
        if _kind(connection) not in _DRIVERS:
            raise InvalidLayoutError(
                f"write_transaction takes an open connection, not {type(connection).__name__}"
            )
        engine = _writing_engines[route] = _engine(name_of(connection), _required(layout))
    return engine.writer(connection, layout)


def name_of(store: object) -> str:
    """The engine of a path, a URL or a driver's connection."""
    if isinstance(store, str):
        if not is_url(store):
            if store.startswith(_NOT_PATHS) and not os.path.exists(store):
                raise WrongStoreError(
                    "a store is a path or a URL such as sqlite:///app.db or postgresql://host/app, "
                    "not a connection string. For a file of that name, start with ./"
                )
            return "sqlite"
        scheme = store.partition("://")[0].partition("+")[0].lower()
        if scheme not in _SCHEMES:
            raise WrongStoreError(f'unknown URL scheme "{scheme}". {suggestion(scheme, _SCHEMES)}')
        return _SCHEMES[scheme]
    if name := _DRIVERS.get(kind := _kind(store)):
        return name
    raise InvalidLayoutError(
        "a store is a path, a URL, or a connection of sqlite3, apsw, psycopg, PyMySQL or "
        f"SQLAlchemy, not {kind}. From asyncio, pass the path or URL through asyncio.to_thread."
    )


def checked(options: Options) -> Options:
    timeout = options.timeout
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidLayoutError(f"timeout must be a number of seconds from 0 up, not {timeout!r}")
    if options.setup is not None and not callable(options.setup):
        raise InvalidLayoutError("setup must be a function that takes a connection")
    return options if timeout < _LONGEST_TIMEOUT else options._replace(timeout=_LONGEST_TIMEOUT)


def _required(layout: object) -> Layout:
    if not isinstance(layout, Layout):
        raise InvalidLayoutError(
            f"expected a Layout, not {type(layout).__name__}: make one with Layout.load(path)"
        )
    return layout


def _engine(name: str, layout: Layout | None) -> Engine:
    if layout is not None and _required(layout).engine not in (None, name):
        raise WrongStoreError(f"{layout} is for {layout.engine}, but the store is {name}")
    return _load(name)


@cache
def _load(name: str) -> Engine:
    __import__(module := f"{__name__}.{name}")
    return cast(Engine, sys.modules[module])


def _kind(store: object) -> str:
    return _class_name(store.__class__)  # type: ignore[arg-type]


@lru_cache
def _class_name(cls: type) -> str:
    """The known class that this is or extends, by name, so that no driver is imported."""
    names = [f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__]
    known = {*_DRIVERS, _SQLALCHEMY_ENGINE, _SQLALCHEMY_CONNECTION}
    return next((name for name in names if name in known), names[0])


def _driver_connection(store: Any) -> Any:
    if _kind(store) != _SQLALCHEMY_CONNECTION:
        return store
    if store.closed:
        raise InvalidLayoutError("the connection is closed")
    return store.connection.driver_connection


@contextmanager
def _pooled(engine: Any, layout: Layout | None, options: Options) -> Iterator[Store]:
    try:
        pooled = engine.raw_connection()
    except engine.dialect.loaded_dbapi.Error as error:
        raise StoreUnavailableError(f"{engine.url!r}: unavailable: {error}") from None
    with closing(pooled), connect(pooled.driver_connection, layout, options) as store:
        yield store
