"""Restoring missing indexes ahead of a repair's transaction, while the application writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from layout.model.errors import LayoutError, UpgradeError
from layout.sql.statement import Statement
from layout.store import Store, persistently


@contextmanager
def built(db: Store, indexes: Sequence[tuple[str, str]]) -> Iterator[None]:
    """Each has the statement that builds it and the one that drops it. They go again if the block
    fails, so that the store is as it was. If the process is killed, the next repair goes on."""
    dropping: list[str] = []
    try:
        for create, drop in indexes:
            _run(db, create)
            dropping.append(drop)
        yield
    except Exception:
        with suppress(LayoutError, db.session.Error):  # never hide the first error
            for drop in filter(None, dropping):
                _run(db, drop)
        raise


def _run(db: Store, sql: str) -> None:
    online, session = db.engine.online, db.session
    statement = Statement(sql, db.engine.script.DIALECT, "", 0)
    announced = persistently(
        lambda: online.transaction(session, {}), lambda: online.announce(session, statement)
    )
    try:
        online.run(session, announced, {})
    except BaseException as error:
        with suppress(LayoutError, session.Error):
            online.tidy(session, announced)
        if not isinstance(error, session.Error) or session.is_outage(error):
            raise
        raise UpgradeError(f"{sql}: {session.driver.words_of(error)}") from error
