"""What the proof of values costs a step."""

import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import Row, Rows, at_most, interleaved, peak_megabytes, scaled, untargeted
from benchmarks.servers import FLAVOURS, new_site, on
from layout import Layout, Step, ensure_layout, upgrade_layout
from tests.support.stores import run_sql

OLD = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, size INTEGER)"
NEW = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT NOT NULL, size INTEGER CHECK (size >= 0))"
INDEX = "CREATE INDEX t_by_size ON t (size)"
BY_HAND = f"""BEGIN IMMEDIATE; {NEW.replace("TABLE t", "TABLE u")}; INSERT INTO u SELECT * FROM t;
    DROP TABLE t; ALTER TABLE u RENAME TO t; {INDEX}; COMMIT"""
BACK = "UPDATE _layout_header SET layout_version = 1"
ROWS, BATCH = scaled(200_000), 1000


def rebuild(store: Path | str, step: object = lambda step: step.rebuild(NEW)) -> None:
    upgrade_layout(store, Layout([NEW, INDEX], version=2, upgrades={2: step}))


def rebuilding(folder: Path) -> Rows:
    def filled(rows: int) -> Path:
        ensure_layout(store := folder / f"rows{rows}.db", Layout([OLD, INDEX]))
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})"
        run_sql(store, f"{numbers} INSERT INTO t SELECT i, 'name ' || i, i * 7919 % 1000 FROM n")
        return store

    def again(change: Callable[[Path], object]) -> None:
        change(million)
        run_sql(million, BACK)

    million = filled(1_000_000)
    ways = rebuild, partial(rebuild, step=BY_HAND), partial(run_sql, script=BY_HAND)
    ours, in_sql, by_hand = interleaved(*(partial(again, way) for way in ways))
    yield at_most("rebuild, 1,000,000 rows / the same SQL by hand", ours, by_hand, limit=1.5)
    yield at_most("that SQL as a step / by hand", in_sql, by_hand, limit=1.5)
    program = "import sys; from benchmarks.proving import rebuild; rebuild(sys.argv[1])"
    stores = filled(250_000), shutil.copy(million, folder / "copy.db")
    few, many = (peak_megabytes([sys.executable, "-c", program, store]) for store in stores)
    figures = f"{many:.0f} MB", f"{few:.0f} MB", f"{many / few:.2f}x"
    work = "rebuild, peak memory, 1,000,000 rows / 250,000"
    yield Row(work, *figures, "<= 1.1x", many / few <= 1.1)


def _filled(folder: Path, flavour: str):
    site = new_site(folder, flavour)
    ensure_layout(site.url, Layout(OLD))
    rows = [f"({n}, 'name {n}', {n * 7919 % 1000})" for n in range(ROWS)]
    parts = (", ".join(rows[start : start + 10_000]) for start in range(0, ROWS, 10_000))
    site.run(*(f"INSERT INTO t VALUES {part}" for part in parts))
    return site


def _upgrade(site, step: object, statements: str = OLD) -> None:
    upgrade_layout(site.url, Layout(statements, version=2, upgrades={2: step}))
    site.run(BACK)


@on("sqlite", *FLAVOURS)
def backfilling(folder: Path, flavour: str) -> Rows:
    site, add = _filled(folder, flavour), "ALTER TABLE t ADD COLUMN twice INTEGER"
    fill = (
        f"UPDATE t SET twice = size * 2 WHERE id BETWEEN {site.placeholder} AND {site.placeholder}"
    )

    def step(step: Step) -> None:
        step.execute(add)
        for rows in step.batches("t", columns=["id"], size=BATCH):
            step.execute(fill, [rows[0][0], rows[-1][0]])

    def by_hand() -> None:
        with closing(site.connect()) as connection:
            cursor, last = connection.cursor(), -1
            cursor.execute(add)
            while last < ROWS - 1:
                cursor.execute(f"SELECT id FROM t WHERE id > {last} ORDER BY id LIMIT {BATCH}")
                rows = cursor.fetchall()
                cursor.execute(fill, [rows[0][0], last := rows[-1][0]])
            connection.commit()

    def again(work: Callable[[], None]) -> None:
        work()
        site.run("ALTER TABLE t DROP COLUMN twice")

    ways = partial(_upgrade, site, step, f"{OLD}; {add}"), by_hand
    times = interleaved(*(partial(again, way) for way in ways), least=3)
    yield at_most(f"backfill in batches, {ROWS:,} rows, {flavour} / by hand", *times, limit=1.5)


@on("sqlite", *FLAVOURS)
def overwriting(folder: Path, flavour: str) -> Rows:
    site, update = _filled(folder, flavour), "UPDATE t SET name = trim(name)"
    steps = update, f"-- verify: rows\n{update}"
    times = interleaved(*(partial(_upgrade, site, step) for step in steps), least=3)
    work = f"undeclared UPDATE, {ROWS:,} rows, {flavour} / with verify: rows"
    yield untargeted(at_most(work, *times, limit=1))
