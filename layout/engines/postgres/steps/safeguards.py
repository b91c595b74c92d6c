"""Counters, row security, policies and the rows of materialized views."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from layout.engines.postgres.session import PostgresSession
from layout.model.change.loss import COUNTER, Safeguard
from layout.model.errors import UpgradeError

_SECURITY, _POLICY, _ROWS = "row security", "policy", "materialized rows"
_KEY = "CASE WHEN {0}.nspname = %(schema)s THEN '' ELSE {0}.nspname || '.' END || {1}.relname"
_IN_SCOPE = """(n.nspname = %(schema)s OR %(extra)s::text::jsonb @> to_jsonb(n.nspname::text))"""
_IS_NAMED = """(%(names)s::text ISNULL
    OR {} = ANY (ARRAY(SELECT json_array_elements_text(%(names)s::text::json)::name)))"""
_OF_TABLES = f"""
SELECT {_KEY.format("n", "c")}, format('%%I.%%I', nspname, relname), c.oid::bigint,
       relkind = 'm' AND relispopulated AND has_table_privilege(c.oid, 'SELECT'), relkind = 'm',
       relrowsecurity::int + (relrowsecurity AND relforcerowsecurity)::int,
       (SELECT coalesce(json_object_agg(polname, oid::bigint), '{{}}')::text
        FROM pg_catalog.pg_policy WHERE polrelid = c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE (relkind = 'm' OR relrowsecurity OR c.oid IN (SELECT polrelid FROM pg_catalog.pg_policy))
  AND ({_IN_SCOPE} AND {_IS_NAMED.format("relname")} OR c.oid = %(id)s::text::oid)
"""
# Each sequence, with the column that owns it, and once more with each whose default draws on it.
_SEQUENCES = f"""
WITH uses (sequence, host, number, owns) AS (
    SELECT objid, refobjid, refobjsubid, true FROM pg_catalog.pg_depend
    WHERE classid = 'pg_catalog.pg_class'::regclass AND refclassid = classid
      AND deptype IN ('a', 'i') AND refobjsubid > 0
    UNION ALL
    SELECT refobjid, adrelid, adnum, false
    FROM pg_catalog.pg_depend JOIN pg_catalog.pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
    WHERE refclassid = 'pg_catalog.pg_class'::regclass
)
SELECT c.oid::bigint, {_KEY.format("n", "c")}, format('%%I.%%I', n.nspname, c.relname),
       seqincrement, seqstart, seqcycle, pg_has_role(c.relowner, 'USAGE'),
       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
       {_KEY.format("m", "t")}, attname::text, coalesce(owns, false)
FROM pg_catalog.pg_sequence JOIN pg_catalog.pg_class c ON c.oid = seqrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN uses ON sequence = c.oid LEFT JOIN pg_catalog.pg_class t ON t.oid = host
LEFT JOIN pg_catalog.pg_namespace m ON m.oid = t.relnamespace
LEFT JOIN pg_catalog.pg_attribute ON attrelid = host AND attnum = number
WHERE c.oid = %(id)s::text::oid OR c.relpersistence <> 't' AND (
    ({_IS_NAMED.format("c.relname")} OR {_IS_NAMED.format("t.relname")})
    AND ({_IN_SCOPE} OR %(names)s::text NOTNULL AND pg_table_is_visible(c.oid)))
ORDER BY owns DESC NULLS LAST
"""
_IS_POPULATED = "SELECT relispopulated FROM pg_catalog.pg_class WHERE oid = %s::text::oid"
# A level is the last number given out, counted from here, so that zero can stand for none.
_LOWEST = -(2**64)


class Sequence(NamedTuple):
    id: int
    key: str
    sql: str
    increment: int
    start: int
    cycles: bool
    is_ours: bool
    is_readable: bool
    table: str | None
    column: str | None
    is_owned: bool


def sequences(
    session: PostgresSession, names: Collection[str] | None, id: int = 0
) -> list[Sequence]:
    """Those that have one of the names, or whose table has. None stands for any name."""
    return [Sequence(*row) for row in session.run(_SEQUENCES, _parameters(session, names, id))]


def counters(session: PostgresSession, found: list[Sequence]) -> Iterator[Safeguard]:
    for each in {each.id: each for each in reversed(found)}.values():
        if each.is_readable and not each.cycles:
            table, column = (each.table, each.column) if each.is_owned else (each.key, "")
            yield Safeguard(COUNTER, table or "", column or "", _level(session, each), each.id)


def shield(session: PostgresSession, found: list[Sequence], *, must: bool) -> None:
    """A sequence does not roll back, until this transaction has given it a new file."""
    for each in {each.id: each for each in found}.values():
        if each.is_ours:
            session.run(f"ALTER SEQUENCE {each.sql} INCREMENT BY {int(each.increment)}")
        elif must:
            raise UpgradeError(
                f"it could move sequence {each.key}, which only its owner can have rolled back"
            )


def of_tables(
    session: PostgresSession, names: Collection[str] | None, id: int = 0
) -> Iterator[Safeguard]:
    for row in session.run(_OF_TABLES, _parameters(session, names, id)):
        key, sql, oid, is_readable, is_view, security, policies = row
        if security:
            yield Safeguard(_SECURITY, key, "", security)
        for name, identity in json.loads(policies).items():
            yield Safeguard(_POLICY, key, name, 1, identity)
        if is_view:
            has_rows = is_readable and session.value(f"SELECT EXISTS (SELECT FROM {sql})")
            yield Safeguard(_ROWS, key, "", int(has_rows), oid)


def level(session: PostgresSession, safeguard: Safeguard) -> int | None:
    if safeguard.kind == COUNTER:
        return max((_level(session, each) for each in _serving(session, safeguard)), default=None)
    for found in of_tables(session, _names(safeguard), safeguard.identity):
        is_same = found.identity and found.identity == safeguard.identity
        if found.kind == safeguard.kind and (is_same or found[1:3] == safeguard[1:3]):
            if found.kind == _ROWS and is_same:  # a REFRESH may leave it without rows
                return int(session.value(_IS_POPULATED, [str(found.identity)]))
            return found.level
    return None


def raise_counter(session: PostgresSession, counter: Safeguard) -> None:
    for each in _serving(session, counter):
        if _level(session, each) < counter.level:
            last = (counter.level + _LOWEST) * (1 if each.increment > 0 else -1)
            session.run(f"SELECT pg_catalog.setval({each.id}::oid::regclass, {last})")


def _serving(session: PostgresSession, counter: Safeguard) -> list[Sequence]:
    found = sequences(session, _names(counter), counter.identity)
    if counter.part:
        found = [each for each in found if (each.table, each.column) == counter[1:3]]
        found = [each for each in found if not each.is_owned] or found  # that its default draws on
    else:
        found = [each for each in found if each.id == counter.identity or each.key == counter.table]
    return [each for each in found if each.is_readable]


def _level(session: PostgresSession, sequence: Sequence) -> int:
    ((last, is_called),) = session.run(f"SELECT last_value, is_called FROM {sequence.sql}")
    if not is_called and last == sequence.start:
        return 0
    last = int(last) if is_called else int(last) - sequence.increment
    return (last if sequence.increment > 0 else -last) - _LOWEST


def _names(safeguard: Safeguard) -> list[str]:
    return [safeguard.table, safeguard.table.partition(".")[2]]


def _parameters(
    session: PostgresSession, names: Collection[str] | None, id: int
) -> dict[str, object]:
    listed = None if names is None else json.dumps(sorted(names))
    return {**session.scope(), "names": listed, "id": str(id)}
