"""Whether the cost follows the change, and not the size of the schema or of its history."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from threading import Event

from click.testing import CliRunner

from benchmarks.commands import LAYOUT
from benchmarks.measure import (
    Rows,
    Work,
    at_most,
    bare_python,
    interleaved,
    process,
    scaled,
    timed,
    within,
)
from benchmarks.scaling import LINEAR
from benchmarks.servers import FLAVOURS, new_site, on, statements_of
from layout import Layout, check_layout, ensure_layout, upgrade_layout, write_transaction
from layout.commands.group import group
from layout.source import frozen
from tests.support.stores import write_files

ENGINES = {"sqlite": "sqlite", **FLAVOURS}
SIZES = scaled(500), scaled(2000)
HOSTS_TABLES, CHANGED_TABLES, VERSIONS = scaled(1000), scaled(100), scaled(20)
LIBRARY = "CREATE TABLE jobq_jobs (id INTEGER NOT NULL PRIMARY KEY, name VARCHAR(50));"


class _Project:
    """A layout's folder, and one store."""

    def __init__(self, folder: Path, flavour: str, tables: int) -> None:
        self.site, self._engine = new_site(folder, flavour), ENGINES[flavour]
        self._root = folder / secrets.token_hex(4)
        self._version, self._statements = 0, ""
        self.next_version(statements_of(tables))

    def next_version(self, step: str, statements: str | None = None) -> None:
        """Its statements are those so far and then the step, unless they are given."""
        self._version += 1
        self._statements = statements or self._statements + step
        self._step = {f"upgrades/{self._version}.sql": step} if self._version > 1 else {}
        manifest = f'version = {self._version}\nengine = "{self._engine}"\n'
        files = {"layout.toml": manifest, "schema.sql": self._statements}
        write_files(self._root / "statements", files)

    def write_step(self) -> None:
        write_files(self._root / "statements", self._step)

    def freeze_unrendered(self) -> None:
        """It is quick, and the next `layout snapshot` renders all such versions at once."""
        keys = {"name": "main", "version": self._version, "engine": self._engine}
        text = frozen.render(keys, self._statements)
        write_files(self._root / "snapshots" / "main", {f"v{self._version}.sql": text})

    def as_process(self, *words: str) -> Work:
        return process(bare_python(self._root.parent), "-c", LAYOUT, *self._arguments(*words))

    def run(self, *words: str) -> None:
        """In this process, so that the time it takes to start one hides no growth."""
        result = CliRunner().invoke(group, self._arguments(*words), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    def _arguments(self, command: str, *words: str) -> list[str]:
        """A store is given no scratch server, since its versions are frozen."""
        arguments = [command, *words, "-l", str(self._root / "statements")]
        if command not in ("snapshot", "plan"):
            return [*arguments, self.site.url]
        return [*arguments, "--scratch", self.site.scratch] if self.site.scratch else arguments


@on(*ENGINES)
def one_change(folder: Path, flavour: str) -> Rows:
    for tables in SIZES:
        yield from _one_change(_Project(folder, flavour, tables), tables, flavour)


def _one_change(project: _Project, tables: int, flavour: str) -> Rows:
    site, among = project.site, f"{tables:,} tables, {flavour}"
    loading = timed(partial(_load, site, statements_of(tables)))
    project.as_process("plan", "--help")()  # so that no time below includes compiling
    freezing = timed(project.as_process("snapshot"))
    yield at_most(f"layout snapshot, {among} / loading the statements", freezing, loading, 4)
    project.run("adopt")
    project.next_version("ALTER TABLE t1 ADD COLUMN added INTEGER;")
    planning = timed(project.as_process("plan"))
    yield at_most(f"layout plan of one column, {among} / loading it all", planning, loading, 4)
    project.write_step()
    project.run("snapshot")

    upgrading, blocked = _beside_a_reader(site, project.as_process("upgrade"))
    (checking,) = interleaved(project.as_process("check"), least=3)
    yield at_most(f"layout upgrade of one column, {among} / layout check", upgrading, checking, 4)
    repairs = []
    for _ in range(3):
        site.run("CREATE INDEX extra ON t1 (size)")
        repairs.append(timed(project.as_process("repair")))
    work = f"layout repair of one index, {among} / layout check"
    yield at_most(work, median(repairs), checking, 4)
    _, by_hand = _beside_a_reader(site, partial(site.run, "ALTER TABLE t1 ADD COLUMN more INTEGER"))
    yield within(f"slowest read during that ADD COLUMN, {among} / by hand", blocked, by_hand, 0.05)


def _beside_a_reader(site, change: Work) -> tuple[float, float]:
    """How long the change takes, and the slowest read of its table meanwhile."""
    has_begun, is_over = Event(), Event()

    def waits() -> Iterator[float]:
        with closing(site.connect()) as connection:
            read = partial(connection.cursor().execute, "SELECT 1 FROM t1")
            read()
            connection.rollback()
            has_begun.set()
            is_last = False
            while not is_last:
                is_last = is_over.wait(0.005)
                yield timed(read)
                connection.rollback()

    with ThreadPoolExecutor() as pool:
        slowest = pool.submit(max, waits())
        try:
            has_begun.wait(60)
            seconds = timed(change)
        finally:
            is_over.set()
        return seconds, slowest.result()


@on(*ENGINES)
def beside_a_host(folder: Path, flavour: str) -> Rows:
    """The host's tables come later, so the store is not as it was when its header was written."""
    crowded, alone = sites = [new_site(folder, flavour) for _ in "ab"]
    for site in sites:
        ensure_layout(site.url, _library(1))
    _load(crowded, statements_of(HOSTS_TABLES))
    work = f"a library's {{}} beside {HOSTS_TABLES:,} tables, {flavour} / alone"
    layout, keys = _library(1), count()

    def write(connection) -> None:
        with write_transaction(connection, layout):
            connection.cursor().execute(f"INSERT INTO jobq_jobs (id) VALUES ({next(keys)})")

    def upgrade(site, version: int) -> float:
        return timed(partial(upgrade_layout, site.url, _library(version), scratch=site.scratch))

    checks = (partial(check_layout, site.url, layout) for site in sites)
    yield at_most(work.format("check"), *interleaved(*checks), limit=3)
    with closing(crowded.connect()) as one, closing(alone.connect()) as other:
        times = interleaved(partial(write, one), partial(write, other))
    yield at_most(work.format("write"), *times, limit=3)
    rounds = [(upgrade(crowded, version), upgrade(alone, version)) for version in (2, 3, 4)]
    yield at_most(work.format("upgrade"), *map(median, zip(*rounds, strict=True)), limit=3)


def _library(version: int) -> Layout:
    steps = {n: f"ALTER TABLE jobq_jobs ADD COLUMN c{n} INTEGER;" for n in range(2, version + 1)}
    statements = [LIBRARY, *steps.values()]
    return Layout(statements, name="jobq", prefix="jobq_", version=version, upgrades=steps)


@on(*ENGINES)
def many_changes(folder: Path, flavour: str) -> Rows:
    def changing(tables: int) -> tuple[float, float]:
        project = _Project(folder, flavour, tables)
        project.run("snapshot")
        _load(project.site, statements_of(tables))
        project.run("adopt")
        project.next_version("".join(f"ALTER TABLE t{n} ADD added INTEGER;" for n in range(tables)))
        project.write_step()
        project.run("snapshot")
        upgrading = timed(partial(project.run, "upgrade"))
        project.site.run(*(f"CREATE INDEX extra{n} ON t{n} (size)" for n in range(tables)))
        return upgrading, timed(partial(project.run, "repair"))

    changing(1)  # it imports what the others need
    few, many = CHANGED_TABLES, 10 * CHANGED_TABLES
    for verb, *times in zip(("upgrade", "repair"), changing(many), changing(few), strict=True):
        yield at_most(f"{verb} of {many:,} changed tables, {flavour} / {few}", *times, limit=LINEAR)


@on(*ENGINES)
def many_versions(folder: Path, flavour: str) -> Rows:
    """Every version is as large as the first, so that only their number grows."""
    project, times = _Project(folder, flavour, 1), []
    project.run("snapshot")
    for version in range(2, 10 * VERSIONS + 1):
        step = f"ALTER TABLE renamed RENAME COLUMN c{version - 1} TO c{version};"
        table = f"CREATE TABLE renamed (c{version} INTEGER);"
        project.next_version(step if version > 2 else table, statements_of(1) + table)
        project.write_step()
        project.freeze_unrendered()
        if version in (VERSIONS, 10 * VERSIONS):
            project.run("snapshot")
            times += interleaved(partial(project.run, "snapshot", "--check"), least=1)
    work = f"snapshot --check of {10 * VERSIONS} versions, {flavour} / {VERSIONS}"
    yield at_most(work, *reversed(times), limit=LINEAR)


def _load(site, statements: str) -> None:
    """A hundred tables to a transaction, since PostgreSQL has room for only so many locks."""
    each = statements.split(";")[:-1]
    for start in range(0, len(each), 200):
        site.run("BEGIN", *each[start : start + 200])
