"""Whatever both versions have is in every state that a draft commits.

A second connection looks before each statement, and so after each commit.
"""

import os
import random

import pytest

from tests.contract.drafts import Project
from tests.support.inside import before_each_statement

EXAMPLES = int(os.environ.get("LAYOUT_EXAMPLES", "8"))
SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'ok'{labels});
CREATE FUNCTION norm(text) RETURNS {returned} IMMUTABLE LANGUAGE sql AS 'SELECT {folding}($1)';
CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TABLE owners (id {key} PRIMARY KEY, name {name}{required}, UNIQUE ({unique}));
CREATE TABLE t (id int, owner {key} REFERENCES owners, n {number} CHECK (n > {least}),
    m mood DEFAULT 'ok', b text{column}, PRIMARY KEY ({primary}));
CREATE UNIQUE INDEX one ON t (owner{second}) WHERE m = 'ok';
CREATE UNIQUE INDEX folded ON t (norm(b));
CREATE TRIGGER audit AFTER UPDATE OF n ON t FOR EACH ROW WHEN (NEW.n > {least})
    EXECUTE FUNCTION noted();
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t {kind} USING (owner::text = current_user AND m = 'ok');
CREATE VIEW v AS SELECT owner, n, m FROM t;
{index}
"""
CHOICES = {
    "labels": ["", ", 'meh'"],
    "returned": ["text", "varchar"],
    "folding": ["btrim", "lower"],
    "key": ["int", "bigint", "text"],
    "name": ["text", "varchar(9)"],
    "required": ["", " NOT NULL"],
    "unique": ["name", "name, id"],
    "number": ["int", "numeric(9,2)"],
    "least": ["0", "1"],
    "column": ["", ", c int UNIQUE"],
    "primary": ["id", "id, b"],
    "second": ["", ", id"],
    "kind": ["FOR ALL", "FOR SELECT"],
}
# A key's name is made from its columns, so one of each kind stands for a table's.
GUARDS = """
SELECT 'trigger ' || tgname FROM pg_trigger WHERE NOT tgisinternal
UNION SELECT 'policy ' || polname FROM pg_policy
UNION SELECT 'secured ' || relname FROM pg_class WHERE relrowsecurity
UNION SELECT 'view ' || relname FROM pg_class WHERE relkind = 'v' AND oid >= 16384
UNION SELECT concat(contype, ' ', relname) FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
      WHERE c.oid >= 16384
UNION SELECT 'index ' || relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
      WHERE indisvalid AND relname IN ('one', 'folded')
"""


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_no_committed_state_lacks_what_both_versions_have(site, cli, monkeypatch, seed):
    chance = random.Random(seed)
    old = {name: chance.choice(choices) for name, choices in CHOICES.items()}
    new = old | {name: chance.choice(CHOICES[name]) for name in chance.sample(list(CHOICES), 6)}
    rows = "INSERT INTO owners VALUES ('1', 'ann')", "INSERT INTO t VALUES (1, '1', 5, 'ok', 'x')"
    app = Project(site, cli).change(
        SCHEMA.format(**old, index=""),
        SCHEMA.format(**new, index="CREATE INDEX by_n ON t (n);"),
        *rows,
    )
    assert "CONCURRENTLY by_n" in app.draft("--accept")
    states = [{*site.run(GUARDS)}]
    before_each_statement(monkeypatch, lambda: states.append({*site.run(GUARDS)}))
    app.upgrade()
    both = states[0] & {*site.run(GUARDS)}
    assert len(both) >= 10
    assert [both - state for state in states if both - state] == []
    assert site.run("SELECT id, b FROM t") == [(1, "x")]
