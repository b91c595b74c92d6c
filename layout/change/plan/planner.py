"""The changes that take a store's objects to a layout's, in an order that runs."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from layout.change import scope
from layout.change.plan import doubts
from layout.change.plan.seeds import Past, Seeds, seeded_by
from layout.change.scope.needs import Needs, bare_name
from layout.engines.ddl import Change, Ddl, Doubt, Stage
from layout.gate.verbs import readable
from layout.model.catalog import Catalog, Clause, Object
from layout.model.change.alteration import Alteration, is_generated
from layout.model.change.grouping import grouped
from layout.model.compare import compare, table_of
from layout.model.errors import UnplannableError
from layout.model.report import Difference, blocking
from layout.model.text import fold
from layout.source import Layout
from layout.store import Store

_HOSTS = ("table", "view")


class Plan(NamedTuple):
    changes: list[Change]
    doubts: list[Doubt]
    missing: list[str]  # the tables and table.columns that it creates, which may once have had data
    ddl: Ddl


class Task(NamedTuple):
    """What is to change. Unlike a plan, it rests on nothing but the objects."""

    old: Catalog
    goal: Catalog  # the same, with the differences gone
    wanted: Catalog  # the layout's
    drift: Sequence[Difference]


def task_of(
    db: Store, layout: Layout, differences: Sequence[Difference], *, is_repair: bool
) -> Task:
    old, wanted = _sides(db, layout, differences, is_repair)
    goal = _goal(old, wanted, differences)
    if not is_repair:
        ours, restates = {item.identity: item for item in wanted}, db.engine.plan.Ddl.restates
        pairs = [(item, ours.get(item.identity, item)) for item in goal]
        goal = [new if restates(kept, new) else kept for kept, new in pairs]
    return Task(old, goal, wanted, blocking(differences))


def plan(db: Store, layout: Layout, task: Task, past: Past | None = None) -> Plan:
    """Make the store's differences from the layout go. With a `past` it is a step, which brings
    seed rows up to date too, and lets the application go on writing."""
    is_repair, program = past is None, db.expected.program(layout)
    old, goal, wanted, drift = task
    ddl = db.engine.plan.Ddl(
        db.session, old, goal, is_online=not is_repair, program=program, is_repair=is_repair
    )
    return _Planner(ddl, wanted, layout.tolerate, drift, past).plan()


def _sides(
    db: Store, layout: Layout, differences: Sequence[Difference], is_repair: bool
) -> tuple[Catalog, Catalog]:
    with readable(db):
        old = db.inventory(layout).objects
    new = db.expected.rendering(layout).objects
    named = {(d.type, d.name) for d in blocking(differences)}
    indexes = {item.name for item in (*old, *new) if item.type == "index"}
    # An engine may have an index only as a part of its table.
    named |= {
        ("table", d.table or "")
        for d in blocking(differences)
        if d.type == "index" and d.name not in indexes
    }
    missing = {item.identity for item in new} - {item.identity for item in old}
    others = missing if is_repair else scope.unlike(db, old, new)
    seeded = set() if is_repair else seeded_by(db.expected.program(layout))

    def may_change(item: Object) -> bool:
        return (
            (item.type, item.name) in named or item.identity in others or bare_name(item) in seeded
        )

    return scope.sides(db, old, layout, may_change)


def _goal(old: Catalog, wanted: Catalog, differences: Sequence[Difference]) -> Catalog:
    """Whatever is tolerated, ignored or someone else's stays as the store has it."""
    found = blocking(differences)
    named, ours = {(d.type, d.name) for d in found}, {item.identity for item in wanted}
    gone = _extra(old, ours, found)
    leaving, hosts = {item.identity for item in gone}, _keys_of_hosts(gone)
    goal = {
        o.identity: o
        for o in old
        if o.identity not in leaving and (o.table not in hosts or o.identity in ours)
    }
    had = _keys_of_hosts(old)
    for item in wanted:
        twin = goal.get(item.identity)
        differs = (item.type, item.name) in named and (twin is None or compare([item], [twin]))
        # Where a table is missing, that may be all that is said of its indexes.
        if differs or (twin is None and item.table and item.table not in had):
            goal[item.identity] = item
    return list(goal.values())


def _extra(
    old: Catalog, ours: Collection[tuple[str, str]], drift: Sequence[Difference]
) -> list[Object]:
    """The objects that are to go. Someone else's table may have an index or a trigger of the same
    name, and a routine may be overloaded."""
    hosts = {item.key: item.name for item in old if item.type in _HOSTS}

    def title(item: Object) -> tuple[str, str, str]:
        return item.type, item.name, fold(table_of(item, hosts) or "")

    listed = grouped(drift, lambda d: [(d.type, d.name, fold(d.table or ""))])
    others = grouped((item for item in old if item.identity not in ours), lambda o: [title(o)])
    return [
        item
        for key, namesakes in others.items()
        for item in namesakes
        if any(len(namesakes) == 1 or d.actual == item.sql for d in listed.get(key, ()))
    ]


def _keys_of_hosts(objects: Iterable[Object]) -> set[str]:
    return {item.key for item in objects if item.type in _HOSTS}


def _refuse_order(ddl: Ddl, change: Alteration) -> NoReturn:
    order = ", ".join(column.name for column in change.new.columns)
    ways = (
        "Have the statements keep the order of its columns and put new ones last, or put "
        'tolerate = ["column-order"] in layout.toml.'
    )
    renames = [doubt.rename for doubt in doubts.of(ddl, change) if doubt.rename]
    if renames and ddl.is_repair:
        ways = f"If {renames[0][0]} is {renames[0][1]} under another name, rename it back. {ways}"
    elif renames:
        flags = " ".join(f"--rename {shlex.quote('='.join(each))}" for each in renames)
        ways = f"If a column is only renamed, draft again with {flags}"
    raise UnplannableError(
        f"{ddl.session.engine.title} adds a column only at the end, and moves none, so table "
        f"{change.new.name} cannot get the order {order}. {ways}"
    )


class _Planner:
    def __init__(
        self,
        ddl: Ddl,
        wanted: Catalog,
        tolerate: Collection[str],
        drift: Sequence[Difference],
        past: Past | None,
    ) -> None:
        extras = (each for each in drift if each.kind == "extra")
        self._extras = grouped(extras, lambda each: {each.name, each.table})
        self._ddl, self._tolerate, self._past = ddl, tolerate, past
        self._wanted = {item.identity: item for item in ddl.units(wanted)}
        self._needs = Needs(ddl, ddl.old.values())
        self._altered: dict[tuple[str, str], Alteration] = {}
        self._going = ddl.going = {identity for identity in ddl.old if identity not in ddl.new}
        for identity, new in ddl.new.items():
            old = ddl.old.get(identity, new)
            if old == new:
                continue
            change = self._alteration(old, new)
            if ddl.can_alter(change):
                self._altered[identity] = change
            else:
                self._going.add(identity)
        self._take_dependents_along()

    def _alteration(self, old: Object, new: Object) -> Alteration:
        """An engine may have a table's indexes among its clauses."""
        own = self._extras.get(old.name, [])
        unwanted = {each.column or each.actual or "" for each in own}
        indexes = {fold(each.name) for each in own if each.type == "index"}
        unwanted |= {c.text for c in old.clauses if c.kind == "index" and c.name in indexes}
        return Alteration.of(old, new, self._tolerate, unwanted)

    def _take_dependents_along(self) -> None:
        ddl, hanging = self._ddl, defaultdict(list)
        for item in ddl.old.values():
            is_handed_on = item.type == "sequence" and ddl.new.get(item.identity, item) != item
            if item.table and item.type != "table" and not is_handed_on:
                hanging[item.table].append(item)
        pending: list[tuple[Object, Collection[str]]] = [(ddl.old[i], ()) for i in self._going]
        pending += [(c.old, keys) for c in self._altered.values() if (keys := ddl.unsettled(c))]
        while pending:
            base, columns = pending.pop()
            along = hanging[base.key] if base.type in _HOSTS and not columns else []
            for item in (*along, *self._needs.users_of(base)):
                if item.identity in self._going:
                    continue
                if item not in along and not ddl.is_bound(item, base, columns):
                    continue
                if ddl.holds_rows(item) and item.columns:
                    if keys := self._loosen(item, base, columns):
                        pending.append((item, keys))
                else:
                    self._going.add(item.identity)
                    self._altered.pop(item.identity, None)
                    pending.append((item, ()))

    def _loosen(self, table: Object, base: Object, columns: Collection[str]) -> list[str]:
        """A table keeps its rows, so only the clauses that rest on the base are made again.
        Returns the keys of the columns that this unsettles."""
        ddl = self._ddl

        def rests(clause: Clause) -> bool:
            names = ddl.mentions(clause.text)
            if base.type == "table" and clause.target != base.key:
                return False
            return bare_name(base) in names and (not columns or not names.isdisjoint(columns))

        new = ddl.new[table.identity]
        change = self._altered.get(table.identity) or self._alteration(table, new)
        had = {column.key: column for column in table.columns}
        changed = [
            (had[column.key], column)
            for column in new.columns
            if column.key in had and (had[column.key], column) not in change.changed
            if base.type != "table" and bare_name(base) in ddl.mentions(had[column.key].text)
        ]
        lost = [c for c in table.clauses if c not in change.lost and rests(c)]
        redone = {(clause.kind, clause.meaning) for clause in lost}
        gained = [c for c in new.clauses if (c.kind, c.meaning) in redone]
        if changed or lost:
            self._altered[table.identity] = change._replace(
                changed=[*change.changed, *changed],
                lost=[*change.lost, *lost],
                gained=list(dict.fromkeys([*change.gained, *gained])),
                renamed=[each for each in change.renamed if each[0] not in lost],
            )
        return [fold(old.key) for old, _ in changed if bare_name(base) in ddl.mentions(old.type)]

    def plan(self) -> Plan:
        ddl = self._ddl
        created = [
            self._wanted.get(identity, item)
            for identity, item in ddl.new.items()
            if identity in self._going or identity not in ddl.old
        ]
        ddl.awaited = {item.identity for item in created}
        seeds = Seeds(ddl, self._past, created)
        placed = [(0, change) for change in self._drops(created)]
        for item in self._in_order([*created, *(c.new for c in self._altered.values())], seeds):
            change = self._altered.get(item.identity)
            if change and change.is_reordered and item.type == "table" and not ddl.places_columns:
                _refuse_order(ddl, change)
            for each in ddl.alter(change) if change else ddl.create(item):
                placed.append((seeds.place_of(item) if each.stage is Stage.FILL else 0, each))
            ddl.awaited.discard(item.identity)
        placed += seeds.changes()
        earlier = self._past.program if self._past else None
        placed += [(0, change) for change in ddl.finish(earlier, created)]
        placed.sort(key=lambda it: (it[1].stage, it[0]))
        changes = ddl.arranged([each for _, each in placed])
        dropped = [item for identity, item in ddl.old.items() if identity in self._going]
        found = [
            *doubts.of_drops(ddl, dropped, created),
            *(doubt for each in self._altered.values() for doubt in doubts.of(ddl, each)),
            *(doubt for each in changes for doubt in each.doubts),
            *seeds.doubts,
        ]
        return Plan(changes, list(dict.fromkeys(found)), list(self._missing(created)), ddl)

    def _in_order(self, objects: list[Object], seeds: Seeds) -> list[Object]:
        """As near to the statements' own order as may be."""
        places: dict[str, int] = {}
        for place, statement in enumerate(self._ddl.program.statements):
            places.setdefault(statement.location, place)
        on_one_line = sorted(
            objects, key=lambda item: seeds.place_of(item) if item.type == "trigger" else 0
        )
        written = sorted(on_one_line, key=lambda item: places.get(item.location, len(places)))
        return Needs(self._ddl, written).in_order()

    def _drops(self, created: Catalog) -> Iterator[Change]:
        """A drop waits for the objects that are altered so as not to need it, unless it is in the
        way of something new."""
        ddl, taken = self._ddl, {bare_name(item) for item in created}
        going = [item for identity, item in ddl.old.items() if identity in self._going]
        early = {item.identity for item in going if bare_name(item) in taken}
        ordered = Needs(ddl, going).in_order()
        for item in ordered:
            if item.identity in early:
                early |= {user.identity for user in self._needs.users_of(item)} & self._going
        late = set(self._altered)
        needy = set()  # of something that goes, other than the table that they hang on
        for item in reversed(ordered):
            users = self._needs.users_of(item)
            needy |= {user.identity for user in users if user.table != item.key}
            if item.identity not in early and not late.isdisjoint(u.identity for u in users):
                late.add(item.identity)
        hosts = {item.key: item.identity for item in going if item.type in _HOSTS}
        for item in reversed(ordered):
            cannot_wait = item.identity in early and hosts.get(item.table) in late
            if item.table in hosts and item.identity not in needy and not cannot_wait:
                continue
            for change in ddl.drop(item):
                waits = item.identity in late and change.stage is Stage.DROP
                yield change._replace(stage=Stage.CLEAR) if waits else change

    def _missing(self, created: Catalog) -> Iterator[str]:
        ddl = self._ddl
        yield from (o.name for o in created if ddl.holds_rows(o) and o.identity not in ddl.old)
        for change in self._altered.values():
            if not ddl.holds_rows(change.new):
                continue
            for column in change.added:
                if not is_generated(column):
                    yield f"{change.new.name}.{column.name}"
