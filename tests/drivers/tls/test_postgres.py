"""A PostgreSQL URL's TLS options mean what they do to libpq, and a given authority counts."""

import pytest

from layout import InvalidLayoutError, Layout, StoreUnavailableError, check_layout, diff_layout
from tests.servers import postgres
from tests.servers.certificates import KEY_PASSWORD

T = Layout("CREATE TABLE t (a int)")
LOCKED = "sslcert=certified.pem&sslkey=locked.key"


@pytest.fixture(scope="module")
def server(certificates):
    with postgres.running("postgres", certificates) as started:
        started.administer("CREATE ROLE certified LOGIN CREATEDB")
        yield started


def url_of(server, query, user="postgres", host="127.0.0.1"):
    return f"postgresql://{user}@{host}:{server.port}/postgres?hostaddr=127.0.0.1&{query}"


def is_encrypted(url):
    seen, query = [], "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    check_layout(url, T, setup=lambda connection: seen.extend(connection.execute(query).fetchone()))
    return seen[0]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sslmode=require", True),
        ("ssl=require", True),
        ("ssl=true", True),
        ("ssl=1", True),
        ("sslrootcert=ca.pem", True),
        ("ssl=verify-ca&sslrootcert=ca.pem", True),
        ("sslmode=disable&ssl=true", True),
        ("sslmode=disable&sslrootcert=stranger.pem", False),
        ("ssl=disable", False),
        ("ssl=false", False),
    ],
)
def test_the_options_decide_whether_it_is_encrypted(server, query, expected):
    assert is_encrypted(url_of(server, query)) is expected


@pytest.mark.parametrize("mode", ["", "ssl=true", "sslmode=require", "sslmode=verify-ca"])
def test_a_given_authority_is_verified(server, mode):
    with pytest.raises(StoreUnavailableError, match="certificate verify failed"):
        check_layout(url_of(server, f"sslrootcert=stranger.pem&{mode}"), T)


@pytest.mark.parametrize("mode", ["ssl=verify-full", "sslmode=verify-full&ssl=true"])
def test_the_servers_name_is_checked(server, mode):
    assert is_encrypted(url_of(server, f"sslrootcert=ca.pem&{mode}", host="localhost"))
    with pytest.raises(StoreUnavailableError, match="does not match host name"):
        check_layout(url_of(server, f"sslrootcert=ca.pem&{mode}"), T)


def test_a_mode_in_the_environment_is_not_weakened(server, monkeypatch):
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    with pytest.raises(StoreUnavailableError, match="does not match host name"):
        check_layout(url_of(server, "sslrootcert=ca.pem"), T)


def test_a_clients_certificate_serves_the_scratch_database_too(server):
    url = url_of(server, f"{LOCKED}&sslpassword={KEY_PASSWORD}", "certified")
    assert [difference.name for difference in diff_layout(url, T.replace(), scratch=url)] == ["t"]
    assert KEY_PASSWORD not in repr(check_layout(url, T))
    with pytest.raises(StoreUnavailableError, match="private key") as failure:
        check_layout(url_of(server, f"{LOCKED}&sslpassword=hunter2", "certified"), T)
    assert "hunter2" not in str(failure.value)


def test_a_wrong_mode_is_named(tmp_path):
    with pytest.raises(InvalidLayoutError, match=r'"ssl" must be .* verify-full'):
        check_layout(f"postgresql://app:pw@/app?host={tmp_path}&ssl=always", T)
