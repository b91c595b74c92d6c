"""The SQL that compares a SQLite table's values with those of a copy or of another table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from layout.engines.sqlite import errors
from layout.engines.sqlite.catalog import inspect, typenames
from layout.engines.sqlite.session import SqliteSession
from layout.engines.steps import values
from layout.engines.steps.tables import Table
from layout.engines.steps.values import WIDTH, Before, Pairs, UnreadableError
from layout.model.text import fold
from layout.sql.skim import quote
from layout.sql.tokens import unquote


class Values(values.Values):
    session: SqliteSession

    @contextmanager
    def reading(self, *tables: Table) -> Iterator[None]:
        """A module may forbid it, as for a full-text table without content."""
        try:
            yield
        except self.session.Error as error:
            if not tables or self.session.code_of(error) != errors.ERROR:
                raise
            raise UnreadableError(tables[0].key, f"it cannot be read ({error})") from None

    def unique_key(self, table: Table) -> Sequence[str]:
        """Unless it is the rowid, a primary key can hold NULL."""
        rows = self.session.run(f"PRAGMA main.table_info({quote(table.key)})")
        if "rowid" in table.columns.keys() - {fold(row[1]) for row in rows}:
            return ["rowid"]
        key = [fold(row[1]) for row in rows if row[5]]
        if not key or inspect.rowid_alias(self.session, table.key):
            return key
        nulls = " OR ".join(f"{quote(name)} IS NULL" for name in key)
        return (
            [] if self.session.run(f"SELECT 1 FROM {table.source} WHERE {nulls} LIMIT 1") else key
        )

    def create(self, name: str, table: Table, selected: str) -> str:
        rowid = inspect.rowid_name(self.session, table.key) or "NULL"
        self.session.run(
            f"CREATE TEMP TABLE {name} AS SELECT {rowid} AS r, {selected} FROM {table.source}"
        )
        return f"temp.{name}"

    def drop(self, copy: Before) -> None:
        """DROP TABLE fails while any statement of the connection is reading."""
        with self.session.unless([errors.LOCKED]):
            return super().drop(copy)
        self.session.run(f"DELETE FROM {copy.source}")
        return None

    def exact(self, value: str, type: str) -> str:
        return f"+{value} COLLATE BINARY"  # the sign takes its affinity away

    def shown(self, value: str, type: str) -> str:
        return f"CAST(substr(quote({value}), 1, {WIDTH}) AS BLOB)"

    def as_old(self, value: str, types: tuple[str, str]) -> str:
        """What the old affinity would make of it, where that is only another way to write it."""
        value, old, new = self.exact(value, ""), *map(_affinity, types)
        if old == new or "blob" in (old, new):
            return value
        whole, real = f"CAST({value} AS INTEGER)", f"CAST({value} AS REAL)"
        if old == "text":
            cases = f"WHEN typeof({value}) IN ('integer', 'real') THEN CAST({value} AS TEXT)"
        elif new == "text":
            cases = f"WHEN {value} = CAST({real} AS TEXT) THEN {real}"
            if old != "real":
                cases += f" WHEN {value} = CAST({whole} AS TEXT) THEN {whole}"
        else:
            back = real if old == "real" else whole
            cases = f"WHEN typeof({value}) IN ('integer', 'real') AND {value} = {back} THEN {back}"
        return f"CASE {cases} ELSE {value} END COLLATE BINARY"

    def differs(self, old: str, new: str, types: tuple[str, str]) -> str:
        """1 equals 1.0. A column of one affinity, other than none, holds only one of the two."""
        new = self.as_old(new, types)
        test = f"{old} IS NOT {new}"
        is_alike = types[0] == types[1] and _affinity(types[0]) != "blob"
        return test if is_alike else f"{test} OR typeof({old}) <> typeof({new})"

    def joins(self, old: str, new: str, type: str) -> str:
        return (
            f"{new} = {old.removesuffix(' COLLATE BINARY')}"  # as the table's index would match it
        )

    def grouped(self, value: str) -> str:
        return f"{value}, typeof({value})"

    def is_unchanged(self, before: Before, now: Table, pairs: Pairs) -> bool:
        db = self.session
        old = (
            "r"
            if before.is_copy
            else inspect.rowid_name(db, unquote(before.source[len("main.") :]))
        )
        if not (old and (new := inspect.rowid_name(db, now.key))):
            return False
        tests = (
            self.differs(
                self.old(before, a, "o"), f"n.{quote(b)}", (before.types[a], now.columns[b])
            )
            for a, b in pairs
        )
        cases = " ".join(f"WHEN {test} THEN 1" for test in (f"n.{new} IS NULL", *tests))
        both = f"{before.source} o LEFT JOIN {now.source} n ON n.{new} = o.{old}"
        return not db.run(f"SELECT 1 FROM {both} WHERE CASE {cases} END LIMIT 1")


def _affinity(type: str) -> str:
    """ANY has none in a STRICT table."""
    return "blob" if type in ("", "any") else typenames.affinity(type)
