import itertools

import pytest

from tests.engines.mysql.shop import global_setting

_numbers = itertools.count(1)


@pytest.fixture(params=["mysql", "mariadb"])
def server(request, servers):
    return servers(request.param)


@pytest.fixture
def site(server):
    return server.new_site()


@pytest.fixture
def url_with(server):
    """A URL for a new user who has only these privileges, on the site's database."""

    def url(privileges, site, on="*", password=""):
        user, database = f"user_{next(_numbers)}", site.run("SELECT DATABASE()")[0][0]
        server.run(
            f"CREATE USER {user}@localhost IDENTIFIED BY '{password}'",
            f"GRANT {privileges} ON {database}.{on} TO {user}@localhost",
        )
        return server.url(database, f"{user}:{password}" if password else user)

    return url


@pytest.fixture
def trusting(server):
    """With the binary log on, only this lets a user without SUPER make triggers and functions."""
    with global_setting(server, "log_bin_trust_function_creators", 1):
        yield
