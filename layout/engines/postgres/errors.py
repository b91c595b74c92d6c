"""What PostgreSQL's errors mean."""

from layout.drivers.postgres import PostgresConnection
from layout.engines.base import Fault, Session

INVALID_PARAMETER = "22023"
FAILED_TRANSACTION = "25P02"
IN_TRANSACTION, NEW_ENUM_VALUE, DEADLOCK, LOCKED = "25001", "55P04", "40P01", "55P03"
VIOLATIONS = ("23503", "23505", "23514", "23P01", "P0001")  # that a deferred check can find
READ_ONLY = "25006"
DENIED = "42501"
NO_OBJECT, NO_FUNCTION, NO_TABLE = "42704", "42883", "42P01"
NO_COLUMN, WRONG_KIND = "42703", "42809"
NO_SCHEMA = "3F000"
NOT_A_HEADER = (NO_SCHEMA, NO_TABLE, NO_COLUMN, WRONG_KIND)
DUPLICATES = ("42710", "42P06")  # of an object, and of a schema

_FAULTS = {
    NO_TABLE: Fault.NO_TABLE,
    NO_SCHEMA: Fault.NO_TABLE,
    NO_COLUMN: Fault.NO_COLUMN,
    WRONG_KIND: Fault.NO_COLUMN,  # it is an index or a type, and has none to read
    LOCKED: Fault.LOCKED,
}
# Classes that blame the server, the connection or the role rather than the statement.
_OUTAGES = ("08", READ_ONLY, "28", DENIED, "53", "57", "58", "F0", "XX")


def fault_of(session: Session[PostgresConnection], error: BaseException) -> Fault:
    code = session.code_of(error) or ""
    if code == NO_TABLE and "FROM-clause" in str(error):  # a wrong alias has the same code
        return Fault.STATEMENT
    if code.startswith("40"):
        return Fault.CONFLICT
    return _FAULTS.get(code, Fault.OUTAGE if code.startswith(_OUTAGES) else Fault.STATEMENT)


def explain(session: Session[PostgresConnection], error: BaseException) -> str:
    """With the server's hint, which for an outage names the setting to change."""
    words, hint = session.driver.words_of(error), session.driver.hint_of(error)
    return f"{words}. {hint}" if hint else words
