"""Comparing one store with another, which takes no layout and no scratch area."""

from __future__ import annotations

from layout.engines.base import Options
from layout.gate.verbs import readable
from layout.model.bookkeeping import less_tools_tables
from layout.model.compare import compare
from layout.model.errors import IncompatibleStoreError, WrongStoreError
from layout.model.ownership import Claim
from layout.model.report import Difference, Report, Verdict
from layout.store import connect


class Standard:
    """A store as it was when this was made."""

    def __init__(self, store: object, options: Options) -> None:
        with connect(store, None, options) as db, readable(db):
            self._objects, self._hidden = db.contents(), db.hidden()
        self._engine, self._title = db.engine.name, db.engine.title
        if not self._objects:
            summary = "it is missing or has no objects"
            report = Report(Verdict.FRESH, store=db.label, summary=summary)
            raise IncompatibleStoreError.of(report)

    def differences(
        self, store: object, options: Options
    ) -> tuple[tuple[Difference, ...], tuple[str, ...]]:
        """Another store's, and what could not be checked in either."""
        with connect(store, None, options) as db, readable(db):
            if db.engine.name != self._engine:
                raise WrongStoreError(
                    f"a {db.engine.title} store cannot be compared with one of {self._title}"
                )
            objects, hidden = db.contents(), db.hidden()
            claim = Claim(None).including(self._objects).including(objects)
            sides = db.engine.normalise.comparable(db.session, self._objects, objects, claim, False)
        found = less_tools_tables(compare(*sides), objects)
        # With no layout to say otherwise, an extension that only this store has may be its host's.
        excused = (d._replace(tolerated=(d.kind, d.type) == ("extra", "extension")) for d in found)
        return tuple(excused), tuple(dict.fromkeys([*self._hidden, *hidden]))
