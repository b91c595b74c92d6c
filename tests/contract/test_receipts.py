"""What an upgrade reports, and what a dry run would."""

import json
import re

import pytest

from layout import Layout, check_layout, upgrade_layout
from tests.contract.refusals import refused
from tests.contract.scores import ADD_STARS, ADD_TAGS, STARRED, TAGGED, V1, with_steps
from tests.support.projects import project

TIDY = """
def upgrade(step):
    step.allow_loss("scores")
    step.count("blank", step.execute("DELETE FROM scores WHERE id = 1").rowcount)
    step.count("blank")
    step.note("Looked at \\x1b[31m everything.")
"""


@pytest.fixture
def steps(tmp_path):
    project(tmp_path, TAGGED, 3, {"2.sql": ADD_TAGS, "3.py": TIDY})


def test_the_receipt_gives_each_step_with_its_time_and_rows(cli, old, steps):
    first, *rest = re.sub(r"\d+\.\d\d s", "T", cli("upgrade", old.url).stdout).splitlines()
    label = check_layout(old.url, V1).store
    assert first == f"{label}: upgraded from version 1 to version 3"
    assert rest == [
        "  version 2  statements/upgrades/2.sql  T, 0 rows changed",
        "    tags: new, 0 rows",
        "  version 3  statements/upgrades/3.py  T, 1 row changed",
        "    scores: from 3 to 2 rows",
        "    blank: 2",
        r"    Looked at \x1b[31m everything.",
    ]
    assert cli("upgrade", old.url).stdout == f"{label}: nothing to do at version 3\n"


def test_the_receipt_as_json(cli, old, steps):
    receipt = json.loads(cli("upgrade", old.url, "--format", "json").stdout)
    facts = [receipt[key] for key in ("action", "from_version", "to_version", "backup", "dry_run")]
    assert facts == ["upgraded", 1, 3, None, False]
    last = receipt["steps"][-1]
    assert last["rows"] == {"scores": [3, 2], "tags": [0, 0]}
    assert (last["counts"], last["rows_changed"], type(last["seconds"])) == ({"blank": 2}, 1, float)


def test_a_failed_upgrade_fails_the_command(cli, old, tmp_path):
    project(tmp_path, STARRED, 2, {"2.sql": ""})
    for flags in [["--dry-run"], []] if old.transactional_ddl else [[]]:
        result = cli("upgrade", old.url, *flags)
        assert (result.exit_code, "column stars is missing" in result.output) == (3, True)


def test_progress_names_each_stage_and_counts_rows(old):
    lines = []
    layout = with_steps(lambda step: list(step.batches("scores", size=2)))
    upgrade_layout(old.url, layout, progress=lines.append)
    assert lines == [
        "upgrades[2]",
        "upgrades[2]: scores: 2 rows",
        "upgrades[2]: scores: 3 rows",
        "verifying",
    ]


def test_a_dry_run_does_it_all_and_leaves_no_trace(cli, old, new_site, steps):
    sites = old, new_site()
    before = [site.contents() for site in sites]
    result = cli("upgrade", *(site.url for site in sites), "--dry-run", "--create")
    for line in "would be upgraded", "CREATE TABLE tags", "be initialised":
        assert line in result.stdout
    assert ("scores: from 3 to 2" in result.stdout) == old.transactional_ddl
    assert upgrade_layout(old.url, Layout.load("statements"), dry_run=True).action == "upgraded"
    assert [site.contents() for site in sites] == before


def test_a_dry_run_adopts_nothing(site):
    site.run(STARRED.partition(";")[0], ADD_STARS)
    before = site.contents()
    receipt = upgrade_layout(site.url, with_steps(ADD_STARS, statements=STARRED), dry_run=True)
    assert (receipt.action, site.contents()) == ("adopted", before)


@pytest.mark.parametrize("first_line", ["", "-- transaction: none"])
def test_a_dry_run_has_the_sql_and_finds_a_loss_in_the_real_rows(old, first_line):
    before, step = old.contents(), f"{first_line}\n{ADD_STARS}"
    receipt = upgrade_layout(old.url, with_steps(step, statements=STARRED), dry_run=True)
    assert (receipt.statements, old.contents()) == ((ADD_STARS,), before)
    drop = "ALTER TABLE scores DROP COLUMN points;"
    layout = with_steps(step + drop, statements=STARRED + drop)
    refused(old, layout, "scores.points was dropped with 3 values", dry_run=True)
