"""Seed rows. A new table gets its own. In an old one they meet the application's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from layout.change.plan.renames import Renames, respelled
from layout.change.scope.needs import bare_name
from layout.engines.ddl import Change, Ddl, Doubt, Stage
from layout.engines.program import Program, added
from layout.model.catalog import Catalog, Object
from layout.model.text import fold
from layout.sql.head import WRITES
from layout.sql.statement import Statement
from layout.sql.tokens import at, find, inside, split

_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE", "(")
_OVERWRITES = ("REPLACE", "UPDATE")
_MAY_HAVE_QUERY = re.compile(r"(?i)\bAS\b|SELECT\b")  # it spares tokenizing the usual table


class Past(NamedTuple):
    """What a step knows of the version before it. A repair has none."""

    program: Program
    renames: Renames  # which the store has been through already


class _Row(NamedTuple):
    columns: tuple[str, ...]  # folded
    values: tuple[str, ...]  # as SQL


class Seeds:
    def __init__(self, ddl: Ddl, past: Past | None, created: Catalog) -> None:
        self._ddl, self._is_step = ddl, past is not None
        self._statements: Sequence[Statement] = ddl.program.statements
        self._fresh: set[Statement] = set()  # the statements that the earlier version lacks
        self._stale: list[Statement] = []  # and those that only it has
        if past:
            gone = added(self._statements, past.program.statements)
            self._stale = [respelled(ddl, each, past.renames) for each in gone if _written(each)]
            self._fresh = {*added([*past.program.statements, *self._stale], self._statements)}
        self._hosts = [item for item in ddl.new.values() if item.type in ("table", "view")]
        self._made = {item.identity for item in created if item.type == "table"}
        self._stored = [item for item in self._hosts if item.identity not in self._made]
        self._routines = [o for o in ddl.new.values() if o.type in ("function", "procedure")]
        self._places = {
            (statement.kind, fold(statement.head.key)): place
            for place, statement in enumerate(self._statements)
            if statement.verb == "CREATE"
        }
        lasting = {bare_name(item) for item in ddl.new.values()}
        self._passing = {key for kind, key in self._places if kind == "table"} - lasting
        self._former: dict[str, tuple[set[_Row], list[_Row]]] = {}
        self.doubts: list[Doubt] = []

    def place_of(self, item: Object) -> int:
        """Among the statements. A trigger must not fire on seeds that come before it."""
        return self._places.get((item.type, bare_name(item)), len(self._statements))

    def changes(self) -> list[tuple[int, Change]]:
        """Each with its place. In a repair, what the seeds' triggers once did to the other tables
        is there already, so the seeds then come before every trigger."""
        found: list[tuple[int, Change]] = []
        side_effects: list[Doubt] = []
        for place, statement in enumerate(self._statements):
            seeds, table = self._carrying(statement), self._table_of(statement)
            found += [(place, Change(Stage.FILL, sql)) for sql in seeds]
            if table and seeds:
                side_effects += self._of_triggers(table, place)
        if side_effects and not self._is_step:
            return [(-1, change) for _, change in found]
        self.doubts += side_effects
        return found

    def _table_of(self, statement: Statement) -> Object | None:
        """The table or view to which it gives rows. Several schemas may have one of that name."""
        name, schema = _written(statement), fold(statement.head.schema)
        named = (item for item in self._hosts if bare_name(item) == name) if name else ()
        return max(named, key=lambda o: (fold(o.schema) == schema, not o.schema), default=None)

    def _carrying(self, statement: Statement) -> list[str]:
        """What gives the store the rows that this statement gives a new one."""
        table, is_fresh = self._table_of(statement), statement in self._fresh
        is_new = table is not None and table.identity in self._made
        if not (is_new or is_fresh):
            return []
        names, where = self._ddl.mentions(statement.sql), f"the statement at {statement.location}"
        if not _written(statement):
            calls = not names.isdisjoint(map(bare_name, self._routines))
            if statement.verb == "CALL" or (statement.verb == "SELECT" and calls):
                self.doubts.append(Doubt(f"{where} may write rows"))
                return [statement.sql]
            return []
        if table is None or names & self._passing or _names_a_former_column(statement, table):
            if is_fresh:
                self.doubts.append(Doubt(f"{where} writes rows, and is left out"))
            return []
        if not is_new:
            return self._news(statement, table)
        reads_store = any(bare_name(o) in names - {bare_name(table)} for o in self._stored)
        return [] if reads_store and not self._is_step else self._whole(statement, table)

    def _whole(self, statement: Statement, table: Object) -> list[str]:
        ddl = self._ddl
        if statement.verb == "CREATE":
            query = statement.tokens[_start_of_query(statement) :]
            if [token.word for token in query[-2:]] == ["NO", "DATA"]:
                return []
            last = query[-3 if [token.word for token in query[-2:]] == ["WITH", "DATA"] else -1]
            return [f"INSERT INTO {ddl.source(table)} {statement.sql[query[0].start : last.end]}"]
        rows = _rows(statement, table)
        if rows and len(rows[0].columns) < len(table.columns) and not _lists_columns(statement):
            return [self._insert(table, rows)]  # a later statement has added a column
        return ddl.seed(statement)

    def _news(self, statement: Statement, table: Object) -> list[str]:
        """What brings an old table's seed rows up to date."""
        text = f"the seed rows of {table.name} have changed, and may meet stored rows"
        rows = _rows(statement, table)
        if not rows:
            only_adds = statement.verb == "INSERT" and statement.words.isdisjoint(_OVERWRITES)
            self.doubts.append(Doubt(text, table.name, is_loss=not only_adds))
            return self._ddl.seed(statement)
        had, gone = self._former_rows(table)
        new, updates = [row for row in rows if row not in had], []
        for row in list(new):
            former = [old for old in gone if _is_same_row(old, row, table, len(gone) == len(new))]
            if len(former) == 1:
                updates.append(self._update(table, former[0], row))
                new.remove(row)
                gone.remove(former[0])
        if new or updates:
            self.doubts.append(Doubt(text, table.name, is_loss=bool(updates)))
        if len(new) == len(rows):
            return [statement.sql]
        return [*updates, self._insert(table, new)] if new else updates

    def _former_rows(self, table: Object) -> tuple[set[_Row], list[_Row]]:
        """Those of the stale statements, and those of them that nothing has replaced so far."""
        if table.key not in self._former:
            had = self._rows_in(self._stale, self._ddl.old.get(table.identity, table))
            kept = {*self._rows_in(self._fresh, table)}
            self._former[table.key] = {*had}, [row for row in had if row not in kept]
        return self._former[table.key]

    def _rows_in(self, statements: Iterable[Statement], table: Object) -> list[_Row]:
        own = (s for s in statements if (o := self._table_of(s)) and o.identity == table.identity)
        return [row for statement in own for row in _rows(statement, table)]

    def _names(self, table: Object, row: _Row) -> list[str]:
        names = {fold(column.key): column.name for column in table.columns}
        return [self._ddl.name(names.get(key, key)) for key in row.columns]

    def _insert(self, table: Object, rows: list[_Row]) -> str:
        values = ", ".join(f"({', '.join(row.values)})" for row in rows)
        names = ", ".join(self._names(table, rows[0]))
        return f"INSERT INTO {self._ddl.source(table)} ({names}) VALUES {values}"

    def _update(self, table: Object, old: _Row, new: _Row) -> str:
        was, key = dict(zip(*old, strict=True)), _key_of(table)
        terms = list(zip(new.columns, self._names(table, new), new.values, strict=True))
        changed = [f"{name} = {value}" for each, name, value in terms if was.get(each) != value]
        is_keyed = key and key <= was.keys()
        same = [
            f"{name} IS NULL" if was[each].upper() == "NULL" else f"{name} = {was[each]}"
            for each, name, _ in terms
            if (each in key if is_keyed else each in was)
        ]
        sets = ", ".join(changed or [f"{name} = {value}" for _, name, value in terms])
        return f"UPDATE {self._ddl.source(table)} SET {sets} WHERE {' AND '.join(same) or '1 = 1'}"

    def _of_triggers(self, table: Object, place: int) -> Iterator[Doubt]:
        """A seed may fire a trigger that writes to a table which holds the application's rows."""
        for item in self._ddl.new.values():
            is_attached = item.type == "trigger" and item.table == table.key
            if is_attached and (item.identity in self._ddl.old or self.place_of(item) < place):
                for other in self._reach(item):
                    text = f"the seed rows of {table.name} fire {item.name}, which may change"
                    yield Doubt(f"{text} {other.name}", other.name)

    def _reach(self, trigger: Object) -> Iterator[Object]:
        """The other stored tables in its own text, or in that of the routines that it calls."""
        names = self._ddl.mentions(trigger.sql)
        bodies = " ".join(fold(item.sql) for item in self._routines if bare_name(item) in names)
        for table in self._stored:
            is_named = bare_name(table) in names or bare_name(table) in bodies
            if is_named and table.type == "table" and table.key != trigger.table:
                yield table


def seeded_by(program: Program) -> set[str]:
    """The folded names of the tables to which it gives rows."""
    return set(map(_written, program.statements)) - {""}


def _written(statement: Statement) -> str:
    """The folded name of the table to which a statement gives rows, if any."""
    if statement.verb == "WITH":
        return next((fold(effect.key) for effect in statement.effects), "")
    is_made = statement.verb == "CREATE" and statement.kind == "table"
    is_filled = is_made and bool(_MAY_HAVE_QUERY.search(statement.sql))
    writes = statement.verb in (*WRITES, "MERGE", "COPY")
    return fold(statement.head.key) if writes or (is_filled and _start_of_query(statement)) else ""


def _start_of_query(creation: Statement) -> int:
    tokens = creation.tokens
    if at(tokens, (index := find(tokens, "AS")) + 1).word in _QUERIES:
        return index + 1
    index = find(tokens, "SELECT")
    return index if index < len(tokens) else 0


def _lists_columns(insert: Statement) -> bool:
    return find(insert.tokens, "(") < find(insert.tokens, "VALUES")


def _rows(statement: Statement, table: Object) -> list[_Row]:
    """Those of a plain INSERT ... VALUES, and none for any other statement."""
    tokens = statement.tokens
    tuples = split(tokens[find(tokens, "VALUES") + 1 :])
    is_plain = statement.verb == "INSERT" and statement.head.words == ("INTO",)
    if not is_plain or any(find(each, ")") != len(each) - 1 or len(each) < 3 for each in tuples):
        return []
    names = [fold(column.key) for column in table.columns]
    if _lists_columns(statement):
        names = [fold(each[0].key) for each in split(inside(tokens))]
    rows = ([statement.sql[v[0].start : v[-1].end] for v in split(inside(t))] for t in tuples)
    return [_Row(tuple(names[: len(row)]), tuple(row[: len(names)])) for row in rows]


def _names_a_former_column(statement: Statement, table: Object) -> bool:
    """A later statement has renamed or dropped it. A virtual table's columns are not known."""
    known = {fold(column.key) for column in table.columns}
    rows = _rows(statement, table)
    return bool(known and rows and not known.issuperset({*rows[0].columns} - {"rowid"}))


def _key_of(table: Object) -> set[str]:
    return {fold(key) for c in table.clauses if c.kind == "PRIMARY KEY" for key in c.columns}


def _is_same_row(old: _Row, new: _Row, table: Object, is_one_for_one: bool) -> bool:
    was, now = (dict(zip(*row, strict=True)) for row in (old, new))
    if (key := _key_of(table)) and key <= was.keys() & now.keys():
        if all(was[each] == now[each] for each in key):
            return True
        return is_one_for_one and was.keys() == key  # such as a table of one version number
    shared = was.keys() & now.keys()
    differing = sum(was[each] != now[each] for each in shared)
    return not differing or (is_one_for_one and differing == 1)
