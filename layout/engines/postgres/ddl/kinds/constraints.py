"""A table's constraints. One that is in use is not scanned while writers wait."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Side, Stage
from layout.engines.postgres.catalog import definitions
from layout.engines.postgres.catalog.definitions import Fact, sql_name
from layout.engines.postgres.ddl import lookups, phases
from layout.engines.postgres.ddl.kinds import columns
from layout.engines.postgres.ddl.lookups import KEYS, in_sql, is_in_use, is_partitioned
from layout.model.catalog import Clause, Object
from layout.model.change.alteration import Alteration
from layout.model.text import fold

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_KEY = re.compile(
    r"(?:PRIMARY KEY|UNIQUE)( NULLS NOT DISTINCT)? (\(.*?\)(?: INCLUDE \(.*?\))?)( WITH \(.*\))?"
    r"( DEFERRABLE.*)?"
)


def fact_of(table: Object, clause: Clause, but: Collection[Fact] = ()) -> Fact | None:
    constraints = (f for f in table.facts if definitions.is_constraint(f) and f not in but)
    return next(
        (f for f in constraints if clause.text in (f.text, definitions.constraint(f))), None
    )


class Constraints:
    def __init__(self, ddl: Ddl, change: Alteration) -> None:
        self._ddl, self._table, self._change = ddl, change.new, change
        self._head = f"ALTER TABLE {in_sql(change.new)}"
        self._is_online = is_in_use(ddl, change.new) and phases.keeps_family(ddl, change.new)
        # A rewrite tests CHECK and NOT NULL as it goes, at no further cost.
        self.scans_later = self._is_online and not columns.is_rewritten(change)
        self._keys_wait = self._is_online and phases.keys_can_wait(ddl, change.new)
        self._lost = self._facts(change.old, change.lost)
        self._gained = self._facts(change.new, change.gained)
        # These would vanish with a column, or stand in the way of its change.
        remade = {*map(fold, columns.remade(ddl, change))}
        converted = columns.converted(ddl, change)
        keyed = {fold(key) for fact in self._lost if fact.kind in KEYS for key in fact.columns}
        parents = filter(None, (lookups.table(ddl.old, key) for key in change.old.parents))
        inherited = {f.label for parent in parents for f in parent.facts if f.kind == "CHECK"}
        for fact in filter(definitions.is_constraint, change.old.facts):
            names = ddl.mentions(fact.text)
            is_own_key = fact.target == change.old.key and names & (converted | keyed)
            is_unsettled = names & (remade | (converted if fact.kind == "CHECK" else set()))
            if (
                fact not in self._lost
                and fact.label not in inherited
                and (is_own_key or is_unsettled)
            ):
                self._lost.append(fact)
                heirs = (f for f in change.new.facts if (f.kind, f.text) == (fact.kind, fact.text))
                self._gained += [heir for heir in heirs if heir not in self._gained]
        self._swaps = {
            new: old for new in self._gained for old in self._lost if self._can_swap(old, new)
        }

    def _facts(self, table: Object, clauses: Sequence[Clause]) -> list[Fact]:
        found: list[Fact] = []
        for clause in clauses:
            found += filter(None, [fact_of(table, clause, found)])
        return found

    def _can_swap(self, old: Fact, new: Fact) -> bool:
        """Whether the old one can stay until the statement that adds its replacement."""
        ddl, change = self._ddl, self._change
        moving = {fold(c.key) for c in (*change.dropped, *(new for _, new in change.changed))}
        is_heir = old.label == new.label or old.kind == new.kind == "PRIMARY KEY"
        is_free = moving.isdisjoint(ddl.mentions(old.text)) and old.text != new.text
        is_free &= not lookups.names_any(ddl, old.text, ddl.going, ddl.old)
        if parent := lookups.table(ddl.old, old.target):
            is_free &= ddl.new.get(parent.identity) == parent and parent.identity not in ddl.going
        return is_heir and is_free and old.kind == new.kind

    def drops(self) -> Iterator[Change]:
        for fact in sorted(self._lost, key=lambda each: each.kind != "FOREIGN KEY"):
            if fact not in self._swaps.values():
                yield self._drop(fact)
        change = self._change
        for pair in change.renamed:
            old, new = fact_of(change.old, pair[0]), fact_of(change.new, pair[1])
            if old and new and old not in self._lost:
                names = f"{sql_name(old.label)} TO {sql_name(new.label)}"
                yield Change(Stage.BUILD, f"{self._head} RENAME CONSTRAINT {names}")

    def _drop(self, fact: Fact) -> Change:
        ddl, sql = self._ddl, f"{self._head} DROP CONSTRAINT {sql_name(fact.label)}"
        if fact.kind in KEYS and self._keys_wait and phases.gains_key(ddl, self._table):
            return Change(Stage.CLEAR, sql, is_online=True)
        # Other tables' foreign keys, and views, may rest on a key.
        is_free = fact.kind in KEYS or self._stands_alone(fact, ddl.going, ddl.old)
        return Change(Stage.BUILD if is_free else Stage.DETACH, sql)

    def _stands_alone(self, fact: Fact, moving: set[tuple[str, str]], side: Side) -> bool:
        """Whether it rests on nothing else that changes, and so can share its columns' ALTER."""
        ddl, table = self._ddl, self._table
        if table.parents or any(lookups.children(ddl.new, table)):
            return False
        if fact.kind == "FOREIGN KEY":
            parent = lookups.table(side, fact.target)
            if parent is None or ddl.has_seeds() or not phases.stays_as_it_is(ddl, parent):
                return False
        return not lookups.names_any(ddl, fact.text, moving, side)

    def additions(self) -> Iterator[Change]:
        taken = {f.label for f in self._change.old.facts if f not in self._lost}
        for before, after in self._change.renamed:
            old, new = fact_of(self._change.old, before), fact_of(self._change.new, after)
            if old and new:
                taken.discard(old.label)
                taken.add(new.label)
        taken |= {old.label for old in self._swaps.values()}
        for fact in self._gained:
            label = fact.label
            # The server numbers the names that it makes up.
            while label in taken and fact not in self._swaps:
                label = lookups.suffixed(label, "1")
            taken.add(label)
            yield from self._addition(fact._replace(label=label), self._swaps.get(fact))

    def _addition(self, fact: Fact, old: Fact | None) -> Iterator[Change]:
        ddl, name = self._ddl, sql_name(fact.label)
        late = Stage.LINK if fact.kind == "FOREIGN KEY" else Stage.CONSTRAIN
        stage = Stage.BUILD if self._stands_alone(fact, ddl.awaited, ddl.new) else late
        validation = Change(late, f"{self._head} VALIDATE CONSTRAINT {name}")
        if old and (old.label, old.text) == (fact.label, f"{fact.text} NOT VALID"):
            yield validation._replace(is_online=self._is_online)
            return
        swap = f"DROP CONSTRAINT {sql_name(old.label)}, " if old else ""
        head, key = f"{self._head} {swap}ADD CONSTRAINT {name}", _KEY.fullmatch(fact.text)
        if not self._can_wait(fact):
            yield Change(stage, f"{head} {fact.text}")
        elif key:
            nulls, terms, options, deferral = key.groups("")
            index = sql_name(lookups.suffixed(fact.label, "_new")) if old else name
            sql = f"CREATE UNIQUE INDEX CONCURRENTLY {index} ON {in_sql(self._table)} {terms}"
            yield Change(late, sql + nulls + options, is_online=True)
            yield Change(late, f"{head} {fact.kind} USING INDEX {index}{deferral}", is_online=True)
        else:
            yield Change(stage, f"{head} {fact.text} NOT VALID")
            yield validation._replace(is_online=True)

    def _can_wait(self, fact: Fact) -> bool:
        """Whether it is tested after the rest has committed. What both versions have never is."""
        if any((had.kind, had.text) == (fact.kind, fact.text) for had in self._change.old.facts):
            return False
        if fact.text.endswith(("NOT VALID", "NOT ENFORCED")) or "WITHOUT OVERLAPS" in fact.text:
            return False
        if fact.kind == "CHECK":
            return self.scans_later
        if is_partitioned(self._table):
            return False
        if fact.kind == "FOREIGN KEY":
            return self._is_online
        return self._keys_wait and bool(_KEY.fullmatch(fact.text))
