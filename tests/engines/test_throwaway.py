"""A throwaway server is private, fit to stand for a real one, and leaves nothing behind."""

import os
import re
import signal
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from layout import Layout, StoreUnavailableError, diff_layout, engines
from layout.drivers.connection import Deadline
from layout.engines.base import Options
from layout.model.errors import NoScratchError
from tests.servers import mysql, postgres

SETTINGS = {
    "postgres": (
        "SELECT current_setting('listen_addresses'), getdatabaseencoding()::text, lower('É'),"
        " extract(timezone FROM now())::int",
        ("", "UTF8", "é", 0),
    ),
    "mysql": (
        "SELECT @@skip_networking, @@character_set_server, @@system_time_zone,"
        " @@GLOBAL.sql_mode LIKE '%STRICT_TRANS_TABLES%'",
        (1, "utf8mb4", "UTC", 1),
    ),
}
# It says where each folder is as soon as there is one, and then the URL.
HOLDER = """
import os, pwd, signal, sys
from layout import drivers, engines

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
job, _ = engines.named(sys.argv[1]).server, drivers.opener(sys.argv[1])
if os.geteuid() == 0:
    os.setuid(pwd.getpwnam("nobody").pw_uid)
sys.addaudithook(lambda name, of: name == "tempfile.mkdtemp" and print(of[0], flush=True))
with job.throwaway() as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def engine(flavour, monkeypatch):
    """With the flavour's programs first on PATH."""
    is_postgres = flavour.startswith("postgres")
    folder = postgres.programs_of(flavour) if is_postgres else mysql.program_of(flavour).parent
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return engines.named("postgres" if is_postgres else "mysql")


def processes_of(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):  # it has just ended
            found.append(file.read_bytes())
    return [line for line in found if bytes(folder) in line]


def wait_until(is_so):
    deadline = Deadline(60)
    while not is_so():
        assert not deadline.has_passed
        deadline.pause(0.02)


@pytest.mark.parametrize("flavour", ["postgres", "mysql", "mariadb"])
def test_it_is_private_and_usual_whatever_the_environment(engine, tmp_path, monkeypatch):
    (awkward := tmp_path / ("long, with blanks " * 8)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    for name, value in {
        "TMPDIR": str(awkward),
        "TZ": "Asia/Tokyo",
        "LC_ALL": "C",
        "PGDATA": str(tmp_path),
        "PGPORT": "1",
        "PGUSER": "stranger",
        "PGHOSTADDR": "no address",
        "PGOPTIONS": "-c role=stranger",
        "PGCHANNELBINDING": "require",
        "PGTARGETSESSIONATTRS": "standby",
        "MYSQL_UNIX_PORT": str(tmp_path / "socket"),
        "MYSQL_PWD": "wrong",
    }.items():
        monkeypatch.setenv(name, value)
    query, expected = SETTINGS[engine.name]
    with pytest.raises(ZeroDivisionError), engine.server.throwaway() as url:
        folder = Path(re.search(r"/tmp/layout-\w+", url)[0])
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        with engine.scratch.area(Options(scratch=url), None).opened() as area:
            assert area.run(query) == [expected]
        with engine.databases.temporary(Options(scratch=url)) as store:
            layout = Layout("CREATE TABLE t (a varchar(9) DEFAULT '日本')")
            assert len(diff_layout(store, layout, scratch=url)) == 1
        raise ZeroDivisionError
    assert (folder.exists(), processes_of(folder)) == (False, [])


@pytest.mark.parametrize(
    ("flavour", "moment", "signals"),
    [
        ("postgres", "serving", [signal.SIGKILL]),
        ("postgres", "serving", [signal.SIGINT, signal.SIGINT]),
        ("postgres", "starting", [signal.SIGINT]),
        ("postgres", "starting", [signal.SIGTERM]),
        ("mariadb", "serving", [signal.SIGTERM]),
        ("mariadb", "starting", [signal.SIGINT, signal.SIGINT]),
        ("mysql", "starting", [signal.SIGKILL]),
    ],
)
def test_nothing_outlives_an_ordinary_users_process(engine, moment, signals):
    command = [sys.executable, "-c", HOLDER, engine.name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as holder:
        folder = Path(holder.stdout.readline().strip())
        if moment == "serving":
            assert str(folder) in holder.stdout.readline()
        else:
            wait_until(lambda: any(folder.glob("data/*")))
        assert processes_of(folder)
        for number in signals:
            os.killpg(holder.pid, number)
            Deadline(1).pause(0.002)  # or the two would arrive as one
        holder.wait()
    wait_until(lambda: not folder.exists() and not processes_of(folder))


@pytest.mark.parametrize("flavour", ["postgres"])
def test_a_failure_shows_the_end_of_the_log(engine, monkeypatch):
    monkeypatch.setattr(engine.server, "_QUICK", ["--no-such-setting=1"])
    with pytest.raises(StoreUnavailableError, match=r'status 1(?s:.*)"no_such_setting"'):
        engine.server.throwaway().__enter__()


@pytest.mark.parametrize("name", ["postgres", "mysql"])
def test_it_says_which_programs_to_install(name, tmp_path, monkeypatch):
    job = engines.named(name).server
    monkeypatch.setattr(job, "search_path", lambda *_: [tmp_path])
    (tmp_path / "initdb").touch(0o755)  # as a package of clients has
    with pytest.raises(NoScratchError, match=r"apt install .* --scratch URL"):
        job.throwaway().__enter__()


@pytest.mark.parametrize("name", ["postgres", "mysql"])
def test_it_says_which_driver_to_install(name, monkeypatch):
    def missing(library):
        raise ModuleNotFoundError(library)

    monkeypatch.setattr("layout.drivers.load", missing)
    with pytest.raises(NoScratchError, match=rf"pip install 'ensure-layout\[{name}\]'"):
        engines.named(name).server.throwaway().__enter__()
