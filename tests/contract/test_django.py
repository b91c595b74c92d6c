"""manage.py layout_diff, in a project of its own."""

import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.contract.abilities import only_where
from tests.support.stores import write_files

SETTINGS = """
import pymysql
pymysql.install_as_MySQLdb()
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "layout.django", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CACHE = "django.core.cache.backends.db.DatabaseCache"
CACHES = dict(default=dict(BACKEND=CACHE, LOCATION="kept"))
DATABASES = {databases!r}
"""
MODELS = """
from django.db import connections, models

KEPT = connections["default"]

class Report(models.Model):
    class Meta:
        managed = False
"""
MIGRATION = """
from django.db import connections, migrations, models

def fill(apps, editor):
    {fill}

class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Item", [
            ("id", models.BigAutoField(primary_key=True)),
            ("name", models.CharField(max_length=20, db_index=True)),
            ("stock", models.PositiveIntegerField(db_default=0)),
            ("parent", models.ForeignKey("shop.Item", models.CASCADE, null=True)),
        ]),
        migrations.RunPython(fill, atomic=False),
    ]
    atomic = False
"""
IN_THE_DEFAULT_DATABASE = 'apps.get_model("shop", "Item").objects.create(name="first")'


def settings_of(site):
    url = urlsplit(site.url)
    options = dict(parse_qsl(url.query))
    backend = {"sqlite": "sqlite3", "postgres": "postgresql"}.get(site.engine, site.engine)
    name = url.path[1:]
    return {
        "ENGINE": f"django.db.backends.{backend}",
        "NAME": name,
        "USER": url.username or "",
        "OPTIONS": options,
    }


@pytest.fixture
def manage(site, tmp_path):
    def run(*arguments, code=0, fill=IN_THE_DEFAULT_DATABASE, more_settings="", **databases):
        settings = SETTINGS.format(databases={"default": settings_of(site), **databases})
        files = {
            "settings.py": settings + more_settings,
            "shop/models.py": MODELS,
            "shop/migrations/__init__.py": "",
            "shop/migrations/0001_initial.py": MIGRATION.format(fill=fill),
        }
        command = [sys.executable, "-B", "-m", "django", *arguments, "--settings", "settings"]
        done = subprocess.run(
            command, cwd=write_files(tmp_path, files), capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def databases(site):
    query = {"postgres": "SELECT datname FROM pg_database", "mysql": "SHOW DATABASES"}
    return sorted(site.run(query[site.engine])) if site.is_server else None


def test_it_finds_drift_and_touches_neither_the_database_nor_the_test_one(site, new_site, manage):
    manage("migrate")
    manage("createcachetable")
    site.run("CREATE TABLE shop_report (id INTEGER)")
    (tests := new_site()).run("CREATE TABLE precious (a INTEGER)")
    default = {**settings_of(site), "TEST": {"NAME": settings_of(tests)["NAME"]}}
    before = site.contents(), tests.contents(), databases(site)
    shown = manage("layout_diff", default=default)
    assert "no differences" in shown
    assert "not checked: shop_report" in shown
    assert (site.contents(), tests.contents(), databases(site)) == before
    site.run("CREATE INDEX by_hand ON shop_item (stock)")
    assert "index by_hand is not in the migrations" in manage("layout_diff", code=1)


def test_a_database_that_was_never_migrated_differs_and_stays_as_it_is(site, manage):
    before = site.contents()
    assert "table shop_item is missing" in manage("layout_diff", code=1)
    assert site.contents() == before


def test_the_layout_that_it_writes_fits_and_makes_a_migrated_store(
    site, new_site, manage, cli, tmp_path
):
    assert "also put rows into shop_item" in manage("layout_diff", "--output", "statements")
    assert "up to date" in manage("layout_diff", "--output", "statements")
    manage("migrate")
    manage("createcachetable")
    assert cli("diff", site.url).exit_code == 0
    twin = new_site()
    assert cli("init", twin.url).exit_code == 0
    for table in "django_content_type", "auth_permission":
        assert twin.rows(table) == site.rows(table) != []
    twin.run("INSERT INTO django_content_type (app_label, model) VALUES ('shop', 'later')")
    assert "No migrations to apply" in manage("migrate", default=settings_of(twin))


def test_another_alias_is_compared_and_the_default_one_is_safe(site, new_site, manage):
    manage("migrate")
    other = settings_of(new_site())
    manage("migrate", "--database", "other", other=other)
    before = site.contents()
    assert "no differences" in manage("layout_diff", "--database", "other", other=other)
    assert site.contents() == before


def test_a_migration_cannot_reach_a_real_database_and_nothing_is_left(site, new_site, manage):
    (other := new_site()).run("CREATE TABLE precious (a INTEGER)")
    before = other.contents(), databases(site)
    fill = 'connections["other"].cursor().execute("DROP TABLE precious")'
    shown = manage("layout_diff", fill=fill, other=settings_of(other), code=2)
    assert 'uses the real database "other"' in shown
    assert (other.contents(), databases(site)) == before


def test_neither_a_thread_nor_a_kept_connection_leads_to_the_real_database(site, manage):
    manage("migrate")
    before = site.contents()
    delete = '.cursor().execute("DELETE FROM shop_item")'
    fill = f"""from concurrent.futures import ThreadPoolExecutor
    ThreadPoolExecutor().submit(lambda: connections["default"]{delete}).result()"""
    assert "no differences" in manage("layout_diff", fill=fill)
    fill = f"from shop.models import KEPT; KEPT{delete}"
    assert 'uses the real database "default"' in manage("layout_diff", fill=fill, code=2)
    assert site.contents() == before


@pytest.mark.parametrize("flavour", ["postgres18"])
def test_a_database_with_the_usual_schema_is_compared(manage):
    manage("migrate")
    assert "no differences" in manage("layout_diff")


@pytest.mark.parametrize("flavour", ["mariadb"])
def test_settings_that_lead_back_to_the_real_database_run_no_migration(site, manage):
    default = settings_of(site)
    default["OPTIONS"]["init_command"] = f"USE {default['NAME']}"
    assert "no migration was run" in manage("layout_diff", default=default, code=2)
    assert site.tables() == set()


@only_where(is_server=True)
def test_a_user_who_may_not_create_a_database_is_told_so(site, manage):
    ((name,),) = site.run(site.name_query)
    if site.engine == "postgres":
        site.run(f"CREATE ROLE {name} LOGIN")
    else:
        site.run(f"CREATE USER {name}@localhost", f"GRANT ALL ON {name}.* TO {name}@localhost")
    shown = manage("layout_diff", default={**settings_of(site), "USER": name}, code=5)
    assert "may create databases" in shown


def test_sql_that_names_the_real_database_is_refused(site, manage):
    site.run("CREATE TABLE precious (a INTEGER)", "INSERT INTO precious VALUES (1)")
    name, before = settings_of(site)["NAME"], site.contents()
    attempts = {
        "sqlite": [[f"ATTACH '{name}' AS real"]],
        "postgres": [[f"ALTER DATABASE {name} SET work_mem = '9MB'"]],
        "mysql": [
            [f"DELETE FROM `{name}`.precious"],
            [f"SET @s = CONCAT('USE ', '{name}')", "PREPARE s FROM @s"],
        ],
    }
    for statements in attempts[site.engine]:
        fill = f"for sql in {statements!r}: editor.execute(sql)"
        assert "does not allow" in manage("layout_diff", fill=fill, code=2)
    assert site.contents() == before


@pytest.mark.parametrize("flavour", ["sqlite"])
def test_a_migration_sends_no_mail(manage, tmp_path):
    backend = "django.core.mail.backends.filebased.EmailBackend"
    mail = f"EMAIL_BACKEND = {backend!r}\nEMAIL_FILE_PATH = 'outbox'"
    fill = "from django.core import mail; mail.send_mail('a', 'b', 'c@d.test', ['e@f.test'])"
    manage("layout_diff", fill=fill, more_settings=mail, code=1)
    assert not (tmp_path / "outbox").exists()
    manage("migrate", fill=fill, more_settings=mail)
    assert (tmp_path / "outbox").exists()


@pytest.mark.parametrize("flavour", ["mysql"])
def test_nothing_goes_into_the_binary_log_and_a_read_only_server_is_refused(site, manage):
    before = site.run("SHOW BINARY LOG STATUS")
    manage("layout_diff", code=1)
    assert site.run("SHOW BINARY LOG STATUS") == before
    site.run("SET GLOBAL read_only = 1")
    try:
        assert "read-only" in manage("layout_diff", code=5)
    finally:
        site.run("SET GLOBAL read_only = 0")
