"""PostgreSQL's drafts cover each kind of object, and leave the application writing."""

import re

import pytest

from layout import Layout, check_layout, ensure_layout, repair_layout, upgrade_layout
from tests.contract.drafts import Project, points_in, statements_in
from tests.support.projects import project

T = "CREATE TABLE t (id int NOT NULL, a int, b text);"
ROW = "INSERT INTO t (id, a, b) VALUES (1, 1, 'x')"
PARTS = """CREATE TABLE t (id int NOT NULL, a int, b text) PARTITION BY LIST (id);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);"""
TWICE = "CREATE FUNCTION f(n int) RETURNS {} IMMUTABLE LANGUAGE sql AS 'SELECT n * 2';"
USES_F = """CREATE TABLE t (id int NOT NULL, a int DEFAULT f(1) CHECK (f(a) > 0), b text);
    CREATE INDEX i ON t (f(a)); CREATE VIEW v AS SELECT f(a) FROM t;"""
MOOD = "CREATE TYPE mood AS ENUM ({}); CREATE TABLE t (id int, a int, b mood DEFAULT {});"
TRIGGER = """CREATE FUNCTION g() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER r BEFORE {} ON t FOR EACH ROW EXECUTE FUNCTION g();"""


@pytest.fixture(params=["postgres", "postgres18"])
def app(request, servers, cli):
    return Project(servers(request.param).new_site(), cli)


@pytest.mark.parametrize(
    ("before", "after", "route"),
    [
        (T, T + "CREATE INDEX i ON t (a);", ["CREATE INDEX CONCURRENTLY i"]),
        (
            T + "CREATE INDEX i ON t (a);",
            T + "CREATE INDEX i ON t (a, b);",
            ["CONCURRENTLY i_new", "BEGIN", "TO i_old", "TO i", "COMMIT", "CONCURRENTLY i_old"],
        ),
        (T, T + "ALTER TABLE t ADD CHECK (a > 0);", ["NOT VALID", "VALIDATE"]),
        (
            T,
            T.replace("a int", "a int NOT NULL"),
            ["NOT VALID", "VALIDATE", "SET NOT NULL", "DROP"],
        ),
        (
            T,
            T + "ALTER TABLE t ADD PRIMARY KEY (id), ADD FOREIGN KEY (a) REFERENCES t;",
            ["UNIQUE INDEX CONCURRENTLY", "USING INDEX", "NOT VALID", "VALIDATE"],
        ),
        (PARTS, PARTS + "CREATE INDEX i ON t (a);", ["CONCURRENTLY ON t1", "CREATE INDEX i ON t"]),
    ],
)
def test_a_table_that_exists_is_changed_by_the_online_route(app, before, after, route):
    draft = app.change(before, after, ROW).draft()
    assert "-- transaction: none" in draft
    assert "blocks-writes" not in draft
    assert all(words in sql for words, sql in zip(route, statements_in(draft), strict=True))
    app.upgrade()
    assert app.site.rows("t") == [(1, 1, "x")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TWICE.format("int") + USES_F, TWICE.format("bigint") + USES_F),
        (MOOD.format("'x'", "'x'"), MOOD.format("'w', 'x', 'y'", "'y'")),
        (MOOD.format("'x', 'y'", "'y'"), MOOD.format("'z', 'x'", "'z'")),
        (
            T + TRIGGER.format("UPDATE OF a"),
            T.replace("a int", "a bigint") + TRIGGER.format("INSERT"),
        ),
        (PARTS, PARTS.replace("a int", "a bigint CHECK (a > 0)")),
        (T, T + "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (a = 1);"),
        (T + "CREATE SCHEMA s; CREATE TABLE s.u (id serial);", T + "CREATE EXTENSION citext;"),
        (
            "CREATE DOMAIN d AS text CHECK (VALUE <> '');" + T.replace("b text", "b d"),
            "CREATE DOMAIN d AS varchar(9) DEFAULT 'y';" + T.replace("b text", "b d"),
        ),
    ],
)
def test_each_kind_is_changed_by_a_draft_and_changed_back_by_a_repair(app, before, after):
    app.change(before, after, ROW).draft("--accept")
    app.upgrade()
    options = {"create_missing": True, "scratch": app.site.scratch}
    consent = ["t"] if "ROW LEVEL SECURITY" in after else []
    receipt = repair_layout(app.site.url, app.layout, version=1, allow_loss=consent, **options)
    assert (receipt.to_version, app.site.rows("t")) == (1, [(1, 1, "x")])


@pytest.mark.parametrize("kind", ["bigserial", "int GENERATED ALWAYS AS IDENTITY"])
def test_a_counter_goes_on_through_a_rename_or_another_form(app, kind):
    rows = "INSERT INTO t SELECT FROM generate_series(1, 3)", "DELETE FROM t WHERE id = 3"
    app.change("CREATE TABLE t (id serial);", f"CREATE TABLE u (id {kind});", *rows)
    assert points_in(app.draft("--rename", "t=u")) == []
    app.upgrade()
    assert app.site.run("INSERT INTO u DEFAULT VALUES RETURNING id") == [(4,)]


def test_a_new_table_is_drafted_as_it_was_written_with_its_comments_and_copied_rows(app):
    table = "CREATE TABLE u (id serial PRIMARY KEY, name text) WITH (fillfactor = 70)"
    rest = "COMMENT ON TABLE u IS 'new'; COPY u (id, name) FROM stdin;\n1\ta\\tb\n2\t\\N\n\\.\n"
    draft = app.change(T, f"{T}\n{table};\n{rest}").draft()
    assert (statements_in(draft)[0], "COMMENT ON" in draft) == (table, True)
    app.upgrade()
    assert app.site.rows("u") == [(1, "a\tb"), (2, None)]


def test_a_list_of_varchars_is_drafted_as_it_was_written(app):
    table = T.replace("b text", "b varchar(9)")
    draft = app.change(table, table + "ALTER TABLE t ADD CHECK (b NOT IN ('a', 'it''s'));").draft()
    assert "b NOT IN ('a', 'it''s')" in draft


def test_a_partitions_named_index_keeps_its_name_under_its_parents(app):
    indexes = "CREATE INDEX own ON t1 (a); CREATE INDEX whole ON t (a);"
    app.change(PARTS, PARTS + indexes, ROW).draft()
    app.upgrade()
    assert app.site.run("SELECT relid::text FROM pg_partition_tree('whole')") == [
        ("whole",),
        ("own",),
    ]


def test_a_partitioned_index_that_was_left_invalid_is_completed(app):
    begun = PARTS + "CREATE INDEX whole ON ONLY t (a); CREATE INDEX own ON t1 (a);"
    app.change(begun, begun + "ALTER INDEX whole ATTACH PARTITION own;", ROW).draft()
    app.upgrade()
    valid = "SELECT indisvalid FROM pg_index WHERE indexrelid = 'whole'::regclass"
    assert app.site.run(valid) == [(True,)]


def test_a_column_out_of_place_is_declined_with_the_way_on(app):
    after = T.replace("a int", "n int, a int")
    result = app.change(T, after).run("plan")
    assert (result.exit_code, 'tolerate = ["column-order"]' in result.output) == (2, True)
    app.change(T, after, manifest='tolerate = ["column-order"]').draft()
    assert [app.run("snapshot", *flags).exit_code for flags in ([], ["--check"])] == [0, 0]


@pytest.mark.parametrize(
    ("step", "hazards"),
    [
        ("CREATE INDEX i ON t (a)", {"blocks-writes"}),
        ("ALTER TABLE t ALTER a TYPE bigint", {"blocks-writes", "rewrites-table"}),
        ("ALTER TABLE t ALTER b TYPE varchar", set()),
        ("ALTER TABLE t ADD c float DEFAULT random()", {"blocks-writes", "rewrites-table"}),
        ("ALTER TABLE t ADD c timestamptz DEFAULT now()", set()),
        ("ALTER TABLE t ALTER a SET NOT NULL", {"blocks-writes", "depends-on-rows"}),
        ("ALTER TABLE t ADD CHECK (a > 0) NOT VALID", set()),
    ],
)
def test_a_rewrite_is_a_hazard_just_where_the_server_rewrites(app, step, hazards):
    app.change(T, f"{T}{step};", ROW, steps={"0002_x.sql": step}).run("snapshot")
    assert set(re.findall(r"hazard: (\S+)", app.run("snapshot", "--check").output)) == hazards
    file = app.site.run(query := "SELECT pg_relation_filenode('t')")
    app.upgrade()
    assert (app.site.run(query) != file) == ("rewrites-table" in hazards)


def test_a_repair_keeps_the_grants_on_a_view_that_it_makes_again(app):
    site, layout = app.site, Layout(T + "CREATE VIEW v AS SELECT a FROM t;")
    ensure_layout(site.url, layout)
    site.run("CREATE OR REPLACE VIEW v AS SELECT a, b FROM t", "GRANT SELECT ON v TO PUBLIC")
    repair_layout(site.url, layout)
    assert site.run("SELECT has_table_privilege('public', 'v', 'SELECT')") == [(True,)]


def test_a_repair_restores_compared_grants_and_a_disabled_trigger(app):
    statements = T + TRIGGER.format("INSERT") + "GRANT SELECT ON t TO PUBLIC;"
    site, layout = app.site, Layout(statements, also_compare=["grants", "owners"])
    ensure_layout(site.url, layout)
    site.run("REVOKE SELECT ON t FROM PUBLIC", "GRANT DELETE ON t TO PUBLIC")
    site.run("ALTER TABLE t DISABLE TRIGGER r")
    repair_layout(site.url, layout)
    assert check_layout(site.url, layout).differences == ()


def test_a_sequence_that_is_made_again_starts_after_its_columns_values(app):
    site, layout = app.site, Layout("CREATE TABLE t (id serial PRIMARY KEY);")
    ensure_layout(site.url, layout)
    site.run("INSERT INTO t VALUES (7)", "DROP SEQUENCE t_id_seq CASCADE")
    repair_layout(site.url, layout)
    assert site.run("INSERT INTO t DEFAULT VALUES RETURNING id") == [(8,)]


SHARED_COUNTER = """CREATE SEQUENCE ids; CREATE TABLE t (id int DEFAULT nextval('ids'));
    CREATE TABLE k (id int); INSERT INTO k VALUES (1); SELECT setval('ids', max(id)) FROM k;"""


@pytest.mark.parametrize(
    "drift", ["DROP TABLE k", "DROP SEQUENCE ids CASCADE", "ALTER SEQUENCE ids MINVALUE 0 START 0"]
)
def test_neither_a_repair_nor_its_dry_run_turns_a_counter_back(app, drift):
    site, layout = app.site, Layout(SHARED_COUNTER)
    ensure_layout(site.url, layout)
    site.run("INSERT INTO t SELECT FROM generate_series(1, 50)", drift)
    for dry_run in True, False:
        repair_layout(site.url, layout, create_missing=True, dry_run=dry_run)
    assert site.run("SELECT nextval('ids') > max(id) FROM t") == [(True,)]


@pytest.mark.parametrize(
    "setting", ["SELECT setval('k_id_seq', 2)", "ALTER TABLE k ALTER id RESTART WITH 3"]
)
def test_a_new_tables_counter_is_set_after_its_seeds(app, setting):
    table = "CREATE TABLE k (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY);"
    assert not points_in(
        app.change(T, f"{T}{table} INSERT INTO k VALUES (1), (2); {setting};").draft()
    )
    app.upgrade()
    assert app.site.run("INSERT INTO k DEFAULT VALUES RETURNING id") == [(3,)]


def test_a_seed_that_calls_a_function_is_run_once_it_is_confirmed(app):
    fill = "CREATE FUNCTION fill() RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (7)';"
    draft = app.change(T, f"{T}{fill} SELECT fill();").draft()
    assert "may write rows" in points_in(draft)[0]
    assert statements_in(draft)[-1] == "SELECT fill()"


def test_a_new_table_is_not_given_the_seeds_of_its_namesake_in_another_schema(app):
    app.change(f"{T}{ROW};", f"{T}{ROW}; CREATE SCHEMA s; CREATE TABLE s.t (id int);").draft()
    app.upgrade()
    assert app.site.rows("t") == [(1, 1, "x")]


def test_a_column_keeps_its_values_when_its_twin_in_another_case_is_dropped(app):
    table, row = 'CREATE TABLE t ("Name" text{});', "INSERT INTO t VALUES ('kept', 'gone')"
    app.change(table.format(", name text"), table.format(""), row).draft("--accept")
    app.upgrade()
    assert app.site.rows("t") == [("kept",)]


@pytest.mark.parametrize("later", ["DROP TABLE t1;", "ALTER TABLE t DETACH PARTITION t1;"])
def test_a_partition_that_goes_is_a_loss_of_its_table(app, later):
    assert len(points_in(app.change(PARTS, PARTS + later, ROW).draft())) == 1
    app.draft("--amend", "--accept")
    app.upgrade()
    assert app.site.rows("t") == []


DEFAULT_PART = PARTS + "CREATE TABLE rest PARTITION OF t DEFAULT;"
CACHE = T + "CREATE MATERIALIZED VIEW m AS SELECT a FROM t;"


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("CREATE DOMAIN d AS int;", "CREATE DOMAIN d AS int CHECK (VALUE > 0);", "d"),
        (MOOD.format("'x', 'y'", "'x'"), MOOD.format("'x'", "'x'"), "mood"),
        ("CREATE SEQUENCE s;", "CREATE SEQUENCE s MAXVALUE 9;", "s"),
        (PARTS, PARTS.replace("(1)", "(2)"), "t1"),
        (DEFAULT_PART, DEFAULT_PART + "CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);", "rest"),
        (CACHE, CACHE + "CREATE UNIQUE INDEX one ON m (a);", "m"),
    ],
)
def test_whatever_a_stored_value_could_break_is_a_hazard(app, before, after, name):
    assert f"hazard: depends-on-rows {name}\n" in app.change(before, after).draft()


def test_the_repair_of_an_older_tenant_leaves_what_a_newer_one_shares(app, tmp_path):
    form = "CREATE SCHEMA IF NOT EXISTS s; CREATE TABLE IF NOT EXISTS s.p (id int{});"
    before, after = (form.format(each) + T + "CREATE INDEX i ON t (a);" for each in ("", ", n int"))
    steps = {"0002_x.sql": "ALTER TABLE s.p ADD IF NOT EXISTS n int;"}
    layout = Layout.load(project(tmp_path, after, 2, steps, {1: before}))
    site, scratch = app.site, app.site.scratch
    site.run("CREATE SCHEMA one", "CREATE SCHEMA two")
    for schema in "one", "two":
        ensure_layout(site.url, Layout(before), schema=schema, scratch=scratch)
    upgrade_layout(site.url, layout, schema="one", scratch=scratch)
    site.run("DROP INDEX two.i")
    assert len(repair_layout(site.url, layout, schema="two", scratch=scratch).statements) == 1
    assert check_layout(site.url, layout, schema="one", scratch=scratch).verdict == "compatible"
    assert upgrade_layout(site.url, layout, schema="two", scratch=scratch).action == "upgraded"
