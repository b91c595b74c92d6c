"""One writer at a time for each database.

GET_LOCK ends with its session, so a killed writer leaves nothing to clear. But it is one server's:
Galera grants it on every node at once. There the writer also needs the lease, a row that the
cluster lets only one node insert, and renews it in each transaction that it commits.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from layout.drivers.connection import AWAITED, Deadline, Row, pause
from layout.drivers.mysql import MysqlConnection
from layout.engines import base
from layout.engines.base import Options
from layout.engines.mysql import errors, repairs
from layout.engines.mysql.catalog.inspect import LEASE_TABLE
from layout.engines.mysql.commits import Commits
from layout.engines.mysql.session import (
    ALL_ROWS,
    COMMIT,
    DATABASE_DIGEST,
    ROLLBACK,
    Borrowed,
    MysqlSession,
    sharing,
)
from layout.model.errors import unavailable
from layout.model.header import TABLE, UPGRADING, Header

LEASE_SECONDS = 30

_CREATE = f"""CREATE TABLE IF NOT EXISTS {LEASE_TABLE} (
    id INT NOT NULL PRIMARY KEY,
    holder CHAR(32) NOT NULL,
    node VARCHAR(64) NOT NULL,
    renewed DATETIME(6) NOT NULL,
    renewals BIGINT NOT NULL DEFAULT 0
) ENGINE=InnoDB"""
_NO_SUCH_SAVEPOINT = 1305
# The name of the lock, as `on_this_server` has it.
_LOCK = f"CONCAT('layout:', LEFT({DATABASE_DIGEST}, 48))"
# A repair holds the lock, but records no progress in the header. The details can be megabytes long,
# and an upgrade changes other columns too, so a checksum stands for them.
_STAMP = f"""SELECT IF(IS_USED_LOCK({_LOCK}) IS NULL AND @@sql_select_limit, SHA2(JSON_ARRAY(
    CONNECTION_ID(), DATABASE(), {", ".join(Header._fields[:-1])}, CRC32(details)), 256), NULL) s
FROM {TABLE} LIMIT {ALL_ROWS}"""
_SLICE_SECONDS = 0.1
_ATTEMPTS = 20
_RACES = {errors.NO_SUCH_TABLE, errors.DUPLICATE_ROW, errors.DEADLOCK, 1317, 1412}


@contextmanager
def exclusive(session: MysqlSession, keep: bool) -> Iterator[Commits]:
    session.open_for_writing()
    deadline = Deadline(session.options.timeout)
    with on_this_server(session) as is_held:
        lease = None
        if session.is_galera:
            lease = _Lease(session, is_alone_on_node=is_held)
            lease.acquire(deadline)
        try:
            # Wait for the write transactions that began before the lock was taken.
            session.rows_unless([errors.NO_SUCH_TABLE], f"SELECT 1 FROM {TABLE} FOR UPDATE")
            with session.writing():
                commits = Commits(session, lease.renew if lease else None)
                with session.committing_through(commits):
                    yield commits
        finally:
            with suppress(session.Error):
                if lease:
                    lease.release()


@contextmanager
def on_this_server(session: MysqlSession) -> Iterator[bool]:
    """Yields False on the Galera releases that refuse GET_LOCK."""
    name = "layout:" + sha256(session.key(session.database).encode()).hexdigest()[:48]
    refusals = [errors.NOT_SUPPORTED] if session.is_galera else []
    timeout = session.options.timeout
    deadline = Deadline(timeout)
    call = AWAITED.get()
    seconds = min(timeout, _SLICE_SECONDS) if call else timeout  # so that it can be cancelled
    if not session.is_mariadb:
        seconds = math.ceil(seconds)  # MySQL counts whole seconds
    while True:
        answer = session.rows_unless(refusals, "SELECT GET_LOCK(%s, %s)", [name, seconds])
        if answer != [(0,)] or call is None or deadline.has_passed:
            break
        call.check()
    if answer and answer[0][0] != 1:
        waited = f"still locked after {timeout:g} s"
        raise unavailable(session.label, f"{waited}. Try again, or allow a longer timeout.")
    try:
        yield bool(answer)
    finally:
        with suppress(session.Error):
            session.run("SELECT RELEASE_LOCK(%s)", [name])


class _Lease:
    def __init__(self, session: MysqlSession, *, is_alone_on_node: bool) -> None:
        self._session, self._holder = session, os.urandom(16).hex()
        node = session.run("SHOW STATUS LIKE 'wsrep_gcomm_uuid'")
        self._node = node[0][1] if node and is_alone_on_node else self._holder

    def acquire(self, deadline: Deadline) -> None:
        session = self._session
        while True:
            try:
                if self._take():
                    return
            except session.Error as error:
                if session.code_of(error) not in _RACES:
                    raise
            if deadline.has_passed:
                raise unavailable(
                    session.label,
                    f"another node still held the lock after {session.options.timeout:g} s. "
                    "Try again, or raise the timeout. If an upgrade was killed there, resume it "
                    f"on that node, or run DROP TABLE {LEASE_TABLE} first.",
                )
            pause(0.05)

    def _take(self) -> bool:
        session, mine = self._session, [self._holder, self._node]
        held = session.rows_unless(
            [errors.NO_SUCH_TABLE],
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
        return session.connection.execute(taking, [*mine, holder, renewals]).rowcount == 1

    def _is_upgrading(self) -> bool:
        """A step may be silent for hours."""
        query = f"SELECT 1 FROM {TABLE} WHERE state = %s"
        return bool(self._session.rows_unless([errors.NO_SUCH_TABLE], query, [UPGRADING]))

    def renew(self) -> None:
        if not self._is_renewed():
            raise unavailable(self._session.label, "another node has taken the lock over")

    def release(self) -> None:
        """A renewal that clashes with another node's CREATE must not leave the lease behind."""
        for _ in range(_ATTEMPTS):
            with self._session.unless([errors.DEADLOCK]):
                if self._is_renewed():
                    self._session.run(f"DROP TABLE {LEASE_TABLE}")
                return

    def _is_renewed(self) -> bool:
        renewal = "SET renewed = UTC_TIMESTAMP(6), renewals = renewals + 1 WHERE holder = %s"
        result = self._session.connection.execute(f"UPDATE {LEASE_TABLE} {renewal}", [self._holder])
        return result.rowcount == 1


class Transaction(base.Transaction):
    """A shared lock on the header holds upgrades off. There is no revision, because the server
    counts no changes to a schema."""

    connection: MysqlConnection

    how_it_ended = (
        "the transaction was rolled back inside write_transaction, or the block committed it, as "
        "DDL does. What the block wrote after that has been rolled back. Let an error end the "
        "block, and keep COMMIT and DDL outside it."
    )

    def __init__(self, connection: MysqlConnection) -> None:
        self.connection, self.verified = connection, connection.memory.setdefault("verified", {})
        self._undo: list[str] = []
        self._finally: list[str] = []
        self._is_outermost = False

    @property
    def session(self) -> Borrowed:
        return self._session

    def begin(self) -> object:
        self._session = session = Borrowed(self.connection, Options())
        self._savepoint = f"SAVEPOINT _layout_write_{id(self)}"  # a name replaces its namesake
        connection = self.connection
        if connection.schema_map:
            session.require_unmapped(session.value("SELECT DATABASE() LIMIT 1"))
        was_open = connection.in_transaction
        if was_open:
            self.is_nested = connection.leaves_commit()
        else:  # a framework may have begun a transaction that the server has yet to hear of
            self.is_nested = bool(connection.is_callers) and not connection.autocommit
        self._is_outermost = not connection.is_in_block
        if self._is_outermost:
            is_just_begun = connection.is_callers is False and not connection.framework
            connection.memory["in_block"] = "new" if is_just_begun or not was_open else "old"
        # This begins the transaction. After a mere BEGIN, each write after a deadlock would commit
        # by itself. Going back commits, which must not happen to the application's own transaction.
        if not self.is_nested and connection.autocommit:
            self._finally = ["SET autocommit = 1"]
            session.run("SET autocommit = 0")
        if was_open or self.is_nested:
            session.run(self._savepoint)
            self._undo = [f"ROLLBACK TO {self._savepoint}", f"RELEASE {self._savepoint}"]
        else:
            self._undo = [ROLLBACK]
            session.run(self._savepoint)
        stamps = [stamp for (stamp,) in self._share_header()]
        return stamps if stamps and stamps[0] else None

    def is_being_repaired(self, layout: str) -> bool:
        return repairs.is_under_way(self._session, layout)

    def _share_header(self) -> list[Row]:
        session = self._session
        try:
            return session.run(f"{_STAMP} {sharing(self.connection.greeting)}")
        except session.Error as error:
            if session.is_outage(error):  # the check explains anything else
                raise
            return []

    def commit(self) -> bool:
        """The savepoint is the mark. It goes with its transaction, however that ends."""
        session = self._session
        with session.unless([_NO_SUCH_SAVEPOINT]):
            session.run(f"RELEASE {self._savepoint}")
            if not self.is_nested:
                session.run(COMMIT)
            self._undo = []
            self._end()
            return True
        return False

    def rollback(self) -> None:
        undo, self._undo = self._undo, []
        if undo:
            with suppress(self._session.Error):
                self.connection.abandon_result()
            self._session.undo(undo)
        self._end()

    def _end(self) -> None:
        if self._is_outermost:
            self._is_outermost = False
            del self.connection.memory["in_block"]
        if self._finally:
            self._session.quietly(*self._finally)
