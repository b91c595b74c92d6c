"""The write lock, and transactions that hold it off."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from layout.drivers.postgres import PostgresConnection
from layout.engines import base
from layout.engines.base import Options
from layout.engines.postgres import errors
from layout.engines.postgres.catalog import fingerprints
from layout.engines.postgres.session import Borrowed, PostgresSession, patience, quote, search_path
from layout.model.header import TABLE

_BEGAN = "pg_catalog.timestamptz_send(pg_catalog.now())"  # which no setting can respell
# A changed row is a new row, with another place and another inserting transaction.
_STAMP = f"""
SELECT concat(tableoid, ctid, xmin, current_setting('search_path')), current_schema()::text,
       current_setting('transaction_isolation'), {_BEGAN}
FROM {{}}
"""
_PUT_FIRST = """
SELECT path, pg_catalog.set_config('search_path', concat_ws(', ', %s::text, nullif(path, '')), true)
FROM (SELECT pg_catalog.current_setting('search_path') OFFSET 0) s (path)
"""

# Unlike SET LOCAL, this outlasts a COMMIT. A ROLLBACK takes it back. Behind a pooler, it can
# then show the mark of another client.
_MARK = "layout.mark"

_marks = count(1)


@contextmanager
def exclusive(session: PostgresSession, keep: bool) -> Iterator[None]:
    if keep and isinstance(session, Borrowed):
        session.open_for_writing()
    with writing(session, keep) as limit:
        # Nobody queues behind a wait for another upgrade, so this one may be long.
        has_header = session.wait_for("pg_advisory_xact_lock")
        session.run(patience(limit))
        if has_header:
            with session.connection.cancellable():
                session.run(f"LOCK TABLE {session.header_table} IN ACCESS EXCLUSIVE MODE")
        yield


@contextmanager
def writing(session: PostgresSession, keep: bool) -> Iterator[float]:
    """A transaction for other people's SQL. Gives the longest that a wait for a table may take.
    A step's SET is undone before the commit, after which a pooler may pass the server on."""
    from layout.engines.postgres.waits import retrying  # a write transaction has no use for it

    before, is_nested = session.settings.current(), session.connection.in_transaction
    ours = {"search_path": search_path(*session.path), "standard_conforming_strings": "on"}
    with retrying(session) as limit, session.transaction(keep=keep):
        session.configure(ours)
        since = before if is_nested else session.settings.current()
        yield limit
        if session.connection.state != "failed":
            session.settings.put_back(before, since, local=is_nested)
            session.configure({} if is_nested else ours)  # for the triggers that the commit fires


class Transaction(base.Transaction):
    connection: PostgresConnection

    def __init__(self, connection: PostgresConnection, schema: str | None = None) -> None:
        self._schema = schema = schema or (connection.schema_map or {}).get(None)
        self.connection, self._stack, self._is_adopted = connection, ExitStack(), False
        self._memory = connection.memory
        self.verified = self._memory.setdefault(f"verified in {schema or ''}", {})

    @property
    def session(self) -> PostgresSession:
        return self._session

    def begin(self) -> object:
        if self.connection.is_callers and self.connection.state == "usable":
            self.connection.prompt()
        self._session = session = Borrowed(self.connection, Options(schema=self._schema))
        self._mark, self._began = next(_marks), None
        self._client = self._memory.setdefault("client", os.urandom(6).hex())
        marking = f"SET {_MARK} = '{self._client} {self._mark}'"
        table = f"{quote(self._schema)}.{TABLE}" if self._schema else TABLE
        self._enter()
        with session.unless(errors.NOT_A_HEADER):
            # LOCK takes no snapshot, so at any isolation level what follows sees an upgrade that
            # it had to wait for.
            locking = f"LOCK TABLE {table} IN ACCESS SHARE MODE"
            with self.connection.cancellable():
                rows = self.connection.run_all(marking, locking, _STAMP.format(table))
            if rows:
                _, schema, isolation, self._began = rows[0]
                session.place([self._schema or schema])
                self._move_in()
                if session.in_callers_transaction and isolation != "read committed":
                    session.require_current_snapshot()
                return schema, [row[0] for row in rows]
        self.rollback()  # there is no sound header; the check will say so
        self._enter()
        session.run(marking)
        self._move_in()
        return None

    def revision(self) -> object:
        extra_schemas = self._memory.get("extra_schemas", frozenset())
        query = fingerprints.query(None, extra_schemas, self._watched())
        return query, self.connection.run_prepared(query)

    def _watched(self) -> frozenset[str]:
        """Patterns for all that can matter to the layouts that were checked on this connection.
        There are none if anything can."""
        apart = self._memory.get("apart", {})
        if not all(apart.values()):
            return frozenset()
        retired = (name for layout in apart for name in layout.retired)
        # A retired name may be that of a table with a schema before it, or a column after it.
        parts = (part for name in retired for part in name.split("."))
        return frozenset(parts).union(*(layout.owns for layout in apart))

    def _move_in(self) -> None:
        """The block's own statements must find the store that is checked."""
        self._path = self._schema and self._session.value(_PUT_FIRST, [quote(self._schema)])

    def _enter(self) -> None:
        connection, is_inner = self.connection, "in_block" in self._memory
        self.is_nested = self._session.leaves_commit()
        # One that nobody asked for is kept, since its snapshot and its SET LOCAL must hold.
        self._is_adopted = connection.in_transaction and not self.is_nested
        self._stack.enter_context(connection.transaction())
        if not is_inner:
            self._memory["in_block"] = True
            self._stack.callback(self._memory.pop, "in_block")

    def commit(self) -> bool:
        if self.connection.state == "failed":
            # The server would answer COMMIT by rolling back, and report no error.
            raise self.connection.new_error(
                errors.FAILED_TRANSACTION,
                "a statement failed inside write_transaction, so nothing was committed",
            )
        query = f"SELECT pg_catalog.current_setting('{_MARK}', true), {_BEGAN}"
        ((found, began),) = self.connection.run_prepared(query)
        # An inner block's mark is higher. RESET ALL removes it, but ends no transaction.
        client, _, mark = (found or "").partition(" ")
        if (client != self._client or int(mark) < self._mark) and began != self._began:
            return False
        if self._schema and self.connection.in_transaction and (self.is_nested or self._is_adopted):
            self._session.configure({"search_path": self._path or ""})
        self._stack.close()
        self._end()
        return True

    def rollback(self) -> None:
        with suppress(self.connection.Error):
            self._stack.__exit__(RuntimeError, RuntimeError("write_transaction failed"), None)
            self._end()  # what was undone would make it look written to next time

    def _end(self) -> None:
        is_adopted, self._is_adopted = self._is_adopted, False
        if is_adopted:
            self.connection.commit()
