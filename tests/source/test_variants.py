"""Loading a layout under a prefix or for an engine, and steps that skip numbers."""

import pytest

from layout import InvalidLayoutError, Layout, ensure_layout, upgrade_layout
from layout.source.prefixes import Renaming
from layout.source.steps import find_steps
from tests.support.stores import write_files

TABLE = "CREATE TABLE q_t (a);"


@pytest.mark.parametrize(
    ("engine", "text"),
    [
        ("sqlite", "CREATE INDEX ix_@a ON [@t] (`@c`, \"@d\", seq_x) WHERE k = 'q_v' -- it's @t"),
        ("sqlite", "CREATE VIRTUAL TABLE @f USING fts5(a, content='@t')"),
        ("sqlite", "SELECT 1 FROM sqlite_master WHERE name IN ('@a', '@b'); SELECT name = 'q_v'"),
        ("postgres", "INSERT INTO @t VALUES ($$q_v$$, E'\\'q_v', 'SELECT * FROM q_t', '\\', @c)"),
        ("postgres", "COPY @t FROM stdin;\nq_v\t'\n\\.\nSELECT setval('@s', 1), '@t'::regclass"),
        ("postgres", "DO $x$ BEGIN EXECUTE 'UPDATE @t SET a = ''q_v''' USING 'q_v'; END $x$"),
        ("sqlite", """CREATE TABLE "@t" ("@c" TEXT DEFAULT "q_v", "@d", CHECK ("@c" <> ''))"""),
        ("sqlite", 'INSERT INTO "@t" ("@c", "@d") VALUES ("q_v", 1), (lower("q_t"), "q_v")'),
        ("sqlite", 'UPDATE "@t" SET "@c" = "@t"."@d", "@d" = 1; SELECT 1 FROM "@t", "@u"'),
        ("sqlite", "INSERT INTO sqlite_sequence (name, seq) VALUES ('@t', 1), ('@u', 2)"),
        ("postgres", "EXECUTE format('INSERT INTO %I VALUES (%L, ''%s'')', '@t', 'q_v', 'q_v')"),
        ("postgres", "EXECUTE format('SELECT %2$L, nextval(%L) FROM %1$s', '@t', 'q_v', '@s')"),
        ("postgres", "EXECUTE format('SELECT %L::regclass, %L', '@t', format('%s', 'q_v'))"),
        ("postgres", "EXECUTE 'SELECT ' || quote_literal('q_v') || ' FROM ' || quote_ident('@t')"),
        ("postgres", "EXECUTE 'SELECT ''q_v' || 'q_v'' FROM @t, ' || quote_nullable(lower('q_v'))"),
        ("postgres", "FOR r IN EXECUTE 'TABLE @t' LOOP INSERT INTO @t VALUES ('q_v'); END LOOP"),
        ("postgres", "PREPARE p (text) AS INSERT INTO @t VALUES ($1); EXECUTE p('q_v')"),
        ("postgres", "s := format('UPDATE %I SET a = %L', '@t', 'q_v'); EXECUTE s"),
        ("postgres", "IF TG_RELID::regclass::text = '@t' OR TG_TABLE_NAME IN ('@t', '@u') THEN"),
        ("postgres", "x := CASE TG_TABLE_NAME WHEN '@t' THEN 'q_v' WHEN '@u' THEN 'q_v' END"),
        ("mysql", "/*!50001 CREATE VIEW @v AS SELECT \"q_v\", 'a\\'q_v' FROM `@t` */ # it's\n@u"),
    ],
)
def test_names_get_the_prefix_and_values_do_not(engine, text):
    assert Renaming("q_", "zz_", engine).sql(text.replace("@", "q_")) == text.replace("@", "zz_")


@pytest.mark.parametrize(
    ("engine", "text"),
    [
        ("sqlite", 'SELECT 1;\nUPDATE q_t SET a = "q_v"'),
        ("postgres", "DO $$ BEGIN\nEXECUTE format('SELECT %1$L FROM %1$I', 'q_t'); END $$"),
        ("postgres", "DO $$ BEGIN\nEXECUTE replace(template, '?', 'q_t'); END $$"),
        ("postgres", "DO $$ DECLARE\nt text := 'q_t'; BEGIN EXECUTE 'TABLE ' || t; END $$"),
    ],
)
def test_a_string_that_may_be_a_name_or_a_value_is_refused(tmp_path, engine, text):
    write_files(tmp_path, {"a.sql": text})
    with pytest.raises(InvalidLayoutError, match=r"a\.sql:2: .* or a value\. Write"):
        Layout.load(tmp_path, prefix="q_").with_prefix("z_").for_engine(engine)


@pytest.mark.parametrize(
    ("prefix", "text"),
    [
        ("lock_", "CREATE FUNCTION @f() AS $$ SELECT pg_advisory_lock_shared(1), @f() $$"),
        ("lock_", "SET lock_timeout = 1; DO 'EXCEPTION WHEN lock_not_available THEN NOTIFY @c'"),
        ("session_", "CREATE TABLE @t (@id int, who text DEFAULT session_user, KEY @k (@id(3)))"),
        ("json_", "CREATE INDEX ix_@a ON @t (json_extract(a, '$'), to_json_x(a))"),
        ("row_", "CREATE TABLE @t (a int) ROW_FORMAT=DYNAMIC; SELECT row_number() OVER ()"),
    ],
)
def test_an_engines_own_names_keep_the_prefix(prefix, text):
    assert Renaming(prefix, "zz_").sql(text.replace("@", prefix)) == text.replace("@", "zz_")


def test_a_step_calls_the_layouts_functions_under_the_prefix():
    steps = {2: "SELECT json_new(), json_old(), json_agg(1)", 3: "DROP FUNCTION json_old()"}
    layout = Layout("CREATE FUNCTION json_new()", prefix="json_", version=3, upgrades=steps)
    step = find_steps(layout.with_prefix("z_").for_engine("postgres"))[2]
    assert step.script.text == "SELECT z_new(), z_old(), json_agg(1)"


@pytest.mark.parametrize(
    "prefix", ["", "a b_", "a;--", "1_", "Acme_", "é_", "a_\n", "sqlite_", None]
)
def test_a_prefix_must_be_a_plain_name(prefix):
    with pytest.raises(InvalidLayoutError, match="prefix"):
        Layout(TABLE, prefix="q_").with_prefix(prefix)


def test_the_manifest_follows_the_prefix():
    keys = {"ignore": ["q_tmp*"], "retired": {"q_old": "Go."}, "version_query": "SELECT a FROM q_t"}
    layout = Layout(TABLE, prefix="q_", **keys).with_prefix("y_").with_prefix("z_")
    assert (layout.name, layout.owns, layout.ignore) == ("main:z_", ("z_*",), ("z_tmp*",))
    assert (list(layout.retired), layout.version_query) == (["z_old"], "SELECT a FROM z_t")
    assert layout.with_prefix("q_").name == "main"


@pytest.mark.parametrize("listed", [None, ["a.sql", "a2.sql"], ["a.sql", "*.sql"]])
def test_a_twin_runs_in_the_place_of_its_plain_file(tmp_path, listed):
    write_files(tmp_path, {"a.sql": "plain", "a.postgres.sql": "own", "a2.sql": "last"})
    layout = Layout.load(tmp_path, engines=["mysql", "postgres"], files=listed)
    for engine, first in ("postgres", "own"), ("mysql", "plain"):
        assert [script.text for script in layout.for_engine(engine).scripts] == [first, "last"]
    with pytest.raises(InvalidLayoutError, match="is for postgres and mysql"):
        ensure_layout(tmp_path / "a.db", layout)


def test_a_misnamed_twin_is_refused(tmp_path):
    write_files(tmp_path, {"a.postgresql.sql": TABLE})
    with pytest.raises(InvalidLayoutError, match=r"\.postgres\.sql"):
        Layout.load(tmp_path, engines=["postgres"])


def test_a_python_step_says_where_it_starts_without_being_run(tmp_path):
    write_files(tmp_path, {"a.sql": TABLE, "upgrades/50.py": "from_version = 7\nraise SystemExit"})
    assert find_steps(Layout.load(tmp_path, version=50))[50].start == 7


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ({9: "-- from: 9"}, "below"),
        ({9: "-- from: 2024-01"}, "as a number"),
        ({2: "", 9: "-- from: 1"}, "passes over"),
        ({2: "", 9: ""}, "from: 2"),
    ],
)
def test_the_steps_must_make_a_chain(steps, complaint):
    with pytest.raises(InvalidLayoutError, match=complaint):
        find_steps(Layout(TABLE, version=9, upgrades=steps))


def test_user_version_goes_from_one_date_to_another(tmp_path):
    def release(version, **keys):
        statements = f"{TABLE} PRAGMA user_version = {version};"
        return Layout(statements, version=version, version_query="PRAGMA user_version", **keys)

    ensure_layout(tmp_path / "a.db", release(20240101))
    step = "-- from: 20240101\nPRAGMA user_version = 20250301;"
    receipt = upgrade_layout(tmp_path / "a.db", release(20250301, upgrades={20250301: step}))
    assert (receipt.from_version, receipt.to_version) == (20240101, 20250301)
