"""What a sqlite:// URL or a file: URI asks for. No error here quotes either."""

from __future__ import annotations

import os
import re
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from layout import drivers
from layout.engines.sqlite.opening import MEMORY, Place, usual_driver
from layout.model.errors import WrongStoreError
from layout.model.text import suggestion
from layout.model.urls import Url
from layout.sql.tokens import literal

_LOGIN = r"[^:/@]*:[^@]*"  # a key may hold anything but an @, which a path may hold too
# SQLite's own grammar, in which the // is optional and a # ends the name.
_URI = re.compile(r"file:(?://([^/?#]*))?([^?#]*)\??([^#]*).*", re.DOTALL)
# They are about the application's own connections, and change nothing in the store.
_OF_CONNECTIONS = ("check_same_thread", "isolation_level", "detect_types", "cached_statements")
_NUMBERS = ("cipher_compatibility", "cipher_page_size", "kdf_iter")
_OF_CIPHER = (
    *_NUMBERS,
    "cipher",
    "cipher_use_hmac",
    "cipher_hmac_algorithm",
    "cipher_kdf_algorithm",
)
_KEY_FIRST = "an encrypted store's URL is sqlite+pysqlcipher://:KEY@/app.db"
_PASSED_ON = ("vfs", "nolock", "psow", "modeof")
_OF_URIS = ("mode", "cache", "immutable", *_PASSED_ON)
_TRUE = ("1", "true", "yes", "on", "y", "t")


def place_of(address: str) -> Place:
    if address.startswith("file:"):
        return _of_uri(address, {})
    url = Url(address, _LOGIN)
    key, path, options = url.password, url.path.removeprefix("/"), _options(url.query)
    is_encrypted = "cipher" in url.scheme.lower()
    if url.hosts:
        problem = "a SQLite URL has no host: write sqlite:///relative.db or sqlite:////absolute.db"
        if is_encrypted:
            problem += ". In a key, write @ as %40"
        raise WrongStoreError(problem)
    if key is not None and not is_encrypted:
        raise WrongStoreError("only a sqlite+pysqlcipher:// URL takes a key")
    settings = {name: options.pop(name) for name in _OF_CIPHER if is_encrypted and name in options}
    if key is None and path.startswith(":") and "@" in path and is_encrypted:
        raise WrongStoreError(_KEY_FIRST)
    for name in settings.keys() & _NUMBERS:
        if not re.fullmatch(r"[1-9]\d{0,8}", settings[name], re.ASCII):
            raise WrongStoreError(f"the URL's {name} must be a whole number above 0")
    for name in _OF_CONNECTIONS:
        options.pop(name, None)
    timeout = _seconds(options.pop("timeout")) if "timeout" in options else None
    if options.pop("uri", "").lower() in _TRUE and path.startswith("file:"):
        place = _of_uri(path, options)
    elif given := options.keys() & _OF_URIS:
        raise WrongStoreError(
            f"{min(given)} is an option of a URI: write sqlite:///file:app.db?{min(given)}=…&uri=true"
        )
    else:
        _require_known(options, (*_OF_CONNECTIONS, "timeout", "uri"))
        place = Place(_decoded(path) or MEMORY, usual_driver())
    place = place._replace(timeout=timeout)
    return _encrypted(place, unquote(key or ""), settings) if is_encrypted else place


def _of_uri(uri: str, more: dict[str, str]) -> Place:
    match = _URI.fullmatch(uri)
    assert match is not None
    host, path, options = match[1], _decoded(match[2]), _options(match[3]) | more
    if host not in (None, "", "localhost"):
        raise WrongStoreError(
            "a file: URI has no host: write file:relative.db or file:/absolute.db"
        )
    _require_known(options, _OF_URIS)
    mode = options.get("mode", "rwc")
    if mode not in ("ro", "rw", "rwc", "memory"):
        raise WrongStoreError("the mode of a file: URI is ro, rw, rwc or memory")
    if mode == "memory" or path in ("", MEMORY) or options.get("vfs") == "memdb":
        # Other connections may share it by its name.
        return Place(MEMORY, usual_driver(), memory=f"file:{match[2]}?{_query(options)}")
    if options.get("immutable", "").lower() in _TRUE:
        mode = "ro"  # to take its word for it would miss what a -wal file holds
    passed = _query({name: options[name] for name in _PASSED_ON if name in options})
    if os.name == "nt":
        path = re.sub(r"^/(?=\w:)", "", path)
    return Place(path, usual_driver(), mode=mode, parameters=f"&{passed}" if passed else "")


def _encrypted(place: Place, key: str, settings: dict[str, str]) -> Place:
    try:
        driver: Any = drivers.load("sqlcipher3")
    except ImportError as error:
        raise WrongStoreError(
            f"an encrypted store needs the sqlcipher3 driver: pip install sqlcipher3 ({error})"
        ) from None
    key = key or os.environ.get("LAYOUT_KEY", "")
    pragmas = [f"PRAGMA {name} = {literal(value)}" for name, value in settings.items()]
    before_setup: list[str] = []
    after_setup: list[str] = []
    if key:
        before_setup = [f"PRAGMA key = {literal(key)}", *pragmas]
    else:  # `setup` gives the key
        after_setup = pragmas

    def unlock(connection: Any, setup: Any) -> None:
        """A cipher's settings count only after the key, and before the first read."""
        for sql in before_setup:
            connection.run(sql)
        setup()
        for sql in after_setup:
            connection.run(sql)
        if not connection.run("PRAGMA cipher_provider"):
            raise WrongStoreError(
                "an encrypted store needs a key: put it in LAYOUT_KEY, or run PRAGMA key in `setup`"
            )

    return place._replace(driver=driver, unlock=unlock)


def _options(query: str) -> dict[str, str]:
    return dict(parse_qsl(query, keep_blank_values=True))


def _query(options: dict[str, str]) -> str:
    return "&".join(f"{name}={quote(value)}" for name, value in options.items())


def _require_known(options: dict[str, str], known: tuple[str, ...]) -> None:
    for name in sorted(options.keys() - known):
        if "key" in name or "cipher" in name or name in _OF_CIPHER:
            raise WrongStoreError(_KEY_FIRST)
        shown = f'the unknown option "{name}"' if name.isidentifier() else "an unknown option"
        raise WrongStoreError(
            f"the URL has {shown}. {suggestion(name, known)} Write a ? in a file's name as %3F."
        )


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,6}(\.\d*)?|\.\d+", text):
        raise WrongStoreError("the URL's timeout must be a number of seconds")
    return float(text)


def _decoded(path: str) -> str:
    path = unquote(path, errors="surrogateescape")
    if "\0" in path:
        raise WrongStoreError("the path of a store cannot hold a NUL")
    return path
