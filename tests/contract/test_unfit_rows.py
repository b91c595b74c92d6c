"""Rows that a new constraint or type would fail on are found before anything commits."""

import re

import pytest

from layout import Layout, LayoutError, UpgradeError, ensure_layout, repair_layout, upgrade_layout
from tests.contract.abilities import only_where

FIRST = """CREATE TABLE a (id INTEGER NOT NULL PRIMARY KEY);
CREATE TABLE b (id INTEGER NOT NULL PRIMARY KEY, mail VARCHAR(20), n INTEGER);
"""
ROWS = (
    "INSERT INTO a VALUES (1)",
    "INSERT INTO b VALUES (1, 'ann', 1), (2, 'ann', -1), (3, NULL, 7), (4, 'a long one', NULL)",
)
ADD = "ALTER TABLE a ADD x INTEGER;\n"
UNIQUE = "CREATE UNIQUE INDEX one ON b (mail);\n"


def refusal(site, layout, **keywords):
    before = site.contents()
    with pytest.raises(UpgradeError) as raised:
        upgrade_layout(site.url, layout, scratch=site.scratch, **keywords)
    assert site.contents() == before
    assert "The store was not changed" in str(raised.value)
    return str(raised.value)


def found(site, message):
    """The count that it gives, and the keys of the rows that its query finds."""
    count, query = re.search(r"(\d+) rows? breaks? .*\n +(SELECT .*);", message).groups()
    return int(count), sorted(row[0] for row in site.run(query))


def stepped(site, step, statements=None):
    ensure_layout(site.url, Layout(FIRST))
    site.run(*ROWS)
    if isinstance(step, str):
        statements, step = statements or step, f"-- transaction: none\n{step}"
    return Layout(FIRST + statements, version=2, upgrades={2: step})


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        ("n INTEGER)", "n INTEGER, UNIQUE (mail))", [1, 2]),
        ("n INTEGER)", "n INTEGER, CHECK (n > 0))", [2]),
        ("n INTEGER)", "n INTEGER NOT NULL)", [4]),
        ("n INTEGER)", "n INTEGER, FOREIGN KEY (n) REFERENCES a (id))", [2, 3]),
        ("n INTEGER)", "n INTEGER, m INTEGER DEFAULT 5, UNIQUE (m))", [1, 2, 3, 4]),
        ("(20)", "(5)", [4]),
        ("n INTEGER)", "n INTEGER, m INTEGER NOT NULL)", [1, 2, 3, 4]),
    ],
)
def test_a_draft_is_refused_with_the_count_and_a_query(app, old, new, keys):
    is_lax = "(5)" in new or "m INTEGER NOT NULL" in new or "FOREIGN" in new
    if is_lax and not app.site.is_server:
        pytest.skip("SQLite has no lengths, fills the column, and lists its orphans itself")
    after = FIRST.replace("KEY);", "KEY, x INTEGER);").replace(old, new)
    app.change(FIRST, after, *ROWS).draft("--accept")
    for dry_run in True, False:
        message = refusal(app.site, app.layout, dry_run=dry_run)
        assert found(app.site, message) == (len(keys), keys)


def test_so_is_a_step_in_python(site):
    def step(step):
        step.execute(ADD)
        step.execute(UNIQUE)

    step.transaction = "none"
    assert found(site, refusal(site, stepped(site, step, ADD + UNIQUE))) == (2, [1, 2])


def test_the_query_has_the_names_that_the_store_has_now(site):
    renames = "ALTER TABLE b RENAME COLUMN mail TO address; ALTER TABLE b RENAME TO c;"
    layout = stepped(site, renames + "CREATE UNIQUE INDEX one ON c (address);")
    assert found(site, refusal(site, layout)) == (2, [1, 2])


@pytest.mark.parametrize(
    "write", ["INSERT INTO a (id) VALUES (2);", "-- allow_loss: b.n\nUPDATE b SET n = 0;"]
)
def test_a_write_that_cannot_mend_them_changes_nothing(site, write):
    layout = stepped(site, f"{write}\n{ADD}{UNIQUE}", ADD + UNIQUE)
    assert found(site, refusal(site, layout)) == (2, [1, 2])


@pytest.mark.parametrize(
    "mending",
    [
        "DELETE FROM b WHERE id = 2;",
        "UPDATE b SET mail = 'bob' WHERE id = 2;",
        "ALTER TABLE b DROP mail; ALTER TABLE b ADD mail VARCHAR(20);",
    ],
)
def test_rows_that_an_earlier_statement_may_mend_are_no_reason_to_refuse(site, mending):
    reshaped = mending if mending.startswith("ALTER") else ""
    layout = stepped(site, f"-- allow_loss: b\n{ADD}{mending}{UNIQUE}", ADD + reshaped + UNIQUE)
    assert upgrade_layout(site.url, layout, scratch=site.scratch).action == "upgraded"


@only_where(is_server=True)
def test_nor_are_those_that_a_cascade_or_a_new_parent_may_mend(site):
    first = f"{FIRST} CREATE TABLE c (n INTEGER, id INTEGER, {{}});".format(
        "FOREIGN KEY (id) REFERENCES b (id) ON DELETE CASCADE"
    )
    ensure_layout(site.url, Layout(first))
    site.run(*ROWS, "INSERT INTO c VALUES (1, 1), (1, 2)")
    rules = "CREATE UNIQUE INDEX two ON c (n); ALTER TABLE b ADD FOREIGN KEY (n) REFERENCES a (id);"
    writes = "INSERT INTO a (id) VALUES (7); DELETE FROM b WHERE id = 2;"
    step = f"-- transaction: none\n-- allow_loss: b, c\n{ADD}{writes}{rules}"
    layout = Layout(first + ADD + rules, version=2, upgrades={2: step})
    assert upgrade_layout(site.url, layout, scratch=site.scratch).action == "upgraded"


def test_a_later_steps_rows_are_looked_at_before_the_first_step_commits(site):
    stepped(site, ADD)
    steps = {2: f"-- transaction: none\n{ADD}", 3: UNIQUE}
    layout = Layout(FIRST + ADD + UNIQUE, version=3, upgrades=steps)
    assert found(site, refusal(site, layout)) == (2, [1, 2])


@only_where(is_server=True)
def test_a_repair_counts_the_values_that_the_old_type_cannot_hold(site):
    ensure_layout(site.url, narrow := Layout(FIRST.replace("(20)", "(5)")))
    widen = "MODIFY mail" if site.engine == "mysql" else "ALTER mail TYPE"
    site.run(f"ALTER TABLE b {widen} VARCHAR(20)", *ROWS)
    with pytest.raises(LayoutError) as raised:
        repair_layout(site.url, narrow, allow_loss=["b"])
    assert found(site, str(raised.value)) == (1, [4])


@only_where(is_server=True)
@pytest.mark.parametrize("seeds", ["(1), (7)", "(1), (7), (-1)"])
def test_a_new_parent_has_its_seed_rows_and_no_others(app, seeds):
    parent = f"CREATE TABLE kinds (id INTEGER PRIMARY KEY); INSERT INTO kinds VALUES {seeds};"
    key = "n INTEGER, FOREIGN KEY (n) REFERENCES kinds (id))"
    app.change(FIRST, parent + FIRST.replace("n INTEGER)", key), *ROWS).draft("--accept")
    if "-1" in seeds:
        assert app.upgrade().action == "upgraded"
    else:
        assert found(app.site, refusal(app.site, app.layout)) == (1, [2])
