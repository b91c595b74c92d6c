"""Tables that CREATE TABLE IF NOT EXISTS has found, and so has left as they were."""

from __future__ import annotations

from layout.engines.postgres import errors
from layout.engines.postgres.scratch.script import PostgresProgram
from layout.engines.postgres.session import PostgresSession, quote
from layout.model.catalog import Catalog, Object
from layout.model.ownership import Claim
from layout.sql.statement import Statement

_COLUMNS = """
SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


def require_declared_columns(
    session: PostgresSession, program: PostgresProgram, before: Catalog
) -> None:
    """It needs no scratch area to see that a table is not the one that the statements mean."""
    layout = session.layout
    ignore, tolerate = (layout.ignore, layout.tolerate) if layout else ((), ())
    claim = Claim(None, ignore=ignore, home=session.home).including(before)
    for table in (item for item in claim.select(before) if item.type == "table" and item.schema):
        if (statement := _creation(program, table)) is None:
            continue
        found = _columns(session, table.facts[0].in_sql(table.local_name))
        for column, type in _declared_columns(session, statement).items():
            if column not in found or (found[column] != type and "type-name" not in tolerate):
                raise statement.invalid(
                    f"table {table.name}, column {column} is missing or is not {type}: the table "
                    "was there already. If it is someone else's, put it under `ignore`."
                )


def _creation(program: PostgresProgram, table: Object) -> Statement | None:
    """None if later statements change its columns."""
    place = "table", table.schema, table.local_name
    about = [s for s in program.statements if (s.kind, s.head.schema, s.head.key) == place]
    if any(not each.words.isdisjoint({"RENAME", "DROP", "TYPE"}) for each in about[1:]):
        return None
    return about[0] if about and about[0].verb == "CREATE" and "IF" in about[0].head.words else None


def _declared_columns(session: PostgresSession, statement: Statement) -> dict[str, str]:
    """Those of a twin in the store's own schema. Empty if none can be made there."""
    twin = f"{quote(session.schema)}._layout_twin"
    rest = statement.sql[statement.head.name.end :]
    try:
        with session.transaction(keep=False):
            session.run(f"CREATE TABLE {twin} {rest}")
            return _columns(session, twin)
    except session.Error as error:
        if session.is_outage(error) and session.code_of(error) != errors.DENIED:
            raise
        return {}


def _columns(session: PostgresSession, table: str) -> dict[str, str]:
    return dict(session.run(_COLUMNS, [table]))
