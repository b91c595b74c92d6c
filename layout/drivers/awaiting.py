"""How code that blocks works for an event loop without blocking it, and how it is cancelled.

It runs in a thread, or in one of SQLAlchemy's greenlets, and hands what it must await to the loop.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from contextvars import copy_context
from inspect import isawaitable
from threading import Lock, Thread
from typing import Any, Protocol, TypeVar

from layout.drivers.connection import AWAITED
from layout.model.errors import InvalidLayoutError

T = TypeVar("T")

_GRACE_SECONDS = 0.05  # between one attempt to interrupt a statement and the next


class Call:
    """One awaited call. A cancellation is held back until the work can stop cleanly."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._cancellation: asyncio.CancelledError | None = None
        self._interrupt: Callable[[], None] | None = None
        self._interrupting = Lock()

    def check(self) -> None:
        if self._cancellation:
            raise self._cancellation

    def pause(self, seconds: float) -> None:
        self.check()
        wait(asyncio.sleep, seconds)

    @contextmanager
    def cancellable(self, interrupt: Callable[[], None]) -> Iterator[None]:
        self.check()
        self._interrupt = interrupt
        try:
            yield
        except Exception:
            self.check()
            raise
        finally:
            with self._interrupting:  # so that it cannot strike a later statement
                self._interrupt = None

    async def outlast(self, work: Awaitable[T]) -> T:
        """Await it to its end, even if this task is cancelled."""
        future = asyncio.ensure_future(work)
        while not future.done():
            try:
                await asyncio.wait([future], timeout=_GRACE_SECONDS if self._cancellation else None)
            except asyncio.CancelledError as cancellation:
                self._cancellation = cancellation
            else:
                if self._interrupt and not future.done() and not self._interrupting.locked():
                    Thread(target=self._stop_statement, daemon=True).start()
        return future.result()

    def _stop_statement(self) -> None:
        with self._interrupting, suppress(Exception):  # the statement will then end by itself
            if self._interrupt:
                self._interrupt()


class Runner(Protocol):
    def __call__(self, work: Callable[[], T]) -> Awaitable[T]: ...


@contextmanager
def calling() -> Iterator[Call]:
    """If the call was cancelled, that is raised at the end, whatever else came of it."""
    token = AWAITED.set(call := Call())
    try:
        yield call
    finally:
        AWAITED.reset(token)
        call.check()


async def in_thread(work: Callable[[], T]) -> T:
    """In a thread of its own. A pool could be full of calls that wait for this one's lock."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    with calling() as call:
        Thread(target=copy_context().run, args=[run], name="layout").start()
        return await call.outlast(asyncio.wrap_future(outcome))


async def in_greenlet(work: Callable[[], T]) -> T:
    """For work on SQLAlchemy's objects, which can wait for their driver nowhere else."""
    from sqlalchemy.util import greenlet_spawn

    with calling():
        return await greenlet_spawn(work)


def aside(work: Callable[[], T]) -> T:
    """From a greenlet, do what may compute for long in a thread."""
    if not _is_on_loop():
        return work()
    if call := AWAITED.get():
        call.check()
    return _from_greenlet(in_thread(work))


def wait(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function on the loop, and wait for its result."""

    async def work() -> Any:
        result = function(*arguments, **keywords)
        return await result if isawaitable(result) else result

    call = AWAITED.get()
    if _is_on_loop():
        return _from_greenlet(call.outlast(work()) if call else work())
    assert call is not None
    return asyncio.run_coroutine_threadsafe(work(), call.loop).result()


class Waited:
    """An asynchronous context manager, for a `with` statement."""

    def __init__(self, manager: AbstractAsyncContextManager[Any]) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        return wait(self._manager.__aenter__)

    def __exit__(self, *error: Any) -> Any:
        return wait(self._manager.__aexit__, *error)


def require_way_to_wait() -> None:
    """Anywhere else, waiting for the loop would stop it for good."""
    if _is_on_loop():
        greenlet = sys.modules.get("greenlet")
        can_wait = greenlet is not None and greenlet.getcurrent().parent is not None
    else:
        can_wait = AWAITED.get() is not None
    if not can_wait:
        raise InvalidLayoutError(
            "this connection is asynchronous: await the function of the same name in layout.aio, "
            "or call this one through SQLAlchemy's run_sync"
        )


def _is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _from_greenlet(work: Awaitable[T]) -> T:
    from sqlalchemy.util import await_only

    return await_only(work)
