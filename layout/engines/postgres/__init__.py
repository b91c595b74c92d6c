"""PostgreSQL. A store is a schema, with whatever its statements create elsewhere."""

from typing import TYPE_CHECKING

from layout.engines import Engine

ENGINE = Engine(
    "postgres",
    "PostgreSQL",
    is_server=True,
    transactional_ddl=True,
    tracks_dependencies=True,
    is_system_schema=lambda name: name.startswith("pg_") or name == "information_schema",
    abilities=("schemas", "header", "databases", "server", "online", "rehearsal"),
    instead={
        "backup": "Run pg_dump first, then upgrade without it.",
        "rebuild": "PostgreSQL's ALTER TABLE does it in place.",
    },
)

if TYPE_CHECKING:  # so that mypy holds each file to its job
    from layout.engines.jobs.change import ChangeJobs
    from layout.engines.jobs.gate import GateJobs
    from layout.engines.postgres import errors, header, lock, schemas, session, stored
    from layout.engines.postgres.catalog import inspect, normalise
    from layout.engines.postgres.ddl import dump, plan
    from layout.engines.postgres.scratch import area, build, databases, script, server
    from layout.engines.postgres.steps import edit, online, rehearsal, tables, values

    GateJobs[session.PostgresSession, script.PostgresProgram](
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
        schemas=schemas,
        header=header,
        databases=databases,
        server=server,
    )
    ChangeJobs[session.PostgresSession](
        edit=edit,
        tables=tables,
        values=values,
        plan=plan,
        online=online,
        rehearsal=rehearsal,
    )
