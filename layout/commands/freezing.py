"""The command for a layout's history: snapshot."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from layout import Layout
from layout.change.agreement import archives_of, disagreements
from layout.change.snapshots import Archive, Problem, default_folder, require_authored
from layout.commands import options as shared
from layout.commands.output import say
from layout.commands.results import annotation
from layout.engines.base import Options
from layout.engines.ddl import Hazard
from layout.model.report import OF_SNAPSHOT, describe
from layout.model.text import plural, printable
from layout.source import project
from layout.store.scratches import Scratches


@click.command()
@shared.layout_path
@shared.snapshots_folder
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the layout may not ship.")
@click.option(
    "--strict", is_flag=True, help="With --check, also fail on hazards and missing steps."
)
@click.option("--amend", is_flag=True, help="Overwrite this version, if it was never released.")
@shared.formats("github")
@shared.authoring
def snapshot(
    path: str | None,
    prefix: str | None,
    snapshots: str | None,
    check: bool,
    strict: bool,
    amend: bool,
    style: str,
    options: Options,
    scratches: Scratches,
) -> None:
    """Freeze this version as snapshots/NAME/vN.sql.

    For a server, keep its rendering beside it, so that production needs no --scratch.
    """
    if check and amend:
        raise click.UsageError("--check and --amend cannot be used together")
    if strict and not check:
        raise click.UsageError("--strict goes with --check")
    layout = project.load(path, prefix)
    if not check:
        require_authored(layout)
    folder, leaving_out = folder_of_snapshots(layout, snapshots), layout.version if amend else None
    archives = archives_of(layout, folder, options, scratches, leaving_out)
    problems = []
    for archive in archives:
        found = _problems(archive, check, strict, style)
        if len(archives) > 1:
            found = [each._replace(summary=f"{archive.engine}: {each.summary}") for each in found]
        problems += found
    for problem in disagreements(archives):
        if check:
            problems.append(problem)
        else:
            _warn(f"{problem.summary}\n{problem.fix}", style)
    if refusals := [problem for problem in problems if check or problem.kind != "unfrozen"]:
        _print(refusals, style)
        sys.exit(1)
    for archive in archives:
        if archive.is_frozen:
            say(f"{layout} matches {archive.path}")
            for file in () if check else archive.render():
                say(f"wrote {file}")
        else:
            archive.freeze()
            say(f"{layout} is now frozen in {archive.path}")
        for warning in archive.unrendered():
            _warn(warning, style)


def _problems(archive: Archive, check: bool, strict: bool, style: str) -> list[Problem]:
    """Those of one engine. Its warnings are printed."""
    problems = archive.problems() if check else archive.conflicts()
    for location, warning in archive.warnings():
        _warn(warning, style, location)
    if check and not any(problem.kind == "steps" for problem in problems):
        problems += _of_hazards(archive.hazards, strict, style)
    if stranded := archive.stranded():
        if strict:
            problems.append(stranded)
        else:
            _warn(f"{stranded.summary}. {stranded.fix}", style)
    return problems


def folder_of_snapshots(layout: Layout, named: str | None) -> Path:
    if not named and layout.path is None:
        named = str(layout.snapshots or "snapshots")
    return Path(named) if named else default_folder(layout)


def _of_hazards(hazards: list[Hazard], strict: bool, style: str) -> list[Problem]:
    """Print them. They are a problem only under --strict."""
    for hazard in hazards:
        message, place = (
            f"hazard: {hazard.kind} {hazard.name}: {hazard.why}",
            hazard.statement.location,
        )
        if style == "text":
            say(printable(f"{place}: {message}"))
        else:
            say(annotation("error" if strict else "warning", "layout snapshot", message, place))
    summary = f"the steps have {plural(len(hazards), 'hazard')} that they have not accepted"
    fix = (
        "Avoid each one, or accept it in its step with the line `-- hazard: KIND NAME`, "
        'or in Python with `hazards = ["KIND NAME"]`.'
    )
    return [Problem("hazards", summary, fix)] if strict and hazards else []


def _warn(warning: str, style: str, location: str = "") -> None:
    if style == "text":
        say(f"warning: {location}: {warning}" if location else f"warning: {warning}", err=True)
    else:
        say(annotation("warning", "layout snapshot", warning, location))


def _print(problems: list[Problem], style: str) -> None:
    if style == "text":
        say("\n\n".join(map(str, problems)))
        return
    for problem in problems:
        for difference in problem.differences:
            message = describe([difference._replace(location=None)], OF_SNAPSHOT, indent="")
            say(annotation("error", "layout snapshot", message, difference.location))
        say(annotation("error", "layout snapshot", str(problem)))
