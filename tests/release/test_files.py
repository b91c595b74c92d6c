"""The manifests and snapshots that applications have committed keep their meaning."""

import pytest

from layout import Layout, check_layout, ensure_layout
from tests.release.shop import LAYOUTS, shop

each_engine = pytest.mark.parametrize("engine", ["sqlite", "postgres", "mysql"])
# MariaDB shares MySQL's snapshots.
each_flavour = pytest.mark.parametrize("flavour", ["sqlite", "postgres", "mysql"])

FROZEN_KEYS = {
    "name": "shop",
    "version": 2,
    "record_format": "json/1",
    "owns": ("shop_*", "till_?"),
    "ignore": ("shop_cache_*",),
    "compatible_from": 1,
    "version_query": "SELECT version, format FROM shop_meta",
}


def snapshot(engine, version):
    return LAYOUTS / engine / "snapshots" / "shop" / f"v{version}.sql"


def keys_of(layout):
    return {key: getattr(layout, key) for key in FROZEN_KEYS}


def scratch_option(site):
    return ["--scratch", site.scratch] if site.scratch else []


@each_engine
def test_a_manifest_with_every_key_reads_back(engine):
    layout = shop(engine, 2)
    assert (keys_of(layout), layout.engine) == (FROZEN_KEYS, engine)
    assert layout.tolerate == {
        *("column-order", "constraint-name", "type-name"),
        *("extra-column", "extra-index", "extra-table", "extra-view"),
    }
    assert layout.retired == {
        "shop_spool": "Empty the spool first.",
        "shop_items.colour": "Move the colours first.",
    }


@each_engine
def test_a_released_snapshot_loads_with_its_manifest(engine):
    layout = Layout.load(snapshot(engine, 2))
    assert (keys_of(layout), layout.engine) == (FROZEN_KEYS, engine)


@each_flavour
def test_a_released_snapshot_builds_a_store_of_its_version(empty):
    assert ensure_layout(empty.url, Layout.load(snapshot(empty.engine, 1))).created
    report = check_layout(empty.url, shop(empty.engine, 1), scratch=empty.scratch)
    assert (report.verdict, report.differences) == ("compatible", ())


@each_flavour
def test_released_snapshots_pass_the_check(cli, empty, declaring):
    folder = declaring / empty.engine / "v2"
    result = cli("snapshot", "--check", "--layout", folder, *scratch_option(empty))
    assert result.exit_code == 0, result.output


@each_flavour
@pytest.mark.parametrize("version", [1, 2])
def test_freezing_the_same_statements_gives_the_same_bytes(cli, empty, version, tmp_path):
    folder = LAYOUTS / empty.engine / f"v{version}"
    result = cli("snapshot", "--layout", folder, "--snapshots", tmp_path, *scratch_option(empty))
    assert result.exit_code == 0, result.output
    frozen = tmp_path / "shop" / f"v{version}.sql"
    assert frozen.read_bytes() == snapshot(empty.engine, version).read_bytes()
