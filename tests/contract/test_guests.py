"""An application and its libraries share a store without knowing of each other."""

import pytest

from layout import (
    IncompatibleStoreError,
    Layout,
    LayoutError,
    adopt_layout,
    check_layout,
    ensure_layout,
    repair_layout,
    upgrade_layout,
)
from tests.contract.agreement import verdicts

ADVICE = "See the manual of jobq."
USERS = "CREATE TABLE users (id INTEGER); CREATE TABLE q_stats (n INTEGER)"
APP = Layout(USERS, name="app")


def library(prefix, more="", **keys):
    tables = f"CREATE TABLE {prefix}jobs (id INTEGER); CREATE TABLE {prefix}eu_log (id INTEGER);"
    return Layout(tables + more, name=prefix, owns=[f"{prefix}*"], **keys)


@pytest.mark.parametrize("order", [1, -1])
def test_each_has_its_own_in_either_order(site, order):
    layouts = [APP, library("q_"), library("q_eu_")][::order]
    for layout in layouts:
        assert ensure_layout(site.url, layout).created
    assert [verdicts(site, layout) for layout in layouts] == [{True}] * 3
    site.run("CREATE TABLE stray (a INTEGER)", "CREATE TABLE q_eu_stray (a INTEGER)")
    found = {each.name: check_layout(site.url, each).differences for each in layouts}
    names = {name: [each.name for each in found[name]] for name in found}
    assert names == {"app": ["stray"], "q_": [], "q_eu_": ["q_eu_stray"]}
    repair_layout(site.url, APP, allow_loss=["stray"])
    repair_layout(site.url, library("q_eu_"), allow_loss=["q_eu_stray"])
    step = "CREATE TABLE q_eu_more (a INTEGER); CREATE TABLE apart (a INTEGER)"
    upgrade_layout(site.url, library("q_", step, version=2, upgrades={2: step}))
    step = "CREATE TABLE q_totals (a INTEGER)"
    upgrade_layout(site.url, Layout(f"{USERS}; {step}", name="app", version=2, upgrades={2: step}))
    assert verdicts(site, library("q_eu_")) == {True}


def test_a_librarys_tables_are_its_own_only_while_it_has_a_header(site):
    ensure_layout(site.url, library("j_"))
    ensure_layout(site.url, APP)
    assert verdicts(site, APP) == {True}
    site.run("DELETE FROM _layout_header WHERE name = 'j_'")
    assert verdicts(site, APP) == {False}
    assert adopt_layout(site.url, library("j_")).adopted
    site.run("DELETE FROM _layout_header WHERE name = 'app'")
    assert adopt_layout(site.url, APP).adopted


def test_two_layouts_that_claim_one_object_refuse_each_other(site):
    ensure_layout(site.url, APP)
    ensure_layout(site.url, library("q_"))
    for rival in (
        Layout("CREATE TABLE other (a INTEGER)", name="other"),
        Layout("CREATE TABLE users (id INTEGER)", name="other", owns=["use*"]),
        Layout("CREATE TABLE q_jobs (id INTEGER)", name="other", owns=["q_j*"]),
        Layout("CREATE TABLE q_other (id INTEGER)", name="other", owns=["q_*"]),
    ):
        with pytest.raises(IncompatibleStoreError) as refusal:
            adopt_layout(site.url, rival)
        assert refusal.value.report.reason == "foreign"


def test_a_dump_and_a_draft_leave_a_librarys_tables_alone(site, cli, tmp_path):
    ensure_layout(site.url, library("j_"))
    ensure_layout(site.url, APP)
    (tmp_path / "layout.toml").write_text('name = "app"\nversion = 2\n')
    (tmp_path / "schema.sql").write_text(f"{USERS}; CREATE TABLE more (a INTEGER);")
    scratch = ["--scratch", site.scratch] if site.scratch else []
    draft = cli("plan", "-l", tmp_path, "--from", site.url, *scratch).stdout
    assert "more" in draft
    assert "j_jobs" not in draft
    cli("dump", site.url, "--output", tmp_path, "--refresh")
    assert "more" not in (tmp_path / "schema.sql").read_text()
    assert "j_jobs" not in (tmp_path / "schema.sql").read_text()


def test_each_refusal_has_the_manifests_advice_in_place_of_the_authors(site):
    def said(verb, version, **keys):
        with pytest.raises(LayoutError) as refusal:
            verb(site.url, library("q_", version=version, advice=ADVICE, **keys))
        text = str(refusal.value)
        assert text.endswith(ADVICE)
        assert "`" not in text
        return text

    ensure_layout(site.url, library("q_", version=2))
    assert "The store was not changed." in said(ensure_layout, 1)
    assert "older" in said(ensure_layout, 3)
    assert "older" in said(upgrade_layout, 3)
    assert "upgrade failed" in said(upgrade_layout, 3, upgrades={3: "DROP TABLE q_none"})
    site.run("DROP TABLE q_jobs")
    assert "q_jobs is missing" in said(ensure_layout, 2)
    site.run("DELETE FROM _layout_header")
    assert "no header" in said(ensure_layout, 2)
