"""Which steps take a refused store to the layout, if any do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from layout.gate import advice
from layout.gate.verdicts import Assessment, as_version, refusal
from layout.model.change.progress import progress_in
from layout.model.errors import LayoutDriftError
from layout.model.report import Difference, Report, Verdict, blocking
from layout.model.text import plural
from layout.source.steps import FOLDER, LEGACY, StepSource, folder_of, starts_of


class Route(NamedTuple):
    start: int | None  # None for a store of no known version
    steps: Sequence[StepSource]
    committed: Sequence[StepSource] = ()  # what an interrupted upgrade may have run already
    extra_columns: Sequence[str] = ()  # tolerated in the store, and so unknown to the steps


def find_route(
    assessment: Assessment, report: Report, steps: Mapping[int, StepSource]
) -> Route | None:
    """None for a store that only lacks its header. Raises the refusal if there is no way."""
    layout, header = assessment.layout, report.header
    progress = progress_in(header)
    resuming = progress is not None
    if not resuming and report.reason not in ("older", "retired", "unversioned"):
        _refuse(assessment, report)
    if header is None:
        start = _version_of_headerless(assessment, report)
    else:
        start = None if progress and progress.is_legacy else header.layout_version
    if start is None:
        return Route(None, [steps[LEGACY]]) if LEGACY in steps else _refuse(assessment, report)
    if start == layout.version and not resuming:
        matches = report.reason == "unversioned" and not blocking(report.differences)
        return None if matches else _refuse(assessment, report)
    if start > layout.version:
        _refuse(assessment, report)
    if start < layout.version and start not in starts_of(steps):
        way_out = advice.for_anyone(layout, _no_step(assessment, start, steps))
        _refuse(assessment, report, None if report.reason == "retired" else way_out)
    ahead = [step for version, step in steps.items() if version > start]
    if resuming:
        return Route(start, ahead, [step for version, step in steps.items() if version <= start])
    extra_columns = [
        f"{difference.name}.{difference.column}"
        for difference in _check_against_snapshot(assessment, report, start)
        if difference.kind == "extra" and difference.column is not None
    ]
    return Route(start, ahead, extra_columns=extra_columns)


def _version_of_headerless(assessment: Assessment, report: Report) -> int | None:
    if assessment.survey.marker:
        return assessment.survey.marker.version
    if len(versions := assessment.recognise()) > 1:
        _refuse(assessment, report)  # it is not known which steps its rows need
    return versions[-1] if versions else None


def _no_step(assessment: Assessment, start: int, steps: Mapping[int, StepSource]) -> str:
    starts = starts_of(steps)
    if starts and start < (oldest := min(starts)):
        skipping = f"\nIf no version lies between, give that step the line `-- from: {start}`."
        return (
            f"The oldest step starts from version {oldest}. "
            f"First bring the store to version {oldest} with an earlier release."
        ) + (skipping if oldest - start > 1 else "")
    if starts:
        return f"No step starts from version {start}: the steps skip it."
    folder, goal = folder_of(assessment.layout) or FOLDER, assessment.layout.version
    adding = f"No step takes it from version {start}: add {folder}/{start + 1:04}_name.sql"
    skipping = f", or {goal:04}_name.sql with the line `-- from: {start}`"
    return f"{adding}{skipping if goal - start > 1 else ''}."


def _check_against_snapshot(
    assessment: Assessment, report: Report, start: int
) -> Sequence[Difference]:
    """Refuse a store that is not the version it claims. Return the tolerated differences."""
    snapshot = assessment.layout.snapshot_of(start)
    if snapshot is None:
        return ()
    header, marker = report.header, assessment.survey.marker
    record_format = header.record_format if header else marker and marker.record_format
    if record_format not in (None, snapshot.record_format):
        summary = f'its records are "{record_format}"; {snapshot} has "{snapshot.record_format}"'
        refused = refusal(assessment.store, "record-format", summary)
        _refuse(assessment, refused._replace(header=header))
    if assessment.is_as_frozen(reached := as_version(assessment.layout, snapshot)):
        return ()
    assessment.store.expected.renderings.complete(reached)
    differences = assessment.drift_from(start)
    if count := len(blocking(differences)):
        if report.reason == "retired":
            _refuse(assessment, report)
        drift = report._replace(
            verdict=Verdict.CORRUPT,
            reason="drift",
            differences=differences,
            summary=f"{plural(count, 'difference')} from {snapshot}, which it claims to be",
            advice=f"{advice.UNCHANGED} The steps were written for that version as it was frozen.\n"
            + advice.for_user(assessment.layout, assessment.way_back(differences, start)),
            offers_repair=assessment.store.is_changeable and not assessment.layout.advice,
        )
        raise LayoutDriftError.of(drift)
    return differences


def _refuse(assessment: Assessment, report: Report, way_out: str | None = None) -> NoReturn:
    if way_out:
        report = report._replace(advice=f"{advice.UNCHANGED} {way_out}", offers_repair=False)
    assessment.with_evidence(report).require_compatible()
    raise AssertionError("a compatible store needs no route")
