import subprocess
import sys
from pathlib import Path

import pytest

from layout import (
    IncompatibleStoreError,
    InvalidLayoutError,
    Layout,
    adopt_layout,
    assert_matches_layout,
    check_layout,
    ensure_layout,
)
from tests.support.stores import files_in, query, run_sql, write_files

V1, V2 = "CREATE TABLE t (a)", "CREATE TABLE t (a, b)"


def test_adoption_adds_only_the_header_and_may_be_repeated(store):
    run_sql(store, f"{V1}; INSERT INTO t VALUES (1)")
    assert adopt_layout(store, Layout(V1)).adopted
    adopted = files_in(store.parent)
    assert not adopt_layout(store, Layout(V1)).adopted
    assert files_in(store.parent) == adopted
    assert query(store, "SELECT * FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("script", "reason"),
    [(V2, "unversioned"), (f"{V1}; PRAGMA user_version = 1", "older"), ("", None)],
)
def test_a_store_that_does_not_match_is_not_adopted(store, script, reason):
    before = files_in(run_sql(store, script).parent)
    with pytest.raises(IncompatibleStoreError) as raised:
        adopt_layout(store, Layout(V1, version=2, version_query="PRAGMA user_version"))
    assert raised.value.report.reason == reason
    assert files_in(store.parent) == before


def test_a_store_with_a_header_is_never_restamped(store):
    ensure_layout(store, Layout(V1))
    with pytest.raises(IncompatibleStoreError, match="older"):
        adopt_layout(store, Layout(V1, version=2))
    assert query(store, "SELECT layout_version FROM _layout_header") == [(1,)]


def test_an_older_store_is_recognised_and_stamped_as_what_it_is(cli, tmp_path, store):
    write_files(tmp_path, {"statements/a.sql": V1})
    cli("snapshot")
    write_files(tmp_path, {"statements/a.sql": V2, "statements/layout.toml": "version = 2"})
    run_sql(store, V1.lower())
    refusal = cli("check", store).stdout
    assert "it matches version 1" in refusal
    assert "`layout adopt --version 1`" in refusal
    assert [cli("adopt", store, *flags).exit_code for flags in ([], *[["--version", "1"]] * 2)] == [
        3,
        0,
        0,
    ]
    assert check_layout(store, Layout.load("statements")).reason == "older"
    with pytest.raises(InvalidLayoutError, match=r"no snapshot of version 7: snapshots has 1"):
        adopt_layout(store, Layout.load("statements"), version=7)


@pytest.mark.parametrize("verb", ["adopt", "upgrade"])
def test_a_store_that_two_versions_fit_is_not_guessed_at(cli, tmp_path, store, verb):
    write_files(tmp_path, {"statements/a.sql": V1})
    cli("snapshot")
    write_files(tmp_path, {"statements/layout.toml": 'version = 2\nrecord_format = "2"'})
    result = cli(verb, run_sql(store, V1))
    assert (result.exit_code, "adopt --version N" in result.output) == (3, True)
    assert cli("adopt", store, "--version", "2").exit_code == 0


def test_snapshots_under_the_projects_root_are_found(cli, tmp_path, store):
    write_files(tmp_path, {"app/sql/a.sql": V1})
    cli("snapshot", "-l", "app/sql", "--snapshots", "snapshots")
    write_files(tmp_path, {"app/sql/a.sql": V2, "app/sql/layout.toml": "version = 2"})
    assert cli("adopt", run_sql(store, V1), "-l", "app/sql", "--version", "1").exit_code == 0


def test_a_dump_of_a_shared_store_does_not_pass_for_one_owners_layout(cli, store):
    ensure_layout(store, Layout(V1, owns=["t"]))
    run_sql(store, "CREATE TABLE theirs (a)")
    assert "adopt" not in cli("dump", store, "--output", "statements").output
    assert Layout.load("statements").owns is None


@pytest.mark.parametrize("existing", ["schema.sql", "layout.toml", "other.SQL"])
def test_dump_overwrites_nothing(cli, tmp_path, store, existing):
    run_sql(store, V1)
    before = files_in(write_files(tmp_path / "statements", {existing: "mine"}))
    assert cli("dump", store, "--output", "statements").exit_code == 2
    assert files_in(tmp_path / "statements") == before


def test_a_dump_keeps_the_headers_name_and_version(cli, store):
    ensure_layout(store, Layout(V1, name="notes", version=3, record_format="x", owns=["t"]))
    cli("dump", store, "--output", "a/b")
    assert cli("check", store, "-l", "a/b").exit_code == 0


def test_a_dump_says_where_a_file_cannot_hold_a_literal(cli, store):
    run_sql(store, "CREATE TABLE a (\r\nx); CREATE TABLE b (x DEFAULT '\r\n')")
    assert "x);\n\n-- Read from a file, this loses a carriage return" in cli("dump", store).stdout


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def django_store():
    python("-m", "django", "startproject", "site_", ".")
    python("manage.py", "migrate")
    return "db.sqlite3", "Django manages this store"


def alembic_store():
    python("-m", "alembic", "init", "migrations")
    settings = Path("alembic.ini")
    settings.write_text(
        settings.read_text().replace("driver://user:pass@localhost/dbname", "sqlite:///app.db")
    )
    Path("migrations/versions/one.py").write_text("""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "one", None

def upgrade():
    op.create_table("users", sa.Column("id", sa.Integer), sa.Column("name", sa.String(40)))
    with op.batch_alter_table("users") as batch:
        batch.alter_column("name", nullable=False, server_default="")
        batch.create_unique_constraint("one_name", ["name"])
""")
    python("-m", "alembic", "upgrade", "head")
    return "app.db", "Alembic manages this store"


def coverage_store():
    Path("program.py").write_text("print(1)")
    python("-m", "coverage", "run", "program.py")
    return ".coverage", "layout adopt"


@pytest.mark.parametrize("make", [django_store, alembic_store, coverage_store])
def test_stores_that_real_programs_make_are_dumped_adopted_and_guarded(cli, make):
    store, hint = make()
    assert cli("dump", store, "--output", "statements").exit_code == 0
    assert_matches_layout(store, Layout.load("statements"))
    refused = cli("check", store)
    assert (refused.exit_code, hint in refused.stdout) == (3, True)
    assert [cli(verb, store).exit_code for verb in ("adopt", "check")] == [0, 0]
    assert cli("init", "twin.db").exit_code == 0
    assert cli("diff", "twin.db", "--against", store).exit_code == 0
    table = query(store, "SELECT name FROM sqlite_master WHERE type = 'table'")[0][0]
    run_sql(store, f"ALTER TABLE {table} ADD stray")
    assert cli("check", store).exit_code == 1
