"""With a frozen rendering, or an empty database, a role needs no right to create databases."""

import json
import re

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    upgrade_layout,
)
from tests.engines.postgres.kinds import KINDS
from tests.engines.postgres.shop import SHOP
from tests.support.stores import write_files

T = "CREATE TABLE t (a int);"
AUDIT = "CREATE SCHEMA audit; CREATE TABLE audit.log (a int);"
STEP = "ALTER TABLE t ADD b int"


@pytest.fixture
def freeze(cli, server, tmp_path):
    def run(statements, *flags, scratch=None, **files):
        folder = write_files(tmp_path / "statements", {"a.sql": statements, **files})
        result = cli("snapshot", "--scratch", scratch or server.url("postgres"), *flags)
        assert result.exit_code == 0, result.output
        return Layout.load(folder)

    return run


@pytest.mark.parametrize("statements", [SHOP, KINDS], ids=["shop", "kinds"])
def test_a_rendering_serves_a_reader_on_another_version(
    site, servers, as_new_role, freeze, statements
):
    layout = freeze(statements, scratch=servers("postgres18").url("postgres"))
    site.run(statements)
    assert diff_layout(as_new_role(site).url, layout) == []


def test_a_rendering_serves_a_tenant_whose_extension_is_elsewhere(site, as_new_role, freeze):
    statements = """CREATE EXTENSION IF NOT EXISTS citext; CREATE EXTENSION IF NOT EXISTS pg_trgm;
    CREATE TABLE t (a citext CHECK (a <> 'x'), b text);
    CREATE INDEX i ON t USING gin (b gin_trgm_ops);
    CREATE FUNCTION f(citext) RETURNS citext[] RETURN ARRAY[$1];
    CREATE VIEW v AS SELECT similarity(b, 'x'), b % 'y' AS alike FROM t;"""
    layout = freeze(statements)
    ensure_layout(site.url, Layout(statements), schema="a")
    site.run("DROP TABLE a._layout_header")
    reader = as_new_role(site, "USAGE ON SCHEMA a")
    assert diff_layout(reader.url, layout, schema="a") == []
    site.run("ALTER TABLE a.t DROP CONSTRAINT t_a_check, ADD CHECK (a::text <> 'x')")
    assert [each.detail for each in diff_layout(reader.url, layout, schema="a")] == ["CHECK"]


def test_a_rendering_is_not_used_for_a_schema_that_it_does_not_hold_for(site, as_new_role, freeze):
    site.run(AUDIT)
    reader = as_new_role(site, "USAGE ON SCHEMA audit")
    with pytest.raises(InvalidLayoutError, match="needs `--schema audit`"):
        diff_layout(reader.url, freeze(AUDIT), schema="audit")
    layout = freeze(AUDIT, "--schema", "audit")
    assert diff_layout(reader.url, layout, schema="audit") == diff_layout(reader.url, layout) == []


def test_a_rendering_is_not_used_in_another_time_zone(site, as_new_role, freeze):
    layout = freeze(statements := "CREATE TABLE t (a timestamptz DEFAULT '2020-01-01')")
    site.run("SET TimeZone = 'Asia/Tokyo'", statements)
    with pytest.raises(InvalidLayoutError, match="another time zone"):
        diff_layout(f"{as_new_role(site).url}&options=-cTimeZone%3DAsia/Tokyo", layout)


def test_an_empty_database_of_its_own_is_scratch_enough(server, site, as_new_role, freeze, cli):
    scratch = as_new_role(server.new_site())
    ((database, role),) = scratch.run("SELECT current_database(), current_user")
    server.administer(f"ALTER DATABASE {database} OWNER TO {role}")
    first = f"CREATE EXTENSION citext; {AUDIT} {T}"
    site.run(first)
    assert adopt_layout(site.url, Layout(first), scratch=scratch.url).adopted
    freeze(first, scratch=scratch.url)
    files = {"layout.toml": "version = 2", "upgrades/0002_b.sql": STEP}
    second = freeze(first + STEP, scratch=scratch.url, **files)
    assert cli("snapshot", "--check", "--scratch", scratch.url).exit_code == 0
    assert upgrade_layout(site.url, second, scratch=scratch.url).action == "upgraded"
    assert scratch.run("SELECT count(*) FROM pg_depend WHERE objid >= 16384") == [(0,)]


def test_a_rendering_has_a_line_for_each_fact(freeze, tmp_path):
    freeze(T)
    text = (tmp_path / "snapshots/main/v1.rendering.json").read_text()
    (entry,) = json.loads(text)["renderings"]
    assert all(f"{json.dumps(fact)}" in text for fact in entry["data"]["facts"])
    assert len(entry["data"]["facts"]) == 2


@pytest.mark.parametrize(
    ("column", "setting"),
    [
        ("date DEFAULT '01/02/2020'", "DateStyle%3DDMY"),
        ("interval DEFAULT '-1 2:00'", "IntervalStyle%3Dsql_standard"),
    ],
)
def test_a_rendering_is_not_used_where_a_constant_reads_differently(
    site, server, as_new_role, freeze, column, setting
):
    layout = freeze(statements := f"CREATE TABLE t (a {column})")
    site.run(statements)
    reader, option = as_new_role(site).url, f"&options=-c{setting}"
    assert diff_layout(reader, layout) == []
    with pytest.raises(InvalidLayoutError, match="reads differently under the store's"):
        diff_layout(reader + option, layout)
    freeze(statements, scratch=server.url("postgres") + option)
    assert [each.detail for each in diff_layout(reader + option, layout)] == ["column a"]
    assert diff_layout(reader, layout) == []


def test_unambiguous_constants_are_served_under_any_style(site, as_new_role, freeze):
    statements = """CREATE TABLE t (a date DEFAULT '2020-01-02', b text DEFAULT '01/02/2020',
    c interval DEFAULT '1 day 2 hours', d date DEFAULT 'January 8, 1999')"""
    layout = freeze(statements)
    site.run(statements)
    options = "&options=-cDateStyle%3DGerman%20-cIntervalStyle%3Dsql_standard"
    assert diff_layout(as_new_role(site).url + options, layout) == []


LOG = "CREATE SCHEMA IF NOT EXISTS audit; CREATE TABLE IF NOT EXISTS audit.log (b text NOT NULL);"


@pytest.mark.parametrize("proof", ["frozen", "scratch"])
def test_what_was_there_already_is_held_to_the_statements_where_that_can_be(site, freeze, proof):
    layout = freeze(T + LOG) if proof == "frozen" else Layout(T + LOG)
    scratch = site.scratch if proof == "scratch" else None
    site.run(AUDIT)
    with pytest.raises(InvalidLayoutError, match=r"audit\.log, column b is missing"):
        ensure_layout(site.url, layout, scratch=scratch)
    assert site.tables() == set()
    site.run("ALTER TABLE audit.log ADD b text")
    (named,) = ensure_layout(site.url, Layout(T + LOG)).unchecked
    assert named.startswith("table audit.log: it was there already")
    found = diff_layout(site.url, layout, scratch=scratch)
    assert {each.detail for each in found} == {"column a", "column b"}
    site.run("DROP TABLE audit.log", LOG)
    assert ensure_layout(site.url, layout, scratch=scratch, schema="b").unchecked == ()


def test_a_stand_in_lets_a_layout_refer_to_the_hosts_table(
    site, as_new_role, freeze, cli, tmp_path
):
    table = "CREATE TABLE t (a uuid REFERENCES auth.users);"
    write_files(tmp_path, {"statements/a.sql": table})
    error = cli("snapshot", "--scratch", site.scratch).stderr
    stand_in, ignore = re.search(r"first \((.*)\), and put (.*) in layout", error).groups()
    first = freeze(f"{stand_in}; {table}", **{"layout.toml": ignore})
    site.run("CREATE SCHEMA auth; CREATE TABLE auth.users (id uuid PRIMARY KEY, n serial)")
    app = as_new_role(
        site, "ALL ON SCHEMA public", "USAGE ON SCHEMA auth", "REFERENCES ON auth.users"
    )
    report = ensure_layout(app.url, first)
    assert (report.created, report.unchecked) == (True, ())
    site.run("ALTER TABLE auth.users ADD email text; CREATE INDEX ON auth.users (email)")
    assert check_layout(app.url, first).verdict == "compatible"
    files = {"layout.toml": f"{ignore}\nversion = 2", "upgrades/0002_b.sql": STEP}
    second = freeze(f"{stand_in}; {table} {STEP}", **files)
    assert upgrade_layout(app.url, second).action == "upgraded"
    assert diff_layout(app.url, second) == []
