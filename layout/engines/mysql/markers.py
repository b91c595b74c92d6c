"""Running an application's `version_query`."""

from layout.engines.mysql import failures
from layout.engines.mysql.program import require_query
from layout.engines.mysql.session import ROLLBACK, Session, in_transaction
from layout.engines.protocol import Row
from layout.errors import InvalidLayoutError

_ABSENT = failures.NO_SUCH_TABLE, failures.NO_SUCH_COLUMN


def read_marker(session: Session, query: str) -> Row | None:
    require_query(query)
    # A function that it calls could write.
    is_nested = in_transaction(session.connection)
    session.run("SAVEPOINT _layout_marker" if is_nested else "START TRANSACTION")
    try:
        return next(iter(session.rows_unless(_ABSENT, query)), None)
    except session.Error as error:
        if failures.is_outage(error):
            raise
        raise InvalidLayoutError(f"version_query: {failures.words_of(error)}") from error
    finally:
        if session.connection.open:
            session.run("ROLLBACK TO SAVEPOINT _layout_marker" if is_nested else ROLLBACK)
