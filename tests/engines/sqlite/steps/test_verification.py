import pytest

from layout import Layout, ensure_layout, upgrade_layout
from tests.engines.sqlite.steps.notes import ADD_TAGS, NOTES, ROWS, refused, with_steps
from tests.support.projects import project
from tests.support.stores import run_sql

DELETE = "DELETE FROM notes WHERE id = (SELECT max(id) FROM notes);"
DECLARED = f"-- allow_loss: other, Notes\n{DELETE}"
TAGGED = NOTES + ADD_TAGS


@pytest.fixture
def tagged(store):
    """One of its tags has no note."""
    ensure_layout(store, Layout(TAGGED))
    return run_sql(store, ROWS + "INSERT INTO tags VALUES (3, 'x'), (99, 'orphan')")


def test_views_must_still_compile_even_those_that_are_ignored(old):
    run_sql(old, "CREATE VIEW mine AS SELECT body FROM notes")
    new = "CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)"
    layout = with_steps(lambda s: s.rebuild(new, {"text": "body"}), statements=new, ignore=["mine"])
    refused(old, layout, "view mine does not compile")


def test_a_view_that_was_broken_already_stops_nothing(old):
    run_sql(old, "CREATE VIEW mine AS SELECT * FROM gone")
    assert upgrade_layout(old, with_steps("", ignore=["mine"])).action == "upgraded"


@pytest.mark.parametrize(
    "step",
    [
        DECLARED,
        "-- allow_loss: tags\nUPDATE tags SET note = 102 - note",
        "INSERT INTO tags VALUES (99, 'y')",
    ],
)
def test_a_new_foreign_key_violation_is_refused(tagged, step):
    refused(tagged, with_steps(step, statements=TAGGED), "tags refers to a row that notes lacks")


KEYED = "CREATE TABLE tags (note INTEGER REFERENCES notes, tag TEXT PRIMARY KEY) WITHOUT ROWID"
RENAME = "ALTER TABLE tags RENAME TO labels"


@pytest.mark.parametrize(
    ("step", "statements"),
    [(RENAME, TAGGED + RENAME), (lambda step: step.rebuild(KEYED), NOTES + KEYED)],
)
def test_an_old_foreign_key_violation_survives_a_rename_or_a_rebuild(tagged, step, statements):
    assert upgrade_layout(tagged, with_steps(step, statements=statements)).action == "upgraded"


@pytest.mark.parametrize("option", ["", ", content=''"])
def test_a_full_text_table_with_rows_of_its_own_is_counted(store, option):
    statements = f"CREATE VIRTUAL TABLE words USING fts5(body{option});"
    ensure_layout(store, Layout(statements))
    run_sql(store, "INSERT INTO words (body) VALUES ('a')")
    layout = with_steps(f"DROP TABLE words; {statements}", statements=statements)
    refused(store, layout, "table words had 1 row")


def test_a_table_that_only_mirrors_another_needs_no_declaration(store):
    statements = NOTES + "CREATE VIRTUAL TABLE words USING fts5(body, content=notes);"
    ensure_layout(store, Layout(statements))
    receipt = upgrade_layout(run_sql(store, ROWS), with_steps(DECLARED, statements=statements))
    assert receipt.steps[0].rows == {"notes": (3, 2)}


def test_a_tolerated_column_is_not_dropped_by_a_step_that_never_knew_of_it(old, tmp_path):
    run_sql(old, "ALTER TABLE notes ADD COLUMN Mine; UPDATE notes SET mine = 'precious'")
    step = f"def upgrade(step):\n    step.rebuild({NOTES!r})\n"

    def layout(step):
        tolerate = 'tolerate = ["extra-column"]'
        return Layout.load(project(tmp_path, NOTES, 2, {"2.py": step}, {1: NOTES}, tolerate))

    refused(old, layout(step), r"column notes\.mine was dropped with 3 values")
    receipt = upgrade_layout(old, layout(step + "    step.allow_loss('notes.mine')"))
    assert "notes: column mine was dropped" in receipt.steps[0].notes


def test_a_trigger_that_no_longer_compiles_is_refused(store):
    statements = """CREATE TABLE notes (id); CREATE TABLE trail (id);
    CREATE TRIGGER noted AFTER UPDATE ON notes BEGIN INSERT INTO trail VALUES (new.id); END;"""
    ensure_layout(store, Layout(statements))
    step = "ALTER TABLE trail ADD COLUMN at"
    refused(
        store, with_steps(step, statements=statements + step), "trigger on notes does not compile"
    )


def test_values_are_proved_through_triggers_and_rebuilds(store):
    first = """CREATE TABLE t (a, b); CREATE TABLE u (n);
    CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE u SET n = n * 1.0; END;"""
    ensure_layout(store, Layout(first))
    run_sql(store, "INSERT INTO t VALUES (1, x'00'); INSERT INTO u VALUES (1)")
    step = "INSERT INTO t VALUES (2, 2)"
    refused(store, with_steps(step, statements=first), "column u.n: 1 value differs")

    def renaming(expression):
        def step(step):
            step.rebuild("t", {"c": expression})

        return with_steps(step, statements=first.replace("(a, b)", "(c, b)"))

    refused(store, renaming("a + 1"), "column t.a was dropped with 1 value")
    assert upgrade_layout(store, renaming("a")).steps[0].dropped == ()


def test_a_virtual_tables_declared_loss_covers_its_modules_own_tables(store):
    virtual = "CREATE VIRTUAL TABLE emb USING vec0(a)"
    ensure_layout(store, Layout(NOTES, ignore=["emb*"]))
    run_sql(
        store,
        f"""CREATE TABLE emb_chunks (a); INSERT INTO emb_chunks VALUES (1);
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES ('table', 'emb', 'emb', 0, '{virtual}')""",
    )
    step = "DELETE FROM emb_chunks"
    refused(store, with_steps(step, ignore=["emb*"]), "emb_chunks had 1 row")
    layout = with_steps(f"-- allow_loss: emb\n{step}", ignore=["emb*"])
    assert upgrade_layout(store, layout).action == "upgraded"
