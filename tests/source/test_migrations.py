"""A migration tool's folder loads as that tool would run it, or is refused with the cause."""

import os
import subprocess
import sys
import zipfile

import pytest

from layout import InvalidLayoutError, Layout, ensure_layout
from layout.source.steps import find_steps
from tests.support.stores import query, write_files

UP, DOWN = "CREATE TABLE t (a);", "DROP TABLE t;"


def folder_of(tmp_path, names):
    return write_files(tmp_path / "m", {name: f"SELECT '{name}';" for name in names.split()})


def order(layout):
    return " ".join(script.text.split("'")[1] for script in layout.scripts)


@pytest.mark.parametrize(
    ("run", "left_out"),
    [
        ("V1__a.sql V3__b.sql V3_1__c.sql V3.2__d.sql V10__e.sql R__view.sql", "U1__a.sql"),
        ("V1__2fa.sql V1_1__b.sql R__B.sql R__a_b.sql R__aB.sql", "V1__2fa.sql.conf README.md"),
        ("V1.sql V1_1.sql V2.sql", "U1.sql"),
        ("V1__a.sql x/y/V2__b.sql V3__c.sql views/R__v.sql", "queries/q.sql upgrades/V4__d.sql"),
        ("2024/V1__a.sql 2023/V2__b.sql afterMigrate.sql", ""),
        ("B2__all.sql V2_1__c.sql R__v.sql", "B1__all.sql V1__a.sql V2__b.sql"),
        (
            "beforeMigrate.sql V1__a.sql afterEachMigrate.sql afterVersioned.sql "
            "beforeRepeatables.sql R__v.sql afterEachMigrate.sql afterMigrate.sql "
            "afterMigrate__b.sql",
            "afterClean.sql afterMigrateError.sql beforeUndo.sql",
        ),
        ("001.do.sql 002.do.lid.sql", "001.undo.sql 002.undo.lid.sql 002.undo.js"),
        ("1-a-up.sql 2-lid-up.sql", "1-a-down.sql 2-lid-down.sql 2-lid.js"),
        ("1_a.sql 2_up_b.sql 3_c_up.sql", "1_a_rollback.sql 2_down_b.sql 3_c_down.sql"),
        ("1_a.up.sql 10_b.up.sql", "1_a.down.sql 10_b.down.sql embed.go"),
        ("up.sql", "down.sql"),
        ("1_a.sql 2_b.deploy.sql", "1_a.revert.sql 2_b.revert.sql 1_a.downgrade.sql"),
        (
            "0_init/migration.sql 20240101000000_a/migration.sql 3_b/migration.sql",
            "migration_lock.toml upgrades/0002_a.sql 0_init/down.sql __pycache__/a.pyc",
        ),
        (
            "00000000000000_setup/up.sql 20170101000000_a/up.sql 2018-01-01-000000-0000_b/up.sql "
            "2019-01-01-000000_c/up.sql",
            "20170101000000_a/down.sql 20170101000000_a/metadata.toml",
        ),
        # These follow no tool.
        ("1_a.sql 1_b.sql 2-drop-down.sql 3_sign_up.sql 10_undo_log.sql", "old/0_a.sql 1_a.png"),
        ("B1.sql B2.sql vote_down.sql vote_up.sql", "2023/a.sql 1_load.py __init__.py"),
        ("after_migrate.sql schema.sql", "migrations/V1__a.sql migrations/1_a/up.sql"),
        ("01_schema.sql 03_views.sql", "02_seed.sh 04_load.py 05_report.js"),
        ("01_schema.sql", "v1/old.sql 2023_archive/old.sql v2/01_schema.sql"),
        ("1_a.up.sql 1_b.up.sql", "2_seed.sh v1/old.sql"),
        ("R__views.sql schema.sql", ""),
        ("B1__a.sql schema.sql U2__b.sql", ""),
        ("tables.sql V1__a.sql V1__b.sql V2__c.sql", "old/a.sql"),
        ("V1__a.sql V1__b.sql", ""),
    ],
)
def test_files_run_as_their_tool_runs_them(tmp_path, run, left_out):
    assert order(Layout.load(folder_of(tmp_path, f"{run} {left_out}"))) == run


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("V1__a.sql V1.0__b.sql R__v.sql", "same version as"),
        ("mysql/V1__a.sql postgres/V01__a.sql", "same version as"),
        ("V1__a.sql R__a_b.sql x/R__a_b.sql", "same version as"),
        ("1_a/up.sql 1_b/up.sql", "same version as"),
        ("V1__a.sql V2_b.sql", r"V2_b\.sql: Flyway would skip it"),
        ("V1__a.sql U2__b.sql", "undoes no V file"),
        ("V1__a.sql afterEachMigrateStatement.sql", "around each statement"),
        ("V1__a.sql x/V2__b.java", r"V2__b\.java: this migration is code"),
        ("1_a.up.sql 2_b.go 3_c.up.sql", r"2_b\.go: this migration is code"),
        ("V1__a.sql U1__a.sql seed.sql", r"seed\.sql: Flyway would skip it"),
        ("V1__a.sql x/V2__b.sql seed.sql", r"seed\.sql: Flyway would skip it"),
        ("V1__a.sql V2__b.sh", "is code"),
        ("001.do.sql 002.do.js", "is code"),
        ("1_a/up.sql 2_b.py", "is code"),
        ("1_a/up.sql 2_b/down.sql", "2_b: a migration's folder needs one"),
        ("1_a/migration.sql 2_b/migration.ts", "2_b: a migration's folder needs one"),
        ("1_a/up.sql 1_a/migration.sql", "1_a: a migration's folder needs one"),
        ("1_a/up.sql seeds/rows.sql", "seeds: a migration's folder needs one"),
        ("schema.sql 1_a/migration.sql", r"in a subfolder, and schema\.sql is not"),
        ("1_a.sql 2_b/up.sql", r"in a subfolder, and 1_a\.sql is not"),
        ("2_a/up.sql 10_b/up.sql", "unpadded numbers"),
        ("1-a-up.sql 1-a-down.sql 2-b-down.sql", "has no up file"),
        ("1-a.js sqls/1-a-up.sql", r"no \*\.sql files of its own, only such as .*sqls"),
    ],
)
def test_a_folder_that_would_be_half_read_is_refused_with_a_way_out(tmp_path, names, cause):
    folder = folder_of(tmp_path, names)
    with pytest.raises(InvalidLayoutError, match=f"{cause}.*`files`"):
        Layout.load(folder)
    first = names.split()[0]
    assert order(Layout.load(folder, files=[first])) == first


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"1_a.sql": f"-- +goose Up\n{UP}", "2_b.go": ""}, "is code"),
        ({"2_b.go": 'import "github.com/pressly/goose/v3"'}, "is code"),
        ({"2_b.py": "from yoyo import step"}, "is code"),
        ({"2_b.js": "exports.up = db => db.run(sql)"}, "is code"),
        ({"2_b.sh": "psql -c 'ALTER TABLE t ADD b int'", "3_c.sql": ""}, "is code"),
        ({"1_down.sql": DOWN}, r"seems to undo 1_a\.sql"),
        ({"rollback_1_a.sql": DOWN}, r"seems to undo 1_a\.sql"),
        ({"m2_up.sql": "ALTER TABLE t ADD b", "m2_down.sql": "ALTER TABLE t DROP b"}, "to undo"),
    ],
)
def test_what_a_file_holds_can_show_it_to_be_part_of_a_migration(tmp_path, files, cause):
    with pytest.raises(InvalidLayoutError, match=f"{cause}.*`files`"):
        Layout.load(write_files(tmp_path, {"1_a.sql": UP, **files}))


@pytest.mark.parametrize(
    "files",
    [
        {"1_a.sql": UP, "2_revert_a.sql": DOWN},
        {"1_vote_down.sql": "CREATE TABLE nays (a);", "1_vote_up.sql": "CREATE TABLE ayes (a);"},
        {"1_vote_down.sql": "ALTER TABLE t ADD nays;", "1_vote_up.sql": "ALTER TABLE t ADD ayes;"},
        {"log.sql": UP, "undo_log.sql": "DROP TABLE IF EXISTS u; CREATE TABLE u (a);"},
    ],
)
def test_a_file_that_is_only_named_like_an_undoing_runs(tmp_path, files):
    scripts = Layout.load(write_files(tmp_path, files)).scripts
    assert [script.text for script in scripts] == list(files.values())


def test_what_files_say_about_their_order_is_followed(tmp_path):
    def load(name, texts):
        files = {file: f"{text}\nSELECT '{file}';" for file, text in texts.items()}
        return order(Layout.load(write_files(tmp_path / name, files)))

    atlas = {"1.sql": "", "2.sql": "-- atlas:checkpoint", "3.sql": ""}
    assert load("atlas", atlas) == "2.sql 3.sql"
    mybatis = {"1.sql": "SELECT '1.sql';\n-- //@UNDO", "bootstrap.sql": "", "onabort.sql": ""}
    assert load("mybatis", mybatis) == "bootstrap.sql 1.sql"
    assert load("yoyo", {"a.sql": "", "b.sql": "-- depends: a"}) == "a.sql b.sql"
    assert load("prose", {"a.sql": "-- depends: b", "b.sql": ""}) == "a.sql b.sql"
    with pytest.raises(InvalidLayoutError, match="depends on 2"):
        load("later", {"1.sql": "-- depends: 2", "2.sql": ""})
    with pytest.raises(InvalidLayoutError, match="Flyway's settings"):
        load("flyway", {"V1__a.sql": "", "V1__a.sql.conf": "shouldExecute=false"})


def test_subfolders_load_from_a_zip_and_through_a_circle_of_links(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("m/2_b/up.sql", "SELECT 'b'")
        archive.writestr("m/1_a/up.sql", "SELECT 'a'")
    assert order(Layout.load(zipfile.Path(tmp_path / "app.zip", "m/"))) == "a b"
    folder = folder_of(tmp_path, "V1__a.sql x/V2__b.sql")
    os.symlink(".", folder / "x/again")
    assert order(Layout.load(folder)) == "V1__a.sql x/V2__b.sql"


def text_of(tmp_path, text, **keys):
    return Layout.load(write_files(tmp_path, {"1_a.sql": text}), **keys).scripts[0].text


@pytest.mark.parametrize("ending", [";", ""])
@pytest.mark.parametrize(
    ("up", "down"),
    [
        ("-- Up Migration", "-- Down Migration"),
        ("", "  ---- down migration ----"),
        ("-----\n-- Up\n-----", "-----\n-- Down\n-----"),
        ("", "--DOWN:"),
        ("-- // first", "-- //@UNDO"),
        ("", "--//@undo"),
        ("-- !Ups", "-- !Downs"),
        ("", "-- !Downs"),
        ("# The user's table\n# --- !Ups", "# --- !Downs"),
        ("", "---- create above / drop below ----"),
        ("-- migrate:up", "-- migrate:down transaction:false"),
        ("-- migrate: up", "-- migrate: down"),
        ("", "-- migrate: down"),
        ("-- rambler up", "-- rambler down"),
        ("", "-- rambler down"),
        ("", "-- ==== DOWN ===="),
        ("-- Up", "-- No index yet\n-- Down"),
        ("/* Licence */\n-- +goose Up", "-- +goose Down"),
        ("PRAGMA foreign_keys = on;\n-- +migrate Up", "-- +migrate Down notransaction"),
    ],
)
def test_the_half_that_undoes_is_left_out(store, tmp_path, up, down, ending):
    text = f"{up}\nCREATE TABLE t (a){ending}\n{down}\n{DOWN}\n"
    ensure_layout(store, Layout.load(write_files(tmp_path / "m", {"1.sql": text})))
    assert query(store, "SELECT count(*) FROM t") == [(0,)]


@pytest.mark.parametrize(
    "up",
    [
        r"INSERT INTO t VALUES ('it\'s');",
        r"SELECT a LIKE 'x' ESCAPE '\';",
        r"SELECT E'it\'s', $a$ it's $a$;",
        "SELECT [it's], `it's`; -- it's\n/* see dir/*.sql */",
        "SELECT 1; # it's",
        "COPY t FROM stdin;\nit's\n\\.",
        "/* a /* b */ it's */ SELECT 1;",
        "DELIMITER $$\nCREATE PROCEDURE p() BEGIN SELECT 1; END$$\nDELIMITER ;",
        "BEGIN; CREATE TRIGGER g INSERT ON t BEGIN SELECT 1; END; END;",
        "-- Down the road, this grows.\nALTER TABLE t ADD b;",
    ],
)
def test_a_marker_is_found_after_any_engines_quotes(tmp_path, up):
    text = text_of(tmp_path, f"-- Up\n{up}\n-- Down\n{DOWN}\n{up}\n")
    assert text.rstrip() == f"-- Up\n{up}"


@pytest.mark.parametrize(
    "text",
    [
        f"{UP}\n-- Down the road we drop it\n{DOWN}",
        f"-- Up\n{UP}\n-- Down the road this grows\nALTER TABLE t ADD b;",
        f"{UP}\n-- Down migrations are not written here\n{DOWN}",
        f"{UP}\n-- Downloads\n{DOWN}",
        f"-- Down migrations are not supported.\n{UP}",
        f"-- Up\n{UP}\n-- Down here are the indexes\nCREATE INDEX i ON t (a);",
        f"-- Written while the server is\n-- down\n{UP}\n-- and never shut\n-- down.\n{DOWN}",
        f"{UP} -- Down\n{DOWN}",
        *(
            f"{UP}\n-- {item}\n{DOWN}"
            for item in ("  - down", "* down", "'down'", "Undo: t is old")
        ),
        f"-- Up\n{UP}\n-- Down\nCREATE TABLE downvotes (a);",
        f"-- migrate:up\n{UP}\n-- migrate: down to one table\n{DOWN}",
        f"-- Rollback\n{DOWN}",
        f"-- Up\n{UP}\n-- Down\n-- {DOWN}\n",
        f"-- +goose Up\n{UP}\n-- Down\n{DOWN}",
        "CREATE TABLE votes (\n-- Up\nup INT,\n-- Down\ndown INT\n);",
        "ALTER TABLE t ADD a INT,\n-- Down\nDROP b;",
        "CREATE TRIGGER g INSERT ON t BEGIN\n-- Up\nSELECT 1;\n-- Down\nDELETE FROM t;\nEND;",
        *(
            f"-- migrate:up\nSELECT {opening};\n{marker}\n{DOWN}\n{closing};"
            for marker in ("-- migrate:down", "-- Down", "-- !Downs", "-- //@UNDO")
            for opening, closing in ("''", '""', ("$$", "$$"), ("$a$ $$", "$a$"), ("1 /*", "*/"))
        ),
        f"SELECT 'it\\'s;\n-- Down\n{DOWN}';",
        f"/* /* */\n-- Down\n{DOWN} */ {UP}",
    ],
)
def test_what_only_looks_like_a_marker_changes_nothing(tmp_path, text):
    assert text_of(tmp_path, text) == text


@pytest.mark.parametrize(
    "below",
    [
        "CREATE TABLE u (a);",
        "DROP TABLE IF EXISTS u; CREATE TABLE u (a);",
        "CREATE TABLE u (a); INSERT INTO u SELECT a FROM t; DROP TABLE t;",
        "ALTER TABLE t ADD b;",
        "INSERT INTO t VALUES ('down');",
        "CREATE TRIGGER g INSERT ON t BEGIN SELECT 1; DELETE FROM t; END;",
    ],
)
@pytest.mark.parametrize(
    "comment",
    [
        "-- A check's state is one of:\n--   - up\n--   - down",
        "-- One of:\n--   up\n--   down",
        "--   * down",
        "-- 'down'",
        "-- (down)",
        "-- This has no\n-- down migration",
        "-- migrate:down is not used here",
        "-- Down",
        "-- Undo",
    ],
)
def test_prose_and_headings_cut_off_neither_a_file_nor_a_step(tmp_path, comment, below):
    text = f"{UP}\n{comment}\n{below}"
    layout = Layout.load(write_files(tmp_path, {"a.sql": text, "upgrades/2.sql": text}), version=2)
    assert layout.scripts[0].text == find_steps(layout)[2].script.text == text


@pytest.mark.parametrize(
    ("up", "down"),
    [
        ("DROP TABLE t;", UP),
        ('ALTER TABLE "T" DROP b;', "ALTER TABLE main.t ADD b;"),
        ("CREATE OR REPLACE VIEW v AS SELECT 2;", "CREATE OR REPLACE VIEW v AS SELECT 1;"),
        ("CREATE INDEX ON t (a);", "DROP INDEX t_a_idx;"),
        ("INSERT INTO t VALUES (1);", "DELETE FROM t;"),
        (UP, f"{DOWN} END;"),
        ("\n".join(f"-- Undo\nCREATE TABLE t{n} (a);" for n in range(20)), "DROP TABLE t0;"),
        (
            "ALTER TABLE t ADD b;",
            "CREATE TABLE n (a); INSERT INTO n SELECT a FROM t; DROP TABLE t;"
            "ALTER TABLE n RENAME TO t; CREATE INDEX i ON t (a);",
        ),
    ],
)
def test_an_undoing_need_not_begin_by_dropping_a_table(tmp_path, up, down):
    assert text_of(tmp_path, f"-- Up\n{up}\n-- Down\n{down}").rstrip() == f"-- Up\n{up}"


def test_the_up_half_may_come_second_and_keeps_its_lines(tmp_path):
    text = f"-- Down Migration\n{DOWN}\n-- Up Migration\n{UP}"
    assert text_of(tmp_path, text) == f"\n\n-- Up Migration\n{UP}"


def test_plays_doubled_semicolon_is_one(tmp_path):
    assert text_of(tmp_path, "-- !Ups\nSELECT 'a;;b';") == "-- !Ups\nSELECT 'a;b';"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"-- Up\n{UP}\n-- Down (rollback)\n{DOWN}", ":3: if this begins the undoing"),
        (f"{UP}\n-- Down migration: drop it\n{DOWN}", ":2: if this begins the undoing"),
        *(
            (f"{UP}\n-- {words}\n{DOWN}", ":2: if this begins the undoing")
            for words in ("Down migrations", "DOWN script", "Downgrade", "Rollback", "+down")
        ),
        (f"-- migrate:up\n{UP}\n-- migrate down\n{DOWN}", ":3: if this begins the undoing"),
        (f"{UP}\n-- A note\n-- down\n{DOWN}", ":3: if this begins the undoing"),
        (f"{UP}\n-- Down\n{DOWN} CREATE TABLE u (a);", ":2: if this begins the undoing"),
        ("-- up\nUPDATE t SET a = 1;\n-- down\nUPDATE t SET b = 1;", ":3: if this begins"),
        (f"{UP}\n-- !Ups\n{UP}", ":2: its tool would skip"),
        (f"{UP}\n-- Up Migration\n{UP}\n-- Down Migration\n{DOWN}", ":2: its tool would skip"),
        (f"SELECT '\\';\n-- Down Migration\n{DOWN} -- '", "Set `engine`"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InvalidLayoutError, match=cause):
        text_of(tmp_path, text)


@pytest.mark.parametrize("up", ["", "-- Up", "-- migrate:up", "-- +goose Up"])
def test_the_way_out_of_an_unclear_file_works(tmp_path, up):
    with pytest.raises(InvalidLayoutError, match="write `") as refusal:
        text_of(tmp_path, f"{up}\n{UP}\n-- Down migrations\n{DOWN}")
    marker = str(refusal.value).split("`")[1]
    assert text_of(tmp_path, f"{up}\n{UP}\n\n{marker}\n{DOWN}").rstrip() == f"{up}\n{UP}"


def test_the_engine_settles_where_a_quote_ends(tmp_path):
    text = f"SELECT '\\';\n-- Down Migration\n{DOWN} -- '"
    assert text_of(tmp_path, text, engine="mysql") == text
    assert text_of(tmp_path, text, engine="sqlite") == "SELECT '\\';\n\n"


def test_an_ordinary_folder_imports_no_conventions(tmp_path):
    text = f"-- Downloads, which nobody can undo or shut down!\n{UP}"
    names = "001_a.sql", "002_downloads.sql", "Views.sql", "old/1.sql", "upgrades/2.sql"
    folder = write_files(tmp_path, dict.fromkeys(names, text))
    program = "import sys, layout; layout.Layout.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, folder], text=True).split()
    assert not {"layout.source.migrations", "layout.source.sections"} & set(loaded)
