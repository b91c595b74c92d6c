"""From what a store holds to a verdict."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from layout.engines.base import Evidence, Inventory
from layout.gate import advice
from layout.model.errors import (
    InvalidLayoutError,
    NoScratchError,
    QueryError,
    UnfitStoreError,
    WrongStoreError,
)
from layout.model.header import READY, UPGRADING, Header
from layout.model.ownership import ADDITIONS, Claim
from layout.model.report import Difference, Report, Verdict, blocking
from layout.model.text import plural
from layout.model.tuples import NamedTuple
from layout.model.urls import redacted
from layout.source import Layout
from layout.source.manifest import EXTRAS
from layout.store import Store
from layout.store.series import series_of

if TYPE_CHECKING:
    from layout.model.catalog import Catalog
    from layout.store.expected.comparison import Comparison
    from layout.store.marker import Marker

_CORRUPT = {"drift", "bad-header", "damaged", "not-a-database"}
# The ways out of these hold for anyone, and not only for the layout's author.
_NOT_THE_AUTHORS = {"damaged", "not-a-database", "header-format", "retired", "unfinished"}


def judge(store: Store, layout: Layout) -> Report:
    return _unless_unfit(store, layout, Assessment.report)


def judge_for_upgrade(store: Store, layout: Layout) -> Report:
    """See `Assessment.verdict`."""
    return _unless_unfit(store, layout, Assessment.verdict)


def _unless_unfit(store: Store, layout: Layout, weigh: Callable[[Assessment], Report]) -> Report:
    try:
        return weigh(Assessment(store, layout))
    except UnfitStoreError as unfit:
        store.expected.validate(layout)
        return refusal(store, unfit.reason, str(unfit))


def refusal(store: Store, reason: str, summary: str, way_out: str | None = None) -> Report:
    verdict = Verdict.CORRUPT if reason in _CORRUPT else Verdict.INCOMPATIBLE
    way_out = way_out or store.engine.ways_out.get(reason) or advice.BY_REASON[reason]
    said = advice.for_anyone if reason in _NOT_THE_AUTHORS else advice.for_user
    way_out = f"{advice.UNCHANGED} {said(store.session.layout, way_out)}"
    return Report(verdict, reason, store=store.label, summary=summary, advice=way_out)


def _way_back(store: Store, layout: Layout, drift: Sequence[Difference], version: int) -> str:
    if not store.is_changeable:
        return store.engine.ways_out["older" if version < layout.version else "drift"]
    command = command_for(store, layout, "repair")
    if layout.reference is None:
        command = "repair_layout(store, layout)    # or: layout repair STORE -l MODULE:NAME"
    return advice.for_drift(command, drift, is_older=version < layout.version)


def command_for(store: Store, layout: Layout, verb: str) -> str:
    options = store.session.options
    return advice.command(
        verb,
        store.database_label,
        layout="MODULE:NAME" if layout.reference is None else layout.reference,
        prefix=layout.prefix if layout.renaming else None,
        schema=options.schema,
        scratch=options.scratch and redacted(options.scratch),
    )


def as_version(layout: Layout, snapshot: Layout) -> Layout:
    """A frozen version, with today's rules for what a store may hold beside it."""
    return snapshot.replace(
        tolerate=layout.tolerate,
        advice=layout.advice,
        ignore={*layout.ignore, *snapshot.ignore},
        version_query=layout.version_query,
        snapshots=layout.snapshots,
    )


def has_stale_promise(report: Report, layout: Layout) -> bool:
    """Whether a compatible store of this very version has another `compatible_from`."""
    header = _current_header(report, layout)
    return header is not None and header.compatible_from != layout.compatible_from


def is_due_for_renewal(store: Store, report: Report, layout: Layout) -> bool:
    """Whether a compatible store of this very version has a header from another series of the
    server, one that records less than could be known now, or one that is open to too many."""
    header = _current_header(report, layout)
    if header is None or not store.engine.is_server:
        return False
    evidence, writer = store.reader.evidence(layout), str(header.details.get("engine_version", ""))
    if header.details.get("comparison", 1) in range(evidence.revision):
        return True
    if series_of(writer) != series_of(store.session.version):
        return True
    if "header" in store.engine.abilities and store.engine.header.is_exposed(store.session):
        return True
    if not (store.session.options.scratch and evidence.entries):
        return False
    rendering = evidence.rendering(evidence.entries[0])
    return rendering is None or rendering.is_incomplete


def _current_header(report: Report, layout: Layout) -> Header | None:
    header = report.header
    is_current = header and (header.layout_version, header.state) == (layout.version, READY)
    return header if is_current and report.verdict is Verdict.COMPATIBLE else None


class Survey(NamedTuple):
    """Everything that a verdict needs from a store, read in one consistent view."""

    header: Header | None
    neighbours: list[Header]  # the headers of other layouts in the store
    inventory: Inventory | None  # None if digests already show how the objects compare
    tolerated: tuple[Difference, ...]  # all the differences, if there is no inventory
    marker: Marker | None
    marker_error: QueryError | None
    retired: list[str]
    foreign_mark: str | None
    unchecked: tuple[str, ...]


def take_survey(store: Store, layout: Layout) -> Survey:
    with store.reading(only_for=layout):
        neighbours = store.headers()
        header = neighbours.pop(layout.name, None)
        inventory, known = _to_compare(store, layout, header)
        is_bare = not (header or neighbours or (inventory and inventory.objects))
        foreign_mark = _foreign_mark(store, layout) if is_bare else None
        try:
            marker, marker_error = _marker(store, layout), None
        except QueryError as error:
            marker, marker_error = None, error
        except UnfitStoreError as unfit:
            if foreign_mark or not is_bare:
                raise
            marker, marker_error = None, QueryError(unfit)  # the store has nothing to blame
        return Survey(
            header,
            list(neighbours.values()),
            inventory,
            known.differences if known else (),
            marker,
            marker_error,
            [name for name in layout.retired if store.holds(name)],
            foreign_mark,
            (*store.unchecked(layout), *(known.unchecked if known else ())),
        )


def _to_compare(
    store: Store, layout: Layout, header: Header | None
) -> tuple[Inventory | None, Comparison | None]:
    """As little as will show every difference from the layout, and so None if there is proof that
    the objects fit. If that proof is an earlier comparison, also its outcome."""
    if header is None:
        return store.inventory(layout), None
    if not store.reader.latest.is_whole:  # it is untouched
        return None, None
    is_sealed = store.is_sealed(layout)
    if not is_sealed:
        store.cover(layout)
    fingerprint, evidence = store.reader.latest.fingerprint, store.reader.evidence(layout)
    if is_sealed and store.session.options.scratch:  # it may tell better
        is_sealed = not _takes_on_trust(evidence)
    has_same_rivals = is_sealed and store.reader.has_same_rivals(header)
    if has_same_rivals and evidence.fingerprint == fingerprint:
        return None, None
    if header.layout_version != layout.version:
        return store.inventory(layout), None
    comparer = store.expected.comparer
    if known := comparer.known_match(layout, fingerprint) or comparer.known_tolerated(layout):
        return None, known
    if has_same_rivals and (touched := store.reader.touched(layout)):
        return touched, None
    claim = _sealed_claim(store, layout, header)
    if is_sealed and evidence.confirms(store.inventory().objects, claim):
        comparer.note_match(layout, store.reader.latest.fingerprint)
        return None, None
    return store.inventory(layout), None


def _takes_on_trust(evidence: Evidence[Any, Any]) -> bool:
    return any(entry.get("assumed") for entry in evidence.entries)


def _sealed_claim(store: Store, layout: Layout, header: Header) -> Claim:
    return store.claim_of(header, layout.ignore).beside(store.reader.latest.headers, header.name)


def _marker(store: Store, layout: Layout) -> Marker | None:
    """May raise QueryError."""
    if layout.version_query is None:
        return None
    if not store.is_sealed(layout):
        store.expected.statements.summary(layout)  # it refuses a query that does more than read
    from layout.store import marker  # few layouts have a query

    return marker.read(store.session, layout.version_query)


def _foreign_mark(store: Store, layout: Layout) -> str | None:
    """What shows that a store with no objects is another application's, in words."""
    if "files" not in store.engine.abilities:
        return None
    return store.engine.files.foreign_mark(store.session, store.expected.program(layout))


class Assessment:
    """One store's survey, weighed against one layout."""

    def __init__(self, store: Store, layout: Layout) -> None:
        self.store = store
        self.layout = layout
        self.survey: Survey = take_survey(store, layout)
        self._not_compared: tuple[str, ...] = ()  # in the last comparison with this layout
        if self.survey.inventory is not None:
            store.expected.validate(layout)

    def report(self) -> Report:
        return self.with_evidence(self.verdict())

    def verdict(self) -> Report:
        """Without the list of what an older store lacks. That can take a scratch run, and an
        upgrade has no use for it unless it refuses."""
        header, error = self.survey.header, self.survey.marker_error
        report = self.trespass() or (self._with_header(header) if header else self._headerless())
        if error and not report.reason:  # nothing that is wrong with the store explains it
            raise InvalidLayoutError(f"{self.layout.source}: {error}")
        return report

    def with_evidence(self, report: Report) -> Report:
        if report.reason != "older" or report.differences:
            return report
        return report._replace(differences=self._evidence(), unchecked=self._unchecked())

    def claim(self, layout: Layout) -> Claim:
        header = self.survey.header
        if (layout.owns or self.survey.neighbours) and header and self.store.is_sealed(layout):
            return _sealed_claim(self.store, layout, header)
        return self.store.expected.claim(layout)

    def differences(self, layout: Layout, also: Collection[str] = ()) -> tuple[Difference, ...]:
        if (inventory := self.survey.inventory) is None:
            return self.survey.tolerated
        if self.layout.models and layout.engine not in (None, engine := self.store.engine.name):
            raise WrongStoreError(  # the same models make other objects there, which is not drift
                f"{layout.source} was frozen for {layout.engine}, but the store is {engine}. "
                "Give each engine a folder of its own with `snapshots=`."
            )
        tolerate = layout.tolerate.union(also)
        claim = self.claim(layout)
        found = self.store.expected.comparer.compare(layout, inventory, claim, tolerate)
        if layout == self.layout:
            self._not_compared = found.unchecked
            is_latest = inventory.fingerprint == self.store.reader.latest.fingerprint
            if is_latest and found.differences and not (also or blocking(found.differences)):
                self.store.expected.comparer.note_tolerated(layout, found)
        return found.differences

    def drift_from(self, version: int) -> tuple[Difference, ...]:
        """The differences from an earlier version's snapshot, if there is one. What the store
        shares with others is no drift if one of them has brought it to a later version."""
        layout, expected = self.layout, self.store.expected
        if (snapshot := layout.snapshot_of(version)) is None:
            return ()
        if self.is_as_frozen(snapshot := as_version(layout, snapshot)):
            return ()
        found = self.differences(snapshot)
        objects = self.survey.inventory.objects if self.survey.inventory else ()
        if not (blocking(found) and self.store.session.extra_schemas):
            return found
        frozen = layout.frozen_versions().items()
        later = [as_version(layout, each) for v, each in frozen if version < v < layout.version]
        own = expected.program(snapshot).own_schemas(self.store.session.home)
        either = (*objects, *expected.rendering(snapshot).objects)
        shared = {(o.type, o.name) for o in either if o.schema and o.schema not in own}
        if not any((d.type, d.name) in shared for d in found):
            return found
        for each in (*later, layout):
            matching = shared - {(d.type, d.name) for d in self.differences(each)}
            found = tuple(d for d in found if (d.type, d.name) not in matching)
        return found

    def is_as_frozen(self, snapshot: Layout) -> bool:
        """Whether the store was sealed for these very statements, and nothing has changed since."""
        header, inventory, reader = self.survey.header, self.survey.inventory, self.store.reader
        if not (header and inventory and reader.is_strict(header)):
            return False
        evidence = self.store.engine.stored.Evidence(self.store.session, header.details)
        if evidence.fingerprint != inventory.fingerprint or _takes_on_trust(evidence):
            return False
        from layout.source import frozen  # the usual open looks at no snapshot

        sealed_for = header.details.get("snapshot")
        return sealed_for == frozen.digest_of_file(snapshot) and reader.has_same_rivals(header)

    def way_back(self, drift: Sequence[Difference], version: int) -> str:
        """For a store that has drifted from this version of the layout."""
        return self.way_past(drift, version) or _way_back(self.store, self.layout, drift, version)

    def way_past(self, drift: Sequence[Difference], version: int) -> str:
        """If a repair within this version would drop what a later one has."""
        layout = self.layout
        if version >= layout.version or not self.store.is_changeable:
            return ""
        from layout.gate.branches import later_home, only_add  # it reads the steps

        known = {v: as_version(layout, each) for v, each in layout.frozen_versions().items()}
        later = {v: each for v, each in known.items() if version < v < layout.version}
        later[layout.version] = layout
        try:
            found = later_home(drift, list(later), lambda each: self.differences(later[each]))
        except NoScratchError:
            return ""
        if found is None:
            return ""
        name, home = found
        is_direct = only_add(self.store, layout, version, home)
        return advice.for_branch(name, home, command_for(self.store, layout, "repair"), is_direct)

    def recognise(self) -> list[int]:
        """The versions that a headerless store matches, with the least that must be tolerated."""
        frozen = self.layout.for_engine(self.store.engine.name).frozen_versions()
        older = {
            version: as_version(self.layout, snapshot)
            for version, snapshot in frozen.items()
            if version < self.layout.version
        }
        candidates = {**older, self.layout.version: self.layout}
        found = {version: self.differences(layout) for version, layout in candidates.items()}
        tolerated = {
            version: len(found[version]) for version in found if not blocking(found[version])
        }
        best = [version for version in tolerated if tolerated[version] == min(tolerated.values())]
        if not best or not self.store.is_changeable:
            return best
        from layout.gate.adoption import look_alikes  # it reads the steps

        return [*look_alikes(self.store, self.layout, best[0], older.keys()), *best]

    def trespass(self) -> Report | None:
        header = self.survey.header
        for neighbour in self.survey.neighbours:
            theirs = self.store.claim_of(neighbour)
            if header and (overlap := self.store.claim_of(header).overlap(theirs)):
                summary = f'its header conflicts with that of "{neighbour.name}": {overlap}'
                return self._refuse("bad-header", summary)
            if overlap := self.claim(self.layout).overlap(theirs):
                summary = f'it belongs to layout "{neighbour.name}", not "{self.layout.name}"'
                return self._refuse("foreign", f"{summary}: {overlap}")
        return None

    def _with_header(self, header: Header) -> Report:
        layout, version = self.layout, header.layout_version
        target = header.details.get("target") if header.state == UPGRADING else None
        if target and (header.compatible_from or target) <= layout.version <= min(
            version, target - 1
        ):
            return self._newer(header._replace(layout_version=target))
        if header.state != READY:
            return self._unfinished(header)
        marker = self.survey.marker
        if marker and not marker.agrees(version, header.record_format):
            said = marker._replace(version=version, record_format=header.record_format)
            summary = f"its header says {said}"
            return self._refuse("bad-header", f"{summary}; version_query says {marker}")
        if version > layout.version:
            return self._newer(header)
        if mismatch := self._mismatch(version, header.record_format):
            return mismatch
        differences = self.differences(layout)
        if count := len(blocking(differences)):
            summary = f"{plural(count, 'difference')} from {layout}"
            return self._refuse_drifted("drift", summary, differences, version)
        return self._accept(str(layout), differences)

    def _unfinished(self, header: Header) -> Report:
        from layout.model.change.progress import progress_in  # the usual open has no use for it

        if (progress := progress_in(header)) is None:
            summary = f'its state is "{header.state}", at version {header.layout_version}'
            return self._refuse("unfinished", summary)
        summary = advice.unfinished(header.layout_version, progress)
        commands = [command_for(self.store, self.layout, verb) for verb in ("upgrade", "repair")]
        return self._refuse(
            "unfinished", summary, way_out=advice.for_unfinished(progress, *commands)
        )

    def _newer(self, header: Header) -> Report:
        layout = self.layout
        summary = f"it is version {header.layout_version}, newer than {layout}"
        if layout.version < (header.compatible_from or header.layout_version):
            return self._refuse("newer", summary, self._evidence())
        if mismatch := self._mismatch(layout.version, header.record_format):
            return mismatch
        differences = self.differences(layout, also=EXTRAS)
        if blocking(differences):
            return self._refuse("newer", summary, differences)
        return self._accept(f"version {header.layout_version}, which {layout} may use", differences)

    def _mismatch(self, version: int, record_format: str | None) -> Report | None:
        """What rules a store out before its objects are compared."""
        layout = self.layout
        if version > layout.version:
            reason, summary = "newer", f"it is version {version}, newer than {layout}"
        elif retired := self.survey.retired:
            summary = f"it still has {', '.join(retired)}, which {layout} has retired"
            way_out = advice.for_retired(retired, layout.retired)
            return self._refuse("retired", summary, self._evidence(), way_out)
        elif version < layout.version:
            reason, summary = "older", f"it is version {version}, older than {layout}"
            with suppress(InvalidLayoutError):  # a broken snapshot must not hide the verdict
                if drift := blocking(self.drift_from(version)):
                    summary += (
                        f", and has {plural(len(drift), 'difference')} from version {version}"
                    )
                    return self._refuse_drifted(reason, summary, tuple(drift), version)
            return self._refuse(reason, summary)
        elif record_format not in (None, layout.record_format):
            reason = "record-format"
            summary = f'its records are "{record_format}"; {layout} has "{layout.record_format}"'
        else:
            return None
        return self._refuse(reason, summary, self._evidence())

    def _headerless(self) -> Report:
        layout, survey = self.layout, self.survey
        found = survey.inventory.objects if survey.inventory else ()
        # Default privileges are how a host prepares an empty schema.
        inventory = [o for o in found if not o.schema and o.type != "default privileges"]
        has_run = any(o.schema for o in found) and self.store.expected.claims.is_traced(
            layout, found
        )
        if survey.retired or has_run or (inventory and self._owns_any(inventory)):
            version, record_format = survey.marker or (layout.version, None)
            return self._mismatch(version, record_format) or self._unversioned(inventory)
        mark = survey.foreign_mark
        if (
            inventory
            and survey.marker
            and not survey.marker.agrees(layout.version, layout.record_format)
        ):
            mark = f"it has nothing of {layout}, but version_query says {survey.marker}"
        if mark:
            summary = f"it is another application's: {mark}"
            return self._refuse("foreign", summary, way_out="Check that this is the right store.")
        summary, way_out = f"it has nothing of {layout}", advice.for_user(layout, advice.FRESH)
        return Report(Verdict.FRESH, store=self.store.label, summary=summary, advice=way_out)

    def _owns_any(self, inventory: Catalog) -> bool:
        claimed = self.claim(self.layout).select(inventory)
        if claimed and not self._are_additions(claimed):
            return True
        # A name that the layout declares is taken, even if `ignore` covers it.
        declared = {item.identity for item in self.store.expected.claims.names(self.layout)}
        return any(item.identity in declared for item in inventory)

    def _are_additions(self, claimed: Catalog) -> bool:
        """Whether only a pattern reaches them, and no version of the layout has made them."""
        layout = self.layout.for_engine(self.store.engine.name)
        if not (layout.owns and ADDITIONS in layout.tolerate):
            return False
        from layout.source.steps import LEGACY, find_steps  # the usual open reads no step

        with suppress(InvalidLayoutError, NoScratchError):  # then they may be an older version's
            if LEGACY not in find_steps(layout):  # nothing declares what a legacy store has
                older = (as_version(layout, each) for each in layout.frozen_versions().values())
                names = self.store.expected.claims.names
                keys = {item.key for each in (self.layout, *older) for item in names(each)}
                return keys.isdisjoint(item.key for item in claimed)
        return False

    def _unversioned(self, inventory: Catalog) -> Report:
        summary = f"it has objects, but no header for {self.layout}"
        try:
            differences = self.differences(self.layout)
        except NoScratchError as error:
            return self._refuse("unversioned", summary, way_out=str(error))
        current = [self.layout.version]
        recognised = [] if blocking(differences) else current
        if not self.survey.marker:
            with suppress(InvalidLayoutError):  # a broken snapshot must not hide the verdict
                recognised = self.recognise()
        if recognised and recognised != current:
            versions = "versions" if len(recognised) > 1 else "version"
            summary += f"; it matches {versions} {' and '.join(map(str, recognised))}"
        if recognised != current and not self.store.is_changeable:
            return self._refuse("unversioned", summary, differences)
        way_out = advice.for_headerless(recognised == current, recognised, inventory)
        return self._refuse("unversioned", summary, differences, way_out)

    def _evidence(self) -> tuple[Difference, ...]:
        """Differences for a refusal that does not rest on them."""
        try:
            return self.differences(self.layout)
        except NoScratchError:
            return ()

    def _unchecked(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.survey.unchecked, *self._not_compared]))

    def _accept(self, summary: str, differences: tuple[Difference, ...]) -> Report:
        return Report(
            Verdict.COMPATIBLE,
            header=self.survey.header,
            differences=differences,
            store=self.store.label,
            summary=summary,
            unchecked=self._unchecked(),
        )

    def _refuse_drifted(
        self, reason: str, summary: str, drift: tuple[Difference, ...], version: int
    ) -> Report:
        way_out = self.way_back(drift, version)
        report = self._refuse(reason, summary, drift, way_out)
        return report._replace(offers_repair=self.store.is_changeable and not self.layout.advice)

    def _refuse(
        self,
        reason: str,
        summary: str,
        differences: tuple[Difference, ...] = (),
        way_out: str | None = None,
    ) -> Report:
        return refusal(self.store, reason, summary, way_out)._replace(
            header=self.survey.header, differences=differences, unchecked=self._unchecked()
        )
