"""A draft is fit to run on a store that has rows."""

import re

import pytest

from layout import Layout, LayoutError, UpgradeError, ensure_layout, repair_layout, upgrade_layout
from tests.contract.drafts import Project, points_in, statements_in
from tests.contract.test_unfit_rows import found, refusal

T = "CREATE TABLE t (id int PRIMARY KEY, a int, b text);"
MOOD = "CREATE TYPE mood AS ENUM ({}); CREATE TABLE t (id int, m mood DEFAULT 'sad');"
NORM = (
    "CREATE OR REPLACE FUNCTION norm(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT {}($1)';"
)
OUTER = "CREATE FUNCTION via(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT norm($1)';"
DERIVED = """CREATE TABLE t (id int, b text CHECK ({0}(b) <> 'bad'),
    g text GENERATED ALWAYS AS ({0}(b)) STORED); CREATE UNIQUE INDEX i ON t ({0}(b));
CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
CREATE TRIGGER guard AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION no();"""


@pytest.fixture
def app(site, cli):
    return Project(site, cli)


def hazards_above(draft, words):
    (paragraph,) = (each for each in draft.split("\n\n") if words in each)
    return set(re.findall(r"hazard: (.*)", paragraph))


def test_a_tables_changes_are_one_statement(app):
    after = """CREATE TABLE t (id bigint PRIMARY KEY, a bigint NOT NULL CHECK (a > 0),
        b varchar(9), c int DEFAULT 1);"""
    draft = app.change(T, after, "INSERT INTO t VALUES (1, 2, 'x')").draft("--accept")
    assert (len(statements_in(draft)), "allow_loss" in draft) == (1, False)
    app.upgrade()
    assert app.site.rows("t") == [(1, 2, "x", 1)]


@pytest.mark.parametrize("online", ["", "CREATE INDEX other ON t (id);"])
def test_an_enum_that_loses_a_value_in_use_is_refused_with_its_rows(app, online):
    index = "CREATE UNIQUE INDEX one ON t (id) WHERE m = 'sad';"
    before, after = (MOOD.format(each) + index for each in ("'sad', 'meh'", "'sad'"))
    rows = "INSERT INTO t VALUES (1, 'sad'), (2, 'meh'), (3, 'meh')"
    app.change(before, after + online, rows).draft("--accept")
    for dry_run in True, False:
        assert found(app.site, refusal(app.site, app.layout, dry_run=dry_run)) == (2, [2, 3])


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
def test_a_time_gets_the_zone_that_the_draft_names(app, monkeypatch, zone):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    table = "CREATE TABLE t (at {});"
    app.change(
        *map(table.format, ("timestamp", "timestamptz")), "INSERT INTO t VALUES ('2020-01-01')"
    )
    assert any("zone 'UTC'" in point for point in points_in(app.draft()))
    draft = app.draft("--amend", "--accept")
    app.step.write_text(draft.replace("UTC", zone))
    app.upgrade()
    assert app.site.run(f"SELECT at = '2020-01-01 {zone}' FROM t") == [(True,)]


@pytest.mark.parametrize(
    ("after", "written", "rows"),
    [
        ("b text[]", "ARRAY[b]", [(1, 2, ["x"])]),
        ("b text, c int NOT NULL", "a * 2", [(1, 2, "x", 4)]),
    ],
)
def test_what_only_the_author_knows_is_left_to_write(app, after, written, rows):
    app.change(T, T.replace("b text", after), "INSERT INTO t VALUES (1, 2, 'x')")
    draft = app.draft("--accept")
    refusal(app.site, app.layout)
    app.step.write_text(draft.replace("NULL /* write this */", written))
    app.upgrade()
    assert app.site.rows("t") == rows


@pytest.mark.parametrize("function", ["norm", "via"])
@pytest.mark.parametrize("way", ["draft", "step", "repair"])
def test_what_rests_on_a_function_is_rebuilt_when_that_changes(app, way, function):
    site = app.site
    before, after = (NORM.format(f) + OUTER + DERIVED.format(function) for f in ("btrim", "lower"))
    app.change(before, after, "INSERT INTO t VALUES (1, 'Ann')")
    if way == "draft":
        assert "blocks-writes t" in app.draft("--accept")
    elif way == "step":
        app.edit(after, {"0002_x.sql": "SELECT * FROM t WHERE b = '';" + NORM.format("lower")})
    if way == "repair":
        site.run("DELETE FROM t", NORM.format("lower"), "INSERT INTO t VALUES (1, 'Ann')")
        repair_layout(site.url, Layout(before))
    else:
        app.upgrade()
    value = "Ann" if way == "repair" else "ann"
    assert site.rows("t") == [(1, "Ann", value)]
    with pytest.raises(Exception, match="duplicate key"):
        site.run(f"INSERT INTO t VALUES (2, '{value}')")


@pytest.mark.parametrize(("value", "keys"), [("ANN", [1, 2]), ("BAD", [2])])
def test_a_function_that_the_rows_do_not_satisfy_is_refused(app, value, keys):
    before, after = (NORM.format(each) + DERIVED.format("norm") for each in ("btrim", "lower"))
    rows = f"INSERT INTO t VALUES (1, 'Ann'), (2, '{value}')"
    app.change(before, after, rows, steps={"0002_x.sql": NORM.format("lower")})
    assert found(app.site, refusal(app.site, app.layout)) == (len(keys), keys)


def test_a_table_moves_to_another_schema_and_back(app):
    moved = "CREATE SCHEMA audit;" + T.replace("TABLE t", "TABLE audit.u")
    draft = app.change(T, moved, "INSERT INTO t VALUES (1)").draft("--rename", "t=audit.u")
    assert (points_in(draft), "breaks-old-builds t" in draft) == ([], True)
    app.upgrade()
    assert app.site.run("SELECT id FROM audit.u") == [(1,)]
    assert [app.run("snapshot", *flags).exit_code for flags in ([], ["--check"])] == [0, 0]


@pytest.mark.parametrize("value", ["mood.sad=Blue", "temper.sad=Blue"])
def test_an_enum_and_its_value_are_renamed(app, value):
    after = MOOD.format("'Blue', 'ok'").replace("mood", "temper").replace("'sad'", "'Blue'")
    app.change(MOOD.format("'sad', 'ok'"), after, "INSERT INTO t VALUES (1)")
    draft = app.draft("--rename", "mood=temper", "--rename", value)
    assert (points_in(draft), len(statements_in(draft))) == ([], 2)
    app.upgrade()
    assert app.site.rows("t") == [(1, "Blue")]


def test_a_renamed_column_in_the_middle_is_told_of_the_flag(app):
    result = app.change(T, T.replace("a int", "n int")).run("plan")
    assert ("--rename t.a=n" in result.output, "column-order" in result.output) == (True, False)


def test_tenants_that_share_an_enum_all_upgrade(app):
    form = """CREATE SCHEMA IF NOT EXISTS common;
    DO $$ BEGIN CREATE TYPE common.mood AS ENUM ({}); EXCEPTION WHEN duplicate_object THEN END $$;
    CREATE TABLE t (m common.mood);"""
    site = app.site
    app.change(form.format("'sad'"), form.format("'sad', 'ok'")).draft()
    site.run("CREATE SCHEMA two")
    ensure_layout(site.url, Layout(form.format("'sad'")), schema="two", scratch=site.scratch)
    app.upgrade()
    assert upgrade_layout(site.url, app.layout, schema="two", scratch=site.scratch).to_version == 2


def test_options_and_versions_are_drafted_and_the_rest_is_named(app):
    form = (
        "CREATE EXTENSION citext VERSION '{}'; CREATE TABLE t (a int){}; CREATE TABLE u (b int){};"
    )
    after = form.format("1.6", " WITH (fillfactor = 70)", " TABLESPACE pg_default")
    assert (
        "Left out: what is new in table u" in app.change(form.format("1.5", "", ""), after).draft()
    )
    app.upgrade()
    query = """SELECT extversion, reloptions FROM pg_extension, pg_class
        WHERE extname = 'citext' AND relname = 't'"""
    assert app.site.run(query) == [("1.6", ["fillfactor=70"])]


def test_each_label_stands_above_its_own_statement(app):
    before = T + "CREATE TABLE u (a int, b text); CREATE DOMAIN plus AS int CHECK (VALUE > 0);"
    after = before.replace("a int, b text);", "a int NOT NULL, b text);", 1) + (
        "ALTER TABLE u ADD c plus, DROP b, ADD FOREIGN KEY (a) REFERENCES t (id);"
        "CREATE UNIQUE INDEX one ON t (b);"
    )
    draft = app.change(before, after).draft("--accept")
    assert hazards_above(draft, "SET NOT NULL") | hazards_above(draft, "IS NOT NULL) NOT") == {
        "depends-on-rows t.a"
    }
    assert hazards_above(draft, "INDEX CONCURRENTLY") == {"depends-on-rows t.b"}
    assert hazards_above(draft, "ADD COLUMN c") == {
        *("rewrites-table u", "blocks-writes u"),
        *("loses-data u.b", "breaks-old-builds u.b"),
    }


@pytest.mark.parametrize(
    ("step", "is_blocking"),
    [
        ("DO $$ BEGIN ALTER TABLE t ALTER a TYPE bigint; END $$;", True),
        ("ALTER TABLE t ADD c int; UPDATE t SET c = a;", True),
        ("-- transaction: none\nALTER TABLE t ADD c int; UPDATE t SET c = a;", False),
        ("-- transaction: none\nBEGIN; ALTER TABLE t ADD c int; UPDATE t SET c = a; COMMIT;", True),
    ],
)
def test_what_holds_writers_off_is_seen_however_it_is_written(app, step, is_blocking):
    app.change(T, T + step, steps={"0002_x.sql": step}).run("snapshot")
    assert ("blocks-writes t" in app.run("snapshot", "--check").output) == is_blocking


def test_costs_are_seen_after_a_new_value_has_been_used(app):
    after = MOOD.format("'sad', 'ok'").replace("int,", "bigint,").replace("T 'sad'", "T 'ok'")
    assert "rewrites-table t" in app.change(MOOD.format("'sad'"), after).draft()
    app.run("snapshot")
    assert "rewrites-table t" in app.run("snapshot", "--check").output


def test_a_repair_converts_an_enum_inside_a_composite_type(site):
    types = "CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (n int, m mood);"
    ensure_layout(site.url, layout := Layout(types + "CREATE TABLE t (p pair);"))
    site.run("INSERT INTO t VALUES ('(1,sad)')", "ALTER TYPE mood ADD VALUE 'stray'")
    repair_layout(site.url, layout)
    assert site.run("SELECT p::text FROM t") == [("(1,sad)",)]


@pytest.mark.parametrize("value", ["NULL", "1"])
def test_a_repair_sees_all_rows_of_a_table_whose_owner_is_under_its_policies(
    site, as_new_role, value
):
    owner = as_new_role(site, "ALL ON SCHEMA public")
    secured = "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
    ensure_layout(owner.url, layout := Layout(T + secured))
    site.run("ALTER TABLE t ADD x int", f"INSERT INTO t (id, x) VALUES (1, {value})")
    if value == "NULL":
        assert repair_layout(owner.url, layout).action == "repaired"
    else:
        with pytest.raises(LayoutError, match=r"--allow-loss t\.x"):
            repair_layout(owner.url, layout)


def test_a_repair_builds_a_missing_index_while_others_write(site):
    ensure_layout(site.url, layout := Layout(T + "CREATE INDEX i ON t (a);"))
    site.run("DROP INDEX i")
    watch = """CREATE SCHEMA own; CREATE TABLE own.locks (mode text);
    CREATE FUNCTION own.note() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN
        INSERT INTO own.locks SELECT mode FROM pg_locks WHERE relation = ''t''::regclass; END';
    CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION own.note()"""
    site.run(watch)
    receipt = repair_layout(site.url, layout.replace(ignore=["note"]))
    assert receipt.statements == ("CREATE INDEX CONCURRENTLY i ON t (a);",)
    assert ("ShareLock",) not in site.run("TABLE own.locks")


def test_a_repair_that_fails_leaves_no_index_behind(site):
    indexes = "CREATE INDEX i ON t (a); CREATE UNIQUE INDEX j ON t ((1 / a));"
    ensure_layout(site.url, layout := Layout(T + indexes))
    site.run("DROP INDEX i, j", "INSERT INTO t VALUES (1, 0)")
    before = site.contents()
    with pytest.raises((LayoutError, UpgradeError), match="division by zero"):
        repair_layout(site.url, layout)
    assert site.contents() == before


def test_seed_rows_get_their_own_values_in_a_new_required_column(app):
    before = T + "INSERT INTO t (id) VALUES (1);"
    after = T.replace("text", "text, c int NOT NULL") + "INSERT INTO t (id, c) VALUES (1, 7);"
    app.change(before, after).draft("--accept")
    app.upgrade()
    assert app.site.rows("t") == [(1, None, None, 7)]


@pytest.mark.parametrize(
    ("before", "addition", "keys"),
    [
        ("", "ALTER TABLE t ADD CHECK (b::int > 0);", [2]),
        ("", "CREATE INDEX j ON t ((b::int)) WHERE id > 0;", [2]),
        ("", NORM.format("lower") + "ALTER TABLE t ADD CHECK (norm(b) <> 'x');", [2]),
        ("CREATE TABLE heir () INHERITS (t);", "ALTER TABLE t ADD CHECK (id > 1);", [1]),
        ("CREATE DOMAIN d AS int; ALTER TABLE t ALTER a TYPE d;",
         "ALTER DOMAIN d ADD CHECK (VALUE > 5);", [1, 2]),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;",
         "CREATE UNIQUE INDEX j ON t (a);", [1, 2]),
    ],
)  # fmt: skip
def test_whatever_a_row_would_fail_on_is_found_first(app, as_new_role, before, addition, keys):
    admin = app.site
    app.site = as_new_role(admin, "ALL ON SCHEMA public")
    app.change(T + before, f"{T}{before}ALTER TABLE t ADD c int; {addition}").draft("--accept")
    admin.run("INSERT INTO t VALUES (1, 5, '1'), (2, 5, 'X')")
    assert found(admin, refusal(app.site, app.layout)) == (len(keys), keys)


def test_a_do_block_leaves_no_setting_for_the_index_after_it(site, as_new_role):
    owner = as_new_role(site, "ALL ON SCHEMA public")
    ensure_layout(owner.url, Layout(T))
    step = "DO $$ BEGIN CREATE TABLE u (); END $$; CREATE INDEX CONCURRENTLY i ON t (a);"
    layout = Layout(T + step, version=2, upgrades={2: f"-- transaction: none\n{step}"})
    assert upgrade_layout(owner.url, layout, scratch=site.scratch).action == "upgraded"


@pytest.mark.parametrize(("text", "is_kept"), [('{"b":1,"a":2}', True), ('{"a":1,"a":2}', False)])
def test_a_document_may_lose_its_spacing_but_no_key(app, text, is_kept):
    before, after = (T.replace("b text", f"b {kind}") for kind in ("json", "jsonb"))
    app.change(before, after, f"INSERT INTO t VALUES (1, 1, '{text}')").draft("--accept")
    if is_kept:
        assert app.upgrade().action == "upgraded"
    else:
        assert "1 value differs" in refusal(app.site, app.layout)


def test_a_unique_index_that_a_foreign_key_uses_becomes_a_constraint(app):
    child = "CREATE TABLE u (a int REFERENCES t (a));"
    before = f"{T} CREATE UNIQUE INDEX one ON t (a); {child}"
    app.change(before, f"{T} ALTER TABLE t ADD UNIQUE (a); {child}").draft("--accept")
    assert app.upgrade().action == "upgraded"
