"""MySQL's statements for the planner."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from layout.engines import ddl
from layout.engines.ddl import Change, Doubt, Hazard, Stage
from layout.engines.mysql.catalog import facts, normalise
from layout.engines.mysql.ddl import creation, hazards, remarks, renaming, widening
from layout.engines.mysql.ddl.alter import INDEX, AlterTable
from layout.engines.mysql.ddl.meter import Meter
from layout.engines.mysql.ddl.rows import Rows
from layout.engines.mysql.ddl.written import Written, lines_of, may_mask
from layout.engines.mysql.scratch import script
from layout.engines.mysql.session import MysqlSession, quote
from layout.engines.program import Program
from layout.model.catalog import Catalog, Clause, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.errors import UnplannableError, UpgradeError
from layout.model.text import fold
from layout.sql.statement import Statement

_STAGES = {"trigger": Stage.FILL, "event": Stage.FINISH}


class Ddl(ddl.Ddl):
    session: MysqlSession

    def __init__(
        self,
        session: MysqlSession,
        old: Catalog,
        new: Catalog,
        is_online: bool = False,
        program: script.MysqlProgram | None = None,
        *,
        is_repair: bool = False,
    ) -> None:
        self._store = old
        self._altered: set[str] = set()  # the keys of the tables that the changes so far have done
        self._renamed: dict[str, Object] = {}  # each table, with the columns renamed so far
        self._replaced: set[str] = set()  # the names of the triggers that have been
        self.written = Written(program.statements if program else (), is_portable=not is_repair)
        super().__init__(session, old, new, is_online, program, is_repair=is_repair)

    @staticmethod
    def restates(old: Object, new: Object) -> bool:
        return remarks.differ(old, new)

    @staticmethod
    def has_same_facts(one: Object, other: Object) -> bool:
        return facts.as_shown(one).facts == facts.as_shown(other).facts

    def meter(self) -> Meter:
        return Meter(self.session)

    def rows(self) -> Rows:
        return Rows(self.session)

    def units(self, catalog: Catalog) -> Catalog:
        """A table's indexes are among its clauses, since one ALTER TABLE changes them all. What
        the statements leave to a default is as the store has it."""
        indexes = defaultdict(list)
        for index in (item for item in catalog if item.type == "index"):
            kind, _, parts = index.clauses[0].text.partition("(")
            name = "" if "(" in index.key else index.key.removeprefix(f"{index.table}.")
            text = f"{kind}INDEX {quote(index.name)} ({parts}"
            indexes[index.table].append(Clause(INDEX, index.clauses[0].meaning, text, name))
        found = [item for item in catalog if item.type == "table"]
        theirs = {o.key: o for o in normalise.as_in_store(self.session, found, self._store)}
        return [
            theirs[o.key]._replace(clauses=(*theirs[o.key].clauses, *indexes[o.key]))
            if o.type == "table"
            else o
            for o in catalog
            if o.type != "index"
        ]

    def name(self, name: str) -> str:
        return quote(name)

    def terminated(self, sql: str) -> str:
        return script.join([sql]).removesuffix("\n")

    def rename_column(self, table: Object, column: Column, name: str) -> list[str]:
        if self.session.is_mariadb:
            return super().rename_column(table, column, name)
        present = self._renamed.get(table.key, table)
        made, self._renamed[table.key] = renaming.renamed(present, column.name, name, self.written)
        return made

    def may_convert(self, old: Column, new: Column) -> bool:
        """A column that becomes AUTO_INCREMENT numbers the rows in which it is 0."""
        is_numbered = "AUTO_INCREMENT" in traits(new).keys() - traits(old).keys()
        return is_numbered or not widening.is_widening(old, new)

    def unsettled(self, change: Alteration) -> Collection[str]:
        retyped = (new.key for old, new in change.changed if widening.is_retyped(old, new))
        return {*retyped, *(column.key for column in change.dropped)}

    def is_bound(self, dependent: Object, to: Object, columns: Collection[str]) -> bool:
        """Only a foreign key is. Everything else finds what it names when it runs."""
        return dependent.type == to.type == "table"

    def is_ready(self, key: str) -> bool:
        """Whether a table is as it will be, so that a foreign key may refer to it."""
        identity = "table", key
        is_same = self.old.get(identity) == self.new.get(identity) or identity not in self.old
        return identity not in self.awaited and (is_same or key in self._altered)

    def create(self, item: Object) -> Iterator[Change]:
        if item.type == "trigger":
            followed = _triggers(self.new)
            there = {o.name for o in followed if self._is_in_place(o)}
            item = item._replace(sql=creation.placed(item, followed, there.__contains__))
        return (Change(_STAGES.get(item.type, Stage.BUILD), sql) for sql in self._creation(item))

    def _is_in_place(self, trigger: Object) -> bool:
        if trigger.identity in self.awaited:
            return False
        is_new = trigger.identity in self.going or trigger.identity not in self.old
        return is_new or trigger.name in self._replaced or self._stays(trigger)

    def _stays(self, trigger: Object) -> bool:
        old, sides = self.old[trigger.identity], (_triggers(self.old), _triggers(self.new))
        return old == trigger or creation.keeps_its_place(old, trigger, *sides)

    def _replacement(self, item: Object) -> list[Change]:
        """MariaDB replaces it in one statement. On MySQL, nothing comes between the two."""
        if item.type == "trigger" and self._stays(item):
            return []
        changes = list(self.create(item))
        self._replaced.add(item.name)
        place = next(n for n, change in enumerate(changes) if not change.sql.startswith("SET "))
        making = changes[place]
        if self.session.is_mariadb:
            head = r"(?i)^CREATE(\s+OR\s+REPLACE)?(?:(\s+TRIGGER)\s+IF\s+NOT\s+EXISTS)?"
            sql = re.sub(head, r"CREATE OR REPLACE\2", making.sql)
            changes[place] = making._replace(sql=sql)
        else:
            changes.insert(
                place, Change(making.stage, f"DROP {item.type.upper()} {quote(item.name)}")
            )
        return changes

    def _creation(self, item: Object) -> list[str]:
        if written := self._as_written(item):
            return [written]
        if item.type != "table" and not creation.needs_settings(item):
            return [self._trigger_as_written(item) or item.sql]
        try:
            whole = self.written.table(item) if item.type == "table" else item
            return creation.statements(self.session, whole)
        except UpgradeError as error:
            raise UnplannableError(str(error)) from None

    def _trigger_as_written(self, item: Object) -> str:
        """Its author's statement, unless the draft must say where among others it fires."""
        statements = self.program.statements
        own = [s for s in statements if s.kind == "trigger" and s.head.key == item.name]
        if item.type != "trigger" or len(own) != 1 or own[0].head.definer:
            return ""
        words = own[0].words | {token.word for token in self.dialect.tokens(item.sql)}
        is_moved = any("RENAME" in each.words for each in statements)
        return "" if is_moved or words & {"FOLLOWS", "PRECEDES"} else own[0].sql

    def _as_written(self, item: Object) -> str:
        """A table's own statement, if that says it all. Unlike the server's rendering, it leaves
        the collation to the database in which it runs."""
        if item.type != "table" or creation.has_odd_date(item.sql):
            return ""
        about = [
            statement
            for statement in self.program.statements
            if statement.verb in ("CREATE", "ALTER", "RENAME", "DROP") and statement.kind != "view"
            if statement.kind in ("table", "index") and "EXISTS" not in statement.head.words[:3]
            if any(
                fold(item.name) in map(fold, (e.key, e.table, e.new_key)) for e in statement.effects
            )
        ]
        has_settings = any(s.verb == "SET" or s.kind == "database" for s in self.program.statements)
        parents = {clause.target for clause in item.clauses if clause.target} - {item.key}
        is_whole = len(about) == 1 and about[0].words.isdisjoint({"LIKE", "SELECT", "RENAME"})
        is_ready = all(self.is_ready(key) and ("table", key) in self.new for key in parents)
        return about[0].sql if is_whole and is_ready and not has_settings else ""

    def drop(self, item: Object) -> Iterator[Change]:
        name, doubts = quote(item.name), []
        going = {key for kind, key in self.going if kind == "table"} - {item.key}
        for key in (clause for clause in item.clauses if clause.target in going):
            if any(
                each.target in {*going, item.key} for each in self.old["table", key.target].clauses
            ):
                label = quote(self.dialect.tokens(key.text)[1].key)  # they may form a circle
                yield Change(Stage.DETACH, f"ALTER TABLE {name} DROP FOREIGN KEY {label}")
        if item.type == "sequence":
            used = f"SELECT count(*) FROM {name} WHERE next_not_cached_value <> start_value"
            text = f"sequence {item.name} is dropped with its counter"
            doubts = [Doubt(text, item.name, used, is_loss=False)]
        # A package's body goes with the package.
        condition = " IF EXISTS" if item.type == "package body" else ""
        yield Change(Stage.DROP, f"DROP {item.type.upper()}{condition} {name}", doubts)

    def can_alter(self, change: Alteration) -> bool:
        if change.new.type == "trigger":
            return change.old.table == change.new.table
        return change.new.type in ("table", "view", "sequence", "function", "procedure")

    def alter(self, change: Alteration) -> Iterable[Change]:
        new = change.new
        if new.type == "table":
            changes = list(AlterTable(self, change).changes())
            self._altered.add(new.key)
            return changes
        if new.type == "sequence":
            definition = new.sql.removeprefix("CREATE").partition(" ENGINE=")[0]
            return [Change(Stage.BUILD, f"ALTER{definition}")]
        if new.type != "view":
            return self._replacement(new)
        view = new._replace(sql=new.sql.replace("CREATE", "CREATE OR REPLACE", 1))
        return self.create(view)

    def finish(self, earlier: Program | None, created: Catalog) -> Iterator[Change]:
        """The columns that change only in what the server's rendering loses."""
        if earlier is None:
            return
        sides = [Written(each.statements, is_portable=False) for each in (earlier, self.program)]
        for identity, table in self.new.items():
            if table.type != "table" or identity not in self.old or not may_mask(table):
                continue
            had = lines_of(self.old[identity])
            actions = [
                f"MODIFY COLUMN {self.written.column(table, line)}"
                for key, line in lines_of(table).items()
                if had.get(key) == line and len({side.column(table, line) for side in sides}) > 1
            ]
            if actions:
                yield Change(Stage.BUILD, f"ALTER TABLE {quote(table.name)} {', '.join(actions)}")

    def hazards(self, step: Sequence[Statement]) -> Iterable[Hazard]:
        return hazards.among(self, step)


def _triggers(objects: Mapping[tuple[str, str], Object]) -> list[Object]:
    return [item for item in objects.values() if item.type == "trigger"]
