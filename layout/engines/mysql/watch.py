"""What a step does to a MySQL store, whatever others write meanwhile.

The watch adds up the rows that the step itself adds to each table and removes from it. A plain
statement's rowcount says how many. The tables that any other write can reach are counted before it
and before the commit, in one snapshot. DDL commits at once, so what it will do is worked out first
and saved in the commit that announces it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from hashlib import sha256
from typing import Any

from layout.engines import watch
from layout.engines.mysql import forecast, waits
from layout.engines.mysql.proofs import Proofs
from layout.engines.mysql.reach import Reach, Writes
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.mysql.statement import commits, has_body, is_temporary, targets
from layout.engines.mysql.values import Values, type_of
from layout.engines.values import Table, fewer_rows, undeclared
from layout.engines.watch import Counts, Orders, Outcome, Tables
from layout.model.text import fold, plural
from layout.sql.statement import Statement

_COLUMNS = r"""
SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME,
    coalesce(GENERATION_EXPRESSION, '') <> ''
FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME NOT LIKE BINARY '|_layout|_%' ESCAPE '|'
ORDER BY ORDINAL_POSITION
"""
_ENGINES = """SELECT TABLE_NAME, ENGINE FROM information_schema.TABLES
WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')"""
_KNOW_THEIR_SIZE = ("MyISAM", "Aria", "MEMORY")
_ISOLATION = ("@@session.transaction_isolation", "@@session.tx_isolation")  # the names differ


class Watch(watch.Watch):
    session: MysqlSession
    values: Values

    def __init__(self, session: MysqlSession, orders: Orders) -> None:
        self._now: Tables | None = None
        self._engines: dict[str, str] = {}
        self._writes: dict[str, Writes] = {}
        self._checks: bool | None = None  # whether the session checks foreign keys, if known
        self._counted: Counts = {}  # in this transaction, before its first uncounted write
        self._shrunk: set[str] = set()  # in this transaction
        self._can_roll_back = True
        self._savepoints: dict[str, tuple[Counts, Counts, set[str]]] = {}
        self._temporary: set[str] = set()
        self._undo: dict[str, Any] | None = None  # the state before the DDL that is running
        self._refusal: list[str] = []
        self._ahead: list[Statement] = []  # of a SQL step, after the one that is being judged
        super().__init__(session, orders)
        self._replayed: list[str] = list((orders.saved or {}).get("applied", ()))
        session.set(dict.fromkeys(session.track(_ISOLATION)[:1], "'REPEATABLE-READ'"))
        if not orders.saved:  # a write to one of these outlives the rollback of its record
            quick = (key for key in self.found if self._engines[key] in _KNOW_THEIR_SIZE)
            self._at_start: Counts = {key: self.count(self.found[key]) for key in quick}

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        self._net: Counts = dict(saved.get("net", {}))  # rows added less removed, by present key
        self._at_start = dict(saved.get("at_start", {}))
        self._sized = set(saved.get("sized", ()))  # new tables whose net is all that they have
        self._unchecked = set(saved.get("unchecked", ()))  # written without foreign key checks
        self._applied: list[str] = list(saved.get("applied", ()))  # DDL that may be given again
        held = deepcopy(saved.get("held"))
        if held is None:
            held = {
                key: {"origin": origin, "columns": {name: name for name in table.columns}}
                for key, table in self.tables().items()
                if self.orders.verifies_values and (origin := self.lineage.origin(key))
            }
        self._proofs = Proofs(self.values, held, self.orders.losses)

    def saved(self) -> dict[str, Any]:
        own = {
            "net": self._net,
            "at_start": self._at_start,
            "sized": sorted(self._sized),
            "unchecked": sorted(self._unchecked),
            "applied": self._applied,
            "held": self._proofs.held if self.orders.verifies_values else None,
        }
        state = super().saved()
        return {**deepcopy({**state, **own, "found": None}), "found": state["found"]}

    def tables(self) -> Tables:
        if self._now is None:
            self._engines = {self.key_of(n): engine for n, engine in self.session.run(_ENGINES)}
            names: dict[str, dict[str, str]] = {}
            derived: dict[str, list[str]] = {}
            for table, column, kind, collation, is_derived in self.session.run(_COLUMNS):
                names.setdefault(table, {})[fold(column)] = type_of(kind, collation)
                derived.setdefault(table, []).extend([fold(column)] * is_derived)
            found = (Table(self.key_of(n), quote(n), names[n], derived[n]) for n in names)
            self._now = {table.key: table for table in found if table.key in self._engines}
        return self._now

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.session, self.tables().keys() - self._temporary)

    def _forget_objects(self) -> None:
        self._now, self._writes = None, {}
        vars(self).pop("_reach", None)

    def _writes_of(self, statement: Statement) -> Writes:
        if statement.sql not in self._writes:
            if len(self._writes) >= 256:
                self._writes.clear()
            self._writes[statement.sql] = self._reach.of(statement)
        return self._writes[statement.sql]

    def key_of(self, name: str) -> str:
        return self.session.key(name)

    def new_values(self) -> Values:
        return Values(self.session)

    def _refuse(self, problems: Iterable[str]) -> None:
        """A step that catches a refusal is refused again, whatever it does next."""
        self._refusal += problems
        watch.refuse(self._refusal)

    # Each statement

    def foresee(self, statements: Sequence[Statement]) -> None:
        """Prove later DDL before the first commit, if nothing before it can change the result."""
        self._ahead = list(statements)
        if not self.orders.verifies_values:
            return
        held, altered = deepcopy(self._proofs.held), set[str]()
        for number, statement in enumerate(statements):
            if not commits(statement) or forecast.may_write(statement):
                break
            keys = self._targets(statement)
            table = self.tables().get(keys[0]) if keys and statement.kind == "table" else None
            if number and table and altered.isdisjoint(keys):
                if statement.verb == "ALTER":
                    self._refuse(self._proofs.of_alter(table, statement))
                elif statement.verb == "DROP" and altered & self.tables().keys() <= held.keys():
                    self._refuse(self._lost_by_dropping(keys))
            is_adding = table and statement.verb == "ALTER" and forecast.only_adds(statement, table)
            if statement.kind == "table" and not is_adding:
                altered.update(keys)
        self._proofs.held = held

    def prove(self, statement: Statement) -> None:
        if (statement.verb, statement.kind) == ("ALTER", "table"):
            for table in filter(None, map(self.tables().get, self._targets(statement)[:1])):
                self._refuse(self._proofs.of_alter(table, statement))

    def before(self, statement: Statement) -> None:
        self._refuse(())
        del self._ahead[:1]
        with waits.naming_blockers(self.session, statement):
            if commits(statement):
                self._before_ddl(statement)
            else:
                self._before_write(statement, self._counted_by_server(statement))

    def before_many(self, statement: Statement) -> None:
        """It has no rowcount if it fails part of the way."""
        self._refuse(())
        if not commits(statement):
            self._before_write(statement, None)

    def changed(self, statement: Statement, rows: int) -> None:
        key = None if commits(statement) else self._counted_by_server(statement)
        if key and key not in self._counted:
            self._add(key, -rows if statement.verb == "DELETE" else rows)

    def after(self, statement: Statement) -> None:
        name = fold(statement.tokens[-1].value)
        if commits(statement):
            self._undo = None
            self._forget_objects()
            if not self.orders.restarts:
                self._applied = []
        elif is_temporary(statement):
            keys = {self.key_of(key) for _, key in targets(statement)}
            self._temporary = (self._temporary - keys) | (
                keys if statement.verb != "DROP" else set()
            )
            self._forget_objects()
        elif statement.verb == "SAVEPOINT":
            self._savepoints[name] = dict(self._net), dict(self._counted), {*self.values.kept}
        elif statement.verb == "ROLLBACK" and name in self._savepoints:
            net, counted, kept = self._savepoints[name]
            self._net, self._counted = dict(net), dict(counted)
            for key in self.values.kept.keys() - kept:  # the rollback has emptied these copies
                self.values.drop(self.values.kept.pop(key))
        else:
            self._after_write(statement)

    def failed(self, statement: Statement) -> None:
        if not commits(statement):
            self._after_write(statement)
            return
        self._forget_objects()
        if self._undo:
            self.restore(self._undo)
            self._undo = None
            self._record_at_once()

    def _record_at_once(self) -> None:
        """Commit the record, unless that would commit rows with it."""
        self.orders.record(self.saved())
        if not self.session.journal.has_written and not self.session.commits.is_void:
            self.session.journal.save()

    # Rows

    def _counted_by_server(self, statement: Statement) -> str | None:
        """The table, if the statement's rowcount is all that it adds to it or removes from it."""
        verb, key = statement.verb, self.key_of(statement.head.key)
        if verb not in ("INSERT", "DELETE") or statement.words & {"RETURNING", "HISTORY"}:
            return None
        writes = self._writes_of(statement)
        is_plain = writes.direct == {(verb, key)} and not writes.may_commit
        return (
            key if is_plain and not {("INSERT", key), ("DELETE", key)} & writes.indirect else None
        )

    def _before_write(self, statement: Statement, plain: str | None) -> None:
        writes, tables = self._writes_of(statement), self.tables()
        lasting = self._lasting(writes)
        if writes.may_commit:
            self._settle()
        for table in self.endangered(statement):
            if table.key in lasting:
                problem = (
                    f"table {table.key} could be changed by a write that cannot be rolled back"
                )
                self._refuse([undeclared(f"{problem}, so its values cannot be proved", table.key)])
            self._proofs.keep(table)
        self._mind_foreign_keys(statement, writes.tables(), writes.may_skip_checks)
        resized = writes.tables("INSERT", "DELETE")
        for key in resized - lasting - {plain or ""} - self._counted.keys():
            self._counted[key] = self.count(tables[key])
        for _, key in writes.direct:
            self._net.setdefault(key, 0)
        if lasting:
            self._can_roll_back = False
            self._count_whole(resized & lasting)
            self._record_at_once()
        self.session.journal.has_changed_store |= writes.may_commit

    def _lasting(self, writes: Writes) -> set[str]:
        """The tables in which a rollback would not undo them."""
        return {k for k in writes.tables() if writes.may_commit or self._engines[k] != "InnoDB"}

    def _after_write(self, statement: Statement) -> None:
        writes = self._writes_of(statement)
        if writes.may_skip_checks:
            self._checks = None
        if writes.may_commit:
            self._forget_objects()

    def endangered(self, statement: Statement) -> Iterable[Table]:
        keys = sorted(self._writes_of(statement).tables("UPDATE", "DELETE"))
        return [self.tables()[key] for key in keys if self._proofs.owed(self.tables()[key])]

    def _add(self, key: str, rows: int) -> None:
        self._net[key] = self._net.get(key, 0) + rows
        if rows < 0:
            self._shrunk.add(key)

    def _count_whole(self, keys: Iterable[str]) -> None:
        """Hold these tables to the rows that they had, where the step's work cannot be told."""
        for key in keys:
            self._sized.discard(key)
            if (origin := self.lineage.origin(key)) and origin not in self.had:
                rows = self._at_start.get(origin)
                if rows is None:
                    rows = max(self.count(self.tables()[key]) - self._net.get(key, 0), 0)
                self.had[origin] = rows

    def _mind_foreign_keys(self, statement: Statement, keys: set[str], may_skip: bool) -> None:
        """The server keeps foreign keys sound itself, unless its checks are off."""
        if keys and self._checks is None:
            self._checks = bool(self.session.value("SELECT @@foreign_key_checks LIMIT 1"))
        if keys and (may_skip or not self._checks):
            sources = self._reach.names(statement.tokens) & self.tables().keys()
            self._scan(keys | sources | self._reach.children(keys))

    def _scan(self, keys: set[str]) -> None:
        self.orders.before_unchecked(keys)
        self._unchecked |= keys

    # Commits

    def defers_commit(self, following: Statement) -> bool:
        """A loss stays uncommitted for as long as the next statement could mend it."""
        if not self._can_roll_back or commits(following):
            return False
        if not self.values.kept and not self._short():
            return False
        writes = self._writes_of(following)
        return not (writes.may_commit or self._lasting(writes))

    def before_commit(self) -> None:
        self._settle()
        self._refuse(self._beyond_repair())
        self._shrunk, self._savepoints, self._can_roll_back = set(), {}, True

    def _settle(self) -> None:
        self._refuse(self._proofs.of_writes(self.tables()))
        self._recount()

    def _recount(self) -> None:
        for key, rows in self._counted.items():
            if key in self.tables() and (added := self.count(self.tables()[key]) - rows):
                self._add(key, added)
        self._counted = {}

    def _short(self) -> list[str]:
        """The tables whose undeclared losses have not committed."""
        self._recount()
        return [
            key
            for key in sorted(self._shrunk & self.tables().keys())
            if (origin := self._undeclared(key)) and origin not in self.had
            if self._net.get(key, 0) < 0
        ]

    def _undeclared(self, key: str) -> str | None:
        """The table's origin, unless the step has made it or may lose its rows."""
        origin = self.lineage.origin(key)
        return None if {fold(origin or key), fold(key)} & self.orders.losses else origin

    def _beyond_repair(self, pending: Mapping[str, int] | None = None) -> Iterator[str]:
        """The losses that have not committed, and that nothing later could mend or declare."""
        for key in self._short():
            rest = self.orders.remaining()
            if rest is not None and not any(self._could_mend(each, key) for each in rest):
                has = self.count(self.tables()[key]) + (pending or {}).get(key, 0)
                yield fewer_rows(key, has - self._net[key], has)

    def _could_mend(self, statement: Statement, key: str) -> bool:
        if not commits(statement):
            return key in self._writes_of(statement).tables("INSERT")
        if has_body(statement) or statement.kind == "view":  # a later write could go through it
            return statement.verb != "DROP"
        if statement.kind != "table" or statement.verb == "TRUNCATE":
            return False
        is_moved = any(effect.new_key for effect in statement.effects)
        is_named = key in self._reach.names(statement.tokens)
        is_replaced = statement.verb != "ALTER" and key in self._targets(statement)
        is_exchanged = is_named and "PARTITION" in statement.words
        return is_moved or is_replaced or is_exchanged or "SELECT" in statement.words

    # DDL

    def _targets(self, statement: Statement) -> list[str]:
        return [self.key_of(key) for kind, key in targets(statement) if kind == "table"]

    def _before_ddl(self, statement: Statement) -> None:
        self._settle()
        digest = sha256(statement.sql.encode("utf-8", "surrogatepass")).hexdigest()[:16]
        pending: Counts = {}
        if digest in self._replayed:  # an interrupted attempt has worked it out
            self._replayed.remove(digest)
        elif statement.kind == "table":
            self._undo = self.saved()
            pending = self._work_out(statement)
            self._applied.append(digest)
        if not self.orders.restarts:  # a Python step may declare a loss at any time
            self._refuse(self._beyond_repair(pending))
        self._shrunk, self._savepoints, self._can_roll_back = set(), {}, True
        self.orders.record(self.saved())

    def _work_out(self, statement: Statement) -> Counts:
        """Take in what the statement is about to do. Returns the rows that it adds to tables."""
        tables, words = self.tables(), statement.words
        named = self._targets(statement)
        keys = [key for key in named if key in tables and key not in self._temporary]
        if statement.verb != "ALTER" or words & {"REFERENCES", "MODIFY", "CHANGE", "RENAME"}:
            self._mind_foreign_keys(statement, set(named), False)
        if statement.verb == "CREATE" and "SELECT" in words:  # it may call a function that writes
            self._count_whole(self._writes_of(statement).tables("INSERT", "DELETE"))
        if statement.verb == "DROP" or (
            statement.verb == "CREATE" and "REPLACE" in statement.head.words
        ):
            self._refuse(self._lost_by_dropping(keys))
            self._count_whole(keys)
            self._refuse(self._lost_by_replacing(keys, statement))
            for key in keys:
                self.lineage.drop(key)
                self._net.pop(key, None)
                self._proofs.held.pop(key, None)
            if statement.verb == "DROP":
                self._temporary -= set(named)
            return {}
        added: Counts = {}
        if keys and statement.verb in ("ALTER", "TRUNCATE"):
            moved = forecast.rows_moved(
                self.session, statement, tables[keys[0]], tables, self.count
            )
            for key, removed, gained in moved:
                if removed and self._proofs.owed(tables[key]):
                    self._refuse(
                        [undeclared(f"table {key} would lose {plural(removed, 'row')}", key)]
                    )
                added[key] = gained - removed
                self._add(key, added[key])
        if keys and statement.verb == "ALTER":
            table, is_ignoring = tables[keys[0]], "IGNORE" in statement.head.words
            if is_ignoring or words & {"BLACKHOLE", "DISCARD"} or {"CONVERT", "PARTITION"} <= words:
                if self._proofs.owed(table):
                    problem = f"table {table.key} could lose rows that cannot be known beforehand"
                    self._refuse([undeclared(problem, table.key)])
                self._count_whole(keys[:1])
            self._refuse(self._proofs.of_alter(table, statement))
        for effect in statement.effects:
            if effect.new_key:
                self._move(self.key_of(effect.key), self.key_of(effect.new_key))
        super().after(statement)
        return added

    def _lost_by_dropping(self, keys: Collection[str]) -> Iterator[str]:
        others = [table for key, table in self.tables().items() if key not in keys]
        for key in keys & self.tables().keys():
            yield from self._proofs.of_drop(self.tables()[key], others)

    def _lost_by_replacing(self, keys: Collection[str], statement: Statement) -> Iterator[str]:
        """The tables that it drops, and whose successors are sure to have fewer rows."""
        rest = None if self.orders.restarts else self.orders.remaining()
        if rest is None or any(map(forecast.may_write, [statement, *rest])):
            return
        sources = forecast.names_after(self.session, [statement, *self._ahead], self.tables())
        for key in keys:
            origin = self._undeclared(key)
            if origin and (heir := next((n for n in (origin, key) if n in sources), None)):
                has = self._rows_of_new(sources[heir]) if sources[heir] else 0
                if has < self.had[origin]:
                    yield fewer_rows(heir, self.had[origin], has)

    def _rows_of_new(self, key: str) -> int:
        return self._net[key] if key in self._sized else self.count(self.tables()[key])

    def _move(self, old: str, new: str) -> None:
        if old in self.tables() and not self.lineage.origin(old) and old not in self._sized:
            self._net[old] = self.count(self.tables()[old])  # others may write to it from now on
            self._sized.add(old)
        if old in self._sized:
            self._sized = (self._sized - {old}) | {new}
        if old in self._unchecked:
            self._scan({new})
        for each in self._net, self._proofs.held:
            if old in each:
                each[new] = each.pop(old)

    # The end

    def outcome(self) -> Outcome:
        self.before_commit()
        self._forget_objects()
        return super().outcome()

    def counts(self, now: Tables) -> Counts:
        has = {}
        for key, table in now.items():
            origin = self.lineage.origin(key)
            if origin is None:
                has[key] = self._rows_of_new(key)
            elif key in self._net and origin not in self.had:
                has[key] = max(self.count(table), self._net[key])
                self.had[origin] = has[key] - self._net[key]
        return has

    def close(self) -> None:
        for copy in self.values.kept.values():
            self.session.quietly(f"DROP TEMPORARY TABLE {copy.source}")
