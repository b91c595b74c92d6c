"""What one consistent look at a store finds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from layout.drivers.connection import Row
from layout.engines.base import Evidence, Inventory, Session
from layout.model.errors import UnfitStoreError, unavailable
from layout.model.header import READY, Header, from_row, names_in
from layout.model.ownership import Claim
from layout.model.tuples import NamedTuple
from layout.source import Layout
from layout.store import headers

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.engines.program import Program

_ATTEMPTS = 20
_RESTLESS = "it kept changing while it was read"


class Reading(NamedTuple):
    """A store's headers and its fingerprint, as they were at one moment."""

    headers: Mapping[str, Header]
    unfit: UnfitStoreError | None = None  # about the header, which a diff does not mind
    fingerprint: str = ""
    circumstances: str = ""  # see `Fingerprint`
    is_whole: bool = True  # and has not stopped at the headers

    @property
    def states(self) -> list[tuple[str, int, str]]:
        return [(each.name, each.layout_version, each.state) for each in self.headers.values()]

    def details(self, layout: Layout) -> Mapping[str, Any]:
        header = self.headers.get(layout.name)
        return header.details if header else {}


class Reader:
    """Takes a session's readings. It reads the objects only when asked, since that takes long."""

    def __init__(self, session: Session[Any]) -> None:
        self._session = session
        self._engine: Engine = session.engine
        self.latest = Reading({})
        self._inventory: Inventory | None = None
        self._touched: tuple[Reading, str, Inventory | None] | None = None

    def read(
        self, extra_schemas: frozenset[str] = frozenset(), only_for: Layout | None = None
    ) -> Reading:
        """Inside the session's view. These schemas are covered from now on, as are the header's.
        If it is `only_for` a verdict on one layout, the inventory may lack what that cannot own,
        and it stops at the headers if that layout's own objects are as they were sealed."""
        session, engine = self._session, self._engine
        # Without transactional DDL each row is read twice, and it may be megabytes long.
        parse = from_row if engine.transactional_ddl else cache(from_row)
        found, unfit = self._headers(parse)
        if engine.is_server and session.layout and (header := found.get(session.layout.name)):
            extra_schemas |= engine.stored.Evidence(session, header.details).extra_schemas
        session.widen(extra_schemas)
        if only_for and only_for.owns and self.is_sealed(only_for, found):
            self.latest, header = Reading(found, unfit, is_whole=False), found[only_for.name]
            if self.has_same_rivals(header) and self.evidence(only_for).is_untouched(only_for):
                return self.latest
        for _ in range(_ATTEMPTS):
            if not engine.transactional_ddl:
                only_claim = bool(only_for and self.is_sealed(only_for, found))
                session.aim(found, self._sealed_claim(found), only_claim)
            reading = Reading(found, unfit, *engine.stored.fingerprint(session))
            if engine.transactional_ddl:
                break
            self._inventory = None  # it was read with the fingerprint, at no cost
            # Whoever changes the objects changes the header's state before, and again after.
            before = reading.states
            found, unfit = self._headers(parse)
            reading = reading._replace(headers=found, unfit=unfit)
            if reading.states == before:
                break
        else:
            raise unavailable(session.label, _RESTLESS)
        self.latest = reading
        return reading

    def is_sealed(self, layout: Layout, found: Mapping[str, Header]) -> bool:
        """Whether the header was written for this layout, after a comparison as strict as ours."""
        header = found.get(layout.name)
        if header is None or header.details.get("layout") != self.digest(layout):
            return False
        return self.is_strict(header)

    def is_strict(self, header: Header) -> bool:
        revision = header.details.get("comparison", 1)
        return isinstance(revision, int) and revision >= self._engine.stored.Evidence.revision

    def has_same_rivals(self, header: Header) -> bool:
        """Whether the objects that a seal left to other layouts are sure to be theirs still."""
        if not (sealed_beside := names_in(header, "beside")):
            return True
        rivals = Claim(None).beside(self.latest.headers, header.name).rivals
        return {rival.digest for rival in rivals}.issuperset(sealed_beside)

    def digest(self, layout: Layout) -> str:
        return layout.written_for(self._engine.name, self._session.version).digest

    def _sealed_claim(self, found: Mapping[str, Header]) -> Claim:
        """All that the session's layout can own, as far as a header tells."""
        layout = self._session.layout
        if layout and layout.owns and self.is_sealed(layout, found):
            header = found[layout.name]
            is_current = (header.layout_version, header.state) == (layout.version, READY)
            if is_current and header.owns == layout.owns:
                return Claim.of_header(header)
        return Claim(None)

    def _headers(
        self, parse: Callable[[Row], Header]
    ) -> tuple[Mapping[str, Header], UnfitStoreError | None]:
        try:
            return MappingProxyType(headers.read(self._session, parse)), None
        except UnfitStoreError as unfit:
            return {}, unfit

    def inventory(self) -> Inventory:
        """Inside the view of the latest reading."""
        session, engine = self._session, self._engine
        if not self.latest.is_whole:
            self.read()
        if self._inventory is None or self._inventory.fingerprint != self.latest.fingerprint:
            # The fingerprint must cover all that the objects are read from.
            while "schemas" in engine.abilities and (more := engine.schemas.unseen(session)):
                self.read(more)
            objects = engine.inspect.objects(session)
            self._inventory = Inventory(objects, self.latest.fingerprint, session.extra_schemas)
        return self._inventory

    def touched(self, layout: Layout) -> Inventory | None:
        """Inside the view of the latest reading: see `Evidence.touched`."""
        reading, session = self.latest, self._session
        if self._touched is None or self._touched[:2] != (reading, layout.name):
            inventory = None
            if found := self.evidence(layout).touched():
                rendering, objects = found
                inventory = Inventory(
                    objects, reading.fingerprint, session.extra_schemas, rendering
                )
            self._touched = reading, layout.name, inventory
        return self._touched[2]

    def widened(self, inventory: Inventory, extra_schemas: frozenset[str]) -> Inventory:
        """After a reading: the same inventory, unless it must be read again to cover these too."""
        if extra_schemas <= inventory.extra_schemas:
            return inventory
        before = self.latest.states
        with self._session.reading():
            if self.read(extra_schemas).states != before:
                raise unavailable(self._session.label, _RESTLESS)
            return self.inventory()

    def evidence(self, layout: Layout) -> Evidence[Session[Any], Program]:
        return self._engine.stored.Evidence(self._session, self.latest.details(layout))
