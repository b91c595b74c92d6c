"""What a layout expects of a store. None of this changes the store's own objects."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from layout.engines.base import Inventory, Session
from layout.engines.program import Program, Rendering
from layout.model.catalog import Catalog
from layout.model.compare import compare
from layout.model.errors import InvalidLayoutError
from layout.model.ownership import Claim
from layout.model.report import Difference
from layout.source import Layout
from layout.store.expected.claims import Claims
from layout.store.expected.comparison import Comparer
from layout.store.expected.renderings import Renderings
from layout.store.expected.statements import Statements

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.store.reading import Reader


class Expected:
    """The four parts that work it out, each on top of those before it, and the usual questions."""

    def __init__(self, session: Session[Any], reader: Reader) -> None:
        self._session, self._reader = session, reader
        self._engine: Engine = session.engine
        self.statements = Statements(session, reader)
        self.renderings = Renderings(session, reader, self.statements)
        self.claims = Claims(session, reader, self.statements, self.renderings)
        self.comparer = Comparer(session, reader, self.statements, self.renderings, self.claims)

    def program(self, layout: Layout) -> Program:
        return self.statements.program(layout)

    def rendering(self, layout: Layout) -> Rendering:
        """May raise NoScratchError, as may all that rests on it."""
        return self.renderings.of(layout)

    def note_built(self, layout: Layout, made: Rendering) -> None:
        self.renderings.note_built(layout, made)

    def declared(self, layout: Layout) -> Catalog:
        return self.claims.declared(layout)

    def claim(self, layout: Layout) -> Claim:
        return self.claims.at_home(layout)

    def differences(
        self, layout: Layout, inventory: Inventory, claim: Claim, tolerate: Collection[str]
    ) -> tuple[Difference, ...]:
        """For a caller that makes no report, and so need not say what was not checked."""
        return self.comparer.compare(layout, inventory, claim, tolerate).differences

    def between(
        self, layout: Layout, other: Layout, tolerate: Collection[str]
    ) -> tuple[Difference, ...]:
        """What the layout would find in a store that the other had made."""
        ours, theirs = self.rendering(layout).objects, self.rendering(other).objects
        claim = self.claims.whole(layout, self.claim(layout))
        with self._session.reading():
            self._reader.read()  # an engine compares in the light of its last reading
            sides = self._engine.normalise.comparable(self._session, ours, theirs, claim, True)
        return compare(*sides, tolerate)

    def validate(self, layout: Layout) -> Rendering | None:
        """Raise InvalidLayoutError for whatever can be found wrong without a scratch server.
        Returns the rendering, where that is to be had for nothing."""
        self.statements.summary(layout)
        return None if self._engine.is_server else self.rendering(layout)

    def script(self, layout: Layout) -> str:
        """The statements as one file. Raises if they cannot initialise a store."""
        if flaw := self.rendering(layout).flaw:
            raise InvalidLayoutError(flaw)
        return self.program(layout).text()

    def catalog(self, layout: Layout) -> Catalog:
        """With columns, clauses and locations, so that `compare` can take two of them."""
        objects = self._engine.normalise.detailed(self._session, self.rendering(layout).objects)
        return list(map(self.program(layout).located, objects))
