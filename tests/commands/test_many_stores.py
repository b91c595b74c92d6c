import json
import os
import shutil

import pytest

from tests.support.stores import run_sql, write_files


@pytest.fixture(autouse=True)
def fleet(cli, tmp_path):
    write_files(tmp_path, {"statements/a.sql": "CREATE TABLE t (a)", "fleet/eu/notes.txt": "text"})
    cli("init", "fleet/good.db")
    for name in "eu/drift1.db", "drift2.sqlite", "newer.db":
        shutil.copy("fleet/good.db", f"fleet/{name}")
    for name in "eu/drift1.db", "drift2.sqlite":
        run_sql(f"fleet/{name}", "ALTER TABLE t ADD b")
    run_sql("fleet/newer.db", "UPDATE _layout_header SET layout_version = 2")
    write_files(tmp_path, {"fleet/good.db-shm": "", "fleet/empty.db": ""})
    os.mkfifo("fleet/pipe.db")


def stores_in(result):
    return [json.loads(line)["store"] for line in result.stdout.splitlines()]


def test_only_problems_are_printed_grouped_and_counted(cli, snapshot):
    result = cli("check", "fleet")
    assert (result.exit_code, result.stdout) == (1, snapshot)


def test_stores_that_fail_alike_are_listed_under_one_message(cli, tmp_path):
    for name in "a.db", "b: c.db":
        shutil.copy("fleet/good.db", name)
    assert cli("snapshot").exit_code == 0
    step = {"upgrades/0002_fail.sql": "INSERT INTO nowhere VALUES (1)"}
    write_files(tmp_path / "statements", {"layout.toml": "version = 2", **step})
    output = cli("upgrade", "a.db", "b: c.db").stdout
    headline, *listed = output.splitlines()[:3]
    assert headline.startswith("2 stores: upgrade failed: "), output
    assert listed == ["    a.db", "    b: c.db"]


def test_json_has_a_line_for_every_store(cli):
    lines = map(json.loads, cli("check", "fleet", "--format", "json").stdout.splitlines())
    assert {os.path.basename(line["store"]): line["verdict"] for line in lines} == {
        "drift1.db": "corrupt",
        "drift2.sqlite": "corrupt",
        "empty.db": "fresh",
        "good.db": "compatible",
        "newer.db": "incompatible",
        "pipe.db": None,
    }


@pytest.mark.parametrize(
    "arguments",
    ["check", "check --format github", "diff", "diff --against fleet/good.db --format json"],
)
def test_jobs_change_nothing_in_the_output(cli, arguments):
    words = [*arguments.split(), "-", "fleet", "postgress://mistyped"]
    stores = "fleet/good.db\nfleet/newer.db\nfleet/drift2.sqlite\n" * 40  # so that they are batched
    alone, together = (cli(*words, "--jobs", jobs, input=stores) for jobs in (1, 2))
    assert (together.exit_code, together.output) == (alone.exit_code, alone.output)
    assert "fleet/drift2.sqlite" in together.stdout


def test_the_gravest_exit_code_wins(cli):
    stores = [
        f"fleet/{name}" for name in ("good.db", "empty.db", "pipe.db", "newer.db", "drift2.sqlite")
    ]
    assert [cli("check", *stores[:count]).exit_code for count in range(1, 6)] == [0, 4, 5, 3, 1]
    assert cli("check", *stores[:2], "--allow-fresh").exit_code == 0


@pytest.mark.parametrize(
    "arguments",
    [["fleet", "--glob", "good*"], ["fleet/good*"], ["fleet/good.db", "fleet/good.db-shm"]],
)
def test_side_files_are_not_stores(cli, arguments):
    assert stores_in(cli("check", *arguments, "--format", "json")) == ["fleet/good.db"]


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\0"])
def test_paths_come_from_standard_input(cli, separator):
    paths = ["fleet/good.db", "with space.db"]
    result = cli("check", "-", "--format", "json", input=separator.join([*paths, ""]))
    assert stores_in(result) == paths


@pytest.mark.parametrize(
    "arguments", [["fleet", "--glob", "*.x"], ["fleet/*.x"], ["statements"], ["-"]]
)
def test_matching_nothing_is_an_error(cli, arguments):
    result = cli("check", *arguments, input="")
    assert (result.exit_code, result.stdout) == (2, "")


def test_diff_takes_many_stores_and_another_store_as_its_standard(cli):
    result = cli("diff", "fleet/good.db", "fleet/newer.db", "fleet/drift2.sqlite")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (
        1,
        "3 stores: 1 different, 2 matching",
    )
    assert cli("diff", "fleet/eu", "--against", "fleet/drift2.sqlite").exit_code == 0
    result = cli("diff", "fleet/good.db", "--against", "fleet/drift2.sqlite")
    assert "table t, column b is missing\n" in result.stdout


def test_a_mistyped_url_does_not_stop_the_rest_or_show_its_password(cli):
    result = cli("check", "postgress://me:s3cr@t@host/db", "host=a password=s3cr", "fleet/good.db")
    assert result.exit_code == 2
    assert result.output.endswith("3 stores: 1 compatible, 2 not checked\n")
    assert "s3cr" not in result.output


def test_a_folder_gives_each_store_once_whatever_its_case(cli):
    os.mkdir("more")
    shutil.copy("fleet/good.db", "more/.A.DB")
    for name, target in {"loop": ".", "again.db": ".A.DB", "gone.db": "nowhere"}.items():
        os.symlink(target, f"more/{name}")
    assert stores_in(cli("check", "more", "--format", "json")) == ["more/.A.DB"]
    assert stores_in(cli("check", "fleet/goo?.db", "--format", "json")) == ["fleet/good.db"]


def test_annotations_are_escaped(cli, tmp_path):
    write_files(tmp_path, {"a,b:c.sql": "\nCREATE TABLE t (a DEFAULT '5%')"})
    first = cli("diff", "fleet/good.db", "-l", "a,b:c.sql", "--format", "github").stdout.split(
        "\n"
    )[0]
    assert first == (
        "::error file=a%2Cb%3Ac.sql,line=2,title=fleet/good.db%3A different"
        "::table t, column a%0A  expected  DEFAULT '5%25'%0A  found     (nothing)"
    )
