"""asyncpg."""

from __future__ import annotations

import asyncio
import io
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import asyncpg

from layout.drivers.awaiting import Waited, aside, wait
from layout.drivers.connection import Parameters, Row
from layout.drivers.postgres import PostgresConnection
from layout.drivers.servers import Result
from layout.model.errors import InvalidLayoutError
from layout.model.memo import remember

T = TypeVar("T")

_PLACEHOLDER = re.compile(r"%(?:\((\w+)\))?s|%%")
_NAME = r'(?:"(?:[^"]|"")*"|[^\s"(),.;]+)'
_COPY = re.compile(
    rf"COPY\s+(?:({_NAME})\.)?({_NAME})\s*(?:\(((?:\s*{_NAME}\s*,?)*)\))?\s*FROM\s+STDIN\s*;?",
    re.IGNORECASE,
)
_WHERE = """SELECT session_user::text, coalesce(host(inet_server_addr()), ''),
    current_setting('port'), current_database()::text"""
_MOST_CONNECTIONS = 1024

# A pool lends a new proxy each time, and none takes a weak reference. Its settings stay the same.
_memories: dict[Any, dict[str, Any]] = {}


class Adapter(PostgresConnection):
    __slots__ = ("_running",)

    aside = staticmethod(aside)
    Error = asyncpg.PostgresError

    def _wait(self, work: Callable[[], Awaitable[T]]) -> T:
        """The driver's own errors share no root with the server's, so they are given its codes."""

        async def translated() -> T:
            try:
                self._running = asyncio.ensure_future(work())
                return await self._running
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise asyncpg.QueryCanceledError("the statement was cancelled") from None
            except (asyncpg.InterfaceError, asyncpg.InternalClientError, OSError) as error:
                is_lost = isinstance(error, OSError) or self._is_closed
                raise self.new_error("08000" if is_lost else "55000", str(error)) from error

        result: T = wait(translated)
        return result

    def interrupt(self) -> None:
        self._running.get_loop().call_soon_threadsafe(self._running.cancel)

    def execute(self, sql: str, parameters: Parameters = ()) -> Result:
        async def result() -> Result:
            # Without a name it is not kept, and so cannot outlive a change of schema.
            statement = await self.raw.prepare(query, name="")
            rows = [tuple(row) for row in await statement.fetch(*values(parameters))]
            status = statement.get_statusmsg() or ""
            counted = status.rpartition(" ")[2]
            return Result(rows, int(counted) if counted.isdigit() else -1, status)

        query, values = _numbered(sql) if parameters else (sql, list)
        return self._wait(result)

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        """Its own executemany does not count the rows."""
        return sum(max(self.execute(sql, row).rowcount, 0) for row in rows)

    def run_all(self, *statements: str) -> list[Row]:
        return [self.run(sql) for sql in statements][-1]

    def copy_in(self, sql: str, rows: str) -> None:
        if not (match := _COPY.fullmatch(sql)):
            raise InvalidLayoutError(
                f"asyncpg cannot run {sql:.60}, as it has options. Pass the store's URL instead."
            )
        schema, table, columns = (list(map(_name, re.findall(_NAME, g))) for g in match.groups(""))
        place = {"schema_name": next(iter(schema), None), "columns": columns or None}
        self._wait(
            lambda: self.raw.copy_to_table(*table, source=io.BytesIO(rows.encode()), **place)
        )

    @property
    def autocommit(self) -> bool:
        return self.dbapi is self.raw or super().autocommit

    def prompt(self) -> None:
        if not self.autocommit:
            _through_sqlalchemy(super().prompt)

    def transaction(self) -> AbstractContextManager[object]:
        # The driver allows a block of its own only in another, or outside any transaction.
        is_bare = self.dbapi is self.raw and not self.in_transaction
        return self._block() if is_bare else super().transaction()

    @contextmanager
    def _block(self) -> Iterator[None]:
        try:
            with Waited(self.raw.transaction()):
                yield
        except (asyncpg.InterfaceError, OSError) as error:
            raise self.new_error("08000", str(error)) from error

    def _end(self, verb: str) -> None:
        if self.dbapi is not self.raw:
            _through_sqlalchemy(super()._end, verb)
        elif self.in_transaction:
            self.run(verb.upper())

    @property
    def _is_closed(self) -> bool:
        try:
            return bool(self.raw.is_closed())
        except asyncpg.InterfaceError:  # it has gone back to its pool
            return True

    @property
    def in_transaction(self) -> bool:
        return not self._is_closed and bool(self.raw.is_in_transaction())

    @property
    def state(self) -> str:
        if self._is_closed:
            return "closed"
        try:
            self.run("SHOW transaction_isolation")  # the driver tells no more than that
        except asyncpg.InFailedSQLTransactionError:
            return "failed"
        except self.Error:
            return "lost" if self._is_closed else "busy"
        return "usable"

    @property
    def memory(self) -> dict[str, Any]:
        if self._is_closed:
            return {}
        settings = self.raw.get_settings()
        return _memories.get(settings) or remember(_memories, settings, {}, _MOST_CONNECTIONS)

    @property
    def label(self) -> str:
        if "label" not in (memory := self.memory):
            memory["label"] = "postgresql://{}@{}:{}/{}".format(*self.run(_WHERE)[0])
        return str(memory["label"])

    @property
    def backend_pid(self) -> int:
        return int(self.raw.get_server_pid())

    def reported(self, setting: str) -> str:
        return getattr(self.raw.get_settings(), setting, "")

    def plain(self) -> AbstractContextManager[object]:
        return nullcontext()

    @staticmethod
    def code_of(error: BaseException) -> str | None:
        return getattr(error, "sqlstate", None)

    @staticmethod
    def hint_of(error: BaseException) -> str | None:
        hint: str | None = getattr(error, "hint", None)
        return hint

    @staticmethod
    def words_of(error: BaseException) -> str:
        said, detail = str(error.args[0] if error.args else error), getattr(error, "detail", None)
        return f"{said} ({detail})" if detail else said

    @staticmethod
    def new_error(code: str, words: str) -> Exception:
        error: Exception = asyncpg.PostgresError.get_message_class_for_sqlstate(code)(words)
        return error


def _through_sqlalchemy(function: Callable[..., None], *arguments: str) -> None:
    """Cancelled halfway, its face of the driver would lose track of the server's transaction."""
    from sqlalchemy.util import greenlet_spawn

    wait(greenlet_spawn, function, *arguments)


def _numbered(sql: str) -> tuple[str, Callable[[Any], list[Any]]]:
    """The statement with $1 for %s and %(name)s, and the function that orders its parameters."""
    keys: list[object] = []

    def number(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        keys.append(match[1])
        return f"${len(keys)}"

    query = _PLACEHOLDER.sub(number, sql)
    return query, lambda given: [given[k] for k in keys] if isinstance(given, Mapping) else [*given]


def _name(written: str) -> str:
    return written[1:-1].replace('""', '"') if written.startswith('"') else written.lower()
