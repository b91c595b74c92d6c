"""What an earlier attempt has left to do, and whether it is safe to do that."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from layout.change.observers.record import is_marked, mark_of, recorded, require_repeatable
from layout.change.steps.loading import Loaded
from layout.engines.steps.edits import Edits
from layout.model.change.progress import Lasting, Progress, lasting_in, progress_in, with_progress
from layout.model.errors import UpgradeError
from layout.model.header import Header
from layout.model.text import fold
from layout.sql.head import DEFINES
from layout.sql.statement import Statement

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
        _require_no_temporaries(statements, len(progress.committed))
        return
    texts = {mark_of(each).digest: " ".join(each.sql.split()) for each in statements}
    listed = [f"  {texts.get(mark.digest, mark.label):.200}" for mark in progress.committed]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"  and {len(listed) - _MOST_LISTED:,} more"]
    problem = f"{step.name}: it no longer begins with the statements that have committed:"
    way_out = "Put them back as they were, and make any change below them."
    raise UpgradeError("\n".join([problem, "", *listed, "", way_out]))


def _require_no_temporaries(statements: Sequence[Statement], committed: int) -> None:
    """They went with their session, and a table of the same name could take their writes."""
    made = (each for each in statements[:committed] if each.verb == "CREATE")
    for name in {s.head.key for s in made if s.head.is_temporary}:
        users = [s for s in statements if any(token.key == name for token in s.tokens)]
        done = [each for each in users if each in statements[:committed]]
        following = users[len(done) :]
        if following and done[-1].verb != "DROP" and following[0].verb not in ("CREATE", "DROP"):
            raise UpgradeError(
                f"{following[0].location}: the temporary table {name} went with the session that "
                "made it. Make it again, below the statements that have committed."
            )


def _require_undone(step: Loaded, header: Header | None) -> None:
    """A repair that backs out of an unfinished upgrade takes no change to rows back."""
    for each in lasting_in(header):
        if each.version != (step.version or each.version) or step.directives.is_repeatable:
            continue
        if not step.is_sql or any(_may_repeat(statement, each) for statement in step.statements):
            raise UpgradeError(
                f"{step.name}: {each.statement.label} changed {each.name} in an upgrade that a "
                "repair has backed out of, and a repair puts no values back. If they are still "
                "changed, take that write out of the step. If you have undone it, or it does no "
                f"harm to make it again, say so: layout repair STORE --allow-loss {each.name}"
            )


def _may_repeat(statement: Statement, change: Lasting) -> bool:
    """It may have been respelled since, so a like statement on the same names counts too."""
    if mark_of(statement).digest == change.statement.digest:
        return True
    verb = change.statement.label.partition(" ")[0]
    if verb in DEFINES:
        is_alike = statement.verb == verb and not statement.words.isdisjoint({"DROP", "USING"})
    else:
        is_alike = statement.verb not in DEFINES
    names = {fold(change.table.rpartition(".")[2])}
    if change.column and verb not in ("DROP", "DELETE", "TRUNCATE"):
        names.add(fold(change.column))
    return is_alike and names <= {fold(token.key) for token in statement.tokens}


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
    return with_progress(header._replace(layout_version=last().start), progress)
