"""What runs in each process of --jobs. `pool` is the command's side."""

from __future__ import annotations

import _thread
import io
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import click

from layout.commands.output import printing_warnings
from layout.commands.targets import Target
from layout.model.errors import InvalidLayoutError, LayoutError
from layout.source import Layout, project
from layout.source.manifest import ENGINES

Work = tuple[Sequence[Target], Callable[[Target], object]]

# Not SIGINT, which may be ignored, and which could not be told from a second Ctrl-C.
_STOP = getattr(signal, "SIGURG", signal.SIGTERM)


class Reply(NamedTuple):
    result: Any = None
    error: BaseException | None = None  # that ends the run
    printed: tuple[int, int] = (0, 0)  # how long the files of stdout and stderr were by then


def pickled(work: Work) -> bytes:
    """A layout may hold an application's functions and models, so each worker loads its own.
    The stores come first, so that --setup is imported before the layout, as in the command."""
    data = io.BytesIO()
    pickler = pickle.Pickler(data)
    pickler.dispatch_table = {
        Layout: lambda layout: (
            _load_again,
            (layout.reference or None, layout.prefix, _facts(layout)),
        ),
    }
    pickler.dump(work)
    return data.getvalue()


def _load_again(reference: str | None, prefix: str | None, facts: object) -> Layout:
    layout = project.load(reference, prefix)
    if _facts(layout) != facts:
        raise InvalidLayoutError(
            f"{reference or layout.source}: the layout has changed since the command began, "
            "and --jobs loads it again in each process. Run the command again."
        )
    return layout


def _facts(layout: Layout) -> object:
    rules = str(layout), layout.engine, layout.tolerate, layout.compatible_from, layout.retired
    steps = {key: isinstance(step, str) and step for key, step in (layout.upgrades or {}).items()}
    engines = [layout.engine] if layout.engine else layout.engines or ENGINES
    for engine in engines:
        with suppress(LayoutError):  # models may have types that only one engine knows
            return rules, steps, layout.written_for(engine, "").digest
    return rules, steps


def serve(
    pipe: Connection, lifeline: Connection, folder: str, outputs: Sequence[tuple[str, str]]
) -> None:
    """Reply to each batch of stores. A reply is short if an error or an interrupt ended it."""
    _print_to(outputs)
    _keep_from_children(pipe)
    interrupts = _Interrupts(lifeline)
    with (
        suppress(EOFError, ConnectionError),
        printing_warnings(),
        click.Context(click.Command("worker")),  # it closes the connections that schemas share
    ):
        data, work = pipe.recv_bytes(), None
        while True:
            replies = []
            for number in pipe.recv():
                result = error = None
                try:
                    work = work or interrupts.allowing(_load, data, folder)
                    if interrupts.has_come:
                        break
                    stores, visit = work
                    result = interrupts.allowing(visit, stores[number])
                except (LayoutError, OSError, KeyboardInterrupt, SystemExit) as raised:
                    if interrupts.has_come and not work:
                        break
                    error = raised
                printed = os.lseek(1, 0, os.SEEK_END), os.lseek(2, 0, os.SEEK_END)
                replies.append(Reply(result, error, printed))
                if error:
                    break
            pipe.send(replies)


def _load(data: bytes, folder: str) -> Work:
    try:
        os.chdir(folder)
        work: Work = pickle.loads(data)
        return work
    finally:  # the command has printed all that loading prints
        os.ftruncate(1, 0)
        os.ftruncate(2, 0)


def _print_to(outputs: Sequence[tuple[str, str]]) -> None:
    """Unbuffered files hold what the programs that a step runs print too, and survive a death."""
    for number, name, (path, encoding) in zip((1, 2), ("stdout", "stderr"), outputs, strict=True):
        opened = os.open(path, os.O_WRONLY | os.O_APPEND)
        os.dup2(opened, number)
        os.set_inheritable(number, True)
        if opened > 2:  # it is not, if the shell has closed one of the streams
            os.close(opened)
        with suppress(OSError):  # so that not even a command that is killed leaves it behind
            os.remove(path)
        raw = io.FileIO(number, "w", closefd=False)
        setattr(sys, name, io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True))


def _keep_from_children(pipe: Connection) -> None:
    """The command would wait for any child of a step that held either of these pipes open."""
    if os.name == "posix":
        os.register_at_fork(after_in_child=pipe.close)
        tracker: Any = getattr(resource_tracker, "_resource_tracker", None)
        if getattr(tracker, "_fd", None) is not None:
            os.close(tracker._fd)
            tracker._fd = None  # a step that needs a tracker starts its own


class _Interrupts:
    """Ctrl-C acts at once, since it also kills the programs that a step runs, and the step must
    not go on without them. The lifeline stands in for it when only the command was signalled."""

    def __init__(self, lifeline: Connection) -> None:
        self.has_come = self._is_allowed = False
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._interrupt)
        signal.signal(_STOP, self._stop)
        main = threading.get_ident()
        threading.Thread(target=self._watch, args=(lifeline, main), daemon=True).start()
        if os.name == "posix":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, _STOP])

    def allowing(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Outside this call an interrupt raises nothing, so that no reply is dropped."""
        try:
            self._is_allowed = True
            if self.has_come:
                raise KeyboardInterrupt
            return function(*arguments)
        finally:
            self._is_allowed = False

    def _interrupt(self, *_: object) -> None:
        self.has_come = True
        if self._is_allowed:
            raise KeyboardInterrupt

    def _stop(self, *_: object) -> None:
        if not self.has_come:  # or it would disturb the rollback
            self._interrupt()

    @staticmethod
    def _watch(lifeline: Connection, main: int) -> None:
        wait([lifeline])
        if os.name == "posix":  # only a real signal ends a wait
            signal.pthread_kill(main, _STOP)
        else:
            _thread.interrupt_main(_STOP)
