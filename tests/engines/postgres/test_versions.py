"""A store moves from the oldest supported server to the newest, and is still the same store."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    adopt_layout,
    check_layout,
    diff_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.servers.postgres import stopped

KNOWN = """
CREATE FUNCTION uuidv7() RETURNS uuid LANGUAGE sql AS 'SELECT gen_random_uuid()';
CREATE TABLE t (id uuid DEFAULT uuidv7(), json text, o json DEFAULT json_object('{a,1}'));
CREATE INDEX ON t (json);
CREATE VIEW v AS SELECT json FROM t;
REVOKE ALL ON FUNCTION uuidv7 FROM PUBLIC;
"""
# No rule may cover this name: without its quotes, it is a function from version 16 on.
UNKNOWN = """CREATE TABLE t ("system_user" text CHECK ("system_user" <> ''), n int)"""
# Version 13 keeps each of these as a plain call.
SYNTAX = """trim(s); trim(v); trim(leading from s); trim(trailing 'x' from s); trim(s || 'a' from s)
extract(year from d); extract(epoch from ts) > 1900; extract(year from d)::int
extract('year' from d) + 1; extract(year from d) = i; extract(YEAR from d) IN (1, 2)
extract(year from d) > 1.5; extract(epoch from ts - ts) / 60 > -1; extract(day from d)::numeric
substring(v from 1 for 2); substring(s from 2); substring(s for 2); substring(s from 'a')
substring(s from 'a' for '#'); position('@' in v); position(s || 'a' in trim(s) || 'b')
ts AT TIME ZONE 'utc'; (ts + '1 day') AT TIME ZONE (s || 'a'); (d AT TIME ZONE v)::date
s IS NORMALIZED; s IS NOT NFD NORMALIZED; normalize(s); normalize(v, nfd); collation for (s)
overlay(s placing 'a' from 1 for 2); (ts, ts) OVERLAPS (ts, ts + '1 day')
extract(hour from ts AT TIME ZONE 'utc') BETWEEN 1 AND 2 AND v IN ('a', 'b')"""
EXPRESSIONS = SYNTAX.replace("\n", ";").split(";")
CALLS = f"""
CREATE TABLE t (s text, v varchar, d date, ts timestamptz, i int, CHECK (trim(v) <> ''),
    z timestamp DEFAULT (now() AT TIME ZONE 'utc'), CHECK (extract(year from d) > 1900),
    g int GENERATED ALWAYS AS (extract(year from d)) STORED);
CREATE INDEX ON t (trim(s));
CREATE INDEX ON t (extract(year from d));
CREATE INDEX ON t ((ts AT TIME ZONE 'utc')) WHERE s IS NORMALIZED;
CREATE MATERIALIZED VIEW years AS SELECT extract(year from d) AS y FROM t;
CREATE VIEW next_years AS SELECT y + 1 AS y FROM years;
{"".join(f"CREATE VIEW v{n} AS SELECT {each} FROM t;" for n, each in enumerate(EXPRESSIONS))}
"""
LAYOUTS = {"known": KNOWN, "repaired": UNKNOWN, "upgraded": UNKNOWN, "drifted": UNKNOWN}
LAYOUTS |= {"calls": CALLS, "headerless": CALLS}
DEFINITIONS = """SELECT oid FROM pg_constraint UNION SELECT oid FROM pg_rewrite
UNION SELECT oid FROM pg_attrdef UNION SELECT indexrelid FROM pg_index ORDER BY 1"""


@pytest.fixture(scope="module")
def moved():
    """Version 18, after pg_upgrade from 13, with a database for each of the layouts."""
    with stopped("postgres13", "-k") as old, stopped("postgres18") as new:
        with old.started(stop="fast"):
            old.administer("CREATE ROLE reader LOGIN")
            for name, statements in LAYOUTS.items():
                old.administer(f"CREATE DATABASE {name}")
                ensure_layout(old.url(name), Layout(statements))
                assert check_layout(old.url(name, "reader"), Layout(statements)).unchecked == ()
        new.take_over(old)
        with new.started():
            yield new


def test_the_known_spellings_need_no_scratch_area(moved):
    assert check_layout(moved.url("known", "reader"), Layout(KNOWN)).verdict == "compatible"
    step = "ALTER TABLE t ADD n int"
    later = Layout(KNOWN + step, version=2, upgrades={2: step})
    assert upgrade_layout(moved.url("known"), later, scratch=moved.url("postgres")).to_version == 2
    assert check_layout(moved.url("known", "reader"), later).verdict == "compatible"


@pytest.mark.parametrize(
    ("name", "renew"), [("repaired", repair_layout), ("upgraded", upgrade_layout)]
)
def test_any_other_is_settled_by_a_scratch_run_and_recorded(moved, name, renew):
    site, reader = moved.site(name), moved.url(name, "reader")
    with pytest.raises(InvalidLayoutError, match="may only spell them differently"):
        check_layout(reader, Layout(UNKNOWN))
    assert check_layout(reader, Layout(UNKNOWN), scratch=site.scratch).verdict == "compatible"
    rows = "SELECT xmin::text FROM pg_constraint WHERE conrelid = 't'::regclass"
    before = site.run(rows)
    assert [renew(site.url, Layout(UNKNOWN)).restamped for _ in range(2)] == [True, False]
    assert site.run(rows) == before
    assert check_layout(reader, Layout(UNKNOWN)).verdict == "compatible"
    site.run("ALTER TABLE t ALTER n SET DEFAULT 1 + 1")
    assert check_layout(reader, Layout(UNKNOWN)).reason == "drift"


def test_the_plain_calls_of_version_13_outlast_renewals_repairs_and_upgrades(moved):
    site, steps = moved.site("calls"), {}
    before = site.run(DEFINITIONS)
    assert upgrade_layout(site.url, Layout(CALLS), scratch=site.scratch).restamped
    for version, mode in (2, "-- transaction: none\n"), (3, ""):
        steps[version] = f"{mode}ALTER TABLE t ADD n{version} int;"
        layout = Layout("\n".join([CALLS, *steps.values()]), version=version, upgrades=steps)
        assert upgrade_layout(site.url, layout, scratch=site.scratch).to_version == version
    site.run("ALTER TABLE t ALTER i SET DEFAULT 1")
    assert len(repair_layout(site.url, layout).statements) == 1
    assert check_layout(moved.url("calls", "reader"), layout).verdict == "compatible"
    assert site.run(DEFINITIONS) == before


def test_such_a_store_is_adopted_and_can_still_drift(moved):
    site = moved.site("headerless")
    site.run("DROP TABLE _layout_header")
    assert adopt_layout(site.url, Layout(CALLS)).adopted
    for other in "date_part('month', d) > 1900", "date_part('year', d) > 1901":
        site.run(
            f"ALTER TABLE t DROP CONSTRAINT t_d_check, ADD CONSTRAINT t_d_check CHECK ({other})"
        )
        assert [each.name for each in check_layout(site.url, Layout(CALLS)).differences] == ["t"]


def test_date_part_is_not_extract_in_a_store_of_a_later_server(site):
    layout = Layout("CREATE VIEW v AS SELECT extract(epoch from now()) AS n")
    ensure_layout(site.url, layout)
    site.run("DROP VIEW v", "CREATE VIEW v AS SELECT date_part('epoch', now()) AS n")
    assert check_layout(site.url, layout).reason == "drift"
    assert repair_layout(site.url, layout).action == "repaired"


def test_what_no_spelling_explains_is_still_drift(moved):
    moved.site("drifted").run("ALTER TABLE t ALTER n TYPE bigint")
    assert check_layout(moved.url("drifted", "reader"), Layout(UNKNOWN)).reason == "drift"
    repair_layout(moved.url("drifted"), Layout(UNKNOWN))
    assert check_layout(moved.url("drifted", "reader"), Layout(UNKNOWN)).verdict == "compatible"


@pytest.mark.parametrize(
    "locale",
    ["de@collation=phonebook", "de_AT@colStrength=primary;colNumeric=yes", "@colNumeric=yes"],
)
def test_an_icu_locale_is_its_language_tag(site, servers, locale):
    template = "CREATE COLLATION c (provider = icu, locale = '{}')"
    site.run(template.format(locale))
    scratch = servers("postgres18").url("postgres")
    assert diff_layout(site.url, Layout(template.format(locale)), scratch=scratch) == []
    assert diff_layout(site.url, Layout(template.format("de")), scratch=scratch)
