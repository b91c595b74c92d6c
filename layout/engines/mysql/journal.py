"""The header while the lock is held: what has committed, and what may have.

Rows commit together with their record. DDL cannot, so it is announced first, with a digest of what
it is about to change: whoever resumes can then tell whether it ran. An unfinished header has

    details["progress"] = {"variables": {name: value}, "announced": [[statement, before], ...]}

and an initialisation adds "done", "counters" and "found" to that.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any

from layout.engines.mysql import failures, headers, inventory, lexical
from layout.engines.mysql.session import COMMIT, ROLLBACK, UNICODE, Session
from layout.engines.mysql.statement import Statement
from layout.engines.protocol import Parameters
from layout.header import INITIALISING, Header, from_row

_KEY = "progress"


class Journal:
    def __init__(self, session: Session, renew_lock: Callable[[], None]) -> None:
        self.session, self._renew_lock = session, renew_lock
        self.header: Header | None = None
        self.progress: dict[str, Any] = {}
        self.has_written = False  # rows, since the last commit
        self.would_repeat_rows = False  # DDL has committed rows of a step that is not over
        self.is_void = False  # a deadlock has rolled back rows that a step believes written
        self._original: Header | None = None
        self._has_changed_store = False
        self._made_table = False
        self._is_initialising = False
        self._variables: dict[str, None] = {}
        self._position = 0  # in progress["announced"]

    def checkpoint(self, header: Header) -> None:
        is_first, self._is_initialising = self.header is None, header.state == INITIALISING
        self.write(header)
        self.progress, self._position, self.would_repeat_rows = {}, 0, False
        if is_first and self._original and self._original.state == header.state:
            self._resume(self._original.details.get(_KEY, {}))
        self.save()

    def write(self, header: Header) -> None:
        """Put the row in the open transaction."""
        if self.header is None:
            rows = headers.read(self.session)
            if rows is None:
                headers.create(self.session)
                self._made_table = True
            self._original = next((from_row(r) for r in rows or () if r[0] == header.name), None)
            if self._original is None:
                headers.insert(self.session, header)
        headers.update(self.session, header)
        self.header = header

    def save(self, **progress: object) -> None:
        """Commit, together with a record of this progress."""
        if self.header is not None:
            values = self.session.values(list(self._variables))
            variables = {name: _to_json(value) for name, value in values.items()}
            self.progress |= {**progress, "variables": variables}
            details = {**self.header.details, _KEY: self.progress}
            headers.update(self.session, self.header._replace(details=details))
        self.commit()

    def commit(self) -> None:
        if self.is_void:
            raise failures.unavailable(self.session.label, "a deadlock rolled the step back")
        self._has_changed_store |= self.has_written
        self._renew_lock()
        self.session.run(COMMIT)
        self.has_written = False

    def roll_back(self) -> None:
        """Undo what can be undone. An upgrade that changed nothing leaves the header as it was."""
        with self.session.cursor() as cursor:
            cursor.execute(ROLLBACK)
            self._has_changed_store |= bool(cursor.warning_count)  # MyISAM keeps its rows
        self.is_void = self.has_written = False
        if self.header and not self._is_initialising and not self._has_changed_store:
            self.withdraw()

    def withdraw(self) -> None:
        """Leave the header as it was found."""
        if self.header and self._original and not self._is_initialising:
            headers.update(self.session, self._original)
        elif self.header:
            headers.delete(self.session, self.header.name)
        self.commit()
        if self._made_table or self._is_initialising:
            headers.drop_if_empty(self.session)

    def run(self, statement: Statement, parameters: Parameters = ()) -> Any:
        """Run a statement that the next `save` will commit. Return its cursor."""
        self._variables |= dict.fromkeys(self.session.track(statement.variables))
        return execute(self.session, statement, parameters)

    def run_once(self, statement: Statement, parameters: Parameters = ()) -> None:
        """Run a statement that cannot be rolled back, unless an interrupted attempt did."""
        announced: list[list[str]] = self.progress.get("announced", [])
        position, entry = self._position, [_digest(statement.sql), self._state(statement)]
        self._position += 1
        is_announced = position < len(announced) and announced[position][0] == entry[0]
        if is_announced and (position + 1 < len(announced) or announced[position] != entry):
            return
        self.would_repeat_rows |= self.has_written
        self.save(announced=[*announced[:position], entry])
        try:
            self.run(statement, parameters)
        except self.session.Error:
            self._position = position
            if self.session.connection.open:
                self._has_changed_store |= self._state(statement) != entry[1]
                self.save(announced=announced[:position])
            raise
        self._has_changed_store = True

    def start_afresh(self, **progress: object) -> None:
        """Move on to a statement that no attempt has announced. The next `save` records it."""
        self.progress |= {**progress, "announced": []}
        self._position = 0

    def _state(self, statement: Statement) -> str:
        session, facts = self.session, []
        with session.reading():
            for kind, name in statement.targets:
                sql, _ = inventory.definition(session, kind, name) or ("none", "")
                facts.append(inventory.without_counter(sql))
                if not statement.commits:
                    facts.append(str(session.run(f"CHECKSUM TABLE {lexical.quote(name)}")[0][1]))
        return _digest(ascii(facts))

    def _resume(self, progress: Mapping[str, Any]) -> None:
        self.progress = dict(progress)
        values = {
            name: _from_json(value)
            for name, value in progress.get("variables", {}).items()
            if [token.kind for token in lexical.scan(name)] == ["variable"]
        }
        self._variables = dict.fromkeys(self.session.track(list(values)))
        self.session.assign({name: values[name] for name in self._variables})


def execute(session: Session, statement: Statement, parameters: Parameters = ()) -> Any:
    cursor = session.cursor()
    try:
        cursor.execute(statement.sql, parameters or None)
    except session.Error as error:
        code = failures.code_of(error)
        if code == failures.NEEDS_SUPER and statement.without_definer != statement.sql:
            # A dump names whoever made the original, and only an administrator may do that.
            cursor.execute(statement.without_definer, parameters or None)
        elif code != failures.EMPTY_QUERY:  # it was all in a comment for another server
            raise
    if statement.verb == "CALL":
        while cursor.nextset():  # an error may follow a procedure's first result
            pass
    elif statement.verb == "SET":
        session.set(UNICODE)  # whatever a script says of itself, it is sent as UTF-8
    return cursor


def _digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def _to_json(value: object) -> object:
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    return value if isinstance(value, int | float | None) else str(value)


def _from_json(value: Any) -> object:
    return bytes.fromhex(value["hex"]) if isinstance(value, dict) else value
