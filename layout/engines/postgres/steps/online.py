"""Statements that commit one by one, while the application goes on writing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from layout.drivers.connection import Deadline, Row, pause
from layout.engines.postgres import errors, lock, waits
from layout.engines.postgres.catalog.definitions import facts_of
from layout.engines.postgres.session import PostgresSession, another, lock_key, patience
from layout.engines.postgres.statement import is_concurrent, shortened
from layout.model.catalog import Catalog, Object
from layout.model.errors import WrongStoreError
from layout.model.log import tell
from layout.sql.dialects import POSTGRES
from layout.sql.head import head_of
from layout.sql.statement import Statement
from layout.sql.tokens import Token, at, find

_POLL = 0.05  # seconds
# Those of a table and its partitions, of an index's table, or of a schema. Only a superuser can
# reach a TOAST table's, which the server passes over once it is invalid.
_INDEXES = """
WITH RECURSIVE subject (id) AS (
    SELECT coalesce((SELECT indrelid FROM pg_catalog.pg_index WHERE indexrelid = id), id)
    FROM (SELECT to_regclass(%(name)s)::oid) s (id)
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN subject ON inhparent = id
)
SELECT format('%%I.%%I', nspname, c.relname), indisvalid, c.relname::text, t.oid::regclass::text
FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid
JOIN pg_catalog.pg_class t ON t.oid = indrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE has_schema_privilege(n.oid, 'USAGE') AND pg_has_role(c.relowner, 'USAGE') AND (
    %(name)s::text ISNULL AND nspname = %(schema)s OR indrelid IN (TABLE subject)
    OR indrelid IN (SELECT reltoastrelid FROM pg_catalog.pg_class WHERE oid IN (TABLE subject)))
"""
_REBUILT, _UNNAMED = r".*_cc(new|old)\d*", r".*_idx\d*"
_FULL_NAME = """
SELECT format('%%I.%%I', nspname, relname) FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(%s)
"""
_IS_BUSY = """
SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity
               WHERE state = 'active' AND datname = current_database() AND query LIKE %s)
"""
_IS_DETACHING = (
    "SELECT inhdetachpending FROM pg_catalog.pg_inherits WHERE inhrelid = to_regclass(%s)"
)

is_apart = is_concurrent
_roles: WeakKeyDictionary[PostgresSession, str] = WeakKeyDictionary()


@contextmanager
def turn(session: PostgresSession) -> Iterator[None]:
    """Keep other upgrades out across transactions. A wait inside a query would hold a snapshot, for
    which the other's index build would wait in turn, so this asks again and again."""
    key = [lock_key(f"{session.schema} online")]
    with ExitStack() as stack:
        if not session.connection.is_pooled:
            _until(session, lambda: session.value("SELECT pg_try_advisory_lock(%s)", key))
            stack.callback(session.quietly, f"SELECT pg_advisory_unlock({key[0]})")
        elif second := another(session):  # only a transaction keeps one server's connection
            other = stack.enter_context(second.opened())
            stack.enter_context(other.transaction(keep=False))
            other.configure({"idle_in_transaction_session_timeout": "0"})
            _until(session, lambda: other.value("SELECT pg_try_advisory_xact_lock(%s)", key))
            other.run("SHOW jit")  # the last query's portal would keep its snapshot
        else:
            raise WrongStoreError(
                "through a pooler, a step with `transaction: none` needs a second connection. "
                "Pass the store's URL, or a connection that is not pooled."
            )
        # The server goes on with the statement of an upgrade that has been killed.
        _until(session, lambda: not session.value(_IS_BUSY, [f"{_tag(session)}%"]))
        _roles[session] = session.value("SHOW role")
        yield


def _until(session: PostgresSession, is_free: Callable[[], object]) -> None:
    deadline = Deadline(session.options.timeout)
    while not is_free():
        if deadline.has_passed:
            raise waits.still_locked(session, ": another upgrade is under way")
        pause(_POLL)


def _tag(session: PostgresSession) -> str:
    return f"/* layout {lock_key(session.schema):x} */"


@contextmanager
def transaction(session: PostgresSession, settings: Mapping[str, str]) -> Iterator[None]:
    """It holds off neither readers nor writers."""
    with lock.writing(session, keep=True) as limit:
        session.run(patience(limit))
        session.configure(settings)
        yield


def as_upgrader(session: PostgresSession) -> None:
    session.configure({"role": _roles.get(session, "none")})


def concurrently(statements: list[str], item: Object, catalog: Catalog) -> list[str]:
    """A partitioned table allows no such thing."""
    hosts = (each for each in catalog if (each.type, each.key) == ("table", item.table))
    if item.type != "index" or any(fact.kind == "PARTITION BY" for fact in facts_of(list(hosts))):
        return statements
    return [statements[0].replace(" INDEX ", " INDEX CONCURRENTLY ", 1), *statements[1:]]


def announce(session: PostgresSession, statement: Statement) -> dict[str, Any]:
    """In a transaction: all that it takes to run the statement apart, and to tell afterwards how
    far it came."""
    session.note(statement)
    first, last = _subject(statement)
    found = session.run(_FULL_NAME, [statement.sql[first.start : last.end]])
    name, sql = found[0][0] if found else None, statement.sql
    if name and session.connection.is_pooled:  # no setting reaches it there, not even the path
        sql = sql[: first.start] + name + sql[last.end :]
    return {
        "verb": statement.verb,
        "name": name,
        "sql": sql,
        "indexes": [index for index, *_ in _indexes(session, name)] if name else [],
        "settings": {"search_path": session.value("SHOW search_path")},
    }


def run(
    session: PostgresSession, announced: Mapping[str, Any], settings: Mapping[str, str]
) -> None:
    _send(session, announced["sql"], {**announced["settings"], **settings})


def tidy(session: PostgresSession, announced: Mapping[str, Any]) -> bool:
    """After a statement that failed or was interrupted: clear what it left. Returns whether it has
    done its work after all."""
    verb, name = announced["verb"], announced["name"]
    if name and verb == "ALTER":
        state = session.run(_IS_DETACHING, [name]) if session.major >= 14 else [(False,)]
        if state and state[0][0]:
            _send(session, announced["sql"].rsplit(None, 1)[0] + " FINALIZE", {})
        return not state or bool(state[0][0])
    if name and verb == "DROP":
        return not session.run(_FULL_NAME, [name])
    new = _made_by(session, announced)
    if tables := sorted(
        {table for _, is_valid, _, table in new if not is_valid and "pg_toast." not in table}
    ):
        with session.transaction(keep=False):  # whoever is building an index holds this lock
            session.run(f"LOCK TABLE ONLY {', ONLY '.join(tables)} IN SHARE UPDATE EXCLUSIVE MODE")
            new = _made_by(session, announced)
    for index in (index for index, is_valid, *_ in new if not is_valid):
        tell("%s: dropping the invalid index %s", session.label, index)
        _send(session, f"DROP INDEX CONCURRENTLY {index}", {})
    return verb == "CREATE" and any(is_valid for _, is_valid, *_ in new)


def _made_by(session: PostgresSession, announced: Mapping[str, Any]) -> list[Row]:
    """The indexes that have appeared since, under a name that the statement gives."""
    name = head_of(POSTGRES.tokens(announced["sql"]), POSTGRES).key
    pattern = _REBUILT if announced["verb"] == "REINDEX" else re.escape(name) or _UNNAMED
    found = _indexes(session, announced["name"])
    return [
        row
        for row in found
        if row[0] not in announced["indexes"]
        and (re.fullmatch(pattern, row[2]) or row[2] == shortened(name))
    ]


def _indexes(session: PostgresSession, name: str | None) -> list[Row]:
    return session.run(_INDEXES, {"name": name, "schema": session.schema})


def _send(session: PostgresSession, sql: str, settings: Mapping[str, str]) -> None:
    """Its waits hold up no reader or writer, so each may take the whole timeout."""
    limit = {"lock_timeout": patience(session.options.timeout).rpartition(" ")[2]}
    before = session.settings.current()
    wanted = {} if session.connection.is_pooled else {**limit, **settings}
    session.configure(wanted, local=False)
    try:
        with session.connection.cancellable():
            session.run(f"{_tag(session)} {sql}")
    except session.Error as error:
        if session.code_of(error) not in (errors.LOCKED, errors.DEADLOCK):
            raise
        raise waits.still_locked(session, waits.blocker_of(session)[0]) from error
    finally:
        with suppress(session.Error):
            session.configure(
                {name: before[name] for name in wanted if name in before}, local=False
            )


def _subject(statement: Statement) -> tuple[Token, Token]:
    """The first and last token of the name of the table to index, or of what is dropped, rebuilt
    or detached."""
    tokens = statement.tokens
    word = {"CREATE": "ON", "ALTER": "PARTITION"}.get(statement.verb, "CONCURRENTLY")
    index = find(tokens, word) + 1
    while at(tokens, index).word in ("ONLY", "IF", "EXISTS"):
        index += 1
    index = min(index, len(tokens) - 1)
    return tokens[index], at(tokens, index + 2 * (at(tokens, index + 1).word == "."))
