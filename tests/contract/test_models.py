"""A layout made of SQLAlchemy's models."""

import os
import subprocess
import sys

import pytest
import sqlalchemy as sa

from layout import (
    InvalidLayoutError,
    Layout,
    LayoutDriftError,
    check_layout,
    diff_layout,
    ensure_layout,
    require_layout,
    upgrade_layout,
)
from tests.contract.abilities import only_where
from tests.contract.library import models
from tests.contract.notes import scratch_arguments
from tests.support.stores import ROOT, write_files

NOTES = """
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, mapped_column
from layout import Layout

class Base(DeclarativeBase):
    pass

class Note(Base):
    __tablename__ = "notes"
    id = mapped_column(sa.Integer, primary_key=True)
    {column}

LAYOUT = Layout.from_sqlalchemy(Base.metadata, name="app", version={version})
"""
ENVIRONMENT = """
import sqlalchemy as sa
from alembic import context
from app.models import Base

with sa.create_engine({url!r}).connect() as connection:
    context.configure(connection=connection, target_metadata=Base.metadata, {more})
    with context.begin_transaction():
        context.run_migrations()
"""
HIDING_THE_HEADER = 'include_name=lambda name, type_, parents: name != "_layout_header"'


def url_of(site, scheme=None):
    written, _, rest = site.url.partition("://")
    return f"{scheme or written}+{site.sqlalchemy_driver}://{rest}"


def create_all(metadata, site, scheme=None):
    metadata.create_all(sa.create_engine(url_of(site, scheme), poolclass=sa.NullPool))


def write_notes(folder, version=1, column=""):
    text = NOTES.format(version=version, column=column)
    write_files(folder, {"app/__init__.py": "", "app/models.py": text})


def one_table(*columns, **options):
    return sa.Table("t", sa.MetaData(), sa.Column("id", sa.Integer), *columns, **options)


@pytest.fixture
def python(tmp_path):
    def run(*arguments, code=0, **variables):
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables}
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_a_store_that_create_all_made_matches_until_it_drifts(site):
    create_all(metadata := models(), site)
    layout = Layout.from_sqlalchemy(metadata)
    assert require_layout(site.url, layout).differences == ()
    site.run("DROP VIEW offers")
    with pytest.raises(LayoutDriftError, match="view offers is missing"):
        require_layout(site.url, layout)


def test_it_initialises_the_twin_of_what_create_all_makes(new_site, cli):
    site, twin, metadata = new_site(), new_site(), models()
    assert ensure_layout(twin.url, Layout.from_sqlalchemy(metadata)).created
    create_all(metadata, site)
    assert cli("diff", twin.url, "--against", site.url, *scratch_arguments(site)).exit_code == 0
    assert twin.rows("shelves") == site.rows("shelves") != []


def test_changed_models_are_not_vouched_for_by_the_header(site):
    ensure_layout(site.url, Layout.from_sqlalchemy(one_table().metadata))
    changed = Layout.from_sqlalchemy(one_table(sa.Column("more", sa.Integer)).metadata)
    assert check_layout(site.url, changed).reason == "drift"


def test_every_process_gives_the_same_statements(site, python):
    program = """if True:
        import sys, layout, sqlalchemy as sa
        from tests.contract.library import models
        metadata = models()
        if sys.argv[2] != "mysql":  # MariaDB allows a column only one
            checks = (sa.CheckConstraint(f"n <> {n}") for n in range(8))
            sa.Table("checked", metadata, sa.Column("n", sa.Integer, *checks))
        found = layout.Layout.from_sqlalchemy(metadata)
        print(layout.ensure_layout(sys.argv[1], found).header.details["layout"])
        print(found.written_for(sys.argv[2], "").digest)"""
    arguments = "-c", program, site.url, site.engine
    runs = (python(*arguments, PYTHONHASHSEED=seed, PYTHONPATH=str(ROOT)) for seed in "123")
    assert len(set(runs)) == 1


def test_one_layout_serves_every_engine_and_leaves_the_models_as_they_were(site, store):
    layout = Layout.from_sqlalchemy(metadata := models())
    ensure_layout(site.url, layout)
    metadata.create_all(sa.create_engine(f"sqlite:///{store}", poolclass=sa.NullPool))
    assert diff_layout(store, layout) == diff_layout(store, Layout.from_sqlalchemy(models())) == []


def test_an_earlier_create_all_does_not_cost_a_cycle_its_foreign_keys(site, store):
    create_all(used := models(), site)
    ensure_layout(store, Layout.from_sqlalchemy(models()))
    assert diff_layout(store, Layout.from_sqlalchemy(used)) == []


@pytest.mark.parametrize("flavour", ["mariadb"])
@pytest.mark.parametrize(
    "table",
    [
        lambda: one_table(mariadb_engine="Aria"),
        lambda: one_table(sa.Column("a", sa.Text().with_variant(sa.String(9), "mariadb"))),
        lambda: one_table(sa.Index("i", "id").ddl_if(dialect="mariadb")),
    ],
    ids=["option", "variant", "condition"],
)
def test_models_that_name_mariadb_get_its_own_dialect(site, table):
    create_all(metadata := table().metadata, site, "mariadb")
    assert diff_layout(site.url, Layout.from_sqlalchemy(metadata)) == []


@pytest.mark.filterwarnings("ignore:Computed column")
@pytest.mark.parametrize("flavour", ["postgres", "postgres18"])
def test_the_statements_suit_the_release_of_the_server(site):
    create_all(metadata := one_table(sa.Column("a", sa.Integer, sa.Computed("id"))).metadata, site)
    assert diff_layout(site.url, Layout.from_sqlalchemy(metadata)) == []


def test_it_takes_steps_and_further_files(site, tmp_path):
    ensure_layout(site.url, Layout.from_sqlalchemy(one_table().metadata))
    view = "CREATE VIEW v AS SELECT id FROM t"
    keys = {"files": [write_files(tmp_path, {"v.sql": view}) / "v.sql"], "upgrades": {2: view}}
    layout = Layout.from_sqlalchemy(one_table().metadata, version=2, **keys)
    assert upgrade_layout(site.url, layout).action == "upgraded"


@only_where(is_server=True)
def test_a_snapshot_for_another_engine_is_an_error_and_not_drift(site, python, tmp_path):
    write_notes(tmp_path)
    python("-m", "layout", "snapshot", "-l", "app.models:LAYOUT")
    python("-m", "layout", "init", site.url, "-l", "app.models:LAYOUT")
    write_notes(tmp_path, 2)
    write_files(tmp_path, {"app/upgrades/2.sql": ""})
    shown = python("-m", "layout", "upgrade", site.url, "-l", "app.models:LAYOUT", code=2)
    assert "v1.sql was frozen for sqlite" in shown


def test_it_is_frozen_and_upgraded_from_its_package(site, python, tmp_path):
    def layout(*arguments, code=0):
        options = "-l", "app.models:LAYOUT", *scratch_arguments(site)
        return python("-P", "-m", "layout", *arguments, *options, code=code)

    write_notes(tmp_path)
    assert "frozen in snapshots/app/v1.sql" in layout("snapshot")
    layout("init", site.url)
    write_notes(tmp_path, 1, body := "body = mapped_column(sa.Text)")
    assert "column body is new" in layout("snapshot", "--check", code=1)
    write_notes(tmp_path, 2, body)
    if site.rebuilds:
        assert "wrote app/upgrades/0002" in layout("plan", "--write")
    else:
        write_files(tmp_path, {"app/upgrades/2.sql": "ALTER TABLE notes ADD body TEXT"})
    layout("snapshot")
    layout("snapshot", "--check")
    program = (
        "import sys, layout, app.models as m; print(layout.upgrade_layout(sys.argv[1], m.LAYOUT))"
    )
    assert "upgraded from version 1" in python("-c", program, site.url)


def test_alembic_neither_repeats_its_migrations_nor_drops_the_header(new_site, python, tmp_path):
    def alembic(site, *arguments, more="", code=0):
        script = ENVIRONMENT.format(url=url_of(site), more=more)
        write_files(tmp_path, {"migrations/env.py": script})
        return python("-m", "alembic", *arguments, code=code)

    site, twin = new_site(), new_site()
    write_notes(tmp_path)
    python("-m", "alembic", "init", "migrations")
    alembic(site, "revision", "--autogenerate")
    alembic(site, "upgrade", "head")
    python("-m", "layout", "diff", site.url, "-l", "app.models:Base")
    python("-m", "layout", "dump", site.url, "--output", "statements")
    python("-m", "layout", "init", twin.url)
    alembic(twin, "upgrade", "head")
    assert twin.rows("alembic_version") == site.rows("alembic_version") != []
    assert "_layout_header" in alembic(twin, "check", code=255)
    assert "No new upgrade operations" in alembic(twin, "check", more=HIDING_THE_HEADER)
    assert HIDING_THE_HEADER in (ROOT / "docs" / "applications.md").read_text()


@pytest.mark.parametrize(
    ("listener", "cause"),
    [
        (lambda table, connection: connection.scalar(sa.text("SELECT 1")), r"connection\.scalar"),
        (lambda table, connection: connection.execute(table.insert().values(id=1)), r"t\.key"),
    ],
)
def test_a_listener_that_needs_a_database_or_a_clock_is_an_error(site, listener, cause):
    table = one_table(sa.Column("key", sa.Integer, default=os.getpid))
    sa.event.listen(table, "after_create", lambda *given, **_: listener(*given))
    before = site.contents()
    with pytest.raises(InvalidLayoutError, match=cause):
        ensure_layout(site.url, Layout.from_sqlalchemy(table.metadata))
    assert site.contents() == before
