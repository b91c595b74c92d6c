"""One writer at a time for each database.

GET_LOCK ends with its session, so a killed writer leaves nothing to clear. But it is one server's:
Galera grants it on every node at once. There the writer also needs the lease, a row that the
cluster lets only one node insert, and renews it in each transaction that it commits.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from layout.engines.mysql import failures
from layout.engines.mysql.inventory import LEASE_TABLE
from layout.engines.mysql.session import Session
from layout.header import TABLE, UPGRADING

LEASE_SECONDS = 30

_CREATE = f"""CREATE TABLE IF NOT EXISTS {LEASE_TABLE} (
    id INT NOT NULL PRIMARY KEY,
    holder CHAR(32) NOT NULL,
    node VARCHAR(64) NOT NULL,
    renewed DATETIME(6) NOT NULL,
    renewals BIGINT NOT NULL DEFAULT 0
) ENGINE=InnoDB"""
_RACES = {failures.NO_SUCH_TABLE, failures.DUPLICATE_ROW, failures.DEADLOCK, 1317, 1412}


@contextmanager
def exclusively(session: Session) -> Iterator[Callable[[], None]]:
    """Yields the function to call before a commit, which raises if the lock has been lost."""
    deadline = time.monotonic() + session.timeout
    with on_this_server(session) as is_held:
        if not session.is_galera:
            yield lambda: None
            return
        lease = _Lease(session, is_alone_on_node=is_held)
        lease.acquire(deadline)
        try:
            yield lease.renew
        finally:
            with suppress(session.Error):
                lease.release()


@contextmanager
def on_this_server(session: Session) -> Iterator[bool]:
    """Yields False on the Galera releases that refuse GET_LOCK."""
    name = "layout:" + sha256(session.key(session.database).encode()).hexdigest()[:48]
    refusals = [failures.NOT_SUPPORTED] if session.is_galera else []
    # MySQL counts whole seconds.
    seconds = session.timeout if "MariaDB" in session.version else -(-session.timeout // 1)
    answer = session.rows_unless(refusals, "SELECT GET_LOCK(%s, %s)", [name, seconds])
    if answer and answer[0][0] != 1:
        raise failures.locked(session.label, session.timeout)
    try:
        yield bool(answer)
    finally:
        with suppress(session.Error):
            session.run("SELECT RELEASE_LOCK(%s)", [name])


class _Lease:
    def __init__(self, session: Session, *, is_alone_on_node: bool) -> None:
        self._session, self._holder = session, os.urandom(16).hex()
        node = session.run("SHOW STATUS LIKE 'wsrep_gcomm_uuid'")
        self._node = node[0][1] if node and is_alone_on_node else self._holder

    def acquire(self, deadline: float) -> None:
        session = self._session
        while True:
            try:
                if self._take():
                    return
            except session.Error as error:
                if failures.code_of(error) not in _RACES:
                    raise
            if time.monotonic() >= deadline:
                raise failures.unavailable(
                    session.label,
                    f"another node still held the lock after {session.timeout:g} s. Try again, or "
                    "raise the timeout. If an upgrade was killed there, resume it on that node, "
                    f"or run DROP TABLE {LEASE_TABLE} first.",
                )
            time.sleep(0.05)

    def _take(self) -> bool:
        session, mine = self._session, [self._holder, self._node]
        held = session.rows_unless(
            [failures.NO_SUCH_TABLE],
            "SELECT holder, renewals, node, TIMESTAMPDIFF(SECOND, renewed, UTC_TIMESTAMP(6)) "
            f"FROM {LEASE_TABLE}",
        )
        if not held:
            session.run(_CREATE)
            session.run(f"INSERT INTO {LEASE_TABLE} VALUES (1, %s, %s, UTC_TIMESTAMP(6), 0)", mine)
            return True
        holder, renewals, node, idle = held[0]
        # A live holder on this node would have GET_LOCK. On another, only silence tells.
        if node != self._node and (idle < LEASE_SECONDS or self._is_upgrading()):
            return False
        taking = (
            f"UPDATE {LEASE_TABLE} SET holder = %s, node = %s, renewed = UTC_TIMESTAMP(6) "
            "WHERE holder = %s AND renewals = %s"
        )
        return session.change(taking, [*mine, holder, renewals]) == 1

    def _is_upgrading(self) -> bool:
        """A step may be silent for hours."""
        query = f"SELECT 1 FROM {TABLE} WHERE state = %s"
        return bool(self._session.rows_unless([failures.NO_SUCH_TABLE], query, [UPGRADING]))

    def renew(self) -> None:
        if not self._is_renewed():
            raise failures.unavailable(self._session.label, "another node has taken the lock over")

    def release(self) -> None:
        if self._is_renewed():
            self._session.run(f"DROP TABLE {LEASE_TABLE}")

    def _is_renewed(self) -> bool:
        renewal = "SET renewed = UTC_TIMESTAMP(6), renewals = renewals + 1 WHERE holder = %s"
        return self._session.change(f"UPDATE {LEASE_TABLE} {renewal}", [self._holder]) == 1
