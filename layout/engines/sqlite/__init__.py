"""SQLite."""

from typing import TYPE_CHECKING

from layout.engines import Engine

TOOLS_TABLES = ("d1_migrations",)  # Wrangler makes this in any database that it looks at

ENGINE = Engine(
    "sqlite",
    "SQLite",
    is_server=False,
    transactional_ddl=True,
    tools_tables=TOOLS_TABLES,
    abilities=("files", "backup", "rebuild"),
)

if TYPE_CHECKING:  # so that mypy holds each file to its job
    from layout.engines.jobs.change import ChangeJobs
    from layout.engines.jobs.gate import GateJobs
    from layout.engines.sqlite import backup, errors, files, lock, session, stored
    from layout.engines.sqlite.catalog import inspect, normalise
    from layout.engines.sqlite.ddl import dump, plan
    from layout.engines.sqlite.scratch import area, build, script
    from layout.engines.sqlite.steps import edit, rebuild, tables, values

    GateJobs[session.SqliteSession, script.SqliteProgram](
        session=session,
        errors=errors,
        stored=stored,
        inspect=inspect,
        normalise=normalise,
        script=script,
        scratch=area,
        lock=lock,
        build=build,
        dump=dump,
        files=files,
    )
    ChangeJobs[session.SqliteSession](
        edit=edit,
        tables=tables,
        values=values,
        plan=plan,
        backup=backup,
        rebuild=rebuild,
    )
