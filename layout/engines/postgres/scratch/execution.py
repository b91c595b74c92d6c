"""Running a layout's statements, one by one."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from layout.engines.postgres import errors
from layout.engines.postgres import statement as statements
from layout.engines.postgres.catalog.definitions import PRIVILEGES, Fact
from layout.engines.postgres.scratch import replica_identities
from layout.engines.postgres.scratch.revoking import Revoking
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.scratch.side_schema import SideSchema
from layout.engines.postgres.session import PostgresSession, quote, search_path
from layout.engines.postgres.statement import spelled
from layout.model.log import logger
from layout.sql.statement import Statement

_T = TypeVar("_T")
# Each name, and whether all of the constraints that have it are deferrable, and any is deferred.
_DEFERRABLE = """
SELECT format('%s.%I', connamespace::regnamespace, conname), bool_and(condeferrable),
       bool_or(condeferred)
FROM pg_catalog.pg_constraint
WHERE conname IN (SELECT conname FROM pg_catalog.pg_constraint WHERE condeferrable)
  AND has_schema_privilege(connamespace, 'USAGE')
GROUP BY connamespace, conname HAVING bool_or(condeferrable)
"""
_IS_DEFINER = """
SELECT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE prosecdef AND proname = %s AND age(xmin) <= 0)
"""
_ROUTINES = ("FUNCTION", "PROCEDURE", "ROUTINE")
_NO_ROLE = (errors.NO_OBJECT, errors.INVALID_PARAMETER)


def run_all(session: PostgresSession, program: PostgresProgram) -> list[Fact]:
    """Returns the facts of what they say that leaves no trace."""
    if isinstance(session, SideSchema):
        session.admit(program)
    session.configure({"search_path": search_path(*session.path)})
    settings = {statements.setting_of(each) for each in program.statements}
    defaults = {n: session.value("SELECT current_setting(%s)", [n]) for n in settings if n}
    seeded, revoking = None, Revoking(session, partial(_try_privileges, session))
    reset: set[int] = set()
    for statement in program.statements:
        revoking.before(statement)
        if seeded and needs_settled_rows(statement):
            with session.blaming(seeded):
                settle(session)
            seeded = None
        try:
            with session.blaming(statement):
                name = statements.setting_of(statement)
                if name and statement.tokens[-1].word == "DEFAULT":  # the caller's, or the store's
                    session.configure({name: defaults[name]})
                else:
                    _run(session, program, statement)
        except UnicodeEncodeError as error:
            raise statement.invalid(f"the connection's encoding is {error.encoding}") from None
        reset |= replica_identities.tables_reset_by(session, statement)
        if program.revokes:
            revoking.after(statement)
        if statements.runs_code(statement):
            seeded = statement
    if seeded:
        with session.blaming(seeded):
            settle(session)
    revoked = revoking.facts() if program.revokes else ()
    return [*revoked, *replica_identities.facts(session, reset)]


def _run(session: PostgresSession, program: PostgresProgram, statement: Statement) -> None:
    is_side_schema, created = (
        isinstance(session, SideSchema),
        statement.verb == "CREATE" and statement.kind,
    )
    if (path := statements.path_set_by(statement)) is not None:
        path = [name for name in path if name != "pg_catalog"]
        if not is_side_schema:
            session.configure({"search_path": search_path(*(path or session.path))})
    elif statements.is_about_schema(statement, session.home):
        return
    elif statements.is_about_roles(statement):
        # A server has each role only once, and it serves whoever made it.
        denied = [] if session.is_store else [errors.DENIED]
        _attempt(session, statement, *errors.DUPLICATES, *denied)
    elif statements.is_about_privileges(statement):
        if program.also and statement.verb != "COMMENT":
            _with_roles(session, statement)
        elif session.is_store:
            _run_if_possible(session, statement)
        elif PRIVILEGES in session.extra_schemas:  # for these statements, or for a later version
            _try_privileges(session, statement)
    elif created in ("extension", "schema") and " create " not in spelled(statement):
        _create_shared(session, statement)
    elif statement.verb == "DROP" and len(session.path) > 1:
        with session.in_first_schema():
            _send(session, statement)
    elif statements.may_name_roles(statement):
        _with_roles(session, statement)
    else:
        _send(session, statement)


def _send(session: PostgresSession, statement: Statement) -> None:
    def send(sql: str) -> None:
        if statement.rows is None:
            session.run(sql)
        else:
            session.connection.copy_in(sql, statement.rows)

    if isinstance(session, SideSchema):
        session.dispatch(statement, send)
    else:
        send(statement.sql)


def _attempt(session: PostgresSession, statement: Statement, *excused: str) -> str | None:
    """Returns the server's words if it fails with one of these errors."""
    try:
        with session.transaction(keep=True):
            _send(session, statement)
    except session.Error as error:
        if session.code_of(error) not in excused:
            raise
        return session.driver.words_of(error)
    return None


def _create_shared(session: PostgresSession, statement: Statement) -> None:
    """A database has each extension and schema only once, and it serves whoever made it. So an
    extension goes where other tenants will find it, and not into the schema of the first."""
    path = session.value("SHOW search_path")
    if session.options.schema and session.usual_schema and path == search_path(*session.path):
        session.configure({"search_path": search_path(session.usual_schema, *session.path)})
    with session.unless(errors.DUPLICATES), session.transaction(keep=True):
        _with_roles(session, statement)
    session.configure({"search_path": path})


def _with_roles(session: PostgresSession, statement: Statement) -> None:
    with_roles(session, statement, lambda: _send(session, statement))


def with_roles(session: PostgresSession, statement: Statement, send: Callable[[], _T]) -> _T:
    """A scratch server need not have the roles of the store's. Those made here are rolled back."""
    named = set() if session.is_store else {token.key for token in statement.tokens}
    while named:
        try:
            with session.transaction(keep=True):
                return send()
        except session.Error as error:
            role = next(iter(re.findall(r'"(.+)"', session.driver.words_of(error))), "")
            if session.code_of(error) not in _NO_ROLE or role not in named:
                raise
        named.remove(role)
        with session.unless([errors.DENIED, *errors.DUPLICATES]), session.transaction(keep=True):
            session.run(f"CREATE ROLE {quote(role)}")
    return send()


def _run_if_possible(session: PostgresSession, statement: Statement) -> None:
    """pg_dump names the roles of the server that it read, which this one need not have."""
    excused = list(_NO_ROLE)
    if statement.verb not in ("GRANT", "REVOKE"):
        excused.append(errors.DENIED)
    if re.search(r" (?:to|from) .* , ", spelled(statement)):  # the other roles would miss it too
        excused.clear()
    problem = _attempt(session, statement, *excused)
    if not problem or statement.verb == "COMMENT":
        return
    if _leaves_definer_to_runner(session, statement):
        raise statement.invalid(
            f"{problem}. The routine is SECURITY DEFINER, and would run with the rights of whoever "
            "initialises the store. Create the role first."
        )
    logger().warning("%s: this statement was skipped: %s", statement.location, problem)


def _leaves_definer_to_runner(session: PostgresSession, skipped: Statement) -> bool:
    """Whether it gives a SECURITY DEFINER routine to a role that is missing."""
    if skipped.verb != "ALTER" or skipped.tokens[1].word not in _ROUTINES:
        return False
    name = skipped.tokens[4 if skipped.tokens[3].text == "." else 2].key
    role = skipped.tokens[-1].key
    is_missing = session.value("SELECT to_regrole(quote_ident(%s)) ISNULL", [role])
    return bool(is_missing and session.value(_IS_DEFINER, [name]))


def _try_privileges(session: PostgresSession, statement: Statement) -> None:
    """Where they need not all be possible: an area may lack the host's objects and roles."""
    is_grant = statement.verb in ("GRANT", "REVOKE") and "ON" in statement.words
    is_grant |= statements.sets_own_defaults(statement)
    if isinstance(session, SideSchema):
        confined = session.confined(statement) if is_grant else None
        if confined is None:
            return
        statement = confined
    elif not (is_grant or " owner to " in spelled(statement)):
        return
    try:
        with session.transaction(keep=True):
            _with_roles(session, statement)
    except session.Error as error:
        if session.is_outage(error) and session.code_of(error) != errors.DENIED:
            raise


def needs_settled_rows(statement: Statement) -> bool:
    changes = (statement.verb, statement.kind) in (("ALTER", "table"), ("CREATE", "index"))
    return changes or statement.verb in ("DROP", "TRUNCATE", "CLUSTER", "REINDEX")


def defer_again(session: PostgresSession) -> None:
    """After SET CONSTRAINTS ALL IMMEDIATE. A name means every constraint that has it."""
    session.run("SET CONSTRAINTS ALL DEFERRED")
    names = session.run(_DEFERRABLE)
    if others := ", ".join(name for name, _, is_deferred in names if not is_deferred):
        session.run(f"SET CONSTRAINTS {others} IMMEDIATE")


def settle(session: PostgresSession) -> None:
    """Make the deferred checks on rows: until then, their tables cannot be altered."""
    names = session.run(_DEFERRABLE)
    if not (deferred := ", ".join(name for name, _, is_deferred in names if is_deferred)):
        return
    session.run(f"SET CONSTRAINTS {deferred} IMMEDIATE")
    if all(can_be for _, can_be, is_deferred in names if is_deferred):
        session.run(f"SET CONSTRAINTS {deferred} DEFERRED")
    else:
        defer_again(session)
