import pytest

from tests.servers import cloudflare


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    with cloudflare.wrangler(tmp_path_factory.mktemp("wrangler")) as url:
        yield url


@pytest.fixture
def d1(runtime, monkeypatch):
    """An empty database, to which the environment leads."""
    with cloudflare.D1(runtime) as server:
        monkeypatch.setenv("CLOUDFLARE_BASE_URL", server.base)
        monkeypatch.setenv("CLOUDFLARE_API_TOKEN", cloudflare.TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
