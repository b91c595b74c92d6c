"""psycopg 3."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from layout.drivers.connection import Parameters, Row
from layout.drivers.postgres import PostgresConnection
from layout.drivers.servers import Result
from layout.model.errors import InvalidLayoutError


class Adapter(PostgresConnection):
    __slots__ = ("_is_pipelined",)

    Error = psycopg.Error
    raw: psycopg.Connection[Any]

    def __init__(self, raw: Any) -> None:
        super().__init__(raw)
        # Asked only now, since executemany has a pipeline of its own.
        self._is_pipelined = bool(self.raw.pgconn.pipeline_status)
        self._catch_up()

    @classmethod
    def connect(cls, parameters: dict[str, Any]) -> Adapter:
        return cls(psycopg.connect(autocommit=True, **parameters))

    @staticmethod
    def parameters_of(url: str) -> dict[str, Any]:
        return conninfo_to_dict(url)

    def _cursor(self) -> psycopg.Cursor[Row]:
        return psycopg.Cursor(self.raw, row_factory=tuple_row)

    def execute(self, sql: str, parameters: Parameters = ()) -> Result:
        return self._result(sql, parameters, prepare=False)

    def run_all(self, *statements: str) -> list[Row]:
        if self._is_pipelined:  # which allows one statement in a query
            return [self.run(sql) for sql in statements][-1]
        return super().run_all(*statements)

    def run_prepared(self, sql: str) -> list[Row]:
        return self._result(sql, (), prepare=False if self.is_pooled else None).rows

    def _result(self, sql: str, parameters: Parameters, prepare: bool | None) -> Result:
        with self._cursor() as cursor:
            cursor.execute(sql, parameters or None, prepare=prepare)
            self._catch_up()
            while cursor.nextset():  # of several statements, the last one's rows
                pass
            has_rows = cursor.pgresult and cursor.pgresult.nfields  # cheaper than description
            rows = cursor.fetchall() if has_rows else []
            return Result(rows, cursor.rowcount, cursor.statusmessage or "")

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        if self._is_pipelined:  # whatever makes them may ask for the state, and so would deadlock
            rows = list(rows)
        with self._unprepared_if_pooled(), self._cursor() as cursor:
            cursor.executemany(sql, rows)
            self._catch_up()
            return max(cursor.rowcount, 0)

    @contextmanager
    def _unprepared_if_pooled(self) -> Iterator[None]:
        """executemany prepares its statement, which a pooler's next server would not know."""
        threshold = self.raw.prepare_threshold
        self.raw.prepare_threshold = None if self.is_pooled else threshold
        try:
            yield
        finally:
            self.raw.prepare_threshold = threshold

    def copy_in(self, sql: str, rows: str) -> None:
        if self._is_pipelined:
            raise InvalidLayoutError(
                f"a pipeline cannot run {sql:.60}. Leave the pipeline first, or pass a URL."
            )
        self._copy(sql, rows)

    def _copy(self, sql: str, rows: str) -> None:
        with self._cursor() as cursor, cursor.copy(sql) as copy:
            copy.write(rows)

    def transaction(self) -> AbstractContextManager[object]:
        return self.raw.transaction()

    @property
    def is_in_block(self) -> bool:
        # Nothing public tells this, short of a commit that is refused.
        return super().is_in_block or self.raw._num_transactions > 0

    @property
    def parameters(self) -> dict[str, str]:
        return {**self.raw.info.get_parameters(), "password": self.raw.info.password}

    @property
    def in_transaction(self) -> bool:
        return self.raw.pgconn.transaction_status != TransactionStatus.IDLE

    @property
    def state(self) -> str:
        if self.raw.closed:
            return "lost" if self.raw.broken else "closed"
        self._catch_up()
        status = self.raw.pgconn.transaction_status
        if status == TransactionStatus.ACTIVE:
            return "busy"
        return "failed" if status == TransactionStatus.INERROR else "usable"

    @contextmanager
    def plain(self) -> Iterator[None]:
        # Otherwise the driver would begin a transaction of its own, at its owner's isolation level.
        if switched := not (self.in_transaction or self.raw.autocommit):
            self._set_autocommit(True)
        try:
            yield
        finally:
            if switched and not self.in_transaction:
                self._set_autocommit(False)

    def _end(self, verb: str) -> None:
        getattr(self.raw, verb)()

    def _catch_up(self) -> None:
        """In pipeline mode, send what is queued, and learn what became of it."""
        if self._is_pipelined:
            with self.raw.pipeline():
                pass

    def _set_autocommit(self, value: bool) -> None:
        self.raw.autocommit = value

    def interrupt(self) -> None:
        self.raw.cancel()

    @staticmethod
    def code_of(error: BaseException) -> str | None:
        lost = "08000" if isinstance(error, psycopg.OperationalError) else None
        return getattr(error, "sqlstate", None) or lost

    @staticmethod
    def new_error(code: str, words: str) -> Exception:
        return psycopg.errors.lookup(code)(words)
