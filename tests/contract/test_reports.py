"""A report says where each difference is, and says it once."""

import json

import pytest

from layout import InvalidLayoutError, Layout, check_layout, ensure_layout
from tests.contract.scores import SCORES, V1
from tests.support.stores import write_files

TRIGGER = {
    "sqlite": ["CREATE TRIGGER g AFTER INSERT ON scores BEGIN SELECT 1; END"],
    "mysql": ["CREATE TRIGGER g AFTER INSERT ON scores FOR EACH ROW SET @a = 1"],
    "postgres": [
        "CREATE TRIGGER g BEFORE UPDATE ON scores FOR EACH ROW "
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()"
    ],
}


def test_an_extra_trigger_or_index_names_its_table(old, cli, tmp_path):
    old.run(*TRIGGER[old.engine], "CREATE INDEX extra ON scores (points)")
    write_files(tmp_path, {"statements/a.sql": SCORES})
    found = json.loads(cli("check", old.url, "--format", "json").stdout)["differences"]
    assert [each["table"] or each["name"] for each in found] == ["scores", "scores"]
    assert all("scores" in str(each) for each in check_layout(old.url, V1).differences)


@pytest.mark.parametrize("flavour", ["postgres"])
def test_a_difference_that_many_tables_have_is_listed_once(site):
    (trigger,), names = TRIGGER["postgres"], [f"t{number:02}" for number in range(12)]
    layout = Layout([f"CREATE TABLE {t} (a int); {trigger.replace('scores', t)}" for t in names])
    ensure_layout(site.url, layout)
    site.run(*(f"ALTER TABLE {table} DISABLE TRIGGER g" for table in names))
    report = check_layout(site.url, layout)
    assert [each.table for each in report.differences] == names
    assert str(report).count("trigger g") == 1
    assert "t00, t01, t02, t03, t04, t05, t06, t07, t08, t09 and 2 more" in str(report)


@pytest.mark.parametrize("flavour", ["postgres"])
def test_an_enums_new_value_in_a_later_file_loads_or_gets_a_way_out(site):
    files = [
        "CREATE TYPE mood AS ENUM ('a')",
        "ALTER TYPE mood ADD VALUE 'b'",
        "CREATE TABLE t (m mood DEFAULT 'b')",
    ]
    if int(site.run("SHOW server_version_num")[0][0]) >= 170000:
        assert ensure_layout(site.url, Layout(files)).created
        return
    with pytest.raises(InvalidLayoutError, match=r"(?s)<statement 3>:1.*in its CREATE TYPE"):
        ensure_layout(site.url, Layout(files))
