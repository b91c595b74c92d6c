"""What a layout's statements create: from memory, the header, a frozen file or a scratch run."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from layout.engines.base import Inventory, Session, Setup
from layout.engines.program import Origin, Program, Rendering, Seal, located
from layout.model.catalog import Catalog
from layout.model.compare import compare
from layout.model.errors import InvalidLayoutError, NoScratchError, UnfitStoreError
from layout.model.memo import remember
from layout.model.ownership import Claim, label
from layout.model.report import Difference, Report
from layout.source import Layout
from layout.store import marker, renderings
from layout.store.errors import diagnosed

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.source.files import Place
    from layout.store.seen import Seen

_MOST_REMEMBERED = 256
# Wrangler makes this in any database that it looks at. Unlike a host's other tables, it is dumped.
_OF_WRANGLER = ("table", "d1_migrations")
_MAY_OUTLIVE_A_VERSION = ("extension ", "schema ")  # others may have come to use these


class _Memo:
    """What has been worked out about one layout, so that many stores cost little more than one."""

    def __init__(self, setup: Setup | None, earlier: _Memo | None) -> None:
        self.programs: dict[Hashable, Program] = earlier.programs if earlier else {}
        # For each store that had no difference, what was not checked.
        self.matching: dict[Hashable, tuple[str, ...]] = earlier.matching if earlier else {}
        # For each store whose objects alone were found compatible, that report.
        self.reports: dict[Hashable, Report] = {}
        self.setup = setup  # under another, the statements may become something else
        self.renderings: dict[Hashable, Rendering] = {}
        self.differences: dict[Hashable, tuple[Difference, ...]] = {}


_memos: WeakKeyDictionary[Layout, _Memo] = WeakKeyDictionary()


class Digested(NamedTuple):
    """What a comparison needs of the statements themselves, beside their rendering."""

    statements: str  # their digest
    span: Sequence[str]
    schemas: Sequence[str]  # that are wholly theirs


class Expected:
    """None of this touches the store's own objects."""

    def __init__(self, session: Session[Any], seen: Seen) -> None:
        self._session, self._seen = session, seen
        self._engine: Engine = session.engine
        self._known: dict[Layout | str, Rendering] = {}
        self._from_file: dict[Layout, object] = {}  # each one's entry beside the snapshots
        self._unfit: dict[Layout, str] = {}  # why each one's frozen rendering cannot serve
        self.unchecked: dict[Layout, tuple[str, ...]] = {}  # in each one's last comparison
        # Files with the same text are alike. A server's fingerprint speaks only of itself.
        server = (session.label, session.options.scratch) if self._engine.is_server else ()
        self._place = self._engine.name, *server

    def _memo(self, layout: Layout) -> _Memo:
        setup, memo = self._session.options.setup, _memos.get(layout)
        if memo is None or memo.setup != setup:
            memo = remember(_memos, layout, _Memo(setup, memo), _MOST_REMEMBERED)
        return memo

    def program(self, layout: Layout) -> Program:
        programs, database = self._memo(layout).programs, self._session.database
        key = self._engine.name, self._session.version, database
        if (program := programs.get(key)) is None:
            program = self._engine.script.program(self._written(layout), database)
            remember(programs, key, program, _MOST_REMEMBERED)
        return program

    def digested(self, layout: Layout) -> Digested:
        """Reading the statements takes long, so a server's header keeps this for each build that
        it admits. An older one then goes on writing through an upgrade without a pause. For a
        store without a header, it is kept beside the snapshots."""
        home, key = self._session.home, self._written(layout).digest
        match self._kept(layout).get(key) or self._beside_snapshots(layout):
            case {"statements": str(statements), "span": list(span), "schemas": list(schemas)}:
                elsewhere = ([str(s) for s in each if s != home] for each in (span, schemas))
                return Digested(statements, *elsewhere)
        return _digested(self.program(layout), home)

    def _beside_snapshots(self, layout: Layout) -> object:
        if not (self._engine.is_server and (snapshots := self._snapshots)):
            return None
        if layout not in self._from_file:
            found = renderings.digested_in(renderings.digested_file(snapshots, layout))
            self._from_file[layout] = found.get(self._file_key(layout))
        return self._from_file[layout]

    def to_keep_beside_snapshots(self, layout: Layout) -> dict[str, Any]:
        """It must hold for a store of any name."""
        if (program := self.program(layout)).depends_on_database:
            return {}
        return {self._file_key(layout): _digested(program, home="")._asdict()}

    def _file_key(self, layout: Layout) -> str:
        return f"{self._engine.name} {self._written(layout).digest}"

    @property
    def _snapshots(self) -> Place | None:
        opened_for = self._session.layout  # a scratch area has none, and trusts no file there
        return opened_for.snapshots if opened_for else None

    def _origins(self, layout: Layout, name: str) -> Iterator[Origin]:
        """A header keeps these too, with each script's number in place of its path."""
        written = self._written(layout)
        match self._kept(layout).get(written.digest):
            case {"origins": dict(kept)}:
                with suppress(LookupError, TypeError, ValueError):  # only a location is lost
                    for kind, table, schema, script, line in kept.get(name, ()):
                        yield Origin(kind, table, schema, written.scripts[script].source, line)
            case _:
                yield from self.program(layout).origins(name)

    def _to_keep(self, layout: Layout) -> dict[str, Any]:
        numbers = {script.source: n for n, script in enumerate(self._written(layout).scripts)}
        origins = {
            name: [[o.kind, o.table, o.schema, numbers[o.source], o.line] for o in found]
            for name, found in self.program(layout).all_origins().items()
        }
        return {"version": layout.version, **self.digested(layout)._asdict(), "origins": origins}

    def _kept(self, layout: Layout) -> dict[str, Any]:
        header = self._seen.headers.get(layout.name)
        kept = header.details.get("digested") if header else None
        return kept if isinstance(kept, dict) and kept.get("home") == self._home else {}

    @property
    def _home(self) -> str:
        """Under another name of the store's schema or database, the statements read differently."""
        return self._session.home or self._session.database

    def _written(self, layout: Layout) -> Layout:
        return layout.written_for(self._engine.name, self._session.version)

    def validate(self, layout: Layout) -> Rendering | None:
        """Raise InvalidLayoutError for whatever can be found wrong without a scratch server.
        Returns the rendering, where that is to be had for nothing."""
        self.digested(layout)
        return None if self._engine.is_server else self.rendering(layout)

    def script(self, layout: Layout) -> str:
        """The statements as one file. Raises if they cannot initialise a store."""
        if flaw := self.rendering(layout).flaw:
            raise InvalidLayoutError(flaw)
        return self.program(layout).text()

    def rendering(self, layout: Layout) -> Rendering:
        """May raise NoScratchError, as may all that rests on it."""
        try:
            return self._without_running(layout) or self._from_scratch(layout)
        except NoScratchError as error:
            if layout not in self._unfit:
                raise
            raise NoScratchError(f"{error}\n{self._unfit[layout]}") from None

    def declared(self, layout: Layout) -> Catalog:
        """The objects that the statements create, of which only the names are needed."""
        if known := self._without_running(layout):
            return known.objects
        if (names := self.program(layout).names) is not None:
            return [self._session.keyed(item) for item in names]
        return self.rendering(layout).objects

    def less_hosts(self, layout: Layout, inventory: Inventory) -> Inventory:
        """Without wrangler's table, unless the layout declares it."""
        others = [item for item in inventory.objects if item.identity != _OF_WRANGLER]
        if len(others) == len(inventory.objects) or self._engine.is_server:
            return inventory
        is_declared = any(item.identity == _OF_WRANGLER for item in self.declared(layout))
        return inventory if is_declared else inventory._replace(objects=others)

    def span(self, layout: Layout) -> frozenset[str]:
        home = self._session.home
        return Claim(layout.owns, home=home).named_schemas.union(self.digested(layout).span)

    def is_traced(self, layout: Layout, objects: Catalog) -> bool:
        """Whether objects outside the store's own schema show that the statements have run."""
        traces = self.program(layout).traces(self._session.home)
        return any((o.schema, o.local_name) in traces for o in objects)

    def claim(self, layout: Layout) -> Claim:
        """The claim on the store's own schema, which seldom takes running the statements."""
        by_pattern = Claim(layout.owns, ignore=layout.ignore, home=self._session.home)
        return by_pattern.including(self.declared(layout)) if layout.owns else by_pattern

    def whole_claim(self, layout: Layout, claim: Claim, made: Rendering | None = None) -> Claim:
        """With what is claimed elsewhere. That includes what the header claims, unless it is a
        later version's: if these statements do not create it, it is extra."""
        schemas = frozenset(self.digested(layout).schemas)
        objects = (made or self.rendering(layout)).objects
        claim = claim.including([item for item in objects if item.schema])
        header = self._seen.headers.get(layout.name)
        if header and header.layout_version <= layout.version:
            earlier = Claim.of_header(header).outside
            if header.layout_version < layout.version:
                earlier = frozenset(e for e in earlier if not e.startswith(_MAY_OUTLIVE_A_VERSION))
            claim = claim._replace(outside=claim.outside | earlier)
        return claim._replace(schemas=schemas, also=layout.also_compare)

    def catalog(self, layout: Layout) -> Catalog:
        """With columns, clauses and locations, so that `compare` can take two of them."""
        objects = self._engine.normalise.detailed(self._session, self.rendering(layout).objects)
        return list(map(self.program(layout).located, objects))

    def note_built(self, layout: Layout, made: Rendering) -> None:
        """What the statements have just made in the store stands for a scratch run."""
        if not (made.objects or made.unchecked):
            raise self.program(layout).invalid("the layout has no objects")
        known = self._known.get(self._key(layout))
        if known is None or known.is_frozen:
            self._known[self._key(layout)] = self._proven(layout, made)

    def _proven(self, layout: Layout, rendering: Rendering) -> Rendering:
        """With the objects that it took as found in the form that the statements give them, if a
        frozen rendering or a scratch server can tell."""
        if not self._assumed(layout, rendering):
            return rendering
        proof = self._frozen(layout)
        if proof is None and self._session.options.scratch:
            with suppress(InvalidLayoutError):  # the statements may need what only the host has
                proof = self._from_scratch(layout)
        if proof is None:
            return rendering
        is_assumed = Claim((), outside=frozenset(rendering.assumed)).owns
        objects = [item for item in rendering.objects if not is_assumed(item)]
        objects += filter(is_assumed, proof.objects)
        return rendering._replace(
            objects=objects, assumed=(), is_frozen=proof.is_frozen, span=rendering.span | proof.span
        )

    def _assumed(self, layout: Layout, rendering: Rendering) -> list[str]:
        """The objects that were taken as found, unless they are ignored."""
        if not rendering.assumed:
            return []
        assumed = frozenset(rendering.assumed)
        claim = Claim((), ignore=layout.ignore, outside=assumed, home=self._session.home)
        return sorted(assumed.intersection(map(label, claim.select(rendering.objects))))

    def _not_checked(self, layout: Layout, rendering: Rendering) -> tuple[str, ...]:
        why = "it was there already, and is compared with how it was then"
        return *rendering.unchecked, *(f"{o}: {why}" for o in self._assumed(layout, rendering))

    def confirm(self, layout: Layout) -> bool:
        """Run the statements after all, if there is somewhere to run them."""
        with suppress(NoScratchError):
            return bool(self._from_scratch(layout))
        return False

    def complete(self, layout: Layout) -> None:
        """Before a change that will be verified in full, see as much as the verification will."""
        if self.rendering(layout).is_partial:
            self.confirm(layout)

    def _key(self, layout: Layout) -> Layout | str:
        """A snapshot is loaded anew each time, and running it on a server takes long."""
        return self._written(layout).digest if self._engine.is_server else layout

    def _without_running(self, layout: Layout) -> Rendering | None:
        if known := self._known.get(self._key(layout)):
            return known
        if not self._engine.is_server:
            return None
        evidence, digest = self._seen.evidence(layout), self.digested(layout).statements
        entries = (entry for entry in evidence.entries if entry.get("statements") == digest)
        known = next(filter(None, map(evidence.rendering, entries)), None)
        if known is None or known.is_partial:
            known = self._frozen(layout) or known
        if known:
            known = self._known[self._key(layout)] = self._proven(layout, known)
        return known

    def _frozen(self, layout: Layout) -> Rendering | None:
        if not (snapshots := self._snapshots):
            return None
        found = self.thawed(layout, renderings.file_for(snapshots, layout))
        if isinstance(found, str):
            self._unfit[layout] = found
            return None
        return found

    def thawed(self, layout: Layout, file: Place) -> Rendering | str:
        return renderings.read(file, self.digested(layout).statements, self._seen.evidence(layout))

    def to_freeze(self, layout: Layout) -> tuple[str, dict[str, Any]]:
        """In a scratch area: the statements' digest, and the data of their rendering."""
        program = self.program(layout)
        return program.digest, self._seen.evidence(layout).to_frozen(
            program, self.rendering(layout)
        )

    def _from_scratch(self, layout: Layout) -> Rendering:
        session, scratch, program = self._session, self._engine.scratch, self.program(layout)
        made = self._memo(layout).renderings
        key = self._place, scratch.surroundings(session)
        if (rendering := made.get(key)) is None:
            with diagnosed(scratch.area(session.options, session)) as area:
                rendering = scratch.run(area, program)
                rendering = rendering._replace(flaw=_flaw(area, layout, rendering))
            remember(made, key, rendering, _MOST_REMEMBERED)
        self._known[self._key(layout)] = rendering
        return rendering

    def is_known_match(self, layout: Layout, fingerprint: str) -> bool:
        unchecked = self._memo(layout).matching.get((self._place, fingerprint))
        self.unchecked[layout] = unchecked or ()
        return unchecked is not None

    def note_match(self, layout: Layout, fingerprint: str) -> None:
        key, unchecked = (self._place, fingerprint), self.unchecked.get(layout, ())
        remember(self._memo(layout).matching, key, unchecked, _MOST_REMEMBERED)

    def recall(self, layout: Layout) -> Report | None:
        """Inside a reading: the report that was noted, unless the store has changed since."""
        return self._memo(layout).reports.get(self._state(layout))

    def note_report(self, layout: Layout, report: Report) -> None:
        remember(self._memo(layout).reports, self._state(layout), report, _MOST_REMEMBERED)

    def _state(self, layout: Layout) -> Hashable:
        """Once the span has grown, the same fingerprint may cover too little."""
        header = self._seen.headers.get(layout.name)
        sealed_for = header and str(header.details.get("layout"))
        return self._place, self._seen.fingerprint, self._session.span, sealed_for

    def differences(
        self, layout: Layout, inventory: Inventory, claim: Claim, tolerate: Collection[str]
    ) -> tuple[Difference, ...]:
        """Compare what the claim selects."""
        rendering = inventory.against or self.rendering(layout)
        # On a server, what is expected depends on the store's own header.
        known = {} if self._engine.is_server else self._memo(layout).differences
        key = inventory.fingerprint, claim, frozenset(tolerate)
        if (found := known.get(key)) is None:
            inventory = self._seen.widened(inventory, rendering.span)
            found, unchecked = self._compared(layout, inventory, claim, tolerate)
            # Another release of the server may spell the same objects anew.
            is_foreign = rendering.is_frozen or rendering.server not in ("", self._session.version)
            sees_less = rendering.is_partial and unchecked
            in_doubt = (found and is_foreign) or (sees_less and self._session.options.scratch)
            if in_doubt and self.confirm(layout):
                inventory = self._seen.widened(inventory, self.rendering(layout).span)
                found, unchecked = self._compared(layout, inventory, claim, tolerate)
            self.unchecked[layout] = unchecked
            remember(known, key, found, _MOST_REMEMBERED)
        if not found:
            self.note_match(layout, inventory.fingerprint)
        return found

    def _compared(
        self, layout: Layout, inventory: Inventory, claim: Claim, tolerate: Collection[str]
    ) -> tuple[tuple[Difference, ...], tuple[str, ...]]:
        """The differences from the rendering that is known now, and what was not checked."""
        rendering = inventory.against or self.rendering(layout)
        whole = self.whole_claim(layout, claim, rendering)
        objects, unchecked = inventory.objects, self._not_checked(layout, rendering)
        if rendering.is_partial:
            objects, beyond = self._seen.evidence(layout).narrowed(
                self.program(layout), whole.select(objects)
            )
            unchecked = tuple(beyond)
        expected, actual = self._engine.normalise.comparable(
            self._session, rendering.objects, objects, whole, bool(tolerate)
        )
        alike, origins = set(actual), partial(self._origins, layout)
        expected = [item if item in alike else located(item, origins) for item in expected]
        return compare(expected, actual, tolerate), unchecked

    def sealing(self, layout: Layout, inventory: Inventory) -> dict[str, Any]:
        """What a header keeps of all this."""
        claim, evidence = self.claim(layout), self._seen.evidence(layout)
        inventory = self._seen.widened(inventory, self.rendering(layout).span)
        is_exact = not self.differences(layout, inventory, claim, layout.tolerate)
        rendering, claim = self.rendering(layout), self.whole_claim(layout, claim)
        # What an earlier version claimed is forgotten only once it has gone.
        claim = claim._replace(outside=claim.outside.intersection(map(label, inventory.objects)))
        # The builds that `compatible_from` admits need no scratch area either.
        admitted = range(layout.compatible_from or layout.version, layout.version)
        seal = Seal(
            self.program(layout),
            layout.version,
            rendering,
            [entry for entry in evidence.entries if entry.get("version") in admitted],
            claim,
            inventory.objects,
            inventory.objects if is_exact else None,
            inventory.fingerprint,
        )
        names = self._not_checked(layout, rendering)
        unchecked = {"unchecked": names} if names else {}
        details = {**claim.stored(), **unchecked, **evidence.sealing(seal)}
        if self._engine.is_server:
            kept = self._kept(layout).items()
            details["digested"] = {
                **{k: v for k, v in kept if isinstance(v, dict) and v.get("version") in admitted},
                self._written(layout).digest: self._to_keep(layout),
                "home": self._home,
            }
        return details


def _digested(program: Program, home: str) -> Digested:
    return Digested(program.digest, sorted(program.span(home)), sorted(program.own_schemas(home)))


def _flaw(area: Session[Any], layout: Layout, rendering: Rendering) -> str | None:
    """Hold the manifest against the store that the statements have made in a scratch area."""

    def invalid(problem: str) -> InvalidLayoutError:
        return InvalidLayoutError(f"{layout.source}: {problem}")

    if not (rendering.objects or rendering.unchecked):
        raise invalid("the layout has no objects")
    for name in layout.retired:
        if marker.holds(area, name):
            raise invalid(f"{name} is retired, but the statements create it")
    try:
        found = marker.read(area, layout.version_query) if layout.version_query else None
    except marker.QueryError as error:
        raise invalid(str(error)) from None
    except UnfitStoreError as error:
        raise invalid(f"after the statements, {error}") from None
    if found and not found.agrees(layout.version, layout.record_format):
        wanted = marker.Marker(layout.version, layout.record_format)
        return f"{layout.source}: after the statements, version_query says {found}, not {wanted}"
    return rendering.flaw
