"""Growth from 600 to 6,000 objects. SQLite's own share grows faster, so it is shown apart."""

import cProfile
import gc
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.measure import Row, Rows, duration
from benchmarks.subjects import respelled, subject
from layout import Layout, ensure_layout
from tests.support.generated import generated_statements

SHARES = ("our time", "SQLite's time", "our memory")
LINEAR = 13  # ten times the objects, and some room for noise


def growth(folder: Path) -> Rows:
    works: dict[str, Callable[[int, str], object]] = {
        "initialising": lambda _, sql: ensure_layout(":memory:", Layout(sql)),
        "all respelled": lambda objects, sql: ensure_layout(
            subject(folder, objects)[1], Layout(sql)
        ),
    }
    for name, work in works.items():
        small, large = (_measure(work, objects) for objects in (600, 6000))
        for share, before, after in zip(SHARES, small, large, strict=True):
            ratio, shown = after / before, _size if "memory" in share else duration
            target = (f"<= {LINEAR}x", ratio <= LINEAR) if "our" in share else ("", None)
            title = f"{name}, {share}, 6000 objects / 600"
            yield Row(title, shown(after), shown(before), f"{ratio:.1f}x", *target)


def _measure(work: Callable[[int, str], object], objects: int) -> tuple[float, float, float]:
    """Our time, SQLite's time, and the peak of Python's memory. Both times are under a profiler."""
    sql = respelled(generated_statements(objects))
    work(objects, sql)
    ours, sqlites = [], []
    for _ in range(3):
        gc.collect()
        with cProfile.Profile() as profile:
            work(objects, sql)
        entries = profile.getstats()
        in_sqlite = (e for e in entries if isinstance(e.code, str) and "sqlite3." in e.code)
        sqlites.append(sum(entry.inlinetime for entry in in_sqlite))
        ours.append(sum(entry.inlinetime for entry in entries) - sqlites[-1])
    tracemalloc.start()
    work(objects, sql)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return median(ours), median(sqlites), peak


def _size(count: float) -> str:
    return f"{count / 1e6:.1f} MB"
