"""Named pairs of scripts, each either the same or told apart by SQLite itself."""

import logging

import pytest

from tests.engines.sqlite.catalog.harness import (
    CASES,
    differences,
    full_differences,
    parsed,
    witnessed,
)
from tests.support.generated import generated_statements


def cases(*expected):
    chosen = [case for case in CASES if case["expect"] in expected]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


@cases("same")
def test_a_spelling_is_not_a_difference(case):
    assert differences(case["layout"], case["store"]) == []
    assert full_differences(case["store"], case["layout"]) == ()


@cases("different")
def test_what_sqlite_tells_apart_is_a_difference(case):
    layout, store = case["layout"], case["store"]
    assert witnessed(layout, case["witness"]) != witnessed(store, case["witness"])
    for found in differences(layout, store), full_differences(layout, store):
        assert case["object"] in {difference.name.lower() for difference in found}


def test_every_case_is_taken_apart_in_silence(caplog, capfd):
    caplog.set_level(logging.DEBUG)
    objects = [item for case in CASES for item in parsed(case["layout"]) + parsed(case["store"])]
    assert [item.sql for item in objects if not (item.columns or item.clauses)] == []
    assert [item.sql for item in objects if "definition" in {c.kind for c in item.clauses}] == []
    assert not caplog.records
    assert capfd.readouterr() == ("", "")


DEEP = {
    "parentheses": "(" * 80 + "a + 1" + ")" * 80,
    "a long sum": "1" + " + a" * 900,
    "collations": "(a + 1)" + " COLLATE NOCASE" * 2000,
}
HOMES = {
    "check": "CREATE TABLE t(a CHECK ({}))",
    "index": "CREATE TABLE t(a); CREATE INDEX i ON t({})",
    "view": "CREATE TABLE t(a); CREATE VIEW v AS SELECT {} FROM t",
    "trigger": "CREATE TABLE t(a); CREATE TRIGGER g INSERT ON t BEGIN SELECT {} FROM t; END",
}


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("shape", DEEP)
def test_deep_nesting_is_still_compared(home, shape):
    sql = HOMES[home].format(DEEP[shape])
    assert differences(sql, sql.lower().replace(" ", "/**/ ")) == []
    assert len(differences(sql, sql.replace("1", "2"))) == 1


def test_a_difference_names_its_column_and_shows_both_sides():
    (found,) = differences("CREATE TABLE t(a, B TEXT\n NOT NULL)", "CREATE TABLE t(a, b text)")
    assert found[:6] == ("changed", "table", "t", "column B", "TEXT NOT NULL", "text")


def test_a_comment_that_changes_a_columns_affinity_is_shown():
    sql = "CREATE TABLE t(a double {} precision)"
    (found,) = differences(sql.format("/* wide */"), sql.format("/* point */"))
    assert (found.expected, found.actual) == ("double precision", "double /* point */ precision")


def test_a_table_that_has_replaced_a_shadow_is_not_taken_for_it():
    sql = "CREATE VIRTUAL TABLE f USING fts5(a);"
    found = differences(sql, sql + "DROP TABLE f_docsize; CREATE TABLE f_docsize(id, x)")
    assert [(d.kind, d.name) for d in found] == [("missing", "f"), ("extra", "f_docsize")]


def test_fts3_may_add_its_statistics_later_but_no_other_table_is_tolerated_in_their_place():
    sql = "CREATE VIRTUAL TABLE f USING fts3(a);"
    assert differences(sql, sql + "INSERT INTO f(f) VALUES ('automerge=1')") == []
    usurped = sql + "CREATE TABLE f_stat(a)"
    assert [d.tolerated for d in differences(sql, usurped, tolerate=["extra-table"])] == [False]


def test_a_missing_table_does_not_implicate_what_mentions_it():
    rest = 'CREATE TABLE t(a REFERENCES p); CREATE VIEW v AS SELECT "id" FROM p;'
    found = differences("CREATE TABLE p(id PRIMARY KEY);" + rest, rest.lower())
    assert [(difference.kind, difference.name) for difference in found] == [("missing", "p")]


def test_one_change_is_found_among_hundreds_of_respelled_objects():
    sql = generated_statements(600)
    store = sql.lower().replace("owners_7 (region, name)", "owners_7 (name, region)")
    assert [difference.name for difference in differences(sql, store)] == ["owners_7_by_region"]
