"""Renames are never guessed. They come from `--rename`, or from the statements themselves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from layout.engines.ddl import Ddl
from layout.model.catalog import Catalog, Object
from layout.model.change.origins import Origins, Reshape
from layout.model.errors import InvalidLayoutError
from layout.model.text import fold, suggestion
from layout.sql.alter import Action, MoveTable, column_changes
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
    trail, known = _Trail(had), {**had, **has}
    for statement in statements:
        if statement.kind != "table" or statement.verb not in ("ALTER", "RENAME", "DROP"):
            continue
        for effect in statement.effects:
            name = table_named(statement, effect.key, known)
            if effect.action == "DROP":
                trail.drop_table(name)
            elif effect.action == "RENAME":
                prefix = name.removesuffix(fold(effect.key))
                trail.rename_table(name, prefix + fold(effect.new_key))
            elif moves := [each for each in statement.actions if isinstance(each, MoveTable)]:
                there = fold(f"{moves[0].schema}.{effect.key}")
                is_home = not any(each.startswith(fold(f"{moves[0].schema}.")) for each in known)
                trail.rename_table(name, fold(effect.key) if is_home else there)
            else:
                trail.alter_table(name, statement.actions)
    found = Renames(trail.renamed_tables(has), defaultdict(dict))
    for name in had:
        heir = has.get(found.tables.get(name, name))
        found.columns[name] = trail.renamed_columns(name, columns_of(heir))
    return found


class _Trail:
    """Where statements take a catalog's tables and columns. A rename to a name that is taken is
    passed over, since a store may have been through it already."""

    def __init__(self, tables: Mapping[str, Object]) -> None:
        self._had = {name: columns_of(table) for name, table in tables.items()}
        self._present = {name: set(columns) for name, columns in self._had.items()}
        self._tables = Origins()
        self._columns = Origins()  # in which each table keeps its first name, as in `Renames`

    def _origin(self, table: str) -> str | None:
        origin = self._tables.of_table(table)
        return origin if origin in self._had else None

    def drop_table(self, name: str) -> None:
        if self._origin(name):
            self._tables = self._tables.after(Reshape({name: None}))

    def rename_table(self, name: str, new_name: str) -> None:
        if self._origin(name) and not self._origin(new_name):
            self._tables = self._tables.after(Reshape({name: new_name}))

    def alter_table(self, name: str, actions: Sequence[Action]) -> None:
        origin = self._origin(name)
        if not origin:
            return
        renamed, dropped = column_changes(actions)
        present = self._present[origin]
        if dropped:
            present.difference_update(dropped, renamed)
            self._move_columns(origin, dict.fromkeys(dropped))
        taken = present - renamed.keys()
        renamed = {old: new for old, new in renamed.items() if new not in taken}
        self._move_columns(origin, renamed)
        present.difference_update(renamed)
        present.update(renamed.values())

    def _move_columns(self, table: str, moves: Mapping[str, str | None]) -> None:
        own = {
            old: new
            for old, new in moves.items()
            if self._columns.of_column(table, old) in self._had[table]
        }
        self._columns = self._columns.after(Reshape(columns={table: own}))

    def renamed_tables(self, existing: Collection[str]) -> dict[str, str]:
        """In the order in which they were first renamed, which a draft keeps."""
        moved = [name for name in self._tables.tables if name in self._had]
        return _lasting({name: self._tables.table_holding(name) for name in moved}, existing)

    def renamed_columns(self, table: str, existing: Collection[str]) -> dict[str, str]:
        moved = [name for name in self._columns.columns.get(table, ()) if name in self._had[table]]
        holders = {name: self._columns.column_holding(table, name) for name in moved}
        return _lasting(holders, existing)


def _lasting(names: Mapping[str, str | None], existing: Collection[str]) -> dict[str, str]:
    return {old: new for old, new in names.items() if new and new != old and new in existing}


def add(renames: Renames, given: Sequence[str], old: Catalog, new: Catalog, home: str) -> None:
    """Take in `t=u`, `t=audit.t` and `t.a=b`. A column's table may go by either of its names."""
    had, has = tables_of(old), tables_of(new)
    for text in sorted(given, key=lambda each: fold(each.partition("=")[0]) not in had):
        before, _, after = (fold(part.strip()) for part in text.partition("="))
        if not (before and after):
            raise _invalid(text, "write OLD=NEW for a table, or TABLE.OLD=NEW for a column.")
        if table := had.get(before):
            beside = fold(f"{table.schema}.{after}")
            if beside in has and beside != before:
                after = beside
            elif home and after not in has:
                after = after.removeprefix(fold(f"{home}."))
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
        if name not in has:
            return ddl.rename(now, name)
        heir = has[name]
        renaming = ddl.rename(now, heir.local_name) if heir.local_name != now.local_name else []
        if heir.schema == table.schema:
            return renaming
        return [*renaming, *ddl.move(now._replace(name=prefix + heir.local_name), heir.schema)]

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


def of_types(ddl: Ddl, given: Sequence[str]) -> dict[str, list[str]]:
    """Those of the flags that name a type or its value, with their statements. A value comes
    before its type if it goes by that one's old name, and otherwise after it."""
    tables, found = tables_of([*ddl.old.values()]), {}
    for text in given:
        before, _, after = (part.strip() for part in text.partition("="))
        if after and fold(before) not in tables and (made := ddl.rename_type(before, after)):
            found[text] = made
    old = tuple(f"{fold(item.name)}." for item in ddl.old.values() if item.type != "schema")

    def order(text: str) -> tuple[bool, int]:
        return not fold(text).startswith(old), text.partition("=")[0].count(".")

    return {text: found[text] for text in sorted(found, key=order)}


def types_renamed_by(statements: Sequence[Statement]) -> Iterator[tuple[str, str]]:
    """The old name and the new, as a flag would have them."""
    for statement in statements:
        tokens, name = statement.tokens, statement.head.key
        if statement.verb == "ALTER" and statement.kind in ("type", "domain"):
            words = [token.word for token in tokens]
            if words[-3:-1] == ["RENAME", "TO"]:
                yield name, tokens[-1].key
            elif words[-5:-3] == ["RENAME", "VALUE"]:
                yield f"{name}.{tokens[-3].value}", tokens[-1].value
