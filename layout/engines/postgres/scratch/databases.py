"""Databases that are made to be thrown away."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from layout.engines.base import Options
from layout.engines.postgres.session import Dialled, PostgresSession
from layout.model.errors import NoScratchError
from layout.model.urls import with_database
from layout.sql.tokens import literal

ANY_TEXT = "UTF8"  # the encoding where there is no store to have one

_TEMPLATE = (
    "SELECT pg_encoding_to_char(encoding) FROM pg_catalog.pg_database WHERE datname = 'template0'"
)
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
        with created(session, ANY_TEXT) as name:
            yield with_database(url, name)


def may_create(session: PostgresSession) -> bool:
    return bool(session.value(_MAY_CREATE))


def encoding_of(session: PostgresSession) -> str:
    return str(session.value("SELECT pg_catalog.getdatabaseencoding()::text"))


@contextmanager
def created(session: PostgresSession, encoding: str) -> Iterator[str]:
    name = f"_layout_scratch_{secrets.token_hex(8)}"
    sql = f"CREATE DATABASE {name} TEMPLATE template0"
    if encoding != session.value(_TEMPLATE):  # only the C locale goes with every encoding
        sql += f" ENCODING {literal(encoding)} LOCALE 'C'"
        sql += " LOCALE_PROVIDER libc" if session.major >= 15 else ""
    session.run(sql)
    try:
        yield name
    finally:
        session.quietly(f"DROP DATABASE {name} WITH (FORCE)")  # a pooler stays connected to it
