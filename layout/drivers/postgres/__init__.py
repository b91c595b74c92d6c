"""The adapters for PostgreSQL's drivers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import count

from layout.drivers.connection import Row
from layout.drivers.servers import ServerConnection

_blocks = count(1)


class PostgresConnection(ServerConnection):
    __slots__ = ()

    engine = "postgres"

    @property
    @abstractmethod
    def state(self) -> str:
        """One of usable, failed (its transaction), busy, closed and lost."""

    @property
    def label(self) -> str:
        if "label" not in (memory := self.memory):  # each write transaction asks for it
            info = self.raw.info
            place = f"{info.host}:{info.port}/{info.dbname}"
            if info.host.startswith("/"):
                place = f"/{info.dbname}?host={info.host}"
            memory["label"] = f"postgresql://{info.user}@{place}"
        return str(memory["label"])

    def reported(self, setting: str) -> str:
        """One of the settings that the server announces, such as server_version."""
        return self.raw.info.parameter_status(setting) or ""

    @property
    def parameters(self) -> dict[str, str] | None:
        """With which libpq would connect in the same way. None if the driver does not tell."""
        return None

    @property
    def backend_pid(self) -> int:
        return int(self.raw.info.backend_pid)

    @property
    def is_pooled(self) -> bool:
        """Whether each transaction may have another connection to the server, without the last
        one's settings, locks and prepared statements. A pooler makes up its own process ids."""
        if "is_pooled" not in self.memory:
            ((served_by,),) = self.run("SELECT pg_catalog.pg_backend_pid()")
            self.memory["is_pooled"] = served_by != self.backend_pid
        return bool(self.memory["is_pooled"])

    def run_all(self, *statements: str) -> list[Row]:
        """The last one's rows, in as few round trips as the driver allows."""
        return self.run("; ".join(statements))

    def run_prepared(self, sql: str) -> list[Row]:
        """For a query that is run often, and takes longer to plan than to run."""
        return self.run(sql)

    @abstractmethod
    def copy_in(self, sql: str, rows: str) -> None: ...

    @staticmethod
    def hint_of(error: BaseException) -> str | None:
        hint: str | None = getattr(getattr(error, "diag", None), "message_hint", None)
        return hint

    @staticmethod
    def words_of(error: BaseException) -> str:
        diagnosis = getattr(error, "diag", None)
        said = (diagnosis and diagnosis.message_primary) or " ".join(str(error).split())
        detail = diagnosis and diagnosis.message_detail
        return f"{said} ({detail})" if detail else said

    @staticmethod
    @abstractmethod
    def new_error(code: str, words: str) -> Exception:
        """The error that the driver would raise for this SQLSTATE."""

    @property
    def autocommit(self) -> bool:
        return bool(self.dbapi.autocommit)

    def prompt(self) -> None:
        """Have a driver that begins transactions by itself begin one. This takes no snapshot."""
        with closing(self.dbapi.cursor()) as cursor:
            cursor.execute("SHOW transaction_isolation")

    def commit(self) -> None:
        """The open transaction, which the application did not ask for."""
        self._end("commit")
        if self.has_listeners:
            self.run_listeners()
        elif self.is_callers is False and self.autocommit:
            self.run("BEGIN")  # for the framework, which is about to end its own

    def transaction(self) -> AbstractContextManager[object]:
        """A transaction or a savepoint that the driver knows of, with its owner's settings."""
        return self._savepoint() if self.in_transaction else self._outermost()

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        self.prompt()
        if not self.in_transaction:
            self.run("BEGIN")
        try:
            yield
        except BaseException:
            self._end("rollback")
            raise
        self._end("commit")

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        """The block may end the transaction that the savepoint is in. What follows is then ours."""
        number = next(_blocks)
        name = f"_layout_write_{number}"
        self.run_all(f"SET LOCAL layout.block = {number}", f"SAVEPOINT {name}")
        try:
            yield
        except BaseException:
            try:
                self.run_all(f"ROLLBACK TO {name}", f"RELEASE {name}")
            except self.Error:
                self._end("rollback")
            raise
        if int(self.run("SELECT current_setting('layout.block', true)")[0][0] or 0) >= number:
            self.run(f"RELEASE {name}")
        else:
            self._end("commit")

    def _end(self, verb: str) -> None:
        getattr(self.dbapi, verb)()
        if self.in_transaction:  # it was begun by a statement, and the driver does not know
            self.run(verb.upper())
