"""What could go wrong on a store with rows is named, in drafts and in steps written by hand."""

import re

import pytest

from tests.contract.abilities import only_where
from tests.contract.scores import ADD_STARS, ADD_TAGS, SCORES

NOTES = "CREATE TABLE notes (id INTEGER NOT NULL PRIMARY KEY, body VARCHAR(20), n INTEGER);"
UNIQUE = "CREATE UNIQUE INDEX one ON notes (body);"
OF_ROWS = ("loses-data", "depends-on-rows", "breaks-old-builds")


def hazards_in(text):
    found = re.findall(r"hazard: (\S+) ([^\s:]+)", text)
    return {f"{kind} {name}" for kind, name in found if kind in OF_ROWS}


def checked(app, *flags):
    assert app.run("snapshot").exit_code == 0
    return app.run("snapshot", "--check", *flags)


@pytest.mark.parametrize(
    ("statements", "hazards"),
    [
        (NOTES.replace("(20)", "(20) NOT NULL"), {"depends-on-rows notes.body"}),
        (NOTES.replace("n INTEGER", "n INTEGER, CHECK (n > 0)"), {"depends-on-rows notes.n"}),
        (NOTES + UNIQUE, {"depends-on-rows notes.body"}),
        (NOTES.replace(", n INTEGER", ""), {"loses-data notes.n", "breaks-old-builds notes.n"}),
        (NOTES.replace("n INTEGER", "n INTEGER, m INTEGER UNIQUE"), set()),
    ],
)
def test_a_draft_is_labelled_and_passes_strict_once_accepted(app, statements, hazards):
    assert hazards_in(app.change(NOTES, statements).draft()) == hazards
    assert hazards_in(app.draft("--amend", "--accept")) == hazards
    assert checked(app, "--strict").exit_code == 0


@pytest.mark.parametrize(
    ("step", "statements", "hazards"),
    [
        (UNIQUE, NOTES + UNIQUE, {"depends-on-rows notes.body"}),
        (
            "ALTER TABLE notes RENAME COLUMN body TO title;",
            NOTES.replace("body", "title"),
            {"breaks-old-builds notes.body"},
        ),
    ],
)
def test_a_hand_written_step_warns_on_its_line_and_fails_only_under_strict(
    app, step, statements, hazards
):
    app.change(NOTES, statements, steps={"0002_x.sql": f"SELECT 1;\n{step}"})
    result = checked(app, "--format", "github")
    assert (result.exit_code, hazards_in(result.output)) == (0, hazards)
    assert "::warning file=statements/upgrades/0002_x.sql,line=2," in result.output
    assert app.run("snapshot", "--check", "--strict").exit_code == 1


@pytest.mark.parametrize(
    ("step", "statements", "name"),
    [
        ("DELETE FROM notes WHERE n = 0;", NOTES, "notes"),
        ("UPDATE notes SET n = 0 WHERE body = '';", NOTES, "notes.n"),
        ("DROP TABLE notes;" + NOTES, NOTES, "notes"),
        ("ALTER TABLE notes DROP n; ALTER TABLE notes ADD n INTEGER;", NOTES, "notes.n"),
        ("ALTER TABLE notes DROP n;", NOTES.replace(", n INTEGER", ""), "notes.n"),
        (SCORES + "DROP TABLE notes;", SCORES, "notes"),
        (f"ALTER TABLE notes RENAME TO old; DROP TABLE old; {NOTES}", NOTES, "notes"),
    ],
)
def test_ci_fails_for_a_loss_that_is_not_declared_and_prints_the_line(app, step, statements, name):
    app.change(NOTES, statements, steps={"0002_x.sql": step})
    result = checked(app)
    assert result.exit_code == 1
    assert f"-- allow_loss: {name}" in result.output
    for line in f"-- allow_loss: {name}", f"-- hazard: loses-data {name}":
        app.step.write_text(f"{line}\n{step}")
        assert app.run("snapshot", "--check").exit_code == 0


def test_ci_finds_a_python_steps_write_that_only_rows_would_reach(app):
    step = """def upgrade(step):
    for rows in step.batches("notes"):
        step.execute("UPDATE notes SET n = 0")
"""
    app.change(NOTES, NOTES, steps={"0002_x.py": step})
    result = checked(app)
    assert (result.exit_code, 'step.allow_loss("notes.n")' in result.output) == (1, True)
    app.step.write_text(step.replace("\n", '\n    step.allow_loss("notes.n")\n', 1))
    assert app.run("snapshot", "--check").exit_code == 0


def test_a_new_formula_must_satisfy_the_columns_constraints(app):
    table = "CREATE TABLE t (a INTEGER, g INTEGER GENERATED ALWAYS AS ({}) STORED, UNIQUE (g));"
    draft = app.change(table.format("a + 1"), table.format("a * 0")).draft()
    assert hazards_in(draft) == {"depends-on-rows t.g"}


def test_a_python_step_is_run_to_find_its_hazards(app):
    step = f'def upgrade(step):\n    step.note("x")\n    step.execute("{UNIQUE}")\n'
    app.change(NOTES, NOTES + UNIQUE, steps={"0002_x.py": step})
    assert "0002_x.py:3: hazard: depends-on-rows notes.body" in checked(app).output
    app.step.write_text(f'{step}hazards = ["depends-on-rows notes", "blocks-writes notes"]\n')
    assert app.run("snapshot", "--check", "--strict").exit_code == 0


def test_new_tables_and_filling_a_new_column_are_no_hazard(app):
    step = f"{ADD_STARS} UPDATE scores SET stars = points; {ADD_TAGS} DELETE FROM tags;"
    app.change(SCORES, SCORES + ADD_STARS + ADD_TAGS, steps={"0002_x.sql": step})
    result = checked(app)
    assert (result.exit_code, hazards_in(result.output)) == (0, set())


@only_where(is_server=False)
def test_a_default_that_sqlite_adds_only_to_an_empty_table_depends_on_rows(app):
    step = "ALTER TABLE notes ADD seen TEXT DEFAULT CURRENT_TIMESTAMP;"
    app.change(NOTES, NOTES + step, steps={"0002_x.sql": step})
    assert hazards_in(checked(app).output) == {"depends-on-rows notes.seen"}


@only_where(is_server=False)
def test_a_misspelled_acceptance_is_an_error(app):
    app.change(
        NOTES, NOTES + UNIQUE, steps={"0002_x.sql": f"-- hazard: depend-on-row notes\n{UNIQUE}"}
    )
    result = checked(app)
    assert (result.exit_code, 'Did you mean "depends-on-rows"?' in result.output) == (2, True)
