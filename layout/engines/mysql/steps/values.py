"""The SQL that compares a MySQL table's values with those of a copy or of another table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from layout.engines.mysql import waits
from layout.engines.mysql.ddl.creation import ZONE
from layout.engines.mysql.ddl.trials import ROW_KEY
from layout.engines.mysql.ddl.widening import NUMBER, WHOLE
from layout.engines.mysql.session import ALL_ROWS, MysqlSession, quote, sharing
from layout.engines.mysql.steps import conversions, round_trips
from layout.engines.mysql.steps.conversions import is_text
from layout.engines.steps import values
from layout.engines.steps.tables import Table, Threat
from layout.engines.steps.values import WIDTH, Before, Pairs
from layout.model.change.loss import Loss
from layout.sql.statement import Statement
from layout.sql.tokens import STRING

_SCALAR = re.compile(rf"{NUMBER.pattern}|date|time")


class Values(values.Values):
    """A copy keeps each column's type, so that it can be joined by the table's own index."""

    session: MysqlSession

    def __init__(self, session: MysqlSession) -> None:
        super().__init__(session)
        self._supposed: list[Statement] = []
        self._zone: dict[str, str] = {}
        self._has_own_mode = False

    def unique_key(self, table: Table) -> Sequence[str]:
        keys = self.session.run(f"SHOW KEYS FROM {table.source}")
        return [row[4].lower() for row in keys if row[2] == "PRIMARY"]

    def can_join(self, before: Before, now: Table, key: Pairs) -> bool:
        """Without an index that it can use, MariaDB compares every row with every other."""
        return {new for _, new in key} == {*self.unique_key(now)} and all(
            _family(before.types[old]) == _family(now.columns[new]) for old, new in key
        )

    def lock(self, table: Table) -> None:
        """Shared locks would deadlock with a writer that queued before the step's own write."""
        self.session.run(f"SELECT count(*) FROM {table.source} USE INDEX () FOR UPDATE")

    def create(self, name: str, table: Table, selected: str) -> str:
        self.session.run(
            f"CREATE TEMPORARY TABLE {name} ({ROW_KEY}) ENGINE=InnoDB "
            f"SELECT {selected} FROM {table.source}"
        )
        return name

    def drop(self, copy: Before) -> None:
        self.session.run(f"DROP TEMPORARY TABLE IF EXISTS {copy.source}")

    forget = drop  # a rollback only empties it

    @contextmanager
    def reading(self, *tables: Table) -> Iterator[None]:
        """A strict mode would refuse to copy some values that a table can hold."""
        settings = {"@@sql_mode": "''", "@@sql_select_limit": ALL_ROWS}
        with (
            waits.naming_blockers(self.session, [t.key for t in tables]),
            self.session.scope(settings),
        ):
            yield

    def converting(self, statement: Statement, threat: Threat) -> list[Loss]:
        commits = self.session.commits
        is_lax = self._has_own_mode or (commits is not None and commits.has_set("@@sql_mode"))
        is_lax |= "IGNORE" in statement.head.words
        with self.reading(threat.table), self.session.scope(self._zone):
            statements = [*self._supposed, statement]
            return conversions.tried(self, statements, threat, is_strict=not is_lax)

    def suppose(self, statement: Statement) -> None:
        _, *rest = statement.tokens
        if statement.actions:
            self._supposed.append(statement)
        elif len(rest) == 3 and rest[0].text == ZONE and rest[2].kind == STRING:
            self._zone = {"@@time_zone": rest[2].text}
        elif "sql_mode" in statement.sql.lower():
            self._has_own_mode = True

    def aliased(self, source: str, alias: str) -> tuple[str, str]:
        """Under LOCK TABLES, an alias would need a lock of its own."""
        return source, source

    def shown(self, value: str, type: str) -> str:
        if NUMBER.match(type):
            return self.exact(value, type)
        if is_text(type) or _SCALAR.match(type) or type.startswith(("json", "uuid", "inet")):
            text = f"QUOTE(LEFT(CONVERT({value} USING utf8mb4), {WIDTH}))"
        else:
            text = f"CONCAT('0x', HEX(LEFT({value}, {WIDTH})))"
        return f"CAST({text} AS BINARY)"

    def united(self, first: str, second: str) -> str:
        return f"({self.latest(first)}) UNION ALL ({self.latest(second)})"

    def latest(self, query: str) -> str:
        """A locking read sees past the transaction's snapshot, as the copying did."""
        return f"{query} {sharing(self.session.version)}"

    def stored(self, value: str, type: str) -> str:
        return value

    def exact(self, value: str, type: str) -> str:
        if is_text(type):
            value = f"CONVERT({value} USING utf8mb4)"
        elif WHOLE.match(type):
            value = f"{value} + 0"
        elif type.startswith(("float", "double")):
            value = f"{value} + 0e0"
        elif type.startswith(("date", "timestamp")):
            value = f"TRIM(TRAILING ' 00:00:00' FROM {_trimmed(f'CAST({value} AS DATETIME(6))')})"
        elif type.startswith("time"):
            value = _trimmed(f"CAST({value} AS TIME(6))")
        elif type.startswith("decimal"):
            value = f"{value} + 0" if ",0)" in type else _trimmed(f"{value} + 0")
        elif type.startswith(("uuid", "inet")):
            value = f"CAST({value} AS CHAR)"
        return f"CAST({value} AS BINARY)"

    def differs(self, old: str, new: str, types: tuple[str, str]) -> str:
        if types[0] != types[1]:
            ways = [self._as_they_are(old, new, types), round_trips.alike(old, new, types)]
            return " AND ".join(f"NOT ({way[0]} <=> {way[1]})" for way in ways if way)
        if not _SCALAR.match(types[0]):
            old, new = f"CAST({old} AS BINARY)", f"CAST({new} AS BINARY)"
        return f"NOT ({old} <=> {new})"

    def _as_they_are(self, old: str, new: str, types: tuple[str, str]) -> tuple[str, str]:
        return self.exact(old, types[0]), self.exact(new, types[1])

    def joins(self, old: str, new: str, type: str) -> str:
        return f"{old} = {new}"

    def unmatched(self, before: Before, now: Table, pairs: Pairs) -> int:
        columns = [
            (before.columns[old], quote(new), (before.types[old], now.columns[new]))
            for old, new in pairs
        ]
        plain = [self._as_they_are(*column) for column in columns]
        back = [round_trips.alike(*c) or way for c, way in zip(columns, plain, strict=True)]
        count = self._unmatched(before, now, plain)
        return min(count, self._unmatched(before, now, back)) if count and back != plain else count

    def _unmatched(self, before: Before, now: Table, values: Sequence[tuple[str, str]]) -> int:
        """By a digest of each row, because GROUP BY looks only at the start of a long value."""
        old, new = (_digest(side) for side in zip(*values, strict=True))
        both = self.both(before.source, [old], now.source, [new])
        surplus = f"SELECT SQL_BIG_RESULT sum(side) AS n FROM ({both}) b GROUP BY v0 HAVING n > 0"
        return int(self.session.value(f"SELECT coalesce(sum(n), 0) FROM ({surplus}) s"))


def _digest(values: Sequence[str]) -> str:
    parts = (
        f"IFNULL(IF(LENGTH({v}) > 999, SHA2({v}, 256), CONCAT(LENGTH({v}), ':', {v})), '-')"
        for v in values
    )
    return f"CAST(UNHEX(SHA2(CONCAT_WS(',', {', '.join(parts)}), 256)) AS BINARY(32))"


def _family(type: str) -> str:
    """Two columns of one family compare through an index."""
    if is_text(type):
        return type.rpartition(" ")[2]
    return "int" if WHOLE.match(type) else type.partition("(")[0]


def _trimmed(fraction: str) -> str:
    return f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {fraction}))"
