"""Tables and their constraints. One that is in use is not scanned while writers wait."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog import definitions
from layout.engines.postgres.catalog.definitions import Fact, sql_name
from layout.engines.postgres.ddl import columns, lookups
from layout.engines.postgres.ddl.lookups import in_sql, is_in_use, is_partitioned, said
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.errors import UnplannableError
from layout.model.text import fold
from layout.sql.statement import Statement
from layout.sql.tokens import find, literal

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

KEYS = ("PRIMARY KEY", "UNIQUE")

_KEY = re.compile(
    r"(?:PRIMARY KEY|UNIQUE)( NULLS NOT DISTINCT)? (\(.*?\)(?: INCLUDE \(.*?\))?)( WITH \(.*\))?"
    r"( DEFERRABLE.*)?"
)
_UNDOING = {
    "row security": "DISABLE ROW LEVEL SECURITY",
    "forced row security": "NO FORCE ROW LEVEL SECURITY",
    "OF": "NOT OF",
    "enforcement": "ENABLE TRIGGER ALL",
}
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def create(ddl: Ddl, item: Object) -> Iterator[Change]:
    awaited = {ddl.new[each].key for each in ddl.awaited if each[0] == "table"} - {item.key}
    written = "" if _serves_parent(ddl, item) else lookups.as_written(ddl, item)
    if written and awaited.isdisjoint(clause.target for clause in item.clauses):
        yield Change(Stage.BUILD, written)
        said_later = (f for f in item.facts if f.kind in ("row security", "forced row security"))
        yield from (Change(Stage.FINISH, sql) for sql in definitions.alterations([*said_later]))
        return
    waiting = [
        fact
        for fact in item.facts
        if definitions.can_wait(fact) and lookups.names_any(ddl, fact.text, ddl.awaited, ddl.new)
    ]
    made = definitions.creation(item.facts, waiting)
    yield Change(Stage.BUILD, made.create)
    yield from (Change(Stage.CONSTRAIN, sql) for sql in made.postponed)
    for sql in made.alterations:
        stage = Stage.FINISH if sql.endswith("ROW LEVEL SECURITY") else Stage.BUILD
        yield Change(Stage.LINK if " ADD CONSTRAINT " in sql else stage, sql)


def _serves_parent(ddl: Ddl, partition: Object) -> bool:
    """Whether its own key can stand for an index that its parent has already. ATTACH takes it
    for that, where PARTITION OF would build a second."""
    keys = [set(map(fold, clause.columns)) for clause in partition.clauses if clause.kind in KEYS]
    indexes = (o for o in ddl.old.values() if o.type == "index" and o.table in partition.parents)
    return any(key <= ddl.mentions(index.sql) for index in indexes for key in keys)


def drop(ddl: Ddl, item: Object) -> Iterator[Change]:
    going = {ddl.old[each].key for each in ddl.going if each[0] == "table"}
    for fact in item.facts:  # two tables may refer to each other
        if fact.kind == "FOREIGN KEY" and _is_in_the_way(ddl, item, fact, going):
            sql = f"ALTER TABLE {in_sql(item)} DROP CONSTRAINT {sql_name(fact.label)}"
            yield Change(Stage.DETACH, sql)
    kind = "TABLE" if ddl.holds_rows(item) else "FOREIGN TABLE"
    if "partition bound" not in said(item) or going.isdisjoint(item.parents):
        yield Change(Stage.DROP, f"DROP {kind} {in_sql(item)}")


def _is_in_the_way(ddl: Ddl, table: Object, key: Fact, going: set[str]) -> bool:
    parent = lookups.table(ddl.old, key.target)
    if parent is None or parent is table:
        return False
    is_circular = any(clause.target in going - {parent.key} for clause in parent.clauses)
    is_circular |= is_partitioned(parent) or bool(table.parents)
    return is_circular if parent.key in going else ddl.new.get(parent.identity) != parent


def can_alter(ddl: Ddl, change: Alteration) -> bool:
    old, new = (said(side).get("PARTITION BY") for side in (change.old, change.new))
    return old == new and ddl.holds_rows(change.old) and ddl.holds_rows(change.new)


def is_in_the_way(ddl: Ddl, dependent: Object, table: Object, keys: Collection[str]) -> bool:
    """Whether something that rests on a table must go while these columns change."""
    change = Alteration.of(table, ddl.new[table.identity])
    names, remade = ddl.mentions(dependent.sql), {*map(fold, columns.remade(ddl, change))}
    converted = {fold(b.key) for a, b in change.changed if ddl.may_convert(a, b)}
    keyed = {fold(key) for clause in change.lost if clause.kind in KEYS for key in clause.columns}
    if dependent.type == "table":
        return table.key not in dependent.parents and bool(remade | converted | keyed)
    if dependent.type in ("index", "statistics"):  # the server rebuilds a plain one by itself
        return bool(names & (remade | (set() if dependent.harmless else converted)))
    retyped = {*map(fold, columns.retyped(change))}
    return bool(names & (remade | retyped | (keyed if "group" in names else set())))


def alter(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    if change.is_reordered:
        order = ", ".join(column.name for column in change.new.columns)
        raise UnplannableError(
            f"PostgreSQL adds a column only at the end, and moves none, so table {change.new.name} "
            f"cannot get the order {order}. Have the statements keep the order of its columns and "
            'put new ones last, or put tolerate = ["column-order"] in layout.toml.'
        )
    change = _less_inherited(ddl, change)
    head, old, new = f"ALTER TABLE {in_sql(change.new)}", said(change.old), said(change.new)
    lost, gained = ({clause.kind for clause in side} for side in (change.lost, change.gained))
    is_moved = not {"parent", "partition bound"}.isdisjoint(lost | gained)
    for parent in _parents(change.old, change.lost, is_moved and "partition bound" in old):
        sql = f"ALTER TABLE {parent} DETACH PARTITION {in_sql(change.old)}"
        yield Change(
            Stage.DETACH, sql if "partition bound" in old else f"{head} NO INHERIT {parent}"
        )
    for kind in (each for each in _UNDOING if each in lost):
        doubts = []
        if ddl.is_repair and kind.endswith("row security"):
            text = f"the {kind} of {change.old.name} is turned off"
            doubts.append(Doubt(text, change.old.name, always_needs_consent=True))
        yield Change(Stage.DETACH, f"{head} {_UNDOING[kind]}", doubts)
    constraints = _Constraints(ddl, change)
    yield from constraints.drops()
    yield from columns.changes(ddl, change)
    if old["form"] != new["form"]:
        persistence = "UNLOGGED" if "UNLOGGED" in new["form"] else "LOGGED"
        yield Change(Stage.BUILD, f"{head} SET {persistence}")
    yield from constraints.additions()
    for parent in _parents(change.new, change.gained, is_moved and "partition bound" in new):
        sql = f"ALTER TABLE {parent} ATTACH PARTITION {in_sql(change.new)} "
        bound = new.get("partition bound")
        yield Change(Stage.CONSTRAIN, sql + bound if bound else f"{head} INHERIT {parent}")
    for clause in change.gained:
        if clause.kind in ("row security", "forced row security", "OF", "persistence"):
            sql = clause.text if clause.kind == "persistence" else f"{head} {clause.text}"
            yield Change(Stage.FINISH, sql)


def _parents(table: Object, among: Sequence[Clause], every: bool) -> list[str]:
    return [c.text for c in table.clauses if c.kind == "parent" and (every or c in among)]


def _less_inherited(ddl: Ddl, change: Alteration) -> Alteration:
    """Without what the server passes down from a parent that it keeps."""
    if any(clause.kind == "partition bound" for clause in change.lost):
        return change
    left = {clause.target for clause in change.lost if clause.kind == "parent"}
    for key in {*change.old.parents} & {*change.new.parents} - left:
        old, new = (lookups.table(side, key) for side in (ddl.old, ddl.new))
        if not (old and new):
            continue
        had, has = ({column.key: column for column in side.columns} for side in (old, new))
        before = {a.key: a for a, _ in change.changed}
        pairs = [(before.get(c.key, c), c) for c in change.new.columns if c.key in has]
        passed = [
            (_passed_down(a, had.get(b.key), has[b.key], is_new=b in change.added), b)
            for a, b in pairs
            if a != b or b in change.added or had.get(b.key) != has[b.key]
        ]
        lost, gained = (
            {fact.label for fact in {*one.facts} - {*other.facts}}
            for one, other in ((old, new), (new, old))
        )
        gone = had if is_partitioned(old) else has  # any other child drops its own columns
        change = change._replace(
            old=change.old._replace(
                columns=tuple(c for c in change.old.columns if c.key not in gone)
            ),
            added=[column for column in change.added if column.key not in has],
            dropped=[column for column in change.dropped if column.key not in gone],
            changed=[
                *(each for each in change.changed if each[1].key not in has),
                *(each for each in passed if each[0].text != each[1].text or each[0] != each[1]),
            ],
            lost=[c for c in change.lost if not _is_among(change.old, c, lost)],
            gained=[c for c in change.gained if not _is_among(change.new, c, gained)],
        )
    return change


def _passed_down(own: Column, before: Column | None, after: Column, *, is_new: bool) -> Column:
    """A child's column once its parent's has changed. The default stays the child's own."""
    theirs, mine = traits(after), traits(own)
    kept = {kind: clause for kind, clause in theirs.items() if kind != "IDENTITY"}
    was_required = before is not None and "NOT NULL" in traits(before)
    if not is_new:
        for kind in ("DEFAULT", "NOT NULL", "IDENTITY"):
            if kind != "NOT NULL" or (kind in theirs) == was_required:
                kept.pop(kind, None)
                if kind in mine:
                    kept[kind] = mine[kind]
    return after._replace(clauses=tuple(kept.values()))


def _is_among(table: Object, clause: Clause, among: set[str]) -> bool:
    fact = _fact_of(table, clause)
    return clause.kind == "CHECK" and fact is not None and fact.label in among


def _fact_of(table: Object, clause: Clause, but: Collection[Fact] = ()) -> Fact | None:
    constraints = (f for f in table.facts if definitions.is_constraint(f) and f not in but)
    return next(
        (f for f in constraints if clause.text in (f.text, definitions.constraint(f))), None
    )


class _Constraints:
    def __init__(self, ddl: Ddl, change: Alteration) -> None:
        self._ddl, self._table, self._change = ddl, change.new, change
        self._head = f"ALTER TABLE {in_sql(change.new)}"
        self._is_online = is_in_use(ddl, change.new)
        self._lost = self._facts(change.old, change.lost)
        self._gained = self._facts(change.new, change.gained)
        # These would vanish with a column, or stand in the way of its change.
        remade = {*map(fold, columns.remade(ddl, change))}
        converted = {fold(b.key) for a, b in change.changed if ddl.may_convert(a, b)}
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
            found += filter(None, [_fact_of(table, clause, found)])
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
                # Other tables' foreign keys, and views, may rest on a key.
                stage = Stage.BUILD if fact.kind in KEYS else Stage.DETACH
                yield Change(stage, f"{self._head} DROP CONSTRAINT {sql_name(fact.label)}")
        change = self._change
        for pair in change.renamed:
            old, new = _fact_of(change.old, pair[0]), _fact_of(change.new, pair[1])
            if old and new and old not in self._lost:
                names = f"{sql_name(old.label)} TO {sql_name(new.label)}"
                yield Change(Stage.BUILD, f"{self._head} RENAME CONSTRAINT {names}")

    def additions(self) -> Iterator[Change]:
        taken = {f.label for f in self._change.old.facts if f not in self._lost}
        for before, after in self._change.renamed:
            old, new = _fact_of(self._change.old, before), _fact_of(self._change.new, after)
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
        stage = Stage.LINK if fact.kind == "FOREIGN KEY" else Stage.CONSTRAIN
        name, is_plain = sql_name(fact.label), not is_partitioned(self._table)
        validation = Change(stage, f"{self._head} VALIDATE CONSTRAINT {name}")
        if old and (old.label, old.text) == (fact.label, f"{fact.text} NOT VALID"):
            yield validation
            return
        swap = f"DROP CONSTRAINT {sql_name(old.label)}, " if old else ""
        head, key = f"{self._head} {swap}ADD CONSTRAINT {name}", _KEY.fullmatch(fact.text)
        can_wait = fact.kind == "CHECK" or (fact.kind == "FOREIGN KEY" and is_plain)
        if self._is_online and can_wait and not fact.text.endswith(("NOT VALID", "NOT ENFORCED")):
            yield Change(stage, f"{head} {fact.text} NOT VALID", is_online=True)
            yield validation
        elif self._is_online and key and is_plain and "WITHOUT OVERLAPS" not in fact.text:
            nulls, terms, options, deferral = key.groups("")
            index = sql_name(lookups.suffixed(fact.label, "_new")) if old else name
            sql = f"CREATE UNIQUE INDEX CONCURRENTLY {index} ON {in_sql(self._table)} {terms}"
            yield Change(stage, sql + nulls + options, is_online=True)
            yield Change(stage, f"{head} {fact.kind} USING INDEX {index}{deferral}")
        else:
            yield Change(stage, f"{head} {fact.text}")


def copied(copy: Statement) -> list[str]:
    """A step has no standard input, so the rows become an INSERT."""
    start = find(copy.tokens, "FROM")
    if len(copy.tokens) > start + 2:
        raise UnplannableError(f"{copy.location}: a step cannot COPY. Write these rows as INSERT.")

    def value(text: str) -> str:
        plain = re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text)
        return "NULL" if text == "\\N" else literal(plain)

    lines = (copy.rows or "").split("\n")[:-1]
    rows = [", ".join(map(value, line.removesuffix("\r").split("\t"))) for line in lines]
    target = copy.sql[copy.tokens[1].start : copy.tokens[start].start]
    values = ",\n    ".join(f"({row})" for row in rows)
    return [f"INSERT INTO {target}OVERRIDING SYSTEM VALUE VALUES\n    {values}"] if rows else []
