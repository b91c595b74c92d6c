"""Growth with a layout's size. SQLite's own share grows faster, so it is shown apart."""

import cProfile
import gc
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time
from timeit import timeit

from benchmarks.measure import Row, Rows, Work, at_most, duration, peak_allocated, size
from benchmarks.subjects import first_open, respelled, subject
from layout import Layout, diff_layout
from tests.support.generated import generated_statements

SHARES = ("our time", "SQLite's time", "our memory")
LINEAR = 13  # ten times the objects, and some room for noise
FOURFOLD = 5.5  # the same for four times the size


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
            [*map(median, zip(*times, strict=True)), peak_allocated(work)]
            for work, times in zip((small, large), zip(*rounds, strict=True), strict=True)
        )
        for share, before, after in zip(SHARES, *figures, strict=True):
            ratio, shown = after / before, size if "memory" in share else duration
            target = (f"<= {LINEAR}x", ratio <= LINEAR) if "our" in share else ("", None)
            title = f"{name}, {share}, 6000 objects / 600"
            yield Row(title, shown(after), shown(before), f"{ratio:.1f}x", *target)


def _chained_views(count: int) -> str:
    views = (f'CREATE VIEW v{n + 1} AS SELECT "a" FROM v{n};' for n in range(count))
    return "CREATE TABLE v0(a);" + "".join(views)


def _keyed_columns(count: int) -> str:
    columns = ", ".join(f"c{n} UNIQUE REFERENCES p" for n in range(count))
    return f"CREATE TABLE p(id INTEGER PRIMARY KEY); CREATE TABLE t({columns})"


def _quoted_columns(count: int) -> str:
    columns = ", ".join(f'"c{n}"' for n in range(count))
    return f'CREATE TABLE t({columns}); CREATE VIEW v AS SELECT {columns}, "text" FROM t'


def _quoted_texts(count: int) -> str:
    texts = ", ".join(f'"kind {n}"' for n in range(count))
    return f"CREATE TABLE t(a); CREATE VIEW v AS SELECT a FROM t WHERE a IN ({texts})"


SHAPES = {
    "chained views": (_chained_views, 50),
    "columns with keys": (_keyed_columns, 250),
    "quoted columns of a view": (_quoted_columns, 100),
    "double-quoted texts of a view": (_quoted_texts, 100),
}


def shapes(folder: Path) -> Rows:
    """Respelled layouts in which each part could be held against every other."""
    for name, (script, count) in SHAPES.items():
        small, large = (_comparing(folder / f"{name} {n}", script(n)) for n in (count, 4 * count))
        small()
        rounds = [(_elapsed(small, 4), _elapsed(large, 1)) for _ in range(5)]
        before, after = map(median, zip(*rounds, strict=True))
        yield at_most(f"respelled, {4 * count} {name} / {count}", after, before, FOURFOLD)


def _comparing(store: Path, sql: str) -> Work:
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(f"BEGIN; {sql}; COMMIT")
    return lambda: diff_layout(store, Layout(sql.lower()))


def _elapsed(work: Work, repeats: int) -> float:
    return timeit(work, timer=process_time, number=repeats) / repeats


def _times(work: Work, repeats: int) -> tuple[float, float]:
    """Our time and SQLite's, as a profiler tells them apart."""
    gc.collect()
    with cProfile.Profile() as profile:
        for _ in range(repeats):
            work()
    entries = profile.getstats()
    sqlites = sum(e.inlinetime for e in entries if isinstance(e.code, str) and "sqlite3." in e.code)
    return (sum(e.inlinetime for e in entries) - sqlites) / repeats, sqlites / repeats
