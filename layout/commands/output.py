"""Printing, and the exit codes."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from layout.errors import LayoutError, StoreUnavailableError
from layout.report import Verdict
from layout.text import printable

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
        yield
    except LayoutError as error:
        code = exit_code(error)
        say(f"error: {error}" if code == INVALID else str(error), err=True)
        sys.exit(code)
    except KeyboardInterrupt:
        say("interrupted", err=True)
        sys.exit(INTERRUPTED)  # click's 1 would read as "corrupt"
    except OSError as error:  # the output's, since a store's and a layout's are LayoutErrors
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        if isinstance(error, BrokenPipeError):
            sys.exit(PIPE_CLOSED)
        say(f"error: {error}", err=True)
        sys.exit(INVALID)


def say(text: str, *, err: bool = False) -> None:
    text, stream = printable(text, keep="\n"), sys.stderr if err else sys.stdout
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = re.sub(_HIGHLIGHT, lambda word: f"\x1b[{_COLOURS[word[0]]}m{word[0]}\x1b[0m", text)
    print(text, file=stream, flush=True)


def emit(text: str) -> None:
    """Print a file's worth of text: exact UTF-8 into a pipe, and harmless on a terminal."""
    if sys.stdout.isatty():
        sys.stdout.write(printable(text, keep="\n\t"))
    else:
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.flush()
