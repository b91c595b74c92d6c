"""python -m benchmarks [NAME...]: print a Markdown table, and exit 1 if a row passes its bound."""

import platform
import sqlite3
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import changing, commands, live, opening, proving, scaling, servers, writing

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        opening.usual_open,
        opening.new_process,
        opening.everything_parsed,
        opening.other_histories,
        opening.large_store,
        commands.check_process,
        commands.against_atlas,
        commands.many_stores,
        writing.initialising,
        writing.write_transactions,
        proving.rebuilding,
        proving.backfilling,
        proving.overwriting,
        scaling.growth,
        scaling.shapes,
        servers.usual_check,
        servers.beside_tenants,
        servers.server_writes,
        servers.drifted_check,
        servers.required_layout,
        servers.server_growth,
        live.live_upgrades,
        changing.one_change,
        changing.beside_a_host,
        changing.many_changes,
        changing.many_versions,
    )
}


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}")
    packages = ", ".join(f"{name} {version(name)}" for name in ("sqlglot", "alembic"))
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {packages}\n")
    print("| work / what it is set against | ours | theirs | ratio | target |")
    print("| --- | --- | --- | --- | --- |")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in names or BENCHMARKS:
            for *cells, target, holds in BENCHMARKS[name](Path(folder)):
                missed |= holds is False
                verdict = f"{target}, **over**" if holds is False else target
                print(f"| {' | '.join([*cells, verdict])} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
