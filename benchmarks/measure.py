"""Timing things side by side, and printing the ratios."""

import os
import subprocess
import sys
import sysconfig
import time
import tracemalloc
import venv
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.bounds import bound_for

ROOT = Path(__file__).parents[1]
SIZES = (60, 600, 6000)
Work = Callable[[], object]


class Row(NamedTuple):
    work: str
    ours: str
    theirs: str
    figure: str
    target: str
    holds: bool | None  # None where there is no target, or nothing to compare with


Rows = Iterator[Row]


def scaled(count: int) -> int:
    """For a quick look, BENCH_SCALE=0.1 makes the inputs that take longest a tenth as large."""
    return max(round(count * float(os.environ.get("BENCH_SCALE", 1))), 2)


def timed(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def interleaved(*works: Work, seconds: float = 1.5, least: int = 5) -> list[float]:
    """The median time of each. They take turns, so that a busy moment costs them all alike."""
    for work in works if least > 1 else ():  # what is run only once is too slow to warm up
        work()
    samples: list[list[float]] = [[] for _ in works]
    deadline = time.monotonic() + seconds
    while len(samples[0]) < least or time.monotonic() < deadline:
        for work, times in zip(works, samples, strict=True):
            times.append(timed(work))
    return list(map(median, samples))


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def size(count: float) -> str:
    return f"{count / 1e6:.1f} MB"


def at_most(
    work: str, ours: float, theirs: float, limit: float, shown: Callable[[float], str] = duration
) -> Row:
    ratio, bound = ours / theirs, bound_for(work, limit)
    target = _target(f"<= {limit:g}x", f"<= {bound:g}x")
    return Row(work, shown(ours), shown(theirs), f"{ratio:.2f}x", target, ratio <= bound)


def within(work: str, ours: float, theirs: float, seconds: float, factor: int = 1) -> Row:
    """At most this much longer than theirs, or than a multiple of it."""
    bound = bound_for(work, seconds)
    target = _target(*(f"<= {factor}x + {duration(each)}" for each in (seconds, bound)))
    holds = ours <= factor * theirs + bound
    return Row(work, duration(ours), duration(theirs), f"{ours / theirs:.1f}x", target, holds)


def faster(work: str, ours: float, theirs: float, factor: float = 1) -> Row:
    ratio, bound = theirs / ours, bound_for(work, factor)
    target = _target(*(f">= {n:g}x faster" if n != 1 else "faster" for n in (factor, bound)))
    said = f"{ratio:.1f}x faster" if ratio >= 1 else f"{1 / ratio:.1f}x slower"
    return Row(work, duration(ours), duration(theirs), said, target, ratio >= bound)


def _target(aim: str, bound: str) -> str:
    return aim if bound == aim else f"{bound} (the aim is {aim})"


def untargeted(row: Row) -> Row:
    return row._replace(target="", holds=None)


def skipped(work: str, reason: str) -> Row:
    return Row(work, "", "", f"skipped: {reason}", "", None)


@cache
def bare_python(folder: Path) -> str:
    """An interpreter without the development tools' start-up hooks, which would flatter ratios."""
    venv.create(folder / "venv", symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": str(folder / "venv")})
    Path(packages, "paths.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    return str(folder / "venv" / "bin" / "python")


def process(*command: object, **variables: str) -> Work:
    words = list(map(str, command))
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return lambda: subprocess.run(words, env=environment, check=True, **streams)


def peak_allocated(work: Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peak_megabytes(command: Sequence[object]) -> float:
    """Measured from a small parent, since a child starts with its parent's high-water mark."""
    program = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", program, *map(str, command)]))
    return peak / (1e6 if sys.platform == "darwin" else 1e3)
