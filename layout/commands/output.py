"""Printing, the progress line, and the exit codes."""

from __future__ import annotations

import io
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, RLock, Thread
from typing import TextIO

from layout.model.errors import LayoutError, StoreUnavailableError
from layout.model.report import Verdict
from layout.model.text import printable

EXIT_CODES = {Verdict.COMPATIBLE: 0, Verdict.CORRUPT: 1, Verdict.INCOMPATIBLE: 3, Verdict.FRESH: 4}
INVALID, UNAVAILABLE, INTERRUPTED, PIPE_CLOSED = 2, 5, 130, 141

_GRAVEST_FIRST = (2, 1, 3, 5, 4)
_RED, _GREEN, _YELLOW, _CYAN = 31, 32, 33, 36
_COLOURS = {
    "compatible": _GREEN,
    "corrupt": _RED,
    "error": _RED,
    "incompatible": _YELLOW,
    "unavailable": _YELLOW,
    "fresh": _CYAN,
    "expected": _GREEN,
    "found": _RED,
}
_HIGHLIGHT = (
    r"(?m)^error(?=:)"
    r"|(?<=: )(?:(?:in)?compatible|corrupt|unavailable|fresh)(?=: )"
    r"|(?<=^    )(?:expected|found)(?=  )"
)

_TERMINAL_SECONDS, _SILENT_SECONDS, _LOG_SECONDS = 0.25, 1.5, 10.0


def exit_code(error: LayoutError) -> int:
    if isinstance(error, StoreUnavailableError):
        return UNAVAILABLE
    # A failed upgrade never counts as success, whatever became of the store.
    return INVALID if error.report is None else EXIT_CODES[error.report.verdict] or 1


def gravest(codes: Iterable[int]) -> int:
    seen = set(codes)
    return next((code for code in _GRAVEST_FIRST if code in seen), 0)


@contextmanager
def reporting() -> Iterator[None]:
    """Around a command: an error becomes one message and its exit code."""
    for name in "stdin", "stdout", "stderr":
        if getattr(sys, name) is None:  # the shell has closed it
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # whatever the locale, a name can be shown
            stream.reconfigure(errors="backslashreplace")
    try:
        with printing_warnings():
            yield
    except LayoutError as error:
        code = exit_code(error)
        say(f"error: {error}" if code == INVALID else str(error), err=True)
        sys.exit(code)
    except KeyboardInterrupt:
        with suppress(OSError):
            _write(sys.stdout, "")  # or exiting would flush it, and fail with another code
        say("interrupted", err=True)
        sys.exit(INTERRUPTED)  # click's 1 would read as "corrupt"
    except OSError as error:  # the output's, since a store's and a layout's are LayoutErrors
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            sys.exit(PIPE_CLOSED)
        say(f"error: {error}", err=True)
        sys.exit(INVALID)


@contextmanager
def printing_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger("layout"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}", err=True)


def say(text: str, *, err: bool = False) -> None:
    text, stream = printable(text, keep="\n"), sys.stderr if err else sys.stdout
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = re.sub(_HIGHLIGHT, lambda word: f"\x1b[{_COLOURS[word[0]]}m{word[0]}\x1b[0m", text)
    if err:
        _tell(f"{text}\n")
    else:
        _write(stream, f"{text}\n")


def _tell(text: str | bytes) -> None:
    """A standard error that fails has nowhere to say so, and must not cost a receipt."""
    with suppress(OSError):
        _write(sys.stderr, text)


def _write(stream: TextIO, text: str | bytes) -> None:
    try:
        with progress.hidden():
            if isinstance(text, bytes):
                stream.flush()
                stream.buffer.write(text)
            else:
                stream.write(text)
            stream.flush()
    except OSError:
        _discard(stream)
        raise


def _discard(stream: TextIO) -> None:
    """Otherwise exiting would flush it again."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class Printer:
    """Standard output for a run that has to come to an orderly end even if the output fails."""

    failure: OSError | None = None

    def say(self, text: str) -> None:
        try:
            say(text)
        except OSError as error:
            self.failure = error

    def relay(self, stdout: bytes, stderr: bytes) -> None:
        """What another process has printed."""
        try:
            _write(sys.stdout, stdout)
        except OSError as error:
            self.failure = error
        _tell(stderr)


def emit(text: str) -> None:
    """Print a file's worth of text: exact UTF-8 into a pipe, and harmless on a terminal."""
    if sys.stdout.isatty():
        _write(sys.stdout, printable(text, keep="\n\t"))
    else:
        _write(sys.stdout, text.encode("utf-8", "surrogateescape"))


class _Progress:
    """A line on standard error that shows that long work is going on. On a terminal it is redrawn
    in place, and makes way for all other output."""

    title = "layout"  # stands for work that takes long, and has said nothing of itself

    def __init__(self) -> None:
        self._text, self._drawn, self._started = "", 0, 0.0
        self._is_on_terminal = False
        self._done, self._lock = Event(), RLock()
        self._thread: Thread | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a command. Outside one, as in a process of --jobs, nothing is shown."""
        self._text, self._started = "", time.monotonic()
        self._done.clear()
        self._is_on_terminal = sys.stderr.isatty()
        if self._is_on_terminal:
            self._start()
        try:
            yield
        finally:
            self._done.set()
            if self._thread:
                self._thread.join()
            with self.hidden():
                self._thread, self._is_on_terminal = None, False

    def also_in_logs(self) -> None:
        """From now on, a stream that is no terminal gets a line now and then."""
        if not self._thread:
            self._start()

    def show(self, text: str) -> None:
        first, self._text = not self._text, text
        if first and self._is_on_terminal:
            self._draw()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """For as long as something else has the terminal, such as a pager that we write to."""
        with self._lock:
            drawn, self._drawn = self._drawn, 0
            if drawn:
                _tell(f"\r{' ' * drawn}\r")
            yield

    def _start(self) -> None:
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._done.wait(_TERMINAL_SECONDS if self._is_on_terminal else _LOG_SECONDS):
            if self._text or (self._is_on_terminal and self._seconds >= _SILENT_SECONDS):
                self._draw()

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _draw(self) -> None:
        with self._lock:
            line = printable(f"{self._text or self.title} ({self._seconds:.0f} s)")
            if not self._is_on_terminal:
                _tell(f"{line}\n")
                return
            line = line[-78:].ljust(self._drawn)
            self._drawn = 0  # it is overwritten, and so need not make way
            _tell(f"\r{line}")
            self._drawn = len(line)

    def __reduce__(self) -> str:
        return "progress"  # another process has its own


progress = _Progress()
