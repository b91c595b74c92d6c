"""Unless a step says otherwise, each value that was there is still there, in the same row."""

import re

import pytest

from layout import InvalidLayoutError, Layout, ensure_layout, upgrade_layout
from tests.contract.refusals import failed, refused
from tests.contract.scores import with_steps

COLUMNS = "id INTEGER NOT NULL{}, a VARCHAR(9), b VARCHAR(9)"
ROWS = "INSERT INTO t VALUES (1, '007', 'x'), (2, '8', ''), (3, NULL, 'X')"


@pytest.fixture(params=[" PRIMARY KEY", ""], ids=["keyed", "keyless"])
def table(request, site):
    """The statement that has made the site's table."""
    sql = f"CREATE TABLE t ({COLUMNS.format(request.param)});"
    ensure_layout(site.url, Layout(sql))
    site.run(ROWS)
    return sql


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("UPDATE t SET a = '7' WHERE id = 1", "column t.a: 1 value differs"),
        ("UPDATE t SET b = upper(b)", "column t.b: 1 value differs"),
        ("UPDATE t SET b = NULL WHERE id = 2", "column t.b: 1 value differs"),
        ("UPDATE t SET a = '' WHERE a IS NULL", "column t.a: 1 value differs"),
        ("UPDATE t SET a = 'y', b = 'y'", "(?s)t.a: 3 values differ.*t.b: 3 values differ"),
        ("DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, NULL, 'X')", "column t.id: 1 value"),
        ("UPDATE t SET a = CASE id WHEN 1 THEN '8' WHEN 2 THEN '007' END", "2 (values|rows)"),
    ],
)
def test_a_changed_value_is_refused_and_stays(site, table, step, complaint):
    refused(site, with_steps(step, statements=table), complaint)
    declared = with_steps(f"-- allow_loss: t\n{step}", statements=table)
    assert upgrade_layout(site.url, declared).action == "upgraded"


def test_a_refusal_shows_three_rows_with_their_keys_and_both_values(old):
    old.run("INSERT INTO scores VALUES (4, 40)")
    error = refused(old, with_steps("UPDATE scores SET points = -id"), "4 values differ")
    shown = re.findall(r"id = (\d): (\d+) becomes (-\d)", str(error))
    assert len(shown) == 3
    assert all((was, now) == (f"{key}0", f"-{key}") for key, was, now in shown)


def test_verify_rows_gives_up_only_the_proof_of_overwritten_values(site, table):
    rows = "-- verify: rows\n"
    refused(site, with_steps(f"{rows}DELETE FROM t WHERE id = 1", statements=table), "had 3 rows")
    drop = "ALTER TABLE t DROP COLUMN a;"
    refused(site, with_steps(rows + drop, statements=table + drop), "dropped with 2 values")
    layout = with_steps(f"{rows}UPDATE t SET a = 'y'", statements=table)
    assert upgrade_layout(site.url, layout).action == "upgraded"


def test_a_value_that_a_new_type_changes_is_refused(site, table):
    new = table.replace("a VARCHAR(9)", "a INTEGER")

    def step(step):
        if site.rebuilds:
            step.rebuild("t")
        elif site.engine == "postgres":
            step.execute("ALTER TABLE t ALTER a TYPE INTEGER USING a::integer")
        else:
            step.execute("ALTER TABLE t MODIFY a INTEGER")

    refused(site, with_steps(step, statements=new), r"column t\.a: \d value")


@pytest.mark.parametrize(
    ("step", "complaint", "name"),
    [
        ("ALTER TABLE t DROP COLUMN a", r"column t\.a was dropped with 2 values", "t.a"),
        ("CREATE TABLE u (a INTEGER); DROP TABLE t", "table t was dropped with 3 rows", "t"),
    ],
)
def test_what_is_dropped_must_be_declared_and_is_on_the_receipt(site, table, step, complaint, name):
    refused(site, with_steps(step, statements=table + step), complaint)
    layout = with_steps(f"-- allow_loss: {name}\n{step}", statements=table + step)
    receipt = upgrade_layout(site.url, layout)
    assert receipt.steps[0].dropped == (name,)
    assert f"dropped: {name}" in str(receipt)


def test_a_declaration_excuses_only_its_own_column(site, table):
    step = "-- allow_loss: t.a\nUPDATE t SET a = 'y'"
    refused(
        site, with_steps(f"{step}, b = 'y'", statements=table), r"verification\s+column t\.b: 3"
    )
    assert upgrade_layout(site.url, with_steps(step, statements=table)).action == "upgraded"


def test_consent_does_not_pass_to_what_takes_over_the_name(site, table):
    ddl = "ALTER TABLE t DROP COLUMN b; ALTER TABLE t RENAME COLUMN a TO b;"
    step = f"{ddl} UPDATE t SET b = 'k'\n-- allow_loss: t.b"
    failed(site, with_steps(step, statements=table + ddl), "3 values differ")
    assert "'007'" in repr(site.rows("t"))
    failure = failed(site, with_steps(step, statements=table + ddl), "allow_loss: t.a`")
    assert "allow_loss: t.b" not in str(failure)
    upgrade_layout(site.url, with_steps(f"{step}, t.a", statements=table + ddl))


def test_the_line_that_a_refusal_gives_works_for_a_name_with_a_comma(site):
    column = site.quote("a,b")
    ensure_layout(site.url, Layout(table := f"CREATE TABLE t ({column} INTEGER)"))
    site.run("INSERT INTO t VALUES (1)")
    step = f"UPDATE t SET {column} = 2"
    (line,) = re.findall("`(--.*)`", str(refused(site, with_steps(step, statements=table), "a,b")))
    assert upgrade_layout(site.url, with_steps(f"{line}\n{step}", statements=table)).steps


RENAMES = "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME COLUMN a TO c;"


def test_values_are_followed_through_renames(site, table):
    step = f"UPDATE t SET b = b; {RENAMES} UPDATE u SET c = c; INSERT INTO u (id) VALUES (4)"
    (record,) = upgrade_layout(site.url, with_steps(step, statements=table + RENAMES)).steps
    assert (record.dropped, record.renamed) == ((), {"t": "u"})
    assert site.rows("u")[0] == (1, "007", "x")


@pytest.mark.parametrize(("selected", "passes"), [("id, a, b", True), ("id, b, a", False)])
def test_a_table_that_is_made_anew_by_hand_is_held_to_the_old_one(site, table, selected, passes):
    made = table.replace("TABLE t", "TABLE new").replace(" PRIMARY KEY", "")
    step = f"{made} INSERT INTO new SELECT {selected} FROM t;"
    step += "DROP TABLE t; ALTER TABLE new RENAME TO t"
    layout = with_steps(step, statements=table.replace(" PRIMARY KEY", ""))
    if passes:
        assert upgrade_layout(site.url, layout).steps[0].dropped == ()
    else:
        with pytest.raises(Exception, match=r"column t\.a: 3 values differ"):
            upgrade_layout(site.url, layout)
        assert (1, "007", "x") in site.rows("t")


def test_values_may_move_to_a_new_column(site, table):
    ddl = ["ALTER TABLE t ADD COLUMN c VARCHAR(20);", "ALTER TABLE t DROP COLUMN a;"]
    step = "UPDATE t SET c = a;".join(ddl)
    assert (
        upgrade_layout(site.url, with_steps(step, statements=table + "".join(ddl))).to_version == 2
    )


def test_a_mistyped_directive_is_an_error_but_a_comment_is_not(site, table):
    layout = with_steps("-- verify: value\n", statements=table)
    refused(site, layout, '`verify` must be "values"', InvalidLayoutError)
    layout = with_steps("-- verify: that the rows are there\n", statements=table)
    assert upgrade_layout(site.url, layout).action == "upgraded"
