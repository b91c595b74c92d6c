"""How an engine runs a step's statements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from layout.drivers.connection import Parameters
from layout.engines.base import Rows, Session
from layout.model.catalog import Catalog, Object
from layout.source.files import Script
from layout.sql.head import DEFINES
from layout.sql.statement import Statement

Faults = Counter[tuple[str, object]]  # in words, and which row


class Edits(ABC):
    finds_violations = False  # whether the engine itself does, with no need to read a table

    def __init__(self, session: Session[Any]) -> None:
        self.session = session
        self.settings: Mapping[str, str] = {}  # that each transaction of this step must be given

    @abstractmethod
    def statements(self, script: Script) -> Iterable[Statement]:
        """Those of a SQL step, with its plain BEGIN and COMMIT."""

    @abstractmethod
    def ends_transaction(self, statement: Statement) -> bool: ...

    @abstractmethod
    def run(self, statement: Statement, parameters: Parameters) -> Rows: ...

    @abstractmethod
    def run_many(self, statement: Statement, rows: Iterable[Parameters]) -> int: ...

    @abstractmethod
    def primary_key(self, table: str) -> list[tuple[str, str]] | None:
        """Columns that are unique together and never NULL, if the table has such, each with the
        COLLATE clause (or "") under which that holds. None if there is no such table."""

    @abstractmethod
    def creation(self, item: Object, catalog: Catalog) -> list[str]:
        """The statements that create one object of a detailed catalog."""

    @abstractmethod
    def violations(self, tables: Collection[str] | None, known: Collection[str] = ()) -> Faults:
        """Those of the foreign keys from and to these tables, or any, less what it would give for
        the `known` tables."""

    def faults(self) -> Faults:
        """The views and triggers that do not compile, where the engine lets that happen."""
        return Counter()

    @abstractmethod
    def key(self, table: str, part: str = "") -> str:
        """What matches a table, or a part of it, by the name that the store has for it."""

    @abstractmethod
    def keys_for(self, name: str) -> Collection[str]:
        """The keys that a name in `allow_loss` stands for."""

    def admitted(self, statement: Statement) -> Statement:
        """As it is to run here. Raises UpgradeError if it may not."""
        return statement

    def require_usable(self) -> None:  # noqa: B027
        """Raise UpgradeError if the transaction has lost some of the step's work."""

    def require_privileges(self, statements: Sequence[Statement]) -> None:  # noqa: B027
        """Where DDL commits: raise UpgradeError if the server is sure to deny one of these."""

    def scope(self, is_online: bool) -> AbstractContextManager[object]:
        """Around one step, for which alone its own settings hold."""
        return nullcontext()

    def source_of(self, table: str) -> str:
        source: str = self.session.engine.script.DIALECT.quote(table)
        return source

    def defines(self, statement: Statement) -> bool:
        """Whether a Python step that starts again must pass over it, once it has committed."""
        return statement.verb in DEFINES and not statement.head.is_temporary

    def is_setting(self, statement: Statement) -> bool:
        """Whether a step that resumes must run it again, since no commit keeps what it does."""
        return False

    def only_sets(self, statement: Statement) -> bool:
        """The same, for a statement that the record counts like any other."""
        return False

    def variables(self) -> Mapping[str, Any]:
        """What the statements have set in the session, as JSON."""
        return {}

    def restore(self, variables: Mapping[str, Any]) -> None:  # noqa: B027
        pass
