"""What the server's defaults were when a store was made, or restored, does not fail an upgrade."""

import pytest

from layout import Layout, UpgradeError, check_layout, ensure_layout, upgrade_layout
from tests.engines.mysql.shop import client, database, global_setting, title

FIRST = [
    "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9), e VARCHAR(9) COLLATE utf8mb4_bin)",
    "CREATE TABLE c (t INT, n INT, CONSTRAINT fk FOREIGN KEY (t) REFERENCES t (id))",
    "CREATE TABLE d (t INT, n INT, FOREIGN KEY (t) REFERENCES t (id))",
    "CREATE FUNCTION f(s VARCHAR(9)) RETURNS VARCHAR(9) DETERMINISTIC RETURN s",
]


def version(*steps):
    upgrades = dict(enumerate(steps, 2))
    return Layout(";\n".join([*FIRST, *steps]), version=len(steps) + 1, upgrades=upgrades)


def upgrades_to_each(site, reader, *steps):
    for done in range(1, len(steps) + 1):
        layout = version(*steps[:done])
        assert upgrade_layout(site.url, layout).action == "upgraded"
        for url in site.url, reader:
            assert check_layout(url, layout).verdict == "compatible"
    return layout


@pytest.mark.parametrize("has_list", [True, False])
@pytest.mark.parametrize("later", ["utf8mb4_bin", "latin1_german1_ci"])
def test_tables_keep_the_collation_of_their_day(site, url_with, later, has_list):
    site.run("ALTER DATABASE COLLATE utf8mb4_unicode_ci")
    ensure_layout(site.url, version())
    if not has_list:
        site.run("UPDATE _layout_header SET details = JSON_REMOVE(details, '$.collations')")
    site.run(f"ALTER DATABASE COLLATE {later}")
    steps = "ALTER TABLE t ADD b TEXT; CREATE TABLE u (s TEXT)", "RENAME TABLE d TO d2"
    layout = upgrades_to_each(site, url_with("SELECT", site), *steps)
    site.run(f"ALTER TABLE c COLLATE {later}")
    assert list(map(title, check_layout(site.url, layout).differences)) == ["table c, COLLATE"]


def test_a_collation_that_the_statements_change_must_be_changed(site):
    site.run("ALTER DATABASE COLLATE utf8mb4_unicode_ci")
    ensure_layout(site.url, Layout("CREATE TABLE t (s TEXT)"))
    site.run("ALTER DATABASE COLLATE utf8mb4_bin")
    layout = Layout("CREATE TABLE t (s TEXT) COLLATE utf8mb4_bin", version=2, upgrades={2: "DO 1"})
    with pytest.raises(UpgradeError, match="COLLATE"):
        upgrade_layout(site.url, layout)


def test_a_frozen_rendering_serves_a_store_whose_default_has_changed(site, url_with, cli, tmp_path):
    site.run("ALTER DATABASE COLLATE latin1_german1_ci")
    ensure_layout(site.url, Layout(FIRST[:3]))
    site.run("ALTER DATABASE COLLATE utf8mb4_unicode_ci")
    step = "ALTER TABLE t ADD b TEXT; CREATE TABLE u (s TEXT)"
    (tmp_path / "snapshots").mkdir()
    for number, statements in enumerate([FIRST[:3], [*FIRST[:3], step]], 1):
        (tmp_path / "schema.sql").write_text(";\n".join(statements))
        keys = 'files = ["schema.sql"]\nsnapshots = "snapshots"\nengine = "mysql"\n'
        if number == 2:
            (tmp_path / "upgrades").mkdir()
            (tmp_path / "upgrades/0002_more.sql").write_text(step)
        (tmp_path / "layout.toml").write_text(
            f'name = "{Layout(FIRST).name}"\nversion = {number}\n{keys}'
        )
        done = cli("snapshot", "-l", tmp_path, "--scratch", site.scratch)
        assert done.exit_code == 0, done.output
    layout = Layout.load(tmp_path)
    assert upgrade_layout(url_with("ALL", site), layout).action == "upgraded"
    assert check_layout(url_with("SELECT", site), layout).verdict == "compatible"


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (1, 1)])
def test_generated_primary_keys_give_way(servers, before, after):
    server = servers("mysql")
    site, setting = server.new_site(), "sql_generate_invisible_primary_key"
    with global_setting(server, setting, before):
        ensure_layout(site.url, version())
    steps = (
        "ALTER TABLE c ADD z INT FIRST; CREATE TABLE u (a INT AUTO_INCREMENT, KEY (a))",
        "ALTER TABLE d ADD PRIMARY KEY (n)",
        "CREATE TABLE v (a INT); ALTER TABLE v ADD PRIMARY KEY (a)",
        "ALTER TABLE v DROP PRIMARY KEY",
    )
    with global_setting(server, setting, after):
        upgrades_to_each(site, site.url, *steps)


def test_a_restored_store_may_gain_an_index_that_covers_a_foreign_key(server, site, url_with):
    original = server.new_site()
    ensure_layout(original.url, version())
    client(
        server,
        "mysql",
        database(site),
        script=client(server, "mysqldump", "-R", database(original)),
    )
    steps = (
        "CREATE INDEX wide ON c (t, n); ALTER TABLE d ADD UNIQUE one (t, n)",
        "ALTER TABLE c DROP FOREIGN KEY fk",
        "ALTER TABLE t ADD b INT",
    )
    layout = upgrades_to_each(site, url_with("SELECT", site), *steps)
    site.run("DROP INDEX fk ON c")
    assert check_layout(site.url, layout).verdict == "compatible"
    site.run("CREATE INDEX mine ON d (t)")
    assert list(map(title, check_layout(site.url, layout).differences)) == [
        "index mine is not in the layout"
    ]
