"""The commands that the planner serves: plan and repair."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from layout import InvalidLayoutError, Layout, Verdict, engines, repair_layout
from layout.change.agreement import archives_of
from layout.change.plan import text
from layout.change.plan.draft import Draft, draft_step, from_snapshot, from_store
from layout.change.snapshots import Archive, require_authored
from layout.commands import options as shared
from layout.commands.freezing import folder_of_snapshots
from layout.commands.output import EXIT_CODES, emit, progress, say
from layout.commands.results import Outcome, for_each
from layout.commands.targets import Target, expand, targets
from layout.engines.base import Options
from layout.model.text import plural
from layout.source import project, twins
from layout.source.files import Script
from layout.source.steps import LEGACY, existing_steps, folder_of
from layout.source.writing import replacing
from layout.store.scratches import Scratches


@click.command()
@shared.layout_path
@shared.snapshots_folder
@click.option("--write", is_flag=True, help="Save the draft among the steps. Overwrites nothing.")
@click.option(
    "--rename",
    "renames",
    multiple=True,
    metavar="OLD=NEW",
    help="What is renamed, and not dropped: a table (t=u, t=audit.t), a column (t.a=b), "
    "or an enum (mood=temper, mood.sad=blue).",
)
@click.option("--accept", is_flag=True, help="Accept the draft's points to confirm and hazards.")
@click.option(
    "--amend",
    is_flag=True,
    help="Replace an unreleased version's draft, unless you have edited it.",
)
@click.option("--from", "store", metavar="STORE", help="Start from this store, not a snapshot.")
@shared.authoring
def plan(
    path: str | None,
    prefix: str | None,
    snapshots: str | None,
    write: bool,
    renames: tuple[str, ...],
    accept: bool,
    amend: bool,
    store: str | None,
    options: Options,
    scratches: Scratches,
) -> None:
    """Draft the step from the last snapshot to the statements, and try it out."""
    layout = project.load(path, prefix)
    if write or amend:
        require_authored(layout)
    if store is not None and not layout.engine:
        layout = layout.replace(engine=engines.at(store).name)
    archives = archives_of(layout, folder_of_snapshots(layout, snapshots), options, scratches)
    # An engine that is new in this version has no stores to upgrade.
    archives = [
        a for a in archives if min(a.frozen, default=layout.version) < layout.version
    ] or archives
    plans = [_planned(each, store, renames, accept, amend) for each in archives]
    if write and not amend:
        plans = [each for each in plans if not each.old] or plans
    drafts = _by_file(layout, plans)
    if write or amend:
        _require_room(plans, amend)
        replaced = [each.old for each in plans if each.old]
        if len(plans) < len(layout.engines):  # the other engines still need a step that is shared
            replaced = [old for old in replaced if twins.split(old.source)[1]]
        _save(drafts, replaced, accept)
        if amend and any(archive.is_frozen for archive in archives):
            say(
                "Next, run `layout snapshot --amend`, "
                "and `layout repair` on a store of this version."
            )
        return
    for target, draft in drafts.items():
        emit(draft.text)
        way_on = _obstacle(layout, draft) or f"Save this as {target}, or repeat with --write"
        say(f"{way_on}.{_notes(draft, accept)}", err=True)


class _Plan(NamedTuple):
    layout: Layout  # for one engine
    draft: Draft
    old: Script | None  # the step that is there already


def _planned(
    archive: Archive, store: str | None, renames: Sequence[str], accept: bool, amend: bool
) -> _Plan:
    layout, options = archive.layout, archive.options
    if store is not None:
        start = from_store(store, layout, archive.frozen, options)
    elif archive.is_frozen and not amend and any(p.differences for p in archive.conflicts()):
        raise InvalidLayoutError(
            f"{layout} has changed since it was frozen. First raise `version` to "
            f"{layout.version + 1}. If it was never released, run `layout plan --amend` if it has "
            "a step, and then `layout snapshot --amend`."
        )
    else:
        start = from_snapshot(layout, archive.frozen)
    old = existing_steps(layout).get(layout.version if start.version else LEGACY)
    remembered = text.renames_in(old.text) if old and amend else []
    return _Plan(
        layout, draft_step(layout, start, options, renames, remembered, accept=accept), old
    )


def _by_file(layout: Layout, plans: Sequence[_Plan]) -> dict[Path, Draft]:
    """Engines share the step that most of them have. Only one that differs gets a twin."""
    shared_text, count = Counter(each.draft.text for each in plans).most_common(1)[0]
    is_shared = len(plans) >= len(layout.engines) and count >= min(2, len(plans))
    found: dict[Path, Draft] = {}
    for own, draft, old in plans:
        name = draft.file_name
        if old and Path(old.source).suffix == Path(name).suffix:
            name = Path(old.source).name
            name = twins.split(name)[0] if layout.engines else name
        if not (is_shared and draft.text == shared_text):
            name = twins.named(name, str(own.engine))
        elif draft.text in (each.text for each in found.values()):
            continue
        found[Path(str(folder_of(layout)), name)] = draft
    return found


def _require_room(plans: Sequence[_Plan], amend: bool) -> None:
    for layout, draft, old in plans:
        if obstacle := _obstacle(layout, draft):
            raise InvalidLayoutError(f"{obstacle}. Without --write, the draft is printed.")
        if old and not amend:
            raise InvalidLayoutError(f"{old.source} is that step already. --amend drafts it again.")
        if old and not text.is_as_drafted(old.text):
            emit(draft.text)
            raise InvalidLayoutError(
                f"{old.source} has edits of yours, so it was not replaced. "
                "Take what you need from the new draft above, or move that file away and repeat."
            )


def _save(drafts: Mapping[Path, Draft], replaced: Sequence[Script], accept: bool) -> None:
    with ExitStack() as stack:
        for target, draft in drafts.items():
            stack.enter_context(replacing(target, draft.text))
        for old in {Path(each.source) for each in replaced} - drafts.keys():
            old.unlink()
    for target, draft in drafts.items():
        say(f"wrote {target}. Read it before you run it.{_notes(draft, accept)}")


def _notes(draft: Draft, accept: bool) -> str:
    notes = "" if accept else _open_points(draft)
    if version := draft.may_admit:
        notes += (
            f"\nBuilds of version {version} can keep running on the upgraded store: "
            f"put compatible_from = {version} in layout.toml."
        )
    return notes


def _open_points(draft: Draft) -> str:
    counts = []
    if draft.doubts:
        counts.append(f"{plural(draft.doubts, 'point')} to confirm")
    if draft.hazards:
        counts.append(plural(draft.hazards, "hazard"))
    return f" It has {' and '.join(counts)}." if counts else ""


def _obstacle(layout: Layout, draft: Draft) -> str:
    """Why the draft cannot be saved among the steps."""
    if draft.version is None:
        return (
            f"This is no step, since the store is not at version {layout.version - 1}. "
            "`layout repair` mends a store within its own version"
        )
    if folder_of(layout) is None:
        key = draft.version or '"legacy"'
        return f"{layout} has no folder, so give it the step as upgrades={{{key}: ...}}"
    return ""


@click.command()
@shared.many_stores
@shared.layout_path
@shared.formats("json")
@click.option("--dry-run", is_flag=True, help="Print the SQL, try it out and change nothing.")
@shared.backup_path
@click.option(
    "--allow-loss",
    multiple=True,
    metavar="NAME",
    help="A table or table.column whose values may be dropped or changed.",
)
@click.option("--create-missing", is_flag=True, help="Create missing tables and columns, empty.")
@click.option(
    "--version",
    type=click.IntRange(min=1),
    metavar="N",
    help="The version that it is meant to be, if it has no header or was rolled back by hand.",
)
@shared.jobs
@shared.connecting
def repair(
    stores: tuple[str, ...],
    patterns: tuple[str, ...],
    path: str | None,
    prefix: str | None,
    style: str,
    dry_run: bool,
    backup: str | None,
    allow_loss: tuple[str, ...],
    create_missing: bool,
    version: int | None,
    jobs: int,
    options: Options,
) -> None:
    """Bring each drifted store back to its own version.

    It loses no value that --allow-loss does not name.
    """
    layout = project.load(path, prefix)
    progress.also_in_logs()
    found = targets(expand(stores, patterns), options)
    shared.require_room(backup, len(found))
    visit = partial(
        _repair,
        layout,
        version=version,
        allow_loss=allow_loss,
        create_missing=create_missing,
        backup=backup,
        dry_run=dry_run,
        progress=progress.show,
    )
    sys.exit(for_each(found, visit, style, jobs))


def _repair(layout: Layout, target: Target, **keywords: Any) -> Outcome:
    receipt = repair_layout(target.store, layout, **keywords, **target.keywords)
    outcome = Outcome.of_receipt(receipt)
    if receipt.to_version >= layout.version:
        return outcome
    rest = f"It is older than {layout}: `layout upgrade` brings it there."
    code = EXIT_CODES[Verdict.INCOMPATIBLE]
    return outcome._replace(code=code, word="older", text=lambda: f"{receipt.unlabelled()}\n{rest}")
