"""What the API's errors mean. SQLite's own come as HTTP 400 from D1, and as 500 from wrangler."""

from __future__ import annotations

from typing import Any

from layout.engines.base import Fault, Session

RATE_LIMITED = 429
_STATEMENTS_FAULT = {
    f"SQLITE_{name}" for name in ("ERROR", "AUTH", "CONSTRAINT", "MISMATCH", "RANGE", "TOOBIG")
}
# Cloudflare says to retry by an error's words, whatever its status.
_PASSING = (
    "Network connection lost",
    "storage caused object to be reset",
    "reset because its code was updated",
    "Cannot resolve D1 DB due to transient issue",
    "Replica disconnected from primary",
)
_CHECK_TOKEN = "Check CLOUDFLARE_API_TOKEN. It needs D1 Read on this account, or D1 Edit to write."
_ADVICE = {
    401: _CHECK_TOKEN,
    403: _CHECK_TOKEN,
    404: "Check the ids of the account and the database. A database's name will not do.",
}


def fault_of(session: Session[Any], error: BaseException) -> Fault:
    if session.code_of(error) not in _STATEMENTS_FAULT:
        return Fault.OUTAGE
    if "no such table" in str(error):
        return Fault.NO_TABLE
    return Fault.NO_COLUMN if "no such column" in str(error) else Fault.STATEMENT


def explain(session: Session[Any], error: Any) -> str:
    problem = f"HTTP {error.status}: {error}" if error.status else str(error)
    if may_pass(session, error):
        return f"{problem}. Try again, or allow a timeout above {session.options.timeout:g} s."
    return f"{problem}. {_ADVICE[error.status]}" if error.status in _ADVICE else problem


def may_pass(session: Session[Any], error: Any) -> bool:
    if code := session.code_of(error):
        return bool(code == "SQLITE_BUSY")
    if any(words in str(error) for words in _PASSING):
        return True
    return error.status in (None, 408, 409, RATE_LIMITED) or error.status >= 500
