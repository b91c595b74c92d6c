"""The commands that the planner serves: plan and repair."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from layout import InvalidLayoutError, Layout, Verdict, repair_layout
from layout.change.plan import text
from layout.change.plan.draft import Draft, draft_step, from_snapshot, from_store
from layout.commands import options as shared
from layout.commands.freezing import archive_of
from layout.commands.output import EXIT_CODES, Progress, emit, say
from layout.commands.results import Outcome, for_each
from layout.commands.targets import Target, expand, targets
from layout.engines.base import Options
from layout.model.text import plural
from layout.source import project
from layout.source.steps import LEGACY, existing_step, folder_of
from layout.source.writing import replacing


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
@shared.connecting
def plan(
    path: str | None,
    snapshots: str | None,
    write: bool,
    renames: tuple[str, ...],
    accept: bool,
    amend: bool,
    store: str | None,
    options: Options,
) -> None:
    """Draft the step from the last snapshot to the statements, and try it out."""
    layout = project.load(path)
    archive = archive_of(layout, snapshots, options)
    if store is not None:
        start = from_store(store, layout, archive.frozen, options)
    elif archive.is_frozen and not amend and any(p.differences for p in archive.conflicts()):
        raise InvalidLayoutError(
            f"{layout} has changed since it was frozen. First raise `version` to "
            f"{layout.version + 1}. If it was never released, use --amend."
        )
    else:
        start = from_snapshot(layout, archive.frozen)
    old = existing_step(layout, layout.version if start.version else LEGACY)
    remembered = text.renames_in(old.text) if old and amend else []
    draft = draft_step(layout, start, options, renames, remembered, accept=accept)
    folder, notes = folder_of(layout), "" if accept else _open_points(draft)
    if version := draft.may_admit:
        notes += (
            f"\nBuilds of version {version} can keep running on the upgraded store: "
            f"put compatible_from = {version} in layout.toml."
        )
    target, obstacle = Path(str(folder), draft.file_name), _obstacle(layout, draft)
    if not (write or amend):
        emit(draft.text)
        way_on = obstacle or f"Save this as {target}, or repeat with --write"
        say(f"{way_on}.{notes}", err=True)
        return
    if obstacle:
        raise InvalidLayoutError(f"{obstacle}. Without --write, the draft is printed.")
    if old and not amend:
        raise InvalidLayoutError(f"{old.source} is that step already. --amend drafts it again.")
    if old and not text.is_as_drafted(old.text):
        emit(draft.text)
        raise InvalidLayoutError(
            f"{old.source} has edits of yours, so it was not replaced. "
            "Take what you need from the new draft above, or move that file away and repeat."
        )
    if old and Path(old.source).suffix == target.suffix:
        target = Path(old.source)
    with replacing(target, draft.text):
        if old and Path(old.source) != target:
            Path(old.source).unlink()
    say(f"wrote {target}. Read it before you run it.{notes}")
    if amend and archive.is_frozen:
        say("Next, run `layout snapshot --amend`, and `layout repair` on a store of this version.")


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
    layout, progress = project.load(path), Progress(log=True)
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
    sys.exit(for_each(found, visit, style, progress, jobs))


def _repair(layout: Layout, target: Target, **keywords: Any) -> Outcome:
    receipt = repair_layout(target.store, layout, **keywords, **target.keywords)
    outcome = Outcome.of_receipt(receipt)
    if receipt.to_version >= layout.version:
        return outcome
    rest = f"It is older than {layout}: `layout upgrade` brings it there."
    code = EXIT_CODES[Verdict.INCOMPATIBLE]
    return outcome._replace(code=code, word="older", text=lambda: f"{receipt.unlabelled()}\n{rest}")
