"""All that differs between Django's backends, which it calls vendors."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from copy import deepcopy
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from django.db import DatabaseError

from layout.django import reach
from layout.model.errors import InvalidLayoutError, unavailable

_PREFIX = "_layout_scratch_"
# The first three would win over NAME, and a pool is shared by all connections of its alias.
_LEADING_BACK = ("database", "db", "dbname", "pool")

_Settings = dict[str, Any]


def require_known(connection: Any) -> None:
    if connection.vendor not in _VENDORS:
        raise InvalidLayoutError(
            f'database "{connection.alias}" is not SQLite, PostgreSQL or MySQL: '
            f"its ENGINE is {connection.settings_dict['ENGINE']}"
        )


def store_of(connection: Any) -> object:
    """What to open to read the database. Django would create a SQLite file that is missing, and
    its `init_command` may write."""
    name = os.fspath(connection.settings_dict["NAME"] or "")
    is_file = connection.vendor == "sqlite" and not name.startswith(("file:", ":memory:"))
    return name if is_file else connection


def empty(real: Any) -> AbstractContextManager[_Settings]:
    """The settings of a new database beside the real one."""
    return _vendor(real).empty(real)


def require_scratch(connection: Any) -> None:
    """An `init_command`, a pooler or a backend of the project's own could lead elsewhere."""
    name = connection.settings_dict["NAME"]
    with connection.cursor() as cursor:
        cursor.execute(_vendor(connection).name_query)
        reached = cursor.fetchone()[-1]
    if os.path.realpath(reached) != os.path.realpath(name):
        raise InvalidLayoutError(
            f'the settings of database "{connection.alias}" lead to {reached} whatever their NAME '
            "is, so no migration was run"
        )


def is_scratch(connection: Any) -> bool:
    return _PREFIX in os.fspath(connection.settings_dict["NAME"] or "")


def reach_of(connection: Any, sql: str, real: Collection[str]) -> str | None:
    """How this SQL would reach beyond the scratch database, in words."""
    return next(_vendor(connection).reach(connection, sql, real), None)


def stay_out_of_the_log(connection: Any) -> None:
    """If the user may. Every connection that works on a scratch database must do the same."""
    if sql := _vendor(connection).unlogging:
        with suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute(sql)


@contextmanager
def _empty_sqlite(real: Any) -> Iterator[_Settings]:
    with TemporaryDirectory(prefix=_PREFIX) as folder:
        yield _settings(real, os.path.join(folder, "scratch.db"))


@contextmanager
def _empty_postgres(real: Any) -> Iterator[_Settings]:
    defaults = real.creation.sql_table_creation_suffix()
    schema = _ask(real, "SELECT quote_ident(current_schema())")
    with _created(real, defaults, drop_options="WITH (FORCE)") as settings:
        if schema not in (None, "public"):
            new = type(real)(settings, real.alias)
            with closing(new):
                require_scratch(new)
            _ask(new, f"CREATE SCHEMA IF NOT EXISTS {schema}")
        yield settings


def _empty_mysql(real: Any) -> AbstractContextManager[_Settings]:
    if _ask(real, "SELECT @@GLOBAL.read_only") not in (0, "OFF"):  # an administrator could write
        raise unavailable(
            f'database "{real.alias}"',
            "the migrations need a throwaway database beside it, and the server is read-only. "
            "Compare the database that it replicates.",
        )
    collation = _ask(real, "SELECT @@collation_database")  # a table takes the database's
    return _created(real, f"COLLATE {collation}")


class _Vendor(NamedTuple):
    empty: Callable[[Any], AbstractContextManager[_Settings]]
    name_query: str  # its last column is the database that the connection has reached
    reach: Callable[[Any, str, Collection[str]], Iterator[str]]
    unlogging: str = ""  # keeps a connection's writes from the replicas


_VENDORS = {
    "sqlite": _Vendor(_empty_sqlite, "PRAGMA database_list", reach.on_sqlite),
    "postgresql": _Vendor(_empty_postgres, "SELECT current_database()", reach.on_postgres),
    "mysql": _Vendor(_empty_mysql, "SELECT DATABASE()", reach.on_mysql, "SET sql_log_bin = 0"),
}


def _vendor(connection: Any) -> _Vendor:
    require_known(connection)
    return _VENDORS[connection.vendor]


@contextmanager
def _created(real: Any, defaults: str, drop_options: str = "") -> Iterator[_Settings]:
    name = _PREFIX + os.urandom(8).hex()
    try:
        _ask(real, f"CREATE DATABASE {name} {defaults}")
    except DatabaseError as error:
        raise unavailable(
            f'database "{real.alias}"',
            f"the migrations need a throwaway database beside it: {error}. "
            f"Use a user who may create databases named {_PREFIX}*.",
        ) from error
    try:
        yield _settings(real, name)
    finally:
        _ask(real, f"DROP DATABASE {name} {drop_options}")


def _settings(real: Any, name: str) -> _Settings:
    settings = deepcopy(real.settings_dict)
    for option in _LEADING_BACK:
        settings["OPTIONS"].pop(option, None)
    return {**settings, "NAME": name}


def _ask(connection: Any, sql: str) -> Any:
    """Run it on a connection of its own, as the caller's may have a transaction open."""
    with closing(connection.copy()) as own, own.cursor() as cursor:
        stay_out_of_the_log(own)
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None
