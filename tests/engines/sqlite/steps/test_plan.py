import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layout import Layout, LayoutError, check_layout, ensure_layout, repair_layout, upgrade_layout
from layout.change.plan.draft import draft_step, from_snapshot
from layout.engines.base import Options
from tests.engines.sqlite.steps.notes import ADD_STARS, ADD_TAGS, NOTES, refused
from tests.support.projects import project
from tests.support.stores import query, run_sql


def confirmed(draft):
    return "".join(line for line in draft.splitlines(True) if "confirm: " not in line)


def test_additions_are_drafted_as_plain_sql(cli, old, tmp_path):
    additions = [ADD_STARS, ADD_TAGS, "CREATE INDEX by_stars ON notes (stars);"]
    project(tmp_path, NOTES + "".join(additions), 2, snapshots={1: NOTES})
    assert cli("plan").stdout.strip().split("\n\n")[1:-1] == additions
    assert [cli("plan", "--write").exit_code for _ in range(2)] == [0, 2]
    assert cli("upgrade", "app.db").exit_code == 0


@pytest.mark.parametrize(
    ("statements", "doubt"),
    [
        (NOTES.replace("body TEXT NOT NULL", "text TEXT"), "notes.body is dropped"),
        (NOTES.replace("notes", "memos"), "table notes is dropped"),
        (NOTES.replace("TEXT", "INTEGER"), "changes from text to integer"),
        (NOTES.replace("NOT NULL", "AS (id)"), "becomes generated"),
        (NOTES.replace(");", ", n INT NOT NULL);"), "needs a value"),
        (NOTES + "INSERT INTO notes VALUES (0, 'seed');", "seed rows of notes"),
    ],
)
def test_what_could_lose_data_waits_for_the_author(cli, old, tmp_path, statements, doubt):
    folder = project(tmp_path, statements, 2, snapshots={1: NOTES})
    assert "1 point to confirm" in cli("plan", "--write").output
    refused(old, Layout.load(folder), f"confirm: .*{doubt}")
    [draft] = (folder / "upgrades").iterdir()
    assert "RENAME" not in draft.read_text()
    draft.write_text(confirmed(draft.read_text()))
    assert upgrade_layout(old, Layout.load(folder)).action == "upgraded"


def test_a_new_table_gets_its_seeds_and_a_new_full_text_table_its_index(cli, old, tmp_path):
    statements = f"""{NOTES}
        CREATE TABLE kinds (kind); INSERT INTO kinds VALUES ('plain');
        CREATE VIRTUAL TABLE words USING fts5(body, content=notes, content_rowid=id);
        PRAGMA user_version = 2;
    """
    project(tmp_path, statements, 2, snapshots={1: NOTES})
    cli("plan", "--write")
    cli("upgrade", "app.db")
    assert query(old, "SELECT kind, words.rowid FROM kinds, words('b')") == [("plain", 2)]
    assert query(old, "PRAGMA user_version") == [(2,)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(k TEXT PRIMARY KEY, a INT)", "(k TEXT PRIMARY KEY, a INT) STRICT"),
        ("(k TEXT PRIMARY KEY, a INT)", "(k TEXT PRIMARY KEY, a INT) WITHOUT ROWID"),
        ("(a INT)", "(a INT, g AS (a) NOT NULL)"),
    ],
)
def test_whatever_a_row_could_break_is_a_hazard(cli, tmp_path, before, after):
    project(tmp_path, f"CREATE TABLE t {after}", 2, snapshots={1: f"CREATE TABLE t {before}"})
    assert "hazard: depends-on-rows t" in cli("plan").stdout


@pytest.mark.parametrize(
    "seed",
    [
        "INSERT OR REPLACE INTO kinds VALUES (1, 'b');",
        """CREATE VIEW v AS SELECT * FROM kinds; CREATE TRIGGER r INSTEAD OF INSERT ON v
        BEGIN UPDATE kinds SET kind = new.kind; END; INSERT INTO v VALUES (1, 'b');""",
    ],
)
def test_a_seed_may_overwrite_another_once_that_is_accepted(cli, tmp_path, seed):
    kinds = "CREATE TABLE kinds (id INTEGER PRIMARY KEY, kind); INSERT INTO kinds VALUES (1, 'a');"
    ensure_layout("app.db", Layout(kinds))
    project(tmp_path, kinds + seed, 2, snapshots={1: kinds})
    assert "confirm: " in cli("plan").stdout
    assert [cli("plan", "--write", "--accept").exit_code, cli("upgrade", "app.db").exit_code] == [
        0,
        0,
    ]
    assert query("app.db", "SELECT kind FROM kinds") == [("b",)]


def test_a_full_text_table_keeps_its_settings_through_a_change(cli, tmp_path):
    table = (
        "CREATE VIRTUAL TABLE f USING fts5({}); INSERT INTO f (f, rank) VALUES ('rank', 'bm25(9)')"
    )
    ensure_layout("app.db", Layout(table.format("a")))
    project(tmp_path, table.format("a, b"), 2, snapshots={1: table.format("a")})
    cli("plan", "--write")
    assert cli("upgrade", "app.db").exit_code == 0
    assert query("app.db", "SELECT v FROM f_config WHERE k = 'rank'") == [("bm25(9)",)]


@pytest.mark.parametrize(("condition", "found"), [("", [(1,)]), ("WHEN new.id > 1", [])])
def test_a_repair_indexes_what_a_missing_trigger_missed_unless_it_chooses(
    tmp_path, condition, found
):
    store = tmp_path / "app.db"
    layout = Layout(f"""{NOTES}
        CREATE VIRTUAL TABLE words USING fts5(body, content=notes, content_rowid=id);
        CREATE TRIGGER fill AFTER INSERT ON notes {condition}
        BEGIN INSERT INTO words (rowid, body) VALUES (new.id, new.body); END;""")
    ensure_layout(store, layout)
    run_sql(store, "DROP TRIGGER fill; INSERT INTO notes VALUES (1, 'missed')")
    repair_layout(store, layout)
    assert query(store, "SELECT rowid FROM words('missed')") == found


def test_a_repair_drops_a_trigger_that_guards_the_header(old):
    guard = "BEFORE UPDATE ON _layout_header BEGIN SELECT RAISE(ABORT, 'read only'); END"
    run_sql(old, f"CREATE TRIGGER guard {guard}")
    assert repair_layout(old, Layout(NOTES)).action == "repaired"
    assert check_layout(old, Layout(NOTES)).verdict == "compatible"


def test_a_table_whose_rows_cannot_be_counted_is_dropped_only_by_name(old):
    run_sql(old, "CREATE VIRTUAL TABLE f USING fts5(a, content='', columnsize=0)")
    with pytest.raises(LayoutError, match="--allow-loss f"):
        repair_layout(old, Layout(NOTES))
    assert repair_layout(old, Layout(NOTES), allow_loss=["f"]).action == "repaired"


@pytest.mark.parametrize(
    ("version", "snapshots", "complaint"),
    [
        (2, {}, "nothing to start from"),
        (1, {1: NOTES}, "First raise `version` to 2"),
    ],
)
def test_a_plan_needs_the_version_before(cli, tmp_path, version, snapshots, complaint):
    project(tmp_path, NOTES + ADD_STARS, version, snapshots=snapshots)
    result = cli("plan")
    assert result.exit_code == 2
    assert complaint in result.output


TABLES = ["t", '"order"', '"a ""b"""']
COLUMNS = ["a", "b", '"c\\d"', '"group"']
KEYS = [
    ("id INTEGER PRIMARY KEY", ""),
    ("id INTEGER PRIMARY KEY AUTOINCREMENT", ""),
    ("id INTEGER PRIMARY KEY", " WITHOUT ROWID"),
    ("id INTEGER NOT NULL UNIQUE", ""),
]
TRAITS = [
    "",
    "INTEGER",
    "TEXT COLLATE NOCASE",
    "REAL NOT NULL",
    "TEXT NOT NULL DEFAULT 'it''s\n\"\"\"'",
    "INTEGER DEFAULT (1 + 1)",
    "TEXT DEFAULT CURRENT_TIMESTAMP",
    "INTEGER UNIQUE",
    "INTEGER CHECK (id > 0) -- why\n",
    "INTEGER REFERENCES t (id) ON DELETE CASCADE",
    "AS (id)",
    "INTEGER AS (id) STORED",
]
DEPENDENTS = [
    "CREATE INDEX i{n} ON {table} ({column})",
    "CREATE INDEX shared ON {table} (id, {column} DESC) WHERE id > 1",
    "CREATE VIEW v{n} AS SELECT {column} FROM {table}",
    "CREATE VIEW w{n} AS SELECT * FROM {table}; CREATE TRIGGER x{n} INSTEAD OF DELETE ON w{n} "
    "BEGIN DELETE FROM {table}; END",
    "CREATE TRIGGER r{n} AFTER DELETE ON {table} BEGIN DELETE FROM t WHERE id = old.{column}; END",
    "CREATE VIRTUAL TABLE f{n} USING fts5(id, content={table})",
]
columns = st.dictionaries(st.sampled_from(COLUMNS), st.sampled_from(TRAITS), max_size=3)
tables = st.tuples(st.sampled_from(KEYS), columns, st.sets(st.sampled_from(DEPENDENTS), max_size=3))


@st.composite
def pairs_of_layouts(draw):
    """The second keeps, extends, replaces or lacks each table of the first."""
    first = draw(st.fixed_dictionaries({"t": tables}, optional=dict.fromkeys(TABLES[1:], tables)))
    second = draw(st.fixed_dictionaries({"t": tables}, optional=dict.fromkeys(TABLES[1:], tables)))
    for name in sorted(first.keys() & second.keys()):
        (key, kept, _), (_, added, dependents) = first[name], second[name]
        extended = key, kept | {c: trait for c, trait in added.items() if c not in kept}, dependents
        second[name] = draw(st.sampled_from([first[name], extended, second[name]]))
    return first, second


def statements_of(model):
    statements = []
    for table, ((key, option), columns, dependents) in model.items():
        definitions = [key, *(f"{name} {trait}" for name, trait in columns.items())]
        statements.append(f"CREATE TABLE {table} ({', '.join(definitions)}){option}")
        names = {"n": TABLES.index(table), "table": table, "column": [*columns, "id"][0]}
        for dependent in sorted(dependents):
            taken = "shared" in dependent and "shared" in "".join(statements)
            if not taken and not ("fts5" in dependent and option):
                statements.append(dependent.format(**names))
    return ";\n".join(statements)


@settings(
    max_examples=int(os.environ.get("LAYOUT_EXAMPLES", "60")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(pairs_of_layouts())
def test_the_confirmed_draft_upgrades_the_first_layout_to_the_second_and_keeps_the_rows(pair):
    first, second = pair
    with tempfile.TemporaryDirectory() as folder:
        store, before = Path(folder, "app.db"), Layout(statements_of(first))
        ensure_layout(store, before)
        for table, (_, columns, _) in first.items():
            names = ["id", *(name for name, trait in columns.items() if "AS (" not in trait)]
            rows = ", ".join(f"({', '.join([n] * len(names))})" for n in "137")
            run_sql(store, f"INSERT INTO {table} ({', '.join(names)}) VALUES {rows}")

        wanted = Layout(statements_of(second), version=2)
        draft = draft_step(wanted, from_snapshot(wanted, {1: before}), Options())
        steps = {draft.file_name: confirmed(draft.text)}
        after = Layout.load(project(folder, statements_of(second), 2, steps))
        upgrade_layout(store, after)

        assert check_layout(store, after, integrity=True).verdict == "compatible"
        for table in first.keys() & second.keys():
            for column in "id", *(first[table][1].keys() & second[table][1].keys()):
                values = query(store, f"SELECT {column} + 0 FROM {table} ORDER BY id")
                assert values == [(1,), (3,), (7,)]
        loses = any(t not in second or first[t][1].keys() - second[t][1].keys() for t in first)
        assert draft.doubts or not loses
