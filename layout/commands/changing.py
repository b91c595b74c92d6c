"""The commands that write to stores: init, adopt and upgrade."""

from __future__ import annotations

import json
import sys
from datetime import date
from functools import partial
from typing import Any

import click

from layout import Layout, adopt_layout, ensure_layout, upgrade_layout
from layout.change.steps.directives import removable_after
from layout.commands import options as shared
from layout.commands.output import progress, say
from layout.commands.results import Outcome, fields_of, for_each
from layout.commands.targets import Target, expand, targets
from layout.engines.base import Options
from layout.model.report import not_checked
from layout.model.text import printable
from layout.source import project
from layout.source.steps import find_steps


@click.command()
@click.argument("store", type=click.Path(readable=False))
@shared.layout_path
@shared.formats("json")
@shared.connecting
def init(store: str, path: str | None, prefix: str | None, style: str, options: Options) -> None:
    """Initialise a fresh store. Accept a compatible one; refuse any other."""
    if store == "-":
        raise click.UsageError("init takes one STORE, and reads none from standard input.")
    layout = project.load(path, prefix)

    def visit(target: Target) -> Outcome:
        report = ensure_layout(target.store, layout, **target.keywords)
        done = printable(f"created with {layout}")
        outcome = Outcome.of_report(report)
        done = "\n".join([done, *not_checked(report.unchecked)])
        return outcome._replace(text=lambda: done, change="created") if report.created else outcome

    sys.exit(for_each(targets([store], options), visit, style))


@click.command()
@shared.many_stores
@shared.layout_path
@shared.formats("json")
@click.option(
    "--version", type=click.IntRange(min=1), metavar="N", help="Adopt it as this frozen version."
)
@shared.connecting
def adopt(
    stores: tuple[str, ...],
    patterns: tuple[str, ...],
    path: str | None,
    prefix: str | None,
    style: str,
    version: int | None,
    options: Options,
) -> None:
    """Add the header to each store that matches but has none."""
    layout = project.load(path, prefix)

    def visit(target: Target) -> Outcome:
        report = adopt_layout(target.store, layout, version=version, **target.keywords)
        word = "adopted" if report.adopted else "already adopted"
        text = printable(f"{word} as {report.summary}")
        text = "\n".join([text, *not_checked(report.unchecked)])
        outcome = Outcome(report.store, 0, word, lambda: text, lambda: fields_of(report))
        return outcome._replace(change=word) if report.adopted else outcome

    sys.exit(for_each(targets(expand(stores, patterns), options), visit, style))


@click.command()
@click.argument("stores", nargs=-1, metavar="STORE...", type=click.Path(readable=False))
@shared.glob_patterns
@shared.layout_path
@shared.formats("json")
@click.option("--to", type=click.IntRange(min=1), metavar="N", help="Stop at this frozen version.")
@click.option(
    "--create/--no-create",
    help="Initialise a missing or empty store, or refuse it with exit code 4.  [default: refuse]",
)
@click.option("--dry-run", is_flag=True, help="Try the steps and print their SQL. Change nothing.")
@shared.backup_path
@click.option("--list", "listing", is_flag=True, help="List the steps instead, and run none.")
@shared.jobs
@shared.connecting
def upgrade(
    stores: tuple[str, ...],
    patterns: tuple[str, ...],
    path: str | None,
    prefix: str | None,
    style: str,
    to: int | None,
    create: bool,
    dry_run: bool,
    backup: str | None,
    listing: bool,
    jobs: int,
    options: Options,
) -> None:
    """Bring each store to the layout: adopt it or run its steps."""
    if listing:
        _list_steps(project.load(path, prefix), style)
        return
    if not stores:
        raise click.UsageError("Name a STORE, or use --list.")
    layout = project.load(path, prefix)
    progress.also_in_logs()
    found = targets(expand(stores, patterns), options)
    shared.require_room(backup, len(found))
    visit = partial(
        _upgrade,
        layout,
        to=to,
        create=create,
        backup=backup,
        dry_run=dry_run,
        progress=progress.show,
    )
    sys.exit(for_each(found, visit, style, jobs))


def _upgrade(layout: Layout, target: Target, **keywords: Any) -> Outcome:
    return Outcome.of_receipt(upgrade_layout(target.store, layout, **keywords, **target.keywords))


def _list_steps(layout: Layout, style: str) -> None:
    variants = [layout.for_engine(engine) for engine in layout.engines] or [layout]
    found = (step for each in variants for step in find_steps(each).values())
    steps = {step.script.source: step for step in sorted(found, key=lambda step: step.version)}
    if not steps and style == "text":
        say(f"{layout} has no steps")
    for source, step in steps.items():
        day, version = removable_after(step, layout.engine), step.version
        removable = day is not None and day < date.today()
        if style == "json":
            facts: dict[str, object] = {
                "removable_after": day and day.isoformat(),
                "removable": removable,
            }
            facts |= {"from_version": step.from_version} if step.from_version else {}
            say(json.dumps({"version": version or "legacy", "source": source, **facts}))
            continue
        span = f"{step.start} to {version}" if version else "legacy"
        note = f"  removable after {day}{': it can go now' if removable else ''}" if day else ""
        say(f"{span:<8}  {source}{note}")
