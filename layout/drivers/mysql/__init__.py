"""The adapters for the drivers of MySQL and MariaDB."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any, Self

from layout.drivers.connection import Parameters, Row
from layout.drivers.servers import Result, ServerConnection
from layout.model.errors import WrongStoreError

_AT_ONCE = 500


class MysqlConnection(ServerConnection):
    __slots__ = ()

    engine = "mysql"

    @property
    def has_another(self) -> bool:
        """Most drivers keep the password to themselves."""
        return self.reconnect is not None

    def another(self, timeout: float) -> Self:
        """A new connection to the same server, as the same user."""
        assert self.reconnect is not None
        other = type(self)(self.reconnect())
        other.reconnect = self.reconnect
        return other

    @property
    def autocommit(self) -> bool:
        """As the server's last status says, so ask `in_transaction` first."""
        return bool(self.raw.get_autocommit())

    @staticmethod
    def _basic(arguments: dict[str, Any], timeout: float) -> dict[str, Any]:
        """The arguments for a driver that opens a URL only where PyMySQL is not installed. What
        the options of TLS mean to such a driver depends on the library that it was built with."""
        given = {"connect_timeout": max(math.ceil(timeout), 1), **arguments, "charset": "utf8mb4"}
        if given.pop("tls").mode.name not in ("DISABLED", "PREFERRED"):
            raise WrongStoreError(
                "a URL that requires TLS needs the PyMySQL driver: pip install "
                "'ensure-layout[mysql]'. Or pass a connection of your own."
            )
        given.pop("collation", None)
        return {**given, "password": given["password"].decode(), "autocommit": True}

    @abstractmethod
    def cursor(self) -> Any:
        """A DB-API cursor, which reads whole results and gives tuples."""

    def execute(self, sql: str, parameters: Parameters = ()) -> Result:
        with closing(self.cursor()) as cursor:
            cursor.execute(sql, parameters or None)
            result = Result(self._rows_of(cursor) if cursor.description else [], cursor.rowcount)
            while cursor.nextset():  # an error may follow a procedure's first result
                pass
        return result

    def _rows_of(self, cursor: Any) -> list[Row]:
        return list(cursor.fetchall())

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        with closing(self.cursor()) as cursor:
            return int(cursor.executemany(sql, list(rows)) or 0)

    def first_rows(self, queries: Sequence[str]) -> Iterator[Row]:
        """Each query's first row, with its text as bytes, in as few round trips as it allows."""
        with self.undecoded():
            for cursor in self._results(queries):
                yield next(iter(cursor.fetchall()), ())

    def run_each(self, queries: Sequence[str]) -> list[list[Row]]:
        """Each query's rows, in as few round trips as it allows."""
        return list(map(self._rows_of, self._results(queries)))

    def _results(self, queries: Sequence[str]) -> Iterator[Any]:
        with self.batching(len(queries)) as takes_batches:
            size = _AT_ONCE if takes_batches else 1
            for start in range(0, len(queries), size):
                with closing(self.cursor()) as cursor:
                    cursor.execute(";".join(queries[start : start + size]))
                    yield cursor
                    while cursor.nextset():
                        yield cursor

    def abandon_result(self) -> None:
        """Make way for a ROLLBACK, if the application has left a result half read."""

    def batching(self, statements: int) -> AbstractContextManager[bool]:
        """Around this many of our own. It gives whether one query may hold several of them."""
        return nullcontext(False)

    @abstractmethod
    def undecoded(self) -> AbstractContextManager[object]: ...

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @property
    def greeting(self) -> str:
        """The server's version, as it gave it on connecting."""
        return str(self.raw.get_server_info())

    @property
    def label(self) -> str:
        return self.label_for("")

    def label_for(self, database: str) -> str:
        host, port, socket = self.endpoint
        if socket:
            return f"mysql:///{database}?unix_socket={socket}"
        return f"mysql://{host}:{port}/{database}"

    @property
    def endpoint(self) -> tuple[str, int, str | None]:
        return self.raw.host, self.raw.port, self.raw.unix_socket

    @abstractmethod
    def literal(self, value: object) -> str: ...

    @staticmethod
    def code_of(error: BaseException) -> int | None:
        return error.args[0] if error.args and isinstance(error.args[0], int) else None

    @staticmethod
    def words_of(error: BaseException) -> str:
        return str(error.args[-1] if error.args else "") or "the connection is closed"

    @contextmanager
    def _with(self, **attributes: object) -> Iterator[None]:
        raw = self.raw.rollback.__self__  # a pool may lend a front, which only passes reads on
        before = {name: getattr(raw, name) for name in attributes}
        try:
            for name, value in attributes.items():
                setattr(raw, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(raw, name, value)

    @contextmanager
    def _in_unicode(self, charset: str, switch: Any) -> Iterator[None]:
        """For a driver whose codec changes only together with the server's variables."""
        if charset.startswith("utf8"):
            yield
            return
        names = "@@character_set_client", "@@character_set_results", "@@collation_connection"
        (values,) = self.run(f"SELECT {', '.join(names)} LIMIT 1")
        switch("utf8mb4")
        try:
            yield
        finally:
            with suppress(self.Error):
                switch(charset)
                self.run("SET " + ", ".join(f"{name} = %s" for name in names), values)
