"""What it takes to try steps on an empty copy of a store."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from layout.engines.mysql.errors import depends_on_rows as is_inconclusive
from layout.engines.mysql.scratch.area import REFUSALS, server_of
from layout.engines.mysql.session import MysqlSession
from layout.engines.mysql.steps import bearing, cloning
from layout.model.catalog import Catalog
from layout.sql.statement import Statement

__all__ = ["copy", "is_inconclusive"]


def copy(
    area: MysqlSession,
    store: MysqlSession,
    statements: Sequence[Statement] | None,
    names: Iterable[str],
) -> Catalog:
    """Without rows and without the header. Steps that then run there raise NoScratchError for
    whatever could reach beyond the area."""

    def choose(objects: Catalog) -> Catalog:
        return objects if statements is None else bearing.on(statements, names, objects)

    try:
        return cloning.clone(
            area, store, choose, is_same_server=server_of(area) == server_of(store)
        )
    except (area.Error, store.Error) as error:
        session = store if isinstance(error, store.Error) else area
        if session.is_outage(error) and session.code_of(error) not in REFUSALS:
            raise
        raise cloning.impossible(store, session.driver.words_of(error)) from error
