"""From a URL to libpq's parameters. No error here quotes a value."""

import os
import re
from contextlib import suppress
from typing import Any

from layout.model.errors import WrongStoreError
from layout.model.urls import ESCAPE, TO_FIRST_AT, Url, option_named, redacted

_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# asyncpg's URLs give the mode as `ssl`, and others a flag. libpq itself knows only ssl=true.
_SSL = {
    **{mode: mode for mode in _MODES},
    **dict.fromkeys(("true", "1", "on", "yes"), "require"),
    **dict.fromkeys(("false", "0", "off", "no"), "disable"),
}


def of_url(url: str, driver: Any) -> dict[str, Any]:
    """The driver has libpq read the URL, so that it means what it does to psql."""
    parts = Url(url, TO_FIRST_AT)
    place = parts.authority + parts.path
    if re.match(r"[^/?]*@[^/?]*@", place):
        raise _invalid(url, f"it has more than one @. {ESCAPE}")
    if (parameters := _read(driver, place)) is None:
        raise _invalid(url, f"libpq cannot read it. {ESCAPE}")
    modes = []
    for pair in parts.options:
        name, _, value = pair.partition("=")
        if name == "ssl" and value.lower() in _SSL:
            modes.append(_SSL[value.lower()])
        elif (option := _read(driver, f"/?{pair}")) is not None:
            parameters |= option
        else:
            raise _invalid(url, f"{option_named(url, name)} {_fault_of(driver, name)}")
    if modes and (stated := parameters.get("sslmode", modes[0])) in _MODES:
        parameters["sslmode"] = max(stated, *modes, key=_MODES.index)
    if _has_authority_but_no_mode(parameters):
        parameters["sslmode"] = "verify-ca"
    return parameters


def _read(driver: Any, rest: str) -> dict[str, Any] | None:
    with suppress(driver.Error, UnicodeError):  # they quote the URL, and so must not be chained
        return dict(driver.parameters_of(f"postgresql://{rest}"))
    return None


def _fault_of(driver: Any, name: str) -> str:
    if name == "ssl":
        return f"must be true, false or one of: {', '.join(_MODES)}."
    if _read(driver, f"/?{name}=") is None:
        return "is unknown to libpq."
    return "needs one value, in which = is written as %3D, a blank as %20 and % as %25."


def _has_authority_but_no_mode(parameters: dict[str, Any]) -> bool:
    """libpq would then answer a certificate that fails by connecting again without TLS."""
    if "sslmode" in parameters or "service" in parameters:
        return False
    if "PGSSLMODE" in os.environ or "PGSERVICE" in os.environ:
        return False
    return parameters.get("sslrootcert", "") not in ("", "system")


def _invalid(url: str, problem: str) -> WrongStoreError:
    return WrongStoreError(f"{redacted(url)}: not a valid URL: {problem}")
