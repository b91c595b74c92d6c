"""Writing to D1: one batch, whose guards fail it unless the store is as it was judged."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from layout.engines.sqlite.d1 import RESTORE, build, errors, stored
from layout.engines.sqlite.d1.limits import vet
from layout.engines.sqlite.d1.session import OBJECTS, D1Session, Patience
from layout.engines.sqlite.scratch.script import SqliteProgram
from layout.model.errors import InvalidLayoutError, LostCommitError, unavailable
from layout.model.header import READY, Header, to_row

if TYPE_CHECKING:
    from layout.drivers.sqlite.d1 import Query

__all__ = ["commit", "statements", "vet"]

_CHANGED = "the objects that were there have changed"


def statements(program: SqliteProgram) -> list[str]:
    return build.statements(program, {})


def commit(db: D1Session, header: Header) -> None:
    """After any failure the store is read, to learn what became of the batch."""
    mark = os.urandom(16).hex()
    queries = _batch(db, stored.marked(header, mark))
    before = db.texts, _headers(db)
    patience = Patience(db.options.timeout)
    db.pending = None
    while True:
        try:
            db.connection.batch(queries)
            return
        except db.connection.Error as error:
            failure = error
        if failure.status != errors.RATE_LIMITED:  # which turns a request away unread
            if _has_run(db, mark, failure):
                return
            if (db.texts, _headers(db)) != before:
                raise LostCommitError.about(db.label, "unavailable: others kept changing it")
        if not db.is_outage(failure):
            source = db.layout.source if db.layout else db.label
            raise InvalidLayoutError(f"{source}: D1 refused it, and nothing was changed: {failure}")
        if not (errors.may_pass(db, failure) and patience.wait(failure.retry_after)):
            raise failure


def _has_run(db: D1Session, mark: str, failure: Exception) -> bool:
    patience = Patience(db.options.timeout if errors.may_pass(db, failure) else 0)
    while True:
        db.refresh()
        ours = [state for state, details in _headers(db) if stored.has_mark(details, mark)]
        if ours in ([], [READY]):
            return bool(ours)
        if not patience.wait():
            raise unavailable(db.label, f"{failure}. {' '.join(RESTORE.split())}")


def _headers(db: D1Session) -> list[tuple[Any, ...]]:
    return db.select_header(["state", "details"]) or []


def _batch(db: D1Session, header: Header) -> list[Query]:
    """The header is first a claim and is ready only at the end. Even if the batch is not atomic,
    its key then stops a racer, and a part of the work is never taken for the whole."""
    table, count = db.header_table, len(db.texts)
    known = f"SELECT count(*) FROM ({OBJECTS}) WHERE object IN (SELECT value FROM json_each(?))"
    unharmed = _guard(known, count, json.dumps(db.texts, ensure_ascii=False))
    opening = [_guard(f"SELECT count(*) FROM ({OBJECTS})", count), unharmed]
    if db.header:
        opening.append(_guard(f"SELECT count(*) FROM {table}", len(db.header.rows)))
    else:
        opening += [(sql.format(table), ()) for sql in db.create_header]
    if (header.name,) in (db.select_header(["name"]) or ()):  # a later version is adopted
        older = f"SELECT count(*) FROM {table} WHERE name = ? AND layout_version < ?"
        still_older = _guard(older, 1, header.name, str(header.layout_version))
        return [*opening, still_older, _insertion(table, header, "INSERT OR REPLACE")]
    if not db.pending:
        return [*opening, _insertion(table, header)]
    finish = f"UPDATE {table} SET state = ?, details = ? WHERE name = ?"
    return [
        *opening,
        _insertion(table, stored.as_claim(header)),
        *((sql, ()) for sql in db.pending),
        unharmed,
        (finish, (READY, to_row(header)[-1], header.name)),
    ]


def _guard(query: str, wanted: int, *parameters: str) -> Query:
    """SQL has no statement that fails at will, but a bad JSON path does."""
    return f"SELECT iif(({query}) = {wanted}, 1, json_extract('{{}}', '{_CHANGED}'))", parameters


def _insertion(table: str, header: Header, verb: str = "INSERT") -> Query:
    """Parameters are text, which the columns' types make numbers of, and are never NULL."""
    row = {name: v for name, v in zip(Header._fields, to_row(header), strict=True) if v is not None}
    marks = ", ".join("?" * len(row))
    return f"{verb} INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values())
