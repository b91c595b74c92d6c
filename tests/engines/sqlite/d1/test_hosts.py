"""What Cloudflare's runtimes leave in a file or a folder, or lack. No runtime is needed here."""

import time

import pytest

from layout import InvalidLayoutError, Layout, check_layout, ensure_layout
from layout.engines.sqlite.scratch import area
from tests.support.projects import project
from tests.support.stores import run_sql

SQL = "CREATE TABLE t (a)"


@pytest.mark.parametrize("table", ["_cf_KV", "__miniflare_do_name", "d1_migrations"])
def test_a_hosts_table_neither_uses_a_store_nor_is_drift(store, table):
    run_sql(store, f"CREATE TABLE {table} (name TEXT UNIQUE)")
    assert ensure_layout(store, Layout(SQL)).created
    assert check_layout(store, Layout(SQL.lower())).verdict == "compatible"


def test_wranglers_table_is_compared_where_the_layout_declares_it(store):
    layout = Layout([SQL, "CREATE TABLE d1_migrations (name)"])
    ensure_layout(store, layout)
    run_sql(store, "ALTER TABLE d1_migrations ADD more")
    assert check_layout(store, layout).reason == "drift"


@pytest.mark.parametrize(
    ("other", "code"), [(".wrangler/a", 0), (f"objects/{'a' * 64}", 0), ("tenants/a", 3)]
)
def test_a_scan_passes_over_only_wranglers_metadata(cli, tmp_path, other, code):
    project(tmp_path, SQL, 1)
    (folder := (tmp_path / other).parent).mkdir()
    cli("init", f"{other}.sqlite")
    metadata = run_sql(folder / "metadata.sqlite", "CREATE TABLE theirs (a)")
    assert cli("check", folder).exit_code == code
    assert cli("check", metadata).exit_code == 3


def test_statements_run_and_are_stopped_without_a_thread_clock(store, monkeypatch):
    monkeypatch.delattr(time, "thread_time")
    assert ensure_layout(store, Layout(SQL)).created
    monkeypatch.setattr(area, "SECONDS_PER_STATEMENT", 0.1)
    endless = "WITH r AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT count(*) FROM r"
    with pytest.raises(InvalidLayoutError, match="does it end"):
        check_layout(store, Layout([SQL, endless]))
