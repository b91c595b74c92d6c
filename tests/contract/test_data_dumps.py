"""The manual's commands load a store's rows into one that has just been initialised."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from layout import check_layout, ensure_layout
from tests.contract.scores import ROWS, V1

MANUAL = (Path(__file__).parents[2] / "docs" / "upgrading.md").read_text()
SECTION = MANUAL.partition("## Load rows into a new store")[2].partition("\n## ")[0]
PROGRAMS = {"sqlite": "sqlite3", "postgres": "pg_dump", "mariadb": "mysqldump"}


def command_for(program, old, new):
    (command,) = re.findall(rf"^{program} .*$", SECTION, re.MULTILINE)
    if program == "sqlite3":
        names = [site.url.removeprefix("sqlite:///") for site in (old, new)]
        command = command.replace("TABLES", " ".join(set(old.tables()) - {"_layout_header"}))
    else:
        names = [site.run(site.name_query)[0][0] for site in (old, new)]
    if program == "pg_dump":
        names = [f"'{site.url}'" for site in (old, new)]
    if program == "mysqldump":
        (socket,) = parse_qs(urlsplit(old.url).query)["unix_socket"]
        command = re.sub(r"(mysql(dump)?) ", rf"\1 --no-defaults -uroot -S {socket} ", command)
    return command.replace("OLD", names[0]).replace("NEW", names[1])


@pytest.mark.parametrize("flavour", PROGRAMS)
def test_a_dump_of_the_rows_loads_into_a_new_store(flavour, new_site, servers):
    if not shutil.which(program := PROGRAMS[flavour]):
        pytest.skip(f"{program} is not installed")
    old, new = (new_site() if flavour == "sqlite" else servers(flavour).new_site() for _ in "12")
    for site in old, new:
        ensure_layout(site.url, V1)
    old.run(ROWS)
    subprocess.run(["bash", "-o", "pipefail", "-c", command_for(program, old, new)], check=True)
    assert new.rows("scores") == old.rows("scores") != []
    assert check_layout(new.url, V1).verdict == "compatible"
