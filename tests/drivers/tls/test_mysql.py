"""Each TLS option of a MySQL URL or option file means what it does to the drivers and clients."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pymysql
import pytest

from layout import (
    InvalidLayoutError,
    Layout,
    StoreUnavailableError,
    check_layout,
    diff_layout,
    ensure_layout,
)
from layout.drivers.mysql.pymysql import Adapter
from layout.engines.mysql.address import of_url
from tests.servers import mysql
from tests.servers.certificates import KEY_PASSWORD

T = Layout("CREATE TABLE t (a INT)")
CLIENT = "ssl_cert=certified.pem&ssl_key=certified.key"
LOCKED = "ssl_cert=certified.pem&ssl_key=locked.key"
RIGHT_NAME, WRONG_NAME = "localhost", "127.0.0.1"


@pytest.fixture(scope="module", params=["mysql", "mariadb"])
def server(request, certificates):
    with mysql.running(request.param, certificates) as started:
        started.run("CREATE DATABASE app", "DELETE FROM mysql.user WHERE user = ''")
        for user, needs in {"anyone": "NONE", "encrypted": "SSL", "certified": "X509"}.items():
            started.run(
                f"CREATE USER {user} IDENTIFIED BY 'p#w' REQUIRE {needs}",
                f"GRANT ALL ON *.* TO {user}",
            )
        yield started


def url_of(server, query, user="anyone", host=WRONG_NAME, database="app"):
    return f"mysql://{user}:p%23w@{host}:{server.port}/{database}?{query}"


def protocol_of(url):
    """The version of TLS that the connection has, as the server sees it."""
    seen = []

    def look(connection):
        with connection.cursor() as cursor:
            cursor.execute("SHOW STATUS LIKE 'Ssl_version'")
            seen.append(cursor.fetchone()[1])

    assert check_layout(url, T, setup=look).verdict == "fresh"
    return seen[0]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "ssl=true",
        "ssl-mode=PREFERRED",
        "ssl_mode=required",
        "sslMode=REQUIRED",
        "ssl_disabled=false",
        "ssl_check_hostname=false",
        "ssl_ca=",
        "ssl_ca=ca.pem",
        "ssl_capath=hashed",
        "ssl_ca=ca.pem&ssl_crl=nobody.crl",
        "ssl-ca=ca.pem&ssl-mode=VERIFY_CA",
        "ssl_ca=ca.pem&ssl_verify_cert=true&ssl_verify_identity=false",
        "ssl_ca=stranger.pem&ssl_verify_cert=false",
        "ssl_key_password=unused",
    ],
)
def test_these_options_encrypt_whatever_the_servers_name(server, query):
    assert protocol_of(url_of(server, query, "encrypted")).startswith("TLS")


@pytest.mark.parametrize(
    "query", ["ssl=false", "ssl-mode=DISABLED", "skip-ssl=1", "ssl_disabled=true&ssl_ca=ca.pem"]
)
def test_tls_can_be_switched_off(server, query):
    with pytest.raises(StoreUnavailableError, match="Access denied"):
        check_layout(f"{server.url('app', 'encrypted:p%23w')}&{query}", T)
    assert protocol_of(f"{server.url('app')}&{query}") == ""


@pytest.mark.parametrize(
    "query",
    [
        "ssl_ca=stranger.pem",
        "ssl-ca=stranger.pem&ssl-mode=VERIFY_CA",
        "ssl_ca=stranger.pem&ssl_mode=REQUIRED",
        "ssl_ca=stranger.pem&ssl_mode=PREFERRED",
        "ssl_ca=stranger.pem&ssl=true",
        "ssl_ca=stranger.pem&ssl_check_hostname=false",
        "ssl_ca=stranger.pem&ssl_verify_identity=false",
        f"ssl_ca=stranger.pem&{CLIENT}",
        "ssl_capath=.",
        "ssl_ca=ca.pem&ssl_crl=localhost.crl",
        "ssl_verify_cert=true",
        "ssl_verify_identity=true",
        "ssl_mode=VERIFY_CA&ssl_verify_cert=false",
    ],
)
def test_a_certificate_that_the_authority_does_not_vouch_for_is_refused(server, query):
    for ending in "", f"&unix_socket={server.socket}":
        with pytest.raises(StoreUnavailableError, match="certificate verify failed"):
            ensure_layout(url_of(server, query + ending, host=RIGHT_NAME), T)


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("mysql", "ssl-mode=VERIFY_IDENTITY"),
        ("mysql", "ssl_verify_identity=true"),
        ("mysql", "ssl_check_hostname=true"),
        ("mariadb", "ssl-verify-server-cert=1"),
        ("mysql+pymysql", ""),
    ],
)
def test_these_options_check_the_servers_name(server, scheme, query):
    url = url_of(server, f"ssl_ca=ca.pem&{query}").replace("mysql", scheme, 1)
    assert protocol_of(url.replace(WRONG_NAME, RIGHT_NAME))
    with pytest.raises(StoreUnavailableError, match="mismatch"):
        check_layout(url, T)


def test_without_an_authority_the_systems_are_trusted(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert protocol_of(url_of(server, "ssl_verify_identity=true", host=RIGHT_NAME))
    with pytest.raises(StoreUnavailableError, match="certificate verify failed"):
        check_layout(url_of(server, "ssl_ca=stranger.pem"), T)


def test_over_a_socket_only_a_user_who_requires_tls_gets_it(server):
    assert protocol_of(url := server.url("app", "encrypted:p%23w"))
    assert [difference.name for difference in diff_layout(url, T.replace())] == ["t"]
    assert not protocol_of(server.url("app", "anyone:p%23w"))


def test_the_version_and_the_cipher_can_be_chosen(server):
    assert protocol_of(url_of(server, "tls-version=TLSv1.2")) == "TLSv1.2"
    assert protocol_of(url_of(server, "tls_versions=TLSv1.2,TLSv1.3")) == "TLSv1.3"
    with pytest.raises(StoreUnavailableError, match="SSL"):  # the server's key is not of this kind
        protocol_of(url_of(server, "tls-version=TLSv1.2&ssl_cipher=ECDHE-ECDSA-AES128-GCM-SHA256"))


@pytest.mark.parametrize("query", [CLIENT, f"{LOCKED}&ssl_key_password={KEY_PASSWORD}"])
def test_a_clients_certificate_serves_the_scratch_connection_too(server, query):
    url = url_of(server, f"ssl_ca=ca.pem&{query}", "certified")
    assert [difference.name for difference in diff_layout(url, T.replace())] == ["t"]
    assert KEY_PASSWORD not in repr(check_layout(url, T))
    with pytest.raises(StoreUnavailableError, match="Access denied"):
        check_layout(url_of(server, "ssl_ca=ca.pem", "certified"), T)


def test_a_borrowed_connections_tls_serves_the_scratch_connection(server):
    context = ssl.create_default_context(cafile="ca.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain("certified.pem", "certified.key")
    place = {"host": RIGHT_NAME, "port": server.port, "database": "app"}
    with closing(pymysql.connect(user="certified", password="p#w", ssl=context, **place)) as theirs:
        assert [difference.name for difference in diff_layout(theirs, T.replace())] == ["t"]


def test_a_scratch_server_is_verified_too(server):
    scratch = url_of(server, "ssl_ca=stranger.pem", database="")
    with pytest.raises(StoreUnavailableError, match="certificate verify failed"):
        diff_layout(server.url("app"), T.replace(), scratch=scratch)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("ssl_ca=missing.pem", "ssl_ca"),
        ("ssl_ca=settings", "ssl_ca"),
        (LOCKED, "ssl_key_password"),
        (f"{LOCKED}&ssl_key_password=hunter2", "ssl_key_password"),
        ("ssl_cipher=none", "ssl_cipher"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(server, query, named):
    with pytest.raises(StoreUnavailableError, match=f"cannot use .*{named}") as failure:
        check_layout(url_of(server, query), T)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("ssl-mode=sometimes", "Choose from: DISABLED"),
        ("ssl=maybe", "ssl is not valid"),
        ("ssl_disabled=1&ssl_mode=VERIFY_CA", "another switches it off"),
        ("tls_version=TLSv1", "tls_version is not valid"),
        ("ssl_fp=00", '"ssl_fp" is unknown'),
    ],
)
def test_an_option_that_cannot_be_honoured_is_a_wrong_call(tmp_path, query, complaint):
    with pytest.raises(InvalidLayoutError, match=complaint):
        check_layout(f"mysql:///app?unix_socket={tmp_path}/none&{query}", T)


@pytest.fixture
def filed(server, tmp_path):
    """A URL whose option file names the host and the user, and then has this text."""

    def url(text, query=""):
        place = f"host = {WRONG_NAME}\n  user=encrypted\npassword='p#w' # mine"
        (tmp_path / "my.cnf").write_text(f"[app]\n{place}\ndatabase=app\n{text}\n")
        options = f"read_default_file={tmp_path}/my.cnf&read_default_group=app&{query}"
        return f"mysql://:{server.port}?{options}"

    return url


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("ssl", ""),
        ('ssl-ca = "ca.pem"', ""),
        ("ssl-ca = ca.pem\n[client]\nskip-ssl\n[mysqld]\nssl-ca = stranger.pem", ""),
        ("ssl-ca = stranger.pem", "ssl_ca=ca.pem"),
        ("ssl-mode = DISABLED", "ssl=true"),
        (f"user=certified\n{LOCKED}\nssl-password={KEY_PASSWORD}".replace("&", "\n"), ""),
    ],
)
def test_an_option_file_sets_tls_up_and_the_url_overrides_it(filed, text, query):
    assert protocol_of(filed(text, query))


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("ssl-ca = stranger.pem", ""),
        ("loose-ssl_ca = stranger.pem  # theirs", ""),
        ("[client]\nssl-ca = stranger.pem", ""),
        ("ssl-ca = stranger.pem", CLIENT),
        ("ssl-mode = VERIFY_IDENTITY", "ssl_ca=ca.pem&ssl=true"),
        ("ssl-ca = ca.pem\nssl-verify-server-cert", ""),
        ("skip-ssl", "ssl_ca=stranger.pem"),
        ("!include FOLDER/more/tls.cnf", ""),
        ("!includedir FOLDER/more", ""),
    ],
)
def test_what_an_option_file_asks_to_verify_is_verified(filed, tmp_path, text, query):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/tls.cnf").write_text("[client]\nssl-ca = stranger.pem")
    with pytest.raises(StoreUnavailableError, match="certificate verify failed"):
        check_layout(filed(text.replace("FOLDER", str(tmp_path)), query), T)


@pytest.mark.parametrize(
    "text", ["password=hunter2", "[client]\nport=hunter2", "[client]\nssl-fp=hunter2"]
)
def test_a_wrong_option_file_is_refused_without_being_quoted(tmp_path, text):
    (file := tmp_path / "my.cnf").write_text(text)
    with pytest.raises(InvalidLayoutError, match="option file") as failure:
        check_layout(f"mysql:///app?unix_socket={tmp_path}/none&read_default_file={file}", T)
    assert "hunter2" not in repr(failure.value)
    assert failure.value.__context__ is None


def test_tls_that_is_only_preferred_does_without_on_a_server_that_has_none(servers):
    arguments = of_url(f"{servers('mariadb').url()}&ssl-mode=PREFERRED")
    with closing(Adapter.connect(arguments, 5)) as first, closing(first.another(5)) as second:
        for connection in first, second:
            assert connection.run("SHOW STATUS LIKE 'Ssl_cipher'") == [("Ssl_cipher", "")]


@pytest.mark.parametrize("query", ["ssl=true", "ssl-mode=REQUIRED", "ssl_ca=ca.pem", CLIENT])
def test_nothing_is_sent_to_a_server_that_lacks_required_tls(servers, query):
    with socket.socket(socket.AF_UNIX) as real:
        real.connect(servers("mariadb").socket)
        greeting = real.recv(1000)

    def received(listener):
        with listener.accept()[0] as client:
            client.sendall(greeting)
            return client.recv(1000)

    with socket.create_server((WRONG_NAME, 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        sent = pool.submit(received, listener)
        with pytest.raises(StoreUnavailableError, match="does not offer it"):
            check_layout(f"mysql://app:pw@{WRONG_NAME}:{listener.getsockname()[1]}/a?{query}", T)
        assert sent.result() == b""
