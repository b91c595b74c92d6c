"""--jobs gives the same results from several processes, however the run ends."""

import json
import os
import re
import signal
import time
from contextlib import contextmanager

import pytest

from layout import Layout, ensure_layout
from tests.contract.abilities import only_where
from tests.contract.notes import scratch_arguments
from tests.contract.scores import BUMP, ROWS, SCORES, UNTOUCHED, V1, points
from tests.support.processes import started, wait_for
from tests.support.projects import project
from tests.support.stores import write_files

BUMPED = [11, 21, 31]
# A store with a fourth score meets with trouble, for as long as the file `trouble` is there.
STEP = f"""
import os, pathlib, signal, time

def upgrade(step):
    step.allow_loss("scores.points")
    step.execute({BUMP!r})
    if step.execute("SELECT 1 FROM scores WHERE id = 4").fetchall() and os.path.exists("trouble"):
        pathlib.Path("in_trouble").touch()
        exec(pathlib.Path("trouble").read_text())
"""
FOURTH = "INSERT INTO scores (id, points) VALUES (4, 40)"
INDEX = "CREATE INDEX by_points ON scores (points);"


@pytest.fixture
def sites(new_site):
    made = [new_site() for _ in range(3)]
    for site in made:
        ensure_layout(site.url, V1)
        site.run(ROWS)
    return made


def arguments(sites, jobs=2):
    urls = [site.url for site in sites]
    return [*urls, *scratch_arguments(sites[0]), "--format", "json", "--jobs", str(jobs)]


def actions(output):
    return [json.loads(line).get("action") for line in output.splitlines()]


def troubled(folder, site, trouble):
    project(folder, SCORES, 2, {"2.py": STEP})
    write_files(folder, {"trouble": trouble})
    site.run(FOURTH)


@contextmanager
def upgrading(folder, sites):
    """The command in a process group of its own, once a step is in trouble."""
    with started("upgrade", *arguments(sites), cwd=folder) as process:
        wait_for(process, folder / "in_trouble")
        yield process


def assert_the_next_run_finishes(cli, sites):
    os.remove("trouble")
    assert cli("upgrade", *arguments(sites, jobs=1)).exit_code == 0
    assert [points(site)[:3] for site in sites] == [BUMPED] * len(sites)


def test_the_output_is_that_of_one_job(sites, cli, tmp_path):
    project(tmp_path, SCORES, 1)
    sites[1].run(INDEX)
    for verb in ["check"], ["diff"], ["diff", "--against", sites[0].url]:
        alone, together = (cli(*verb, *arguments(sites, jobs)) for jobs in (1, 2))
        assert (together.exit_code, together.output) == (1, alone.output)


def test_each_store_is_repaired(new_site, cli, tmp_path):
    project(tmp_path, SCORES + INDEX, 1)
    sites = [new_site() for _ in range(3)]
    for site in sites:
        ensure_layout(site.url, Layout.load("statements"))
    for site in sites[::2]:
        site.run("CREATE INDEX stray ON scores (points, id)")
    result = cli("repair", *arguments(sites))
    assert (result.exit_code, actions(result.stdout)) == (0, ["repaired", "current", "repaired"])
    assert cli("check", *arguments(sites, jobs=1)).exit_code == 0


def test_a_store_that_is_named_twice_is_upgraded_once(sites, cli, tmp_path):
    troubled(tmp_path, sites[0], "time.sleep(0.3)")
    result = cli("upgrade", *arguments([sites[0], sites[0]]), "--timeout", 0)
    assert (result.exit_code, actions(result.stdout)) == (0, ["upgraded", "current"])


def test_a_worker_that_dies_costs_only_its_own_store(sites, cli, tmp_path):
    troubled(tmp_path, sites[0], "os.kill(os.getpid(), signal.SIGKILL)")
    result = cli("upgrade", *arguments(sites))
    assert (result.exit_code, actions(result.stdout)) == (5, [None, "upgraded", "upgraded"])
    assert "killed by signal 9, so the store may or may not have been changed" in result.stdout
    assert points(sites[0])[:3] == UNTOUCHED
    assert_the_next_run_finishes(cli, sites)


def test_ctrl_c_stops_every_worker_and_reports_what_was_done(sites, cli, tmp_path):
    troubled(tmp_path, sites[0], "open(f'asleep_{os.getpid()}', 'w').close(); time.sleep(600)")
    sites[2].run(FOURTH)
    with upgrading(tmp_path, sites) as process:
        while len(list(tmp_path.glob("asleep_*"))) < 2:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        stdout, stderr = process.communicate(timeout=120)
        with pytest.raises(ProcessLookupError):  # nothing is left of its group
            os.killpg(process.pid, 0)
    assert (process.returncode, actions(stdout)) == (130, ["upgraded"])
    assert re.fullmatch(
        r"(store .*\n)*(.*: interrupted while it was under way, .*\n){2}interrupted\n", stderr
    )
    assert points(sites[0])[:3] == UNTOUCHED
    assert_the_next_run_finishes(cli, sites)


@only_where(is_server=False)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_a_command_that_is_signalled_alone(sites, cli, tmp_path, number):
    troubled(tmp_path, sites[0], "time.sleep(600)")
    with upgrading(tmp_path, sites) as process:
        process.send_signal(number)
        _, stderr = process.communicate(timeout=120)  # a worker would hold the pipes open
    assert "Traceback" not in stderr
    assert_the_next_run_finishes(cli, sites)
