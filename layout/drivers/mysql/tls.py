"""How a MySQL connection is to be encrypted, in terms that belong to no one driver."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple


class Mode(IntEnum):
    """As the mysql client names them. Each asks for more than the one before."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


class Tls(NamedTuple):
    mode: Mode
    ca: str | None = None  # without this and `capath`, the system's authorities are trusted
    capath: str | None = None
    crl: str | None = None
    crlpath: str | None = None
    cert: str | None = None
    key: str | None = None
    key_password: str | None = None
    cipher: str | None = None
    versions: tuple[str, ...] = ()  # in order, spelled as TLSv1.2

    def __repr__(self) -> str:
        return f"Tls({self.mode.name})"  # without the key's password

    def context(self) -> ssl.SSLContext:
        """For the drivers that are written in Python. An OSError names the option at fault."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.mode is Mode.VERIFY_IDENTITY
        if self.mode < Mode.VERIFY_CA:
            context.verify_mode = ssl.CERT_NONE
        elif self.ca or self.capath:
            with _blaming("ssl_ca"):
                context.load_verify_locations(self.ca, self.capath)
        else:
            context.load_default_certs()
        if self.crl or self.crlpath:
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
            with _blaming("ssl_crl"):
                context.load_verify_locations(self.crl, self.crlpath)
        if self.cert:
            with _blaming("ssl_cert, ssl_key or ssl_key_password"):
                # Given no password at all, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.cert, self.key, self.key_password or "")
        if self.cipher:
            with _blaming("ssl_cipher"):
                context.set_ciphers(self.cipher)
        if self.versions:
            allowed = [ssl.TLSVersion[name.replace(".", "_")] for name in self.versions]
            context.minimum_version, context.maximum_version = allowed[0], allowed[-1]
        return context


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:  # OpenSSL does not say which file it means
        raise OSError(f"cannot use {option}: {error.args[-1]}") from None
