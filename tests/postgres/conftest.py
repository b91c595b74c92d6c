from dataclasses import replace
from functools import partial

import pytest

from tests.servers import Site


@pytest.fixture(scope="session")
def server(servers):
    return servers("postgres")


@pytest.fixture
def site(server):
    return server.new_site()


@pytest.fixture(scope="session")
def new_schema(servers):
    """Make an empty store that is a schema, which takes far less time than a database."""
    databases = {}

    def make(flavour="postgres"):
        import psycopg

        server = servers(flavour)
        if flavour not in databases:
            databases[flavour] = server.new_site()
        database, name = databases[flavour], server.new_name("schema")
        database.run(f"CREATE SCHEMA {name}")
        url = f"{database.url}&options=-csearch_path%3D{name}"
        return Site("postgres", url, database.scratch, partial(psycopg.connect, url))

    return make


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
