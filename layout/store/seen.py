"""The store as the last reading found it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from layout.drivers.connection import Row
from layout.engines.base import Evidence, Inventory, Session
from layout.model.errors import UnfitStoreError, unavailable
from layout.model.header import Header, from_row
from layout.source import Layout
from layout.store import headers

if TYPE_CHECKING:
    from layout.engines import Engine

_ATTEMPTS = 20
_RESTLESS = "it kept changing while it was read"


class Seen:
    def __init__(self, session: Session[Any]) -> None:
        self._session = session
        self._engine: Engine = session.engine
        self.headers: dict[str, Header] = {}
        self.unfit: UnfitStoreError | None = None  # about the header, which a diff does not mind
        self.fingerprint = ""
        self._inventory: Inventory | None = None

    def refresh(self) -> None:
        # Without transactional DDL each row is read twice, and it may be megabytes long.
        parse = from_row if self._engine.transactional_ddl else cache(from_row)
        self._read_headers(parse)
        if self._engine.is_server and (layout := self._session.layout):
            self._session.span |= self.evidence(layout).span
        for _ in range(_ATTEMPTS):
            self.fingerprint = self._engine.evidence.fingerprint(self._session)
            if self._engine.transactional_ddl:
                return
            self._inventory = None  # it was read with the fingerprint, at no cost
            # Whoever changes the objects changes the header's state before, and again after.
            before = self._states()
            self._read_headers(parse)
            if self._states() == before:
                return
        raise unavailable(self._session.label, _RESTLESS)

    def _read_headers(self, parse: Callable[[Row], Header]) -> None:
        try:
            self.headers, self.unfit = headers.read(self._session, parse), None
        except UnfitStoreError as unfit:
            self.headers, self.unfit = {}, unfit

    def _states(self) -> list[tuple[str, int, str]]:
        return [(each.name, each.layout_version, each.state) for each in self.headers.values()]

    def cover(self, span: frozenset[str]) -> None:
        """Inside a reading: have the fingerprint and the inventory take in this span too."""
        if not span <= self._session.span:
            self._session.span |= span
            self.refresh()

    def inventory(self) -> Inventory:
        if self._inventory is None or self._inventory.fingerprint != self.fingerprint:
            objects = self._engine.inspect.objects(self._session)
            self._inventory = Inventory(objects, self.fingerprint, self._session.span)
        return self._inventory

    def widened(self, inventory: Inventory, span: frozenset[str]) -> Inventory:
        """After a reading: the same inventory, unless it has to be read again to cover the span."""
        if span <= inventory.span:
            return inventory
        before = self._states()
        self._session.span |= span
        with self._session.reading():
            self.refresh()
            if self._states() != before:
                raise unavailable(self._session.label, _RESTLESS)
            return self.inventory()

    def evidence(self, layout: Layout) -> Evidence:
        header = self.headers.get(layout.name)
        return self._engine.evidence.Evidence(self._session, header.details if header else {})
