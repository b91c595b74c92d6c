"""A draft reaches the layout, and waits for its author wherever a value is at stake."""

import pytest

from layout import UpgradeError, check_layout
from tests.contract.abilities import only_where
from tests.contract.drafts import points_in
from tests.contract.refusals import refused
from tests.contract.scores import ADD_STARS, ADD_TAGS, ROWS, SCORES, UNTOUCHED, points

RENAMED = SCORES.replace("points", "total")
KINDS = "CREATE TABLE kinds (id INTEGER NOT NULL PRIMARY KEY, kind VARCHAR(10));"
TRIGGERS = {
    "sqlite": "CREATE TRIGGER wipe AFTER INSERT ON kinds BEGIN UPDATE scores SET points = 0; END;",
    "mysql": "CREATE TRIGGER wipe AFTER INSERT ON kinds FOR EACH ROW UPDATE scores SET points = 0;",
    "postgres": """CREATE FUNCTION wipe() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN UPDATE scores SET points = 0; RETURN NULL; END';
        CREATE TRIGGER wipe AFTER INSERT ON kinds FOR EACH ROW EXECUTE FUNCTION wipe();""",
}


def test_additions_need_no_confirmation_and_keep_the_rows(app):
    more = "CREATE INDEX by_stars ON scores (stars); CREATE VIEW best AS SELECT stars FROM scores;"
    draft = app.change(SCORES, SCORES + ADD_STARS + ADD_TAGS + more, ROWS).draft()
    assert (points_in(draft), "hazard" in draft) == ([], False)
    assert app.upgrade().action == "upgraded"
    assert points(app.site) == UNTOUCHED
    assert app.run("plan", "--write").exit_code == 2


def test_what_depends_on_a_changed_object_is_made_again(app):
    views = "CREATE VIEW a AS SELECT {} FROM scores; CREATE VIEW b AS SELECT points FROM a;"
    wider = SCORES.replace("points INTEGER", "points BIGINT")
    app.change(SCORES + views.format("id, points"), wider + views.format("points"), ROWS)
    assert points_in(app.draft()) == []
    app.upgrade()
    assert app.site.rows("b") == [(10,), (20,), (30,)]


@pytest.mark.parametrize(
    ("statements", "point"),
    [
        (RENAMED.replace(" NOT NULL)", ")"), "--rename scores.points=total"),
        (SCORES.replace("scores", "marks"), "--rename scores=marks"),
        (SCORES.replace("points INTEGER", "points VARCHAR(9)"), "values may be converted"),
        (SCORES + "INSERT INTO scores VALUES (0, 0);", "seed rows of scores"),
    ],
)
def test_what_could_lose_or_change_a_value_waits_for_the_author(app, statements, point):
    [found] = points_in(app.change(SCORES, statements, ROWS).draft())
    assert point in found
    refused(app.site, app.layout, "confirm: ", scratch=app.site.scratch)
    assert points_in(app.draft("--amend", "--accept")) == []
    assert app.upgrade().action == "upgraded"


def test_a_rename_keeps_the_values_and_what_hangs_on_them(app):
    rest = "CREATE INDEX ranked ON {} ({}); CREATE VIEW best AS SELECT {} AS n FROM {};"
    before = SCORES + rest.format("scores", "points", "points", "scores")
    after = RENAMED.replace("scores", "marks") + rest.format("marks", "total", "total", "marks")
    app.change(before, after, ROWS)
    assert points_in(app.draft("--rename", "marks.points=total", "--rename", "scores=marks")) == []
    app.upgrade()
    assert app.site.rows("best") == [(10,), (20,), (30,)]


def test_two_columns_may_change_names(app):
    table = "CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY, {} INTEGER, {} INTEGER);"
    app.change(table.format("a", "b"), table.format("b", "a"), "INSERT INTO t VALUES (1, 2, 3)")
    app.draft("--rename", "t.a=b", "--rename", "t.b=a")
    app.upgrade()
    assert app.site.run("SELECT a, b FROM t") == [(3, 2)]


@pytest.mark.parametrize(
    ("rename", "complaint"),
    [("points", "OLD=NEW"), ("scores.pints=total", '"points"'), ("scores.points=totl", '"total"')],
)
def test_a_rename_that_does_not_fit_is_an_error(app, rename, complaint):
    result = app.change(SCORES, RENAMED).run("plan", "--rename", rename)
    assert (result.exit_code, complaint in result.output) == (2, True)


def test_values_follow_a_rename_among_the_statements(app):
    later = "ALTER TABLE scores RENAME COLUMN points TO total; ALTER TABLE scores ADD points INT;"
    assert points_in(app.change(SCORES, SCORES + later, ROWS).draft()) == []
    app.upgrade()
    assert app.site.rows("scores") == [(1, 10, None), (2, 20, None), (3, 30, None)]


def test_seeds_run_before_a_trigger_that_follows_them(app):
    seed = "INSERT INTO kinds VALUES (1, 'plain');"
    app.change(SCORES, SCORES + KINDS + seed + TRIGGERS[app.site.engine], ROWS)
    assert points_in(app.draft()) == []
    app.upgrade()
    assert (points(app.site), app.site.rows("kinds")) == (UNTOUCHED, [(1, "plain")])


def test_a_seed_that_fires_a_trigger_on_stored_rows_is_a_point_to_confirm(app):
    seed = "INSERT INTO kinds VALUES (1, 'plain');"
    app.change(SCORES, SCORES + KINDS + TRIGGERS[app.site.engine] + seed, ROWS)
    assert points_in(app.draft()) == ["the seed rows of kinds fire wipe, which may change scores"]


@pytest.mark.parametrize(
    "statements",
    [
        "CREATE TABLE kinds AS SELECT 1 AS id, 2 AS kind;",
        KINDS.replace("VARCHAR(10)", "INTEGER") + "INSERT INTO kinds SELECT 1, 2;",
        """CREATE TABLE kinds (id INTEGER); INSERT INTO kinds VALUES (1);
        ALTER TABLE kinds ADD kind INTEGER; UPDATE kinds SET kind = 2;""",
    ],
)
def test_a_new_table_gets_its_seeds_however_they_are_written(app, statements):
    assert points_in(app.change(SCORES, SCORES + statements).draft()) == []
    app.upgrade()
    assert app.site.rows("kinds") == [(1, 2)]


@only_where(transactional_ddl=True)
def test_a_seed_may_begin_with_with(app):
    seed = "WITH one AS (SELECT 1 AS n) INSERT INTO kinds SELECT n, 'plain' FROM one;"
    app.change(SCORES, SCORES + KINDS + seed).draft()
    app.upgrade()
    assert app.site.rows("kinds") == [(1, "plain")]


def test_changed_seeds_bring_only_their_news_and_move_the_version_marker(app):
    seeded = KINDS + "CREATE TABLE meta (v INTEGER); INSERT INTO meta VALUES ({});"
    seeded += "INSERT INTO kinds VALUES (1, 'a'), {};"
    before, after = seeded.format(1, "(2, 'b')"), seeded.format(2, "(2, 'B'), (3, 'c')")
    manifest = 'version_query = "SELECT v FROM meta"'
    app.change(before, after, "INSERT INTO kinds VALUES (9, 'own')", manifest=manifest)
    app.draft("--accept")
    app.upgrade()
    assert app.site.rows("kinds") == [(1, "a"), (2, "B"), (3, "c"), (9, "own")]


def test_amend_drafts_again_and_remembers_the_renames(app):
    app.change(SCORES, RENAMED, ROWS).draft("--rename", "scores.points=total")
    assert app.run("snapshot").exit_code == 0
    app.edit(RENAMED + ADD_STARS)
    assert "layout plan --amend" in app.run("plan").output
    assert points_in(app.draft("--amend")) == []
    app.upgrade()
    assert app.site.rows("scores")[0] == (1, 10, None)


@only_where(is_server=False)
def test_amend_leaves_an_edited_step_alone_but_a_confirmation_is_no_edit(app):
    draft = app.change(SCORES, SCORES.replace("scores", "marks")).draft()
    confirmed = "".join(line for line in draft.splitlines(True) if "confirm: " not in line)
    app.step.write_text(confirmed.replace("unaccepted ", ""))
    assert app.draft("--amend") == draft
    app.step.write_text(edited := f"{draft}DELETE FROM marks;\n")
    result = app.run("plan", "--amend")
    assert (result.exit_code, "has edits of yours" in result.output) == (2, True)
    assert app.step.read_text() == edited


@pytest.mark.parametrize("has_header", [True, False])
def test_a_draft_may_start_from_a_real_store(app, tmp_path, has_header):
    app.change(SCORES, SCORES + ADD_STARS + ADD_TAGS, ROWS, ADD_STARS)
    (tmp_path / "snapshots/main/v1.sql").unlink()
    app.site.run("SELECT 1" if has_header else "DROP TABLE _layout_header")
    before = app.site.contents()
    draft = app.draft("--from", app.site.url)
    assert app.site.contents() == before
    assert ("tags" in draft, "stars" in draft) == (True, False)
    assert app.step.stem == ("0002_from_version_1" if has_header else "legacy")
    app.upgrade()
    assert check_layout(app.site.url, app.layout).verdict == "compatible"


def test_a_draft_stops_at_a_value_that_it_would_change_unasked(app):
    app.change(SCORES, SCORES + ADD_STARS, ROWS).draft()
    app.step.write_text(app.step.read_text() + "UPDATE scores SET points = 0;")
    with pytest.raises(UpgradeError, match=r"scores\.points: 3 values differ"):
        app.upgrade()


SEEDED = KINDS + "INSERT INTO kinds (id, kind) VALUES (1, 'a'), (2, 'b');"


@pytest.mark.parametrize(
    ("statements", "rename", "table"),
    [
        (SEEDED.replace("kinds", "sorts"), "kinds=sorts", "sorts"),
        (SEEDED.replace(" kind", " label").replace("labels", "kinds"), "kinds.kind=label", "kinds"),
    ],
)
def test_seeds_that_only_follow_a_rename_have_not_changed(app, statements, rename, table):
    app.change(SEEDED, statements, "UPDATE kinds SET kind = 'own' WHERE id = 2")
    assert points_in(app.draft("--rename", rename)) == []
    app.upgrade()
    assert app.site.rows(table) == [(1, "a"), (2, "own")]


@pytest.mark.parametrize("rename", ["TO sorts", "COLUMN kind TO label"])
def test_a_seed_that_a_draft_cannot_carry_is_a_point_to_confirm(app, rename):
    app.change(SCORES, f"{SCORES}{SEEDED}ALTER TABLE kinds RENAME {rename};")
    [point] = points_in(app.draft())
    assert "writes rows, and is left out" in point


def test_a_table_may_lose_every_column_that_it_had(app):
    app.change("CREATE TABLE t (a TEXT);", "CREATE TABLE t (b INT);", "INSERT INTO t VALUES ('x')")
    app.draft("--accept")
    app.upgrade()
    assert app.site.rows("t") == [(None,)]


def test_it_says_when_old_builds_need_only_a_promise(app):
    assert "compatible_from = 1" in app.change(SCORES, SCORES + ADD_STARS).run("plan").output
    app.edit(SCORES + "CREATE UNIQUE INDEX one ON scores (points);")
    assert "compatible_from" not in app.run("plan").output
