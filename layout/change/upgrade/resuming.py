"""What an earlier attempt has left to do, and whether it is safe to do that."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from layout.change.loading import Loaded
from layout.change.record import is_marked, mark_of, recorded, require_repeatable
from layout.engines.steps.edits import Edits
from layout.model.errors import UpgradeError
from layout.model.header import Header
from layout.model.progress import Progress, lasting_in, progress_in, with_progress

_MOST_LISTED = 20


def require_safe(steps: Sequence[Loaded], header: Header | None, edits: Edits) -> None:
    """Refuse steps that would run again what has committed, or pass over what has not."""
    progress = progress_in(header)
    if progress and progress.is_backing_out:
        raise UpgradeError("a repair has begun to take it back. Finish that first")
    if progress and progress.has_begun and steps:
        _require_resumable(steps[0], progress, edits)
    for step in steps:
        _require_undone(step, header)


def _require_resumable(step: Loaded, progress: Progress, edits: Edits) -> None:
    if progress.is_sql not in (None, step.is_sql):
        language = "SQL" if progress.is_sql else "Python"
        raise UpgradeError(f"{step.name}: it began as a step in {language}, and must end as one")
    if not step.is_sql:
        if progress.has_written:
            require_repeatable(step)
        return
    statements = recorded(step, edits)
    pairs = zip(statements, progress.committed, strict=False)
    if len(statements) >= len(progress.committed) and all(is_marked(*pair) for pair in pairs):
        return
    texts = {mark_of(each).digest: " ".join(each.sql.split()) for each in statements}
    listed = [f"  {texts.get(mark.digest, mark.label):.200}" for mark in progress.committed]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"  and {len(listed) - _MOST_LISTED:,} more"]
    problem = f"{step.name}: it no longer begins with the statements that have committed:"
    way_out = "Put them back as they were, and make any change below them."
    raise UpgradeError("\n".join([problem, "", *listed, "", way_out]))


def _require_undone(step: Loaded, header: Header | None) -> None:
    """A repair that backs out of an unfinished upgrade takes no change to rows back."""
    digests = (
        {mark_of(statement).digest for statement in step.statements} if lasting_in(header) else ()
    )
    for each in lasting_in(header):
        is_there = (
            each.statement.digest in digests if step.is_sql else not step.directives.is_repeatable
        )
        if header and each.version == (step.version or each.version) and is_there:
            raise UpgradeError(
                f"{step.name}: {each.statement.label} changed {each.name} in an attempt that a "
                "repair has backed out of, and a repair puts no values back. If they are still "
                "changed, take that write out of the step. If you have undone it, or it does no "
                f"harm to make it again, say so: layout repair STORE --allow-loss {each.name}"
            )


def left_of(steps: Sequence[Loaded], progress: Progress | None, edits: Edits) -> list[Loaded]:
    """Without the statements of the first step that have committed."""
    if not (steps and progress and progress.has_begun and steps[0].is_sql):
        return list(steps)
    done = {id(each) for each in recorded(steps[0], edits)[: len(progress.committed)]}
    groups = [[each] for each in steps[0].statements if id(each) not in done]
    return [steps[0]._replace(groups=groups), *steps[1:]]


def reopened(header: Header, last: Callable[[], Loaded], edits: Edits) -> Header:
    """A SQL step that had ended, and has been given more statements since, goes on with those."""
    progress = progress_in(header)
    if not (progress and progress.is_complete and progress.is_sql and progress.step == last().name):
        return header
    if len(recorded(last(), edits)) <= len(progress.committed):
        return header
    progress = progress._replace(
        is_complete=False, records=progress.records[:-1], renames=progress.renames[:-1]
    )
    return with_progress(header._replace(layout_version=header.layout_version - 1), progress)
