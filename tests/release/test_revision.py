"""What the release's comparison has vouched for is compared afresh."""

import pytest

from layout import Layout, adopt_layout, check_layout, ensure_layout
from tests.support.stores import run_sql

SQL = "CREATE VIRTUAL TABLE f USING fts3(a); CREATE TABLE f_stat(a); CREATE VIEW v AS SELECT true"


def adopt(store, keys):
    return adopt_layout(store, Layout(SQL, **keys)).verdict.value


@pytest.mark.parametrize("keys", [{}, {"owns": ["f"]}])
@pytest.mark.parametrize("history", ["", "ANALYZE"])
@pytest.mark.parametrize("edit", [("true", "[true]"), ("f_stat(a)", "f_stat(b)")])
def test_a_store_that_the_release_wrongly_sealed_is_refused(release, store, edit, history, keys):
    run_sql(store, SQL.replace(*edit))
    assert release.call(adopt, store, keys) == "compatible"
    run_sql(store, history)
    assert check_layout(store, Layout(SQL, **keys)).reason == "drift"


def test_one_that_it_rightly_sealed_opens_unchanged(release, store):
    run_sql(store, SQL.lower())
    release.call(adopt, store, {})
    before = store.read_bytes()
    assert ensure_layout(store, Layout(SQL)).verdict == "compatible"
    assert store.read_bytes() == before
