import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.servers import absent
from tests.support.stores import ROOT, write_files

NEEDS_TWICE = "CREATE TABLE t (a CHECK (twice(a) > 0))"
EXTENSION = """
#include <sqlite3ext.h>
SQLITE_EXTENSION_INIT1
static void twice(sqlite3_context *context, int count, sqlite3_value **values) {
    sqlite3_result_int(context, 2 * sqlite3_value_int(values[0]));
}
int sqlite3_extension_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    SQLITE_EXTENSION_INIT2(api);
    return sqlite3_create_function(db, "twice", 1, SQLITE_UTF8, 0, twice, 0, 0);
}
"""


def test_setup_supplies_what_the_statements_need(cli_process, tmp_path):
    setup = "def setup(connection): connection.create_function('twice', 1, abs)"
    write_files(tmp_path, {"statements/a.sql": NEEDS_TWICE, "app.py": setup})
    refused = cli_process("init", "app.db")
    assert (refused.returncode, b"the function twice" in refused.stderr) == (2, True)
    assert cli_process("init", "app.db", "--setup", "app:setup").returncode == 0
    assert cli_process("check", "app.db").returncode == 0
    in_workers = cli_process(
        "upgrade", "a.db", "b.db", "--create", "--setup", "app:setup", "--jobs", 2
    )
    assert in_workers.stdout.endswith(b"2 stores: 2 initialised\n")


def test_load_extension_supplies_it_too(tmp_path):
    write_files(tmp_path, {"statements/a.sql": NEEDS_TWICE, "twice.c": EXTENSION})
    able = "import sqlite3; sqlite3.Connection.enable_load_extension"
    candidates = filter(shutil.which, [sys.executable, "/usr/bin/python3"])
    pythons = [
        p for p in candidates if not subprocess.run([p, "-c", able], capture_output=True).returncode
    ]
    compile_it = ["cc", "-shared", "-fPIC", "twice.c", "-o", "twice.so"]
    if not pythons or not shutil.which("cc") or subprocess.run(compile_it, cwd=tmp_path).returncode:
        absent("this needs a C compiler, SQLite's headers and a Python that loads extensions")

    def run(extension, *arguments):
        command = [pythons[0], "-m", "layout", *arguments, "--load-extension", extension]
        path = {"PYTHONPATH": ":".join([str(ROOT), *(p for p in sys.path if "site-packages" in p)])}
        return subprocess.run(command, cwd=tmp_path, env=path, capture_output=True)

    assert b"error: --load-extension absent.so" in run("absent.so", "init", "app.db").stderr
    assert run("twice.so", "init", "app.db").returncode == 0
    assert run("twice.so", "upgrade", "a.db", "b.db", "--create", "--jobs", "2").returncode == 0


@pytest.mark.skipif(hasattr(sqlite3.Connection, "enable_load_extension"), reason="this one can")
def test_a_python_that_cannot_load_extensions_says_so(cli, tmp_path):
    write_files(tmp_path, {"statements/a.sql": NEEDS_TWICE})
    result = cli("init", "app.db", "--load-extension", "twice.so")
    assert (result.exit_code, "built to load extensions" in result.stderr) == (2, True)
