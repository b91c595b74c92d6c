"""What becomes of a driver's error that nothing has dealt with: it is never a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from layout.engines.base import Fault, Session
from layout.model.errors import InvalidLayoutError, LayoutError, NoScratchError, unavailable


@contextmanager
def diagnosed(session: Session[Any]) -> Iterator[Any]:
    """Open a session, and let no error of its driver's out."""
    try:
        with session.opened() as opened:
            yield opened
    except session.Error as error:
        raise timed_diagnosis(session, error) from error
    except NoScratchError as error:
        if not (session.layout and session.layout.advice):
            raise
        problem = (
            f"{session.layout} has no frozen rendering that fits, and there is no scratch area"
        )
        raise NoScratchError.about(session.label, f"{problem}.\n{session.layout.advice}") from error


def timed_diagnosis(session: Session[Any], error: BaseException) -> LayoutError:
    """Where it was the session's own timeout that limited each wait for a lock."""
    return diagnosis(session, error, f" after {session.options.timeout:g} s")


def diagnosis(session: Session[Any], error: BaseException, waited: str = "") -> LayoutError:
    fault, problem = session.fault_of(error), session.engine.errors.explain(session, error)
    if fault is Fault.MISUSE:
        return InvalidLayoutError(f"the connection cannot be used: {problem}")
    if fault is Fault.LOCKED:
        problem = f"still locked{waited} ({problem}). Try again, or allow a longer timeout."
    return unavailable(session.label, problem)
