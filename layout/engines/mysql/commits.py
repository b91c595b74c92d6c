"""Running statements under the lock, and committing them along the way, for the journal."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any
from zlib import crc32

from layout.drivers.servers import Result
from layout.engines.mysql import errors, repairs
from layout.engines.mysql.execution import execute
from layout.engines.mysql.secrecy.unfinished import Secrets
from layout.engines.mysql.session import COMMIT, ROLLBACK, MysqlSession
from layout.engines.mysql.statement import variables
from layout.model.change.progress import KEY
from layout.model.errors import LostCommitError, unavailable
from layout.model.header import TABLE, Header, to_row
from layout.sql.dialects import MYSQL
from layout.sql.statement import Statement
from layout.sql.tokens import VARIABLE

Send = Callable[[Statement], Result | None]

_CONFLICT = "a commit conflicted with another node's, and was rolled back. Try again."
_REWRITE = f"""UPDATE {TABLE} SET {", ".join(f"{column} = %s" for column in Header._fields[:-1])},
    details = CONCAT(LEFT(details, %s), %s)
WHERE name = %s AND CRC32(LEFT(details, %s)) = %s"""


class Commits:
    def __init__(self, session: MysqlSession, renew_lease: Callable[[], None] | None) -> None:
        self._session, self._renew_lease = session, renew_lease
        self._variables: dict[str, None] = {}
        self._before_step: dict[str, object] = {}  # the system variables that it may have changed
        self._overdue: dict[str, object] = {}  # those that cannot change during a transaction
        self._secrets = Secrets(session)
        self._recorder = _Recorder(session)
        self.is_void = False
        self._note_commit()

    def commit(self) -> None:
        if self.is_void:
            raise unavailable(self._session.label, "the server rolled the step back")
        with self._session.unless([errors.DEADLOCK]):
            if self._renew_lease:
                self._renew_lease()
            self._session.run(COMMIT)
            overdue, self._overdue = self._overdue, {}
            self._session.assign(overdue)
            return self._note_commit()
        # On Galera, it is enough that another node tried to create the lease just then.
        self.is_void = True
        raise LostCommitError.repeating(unavailable(self._session.label, _CONFLICT))

    def rewrite_record(self, header: Header) -> bool:
        return self._recorder.rewrite(header)

    def void(self) -> None:
        """The server has rolled back rows that a step believes written."""
        self.is_void = True

    def _note_commit(self) -> None:
        """Only a scratch area that shares the connection needs to know."""
        session = self._session
        self.writes_committed = None if session.connection.has_another else session.writes()

    def roll_back(self) -> bool:
        self.is_void = False
        self._session.run(ROLLBACK)
        warnings = self._session.run("SHOW WARNINGS")  # MyISAM keeps its rows
        return any(code == errors.PARTLY_ROLLED_BACK for _, code, _ in warnings)

    def repairing(self, layout: str) -> AbstractContextManager[None]:
        return repairs.announced(self._session, layout)

    def variables(self) -> dict[str, Any]:
        found = {n: _to_json(v) for n, v in self._session.values(list(self._variables)).items()}
        return self._secrets.of_variables(found)

    def restore(self, stored: Mapping[str, Any]) -> None:
        stored = {name: self._secrets.revealed(value) for name, value in stored.items()}
        names = [name for name in stored if [t.kind for t in MYSQL.scan(name)] == [VARIABLE]]
        self._track(names)
        self._session.assign(
            {name: _from_json(stored[name]) for name in names if self.has_set(name)}
        )

    def has_set(self, variable: str) -> bool:
        return variable in self._variables

    def _track(self, names: Iterable[str]) -> None:
        found = self._session.track(list(names))
        self.note_settings(n for n in found if n.startswith("@@") and n != "@@last_insert_id")
        self._variables |= dict.fromkeys(found)

    def note_settings(self, names: Iterable[str]) -> None:
        """Note the values to which `reset_settings` takes these system variables back."""
        values = self._session.values([name for name in names if name not in self._before_step])
        if "@@timestamp" in values:
            values["@@timestamp"] = 0  # this lets the clock run
        self._before_step |= values

    def disown(self, name: str) -> None:
        """If a system variable is as it was before the step, count it as never set."""
        if self._session.values([name])[name] == self._before_step[name]:
            del self._variables[name]

    def reset_settings(self) -> None:
        session, before, self._before_step = self._session, self._before_step, {}
        self._variables = {name: None for name in self._variables if name not in before}
        for name, value in session.values(list(before)).items():
            if value != before[name]:
                self._overdue[name] = before[name]
                with suppress(session.Error):
                    session.assign({name: before[name]})
                    del self._overdue[name]

    def run(self, statement: Statement, send: Send | None = None) -> Result | None:
        """Run a statement that the next commit will keep."""
        self._track(variables(statement))
        return send(statement) if send else execute(self._session, statement)


class _Recorder:
    """Writes an upgrade's record without the rest of its header. That is done twice for each
    statement, and the rest is as large as the schema. The record's key sorts last, so the server
    can keep all of the text that comes before it."""

    def __init__(self, session: MysqlSession) -> None:
        self._session = session
        self._rest: dict[str, Any] = {}
        self._length = self._checksum = 0  # of the text before the record

    def rewrite(self, header: Header) -> bool:
        """False if nothing was written, as when the stored header differs in more than that."""
        rest = {key: value for key, value in header.details.items() if key != KEY}
        if not rest or KEY not in header.details:
            return False
        if rest != self._rest:
            text = json.dumps(rest, sort_keys=True).removesuffix("}") + ", "
            self._rest, self._length, self._checksum = rest, len(text), crc32(text.encode())
        *columns, record = to_row(header._replace(details={KEY: header.details[KEY]}))
        values = *columns, self._length, str(record)[1:], header.name, self._length, self._checksum
        self._session.impose({})
        return self._session.connection.execute(_REWRITE, values).rowcount == 1


def _to_json(value: object) -> object:
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    return value if isinstance(value, int | float | None) else str(value)


def _from_json(value: Any) -> object:
    return bytes.fromhex(value["hex"]) if isinstance(value, dict) else value
