"""What must hold before the first step, and before the result is accepted."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    UpgradeError,
    check_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.contract.refusals import failed, refused
from tests.contract.scores import (
    ADD_STARS,
    BUMP,
    DELETE,
    ROWS,
    SCORES,
    STARRED,
    TAGGED,
    points,
    with_steps,
)
from tests.support.projects import project

DECLARED = f"-- allow_loss: other, scores\n{DELETE}"
LOST = r'table scores (had \d|was dropped with 3) rows.* step.allow_loss\("scores"\)'


@pytest.fixture
def tagged(site):
    """One of its tags has no score."""
    ensure_layout(site.url, Layout(TAGGED))
    site.run(site.foreign_keys_off, ROWS, "INSERT INTO tags VALUES (3, 'x'), (99, 'orphan')")
    return site


def test_no_step_runs_on_a_store_that_differs_from_its_snapshot(old, tmp_path):
    layout = Layout.load(project(tmp_path, SCORES, 2, {"2.py": "1 / 0"}, {1: SCORES}))
    old.run(ADD_STARS)
    refused(old, layout, "column stars", LayoutDriftError)


def test_the_result_must_match_the_layout(old):
    step = "ALTER TABLE scores ADD COLUMN stars TEXT"
    failed(old, with_steps(step, statements=STARRED), "column stars")


def test_a_step_that_leaves_a_row_without_its_parent_is_refused(tagged):
    before = tagged.rows("tags")
    layout = with_steps("INSERT INTO tags VALUES (98, 'y')", statements=TAGGED)
    refused(tagged, layout, "(?i)foreign key")
    assert tagged.rows("tags") == before


@only_where(tracks_dependencies=False)
@pytest.mark.parametrize("first", ["DELETE FROM a WHERE id = 9", "INSERT INTO c VALUES (NULL, 1)"])
def test_an_old_violation_hides_no_new_one(site, first):
    statements = """CREATE TABLE a (id INTEGER PRIMARY KEY);
        CREATE TABLE b (id INTEGER PRIMARY KEY);
        CREATE TABLE c (a INTEGER, b INTEGER,
            FOREIGN KEY (a) REFERENCES a (id), FOREIGN KEY (b) REFERENCES b (id))"""
    ensure_layout(site.url, Layout(statements))
    rows = "INSERT INTO b VALUES (1)", "INSERT INTO c VALUES (NULL, 1), (NULL, 99)"
    site.run(site.foreign_keys_off, *rows)
    step = f"-- allow_loss: a, b\n{site.foreign_keys_off}; {first}; DELETE FROM b"
    with pytest.raises(UpgradeError, match="foreign key of c"):
        upgrade_layout(site.url, with_steps(step, statements=statements))


def test_an_old_foreign_key_violation_stops_nothing(tagged):
    assert upgrade_layout(tagged.url, with_steps(BUMP, statements=TAGGED)).action == "upgraded"


@pytest.mark.parametrize(
    "steps",
    [
        [f"DROP TABLE scores; {SCORES}"],
        ["DROP TABLE scores", SCORES],
        [DECLARED, DELETE.replace("3", "2")],
        ["INSERT INTO scores VALUES (4, 40)", DELETE],
    ],
)
def test_rows_are_not_lost_unless_the_step_that_loses_them_says_so(old, steps):
    failed(old, with_steps(*steps), LOST)


@pytest.mark.parametrize(
    "steps",
    [
        [DELETE],
        [DELETE + BUMP],
        [DELETE, "INSERT INTO scores VALUES (3, 30)"],
        [lambda step: step.execute(DELETE)],
        [DELETE.replace("3", "2"), DECLARED],
        [f"-- allow_loss: tags\n{DELETE}"],
    ],
)
def test_a_loss_never_commits(old, steps):
    refused(old, with_steps(*steps), LOST)


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        ([DECLARED], 2),
        ([lambda step: (step.execute(DELETE), step.allow_loss("scores"))], 2),
        (["-- allow_loss: scores\nDROP TABLE scores", SCORES], 0),
        ([f"{DELETE} INSERT INTO scores VALUES (3, 30)"], 3),
    ],
)
def test_a_declared_or_mended_loss_passes(old, steps, left):
    upgrade_layout(old.url, with_steps(*steps))
    assert len(points(old)) == left


def test_a_tolerated_column_is_dropped_only_by_a_step_that_says_so(old, tmp_path):
    old.run("ALTER TABLE scores ADD COLUMN mine INTEGER", "UPDATE scores SET mine = 1")
    step = "ALTER TABLE scores DROP COLUMN mine"

    def layout(step):
        tolerate = 'tolerate = ["extra-column"]'
        return Layout.load(project(tmp_path, SCORES, 2, {"2.sql": step}, {1: SCORES}, tolerate))

    refused(old, layout(step), r"column scores\.mine.* was dropped")
    assert upgrade_layout(old.url, layout(f"-- allow_loss: scores.mine\n{step}")).to_version == 2


THEIRS = Layout("CREATE TABLE theirs (a INTEGER)", name="other", owns=["theirs"])


@pytest.fixture
def shared(site):
    for layout in THEIRS, Layout(SCORES, owns=["scores"]):
        ensure_layout(site.url, layout)
    return site


@pytest.mark.parametrize(
    "step",
    [
        "DROP TABLE theirs",
        "-- allow_loss: theirs\nALTER TABLE scores ADD x INTEGER; DROP TABLE IF EXISTS theirs",
        "ALTER TABLE theirs RENAME TO ours",
        lambda step: step.execute("DROP TABLE theirs"),
        "ALTER TABLE theirs ADD COLUMN b INTEGER",
        "CREATE INDEX scores_extra ON theirs (a)",
    ],
)
def test_a_step_that_changes_another_layouts_objects_is_refused(shared, step):
    refused(shared, with_steps(step, owns=["scores"]), "belongs to another layout")


def test_a_step_may_drop_the_tables_that_the_one_before_it_made(old):
    made = "CREATE TABLE a (id INTEGER); CREATE TABLE b (id INTEGER)"
    layout = Layout(SCORES, version=3, upgrades={2: made, 3: "DROP TABLE a; DROP TABLE b"})
    assert upgrade_layout(old.url, layout).to_version == 3


@only_where(tracks_dependencies=True)
def test_a_step_may_change_what_the_one_before_it_made_out_of_sight(old):
    ((home,),) = old.run(old.name_query)
    made = f"DO $$ BEGIN EXECUTE 'CREATE SCHEMA by_{home} CREATE TABLE a (id int)'; END $$"
    gone = f"DO $$ BEGIN EXECUTE 'DROP SCHEMA by_' || '{home} CASCADE'; END $$"
    layout = Layout(SCORES, version=3, upgrades={2: made, 3: gone})
    assert upgrade_layout(old.url, layout).to_version == 3


def test_an_upgrade_leaves_another_layout_in_the_store_compatible(shared):
    upgrade_layout(shared.url, with_steps(ADD_STARS, statements=STARRED, owns=["scores"]))
    assert check_layout(shared.url, THEIRS).verdict == "compatible"


def test_a_step_cannot_remove_another_layouts_header(shared):
    layout = with_steps("DELETE FROM _layout_header", owns=["scores"])
    refused(
        shared,
        layout,
        "belongs to another layout|is the header",
        (UpgradeError, InvalidLayoutError),
    )
