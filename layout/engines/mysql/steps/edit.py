"""What upgrade steps may do to a MySQL store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from layout.drivers.connection import Parameters
from layout.drivers.servers import Result
from layout.engines.base import Rows
from layout.engines.mysql import errors, waits
from layout.engines.mysql.catalog import inspect, tables
from layout.engines.mysql.confinement import Confinement, is_absorbed
from layout.engines.mysql.ddl import creation, meter
from layout.engines.mysql.ddl.written import Written, may_mask
from layout.engines.mysql.execution import execute
from layout.engines.mysql.scratch.script import DIALECT, program, writes_header
from layout.engines.mysql.session import MysqlSession
from layout.engines.mysql.statement import MAY_WRITE, commits, has_body, variable_set_by, variables
from layout.engines.mysql.steps import bearing, triggers
from layout.engines.mysql.steps.definers import Definers
from layout.engines.steps import edits
from layout.engines.steps.edits import Faults
from layout.model.catalog import Catalog, Object
from layout.model.errors import InvalidLayoutError, UpgradeError
from layout.model.header import TABLE
from layout.source.files import Script
from layout.sql import reader
from layout.sql.statement import Statement
from layout.sql.tokens import VARIABLE, at, split

# These sort in one order and compare in another, or do not come back as they are stored.
_UNWALKABLE = ("enum", "set", "float", "bit")
# A procedure that a step calls may set these, and no statement of the step shows it.
_OFTEN_SET = ("@@foreign_key_checks", "@@unique_checks", "@@time_zone", *waits.SHORT)
# A lax mode only warns of zero dates. Once strict, it would refuse every table with such a default.
_LAX = "REPLACE(REPLACE(@@sql_mode, 'NO_ZERO_DATE', ''), 'NO_ZERO_IN_DATE', '')"
_STRICT = f"CONCAT(IF(LOCATE('STRICT_', @@sql_mode), @@sql_mode, {_LAX}), ',STRICT_ALL_TABLES')"
_ISOLATION = ("@@session.transaction_isolation", "@@session.tx_isolation")  # the names differ
# The server looks at the user's privileges before it looks for the table.
_PROBE = "CREATE TRIGGER _layout_probe BEFORE INSERT ON _layout_absent FOR EACH ROW DO 0"
_SAVEPOINT = "SAVEPOINT _layout_many"
_OTHER_DATABASES = """
SELECT schema_name FROM information_schema.schemata WHERE CAST(schema_name AS BINARY) <> DATABASE()
"""
_T = TypeVar("_T")


class Edits(edits.Edits):
    session: MysqlSession

    def __init__(self, session: MysqlSession) -> None:
        super().__init__(session)
        self._is_undoable: bool | None = None  # whether a write that times out leaves no trace
        self._placed: dict[str, str] = {}  # a trigger's statement, with its place among the others
        self._definers = Definers(session)
        self._compiled: Catalog = ()  # the store as it was when its faults were last found
        self._other_databases: set[str] = set()  # and those that have been dropped since
        self._faults: dict[tuple[str, str], list[str]] = {}  # of each view and trigger

    def ends_transaction(self, statement: Statement) -> bool:
        return is_absorbed(statement)

    def defines(self, statement: Statement) -> bool:
        return commits(statement)

    def key(self, table: str, part: str = "") -> str:
        return f"{self.session.key(table)}.{part.lower()}" if part else self.session.key(table)

    def keys_for(self, name: str) -> Collection[str]:
        name = name.translate(dict.fromkeys(map(ord, "`\"'")))
        table, _, column = name.rpartition(".")
        return {self.key(name), self.key(table, column)}

    def variables(self) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self.session.commits.variables()
        return found

    def restore(self, variables: Mapping[str, Any]) -> None:
        """What this session has set is newer than any record."""
        has_set = self.session.commits.has_set
        self.session.commits.restore({k: v for k, v in variables.items() if not has_set(k)})

    @contextmanager
    def scope(self, is_online: bool) -> Iterator[None]:
        """A locking read keeps new rows out only under REPEATABLE READ."""
        session = self.session
        session.set(dict.fromkeys(session.track(_ISOLATION)[:1], "'REPEATABLE-READ'"))
        session.commits.note_settings(_OFTEN_SET)
        try:
            yield
        except BaseException:
            with suppress(session.Error):  # the connection may be lost
                session.commits.reset_settings()
            raise
        finally:
            session.outdate_view()  # a Python step may have a connection of its own
        session.commits.reset_settings()

    def statements(self, script: Script) -> Iterator[Statement]:
        confinement = self._confinement()
        for statement in reader.read(script, DIALECT):
            if not is_absorbed(statement):
                yield confinement.admit(statement)
            elif statement.verb in ("BEGIN", "START", "COMMIT"):
                yield statement

    def require_privileges(self, statements: Sequence[Statement]) -> None:
        session = self.session
        self._definers.require(statements)
        stored = (s for s in statements if s.verb == "CREATE" and s.kind in ("trigger", "function"))
        if not (statement := next(stored, None)):
            return
        try:
            session.run(_PROBE)
        except session.Error as error:
            if session.code_of(error) == errors.NEEDS_TRUST:
                words = session.driver.words_of(error)
                raise UpgradeError.at(statement.location, words) from None

    def run(self, statement: Statement, parameters: Parameters) -> Rows:
        session, send = self.session, partial(self._send, parameters=parameters)
        if commits(statement):
            self._is_undoable = None
            session.commits.run(statement, send)
            return Rows(())
        with self._noticing_rollback():
            result = session.commits.run(statement, send)
            if _may_restore_mode(statement):
                session.commits.disown("@@sql_mode")
        if result is None:
            return Rows(())
        # The driver counts the rows that were only read, too.
        only_reads = statement.verb in ("SELECT", "SHOW", "(")
        return Rows(result.rows, -1 if only_reads else result.rowcount)

    def run_many(self, statement: Statement, rows: Iterable[Parameters]) -> int:
        connection = self.session.connection
        if statement.verb not in MAY_WRITE:
            raise UpgradeError(f"executemany writes rows, and cannot {statement.verb}")

        def attempt() -> int:
            # The driver may send many statements, and a timeout undoes only the last.
            connection.run(_SAVEPOINT)
            try:
                return connection.execute_many(statement.sql, listed)
            except self.session.Error as error:
                if self.session.code_of(error) == errors.LOCK_TIMEOUT:
                    self.session.quietly(f"ROLLBACK TO {_SAVEPOINT}")
                raise

        listed = list(rows)
        with self._noticing_rollback():
            return self._guarded(statement, attempt)

    def _send(self, statement: Statement, parameters: Parameters) -> Result | None:
        def send(each: Statement) -> Result | None:
            return self._guarded(each, lambda: execute(self.session, each, parameters))

        placed = statement.rewritten(self._placed.pop(statement.sql, statement.sql))
        return meter.run(self.session, self._definers.kept(placed), send)

    def _guarded(self, statement: Statement, attempt: Callable[[], _T]) -> _T:
        """Make the attempt in strict mode and with short waits, as far as the step leaves those."""
        session = self.session
        if statement.verb == "SET" and any(n.startswith("@@") for n in variables(statement)):
            session.impose({})
            return attempt()
        settings = {"@@sql_mode": _STRICT} if self._is_strict(statement) else {}
        if commits(statement) and "EXCHANGE" in statement.words:
            # MariaDB would otherwise wait for a lock of its own.
            settings = {**settings, "@@autocommit": "1"}
        return waits.patiently(session, statement, attempt, settings, self._may_retry(statement))

    def _is_strict(self, statement: Statement) -> bool:
        """A body keeps the mode under which it is created, and a step may read the mode too."""
        return not (
            has_body(statement)
            or self.session.commits.has_set("@@sql_mode")
            or (statement.verb in ("SET", "SELECT") and "sql_mode" in statement.sql.lower())
        )

    def _may_retry(self, statement: Statement) -> bool:
        has_set = self.session.commits.has_set
        if commits(statement):  # these two report a timeout in their rows, and do not fail
            return statement.verb not in ("ANALYZE", "OPTIMIZE") and not has_set(waits.METADATA)
        if self._is_undoable is None:
            self._is_undoable = waits.undoes_statements(self.session)
        has_effects = statement.verb == "CALL" or ":=" in statement.words
        return self._is_undoable and not (has_effects or any(map(has_set, waits.SHORT)))

    def _confinement(self) -> Confinement:
        confinement = Confinement(self.session.database)
        if original := self.session.original:
            confinement.own.add(original.database)
        return confinement

    def admitted(self, statement: Statement) -> Statement:
        try:
            statement = self._confinement().admit(statement)
        except InvalidLayoutError as error:
            raise UpgradeError(error.problem) from None
        if writes_header(statement):  # verification would find it too late to undo it
            raise UpgradeError(f"{TABLE} is the header, which a step cannot change")
        if original := self.session.original:
            original.require_out_of_reach(statement)
        return statement

    def require_usable(self) -> None:
        if self.session.commits.is_void:
            raise UpgradeError("the upgrade's transaction has ended, so the step cannot go on")

    @contextmanager
    def _noticing_rollback(self) -> Iterator[None]:
        """Some errors undo the whole transaction, and not only the statement."""
        session = self.session
        try:
            yield
        except session.Error as error:
            code = session.code_of(error)
            is_timeout = code == errors.LOCK_TIMEOUT
            if code in errors.ROLL_BACK or (is_timeout and waits.has_rolled_back(session)):
                session.commits.void()
            raise

    def creation(self, item: Object, catalog: Catalog) -> list[str]:
        """The statements that create one object of a detailed catalog in the store."""
        if item.type == "table" and may_mask(item) and (layout := self.session.layout):
            written = program(layout, self.session.database).statements
            item = Written(written, is_portable=False).table(item)
        statements = creation.statements(self.session, item)
        if item.type == "trigger":
            # A step that resumes must send the same text, whichever triggers there are by then.
            is_there = partial(inspect.definition, self.session, "trigger")
            self._placed[item.sql] = creation.placed(item, catalog, is_there)
        return statements

    def primary_key(self, table: str) -> list[tuple[str, str]] | None:
        session = self.session
        with session.reading():
            sql, _ = inspect.definition(session, "table", table) or ("", "")
        if not sql.startswith(("CREATE TABLE", "CREATE TEMPORARY")):
            return None
        parsed = tables.parse(Object("table", table, table, sql=sql), session.key)[0]
        usable = {
            column.key: column.name
            for column in parsed.columns
            if any(clause.kind == "NOT NULL" for clause in column.clauses)
            and not column.type.startswith(_UNWALKABLE)
        }
        for key in parsed.clauses:
            if key.kind in ("PRIMARY KEY", "UNIQUE") and usable.keys() >= set(key.columns):
                return [(usable[column], "") for column in key.columns]
        return []

    def violations(self, tables: Collection[str] | None, known: Collection[str] = ()) -> Faults:
        found: Faults = Counter()
        if tables is None or tables:
            with self.session.reading():
                inspect.look(self.session)
                objects = inspect.objects(self.session)
                for words, count in inspect.orphans(self.session, objects, tables, known):
                    found[words, None] += count
        return found

    def faults(self) -> Faults:
        """Only what the changes since the last time can bear on is compiled again."""
        session = self.session
        with session.reading():
            inspect.look(session)
            objects = inspect.objects(session)
            plain = triggers.filled_plainly(objects)
            self._other_databases.update(name for (name,) in session.run(_OTHER_DATABASES))
            code = bearing.code_affected(self._compiled, objects, self._other_databases)
            self._faults |= {item.identity: [] for item in code}
            for trigger in (item for item in code if item.type == "trigger"):
                self._faults[trigger.identity] = triggers.faults(session, trigger, plain)
            for view in inspect.not_compiling(session, [o for o in code if o.type == "view"]):
                self._faults[view.identity] = [f"view {view.name} does not compile"]
        self._compiled = objects
        return Counter((each, None) for o in objects for each in self._faults.get(o.identity, ()))


def _may_restore_mode(statement: Statement) -> bool:
    """Whether it sets sql_mode to DEFAULT, or to what a user variable has kept."""
    return statement.verb == "SET" and any(
        variable_set_by(item) == "@@sql_mode"
        and at(item, len(item) - 2).word in ("=", ":=")
        and (item[-1].kind == VARIABLE or item[-1].word == "DEFAULT")
        for item in split(statement.tokens[1:])
    )
