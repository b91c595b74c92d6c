"""A job queue that keeps its tables in its user's database. docs/libraries.md describes it."""

from importlib.resources import files

from layout import Layout, ensure_layout, upgrade_layout, write_transaction

LAYOUT = Layout.load(files(__name__) / "statements")


def install(database, prefix="jobq_"):
    """Create the tables, or bring them to this release."""
    return upgrade_layout(database, LAYOUT.with_prefix(prefix))


class Queue:
    """On a DB-API connection. `mark` is its driver's placeholder."""

    def __init__(self, connection, prefix="jobq_", mark="%s"):
        self._connection, self._mark = connection, mark
        self._layout, self._jobs = LAYOUT.with_prefix(prefix), f"{prefix}jobs"
        ensure_layout(connection, self._layout)

    def put(self, payload, priority=0):
        with write_transaction(self._connection, self._layout):
            self._run(
                f"INSERT INTO {self._jobs} (payload, priority) VALUES (?, ?)", payload, priority
            )

    def take(self):
        """Remove the most urgent job and return its payload. None if there is no job."""
        while True:
            with write_transaction(self._connection, self._layout):
                query = f"SELECT id, payload FROM {self._jobs} ORDER BY priority DESC, id LIMIT 1"
                if not (found := self._run(query).fetchall()):
                    return None
                ((number, payload),) = found
                # Another worker may have taken it meanwhile.
                if self._run(f"DELETE FROM {self._jobs} WHERE id = ?", number).rowcount:
                    return payload

    def _run(self, sql, *parameters):
        cursor = self._connection.cursor()
        cursor.execute(sql.replace("?", self._mark), parameters)
        return cursor
