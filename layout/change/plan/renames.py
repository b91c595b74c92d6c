"""Renames are never guessed. They come from `--rename`, or from the statements themselves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from layout.engines.ddl import Ddl
from layout.model.catalog import Catalog, Object
from layout.model.errors import InvalidLayoutError
from layout.model.lineage import Lineage
from layout.model.text import fold, suggestion
from layout.sql.alter import column_changes
from layout.sql.statement import Statement
from layout.sql.tokens import STRING

_ASIDE = "_layout_renaming"


class Renames(NamedTuple):
    """Every name is folded, and a table goes by its old one."""

    tables: dict[str, str]
    columns: defaultdict[str, dict[str, str]]


def tables_of(catalog: Catalog) -> dict[str, Object]:
    return {fold(item.name): item for item in catalog if item.type == "table"}


def columns_of(table: Object | None) -> list[str]:
    return [fold(column.name) for column in table.columns] if table else []


def table_named(statement: Statement, key: str, known: Mapping[str, object]) -> str:
    """As messages have it: with its schema, unless that is the store's own."""
    qualified = fold(f"{statement.head.schema}.{key}")
    return qualified if qualified in known else fold(key)


def made_by(statements: Sequence[Statement], old: Catalog, new: Catalog) -> Renames:
    """Those that last: a table that is renamed aside and dropped has not been renamed."""
    had, has = tables_of(old), tables_of(new)
    tables, columns = Lineage(had), {name: Lineage(columns_of(had[name])) for name in had}
    present = {name: {*columns_of(table)} for name, table in had.items()}
    known = {**had, **has}
    for statement in statements:
        is_relevant = statement.kind == "table" and statement.verb in ("ALTER", "RENAME", "DROP")
        for effect in statement.effects if is_relevant else ():
            name = table_named(statement, effect.key, known)
            if effect.action == "DROP":
                tables.drop(name)
            elif effect.action == "RENAME":
                heir = name.removesuffix(fold(effect.key)) + fold(effect.new_key)
                tables.rename({} if tables.origin(heir) else {name: heir})
            elif origin := tables.origin(name):
                renamed, dropped = column_changes(statement.actions)
                present[origin] -= {*dropped, *renamed} if dropped else set()
                for each in dropped:
                    columns[origin].drop(each)
                taken = present[origin] - renamed.keys()  # a store may have been through it already
                renamed = {a: b for a, b in renamed.items() if b not in taken}
                columns[origin].rename(renamed)
                present[origin] = present[origin] - renamed.keys() | {*renamed.values()}
    found = Renames(_lasting(tables, has), defaultdict(dict))
    for name, lineage in columns.items():
        found.columns[name] = _lasting(lineage, columns_of(has.get(found.tables.get(name, name))))
    return found


def _lasting(lineage: Lineage, existing: Sequence[str] | Mapping[str, object]) -> dict[str, str]:
    pairs = lineage.renamed.items()
    return {a: b for a, b in pairs if a != b and a not in lineage.dropped and b in existing}


def add(renames: Renames, given: Sequence[str], old: Catalog, new: Catalog) -> None:
    """Take in `t=u` and `t.a=b`. A column's table may go by either of its names."""
    had, has = tables_of(old), tables_of(new)
    for text in sorted(given, key=lambda each: fold(each.partition("=")[0]) not in had):
        before, _, after = (fold(part.strip()) for part in text.partition("="))
        if not (before and after):
            raise _invalid(text, "write OLD=NEW for a table, or TABLE.OLD=NEW for a column.")
        if table := had.get(before):
            prefix = f"{fold(table.schema)}." if table.schema else ""
            after = prefix + after.removeprefix(prefix)
            renames.tables[before] = _among(text, after, has, "the statements have no table")
            continue
        name, _, column = before.rpartition(".")
        origins = {heir: origin for origin, heir in renames.tables.items()}
        name = name if name in had else origins.get(name, name)
        _among(text, name or before, had, "the old version has no table")
        if not had[name].columns:
            raise _invalid(text, f"the columns of {name} cannot be renamed. Copy its rows by hand.")
        _among(text, column, columns_of(had[name]), f"the old table {name} has no column")
        heir = _among(text, renames.tables.get(name, name), has, "the statements have no table")
        after = after.removeprefix(f"{heir}.").removeprefix(f"{name}.")
        lack = f"the new table {heir} has no column"
        renames.columns[name][column] = _among(text, after, columns_of(has[heir]), lack)


def _among(text: str, name: str, known: Sequence[str] | Mapping[str, object], lack: str) -> str:
    if name not in known:
        raise _invalid(text, f'{lack} "{name}". {suggestion(name, known):.300}')
    return name


def _invalid(text: str, problem: str) -> InvalidLayoutError:
    return InvalidLayoutError(f"--rename {text}: {problem}")


def respelled(ddl: Ddl, seed: Statement, renames: Renames) -> Statement:
    """A statement of the old version's that writes rows, with the new names."""
    table, sql = table_named(seed, seed.head.key, renames.columns), seed.sql
    names = dict(renames.columns.get(table, {}))
    if heir := renames.tables.get(table):
        names[fold(seed.head.key)] = heir.removeprefix(table.removesuffix(fold(seed.head.key)))
    for token in reversed(seed.tokens):
        if token.kind != STRING and (name := names.get(fold(token.key))):
            sql = sql[: token.start] + ddl.name(name) + sql[token.end :]
    return seed.rewritten(sql)


def statements(ddl: Ddl, renames: Renames) -> Iterator[str]:
    had, has = tables_of([*ddl.old.values()]), tables_of([*ddl.new.values()])
    for name, pairs in renames.columns.items():
        if pairs:
            yield from _of_columns(ddl, had[name], has[renames.tables.get(name, name)], pairs)

    def rename(origin: str, present: str, name: str) -> list[str]:
        table = had[origin]
        prefix = f"{table.schema}." if table.schema else ""
        now = table if present == origin else table._replace(name=prefix + present)
        return ddl.rename(now, has[name].name.removeprefix(prefix) if name in has else name)

    yield from _in_turn(renames.tables, list(had), rename)


def _of_columns(ddl: Ddl, old: Object, new: Object, pairs: dict[str, str]) -> Iterator[str]:
    had, has = ({fold(column.name): column for column in side.columns} for side in (old, new))

    def rename(origin: str, present: str, name: str) -> list[str]:
        column = had[origin] if present == origin else had[origin]._replace(name=present)
        return ddl.rename_column(old, column, has[name].name if name in has else name)

    return _in_turn(pairs, list(had), rename)


def _in_turn(
    pairs: dict[str, str], existing: list[str], rename: Callable[[str, str, str], list[str]]
) -> Iterator[str]:
    """Each once its new name is free. Two that change places need a third."""
    for origin, name in pairs.items():
        if (name in existing and name not in pairs) or [*pairs.values()].count(name) > 1:
            raise InvalidLayoutError(
                f"{origin} cannot be renamed to {name}, since another has that name. "
                "Rename that one too, or drop it in a version of its own."
            )
    present = {origin: origin for origin in pairs}
    while present:
        free = [origin for origin in present if pairs[origin] not in present.values()]
        for origin in free:
            yield from rename(origin, present.pop(origin), pairs[origin])
        if not free:
            origin = next(iter(present))
            yield from rename(origin, present[origin], _ASIDE)
            present[origin] = _ASIDE
