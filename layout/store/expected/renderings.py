"""What an engine makes of a layout's statements.

The sources are asked in this order: memory, the store's header, a frozen file, a scratch run.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from layout.engines.base import Session
from layout.engines.program import Rendering
from layout.model.errors import InvalidLayoutError, NoScratchError, QueryError, UnfitStoreError
from layout.model.memo import remember
from layout.model.ownership import Claim, label
from layout.source import Layout
from layout.store import marker
from layout.store.errors import diagnosed
from layout.store.expected import rendering_files
from layout.store.expected.memo import MOST_REMEMBERED, memo_of, place_of, runs_of

if TYPE_CHECKING:
    from layout.engines import Engine
    from layout.source.files import Place
    from layout.store.expected.statements import Statements
    from layout.store.reading import Reader


class Renderings:
    def __init__(self, session: Session[Any], reader: Reader, statements: Statements) -> None:
        self._session, self._reader, self._statements = session, reader, statements
        self._engine: Engine = session.engine
        self._place = place_of(session)
        self._known: dict[Layout | str, Rendering] = {}
        self._were_run: set[Layout | str] = set()
        self._unfit: dict[Layout, str] = {}  # why each one's frozen rendering cannot serve

    def of(self, layout: Layout) -> Rendering:
        """May raise NoScratchError, as may all that rests on it."""
        try:
            return self.without_running(layout) or self._from_scratch(layout)
        except NoScratchError as error:
            if layout not in self._unfit:
                raise
            raise NoScratchError.repeating(error, f"\n{self._unfit[layout]}") from None

    def without_running(self, layout: Layout) -> Rendering | None:
        if known := self._known.get(self._key(layout)):
            return known
        if not self._engine.is_server:
            return None
        known = self._from_header(layout)
        if known is None or known.is_incomplete:
            frozen = self._from_file(layout)
            if frozen and (known is None or known.is_partial or not frozen.omits):
                known = frozen
        if known:
            known = self._known[self._key(layout)] = self._proven(layout, known)
        return known

    def _from_header(self, layout: Layout) -> Rendering | None:
        evidence, digest = (
            self._reader.evidence(layout),
            self._statements.summary(layout).statements,
        )
        entries = (entry for entry in evidence.entries if entry.get("statements") == digest)
        found = next(filter(None, map(evidence.rendering, entries)), None)
        return found and _as_it_bears_on(self._statements.written(layout), found)

    def _from_file(self, layout: Layout) -> Rendering | None:
        if not (snapshots := self._statements.snapshots):
            return None
        found = self.thawed(layout, rendering_files.file_for(snapshots, layout))
        if isinstance(found, str):
            self._unfit[layout] = found
            return None
        return found

    def _from_scratch(self, layout: Layout) -> Rendering:
        session, scratch, program = (
            self._session,
            self._engine.scratch,
            self._statements.program(layout),
        )
        made = runs_of(session, program)
        key = self._place, scratch.surroundings(session)
        if (rendering := made.get(key)) is None:
            with diagnosed(scratch.area(session.options, session)) as area:
                rendering = scratch.run(area, program)
                rendering = rendering._replace(flaw=_flaw(area, layout, rendering))
            remember(made, key, rendering, MOST_REMEMBERED)
        self._known[self._key(layout)] = rendering
        self._were_run.add(self._key(layout))
        return rendering

    def was_run(self, layout: Layout) -> bool:
        """Whether its rendering comes from a scratch area, and not from anything stored."""
        return self._key(layout) in self._were_run

    def _key(self, layout: Layout) -> Layout | str:
        """A snapshot is loaded anew each time, and running it on a server takes long."""
        return self._statements.written(layout).digest if self._engine.is_server else layout

    def confirm(self, layout: Layout) -> bool:
        """Run the statements after all, if there is somewhere to run them."""
        with suppress(InvalidLayoutError):  # the statements may need what only the host has
            return bool(self._from_scratch(layout))
        return False

    def complete(self, layout: Layout) -> None:
        """Before a change that will be verified in full, see as much as the verification will."""
        if self.of(layout).is_incomplete and self.confirm(layout):
            memo_of(self._session, layout).comparisons.clear()  # they saw less

    def note_built(self, layout: Layout, made: Rendering) -> None:
        """What the statements have just made in the store stands for a scratch run."""
        if not (made.objects or made.unchecked):
            raise self._statements.program(layout).invalid("the layout has no objects")
        known = self._known.get(self._key(layout))
        if known is None or known.is_frozen:
            self._known[self._key(layout)] = self._proven(layout, made)

    def _proven(self, layout: Layout, rendering: Rendering) -> Rendering:
        """With the objects that it took as found in the form that the statements give them, if a
        frozen rendering or a scratch server can tell."""
        if not self._assumed(layout, rendering):
            return rendering
        proof = self._from_file(layout)
        if proof is None and self._session.options.scratch:
            with suppress(InvalidLayoutError):  # the statements may need what only the host has
                proof = self._from_scratch(layout)
        if proof is None:
            return rendering
        is_assumed = Claim((), outside=frozenset(rendering.assumed)).owns
        objects = [item for item in rendering.objects if not is_assumed(item)]
        objects += filter(is_assumed, proof.objects)
        return rendering._replace(
            objects=objects,
            assumed=(),
            is_frozen=proof.is_frozen,
            extra_schemas=rendering.extra_schemas | proof.extra_schemas,
        )

    def _assumed(self, layout: Layout, rendering: Rendering) -> list[str]:
        """The objects that were taken as found, unless they are ignored."""
        if not rendering.assumed:
            return []
        assumed = frozenset(rendering.assumed)
        claim = Claim((), ignore=layout.ignore, outside=assumed, home=self._session.home)
        return sorted(assumed.intersection(map(label, claim.select(rendering.objects))))

    def not_checked(self, layout: Layout, rendering: Rendering) -> tuple[str, ...]:
        why = "it was there already, and is compared with how it was then"
        return (
            *rendering.unchecked,
            *(f"{o}: {why}" for o in self._assumed(layout, rendering)),
            *(f"{words}: an earlier release kept no record of it" for words in rendering.omits),
        )

    def thawed(self, layout: Layout, file: Place) -> Rendering | str:
        written, evidence = self._statements.written(layout), self._reader.evidence(layout)

        def thaw(data: Any) -> Rendering | str:
            if renaming := written.renaming:
                text = "\n".join(s.text for s in (written.authored or written).scripts)
                if name := renaming.cut_short(json.dumps(data, ensure_ascii=False), text):
                    return f"the server cut the name {name} short, so it fits no other prefix"
                data = renaming.data(data)
            return evidence.from_frozen(data)

        found = rendering_files.read(file, self.frozen_as(layout), thaw)
        if isinstance(found, str):
            return found
        found = _as_it_bears_on(written, found)
        if found.omits and not self._session.is_store:  # so that it is frozen again
            return f"{file} has no record of {' or '.join(found.omits)}."
        return found

    def frozen_as(self, layout: Layout) -> str:
        """The digest under which a file has its rendering: that of the author's statements."""
        return self._statements.summary(layout.authored or layout).statements

    def to_freeze(self, layout: Layout) -> tuple[str, dict[str, Any]]:
        """In a scratch area: the statements' digest, and the data of their rendering."""
        program = self._statements.program(layout)
        return program.digest, self._reader.evidence(layout).to_frozen(program, self.of(layout))


def _as_it_bears_on(layout: Layout, rendering: Rendering) -> Rendering:
    """It omits only what the statements say. Searching their text spares parsing them."""

    def is_said(words: str) -> bool:
        pattern = re.compile(r"\b" + r"\s+".join(words.split()) + r"\b", re.IGNORECASE)
        return any(pattern.search(script.text) for script in layout.scripts)

    return rendering._replace(omits=tuple(filter(is_said, rendering.omits)))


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
    except QueryError as error:
        raise invalid(str(error)) from None
    except UnfitStoreError as error:
        raise invalid(f"after the statements, {error}") from None
    if found and not found.agrees(layout.version, layout.record_format):
        wanted = marker.Marker(layout.version, layout.record_format)
        return f"{layout.source}: after the statements, version_query says {found}, not {wanted}"
    return rendering.flaw
