"""SQLite's statements for the planner."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from layout.engines import ddl
from layout.engines.base import Options
from layout.engines.ddl import Change, Doubt, Hazard, Risk, Stage
from layout.engines.program import Program
from layout.engines.sqlite.catalog.grammar import Scope
from layout.engines.sqlite.catalog.grammar.meaning import CLOCKS
from layout.engines.sqlite.catalog.standins import StandIns
from layout.engines.sqlite.catalog.virtual import FULL_TEXT, SPATIAL, VirtualTable
from layout.engines.sqlite.scratch.script import MARKS, SqliteProgram
from layout.engines.sqlite.session import InMemory
from layout.model.catalog import Catalog, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.text import fold
from layout.sql import skim
from layout.sql.alter import AddColumn, column_changes
from layout.sql.dialects import SQLITE
from layout.sql.statement import Statement
from layout.sql.tokens import CONSTANT, inside, split

_PLACEHOLDERS = {"text": "''", "blob": "x''"}
_STAGES = {"index": Stage.CONSTRAIN, "trigger": Stage.FILL}


class Ddl(ddl.Ddl):
    usual_collation = "COLLATE BINARY"

    def name(self, name: str) -> str:
        is_reserved = name.upper() in {*skim.RESERVED, "IF", *CLOCKS, "CAST", "RAISE"}
        is_plain = name.isascii() and name.isidentifier() and not is_reserved
        return name if is_plain else '"' + name.replace('"', '""') + '"'

    def terminated(self, sql: str) -> str:
        return skim.terminated(sql)

    def mentions(self, sql: str) -> set[str]:
        return set(skim.mentions(sql))

    def holds_rows(self, item: Object) -> bool:
        if (virtual := _virtual(item)) is None:
            return item.type == "table"
        return not virtual.is_known or (bool(virtual.shadows()) and not _content(virtual))

    def counting(self, table: Object) -> str:
        virtual = _virtual(table)
        is_contentless = virtual and virtual.options.get("content") == ""
        return "" if is_contentless else super().counting(table)

    def may_convert(self, old: Column, new: Column) -> bool:
        before, after = (column.storage.split()[0] for column in (old, new))
        return before != after and after not in ("blob", "any")

    def needs_value(self, column: Column) -> bool:
        return super().needs_value(column) and not _is_rowid(column)

    def create(self, item: Object) -> Iterator[Change]:
        yield Change(_STAGES.get(item.type, Stage.BUILD), item.sql)

    def drop(self, item: Object) -> Iterator[Change]:
        yield Change(Stage.DROP, f"DROP {item.type.upper()} {self.name(item.name)}")

    def unsettled(self, change: Alteration) -> Collection[str]:
        return [column.key for column in (*change.added, *change.dropped)]

    def is_bound(self, dependent: Object, to: Object, columns: Collection[str]) -> bool:
        """A name in double quotes is text until a column has it, and the other way round."""
        if dependent.type == "table" or '"' not in dependent.sql:
            return False
        return any(t.key in columns for t in SQLITE.scan(dependent.sql) if t.text[0] == '"')

    def can_alter(self, change: Alteration) -> bool:
        if change.old.columns and change.new.columns:
            return True
        old, new = _virtual(change.old), _virtual(change.new)
        if old is None or new is None or not self.holds_rows(change.new):
            return False
        is_alike = any({old.module, new.module} <= {*kind} for kind in (FULL_TEXT, SPATIAL))
        has_values = old.options.get("content") != ""
        keeps_them = new.options.get("content") != "" or bool(_content(old))
        return is_alike and has_values and keeps_them and bool(_shared(old, new))

    def alter(self, change: Alteration) -> Sequence[Change]:
        old, new = _virtual(change.old), _virtual(change.new)
        if old and new:
            return self._refill(old, new, change.new.sql)
        return self._additions(change) or [self._rebuild(change)]

    def _refill(self, old: VirtualTable, new: VirtualTable, sql: str) -> list[Change]:
        """A virtual table cannot be altered, so its rows wait in a temporary one."""
        name, shared = self.name(new.name), _shared(old, new)
        rowid = ["rowid"] if new.module in FULL_TEXT else []
        columns = ", ".join([*rowid, *map(self.name, shared)])
        doubts = [
            Doubt(
                f"column {old.name}.{column} is dropped with its values",
                f"{old.name}.{column}",
                f"SELECT count({self.name(column)}) FROM {name}",
                shows_count=True,
            )
            for column in old.columns
            if column not in shared and not _content(old)
        ]
        aside = "temp." + self.name(f"_layout_{new.name}")
        return [
            Change(Stage.DETACH, f"CREATE TABLE {aside} AS SELECT {columns} FROM {name}"),
            Change(Stage.BUILD, f"DROP TABLE {name}", doubts),
            Change(Stage.BUILD, sql),
            *(Change(Stage.BUILD, setting) for setting in self._settings(new)),
            Change(Stage.BUILD, f"INSERT INTO {name} ({columns}) SELECT * FROM {aside}"),
            Change(Stage.BUILD, f"DROP TABLE {aside}"),
        ]

    def _settings(self, table: VirtualTable) -> Iterator[str]:
        """A full-text table is configured by inserting into a column of its own name."""
        name = fold(table.name)
        for statement in self.program.statements:
            if (statement.verb, statement.head.key) == ("INSERT", name):
                columns = [fold(each[0].value) for each in split(inside(statement.tokens)) if each]
                if columns == [name, "rank"]:
                    yield statement.sql

    def _additions(self, change: Alteration) -> list[Change]:
        """ADD COLUMN statements, if trying them out gives just the new table."""
        is_more = change.is_reordered or change.changed or change.dropped or change.renamed
        if is_more or not all(map(_fills_itself, change.added)):
            return []
        statements = [self._addition(change.new, column) for column in change.added]
        if (sql := _after(change.old, statements)) is None:
            return []
        result = change.new._replace(sql=sql)
        parents = (self.new.get(("table", key)) for key in self.mentions(sql))
        context = [*filter(None, parents), *self.new.of_type("view"), *self.new.of_type("trigger")]
        left = Alteration.of(Scope([result], context).parse(result), change.new)
        differs = left.lost or left.gained or any(new in change.added for _, new in left.changed)
        return [] if differs else [Change(Stage.BUILD, each) for each in statements]

    def _addition(self, table: Object, column: Column) -> str:
        definition = f"{self.name(column.name)} {column.text}".strip()
        return f"ALTER TABLE {self.name(table.name)} ADD COLUMN {definition}"

    def _rebuild(self, change: Alteration) -> Change:
        sql = change.new.sql
        if change.spared:
            end = split(inside(SQLITE.tokens(sql)))[len(change.new.columns) - 1][-1].end
            extra = "".join(f", {self.name(c.name)} {c.text}".rstrip() for c in change.spared)
            sql = sql[:end] + extra + sql[end:]
        needy = filter(self.needs_value, change.added)
        columns = [(column.name, _PLACEHOLDERS.get(column.storage, "0")) for column in needy]
        stored = [column for column in change.new.columns if "GENERATED" not in traits(column)]
        if not (columns or change.spared) and all(column in change.added for column in stored):
            default = traits(stored[0]).get("DEFAULT")  # a rebuild must be given something to copy
            columns = [(stored[0].name, default.text[len("DEFAULT") :] if default else "NULL")]
        return Change(Stage.BUILD, sql, [*self._of_rowids(change)], rebuilds=True, columns=columns)

    def _of_rowids(self, change: Alteration) -> Iterator[Doubt]:
        """An application may have stored them, and a full-text table knows its rows by them."""
        old, new = change.old, change.new
        had, has = (next(filter(_is_rowid, side.columns), None) for side in (old, new))
        lacked, lacks = (
            any(c.kind == "WITHOUT ROWID" for c in side.clauses) for side in (old, new)
        )
        if lacked:
            return
        moved = f"SELECT count(*) FROM {self.name(old.name)}"
        if has and has not in change.added and not (had and had.key == has.key):
            text = f"column {new.name}.{has.name} becomes the rowid, so the rowids change"
            moved += f" WHERE rowid IS NOT {self.name(has.name)}"
        elif lacks and not had:
            text = f"table {new.name} loses its rowids"
        else:
            return
        text += ", and whatever has stored one then finds another row or none"
        yield Doubt(text, new.name, moved, is_loss=False)

    def finish(self, earlier: Program | None, created: Catalog) -> Iterator[Change]:
        fresh = {item.key for item in created if item.type in ("table", "view")}
        views = [item for item in self.new.values() if item.type == "view"]
        indexing = [
            table for table in map(_virtual, self.new.values()) if table and _content(table)
        ]
        while indexing and (more := {v.key for v in views if fresh & self.mentions(v.sql)} - fresh):
            fresh |= more
        for table in indexing:
            is_stale = earlier is None and self._has_missed_writes(table, created)
            if is_stale or fresh & {fold(table.name), fold(_content(table))}:
                name = self.name(table.name)
                yield Change(Stage.FINISH, f"INSERT INTO {name} ({name}) VALUES ('rebuild')")
        if earlier:
            yield from self._new_marks(earlier)

    def _new_marks(self, earlier: Program) -> Iterator[Change]:
        assert isinstance(earlier, SqliteProgram)
        assert isinstance(self.program, SqliteProgram)
        for name, value in self.program.settings.items():
            if name in MARKS and value != earlier.settings.get(name):
                yield Change(Stage.FINISH, f"PRAGMA {name} = {value}")

    def _has_missed_writes(self, table: VirtualTable, created: Catalog) -> bool:
        """Whether a trigger that fills it was missing or wrong. If its triggers choose among the
        rows, then indexing afresh would add those that they leave out."""
        triggers = {o: self.mentions(o.sql) for o in self.new.values() if o.type == "trigger"}
        own = [trigger for trigger, names in triggers.items() if fold(table.name) in names]
        chooses = any(triggers[trigger] & {"when", "select"} for trigger in own)
        return not chooses and any(o.identity == each.identity for o in created for each in own)

    def hazards(self, step: Sequence[Statement]) -> Iterator[Hazard]:
        """SQLite has one writer, so every step holds off the others."""
        for statement in (each for each in step if each.kind == "table"):
            old = self.old.get(identity := ("table", statement.head.key))
            if old is None or not old.columns or (new := self.new.get(identity)) is None:
                continue
            is_copied = statement.verb in ("CREATE", "DROP") and "IF" not in statement.head.words
            if is_copied or column_changes(statement.actions)[1]:
                yield Hazard(Risk.REWRITES_TABLE, old.name, "every row is copied", statement)
            added = {action.name for action in statement.actions if isinstance(action, AddColumn)}
            for column in new.columns:
                if column.key in added and not _is_addable(column):
                    why = "SQLite adds such a column only to an empty table"
                    yield Hazard(Risk.DEPENDS_ON_ROWS, f"{old.name}.{column.name}", why, statement)


def _after(table: Object, statements: list[str]) -> str | None:
    """A table's definition after these statements. None if there are none, or one fails."""
    with InMemory("", Options()).opened() as scratch:
        try:
            for sql in table.sql, *statements:
                StandIns(scratch).run(sql)
        except scratch.Error:
            return None
        query = "SELECT sql FROM sqlite_master WHERE name = ?"
        return scratch.value(query, (table.name,)) if statements else None


def _fills_itself(column: Column) -> bool:
    return _is_addable(column) and (column.harmless or "GENERATED" in traits(column))


def _is_addable(column: Column) -> bool:
    """SQLite applies these limits of ADD COLUMN only to a table that has rows."""
    said = traits(column)
    if generated := said.get("GENERATED"):
        return not generated.meaning.endswith("STORED")
    if (default := said.get("DEFAULT")) is None:
        return "NOT NULL" not in said
    words = [token for token in SQLITE.tokens(default.text)[1:] if token.word not in tuple("()+-.")]
    is_constant = len(words) == 1 or all(token.kind == CONSTANT for token in words)
    return is_constant and default.meaning not in CLOCKS


def _is_rowid(column: Column) -> bool:
    return column.storage.endswith("rowid")


def _virtual(item: Object) -> VirtualTable | None:
    return VirtualTable.read(item.sql) if item.type == "table" else None


def _content(table: VirtualTable) -> str:
    """What a full-text table indexes, if it has no text of its own."""
    return table.options.get("content", "") if table.module in FULL_TEXT else ""


def _shared(old: VirtualTable, new: VirtualTable) -> list[str]:
    return [column for column in old.columns if fold(column) in map(fold, new.columns)]
