"""Databases that are made to be thrown away."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from layout.engines.base import Options
from layout.engines.mysql.scratch import area as scratch
from layout.model.errors import NoScratchError
from layout.model.urls import with_database


@contextmanager
def temporary(options: Options) -> Iterator[str]:
    with scratch.for_other_connections(options).opened() as area:
        if not area.database.startswith(scratch.PREFIX):
            raise NoScratchError.about(
                area.label, f"the user may not create databases named {scratch.PREFIX}*"
            )
        yield with_database(options.scratch or "", area.database)
