"""The exported module, in a real object's constructor."""

import shutil

import pytest

from layout import Layout, check_layout
from layout.integrations.export import durable_object
from tests.engines.sqlite.d1.notes import NOTES, SEEDS, SQL, STATEMENTS
from tests.servers import cloudflare
from tests.support.projects import project
from tests.support.stores import STATEMENTS as EXAMPLE

REFORMATTED = """
create table "notes"(ID integer primary key autoincrement, /* why */ body text default (''));
create table tags(
    note references notes(id) on delete cascade,  -- a comment
    tag,
    unique (tag)
);
create view bodies as select body from [notes];
create index by_note on tags(note asc);
create virtual table words using fts5( body );
create trigger noted after insert on notes for each row begin
    insert into words values(NEW.body);
end;
"""
HEADER = "UPDATE _layout_header SET"
NEIGHBOUR = "INSERT INTO _layout_header VALUES ('b', 1, '1', 1, 'ready', '[\"{}\"]', NULL, '{{}}')"
OWNS = {"owns": ["note*", "tags"]}


@pytest.fixture
def wake(tmp_path):
    return lambda layout, **around: cloudflare.wake(tmp_path, durable_object(layout), **around)


def file_in(folder):
    (file,) = folder.glob(f"objects/*/{'?' * 64}.sqlite")
    return file


def test_an_empty_object_is_initialised_once(wake):
    assert wake(NOTES) == {"created": True}
    assert wake(NOTES, after=[SEEDS]) == {"created": False, "rows": [["first; é"]]}


def test_check_accepts_the_folder_of_objects(wake, cli, tmp_path):
    assert wake(Layout.load(EXAMPLE), before=["CREATE TABLE __miniflare_do_name (name)"])["created"]
    assert list(tmp_path.glob("objects/*/metadata.sqlite"))
    result = cli("check", "objects", "-l", EXAMPLE)
    assert (result.exit_code, len(result.output.splitlines())) == (0, 1)


@pytest.mark.parametrize(
    ("change", "keys", "reason"),
    [
        ("DROP INDEX by_note", {}, "drift"),
        ("ALTER TABLE notes ADD colour", {}, "drift"),
        ("CREATE TABLE sqlitenotes (a)", {}, "drift"),
        ("CREATE TABLE words_more (a)", {}, "drift"),
        ("CREATE TRIGGER g INSERT ON _layout_header BEGIN SELECT 1; END", {}, "drift"),
        ('CREATE TABLE "Cache.1" (a); CREATE INDEX i ON "Cache.1" (a)', {"ignore": ["c*.?"]}, None),
        ("CREATE TABLE cache_1 (a)", {"ignore": ["c*.?"]}, "drift"),
        ("SELECT 1", {"ignore": ["words"]}, None),
        ("DROP TABLE _layout_header", {}, "unversioned"),
        (f"{HEADER} layout_version = 2", {}, "newer"),
        (f"{HEADER} layout_version = 2, compatible_from = 1", {}, None),
        (f"{HEADER} layout_version = 1", {"version": 2}, "older"),
        (f"{HEADER} record_format = 'x'", {}, "record-format"),
        (f"{HEADER} state = 'initialising'", {}, "unfinished"),
        (f"{HEADER} header_format = 2", {}, "header-format"),
        (f"{HEADER} details = '['", {}, "bad-header"),
        (f"{HEADER} name = 'other'", {}, "foreign"),
        ("ALTER TABLE notes ADD old", {"retired": {"notes.old": "Drop it."}}, "retired"),
        (
            "INSERT INTO notes DEFAULT VALUES",
            {"version_query": "SELECT max(id) FROM notes"},
            "bad-header",
        ),
        ("SELECT 1", {"version_query": "SELECT 1; -- a comment"}, None),
        (f"CREATE TABLE z (a); {NEIGHBOUR.format('z*')}", OWNS, None),
        (NEIGHBOUR.format("*z"), OWNS, "bad-header"),
        (NEIGHBOUR.format("bodies"), OWNS, "bad-header"),
        ("CREATE INDEX more ON notes (body)", OWNS, "drift"),
    ],
)
def test_the_module_gives_the_verdict_that_check_gives(wake, tmp_path, change, keys, reason):
    layout = Layout(SQL, **keys)
    assert wake(layout, after=[change])["created"]
    outcome, report = wake(layout), check_layout(file_in(tmp_path), layout)
    assert outcome.get("reason") == report.reason == reason
    if reason:
        assert (outcome["verdict"], outcome["unchanged"]) == (report.verdict, True)
    else:
        assert outcome == {"created": False}
    if reason == "drift":
        assert [d["name"] for d in outcome["differences"]] == [d.name for d in report.differences]


def test_a_reformatted_release_accepts_old_objects_and_still_sees_drift(wake):
    wake(NOTES)
    assert wake(Layout(REFORMATTED), after=["ALTER TABLE tags ADD x"])["created"] is False
    (difference,) = wake(Layout(REFORMATTED))["differences"]
    assert (difference["kind"], difference["name"]) == ("changed", "tags")


def test_a_release_that_changes_a_meaning_refuses_old_objects(wake):
    wake(NOTES)
    assert wake(Layout(SQL.replace("DEFAULT ''", "DEFAULT ' '")))["reason"] == "drift"


def test_an_object_that_migrates_itself_is_known_by_its_text_or_by_the_snapshot(wake, tmp_path):
    step = "ALTER TABLE tags ADD weight REAL"
    wake(NOTES)
    assert wake(Layout([SQL, step]), before=[step]) == {"created": False}
    respelled = f"{REFORMATTED} {step}"
    assert wake(Layout(respelled))["reason"] == "drift"
    frozen = project(tmp_path, respelled, 1, snapshots={1: f"{SQL}; {step}"})
    assert wake(Layout.load(frozen)) == {"created": False}


def test_a_reformatted_layout_may_go_on_to_grow(wake):
    step = "CREATE INDEX by_body ON notes (body)"
    wake(NOTES)
    assert wake(Layout([REFORMATTED, step]), before=[step]) == {"created": False}


def test_an_object_that_had_its_tables_first_is_adopted_only_if_it_matches(wake, tmp_path):
    assert "adopt: true" in wake(NOTES, before=STATEMENTS)["message"]
    refused = wake(Layout([SQL, "CREATE TABLE more (a)"]), adopt=True)
    assert (refused["reason"], refused["unchanged"]) == ("unversioned", True)
    assert wake(NOTES, adopt=True, after=[SEEDS]) == {"created": False, "rows": [["first; é"]]}
    assert wake(Layout(REFORMATTED)) == {"created": False}
    assert check_layout(file_in(tmp_path), NOTES).verdict == "compatible"


def test_an_object_that_has_migrated_itself_is_adopted_as_the_later_version(wake):
    step, query = "CREATE TABLE more (a)", "SELECT count(*) FROM notes"
    marking = "INSERT INTO notes DEFAULT VALUES"
    later = Layout([SQL, step, marking], version=2, version_query=query)
    assert wake(NOTES, adopt=True) == {"created": True}
    assert wake(later, adopt=True)["reason"] == "older"
    assert wake(later, adopt=True, before=[step])["reason"] == "older"
    assert "adopt: true" in wake(later, before=[marking])["message"]
    assert wake(later, adopt=True) == wake(later) == {"created": False}
    assert wake(Layout([SQL, step]), adopt=True)["reason"] == "newer"


def test_an_object_that_would_be_refused_next_time_is_not_created(wake):
    outcome = wake(Layout(SQL, version_query="SELECT length(sqlite_version()) > 0"))
    assert ("not authorized" in outcome["message"], outcome["unchanged"]) == (True, True)


def test_a_failed_initialisation_leaves_nothing(wake):
    outcome = wake(Layout([*STATEMENTS, "SELECT 'a' LIKE printf('%.60c', 'a')"]))
    assert "too complex" in outcome["message"]
    assert outcome["unchanged"]


def test_a_table_that_is_not_the_layouts_is_never_dropped(wake):
    layout = Layout("DROP TABLE IF EXISTS cache; CREATE TABLE t (a)", ignore=["cache"])
    outcome = wake(layout, before=["CREATE TABLE cache (a)"])
    assert (outcome["reason"], outcome["unchanged"]) == ("foreign", True)


def test_the_users_text_stays_text(wake):
    text = '`${1}` \\ */ \u2028 "; throw 1; // </script> 😀\n'
    sql = f"CREATE TABLE __proto__ (a DEFAULT '{text}'); INSERT INTO __proto__ DEFAULT VALUES"
    layout = Layout(sql, name=text.replace("\u2028", "").strip())
    assert wake(layout)["created"]
    rows = wake(layout, after=["SELECT a, name FROM __proto__, _layout_header"])["rows"]
    assert rows == [[text, layout.name]]


def test_the_output_is_the_same_anywhere(cli, cli_process, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "elsewhere")
    here = cli("export", "--format", "durable-object", "-l", EXAMPLE)
    there = cli_process("export", "--format", "durable-object", "-l", "elsewhere")
    assert here.stdout_bytes == there.stdout
    assert b"export function ensureLayout" in there.stdout


def test_what_the_module_cannot_honour_is_said(cli, tmp_path):
    project(tmp_path, SQL, 1, manifest='tolerate = ["extra-index"]')
    assert "tolerates nothing" in cli("export", "--format", "durable-object").stderr
    project(tmp_path, SQL, 1, manifest='engine = "postgres"')
    assert "is SQLite" in cli("export", "--format", "durable-object").stderr
