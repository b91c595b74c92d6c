"""Cloudflare D1: SQLite behind an HTTP API, with no file and no transactions."""

from typing import TYPE_CHECKING

from layout.engines import Engine
from layout.engines.sqlite import TOOLS_TABLES

_ADOPT = "run `layout adopt --version N` with the layout's version."
_GO_BACK = "with `wrangler d1 time-travel restore`."
RESTORE = (
    "D1 ran only a part of the batch that initialises it. Unless that is still running, go back\n"
    f"to before it {_GO_BACK} Then initialise the store again."
)

ENGINE = Engine(
    "sqlite",
    "D1",
    is_server=False,
    transactional_ddl=True,
    is_hosted=True,
    tools_tables=TOOLS_TABLES,
    abilities=("batch",),
    folders=dict.fromkeys(("session", "errors", "inspect", "lock", "build", "batch"), "sqlite.d1"),
    why_unchangeable="it has no transaction that outlasts a request, and it keeps foreign keys on, "
    "so rebuilding a table deletes its children's rows. Change the store with wrangler's "
    "migrations, and check it with `layout diff`.",
    ways_out={
        "drift": "If the statements changed, apply that change as a migration of wrangler's.\n"
        "If the store changed, undo that change.",
        "older": f"Make it match with wrangler's migrations, and then {_ADOPT}",
        "record-format": "Use a release that reads that format. Or raise `version`, rewrite the "
        f"records with a migration of wrangler's, and then {_ADOPT}",
        "unversioned": "If it is this application's, make it match with wrangler's migrations, "
        f"and then {_ADOPT}",
        "bad-header": f"If a migration raised its version marker, {_ADOPT}\n"
        f"Otherwise undo the edit, or go back to before it {_GO_BACK}",
        "unfinished": RESTORE,
        "damaged": f"Go back to before the damage {_GO_BACK}",
        "dangling": "With a migration of wrangler's, drop each of those, or make it again so that "
        "it names a table that exists.",
    },
)

if TYPE_CHECKING:  # so that mypy holds each file to its job
    from layout.engines.jobs import gate
    from layout.engines.sqlite.d1 import batch, build, errors, inspect, lock, session
    from layout.engines.sqlite.scratch.script import SqliteProgram

    _session: gate.Session[session.D1Session] = session
    _errors: gate.Errors[session.D1Session] = errors
    _inspect: gate.Inspect[session.D1Session] = inspect
    _lock: gate.Exclusion[session.D1Session] = lock
    _build: gate.Build[session.D1Session, SqliteProgram] = build
    _batch: gate.Batch[session.D1Session, SqliteProgram] = batch
