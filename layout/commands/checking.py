"""The commands that only read stores: check and diff."""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from layout import Layout, Verdict, check_layout
from layout.commands import options as shared
from layout.commands.results import Outcome, for_each
from layout.commands.targets import Target, expand, targets
from layout.engines.base import Options
from layout.gate.verbs import judge_objects
from layout.model.ownership import is_pattern
from layout.model.report import OF_STORE, OF_TWO_STORES, blocking, describe, not_checked
from layout.model.text import plural, printable
from layout.model.urls import is_url
from layout.source import project
from layout.store import connect

if TYPE_CHECKING:
    from layout.gate.against import Standard


@click.command()
@shared.many_stores
@shared.layout_path
@shared.formats("json", "github")
@click.option("--allow-fresh", is_flag=True, help="Exit 0 for a missing or empty store.")
@click.option("--integrity", is_flag=True, help="Also check every page, row and foreign key.")
@shared.jobs
@shared.connecting
def check(
    stores: tuple[str, ...],
    patterns: tuple[str, ...],
    path: str | None,
    prefix: str | None,
    style: str,
    allow_fresh: bool,
    integrity: bool,
    jobs: int,
    options: Options,
) -> None:
    """Give the verdict on each store. Writes nothing.

    A STORE may also be a folder, or - to read paths from standard input.
    """
    visit = partial(_check, project.load(path, prefix), allow_fresh, integrity)
    found = targets(expand(stores, patterns), options)
    sys.exit(for_each(found, visit, style, jobs, writes=False))


def _check(layout: Layout, allow_fresh: bool, integrity: bool, target: Target) -> Outcome:
    report = check_layout(target.store, layout, integrity=integrity, **target.keywords)
    if allow_fresh and report.verdict is Verdict.FRESH:
        return Outcome.of_report(report._replace(advice=""))._replace(code=0)
    return Outcome.of_report(report)


@click.command()
@shared.many_stores
@shared.layout_path
@shared.formats("json", "github")
@click.option("--against", metavar="OTHER_STORE", help="Compare with this store, not a layout.")
@shared.jobs
@shared.connecting
def diff(
    stores: tuple[str, ...],
    patterns: tuple[str, ...],
    path: str | None,
    prefix: str | None,
    style: str,
    against: str | None,
    jobs: int,
    options: Options,
) -> None:
    """List how each store's objects differ, whatever its header says.

    Exits 0 if there are no differences but tolerated ones, and otherwise 1.
    """
    if against is None:
        layout = project.load(path, prefix)
        visit = partial(_diff, layout, str(layout))
    elif path is not None or prefix is not None:
        given = "--prefix" if path is None else "--layout"
        raise click.UsageError(f"--against and {given} cannot be used together")
    else:
        from layout.gate.against import Standard  # the usual check compares nothing

        # With a pattern, the tenants are held against the schema that the other URL leads to.
        other = Target(
            against, options._replace(schema=None) if is_pattern(options.schema) else options
        )
        visit = partial(_diff, Standard(against, other.options), other.label)
    found = targets(expand(stores, patterns), options)
    sys.exit(for_each(found, visit, style, jobs, writes=False))


def _diff(standard: Layout | Standard, name: str, target: Target) -> Outcome:
    if isinstance(standard, Layout):
        with connect(target.store, standard, target.options) as db:
            report = judge_objects(db, standard)
        found, unchecked, wording = report.differences, report.unchecked, OF_STORE
    else:
        found, unchecked = standard.differences(target.store, target.options)
        wording = OF_TWO_STORES
    label, store, count = target.label, target.address, len(blocking(found))
    outcome = f"{plural(count, 'difference') if count else 'no differences'} from {name}"
    summary = printable(outcome)
    if found and not count:
        summary += " but tolerated ones"
    if not is_url(store) and not os.path.exists(store):
        summary += ": there is no such file"
    paragraphs = summary, describe(found, wording), "\n".join(not_checked(unchecked))
    return Outcome(
        label,
        code=1 if count else 0,
        word="different" if count else "matching",
        text=lambda: "\n\n".join(filter(None, paragraphs)),
        fields=lambda: {
            "store": label,
            "differences": [d.documented() for d in found],
            "unchecked": unchecked,
        },
        differences=found,
        notable=bool(unchecked),
    )
