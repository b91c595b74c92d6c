"""How the version that a repair restores stands to the store's own, and to the layout's."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from layout.change.observers.additions import Additions
from layout.gate.branches import only_add
from layout.gate.verdicts import Assessment
from layout.model.change.progress import Progress, progress_in
from layout.model.header import READY, Header
from layout.model.ownership import ADDITIONS
from layout.model.report import Difference, blocking
from layout.source import Layout
from layout.store import Store


class Course:
    def __init__(self, db: Store, layout: Layout, goal: Layout, header: Header | None) -> None:
        self._db, self._layout, self._goal, self._header = db, layout, goal, header

    @property
    def is_behind(self) -> bool:
        """Whether it is an older store that is repaired within its own version."""
        header, version = self._header, self._goal.version
        is_own = header is not None and (header.layout_version, header.state) == (version, READY)
        return is_own and version < self._layout.version

    @property
    def _leaves_later_objects(self) -> bool:
        """Whether it goes back from a later version, whose objects would pass for additions."""
        is_back = self._goal.version < self._layout.version and not self.is_behind
        return is_back and self._header is not None and ADDITIONS in self._goal.tolerate

    def drift(self, assessment: Assessment) -> Sequence[Difference]:
        """What an older store shares with others stays as far on as they have brought it."""
        if self.is_behind:
            return blocking(Assessment(self._db, self._layout).drift_from(self._goal.version))
        found = assessment.differences(self._goal)
        if not self._leaves_later_objects:
            return blocking(found)
        beyond_both = Assessment(self._db, self._layout).differences(self._layout)
        subject = attrgetter("type", "name", "detail", "actual")
        theirs = set(map(subject, beyond_both))
        later = (d for d in found if d.tolerated and d.kind == "extra" and subject(d) not in theirs)
        return [*blocking(found), *(each._replace(tolerated=False) for each in later)]

    def additions(self) -> Additions:
        found = Additions.of_repair(self._db, self._goal)
        if not self._leaves_later_objects:
            return found
        baseline = (progress_in(self._header) or Progress()).baseline
        marks = Additions.of_repair(self._db, self._layout).marks
        return found.within(self._db, {*marks, *(baseline.neighbours if baseline else ())})

    def is_only_added_to(self) -> bool:
        """Whether it has something of a later version's, whose steps would then fail, and whether
        it needs nothing of those steps but their objects."""
        header, goal = self._header, self._goal
        if header is None or header.state != READY or header.record_format != goal.record_format:
            return False
        has_drifted = Assessment(self._db, self._layout).drift_from(header.layout_version)
        start = header.layout_version
        return bool(blocking(has_drifted)) and only_add(self._db, self._layout, start, goal.version)
