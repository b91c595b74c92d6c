"""A drifted store is brought back to its own version, or refused unchanged."""

import re
import shlex
from functools import partial

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.contract.refusals import refusal_of
from tests.contract.scores import (
    ADD_STARS,
    ADD_TAGS,
    BUMP,
    ROWS,
    SCORES,
    UNTOUCHED,
    V1,
    points,
    with_steps,
)
from tests.contract.test_plan import KINDS, TRIGGERS
from tests.support.projects import project

INDEX = "CREATE INDEX ranked ON scores (points);"
VIEW = "CREATE VIEW best AS SELECT id FROM scores WHERE points > 15;"
RICH = SCORES + ADD_STARS + INDEX + VIEW


def drop_index(site, name="ranked"):
    return f"DROP INDEX {name}" + " ON scores" * (site.engine == "mysql")


def filled(site, layout, *drift):
    ensure_layout(site.url, layout)
    site.run(ROWS, *drift)
    return layout


def repaired(site, layout, **keywords):
    receipt = repair_layout(site.url, layout, **keywords)
    assert check_layout(site.url, layout).verdict == "compatible"
    assert points(site) == UNTOUCHED
    return receipt


def refused(site, layout, **keywords):
    return str(refusal_of(site, layout, partial(repair_layout, **keywords)))


def test_objects_that_hold_no_values_are_put_back_without_a_word(site):
    layout = filled(site, Layout(RICH), drop_index(site), "DROP VIEW best")
    site.run(VIEW.replace("15", "25"), "CREATE INDEX stray ON scores (stars)")
    receipt = repaired(site, layout)
    assert (receipt.action, receipt.to_version) == ("repaired", 1)
    assert site.rows("best") == [(2,), (3,)]
    assert repaired(site, layout).action == "current"


def test_a_dry_run_prints_the_sql_and_changes_nothing(site):
    layout = filled(site, Layout(RICH), drop_index(site))
    before = site.contents()
    text = str(repair_layout(site.url, layout, dry_run=True))
    assert re.search(r"(?s)would be repaired.*INDEX .?ranked.*was not changed", text)
    assert site.contents() == before
    site.run("ALTER TABLE scores DROP COLUMN stars")
    assert re.search(
        r"(?s)--create-missing.*ADD COLUMN .?stars", refused(site, layout, dry_run=True)
    )


@pytest.mark.parametrize(
    ("drift", "name"),
    [
        ([ADD_STARS, "UPDATE scores SET stars = 5 WHERE id = 1"], "scores.stars"),
        ([ADD_TAGS, "INSERT INTO tags VALUES (1, 'a')"], "tags"),
    ],
)
def test_a_value_is_lost_only_where_it_is_named(site, drift, name):
    layout = filled(site, Layout(SCORES + INDEX), drop_index(site), *drift)
    assert f"--allow-loss {name}" in refused(site, layout, allow_loss=["scores.points"])
    spelled = name if site.engine == "mysql" else name.upper()  # as the engine would take it
    assert name in repaired(site, layout, allow_loss=[spelled]).steps[0].dropped


def test_going_back_from_a_finished_upgrade_does_not_have_its_writes_made_again(old, tmp_path):
    upgrade_layout(old.url, layout := with_steps(BUMP + INDEX, statements=SCORES + INDEX))
    folder = project(tmp_path, SCORES + INDEX, 2, {"2.sql": BUMP + INDEX}, {1: SCORES})
    repair_layout(old.url, Layout.load(folder), version=1, scratch=old.scratch)
    with pytest.raises(UpgradeError, match="a repair puts no values back"):
        upgrade_layout(old.url, layout)
    assert points(old) == [11, 21, 31]


def test_what_holds_no_value_may_go(site):
    repaired(site, filled(site, V1, ADD_STARS, ADD_TAGS))


def test_a_conversion_that_changes_a_value_is_refused_before_anything_else_is_done(site):
    layout = filled(site, Layout(SCORES + "CREATE TABLE codes (code INTEGER);" + VIEW))
    site.run("DROP VIEW best", "CREATE INDEX stray ON scores (points)", "DROP TABLE codes")
    site.run("CREATE TABLE codes (code VARCHAR(9))", "INSERT INTO codes VALUES ('007')")
    assert re.search(r"1 value differs.*--allow-loss codes\.code", refused(site, layout))
    repaired(site, layout, allow_loss="codes.code")
    assert site.rows("codes") == [(7,)]


@pytest.mark.parametrize("drift", ["DROP TABLE tags", "ALTER TABLE scores DROP COLUMN stars"])
def test_a_missing_table_or_column_is_created_only_on_request(site, drift):
    layout = filled(site, Layout(SCORES + ADD_STARS + ADD_TAGS), drift)
    assert "--create-missing" in refused(site, layout)
    repaired(site, layout, create_missing=True)


def test_a_required_column_is_not_filled_with_invented_values(site):
    layout = filled(site, V1, "ALTER TABLE scores DROP COLUMN points")
    assert "3 rows break NOT NULL" in refused(site, layout, create_missing=True)


def test_a_column_that_was_renamed_by_hand_is_pointed_out(site):
    layout = filled(site, V1, "ALTER TABLE scores RENAME COLUMN points TO total")
    assert "If it is points under another name, rename it back" in refused(site, layout)


@pytest.mark.parametrize(
    ("constraint", "bad"),
    [
        (" NOT NULL", [(2, None)]),
        (", UNIQUE (n)", [(2, 1), (1, 1)]),
        (", CHECK (n > 0)", [(2, -1)]),
        (", FOREIGN KEY (n) REFERENCES scores (id)", [(2, 9)]),
    ],
)
def test_rows_that_break_a_constraint_are_counted_and_a_query_finds_them(site, constraint, bad):
    table = "CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY, n INTEGER{});"
    layout = filled(site, Layout(SCORES + INDEX + table.format(constraint)), drop_index(site))
    value = "NULL" if bad[0][1] is None else bad[0][1]
    site.run("DROP TABLE t", table.format(""), f"INSERT INTO t VALUES (1, 1), (2, {value}), (3, 3)")
    count, query = re.search(
        r"(\d+) rows? breaks? .*\n +(SELECT .*);", refused(site, layout)
    ).groups()
    assert (int(count), sorted(row[:2] for row in site.run(query))) == (len(bad), sorted(bad))
    site.run("DELETE FROM t WHERE id = 2")
    repaired(site, layout)


def test_tolerated_extras_and_other_owners_objects_stay(site):
    keys = {"owns": ["scores"], "tolerate": ["extra-column", "extra-index"]}
    layout = filled(site, Layout(SCORES, **keys), "DROP TABLE scores")
    site.run(SCORES.replace("points INTEGER NOT NULL", "points INTEGER, stars INTEGER"), ROWS)
    site.run("UPDATE scores SET stars = id", INDEX, VIEW, "CREATE TABLE theirs (a INTEGER)")
    kept = [d for d in check_layout(site.url, layout).differences if d.tolerated]
    repaired(site, layout)
    assert list(check_layout(site.url, layout).differences) == kept
    assert site.rows("scores") == [(1, 10, 1), (2, 20, 2), (3, 30, 3)]
    assert site.tables() >= {"best", "theirs"}


def test_an_older_store_goes_back_to_its_own_version_and_can_then_be_upgraded(site, cli, tmp_path):
    filled(site, Layout(SCORES + INDEX), drop_index(site))
    steps, snapshots = {"0002_x.sql": ADD_STARS}, {1: SCORES + INDEX}
    layout = Layout.load(project(tmp_path, SCORES + INDEX + ADD_STARS, 2, steps, snapshots))
    result = cli("repair", site.url)
    assert (result.exit_code, "repaired as version 1" in result.output) == (3, True)
    assert upgrade_layout(site.url, layout).action == "upgraded"


def test_a_headerless_store_needs_its_version(site):
    site.run(SCORES, ROWS)
    layout = Layout(SCORES + INDEX)
    assert "--version N" in refused(site, layout)
    assert repaired(site, layout, version=1).from_version is None


def test_a_migration_tools_table_is_not_taken_for_an_empty_extra(site):
    site.run(SCORES, ROWS, "CREATE TABLE alembic_version (version_num VARCHAR(32))")
    assert 'ignore = ["alembic_version"]' in refused(site, V1, version=1)
    repaired(site, Layout(SCORES, ignore=["alembic_version"]), version=1)
    assert "alembic_version" in site.tables()


def test_a_store_that_was_rolled_back_by_hand_is_stamped_with_the_version_given(site, tmp_path):
    steps, snapshots = {"0002_x.sql": ADD_STARS}, {1: SCORES}
    layout = Layout.load(project(tmp_path, SCORES + ADD_STARS, 2, steps, snapshots))
    filled(site, layout, "ALTER TABLE scores DROP COLUMN stars")
    repair_layout(site.url, layout, version=1)
    assert check_layout(site.url, V1).verdict == "compatible"
    assert "runs no steps" in refused(site, layout, version=2, create_missing=True)
    with pytest.raises(InvalidLayoutError, match="no snapshot of version 7"):
        repair_layout(site.url, layout, version=7)


@pytest.mark.parametrize("theirs", [{"version": 2}, {"name": "other"}, {"record_format": "x"}])
@pytest.mark.parametrize("version", [None, 1])
def test_a_newer_store_and_another_layouts_are_refused(site, theirs, version):
    filled(site, Layout(SCORES + INDEX, **theirs))
    error = refusal_of(site, V1, partial(repair_layout, version=version, allow_loss=["scores"]))
    assert isinstance(error, IncompatibleStoreError)


def test_a_fresh_store_is_not_initialised(site):
    with pytest.raises(IncompatibleStoreError, match="fresh"):
        repair_layout(site.url, V1, version=1, create_missing=True)
    assert check_layout(site.url, V1).verdict == "fresh"


def test_the_gate_never_repairs_and_its_refusal_has_a_command_that_does(site, cli, tmp_path):
    layout = filled(site, Layout.load(project(tmp_path / "my app", RICH, 1)), drop_index(site))
    error = refusal_of(site, layout)
    assert isinstance(error, LayoutDriftError)
    [command] = re.findall(r"(?m)^  layout (repair .*)", str(error))
    words = shlex.split(command)
    assert cli(words[0], site.url if "***" in words[1] else words[1], *words[2:]).exit_code == 0
    assert check_layout(site.url, layout).verdict == "compatible"


def test_a_store_of_an_unreleased_version_follows_its_edited_statements(site):
    filled(site, Layout(SCORES + INDEX, version=2))
    repaired(site, Layout(SCORES + ADD_STARS + VIEW, version=2), create_missing=True)


@only_where(is_server=True)
def test_a_repair_needs_no_scratch_area(site):
    layout = filled(site, Layout(SCORES + INDEX), drop_index(site))
    assert repair_layout(site.limited(may_write=True), layout).action == "repaired"


@only_where(backups=True)
def test_a_backup_has_the_store_as_it_was(site, tmp_path):
    layout = filled(site, V1, ADD_STARS, "UPDATE scores SET stars = 1")
    receipt = repaired(site, layout, allow_loss=["scores.stars"], backup=tmp_path / "before.db")
    assert check_layout(receipt.backup, Layout(SCORES + ADD_STARS)).verdict == "compatible"


@only_where(backups=False)
def test_a_backup_that_cannot_be_taken_stops_the_repair(site, tmp_path):
    layout = filled(site, V1, INDEX)
    with pytest.raises(InvalidLayoutError, match="backup is for SQLite only"):
        repair_layout(site.url, layout, backup=tmp_path)
    assert check_layout(site.url, layout).reason == "drift"


def test_the_seeds_of_a_missing_table_do_not_fire_their_trigger_a_second_time(site):
    trigger = TRIGGERS[site.engine].replace("points = 0", "points = points + 1")
    seeded = SCORES + KINDS + trigger + "INSERT INTO kinds VALUES (1, 'plain');"
    repaired(site, filled(site, Layout(seeded), "DROP TABLE kinds"), create_missing=True)
    assert site.rows("kinds") == [(1, "plain")]


def test_a_later_version_with_other_records_is_not_stamped(site, tmp_path):
    filled(site, V1)
    folder = project(tmp_path, SCORES, 2, snapshots={1: SCORES}, manifest='record_format = "x"')
    assert "runs no steps" in refused(site, Layout.load(folder), version=2)


@pytest.mark.parametrize("writes", ["", "UPDATE scores SET stars = 0;"])
def test_a_store_from_another_branch_is_shown_a_way_that_keeps_its_values(
    site, cli, tmp_path, writes
):
    steps = {"0002_x.sql": ADD_TAGS, "0003_x.sql": ADD_STARS + writes}
    frozen = {1: SCORES, 2: SCORES + ADD_TAGS}
    project(tmp_path, SCORES + ADD_TAGS + ADD_STARS, 3, steps, frozen)
    ensure_layout(site.url, Layout(SCORES + ADD_STARS, version=2))
    site.run("INSERT INTO scores VALUES (1, 10, 5)")
    scratch = ["--scratch", site.scratch] if site.is_server else []
    for verb in "upgrade", "repair":
        advice = cli(verb, site.url, *scratch).output
        command = next(line for line in advice.splitlines() if line.startswith("  layout "))
        assert "--version 3" in command
    if writes:
        site.run(ADD_TAGS)
    assert cli(*shlex.split(command)[1:]).exit_code == 0
    assert cli("check", site.url, *scratch).exit_code == 0
    assert site.rows("scores") == [(1, 10, 5)]
