"""The header table, whose lock also keeps readers and writers apart from an upgrade."""

from hashlib import sha256

import psycopg
from psycopg import sql

from layout import header
from layout.engines.postgres.lexical import quote
from layout.engines.postgres.session import Session
from layout.engines.protocol import Row, UnfitStoreError
from layout.header import Header

_COLUMNS = ", ".join(Header._fields)
_DEFINITION = """(
    name text PRIMARY KEY,
    layout_version bigint NOT NULL,
    record_format text NOT NULL,
    header_format integer NOT NULL,
    state text NOT NULL,
    owns text,
    compatible_from bigint,
    details text NOT NULL
)"""
# A row that a transaction outside this snapshot has replaced. xmax has only the id's low 32 bits.
_IS_STALE = """
SELECT current_setting('transaction_isolation') <> 'read committed' AND EXISTS (
    SELECT FROM {table},
    LATERAL (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint) s (now),
    LATERAL (SELECT greatest(now + (xmax::text::bigint - now)::bit(32)::int, 3)::text::xid8) r (id)
    WHERE CASE WHEN xmax::text = '0' OR pg_visible_in_snapshot(id, pg_current_snapshot()) THEN false
          ELSE pg_xact_status(id) = 'committed' END
) OR NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = {literal}::regclass)
"""


def table(session: Session) -> str:
    return f"{quote(session.schema)}.{header.TABLE}"


def exists(session: Session) -> bool:
    return bool(session.value("SELECT pg_catalog.to_regclass(%s) IS NOT NULL", [table(session)]))


def lock_for_reading(session: Session) -> bool:
    """Wait for an initialisation that is under way. Return whether there is a header table:
    reading that then waits for an upgrade, and holds off the next."""
    if exists(session):
        return True
    session.run("SELECT pg_catalog.pg_advisory_xact_lock_shared(%s)", [_lock_key(session)])
    return _exists_after_waiting(session)


def lock_for_writing(session: Session) -> None:
    session.run("SELECT pg_catalog.pg_advisory_xact_lock(%s)", [_lock_key(session)])
    if _exists_after_waiting(session):
        session.run(f"LOCK TABLE {table(session)} IN ACCESS EXCLUSIVE MODE")


def require_current_snapshot(session: Session) -> None:
    """The caller's REPEATABLE READ transaction may be older than the last upgrade."""
    literal = sql.quote(table(session), session.connection)
    if session.value(_IS_STALE.format(table=table(session), literal=literal)):
        raise session.unavailable(
            "its header changed after this transaction took its snapshot. Begin another."
        )


def read_rows(session: Session) -> list[Row]:
    try:
        return session.run(f"SELECT {_COLUMNS} FROM {table(session)} ORDER BY 1")
    except (psycopg.errors.UndefinedColumn, psycopg.errors.WrongObjectType) as error:
        problem = f"{header.TABLE} is not a header: {error.diag.message_primary}"
        raise UnfitStoreError("bad-header", problem) from None


def write(session: Session, written: Header) -> None:
    if not exists(session):
        session.run(f"CREATE TABLE {table(session)} {_DEFINITION}")
        # Any role that may use the schema must be able to check it. The rows hold definitions
        # only, which the system catalogs show to everyone.
        session.run(f"GRANT SELECT ON {table(session)} TO PUBLIC")
    name = table(session).replace("%", "%%")
    session.run(f"DELETE FROM {name} WHERE name = %s", [written.name])
    values = ", ".join(["%s"] * len(written))
    session.run(f"INSERT INTO {name} ({_COLUMNS}) VALUES ({values})", header.to_row(written))


def _exists_after_waiting(session: Session) -> bool:
    """Taking an advisory lock does not refresh the catalog cache that to_regclass reads."""
    query = """
        SELECT EXISTS (
            SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
            WHERE nspname = %s AND relname = %s)"""
    return bool(session.value(query, [session.schema, header.TABLE])) or exists(session)


def _lock_key(session: Session) -> int:
    """Every release must derive the same key, or two of them could write at once."""
    digest = sha256(f"{header.TABLE} {session.schema}".encode()).digest()
    return int.from_bytes(digest[:8], "big", signed=True)
