"""A line on standard error that shows that long work is going on."""

from __future__ import annotations

import sys
import time
from threading import Event, Lock, Thread

from layout.text import printable

_TERMINAL_SECONDS, _LOG_SECONDS = 0.25, 10.0


class Progress:
    """On a terminal it is redrawn in place. With `log`, other streams get a line now and then."""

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
                print(f"\r{' ' * self._drawn}\r", end="", file=sys.stderr, flush=True)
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
            print(
                f"\r{line}" if self._on_terminal else f"{line}\n",
                end="",
                file=sys.stderr,
                flush=True,
            )
