"""A second copy of SQLite in the process knows nothing of the first one's locks."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from layout import Layout, open_store
from tests.servers import absent
from tests.support.stores import query

T = "CREATE TABLE t (a)"
LIBRARIES = {
    "apsw": "Connection",
    "pysqlite3": "connect",
    "sqlcipher3": "connect",
    "libsql": "connect",
}
PRELUDE = f"""
import sqlite3, subprocess, sys, layout
path, LAYOUT = sys.argv[1], layout.Layout({T!r})
connect = getattr(__import__(sys.argv[2]), sys.argv[3])
"""
HELD_BY_ANOTHER_COPY = """
def insert(value):
    holder.execute(f"INSERT INTO t VALUES ({value})")
    getattr(holder, "commit", int)()

holder = connect(path)
insert(1)
for call in layout.check_layout, layout.diff_layout, layout.upgrade_layout, layout.open_store:
    try:
        call(path, LAYOUT)
        print("done")
    except layout.InvalidLayoutError as error:
        print(error)
insert(2)
other = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2])"
subprocess.run([sys.executable, "-c", other + "; c.close()", path, "INSERT INTO t VALUES (3)"])
insert(4)
holder.close()
print(layout.check_layout(path, LAYOUT).verdict)
"""
HELD_BY_OUR_COPY = """
from concurrent.futures import ThreadPoolExecutor

def verdicts(_):
    return {layout.check_layout(path, LAYOUT).verdict for _ in range(20)}

elsewhere = connect(path + ".other")
with ThreadPoolExecutor(4) as pool:
    print(*set().union(*pool.map(verdicts, range(4))))
    opened = layout.open_store(path, LAYOUT)
    print(*pool.submit(verdicts, 0).result())
opened.close()
plain = sqlite3.connect(path)
plain.execute("SELECT * FROM t")
print(*verdicts(0))
"""


@pytest.fixture(params=LIBRARIES)
def run(request, store):
    if not find_spec(request.param):
        absent(f"{request.param} is not installed")
    open_store(store, Layout(T)).close()
    library = request.param, LIBRARIES[request.param]
    return lambda program: subprocess.check_output(
        [sys.executable, "-c", PRELUDE + program, store, *library], text=True
    ).splitlines()


def test_no_call_by_path_drops_another_copys_locks(store, run, request):
    *outcomes, afterwards = run(HELD_BY_ANOTHER_COPY)
    assert query(store, "SELECT a FROM t") == [(1,), (2,), (3,), (4,)]
    # apsw says which files it has open, so a call that keeps no connection can go through it.
    refused = ["Pass the connection" in outcome for outcome in outcomes]
    assert refused == ["apsw" not in request.node.name] * 3 + [True]
    assert afterwards == "compatible"


def test_another_copy_that_holds_other_files_stops_nothing(run):
    assert run(HELD_BY_OUR_COPY) == ["compatible"] * 3
