"""Printing, and the exit codes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable

import click

from layout.errors import LayoutError, StoreUnavailableError
from layout.report import Verdict
from layout.text import printable

EXIT_CODES = {Verdict.COMPATIBLE: 0, Verdict.CORRUPT: 1, Verdict.INCOMPATIBLE: 3, Verdict.FRESH: 4}
INVALID, UNAVAILABLE = 2, 5

_GRAVEST_FIRST = (2, 1, 3, 5, 4)
_COLOURS = {
    "compatible": "green",
    "corrupt": "red",
    "error": "red",
    "incompatible": "yellow",
    "unavailable": "yellow",
    "fresh": "cyan",
    "expected": "green",
    "found": "red",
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


def say(text: str, *, err: bool = False) -> None:
    text = printable(text, keep="\n")
    on_terminal = (sys.stderr if err else sys.stdout).isatty()
    if on_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = re.sub(_HIGHLIGHT, lambda word: click.style(word[0], _COLOURS[word[0]]), text)
    click.echo(text, err=err)


def emit(text: str) -> None:
    """Print a file's worth of text: exact UTF-8 into a pipe, and harmless on a terminal."""
    if sys.stdout.isatty():
        click.echo(printable(text, keep="\n\t"), nl=False)
    else:
        click.echo(text.encode("utf-8", "surrogateescape"), nl=False)
