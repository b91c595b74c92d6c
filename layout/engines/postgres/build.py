"""Running a layout's statements in a session's schema."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import errors

from layout.engines.postgres import settings
from layout.engines.postgres.bystanders import Bystanders
from layout.engines.postgres.facts import Fact, read_facts
from layout.engines.postgres.lexical import quote
from layout.engines.postgres.script import Statement, program_of, schemas_of
from layout.engines.postgres.session import Session, explain, is_outage, search_path
from layout.errors import InvalidLayoutError
from layout.source import Layout

_NEEDS_SETTLED_ROWS = re.compile(r"alter table |create (?:unique )?index |drop |truncate ")
_DEFERRED = """
SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
FROM pg_catalog.pg_constraint WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE')
"""


def build(session: Session, layout: Layout) -> list[Fact]:
    """Initialise a store. Return the facts of the objects that are new in it."""
    _require_schema(session, layout)
    bystanders = Bystanders(session)
    with settings.restored(session):
        _run_all(session, layout, privileges=_run_if_possible)
    created = bystanders.newcomers()
    if harmed := bystanders.harmed():
        raise InvalidLayoutError(
            f"{layout.source}: the statements change or drop {harmed}, "
            "which was there before and is not theirs"
        )
    return _require_objects(created, session, layout)


def rehearse(session: Session, layout: Layout) -> list[Fact]:
    """The same in a scratch area, where privileges are beside the point."""
    _run_all(session, layout, privileges=lambda *_: None)
    return _require_objects(read_facts(session), session, layout)


def _run_all(
    session: Session, layout: Layout, privileges: Callable[[Session, Statement], None]
) -> None:
    seeded = None
    for statement in _for_schema(session, layout):
        if seeded and _NEEDS_SETTLED_ROWS.match(statement.words):
            _settle(session, seeded)
            seeded = None
        with _blamed(statement):
            (privileges if statement.is_about_privileges else _run)(session, statement)
        if statement.runs_code:
            seeded = statement
    if seeded:
        _settle(session, seeded)


def _for_schema(session: Session, layout: Layout) -> Iterator[Statement]:
    home = session.home
    program = program_of(layout)
    if session.guest:
        session.guest.admit(program)
    made = schemas_of(layout)
    session.configure({"search_path": search_path(*session.path)})
    for statement in program:
        kind, schema, _ = statement.subject()
        if (path := statement.search_path) is not None:
            schema = next((entry for entry in path if entry != "pg_catalog"), "")
        if (kind or path) and schema not in ("", home, "pg_temp", *(() if path else made)):
            raise statement.invalid(
                f'this is for schema "{schema}", but the store is schema "{home}". Leave the '
                f"schema out, or connect with ?options=-csearch_path%3D{schema}"
            )
        if path is None and not statement.is_about_schema(home):
            yield statement
        elif path and not session.guest:
            session.configure({"search_path": search_path(home, *path)})


def _run(session: Session, statement: Statement) -> None:
    if re.fullmatch(r"create (?:extension|schema) (?!.* create ).*", statement.words):
        # A database has each of these only once, and it serves whoever made it.
        with (
            suppress(errors.DuplicateObject, errors.DuplicateSchema),
            session.transaction(keep=True),
        ):
            _dispatch(session, statement)
    elif statement.verb == "drop" and len(session.path) > 1:
        # DROP ... IF EXISTS would go on to find another store's object, later on the path.
        path = session.value("SHOW search_path")
        session.configure({"search_path": search_path(session.schema)})
        _dispatch(session, statement)
        session.configure({"search_path": path})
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
    excused: list[type[Exception]] = [errors.UndefinedObject, errors.InvalidParameterValue]
    if statement.verb not in ("grant", "revoke"):
        excused.append(errors.InsufficientPrivilege)
    if re.search(r" (?:to|from) .* , ", statement.words):  # the other roles would miss it too
        excused.clear()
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


def _settle(session: Session, last_write: Statement) -> None:
    """Make the deferred checks on seed rows: until then, their tables cannot be altered."""
    if deferred := session.value(_DEFERRED):
        with _blamed(last_write):
            session.run(f"SET CONSTRAINTS {deferred} IMMEDIATE")
        session.run(f"SET CONSTRAINTS {deferred} DEFERRED")


def _require_schema(session: Session, layout: Layout) -> None:
    if session.value("SELECT to_regnamespace(quote_ident(%s)) IS NULL", [session.schema]):
        if session.schema not in schemas_of(layout):
            raise session.unavailable(f'it has no schema "{session.schema}"')
        session.run(f"CREATE SCHEMA {quote(session.schema)}")


def _require_objects(facts: list[Fact], session: Session, layout: Layout) -> list[Fact]:
    if not facts:
        raise InvalidLayoutError(
            f'{layout.source}: the layout has no objects in schema "{session.home}"'
        )
    return facts
