"""The command line, as whole processes."""

import os
import shutil
from pathlib import Path

from benchmarks.measure import (
    SIZES,
    Row,
    Rows,
    at_most,
    bare_python,
    faster,
    interleaved,
    peak_megabytes,
    process,
    scaled,
    skipped,
    untargeted,
)
from benchmarks.subjects import FLOOR, subject
from tests.servers import INSTALLED

LAYOUT = "from layout.commands.group import main; main()"
STORES = scaled(10_000)


def check_process(folder: Path) -> Rows:
    statements, store = subject(folder, 60)
    python = bare_python(folder)
    times = interleaved(
        process(python, "-c", LAYOUT, "check", store, "-l", statements),
        process(python, "-c", "import click, sqlite3"),
        seconds=4,
    )
    yield at_most("layout check, 60 objects / importing click and sqlite3", *times, limit=1.6)


def against_atlas(folder: Path) -> Rows:
    atlas = shutil.which(
        "atlas", path=os.pathsep.join([f"{INSTALLED}/atlas/bin", *os.get_exec_path()])
    )
    for objects in SIZES:
        work = f"layout check, {objects} objects / atlas schema diff"
        if atlas is None:
            yield skipped(work, "atlas is not installed")
            continue
        statements, store = subject(folder, objects)
        pair = "--from", f"sqlite://{store}", "--to", f"file://{statements}/schema.sql"
        quiet = {"ATLAS_NO_UPDATE_NOTIFIER": "1", "ATLAS_NO_ANON_TELEMETRY": "true"}
        times = interleaved(
            process(bare_python(folder), "-c", LAYOUT, "check", store, "-l", statements),
            process(
                atlas, "schema", "diff", *pair, "--dev-url", "sqlite://dev?mode=memory", **quiet
            ),
            seconds=4,
            least=1 if objects == max(SIZES) else 5,
        )
        row = faster(work, *times)
        # On a small store, starting Python and importing click is all that would be measured.
        yield row if objects >= 600 else untargeted(row)


def many_stores(folder: Path) -> Rows:
    statements, store = subject(folder, 60)
    (fleet := folder / "fleet").mkdir()
    stores = [shutil.copy(store, fleet / f"{number}.db") for number in range(STORES)]
    check = [bare_python(folder), "-c", LAYOUT, "check", fleet, "-l", statements]
    alone, together, loop = interleaved(
        process(*check),
        process(*check, "--jobs", 2),
        process(bare_python(folder), "-c", FLOOR, *stores),
        least=3,
    )
    peak = peak_megabytes(check)
    shutil.rmtree(fleet)
    yield at_most(f"layout check, {STORES:,} stores / loop of the floor", alone, loop, limit=2)
    yield Row("the same, peak memory", f"{peak:.0f} MB", "", "", "< 100 MB", peak < 100)
    yield at_most("the same with --jobs 2 / loop of the floor", together, loop, limit=0.8)
