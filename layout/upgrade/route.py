"""Which steps take a refused store to the layout, if any do."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

from layout import advice
from layout.errors import LayoutDriftError
from layout.header import UPGRADING
from layout.report import Report, Verdict, blocking
from layout.text import plural
from layout.upgrade.steps import FOLDER, LEGACY, StepSource, folder_of
from layout.verdicts import Hearing, as_version, refusal


class Route(NamedTuple):
    start: int | None  # None for a store of no known version
    steps: list[StepSource]  # none for a store that only lacks its header


def find_route(hearing: Hearing, report: Report, steps: dict[int, StepSource]) -> Route:
    """Raise the refusal unless there is a way from this store to the layout."""
    layout, header = hearing.layout, report.header
    resuming = header is not None and header.state == UPGRADING and "step" in header.details
    if not resuming and report.reason not in ("older", "retired", "unversioned"):
        _refuse(report)
    start = header.layout_version if header else _version_of_headerless(hearing, report, steps)
    if start is None:
        return Route(None, [steps[LEGACY]]) if LEGACY in steps else _refuse(report)
    if start == layout.version and not resuming:
        matches = report.reason == "unversioned" and not blocking(report.differences)
        return Route(start, []) if matches else _refuse(report)
    if start > layout.version:
        _refuse(report)
    if start < layout.version and start + 1 not in steps:
        _refuse(report, None if report.reason == "retired" else _no_step(hearing, start, steps))
    if not resuming:
        _check_against_snapshot(hearing, report, start)
    return Route(start, [step for version, step in steps.items() if version > start])


def _version_of_headerless(
    hearing: Hearing, report: Report, steps: dict[int, StepSource]
) -> int | None:
    if hearing.survey.marker:
        return hearing.survey.marker.version
    versions = hearing.recognise()
    if len(versions) > 1 and any(versions[0] < version <= versions[-1] for version in steps):
        # The objects are the same, so the steps between these versions change only rows.
        listed = " and ".join(map(str, versions))
        _refuse(
            report,
            f"Its objects match versions {listed}, so it is not known which steps its rows need.\n"
            "Say which it is with `layout adopt --version N`, then upgrade again.",
        )
    return versions[-1] if versions else None


def _no_step(hearing: Hearing, start: int, steps: dict[int, StepSource]) -> str:
    if numbered := [version for version in steps if version != LEGACY]:
        return (
            f"The oldest step starts from version {numbered[0] - 1}. "
            f"First bring the store to version {numbered[0] - 1} with an earlier release."
        )
    folder = folder_of(hearing.layout) or FOLDER
    return f"No step takes it from version {start}: add {folder}/{start + 1:04}_name.sql."


def _check_against_snapshot(hearing: Hearing, report: Report, start: int) -> None:
    snapshot = hearing.layout.frozen_versions().get(start)
    if snapshot is None:
        return
    header, marker = report.header, hearing.survey.marker
    record_format = header.record_format if header else marker and marker.record_format
    if record_format not in (None, snapshot.record_format):
        summary = f'its records are "{record_format}"; {snapshot} has "{snapshot.record_format}"'
        _refuse(refusal(hearing.store, "record-format", summary)._replace(header=header))
    differences = hearing.differences(as_version(hearing.layout, snapshot))
    if count := len(blocking(differences)):
        if report.reason == "retired":
            _refuse(report)
        drift = report._replace(
            verdict=Verdict.CORRUPT,
            reason="drift",
            differences=differences,
            summary=f"{plural(count, 'difference')} from {snapshot}, which it claims to be",
            advice=f"{advice.UNCHANGED} The steps were written for that version as it was frozen.\n"
            "Undo the change to the store, or restore a backup.",
        )
        raise LayoutDriftError(str(drift), drift)


def _refuse(report: Report, way_out: str | None = None) -> NoReturn:
    if way_out:
        report = report._replace(advice=f"{advice.UNCHANGED} {way_out}")
    report.require_compatible()
    raise AssertionError("a compatible store needs no route")
