"""Adding, changing and dropping a table's columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import Change, Doubt, Stage
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import counters, lookups
from layout.engines.postgres.ddl.lookups import bare, in_sql, said
from layout.model.catalog import Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.text import fold
from layout.sql.tokens import literal

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_TYPE = re.compile(r"([^(]*?)(?:\((\d+)(?:,(-?\d+))?\)(.*))?")
_LADDERS = (
    ("smallint", "integer", "bigint", "numeric"),
    ("real", "double precision"),
    ("character varying", "text"),
)
# The server converts within each of these by itself, and refuses a value that does not fit.
_FAMILIES = (
    {"smallint", "integer", "bigint", "numeric", "real", "double precision"},
    {"date", "timestamp without time zone", "timestamp with time zone"},
    {"json", "jsonb"},
)
_TEXTS = ("text", "character varying", "character")
_OPTION = re.compile(r"START WITH \S+|INCREMENT BY \S+|M..VALUE \S+|CACHE \d+")


def _parts(type: str) -> tuple[str, float, int]:
    """Its name, its length or precision, and its scale."""
    found = _TYPE.fullmatch(type)
    if found is None or not found[2]:
        return type, float("inf"), 0
    return found[1] + found[4], int(found[2]), int(found[3] or 0)


def is_widening(old: str, new: str) -> bool:
    """Whether every value stays as it is."""
    (before, length, scale), (after, room, new_scale) = _parts(old), _parts(new)
    if before == after:
        is_padded = before in ("character", "bit") and length != room
        is_free = room == float("inf") and not is_padded
        return is_free or (
            not is_padded and new_scale >= scale and room - new_scale >= length - scale
        )
    if {before, after} == {"text", "character varying"}:
        return room == float("inf")
    ladders = (each for each in _LADDERS if before in each)
    return room == float("inf") and any(after in each[each.index(before) :] for each in ladders)


def is_rewritten(old: str, new: str) -> bool:
    (before, _, scale), (after, room, new_scale) = _parts(old), _parts(new)
    is_alike = before == after or {before, after} == {"text", "character varying"}
    keeps_scale = scale == new_scale or room == float("inf")
    return old != new and not (is_alike and keeps_scale and is_widening(old, new))


def _text(column: Column, kind: str) -> str:
    return clause.text if (clause := traits(column).get(kind)) else ""


def retyped(change: Alteration) -> set[str]:
    return {
        new.key
        for old, new in change.changed
        if (old.type, _text(old, "COLLATE")) != (new.type, _text(new, "COLLATE"))
    }


def remade(ddl: Ddl, change: Alteration) -> set[str]:
    """The columns that are dropped, even if it is only to be added again as generated ones."""
    keys = {column.key for column in change.dropped}
    moving = {*map(fold, keys | retyped(change))}
    had = {column.key: column for column in change.old.columns}
    for column in change.new.columns:
        if column.key in had and (formula := _text(column, "GENERATED")):
            before = _text(had[column.key], "GENERATED")
            is_unsettled = lookups.names_any(ddl, before, ddl.going, ddl.old)
            is_new = formula != before and (not before or ddl.session.major < 17)
            if is_new or is_unsettled or moving & ddl.mentions(before):
                keys.add(column.key)
    return keys


def changes(ddl: Ddl, change: Alteration) -> Iterator[Change]:
    table, again = change.new, remade(ddl, change)
    head = f"ALTER TABLE {in_sql(table)}"
    leaving = [column for column in change.old.columns if column.key in again]
    for column in sorted(leaving, key=lambda each: "GENERATED" not in traits(each)):
        formula = _text(column, "GENERATED")
        stage = Stage.DETACH if lookups.names_any(ddl, formula, ddl.going, ddl.old) else Stage.BUILD
        is_alone = column in change.dropped and not lookups.is_partitioned(table)
        yield Change(
            stage, f"{_only(ddl, table) if is_alone else head} DROP COLUMN {sql_name(column.name)}"
        )
    for old, new in change.changed:
        if new.key not in again:
            yield from _changed(ddl, table, old, new)
    for column in table.columns:
        if column in change.added or column.key in again:
            yield Change(Stage.BUILD, f"{head} ADD COLUMN {sql_name(column.name)} {column.text}")


def _only(ddl: Ddl, table: Object) -> str:
    """For a change that each of its children makes for itself, or not."""
    only = "ONLY " if any(lookups.children(ddl.new, table)) else ""
    return f"ALTER TABLE {only}{in_sql(table)}"


def _changed(ddl: Ddl, table: Object, old: Column, new: Column) -> Iterator[Change]:
    head, subject = f"ALTER TABLE {in_sql(table)}", f"ALTER COLUMN {sql_name(new.name)}"
    only = _only(ddl, table)
    default, wanted = _text(old, "DEFAULT"), _text(new, "DEFAULT")
    is_remade = lookups.names_any(ddl, old.type + _text(old, "COLLATE"), ddl.going, ddl.old)
    is_retyped = is_remade or (old.type, _text(old, "COLLATE")) != (new.type, _text(new, "COLLATE"))
    if lookups.names_any(ddl, default, ddl.going, ddl.old) or (default and not wanted):
        yield Change(Stage.DETACH, f"{only} {subject} DROP DEFAULT")
        default = ""
    if _text(old, "IDENTITY") and not _text(new, "IDENTITY"):
        text = f"the counter of {table.name}.{new.name} goes back to the greatest stored value"
        doubts = [Doubt(text, f"{table.name}.{new.name}")] if "nextval(" in wanted else []
        yield Change(Stage.DETACH, f"{head} {subject} DROP IDENTITY", doubts)
    if _text(old, "GENERATED") and not _text(new, "GENERATED"):
        yield Change(Stage.DETACH, f"{head} {subject} DROP EXPRESSION")
    if is_retyped:
        using = _using(old, new, is_remade)
        actions = [" ".join(filter(None, ["TYPE", new.type, _text(new, "COLLATE"), using]))]
        if using and default:  # the old one may not convert
            actions, default = ["DROP DEFAULT", *actions, f"SET {wanted}"], wanted
        doubts = _of_remade_type(table, new) if is_remade and old.type == new.type else []
        yield Change(Stage.BUILD, f"{head} " + ", ".join(f"{subject} {a}" for a in actions), doubts)
    if wanted and (wanted != default or (is_retyped and not _using(old, new, is_remade))):
        yield Change(Stage.BUILD, f"{only} {subject} SET {wanted}")
    formula = _text(new, "GENERATED")
    if formula and formula != _text(old, "GENERATED"):
        expression = formula.removeprefix("GENERATED ALWAYS ").rpartition(" ")[0]
        yield Change(Stage.BUILD, f"{head} {subject} SET EXPRESSION {expression}")
    if _text(old, "NOT NULL") and not _text(new, "NOT NULL"):
        yield Change(Stage.BUILD, f"{head} {subject} DROP NOT NULL")
    elif _text(new, "NOT NULL") and not _text(old, "NOT NULL"):
        yield from _required(ddl, table, new)
    if _text(new, "IDENTITY") not in ("", _text(old, "IDENTITY")):
        yield from _identity(ddl, table, old, new)


def _of_remade_type(table: Object, column: Column) -> list[Doubt]:
    name = f"{table.name}.{column.name}"
    text = f"column {name} is converted to the new {column.type}, which may lack one of its values"
    return [Doubt(text, name, is_loss=False)]


def _using(old: Column, new: Column, is_remade: bool) -> str:
    """A cast would cut a value short, where an assignment refuses it."""
    before, after = (_parts(column.type)[0].removesuffix("[]") for column in (old, new))
    is_alike = before == after or any({before, after} <= family for family in _FAMILIES)
    same_shape = old.type.endswith("]") == new.type.endswith("]")
    if same_shape and (after in _TEXTS or (is_alike and not is_remade)):
        return ""
    name = sql_name(new.name)
    if new.type.endswith("]") and not same_shape:
        return f"USING CASE WHEN {name} IS NOT NULL THEN ARRAY[{name}]::{after}[] END"
    is_direct = before in _TEXTS or {before, after} == {"boolean", "integer"}
    value = name if is_direct else f"{name}::text"
    return f"USING {value}::{_parts(new.type)[0]}"


def _required(ddl: Ddl, table: Object, column: Column) -> Iterator[Change]:
    """With a valid CHECK to vouch for it, SET NOT NULL scans nothing under its lock."""
    head, name = f"ALTER TABLE {in_sql(table)}", sql_name(column.name)
    actions = [f"ALTER COLUMN {name} SET NOT NULL"]
    if is_online := lookups.is_in_use(ddl, table):
        check = (
            f"CONSTRAINT {sql_name(lookups.suffixed(f'{bare(table)}_{column.name}', '_is_set'))}"
        )
        addition = f"ADD {check} CHECK ({name} IS NOT NULL) NOT VALID"
        actions = [addition, f"VALIDATE {check}", *actions, f"DROP {check}"]
    return (Change(Stage.BUILD, f"{head} {action}", is_online=is_online) for action in actions)


def _identity(ddl: Ddl, table: Object, old: Column, new: Column) -> Iterator[Change]:
    head = f"ALTER TABLE {in_sql(table)} ALTER COLUMN {sql_name(new.name)}"
    before, after = _text(old, "IDENTITY"), _text(new, "IDENTITY")
    sequence = f"pg_get_serial_sequence({literal(in_sql(table))}, {literal(new.name)})"
    if before:
        options = [after.partition(" AS ")[0], *_OPTION.findall(after)]
        options.append("CYCLE" if "CYCLE" in after else "NO CYCLE")
        doubts = counters.restart(ddl, before, after, f"{table.name}.{new.name}", sequence)
        settings = " ".join(f"SET {option}" for option in options)
        if doubts:
            settings += " RESTART"
        yield Change(Stage.BUILD, f"{head} {settings}", doubts)
        return
    sequences = (ddl.old[each] for each in ddl.going if each[0] == "sequence")
    owned = f"OWNED BY {in_sql(table)}.{sql_name(new.name)}"
    if (serial := next((s for s in sequences if said(s).get("OWNED BY") == owned), None)) is None:
        yield Change(Stage.BUILD, f"{head} ADD {after}")
        yield from counters.catch_up(sequence, table, new)
        return
    aside = lookups.suffixed(bare(serial), "_old")
    for sql in (
        f"ALTER SEQUENCE {in_sql(serial)} RENAME TO {sql_name(aside)}",
        f"ALTER SEQUENCE {in_sql(serial, aside)} OWNED BY NONE",
        f"{head} ADD {after}",
        f"SELECT setval({sequence}, last_value) FROM {in_sql(serial, aside)} WHERE is_called",
        f"DROP SEQUENCE {in_sql(serial, aside)}",
    ):
        yield Change(Stage.BUILD, sql)
