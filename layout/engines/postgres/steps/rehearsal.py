"""What it takes to try steps on an empty copy of a store."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from layout.engines.postgres import errors, schemas
from layout.engines.postgres.catalog.definitions import PRIVILEGES
from layout.engines.postgres.ddl import dump
from layout.engines.postgres.scratch import build, script
from layout.engines.postgres.scratch.side_schema import SideSchema
from layout.engines.postgres.session import PostgresSession
from layout.engines.postgres.steps import bearing
from layout.model.catalog import Catalog
from layout.model.errors import InvalidLayoutError, NoScratchError
from layout.model.ownership import Claim
from layout.source import Layout
from layout.sql.statement import Statement

_OF_ROWS = ("21", "22", "23", "P0")  # too many rows, a value, a constraint, and RAISE


def copy(
    area: PostgresSession,
    store: PostgresSession,
    statements: Sequence[Statement] | None,
    names: Iterable[str],
) -> Catalog:
    """Without rows and without the header."""
    try:
        with store.reading():
            chosen = contents = schemas.contents(store, Claim(None), store.extra_schemas)
            if statements is not None:
                chosen = bearing.on(store, statements, names, contents)
            text, to_confirm = dump.written(store, chosen, ()) if chosen else ("", ())
        area.widen(store.extra_schemas & {PRIVILEGES})
        if text:
            program = script.program(Layout(text, engine="postgres"), "")
            before, after = build.run(area, program)
            if to_confirm:
                made = build.rendering(area, program, before, after).objects
                with store.reading():
                    dump.require_alike(store, to_confirm, made)
    except InvalidLayoutError as error:
        raise NoScratchError.about(
            store.label, f"it cannot be copied to a scratch area: {error}"
        ) from None
    copied = {item.identity for item in chosen}
    return [item for item in contents if item.identity not in copied]


def is_inconclusive(session: PostgresSession, error: BaseException | None) -> bool:
    """A schema beside the store does not see the extensions in the store's own."""
    if not isinstance(error, session.Error):
        return False
    code = session.code_of(error) or ""
    lacks_library = isinstance(session, SideSchema) and code in (
        errors.NO_OBJECT,
        errors.NO_FUNCTION,
    )
    return lacks_library or code.startswith(_OF_ROWS)
