"""Write transactions that hold off upgrades, and notice when the store has moved on."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.pq import TransactionStatus

from layout import header
from layout.engines.postgres import headers, revision
from layout.engines.postgres.opening import label_of, require_usable
from layout.engines.postgres.session import Session, is_outage
from layout.memo import remember
from layout.source import Layout

_MOST_LAYOUTS = 32
_STATE = f"""
SELECT ({revision.QUERY.replace("%(schema)s", "current_schema()")}),
       (SELECT string_agg(concat(tableoid, ctid, xmin), ' ' ORDER BY ctid) FROM {header.TABLE}),
       current_schema()::text, current_setting('transaction_isolation')
"""

_verified: WeakKeyDictionary[psycopg.Connection[Any], dict[Layout, object]] = WeakKeyDictionary()


class FencedWriter:
    def __init__(self, connection: psycopg.Connection[Any], layout: Layout) -> None:
        self._connection, self._layout = connection, layout
        self._transaction = ExitStack()
        self._state: object = None

    def begin(self) -> bool:
        self._session = session = Session(self._connection, label_of(self._connection), 0)
        require_usable(self._connection)
        nested = session.in_transaction
        try:
            self._transaction.enter_context(self._connection.transaction())
            # LOCK takes no snapshot, so at any isolation level what follows sees an upgrade that
            # it had to wait for.
            session.run(f"LOCK TABLE {header.TABLE} IN ACCESS SHARE MODE")
            with session.cursor() as cursor:
                ((*self._state, schema, isolation),) = cursor.execute(_STATE).fetchall()
            if nested and isolation != "read committed":
                session.path = [schema]
                headers.require_current_snapshot(session)
        except psycopg.errors.UndefinedTable:
            self.rollback()  # there is no header; the check will say so
            self._state = None
            self._transaction.enter_context(self._connection.transaction())
            return False
        except psycopg.Error as error:
            raise session.unavailable(" ".join(str(error).split())) from error
        return self._state == _verified.get(self._connection, {}).get(self._layout)

    def remember(self) -> None:
        known = _verified.setdefault(self._connection, {})
        remember(known, self._layout, self._state, _MOST_LAYOUTS)

    def commit(self) -> None:
        if self._connection.info.transaction_status == TransactionStatus.INERROR:
            # The server would answer COMMIT by rolling back, and report no error.
            raise psycopg.errors.InFailedSqlTransaction(
                "a statement failed inside write_transaction, so nothing was committed"
            )
        try:
            self._transaction.close()
        except psycopg.Error as error:
            # A deferred constraint or a serialisation failure is for the caller to handle.
            if not is_outage(error) or (error.sqlstate or "").startswith("40"):
                raise
            raise self._session.outage(error) from error

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self._transaction.__exit__(psycopg.Rollback, psycopg.Rollback(), None)
