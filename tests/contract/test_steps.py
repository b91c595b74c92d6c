"""How steps are found and run, and what they are given."""

from datetime import date

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.contract.refusals import refused
from tests.contract.scores import ADD_STARS, ADD_TAGS, SCORES, STARRED, points, with_steps
from tests.support.projects import project

STAR = """def upgrade(step):
    step.allow_loss("scores.stars")
    step.execute(f"UPDATE scores SET stars = id * {step.version}")
"""


def test_sql_python_and_inline_steps_run_in_order(old, tmp_path):
    steps = {"0002_stars.sql": ADD_STARS, "3.py": STAR, "README.md": "", "__init__.py": ""}
    more = "-- allow_loss: scores.stars\nUPDATE scores SET stars = stars + 1"
    inline = {4: more, 5: lambda step: step.execute(ADD_TAGS)}
    folder = project(tmp_path, STARRED + ADD_TAGS, 5, steps)
    layout = Layout.load(folder, upgrades=inline)
    assert [step.version for step in upgrade_layout(old.url, layout).steps] == [2, 3, 4, 5]
    assert old.run("SELECT stars FROM scores ORDER BY id") == [(4,), (7,), (10,)]
    assert check_layout(old.url, layout).verdict == "compatible"


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ({"0002_a.sql": "", "2_b.py": "", "3.sql": ""}, "two steps for version 2"),
        ({"legacy.py": "", "legacy.sql": ""}, "two steps for legacy stores"),
        ({"0002_a.sql": ""}, "gap: none takes version 2 to 3"),
        ({"0004_a.sql": ""}, "from 2 up to `version`, which is 3"),
        ({"0001_a.sql": ""}, "from 2 up to"),
        ({"stars.sql": ""}, "starts with the version"),
        ({"2.sql": ADD_STARS, "3.py": "x = 1"}, "no `def upgrade"),
        ({"2.sql": ADD_STARS, "3.py": "def upgrade(:"}, "SyntaxError"),
        ({"2.sql": ADD_STARS, "3.py": "raise SystemExit"}, "SystemExit"),
        ({"2.sql": ADD_STARS, "3.sql": "SELECT 1;\nROLLBACK;"}, "3.sql:2: .*ROLLBACK"),
    ],
)
def test_faulty_steps_are_found_before_any_runs(old, tmp_path, steps, complaint):
    refused(old, Layout.load(project(tmp_path, SCORES, 3, steps)), complaint, InvalidLayoutError)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("2.sql", "SELECT 1;\n\nDELETE FROM nowhere;", "2.sql:3: .*nowhere"),
        ("2.py", "def upgrade(step):\n    {}['k']", "2.py:2: KeyError: 'k'"),
        ("2.py", "def upgrade(step):\n    step.refuse('Export first.')", "2.py:2: Export first."),
        ("2.py", "def upgrade(step):\n    raise SystemExit(0)", "2.py:2: SystemExit"),
        ("2.py", "def upgrade(step):\n    yield", "not a generator"),
        ("2.py", "async def upgrade(step):\n    pass", "not async"),
    ],
)
def test_a_failing_step_is_named_with_its_line(old, tmp_path, name, text, complaint):
    error = refused(old, Layout.load(project(tmp_path, SCORES, 2, {name: text})), complaint)
    assert str(error).endswith("The store was not changed.")
    assert error.report.reason == "older"


def test_a_step_past_its_date_still_runs(old):
    def step(step):
        step.execute(ADD_STARS)

    step.removable_after = date(2001, 1, 1)
    assert upgrade_layout(old.url, with_steps(step, statements=STARRED)).action == "upgraded"


def test_only_an_upgrade_that_needs_a_step_imports_it(old, new_site, tmp_path):
    layout = Layout.load(project(tmp_path, SCORES, 2, {"0002_x.py": "1 / 0"}))
    assert check_layout(old.url, layout).reason == "older"
    with pytest.raises(IncompatibleStoreError):
        ensure_layout(old.url, layout)
    fresh = new_site()
    actions = [upgrade_layout(fresh.url, layout).action for _ in range(2)]
    assert actions == ["initialised", "current"]
    refused(old, layout, "0002_x.py: cannot be loaded: ZeroDivision", InvalidLayoutError)


def test_a_step_reads_and_writes_with_the_drivers_placeholders(old):
    def step(step):
        mark = old.placeholder
        step.allow_loss("scores.points")
        assert (step.version, step.engine) == (2, old.engine)
        step.executemany(f"INSERT INTO scores VALUES ({mark}, {mark})", ((n, 0) for n in (4, 5)))
        rows = step.execute("SELECT id FROM scores ORDER BY id")
        assert next(iter(rows)) == (1,)
        assert rows.fetchone() == (2,)
        assert rows.fetchall() == [(3,), (4,), (5,)]
        assert rows.rowcount == -1
        assert step.execute(f"UPDATE scores SET points = 7 WHERE id = {mark}", [2]).rowcount == 1

    assert upgrade_layout(old.url, with_steps(step)).steps[0].rows_changed == 3
    assert points(old) == [10, 7, 30, 0, 0]


@only_where(rebuilds=False)
def test_a_rebuild_is_refused_where_alter_table_does_the_work(old):
    error = refused(old, with_steps(lambda step: step.rebuild(SCORES)), "ALTER TABLE")
    assert "SQLite only" in str(error)
    assert "The store was not changed" in str(error)
