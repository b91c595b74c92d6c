"""Under `tolerate = ["additions"]`, what the database's owner adds is accepted, and survives."""

import pytest

from layout import (
    Layout,
    LayoutError,
    UpgradeError,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
    write_transaction,
)
from tests.contract.abilities import only_where
from tests.contract.agreement import verdicts

JOBS = "CREATE TABLE q_jobs (id INTEGER PRIMARY KEY, kind VARCHAR(20), note VARCHAR(20){})"
DUE = "CREATE INDEX q_by_id ON q_jobs (id, note)"
INDEX = "CREATE UNIQUE INDEX mine ON q_jobs (id, kind)"
VIEW = "CREATE VIEW mine_too AS SELECT kind FROM q_jobs"
COLUMN = "ALTER TABLE q_jobs ADD tenant INTEGER CHECK (tenant > 0)"
REFERRING = "CREATE TABLE theirs (job INTEGER, FOREIGN KEY (job) REFERENCES q_jobs (id))"
CHECK = "ALTER TABLE q_jobs ADD CONSTRAINT filled CHECK (kind <> '')"
ON_MYSQL = {
    "trigger": ["CREATE TRIGGER mine BEFORE INSERT ON q_jobs FOR EACH ROW SET NEW.kind = 'k'"],
    "more": [CHECK, "ALTER TABLE q_jobs ADD CONSTRAINT once UNIQUE (kind)"],
}
OWN = {
    "sqlite": {
        "trigger": ["CREATE TRIGGER mine_also AFTER INSERT ON q_jobs BEGIN SELECT NEW.kind; END"],
        "more": ["CREATE INDEX lowered ON q_jobs (lower(kind))"],
    },
    "postgres": {
        "trigger": [
            "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql "
            "AS $$ BEGIN NEW.kind = 'k'; RETURN NEW; END $$",
            "CREATE TRIGGER mine BEFORE INSERT ON q_jobs FOR EACH ROW EXECUTE FUNCTION touch()",
        ],
        "more": [
            CHECK,
            "CREATE INDEX lowered ON q_jobs (lower(kind))",
            "ALTER TABLE q_jobs ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY only_some ON q_jobs USING (id > 0)",
            "CREATE RULE never AS ON DELETE TO q_jobs DO INSTEAD NOTHING",
            "ALTER TABLE q_jobs ADD token uuid NOT NULL DEFAULT gen_random_uuid()",
        ],
    },
    "mysql": ON_MYSQL,
    "mariadb": ON_MYSQL,
}


def library(statements, step=None, **keys):
    keys |= {"version": 2, "upgrades": {2: step}} if step else {}
    return Layout(statements, name="q", owns=["q_*"], tolerate=["additions"], **keys)


V1 = library(f"{JOBS.format('')}; {DUE}")


def listed(site, layout):
    report = check_layout(site.url, layout).require_compatible()
    return sorted((each.type, each.name, each.detail) for each in report.differences)


@pytest.fixture
def installed(site):
    ensure_layout(site.url, V1)
    site.run("INSERT INTO q_jobs VALUES (1, 'a', NULL)")
    return site


@pytest.fixture
def added_to(installed, flavour):
    own = OWN[flavour]
    installed.run(INDEX, VIEW, COLUMN, REFERRING, *own["trigger"], *own["more"])
    installed.run("UPDATE q_jobs SET tenant = 7")
    return installed


def test_additions_are_accepted_and_outlive_a_repair_and_an_upgrade(added_to, connection, flavour):
    site, before = added_to, listed(added_to, V1)
    assert len(before) >= 5
    assert verdicts(site, V1) == {True}
    with write_transaction(connection, V1):
        pass
    site.run("DROP INDEX q_by_id" + (" ON q_jobs" if OWN[flavour] is ON_MYSQL else ""))
    site.run("ALTER TABLE q_jobs DROP COLUMN note")
    assert verdicts(site, V1) == {False}
    repair_layout(site.url, V1, create_missing=True)
    assert listed(site, V1) == before
    later = library(f"{JOBS.format(', due INTEGER')}; {DUE}", "ALTER TABLE q_jobs ADD due INTEGER")
    upgrade_layout(site.url, later)
    assert listed(site, later) == before
    assert site.run("SELECT tenant FROM q_jobs") == [(7,)]


@only_where(rebuilds=True)
def test_a_rebuild_carries_columns_and_constraints_along(site):
    ensure_layout(site.url, V1)
    theirs = JOBS.format(", tenant INT CHECK (tenant > 0), CHECK (id < 9)")
    site.run("DROP TABLE q_jobs", theirs.replace("(20),", "(20) UNIQUE,", 1), DUE, INDEX)
    site.run("INSERT INTO q_jobs VALUES (1, 'a', NULL, 7)")
    before, table = listed(site, V1), JOBS.format(", due INTEGER, CHECK (due > 0)")
    later = library(f"{table}; {DUE}", lambda step: step.rebuild(table))
    upgrade_layout(site.url, later)
    assert listed(site, later) == before
    assert site.run("SELECT tenant FROM q_jobs") == [(7,)]


@only_where(is_server=True)
def test_a_column_may_be_retyped_and_another_renamed_under_them(installed, flavour):
    installed.run(INDEX, *OWN[flavour]["more"], "CREATE INDEX noted ON q_jobs (note)")
    retype = "MODIFY kind" if OWN[flavour] is ON_MYSQL else "ALTER kind TYPE"
    step = f"ALTER TABLE q_jobs {retype} VARCHAR(30); ALTER TABLE q_jobs RENAME COLUMN note TO memo"
    statements = f"{JOBS.format('')}; {DUE}".replace("20", "30", 1).replace("note", "memo")
    before, later = listed(installed, V1), library(statements, step)
    upgrade_layout(installed.url, later)
    assert listed(installed, later) == before


@pytest.mark.parametrize("kind", ["index", "view", "trigger"])
def test_a_step_cannot_drop_a_column_that_one_rests_on(installed, flavour, kind):
    installed.run(*{"index": [INDEX], "view": [VIEW], **OWN[flavour]}[kind])
    cascade = " CASCADE" if installed.tracks_dependencies else ""
    later = library(
        f"{JOBS.format('').replace('kind VARCHAR(20), ', '')}; {DUE}",
        "-- allow_loss: q_jobs.kind\nCREATE TABLE q_x (a INTEGER); DROP TABLE q_x;"
        f"ALTER TABLE q_jobs DROP COLUMN kind{cascade}",
    )
    before = installed.contents()
    with pytest.raises(LayoutError, match="mine"):
        upgrade_layout(installed.url, later)
    assert installed.contents() == before


@only_where(tracks_dependencies=True)
def test_a_step_cannot_cascade_into_another_schema(installed):
    ((home,),) = installed.run(installed.name_query)
    installed.run(f"CREATE SCHEMA by_{home}", VIEW.replace("mine", f"by_{home}.mine"))
    later = library(
        f"{JOBS.format('').replace('kind VARCHAR(20), ', '')}; {DUE}",
        "-- allow_loss: q_jobs.kind\nALTER TABLE q_jobs DROP COLUMN kind CASCADE",
    )
    with pytest.raises(UpgradeError, match="mine_too was added by"):
        upgrade_layout(installed.url, later)
    upgrade_layout(installed.url, library(f"{JOBS.format('')}; {DUE}", "SELECT 1"))
    assert installed.run(f"SELECT * FROM by_{home}.mine_too") == [("a",)]


@only_where(transactional_ddl=False)
def test_an_upgrade_that_resumes_tells_them_from_its_own_work(installed):
    installed.run(INDEX)
    begun = "CREATE TABLE q_work (a INTEGER NOT NULL); INSERT INTO q_work SELECT note FROM q_jobs;"
    later = library(f"{JOBS.format('')}; {DUE}", f"{begun} DROP TABLE q_work")
    with pytest.raises(UpgradeError, match="cannot roll DDL back"):
        upgrade_layout(installed.url, later)
    harmful = library(f"{JOBS.format('')}; {DUE}", f"{begun} ALTER TABLE q_jobs DROP kind")
    installed.run("DELETE FROM q_jobs")
    with pytest.raises(UpgradeError, match=r"mine.* was added by"):
        upgrade_layout(installed.url, harmful)
    assert upgrade_layout(installed.url, later).action == "upgraded"


def test_a_step_cannot_leave_one_behind_on_a_table_that_it_replaces(installed):
    installed.run(INDEX)
    table = JOBS.format("").replace(" PRIMARY KEY", " NOT NULL")
    later = library(
        table,
        f"{table.replace('q_jobs', 'q_new')}; INSERT INTO q_new SELECT * FROM q_jobs;"
        "DROP TABLE q_jobs; ALTER TABLE q_new RENAME TO q_jobs",
    )
    before = installed.contents()
    with pytest.raises(UpgradeError, match=r"mine.* was added by") as refusal:
        upgrade_layout(installed.url, later)
    assert "q_by_id" not in str(refusal.value)
    assert installed.contents() == before


@only_where(is_server=True)
@pytest.mark.parametrize(
    "column", ["INTEGER NOT NULL", "INTEGER DEFAULT 0 UNIQUE", "INTEGER CHECK (x IS NOT NULL)"]
)
def test_a_column_that_would_fail_the_layouts_inserts_is_drift(site, column):
    ensure_layout(site.url, V1)
    site.run(f"ALTER TABLE q_jobs ADD x {column}")
    assert check_layout(site.url, V1).reason == "drift"


def test_a_shipped_draft_keeps_them_and_going_back_drops_only_its_own(site, cli, tmp_path, flavour):
    def write(version, statements):
        (tmp_path / "schema.sql").write_text(statements)
        (tmp_path / "layout.toml").write_text(
            f'name = "q"\nversion = {version}\nowns = ["q_*"]\ntolerate = ["additions"]\n'
            'snapshots = "snapshots"\n'
        )
        for verb in ["plan", "snapshot"][2 - version :]:
            result = cli(verb, "-l", tmp_path, *scratch, *(["--write"] if verb == "plan" else []))
            assert result.exit_code == 0, result.output
        return Layout.load(tmp_path)

    scratch = ["--scratch", site.scratch] if site.scratch else []
    (tmp_path / "snapshots").mkdir()
    url = site.limited(may_write=True) if site.is_server else site.url
    first = write(1, f"{JOBS.format('')}; {DUE};")
    ensure_layout(url, first)
    site.run(INDEX, VIEW, COLUMN, *OWN[flavour]["more"])
    before = listed(site, first)
    table = JOBS.format(", due INTEGER, CONSTRAINT late CHECK (due > 0)")
    later = write(2, f"{table}; CREATE INDEX q_by_due ON q_jobs (due);")
    upgrade_layout(url, later)
    assert listed(site, later) == before
    repair_layout(url, later, version=1, allow_loss=["q_jobs.due"])
    assert listed(site, first) == before


@pytest.mark.parametrize(
    ("theirs", "needed"),
    [
        ("CREATE TABLE q_log (a INTEGER)", "CREATE TABLE q_log (b INTEGER)"),
        ("CREATE INDEX q_more ON q_jobs (kind)", "CREATE INDEX q_more ON q_jobs (note)"),
        ("ALTER TABLE q_jobs ADD more INTEGER", "ALTER TABLE q_jobs ADD more INTEGER"),
    ],
)
def test_a_step_that_needs_the_name_of_one_changes_nothing(installed, theirs, needed):
    installed.run(theirs)
    step = f"CREATE TABLE q_first (a INTEGER); {needed}"
    before = installed.contents()
    said = r"more|q_log" if installed.transactional_ddl else "a step needs its name"
    with pytest.raises(UpgradeError, match=said):
        upgrade_layout(installed.url, library(f"{JOBS.format('')}; {DUE}; {step}", step))
    assert installed.contents() == before


@only_where(transactional_ddl=True)
@pytest.mark.parametrize("table", ["mine", "q_mine"])
def test_a_repair_leaves_an_index_of_the_same_name_on_the_owners_table(installed, table):
    made = f"CREATE TABLE {table} (a INTEGER)", f"CREATE UNIQUE INDEX q_by_id ON {table} (a)"
    installed.run("DROP INDEX q_by_id", *made)
    before = installed.contents()
    with pytest.raises(LayoutError, match=f"index q_by_id, which is on {table}"):
        repair_layout(installed.url, V1)
    assert installed.contents() == before


@only_where(transactional_ddl=False)
def test_a_refusal_tells_the_owner_what_to_do_about_a_column_which_sets_itself(installed):
    installed.run("ALTER TABLE q_jobs ADD seen TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP")
    step = "-- allow_loss: q_jobs.kind\nUPDATE q_jobs SET kind = 'b'"
    later = library(f"{JOBS.format('')}; {DUE}", step, advice="Ask us.")
    with pytest.raises(UpgradeError, match=r"q_jobs\.seen.*If you added that column"):
        upgrade_layout(installed.url, later)
