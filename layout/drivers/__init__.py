"""Finds the adapter for a connection, and the connection inside a framework's object. An adapter,
and with it its library, is imported only when a store needs it."""

from __future__ import annotations

from collections.abc import Container
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from typing import Any

from layout.drivers.connection import Connection
from layout.model.errors import InvalidLayoutError, WrongStoreError

# By the class of a library's connections, the library.
_LIBRARIES = {
    "sqlite3.Connection": "_sqlite3",  # the name sqlite3 may have been given to a fork
    "pysqlite3.dbapi2.Connection": "pysqlite3",
    "sqlean.dbapi2.Connection": "sqlean",
    "sqlcipher3.dbapi2.Connection": "sqlcipher3",
    "apsw.Connection": "apsw",
    "aiosqlite.core.Connection": "aiosqlite",
    "psycopg.Connection": "psycopg",
    "psycopg.AsyncConnection": "psycopg_async",
    "psycopg2.extensions.connection": "psycopg2",
    "asyncpg.connection.Connection": "asyncpg",
    "asyncpg.pool.PoolConnectionProxy": "asyncpg",
    "pymysql.connections.Connection": "pymysql",
    "MySQLdb.connections.Connection": "mysqlclient",
    "mysql.connector.abstracts.MySQLConnectionAbstract": "mysql_connector",
    "mysql.connector.pooling.PooledMySQLConnection": "mysql_connector",
    "aiomysql.connection.Connection": "aiomysql",
}
# The folder of each adapter.
_ENGINES = {
    **dict.fromkeys(("apsw", "aiosqlite", "d1"), "sqlite"),
    **dict.fromkeys(("psycopg", "psycopg_async", "psycopg2", "asyncpg"), "postgres"),
    **dict.fromkeys(("pymysql", "mysqlclient", "mysql_connector", "aiomysql"), "mysql"),
}
_ASYNCHRONOUS = ("aiosqlite", "psycopg_async", "asyncpg", "aiomysql")
_LIKE_SQLITE3 = ("sqlite3", "_sqlite3", "pysqlite3", "sqlean", "sqlcipher3")
# By the class of an object that holds connections, the module here that lends one.
_FRAMEWORKS = {
    "sqlalchemy.engine.base.Engine": "sqlalchemy",
    "sqlalchemy.engine.base.Connection": "sqlalchemy",
    "sqlalchemy.orm.session.Session": "sqlalchemy_orm",
    "sqlalchemy.orm.scoping.scoped_session": "sqlalchemy_orm",
    "django.db.backends.base.base.BaseDatabaseWrapper": "django",
    "django.utils.connection.ConnectionProxy": "django",
    "peewee.Database": "peewee",
    "peewee.DatabaseProxy": "peewee",
    "psycopg_pool.pool.ConnectionPool": "psycopg_pool",
    "psycopg_pool.ConnectionPool": "psycopg_pool",
    "sqlite_utils.db.Database": "sqlite_utils",
}
_SQLALCHEMY_URL = "sqlalchemy.engine.url.URL"
# By engine, the adapters that can open its URLs, and what to say if none of them is installed.
_OPENERS = {
    "postgres": (
        ("psycopg", "psycopg2"),
        "PostgreSQL needs the psycopg driver: pip install 'ensure-layout[postgres]'",
    ),
    "mysql": (
        ("pymysql", "mysqlclient", "mysql_connector"),
        "MySQL and MariaDB need the PyMySQL driver: pip install 'ensure-layout[mysql]'",
    ),
    "d1": (("d1",), "D1 needs the httpx library: pip install 'ensure-layout[d1]'"),
}
_NO_LIBPQ = (
    "psycopg is installed, but cannot load libpq, PostgreSQL's client library. "
    "Install the system's package of that, or: pip install 'psycopg[binary]'"
)


def opener(engine: str) -> Any:
    """The adapter's class with which a server's engine opens connections of its own."""
    libraries, advice = _OPENERS[engine]
    failures = []
    for library in libraries:
        try:
            return load(library)
        except ImportError as error:
            failures.append(error)
    if libraries[0] == "psycopg" and not isinstance(failures[0], ModuleNotFoundError):
        advice = _NO_LIBPQ
    raise WrongStoreError(f"{advice} ({failures[0]})")


def address_of(store: Any) -> str | None:
    """The text of an object that only says where a store is."""
    if known_as(type(store), [_SQLALCHEMY_URL]):
        return str(store.render_as_string(hide_password=False))
    return None


def adapt(connection: Any) -> Connection:
    if isinstance(connection, Connection):
        return connection
    if kind := known_as(connection.__class__, _LIBRARIES):
        if _LIBRARIES[kind] in _ASYNCHRONOUS:
            _module("awaiting").require_way_to_wait()
        adapted: Connection = load(_LIBRARIES[kind])(connection)
        return adapted
    from layout.drivers.strangers import refusal

    raise InvalidLayoutError(refusal(connection))


def is_asynchronous(store: Any) -> bool:
    kind = known_as(store.__class__, _LIBRARIES)
    return kind is not None and _LIBRARIES[kind] in _ASYNCHRONOUS


def framework_of(store: Any) -> Any:
    """A module that has `borrow(store)`, and `writing(store, fenced)` for write_transaction."""
    kind = known_as(store.__class__, _FRAMEWORKS)
    return kind and _module(f"frameworks.{_FRAMEWORKS[kind]}")


def borrow(store: Any) -> AbstractContextManager[Connection]:
    """The caller's connection, or one from its framework or pool."""
    framework = framework_of(store)
    return framework.borrow(store) if framework else nullcontext(adapt(store))


def load(library: str) -> Any:
    """The adapter's class. Raises ImportError if the library is not installed."""
    if library in _LIKE_SQLITE3:
        return _module("sqlite.sqlite3").adapter_for(__import__(library))
    return _module(f"{_ENGINES[library]}.{library}").Adapter


@cache
def _module(name: str) -> Any:
    return __import__(f"{__name__}.{name}", fromlist=["_"])


def known_as(cls: Any, known: Container[str]) -> str | None:
    """The known class that this is or extends, by name, so that no library is imported."""
    return next((name for name in _names(cls) if name in known), None)


@lru_cache
def _names(cls: Any) -> list[str]:
    return [f"{base.__module__}.{base.__qualname__}" for base in cls.__mro__]
