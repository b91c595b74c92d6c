"""Tables and their constraints. One that is in use is not scanned while writers wait."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog import definitions
from layout.engines.postgres.catalog.definitions import Fact, sql_name
from layout.engines.postgres.ddl import lookups
from layout.engines.postgres.ddl.kinds import columns
from layout.engines.postgres.ddl.kinds.constraints import Constraints, fact_of
from layout.engines.postgres.ddl.lookups import KEYS, in_sql, is_partitioned, said
from layout.model.catalog import Clause, Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.errors import UnplannableError
from layout.model.text import fold
from layout.sql.statement import Statement
from layout.sql.tokens import find, literal

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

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


def unkeyed(ddl: Ddl, change: Alteration) -> set[str]:
    """Folded: the columns of the keys and unique indexes that go."""
    keys = {fold(key) for clause in change.lost if clause.kind in KEYS for key in clause.columns}
    own = {fold(column.key) for column in change.old.columns}
    for index in (ddl.old[identity] for identity in ddl.going if identity[0] == "index"):
        if index.table == change.old.key and index.sql.startswith("CREATE UNIQUE"):
            keys |= own & ddl.mentions(index.sql)
    return keys


def is_in_the_way(ddl: Ddl, dependent: Object, table: Object, keys: Collection[str]) -> bool:
    """Whether something that rests on a table must go while these columns change."""
    change = Alteration.of(table, ddl.new[table.identity])
    names, remade = ddl.mentions(dependent.sql), {*map(fold, columns.remade(ddl, change))}
    converted = columns.converted(ddl, change)
    keyed = unkeyed(ddl, change)
    if dependent.type == "table":
        return table.key not in dependent.parents and bool(remade | converted | keyed)
    if dependent.type in ("index", "statistics"):  # the server rebuilds a plain one by itself
        return bool(names & (remade | (set() if dependent.harmless else converted)))
    retyped = {*map(fold, columns.retyped(change)), *converted}
    return bool(names & (remade | retyped | (keyed if "group" in names else set())))


def alter(ddl: Ddl, change: Alteration) -> Iterator[Change]:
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
    constraints = Constraints(ddl, change)
    yield from constraints.drops()
    yield from columns.changes(ddl, change, is_online=constraints.scans_later)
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
    fact = fact_of(table, clause)
    return clause.kind == "CHECK" and fact is not None and fact.label in among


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
