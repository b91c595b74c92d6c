"""The layouts of d3bb86b's fixtures, and how each is made. Both builds run this module."""

import shutil
import tomllib
from pathlib import Path

from layout import Layout, check_layout, ensure_layout, upgrade_layout
from tests.release.interruptions import interrupt

COMMIT = "d3bb86b"
FIXTURES = Path(__file__).parent / "fixtures"
LAYOUTS, STORES = FIXTURES / "layouts", FIXTURES / "stores"
ENGINES = {"sqlite": "sqlite", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}

SEEDS = [(1, "tea", 1), (2, "café", 2)]
ITEMS = [*SEEDS, (3, "it's 茶", 3)]
UPGRADED_ITEMS = [(id, name, stock + 110) for id, name, stock in ITEMS]
ORDERS = [(1, 1, 5)]
# By the step to version 2, and by the trigger that it fires.
OVERWRITTEN = ["shop_items.stock", "shop_meta.version", "shop_items.name"]

# Where each unfinished store's connection was cut: before or after the server ran this text.
INITIALISATIONS = {
    "initialising-after-ddl": ("after", "CREATE TABLE shop_paths"),
    "initialising-in-rows": ("after", "INSERT INTO shop_orders"),
}
UPGRADES = {
    "upgrading-between-statements": ("before", "UPDATE shop_items SET stock = stock + @many"),
    "upgrading-before-ddl": ("before", "ALTER TABLE shop_meta"),  # announced, but never run
    "upgrading-after-ddl": ("after", "ALTER TABLE shop_meta"),  # run, but never recorded
    "upgrading-in-python": ("after", "CREATE TABLE shop_notes"),
}


def kinds_on(engine):
    """The kinds of finished store."""
    return ["plain", "shared", "upgraded", *(["two-schemas"] if engine == "postgres" else [])]


def shop(engine, version, kind="plain", layouts=LAYOUTS):
    """The layout of a store of this kind."""
    folder, keys = Path(layouts, engine, f"v{version}"), {}
    if kind == "shared" and version == 1:
        keys["owns"] = ["shop_*"]
    elif kind == "two-schemas":
        manifest = tomllib.loads((folder / "layout.toml").read_text("utf-8"))
        keys["files"] = [*manifest["files"], "../audit.sql"]
    elif kind == "upgrading-in-python" and version == 2:
        files = [folder.parent / "shop.sql", folder / "upgrades/0002_notes.sql"]
        keys = {"name": "shop", "record_format": "json/1", "upgrades": {2: _add_notes}}
        return Layout(files=files, version=2, **keys)
    return Layout.load(folder, **keys)


def mail(layouts=LAYOUTS):
    """The other layout in a shared store."""
    return Layout.load(Path(layouts, "mail"))


def users_of(engine, kind, layouts=LAYOUTS):
    """Every layout that must accept a store of this kind."""
    found = [shop(engine, 1, kind, layouts)]
    if kind == "shared":
        found.append(mail(layouts))
    elif kind == "upgraded":
        found.append(shop(engine, 2, kind, layouts))
    return found


def _add_notes(step):
    step.allow_loss(*OVERWRITTEN)
    step.execute("ALTER TABLE shop_meta ADD `note` VARCHAR(8) DEFAULT 'a;b'")
    step.execute("CREATE TABLE shop_notes (id INT PRIMARY KEY, body TEXT)")
    step.execute("UPDATE shop_items SET stock = stock + 110")
    step.execute("UPDATE shop_meta SET version = 2")


def rows(site):
    items = site.run("SELECT id, name, stock FROM shop_items ORDER BY id")
    return items, site.run("SELECT id, item, quantity FROM shop_orders ORDER BY id")


def header_rows(site):
    return site.run("SELECT * FROM _layout_header ORDER BY name")


def refusals(url, engine, kind, reworded):
    """Check the store against each layout that uses it, as first written and as reworded."""
    layouts = [*users_of(engine, kind), *users_of(engine, kind, reworded)]
    reports = [check_layout(url, layout) for layout in layouts]
    return [str(report) for report in reports if report.verdict != "compatible"]


def stores_on(engine):
    unfinished = [*INITIALISATIONS, *UPGRADES] if engine == "mysql" else []
    return [*kinds_on(engine), *unfinished]


def make_files(release, flavour, options):
    """Freeze both versions."""
    if flavour == "mariadb":  # it shares MySQL's snapshots
        return
    shutil.rmtree(LAYOUTS / flavour / "snapshots", ignore_errors=True)
    (LAYOUTS / flavour / "snapshots").mkdir()
    for version in "v1", "v2":
        release.cli("snapshot", "--layout", LAYOUTS / flavour / version, *options)


def make(site, flavour, kind):
    """Turn an empty store into one of this kind, with rows."""
    first, second = (shop(site.engine, version, kind) for version in (1, 2))
    if kind in INITIALISATIONS:
        interrupt(ensure_layout, site, first, *INITIALISATIONS[kind])
        return
    layouts = [first, mail()] if kind == "shared" else [first]
    if site.engine == "postgres":
        layouts.reverse()  # mail.sql says why
    for layout in layouts:
        ensure_layout(site.url, layout, scratch=site.scratch)
    site.run("INSERT INTO shop_items (id, name, stock) VALUES (3, 'it''s 茶', 3)")
    if kind == "shared":
        site.run("INSERT INTO mail_items VALUES (1, 'hello')")
    elif kind == "upgraded":
        upgrade_layout(site.url, second, scratch=site.scratch)
    elif kind in UPGRADES:
        interrupt(upgrade_layout, site, second, *UPGRADES[kind])
