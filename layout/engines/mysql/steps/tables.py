"""What a statement can do to a MySQL store's tables. DDL commits, so it is worked out first."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from layout.engines.mysql import errors, waits
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import commits, is_temporary, targets
from layout.engines.mysql.steps import conversions, counters, privileges, removals
from layout.engines.mysql.steps.conversions import is_computed, type_of
from layout.engines.mysql.steps.reach import Reach
from layout.engines.steps import tables
from layout.engines.steps.reach import Reached
from layout.engines.steps.tables import (
    Harm,
    Impact,
    Table,
    Threat,
    dropped_by,
    impact_of_writes,
    reshape_by_words,
)
from layout.model.change.loss import Safeguard
from layout.model.change.origins import Reshape
from layout.sql import alter
from layout.sql.dialects import MYSQL
from layout.sql.head import DEFINES, name_after
from layout.sql.statement import Statement
from layout.sql.tokens import Tokens, at, outermost, split, text_of

_TABLES = """SELECT TABLE_NAME, ENGINE, TABLE_TYPE FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')"""
_COLUMNS = """
SELECT COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, coalesce(GENERATION_EXPRESSION, '') <> ''
FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s
ORDER BY ORDINAL_POSITION"""
_DDL = (*DEFINES, "TRUNCATE")
_MAY_COMMIT = {*_DDL, "EXECUTE", "COMMIT", "ROLLBACK", "TRANSACTION"}
_OWN_TABLES = """SELECT TABLE_NAME FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND LEFT(TABLE_NAME, 8) = '_layout_'"""
_HOST = """SELECT EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS
WHERE TRIGGER_SCHEMA = DATABASE() AND TRIGGER_NAME = %s"""
_BY_ROUTINE = "could lose or change any of its {}, through DDL in a routine"


class Tables(tables.Tables):
    def __init__(self, session: MysqlSession, version: int) -> None:
        self._session = session
        self._temporary: set[str] = set()
        self._made: set[str] = set()
        self._expected = Reshape()  # of the statement that is next
        self._before: dict[str, Table | None] = {}  # those that a routine's DDL may make or add to
        self._is_locked = False
        self._is_bridging = False  # the lock stays for the next statement
        self._forget()

    def _forget(self) -> None:
        self._known: dict[str, Table | None] = {}
        self._engines: dict[str, str] = {}
        self._reach = Reach(self._session, self._made)
        self._checks_keys: bool | None = None

    def table(self, key: str) -> Table | None:
        if key not in self._known:
            self._known[key] = None if key.startswith("_layout_") else self._read(key)
        return None if key in self._temporary else self._known[key]

    def _read(self, key: str) -> Table | None:
        session = self._session
        for name, engine, kind in session.run(f"{_TABLES} AND TABLE_NAME = %s", [key]):
            if session.key(name) == key:
                rows, self._engines[key] = session.run(_COLUMNS, [name]), engine
                columns = {row[0].lower(): type_of(row[1], row[2]) for row in rows}
                derived = [row[0].lower() for row in rows if row[3]]
                history = f"{quote(name)} FOR SYSTEM_TIME ALL" if kind == "SYSTEM VERSIONED" else ""
                return Table(key, quote(name), columns, derived, history=history)
        return None

    def _every_table(self) -> list[Table]:
        keys = [self._session.key(row[0]) for row in self._session.run(_TABLES)]
        return [table for table in map(self.table, keys) if table]

    def count(self, table: Table) -> int | None:
        with waits.naming_blockers(self._session, [table.key]):
            rows = self._session.rows_unless(errors.DENIED, f"SELECT count(*) FROM {table.source}")
        return rows[0][0] if rows else None

    def impact(self, statement: Statement) -> Impact:
        self._expected, self._before = Reshape(), {}
        if commits(statement):
            return self._of_ddl(statement)
        return self._of_write(statement)

    # Writes

    def _of_write(self, statement: Statement) -> Impact:
        reached = self._reach.of(statement.tokens, writes=not is_temporary(statement))
        impact = self._of_reached(statement, reached)
        # MariaDB's SET STATEMENT ... FOR can run any other statement.
        is_wrapped = (statement.verb, at(statement.tokens, 1).word) == ("SET", "STATEMENT")
        bodies = [*reached.bodies, *([statement.tokens] if is_wrapped else [])]
        commands = {word for body in bodies for word in _commands(body)}
        threats = [*impact.threats, *(each for body in bodies for each in self._in_body(body))]
        if "EXECUTE" in commands:  # it makes its statements as it runs
            threats += (
                Threat(Harm.REMOVE, t, (), t.source, _BY_ROUTINE) for t in self._every_table()
            )
        if statement.verb == "DELETE" and statement.head.name.word == "HISTORY":
            threats = [
                t for each in threats for t in removals.of_history(self._session, each.table)
            ]
        written = {*impact.inserted, *(threat.table.key for threat in threats)}
        is_lasting = any(self._engines[key] != "InnoDB" for key in written)
        is_unseen = any(threat.harm is Harm.REMOVE for threat in threats)
        is_lasting |= counters.is_overwritten(self._session, statement, self.table)
        is_final = is_lasting or is_unseen or bool(commands & _MAY_COMMIT)
        return impact._replace(
            threats=threats, is_final=is_final, writes_rows=impact.writes_rows or is_final
        )

    def _of_reached(self, statement: Statement, reached: Reached) -> Impact:
        impact = impact_of_writes(reached.writes, self.table)
        written = {write.table for write in reached.writes if self.table(write.table)}
        for key in sorted(written):
            self._reach.require_triggers_in_sight(key)
        texts = (text_of(tokens).lower() for tokens in reached.bodies)
        may_skip = any("foreign_key_checks" in text for text in (statement.sql.lower(), *texts))
        return impact._replace(unchecked=self._unchecked(statement, written, may_skip))

    def _in_body(self, body: Tokens) -> Iterator[Threat]:
        """The DDL of a routine runs unproved, and so may only add."""
        for statement in _ddl_in(body):
            threats = self._threats_of(statement, reshape := self._reshape(statement))
            harmed = [threat.table for threat in threats]
            renamed = [*reshape.tables, *(key for key, names in reshape.columns.items() if names)]
            for table in *harmed, *filter(None, map(self.table, renamed)):
                yield Threat(Harm.REMOVE, table, (), table.source, _BY_ROUTINE)
            self._before |= {key: self.table(key) for key in (*reshape.made, *reshape.added)}

    def _unchecked(self, statement: Statement, keys: set[str], may_skip: bool) -> set[str]:
        """The server keeps foreign keys sound itself, unless its checks are off."""
        if keys and self._checks_keys is None:
            self._checks_keys = bool(self._session.value("SELECT @@foreign_key_checks LIMIT 1"))
        if not keys or (self._checks_keys and not may_skip):
            return set()
        return (
            keys | {table.key for table in self._mentioned(statement)} | self._reach.children(keys)
        )

    def _mentioned(self, statement: Statement) -> list[Table]:
        keys = {self._session.key(token.key) for token in statement.tokens if token.key}
        there = {self._session.key(row[0]) for row in self._session.run(_TABLES)}
        return [table for table in map(self.table, sorted(keys & there)) if table]

    # DDL

    def _reshape(self, statement: Statement) -> Reshape:
        return reshape_by_words(statement, self._session.key, self.table)

    def _of_ddl(self, statement: Statement) -> Impact:
        if statement.kind != "table":
            return Impact(is_final=True)
        self._expected = self._reshape(statement)
        impact = Impact()
        if statement.verb == "CREATE" and "SELECT" in statement.words:  # a function may write
            impact = self._of_reached(statement, self._reach.of(statement.tokens, writes=False))
        named = {self._session.key(key) for _, key in targets(statement)}
        keeps_keys = statement.verb == "ALTER" and statement.words.isdisjoint(
            {"REFERENCES", "MODIFY", "CHANGE", "RENAME"}
        )
        return impact._replace(
            threats=[*impact.threats, *self._threats_of(statement, self._expected)],
            is_final=True,
            unchecked=() if keeps_keys else self._unchecked(statement, named, False),
        )

    def _threats_of(self, statement: Statement, reshape: Reshape) -> list[Threat]:
        session, threats = self._session, list(dropped_by(reshape, self.table))
        table = self.table(session.key(statement.head.key))
        if table is None or statement.verb not in ("ALTER", "TRUNCATE"):
            return threats
        threats += removals.of(session, statement, table, self.table)
        if replaced := list(_replaced(statement, table)):
            threats.append(Threat(Harm.DROP_COLUMNS, table, replaced))
        is_lax = session.commits is not None and session.commits.has_set("@@sql_mode")
        if is_lax:
            threats += removals.of_new_key(statement, table)
        with session.scope({"@@sql_mode": "''"}):
            converted = conversions.at_risk(session, statement, table, is_lax)
        return [*threats, Threat(Harm.CONVERT, table, converted)] if converted else threats

    def hold(self, statement: Statement, tables: Collection[Table]) -> None:
        """This blocks readers too. Under it, the statement can use no table that is not locked."""
        if not commits(statement) or (statement.verb == "CREATE" and "SELECT" in statement.words):
            return
        self._lock(statement, {table.source for table in (*tables, *self._mentioned(statement))})

    def beyond_hold(self) -> str:
        return "a writer on another Galera node" if self._session.is_galera else ""

    def bridge(self, statement: Statement, following: Sequence[Statement]) -> None:
        """MySQL cannot replace a trigger. The record of progress is written under the lock too."""
        heirs = [(each.verb, each.kind) for each in following[:1]]
        session = self._session
        if (statement.verb, statement.kind) != ("DROP", "trigger") or not session.is_store:
            return
        if heirs == [("CREATE", "trigger")]:
            names = {name for (name,) in session.run(_OWN_TABLES)}
            names.add(name_after(following[0].tokens, "ON"))
            names.update(name for (name,) in session.run(_HOST, [statement.head.key]))
            self._lock(statement, set(map(quote, names)))
            self._is_bridging = True

    def _lock(self, statement: Statement, sources: set[str]) -> None:
        session = self._session
        sql = f"LOCK TABLES {', '.join(f'{source} WRITE' for source in sorted(sources))}"
        may_retry = not session.commits.has_set(waits.METADATA)
        waits.patiently(session, statement, lambda: session.connection.run(sql), {}, may_retry)
        self._is_locked = True

    def forecast(self, statement: Statement) -> Reshape:
        return self._expected

    def reshaped(self, statement: Statement, rows: int) -> Reshape:
        reshape, before = self._expected, self._before
        if is_temporary(statement) or statement.verb == "DROP":
            keys = {self._session.key(key) for kind, key in targets(statement) if kind == "table"}
            self._temporary = (
                self._temporary - keys if statement.verb == "DROP" else self._temporary | keys
            )
        self._made |= {
            *reshape.made,
            *(new for old, new in reshape.tables.items() if new and old in self._made),
        }
        is_bridging, self._is_bridging = self._is_bridging, False
        if is_bridging:
            self._forget()
        else:
            self.failed(statement)
        if not before:
            return reshape
        now = {key: table for key in before if (table := self.table(key))}
        added = {
            key: now[key].columns.keys() - old.columns
            for key, old in before.items()
            if old and key in now
        }
        return Reshape(made=[key for key in now if before[key] is None], added=added)

    def failed(self, statement: Statement) -> None:
        if self._is_locked:
            self._is_locked = self._is_bridging = False
            self._session.run("UNLOCK TABLES")
        if statement.verb not in ("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "SAVEPOINT"):
            self._forget()

    def privileges(self, statement: Statement) -> list[Any]:
        return privileges.before(self._session, statement)

    def pass_on(
        self, statement: Statement, held: list[Any], compared: Collection[str]
    ) -> list[Any]:
        return privileges.pass_on(self._session, statement, held)

    # Counters

    def safeguards(self, statement: Statement) -> Iterable[Safeguard]:
        dropped = (key for key, new in self._expected.tables.items() if new is None)
        return [counter for key in dropped if (counter := counters.of_table(self._session, key))]

    def doomed(self, statement: Statement) -> Iterable[Safeguard]:
        if counters.is_overwritten(self._session, statement, self.table):
            return counters.of_sequence(self._session, self._session.key(statement.head.key))
        return counters.doomed(self._session, statement) if commits(statement) else ()

    def level(self, safeguard: Safeguard) -> int | None:
        counter = counters.of_table(self._session, safeguard.table)
        return counter.level if counter else None

    def raise_counter(self, counter: Safeguard) -> None:
        counters.raise_to(self._session, counter)


def _commands(body: Tokens) -> Iterator[str]:
    """Its words, other than the names of functions."""
    return (token.word for index, token in enumerate(body) if at(body, index + 1).word != "(")


def _ddl_in(body: Tokens) -> Iterator[Statement]:
    for piece in split(body, ";"):
        starts = (
            i for i, word in outermost(piece) if word in _DDL and at(piece, i + 1).word != "("
        )
        if (start := next(starts, None)) is not None:
            statement = Statement(text_of(piece[start:]), MYSQL, "", 0)
            if statement.kind == "table" and commits(statement):
                yield statement


def _replaced(statement: Statement, table: Table) -> Iterator[str]:
    """The stored columns that become generated, and generated ones that are made anew, empty."""
    definitions = conversions.definitions_in(statement, table)
    yield from (
        name for name in table.stored if name in definitions and is_computed(definitions[name])
    )
    dropped = {
        each.name.lower() for each in statement.actions if isinstance(each, alter.DropColumn)
    }
    for action in statement.actions:
        if isinstance(action, alter.AddColumn) and not is_computed(action.item):
            yield from dropped.intersection(table.derived, [action.name.lower()])
