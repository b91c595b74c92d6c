"""A table's changes as one ALTER TABLE, so that its rows are copied once at most.

Only a foreign key may need a statement of its own: the server cannot drop and add one name
together, and its parent may be changing too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from layout.engines.ddl import Change, Ddl, Doubt, Stage
from layout.engines.mysql.catalog import tables
from layout.engines.mysql.catalog.facts import NO_DEFAULT, SQL_MODE, TIME_ZONE
from layout.engines.mysql.ddl import creation, widening
from layout.engines.mysql.session import quote
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.sql.dialects import MYSQL
from layout.sql.tokens import find

INDEX = "index"

_KEYS = (INDEX, "UNIQUE")
_CONSTRAINTS = ("PRIMARY KEY", "CHECK", "FOREIGN KEY", "PERIOD", *_KEYS)
_VERSIONING = "WITH SYSTEM VERSIONING"


class AlterTable:
    def __init__(self, ddl: Ddl, change: Alteration, is_ready: Callable[[str], bool]) -> None:
        self._ddl, self._change, self._is_ready = ddl, change, is_ready
        old, new = change.old, change.new
        self._head = f"ALTER TABLE {quote(new.name)}"
        self._had, self._has = _definitions(old), _definitions(new)
        # MODIFY cannot make a column virtual, or the reverse.
        self._remade = {b.key for a, b in change.changed if _is_virtual(a) != _is_virtual(b)}
        retyped = {b.key for a, b in change.changed if widening.is_retyped(a, b)}
        lost, gained = [*change.lost], [*change.gained]
        for before, after in change.renamed:
            if before.kind not in _KEYS:
                lost, gained = [*lost, before], [*gained, after]
        for clause in (each for each in old.clauses if each not in lost):
            is_unsettled = clause.target and retyped & ddl.mentions(clause.text)
            if clause.kind in _CONSTRAINTS and (
                is_unsettled or self._remade & ddl.mentions(clause.text)
            ):
                lost.append(clause)
                gained += (c for c in new.clauses if (c.kind, c.meaning) == clause[:2])
        self._lost, self._gained = lost, list(dict.fromkeys(gained))

    def changes(self) -> Iterator[Change]:
        change, lost, gained = self._change, self._lost, self._gained
        names = {_label(clause) for clause in gained}
        early = [c for c in lost if c.target and (_label(c) in names or not self._is_settled(c))]
        late = [c for c in gained if c.target and not self._is_ready(c.target)]
        if early:
            yield Change(Stage.DETACH, self._statement(list(map(_dropping, early))))
        actions = [
            *(_dropping(c) for c in lost if _is_own_line(c) and c not in early),
            *(
                f"RENAME INDEX {quote(_label(a))} TO {quote(_label(b))}"
                for a, b in change.renamed
                if a.kind in _KEYS and a not in lost
            ),
            *self._columns(),
            *(self._adding(c) for c in gained if _is_own_line(c) and c not in late),
            *self._options(),
        ]
        partitioning, apart = self._partitioning()
        statements = [self._statement(actions, partitioning)] if actions or partitioning else []
        bare = [c for c in change.new.columns if NO_DEFAULT in traits(c) and self._is_written(c)]
        if bare:
            statements.append(
                self._statement([f"ALTER {quote(c.name)} DROP DEFAULT" for c in bare])
            )
        for sql in creation.under(self._settings() if statements else {}, statements + apart):
            yield Change(Stage.BUILD, sql, list(self._doubts()))
        if late:
            yield Change(Stage.LINK, self._statement(list(map(self._adding, late))))

    def _is_settled(self, key: Clause) -> bool:
        """Whether neither end of a foreign key changes before this table's own statement."""
        ddl, identity = self._ddl, ("table", key.target)
        moving = {c.key for c in (*self._change.dropped, *(b for _, b in self._change.changed))}
        is_parent_same = ddl.old.get(identity) == ddl.new.get(identity, ddl.old.get(identity))
        is_replaced = identity in ddl.going and any(o.key == key.target for o in ddl.new.values())
        return is_parent_same and not is_replaced and moving.isdisjoint(key.columns)

    def _statement(self, actions: list[str], rest: str = "") -> str:
        if len(actions) + bool(rest) == 1:
            return f"{self._head} {''.join(actions)}{rest}"
        sql = self._head + ",".join(f"\n  {each}" for each in actions)
        return f"{sql}\n  {rest}" if rest else sql

    def _settings(self) -> dict[str, str]:
        """Under which the server's rendering means what it meant."""
        table = self._change.new
        needed = {}
        if creation.has_odd_date(table.sql + self._change.old.sql):
            needed[SQL_MODE] = creation.ANY_DATE + ",STRICT_ALL_TABLES"
        if tables.has_fixed_moment(table):
            needed[TIME_ZONE] = "+00:00"
        return needed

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
        is_placed = change.is_reordered or bool(remade)
        for number, column in enumerate(change.new.columns):
            if not is_placed or column.key in still:
                place = ""
            elif number == 0:
                place = " FIRST"
            else:
                place = f" AFTER {quote(change.new.columns[number - 1].name)}"
            definition = self._has[column.key]
            if column.key not in kept:
                yield f"ADD COLUMN {definition}{place}"
            elif (
                place
                or self._is_written(column)
                or _check(definition) != _check(self._had[column.key])
            ):
                yield f"MODIFY COLUMN {definition}{place}"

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

    def _doubts(self) -> Iterator[Doubt]:
        old, new = self._change.old, self._change.new
        for before, after in self._change.changed:
            if before.key in self._remade and "GENERATED" not in traits(after):
                name = f"{old.name}.{before.name}"
                yield Doubt(f"column {name} stops being virtual, and so starts empty", name)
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


def _definitions(table: Object) -> dict[str, str]:
    """Each column's own line. On MariaDB that has its CHECK, which MODIFY replaces."""
    lines = (line.strip().removesuffix(",") for line in table.sql.split("\n")[1:])
    named = {MYSQL.tokens(line)[0].key.lower(): line for line in lines if line.startswith("`")}
    return {
        column.key: named.get(column.key) or f"{quote(column.name)} {column.text}"
        for column in table.columns
    }


def _check(definition: str) -> str:
    tokens = MYSQL.tokens(definition)
    return " ".join(token.text for token in tokens[find(tokens, "CHECK") :])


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
