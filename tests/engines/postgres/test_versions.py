"""A store moves from the oldest supported server to the newest, and is still the same store."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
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
LAYOUTS = {"known": KNOWN, "repaired": UNKNOWN, "upgraded": UNKNOWN, "drifted": UNKNOWN}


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
