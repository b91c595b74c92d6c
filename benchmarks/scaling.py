"""Growth from 600 to 6,000 objects. SQLite's own share grows faster, so it is shown apart."""

import cProfile
import gc
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import Row, Rows, Work, duration
from benchmarks.subjects import first_open, respelled, subject
from tests.support.generated import generated_statements

SHARES = ("our time", "SQLite's time", "our memory")
LINEAR = 13  # ten times the objects, and some room for noise


def growth(folder: Path) -> Rows:
    for name in "initialising", "all respelled":
        small, large = (
            partial(
                first_open,
                ":memory:" if name == "initialising" else subject(folder, objects)[1],
                respelled(generated_statements(objects)),
            )
            for objects in (600, 6000)
        )
        small()
        # Ten small runs last as long as a large one, and so meet as much of the machine's noise.
        rounds = [(_times(small, 10), _times(large, 1)) for _ in range(3)]
        figures = (
            [*map(median, zip(*times, strict=True)), _peak(work)]
            for work, times in zip((small, large), zip(*rounds, strict=True), strict=True)
        )
        for share, before, after in zip(SHARES, *figures, strict=True):
            ratio, shown = after / before, _size if "memory" in share else duration
            target = (f"<= {LINEAR}x", ratio <= LINEAR) if "our" in share else ("", None)
            title = f"{name}, {share}, 6000 objects / 600"
            yield Row(title, shown(after), shown(before), f"{ratio:.1f}x", *target)


def _times(work: Work, repeats: int) -> tuple[float, float]:
    """Our time and SQLite's, as a profiler tells them apart."""
    gc.collect()
    with cProfile.Profile() as profile:
        for _ in range(repeats):
            work()
    entries = profile.getstats()
    sqlites = sum(e.inlinetime for e in entries if isinstance(e.code, str) and "sqlite3." in e.code)
    return (sum(e.inlinetime for e in entries) - sqlites) / repeats, sqlites / repeats


def _peak(work: Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _size(count: float) -> str:
    return f"{count / 1e6:.1f} MB"
