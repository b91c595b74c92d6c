"""The snapshots of one layout on each of its engines, and what must hold between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from layout.change.snapshots import Archive, Problem
from layout.engines.base import Options
from layout.source import Layout, engine_of, files
from layout.store.scratches import Scratches


def archives_of(
    layout: Layout,
    folder: Path,
    options: Options,
    scratches: Scratches,
    leaving_out: int | None = None,
) -> list[Archive]:
    usual = engine_of(layout, layout.frozen_versions(files.place(folder), leaving_out))
    return [
        Archive(each, folder, scratches.options_for(each, options), leaving_out=leaving_out)
        for each in scratches.variants(layout, usual)
    ]


def disagreements(archives: Sequence[Archive]) -> list[Problem]:
    """The tables and columns that only some engines have, and the steps that only some have."""
    if len(archives) < 2:
        return []
    problems = []
    if lines := list(_unshared({each.engine: each.columns() for each in archives})):
        summary = "\n".join(
            ["the engines disagree on which tables and columns there are", "", *lines]
        )
        fix = "Make the same change in each twin, or put the table under `ignore`."
        problems.append(Problem("engines", summary, fix))
    served = {version for each in archives for version in each.starts() or ()}
    for archive in archives:
        if behind := sorted(served.intersection(archive.without_steps())):
            summary = f"{archive.engine} is left behind: it has no step from version {behind[-1]}"
            problems.append(Problem("engines", summary, "`layout plan --write` drafts it."))
    return problems


def _unshared(shapes: dict[str, dict[str, set[str]]]) -> Iterator[str]:
    for table in sorted(set().union(*shapes.values())):
        if lacking := [engine for engine, tables in shapes.items() if table not in tables]:
            yield f"  table {table} is missing on {' and '.join(lacking)}"
            continue
        columns = {engine: tables[table] for engine, tables in shapes.items()}
        for column in sorted(set().union(*columns.values())):
            if lacking := [engine for engine in columns if column not in columns[engine]]:
                yield f"  column {table}.{column} is missing on {' and '.join(lacking)}"
