"""Keeping a layout's writers out while its store is repaired.

A repair's DDL commits, so it cannot keep the header locked, and a writer could fill a column after
that was proved empty. A named lock tells of the repair instead, and ends with its session.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from layout.engines.mysql import errors
from layout.engines.mysql.session import DATABASE_DIGEST, MysqlSession


@contextmanager
def announced(session: MysqlSession, layout: str) -> Iterator[None]:
    try:
        _ask(session, "GET_LOCK({}, 0)", layout)  # whoever has the write lock need not wait for it
        yield
    finally:
        with suppress(session.Error):
            _ask(session, "RELEASE_LOCK({})", layout)


def is_under_way(session: MysqlSession, layout: str) -> bool:
    return _ask(session, "IS_USED_LOCK({})", layout)


def _ask(session: MysqlSession, call: str, layout: str) -> bool:
    """Some releases of Galera refuse named locks."""
    digest = sha256(layout.encode()).hexdigest()[:16]
    name = f"CONCAT('layout-repair:', LEFT({DATABASE_DIGEST}, 32), '{digest}')"
    rows = session.rows_unless([errors.NOT_SUPPORTED], f"SELECT {call.format(name)} LIMIT 1")
    return bool(rows and rows[0][0])
