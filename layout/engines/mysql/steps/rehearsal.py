"""What it takes to try steps on an empty copy of a store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from layout.engines.mysql.errors import depends_on_rows as is_inconclusive
from layout.engines.mysql.scratch.area import REFUSALS, server_of
from layout.engines.mysql.session import MysqlSession
from layout.engines.mysql.steps import bearing, cloning
from layout.model.catalog import Catalog
from layout.sql.statement import Statement

__all__ = ["copy", "copy_for", "is_inconclusive"]


def copy(area: MysqlSession, store: MysqlSession) -> None:
    """Create the store's objects in an empty area, without rows and without the header. Steps that
    then run there raise NoScratchError for whatever could reach beyond the area."""
    _clone(area, store, list)


def copy_for(
    area: MysqlSession, store: MysqlSession, statements: Sequence[Statement], names: Iterable[str]
) -> Catalog:
    """The same, of only what bears on these statements or has these names. Returns the rest."""
    return _clone(area, store, partial(bearing.on, statements, names))


def _clone(
    area: MysqlSession, store: MysqlSession, choose: Callable[[Catalog], Catalog]
) -> Catalog:
    try:
        return cloning.clone(
            area, store, choose, is_same_server=server_of(area) == server_of(store)
        )
    except (area.Error, store.Error) as error:
        session = store if isinstance(error, store.Error) else area
        if session.is_outage(error) and session.code_of(error) not in REFUSALS:
            raise
        raise cloning.impossible(store, session.driver.words_of(error)) from error
