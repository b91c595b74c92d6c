"""What the release bf7a39b has stored, frozen, drafted or left unfinished, this build takes up."""

import shutil

import pytest

from layout import (
    LayoutDriftError,
    UpgradeError,
    adopt_layout,
    check_layout,
    ensure_layout,
    read_header,
    require_layout,
    upgrade_layout,
)
from tests.release.depot import (
    DRAFTED_ITEMS,
    FINISHED,
    ITEMS,
    LAYOUTS,
    STORES,
    UNFINISHED,
    UPGRADED_ITEMS,
    depot,
    target_of,
)
from tests.release.shop import ENGINES, header_rows
from tests.support.inside import forbid_reading_statements

SERVERS = ["postgres", "mysql", "mariadb"]
RESUMABLE = [
    (flavour, kind)
    for flavour, engine in ENGINES.items()
    for kind in UNFINISHED[engine]
    if kind != "unrepeatable"
]
INDEXES = """SELECT indexrelid::regclass::text, indisvalid FROM pg_index
WHERE indrelid = 'items'::regclass AND NOT indisprimary"""


@pytest.fixture
def stores():
    return STORES


def items(site):
    return site.run("SELECT * FROM items ORDER BY id")


@pytest.mark.parametrize("kind", FINISHED)
@pytest.mark.parametrize("flavour", ENGINES)
def test_a_store_opens_unchanged_and_takes_the_drafted_step(site, flavour, kind):
    headers, was_upgraded = header_rows(site), kind == "upgraded"
    second = target_of(flavour, "upgraded")
    assert not ensure_layout(site.url, second if was_upgraded else depot(flavour, 1)).created
    assert header_rows(site) == headers
    assert items(site) == (DRAFTED_ITEMS if was_upgraded else ITEMS)

    receipt = upgrade_layout(site.url, second, scratch=site.scratch)
    assert receipt.action == ("current" if was_upgraded else "upgraded")
    assert (items(site), site.run("SELECT * FROM spool")) == (DRAFTED_ITEMS, [("early",)])
    assert check_layout(site.url, second).verdict == "compatible"
    if flavour != "sqlite":
        assert check_layout(site.url, depot(flavour, 1)).verdict == "compatible"


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize(
    ("flavour", "change", "name"),
    [
        ("postgres", "DROP TABLE audit.events", "audit.events"),
        ("mysql", "DROP EVENT tick", "tick"),
        ("mariadb", "DROP EVENT tick", "tick"),
    ],
)
def test_a_header_alone_vouches_for_the_rarer_objects(site, flavour, change, name, tmp_path):
    owner, layout = site.limited(may_write=True), depot(flavour, 1, snapshots=tmp_path)
    report = check_layout(owner, layout)
    assert (report.verdict, report.unchecked) == ("compatible", ())
    site.run(change)
    assert [(d.kind, d.name) for d in check_layout(owner, layout).differences] == [
        ("missing", name)
    ]


@pytest.mark.parametrize("kind", ["plain"])
@pytest.mark.parametrize("flavour", SERVERS)
def test_frozen_renderings_serve_a_role_without_a_scratch_area(site, flavour, reader):
    site.run("DROP TABLE _layout_header")
    assert require_layout(reader, depot(flavour, 1)).verdict == "compatible"
    with pytest.raises(LayoutDriftError, match="column label"):
        require_layout(reader, depot(flavour, 2))

    owner = site.limited(may_write=True)
    assert adopt_layout(owner, depot(flavour, 2), version=1).adopted
    assert upgrade_layout(owner, depot(flavour, 2)).action == "upgraded"
    assert items(site) == DRAFTED_ITEMS


@pytest.mark.parametrize("kind", ["upgraded"])
@pytest.mark.parametrize("flavour", SERVERS)
def test_the_digested_file_spares_reading_the_statements(site, flavour, reader, monkeypatch):
    site.run("DROP TABLE _layout_header")
    forbid_reading_statements(monkeypatch)
    assert require_layout(reader, depot(flavour, 2)).verdict == "compatible"


@pytest.mark.parametrize("flavour", ["sqlite", "postgres", "mysql"])
def test_a_draft_is_amended_unless_it_was_edited(cli, empty, flavour, tmp_path):
    folder = shutil.copytree(LAYOUTS, tmp_path / "layouts") / flavour / "v2"
    (draft,) = (folder / "upgrades").glob("0002_*")
    drafted = draft.read_text("utf-8")
    scratch = ["--scratch", empty.scratch] if empty.scratch else []

    draft.write_text(drafted.replace("label", "LABEL"), "utf-8")
    result = cli("plan", "--amend", "--layout", folder, *scratch)
    assert (result.exit_code, "has edits of yours" in result.output) == (2, True)

    draft.write_text(drafted, "utf-8")
    result = cli("plan", "--amend", "--layout", folder, *scratch)
    assert result.exit_code == 0, result.output
    if flavour == "sqlite":
        assert "--rename spool.body=message" in draft.read_text("utf-8")


@pytest.mark.parametrize(("flavour", "kind"), RESUMABLE)
def test_an_unfinished_upgrade_resumes_and_has_each_effect_once(site, flavour, kind):
    layout = target_of(flavour, kind)
    assert check_layout(site.url, layout).reason == "unfinished"
    if site.engine == "postgres" and UNFINISHED["postgres"][kind][0] == "during":
        assert site.run(INDEXES) == [("items_by_name", False)]
    is_truncated = site.rows("spool") == []
    if is_truncated:
        site.run("INSERT INTO spool VALUES ('late')")

    receipt = upgrade_layout(site.url, layout, scratch=site.scratch)
    assert [step.version for step in receipt.steps] == list(range(2, layout.version + 1))
    assert items(site) == UPGRADED_ITEMS
    assert check_layout(site.url, layout).verdict == "compatible"
    if site.engine == "postgres":
        assert site.run(INDEXES) == [("items_by_name", True)]
    else:
        assert site.rows("spool") == ([("late",)] if is_truncated else [])
        assert (site.rows("front"), site.rows("back")) == ([(2,)], [(1,)])
        assert "being upgraded" not in str(site.contents())


@pytest.mark.parametrize(("flavour", "kind"), [("postgres", "sql-admitting")])
def test_a_row_that_says_ready_at_its_target_reads_as_unfinished(site, flavour, kind, reader):
    assert site.run("SELECT state, layout_version FROM _layout_header") == [("ready", 2)]
    header = read_header(site.url, depot(flavour, 1))
    assert (header.state, header.layout_version) == ("upgrading", 1)
    assert check_layout(reader, depot(flavour, 1)).verdict == "compatible"


@pytest.mark.parametrize("kind", ["unrepeatable"])
@pytest.mark.parametrize("flavour", SERVERS)
def test_a_python_step_that_committed_rows_is_not_resumed_unless_repeatable(site, flavour, kind):
    multiplied = [(price * 100,) for _, _, price in ITEMS]
    assert site.run("SELECT price FROM items ORDER BY id") == multiplied
    with pytest.raises(UpgradeError, match=r"\brepeatable\b"):
        upgrade_layout(site.url, target_of(flavour, kind), scratch=site.scratch)
    assert site.run("SELECT price FROM items ORDER BY id") == multiplied
