"""Sending a step's statements to a store. The driver's own errors pass, for a step to catch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from layout.drivers.connection import Parameters, Row
from layout.engines.base import Rows
from layout.model.errors import EscapedStepError, InvalidLayoutError, UpgradeError
from layout.source.files import Script
from layout.sql import reader
from layout.sql.statement import Statement
from layout.store import marker

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.engines.base import Session
    from layout.engines.steps.edits import Edits


class Editor:
    def __init__(self, session: Session[Any]) -> None:
        self._session = session
        self._engine: Engine = session.engine
        self._rolled_back = False  # by a statement that failed here
        self._depth = 0  # of the savepoints that are open
        self.edits: Edits = self._engine.edit.Edits(session)
        self.dialect = self._engine.script.DIALECT
        self.placeholder, self.quote = session.driver.placeholder, self.dialect.quote
        self.statement = lru_cache(256)(self._one_statement)

    def statements(self, script: Script) -> list[Statement]:
        """Those of a SQL step, with its BEGIN and COMMIT."""
        return list(self.edits.statements(script))

    def admitted(self, statement: Statement) -> Statement:
        """As it is to run here."""
        if self.edits.ends_transaction(statement):
            raise UpgradeError(f"a step cannot {statement.sql:.40}: the upgrade does the commits")
        return self.edits.admitted(statement)

    def _one_statement(self, sql: str) -> Statement:
        try:
            statements = list(reader.read(Script("the statement", sql), self.dialect))
        except InvalidLayoutError as error:
            raise UpgradeError(error.problem) from None
        if len(statements) != 1:
            raise UpgradeError(f"execute takes one statement, not {len(statements)}")
        return self.admitted(statements[0])

    def query(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self._session.run(sql, parameters)

    def has(self, name: str) -> bool:
        with self._session.reading():
            return marker.holds(self._session, name)

    def source_of(self, table: str) -> str:
        return self.edits.source_of(table)

    def primary_key(self, table: str) -> list[tuple[str, str]]:
        if (key := self.edits.primary_key(table)) is None:
            raise UpgradeError(f"no such table: {table}")
        return key

    def run(self, statement: Statement, parameters: Parameters = ()) -> Rows:
        with self._sending():
            return self.edits.run(statement, parameters)

    def run_many(self, statement: Statement, rows: Iterable[Parameters]) -> Rows:
        def guarded() -> Iterator[Parameters]:
            for row in rows:  # whatever makes them may run statements too
                self.require_transaction()
                yield row

        with self._sending():
            return Rows((), self.edits.run_many(statement, guarded()))

    @contextmanager
    def _sending(self) -> Iterator[None]:
        try:
            with self._session.connection.cancellable():
                yield
        except self._session.Error:
            self._rolled_back = self._has_ended()
            raise

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, what it did is undone. The step may catch the error and go on."""
        self._depth += 1
        name = f"SAVEPOINT _layout_group_{self._depth}"
        self._session.run(name)
        try:
            yield
        except BaseException:
            self._session.quietly(f"ROLLBACK TO {name}", f"RELEASE {name}")
            raise
        finally:
            self._depth -= 1
        self._session.run(f"RELEASE {name}")

    def begin(self) -> None:
        """A new transaction has begun."""
        self._rolled_back = False

    def require_transaction(self) -> None:
        if self._rolled_back:
            raise UpgradeError("the upgrade's transaction has ended, so the step cannot go on")
        if self._has_ended():
            raise EscapedStepError("the step ended the transaction through the connection itself")
        self.edits.require_usable()

    @property
    def has_escaped(self) -> bool:
        """Whether the transaction was ended behind the editor's back."""
        return not self._rolled_back and self._has_ended()

    def _has_ended(self) -> bool:
        return self._engine.transactional_ddl and not self._session.connection.in_transaction
