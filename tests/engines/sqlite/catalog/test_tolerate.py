"""Each kind of `tolerate`, on both sides of its boundary."""

import pytest

from layout import Layout, adopt_layout, check_layout
from tests.engines.sqlite.catalog.harness import built, differences, witnessed

T = "CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT);"
LOG = "CREATE TABLE log(x, y);"


def table(columns, options=""):
    return f"CREATE TABLE t({columns}){options};"


def trigger(body):
    return f"CREATE TRIGGER g AFTER INSERT ON t BEGIN {body}; END;"


def changed(before, after, rest=""):
    return table(before) + rest, table(after) + rest


def column(definition, rest=""):
    return changed("a TEXT", f"a TEXT, {definition}", rest)


def strict_column(definition):
    return table("a TEXT", " STRICT"), table(f"a TEXT, {definition}", " STRICT")


def extra(statements):
    return T, T + statements


BY_NAME = LOG + trigger("INSERT INTO log(x) SELECT a FROM t WHERE EXISTS (SELECT * FROM t)")
BY_STAR = LOG + trigger("INSERT INTO log(x, y) SELECT *, 1 FROM t")
THROUGH_VIEW = (
    LOG + "CREATE VIEW v AS SELECT * FROM t;" + trigger("INSERT INTO log(x) SELECT * FROM v")
)
BY_POSITION = trigger("INSERT INTO t VALUES (1)")

INSIDE = {
    "column-order": [
        changed("a, b UNIQUE", "b UNIQUE, a"),
        changed("a, b", "b, a", BY_NAME),
        changed("a, b", "b, a", "CREATE VIEW v AS SELECT * FROM t;"),
    ],
    "type-name": [
        changed("a VARCHAR(10)", "a TEXT"),
        changed("a INT", "a INTEGER"),
        changed("a", "a BLOB"),
        changed("a INT PRIMARY KEY", "a BIGINT PRIMARY KEY"),
        changed("a DATETIME", "a BOOLEAN"),
    ],
    "constraint-name": [
        changed("a CONSTRAINT x CHECK (a)", "a, CONSTRAINT y CHECK (a)"),
        changed("a CONSTRAINT x NOT NULL", "a NOT NULL"),
        changed("a PRIMARY KEY", "a CONSTRAINT x PRIMARY KEY"),
    ],
    "extra-table": [
        extra("CREATE TABLE x(a NOT NULL UNIQUE);"),
        extra("CREATE TABLE x(a PRIMARY KEY); CREATE TABLE y(a REFERENCES x);"),
        extra("CREATE TABLE x(a); CREATE UNIQUE INDEX i ON x(a);"),
        extra("CREATE TABLE x(a); CREATE TRIGGER h INSERT ON x BEGIN SELECT 1; END;"),
        extra("CREATE VIRTUAL TABLE x USING fts5(a);"),
    ],
    "extra-view": [
        extra("CREATE VIEW v AS SELECT a FROM t;"),
        extra(
            "CREATE VIEW v AS SELECT 1;CREATE TRIGGER h INSTEAD OF DELETE ON v BEGIN SELECT 1; END;"
        ),
    ],
    "extra-index": [
        extra("CREATE INDEX i ON t(a COLLATE NOCASE DESC, id);"),
        extra("CREATE INDEX i ON t(a) WHERE a IN ('x') AND id > 0;"),
    ],
    "extra-column": [
        column("b"),
        column("b TEXT COLLATE NOCASE DEFAULT 'x'"),
        column("b NOT NULL DEFAULT -1"),
        column("b NOT NULL DEFAULT CURRENT_TIMESTAMP"),
        column("b", BY_NAME),
        column("y", LOG + trigger("SELECT log.y FROM log, t")),
        column("y", LOG + trigger("INSERT INTO log(y) VALUES (new.a)")),
        strict_column("b INT NOT NULL DEFAULT 0"),
        strict_column("b TEXT DEFAULT xyz"),
    ],
}

# An extra beyond the boundary, and a write that it rejects.
WRITE = "INSERT INTO t(a) VALUES ('x'), ('x')"
REJECTING = {
    "extra-table": [
        (
            *extra(
                "CREATE TABLE x(a REFERENCES T);"
                "INSERT INTO t VALUES (1, 1); INSERT INTO x VALUES (1);"
            ),
            "PRAGMA foreign_keys = ON; DELETE FROM t",
        ),
        (*extra(LOG + trigger("INSERT INTO log VALUES (1)")), WRITE),
    ],
    "extra-view": [(*extra(trigger("SELECT RAISE(ABORT, 'no')")), WRITE)],
    "extra-index": [
        (*extra("CREATE UNIQUE INDEX i ON t(a);"), WRITE),
        (*extra("CREATE INDEX i ON t(json(a));"), WRITE),
        (*extra("CREATE INDEX i ON t(a) WHERE json(a);"), WRITE),
        (*extra("CREATE INDEX i ON t(a) WHERE a ->> 'k';"), WRITE),
    ],
    "extra-column": [
        (*column("b NOT NULL"), WRITE),
        (*column("b NOT NULL DEFAULT (NULL)"), WRITE),
        (*column("b DEFAULT (json('x'))"), WRITE),
        (*column("b DEFAULT 1 UNIQUE"), WRITE),
        (*column("b CHECK (b NOTNULL)"), WRITE),
        (*column("b DEFAULT 1 REFERENCES t(a)"), f"PRAGMA foreign_keys = ON; {WRITE}"),
        (*column("b AS (json(a))"), WRITE),
        (*column("b", BY_STAR), WRITE),
        (*column("b", THROUGH_VIEW), WRITE),
        (*column("b", BY_POSITION), WRITE),
        (*column("y", LOG + trigger("SELECT y FROM log, t")), WRITE),
        (*strict_column("b INT DEFAULT 'x'"), WRITE),
        (*strict_column("b BLOB DEFAULT xyz"), WRITE),
    ],
}

OUTSIDE = {
    "column-order": [
        changed("a, b", "b, a NOT NULL"),
        changed("a, b, PRIMARY KEY (a, b)", "b, a, PRIMARY KEY (b, a)"),
        changed("a, b", "b, a", trigger("INSERT INTO t VALUES (1, 2)")),
        changed("a, b", "b, a", "CREATE VIEW v(x, y) AS SELECT * FROM t;"),
    ],
    "type-name": [
        changed("a TEXT", "a STRING"),
        changed("a REAL", "a FLOATING POINT"),
        changed("a INTEGER PRIMARY KEY", "a INT PRIMARY KEY"),
        changed("a VARCHAR(10)", "a TEXT NOT NULL"),
        (table("a ANY", " STRICT"), table("a BLOB", " STRICT")),
    ],
    "constraint-name": [
        changed("a CONSTRAINT x CHECK (a)", "a CONSTRAINT y CHECK (NOT a)"),
        changed("a CONSTRAINT x UNIQUE", "a"),
        (T + "CREATE INDEX i ON t(a);", T + "CREATE INDEX j ON t(a);"),
    ],
    "extra-table": [(T + LOG, T)],
    "extra-view": [(T + "CREATE VIEW v AS SELECT 1;", T + "CREATE VIEW v AS SELECT 2;")],
    "extra-index": [(T + "CREATE INDEX i ON t(a);", T)],
    "extra-column": [column("rowid"), changed("a, b", "a")],
}


def each(by_kind):
    rows = [
        pytest.param(kind, *row, id=f"{kind}-{number}")
        for kind, rows in by_kind.items()
        for number, row in enumerate(rows, 1)
    ]
    return pytest.mark.parametrize(
        ["kind", "layout", "found", "write"][: len(rows[0].values)], rows
    )


def accepted(layout, store, *kinds):
    found = differences(layout, store, tolerate=kinds)
    assert found, "a tolerated difference is still reported"
    return all(difference.tolerated for difference in found)


@each(INSIDE)
def test_a_difference_is_tolerated_by_its_own_kind_alone(kind, layout, found):
    assert accepted(layout, found, kind)
    assert not accepted(layout, found, *INSIDE.keys() - {kind})


@each(REJECTING)
def test_an_extra_that_rejects_a_write_is_never_tolerated(kind, layout, found, write):
    assert witnessed(layout, write)[-1] == "[]"
    assert witnessed(found, write)[-1].startswith("error")
    assert not accepted(layout, found, *INSIDE)


@each(OUTSIDE)
def test_no_kind_tolerates_more_than_it_names(kind, layout, found):
    assert not accepted(layout, found, *INSIDE)


def test_a_constrained_extra_column_is_not_marked_as_tolerated():
    found = differences(*column("b UNIQUE"), tolerate=["extra-column"])
    assert [(d.detail, d.tolerated) for d in found] == [("column b", False), ("UNIQUE", False)]


def test_two_changes_to_one_column_need_both_kinds():
    pair = changed("a INT CONSTRAINT x NOT NULL", "a BIGINT NOT NULL")
    assert accepted(*pair, "type-name", "constraint-name")
    assert not accepted(*pair, "type-name")


def test_a_store_with_tolerated_differences_is_compatible():
    layout = Layout(T, tolerate=["extra-table"])
    with built(T + LOG) as connection:
        adopt_layout(connection, layout)
        report = check_layout(connection, layout)
    assert report.verdict == "compatible"
    assert [(d.name, d.tolerated) for d in report.differences] == [("log", True)]
