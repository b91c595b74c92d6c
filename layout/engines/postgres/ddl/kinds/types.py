"""Enums, domains, composite types and sequences, on which stored values depend."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Side, Stage
from layout.engines.postgres.catalog import definitions
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import counters, lookups
from layout.engines.postgres.ddl.lookups import bare, in_sql, said
from layout.model.catalog import Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.errors import InvalidLayoutError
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


def owner(objects: Side, sequence: Object) -> tuple[Object | None, Column | None]:
    table, text = lookups.table(objects, sequence.table), said(sequence).get("OWNED BY", "")
    named = (c for c in table.columns if text.endswith(f".{sql_name(c.name)}")) if table else ()
    return table, next(iter(named), None)


def drop(ddl: Ddl, item: Object) -> Iterator[Change]:
    kind = "TYPE" if item.type == "enum" else item.type.upper()
    if item.type == "sequence":
        yield from _drop_sequence(ddl, item)
    elif any(_users(ddl.old, ddl, item)) and any(o.name == item.name for o in ddl.new.values()):
        aside = lookups.suffixed(bare(item), "_old")  # until its columns have the new one
        yield Change(Stage.DROP, f"ALTER {kind} {in_sql(item)} RENAME TO {sql_name(aside)}")
        yield Change(Stage.CLEAR, f"DROP {kind} {in_sql(item, aside)}")
    else:
        yield Change(Stage.DROP, f"DROP {kind} {in_sql(item)}")


def _users(side: Side, ddl: Ddl, item: Object) -> Iterator[tuple[Object, Column]]:
    """The columns of this type, or of one that is built on it."""
    name = fold(bare(item))
    for other in side.values():
        if ddl.holds_rows(other):
            yield from ((other, c) for c in other.columns if name in ddl.mentions(c.type))
        elif other.type in ("domain", "type") and other is not item:
            texts = [c.type for c in other.columns] or [other.sql.partition(" AS ")[2]]
            if name in ddl.mentions(" ".join(texts)) - {fold(bare(other))}:
                yield from _users(side, ddl, other)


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
        is_extended = had == [label for label in has if label in had]
        return is_extended and (ddl.is_online or not _uses_new_label(ddl, change))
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
    is_first = _uses_new_label(ddl, change)
    for place, label in enumerate(has):
        if label not in had:
            following = next((f" BEFORE {each}" for each in has[place:] if each in had), "")
            # Tenants may share the type, so that another has added the value already.
            sql = f"ALTER TYPE {in_sql(change.new)} ADD VALUE IF NOT EXISTS {label}{following}"
            yield Change(Stage.ADMIT if is_first else Stage.PREPARE, sql, is_online=is_first)


def _uses_new_label(ddl: Ddl, change: Alteration) -> bool:
    """A value cannot be used in the transaction that adds it, nor by a conversion to the type."""
    new = {*labels(ddl, change.new)} - {*labels(ddl, change.old)}
    texts = [item.sql for item in ddl.new.values() if item is not change.new]
    texts += (s.sql + (s.rows or "") for s in ddl.program.statements if s.kind != "type")
    had = {(table.key, column.key) for table, column in _users(ddl.old, ddl, change.old)}
    has = {(table.key, column.key) for table, column in _users(ddl.new, ddl, change.new)}
    is_spelled = any(
        re.search(rf"(?<!\w){re.escape(e[1:-1])}(?!\w)", t) for e in new for t in texts
    )
    return is_spelled or bool(new and ddl.is_online and has - had)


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
            for table, column in _users(ddl.old, ddl, change.old)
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


def renaming(ddl: Ddl, old: str, new: str) -> list[str] | None:
    """Of an enum, a domain or a composite type, or of an enum's value as TYPE.VALUE."""
    if (item := _named(ddl.old, old)) is not None:
        heir = _named(ddl.new, f"{item.schema}.{new}") or _named(ddl.new, new)
        if heir is None or (heir.type, heir.schema) != (item.type, item.schema):
            raise InvalidLayoutError(f'--rename {old}={new}: the statements have no such "{new}"')
        kind = "DOMAIN" if item.type == "domain" else "TYPE"
        sql = f"ALTER {kind} {in_sql(item)} RENAME TO {sql_name(bare(heir))}"
        return [_once(item, sql)]
    dots = (index for index, mark in enumerate(old) if mark == ".")
    for name, value in ((old[:index], literal(old[index + 1 :])) for index in dots):
        enum = _named(ddl.old, name) or _named(ddl.new, name)
        if enum is None or enum.type != "enum":
            continue
        had, has = (
            [label for item in side.values() if item.type == "enum" for label in labels(ddl, item)]
            for side in (ddl.old, ddl.new)
        )
        after = literal(new.removeprefix(f"{name}."))
        for label, known, side in (value, had, "old version has"), (after, has, "statements have"):
            if label not in known:
                raise InvalidLayoutError(f"--rename {old}={new}: the {side} no value {label}")
        return [_once(enum, f"ALTER TYPE {in_sql(enum)} RENAME VALUE {value} TO {after}")]
    return None


def _once(item: Object, rename: str) -> str:
    """Tenants may share a type in another schema, so that one of them has renamed it already."""
    if not item.schema or "$" in rename:
        return rename
    handler = "EXCEPTION WHEN undefined_object OR invalid_parameter_value THEN NULL"
    return f"DO $$ BEGIN {rename}; {handler}; END $$"


def _named(side: Side, name: str) -> Object | None:
    types = [item for item in side.values() if item.type in ("enum", "domain", "type")]
    exact = (item for item in types if item.name == name)
    return next(exact, None) or next((o for o in types if fold(o.name) == fold(name)), None)
