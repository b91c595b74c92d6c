from dataclasses import replace
from functools import partial

import pytest


@pytest.fixture(scope="session")
def server(servers):
    return servers("postgres")


@pytest.fixture
def site(server):
    return server.new_site()


@pytest.fixture(scope="session")
def new_schema(servers):
    return lambda flavour="postgres": servers(flavour).new_schema()


@pytest.fixture
def schema(new_schema):
    return new_schema()


@pytest.fixture
def as_new_role(server):
    """Give the same site, as a role that has no privileges but those granted here."""

    def switch(site, *grants):
        import psycopg

        role = server.new_name("role")
        site.run(f"CREATE ROLE {role} LOGIN", *(f"GRANT {grant} TO {role}" for grant in grants))
        url = site.url.replace("postgres@", f"{role}@")
        return replace(site, url=url, connect=partial(psycopg.connect, url))

    return switch
