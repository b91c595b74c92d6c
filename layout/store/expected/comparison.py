"""Comparing a store's objects with a rendering, and remembering the outcome."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from layout.engines.base import Inventory, Session
from layout.engines.program import Rendering, located
from layout.model.compare import compare
from layout.model.errors import NoScratchError
from layout.model.memo import remember
from layout.model.ownership import Claim
from layout.model.report import Difference, Report, blocking, describe
from layout.source import Layout
from layout.store.expected.memo import MOST_REMEMBERED, memo_of, place_of
from layout.store.series import series_of

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.store.expected.claims import Claims
    from layout.store.expected.renderings import Renderings
    from layout.store.expected.statements import Statements
    from layout.store.reading import Reader


_MOST_COMPARISONS = 3 * MOST_REMEMBERED  # a store may be remembered under three keys


class Comparison(NamedTuple):
    differences: tuple[Difference, ...] = ()
    unchecked: tuple[str, ...] = ()  # what had to be left out, in words


class Comparer:
    def __init__(
        self,
        session: Session[Any],
        reader: Reader,
        statements: Statements,
        renderings: Renderings,
        claims: Claims,
    ) -> None:
        self._session, self._reader = session, reader
        self._statements, self._renderings, self._claims = statements, renderings, claims
        self._engine: Engine = session.engine
        self._place = place_of(session)
        self._last: tuple[object, Comparison] | None = None  # a verb may ask the same again

    def compare(
        self, layout: Layout, inventory: Inventory, claim: Claim, tolerate: Collection[str]
    ) -> Comparison:
        """Compare what the claim selects."""
        rendering = inventory.against or self._renderings.of(layout)
        era = memo_of(self._session, layout).era
        key = "claimed", era, inventory.fingerprint, claim, frozenset(tolerate)
        # On a server, what is expected depends on the store's own header.
        found = None if self._engine.is_server else self._recall(layout, key)
        question = layout, inventory, claim, key, self._reader.latest
        if self._last and self._last[0] == (question, rendering):
            found = self._last[1]
        if found is None:
            inventory = self._reader.widened(inventory, rendering.extra_schemas)
            found = self._compared(layout, inventory, claim, tolerate)
            if self._is_in_doubt(found, rendering) and not self._renderings.was_run(layout):
                if self._renderings.confirm(layout):
                    confirmed = self._renderings.of(layout)
                    inventory = self._reader.widened(inventory, confirmed.extra_schemas)
                    found = self._compared(layout, inventory, claim, tolerate)
                self._require_certainty(layout, found, rendering)
            if not self._engine.is_server:
                self._note(layout, key, found)
            self._last = (question, inventory.against or self._renderings.of(layout)), found
        if not found.differences:
            self.note_match(layout, inventory.fingerprint, found.unchecked)
        return found

    def prepare(self, layout: Layout) -> None:
        """Before a change whose result will be compared under its locks. Raises if it could not
        be. Another series of the server is likely to spell something anew, so that is tried now."""
        rendering = self._renderings.of(layout)
        if self._is_of_another_series(rendering) and not self._renderings.was_run(layout):
            self._renderings.confirm(layout)

    def _is_in_doubt(self, found: Comparison, rendering: Rendering) -> bool:
        """Whether a scratch run could change the outcome."""
        # Another release of the server may spell the same objects anew.
        is_foreign = rendering.is_frozen or rendering.server not in ("", self._session.version)
        if found.differences and is_foreign:
            return True
        return bool(rendering.is_incomplete and found.unchecked and self._session.options.scratch)

    def _require_certainty(self, layout: Layout, found: Comparison, stored: Rendering) -> None:
        """Give no verdict on what may be only another server's way to spell the same."""
        session, latest = self._session, self._renderings.of(layout)
        if not (self._is_of_another_series(stored) and self._is_of_another_series(latest)):
            return
        if stored.is_frozen and not latest.is_frozen:  # its author has chosen this scratch server
            return
        differences = blocking(found.differences)
        if differences and all(map(_may_be_spelling, differences)):
            series = f"{self._engine.title} {series_of(session.version)}"
            raise NoScratchError.about(
                session.label,
                f"the statements were rendered by version {series_of(latest.server)}, and {series} "
                f"may only spell them differently:\n\n{describe(differences)}\n\n"
                f"They must be run on {series} to tell. Name such a server with --scratch URL "
                "(scratch= in Python). With it, `layout repair` or `layout upgrade` renews the "
                "header. `layout snapshot` writes a frozen rendering again if you delete it.",
            )

    def _is_of_another_series(self, rendering: Rendering) -> bool:
        return series_of(rendering.server) not in ("", series_of(self._session.version))

    def _compared(
        self, layout: Layout, inventory: Inventory, claim: Claim, tolerate: Collection[str]
    ) -> Comparison:
        """With the rendering that is known now."""
        rendering = inventory.against or self._renderings.of(layout)
        whole = self._claims.whole(layout, claim, rendering)
        objects, unchecked = inventory.objects, self._renderings.not_checked(layout, rendering)
        if rendering.is_partial:
            objects, beyond = self._reader.evidence(layout).narrowed(
                self._statements.program(layout), whole.select(objects)
            )
            unchecked = (*unchecked, *beyond)
        expected, actual = self._engine.normalise.comparable(
            self._session, rendering.objects, objects, whole, bool(tolerate)
        )
        alike, origins = set(actual), partial(self._statements.origins, layout)
        expected = [item if item in alike else located(item, origins) for item in expected]
        return Comparison(compare(expected, actual, tolerate), unchecked)

    def known_match(self, layout: Layout, fingerprint: str) -> Comparison | None:
        """If a store with this fingerprint was found to have no difference at all."""
        return self._recall(layout, ("match", self._where(), fingerprint))

    def note_match(self, layout: Layout, fingerprint: str, unchecked: tuple[str, ...] = ()) -> None:
        self._note(layout, ("match", self._where(), fingerprint), Comparison((), unchecked))
        self._claims.note_extra_schemas(layout)

    def known_tolerated(self, layout: Layout) -> Comparison | None:
        """Inside a reading: what `note_tolerated` was told, unless the store has changed."""
        return self._recall(layout, ("tolerated", self._state(layout)))

    def note_tolerated(self, layout: Layout, found: Comparison) -> None:
        """For a store of this version that has no differences but tolerated ones."""
        self._note(layout, ("tolerated", self._state(layout)), found)

    def known_compatible(self, layout: Layout) -> Comparison | None:
        """Inside a reading: what was noted of the objects alone, unless the store has changed."""
        return self._recall(layout, self._state(layout))

    def note_compatible(self, layout: Layout, report: Report) -> None:
        self._note(layout, self._state(layout), Comparison(report.differences, report.unchecked))
        self._claims.note_extra_schemas(layout)

    def _state(self, layout: Layout) -> Hashable:
        """Once more schemas are read, the same fingerprint may cover too little."""
        reading, era = self._reader.latest, memo_of(self._session, layout).era
        header = reading.headers.get(layout.name)
        sealed_for = header and str(header.details.get("layout"))
        extra_schemas = self._session.extra_schemas
        return "compatible", era, self._where(), reading.fingerprint, extra_schemas, sealed_for

    def _where(self) -> Hashable:
        """The place, and all else that must be the same for a fingerprint to mean the same."""
        session, reading = self._session, self._reader.latest
        rivals = Claim(None).beside(reading.headers, session.layout.name if session.layout else "")
        if not self._engine.is_server:
            return self._place, rivals
        circumstances = reading.circumstances or self._engine.scratch.surroundings(session)
        return self._place, rivals, circumstances

    def _recall(self, layout: Layout, key: Hashable) -> Comparison | None:
        return memo_of(self._session, layout).comparisons.get(key)

    def _note(self, layout: Layout, key: Hashable, found: Comparison) -> None:
        remember(memo_of(self._session, layout).comparisons, key, found, _MOST_COMPARISONS)


def _may_be_spelling(difference: Difference) -> bool:
    """No spelling adds or removes anything, or changes a column that has no expression."""
    texts = f"{difference.expected} {difference.actual}"
    is_plain_column = difference.column is not None and re.fullmatch(r"[\w ]*", texts)
    return difference.kind == "changed" and not is_plain_column
