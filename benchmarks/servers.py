"""Checks and write transactions on each server that is installed."""

import atexit
import os
import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial, wraps
from importlib import import_module
from itertools import count
from pathlib import Path
from subprocess import CalledProcessError
from time import process_time
from timeit import timeit

import pytest
import sqlalchemy

from benchmarks.measure import (
    Row,
    Rows,
    Work,
    at_most,
    faster,
    interleaved,
    peak_allocated,
    process,
    scaled,
    size,
    skipped,
    untargeted,
)
from benchmarks.scaling import LINEAR
from benchmarks.subjects import alembic, saved
from layout import Layout, check_layout, ensure_layout, require_layout, write_transaction
from layout.change.snapshots import Archive
from layout.engines.base import Options
from tests.servers.sites import SqliteSite

SIZES = (60, 600)
TENANTS = scaled(300)
FLAVOURS = {"postgres": "postgres", "postgres18": "postgres", "mysql": "mysql", "mariadb": "mysql"}
DRIVERS = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}
TABLE = """CREATE TABLE t{n} (
    id INTEGER NOT NULL PRIMARY KEY,
    parent_id INTEGER,
    name VARCHAR(50) NOT NULL,
    size INTEGER NOT NULL DEFAULT 0 CHECK (size >= 0),
    FOREIGN KEY (parent_id) REFERENCES t0 (id)
);
CREATE INDEX t{n}_by_name ON t{n} (name, size);
"""


def on(*flavours: str) -> Callable[[Callable[[Path, str], Rows]], Callable[[Path], Rows]]:
    """Run a benchmark on each of these servers, or on those of them that BENCH_ON names."""
    if chosen := os.environ.get("BENCH_ON", "").replace(",", " ").split():
        flavours = tuple(flavour for flavour in flavours if flavour in chosen)

    def decorate(benchmark: Callable[[Path, str], Rows]) -> Callable[[Path], Rows]:
        @wraps(benchmark)
        def on_each(folder: Path) -> Rows:
            for flavour in flavours:
                try:
                    yield from benchmark(folder, flavour)
                except pytest.skip.Exception as absence:
                    yield skipped(f"{benchmark.__name__}, {flavour}", str(absence))
                except CalledProcessError as failure:  # the other servers may still be measured
                    said = " ".join(failure.stderr.decode().split())[-200:]
                    yield Row(f"{benchmark.__name__}, {flavour}", "", "", said, "no error", False)

        return on_each

    return decorate


@on(*FLAVOURS)
def usual_check(_: Path, flavour: str) -> Rows:
    site, layout = _store(flavour, 60), Layout(statements_of(60))
    theirs = _alembic(flavour, site.url)
    times = interleaved(partial(ensure_layout, site.url, layout), theirs, seconds=3, least=11)
    yield faster(f"usual check, 60 tables, {flavour} / Alembic", *times, factor=12)
    with closing(site.connect(autocommit=True)) as connection:
        theirs = _alembic(flavour, site.url, sqlalchemy.StaticPool)
        times = interleaved(partial(ensure_layout, connection, layout), theirs, least=11)
    yield untargeted(faster("the same, on open connections", *times))


@on("postgres")
def beside_tenants(_: Path, flavour: str) -> Rows:
    alone, crowded = (server(flavour).new_site() for _ in "ab")
    for n in range(TENANTS):
        crowded.run(f"CREATE SCHEMA tenant_{n}; SET search_path = tenant_{n}; {statements_of(10)}")
    for site in crowded, alone:
        site.run("ANALYZE")  # as autovacuum would
    layout = Layout(statements_of(60))
    times = interleaved(*(partial(ensure_layout, site.url, layout) for site in (crowded, alone)))
    yield at_most(f"usual check beside {TENANTS} tenants' schemas / alone", *times, limit=2)


@on(*FLAVOURS)
def server_writes(_: Path, flavour: str) -> Rows:
    for tables in SIZES:
        with closing(_store(flavour, tables).connect()) as connection:
            yield from _writes(connection, flavour, tables)


def _writes(connection, flavour: str, tables: int) -> Rows:
    layout, keys = Layout(statements_of(tables)), count()

    def write() -> None:
        connection.cursor().execute("INSERT INTO t1 (id, name) VALUES (%s, 'a')", [next(keys)])

    def bare() -> None:
        if FLAVOURS[flavour] == "mysql":  # psycopg sends the BEGIN by itself
            connection.begin()
        write()
        connection.commit()

    def fenced(recheck: float) -> None:
        with write_transaction(connection, layout, recheck=recheck):
            write()

    ours, theirs = interleaved(partial(fenced, 1), bare)
    work = f"write_transaction, recheck=1, {tables} tables, {flavour} / BEGIN, the write, COMMIT"
    yield at_most(work, ours, theirs, limit=3 if FLAVOURS[flavour] == "mysql" else 2.5)
    (default,) = interleaved(partial(fenced, 0), seconds=0.3)
    yield untargeted(at_most("the same, without recheck", default, theirs, limit=1))


@on("postgres", "postgres18")
def drifted_check(_: Path, flavour: str) -> Rows:
    dump = server(flavour).programs / "pg_dump", "--schema-only", _drifted(flavour, 600).url
    times = interleaved(_checking_drift(flavour, 600), process(*dump))
    work = f"drifted check, new Layout, 600 tables, {flavour} / pg_dump --schema-only"
    yield at_most(work, *times, limit=1)


@on(*FLAVOURS)
def required_layout(folder: Path, flavour: str) -> Rows:
    for tables in SIZES:
        site = server(flavour).new_site()
        site.run(*statements_of(tables).split(";")[:-1])
        statements = saved(folder / f"{flavour}{tables}", statements_of(tables))
        (snapshots := folder / f"{flavour}{tables} snapshots").mkdir()
        Archive(Layout.load(statements), snapshots, Options(scratch=site.scratch)).freeze()
        new = partial(Layout, statements_of(tables), snapshots=snapshots)
        usual, first, theirs = interleaved(
            partial(require_layout, site.url, new()),
            lambda url=site.url, new=new: require_layout(url, new()),
            _alembic(flavour, site.url),
            least=3,
        )
        yield faster(f"require_layout, {tables} tables, {flavour} / Alembic", usual, theirs, 3)
        work = f"require_layout, new Layout, {tables} tables, {flavour} / Alembic"
        row = faster(work, first, theirs, 6)
        yield row if (FLAVOURS[flavour], tables) == ("postgres", 60) else untargeted(row)


@on(*FLAVOURS)
def server_growth(_: Path, flavour: str) -> Rows:
    """The server is another process, so the processor time of this one is ours."""
    small, large = (_checking_drift(flavour, tables) for tables in SIZES)
    work = f"drifted check, {flavour}, our {{}}, 600 tables / 60"
    spent = partial(timeit, timer=process_time)
    rounds = [(spent(large, number=1), spent(small, number=10) / 10) for _ in range(3)]
    yield at_most(work.format("time"), *map(min, zip(*rounds, strict=True)), limit=LINEAR)
    peaks = peak_allocated(large), peak_allocated(small)
    yield at_most(work.format("memory"), *peaks, limit=LINEAR, shown=size)


def statements_of(tables: int) -> str:
    return "".join(TABLE.format(n=n) for n in range(tables))


def _alembic(flavour: str, url: str, pool: type = sqlalchemy.NullPool) -> Work:
    return alembic(f"{DRIVERS[FLAVOURS[flavour]]}://{url.partition('://')[2]}", pool)


def _checking_drift(flavour: str, tables: int) -> Work:
    url, statements = _drifted(flavour, tables).url, statements_of(tables)
    return lambda: check_layout(url, Layout(statements))


@cache
def server(flavour: str):
    """It serves every benchmark of the run."""
    stack = ExitStack()
    server = stack.enter_context(
        import_module(f"tests.servers.{FLAVOURS[flavour]}").running(flavour)
    )
    atexit.register(stack.close)
    return server


def new_site(folder: Path, flavour: str):
    if flavour == "sqlite":
        return SqliteSite.at(folder / f"{secrets.token_hex(4)}.db")
    return server(flavour).new_site()


@cache
def _store(flavour: str, tables: int):
    site = server(flavour).new_site()
    ensure_layout(site.url, Layout(statements_of(tables)))
    return site


@cache
def _drifted(flavour: str, tables: int):
    site = _store.__wrapped__(flavour, tables)
    site.run("ALTER TABLE t7 ADD extra INTEGER")
    return site
