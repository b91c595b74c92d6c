"""On D1 the verbs say what they say of a file."""

import asyncio
import subprocess

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    LayoutError,
    adopt_layout,
    aio,
    check_layout,
    ensure_layout,
    repair_layout,
    require_layout,
    upgrade_layout,
    write_transaction,
)
from tests.engines.sqlite.d1.notes import NOTES, SEEDS, SQL, STATEMENTS
from tests.servers import cloudflare, free_ports
from tests.support.projects import project
from tests.support.stores import STATEMENTS as EXAMPLE
from tests.support.stores import run_sql, write_files

MIGRATIONS = "CREATE TABLE d1_migrations (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE)"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("SELECT 1", None),
        ("DROP INDEX by_note; create index by_note on tags(NOTE)", None),
        (MIGRATIONS, None),
        ("DROP INDEX by_note", "drift"),
        ("ALTER TABLE notes ADD colour", "drift"),
        ("DROP TABLE _layout_header", "unversioned"),
        ("UPDATE _layout_header SET layout_version = 2", "newer"),
        ("UPDATE _layout_header SET name = 'other'", "foreign"),
        ("UPDATE _layout_header SET header_format = 2", "header-format"),
        ("UPDATE _layout_header SET details = x'7b7d'", "bad-header"),
        ("ALTER TABLE _layout_header DROP COLUMN owns", "bad-header"),
        ("DROP TABLE _layout_header; CREATE VIEW _layout_header AS SELECT * FROM x", "bad-header"),
    ],
)
def test_the_commands_say_the_same_as_of_a_file(d1, store, cli, tmp_path, change, reason):
    project(tmp_path, SQL, 1)
    commands = ["check", "diff", "dump", "init", "adopt", "check --integrity"]

    def transcript(address, run):
        results = [cli(command, address, "--format=json") for command in ("check", "init")]
        run(change)
        assert check_layout(address, NOTES).reason == reason
        for name, *options in map(str.split, commands):
            results.append(cli(name, address, *options))
        said = (
            result.output.replace(str(address), "").partition("The store") for result in results
        )
        return [result.exit_code for result in results], [before for before, *_ in said][2:]

    of_file = transcript(store, lambda sql: run_sql(store, sql))
    codes, texts = transcript(d1.url, d1.run)
    assert codes == of_file[0]
    assert "DROP COLUMN" in change or texts == of_file[1]  # D1 adds its code to SQLite's words


def test_the_example_layout_initialises(d1, store, cli):
    assert ensure_layout(d1.url, Layout.load(EXAMPLE)).created
    assert cli("init", store, "-l", EXAMPLE).exit_code == 0
    assert cli("diff", d1.url, "--against", store).exit_code == 0


def test_the_usual_check_is_one_request_and_a_version_query_one_more(d1):
    marked = Layout(SQL, version_query="SELECT 1", retired={"old": "-", "notes.old": "-"})
    ensure_layout(d1.url, marked)
    for verb in check_layout, ensure_layout, require_layout:
        for layout, most in (NOTES, 1), (marked, 2):
            d1.reads.clear()
            assert verb(d1.url, layout).verdict == "compatible"
            assert len(d1.reads) <= most
    assert len(d1.writes) == 1


def test_retired_names_and_the_version_query_are_seen(d1):
    query = "SELECT count(*) FROM notes; -- a comment"
    layout = Layout(SQL, version_query=query, retired={"old": "-", "notes.old": "-"})
    ensure_layout(d1.url, layout)
    d1.run("INSERT INTO notes DEFAULT VALUES")
    assert check_layout(d1.url, layout).reason == "bad-header"
    d1.run("DELETE FROM notes WHERE id = 2", "ALTER TABLE notes ADD OLD", "CREATE TABLE old (a)")
    assert "it still has old, notes.old" in check_layout(d1.url, layout).summary


def test_adoption_adds_only_the_header(d1):
    d1.run(MIGRATIONS, *STATEMENTS)
    before = d1.names()
    require_layout(d1.url, NOTES)
    assert len(d1.reads) == 2
    assert adopt_layout(d1.url, NOTES).adopted
    assert d1.names() == before | {"_layout_header"}
    assert d1.run(SEEDS) == [("first; é",)]


def test_layouts_share_a_store_and_spare_each_other(d1):
    d1.run(MIGRATIONS)
    first = Layout("CREATE TABLE a (x); INSERT INTO a VALUES (1)", name="a", owns=["a"])
    second = Layout("DROP TABLE IF EXISTS a; CREATE TABLE b (x)", name="b", owns=["b"])
    assert ensure_layout(d1.url, first).created
    assert ensure_layout(d1.url, second).created
    assert check_layout(d1.url, first).verdict == "compatible"
    assert d1.run("SELECT x FROM a") == [(1,)]


def test_seed_rows_may_come_before_their_parents(d1):
    tables = "CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE c (p REFERENCES p);"
    layout = Layout(f"BEGIN; {tables} INSERT INTO c VALUES (1); INSERT INTO p VALUES (1); COMMIT")
    assert ensure_layout(d1.url, layout).created


def test_no_pragma_is_left_on_for_the_application(d1):
    ensure_layout(d1.url, Layout("PRAGMA recursive_triggers = ON; CREATE TABLE t (a)"))
    assert d1.run("PRAGMA recursive_triggers") == [(0,)]


def test_a_trigger_is_sent_as_hosted_d1_can_cut_it(d1):
    trigger = "CREATE TRIGGER g INSERT ON t WHEN new.begin\r\nbegin SELECT 'a\r\nb'; END"
    assert ensure_layout(d1.url, Layout(f"CREATE TABLE t (begin); {trigger}")).created
    stored = "CREATE TRIGGER g INSERT ON t WHEN new.begin\nBEGIN SELECT 'a\r\nb'; END"
    assert d1.run("SELECT sql FROM sqlite_master WHERE name = 'g'") == [(stored,)]


def test_it_can_be_awaited(d1):
    assert asyncio.run(aio.ensure_layout(d1.url, NOTES)).created


def test_what_needs_a_transaction_is_refused_with_the_reason(d1, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("CLOUDFLARE_API_TOKEN")
    for verb in upgrade_layout, repair_layout, write_transaction:
        with pytest.raises(InvalidLayoutError, match="deletes its children's rows"):
            verb(d1.url, NOTES)
    project(tmp_path, SQL, 1)
    for command in "upgrade", "repair":
        result = cli(command, d1.url)
        assert (result.exit_code, "deletes its children's rows" in result.output) == (2, True)
    assert d1.reads == d1.writes == []


def test_dropping_a_parent_does_delete_its_childrens_rows(d1):
    d1.run(*STATEMENTS, "INSERT INTO tags VALUES (1, 'a')")
    assert d1.run("PRAGMA foreign_keys = OFF", "DROP TABLE notes", "SELECT * FROM tags") == []


@pytest.mark.parametrize("change", ["SELECT 1", "CREATE TABLE x (a)", "DROP TABLE _layout_header"])
def test_no_refusal_advises_what_d1_cannot_do(d1, tmp_path, change):
    ensure_layout(d1.url, NOTES)
    d1.run(change)
    later = f"{SQL}; CREATE TABLE more (a)"
    for layout in Layout(later), Layout.load(project(tmp_path, later, 2, snapshots={1: SQL})):
        with pytest.raises((IncompatibleStoreError, LayoutDriftError)) as refusal:
            ensure_layout(d1.url, layout)
        assert "wrangler" in refusal.value.report.advice
        assert not any(word in refusal.value.report.advice for word in ("upgrade", "repair"))


def test_the_integrity_check_advises_no_upgrade(d1):
    ensure_layout(d1.url, NOTES)
    d1.run("CREATE VIEW lost AS SELECT * FROM gone")
    report = check_layout(d1.url, NOTES, integrity=True)
    assert (report.reason, "upgrade" in report.advice) == ("damaged", False)


@pytest.mark.parametrize("query", [None, "SELECT count(*) FROM notes"])
def test_a_migrated_store_is_adopted_as_the_version_that_is_named(d1, query):
    first = Layout(SQL, version_query=query)
    second = Layout([SQL, "CREATE TABLE more (a)"], version=2, version_query=query)
    ensure_layout(d1.url, first)
    for step in "CREATE TABLE more (a)", *["INSERT INTO notes DEFAULT VALUES"] * bool(query):
        with pytest.raises(IncompatibleStoreError, match="older"):
            adopt_layout(d1.url, second, version=2)
        d1.run(step)
    with pytest.raises(LayoutError, match="adopt --version N"):
        adopt_layout(d1.url, second)
    assert len(d1.writes) == 1
    assert adopt_layout(d1.url, second, version=2).adopted
    assert not adopt_layout(d1.url, second, version=2).adopted
    with pytest.raises(IncompatibleStoreError, match="newer"):
        adopt_layout(d1.url, first, version=1)


def test_a_late_adoption_never_lowers_the_version(d1):
    ensure_layout(d1.url, NOTES)
    for version in 2, 3:
        adopt_layout(d1.url, Layout(SQL, version=version), version=version)
    assert not d1.forward(d1.writes[1])[1]["success"]


def test_a_plan_from_d1_only_reads(d1, cli, tmp_path):
    ensure_layout(d1.url, NOTES)
    project(tmp_path, f"{SQL}; CREATE TABLE more (a)", 2)
    assert "CREATE TABLE more" in cli("plan", "--from", d1.url).stdout
    assert len(d1.writes) == 1


def test_wranglers_migrations_are_a_layout_for_the_files_that_it_makes(tmp_path, cli):
    database = '{"binding": "DB", "database_name": "db", "database_id": "db"}'
    files = {"wrangler.json": f'{{"name": "app", "d1_databases": [{database}]}}'}
    files["migrations/0001_notes.sql"] = "CREATE TABLE notes (id INTEGER PRIMARY KEY);"
    files["migrations/0002_body.sql"] = "ALTER TABLE notes ADD body TEXT;"
    write_files(tmp_path, files)
    command = [cloudflare.program("wrangler"), "d1", "migrations", "apply", "db", "--local"]
    environment = cloudflare.environment(tmp_path, *free_ports(1))
    subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert list(tmp_path.glob(".wrangler/state/v3/d1/*/metadata.sqlite"))
    for verb in "diff", "adopt", "check":
        assert cli(verb, ".wrangler/state/v3/d1", "-l", "migrations").exit_code == 0
    write_files(tmp_path, {"migrations/0003_more.sql": "CREATE TABLE more (a);"})
    assert (
        "table more is missing" in cli("diff", ".wrangler/state/v3/d1", "-l", "migrations").output
    )
