"""The usual check on each server that is installed."""

from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from benchmarks.measure import Rows, faster, interleaved, skipped
from benchmarks.subjects import alembic
from layout import Layout, ensure_layout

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


def usual_check(_: Path) -> Rows:
    layout = Layout("".join(TABLE.format(n=n) for n in range(60)))
    for flavour, engine in FLAVOURS.items():
        work = f"usual check, 60 tables, {flavour} / Alembic"
        try:
            with import_module(f"tests.servers.{engine}").running(flavour) as server:
                url = server.new_site().url
                ensure_layout(url, layout)
                theirs = alembic(f"{DRIVERS[engine]}://{url.partition('://')[2]}")
                times = interleaved(partial(ensure_layout, url, layout), theirs, least=11)
        except pytest.skip.Exception as absence:
            yield skipped(work, str(absence))
        else:
            yield faster(work, *times, factor=5)
