"""Waiting for locks without stalling the application.

Whoever waits for a strong lock makes all later queries on that table wait too. So a wait is short,
and after it the whole transaction lets go of what it holds, pauses, and starts again.
"""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

from layout.drivers.connection import pause
from layout.engines.postgres import errors
from layout.engines.postgres.session import PostgresSession
from layout.model.errors import StartAgainError, unavailable
from layout.model.header import TABLE
from layout.model.log import tell

_SHORT, _PAUSE = 0.1, 0.2  # seconds
# Who holds a lock on a table, with those that the statement names first, and then the oldest.
_HOLDERS = """
SELECT l.pid, l.relation::regclass::text, a.usename::text, a.application_name, a.state,
       extract(epoch FROM clock_timestamp() - a.xact_start)::float8, left(a.query, 100),
       extract(epoch FROM current_setting('deadlock_timeout')::interval)::float8
FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_class c ON c.oid = l.relation
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid
WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() AND c.relkind NOT IN ('i', 'I')
  AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
  AND (nspname = %(schema)s OR %(extra)s::text::jsonb @> to_jsonb(nspname::text))
ORDER BY coalesce(a.xact_start < clock_timestamp() - interval '0.1 s', true) DESC,
         relname = ANY (string_to_array(%(names)s, chr(1))) DESC, a.xact_start, l.pid
LIMIT 1
"""


class _Waits:
    def __init__(self) -> None:
        self.seconds, self.limit = 0.0, _SHORT


_waits: WeakKeyDictionary[PostgresSession, _Waits] = WeakKeyDictionary()


@contextmanager
def retrying(session: PostgresSession) -> Iterator[float]:
    """Around a transaction. Gives the longest that one wait in it may take."""
    waits = _waits.pop(session, _Waits())
    timeout = session.options.timeout
    began = time.monotonic()
    limit = min(waits.limit, timeout)
    session.note(None)
    try:
        yield limit
    except session.Error as error:
        if session.code_of(error) not in (errors.LOCKED, errors.DEADLOCK):
            raise
        blocker, needs = blocker_of(session)
        # A wait is allowed to take as long as the work that its failure would throw away.
        waits.limit = max(_SHORT, session.last_began - began, needs)
        rest = _PAUSE * random.uniform(0.5, 1.5)
        waits.seconds += time.monotonic() - max(began, session.last_began) + rest
        if waits.seconds >= timeout:
            raise still_locked(session, blocker) from error
        tell("%s: waiting for a lock%s", session.label, blocker)
        pause(rest)
        _waits[session] = waits
        raise StartAgainError from None


def still_locked(session: PostgresSession, blocker: str) -> Exception:
    waited = f"still locked after {session.options.timeout:g} s{blocker}"
    return unavailable(session.label, f"{waited}. Try again, or allow a longer timeout.")


def blocker_of(session: PostgresSession) -> tuple[str, float]:
    """The likeliest one in words, and the wait after which it would give way, if it is one that
    does. The server does not say which lock it was."""
    statement = session.last_statement
    names = "\x01".join(t.key for t in statement.tokens[:200] if t.key) if statement else TABLE
    with suppress(session.Error), session.transaction(keep=False):
        session.run("SELECT pg_catalog.pg_stat_clear_snapshot()")
        found = session.run(_HOLDERS, {**session.scope(), "names": names})
        for pid, table, role, application, state, age, query, patience in found:
            who = f"process {pid}" if pid else "a prepared transaction"
            if role:
                who += f", role {role}"
            if application:
                who += f", application {application}"
            doing = f", {state} for {age:.1f} s: {' '.join(query.split())}" if age else ""
            gives_way = pid and not role  # autovacuum, once the server has looked for a deadlock
            needs = patience + _SHORT if gives_way else 0
            return f": {table} is held by {who}{doing}", needs
    return "", 0
