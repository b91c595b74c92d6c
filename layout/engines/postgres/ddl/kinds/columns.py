"""Adding, changing and dropping a table's columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from layout.engines.ddl import TO_WRITE, Change, Doubt, Stage
from layout.engines.postgres.catalog.definitions import sql_name
from layout.engines.postgres.ddl import conversions, counters, lookups
from layout.engines.postgres.ddl.lookups import bare, in_sql, said
from layout.model.catalog import Column, Object
from layout.model.change.alteration import Alteration, traits
from layout.model.text import fold
from layout.sql.tokens import literal

if TYPE_CHECKING:
    from layout.engines.postgres.ddl.plan import Ddl

_OPTION = re.compile(r"START WITH \S+|INCREMENT BY \S+|M..VALUE \S+|CACHE \d+")


def _text(column: Column, kind: str) -> str:
    return clause.text if (clause := traits(column).get(kind)) else ""


def retyped(change: Alteration) -> set[str]:
    return {
        new.key
        for old, new in change.changed
        if (old.type, _text(old, "COLLATE")) != (new.type, _text(new, "COLLATE"))
    }


def converted(ddl: Ddl, change: Alteration) -> set[str]:
    """Folded: those whose values may change, also because their type is made anew."""
    remade = (c for c in change.old.columns if lookups.names_any(ddl, c.type, ddl.going, ddl.old))
    narrowed = (new for old, new in change.changed if ddl.may_convert(old, new))
    return {fold(column.key) for column in (*remade, *narrowed)}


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


def changes(ddl: Ddl, change: Alteration, *, is_online: bool) -> Iterator[Change]:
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
            yield from _changed(ddl, table, old, new, is_online)
    needy = [] if ddl.is_repair else list(filter(ddl.needs_value, change.added))
    for column in table.columns:
        if column in change.added or column.key in again:
            text = column.text.removesuffix(" NOT NULL") if column in needy else column.text
            yield Change(Stage.BUILD, f"{head} ADD COLUMN {sql_name(column.name)} {text}")
    if needy:
        values = ", ".join(f"{sql_name(column.name)} = {TO_WRITE}" for column in needy)
        yield Change(Stage.BUILD, f"UPDATE {in_sql(table)} SET {values}")
    for column in needy:  # the seed rows get their own values
        setting = f"{head} ALTER COLUMN {sql_name(column.name)} SET NOT NULL"
        yield Change(Stage.LINK if ddl.has_seeds(bare(table)) else Stage.BUILD, setting)


def _only(ddl: Ddl, table: Object) -> str:
    """For a change that each of its children makes for itself, or not."""
    only = "ONLY " if any(lookups.children(ddl.new, table)) else ""
    return f"ALTER TABLE {only}{in_sql(table)}"


def _changed(
    ddl: Ddl, table: Object, old: Column, new: Column, is_online: bool
) -> Iterator[Change]:
    head, subject = f"ALTER TABLE {in_sql(table)}", f"ALTER COLUMN {sql_name(new.name)}"
    only = _only(ddl, table)
    default, wanted = _text(old, "DEFAULT"), _text(new, "DEFAULT")
    is_remade = lookups.names_any(ddl, old.type + _text(old, "COLLATE"), ddl.going, ddl.old)
    is_retyped = is_remade or (old.type, _text(old, "COLLATE")) != (new.type, _text(new, "COLLATE"))
    if is_remade and default:  # no partition's default could be converted either
        only = head
    if lookups.names_any(ddl, default, ddl.going, ddl.old) or (default and not wanted):
        yield Change(Stage.DETACH, f"{only} {subject} DROP DEFAULT")
        default = ""
    if _text(old, "IDENTITY") and not _text(new, "IDENTITY"):
        text = f"the counter of {table.name}.{new.name} goes back to the greatest stored value"
        doubts = [Doubt(text, f"{table.name}.{new.name}")] if "nextval(" in wanted else []
        yield Change(Stage.DETACH, f"{head} {subject} DROP IDENTITY", doubts)
    if _text(old, "GENERATED") and not _text(new, "GENERATED"):
        yield Change(Stage.DETACH, f"{head} {subject} DROP EXPRESSION")
    using = _using(ddl, old, new, is_remade) if is_retyped else ""
    if using and default:  # the old one may not convert
        yield Change(Stage.BUILD, f"{head} {subject} DROP DEFAULT")
    if is_retyped:
        action = ["TYPE", new.type, _text(new, "COLLATE"), using and f"USING {using}"]
        doubts = _of_remade_type(table, new) if is_remade and old.type == new.type else []
        doubts += _of_using(table, new, using)
        yield Change(Stage.BUILD, " ".join(filter(None, [head, subject, *action])), doubts)
    if using and default and wanted:
        yield Change(Stage.BUILD, f"{head} {subject} SET {wanted}")
    elif wanted and (wanted != default or is_retyped):
        yield Change(Stage.BUILD, f"{only} {subject} SET {wanted}")
    formula = _text(new, "GENERATED")
    if formula and formula != _text(old, "GENERATED"):
        expression = formula.removeprefix("GENERATED ALWAYS ").rpartition(" ")[0]
        yield Change(Stage.BUILD, f"{head} {subject} SET EXPRESSION {expression}")
    if _text(old, "NOT NULL") and not _text(new, "NOT NULL"):
        yield Change(Stage.BUILD, f"{head} {subject} DROP NOT NULL")
    elif _text(new, "NOT NULL") and not _text(old, "NOT NULL"):
        yield from _required(table, new, is_online and not _text(new, "IDENTITY"))
    if _text(new, "IDENTITY") not in ("", _text(old, "IDENTITY")):
        yield from _identity(ddl, table, old, new)


def _of_remade_type(table: Object, column: Column) -> list[Doubt]:
    name = f"{table.name}.{column.name}"
    text = f"column {name} is converted to the new {column.type}, which may lack one of its values"
    return [Doubt(text, name, is_loss=False)]


def _using(ddl: Ddl, old: Column, new: Column, is_remade: bool) -> str:
    before, after = lookups.base_of(ddl.old, old.type), lookups.base_of(ddl.new, new.type)
    is_new_base = is_remade and lookups.names_any(ddl, before, ddl.going, ddl.old)
    return conversions.using(sql_name(new.name), before, after, is_remade=is_new_base)


def _of_using(table: Object, column: Column, using: str) -> Iterator[Doubt]:
    name = f"{table.name}.{column.name}"
    if using == TO_WRITE:
        text = f"write how column {name} becomes {column.type}: no right way is known"
        yield Doubt(text, name, is_loss=False)
    elif conversions.ZONE in using:
        text = f"the times in column {name} are those of the zone {conversions.ZONE}"
        yield Doubt(text, name, is_loss=False)


def is_rewritten(change: Alteration) -> bool:
    return any(conversions.is_rewritten(old.type, new.type) for old, new in change.changed)


def _required(table: Object, column: Column, is_online: bool) -> Iterator[Change]:
    """With a valid CHECK to vouch for it, SET NOT NULL scans nothing under its lock."""
    head, name = f"ALTER TABLE {in_sql(table)}", sql_name(column.name)
    setting = f"ALTER COLUMN {name} SET NOT NULL"
    if not is_online:
        yield Change(Stage.BUILD, f"{head} {setting}")
        return
    check = f"CONSTRAINT {sql_name(lookups.suffixed(f'{bare(table)}_{column.name}', '_is_set'))}"
    yield Change(Stage.BUILD, f"{head} ADD {check} CHECK ({name} IS NOT NULL) NOT VALID")
    for action in f"VALIDATE {check}", setting, f"DROP {check}":
        yield Change(Stage.BUILD, f"{head} {action}", is_online=True)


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
