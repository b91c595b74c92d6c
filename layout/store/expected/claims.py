"""Which of a store's objects are a layout's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from layout.engines.base import Inventory, Session
from layout.engines.program import Rendering
from layout.model.catalog import Catalog
from layout.model.errors import NoScratchError
from layout.model.memo import remember
from layout.model.ownership import Claim
from layout.source import Layout
from layout.store.expected.memo import MOST_REMEMBERED, memo_of, place_of

if TYPE_CHECKING:
    from layout.store.expected.renderings import Renderings
    from layout.store.expected.statements import Statements
    from layout.store.reading import Reader


_MAY_OUTLIVE_A_VERSION = ("extension ", "schema ")  # others may have come to use these


class Claims:
    def __init__(
        self, session: Session[Any], reader: Reader, statements: Statements, renderings: Renderings
    ) -> None:
        self._session, self._reader = session, reader
        self._statements, self._renderings = statements, renderings

    def declared(self, layout: Layout) -> Catalog:
        """The objects that the statements create, of which only the names are needed."""
        if known := self._renderings.without_running(layout):
            return known.objects
        if (names := self._statements.program(layout).names) is not None:
            return [self._session.keyed(item) for item in names]
        return self._renderings.of(layout).objects

    def at_home(self, layout: Layout) -> Claim:
        """The claim on the store's own schema, which seldom takes running the statements."""
        claim = Claim(layout.owns, ignore=layout.ignore, home=self._session.home)
        claim = claim.beside(self._reader.latest.headers, layout.name)
        if not (layout.owns or claim.rivals):
            return claim
        names = self.names(layout)
        return claim.including(names).creating(names)

    def names(self, layout: Layout) -> Catalog:
        """What is `declared`. Without `owns` a claim hardly rests on that, so the statements'
        words will do where they cannot be run."""
        try:
            return self.declared(layout)
        except NoScratchError:
            if layout.owns or not self._reader.latest.headers.keys() - {layout.name}:
                raise
        from layout.sql.outline import named  # imports sqlglot

        return list(named(self._statements.program(layout).statements))

    def whole(self, layout: Layout, claim: Claim, made: Rendering | None = None) -> Claim:
        """With what is claimed elsewhere. That includes what the header claims, unless it is a
        later version's: if these statements do not create it, it is extra."""
        schemas = frozenset(self._statements.summary(layout).schemas)
        objects = (made or self._renderings.of(layout)).objects
        claim = claim.including([item for item in objects if item.schema]).creating(objects)
        header = self._reader.latest.headers.get(layout.name)
        if header and header.layout_version <= layout.version:
            earlier = Claim.of_header(header).outside
            if header.layout_version < layout.version:
                earlier = frozenset(e for e in earlier if not e.startswith(_MAY_OUTLIVE_A_VERSION))
            claim = claim._replace(outside=claim.outside | earlier)
        return claim._replace(schemas=schemas, also=layout.also_compare)

    def extra_schemas(self, layout: Layout) -> frozenset[str]:
        session = self._session
        return Claim(layout.owns, home=session.home).named_schemas.union(
            self._statements.summary(layout).span,
            memo_of(session, layout).extra_schemas.get(place_of(session), ()),
        )

    def note_extra_schemas(self, layout: Layout) -> None:
        """The next reading of this store then has the fingerprint that this one ended with."""
        session = self._session
        known = memo_of(session, layout).extra_schemas
        remember(known, place_of(session), session.extra_schemas, MOST_REMEMBERED)

    def less_hosts(self, layout: Layout, inventory: Inventory) -> Inventory:
        """Without the tables that the engine's tools make, unless the layout declares them."""
        of_tools = {("table", name) for name in self._session.engine.tools_tables}
        if not of_tools or not any(item.identity in of_tools for item in inventory.objects):
            return inventory
        undeclared = of_tools - {item.identity for item in self.declared(layout)}
        if not undeclared:
            return inventory
        others = [item for item in inventory.objects if item.identity not in undeclared]
        return inventory._replace(objects=others)

    def is_traced(self, layout: Layout, objects: Catalog) -> bool:
        """Whether objects outside the store's own schema show that the statements have run."""
        traces = self._statements.program(layout).traces(self._session.home)
        return any((o.schema, o.local_name) in traces for o in objects)
