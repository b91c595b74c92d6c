"""The promises that hold on every engine, in SQL that they all take."""

import sqlite3

import pytest

from tests.servers import Site


@pytest.fixture(params=["sqlite", "postgres", "mysql", "mariadb"])
def new_site(request, servers, tmp_path_factory):
    def sqlite_site():
        path = tmp_path_factory.mktemp("site") / "app.db"
        return Site("sqlite", f"sqlite:///{path}", None, lambda: sqlite3.connect(path))

    return sqlite_site if request.param == "sqlite" else servers(request.param).new_site


@pytest.fixture
def site(new_site):
    return new_site()
