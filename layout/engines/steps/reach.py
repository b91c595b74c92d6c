"""The writes that a statement can make, itself or through triggers, cascades, views and routines.

Where the words leave a doubt, a write is included.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from layout.sql.dialects import Dialect
from layout.sql.tokens import Tokens, at
from layout.sql.writes import DELETE, INSERT, UPDATE, Write, writes_in


class Trigger(NamedTuple):
    event: str
    body: Tokens
    watched: frozenset[str] | None = None  # the columns of its UPDATE OF
    assigned: frozenset[str] | None = frozenset()  # those of NEW. None stands for all.


class Reference(NamedTuple):
    """A foreign key that acts on its own table's rows."""

    child: str
    columns: frozenset[str]
    parent_columns: frozenset[str]
    on_delete: str  # the event that follows in the child, if any
    on_update: str


class Wiring(NamedTuple):
    """What follows from a write to one table or view."""

    triggers: Iterable[Trigger] = ()
    references: Iterable[Reference] = ()
    below: Iterable[str] = ()  # a view's tables, in which it may reach any column
    children: Iterable[str] = ()  # that inherit from it
    touched: frozenset[str] = frozenset()  # the columns that every UPDATE sets
    replaces: bool = False  # a conflict deletes the rows that are in the way


class Reached(NamedTuple):
    direct: set[Write]
    indirect: set[Write]
    bodies: list[Tokens]  # of the triggers and routines that may run

    @property
    def writes(self) -> set[Write]:
        return self.direct | self.indirect


class Reach(ABC):
    """It remembers what it has read of the store, and so holds only until the next DDL."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._wirings: dict[str, Wiring] = {}
        self._routines: dict[str, list[Tokens]] = {}

    @abstractmethod
    def keys(self, schema: str, name: str) -> Iterable[str]:
        """Those of the tables or views that a name may mean."""

    @abstractmethod
    def wiring(self, key: str) -> Wiring: ...

    def routines(self, name: str) -> list[Tokens]:
        """The bodies of those that have this name."""
        return []

    def may_call(self, name: str) -> bool:
        """Whether the bare name can run a routine, as a view's can. `routines` has its body."""
        return False

    def of(self, tokens: Tokens, *, writes: bool = True) -> Reached:
        """Without `writes`, the tokens count only for the routines that they call."""
        reached = Reached(set(self._spelled_in(tokens)) if writes else set(), set(), [])
        called: set[str] = set()
        bodies, waiting = list(self._called_by(tokens, called)), list(reached.direct)
        while bodies or waiting:
            if bodies:
                reached.bodies.append(body := bodies.pop())
                bodies += self._called_by(body, called)
                found = set(self._spelled_in(body))
            else:
                write = waiting.pop()
                fired = list(self._fired_by(write))
                bodies += (each.body for each in fired if each.body not in reached.bodies)
                found = set(self._following(write, fired))
            waiting += found - reached.indirect
            reached.indirect.update(found)
        return reached

    def _spelled_in(self, tokens: Tokens) -> Iterator[Write]:
        for write in writes_in(tokens, self._dialect):
            for key in self.keys(write.schema, write.table):
                yield write._replace(schema="", table=key)

    def _called_by(self, tokens: Tokens, called: set[str]) -> Iterator[Tokens]:
        for index, token in enumerate(tokens):
            is_call = at(tokens, index + 1).word == "(" or at(tokens, index - 1).word in (
                "CALL",
                ".",
            )
            if token.key and token.key not in called and (is_call or self.may_call(token.key)):
                called.add(token.key)
                if token.key not in self._routines:
                    self._routines[token.key] = self.routines(token.key)
                yield from self._routines[token.key]

    def _wiring(self, key: str) -> Wiring:
        if key not in self._wirings:
            self._wirings[key] = self.wiring(key)
        return self._wirings[key]

    def _fired_by(self, write: Write) -> Iterator[Trigger]:
        for trigger in self._wiring(write.table).triggers:
            if trigger.event == write.event and _overlap(trigger.watched, write.columns):
                yield trigger

    def _following(self, write: Write, fired: list[Trigger]) -> Iterator[Write]:
        wiring = self._wiring(write.table)
        yield from (Write(write.event, "", key) for key in wiring.below)
        if wiring.replaces:
            yield Write(DELETE, "", write.table)
        if write.event == INSERT:
            return
        yield from (write._replace(table=key) for key in wiring.children)
        if write.event == UPDATE:
            for columns in (wiring.touched, *(trigger.assigned for trigger in fired)):
                if columns is None or columns:
                    yield write._replace(columns=columns)
        for key in wiring.references:
            event = key.on_delete if write.event == DELETE else key.on_update
            if event and _overlap(key.parent_columns, write.columns):
                yield Write(event, "", key.child, key.columns if event == UPDATE else None)


def _overlap(one: frozenset[str] | None, other: frozenset[str] | None) -> bool:
    return one is None or other is None or not one.isdisjoint(other)
