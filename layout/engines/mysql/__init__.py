"""MySQL and MariaDB. A store is one database."""

from typing import TYPE_CHECKING

from layout.engines import Engine

ENGINE = Engine(
    "mysql",
    "MySQL or MariaDB",
    is_server=True,
    transactional_ddl=False,
    abilities=("databases", "server", "rehearsal", "announcements"),
    instead={
        "backup": "Take one with mysqldump or mariadb-dump, then upgrade without it.",
        "rebuild": "On MySQL and MariaDB, use ALTER TABLE.",
    },
)

if TYPE_CHECKING:  # so that mypy holds each file to its job
    from layout.engines.jobs.change import ChangeJobs
    from layout.engines.jobs.gate import GateJobs
    from layout.engines.mysql import announcements, errors, lock, session, stored
    from layout.engines.mysql.catalog import inspect, normalise
    from layout.engines.mysql.ddl import dump, plan
    from layout.engines.mysql.scratch import area, build, databases, script, server
    from layout.engines.mysql.steps import edit, rehearsal, tables, values

    GateJobs[session.MysqlSession, script.MysqlProgram](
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
        databases=databases,
        server=server,
    )
    ChangeJobs[session.MysqlSession](
        edit=edit,
        tables=tables,
        values=values,
        plan=plan,
        announcements=announcements,
        rehearsal=rehearsal,
    )
