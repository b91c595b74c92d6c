"""The verbs, for asyncio. Each runs its blocking namesake in a thread, so no rule is here."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import layout
from layout import drivers
from layout.change.steps.batches import require_writers_connection
from layout.drivers import awaiting
from layout.drivers.frameworks.asynchronous import lent
from layout.source import Layout

__all__ = [
    "adopt_layout",
    "assert_matches_layout",
    "backfill",
    "check_layout",
    "diff_layout",
    "ensure_layout",
    "read_header",
    "repair_layout",
    "require_layout",
    "upgrade_layout",
    "write_transaction",
]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _awaited(
    verb: Callable[Concatenate[object, _P], _T],
) -> Callable[Concatenate[object, _P], Coroutine[Any, Any, _T]]:
    @wraps(verb)
    async def awaited(store: object, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        def on(blocking: object) -> _T:
            return verb(blocking, *arguments, **keywords)

        def beside_greenlet(blocking: object) -> _T:
            with drivers.borrow(blocking) as connection:
                return awaiting.aside(partial(on, connection))

        async with lent(store) as (_, blocking, run):
            work = on if run is awaiting.in_thread else beside_greenlet
            return await run(partial(work, blocking))

    return awaited  # type: ignore[return-value]  # it names the first argument


adopt_layout = _awaited(layout.adopt_layout)
assert_matches_layout = _awaited(layout.assert_matches_layout)
check_layout = _awaited(layout.check_layout)
diff_layout = _awaited(layout.diff_layout)
ensure_layout = _awaited(layout.ensure_layout)
read_header = _awaited(layout.read_header)
repair_layout = _awaited(layout.repair_layout)
require_layout = _awaited(layout.require_layout)
upgrade_layout = _awaited(layout.upgrade_layout)
_blocking_write_transaction, _blocking_backfill = layout.write_transaction, layout.backfill


@asynccontextmanager
async def write_transaction(
    connection: Any,
    layout: Layout,
    *,
    recheck: float = 0.0,
    scratch: str | None = None,
    schema: str | None = None,
) -> AsyncIterator[Any]:
    """As its namesake. It gives the connection, which from a pool or an engine is a new one."""
    async with lent(connection, must_be_asynchronous=True) as (given, blocking, run):
        stack = ExitStack()
        try:
            fence = partial(_blocking_write_transaction, blocking, layout, recheck=recheck)
            await run(lambda: stack.enter_context(fence(scratch=scratch, schema=schema)))
            yield given
        except BaseException as error:
            await run(partial(stack.__exit__, type(error), error, error.__traceback__))
            raise
        await run(stack.close)


async def backfill(
    connection: Any,
    layout: Layout,
    table: str,
    apply: Callable[[list[tuple[Any, ...]]], Awaitable[object]],
    *,
    columns: Sequence[str] | None = None,
    where: str | None = None,
    parameters: Sequence[Any] = (),
    size: int = 1000,
    schema: str | None = None,
) -> int:
    """As its namesake, with `apply` awaited. If it is cancelled, the batch in hand is finished."""
    async with lent(connection, must_be_asynchronous=True) as (given, blocking, run):
        require_writers_connection(connection, given)
        walk = partial(_blocking_backfill, blocking, layout, table, partial(awaiting.wait, apply))
        return await run(
            partial(
                walk, columns=columns, where=where, parameters=parameters, size=size, schema=schema
            )
        )
