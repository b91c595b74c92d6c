"""Opening a store that is compatible."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import SIZES, Rows, at_most, bare_python, faster, interleaved, process
from benchmarks.subjects import FLOOR, alembic, first_open, floor, respelled, saved, subject
from layout import Layout, adopt_layout, ensure_layout, upgrade_layout
from tests.support.generated import generated_statements
from tests.support.stores import run_sql

START = "import sys, layout; layout.ensure_layout(sys.argv[1], layout.Layout.load(sys.argv[2]))"


def usual_open(folder: Path) -> Rows:
    for objects in SIZES:
        statements, store = subject(folder, objects)
        opening = partial(ensure_layout, store, Layout.load(statements))
        ours, bare = interleaved(opening, partial(floor, store), least=15)
        yield at_most(
            f"usual open, {objects} objects / floor", ours, bare, 1.2 if objects == 60 else 1.15
        )
        times = interleaved(opening, alembic(f"sqlite:///{store}"), least=3)
        yield faster(f"usual open, {objects} objects / Alembic", *times, factor=30)


def new_process(folder: Path) -> Rows:
    statements, store = subject(folder, 60)
    edited = saved(
        folder / "edited", generated_statements(60).replace("as shown", "as it is shown", 1)
    )
    python = bare_python(folder)
    usual, after_edit, bare = interleaved(
        process(python, "-c", START, store, statements),
        process(python, "-c", START, store, edited),
        process(python, "-c", FLOOR, store),
        seconds=6,
    )
    yield at_most("new process / floor process", usual, bare, 2)
    yield at_most("new process, comment edited / floor process", after_edit, bare, 3.5)
    times = interleaved(lambda: ensure_layout(store, Layout.load(edited)), partial(floor, store))
    yield at_most("first open, comment edited / floor", *times, limit=12)


def everything_parsed(folder: Path) -> Rows:
    for objects in SIZES:
        _, store = subject(folder, objects)
        other = respelled(generated_statements(objects))
        opening = partial(first_open, store, other)
        times = interleaved(opening, alembic(f"sqlite:///{store}"), least=3)
        yield faster(f"first open, all respelled, {objects} objects / Alembic", *times, factor=3)


def other_histories(folder: Path) -> Rows:
    sql = generated_statements(60)
    step = "CREATE INDEX late ON items_0 (size)"
    layout = Layout([sql, step], version=2, upgrades={2: step})
    new, adopted, upgraded = (folder / f"{name}.db" for name in ("new", "adopted", "upgraded"))
    ensure_layout(new, layout)
    adopt_layout(run_sql(adopted, respelled(sql + step)), layout)
    ensure_layout(upgraded, Layout(sql))
    upgrade_layout(upgraded, layout)
    opens = (partial(_open_anew, store, [sql, step]) for store in (new, adopted, upgraded))
    as_new, as_adopted, as_upgraded = interleaved(*opens)
    yield at_most("first open, adopted / newly made", as_adopted, as_new, 1.1)
    yield at_most("first open, upgraded / newly made", as_upgraded, as_new, 1.1)


def _open_anew(store: Path, statements: list[str]) -> None:
    ensure_layout(store, Layout(statements, version=2))


def large_store(folder: Path) -> Rows:
    statements, empty = subject(folder, 60)
    large = Path(shutil.copy(empty, folder / "large.db"))
    with closing(sqlite3.connect(large)) as connection, connection:
        rows = ((position,) for position in range(1000))
        connection.executemany("INSERT INTO items_0 VALUES (1, ?, 'new', 0, zeroblob(1e6))", rows)
    layout = Layout.load(statements)
    times = interleaved(
        partial(ensure_layout, large, layout), partial(ensure_layout, empty, layout)
    )
    large.unlink()
    yield at_most("usual open, 1 GB store / empty store", *times, limit=1.1)
