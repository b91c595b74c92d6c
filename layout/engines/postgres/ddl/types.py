"""Enums, domains, composite types and sequences, on which stored values depend."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog import definitions
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import counters, lookups
from layout.engines.postgres.ddl.lookups import bare, in_sql, said
from layout.model.catalog import Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.text import fold
from layout.sql.tokens import STRING, literal

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_DOMAIN = re.compile(r"(.*?)(?: (DEFAULT .*?))?( NOT NULL)?", re.DOTALL)


def create(ddl: Ddl, item: Object) -> Iterator[Change]:
    table, _ = owner(ddl.new, item)
    if table and table.location == item.location and lookups.as_written(ddl, table):
        return  # it is that of a serial column
    made = definitions.creation(item.facts)
    yield Change(Stage.BUILD, made.create)
    yield from (Change(Stage.CONSTRAIN, sql) for sql in made.alterations)
    yield from counters.of_new(ddl, item)


def owner(objects: lookups.Objects, sequence: Object) -> tuple[Object | None, Column | None]:
    table, text = lookups.table(objects, sequence.table), said(sequence).get("OWNED BY", "")
    named = (c for c in table.columns if text.endswith(f".{sql_name(c.name)}")) if table else ()
    return table, next(iter(named), None)


def drop(ddl: Ddl, item: Object) -> Iterator[Change]:
    kind = "TYPE" if item.type == "enum" else item.type.upper()
    if item.type == "sequence":
        yield from _drop_sequence(ddl, item)
    elif any(_users(ddl, item)) and any(o.name == item.name for o in ddl.new.values()):
        aside = lookups.suffixed(bare(item), "_old")  # until its columns have the new one
        yield Change(Stage.DROP, f"ALTER {kind} {in_sql(item)} RENAME TO {sql_name(aside)}")
        yield Change(Stage.CLEAR, f"DROP {kind} {in_sql(item, aside)}")
    else:
        yield Change(Stage.DROP, f"DROP {kind} {in_sql(item)}")


def _users(ddl: Ddl, item: Object) -> Iterator[tuple[Object, Column]]:
    """The columns of this type, or of one that is built on it."""
    name = fold(bare(item))
    for other in ddl.old.values():
        if ddl.holds_rows(other):
            yield from ((other, c) for c in other.columns if name in ddl.mentions(c.type))
        elif other.type in ("domain", "type") and other is not item:
            texts = [c.type for c in other.columns] or [other.sql.partition(" AS ")[2]]
            if name in ddl.mentions(" ".join(texts)) - {fold(bare(other))}:
                yield from _users(ddl, other)


def _drop_sequence(ddl: Ddl, item: Object) -> Iterator[Change]:
    table, column = owner(ddl.old, item)
    heir = ddl.new.get(table.identity) if table else None
    stays = [c for c in heir.columns if column and c.key == column.key] if heir else []
    if table and (table.identity in ddl.going or not stays or "IDENTITY" in traits(stays[0])):
        return  # its column takes it along, or takes its counter over
    used = f"SELECT count(*) FROM {in_sql(item)} WHERE is_called"
    doubt = Doubt(
        f"sequence {item.name} is dropped with its counter", item.name, used, is_loss=False
    )
    yield Change(Stage.DROP, f"DROP SEQUENCE {in_sql(item)}", [doubt])


def can_alter(ddl: Ddl, change: Alteration) -> bool:
    old, new = change.old, change.new
    if new.type == "enum":
        had, has = labels(ddl, old), labels(ddl, new)
        # A value cannot be used in the transaction that adds it.
        others = " ".join(item.sql for item in ddl.new.values() if item is not new)
        is_used = any(label in others for label in has if label not in had)
        return had == [label for label in has if label in had] and (ddl.is_online or not is_used)
    if new.type == "domain":
        return _of_domain(old)[0] == _of_domain(new)[0]
    is_composite = all("form" in {f.kind for f in side.facts} for side in (old, new))
    return new.type == "sequence" or (is_composite and not (change.changed or change.is_reordered))


def alter(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    writers = {"enum": _enum, "domain": _domain, "type": _composite, "sequence": _sequence}
    return writers[change.new.type](ddl, change)


def labels(ddl: Ddl, enum: Object) -> list[str]:
    return [token.text for token in ddl.dialect.tokens(enum.sql) if token.kind == STRING]


def _enum(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    had, has = labels(ddl, change.old), labels(ddl, change.new)
    for place, label in enumerate(has):
        if label not in had:
            following = next((f" BEFORE {each}" for each in has[place:] if each in had), "")
            sql = f"ALTER TYPE {in_sql(change.new)} ADD VALUE {label}{following}"
            yield Change(Stage.PREPARE, sql, is_online=ddl.is_online)


def _of_domain(domain: Object) -> tuple[str | None, ...]:
    """Its type, its default and its NOT NULL."""
    parts = _DOMAIN.fullmatch(said(domain)["definition"])
    assert parts is not None
    return parts.groups()


def _domain(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    head = f"ALTER DOMAIN {in_sql(change.new)}"
    (_, *before), (_, *after) = _of_domain(change.old), _of_domain(change.new)
    for old, new, word in zip(before, after, ("DEFAULT", "NOT NULL"), strict=True):
        if old != new:
            yield Change(Stage.BUILD, f"{head} SET {new.strip()}" if new else f"{head} DROP {word}")
    had, has = (
        {f.label: f.text for f in side.facts if f.kind == "CHECK"}
        for side in (change.old, change.new)
    )
    for label in (label for label, text in had.items() if has.get(label) != text):
        yield Change(Stage.DETACH, f"{head} DROP CONSTRAINT {sql_name(label)}")
    for label, text in ((label, text) for label, text in has.items() if had.get(label) != text):
        yield Change(Stage.CONSTRAIN, f"{head} ADD CONSTRAINT {sql_name(label)} {text}")


def _composite(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    head = f"ALTER TYPE {in_sql(change.new)}"
    for attribute in change.dropped:
        doubts = [
            Doubt(
                f"column {table.name}.{column.name} loses its attribute {attribute.name}",
                f"{table.name}.{column.name}",
                f"SELECT count({sql_name(column.name)}) FROM {in_sql(table)}",
            )
            for table, column in _users(ddl, change.old)
        ]
        yield Change(Stage.BUILD, f"{head} DROP ATTRIBUTE {sql_name(attribute.name)}", doubts)
    for attribute in change.added:
        yield Change(
            Stage.BUILD, f"{head} ADD ATTRIBUTE {sql_name(attribute.name)} {attribute.text}"
        )


def _sequence(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    old, new, name = said(change.old), said(change.new), in_sql(change.new)
    head = f"ALTER SEQUENCE {name}"
    if old["definition"] != new["definition"]:
        options = new["definition"].removeprefix(f"CREATE SEQUENCE {name} ")
        if old["definition"].endswith("CYCLE") and "CYCLE" not in options:
            options += " NO CYCLE"
        doubts = counters.restart(ddl, old["definition"], options, change.new.name, literal(name))
        if doubts:
            options += " RESTART"
        yield Change(Stage.BUILD, f"{head} {options}", doubts)
    if old.get("persistence") != new.get("persistence"):
        yield Change(Stage.BUILD, new.get("persistence") or f"{head} SET LOGGED")
    if old.get("OWNED BY") != new.get("OWNED BY"):
        if "OWNED BY" in old:  # or it would go with its column
            yield Change(Stage.DETACH, f"{head} OWNED BY NONE")
        if "OWNED BY" in new:
            yield Change(Stage.CONSTRAIN, f"{head} {new['OWNED BY']}")
