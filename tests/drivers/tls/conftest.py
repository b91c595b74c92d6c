"""Servers that offer TLS. The tests run in the certificates' folder, and name them relatively."""

import pytest

from tests.servers.certificates import Certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(autouse=True)
def _among_certificates(certificates, monkeypatch):
    monkeypatch.chdir(certificates.folder)
