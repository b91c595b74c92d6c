"""What a statement costs, as the server shows on empty tables.

A table's counter shows a scan, and a new file a rewrite. Its locks show nothing, because a scratch
area holds them all since it made its tables. So all DDL is taken to hold off writers, unless it is
concurrent, only validates, or only reads.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from layout.engines import probes
from layout.engines.ddl import Risk
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.statement import body_of, is_concurrent
from layout.engines.probes import Cost
from layout.sql.head import DEFINES, name_after
from layout.sql.statement import Statement

_TABLES = """
SELECT c.oid::bigint, c.relname::text,
       CASE WHEN n.nspname = %(schema)s THEN '' ELSE n.nspname || '.' END || c.relname,
       coalesce(pg_partition_root(c.oid), c.oid)::oid::bigint,
       c.relfilenode::bigint, pg_stat_get_xact_numscans(c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND c.oid >= 16384
"""
_LOCKING = (*DEFINES, "REINDEX", "CLUSTER", "LOCK")


class _Table(NamedTuple):
    name: str
    key: str
    root: int
    file: int
    scans: int


class Meter(probes.Meter):
    def __init__(self, session: PostgresSession) -> None:
        self._session = session
        self._before = self._read()
        self._existed = frozenset(self._before)
        self._locked: set[int] = set()  # the roots that this transaction holds

    def _read(self) -> dict[int, _Table]:
        rows = self._session.run(_TABLES, {"schema": self._session.schema})
        return {id: _Table(*rest) for id, *rest in rows if id}

    def begin(self) -> None:
        self._locked = set()

    def before(self, statement: Statement) -> None:
        self._before = self._read()

    def after(self, statement: Statement) -> Iterator[Cost]:
        is_locking, named = _is_locking(statement), {token.key for token in statement.tokens}
        subjects = _subjects(statement) if is_locking else set()
        for id, now in self._read().items():
            was = self._before.get(id)
            if was is None or id not in self._existed:
                continue
            key = was.key if was.name in named else self._before[was.root].key
            if now.file != was.file and statement.verb != "TRUNCATE":
                yield Cost(Risk.REWRITES_TABLE, key, "every row is copied")
                yield Cost(Risk.BLOCKS_WRITES, key, "every row is copied under a lock")
            elif now.scans > was.scans and is_locking:
                yield Cost(Risk.BLOCKS_WRITES, key, "every row is read under a lock")
            elif now.scans > was.scans and was.root in self._locked:
                why = "every row is read under a lock that an earlier statement took"
                yield Cost(Risk.BLOCKS_WRITES, key, why)
            if was.name in subjects:
                self._locked.add(was.root)


def _is_locking(statement: Statement) -> bool:
    if statement.verb in ("DO", "CALL"):
        words = {token.word for token in body_of(statement.tokens)}
        return statement.verb == "CALL" or not words.isdisjoint({*_LOCKING, "EXECUTE"})
    only_validates = bool(statement.actions) and all(
        action.tokens[0].word == "VALIDATE" for action in statement.actions
    )
    only_reads = statement.verb == "CREATE" and statement.kind in ("table", "view")
    only_reads &= "PARTITION" not in statement.words
    return statement.verb in _LOCKING and not (
        is_concurrent(statement) or only_validates or only_reads
    )


def _subjects(statement: Statement) -> set[str]:
    if statement.verb in DEFINES:
        return {statement.head.key, name_after(statement.tokens, "ON")}
    return {token.key for token in (*statement.tokens, *body_of(statement.tokens))}
