"""A table's changes as one ALTER TABLE, so that its rows are copied once at most.

A foreign key may need a statement of its own: the server cannot drop and add one name together, and
its parent may be changing too. So does a column that must first be something else.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from hashlib import sha256
from typing import TYPE_CHECKING

from layout.engines.ddl import TO_WRITE, Change, Doubt, Stage
from layout.engines.mysql.catalog import tables
from layout.engines.mysql.catalog.facts import NO_DEFAULT, SQL_MODE, TIME_ZONE
from layout.engines.mysql.ddl import creation, interim, remarks, widening
from layout.engines.mysql.ddl.written import lines_of
from layout.engines.mysql.session import quote
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.sql.dialects import MYSQL
from layout.sql.tokens import find

if TYPE_CHECKING:
    from layout.engines.mysql.ddl.plan import Ddl

INDEX = "index"

_KEYS = (INDEX, "UNIQUE")
_CONSTRAINTS = ("PRIMARY KEY", "CHECK", "FOREIGN KEY", "PERIOD", *_KEYS)
_VERSIONING = "WITH SYSTEM VERSIONING"
_UTC = "+00:00"


class AlterTable:
    def __init__(self, ddl: Ddl, change: Alteration) -> None:
        self._ddl, self._change = ddl, change
        old, new = change.old, change.new
        self._head = f"ALTER TABLE {quote(new.name)}"
        self._had = lines_of(old)
        self._has = {key: ddl.written.column(new, line) for key, line in lines_of(new).items()}
        self._unfilled = [c for c in change.added if ddl.needs_value(c) and self._can_be_filled()]
        zoned = [b for a, b in change.changed if interim.needs_zone(a, b)]
        self._zoned = [] if ddl.is_repair else zoned  # a repair goes by the server's zone
        self._needs_utc = self._with_own_moments()
        # MODIFY cannot make a column virtual, or the reverse.
        self._remade = {b.key for a, b in change.changed if _is_virtual(a) != _is_virtual(b)}
        retyped = {b.key for a, b in change.changed if widening.is_retyped(a, b)}
        lost, gained = [*change.lost], [*change.gained]
        for before, after in change.renamed:
            if before.kind not in _KEYS:
                lost, gained = [*lost, before], [*gained, after]
        for clause in (each for each in old.clauses if each not in lost):
            is_unsettled = clause.target and retyped & ddl.mentions(clause.text)
            twins = [c for c in new.clauses if (c.kind, c.meaning) == clause[:2]]
            is_reworded = twins and all(self._is_reworded(clause.text, c.text) for c in twins)
            if clause.kind in _CONSTRAINTS and (
                is_unsettled or is_reworded or self._remade & ddl.mentions(clause.text)
            ):
                lost.append(clause)
                gained += twins
        self._lost, self._gained = lost, list(dict.fromkeys(gained))

    def _can_be_filled(self) -> bool:
        """An UPDATE would leave the NULLs in a table's history. And with seed rows, no draft could
        be tried out before its author has written the value."""
        ddl, table = self._ddl, self._change.old
        if ddl.is_repair or _VERSIONING in table.sql:
            return False
        return not ddl.session.run(f"SELECT 1 FROM {quote(table.name)} LIMIT 1")

    def _with_own_moments(self) -> bool:
        """Returns whether a TIMESTAMP's default is left that means what it should only in UTC."""
        table, written = self._change.new, self._ddl.written
        lines = {key: written.with_own_moment(table, line) for key, line in self._has.items()}
        if self._zoned or None in lines.values():
            return True
        self._has = {key: line for key, line in lines.items() if line}
        return False

    def _is_reworded(self, old: str, new: str) -> bool:
        return not self._ddl.is_repair and remarks.comment_in(old) != remarks.comment_in(new)

    def changes(self) -> Iterator[Change]:
        change, lost, gained = self._change, self._lost, self._gained
        late = [c for c in gained if c.target and not self._has_its_rows(c)]
        early = [c for c in lost if c.target and not self._is_settled(c)]
        in_the_way = {_label(c): c for c in lost if c.target and c not in early}
        early += (in_the_way[_label(c)] for c in late if _label(c) in in_the_way)
        heirs = [c for c in gained if c.target and _label(c) in in_the_way and c not in late]
        built = self._indexes_apart()
        if early:
            gaps = [
                Doubt(f"foreign key {_label(c)} is absent for a while, so stop the writers first")
                for c in early
                if any(each.target and each.columns == c.columns for each in gained)
            ]
            yield Change(Stage.DETACH, self._statement(list(map(_dropping, early))), gaps)
        actions = [
            *(_dropping(c) for c in lost if _is_own_line(c) and c not in early),
            *(
                f"RENAME INDEX {quote(_label(a))} TO {quote(_label(b))}"
                for a, b in change.renamed
                if a.kind in _KEYS and a not in lost
            ),
            *self._columns(),
            *(
                f"ADD {_standing_in(c).text}" if c in heirs else self._adding(c)
                for c in gained
                if _is_own_line(c) and c not in (*late, *built)
            ),
            *self._options(),
        ]
        partitioning, apart = self._partitioning()
        statements = list(self._preparations())
        if actions or partitioning:
            statements.append(self._statement(actions, partitioning))
        for index in built:
            head, parts = index.text.split("` (", 1)
            statements.append(f"CREATE {head}` ON {quote(change.new.name)} ({parts}")
        if heirs:  # the rows have just been checked, and the stand-in has held them to it since
            swap = [f"{_dropping(_standing_in(c))}, ADD {c.text}" for c in heirs]
            statements += creation.under({"foreign_key_checks": "OFF"}, [self._statement(swap)])
        bare = [c for c in change.new.columns if NO_DEFAULT in traits(c) and self._is_written(c)]
        if bare:
            statements.append(
                self._statement([f"ALTER {quote(c.name)} DROP DEFAULT" for c in bare])
            )
        for sql in self._under_settings(statements + apart):
            yield Change(Stage.BUILD, sql, list(self._doubts()))
        if late:
            yield Change(Stage.LINK, self._statement(list(map(self._adding, late))))

    def _indexes_apart(self) -> list[Clause]:
        """New columns alone are added at once. With an index beside them the table is rebuilt."""
        change, gained = self._change, self._gained
        is_more = change.dropped or change.changed or change.is_reordered or self._lost
        is_numbered = any("AUTO_INCREMENT" in traits(column) for column in change.added)
        if is_more or is_numbered or self._unfilled or not change.added:
            return []
        return gained if all(c.kind == INDEX and c.name for c in gained) else []

    def _preparations(self) -> Iterator[str]:
        """Add the columns that need a value, and take others through their interim types."""
        stages = [[f"ADD COLUMN {interim.nullable(self._has[c.key])}" for c in self._unfilled], []]
        for old, new in self._change.changed:
            for actions, type in zip(stages, interim.types_between(old, new), strict=False):
                actions.append(f"MODIFY COLUMN {interim.retyped(self._had[old.key], type)}")
        yield from (self._statement(actions) for actions in stages if actions)
        stamped = (quote(c.name) for c in self._change.old.columns if "ON UPDATE" in traits(c))
        kept = "".join(f"{name} = {name}, " for name in stamped)
        for column in self._unfilled:
            table = quote(self._change.new.name)
            yield f"UPDATE {table} SET {kept}{quote(column.name)} = {TO_WRITE}"

    def _has_its_rows(self, key: Clause) -> bool:
        """Whether the table that a foreign key refers to is as it will be, with its seed rows."""
        is_new = not any(
            had.target == key.target and had.columns == key.columns for had in self._lost
        )
        return self._ddl.is_ready(key.target) and not (is_new and self._ddl.has_seeds(key.target))

    def _is_settled(self, key: Clause) -> bool:
        """Whether neither end of a foreign key changes before this table's own statement."""
        ddl, identity = self._ddl, ("table", key.target)
        moving = {c.key for c in (*self._change.dropped, *(b for _, b in self._change.changed))}
        parents = ddl.old.get(identity), ddl.new.get(identity, ddl.old.get(identity))
        is_parent_same = _what_holds(key, parents[0]) == _what_holds(key, parents[1])
        is_replaced = identity in ddl.going and any(o.key == key.target for o in ddl.new.values())
        return is_parent_same and not is_replaced and moving.isdisjoint(key.columns)

    def _statement(self, actions: list[str], rest: str = "") -> str:
        if len(actions) + bool(rest) == 1:
            return f"{self._head} {''.join(actions)}{rest}"
        sql = self._head + ",".join(f"\n  {each}" for each in actions)
        return f"{sql}\n  {rest}" if rest else sql

    def _under_settings(self, statements: list[str]) -> list[str]:
        """Those under which the server's rendering means what it meant."""
        old, new = self._change.old, self._change.new
        needed = {}
        if creation.has_odd_date(new.sql + old.sql):
            needed[SQL_MODE] = creation.ANY_DATE + ",STRICT_ALL_TABLES"
        if _VERSIONING in old.sql:
            needed["system_versioning_alter_history"] = "KEEP"
        if self._needs_utc and not self._zoned:
            needed[TIME_ZONE] = _UTC
        if self._zoned:
            statements = [
                f"SET {creation.ZONE} = '{_UTC}'",
                f"SET @layout_{TIME_ZONE} = @@{TIME_ZONE}, {TIME_ZONE} = {creation.ZONE}",
                *statements,
                f"SET {TIME_ZONE} = @layout_{TIME_ZONE}",
            ]
        return creation.under(needed, statements) if statements else []

    def _is_written(self, column: Column) -> bool:
        change = self._change
        return column in change.added or any(column is new for _, new in change.changed)

    def _columns(self) -> Iterator[str]:
        change, remade = self._change, self._remade
        for column in change.old.columns:
            if column in change.dropped or column.key in remade:
                yield f"DROP COLUMN {quote(column.name)}"
        kept = [c.key for c in change.old.columns if c.key in self._has and c.key not in remade]
        order = [column.key for column in change.new.columns]
        blocks = SequenceMatcher(None, kept, order, autojunk=False).get_matching_blocks()
        still = {key for start, _, size in blocks for key in kept[start : start + size]}
        is_placed = change.is_reordered or bool(remade or self._unfilled)
        for number, column in enumerate(change.new.columns):
            if not is_placed or column.key in still:
                place = ""
            elif number == 0:
                place = " FIRST"
            else:
                place = f" AFTER {quote(change.new.columns[number - 1].name)}"
            definition = self._has[column.key]
            if column.key not in kept and column not in self._unfilled:
                yield f"ADD COLUMN {definition}{place}"
            elif place or self._is_written(column) or self._has_other_extras(column):
                yield f"MODIFY COLUMN {definition}{place}"

    def _has_other_extras(self, column: Column) -> bool:
        old, new = self._had[column.key], self._has[column.key]
        return interim.check_in(old) != interim.check_in(new) or self._is_reworded(old, new)

    def _adding(self, clause: Clause) -> str:
        """A name that the server made up may belong to another by now. It then makes another."""
        kinds = _KEYS if clause.kind in _KEYS else (clause.kind,)
        staying = (c for c in self._change.old.clauses if c.kind in kinds and c not in self._lost)
        if clause.name or _label(clause) not in {_label(each) for each in staying} - {""}:
            return f"ADD {clause.text}"
        return "ADD " + re.sub(r"^CONSTRAINT `[^`]*` |`[^`]*` (?=\()", "", clause.text, count=1)

    def _options(self) -> Iterator[str]:
        lost, gained = (
            " ".join(c.text for c in side if c.kind == "options")
            for side in (self._lost, self._gained)
        )
        yield from (clause.text for clause in self._gained if clause.kind in ("ENGINE", "COLLATE"))
        if (_VERSIONING in lost) != (_VERSIONING in gained):
            yield f"{'ADD' if _VERSIONING in gained else 'DROP'} SYSTEM VERSIONING"
        yield from filter(None, [gained.replace(_VERSIONING, "").strip()])
        if not self._ddl.is_repair:
            yield from remarks.changed_options(self._change.old, self._change.new)

    def _doubts(self) -> Iterator[Doubt]:
        old, new = self._change.old, self._change.new
        for before, after in self._change.changed:
            if before.key in self._remade and "GENERATED" not in traits(after):
                name = f"{old.name}.{before.name}"
                yield Doubt(f"column {name} stops being virtual, and so starts empty", name)
        for column in self._zoned:
            name = f"{old.name}.{column.name}"
            text = f"column {name} is converted in time zone {_UTC} (UTC)"
            text += f". If the application means another, set {creation.ZONE} to that"
            yield Doubt(text, name, is_loss=False)
        if _VERSIONING in old.sql and _VERSIONING not in new.sql:
            rows = f"SELECT count(*) FROM {quote(old.name)}"
            history = f"SELECT ({rows} FOR SYSTEM_TIME ALL) - ({rows})"
            text = f"table {old.name} loses the history of its rows"
            yield Doubt(text, old.name, history, shows_count=True)

    def _partitioning(self) -> tuple[str, list[str]]:
        """What ends the one statement, and what cannot share it."""
        old, new = (
            next((c.text for c in side if c.kind == "PARTITION BY"), "")
            for side in (self._lost, self._gained)
        )
        if old.endswith(")") and new.startswith(f"{old[:-1]}, PARTITION "):
            return "", [f"{self._head} ADD PARTITION ({new[len(old) + 1 :]}"]
        if old and not new:
            return "REMOVE PARTITIONING", []
        return new, []


def _standing_in(key: Clause) -> Clause:
    """A foreign key under another name, for as long as the one that it replaces has its own."""
    name = f"_layout_{sha256(_label(key).encode()).hexdigest()[:8]}"
    return key._replace(text=key.text.replace(quote(_label(key)), quote(name), 1))


def _what_holds(key: Clause, parent: Object | None) -> object:
    """The columns that a foreign key refers to, and the parent's keys on them."""
    if parent is None:
        return None
    names = {*tables.referenced_columns(key)[1]}
    columns = [(c.key, c.type, widening.collation(c)) for c in parent.columns if c.key in names]
    general = {c.text for c in parent.clauses if c.kind in ("ENGINE", "PARTITION BY", INDEX)}
    keys = (c for c in parent.clauses if c.kind in ("PRIMARY KEY", "UNIQUE"))
    return columns, general, {c.text for c in keys if names & {*c.columns}}


def _is_virtual(column: Column) -> bool:
    return "GENERATED" in traits(column) and "VIRTUAL" in traits(column)["GENERATED"].meaning


def _is_own_line(clause: Clause) -> bool:
    return clause.kind in _CONSTRAINTS and not clause.text.startswith("CHECK")


def _label(clause: Clause) -> str:
    """Its name in the store, even if the server made it up."""
    tokens = MYSQL.tokens(clause.text)
    return next((t.key for t in tokens[: find(tokens, "(")] if t.is_quoted_name), "")


def _dropping(clause: Clause) -> str:
    if clause.kind == "PRIMARY KEY":
        return "DROP PRIMARY KEY"
    words = {"CHECK": "CONSTRAINT", "FOREIGN KEY": "FOREIGN KEY", "PERIOD": "PERIOD FOR"}
    name = quote(_label(clause)) if _label(clause) else "SYSTEM_TIME"
    return f"DROP {words.get(clause.kind, 'INDEX')} {name}"
