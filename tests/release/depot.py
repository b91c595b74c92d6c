"""The layouts of bf7a39b's fixtures, and how each is made. Both builds run this module."""

import shutil
from pathlib import Path

from layout import Layout, ensure_layout, upgrade_layout
from tests.release.interruptions import interrupt

COMMIT = "bf7a39b"
FIXTURES = Path(__file__).parent / "fixtures" / COMMIT
LAYOUTS, STORES = FIXTURES / "layouts", FIXTURES / "stores"

ITEMS = [(1, "tea", 1), (2, "it's café", 2)]
DRAFTED_ITEMS = [(*item, None) for item in ITEMS]
UPGRADED_ITEMS = [(id, name, price + 110, f"{name}!") for id, name, price in ITEMS]

FINISHED = ["plain", "upgraded"]

_ADD, _FILL = "ALTER TABLE items ADD label VARCHAR(20)", "UPDATE items SET label"
_BUILD = "CREATE INDEX CONCURRENTLY"
# Where each unfinished store's connection was cut. The first word of a kind names its steps.
UNFINISHED = {
    "sqlite": {},
    "postgres": {
        "sql-between-statements": ("before", "UPDATE items SET price = price + 100"),
        "sql-in-index": ("during", _BUILD),
        "sql-after-index": ("after", _BUILD),  # built, but never recorded
        "sql-admitting": ("during", _BUILD),  # with compatible_from
        "python-between-statements": ("before", _FILL),
        "python-in-index": ("during", _BUILD),
        "two-steps": ("before", "UPDATE items SET price = price - 1000"),
        "unrepeatable": ("before", _FILL),
    },
    "mysql": {
        "sql-between-statements": ("before", "UPDATE items SET price = price + 100"),
        "sql-before-ddl": ("before", _ADD),  # announced, but never run
        "sql-after-ddl": ("after", _ADD),  # run, but never recorded
        "sql-before-truncate": ("before", "TRUNCATE"),
        "sql-after-truncate": ("after", "TRUNCATE"),
        "sql-before-swap": ("before", "RENAME"),
        "sql-after-swap": ("after", "RENAME"),
        "python-between-statements": ("before", _FILL),
        "python-before-ddl": ("before", _ADD),
        "python-after-ddl": ("after", _ADD),
        "two-steps": ("before", "UPDATE items SET price = price - 1000"),
        "unrepeatable": ("after", _ADD),
    },
}

_THERE_AND_BACK = """
-- transaction: none
-- allow_loss: items.price
UPDATE items SET price = price + 1000;
UPDATE items SET price = price - 1000;
"""


def _repeatable(step):
    step.allow_loss("items.price")
    step.execute("UPDATE items SET price = price + 110 WHERE price < 100")
    _add_labels(step)


def _unrepeatable(step):
    step.allow_loss("items.price")
    step.execute("UPDATE items SET price = price * 100")
    _add_labels(step)


def _add_labels(step):
    step.execute(_ADD)
    if step.engine == "postgres":
        step.execute("CREATE INDEX CONCURRENTLY items_by_name ON items (name)")
    else:
        step.execute("CREATE INDEX items_by_name ON items (name)")
        step.allow_loss("spool")
        step.execute("TRUNCATE TABLE spool")
        step.execute("RENAME TABLE front TO aside, back TO front, aside TO back")
    step.execute("UPDATE items SET label = concat(name, '!')")


_repeatable.transaction = _unrepeatable.transaction = "none"
_repeatable.repeatable = True


def depot(flavour, version, **keys):
    """Version 2 has the step that the release drafted."""
    return Layout.load(LAYOUTS / flavour / f"v{version}", **keys)


def target_of(flavour, kind):
    """The layout to which a store of this kind was being upgraded."""
    if kind == "upgraded":
        return depot(flavour, 2, compatible_from=None if flavour == "sqlite" else 1)
    folder = LAYOUTS / ("postgres" if flavour == "postgres" else "mysql")
    sql = (folder / "step.sql").read_text("utf-8")
    steps = {
        "sql": {2: sql},
        "python": {2: _repeatable},
        "two": {2: sql, 3: _THERE_AND_BACK},
        "unrepeatable": {2: _unrepeatable},
    }[kind.partition("-")[0]]
    return Layout(
        files=[folder / "v1.sql", folder / "added.sql"],
        name="depot",
        version=max(steps),
        upgrades=steps,
        snapshots=LAYOUTS / flavour / "snapshots",
        compatible_from=1 if kind == "sql-admitting" else None,
    )


def stores_on(engine):
    return [*FINISHED, *UNFINISHED[engine]]


def make_files(release, flavour, options):
    """Freeze both versions, and draft the step between them."""
    folder = LAYOUTS / flavour
    for made in folder / "snapshots", folder / "v2" / "upgrades":
        shutil.rmtree(made, ignore_errors=True)
    (folder / "snapshots").mkdir()
    renames = ["--rename", "spool.body=message"] if flavour == "sqlite" else []
    release.cli("snapshot", "--layout", folder / "v1", *options)
    release.cli("plan", "--write", "--accept", *renames, "--layout", folder / "v2", *options)
    release.cli("snapshot", "--layout", folder / "v2", *options)


def make(site, flavour, kind):
    """Turn an empty store into one of this kind, with rows."""
    if site.engine == "mysql":
        site.run("ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")  # as a restore does
    ensure_layout(site.url, depot(flavour, 1), scratch=site.scratch)
    site.run(
        "INSERT INTO items VALUES (1, 'tea', 1), (2, 'it''s café', 2)",
        "INSERT INTO spool VALUES ('early')",
    )
    if site.engine == "mysql":
        site.run("INSERT INTO front VALUES (1)", "INSERT INTO back VALUES (2)")
    if kind == "upgraded":
        upgrade_layout(site.url, target_of(flavour, kind), scratch=site.scratch)
    elif kind != "plain":
        interrupt(upgrade_layout, site, target_of(flavour, kind), *UNFINISHED[site.engine][kind])
