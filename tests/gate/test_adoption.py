import subprocess
import sys
from pathlib import Path

import pytest

from layout import Layout, assert_matches_layout
from tests.support.stores import query, run_sql, write_files

V1, V2 = "CREATE TABLE t (a)", "CREATE TABLE t (a, b)"


def test_snapshots_under_the_projects_root_are_found(cli, tmp_path, store):
    write_files(tmp_path, {"app/sql/a.sql": V1})
    cli("snapshot", "-l", "app/sql", "--snapshots", "snapshots")
    write_files(tmp_path, {"app/sql/a.sql": V2, "app/sql/layout.toml": "version = 2"})
    assert cli("adopt", run_sql(store, V1), "-l", "app/sql", "--version", "1").exit_code == 0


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
