"""What only the engine can say of a statement: its cost, and which stored values it refuses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.engines.base import Session
from layout.model.catalog import Column, Object
from layout.sql.statement import Statement

if TYPE_CHECKING:
    from layout.engines.ddl import Risk


class Cost(NamedTuple):
    kind: Risk
    table: str  # its key before the statement
    why: str


class Meter:
    """Watches one step run on a scratch copy, whose tables have no rows."""

    def begin(self) -> None:
        """On a real store, a new transaction would begin here."""

    def before(self, statement: Statement) -> None:
        pass

    def after(self, statement: Statement) -> Iterable[Cost]:
        return ()


class Conversion(NamedTuple):
    """A statement gives a column another definition."""

    table: Object  # as the store has it now, under the name that it has there
    column: Column  # likewise
    value: str  # what the statement converts, as an expression over the store's table
    type: str  # the new one, as it is written
    definition: str  # the same with all that follows it, such as a collation


class Misfits(NamedTuple):
    """The rows whose values a conversion would fail on."""

    number: int
    query: str  # finds them in the store as it is
    remark: str = ""


class Rows:
    """Asks a real store's rows what statements that have yet to run would make of them."""

    def __init__(self, session: Session[Any]) -> None:
        self.session = session

    def supposing(
        self, premises: Sequence[Statement], question: str
    ) -> AbstractContextManager[object]:
        """Around each question. The premises define the types and routines that it may need.
        Nothing of them remains. Raises the driver's error if they cannot be tried."""
        return self.session.reading()

    def count(self, query: str) -> int:
        return int(self.session.value(f"SELECT count(*) FROM ({query}) broken"))

    def pinned(self, table: Object, query: str) -> str:
        """A query for the same rows that will work once the premises have gone."""
        return query

    def failing(self, table: Object, expression: str) -> Misfits | None:
        """The rows for which an expression raises an error. None if there are none."""
        return None

    def converted(self, conversion: Conversion) -> str:
        """The new value as a key would see it. Just its `value`, if that comes to the same."""
        return conversion.value

    def misfits(self, conversion: Conversion) -> Misfits | None:
        """None if there are none."""
        return None

    def fills(self, definition: str, *, is_new: bool) -> bool:
        """Whether the engine makes up values for a column, where NOT NULL would fail elsewhere."""
        return False

    def may_excuse(self, statement: Statement) -> bool:
        """Whether after this statement, or in it, the engine may let pass what it would refuse."""
        return False
