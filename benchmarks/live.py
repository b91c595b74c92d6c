"""Upgrades of a PostgreSQL store that an older build is writing to."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import pytest

from benchmarks.measure import Row, Rows, at_most, scaled, skipped, within
from layout import Layout, ensure_layout, upgrade_layout, write_transaction
from tests.servers.postgres import running

TABLES = "CREATE TABLE small (id serial PRIMARY KEY); CREATE TABLE large (a int, b int);"
INDEX = "CREATE INDEX CONCURRENTLY by_b ON large (b)"
LARGE = scaled(5_000_000)


def live_upgrades(_: Path) -> Rows:
    try:
        with running("postgres") as server:
            sites = [server.new_site() for _ in "ab"]
            for site in sites:
                ensure_layout(site.url, Layout(TABLES))
            numbers = f"SELECT n, n * 7919 % 1000 FROM generate_series(1::bigint, {LARGE}) n"
            sites[0].run(f"INSERT INTO large {numbers}")
            yield from _indexing(sites[0])
            yield from _adding_a_column(*sites)
    except pytest.skip.Exception as absence:
        yield skipped("upgrades under traffic", str(absence))


def _indexing(site) -> Rows:
    def by_hand() -> None:
        with site.connect(autocommit=True) as connection:
            connection.execute(INDEX)

    step = f"-- transaction: none\n{INDEX}"
    layout = Layout(TABLES + INDEX, version=2, compatible_from=1, upgrades={2: step})
    with _writers(site, "large (a, b) VALUES (1, 1)", is_fenced=False) as theirs:
        by_hand()
    site.run("DROP INDEX by_b")
    with _writers(site, "large (a, b) VALUES (1, 1)") as ours:
        upgrade_layout(site.url, layout)
    slowest, usual = (max(wait for wait, _ in side) for side in (ours, theirs))
    work = f"slowest write during a concurrent index on {LARGE:,} rows / the same by hand"
    yield within(work, slowest, usual, 0.1, factor=2)
    failed = sum(failures for _, failures in ours)
    yield Row("the same, writes that failed", str(failed), "", "", "0", failed == 0)


def _adding_a_column(full, empty) -> Rows:
    def upgrade(site, version: int) -> float:
        columns = {n: f"ALTER TABLE small ADD c{n} int;" for n in range(3, version + 1)}
        steps = {2: INDEX.replace("CONCURRENTLY ", ""), **columns}
        statements = f"{TABLES} {INDEX}; {''.join(columns.values())}"
        layout = Layout(statements, version=version, compatible_from=1, upgrades=steps)
        started = time.perf_counter()
        upgrade_layout(site.url, layout)
        return time.perf_counter() - started

    upgrade(empty, 2)
    with _writers(full, "small DEFAULT VALUES"), _writers(empty, "small DEFAULT VALUES"):
        rounds = [(upgrade(full, version), upgrade(empty, version)) for version in range(3, 14)]
    work = f"ADD COLUMN beside a table of {LARGE:,} rows / beside an empty one"
    yield at_most(work, *map(median, zip(*rounds, strict=True)), limit=2)


@contextmanager
def _writers(site, row: str, is_fenced: bool = True) -> Iterator[list[tuple[float, int]]]:
    """Two new processes of version 1. Afterwards the list has each one's slowest write, and the
    number that failed."""
    context, results = multiprocessing.get_context("spawn"), []
    ready, stop, queue = context.Barrier(3), context.Event(), context.Queue()
    work = partial(_write, site.url, f"INSERT INTO {row}", is_fenced, ready, stop, queue)
    for _ in range(2):
        context.Process(target=work, daemon=True).start()
    ready.wait()
    try:
        yield results
    finally:
        stop.set()
    results += queue.get(), queue.get()


def _write(url: str, insert: str, is_fenced: bool, ready, stop, queue) -> None:
    import psycopg

    layout, waits, failures = Layout(TABLES), [], 0
    with psycopg.connect(url, autocommit=True) as connection:
        while not stop.wait(0.01):
            started = time.perf_counter()
            try:
                with (
                    write_transaction(connection, layout) if is_fenced else connection.transaction()
                ):
                    connection.execute(insert)
            except Exception:
                failures += 1
            waits.append(time.perf_counter() - started)
            if len(waits) == 10:
                ready.wait()
    queue.put((max(waits[10:]), failures))
