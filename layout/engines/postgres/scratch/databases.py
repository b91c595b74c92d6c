"""Databases that are made to be thrown away."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from layout.engines.base import Options
from layout.engines.postgres.session import Dialled, PostgresSession
from layout.model.errors import NoScratchError
from layout.model.urls import with_database

_MAY_CREATE = """
SELECT (rolsuper OR rolcreatedb) AND NOT pg_is_in_recovery()
FROM pg_catalog.pg_roles WHERE rolname = current_user
"""


@contextmanager
def temporary(options: Options) -> Iterator[str]:
    url = options.scratch or ""
    with Dialled(url, options).opened() as session:
        if not may_create(session):
            raise NoScratchError.about(session.label, "the role may not create databases")
        with created(session) as name:
            yield with_database(url, name)


def may_create(session: PostgresSession) -> bool:
    return bool(session.value(_MAY_CREATE))


@contextmanager
def created(session: PostgresSession) -> Iterator[str]:
    name = f"_layout_scratch_{secrets.token_hex(8)}"
    session.run(f"CREATE DATABASE {name} TEMPLATE template0")
    try:
        yield name
    finally:
        session.quietly(f"DROP DATABASE {name} WITH (FORCE)")  # a pooler stays connected to it
