"""Each case is two scripts. One makes the store, by the server alone; the other is the layout."""

import pytest

from layout import Layout, check_layout, diff_layout, ensure_layout
from tests.engines.mysql.shop import title

P = "CREATE TABLE p (id INT PRIMARY KEY, u INT NOT NULL UNIQUE)"
T = "CREATE TABLE t (a INT, b VARCHAR(9))"
ROW = "BEFORE INSERT ON t FOR EACH ROW"


def t(columns, options=""):
    return [f"CREATE TABLE t ({columns}) {options}"]


def child(columns):
    return [P, *t(columns)]


def on_t(*statements):
    return [T, *statements]


def function(rest):
    return [f"CREATE FUNCTION f(n INT) RETURNS {rest}"]


SAME = {
    "case and quotes": (t("a INT NULL"), ["create table if not exists `t` (`A` integer)"]),
    "type synonyms": (t("a BOOL, b NUMERIC(5)"), t("a TINYINT(1), b DECIMAL(5, 0)")),
    "display width": (t("a INT(4)"), t("a INT")),
    "default": (t("a INT DEFAULT '1', b INT DEFAULT NULL"), t("a INT DEFAULT 1, b INT")),
    "now": (t("a DATETIME DEFAULT NOW()"), t("a DATETIME DEFAULT CURRENT_TIMESTAMP")),
    "counter": (
        t("a INT AUTO_INCREMENT KEY", "AUTO_INCREMENT=70"),
        t("a INT NOT NULL AUTO_INCREMENT, PRIMARY KEY (a)"),
    ),
    "comments and storage": (
        t("a INT COMMENT 'x', KEY k (a) COMMENT 'it''s'", "COMMENT 'y' STATS_PERSISTENT=0"),
        t("a INT, KEY k (a) USING BTREE", "ROW_FORMAT=DYNAMIC"),
    ),
    "inherited collation": (
        t("a TEXT", "CHARSET latin1"),
        t("a TEXT CHARACTER SET latin1 COLLATE latin1_swedish_ci", "CHARSET latin1"),
    ),
    "generated": (
        t("a INT, b INT AS (a+1)"),
        t("a INT, b INT GENERATED ALWAYS AS ((`a` + 1)) VIRTUAL"),
    ),
    "order of checks": (
        t("a INT, CHECK (a > 0), CHECK (a != 5)"),
        t("a INT, CHECK (a <> 5), CHECK ((a>0))"),
    ),
    "check on the column": (t("a INT CHECK (a > 0)"), t("a INT, CHECK (a > 0)")),
    "order of unnamed keys": (
        t("a INT, b INT, KEY (a), KEY (a, b)"),
        t("a INT, b INT, KEY (a, b), KEY (a ASC)"),
    ),
    "foreign keys": (
        child(
            "a INT, b INT, FOREIGN KEY (a) REFERENCES p (id) ON DELETE NO ACTION, "
            "FOREIGN KEY (b) REFERENCES p (u) ON UPDATE RESTRICT"
        ),
        child("a INT, b INT, FOREIGN KEY (b) REFERENCES p (u), FOREIGN KEY (a) REFERENCES p (id)"),
    ),
    "history": (
        t("a INT, b VARCHAR(9), KEY k (b)"),
        [
            "CREATE TABLE old (a INT, c INT)",
            "ALTER TABLE old DROP c, ADD b VARCHAR(9)",
            "RENAME TABLE old TO t",
            "CREATE INDEX k ON t (b)",
        ],
    ),
    "view": (
        on_t("CREATE VIEW v AS SELECT a+1, b FROM t WHERE a != 1"),
        on_t("create or replace view v as select a + 1, t.b from t where (a <> 1)"),
    ),
    "trigger": (
        on_t(f"CREATE TRIGGER g {ROW} SET NEW.b = 'it''s'"),
        on_t(f'create trigger `g` {ROW.lower()} /* why */ set new.`b`="it\\\'s"'),
    ),
    "routine": (
        function("INT DETERMINISTIC COMMENT 'x' RETURN n+1"),
        ["create function f(`n` integer) returns int deterministic\nreturn N + 1"],
    ),
}
DIFFERENT = {
    "type": (t("a INT"), t("a BIGINT"), "column a"),
    "sign": (t("a INT"), t("a INT UNSIGNED"), "column a"),
    "length": (t("a VARCHAR(5)"), t("a VARCHAR(6)"), "column a"),
    "enum": (t("a ENUM('x', 'y')"), t("a ENUM('x', 'Y')"), "column a"),
    "null": (t("a INT"), t("a INT NOT NULL"), "column a"),
    "default": (t("a CHAR(2) DEFAULT 'x'"), t("a CHAR(2) DEFAULT 'X'"), "column a"),
    "binary default": (t("a BINARY DEFAULT 0xFE"), t("a BINARY DEFAULT 0xFF"), "column a"),
    "astral default": (
        t("a CHAR(2) DEFAULT '😀'", "CHARSET utf8mb4"),
        t("a CHAR(2) DEFAULT '😁'", "CHARSET utf8mb4"),
        "column a",
    ),
    "astral check": (
        t("a CHAR(2), CHECK (a <> '😀')", "CHARSET utf8mb4"),
        t("a CHAR(2), CHECK (a <> '😁')", "CHARSET utf8mb4"),
        "CHECK",
    ),
    "on update": (t("a DATETIME"), t("a DATETIME ON UPDATE NOW()"), "column a"),
    "identity": (t("a INT KEY"), t("a INT KEY AUTO_INCREMENT"), "column a"),
    "generated": (t("a INT, b INT AS (a + 1)"), t("a INT, b INT AS (a + 2)"), "column b"),
    "stored": (t("a INT, b INT AS (a)"), t("a INT, b INT AS (a) STORED"), "column b"),
    "invisible": (t("a INT, b INT"), t("a INT, b INT INVISIBLE"), "column b"),
    "collation": (t("a TEXT"), t("a TEXT COLLATE utf8mb4_bin"), "column a"),
    "table's collation": (t("a INT"), t("a INT", "COLLATE utf8mb4_bin"), "COLLATE"),
    "column order": (t("a INT, b INT"), t("b INT, a INT"), "column order"),
    "engine": (t("a INT"), t("a INT", "ENGINE=MyISAM"), "ENGINE"),
    "partitions": (
        t("a INT", "PARTITION BY HASH (a) PARTITIONS 2"),
        t("a INT", "PARTITION BY HASH (a) PARTITIONS 3"),
        "PARTITION BY",
    ),
    "primary key": (t("a INT NOT NULL"), t("a INT PRIMARY KEY"), "PRIMARY KEY"),
    "unique prefix": (t("a TEXT, UNIQUE (a(3))"), t("a TEXT, UNIQUE (a(4))"), "UNIQUE"),
    "check": (t("a INT, CHECK (a > 0)"), t("a INT, CHECK (a >= 0)"), "CHECK"),
    "check's name": (
        t("a INT, CONSTRAINT x CHECK (a > 0)"),
        t("a INT, CONSTRAINT y CHECK (a > 0)"),
        "name of CHECK",
    ),
    "action": (
        child("a INT, FOREIGN KEY (a) REFERENCES p (id)"),
        child("a INT, FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE"),
        "FOREIGN KEY",
    ),
    "parent column": (
        child("a INT, FOREIGN KEY (a) REFERENCES p (id)"),
        child("a INT, FOREIGN KEY (a) REFERENCES p (u)"),
        "FOREIGN KEY",
    ),
    "direction": (t("a INT, KEY k (a)"), t("a INT, KEY k (a DESC)"), "index k"),
    "fulltext": (t("a CHAR, KEY k (a)"), t("a CHAR, FULLTEXT k (a)"), "index k"),
    "view": (
        on_t("CREATE VIEW v AS SELECT a FROM t WHERE b = 'x'"),
        on_t("CREATE VIEW v AS SELECT a FROM t WHERE b = 'X'"),
        "view v",
    ),
    "view's security": (
        on_t("CREATE VIEW v AS SELECT a FROM t"),
        on_t("CREATE SQL SECURITY INVOKER VIEW v AS SELECT a FROM t"),
        "view v",
    ),
    "trigger's event": (
        on_t(f"CREATE TRIGGER g {ROW} SET NEW.a = 1"),
        on_t("CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW SET NEW.a = 1"),
        "trigger g",
    ),
    "trigger's literal": (
        on_t(f"CREATE TRIGGER g {ROW} SET NEW.b = '😀'"),
        on_t(f"CREATE TRIGGER g {ROW} SET NEW.b = '😁'"),
        "trigger g",
    ),
    "firing order": (
        on_t(f"CREATE TRIGGER g {ROW} SET NEW.a = 1", f"CREATE TRIGGER h {ROW} SET NEW.a = 2"),
        on_t(f"CREATE TRIGGER h {ROW} SET NEW.a = 2", f"CREATE TRIGGER g {ROW} SET NEW.a = 1"),
        "trigger g",
    ),
    "body": (function("INT NO SQL RETURN n"), function("INT NO SQL RETURN -n"), "function f"),
    "result": (function("INT NO SQL RETURN n"), function("TEXT NO SQL RETURN n"), "function f"),
    "mode that changes a body": (
        ["SET sql_mode = 'PIPES_AS_CONCAT'", *function("INT NO SQL RETURN n || 1")],
        function("INT NO SQL RETURN n || 1"),
        "function f",
    ),
    "case of a table in a body": (
        on_t("CREATE PROCEDURE r() DELETE FROM t"),
        on_t("CREATE PROCEDURE r() DELETE FROM T"),
        "procedure r",
    ),
}
ONLY_ON = {
    "mysql": {
        "expression": (t("a INT, KEY k ((a + 1))"), t("a INT, KEY k ((a + 2))"), "index k"),
        "unused index": (t("a INT, KEY k (a)"), t("a INT, KEY k (a) INVISIBLE"), "index k"),
        "enforced": (t("a INT, CHECK (a > 0)"), t("a INT, CHECK (a > 0) NOT ENFORCED"), "CHECK"),
    },
    "mariadb": {
        "sequence": (["CREATE SEQUENCE s"], ["CREATE SEQUENCE s INCREMENT 2"], "sequence s"),
        "unused index": (t("a INT, KEY k (a)"), t("a INT, KEY k (a) IGNORED"), "index k"),
        "history": (t("a INT"), t("a INT", "WITH SYSTEM VERSIONING"), "options"),
        "json": (t("a JSON"), t("a LONGTEXT COLLATE utf8mb4_bin"), "CHECK"),
    },
}


def titles(site, made, declared):
    site.run(*made)
    return [title(difference) for difference in diff_layout(site.url, Layout(declared))]


@pytest.mark.parametrize("case", SAME)
def test_a_respelling_is_no_difference(site, case):
    assert titles(site, *SAME[case]) == []


@pytest.mark.parametrize("case", DIFFERENT)
def test_a_change_is_a_difference(site, case):
    made, declared, subject = DIFFERENT[case]
    assert subject in "\n".join(titles(site, made, declared))


@pytest.mark.parametrize(("flavour", "case"), [(f, c) for f in ONLY_ON for c in ONLY_ON[f]])
def test_what_only_one_server_has_is_compared(servers, flavour, case):
    made, declared, subject = ONLY_ON[flavour][case]
    site = servers(flavour).new_site()
    assert subject in "\n".join(titles(site, made, declared))
    assert diff_layout(site.url, Layout(made)) == []


def test_a_sequence_in_use_is_not_drift(servers):
    site = servers("mariadb").new_site()
    statements = ["CREATE SEQUENCE s", *t("a INT DEFAULT NEXTVAL(s)")]
    site.run(*statements, "INSERT INTO t VALUES ()")
    assert diff_layout(site.url, Layout(statements)) == []


def test_a_difference_points_at_its_statement(site):
    layout = Layout(f"{T};\n\nCREATE INDEX k ON t (a);")
    ensure_layout(site.url, layout)
    site.run("ALTER TABLE t DROP INDEX k, MODIFY b VARCHAR(10)")
    found = [(title(d), d.location) for d in check_layout(site.url, layout).differences]
    assert found == [
        ("table t, column b", "<statements>:1"),
        ("index k is missing", "<statements>:3"),
    ]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("ALTER TABLE t ADD c INT NOT NULL DEFAULT 0", "compatible"),
        ("ALTER TABLE t ADD c INT NOT NULL", "corrupt"),
        ("ALTER TABLE t ADD c INT CHECK (c > 0)", "corrupt"),
        ("ALTER TABLE t ADD c TINYINT AS (a) STORED", "corrupt"),
        ("ALTER TABLE p ADD c INT", "corrupt"),
        ("CREATE TABLE x (a INT, KEY (a))", "compatible"),
        ("CREATE TABLE x (a INT, FOREIGN KEY (a) REFERENCES p (id))", "corrupt"),
    ],
)
def test_an_extra_is_tolerated_only_if_it_cannot_reject_a_write(site, change, verdict):
    by_position = f"CREATE TRIGGER g {ROW} INSERT INTO p VALUES (1, 1)"
    layout = Layout([P, T, by_position], tolerate=["extra-column", "extra-table"])
    ensure_layout(site.url, layout)
    site.run(change)
    assert check_layout(site.url, layout).verdict == verdict
