"""A dump is a layout of the store that it came from."""

import pytest

from layout import Layout, diff_layout, ensure_layout
from layout.engines.base import Options
from layout.gate.dump import dump
from tests.engines.sqlite.catalog.harness import CASES, built
from tests.engines.sqlite.catalog.test_standins import NEEDS, made


def dumped(store):
    return dump(store, Options()).statements


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_a_dump_runs_and_matches_its_store(case):
    with built(case["store"]) as store:
        statements = dumped(store)
        lost = {d.detail for d in diff_layout(store, Layout(statements))}
    assert lost == ({"shadow table f_docsize"} if case["id"] == "fts-lost-shadow-table" else set())


def test_a_dump_runs_whatever_order_the_objects_were_made_in():
    script = """
        CREATE TABLE t(a);
        CREATE VIEW v AS SELECT a FROM t;
        CREATE VIRTUAL TABLE f USING fts4(content=v);
        DROP VIEW v;
        CREATE VIEW v AS SELECT a FROM w;
        CREATE VIEW w AS SELECT a FROM t -- to the end of the line
        ;
        CREATE TRIGGER g INSTEAD OF INSERT ON v BEGIN SELECT 1; END;
        CREATE INDEX i ON t(a);
    """
    with built(script) as store, built(dumped(store)) as copy:
        assert diff_layout(copy, Layout(dumped(store))) == []
        assert copy.execute("SELECT a FROM f").fetchall() == []


def test_a_dump_leaves_out_internal_shadow_header_and_hosts_tables():
    statements = [
        "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, a UNIQUE)",
        "CREATE VIRTUAL TABLE f USING fts5(a)",
        "CREATE VIRTUAL TABLE r USING rtree(id, x0, x1)",
    ]
    with built("") as store:
        ensure_layout(store, Layout(statements))
        store.executescript("""
            CREATE TABLE android_metadata(locale);
            CREATE INDEX by_state ON _layout_header(state);
            ANALYZE;
            VACUUM;
        """)
        assert dumped(store) == ";\n\n".join(statements) + ";\n"


def test_a_dump_keeps_the_applications_marks():
    with built("PRAGMA user_version = 7; CREATE TABLE t(a)") as store, built(dumped(store)) as copy:
        assert copy.execute("PRAGMA user_version").fetchall() == [(7,)]


@pytest.mark.parametrize("need", NEEDS)
def test_a_store_is_dumped_without_what_it_needs(store, need):
    made(store, NEEDS[need])
    assert diff_layout(store, Layout(dumped(store))) == []
