"""Walking a table by its key, a bounded number of rows at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from layout.drivers.connection import Row, pause, stop_if_cancelled
from layout.engines.base import Options
from layout.gate.writers import write_transaction
from layout.model.errors import InvalidLayoutError, UpgradeError
from layout.source import Layout
from layout.store import connect

if TYPE_CHECKING:
    from layout.change.editor import Editor
    from layout.source.prefixes import Renaming

# SQLite has no queue for its lock: a waiting writer only looks again, every 0.1 s at the slowest.
_WORK_SECONDS, _REST_SECONDS = 1.0, 0.15


class Walk:
    """Each call of `advance` gives the next rows. Rows past the last one at the start are left
    out, so that a walk ends even while rows are added."""

    def __init__(
        self,
        editor: Editor,
        table: str,
        columns: Sequence[str] | None,
        where: str | None,
        parameters: Sequence[Any],
        size: int,
        renaming: Renaming | None,
    ) -> None:
        if type(size) is not int or size < 1:
            raise InvalidLayoutError(f"size must be a whole number from 1 up, not {size!r}")
        if isinstance(columns, str):
            raise InvalidLayoutError(f"columns must be a list, such as [{columns!r}]")
        if isinstance(parameters, str | bytes | Mapping):
            raise InvalidLayoutError(f"parameters must be a list of values, not {parameters!r:.60}")
        if renaming:
            table, where = renaming.names(table), where and renaming.sql(where)
            columns = columns and list(map(renaming.names, columns))
        key = editor.primary_key(table)
        if not key:
            raise UpgradeError(f"table {table} has no primary key to walk it by")
        name = editor.source_of(table)
        names = [editor.quote(column) for column, _ in key]
        order = [column + collate for column, (_, collate) in zip(names, key, strict=True)]
        values = ", ".join(editor.placeholder + collate for _, collate in key)
        keys = ", ".join(names)
        # As expressions, so that no converter of the caller's changes them on the way back in.
        marks = ", ".join(f"coalesce({column}, {column})" for column in names)
        wanted = ", ".join(map(editor.quote, columns)) if columns else f"{name}.*"
        backwards = ", ".join(f"{term} DESC" for term in order)
        self._select = (
            f"SELECT {marks}, {wanted} FROM {name} "
            f"WHERE ({where or '1 = 1'}\n) AND ({keys}) <= ({values})"
        )
        self._after = f" AND ({keys}) > ({values})"
        self._order = f" ORDER BY {', '.join(order)} LIMIT {size}"
        self._parameters, self._width = tuple(parameters), len(key)
        self._ends = editor.query(f"SELECT {marks} FROM {name} ORDER BY {backwards} LIMIT 1")
        self._last: Row = ()

    def advance(self, editor: Editor) -> list[Row]:
        if not self._ends:
            return []
        query = self._select + (self._after if self._last else "") + self._order
        rows = editor.query(query, (*self._parameters, *self._ends[0], *self._last))
        if rows:
            self._last = rows[-1][: self._width]
        return [row[self._width :] for row in rows]


def backfill(
    connection: object,
    layout: Layout,
    table: str,
    apply: Callable[[list[Row]], object],
    *,
    columns: Sequence[str] | None = None,
    where: str | None = None,
    parameters: Sequence[Any] = (),
    size: int = 1000,
    schema: str | None = None,
) -> int:
    """Call `apply` with each batch of a table's rows, in a `write_transaction` of its own.

    Returns the number of rows walked. If `apply` raises, the earlier batches stay committed.
    """
    from layout.change.editor import Editor  # it reads SQL, which a usual open never does

    total, walk, rested = 0, None, time.monotonic()
    while True:
        stop_if_cancelled()
        if time.monotonic() - rested > _WORK_SECONDS:
            pause(_REST_SECONDS)
            rested = time.monotonic()
        with write_transaction(connection, layout, schema=schema) as opened:
            require_writers_connection(connection, opened)
            with connect(connection, layout, Options(schema=schema)) as db:
                editor = Editor(db.session)
                renaming = layout.for_engine(db.engine.name).renaming
                walk = walk or Walk(editor, table, columns, where, parameters, size, renaming)
                rows = walk.advance(editor)
            if not rows:
                return total
            apply(rows)
        total += len(rows)


def require_writers_connection(given: object, opened: object) -> None:
    """`apply` could not reach one that an engine or a pool has lent for the batch."""
    if opened is not given:
        raise InvalidLayoutError("backfill takes the connection through which `apply` writes")
