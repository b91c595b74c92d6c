"""Drafting a step: plan it on a scratch copy of the old version, then prove it on one."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import NamedTuple

from layout.change import scope
from layout.change.editor import Editor
from layout.change.plan import renames, text, trial
from layout.change.plan.compatibility import refused_by
from layout.change.plan.hazards import hazards
from layout.change.plan.planner import plan, task_of
from layout.change.plan.seeds import Past
from layout.change.scope.needs import bare_name
from layout.engines.base import Options
from layout.engines.ddl import Change, Ddl, Doubt, Hazard, Stage
from layout.engines.program import added
from layout.gate.verbs import readable
from layout.gate.verdicts import Assessment
from layout.model.change.loss import Loss
from layout.model.errors import (
    InvalidLayoutError,
    LayoutError,
    StoreUnavailableError,
    UnplannableError,
)
from layout.model.report import Verdict
from layout.model.text import fold
from layout.source import Layout
from layout.source.files import Script
from layout.source.steps import LEGACY, StepSource, existing_steps
from layout.sql.dialects import Dialect
from layout.sql.statement import Statement, line_blamed
from layout.sql.tokens import text_of
from layout.store import Store, connect


class Start(NamedTuple):
    """What a step starts from."""

    layout: Layout
    version: int | None  # None for a store of no known version
    written: Layout  # the statements that it was made from, as far as that is known
    is_store: bool = False
    skips: bool = False  # it is the version before the layout's, though not the number before


class Draft(NamedTuple):
    version: int | None  # that of its step; None if `upgrade` would not run it on such a store
    file_name: str
    text: str
    doubts: int
    hazards: int
    may_admit: int | None  # a version whose builds need only `compatible_from` to keep running


def from_snapshot(layout: Layout, snapshots: Mapping[int, Layout]) -> Start:
    if not (earlier := [version for version in snapshots if version < layout.version]):
        raise InvalidLayoutError(
            f"no snapshot is older than {layout}, so there is nothing to start from. Run `layout "
            "snapshot` before changing the statements and raising `version`, or use --from STORE."
        )
    start = snapshots[max(earlier)]
    skips = _skips(layout, start.version, snapshots)
    if start.version + 1 != layout.version and not skips:
        raise InvalidLayoutError(
            f"the last snapshot before {layout} is version {start.version}, but a step leads to a "
            "version between them. Freeze that version first, or use --from STORE."
        )
    return Start(start.replace(also_compare=layout.also_compare), start.version, start, skips=skips)


def _skips(layout: Layout, version: int | None, snapshots: Mapping[int, Layout]) -> bool:
    """Whether a frozen version is followed by numbers that no snapshot and no step has."""
    known = (*snapshots, *existing_steps(layout), *(layout.upgrades or ()))
    earlier = [each for each in known if isinstance(each, int) and each < layout.version]
    return version in snapshots and version == max(earlier, default=0) != layout.version - 1


def from_store(
    store: object, layout: Layout, snapshots: Mapping[int, Layout], options: Options
) -> Start:
    """The store is only read. Its objects stand for the old version's statements."""
    with connect(store, layout, options) as db, readable(db):
        report = (assessment := Assessment(db, layout)).report()
        if report.verdict is Verdict.FRESH or report.reason in ("foreign", "newer", "unfinished"):
            report.require_compatible()
        header, marker = report.header, assessment.survey.marker
        version = header.layout_version if header else marker.version if marker else None
        version = version or next(iter(assessment.recognise()[-1:]), None)
        db.cover(layout)
        statements = db.dump(db.contents(), ())
        engine = db.engine.name
    keys = {key: getattr(layout, key) for key in ("name", "owns", "ignore", "also_compare")}
    record_format = header.record_format if header else layout.record_format
    copy = Layout(statements, engine=engine, record_format=record_format, **keys)
    written, skips = snapshots.get(version or 0, layout), _skips(layout, version, snapshots)
    return Start(copy.replace(version=version), version, written, True, skips)


def draft_step(
    layout: Layout,
    start: Start,
    options: Options,
    renamed: Sequence[str] = (),
    remembered: Sequence[str] = (),
    *,
    accept: bool = False,
) -> Draft:
    """Of the `remembered` renames, those that no longer fit are forgotten."""
    layout = layout.replace(engine=layout.engine or start.layout.engine)
    stem = f"{layout.version:04}_from_version_{start.version}" if start.version else "legacy"
    with ExitStack() as stack:
        db = stack.enter_context(trial.store_of(start.layout, layout, options))
        goal = layout if start.is_store else trial.exactly(db, layout)
        contents, ddl, has_renamed = _contents(db, start, goal, renamed, remembered)
        name = stem + (".sql" if contents.is_sql else ".py")
        script = Script(name, text.written(contents, ddl, accept=True))
        step = StepSource(
            layout.version, script, contents.is_sql, from_version=contents.from_version
        )
        is_admissible = _is_admissible(db, start, layout)
        with _blaming_draft(layout, script):
            if has_renamed:  # so it is no longer a store of the old version
                stack.close()
                db = stack.enter_context(trial.store_of(start.layout, goal, options))
            losses, costs = trial.try_out(db, start.layout, goal, step)
            stack.close()
            if costs is None:
                costs = trial.try_with_commits(db.engine, start.layout, goal, step, options)
    labels = _with_costs(contents, costs, ddl.dialect)
    contents = contents._replace(doubts=_with_losses(contents.doubts, losses), hazards=labels)
    name = stem + (".sql" if contents.is_sql else ".py")
    final = text.written(contents, ddl, accept=accept)
    previous = contents.from_version or layout.version - 1
    version = {None: LEGACY, previous: layout.version}.get(start.version)
    count = sum(map(len, contents.hazards.values()))
    may_admit = start.version if is_admissible else None
    return Draft(version, name, final, len(contents.doubts), count, may_admit)


@contextmanager
def _blaming_draft(layout: Layout, draft: Script) -> Iterator[None]:
    try:
        yield
    except StoreUnavailableError:
        raise
    except LayoutError as error:
        raise UnplannableError(
            f"no draft reaches {layout}, so write this step by hand.\n\n"
            f"{_with_statement(error, draft.source, draft.text)}"
        ) from error


def _is_admissible(db: Store, start: Start, layout: Layout) -> bool:
    if start.is_store or (layout.compatible_from or layout.version) <= start.layout.version:
        return False
    has_same_records = start.layout.record_format == layout.record_format
    return has_same_records and not refused_by(db, start.written, layout)


def _with_costs(
    contents: text.Contents, costs: Sequence[Hazard], dialect: Dialect
) -> dict[int, list[Hazard]]:
    labels = {number: list(found) for number, found in contents.hazards.items()}
    numbers = {text_of(dialect.tokens(change.sql)): n for n, change in enumerate(contents.changes)}
    for cost in costs:
        if (number := numbers.get(text_of(dialect.tokens(cost.statement.sql)))) is not None:
            own = labels.setdefault(number, [])
            if cost[:2] not in (each[:2] for each in own):
                own.append(cost)
    return {number: sorted(own, key=lambda each: each[:2]) for number, own in labels.items()}


def _with_losses(doubts: Sequence[Doubt], losses: Sequence[Loss]) -> list[Doubt]:
    """The trial shows which counters and protections go. The planner may have named some."""
    lost, named = {loss.name for loss in losses}, {doubt.name for doubt in doubts}
    found = [doubt._replace(is_loss=True) if doubt.name in lost else doubt for doubt in doubts]
    return [*found, *(Doubt(loss.text, loss.name) for loss in losses if loss.name not in named)]


def _contents(
    db: Store, start: Start, goal: Layout, renamed: Sequence[str], remembered: Sequence[str]
) -> tuple[text.Contents, Ddl, bool]:
    """Also returns whether it has run renames on the store."""
    with readable(db):
        found = db.inventory(goal).objects
    earlier = db.expected.program(start.written)
    is_known = start.written.version < goal.version or not start.is_store
    later = added(earlier.statements if is_known else (), db.expected.program(goal).statements)
    flags = fold(" ".join([*renamed, *remembered]))
    either = map(bare_name, (*found, *db.expected.rendering(goal).objects))
    names = scope.names_in(later) | {name for name in either if name in flags}
    old, new = scope.between(db, found, goal, names)
    ddl = db.engine.plan.Ddl(db.session, old, new)
    used = [*renamed]
    for each in (each for each in remembered if each not in renamed):
        with suppress(InvalidLayoutError):
            _renaming(ddl, later, [*used, each])
            used.append(each)
    followed, first = _renaming(ddl, later, used)
    past = Past(earlier, followed)
    changes, doubts = db.exclusively(lambda: _after(db, first, start, goal, past))
    if start.layout.record_format != goal.record_format:
        formats = f"from {start.layout.record_format} to {goal.record_format}"
        doubts.append(Doubt(f"rewrite the records {formats}"))
    step = [Statement(change.sql, ddl.dialect, "", n) for n, change in enumerate(changes)]
    labels: defaultdict[int, list[Hazard]] = defaultdict(list)
    claim = db.expected.claim(goal).including([*db.expected.declared(start.layout), *new])
    is_online = any(change.is_online for change in changes)
    for hazard in hazards(db.engine.plan.Ddl(db.session, claim.select(old), new, is_online), step):
        labels[hazard.statement.line].append(hazard)
    whence = f"Version {start.version}" if start.version else "A store of no known version"
    title, left_out = f"{whence} to {goal.version}.", list(_left_out(ddl, later, step))
    from_version = start.version if start.skips else None
    contents = text.Contents(title, used, changes, doubts, labels, left_out, from_version)
    return contents, ddl, bool(first)


def _renaming(
    ddl: Ddl, later: Sequence[Statement], flags: Sequence[str]
) -> tuple[renames.Renames, list[Change]]:
    """By the flags, and by the statements that are new in this version."""
    old, new = [*ddl.old.values()], [*ddl.new.values()]
    of_types: dict[str, list[str]] = {}
    for each in renames.types_renamed_by(later):
        with suppress(InvalidLayoutError):  # it may concern a type that is new too
            of_types |= renames.of_types(ddl, ["=".join(each)])
    of_types |= renames.of_types(ddl, flags)
    followed = renames.made_by(later, old, new)
    others = [flag for flag in flags if flag not in of_types]
    renames.add(followed, others, old, new, ddl.session.home)
    statements = [*chain.from_iterable(of_types.values()), *renames.statements(ddl, followed)]
    return followed, [Change(Stage.DETACH, sql) for sql in statements]


def _left_out(ddl: Ddl, later: Sequence[Statement], step: Sequence[Statement]) -> Iterator[str]:
    """What a statement says anew of an object may be nothing that is compared, and yet matter."""
    drafted = {name for statement in step for name in ddl.mentions(statement.sql)}
    kept = {bare_name(item) for identity, item in ddl.new.items() if identity in ddl.old}
    changed = {bare_name(item) for item in ddl.new.values()} & drafted
    for statement in later:
        is_drafted = not changed.isdisjoint(ddl.mentions(statement.sql))
        if (
            statement.verb in ("CREATE", "ALTER")
            and fold(statement.head.key) in kept
            and not is_drafted
        ):
            place = os.path.basename(statement.location)
            subject = f"{statement.kind} {statement.head.key} ({place})"
            yield f"what is new in {subject}, since it is nothing that is compared"


def _after(
    db: Store, renaming: list[Change], start: Start, goal: Layout, past: Past
) -> tuple[list[Change], list[Doubt]]:
    """The engine itself works out what the renames do to everything else."""
    editor = Editor(db.session)
    for change in renaming:
        try:
            editor.run(editor.statement(change.sql))
        except db.session.Error as error:
            if db.session.is_outage(error):
                raise
            raise UnplannableError(f"{change.sql}: {db.session.driver.words_of(error)}") from None
    with readable(db):
        inventory = db.inventory(goal)
    claim = db.expected.claim(goal)
    if not start.is_store:  # what the old version created is the step's to drop
        claim = claim.including(inventory.objects)
    found = db.expected.differences(goal, inventory, claim, goal.tolerate)
    rest = plan(db, goal, task_of(db, goal, found, is_repair=False), past)
    return [*renaming, *rest.changes], rest.doubts


def _with_statement(error: LayoutError, name: str, draft: str) -> str:
    """Nobody has seen the draft, so a line's number would say nothing."""
    line = line_blamed(error, name, draft)
    return str(error) if line is None else f"{line.strip():.200}\n  {error.problem}"
