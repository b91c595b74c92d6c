"""Keeping the migrations from doing anything outside their scratch databases."""

from __future__ import annotations

import smtplib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from unittest.mock import patch

from django.db.backends.signals import connection_created
from django.test.utils import override_settings

from layout.django import vendors
from layout.model.errors import InvalidLayoutError

_NO_MAIL = "django.core.mail.backends.dummy.EmailBackend"


@contextmanager
def without_mail() -> Iterator[None]:
    """Django's own mail is dropped. A migration that goes to a mail server itself is stopped."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise InvalidLayoutError("a migration sends mail, which layout_diff does not allow")

    with override_settings(EMAIL_BACKEND=_NO_MAIL), patch.object(smtplib.SMTP, "connect", refuse):
        yield


@contextmanager
def within_scratch(real: Collection[str]) -> Iterator[None]:
    """Meanwhile, each new connection refuses SQL that reaches out. `real` has the names of the
    project's databases."""

    def guard(
        execute: Callable[..., Any], sql: Any, parameters: Any, many: bool, context: Any
    ) -> Any:
        if beyond := vendors.reach_of(context["connection"], str(sql), real):
            raise InvalidLayoutError(
                f"a migration's SQL {beyond}, which layout_diff does not allow: {sql!s:.80}"
            )
        return execute(sql, parameters, many, context)

    def confine(connection: Any, **_: object) -> None:
        if vendors.is_scratch(connection):
            vendors.stay_out_of_the_log(connection)
            if guard not in connection.execute_wrappers:  # it may have been open before
                connection.execute_wrappers.insert(0, guard)

    connection_created.connect(confine)
    try:
        yield
    finally:
        connection_created.disconnect(confine)
