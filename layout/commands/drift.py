"""Many drifted stores in about a screen: each difference once, with the stores that have it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import click

from layout.gate import advice
from layout.model.report import (
    OF_STORE,
    Difference,
    Report,
    blocking,
    not_checked,
    some_of,
    title_of,
)
from layout.model.text import plural
from layout.model.urls import redacted

_MOST_DIFFERENCES, _MOST_NAMED = 15, 3


def summed_up(reports: Sequence[Report]) -> Iterator[str]:
    kinds: defaultdict[object, list[Report]] = defaultdict(list)
    for report in reports:
        kinds[report.verdict, report.header and report.header.layout_version].append(report)
    for alike in kinds.values():
        yield _summary(alike) if len(alike) > 1 else str(alike[0])


def _summary(reports: list[Report]) -> str:
    first = reports[0]
    stores: defaultdict[str, list[str]] = defaultdict(list)
    for report in reports:
        for title in _titles(blocking(report.differences)):
            stores[title].append(report.store)
    commonest = sorted(stores.items(), key=lambda each: -len(each[1]))
    lines = [line for each in commonest[:_MOST_DIFFERENCES] for line in _lines(*each)]
    if rest := commonest[_MOST_DIFFERENCES:]:
        lines.append(f"  and {plural(len(rest), 'more difference')}, which --format json lists")
    lines += not_checked([*dict.fromkeys(each for r in reports for each in r.unchecked)])
    version = f"version {first.header.layout_version}" if first.header else "their version"
    differences = (each for report in reports for each in report.differences)
    is_older = first.reason == "older"
    return "\n\n".join(
        [
            f"{plural(len(reports), 'store')}: {first.verdict}: they differ from {version}",
            "\n".join(lines),
            "No store was changed. " + advice.for_drift(_command(), differences, is_older=is_older),
        ]
    )


def _titles(differences: Sequence[Difference]) -> Iterator[str]:
    tables: defaultdict[str, list[str]] = defaultdict(list)
    for each in differences:
        tables[title_of(each, OF_STORE)] += (
            [each.table] if each.table and each.kind != "missing" else []
        )
    for title, named in tables.items():
        yield f"{title} (on {some_of([*dict.fromkeys(named)], _MOST_NAMED)})" if named else title


def _lines(title: str, stores: list[str]) -> Iterator[str]:
    yield f"  {title}: {plural(len(stores), 'store')}"
    yield f"    {some_of(stores, _MOST_NAMED)}"


def _command() -> str:
    """With the arguments of the command that is running."""
    given = click.get_current_context().params
    stores = [redacted(store) for store in given["stores"]]
    return advice.command(
        "repair",
        *(stores if len(stores) <= _MOST_NAMED else ["STORE..."]),
        *(part for pattern in given["patterns"] for part in ("--glob", pattern)),
        layout=given["path"],
        schema=given["schema"],
        scratch=given["scratch"] and redacted(given["scratch"]),
    )
