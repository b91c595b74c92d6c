"""What the release d3bb86b has stored, this build opens."""

import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    UpgradeError,
    check_layout,
    ensure_layout,
    open_store,
    read_header,
    upgrade_layout,
    write_transaction,
)
from tests.release.shop import (
    ENGINES,
    INITIALISATIONS,
    ITEMS,
    LAYOUTS,
    ORDERS,
    SEEDS,
    UPGRADED_ITEMS,
    UPGRADES,
    header_rows,
    kinds_on,
    mail,
    refusals,
    rows,
    shop,
    users_of,
)

FINISHED = [(flavour, kind) for flavour, engine in ENGINES.items() for kind in kinds_on(engine)]
FINISHED.append(("postgres18", "plain"))  # a restore on a later server
each_store = pytest.mark.parametrize(("flavour", "kind"), FINISHED)
each_mysql = pytest.mark.parametrize("flavour", ["mysql", "mariadb"])


@each_store
def test_a_released_store_opens_unchanged_and_upgrades_with_its_rows(site, kind, declaring):
    headers, was_upgraded = header_rows(site), kind == "upgraded"
    for layout in users_of(site.engine, kind):
        assert not ensure_layout(site.url, layout).created
    assert header_rows(site) == headers
    assert rows(site) == (UPGRADED_ITEMS if was_upgraded else ITEMS, ORDERS)

    second = shop(site.engine, 2, kind, declaring)
    receipt = upgrade_layout(site.url, second, scratch=site.scratch)
    assert receipt.action == ("current" if was_upgraded else "upgraded")
    assert rows(site) == (UPGRADED_ITEMS, ORDERS)
    for layout in *users_of(site.engine, kind), second:
        assert check_layout(site.url, layout, integrity=True).verdict == "compatible"
    if kind == "shared":
        assert site.run("SELECT * FROM mail_items") == [(1, "hello")]
    if kind == "two-schemas":
        assert site.run('SELECT * FROM "Audit".events') == [(1, "stocked")]


@each_store
def test_a_reader_needs_no_scratch_for_a_check_an_edited_comment_or_drift(
    site, kind, reader, reworded
):
    assert refusals(reader, site.engine, kind, reworded) == []
    site.run("DROP VIEW in_stock")
    for layouts in LAYOUTS, reworded:
        layout = shop(site.engine, 2 if kind == "upgraded" else 1, kind, layouts)
        report = check_layout(reader, layout)
        assert report.reason == "drift"
        assert [(d.kind, d.name) for d in report.differences] == [("missing", "in_stock")]


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize("flavour", ["postgres", "mysql", "mariadb"])
def test_one_changed_token_is_not_taken_for_the_released_statements(site, reader):
    text = (LAYOUTS / site.engine / "shop.sql").read_text("utf-8")
    changed = Layout(text.replace("1.5e3", "1.5e4"), name="shop", record_format="json/1")
    with pytest.raises(InvalidLayoutError, match="--scratch"):
        check_layout(reader, changed)


@pytest.mark.parametrize("kind", ["upgraded"])
@pytest.mark.parametrize("flavour", ENGINES)
def test_a_released_header_reads_as_it_was_written(site):
    header = read_header(site.url, shop(site.engine, 2))
    assert (header.name, header.layout_version, header.record_format) == ("shop", 2, "json/1")
    assert (header.header_format, header.state, header.compatible_from) == (1, "ready", 1)
    assert header.owns == ("shop_*", "till_?")
    assert header.details["declared"] == ["view in_stock"]


@pytest.mark.parametrize("kind", ["shared"])
@pytest.mark.parametrize("flavour", ENGINES)
def test_a_released_claim_still_keeps_other_layouts_out(site):
    intruder = Layout("CREATE TABLE mail_more (id INT)", name="intruder", owns=mail().owns)
    assert check_layout(site.url, intruder, scratch=site.scratch).reason == "foreign"


@pytest.mark.parametrize(("flavour", "kind"), [("postgres", "two-schemas")])
def test_a_second_schema_is_still_named_as_unchecked(site, kind, reader):
    assert "schema Audit" in check_layout(reader, shop("postgres", 1, kind)).unchecked


@pytest.mark.parametrize(("flavour", "kind"), [("postgres", "two-schemas")])
def test_a_second_schema_is_named_when_it_has_gone_and_compared_with_scratch(site, kind, reader):
    layout = shop("postgres", 1, kind)
    assert check_layout(site.url, layout, scratch=site.scratch).unchecked == ()
    site.run('DROP SCHEMA "Audit" CASCADE', "CREATE COLLATION odd (locale = 'C')")
    report = check_layout(reader, layout)
    assert (report.verdict, report.unchecked) == ("compatible", ("collation odd", "schema Audit"))
    assert check_layout(site.url, layout, scratch=site.scratch).reason == "drift"


@pytest.mark.parametrize(("flavour", "kind"), [("sqlite", "plain")])
def test_a_released_file_takes_writes_and_keeps_its_counter(site, store):
    layout = shop("sqlite", 1)
    connection = open_store(store, layout)
    with write_transaction(connection, layout):
        connection.execute("INSERT INTO shop_items (name) VALUES ('rice')")
    connection.close()
    assert rows(site) == ([*ITEMS, (4, "rice", 0)], ORDERS)


@each_mysql
@pytest.mark.parametrize("kind", INITIALISATIONS)
def test_an_initialisation_that_the_release_began_is_finished_with_each_row_once(site):
    layout = shop("mysql", 1)
    assert check_layout(site.url, layout).reason == "unfinished"
    assert ensure_layout(site.url, layout).created
    assert rows(site) == (SEEDS, ORDERS)
    assert site.run("SELECT * FROM shop_meta") == [(1, "json/1")]
    assert check_layout(site.url, layout).verdict == "compatible"


@each_mysql
@pytest.mark.parametrize("kind", UPGRADES)
def test_an_upgrade_that_the_release_began_resumes_and_runs_each_statement_once(
    site, kind, declaring
):
    layout = shop("mysql", 2, kind, declaring)
    assert check_layout(site.url, layout).reason == "unfinished"
    assert upgrade_layout(site.url, layout, scratch=site.scratch).action == "upgraded"
    assert rows(site) == (UPGRADED_ITEMS, ORDERS)
    assert check_layout(site.url, layout).verdict == "compatible"


@each_mysql
@pytest.mark.parametrize("kind", ["upgrading-between-statements"])
def test_a_resumed_upgrade_is_verified_against_the_rows_that_the_release_counted(site, declaring):
    site.run("DELETE FROM shop_orders")
    with pytest.raises(UpgradeError, match="shop_orders"):
        upgrade_layout(site.url, shop("mysql", 2, layouts=declaring), scratch=site.scratch)
