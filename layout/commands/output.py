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
from threading import Event, Lock, Thread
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

_TERMINAL_SECONDS, _LOG_SECONDS = 0.25, 10.0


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
        sys.stdout.write(printable(text, keep="\n\t"))
    else:
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.flush()


class Progress:
    """A line on standard error that shows that long work is going on. On a terminal it is redrawn
    in place. With `log`, other streams get a line now and then."""

    def __init__(self, *, log: bool = False) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._text, self._drawn, self._started = "", 0, time.monotonic()
        self._done, self._lock = Event(), Lock()
        self._thread = Thread(target=self._run, daemon=True) if log or self._on_terminal else None

    def __enter__(self) -> Progress:
        if self._thread:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._thread:
            self._thread.join()
        self.clear()

    def show(self, text: str) -> None:
        first, self._text = not self._text, text
        if first and self._on_terminal:
            self._draw()

    def clear(self) -> None:
        """Make way for other output."""
        with self._lock:
            if self._drawn:
                _tell(f"\r{' ' * self._drawn}\r")
            self._drawn = 0

    def _run(self) -> None:
        while not self._done.wait(_TERMINAL_SECONDS if self._on_terminal else _LOG_SECONDS):
            if self._text:
                self._draw()

    def _draw(self) -> None:
        line = printable(f"{self._text} ({time.monotonic() - self._started:.0f} s)")
        with self._lock:
            if self._on_terminal:
                line = line[-78:].ljust(self._drawn)
                self._drawn = len(line)
            _tell(f"\r{line}" if self._on_terminal else f"{line}\n")
