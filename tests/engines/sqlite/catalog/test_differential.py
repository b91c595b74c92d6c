"""SQLite is the oracle: two definitions that we call the same must behave the same.

Each subject is varied at every position, and then at several at once. Set LAYOUT_EXAMPLES to try
more of the latter.
"""

import os
import re
import sqlite3
from random import Random

import pytest

from tests.engines.sqlite.catalog.harness import built, differences, full_differences, outcome
from tests.engines.sqlite.catalog.variation import every_variation, varied

VALUES = ["'007'", "7", "7.0", "'a'", "'A b'", "x'37'", "NULL", "0", "1", "1000", "255"]
FILL = [f"INSERT INTO t(a, b) VALUES ({a}, {b})" for a, b in zip(VALUES, VALUES[::-1], strict=True)]
READS = ["SELECT rowid, * FROM t ORDER BY 1", "SELECT * FROM v", "SELECT * FROM u ORDER BY 1, 2"]
U = "CREATE TABLE u(a, c); INSERT INTO u VALUES (1, 'a'), (7, 'b c'), (9, 0);"
T = U + "CREATE TABLE t(a, b);"


def table(columns):
    return U, "CREATE TABLE t(", columns, ")", []


def added(column):
    return T + "INSERT INTO t VALUES (0, 0);", "ALTER TABLE t ADD c ", column, "\n", []


def index(kind, terms, where="1"):
    """What an application would write for this index must go on working."""
    uses = [
        f"INSERT INTO t VALUES (1, 2) ON CONFLICT ({terms}) WHERE {where} DO NOTHING",
        f"SELECT count(*) FROM t INDEXED BY i WHERE {where}",
        f"EXPLAIN QUERY PLAN SELECT * FROM t WHERE ({where}) AND ({terms}) = (SELECT {terms})",
    ]
    return T, f"CREATE {kind} i ON t", f"({terms}) WHERE {where}", "", uses


def view(query, given=""):
    return T + given, "CREATE VIEW v AS ", query, "", []


def trigger(body, given=""):
    return T + given, "CREATE TRIGGER g BEFORE INSERT ON t BEGIN ", body, "\n; END", []


def virtual(arguments, *uses):
    probes = [
        "SELECT lower(name) FROM pragma_table_xinfo('f')",
        "INSERT INTO f(f) VALUES ('rebuild')",
        "INSERT INTO f(rowid, a, c) VALUES (20, 'running aXb axb', 'why')",
        *(f"SELECT rowid FROM f WHERE f MATCH '{word}'" for word in ("run", "a", "b", "why")),
    ]
    return U, "CREATE VIRTUAL TABLE f USING ", arguments, "", [*probes, "SELECT * FROM f", *uses]


PARTIAL = "CREATE UNIQUE INDEX i ON u(a) WHERE a > 1e0 AND c AND (a OR c OR true);"
SUBJECTS = [
    table("a, b, c TEXT GENERATED ALWAYS AS (a), d GENERATED ALWAYS AS (a) STORED"),
    table("a double precision, b big int DEFAULT 0xFF, c decimal(9, 2) AS (a)"),
    table("a INTEGER GENERATED ALWAYS PRIMARY KEY, b [x] text"),
    table("a INTEGER, b DEFAULT true, c DEFAULT x'0a', d DEFAULT (1e3), PRIMARY KEY (a)"),
    table("a, b CHECK (a OR b OR a > 1e3), c AS (CAST(a AS double precision))"),
    table("a, b, true AS (a), c AS (true), d AS (b IN (true))"),
    added("TEXT DEFAULT 1e3"),
    added("DEFAULT 0xFFFFFFFF"),
    index("UNIQUE INDEX", "a", "a AND b AND a <> 0xff"),
    index("UNIQUE INDEX", "CAST(a AS big int) + 1e3", "b IS NOT true OR b IN ('a')"),
    index("INDEX", "a", "a AND b AND (a OR b OR a = x'0a') AND a < 0xffffffff"),
    index("UNIQUE INDEX", "(a || b) COLLATE nocase"),
    view("SELECT b = true, CAST(a AS big int), a IS NOT false, 0xff + 1e3 FROM t"),
    view("SELECT a AND b AND 1, NOT a = b, - a || b, a BETWEEN 1 AND 7 AND b FROM t"),
    view(
        "SELECT count(*) OVER (ORDER BY a ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING) FROM t"
    ),
    view("SELECT sum(b) OVER w FROM t WINDOW w AS (ROWS UNBOUNDED PRECEDING EXCLUDE TIES)"),
    view("SELECT * FROM t NOT INDEXED LEFT JOIN u ON c = b ORDER BY 1 DESC, 2 LIMIT 9"),
    view("SELECT a + 1e3 FROM t UNION SELECT a FROM u ORDER BY a + 1e3"),
    view('SELECT "count(*)", [a + 1] FROM (SELECT count(*), a + 1 FROM t)'),
    view("SELECT main.x.a, 'c', 'value' FROM t x, json_each('[1]') WHERE 'a'"),
    view("SELECT 'rowid', 'k', a AS 'k' FROM t ORDER BY 'k', 1"),
    view("SELECT 'a', column1, 'z' FROM (VALUES ('a')) x, w", "CREATE VIEW w AS SELECT 1 z;"),
    view("SELECT a FROM u INDEXED BY i WHERE a > 1e0 AND c AND (a OR c OR true)", PARTIAL),
    trigger("SELECT RAISE(IGNORE) WHERE new.a = true; SELECT RAISE(ABORT, 'no') WHERE new.b"),
    trigger("UPDATE u SET c = CAST(new.a AS double precision) WHERE a IN (1, 7)"),
    trigger(
        "REPLACE INTO u VALUES (7, 1) ON CONFLICT (a) "
        "WHERE a > 1e0 AND c AND (a OR c OR true) DO UPDATE SET c = c + 1",
        PARTIAL,
    ),
    virtual("fts4(a, c TEXT, content=u, notindexed=c, tokenize=porter)"),
    virtual("fts3(a, c, tokenize simple a X)"),
    virtual("fts4(a, c, tokenize=unicode61 'separators=X', prefix='1', order=desc)"),
    virtual("fts5(a, c UNINDEXED, content=u, tokenize='porter ascii')"),
    virtual("rtree(id, low, high, +c TEXT)"),
    virtual("fts3tokenize(simple, a, X)", "SELECT token FROM f WHERE input = 'aXb axb'"),
]
each_subject = pytest.mark.parametrize("subject", SUBJECTS, ids=[each[2] for each in SUBJECTS])


def behaviour(script, uses):
    """None if SQLite refuses the script. An error's wording may quote the spelling."""
    try:
        with built(script) as connection:
            seen = [outcome(connection, sql) for sql in (*FILL, *uses, *READS)]
    except sqlite3.Error:
        return None
    return [re.sub(r"(?s)^error: (?!no$).*", "error", each) for each in seen]


def misjudged(subject, variants):
    """How many variants we call the same, and those of them that SQLite tells apart."""
    given, opening, text, closing, uses = subject
    layout = given + opening + text + closing
    expected = behaviour(layout, uses)
    assert expected
    same, wrong = 0, []
    for variant in variants:
        store = given + opening + variant + closing
        if seen := behaviour(store, uses):
            is_same = not (differences(layout, store) and full_differences(store, layout))
            same += is_same
            wrong += [variant] * (is_same and seen != expected)
    return same, wrong


@each_subject
def test_no_single_variation_that_we_accept_changes_behaviour(subject):
    same, wrong = misjudged(subject, every_variation(subject[2]))
    assert same
    assert wrong == []


@each_subject
def test_nor_do_several_at_once(subject):
    random, tries = Random(subject[2]), int(os.environ.get("LAYOUT_EXAMPLES", "40"))
    variants = (varied(subject[2], random, random.randint(2, 5)) for _ in range(tries))
    assert misjudged(subject, variants)[1] == []
