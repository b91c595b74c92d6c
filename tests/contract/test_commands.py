import json
import re

import pytest

from tests.contract.abilities import only_where
from tests.contract.notes import ADD_PAGES, STATEMENTS, scratch_arguments, script
from tests.contract.scores import (
    SCORES,
)
from tests.support.projects import project
from tests.support.stores import write_files


def test_exit_codes_follow_the_verdict(site, cli, tmp_path):
    write_files(tmp_path, {"statements/notes.sql": script()})
    codes = [cli(verb, site.url).exit_code for verb in ("check", "init", "check", "init")]
    assert codes == [4, 0, 0, 0]
    site.run(ADD_PAGES)
    result = cli("check", site.url, "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["reason"]) == (1, "drift")
    assert cli("diff", site.url, *scratch_arguments(site)).exit_code == 1


def test_a_dump_starts_a_layout_that_adopts_its_store_and_makes_its_twin(new_site, cli):
    site, twin = new_site(), new_site()
    site.run(*STATEMENTS)
    scratch = scratch_arguments(site)
    assert cli("dump", site.url, "--output", "statements").exit_code == 0
    assert cli("adopt", site.url, *scratch).exit_code == 0
    assert cli("init", twin.url).exit_code == 0
    assert "_layout_header" not in cli("dump", twin.url).stdout
    assert cli("diff", twin.url, "--against", site.url, *scratch).exit_code == 0


@pytest.mark.parametrize(
    ("command", "option"),
    [
        *((command, "bogus=1") for command in ("check", "diff", "adopt", "upgrade")),
        *(("check", option) for option in ("port=x", "connect_timeout=x", "%zz")),
    ],
)
@only_where(is_server=True)
def test_a_wrong_url_is_reported_and_does_not_stop_the_rest(site, cli, tmp_path, command, option):
    project(tmp_path, SCORES, 1)
    cli("init", "good.db")
    result = cli(command, f"{site.url}&{option}", "good.db", "--format", "json")
    wrong, good = map(json.loads, result.stdout.splitlines())
    assert wrong["error"]
    assert (good["store"], good.get("error")) == ("good.db", None)
    assert result.exit_code in (2, 5)


@only_where(is_server=True)
def test_a_url_without_a_database_does_not_stop_the_rest(site, cli, tmp_path):
    project(tmp_path, SCORES, 1)
    cli("init", "good.db")
    result = cli("check", re.sub(r"@/\w+", "@/", site.url), "good.db")
    assert "2 stores: 1 compatible" in result.output


def test_upgrade_creates_a_store_only_when_told_to(site, cli, tmp_path):
    project(tmp_path, SCORES, 1)
    before = site.contents()
    result = cli("upgrade", site.url)
    assert (result.exit_code, "--create" in result.output, site.contents()) == (4, True, before)
    assert cli("upgrade", site.url, "--create").exit_code == 0
    assert "scores" in site.tables()
