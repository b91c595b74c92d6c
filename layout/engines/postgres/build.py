"""Running a layout's statements in a session's schema."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.errors import (
    DuplicateObject,
    InsufficientPrivilege,
    InvalidParameterValue,
    UndefinedObject,
)

from layout.engines.postgres import settings
from layout.engines.postgres.facts import Fact, read_facts
from layout.engines.postgres.lexical import quote
from layout.engines.postgres.objects import grouped
from layout.engines.postgres.script import Statement, program_of
from layout.engines.postgres.session import Session, explain, is_outage, search_path
from layout.errors import InvalidLayoutError
from layout.source import Layout

_DEFERRED = """
SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
FROM pg_catalog.pg_constraint WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE')
"""


def build(session: Session, layout: Layout) -> list[Fact]:
    """Initialise a store. Return the facts of the objects that are new in it."""
    _require_schema(session, layout)
    before, rows = grouped(read_facts(session)), _rows_changed(session)
    with settings.restored(session):
        for statement in _for_schema(session, layout):
            with _blamed(statement):
                (_run_if_possible if statement.is_about_privileges else _run)(session, statement)
    _settle(session, layout)
    after, changed = grouped(read_facts(session)), _rows_changed(session)
    for (kind, key), facts in before.items():
        if after.pop((kind, key), None) != facts or (key in rows and changed.get(key) != rows[key]):
            raise InvalidLayoutError(
                f"{layout.source}: the statements change or drop {kind} {key}, "
                "which was in the store before and is not theirs"
            )
    return _require_objects([fact for facts in after.values() for fact in facts], session, layout)


def rehearse(session: Session, layout: Layout) -> list[Fact]:
    """The same in a scratch area, where the roles that the statements name may not exist."""
    for statement in _for_schema(session, layout):
        if not statement.is_about_privileges:
            with _blamed(statement):
                _run(session, statement)
    return _require_objects(read_facts(session), session, layout)


def _for_schema(session: Session, layout: Layout) -> Iterator[Statement]:
    home = session.guest.home if session.guest else session.schema
    program = program_of(layout)
    if session.guest:
        session.guest.admit(program)
    made = {name for kind, _, name in map(Statement.subject, program) if kind == "schema"}
    session.configure({"search_path": search_path(*session.path)})
    for statement in program:
        kind, schema, name = statement.subject()
        if (path := statement.search_path) is not None:
            schema = next((entry for entry in path if entry != "pg_catalog"), "")
        if (kind or path) and schema not in ("", home, "pg_temp", *(() if path else made)):
            raise statement.invalid(
                f'this is for schema "{schema}", but the store is schema "{home}". Leave the '
                f"schema out, or connect with ?options=-csearch_path%3D{schema}"
            )
        if path is None and (kind, name) != ("schema", home):
            yield statement
        elif path and not session.guest:
            session.configure({"search_path": search_path(home, *path)})


def _run(session: Session, statement: Statement) -> None:
    if statement.words.startswith("create extension "):
        # A database has an extension only once, so whoever installed it, it serves.
        with suppress(DuplicateObject), session.transaction(keep=True):
            _dispatch(session, statement)
    else:
        _dispatch(session, statement)


def _dispatch(session: Session, statement: Statement) -> None:
    if session.guest:
        session.guest.run(statement, lambda sql: _send(session, sql, statement.rows))
    else:
        _send(session, statement.sql, statement.rows)


def _send(session: Session, sql: str, rows: str | None) -> None:
    if rows is None:
        session.run(sql)
    else:
        with session.cursor() as cursor, cursor.copy(sql) as copy:
            copy.write(rows)


def _run_if_possible(session: Session, statement: Statement) -> None:
    """pg_dump names the roles of the server that it read, which this one need not have."""
    excused: list[type[Exception]] = [UndefinedObject, InvalidParameterValue]
    if statement.verb not in ("grant", "revoke"):
        excused.append(InsufficientPrivilege)
    if not session.guest:
        with suppress(*excused), session.transaction(keep=True):
            session.run(statement.sql)


@contextmanager
def _blamed(statement: Statement) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if is_outage(error):
            raise
        raise statement.invalid(explain(error)) from None
    except UnicodeEncodeError as error:
        raise statement.invalid(f"the connection's encoding is {error.encoding}") from None


def _settle(session: Session, layout: Layout) -> None:
    """Check the seed rows now: a table with deferred checks pending cannot be altered."""
    if deferred := session.value(_DEFERRED):
        try:
            session.run(f"SET CONSTRAINTS {deferred} IMMEDIATE")
        except psycopg.IntegrityError as error:
            raise InvalidLayoutError(f"{layout.source}: {explain(error)}") from None
        session.run(f"SET CONSTRAINTS {deferred} DEFERRED")


def _rows_changed(session: Session) -> dict[str, tuple[int, int]]:
    """Each table's file, which TRUNCATE replaces, and the rows updated or deleted so far."""
    query = """
        SELECT relname::text, relfilenode::bigint,
               pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)
        FROM pg_catalog.pg_class
        WHERE relnamespace = to_regnamespace(quote_ident(%s)) AND relkind = 'r'"""
    return {name: (file, count) for name, file, count in session.run(query, [session.schema])}


def _require_schema(session: Session, layout: Layout) -> None:
    if session.value("SELECT to_regnamespace(quote_ident(%s)) IS NULL", [session.schema]):
        if ("schema", "", session.schema) not in map(Statement.subject, program_of(layout)):
            raise session.unavailable(f'it has no schema "{session.schema}"')
        session.run(f"CREATE SCHEMA {quote(session.schema)}")


def _require_objects(facts: list[Fact], session: Session, layout: Layout) -> list[Fact]:
    if not facts:
        home = session.guest.home if session.guest else session.schema
        raise InvalidLayoutError(f'{layout.source}: the layout has no objects in schema "{home}"')
    return facts
