"""The promises that hold on every engine, in SQL that they all take."""

from contextlib import closing

import pytest

from layout import ensure_layout
from tests.contract.abilities import FLAVOURS
from tests.contract.drafts import Project
from tests.contract.scores import ROWS, V1
from tests.contract.through import lending, using
from tests.servers.sites import SqliteSite

pytest.register_assert_rewrite("tests.contract.refusals")


@pytest.fixture(params=FLAVOURS)
def flavour(request):
    return request.param


@pytest.fixture
def new_site(flavour, servers, tmp_path_factory, pytestconfig, monkeypatch):
    sites = []
    if driver := pytestconfig.getoption("driver"):
        for module in "gate.verbs", "change.upgrade", "change.repair":
            monkeypatch.setattr(f"layout.{module}.connect", lending(driver, sites))

    def new():
        if flavour == "sqlite":
            sites.append(SqliteSite.at(tmp_path_factory.mktemp("site") / "app.db"))
        else:
            server = servers(flavour)
            sites.append(server.new_schema() if flavour == "postgres" else server.new_site())
        return using(driver, sites[-1]) if driver else sites[-1]

    return new


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def old(site):
    """A site of version 1, with three scores."""
    ensure_layout(site.url, V1)
    site.run(ROWS)
    return site


@pytest.fixture
def connection(site):
    with closing(site.connect()) as opened:
        yield opened


@pytest.fixture
def app(site, cli):
    return Project(site, cli)
