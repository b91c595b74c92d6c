"""What statements will demand of a store's rows, read from their words before any of them runs.

Nothing is demanded of values that an earlier statement may have changed in an unknown way.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from layout.change.editor import Editor
from layout.change.rows.altering import Altering
from layout.change.rows.demands import KEYS, Demand, Demands
from layout.change.rows.future import Future
from layout.change.rows.mending import Reach, is_named
from layout.model.catalog import Catalog, Clause
from layout.model.change.grouping import grouped
from layout.sql import alter, items
from layout.sql.head import DEFINES, WRITES, qualified_after
from layout.sql.statement import Statement
from layout.sql.tokens import Token, Tokens, find, inside, split, text_of
from layout.sql.writes import DELETE, INSERT, Write, writes_in
from layout.store import Store

_INERT = "SET RESET GRANT REVOKE COMMENT LOCK ANALYZE REINDEX PRAGMA SAVEPOINT RELEASE".split()
_QUERIES = (*WRITES, "MERGE", "TRUNCATE", "WITH", "SELECT")
_PREMISES = ("type", "domain", "function", "collation", "extension", "schema")
_CONSTRAINING = "UNIQUE PRIMARY CHECK REFERENCES VALIDATE NOT TYPE MODIFY CHANGE".split()


def may_demand(statement: Statement) -> bool:
    if (statement.verb, statement.kind) == ("CREATE", "index"):
        return "UNIQUE" in statement.words or "(" in text_of(inside(statement.tokens))
    if (statement.verb, statement.kind) == ("ALTER", "domain"):
        return True
    return bool(statement.actions) and not statement.words.isdisjoint(_CONSTRAINING)


class Forecast:
    def __init__(self, db: Store, objects: Catalog) -> None:
        self._db, self._objects, self._edits = db, objects, Editor(db.session).edits
        self._ddl = db.engine.plan.Ddl(db.session, (), ())
        self._rows, self._reach = self._ddl.rows(), Reach(objects)
        self._stored = {item.key: item for item in objects if item.type == "table"}
        indexes = [item for item in objects if item.type == "index"]
        self._indexes = grouped(indexes, lambda index: [index.table])
        self._index_names = {index.local_name for index in indexes}
        self._parents = {key for table in self._stored.values() for key in table.parents}
        self._places = {key: key for key in self._stored}  # the store's key, by the present one
        self._futures: dict[str, Future] = {}  # by the store's key
        self._premises: list[Statement] = []
        self._dropped_indexes: set[str] = set()
        self._is_blind = False
        self._has_settings = False  # which a routine could read

    def demands(self, statement: Statement) -> list[Demand]:
        """Those of the next statement. One that has no query cannot be judged yet."""
        self._is_blind |= self._rows.may_excuse(statement)
        self._has_settings |= statement.verb == "SET"
        if statement.actions:
            return self._of_alter(statement)
        if (statement.verb, statement.kind) == ("CREATE", "index"):
            return self._of_index(statement)
        if statement.verb in DEFINES:
            demands = list(self._of_domain(statement))
            self._define(statement)
            return demands
        if statement.verb in _QUERIES:
            self._write(statement)
        elif statement.verb not in _INERT:
            self._is_blind = True
        return []

    def premises(self, sql: str) -> list[Statement] | None:
        """What must be tried first for an expression to mean what it will mean by now. None if
        that would take more than creating and renaming types and routines."""
        named = [each for each in self._premises if is_named(each.head.key, sql.lower())]
        if not (named or self._reach.calls_any(sql)):
            return []
        if self._has_settings and any("CURRENT_SETTING" in each.sql.upper() for each in named):
            return None
        if any(each.verb == "ALTER" and "RENAME" not in each.words for each in named):
            return None
        return [each for each in self._premises if each.verb == "CREATE" or "RENAME" in each.words]

    def _of_alter(self, statement: Statement) -> list[Demand]:
        schema, name = statement.head.schema, statement.head.key
        future = self._future(schema, name)
        if future is None:
            return []
        future.keys = [key for key in future.keys if key.name not in self._dropped_indexes]
        found = list(Altering(future, self._on(future), self._rows).demands(statement.actions))
        for action in statement.actions:
            if isinstance(action, alter.RenameTable):
                self._move(self._key(schema, name), self._key(schema, action.new_name))
            elif isinstance(action, alter.MoveTable):
                self._move(self._key(schema, name), self._key(action.schema, name))
        return self._known(future, found)

    def _of_index(self, statement: Statement) -> list[Demand]:
        if not may_demand(statement):
            return []
        future = self._future(*qualified_after(statement.tokens, "ON"))
        name = statement.head.key
        if future is None or (name in self._index_names and name not in self._dropped_indexes):
            return []
        demands = self._on(future).of_index(name or f"on {future.table.name}", statement.sql)
        return self._known(future, list(demands))

    def _of_domain(self, statement: Statement) -> Iterator[Demand]:
        tokens = statement.tokens
        start = find(tokens, "CHECK")
        if (statement.verb, statement.kind) != ("ALTER", "domain") or start == len(tokens):
            return
        for future in self._naming(statement.head.key):
            for key, column in future.origins.items():
                if column.type.rpartition(".")[2] == self._ddl.name(statement.head.key):
                    name = self._ddl.name(key)
                    text = " ".join(name if t.word == "VALUE" else t.text for t in tokens[start:])
                    demands = self._on(future).of_clause(Clause("CHECK", "", text))
                    yield from self._known(future, list(demands))

    def of_new_functions(self) -> Iterator[Demand]:
        """After the statements: those of the constraints that call a function which is replaced."""
        for name in {each.head.key for each in self._premises if each.kind == "function"}:
            for future in self._naming(name):
                checks = (clause for clause in future.table.clauses if clause.kind == "CHECK")
                for clause in (
                    c for c in (*future.keys, *checks) if is_named(name, c.text.lower())
                ):
                    yield from self._known(future, list(self._on(future).of_clause(clause)))

    def _naming(self, name: str) -> list[Future]:
        """The store's tables whose definitions or indexes may name it."""
        hosts = {o.table or o.key for o in self._objects if is_named(name, o.sql.lower())}
        return [self._future_of(key) for key in self._stored if key in hosts]

    def _known(self, future: Future, demands: list[Demand]) -> list[Demand]:
        if not future.source:  # it has only the change's own rows
            return []
        if self._is_blind or future.may_have_changed:
            return [each._replace(query="", conversion=None, computes="") for each in demands]
        return demands

    def _define(self, statement: Statement) -> None:
        self._reach.define(statement)
        if statement.kind in _PREMISES:
            self._premises.append(statement)
        if statement.verb == "DROP" and "CASCADE" in statement.words:
            self._is_blind = True
        if statement.kind == "index":  # it is dropped or renamed
            self._dropped_indexes.update(effect.key for effect in statement.effects)
        is_only_made = statement.verb == "CREATE" and "REPLACE" not in statement.head.words
        if statement.kind == "table" and is_only_made:
            self._note_made(statement)
        elif statement.kind == "table":
            for effect in statement.effects:
                new = self._key(effect.schema, effect.new_key) if effect.new_key else None
                self._move(self._key(effect.schema, effect.key), new)

    def _note_made(self, statement: Statement) -> None:
        if table := items.empty_table(statement):
            key = f"\0{len(self._futures)}"  # no table of the store's has it
            self._places[self._key(statement.head.schema, statement.head.key)] = key
            self._futures[key] = Future(self._ddl, table, "")

    def _write(self, statement: Statement) -> None:
        writes = list(writes_in(statement.tokens, statement.dialect))
        for write in writes:
            if future := self._future(write.schema, write.table):
                _overwrite(future, write, statement)
        only_adds = all(write.event == INSERT for write in writes)
        others = self._reach.beyond(statement.sql, {w.table for w in writes}, only_adds=only_adds)
        if others is None:
            self._is_blind = True
        elif others:
            for present, key in self._places.items():
                if any(is_named(each.rpartition(".")[2], others) for each in (present, key)):
                    self._future_of(key).may_have_changed = True

    # Which table a name means by now

    def _key(self, schema: str, name: str) -> str:
        is_own = schema in ("", self._db.session.home, self._db.session.database)
        return self._edits.key(name if is_own else f"{schema}.{name}")

    def _move(self, old: str, new: str | None) -> None:
        if (stored := self._places.pop(old, None)) and new:
            self._places[new] = stored
            self._reach.rename(old.rpartition(".")[2], new.rpartition(".")[2])

    def _future(self, schema: str, name: str) -> Future | None:
        """None for a table of which nothing is known."""
        key = self._places.get(self._key(schema, name))
        return None if key is None else self._future_of(key)

    def _future_of(self, key: str) -> Future:
        if key not in self._futures:
            self._futures[key] = self._as_stored(key)
        return self._futures[key]

    def _as_stored(self, key: str) -> Future:
        session, engine = self._db.session, self._db.engine
        indexes = self._indexes.get(key, [])
        with session.reading():
            detailed = engine.normalise.detailed(session, [self._stored[key], *indexes])
            units = list(engine.plan.Ddl(session, detailed, ()).old.values())
        table = next(item for item in units if item.type == "table")
        future = Future(self._ddl, table, self._ddl.source(table))
        is_partitioned = any(clause.kind == "PARTITION BY" for clause in table.clauses)
        if not is_partitioned and key in self._parents:
            future.own_rows = f"ONLY {future.source}"
        future.keys = [clause for clause in table.clauses if clause.kind in KEYS]
        for index in units:
            if index.sql.startswith("CREATE UNIQUE INDEX"):
                future.keys.append(Clause("UNIQUE", "", index.sql, index.local_name))
        for clause in table.clauses:
            future.note_unvalidated(clause)
        return future

    def _on(self, future: Future) -> Demands:
        return Demands(self._ddl, future, partial(self._parent_of, future))

    def _parent_of(self, child: Future, key: Clause) -> Future:
        parent = self._future(*qualified_after(child.dialect.tokens(key.text), "REFERENCES"))
        if parent is None:  # it is someone else's, or nothing is known of it
            parent = Future(self._ddl, child.table, "")
            parent.may_have_changed = True
        return parent


def _overwrite(future: Future, write: Write, statement: Statement) -> None:
    tokens = statement.tokens
    if write.event == INSERT:
        rows = items.constant_rows(statement, [column.key for column in future.table.columns])
        is_known = rows is not None and future.gained is not None
        future.gained = [*(future.gained or ()), *(rows or ())] if is_known else None
    elif write.event == DELETE or write.columns is None:
        future.may_have_changed = True
    else:
        changing = [each for each in _assignments(tokens) if not _is_to_itself(each)]
        names = [future.key(each[0].key) for each in changing]
        are_null = all([token.word for token in each[1:]] == ["=", "NULL"] for each in changing)
        if not (changing and are_null and future.is_blank(names)):
            future.forget([*write.columns, *future.computed])
            if any(row.keys() & write.columns for row in future.gained or ()):
                future.gained = None


def _assignments(update: Tokens) -> list[list[Token]]:
    return split(update[find(update, "SET") + 1 :])


def _is_to_itself(assignment: Tokens) -> bool:
    """That keeps MySQL's ON UPDATE from setting the column."""
    return len(assignment) == 3 and assignment[0].text == assignment[2].text
