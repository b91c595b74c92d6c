"""What a statement can do to a PostgreSQL store's tables.

Its words and the catalogs say what to expect. The server then says what it did. If that was more,
the transaction starts again, and this time expects it.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from layout.engines.postgres.scratch.execution import defer_again
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import is_concurrent, shortened
from layout.engines.postgres.steps import relations, safeguards
from layout.engines.postgres.steps.accounts import Accounts
from layout.engines.postgres.steps.code import Code
from layout.engines.postgres.steps.definitions import Definitions
from layout.engines.postgres.steps.derived import Derived
from layout.engines.postgres.steps.privileges import Owned, Privileges
from layout.engines.postgres.steps.reach import Reach
from layout.engines.postgres.steps.relations import Relations
from layout.engines.steps import tables
from layout.engines.steps.tables import Impact, Table, Threat, impact_of_writes
from layout.model.change.loss import COUNTER, Loss, Safeguard
from layout.model.change.origins import Reshape
from layout.model.errors import StartAgainError, UpgradeError
from layout.sql.head import DEFINES
from layout.sql.statement import Statement
from layout.sql.writes import DELETE, INSERT, UPDATE, Write

_EXISTING = """SELECT coalesce(json_agg(oid::bigint), '[]')::text FROM pg_catalog.pg_class
WHERE relkind IN ('r', 'p', 'f', 'S', 'm') AND relpersistence <> 't' AND oid >= 16384
  AND relname <> '_layout_header'"""
_HAS_DEFERRED_CODE = """SELECT EXISTS (
SELECT FROM pg_catalog.pg_trigger WHERE tgdeferrable AND NOT tgisinternal)"""
_HAS_LARGE_OBJECTS = "SELECT EXISTS (SELECT FROM pg_catalog.pg_largeobject_metadata)"
_MOST_RESTARTS = 50  # for one step. Each has taught something new.
_OF_LARGE_OBJECTS = Loss("pg_largeobject", "", "it could change or remove a large object")
_IS_READABLE = """SELECT has_schema_privilege(relnamespace, 'USAGE')
AND has_table_privilege(oid, 'SELECT') AND NOT row_security_active(oid) AND relkind <> 'f'
FROM pg_catalog.pg_class WHERE oid = %s::text::oid"""


class _Lessons:
    """What the attempts that were started again have shown."""

    def __init__(self) -> None:
        self.strangers: set[int] = set()  # tables out of sight, which a statement reached
        self.threats: dict[int, list[Threat]] = {}  # by the version of their step
        self.made: set[int] = set()  # tables that the steps have made, wherever they are
        self._restarts = Counter[int]()

    def start_again(self, version: int) -> NoReturn:
        self._restarts[version] += 1
        if self._restarts[version] > _MOST_RESTARTS:
            raise UpgradeError(
                f"the step to version {version} reached other tables each time that it ran, so "
                "its values cannot be proved. Upgrade one version at a time, with --to."
            )
        raise StartAgainError


_lessons: WeakKeyDictionary[PostgresSession, _Lessons] = WeakKeyDictionary()


class Tables(tables.Tables):
    def __init__(self, session: PostgresSession, version: int) -> None:
        self._session, self._version = session, version
        self._lessons = _lessons.setdefault(session, _Lessons())
        self._existed = frozenset(json.loads(session.value(_EXISTING)))
        self._strangers: set[int] = set()  # that this attempt has reached, and does not follow
        self._privileges = Privileges(session)
        self._derived = Derived(session)
        self._has_written = False  # since the last flush
        self._is_partly_read = False
        self._dropped: set[int] = set()  # their locks outlive them
        self._set(relations.read(session, self._lessons.strangers | self._lessons.made))

    def _set(self, now: Relations) -> None:
        self._relations, self._reach = now, Reach(self._session, now)
        self._code: Code | None = None

    def state(self) -> Relations:
        return self._relations

    def restore(self, state: object) -> None:
        assert isinstance(state, Relations)
        if state is not self._relations:
            self._set(state)

    def table(self, key: str) -> Table | None:
        relation = self._relations.by_key.get(key)
        return relation.table if relation else None

    def count(self, table: Table) -> int | None:
        session = self._session
        if not session.value(_IS_READABLE, [str(self._relations.by_key[table.key].id)]):
            return None
        with session.connection.cancellable():
            return int(session.value(f"SELECT count(*) FROM {table.source}"))

    # One transaction

    def begin(self) -> Sequence[Threat]:
        if not self._lessons.strangers <= self._relations.by_id.keys():
            self._follow(self._lessons.strangers)
        self._accounts, self._strangers = Accounts(self._session, self._relations), set()
        self._given = list(self._lessons.threats.get(self._version, ()))
        return [
            threat._replace(table=table)
            for threat in self._given
            if (table := self.table(threat.table.key))
        ]

    def _follow(self, ids: Collection[int]) -> None:
        self._set(relations.with_others(self._session, self._relations, ids))

    def flush(self) -> None:
        """A deferred trigger may write. If one fails, a later step may yet mend the rows."""
        session = self._session
        if self._is_partly_read:
            self._refresh(None)
        self._accounts.updated.update(self._derived.rebuild())
        if self._has_written and session.value(_HAS_DEFERRED_CODE):
            try:
                with session.transaction(keep=True):
                    session.run("SET CONSTRAINTS ALL IMMEDIATE")
                    defer_again(session)
            except session.Error as error:
                if session.is_outage(error):
                    raise
        self._has_written = False

    def unforeseen(self) -> Sequence[Threat]:
        threats, strangers = self._accounts.unforeseen(self._existed)
        if new := (strangers | self._strangers) - self._lessons.strangers:
            self._lessons.strangers |= new
            self._lessons.start_again(self._version)
        return threats

    def start_again(self, threats: Collection[Threat]) -> None:
        if new := [threat for threat in threats if threat not in self._given]:
            self._lessons.threats[self._version] = [*self._given, *new]
            self._lessons.start_again(self._version)

    def committed(self) -> None:
        self._lessons.threats.pop(self._version, None)

    # One statement

    def code(self, statement: Statement) -> Code:
        if self._code is None or self._code.statement is not statement:
            self._code = Code(statement, self._reach)
        return self._code

    def impact(self, statement: Statement) -> Impact:
        session, code = self._session, self.code(statement)
        session.note(statement)
        definitions = Definitions(session, self._relations, self._accounts)
        if users := definitions.users_of_types(code) - self._relations.by_id.keys():
            self._follow(users)
            self._accounts.first = {**self._relations.by_id, **self._accounts.first}
            return self.impact(statement)
        impact = impact_of_writes(map(self._as_read, code.reached.writes), self.table)
        self._expect(code)
        self._derived.before(code)
        threats = [*impact.threats, *definitions.threats(code)]
        is_final = is_concurrent(statement) and session.is_store
        is_at_risk = code.changes_large_objects and session.value(_HAS_LARGE_OBJECTS)
        unprovable = [_OF_LARGE_OBJECTS] if is_at_risk else []
        return Impact(threats, impact.inserted, code.may_write, is_final, unprovable=unprovable)

    def _as_read(self, write: Write) -> Write:
        """A name that is no column's may be another spelling of any."""
        table = self.table(write.table)
        if table is None or write.columns is None:
            return write
        columns = frozenset(map(shortened, write.columns))
        return write._replace(columns=columns if columns <= table.columns.keys() else None)

    def _expect(self, code: Code) -> None:
        accounts, by_key = self._accounts, self._relations.by_key
        self._has_written |= code.may_write or code.statement.verb not in DEFINES
        accounts.is_blind |= code.may_stop_counting
        accounts.has_cascaded |= code.cascades
        accounts.may_hide_ddl = code.may_hide_ddl
        for write in (each for each in code.reached.writes if each.table in by_key):
            root = by_key[write.table].id
            if write.event == DELETE:
                accounts.deleted.add(root)
                accounts.altered.add(root)
            elif write.event == UPDATE and not code.is_dynamic:
                is_counted = code.statement.verb == UPDATE and write in code.reached.direct
                accounts.updated_indirectly |= set() if is_counted else {root}

    def reshaped(self, statement: Statement, rows: int) -> Reshape:
        code, before = self.code(statement), self._relations
        if statement.verb == UPDATE:
            keys = {write.table for write in code.reached.direct if write.event == UPDATE}
            self._accounts.updated.update(
                {before.by_key[k].id: rows for k in keys & before.by_key.keys()}
            )
        if not code.may_define:
            return Reshape()
        self._derived.after(code)
        if is_concurrent(statement) and statement.verb == "ALTER" and self._session.is_store:
            self._set(relations.read(self._session, self._lessons.strangers))  # its locks have gone
            self._accounts = Accounts(self._session, self._relations)
        else:
            self._refresh(code.names if code.keeps_to_its_tables else None)
        return relations.reshape_between(before, self._relations)

    def _refresh(self, names: Collection[str] | None) -> None:
        """Looking at every locked table after each statement would take the square of their number.
        Where only some are looked at, `flush` makes sure of the rest."""
        before = self._relations
        after, strangers = relations.refreshed(self._session, before, self._existed, names)
        self._strangers |= strangers - self._dropped
        self._dropped |= before.by_id.keys() - after.by_id.keys()
        self._lessons.made |= after.by_id.keys() - self._existed
        self._accounts.follow(before, after)
        self._set(after)
        self._is_partly_read = names is not None

    # Safeguards

    def safeguards(self, statement: Statement) -> Iterable[Safeguard]:
        session, code = self._session, self.code(statement)
        found: list[Safeguard] = []
        if code.sets_counters:
            sequences = safeguards.sequences(session, code.names)
            if not sequences:
                sequences = safeguards.sequences(session, None)
            safeguards.shield(session, sequences, must=False)
            found += safeguards.counters(session, sequences)
        if code.may_remove:
            found += safeguards.counters(session, safeguards.sequences(session, code.names))
            found += safeguards.of_tables(session, None if code.cascades else code.names)
        return [each for each in found if not self._is_own_making(each)]

    def doomed(self, statement: Statement) -> Iterable[Safeguard]:
        if "RESTART" not in statement.words or statement.verb not in ("ALTER", "TRUNCATE"):
            return ()
        return [each for each in self.safeguards(statement) if each.kind == COUNTER]

    def _is_own_making(self, safeguard: Safeguard) -> bool:
        """Whether it is that of a sequence or a materialized view which the step has made."""
        is_object = safeguard.identity and not safeguard.part
        return bool(is_object) and safeguard.identity not in self._existed

    def privileges(self, statement: Statement) -> list[Any]:
        return self._privileges.before(self.code(statement))

    def pass_on(
        self, statement: Statement, held: list[Any], compared: Collection[str]
    ) -> list[Any]:
        return self._privileges.pass_on(
            self.code(statement), [Owned(*each) for each in held], compared
        )

    def leave_no_trace(self, statement: Statement) -> None:
        code = self.code(statement)
        if code.may_write or code.may_define:
            written = (write.table for write in code.reached.writes if write.event == INSERT)
            names = (
                None
                if code.names is None
                else {*code.names, *(w.rpartition(".")[2] for w in written)}
            )
            safeguards.shield(
                self._session, safeguards.sequences(self._session, names), must=code.sets_counters
            )

    def level(self, safeguard: Safeguard) -> int | None:
        return safeguards.level(self._session, safeguard)

    def raise_counter(self, counter: Safeguard) -> None:
        safeguards.raise_counter(self._session, counter)
