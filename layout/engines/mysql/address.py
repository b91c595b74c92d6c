"""From a URL and its option file to a driver's arguments. No error here quotes a value."""

import os
import re
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from layout.drivers.mysql.tls import Mode, Tls
from layout.engines.mysql import option_file
from layout.model.errors import WrongStoreError
from layout.model.text import suggestion
from layout.model.urls import TO_LAST_AT, Url, option_key, option_named


def _flag(text: str) -> bool:
    if text.lower() in ("true", "1", "yes", "on"):
        return True
    if text.lower() in ("false", "0", "no", "off"):
        return False
    raise ValueError


def _mode(text: str) -> Mode:
    return Mode([option_key(mode.name) for mode in Mode].index(option_key(text)))


def _versions(text: str) -> tuple[str, ...]:
    """The servers have dropped the older ones, so a list may name them to no effect."""
    if found := tuple(name for name in ("TLSv1.2", "TLSv1.3") if name.lower() in text.lower()):
        return found
    raise ValueError


_TLS_TEXTS = ("ca", "capath", "crl", "crlpath", "cert", "key", "key_password", "cipher")
_OFF = ("ssl_disabled", "skip_ssl", "disable_ssl")
_CHECKS_NAME = ("ssl_verify_identity", "ssl_check_hostname", "ssl_verify_server_cert")
_TLS_OPTIONS: dict[str, Callable[[str], object]] = {
    **{f"ssl_{name}": str for name in _TLS_TEXTS},
    **dict.fromkeys(("ssl", "ssl_verify_cert", *_OFF, *_CHECKS_NAME), _flag),
    "ssl_mode": _mode,
    "tls_version": _versions,
}
_OPTIONS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("unix_socket", "host", "user", "password", "charset", "collation"), str),
    **dict.fromkeys(("read_default_file", "read_default_group", "init_command"), str),
    **dict.fromkeys(("port", "connect_timeout", "read_timeout", "write_timeout"), int),
    **_TLS_OPTIONS,
}
_NAMES = {
    **{option_key(name): name for name in _OPTIONS},
    **dict.fromkeys(("sslpassword", "sslpassphrase"), "ssl_key_password"),
    "tlsversions": "tls_version",
}
# What an option file may say besides TLS. Its other options are those of the client programs.
_IN_FILES = {
    **{name: name for name in ("user", "password", "host", "port", "database")},
    "socket": "unix_socket",
    "bindaddress": "bind_address",
}
_HOST = r"(?:\[(?P<ipv6>[^]]*)\]|(?P<host>[^:/?@]*))(?::(?P<port>[0-9]{0,5}))?"


def of_url(url: str) -> dict[str, Any]:
    """The arguments that the drivers share, and under "tls" all that concerns encryption."""
    parts = _parts_of(url)
    given = _in_url(parts) | _in_query(url, parts.options)
    path, group = given.pop("read_default_file", ""), given.pop("read_default_group", "")
    filed: dict[str, Any] = {}
    common: dict[str, Any] = {}
    if path or group:
        filed, common = _in_file(path or "/etc/my.cnf", group or "client")
    # With this driver, SQLAlchemy checks the name wherever it is given an authority.
    is_for_pymysql = parts.scheme.lower().endswith("+pymysql")
    tls = _tls([_take_tls(given), _take_tls(filed), _take_tls(common)], is_for_pymysql)
    arguments = {**filed, **{name: value for name, value in given.items() if value != ""}}
    password = arguments.get("password", "").encode(errors="surrogateescape")
    return {**arguments, "password": password, "tls": tls}  # the driver would choose Latin-1


def _parts_of(url: str) -> Url:
    with suppress(ValueError):
        return Url(url, TO_LAST_AT, hosts=_HOST, known=_NAMES)
    raise WrongStoreError("a MySQL URL reads mysql://user:password@host:port/database")


def _in_url(parts: Url) -> dict[str, Any]:
    """What stands before the query."""
    server = re.fullmatch(_HOST, parts.hosts)
    assert server is not None
    written = {
        "user": parts.user,
        "password": parts.password,
        "host": server["ipv6"] or server["host"],
        "port": server["port"],
        "database": parts.path.removeprefix("/"),
    }
    return {
        name: _value(name, unquote(text, errors="surrogateescape"), "the URL")
        for name, text in written.items()
        if text
    }


def _in_query(url: str, options: list[str]) -> dict[str, Any]:
    given = {}
    for pair in options:
        written, _, text = pair.partition("=")
        if not (name := _NAMES.get(option_key(written))):
            problem = f"{option_named(url, written)} is unknown"
            raise WrongStoreError(f"in the URL, {problem}. {suggestion(written, _OPTIONS)}")
        given[name] = _value(name, unquote(text, errors="surrogateescape"), "the URL")
    return given


def _in_file(path: str, group: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the group, and those of [client]. The latter count for TLS alone, because
    PyMySQL reads one group, and the server must be the one that it would find."""
    groups: dict[str, dict[str, Any]] = {group: {}, "client": {}}
    for section, written, text in option_file.read(os.path.expanduser(path)):
        key = option_key(written.removeprefix("loose"))
        if section not in groups:
            continue
        if key in _IN_FILES and text:
            groups[section][_IN_FILES[key]] = _value(_IN_FILES[key], text, "the option file")
        elif (name := _NAMES.get(key, "")) in _TLS_OPTIONS:
            groups[section][name] = _value(name, "on" if text is None else text, "the option file")
        elif written.startswith(("ssl", "tls")):
            raise WrongStoreError(f'the option file has "{written}", which is not supported')
    return groups[group], groups["client"]


def _value(name: str, text: str, source: str) -> Any:
    with suppress(ValueError):  # it quotes the text, and so must not be chained
        return _OPTIONS.get(name, str)(text)
    choices = f". Choose from: {', '.join(Mode.__members__)}." if name == "ssl_mode" else ""
    raise WrongStoreError(f"{source}'s {name} is not valid{choices}")


def _take_tls(options: dict[str, Any]) -> dict[str, Any]:
    taken = {name: options.pop(name) for name in _TLS_OPTIONS if name in options}
    return {name: value for name, value in taken.items() if value != ""}


def _tls(sources: list[dict[str, Any]], checks_name: bool) -> Tls:
    """Each source overrides the next. Of options that ask for more and for less, more wins."""
    if _is_off(next(filter(None, sources), {})):
        return Tls(Mode.DISABLED)
    asked = ChainMap(*sources)
    texts = {name: asked.get(f"ssl_{name}") for name in _TLS_TEXTS}
    has_authority = any(texts[name] for name in ("ca", "capath", "crl", "crlpath"))
    if {"ssl_mode", "ssl_verify_cert", *_CHECKS_NAME} & asked.keys():
        checks_name = False
    if any(map(asked.get, _CHECKS_NAME)) or (checks_name and has_authority):
        mode = Mode.VERIFY_IDENTITY
    elif asked.get("ssl_verify_cert", has_authority):
        mode = Mode.VERIFY_CA
    elif has_authority or any(map(asked.get, ("ssl", "ssl_cert", "ssl_key", "ssl_cipher"))):
        mode = Mode.REQUIRED
    else:
        mode = Mode.REQUIRED if "ssl_check_hostname" in asked else Mode.PREFERRED
    mode = max(mode, asked.get("ssl_mode", mode))
    return Tls(mode, **texts, versions=asked.get("tls_version", ()))


def _is_off(options: dict[str, Any]) -> bool:
    mode, is_on = options.get("ssl_mode", Mode.PREFERRED), options.get("ssl")
    is_off = mode is Mode.DISABLED or is_on is False or any(map(options.get, _OFF))
    if is_off and (is_on or mode >= Mode.REQUIRED):
        raise WrongStoreError("one option requires TLS, and another switches it off")
    return is_off
