import sqlite3

import apsw
import pytest

from layout import ensure_layout
from tests.engines.sqlite.steps.notes import ROWS, V1
from tests.support.stores import run_sql


@pytest.fixture
def old(store):
    """A store of version 1, with three notes."""
    ensure_layout(store, V1)
    return run_sql(store, ROWS)


@pytest.fixture(params=["sqlite3", "apsw"])
def connect(request):
    """Open a connection of the caller's, with each driver in turn."""
    opened = []

    def connect(path):
        driver = sqlite3.connect if request.param == "sqlite3" else apsw.Connection
        opened.append(driver(str(path)))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()
