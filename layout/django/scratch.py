"""A throwaway database that the migrations build, while the real ones are out of their reach.

Django's test database would not do: it has a fixed name, and replaces whatever has that name.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from django.apps import apps
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connections

from layout.django import confinement, vendors
from layout.model.errors import InvalidLayoutError

_NOWHERE = "django.db.backends.dummy"


@contextmanager
def migrated(alias: str) -> Iterator[Any]:
    """Django's connection to it. Until this ends, the alias means that database."""
    vendors.require_known(connections[alias])
    # A data migration that names no database uses the default one, whichever is being migrated.
    needed = [a for a in dict.fromkeys([DEFAULT_DB_ALIAS, alias]) if _is_configured(a)]
    real = {str(each["NAME"]) for each in connections.settings.values() if each["NAME"]}
    with ExitStack() as stack:
        built = {each: stack.enter_context(vendors.empty(connections[each])) for each in needed}
        stack.enter_context(confinement.within_scratch(real))
        stack.enter_context(confinement.without_mail())
        for each, settings in list(connections.settings.items()):
            stand_in = built.get(each) or built.get(settings["TEST"]["MIRROR"])
            stack.enter_context(_redirected(each, stand_in))
        if apps.is_installed("django.contrib.contenttypes"):  # it remembers ids, by alias
            stack.callback(apps.get_model("contenttypes.ContentType").objects.clear_cache)
        for each in needed:
            vendors.require_scratch(connections[each])
        for each in needed:
            _migrate(each)
        yield connections[alias]


def _is_configured(alias: str) -> bool:
    return bool(connections.settings[alias]["ENGINE"] != _NOWHERE)


def _migrate(alias: str) -> None:
    try:
        call_command("migrate", database=alias, interactive=False, verbosity=0)
    except Exception as error:  # a migration may raise anything
        raise InvalidLayoutError(
            f"the migrations fail on an empty database: {type(error).__name__}: {error}"
        ) from error


@contextmanager
def _redirected(alias: str, stand_in: dict[str, Any] | None) -> Iterator[None]:
    """Without a stand-in, the alias leads nowhere. A new thread goes by the settings, and a module
    may have kept the real connection, so all three are dealt with."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise InvalidLayoutError(
            f'a migration uses the real database "{alias}", which layout_diff does not allow'
        )

    real, settings = connections[alias], connections.settings[alias]
    connections.settings[alias] = stand_in or {**settings, "ENGINE": _NOWHERE}
    try:
        connections[alias] = new = connections.create_connection(alias)
        with ExitStack() as stack:
            stack.enter_context(real.execute_wrapper(refuse))
            if stand_in:
                stack.callback(new.close)
            else:
                new.cursor = new.ensure_connection = refuse
            yield
    finally:
        connections[alias], connections.settings[alias] = real, settings
