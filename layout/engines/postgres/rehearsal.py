"""Somewhere to run a layout's statements, of which nothing remains afterwards."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg

from layout.engines.postgres.build import rehearse
from layout.engines.postgres.facts import Fact
from layout.engines.postgres.guest import as_guest
from layout.engines.postgres.lexical import quote
from layout.engines.postgres.opening import opened
from layout.engines.postgres.session import Session, search_path
from layout.engines.protocol import Options, WrongStoreError
from layout.engines.urls import redacted
from layout.source import Layout

_MAY_CREATE = """
SELECT (rolsuper OR rolcreatedb) AND NOT pg_is_in_recovery()
FROM pg_catalog.pg_roles WHERE rolname = current_user
"""
_EXTENSIONS = """
SELECT extname::text, nspname::text
FROM pg_catalog.pg_extension e JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace
WHERE nspname <> 'pg_catalog' ORDER BY e.oid
"""
_READ_CONSTANTS = ("TimeZone", "DateStyle", "IntervalStyle")


class Surroundings(NamedTuple):
    """What statements may take for granted in a store, and so must find in a scratch area."""

    path: list[str]
    extensions: list[tuple[str, str]]  # each with its schema
    settings: dict[str, str]

    @classmethod
    def of(cls, session: Session) -> Surroundings:
        path = [session.guest.home] if session.guest else session.path
        settings = {n: session.value("SELECT current_setting(%s)", [n]) for n in _READ_CONSTANTS}
        return cls(path, session.run(_EXTENSIONS), settings)


def facts_of(layout: Layout, store: Session, options: Options) -> list[Fact]:
    """What the statements create, run on the scratch server or else beside the store."""
    around = Surroundings.of(store)
    if options.scratch:
        area = scratch_area(options.scratch, options, around)
    else:
        area = as_guest(store, around.path[0])
    with area as session:
        return rehearse(session, layout)


@contextmanager
def scratch_area(
    url: str, options: Options, around: Surroundings | None = None
) -> Iterator[Session]:
    """A new database if the role may create one, else a new schema. Nothing is ever committed."""
    if not url.lower().startswith("postgres"):
        raise WrongStoreError(f"{redacted(url)}: the scratch server must be PostgreSQL too")
    with opened(url, options) as host:
        around = around or Surroundings.of(host)
        if not host.value(_MAY_CREATE):
            with as_guest(host, around.path[0]) as session:
                session.configure(around.settings)
                yield session
            return
        with (
            _new_database(host) as name,
            opened(url, options, dbname=name) as session,
            session.transaction(keep=False),
        ):
            _furnish(session, around)
            yield session


@contextmanager
def _new_database(host: Session) -> Iterator[str]:
    name = f"_layout_scratch_{secrets.token_hex(8)}"
    host.run(f"CREATE DATABASE {name} TEMPLATE template0")
    try:
        yield name
    except BaseException:
        with suppress(psycopg.Error):
            host.run(f"DROP DATABASE {name}")
        raise
    host.run(f"DROP DATABASE {name}")


def _furnish(session: Session, around: Surroundings) -> None:
    session.path = around.path
    for schema in dict.fromkeys([*around.path, *(schema for _, schema in around.extensions)]):
        if not schema.startswith("pg_"):
            session.run(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")
    session.configure({**around.settings, "standard_conforming_strings": "on"})
    session.configure({"search_path": search_path(*around.path)})
    for name, schema in around.extensions:
        # If the statements need one that this server lacks, they will say so themselves.
        with suppress(psycopg.DatabaseError), session.transaction(keep=True):
            session.run(f"CREATE EXTENSION {quote(name)} SCHEMA {quote(schema)}")
