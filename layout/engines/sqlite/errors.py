"""What SQLite's errors mean."""

from __future__ import annotations

from layout.drivers.sqlite import SqliteConnection
from layout.engines.base import Fault, Session

ERROR, BUSY, LOCKED, INTERRUPT, CORRUPT, FULL, CANTOPEN, PROTOCOL = 1, 5, 6, 9, 11, 13, 14, 15
TOOBIG, CONSTRAINT, MISMATCH, AUTH, RANGE, NOTADB = 18, 19, 20, 23, 25, 26

_STATEMENTS_FAULT = (0, ERROR, LOCKED, TOOBIG, CONSTRAINT, MISMATCH, RANGE)  # 0 is the driver's
_MID_RECOVERY = (264, 1288)  # READONLY_RECOVERY and READONLY_CANTINIT: the -shm is being set up
_READONLY_ROLLBACK, _READONLY_DIRECTORY = 776, 1544


def fault_of(session: Session[SqliteConnection], error: BaseException) -> Fault:
    code = session.code_of(error)
    if code not in _STATEMENTS_FAULT:
        return Fault.LOCKED if code == BUSY else Fault.OUTAGE
    if not code and session.driver.is_misuse(error):
        return Fault.MISUSE
    if "no such table" in str(error):
        return Fault.NO_TABLE
    return Fault.NO_COLUMN if "no such column" in str(error) else Fault.STATEMENT


def explain(session: Session[SqliteConnection], error: BaseException) -> str:
    problem, extended = str(error), session.driver.code_of(error)
    if extended == _READONLY_ROLLBACK:
        problem = (
            "a crash left a transaction unfinished, and reading alone cannot undo it. "
            "Keep the -journal file; the application or `layout init` recovers on opening."
        )
    elif session.code_of(error) == CANTOPEN or extended == _READONLY_DIRECTORY:
        problem += ". Check the permissions of the file and its folder."
    if session.in_callers_transaction and not session.connection.in_transaction:
        problem += ". SQLite rolled back the connection's open transaction."
    return problem


def may_pass(session: Session[SqliteConnection], error: BaseException) -> bool:
    is_locked = session.code_of(error) in (BUSY, LOCKED, PROTOCOL)
    return is_locked or session.driver.code_of(error) in _MID_RECOVERY
