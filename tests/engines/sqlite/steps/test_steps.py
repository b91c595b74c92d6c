import json
import subprocess
import sys
import zipfile

import pytest

from layout import Layout, ensure_layout, upgrade_layout
from tests.engines.sqlite.steps.notes import ADD_STARS, NOTES, refused, with_steps
from tests.support.projects import project
from tests.support.stores import ROOT, STATEMENTS, files_in, query, run_sql, write_files

STAR = """def upgrade(step):
    step.allow_loss("notes.stars")
    step.execute("UPDATE notes SET stars = id * ?", [step.version])
"""


def test_with_nothing_to_do_an_upgrade_imports_no_more_than_the_gate(old):
    code = f"""if True:
        import sys
        from layout import Layout, ensure_layout, upgrade_layout
        notes = Layout({NOTES!r})
        ensure_layout(sys.argv[1], notes)
        before = set(sys.modules)
        print(upgrade_layout(sys.argv[1], notes).action, set(sys.modules) - before)
    """
    assert subprocess.check_output([sys.executable, "-c", code, old]).split() == [
        b"current",
        b"set()",
    ]


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (f"{ADD_STARS}\n\nDELETE FROM nowhere;", "2.sql:3: .*no such table: nowhere"),
        ("BEGIN UPDATE notes SET body = 1", "cannot BEGIN"),
        ("BEGIN DELETE FROM notes;", "cannot BEGIN"),
    ],
)
def test_what_sqlite_cannot_run_in_a_step_is_named(old, tmp_path, step, complaint):
    error = refused(old, Layout.load(project(tmp_path, NOTES, 2, {"2.sql": step})), complaint)
    assert str(error).endswith("The store was not changed.")
    assert error.report.reason == "older"


def test_a_step_reads_and_writes_through_either_driver(old, connect):
    def step(step):
        step.allow_loss("notes.body")
        step.executemany("INSERT INTO notes VALUES (?, ?)", ((n, "x") for n in range(4, 2504)))
        rows = step.execute("WITH n (i) AS (SELECT id FROM notes) SELECT i FROM n ORDER BY i")
        for _ in rows:
            break
        assert rows.fetchone() == (2,)
        assert rows.fetchall() == [(n,) for n in range(3, 2504)]
        assert step.execute("WITH n AS (SELECT 1) SELECT * FROM n WHERE 0").rowcount == -1
        update = "WITH n AS (SELECT :id) UPDATE notes SET body = 'y' WHERE id IN n RETURNING id"
        assert step.execute(update, {"id": 2}).fetchall() == [(2,)]

    assert upgrade_layout(connect(old), with_steps(step)).steps[0].rows_changed == 2501


@pytest.mark.parametrize("zipped", [False, True])
def test_an_installed_package_upgrades_from_its_own_files(store, tmp_path, zipped):
    site = tmp_path / "site"
    project(site / "app", NOTES + ADD_STARS, 3, {"2.sql": ADD_STARS, "3.py": STAR}, {1: NOTES})
    write_files(site, {"app/__init__.py": ""})
    if zipped:
        with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
            for name, content in files_in(site).items():
                archive.writestr(name, content)
    run_sql(store, NOTES + "INSERT INTO notes VALUES (1, 'a')")
    code = """if True:
        import importlib.resources, sys, layout
        sys.path.insert(0, sys.argv[2])
        statements = importlib.resources.files("app") / "statements"
        layout.upgrade_layout(sys.argv[1], layout.Layout.load(statements))
    """
    where = tmp_path / "app.zip" if zipped else site
    subprocess.run([sys.executable, "-c", code, store, where], check=True)
    assert query(store, "SELECT * FROM notes") == [(1, "a", 3)]


def test_the_list_shows_which_steps_are_past_their_date(cli, tmp_path):
    steps = {
        "2.sql": "-- removable_after: 2001-02-03\n",
        "3.py": "removable_after = date(2999, 1, 2)\n1 / 0",
        "legacy.py": "",
    }
    project(tmp_path, NOTES, 3, steps)
    legacy, past, future = cli("upgrade", "--list").stdout.splitlines()
    assert legacy.split() == ["legacy", "statements/upgrades/legacy.py"]
    assert past.endswith("removable after 2001-02-03: it can go now")
    assert future.endswith("removable after 2999-01-02")
    lines = cli("upgrade", "--list", "--format", "json").stdout.splitlines()
    assert [json.loads(line)["removable"] for line in lines] == [False, True, False]


def test_a_date_that_is_none_is_an_error(cli, tmp_path):
    project(tmp_path, NOTES, 2, {"2.sql": "-- removable_after: 2030-13-01"})
    result = cli("upgrade", "--list")
    assert result.exit_code == 2
    assert "removable_after must be a date" in result.output


def test_the_example_step_keeps_jobs_and_their_attempts(store):
    ensure_layout(store, Layout.load(ROOT / "snapshots/threads/v1.sql"))
    run_sql(
        store,
        """
        INSERT INTO accounts (id, handle) VALUES (1, 'ann');
        INSERT INTO threads (id, account_id, title) VALUES (1, 1, 'first');
        INSERT INTO jobs (id, thread_id, payload) VALUES
            (1, 1, '{"priority": 7}'), (2, 1, '{}'), (3, 1, '{"priority": "2"}'), (9, 1, '[]');
        DELETE FROM jobs WHERE id = 9;
        INSERT INTO job_attempts VALUES (1, 1, 'w', NULL);
        """,
    )
    receipt = upgrade_layout(store, Layout.load(STATEMENTS))
    assert receipt.steps[0].counts == {"jobs with a priority": 2}
    run_sql(store, "INSERT INTO jobs (thread_id, payload, state) VALUES (1, '{}', 'failed')")
    assert query(store, "SELECT id, priority FROM jobs ORDER BY id") == [
        (1, 7),
        (2, 0),
        (3, 2),
        (10, 0),
    ]
    assert query(store, "SELECT job_id FROM job_attempts") == [(1,)]
