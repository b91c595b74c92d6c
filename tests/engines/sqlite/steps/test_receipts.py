import pytest

from tests.engines.sqlite.steps.notes import ADD_TAGS, NOTES
from tests.support.projects import project
from tests.support.stores import files_in, run_sql

TIDY = """
def upgrade(step):
    step.allow_loss("notes")
    step.count("blank", step.execute("DELETE FROM notes WHERE id = 1").rowcount)
    step.count("blank")
    step.note("Looked at \\x1b[31m everything.")
"""


@pytest.fixture
def steps(tmp_path):
    project(tmp_path, NOTES + ADD_TAGS, 3, {"2.sql": ADD_TAGS, "3.py": TIDY})


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_dry_run_leaves_no_file_and_makes_no_backup(cli, old, steps, tmp_path, journal):
    run_sql(old, f"PRAGMA journal_mode = {journal}")
    before = files_in(tmp_path)
    result = cli("upgrade", "app.db", "new.db", "--create", "--dry-run", "--backup", ".")
    for line in "would be upgraded", "notes: from 3 to 2", "be initialised":
        assert line in result.stdout
    assert files_in(tmp_path) == before
