"""Waiting for a lock without stalling the application.

While DDL waits for a table, every later query of that table waits behind it. So each wait is short,
and a pause before the next lets those queries through.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from layout.drivers.connection import pause
from layout.engines.mysql import errors
from layout.engines.mysql.session import MysqlSession
from layout.engines.mysql.statement import targets
from layout.sql.dialects import MYSQL
from layout.sql.statement import Statement

# MySQL allows no less than a second. MariaDB's NOWAIT would never get a busy table, and would give
# up a finished rebuild for the sake of any transaction at all.
_WAIT_SECONDS, _PAUSE_SECONDS = 1, 0.5
METADATA = "@@lock_wait_timeout"
SHORT = dict.fromkeys((METADATA, "@@innodb_lock_wait_timeout"), str(_WAIT_SECONDS))
_MOST_NAMED = 3

_UNDOES = """
SELECT NOT @@innodb_rollback_on_timeout AND NOT EXISTS (SELECT 1 FROM information_schema.TABLES
    WHERE TABLE_SCHEMA = %s AND ENGINE <> 'InnoDB')"""
_SESSIONS = """
SELECT ID, USER, DB, TIME, INFO FROM information_schema.PROCESSLIST
WHERE ID <> CONNECTION_ID() AND COMMAND IN ('Query', 'Execute', 'Sleep')
    AND COALESCE(STATE, '') NOT REGEXP '^Waiting for .*lock|^User lock'"""
_TRANSACTIONS = """
SELECT trx_mysql_thread_id,
    TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(NOW(), @@time_zone, 'SYSTEM'))
FROM information_schema.INNODB_TRX"""
# The first needs the performance schema, and the second MariaDB's plugin.
_HOLDERS = (
    """SELECT PROCESSLIST_ID, OBJECT_NAME FROM performance_schema.metadata_locks
    JOIN performance_schema.threads ON THREAD_ID = OWNER_THREAD_ID
    WHERE LOCK_STATUS = 'GRANTED' AND OBJECT_SCHEMA = %s""",
    """SELECT THREAD_ID, TABLE_NAME FROM information_schema.METADATA_LOCK_INFO
    WHERE TABLE_SCHEMA = %s""",
)
_T = TypeVar("_T")


def undoes_statements(session: MysqlSession) -> bool:
    """Whether a timeout undoes all of the write that waited, and nothing else."""
    rows = session.rows_unless([errors.NO_SUCH_VARIABLE], _UNDOES, [session.database])
    return bool(rows and rows[0][0])


def has_rolled_back(session: MysqlSession) -> bool:
    """After a timeout: whether the server is set to undo the whole transaction, and did."""
    rows = session.rows_unless([errors.NO_SUCH_VARIABLE], "SELECT @@innodb_rollback_on_timeout")
    return rows == [(1,)] and not session.connection.in_transaction


def patiently(
    session: MysqlSession,
    statement: Statement,
    attempt: Callable[[], _T],
    settings: Mapping[str, str],
    may_retry: bool = True,
) -> _T:
    """Make attempts under these settings until the waits add up to the timeout. The time that the
    statement works does not count. What may not be retried waits once, as the session is set."""
    short = {}
    if may_retry:
        short = {name: sql for name, sql in SHORT.items() if not session.commits.has_set(name)}
    left = session.options.timeout
    while True:
        session.impose({**settings, **short})
        try:
            return attempt()
        except session.Error as error:
            if session.code_of(error) != errors.LOCK_TIMEOUT:
                raise
            left -= _WAIT_SECONDS
            if left <= 0 or not may_retry:
                error.add_note(_blockers(session, [name for _, name in targets(statement)]))
                raise
        pause(_PAUSE_SECONDS)
        left -= _PAUSE_SECONDS


def alter_leniently(session: MysqlSession, sql: str) -> None:
    """For an ALTER TABLE of our own. Under a strict mode, a table's zero dates would be refused."""
    session.outdate_view()
    lax = {"@@sql_mode": "IF(LOCATE('BACKSLASH', @@sql_mode), 'NO_BACKSLASH_ESCAPES', '')"}
    may_retry = not session.commits.has_set(METADATA)
    patiently(
        session, Statement(sql, MYSQL, "", 0), lambda: session.connection.run(sql), lax, may_retry
    )


@contextmanager
def naming_blockers(session: MysqlSession, tables: Collection[str]) -> Iterator[None]:
    """Around the queries that verify a statement, which wait once."""
    try:
        yield
    except session.Error as error:
        if session.code_of(error) == errors.LOCK_TIMEOUT and not getattr(error, "__notes__", ()):
            error.add_note(_blockers(session, tables))
        raise


def _blockers(session: MysqlSession, tables: Collection[str]) -> str:
    def rows(query: str, *parameters: str) -> list[tuple[Any, ...]]:
        with suppress(session.Error):  # each source takes a privilege, and may be absent
            return session.run(query, parameters)
        return []

    names = set(map(session.key, tables))
    locks = (row for query in _HOLDERS for row in rows(query, session.database))
    holders = {number for number, table in locks if session.key(table or "") in names}
    ages = dict(rows(_TRANSACTIONS))
    suspects = []
    for number, user, database, seconds, query in rows(_SESSIONS):
        age = max(seconds or 0, ages.get(number, 0))
        is_here = database == session.database
        is_busy = bool(query) or number in ages
        if number in holders or (age >= _WAIT_SECONDS and (is_here or is_busy)):
            if query:
                doing = f"running {' '.join(query.split()):.200}"
            else:
                doing = "idle in a transaction" if number in ages else "idle"
            rank = number in holders, is_here and is_busy, is_here
            suspects.append((rank, age, f"connection {number} of user {user} ({age} s, {doing})"))
    if not suspects:
        return "the connection that holds the lock is hidden without the PROCESS privilege, or gone"
    suspects.sort(reverse=True)
    best = suspects[0][0]
    named = [words for rank, _, words in suspects if rank == best][:_MOST_NAMED]
    is_holder, _, _ = best
    if is_holder:
        return f"blocked by {' and '.join(named)}"
    return f"probably blocked by {' or '.join(named)}"
