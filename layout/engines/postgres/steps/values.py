"""The SQL that compares a PostgreSQL table's values with those of a copy or of another table."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from layout.engines.postgres import errors
from layout.engines.postgres.catalog.inspect import RENDERING
from layout.engines.postgres.ddl.conversions import way_back
from layout.engines.postgres.scratch.execution import settle
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import spelled
from layout.engines.postgres.steps.edit import unique_key
from layout.engines.steps import values
from layout.engines.steps.tables import Table
from layout.engines.steps.values import WIDTH, Before, Pairs, UnreadableError
from layout.sql.statement import Statement

_NUMBERS = re.compile(r"(smallint|integer|bigint|real|double precision|numeric(\(.*\))?|boolean)")
# With each domain's own type in its place.
_BASE_TYPE = """
WITH RECURSIVE down (id, is_array) AS (
    SELECT to_regtype(%s)::oid, false
    UNION SELECT CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END,
                 is_array OR typtype <> 'd'
    FROM down JOIN pg_catalog.pg_type ON oid = id WHERE typtype = 'd' OR typcategory = 'A'
)
SELECT format_type(id, NULL) || CASE WHEN is_array THEN '[]' ELSE '' END
FROM down JOIN pg_catalog.pg_type ON oid = id WHERE typtype <> 'd' AND typcategory <> 'A'
"""
_ACCESS = """
SELECT row_security_active(oid), pg_has_role(relowner, 'USAGE'), has_table_privilege(oid, 'SELECT')
FROM pg_catalog.pg_class WHERE oid = %s::regclass
"""
_NAMED_ZONE = re.compile(
    r"(?:at time zone|^set (?:\w+ )?(?:time zone|timezone (?:to|=))) ('[^']*')"
)
_TRIMMED = r"regexp_replace({}::text, '(\.\d*[1-9])0+(?=[,}}])|\.0+(?=[,}}])', '\1', 'g')"


class Values(values.Values):
    """A copy holds text, so that it keeps no step from dropping a type."""

    session: PostgresSession

    def __init__(self, session: PostgresSession) -> None:
        super().__init__(session)
        self._role = session.value("SHOW role")
        self._zone = "'UTC'"
        self._bases: dict[str, str] = {}

    @contextmanager
    def reading(self, *tables: Table) -> Iterator[None]:
        session = self.session
        wanted = {"role": self._role, **RENDERING, "row_security": "off"}
        names = json.dumps([*wanted])
        query = (
            "SELECT name, current_setting(name) FROM json_array_elements_text(%s::text::json) name"
        )
        before: dict[str, str] = dict(session.run(query, [names]))
        with session.connection.cancellable():
            session.configure(wanted)
            forced = [table for table in tables if self._is_forced(table)]
            self._force(forced, "NO FORCE")
            try:
                yield
            finally:
                if session.connection.state == "usable":
                    self._force(forced, "FORCE")
                    session.configure(dict(reversed(before.items())))

    def _is_forced(self, table: Table) -> bool:
        """Whether policies hide rows even from its owner, who can lift that for a moment."""
        ((is_hidden, is_owner, may_read),) = self.session.run(_ACCESS, [_name(table)])
        if not may_read:
            raise UnreadableError(table.key, "this role may not read it")
        if is_hidden and not is_owner:
            raise UnreadableError(table.key, "row security hides some of its rows from this role")
        return bool(is_hidden)

    def _force(self, tables: Sequence[Table], words: str) -> None:
        if tables:
            settle(self.session)
        for table in tables:
            self.session.run(f"ALTER TABLE {table.source} {words} ROW LEVEL SECURITY")

    def lock(self, table: Table) -> None:
        session = self.session
        with session.unless([errors.WRONG_KIND]), session.transaction(keep=True):  # a foreign table
            session.run(f"LOCK TABLE {table.source} IN SHARE ROW EXCLUSIVE MODE")

    def unique_key(self, table: Table) -> Sequence[str]:
        return unique_key(self.session, _name(table))

    def create(self, name: str, table: Table, selected: str) -> str:
        self.session.run(f"CREATE TEMP TABLE {name} AS SELECT {selected} FROM {table.source}")
        return f"pg_temp.{name}"

    def exact(self, value: str, type: str) -> str:
        base = self._base(type)
        if base == "numeric":
            value = f"trim_scale({value})"
        elif base == "numeric[]":
            value = _TRIMMED.format(value)
        elif base in ("real", "real[]"):
            value = f"{value}::{base.replace('real', 'float8')}"
        elif base.startswith("timestamp with time zone"):
            value = f"{value}::{base.replace(' with time zone', '')}"  # the session's zone is UTC
        return f'{value}::text COLLATE "C"'

    def expect(self, statement: Statement) -> None:
        """Only a zone that a step names counts, and never the upgrader's own."""
        if statement.verb in ("ALTER", "SET", "UPDATE", "INSERT"):
            for zone in _NAMED_ZONE.findall(spelled(statement)):
                self._zone = zone

    def as_old(self, value: str, types: tuple[str, str]) -> str:
        old, new = map(self._base, types)
        if old == new:
            return self.exact(value, new)
        if new.endswith("[]") and not old.endswith("[]"):
            only = self.as_old(f"({value})[1]", (old, new.removesuffix("[]")))
            return _either(f"cardinality({value}) = 1", only, self.exact(value, new))
        if (way := way_back(value, old, new, self._zone)) is None:
            return self.exact(value, new)
        return _either(way.condition, self.exact(f"({way.value})", old), self.exact(value, new))

    def differs(self, old: str, new: str, types: tuple[str, str]) -> str:
        test, (before, after) = super().differs(old, new, types), map(self._base, types)
        if (before, after) == ("json", "jsonb"):  # a key that was there twice takes a colon along
            colons = [
                f"length({text}) - length(replace({text}, ':', ''))"
                for text in (old, f"{new}::text")
            ]
            return f"({old}::jsonb IS DISTINCT FROM {new} OR {' <> '.join(colons)})"
        if after == "boolean" != before:
            return f"({test} AND {old} IS DISTINCT FROM {new}::integer::text)"
        return test

    def can_join(self, before: Before, now: Table, key: Pairs) -> bool:
        types = [(before.types[old], now.columns[new]) for old, new in key]
        return all(self.as_old("v", each) == self.exact("v", each[1]) for each in types)

    def _base(self, type: str) -> str:
        if re.fullmatch(r"text|integer|bigint|boolean|uuid|jsonb|character varying[(\d)]*", type):
            return type
        rows = self.session.run(_BASE_TYPE, [type])
        if rows:  # a type that has been dropped is asked for only to show a copy's text
            self._bases[type] = rows[0][0]
        return self._bases.get(type, type)

    def shown(self, value: str, type: str) -> str:
        text = f"left({value}, {WIDTH})"
        return text if _NUMBERS.fullmatch(type) else f"quote_nullable({text})"


def _either(condition: str, value: str, otherwise: str) -> str:
    return f"CASE WHEN {condition} THEN {value} ELSE {otherwise} END"


def _name(table: Table) -> str:
    return table.source.removeprefix("ONLY ")
