"""Visiting stores in several processes, with the results in the order given.

The standard pools cannot do this: a step is the application's code, and may end its process.
`multiprocessing.Pool` then waits for ever. `ProcessPoolExecutor` terminates the other workers in
the middle of their stores, and fails them all alike. An executor for each worker would spare the
others, but it notices no death while a process that the step forked lives on, and it gives no exit
code. Nor, before Python 3.14, can it kill a worker at a second Ctrl-C. Those need the process and
its pipe, which is all that an executor would have kept for us.
"""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from heapq import heappop, heappush
from multiprocessing import get_context, resource_tracker
from multiprocessing.connection import wait
from typing import Any, NamedTuple, TypeVar

from layout.commands.options import first_folder
from layout.commands.output import Printer, progress, say
from layout.commands.targets import Target
from layout.commands.worker import Reply, pickled, serve
from layout.model.errors import InvalidLayoutError, LayoutError, unavailable

T = TypeVar("T")

# Never a fork, which would share the connections that an application opens when it is imported.
_SPAWN = get_context("spawn")
_LARGEST_BATCH = 100
_POLL_SECONDS = 0.25  # a dead worker's pipe stays open if a program that it ran has inherited it
_UNKNOWN = "so the store may or may not have been changed"


class _Visit(NamedTuple):
    result: Any = None
    error: BaseException | None = None  # that ends the run
    stdout: bytes = b""
    stderr: bytes = b""


@contextmanager
def in_parallel(
    stores: Sequence[Target],
    visit: Callable[[Target], T],
    lost: Callable[[Target, LayoutError], T],
    printer: Printer,
    *,
    jobs: int,
    writes: bool,
) -> Iterator[Iterator[T]]:
    """Like map(visit, stores), but `lost` gives the result for a store whose worker died. If the
    run ends early, what has been written to later stores still comes. An error or an interrupt is
    raised only after the block, so that no result is dropped on its way to the output."""
    pool = _Pool(stores, pickled((stores, visit)), lost, printer, jobs, writes)
    with ExitStack() as stack:
        try:
            stack.enter_context(_resource_tracker())
            stack.enter_context(pool.running())
        except OSError as error:
            raise _cannot_start(jobs, error) from None
        yield pool.results()
    if pool.error or pool.is_interrupted:
        raise pool.error or KeyboardInterrupt


class _Worker:
    def __init__(self, lifeline: Any) -> None:
        self.batch = range(0)
        with ExitStack() as stack:
            self._files, outputs = [], []
            for stream in sys.stdout, sys.stderr:
                descriptor, path = tempfile.mkstemp(prefix="layout-")
                stack.callback(_remove, path)
                self._files.append(stack.enter_context(open(descriptor, "r+b", buffering=0)))
                outputs.append((path, stream.encoding))
            self.pipe, theirs = _SPAWN.Pipe()
            stack.callback(self.pipe.close)
            with theirs, _holding_interrupts():
                arguments = theirs, lifeline, first_folder(), outputs
                self.process = _SPAWN.Process(target=serve, args=arguments)
                self.process.start()
            self.close = stack.pop_all().close

    def printed(self) -> tuple[bytes, bytes]:
        """To stdout and to stderr, since the last call."""
        taken = []
        for file in self._files:
            file.seek(0)
            data = file.readall()
            taken.append(data)
            if data:
                file.truncate(0)
        return taken[0], taken[1]


class _Pool:
    def __init__(
        self,
        stores: Sequence[Target],
        work: bytes,
        lost: Callable[[Target, LayoutError], object],
        printer: Printer,
        jobs: int,
        writes: bool,
    ) -> None:
        self._stores, self._work, self._lost = stores, work, lost
        self._printer, self._jobs, self._writes = printer, jobs, writes
        # A write is reported at once. Reads can be repeated, so they share the cost of a message.
        count = len(stores)
        size = 1 if writes else min(count // (jobs * 50) + 1, _LARGEST_BATCH)
        self._next_name = _next_names(stores) if writes else {}
        firsts = sorted(set(range(0, count, size)).difference(self._next_name.values()))
        self._batches = [(first, min(first + size, count)) for first in firsts]  # a heap
        self._workers: list[_Worker] = []
        self._busy: dict[Any, _Worker] = {}  # by its pipe
        self._done: dict[int, _Visit] = {}
        self._end = count  # no store from this one on is begun
        self.error: BaseException | None = None
        self.is_interrupted = self._is_signalled = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Leaving it waits for every worker to end."""
        # The workers stop when this can be read, which also happens if we are killed.
        self._their_lifeline, self._lifeline = _SPAWN.Pipe(duplex=False)
        with self._their_lifeline, self._lifeline, _on_signals(self._signalled):
            try:
                yield
            finally:
                self._lifeline.send_bytes(b"")
                for worker in self._workers:
                    worker.pipe.close()
                while self._workers:
                    self._printer.relay(*self._reap(self._workers[0]))

    def results(self) -> Iterator[Any]:
        for number in self._in_order():
            visit = self._done.pop(number)
            if visit.stdout or visit.stderr:
                self._printer.relay(visit.stdout, visit.stderr)
            if visit.error is None:
                yield visit.result
            elif self._writes and isinstance(visit.error, KeyboardInterrupt):
                label = self._stores[number].label
                say(f"{label}: interrupted while it was under way, {_UNKNOWN}", err=True)
            self.error = self.error or visit.error
            if (self.error or self._printer.failure) and not (self._writes or self.is_interrupted):
                return

    def _in_order(self) -> Iterator[int]:
        given, count = 0, len(self._stores)
        while self._start_workers():
            progress.show(f"store {given + len(self._done) + 1:,} of {count:,}")
            ready = wait(list(self._busy), _POLL_SECONDS)
            for pipe, worker in list(self._busy.items()):
                if pipe in ready or not worker.process.is_alive():
                    self._receive(self._busy.pop(pipe))
            while given in self._done:
                yield given
                given += 1
        yield from sorted(self._done)

    def _signalled(self) -> None:
        if self._is_signalled:
            for worker in self._workers:
                worker.process.kill()
        self._is_signalled = True
        self._interrupt()

    def _interrupt(self) -> None:
        if not self.is_interrupted:
            self.is_interrupted = True
            self._lifeline.send_bytes(b"")

    def _next_batch(self) -> range | None:
        if self.is_interrupted or self._printer.failure:
            return None
        if self._batches and self._batches[0][0] < self._end:
            return range(*heappop(self._batches))
        return None

    def _start_workers(self) -> bool:
        """As many as there are jobs and batches for. Returns whether any worker is busy."""
        started: list[_Worker] = []
        while len(self._busy) + len(started) < self._jobs and (batch := self._next_batch()):
            try:
                worker = _Worker(self._their_lifeline)
            except OSError as error:
                self.error = self.error or _cannot_start(self._jobs, error)
                self._end = 0
                return bool(self._busy)
            worker.batch = batch
            self._workers.append(worker)
            started.append(worker)
        for worker in started:  # only now, as sending waits for a worker to be up
            with suppress(OSError):  # it has died, which `_receive` finds out
                worker.pipe.send_bytes(self._work)
            self._assign(worker, worker.batch)
        return bool(self._busy)

    def _assign(self, worker: _Worker, batch: range) -> None:
        self._busy[worker.pipe], worker.batch = worker, batch
        with suppress(OSError):
            worker.pipe.send(batch)

    def _receive(self, worker: _Worker) -> None:
        replies: list[Reply] | None = None
        with suppress(EOFError, OSError):
            replies = worker.pipe.recv() if worker.pipe.poll() else None
        if replies is None:
            self._bury(worker)
            return
        stdout, stderr = worker.printed()
        start = (0, 0)
        for number, (result, error, end) in zip(worker.batch, replies, strict=False):
            if number == worker.batch[-1]:  # a step's thread may have printed since
                end = len(stdout), len(stderr)
            printed = stdout[start[0] : end[0]], stderr[start[1] : end[1]]
            self._finish(number, _Visit(result, error, *printed))
            start = end
        if len(replies) < len(worker.batch) and not (replies and replies[-1].error):
            self._interrupt()  # the signal may have been sent to that worker alone
        if following := self._next_batch():
            self._assign(worker, following)
        else:
            worker.pipe.close()

    def _finish(self, number: int, visit: _Visit) -> None:
        self._done[number] = visit
        if visit.error:
            self._end = min(self._end, number)
        if following := self._next_name.get(number):
            heappush(self._batches, (following, following + 1))

    def _bury(self, worker: _Worker) -> None:
        printed, first = self._reap(worker), worker.batch.start
        if len(worker.batch) > 1:  # one at a time, to find the store that is to blame
            for number in worker.batch:
                heappush(self._batches, (number, number + 1))
        elif self.is_interrupted:
            self._done[first] = _Visit(None, KeyboardInterrupt(), *printed)
        else:
            store, code = self._stores[first], worker.process.exitcode or 0
            how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
            if self._writes:
                how += f", {_UNKNOWN}"
            error = unavailable(store.label, f"its worker process {how}. Run the command again.")
            self._done[first] = _Visit(self._lost(store, error), None, *printed)
            # Through a hard link, SQLite would miss the journal that undoes a half-done write.
            problem = f"it was not begun, as it is also {store.label}. Run the command again."
            number = first
            while number in self._next_name:
                number = self._next_name[number]
                other = self._stores[number]
                self._done[number] = _Visit(self._lost(other, unavailable(other.label, problem)))

    def _reap(self, worker: _Worker) -> tuple[bytes, bytes]:
        """Wait for it to end. Returns the last that it printed."""
        worker.process.join()
        self._workers.remove(worker)
        printed = worker.printed()
        worker.close()
        return printed


def _next_names(stores: Sequence[Target]) -> dict[int, int]:
    """For each target whose store is named again, the next one. That must wait for it, because
    SQLite gives each hard link a journal of its own, and so cannot keep two writers apart."""
    latest: dict[object, int] = {}
    following = {}
    for number, store in enumerate(stores):
        identity = store.identity()
        if identity in latest:
            following[latest[identity]] = number
        latest[identity] = number
    return following


def _cannot_start(jobs: int, error: OSError) -> LayoutError:
    return InvalidLayoutError(f"--jobs {jobs}: cannot start that many processes: {error}")


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)


@contextmanager
def _resource_tracker() -> Iterator[None]:
    """On POSIX, spawning needs this helper process. Started later, it would unblock Ctrl-C, and
    left alone, it would outlive the command. There is no public way to stop it."""
    tracker = getattr(resource_tracker, "_resource_tracker", None)
    with ExitStack() as stack:
        if os.name == "posix":
            if getattr(tracker, "_fd", 0) is None:  # the application has not started it
                stack.callback(getattr(tracker, "_stop", lambda: None))
            resource_tracker.ensure_running()
        yield


@contextmanager
def _on_signals(action: Callable[[], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            if is_main and signal.getsignal(number) is not signal.SIG_IGN:
                before = signal.signal(number, lambda *_: action())
                stack.callback(signal.signal, number, before)
        yield


@contextmanager
def _holding_interrupts() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C draws no traceback from one that is starting up."""
    with ExitStack() as stack:
        if os.name == "posix":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield
