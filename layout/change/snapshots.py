"""Frozen versions: a changed layout cannot ship under an old version."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from layout.change import history
from layout.change.plan import trial
from layout.change.seeded import tables_seeded_otherwise
from layout.change.steps.directives import allowing
from layout.engines.base import Options
from layout.engines.ddl import Hazard, Risk
from layout.gate.verdicts import as_version
from layout.model.catalog import Catalog
from layout.model.compare import compare
from layout.model.errors import (
    InvalidLayoutError,
)
from layout.model.ownership import Claim, matches
from layout.model.report import OF_SNAPSHOT, Difference, blocking, describe
from layout.model.text import fold, plural, printable
from layout.source import Layout, engine_of, files, frozen, twins
from layout.source.choosing import require_nothing_forgotten
from layout.source.manifest import EXTRAS
from layout.source.steps import find_steps, starts_of, steps_between
from layout.source.writing import replacing
from layout.store import Store, at_home, engine_for, scratch
from layout.store.expected import rendering_files
from layout.store.expected.rendering_files import Entry


class Problem(NamedTuple):
    kind: str  # such as "unfrozen", "changed" or "steps"
    summary: str
    fix: str
    differences: tuple[Difference, ...] = ()

    def __str__(self) -> str:
        paragraphs = self.summary, describe(self.differences, OF_SNAPSHOT), self.fix
        return printable("\n\n".join(filter(None, paragraphs)), keep="\n")


class Archive:
    """One layout's snapshots, in a folder that need not exist yet."""

    def __init__(
        self, layout: Layout, folder: Path, options: Options, *, leaving_out: int | None = None
    ) -> None:
        require_nothing_forgotten(layout)
        self.frozen = layout.frozen_versions(files.place(folder), leaving_out)
        engine = layout.engine if options.scratch else engine_of(layout, self.frozen)
        self.layout = layout if engine == layout.engine else layout.replace(engine=engine)
        self.options = at_home(self.layout, options)
        self.engine = engine_for(self.layout, options).name
        self._folder = files.place(folder)
        own_folder = frozen.folder_for(self._folder, layout.own_name)
        self.path = Path(str(own_folder), f"v{layout.version}.sql")
        # A version that was frozen before the layout had `engines` stays in its file.
        if layout.engines and not (self.path.is_file() and Layout.load(self.path).engine == engine):
            self.path = self.path.with_name(twins.named(self.path.name, self.engine))

    @property
    def is_frozen(self) -> bool:
        return self.layout.version in self.frozen

    def problems(self) -> list[Problem]:
        """Everything that should stop this layout from shipping."""
        failing = list(self._failing_upgrades())
        return [
            *self.conflicts(),
            *self._broken_promises(),
            *(failing or self._undeclared_losses()),
            *self._stale_renderings(),
        ]

    def conflicts(self) -> list[Problem]:
        """What is wrong between the layout and the snapshot of its own version."""
        layout = self.layout
        with scratch(layout, self.options) as db:
            db.expected.script(layout)
            for snapshot in self.frozen.values():
                db.expected.validate(snapshot)
            if (latest := max(self.frozen, default=0)) > layout.version:
                summary = f"the version went down: {layout} is below the frozen version {latest}"
                return [Problem("lowered", summary, f"Set `version` to {latest} or more.")]
            if not self.is_frozen:
                fix = "Run `layout snapshot` (or pytest --snapshot-update), and commit the file."
                return [Problem("unfrozen", f"{layout} has no snapshot at {self.path}", fix)]
            snapshot = self.frozen[layout.version]
            differences = self._changes(db, snapshot)
        changes = [plural(len(differences), "difference")] if differences else []
        if not differences and (tables := tables_seeded_otherwise(snapshot, layout, self.options)):
            changes.append(f"other seed rows in {', '.join(sorted(tables))}")
        for key in "record_format", "owns":
            if (before := getattr(snapshot, key)) != (after := getattr(layout, key)):
                changes.append(f"`{key}` was {_shown(before)} and is {_shown(after)}")
        if dropped := sorted({*snapshot.ignore} - {*layout.ignore}):
            changes.append(f"`ignore` no longer has {_shown(dropped)}")
        if not changes and (was := snapshot.compatible_from) != layout.compatible_from:
            summary = (
                f"`compatible_from` was {_shown(was)} when {layout} was frozen in {self.path}, "
                f"and is {_shown(layout.compatible_from)}"
            )
            fix = "Run `layout snapshot --amend`. `layout upgrade` then restamps existing stores."
            return [Problem("changed", summary, fix)]
        if not changes:
            return []
        summary = f"{layout} has changed since it was frozen in {self.path}: {'; '.join(changes)}"
        fix = (
            f"Raise `version` to {layout.version + 1}, add an upgrade step "
            "and run `layout snapshot`.\n"
            f"If version {layout.version} was never released, run `layout snapshot --amend`."
        )
        return [Problem("changed", summary, fix, differences)]

    def warnings(self) -> list[tuple[str, str]]:
        """What may ship but cannot work, each with the location of its statement."""
        layout = self.layout
        with scratch(layout, self.options) as db:
            program = db.expected.program(layout)
            found = db.dangling(db.expected.rendering(layout).objects)
        if found and (layout.owns or layout.ignore):
            # Someone else may supply a table, unless it is these statements that drop it.
            drops = (statement for statement in program.statements if statement.verb == "DROP")
            dropped = {fold(effect.key) for statement in drops for effect in statement.effects}
            found = [
                each for each in found if fold(each.table) in dropped or _is_own(layout, each.table)
            ]
        return [(program.located(each.item).location, str(each)) for each in found]

    def columns(self) -> dict[str, set[str]]:
        """Those of each table, in lower case."""
        with scratch(self.layout, self.options) as db:
            catalog = db.expected.catalog(self.layout)
            claim = Claim(None, ignore=self.layout.ignore, home=db.session.home)
        tables = (o for o in claim.select(catalog) if o.type == "table" and not o.parents)
        return {fold(table.name): {fold(c.name) for c in table.columns} for table in tables}

    def starts(self) -> set[int] | None:
        """The versions from which a step leads on. None if the steps cannot be read."""
        with suppress(InvalidLayoutError):  # `problems` reports it
            return starts_of(find_steps(self.layout))
        return None

    def without_steps(self) -> list[int]:
        """The frozen versions from which no steps lead to this one."""
        if (starts := self.starts()) is None:
            return []
        return [v for v in self.frozen if v < self.layout.version and v not in starts]

    def stranded(self) -> Problem | None:
        if not (versions := self.without_steps()):
            return None
        summary = (
            f"an upgrade will refuse stores of version {', '.join(map(str, versions))}, "
            f"because no step starts from version {versions[-1]}"
        )
        fix = (
            "Add the step, which `layout plan` drafts and which may be empty. "
            "If no such store is to be upgraded, delete the snapshots of those versions."
        )
        return Problem("stranded", summary, fix)

    def _undeclared_losses(self) -> list[Problem]:
        """An author must learn of them here, and not from a user's rows."""
        losses = [each for each in self.hazards if each.kind is Risk.LOSES_DATA]
        if not losses:
            return []
        in_sql = {s.script.source for s in find_steps(self.layout).values() if s.is_sql}
        lines = [line for e in losses for line in _how_to_declare(e, e.statement.source in in_sql)]
        summary = "\n".join(["the steps can lose values without saying so", "", *lines])
        fix = "With `hazard:`, an upgrade is still refused if a value would change."
        return [Problem("losses", summary, fix)]

    @cached_property
    def hazards(self) -> list[Hazard]:
        """Those that the steps have not accepted."""
        layout, steps, found = self.layout, find_steps(self.layout), []
        older = [each for version, each in self.frozen.items() if version < layout.version]
        for start, goal in pairwise([*older, layout]):
            if between := steps_between(steps, start.version, goal.version):
                goal = goal if goal is layout else as_version(layout, goal)
                found += trial.unaccepted_hazards(start, goal, between, self.options)
        return found

    def text(self) -> str:
        layout = self.layout
        with scratch(layout, self.options) as db:
            statements, engine = db.expected.script(layout), db.engine.name
        keys = ("name", "version", "record_format", "owns", "ignore", "compatible_from")
        manifest = {key: getattr(layout, key) for key in (*keys, "version_query")}
        return frozen.render({**manifest, "engine": engine}, statements)

    def freeze(self) -> None:
        """Write this version's snapshot, whole and with its rendering, or not at all."""
        require_authored(self.layout)
        with replacing(self.path, self.text()) as draft:
            snapshot = Layout.load(draft)
            with scratch(self.layout, self.options) as db:
                lost = self._changes(db, snapshot)
            if lost:
                raise InvalidLayoutError(
                    f"{self.layout} cannot be frozen: a file would not read back the same. "
                    f"Is there a carriage return in a literal?\n\n{describe(lost)}"
                )
            self._render({**self.frozen, snapshot.version: snapshot})
        self.frozen[snapshot.version] = snapshot

    def render(self) -> list[Path]:
        """Keep beside each snapshot what a server makes of it, so that production needs no scratch
        area. Returns the files that had to be written."""
        require_authored(self.layout)
        return self._render(self.frozen)

    def _render(self, snapshots: Mapping[int, Layout]) -> list[Path]:
        written = []
        with self._renderings(snapshots) as (db, wanted):
            for file, layouts in wanted.items():
                lacking = {  # of two with one digest, today's has been run already
                    db.expected.program(each).digest: each
                    for each in layouts
                    if isinstance(db.expected.renderings.thawed(each, file), str)
                }
                try:
                    made = list(map(db.expected.renderings.to_freeze, lacking.values()))
                except InvalidLayoutError:
                    continue  # an old version need not run on today's server. It gets a warning.
                if made:
                    digests = {db.expected.program(each).digest for each in layouts}
                    is_usual = not self.layout.engines and layouts[0].engine == self.engine
                    mark = None if is_usual else self.engine
                    kept = [
                        entry
                        for entry in _entries(file)
                        if entry.statements in digests or entry.engine not in (mark, self.engine)
                    ]
                    kept += (Entry(statements, data, mark) for statements, data in made)
                    with replacing(Path(str(file)), rendering_files.text_of(kept)):
                        written.append(Path(str(file)))
            if wanted:
                written += self._keep_digested(db)
        return written

    def _keep_digested(self, db: Store) -> list[Path]:
        file = Path(str(rendering_files.digested_file(self._folder, self.layout)))
        found = rendering_files.digested_in(file)
        wanted = {key: each for key, each in found.items() if key.split()[:1] != [self.engine]}
        wanted |= db.expected.statements.to_keep_beside_snapshots(self.layout)
        if wanted == found:
            return []
        with replacing(file, rendering_files.digested_text(wanted)):
            return [file]

    def unrendered(self) -> list[str]:
        """Why a store would need a scratch area after all."""
        return [words for words, is_stale in self._gaps if not is_stale]

    def _stale_renderings(self) -> list[Problem]:
        return [Problem("stale", words, "") for words, is_stale in self._gaps if is_stale]

    @cached_property
    def _gaps(self) -> list[tuple[str, bool]]:
        """Each with whether a file is there that does not belong to its snapshot, or one is
        missing that the manifest counts on."""
        gaps = []
        with self._renderings(self.frozen) as (db, wanted):
            renderings = db.expected.renderings
            for file, layouts in wanted.items():
                digests = {entry.statements for entry in _entries(file)}
                lacking = [each for each in layouts if renderings.frozen_as(each) not in digests]
                if self.layout.schema and not lacking:  # it may have been made in another
                    lacking = [e for e in layouts if isinstance(renderings.thawed(e, file), str)]
                if lacking:
                    is_expected = file.is_file() or bool(self.layout.engines)
                    is_stale = is_expected and lacking[0] is layouts[0]
                    gaps.append((str(renderings.thawed(lacking[0], file)), is_stale))
        return gaps

    @contextmanager
    def _renderings(
        self, snapshots: Mapping[int, Layout]
    ) -> Iterator[tuple[Store, dict[files.Place, list[Layout]]]]:
        """The layouts that each file should serve. Today's statements may have been respelled."""
        layout = self.layout
        with scratch(layout, self.options) as db:
            wanted = {}
            if db.engine.is_server:
                for each in snapshots.values():
                    file = rendering_files.file_for(self._folder, each)
                    wanted[file] = [each, layout] if each.version == layout.version else [each]
            yield db, wanted

    def _changes(self, db: Store, snapshot: Layout) -> tuple[Difference, ...]:
        # Which privileges are compared is a rule of today's, as `tolerate` is.
        also = self.layout.also_compare
        snapshot = snapshot.replace(also_compare=also) if also else snapshot
        if db.expected.program(snapshot).runs_like(db.expected.program(self.layout)):
            return ()
        before, now = db.expected.catalog(snapshot), db.expected.catalog(self.layout)
        claim = Claim(None, ignore=snapshot.ignore, home=db.session.home)
        before, now = map(claim.including([*before, *now]).select, (before, now))
        return _at_statements(compare(before, now), now)

    def _broken_promises(self) -> Iterator[Problem]:
        """Would each build that `compatible_from` admits accept a store of this version?"""
        layout = self.layout
        first = layout.compatible_from or layout.version
        for version, snapshot in self.frozen.items():
            if not first <= version < layout.version:
                continue
            with scratch(layout, self.options) as db:
                later = layout.replace(also_compare=())
                ours = db.expected.catalog(later)
                differences = blocking(db.expected.between(snapshot, later, EXTRAS))
            if differences or snapshot.record_format != layout.record_format:
                why = "these differences" if differences else "its record format"
                yield Problem(
                    "compatibility",
                    f"`compatible_from` is {first}, but a build of version {version} "
                    f"would refuse a store of version {layout.version} for {why}",
                    f"Raise `compatible_from` above {version}, or only add what it tolerates.",
                    _at_statements(differences, ours),
                )

    def _failing_upgrades(self) -> Iterator[Problem]:
        layout = self.layout
        try:
            steps = find_steps(layout)
        except InvalidLayoutError as error:
            yield Problem("steps", str(error), "")
            return
        fix = "Correct the steps so that they lead to the statements."
        for failure in history.failures(layout, self.frozen, steps, self.options):
            yield Problem("steps", str(failure).rpartition("\n\n")[0] or str(failure), fix)


def _how_to_declare(loss: Hazard, is_sql: bool) -> Iterator[str]:
    yield f"  {loss.statement.location}: {loss.name}: {loss.why}. Add one of these lines:"
    if is_sql:
        yield f"    {allowing(loss.name)}"
        yield f"    -- hazard: {loss.kind} {loss.name}"
    else:
        yield f"    step.allow_loss({json.dumps(loss.name, ensure_ascii=False)})"
        yield f"    hazards = [{json.dumps(f'{loss.kind} {loss.name}', ensure_ascii=False)}]"


def _entries(file: files.Place) -> list[Entry]:
    with suppress(ValueError):
        return rendering_files.entries_in(file)
    return []


def require_authored(layout: Layout) -> None:
    """Before a snapshot or a step is written."""
    if layout.authored:
        raise InvalidLayoutError(
            f'the layout\'s files are written under its own prefix, "{layout.authored.prefix}", '
            f'and then serve "{layout.prefix}" too. Do this without the prefix.'
        )


def default_folder(layout: Layout) -> Path:
    assert layout.path is not None
    return Path(str(layout.snapshots or files.parent(layout.path).joinpath("snapshots")))


def _is_own(layout: Layout, table: str) -> bool:
    is_ignored = layout.ignore and matches(layout.ignore, table)
    return not is_ignored and (layout.owns is None or matches(layout.owns, table))


def _shown(value: object) -> str:
    return "absent" if value is None else json.dumps(value, ensure_ascii=False)


def _at_statements(differences: Iterable[Difference], current: Catalog) -> tuple[Difference, ...]:
    """Point at the statements that someone edits, rather than at the snapshot."""
    locations = {(item.type, item.name.lower()): item.location for item in current}
    return tuple(
        d._replace(location=locations.get((d.type, d.name.lower())) or d.location)
        for d in differences
    )
